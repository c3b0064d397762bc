//! Attention for a few tokens that share most of a cache: candidates on one prompt, or a draft.
//!
//! For such a batch llama.cpp walks the cache once for each token and head, in steps too wide for
//! the processor to fetch ahead. This reads it once, in order, and serves every token on the way.

use std::ops::Range;

use half::f16;
use half::slice::HalfFloatSliceExt;
use wide::f32x16;

const LANES: usize = 16;
pub const HEAD_SIZES: [usize; 3] = [64, 128, 256];

/// One vector for each row and head. The strides count elements.
#[derive(Clone, Copy)]
pub struct Vectors<'a, T> {
    pub data: &'a [T],
    pub rows: usize,
    pub heads: usize,
    pub row_stride: usize,
    pub head_stride: usize,
}

pub struct Attention<'a> {
    /// A row for each token.
    pub queries: Vectors<'a, f32>,
    /// A row for each cell of the cache. Neighbouring query heads may share a head here.
    pub keys: Vectors<'a, f16>,
    pub values: Vectors<'a, f16>,
    /// For each token in turn, one entry a cell: minus infinity if the token cannot see it, else 0.
    pub mask: &'a [f16],
    /// One of [`HEAD_SIZES`].
    pub head_size: usize,
    pub scale: f32,
}

/// Not generic, so that the work is compiled here, optimised even in a debug build.
type Write<'w> = &'w mut dyn FnMut(usize, usize, &[f32]);

/// A softmax-weighted sum that takes in a block of cells at a time.
#[derive(Clone)]
struct Sum<const N: usize> {
    query: [f32x16; N],
    weighted: [f32x16; N],
    weights: f32x16,
    /// The highest score so far, to which all weights are relative.
    highest: f32,
}

/// The keys and values of [`LANES`] cells, for one head.
#[derive(Clone)]
struct Block<const N: usize> {
    keys: [[f32x16; N]; LANES],
    values: [[f32x16; N]; LANES],
}

impl Attention<'_> {
    /// Passes the result for each token and each of `heads` to `write(token, head, vector)`.
    pub fn compute(&self, heads: Range<usize>, write: Write) {
        match self.head_size {
            _ if heads.is_empty() => {}
            64 => self.compute_sized::<4>(heads, write),
            128 => self.compute_sized::<8>(heads, write),
            256 => self.compute_sized::<16>(heads, write),
            other => panic!("{other} is not one of the supported head sizes"),
        }
    }

    fn compute_sized<const N: usize>(&self, heads: Range<usize>, write: Write) {
        let (tokens, cells) = (self.queries.rows, self.keys.rows);
        let group = self.queries.heads / self.keys.heads;
        let cached_heads = heads.start / group..heads.end.div_ceil(group);
        let pairs = heads.clone().flat_map(|head| (0..tokens).map(move |token| (token, head)));
        let mut sums: Vec<_> = (pairs.clone())
            .map(|(token, head)| Sum::<N>::new(self.queries.at(token, head), self.scale))
            .collect();
        let empty = [[f32x16::ZERO; N]; LANES];
        let mut blocks = vec![Block { keys: empty, values: empty }; cached_heads.len()];
        let mut visible = vec![0; tokens];

        for first in (0..cells).step_by(LANES) {
            for (mask, visible) in self.mask.chunks(cells).zip(&mut visible) {
                let entries = mask[first..cells.min(first + LANES)].iter().enumerate();
                *visible = entries.map(|(at, entry)| u16::from(entry.is_finite()) << at).sum();
            }
            for cell in members(visible.iter().fold(0, |any, visible| any | visible)) {
                for (head, block) in cached_heads.clone().zip(&mut blocks) {
                    widen(self.keys.at(first + cell, head), &mut block.keys[cell]);
                    widen(self.values.at(first + cell, head), &mut block.values[cell]);
                }
            }
            for (head, sums) in heads.clone().zip(sums.chunks_mut(tokens)) {
                let block = &blocks[head / group - cached_heads.start];
                for (sum, &visible) in sums.iter_mut().zip(&visible).filter(|pair| *pair.1 != 0) {
                    sum.add(block, visible);
                }
            }
        }
        for ((token, head), sum) in pairs.zip(&sums) {
            let total = f32x16::splat(sum.weights.reduce_add().max(f32::MIN_POSITIVE));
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

impl<const N: usize> Sum<N> {
    fn new(query: &[f32], scale: f32) -> Self {
        let parts = query.as_chunks::<LANES>().0;
        Self {
            query: std::array::from_fn(|at| f32x16::from_array(parts[at]) * scale),
            weighted: [f32x16::ZERO; N],
            weights: f32x16::ZERO,
            highest: f32::MIN,
        }
    }

    #[inline]
    fn add(&mut self, block: &Block<N>, visible: u16) {
        let (mut scores, mut highest) = ([f32::MIN; LANES], self.highest);
        for cell in members(visible) {
            let parts = self.query.iter().zip(&block.keys[cell]);
            let products = parts.fold(f32x16::ZERO, |sum, (query, key)| query.mul_add(*key, sum));
            scores[cell] = products.reduce_add();
            highest = highest.max(scores[cell]);
        }
        let mut weighted = self.weighted;
        if highest > self.highest {
            let shrink = (self.highest - highest).exp();
            weighted = weighted.map(|part| part * shrink);
            (self.weights, self.highest) = (self.weights * shrink, highest);
        }
        // The floor keeps the weights clear of subnormal numbers, which are slow.
        let weights = (f32x16::from_array(scores) - highest).fast_max(f32x16::splat(-60.0)).exp();
        self.weights += weights;
        for cell in members(visible) {
            let weight = f32x16::splat(weights.as_array()[cell]);
            for (part, value) in weighted.iter_mut().zip(&block.values[cell]) {
                *part = value.mul_add(weight, *part);
            }
        }
        self.weighted = weighted;
    }
}

#[inline]
fn widen<const N: usize>(narrow: &[f16], wide: &mut [f32x16; N]) {
    for (narrow, wide) in narrow[..N * LANES].chunks_exact(LANES).zip(wide) {
        narrow.convert_to_f32_slice(wide.as_mut_array());
    }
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
            let weight = f64::from(score * scale).exp();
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
                .map(|_| if random.f32() < seen { f16::ZERO } else { f16::NEG_INFINITY })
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
