//! Attention that reads the cache once, in order, and serves many tokens on the way.
//!
//! The vector instructions are chosen when it runs, so one build serves every processor.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;
use half::f16;
use half::slice::HalfFloatSliceExt;

use super::sums::{Block, Crowd, LANES, Outcome, Single, View, members};
use crate::pages::{CACHE_LINE, prefetch};

pub(super) const HEAD_SIZES: [usize; 3] = [64, 128, 256];
/// The sums of more tokens would not stay in the processor's cache.
const TOKENS_A_PASS: usize = 64;
/// A team that sees this many of its 256 pairs with a block's cells takes the block as a crowd.
const CROWDED: u32 = 96;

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

/// Up to [`LANES`] queries for one head of the cache. A prompt's cells reach them as a crowd, and
/// those that are a candidate's own reach them singly.
struct Team<S: Simd, const N: usize> {
    cached: usize,
    /// Each query's token and head.
    queries: Vec<(usize, usize)>,
    crowd: Option<Box<Crowd<S, N>>>,
    singles: Vec<Single<S, N>>,
}

impl Attention<'_> {
    /// Passes the result for each token and each of `heads` to `write(token, head, vector)`.
    pub(super) fn compute(&self, level: Level, heads: Range<usize>, write: Write) {
        for first in (0..self.queries.rows).step_by(TOKENS_A_PASS).filter(|_| !heads.is_empty()) {
            let (tokens, heads) =
                (first..self.queries.rows.min(first + TOKENS_A_PASS), heads.clone());
            dispatch!(level, simd => match self.head_size {
                64 => self.pass::<_, 4>(simd, tokens, heads, write),
                128 => self.pass::<_, 8>(simd, tokens, heads, write),
                256 => self.pass::<_, 16>(simd, tokens, heads, write),
                other => panic!("{other} is not one of the supported head sizes"),
            });
        }
    }

    #[simd]
    fn pass<S: Simd, const N: usize>(
        &self,
        simd: S,
        tokens: Range<usize>,
        heads: Range<usize>,
        write: Write,
    ) {
        let (cells, group) = (self.keys.rows, self.queries.heads / self.keys.heads);

        let mut teams = Vec::<Team<S, N>>::new();
        for cached in heads.start / group..heads.end.div_ceil(group) {
            let own = heads.start.max(cached * group)..heads.end.min((cached + 1) * group);
            let all: Vec<_> = tokens
                .clone()
                .flat_map(|token| own.clone().map(move |head| (token, head)))
                .collect();
            teams.extend(all.chunks(LANES).map(|some| Team {
                cached,
                queries: some.into(),
                crowd: None,
                singles: Vec::new(),
            }));
        }
        let empty = [[[0.0; LANES]; N]; LANES];
        let mut block = Block { keys: empty, values: empty };
        let mut views = vec![View::default(); tokens.len()];

        for first in (0..cells).step_by(LANES) {
            let mut seen = 0;
            for (token, view) in tokens.clone().zip(&mut views) {
                view.set(&self.mask[token * cells..][first..cells]);
                seen |= view.visible;
            }
            let mut widened = None;
            for Team { cached, queries, crowd, singles } in teams.iter_mut().filter(|_| seen != 0) {
                if widened.replace(*cached) != Some(*cached) {
                    for cell in members(seen) {
                        self.keys.widen(first + cell, *cached, &mut block.keys[cell]);
                        self.values.widen(first + cell, *cached, &mut block.values[cell]);
                    }
                }
                let own_views = queries.iter().map(|(token, _)| &views[token - tokens.start]);
                let vectors = queries.iter().map(|&(token, head)| self.queries.at(token, head));
                let pairs: u32 = own_views.clone().map(|view| view.visible.count_ones()).sum();
                if pairs >= CROWDED {
                    let crowd = match crowd {
                        Some(crowd) => crowd,
                        None => crowd.insert(Crowd::new(simd, vectors, self.scale)),
                    };
                    crowd.add(simd, &block, own_views);
                } else if pairs > 0 {
                    singles.reserve_exact(queries.len() - singles.len());
                    for vector in vectors.skip(singles.len()) {
                        singles.push(Single::new(simd, vector, self.scale));
                    }
                    for (single, view) in
                        singles.iter_mut().zip(own_views).filter(|it| it.1.visible != 0)
                    {
                        single.add(simd, &block, view);
                    }
                }
            }
        }
        for Team { queries, crowd, singles, .. } in &teams {
            for (lane, &(token, head)) in queries.iter().enumerate() {
                let together = crowd.as_ref().map_or(Outcome::NONE, |crowd| crowd.outcome(lane));
                let alone = singles.get(lane).map_or(Outcome::NONE, Single::outcome);
                write(token, head, together.mean_with(alone).as_flattened());
            }
        }
    }
}

impl<'a, T> Vectors<'a, T> {
    /// The data from the start of one vector on.
    fn at(&self, row: usize, head: usize) -> &'a [T] {
        &self.data[row * self.row_stride + head * self.head_stride..]
    }
}

impl Vectors<'_, f16> {
    /// It also fetches the same cell of the next block, since the processor does not see that stride.
    #[inline(always)]
    fn widen<const N: usize>(&self, row: usize, head: usize, wide: &mut [[f32; LANES]; N]) {
        let narrow = &self.at(row, head)[..N * LANES];
        for line in narrow.chunks(CACHE_LINE / size_of::<f16>()) {
            prefetch(line.as_ptr().wrapping_add(LANES * self.row_stride).cast());
        }
        narrow.convert_to_f32_slice(wide.as_flattened_mut());
    }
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
            let (tokens, cells) = (random.choice([1, 3, 5, 17, 70]).unwrap(), random.usize(1..70));
            let (cached_heads, seen) = (random.usize(1..4), random.f32() * 1.5);
            let bias = f32::from(random.u8(..2));
            let heads = cached_heads * random.usize(1..4);
            let mask: Vec<_> = (0..tokens * cells)
                .map(|_| {
                    if random.f32() < seen { 0.0 - bias * random.f32() } else { f32::NEG_INFINITY }
                })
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
                attention.compute(Level::new(), part, &mut |token, head, vector| {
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
