//! Attention for a few tokens that share most of a cache: candidates on one prompt, or a draft.
//!
//! For such a batch llama.cpp walks the cache once for each token and head, in steps too wide for
//! the processor to fetch ahead. This reads it once, in order, and serves every token on the way.
//! The vector instructions are chosen when it runs, so one build serves every processor.

use std::f32::consts::{LN_2, LOG2_E};
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, i32x16};
use fearless_simd_macros::simd;
use half::f16;
use half::slice::HalfFloatSliceExt;

const LANES: usize = 16;
pub(super) const HEAD_SIZES: [usize; 3] = [64, 128, 256];

/// One vector for each row and head. The strides count elements.
#[derive(Clone, Copy)]
pub(super) struct Vectors<'a, T> {
    pub data: &'a [T],
    pub rows: usize,
    pub heads: usize,
    pub row_stride: usize,
    pub head_stride: usize,
}

pub(super) struct Attention<'a> {
    /// A row for each token.
    pub queries: Vectors<'a, f32>,
    /// A row for each cell of the cache. Neighbouring query heads may share a head here.
    pub keys: Vectors<'a, f16>,
    pub values: Vectors<'a, f16>,
    /// For each token in turn, one entry a cell: what is added to its score.
    /// It is minus infinity if the token cannot see the cell.
    pub mask: &'a [f16],
    /// One of [`HEAD_SIZES`].
    pub head_size: usize,
    pub scale: f32,
}

type Write<'w> = &'w mut dyn FnMut(usize, usize, &[f32]);

/// A softmax-weighted sum that takes in a block of cells at a time.
struct Sum<S: Simd, const N: usize> {
    query: [f32x16<S>; N],
    weighted: [f32x16<S>; N],
    weights: f32x16<S>,
    /// The highest score so far, to which all weights are relative.
    highest: f32,
}

/// One token's mask for [`LANES`] cells.
#[derive(Clone, Default)]
struct View {
    /// A bit for each cell that it sees.
    visible: u16,
    biases: [f32; LANES],
}

/// The keys and values of [`LANES`] cells, for one head.
#[derive(Clone)]
#[repr(align(64))]
struct Block<const N: usize> {
    keys: [[[f32; LANES]; N]; LANES],
    values: [[[f32; LANES]; N]; LANES],
}

impl Attention<'_> {
    /// Passes the result for each token and each of `heads` to `write(token, head, vector)`.
    pub(super) fn compute(&self, heads: Range<usize>, write: Write) {
        dispatch!(Level::new(), simd => match self.head_size {
            _ if heads.is_empty() => {}
            64 => self.compute_sized::<_, 4>(simd, heads, write),
            128 => self.compute_sized::<_, 8>(simd, heads, write),
            256 => self.compute_sized::<_, 16>(simd, heads, write),
            other => panic!("{other} is not one of the supported head sizes"),
        });
    }

    #[simd]
    fn compute_sized<S: Simd, const N: usize>(&self, simd: S, heads: Range<usize>, write: Write) {
        let (tokens, cells) = (self.queries.rows, self.keys.rows);
        let group = self.queries.heads / self.keys.heads;
        let cached_heads = heads.start / group..heads.end.div_ceil(group);
        let pairs = heads.clone().flat_map(|head| (0..tokens).map(move |token| (token, head)));
        let mut sums: Vec<_> = (pairs.clone())
            .map(|(token, head)| Sum::<S, N>::new(simd, self.queries.at(token, head), self.scale))
            .collect();
        let empty = [[[0.0; LANES]; N]; LANES];
        let mut blocks = vec![Block { keys: empty, values: empty }; cached_heads.len()];
        let mut views = vec![View::default(); tokens];

        for first in (0..cells).step_by(LANES) {
            for (mask, view) in self.mask.chunks(cells).zip(&mut views) {
                view.set(&mask[first..cells.min(first + LANES)]);
            }
            for cell in members(views.iter().fold(0, |any, view| any | view.visible)) {
                for (head, block) in cached_heads.clone().zip(&mut blocks) {
                    widen(self.keys.at(first + cell, head), &mut block.keys[cell]);
                    widen(self.values.at(first + cell, head), &mut block.values[cell]);
                }
            }
            for (head, sums) in heads.clone().zip(sums.chunks_mut(tokens)) {
                let block = &blocks[head / group - cached_heads.start];
                for (sum, view) in sums.iter_mut().zip(&views).filter(|pair| pair.1.visible != 0) {
                    sum.add(simd, block, view);
                }
            }
        }
        for ((token, head), sum) in pairs.zip(&sums) {
            let total = sum.weights.reduce_sum().max(f32::MIN_POSITIVE);
            write(token, head, sum.weighted.map(|part| (part / total).to_array()).as_flattened());
        }
    }
}

impl<'a, T> Vectors<'a, T> {
    /// The data from the start of one vector on.
    fn at(&self, row: usize, head: usize) -> &'a [T] {
        &self.data[row * self.row_stride + head * self.head_stride..]
    }
}

impl View {
    #[inline(always)]
    fn set(&mut self, mask: &[f16]) {
        let bits = mask.iter().enumerate().map(|(at, entry)| u16::from(entry.is_finite()) << at);
        self.visible = bits.sum();
        if self.visible != 0 {
            mask.convert_to_f32_slice(&mut self.biases[..mask.len()]);
        }
    }
}

