//! The few operations that the product needs of an instruction set.

/// Implements methods of [`Vector`]. The names before a `;` are `self` and the other vectors, each
/// as whichever type of register the body takes it for.
macro_rules! operations {
    ($($name:ident $parameters:tt => $body:expr,)+) => { $(operations!(@one $name $parameters $body);)+ };
    (@one $name:ident ($($this:ident $(, $other:ident)*)? $(; $($plain:tt)+)?) $body:expr) => {
        operations!(@make $name [$(self $this $($other)*)?] [$($($plain)+)?] $body);
    };
    (@make $name:ident [$($self:ident $this:ident $($other:ident)*)?] [$($plain:tt)*] $body:expr) => {
        #[inline(always)]
        #[allow(clippy::missing_transmute_annotations, clippy::useless_transmute)]
        fn $name($($self, $($other: Self,)*)? $($plain)*) -> Self {
            // SAFETY: the processor has the instructions, as the trait says, and any bits are valid
            // in any register.
            unsafe {
                $(let ($this, $($other),*) = (std::mem::transmute($self), $(std::mem::transmute($other)),*);)?
                std::mem::transmute($body)
            }
        }
    };
}

#[cfg(target_arch = "aarch64")]
mod arm;
#[cfg(target_arch = "x86_64")]
mod x86;

/// A register of 32-bit lanes, one for each row of a matrix. A lane holds four bytes, two halves,
/// an integer or a float, as the operation says.
///
/// Only [`Instructions::run`] names the types that implement this, so its check covers each use.
pub(super) trait Vector: Copy {
    const LANES: usize = size_of::<Self>() / 4;
    /// The columns that are multiplied at once: 4 or 8.
    const TILE: usize;
    /// Whether [`dot`](Self::dot) keeps two sums of 16 bits in a lane, which wrap around.
    const SUMS_IN_HALVES: bool = false;
    /// What [`dot_wide`](Self::dot_wide) leaves on each weight, for the caller to take off.
    const WIDE_BIAS: i32 = 0;

    fn splat(bits: u32) -> Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    /// To the left, or if `by` is negative to the right.
    fn shift(self, by: i32) -> Self;
    fn add(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;

    /// Adds the products of four weights below 64 and four inputs from -127 to 127.
    fn dot(self, weights: Self, inputs: Self) -> Self;
    /// The same for weights that are stored with 128 added, and always in one sum.
    fn dot_wide(self, weights: Self, inputs: Self) -> Self;
    /// Adds the products of two signed halves.
    fn dot_halves(self, left: Self, right: Self) -> Self;

    fn to_float(self) -> Self;
    fn round(self) -> Self;
    /// The first or the second `LANES` 16-bit floats in `pairs`.
    fn widen_floats(pairs: &Self, second: bool) -> Self;
    fn float_mul(self, other: Self) -> Self;
    fn float_div(self, other: Self) -> Self;
    fn float_max(self, other: Self) -> Self;
    fn float_add_product(self, left: Self, right: Self) -> Self;
}

/// Work that is compiled once for each instruction set, so all that it calls must be inlined.
/// A panel of a matrix is `R` vectors of rows.
pub(super) trait Work {
    type Output;
    fn run<V: Vector, const R: usize>(self) -> Self::Output;
}

/// An instruction set that this processor has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Instructions(Set);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(dead_code, reason = "each architecture has only some")]
enum Set {
    Avx512Vnni,
    AvxVnni,
    Avx2,
    DotProd,
}

impl Instructions {
    /// The best first.
    pub fn available() -> Vec<Self> {
        let sets: &[(Set, bool)] = &cfg_select! {
            target_arch = "x86_64" => x86::sets(),
            target_arch = "aarch64" => [(Set::DotProd, std::arch::is_aarch64_feature_detected!("dotprod"))],
            _ => [],
        };
        sets.iter().filter(|(_, is_there)| *is_there).map(|(set, _)| Self(*set)).collect()
    }

    /// Whether its vectors have 512 bits.
    pub fn is_wide(self) -> bool {
        self.0 == Set::Avx512Vnni
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Set::Avx512Vnni => "avx512-vnni",
            Set::AvxVnni => "avx-vnni",
            Set::Avx2 => "avx2",
            Set::DotProd => "dotprod",
        }
    }

    pub(super) fn run<W: Work>(self, work: W) -> W::Output {
        // SAFETY: `available` alone makes these values, and has found the instructions.
        unsafe {
            cfg_select! {
                target_arch = "x86_64" => x86::run(self.0, work),
                target_arch = "aarch64" => arm::run(work),
                _ => unreachable!(),
            }
        }
    }
}
