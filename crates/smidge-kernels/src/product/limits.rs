//! How fast this machine can multiply bytes and read memory, which no kernel can beat.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

use super::vector::{Instructions, Vector, Work};

const SUMS: usize = 12;
const TURNS: usize = 20_000_000;
/// More than any processor's cache, in all.
const BYTES_READ: usize = 1 << 30;
/// The best of so many rounds counts.
const ROUNDS: usize = 5;

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// Each is a multiplication of two bytes, and an addition.
    pub products_a_second: f64,
    pub bytes_a_second: f64,
}

impl Limits {
    /// It takes about two seconds.
    pub fn measure(instructions: Instructions, threads: usize) -> std::io::Result<Self> {
        let mut memory = crate::pages::huge(BYTES_READ)?;
        memory.fill(1);
        let shares: Vec<_> = memory.chunks(BYTES_READ / threads / 4096 * 4096).collect();
        Ok(Self {
            products_a_second: best_rate(threads, |_| instructions.run(Multiply)),
            bytes_a_second: best_rate(threads, |thread| instructions.run(Read(shares[thread]))),
        })
    }
}

/// What all threads together get done in a second, by the counts that `work` returns.
fn best_rate(threads: usize, work: impl Fn(usize) -> usize + Sync) -> f64 {
    let (start, work) = (&Barrier::new(threads), &work);
    let round = |_| {
        std::thread::scope(|scope| {
            let timed = |thread| {
                scope.spawn(move || {
                    start.wait();
                    let began = Instant::now();
                    (work(thread) as f64, began.elapsed().as_secs_f64())
                })
            };
            let all: Vec<_> = (0..threads).map(timed).collect();
            let ended = all.into_iter().flat_map(|thread| thread.join());
            let (done, seconds) =
                ended.fold((0.0, 0.0), |sum, own| (sum.0 + own.0, own.1.max(sum.1)));
            done / seconds
        })
    };
    (0..ROUNDS).map(round).fold(0.0, f64::max)
}

struct Multiply;

impl Work for Multiply {
    type Output = usize;

    #[inline(always)]
    fn run<V: Vector, const R: usize>(self) -> usize {
        let (mut sums, weights) = black_box(([V::splat(1); SUMS], V::splat(0x0102_0304)));
        for _ in 0..TURNS {
            for sum in &mut sums {
                // With other inputs, the compiler would multiply only once.
                *sum = sum.dot(weights, *sum);
            }
        }
        black_box(sums);
        TURNS * SUMS * size_of::<V>()
    }
}

struct Read<'m>(&'m [u8]);

impl Work for Read<'_> {
    type Output = usize;

    #[inline(always)]
    fn run<V: Vector, const R: usize>(self) -> usize {
        // SAFETY: any bits are a vector.
        let (mut all, vectors) = (V::splat(0), unsafe { self.0.align_to::<V>().1 });
        for vector in vectors {
            crate::pages::prefetch(std::ptr::from_ref(vector).cast::<u8>().wrapping_add(4096));
            all = all.or(*vector);
        }
        black_box(all);
        size_of_val(vectors)
    }
}
