//! Multiplies one panel of rows with any number of columns.
//!
//! Each lane sums one row, so nothing is ever summed across lanes. A *step* is four weights of each
//! row, a *chunk* is eight steps, and a *group* is the steps that share a scale. Columns go a *tile*
//! at a time, whose sums stay in registers.

// The indices are constants once the loops are unrolled, which is what keeps arrays in registers.
#![allow(clippy::needless_range_loop)]

use super::format::{scale_words, slab_words};
use super::inputs::{CHUNK_SCALES, Inputs, WHOLE_START};
use super::vector::Vector;
use crate::pages::{CACHE_LINE, prefetch};

/// From this many columns on, it pays to give a slab's weights eight bits and a single scale.
const FLATTENED_FROM: usize = 24;
/// How far ahead of the slab in use its successors are fetched, in bytes.
const FETCH_AHEAD: usize = 4096;

/// Runs `$body` for each of a panel's vectors, and gives the results.
macro_rules! each {
    ($part:ident => $body:expr) => {{
        let mut all = [V::splat(0); R];
        for $part in 0..R {
            all[$part] = $body;
        }
        all
    }};
}

/// A slab's scales, ready for use, and its weights as bytes if several tiles need them.
pub(super) struct Unpacked<V, const R: usize> {
    steps: [[V; R]; 64],
    /// Of each group: integers, or floats for Q8_0.
    scales: [[V; R]; 16],
    /// Two to a lane, in the order of [`Inputs::extras`].
    minimums: [[V; R]; 4],
    factor: [V; R],
    minimum_factor: [V; R],
}

/// Fetches memory evenly during the work on a slab, since a burst would stall it.
struct Fetcher {
    next: *const u8,
    lines_a_chunk: usize,
}

impl Fetcher {
    #[inline(always)]
    fn fetch(&mut self) {
        for _ in 0..self.lines_a_chunk {
            prefetch(self.next);
            self.next = self.next.wrapping_add(CACHE_LINE);
        }
    }
}

const STORED: u8 = 0;
const UNPACKED: u8 = 1;
const FLATTENED: u8 = 2;

impl<V: Vector, const R: usize> Unpacked<V, R> {
    #[inline(always)]
    pub(super) fn new() -> Self {
        let zero = [V::splat(0); R];
        Self {
            steps: [zero; 64],
            scales: [zero; 16],
            minimums: [zero; 4],
            factor: zero,
            minimum_factor: zero,
        }
    }

    /// Adds a slab's products with `inputs`, one for each column, to `sums`.
    #[inline(always)]
    pub(super) fn multiply<const BITS: usize>(
        &mut self,
        slab: &[[V; R]],
        inputs: &[Inputs],
        sums: &mut [[V; R]],
    ) {
        let slab = &slab[..slab_words(BITS)];
        self.read_scales::<BITS>(slab);
        let chunks = 8 * inputs.len().div_ceil(V::TILE);
        let fetcher = &mut Fetcher {
            next: slab.as_ptr_range().end.cast::<u8>().wrapping_add(FETCH_AHEAD),
            lines_a_chunk: size_of_val(slab).div_ceil(CACHE_LINE * chunks),
        };
        let weights = &slab[scale_words(BITS)..].as_chunks::<BITS>().0[..8];
        // Rounding again is lost in the noise of coarse weights only.
        if BITS <= 5 && !V::SUMS_IN_HALVES && inputs.len() >= FLATTENED_FROM {
            self.flatten(weights);
            self.tiles::<BITS, FLATTENED>(weights, inputs, sums, fetcher);
        } else if BITS < 8 && inputs.len() > V::TILE {
            for (steps, chunk) in self.steps.as_chunks_mut::<8>().0.iter_mut().zip(weights) {
                for step in 0..8 {
                    steps[step] = weights_of(chunk, step);
                }
            }
            self.tiles::<BITS, UNPACKED>(weights, inputs, sums, fetcher);
        } else {
            self.tiles::<BITS, STORED>(weights, inputs, sums, fetcher);
        }
    }

