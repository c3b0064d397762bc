//! Inputs, rounded to bytes as llama.cpp rounds them for each format.

use super::format::{BLOCK, Format};
use super::vector::Vector;

/// Where [`Inputs::extras`] has the start of a sum over the whole block, for Q4_K and Q5_K.
pub(super) const WHOLE_START: usize = 4;
/// Where it has the scale of each 32 inputs, for Q8_0.
pub(super) const CHUNK_SCALES: usize = 8;

/// [`BLOCK`] numbers of one column.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Inputs {
    /// Four to a step.
    pub steps: [u32; 64],
    /// For Q4_K and Q5_K, the sums that the minimums meet, two to a word. For the others, what the
    /// sum over each group starts from, so as to take the bias off its weights.
    pub extras: [u32; 16],
    pub scale: f32,
}

impl Inputs {
    #[inline(always)]
    pub(super) fn set<V: Vector>(&mut self, format: Format, numbers: &[f32]) {
        let bytes: &mut [i8; BLOCK] = bytemuck::cast_mut(&mut self.steps);
        if format == Format::Q8 {
            self.extras = [0; 16];
            for (chunk, (numbers, bytes)) in
                numbers.as_chunks::<32>().0.iter().zip(bytes.as_chunks_mut().0).enumerate()
            {
                self.extras[CHUNK_SCALES + chunk] = round(numbers, bytes).to_bits();
                self.extras[chunk] = (-V::WIDE_BIAS * sum(bytes)) as u32;
            }
            return;
        }
        self.scale = round(numbers.try_into().expect("only Q8_0 has short blocks"), bytes);
        let halves = |low: i32, high: i32| u32::from(low as u16) | (high as u32) << 16;
        if format == Format::Q6K {
            for (start, group) in self.extras.iter_mut().zip(bytes.as_chunks::<16>().0) {
                let (whole, mut low) = (-32 * sum(group), 0);
                for step in group.as_chunks::<4>().0 {
                    low -= 32 * (i32::from(step[0]) + i32::from(step[1]));
                }
                *start = if V::SUMS_IN_HALVES { halves(low, whole - low) } else { whole as u32 };
            }
            return;
        }
        let mut sums = [0; 8];
        for (place, chunk) in sums.iter_mut().zip(bytes.as_chunks::<32>().0) {
            *place = sum(chunk);
        }
        for (pair, first) in self.extras.iter_mut().zip([0, 1, 4, 5]) {
            *pair = halves(sums[first], sums[first + 2]);
        }
        self.extras[WHOLE_START] = (-V::WIDE_BIAS * sums.iter().sum::<i32>()) as u32;
    }
}

/// Returns what a byte of 1 stands for.
#[inline(always)]
fn round<const N: usize>(numbers: &[f32; N], bytes: &mut [i8; N]) -> f32 {
    /// Added to a small number, it leaves the nearest integer in the last bits.
    const ROUNDER: f32 = 12_582_912.0;
    let largest = numbers.iter().fold(0, |most, number| most.max(number.abs().to_bits()));
    let scale = f32::from_bits(largest) / 127.0;
    let inverse = if scale.is_normal() { scale.recip() } else { 0.0 };
    for (byte, number) in bytes.iter_mut().zip(numbers) {
        *byte = number.mul_add(inverse, ROUNDER).to_bits() as i8;
    }
    scale
}

#[inline(always)]
fn sum<const N: usize>(bytes: &[i8; N]) -> i32 {
    // Unsigned bytes have an instruction for this.
    let biased: u32 = bytes.iter().map(|&byte| u32::from(byte as u8 ^ 0x80)).sum();
    biased as i32 - 128 * N as i32
}
