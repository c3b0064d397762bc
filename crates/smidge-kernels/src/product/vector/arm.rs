//! Arm's dot product.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{Vector, Work};

#[target_feature(enable = "dotprod")]
pub(super) fn run<W: Work>(work: W) -> W::Output {
    work.run::<Neon, 4>()
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Neon(int32x4_t);

impl Vector for Neon {
    const TILE: usize = 4;

    operations! {
        splat(; bits: u32) => vdupq_n_u32(bits),
        and(a, b) => vandq_u32(a, b),
        or(a, b) => vorrq_u32(a, b),
        shift(a; by: i32) => vshlq_u32(a, vdupq_n_s32(by)),
        add(a, b) => vaddq_s32(a, b),
        mul(a, b) => vmulq_s32(a, b),
        dot(sum, weights, inputs) => signed_dot(sum, weights, inputs),
        dot_wide(sum, weights, inputs) => signed_dot(sum, veorq_s8(weights, vdupq_n_s8(i8::MIN)), inputs),
        dot_halves(sum, a, b) => {
            let first = vmull_s16(vget_low_s16(a), vget_low_s16(b));
            vaddq_s32(sum, vpaddq_s32(first, vmull_high_s16(a, b)))
        },
        to_float(a) => vcvtq_f32_s32(a),
        round(a) => vcvtnq_s32_f32(a),
        widen_floats(; pairs: &Self, second: bool) => {
            let narrow = *std::ptr::from_ref(pairs).cast::<uint16x4_t>().add(second.into());
            vcvt_f32_f16(vreinterpret_f16_u16(narrow))
        },
        float_mul(a, b) => vmulq_f32(a, b),
        float_div(a, b) => vdivq_f32(a, b),
        float_max(a, b) => vmaxq_f32(a, b),
        float_add_product(sum, a, b) => vfmaq_f32(sum, a, b),
    }
}

/// Stable Rust has no function for this instruction.
#[inline]
#[target_feature(enable = "dotprod")]
fn signed_dot(mut sum: int32x4_t, left: int8x16_t, right: int8x16_t) -> int32x4_t {
    // SAFETY: it touches only these registers.
    unsafe {
        asm!(
            "sdot {:v}.4s, {:v}.16b, {:v}.16b",
            inout(vreg) sum, in(vreg) left, in(vreg) right,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sum
}