impl<S: Simd, const N: usize> Sum<S, N> {
    #[simd]
    fn new(simd: S, query: &[f32], scale: f32) -> Self {
        let (parts, zero) = (query.as_chunks::<LANES>().0, f32x16::splat(simd, 0.0));
        Self {
            query: std::array::from_fn(|at| f32x16::load_array(simd, parts[at]) * scale),
            weighted: [zero; N],
            weights: zero,
            highest: f32::MIN,
        }
    }

    #[inline(always)]
    fn add(&mut self, simd: S, block: &Block<N>, view: &View) {
        let (mut scores, mut highest) = ([f32::MIN; LANES], self.highest);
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
            let shrink = (self.highest - highest).exp();
            for part in &mut weighted {
                *part *= shrink;
            }
            (self.weights, self.highest) = (self.weights * shrink, highest);
        }
        // The floor keeps the weights clear of subnormal numbers, which are slow.
        let weights = exp(simd, (f32x16::load_array(simd, scores) - highest).max(-60.0));
        self.weights += weights;
        for cell in members(view.visible) {
            let weight = f32x16::splat(simd, weights.as_array()[cell]);
            for (part, value) in weighted.iter_mut().zip(&block.values[cell]) {
                *part = weight.mul_add(*value, *part);
            }
        }
        self.weighted = weighted;
    }
}

/// For powers from -87 to 0: a whole power of two, times Taylor's series for what is left.
#[inline(always)]
fn exp<S: Simd>(simd: S, power: f32x16<S>) -> f32x16<S> {
    let twos = (power * LOG2_E).round_ties_even();
    let rest = twos.mul_add(-LN_2, power);
    let mut series = f32x16::splat(simd, 1.0 / 720.0);
    for factorial in [120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series.mul_add(rest, 1.0 / factorial);
    }
    let exponent_bits = (twos.to_int::<i32x16<S>>() + 127) << 23;
    series * exponent_bits.bitcast::<f32x16<S>>()
}

#[inline(always)]
fn widen<const N: usize>(narrow: &[f16], wide: &mut [[f32; LANES]; N]) {
    narrow[..N * LANES].convert_to_f32_slice(wide.as_flattened_mut());
}

/// The positions of the bits that are set.
#[inline]
fn members(mut set: u16) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(attention: &Attention, token: usize, head: usize) -> Vec<f64> {
        let Attention { queries, keys, values, mask, head_size, scale } = attention;
        let cached = head / (queries.heads / keys.heads);
        let (mut sum, mut total) = (vec![0.0; *head_size], 0.0);
        for cell in (0..keys.rows).filter(|cell| mask[token * keys.rows + cell].is_finite()) {
            let pairs = queries.at(token, head).iter().zip(keys.at(cell, cached)).take(*head_size);
            let score: f32 = pairs.map(|(query, key)| query * key.to_f32()).sum();
            let weight = (f64::from(score * scale) + mask[token * keys.rows + cell].to_f64()).exp();
            total += weight;
            for (sum, value) in sum.iter_mut().zip(values.at(cell, cached)) {
                *sum += weight * value.to_f64();
            }
        }
        sum.iter().map(|sum| if total > 0.0 { sum / total } else { 0.0 }).collect()
    }

    #[test]
    fn any_shape_and_mask_agrees_with_the_definition() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let head_size = random.choice(HEAD_SIZES).unwrap();
            let (tokens, cells) = (random.usize(1..6), random.usize(1..70));
            let (cached_heads, seen) = (random.usize(1..4), random.f32());
            let heads = cached_heads * random.usize(1..4);
            let mask: Vec<_> = (0..tokens * cells)
                .map(|_| if random.f32() < seen { -random.f32() } else { f32::NEG_INFINITY })
                .map(f16::from_f32)
                .collect();
            let mut numbers = |count| -> Vec<f32> {
                (0..count * head_size).map(|_| random.f32() * 8.0 - 4.0).collect()
            };
            let queries = numbers(tokens * heads);
            let [keys, values] = [(); 2].map(|()| {
                numbers(cells * cached_heads).into_iter().map(f16::from_f32).collect::<Vec<_>>()
            });
            let attention = Attention {
                queries: packed(&queries, heads, head_size),
                keys: packed(&keys, cached_heads, head_size),
                values: packed(&values, cached_heads, head_size),
                mask: &mask,
                head_size,
                scale: 0.5,
            };

            let (split, mut written) = (random.usize(..=heads), 0);
            for part in [0..split, split..heads] {
                attention.compute(part, &mut |token, head, vector| {
                    written += vector.len();
                    for (ours, exact) in vector.iter().zip(by_definition(&attention, token, head)) {
                        assert!((f64::from(*ours) - exact).abs() < 1e-3, "{ours} for {exact}");
                    }
                });
            }
            assert_eq!(written, queries.len());
        }
    }

    fn packed<T>(data: &[T], heads: usize, size: usize) -> Vectors<'_, T> {
        let row_stride = heads * size;
        Vectors { data, rows: data.len() / row_stride, heads, row_stride, head_stride: size }
    }
}
