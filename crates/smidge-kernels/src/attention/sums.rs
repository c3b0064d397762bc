//! Softmax-weighted sums that take in a block of cells at a time: one query's, or sixteen's at once.

use std::f32::consts::{LN_2, LOG2_E};

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, i32x16};
use half::f16;
use half::slice::HalfFloatSliceExt;

pub(super) const LANES: usize = 16;
/// A weight of a lower power counts as none. That keeps clear of subnormal numbers, which are slow.
const LEAST_POWER: f32 = -40.0;

/// One token's mask for [`LANES`] cells.
#[derive(Clone, Default)]
pub(super) struct View {
    /// A bit for each cell that it sees.
    pub visible: u16,
    /// It sees all, and none has a bias.
    is_clear: bool,
    biases: [f32; LANES],
}

/// The keys and values of [`LANES`] cells, for one head of `N` times [`LANES`] numbers.
#[repr(align(64))]
pub(super) struct Block<const N: usize> {
    pub keys: [[[f32; LANES]; N]; LANES],
    pub values: [[[f32; LANES]; N]; LANES],
}

/// What a sum has come to. The weights are relative to that of its highest score.
pub(super) struct Outcome<const N: usize> {
    weighted: [[f32; LANES]; N],
    weight: f32,
    highest: f32,
}

/// One query, spread over the lanes. It pays only for the cells that it sees.
pub(super) struct Single<S: Simd, const N: usize> {
    query: [f32x16<S>; N],
    weighted: [f32x16<S>; N],
    weights: f32x16<S>,
    highest: f32,
}

/// A query in each lane, so that nothing is summed across lanes. Each pays for the whole block.
pub(super) struct Crowd<S: Simd, const N: usize> {
    queries: [[f32x16<S>; LANES]; N],
    weighted: [[f32x16<S>; LANES]; N],
    weights: f32x16<S>,
    highest: f32x16<S>,
}

impl View {
    #[inline(always)]
    pub(super) fn set(&mut self, mask: &[f16]) {
        let mut whole = [f16::NEG_INFINITY; LANES];
        match mask.first_chunk() {
            Some(all) => whole = *all,
            None => whole[..mask.len()].copy_from_slice(mask),
        }
        self.is_clear = whole.iter().fold(0, |any, entry| any | entry.to_bits()) == 0;
        self.visible =
            whole.iter().enumerate().map(|(at, entry)| u16::from(entry.is_finite()) << at).sum();
        match self.visible {
            _ if self.is_clear => self.biases = [0.0; LANES],
            0 => self.biases = [f32::NEG_INFINITY; LANES],
            _ => whole.convert_to_f32_slice(&mut self.biases),
        }
    }
}

impl<const N: usize> Outcome<N> {
    pub(super) const NONE: Self =
        Self { weighted: [[0.0; LANES]; N], weight: 0.0, highest: f32::MIN };

    /// The weighted mean over the cells of both.
    #[inline(always)]
    pub(super) fn mean_with(mut self, other: Self) -> [[f32; LANES]; N] {
        let slighter = (-(self.highest - other.highest).abs()).max(LEAST_POWER).exp();
        let (ours, theirs) =
            if self.highest > other.highest { (1.0, slighter) } else { (slighter, 1.0) };
        let share = (self.weight * ours + other.weight * theirs).max(f32::MIN_POSITIVE).recip();
        for (own, more) in
            self.weighted.as_flattened_mut().iter_mut().zip(other.weighted.as_flattened())
        {
            *own = (*own * ours + more * theirs) * share;
        }
        self.weighted
    }
}

impl<S: Simd, const N: usize> Single<S, N> {
    #[inline(always)]
    pub(super) fn new(simd: S, query: &[f32], scale: f32) -> Self {
        let zero = f32x16::splat(simd, 0.0);
        let mut single =
            Self { query: [zero; N], weighted: [zero; N], weights: zero, highest: f32::MIN };
        for (place, part) in single.query.iter_mut().zip(query.as_chunks().0) {
            *place = f32x16::load_array(simd, *part) * scale;
        }
        single
    }

    #[inline(always)]
    pub(super) fn add(&mut self, simd: S, block: &Block<N>, view: &View) {
        let (mut scores, mut highest) = ([f32::NEG_INFINITY; LANES], self.highest);
        for cell in members(view.visible) {
            let mut products = f32x16::splat(simd, 0.0);
            for (query, key) in self.query.iter().zip(&block.keys[cell]) {
                products = query.mul_add(*key, products);
            }
            scores[cell] = products.reduce_sum() + view.biases[cell];
            highest = highest.max(scores[cell]);
        }
        let mut weighted = self.weighted;
        if highest > self.highest {
            let shrink = exp(simd, f32x16::splat(simd, self.highest - highest));
            for part in &mut weighted {
                *part *= shrink;
            }
            (self.weights, self.highest) = (self.weights * shrink, highest);
        }
        let weights = exp(simd, f32x16::load_array(simd, scores) - highest);
        self.weights += weights;
        for cell in members(view.visible) {
            let weight = f32x16::splat(simd, weights.as_array()[cell]);
            for (part, value) in weighted.iter_mut().zip(&block.values[cell]) {
                *part = weight.mul_add(*value, *part);
            }
        }
        self.weighted = weighted;
    }