    #[inline(always)]
    fn read_scales<const BITS: usize>(&mut self, slab: &[[V; R]]) {
        if BITS == 8 {
            for group in 0..8 {
                self.scales[group] =
                    each!(part => V::widen_floats(&slab[group / 2][part], group % 2 == 1));
            }
            return;
        }

        for part in 0..R {
            self.factor[part] = V::widen_floats(&slab[0][part], false);
            if BITS == 6 {
                for group in 0..16 {
                    let scale =
                        byte(slab[1 + group / 4][part], group).add(V::splat(-128_i32 as u32));
                    self.scales[group][part] = for_each_sum(scale);
                }
                continue;
            }
            self.minimum_factor[part] =
                V::widen_floats(&slab[0][part], true).float_mul(float(-1.0));
            // The first four of each kind have a byte each. The others have four bits in the third
            // word, and two on top of those bytes.
            let mut kinds = [[V::splat(0); 2]; 2];
            for kind in 0..2 {
                let (first, rest) = (slab[1 + kind][part], slab[3][part].shift(-4 * kind as i32));
                kinds[kind] = [
                    first.and(bytes(0x3f)),
                    rest.and(bytes(0x0f)).or(first.shift(-2).and(bytes(0x30))),
                ];
            }
            let [scales, minimums] = kinds;
            for group in 0..8 {
                self.scales[group][part] = for_each_sum(byte(scales[group / 4], group));
            }
            for pair in 0..4 {
                let both = minimums[pair / 2].shift(-8 * (pair % 2) as i32);
                self.minimums[pair][part] = both.and(V::splat(0x00ff_00ff));
            }
        }
    }

    /// Makes bytes of the weights' real values, with 128 added, and one factor for all of a row's.
    #[inline(always)]
    fn flatten<const BITS: usize>(&mut self, weights: &[[[V; R]; BITS]]) {
        let (mut slopes, mut bases) = ([[V::splat(0); R]; 8], [[V::splat(0); R]; 8]);
        let mut largest = [float::<V>(f32::MIN_POSITIVE * 1e8); R];
        for group in 0..8 {
            for part in 0..R {
                let pair = self.minimums[group / 4 * 2 + group % 2][part];
                let minimum = pair.shift(-8 * (group & 2) as i32).and(V::splat(0xff));
                let base = minimum.to_float().float_mul(self.minimum_factor[part]);
                let slope = self.scales[group][part].to_float().float_mul(self.factor[part]);
                let top = base.float_add_product(slope, float(((1 << BITS) - 1) as f32));
                for end in [base, top] {
                    largest[part] = largest[part].float_max(end.and(V::splat(u32::MAX >> 1)));
                }
                (slopes[group][part], bases[group][part]) = (slope, base);
            }
        }
        self.factor = each!(part => largest[part].float_mul(float(1.0 / 127.0)));
        // Two weights are worked out at once, in fixed point with eight bits after the point.
        let unit = each!(part => float::<V>(127.0 * 256.0).float_div(largest[part]));
        for (group, steps) in self.steps.as_chunks_mut::<8>().0.iter_mut().enumerate() {
            let slope = each!(part => slopes[group][part].float_mul(unit[part]).round());
            let base = each!(part => {
                let base = float::<V>(128.5 * 256.0).float_add_product(bases[group][part], unit[part]).round();
                base.or(base.shift(16))
            });
            for step in 0..8 {
                let four = weights_of(&weights[group], step);
                steps[step] = each!(part => {
                    let (mask, top) = (V::splat(0x00ff_00ff), V::splat(0xff00_ff00));
                    let even = four[part].and(mask).mul(slope[part]).add(base[part]);
                    let odd = four[part].shift(-8).and(mask).mul(slope[part]).add(base[part]);
                    even.shift(-8).and(mask).or(odd.and(top))
                });
            }
        }
    }

    #[inline(always)]
    fn tiles<const BITS: usize, const FORM: u8>(
        &self,
        weights: &[[[V; R]; BITS]],
        mut inputs: &[Inputs],
        mut sums: &mut [[V; R]],
        fetcher: &mut Fetcher,
    ) {
        macro_rules! tiles_of {
            ($($columns:literal)+) => {$(
                while $columns <= V::TILE
                    && let Some((tile, later_inputs)) = inputs.split_first_chunk::<$columns>()
                {
                    let (tile_sums, later_sums) = sums.split_first_chunk_mut().expect("each column has sums");
                    match FORM {
                        FLATTENED => self.flat_tile(tile, tile_sums, fetcher),
                        _ => self.tile::<BITS, FORM, $columns>(weights, tile, tile_sums, fetcher),
                    }
                    (inputs, sums) = (later_inputs, later_sums);
                }
            )+};
        }
        tiles_of!(8 4 2 1);
    }

