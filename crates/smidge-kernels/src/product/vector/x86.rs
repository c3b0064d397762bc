//! AVX2, with or without VNNI, and AVX-512 with it.

use std::arch::x86_64::*;

use super::{Set, Vector, Work};

pub(super) fn sets() -> [(Set, bool); 3] {
    use std::arch::is_x86_feature_detected as has;
    let has_avx2 = has!("avx2") && has!("fma") && has!("f16c");
    let has_avx512 = has!("avx512bw") && has!("avx512vl") && has!("avx512vnni");
    [
        (Set::Avx512Vnni, has_avx2 && has_avx512),
        (Set::AvxVnni, has_avx2 && has!("avxvnni")),
        (Set::Avx2, has_avx2),
    ]
}

/// # Safety
/// The processor must have `set`.
pub(super) unsafe fn run<W: Work>(set: Set, work: W) -> W::Output {
    #[target_feature(enable = "avx512bw,avx512vl,avx512vnni")]
    fn avx512_vnni<W: Work>(work: W) -> W::Output {
        work.run::<Zmm, 2>()
    }
    #[target_feature(enable = "avxvnni,fma,f16c")]
    fn avx_vnni<W: Work>(work: W) -> W::Output {
        work.run::<Ymm<true>, 2>()
    }
    #[target_feature(enable = "avx2,fma,f16c")]
    fn avx2<W: Work>(work: W) -> W::Output {
        work.run::<Ymm<false>, 2>()
    }
    // SAFETY: the caller's promise.
    unsafe {
        match set {
            Set::Avx512Vnni => avx512_vnni(work),
            Set::AvxVnni => avx_vnni(work),
            _ => avx2(work),
        }
    }
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Zmm(__m512i);

#[derive(Clone, Copy)]
#[repr(transparent)]
struct Ymm<const VNNI: bool>(__m256i);

impl Vector for Zmm {
    const TILE: usize = 8;
    const WIDE_BIAS: i32 = 128;

    operations! {
        splat(; bits: u32) => _mm512_set1_epi32(bits as i32),
        and(a, b) => _mm512_and_si512(a, b),
        or(a, b) => _mm512_or_si512(a, b),
        shift(a; by: i32) => match _mm_cvtsi32_si128(by.abs()) {
            count if by < 0 => _mm512_srl_epi32(a, count),
            count => _mm512_sll_epi32(a, count),
        },
        add(a, b) => _mm512_add_epi32(a, b),
        mul(a, b) => _mm512_mullo_epi32(a, b),
        dot(sum, weights, inputs) => _mm512_dpbusd_epi32(sum, weights, inputs),
        dot_wide(sum, weights, inputs) => _mm512_dpbusd_epi32(sum, weights, inputs),
        dot_halves(sum, a, b) => _mm512_dpwssd_epi32(sum, a, b),
        to_float(a) => _mm512_cvtepi32_ps(a),
        round(a) => _mm512_cvtps_epi32(a),
        widen_floats(; pairs: &Self, second: bool) =>
            _mm512_cvtph_ps(*std::ptr::from_ref(pairs).cast::<__m256i>().add(second.into())),
        float_mul(a, b) => _mm512_mul_ps(a, b),
        float_div(a, b) => _mm512_div_ps(a, b),
        float_max(a, b) => _mm512_max_ps(a, b),
        float_add_product(sum, a, b) => _mm512_fmadd_ps(a, b, sum),
    }
}

impl<const VNNI: bool> Vector for Ymm<VNNI> {
    const TILE: usize = 4;
    const SUMS_IN_HALVES: bool = !VNNI;
    const WIDE_BIAS: i32 = if VNNI { 128 } else { 0 };

    operations! {
        splat(; bits: u32) => _mm256_set1_epi32(bits as i32),
        and(a, b) => _mm256_and_si256(a, b),
        or(a, b) => _mm256_or_si256(a, b),
        shift(a; by: i32) => match _mm_cvtsi32_si128(by.abs()) {
            count if by < 0 => _mm256_srl_epi32(a, count),
            count => _mm256_sll_epi32(a, count),
        },
        add(a, b) => _mm256_add_epi32(a, b),
        mul(a, b) => _mm256_mullo_epi32(a, b),
        dot(sum, weights, inputs) => match VNNI {
            true => _mm256_dpbusd_avx_epi32(sum, weights, inputs),
            false => _mm256_add_epi16(sum, _mm256_maddubs_epi16(weights, inputs)),
        },
        dot_wide(sum, weights, inputs) => match VNNI {
            true => _mm256_dpbusd_avx_epi32(sum, weights, inputs),
            false => {
                // A pair of products fits 16 bits only once the weights' signs are on the inputs.
                let signed = _mm256_xor_si256(weights, _mm256_set1_epi8(i8::MIN));
                let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(signed), _mm256_sign_epi8(inputs, signed));
                _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)))
            }
        },
        dot_halves(sum, a, b) => _mm256_add_epi32(sum, _mm256_madd_epi16(a, b)),
        to_float(a) => _mm256_cvtepi32_ps(a),
        round(a) => _mm256_cvtps_epi32(a),
        widen_floats(; pairs: &Self, second: bool) =>
            _mm256_cvtph_ps(*std::ptr::from_ref(pairs).cast::<__m128i>().add(second.into())),
        float_mul(a, b) => _mm256_mul_ps(a, b),
        float_div(a, b) => _mm256_div_ps(a, b),
        float_max(a, b) => _mm256_max_ps(a, b),
        float_add_product(sum, a, b) => _mm256_fmadd_ps(a, b, sum),
    }
}