    #[inline(always)]
    pub(super) fn outcome(&self) -> Outcome<N> {
        let mut weighted = [[0.0; LANES]; N];
        for (place, part) in weighted.iter_mut().zip(&self.weighted) {
            *place = part.to_array();
        }
        Outcome { weighted, weight: self.weights.reduce_sum(), highest: self.highest }
    }
}

impl<S: Simd, const N: usize> Crowd<S, N> {
    #[inline(always)]
    pub(super) fn new<'q>(
        simd: S,
        queries: impl Iterator<Item = &'q [f32]>,
        scale: f32,
    ) -> Box<Self> {
        let zero = f32x16::splat(simd, 0.0);
        let (zeros, highest) = ([[zero; LANES]; N], f32x16::splat(simd, f32::MIN));
        let mut crowd = Box::new(Self { queries: zeros, weighted: zeros, weights: zero, highest });
        for (lane, query) in queries.enumerate().take(LANES) {
            for (place, number) in crowd.queries.as_flattened_mut().iter_mut().zip(query) {
                place[lane] = number * scale;
            }
        }
        crowd
    }

    /// `views` has one for each query.
    #[inline(always)]
    pub(super) fn add<'v>(
        &mut self,
        simd: S,
        block: &Block<N>,
        views: impl Iterator<Item = &'v View>,
    ) {
        let mut biases = [[0.0; LANES]; LANES];
        for (lane, view) in views.enumerate().take(LANES).filter(|(_, view)| !view.is_clear) {
            for (of_cell, bias) in biases.iter_mut().zip(view.biases) {
                of_cell[lane] = bias;
            }
        }
        // So many sums fill eight registers, which keeps the multipliers busy.
        match size_of::<S::f32s>() {
            64 => self.add_in_tiles::<8>(simd, block, &biases),
            _ => self.add_in_tiles::<4>(simd, block, &biases),
        }
    }

    #[inline(always)]
    fn add_in_tiles<const TILE: usize>(
        &mut self,
        simd: S,
        block: &Block<N>,
        biases: &[[f32; LANES]; LANES],
    ) {
        let (mut scores, mut highest) = ([self.highest; LANES], self.highest);
        for first in (0..LANES).step_by(TILE) {
            let mut sums = [highest; TILE];
            for (sum, bias) in sums.iter_mut().zip(&biases[first..]) {
                *sum = f32x16::load_array(simd, *bias);
            }
            for (at, query) in self.queries.as_flattened().iter().enumerate() {
                for (sum, key) in sums.iter_mut().zip(&block.keys[first..]) {
                    *sum = query.mul_add(key.as_flattened()[at], *sum);
                }
            }
            for (score, sum) in scores[first..].iter_mut().zip(sums) {
                (*score, highest) = (sum, highest.max(sum));
            }
        }
        let shrink = exp(simd, self.highest - highest);
        (self.weights, self.highest) = (self.weights * shrink, highest);
        for score in &mut scores {
            *score = exp(simd, *score - highest);
            self.weights += *score;
        }
        for (tile, weighted) in
            self.weighted.as_flattened_mut().as_chunks_mut::<TILE>().0.iter_mut().enumerate()
        {
            let mut sums = *weighted;
            for sum in &mut sums {
                *sum *= shrink;
            }
            for (weight, value) in scores.iter().zip(&block.values) {
                for (sum, number) in
                    sums.iter_mut().zip(&value.as_flattened().as_chunks::<TILE>().0[tile])
                {
                    *sum = weight.mul_add(*number, *sum);
                }
            }
            *weighted = sums;
        }
    }

    #[inline(always)]
    pub(super) fn outcome(&self, lane: usize) -> Outcome<N> {
        let mut weighted = [[0.0; LANES]; N];
        for (place, all) in weighted.as_flattened_mut().iter_mut().zip(self.weighted.as_flattened())
        {
            *place = all[lane];
        }
        Outcome { weighted, weight: self.weights[lane], highest: self.highest[lane] }
    }
}

/// For powers up to 0: a whole power of two, times Taylor's series for what is left.
#[inline(always)]
fn exp<S: Simd>(simd: S, power: f32x16<S>) -> f32x16<S> {
    let (counts, power) = (power.simd_ge(LEAST_POWER), power.max(LEAST_POWER));
    let twos = (power * LOG2_E).round_ties_even();
    let rest = twos.mul_add(-LN_2, power);
    let mut series = f32x16::splat(simd, 1.0 / 720.0);
    for factorial in [120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series.mul_add(rest, 1.0 / factorial);
    }
    let exponent_bits = (twos.to_int::<i32x16<S>>() + 127) << 23;
    counts.select(series * exponent_bits.bitcast::<f32x16<S>>(), f32x16::splat(simd, 0.0))
}

/// The positions of the bits that are set.
#[inline]
pub(super) fn members(mut set: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}