    #[inline(always)]
    fn tile<const BITS: usize, const FORM: u8, const C: usize>(
        &self,
        weights: &[[[V; R]; BITS]],
        inputs: &[Inputs; C],
        sums: &mut [[V; R]; C],
        fetcher: &mut Fetcher,
    ) {
        // Eight steps of Q5_K would overflow a sum of 16 bits.
        let runs = if BITS == 6 || BITS == 5 && V::SUMS_IN_HALVES { 2 } else { 1 };
        let mut totals = if BITS == 8 { *sums } else { [[V::splat(0); R]; C] };
        for chunk in 0..8 {
            fetcher.fetch();
            for run in 0..runs {
                let group = if BITS == 6 { 2 * chunk + run } else { chunk };
                let mut partial = [[V::splat(0); R]; C];
                for column in 0..if BITS >= 6 { C } else { 0 } {
                    partial[column] = [V::splat(inputs[column].extras[group]); R];
                }
                for step in run * 8 / runs..(run + 1) * 8 / runs {
                    let at = chunk * 8 + step;
                    let four = if FORM == STORED {
                        weights_of(&weights[chunk], step)
                    } else {
                        self.steps[at]
                    };
                    for column in 0..C {
                        let (sum, input) = (partial[column], V::splat(inputs[column].steps[at]));
                        partial[column] = each!(part => match BITS {
                            8 => sum[part].dot_wide(four[part], input),
                            _ => sum[part].dot(four[part], input),
                        });
                    }
                }
                for column in 0..C {
                    let (total, sum, scale) = (totals[column], partial[column], self.scales[group]);
                    totals[column] = each!(part => match BITS {
                        8 => {
                            let input_scale = V::splat(inputs[column].extras[CHUNK_SCALES + chunk]);
                            total[part].float_add_product(sum[part].to_float(), scale[part].float_mul(input_scale))
                        }
                        _ if V::SUMS_IN_HALVES => total[part].dot_halves(sum[part], scale[part]),
                        _ => total[part].add(sum[part].mul(scale[part])),
                    });
                }
            }
        }
        if BITS == 8 {
            *sums = totals;
            return;
        }
        for column in 0..C {
            for part in 0..R {
                let mut product = totals[column][part].to_float().float_mul(self.factor[part]);
                if BITS < 6 {
                    let mut taken_off = V::splat(0);
                    for pair in 0..4 {
                        let input_sums = V::splat(inputs[column].extras[pair]);
                        taken_off = taken_off.dot_halves(self.minimums[pair][part], input_sums);
                    }
                    product =
                        product.float_add_product(taken_off.to_float(), self.minimum_factor[part]);
                }
                sums[column][part] =
                    sums[column][part].float_add_product(product, float(inputs[column].scale));
            }
        }
    }

    #[inline(always)]
    fn flat_tile<const C: usize>(
        &self,
        inputs: &[Inputs; C],
        sums: &mut [[V; R]; C],
        fetcher: &mut Fetcher,
    ) {
        let mut totals = [[V::splat(0); R]; C];
        for column in 0..C {
            totals[column] = [V::splat(inputs[column].extras[WHOLE_START]); R];
        }
        for chunk in 0..8 {
            fetcher.fetch();
            for at in chunk * 8..chunk * 8 + 8 {
                for column in 0..C {
                    let input = V::splat(inputs[column].steps[at]);
                    totals[column] =
                        each!(part => totals[column][part].dot_wide(self.steps[at][part], input));
                }
            }
        }
        for column in 0..C {
            sums[column] = each!(part => {
                let factor = self.factor[part].float_mul(float(inputs[column].scale));
                sums[column][part].float_add_product(totals[column][part].to_float(), factor)
            });
        }
    }
}

/// One step of a chunk, a byte for each weight.
#[inline(always)]
fn weights_of<V: Vector, const R: usize, const BITS: usize>(
    chunk: &[[V; R]; BITS],
    step: usize,
) -> [V; R] {
    if BITS == 8 {
        return chunk[step];
    }
    let low = each!(part => chunk[step / 2][part].shift(-4 * (step % 2) as i32).and(bytes(0x0f)));
    if BITS == 4 {
        return low;
    }
    let (at, mask) = (step * (BITS - 4), bytes((1 << BITS) - 16));
    each!(part => low[part].or(chunk[4 + at / 8][part].shift(4 - (at % 8) as i32).and(mask)))
}

#[inline(always)]
fn bytes<V: Vector>(each: u32) -> V {
    V::splat(each * 0x0101_0101)
}

#[inline(always)]
fn float<V: Vector>(number: f32) -> V {
    V::splat(number.to_bits())
}

#[inline(always)]
fn byte<V: Vector>(word: V, at: usize) -> V {
    word.shift(-8 * (at % 4) as i32).and(V::splat(0xff))
}

/// A scale in the form that multiplies what [`Vector::dot`] has summed.
#[inline(always)]
fn for_each_sum<V: Vector>(scale: V) -> V {
    if V::SUMS_IN_HALVES { scale.and(V::splat(0xffff)).or(scale.shift(16)) } else { scale }
}
