//! Weights as GGUF files hold them, and as the kernel wants them.
//!
//! The kernel's unit is a *slab*: 256 weights of each row of a panel. It is a list of words, and each
//! word is stored for all rows side by side. First come the scales. Then, for each 32 weights, come
//! as many words as a weight has bits.

/// The weights of a row in one slab, and the inputs that meet them.
pub(super) const BLOCK: usize = 256;
/// The most words that a row has in a slab.
const MAX_WORDS: usize = 68;

/// Its value is the bits of a weight, by which the kernel's const parameters name it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Q4K = 4,
    Q5K = 5,
    Q6K = 6,
    Q8 = 8,
}

/// Q4_K and Q5_K have one word for the two factors, and three for 16 scales and minimums of 6 bits.
/// Q6_K has one for its factor and four for its scales. Q8_0 has four for its factors.
pub(super) const fn scale_words(bits: usize) -> usize {
    if bits == 6 { 5 } else { 4 }
}

pub(super) const fn slab_words(bits: usize) -> usize {
    scale_words(bits) + 8 * bits
}

impl Format {
    /// The bytes that [`BLOCK`] weights take in a file.
    pub(super) fn file_bytes(self) -> usize {
        match self {
            Self::Q4K => 144,
            Self::Q5K => 176,
            Self::Q6K => 210,
            Self::Q8 => 272,
        }
    }

    /// Puts a `block` from a file into `row` of a slab. A row of Q8_0 may end in a short block.
    #[inline(always)]
    pub(super) fn pack(
        self,
        block: &[u8],
        slab: &mut [u32],
        row: usize,
        lanes: usize,
        vectors: usize,
    ) {
        let mut words = [0; MAX_WORDS];
        let (scales, weights) = words.split_at_mut(scale_words(self as usize));
        let factor_words = match self {
            Self::Q4K | Self::Q5K => self.read_with_minimums(block, scales, weights),
            Self::Q6K => read_q6k(block, scales, weights),
            Self::Q8 => read_q8(block, scales, weights),
        };
        let rows = lanes * vectors;
        let (factors, rest) = slab.split_at_mut(factor_words * rows);
        for (place, word) in rest.chunks_exact_mut(rows).zip(&words[factor_words..]) {
            place[row] = *word;
        }
        // A vector of 16-bit floats has every lane's first, and then every lane's second.
        let factors: &mut [u16] = bytemuck::cast_slice_mut(factors);
        for (place, word) in factors.chunks_exact_mut(2 * rows).zip(words) {
            let first = row / lanes * lanes + row;
            (place[first], place[first + lanes]) = (word as u16, (word >> 16) as u16);
        }
    }

    #[inline(always)]
    fn read_with_minimums(self, block: &[u8], scales: &mut [u32], weights: &mut [u32]) -> usize {
        scales.copy_from_slice(&words_at::<4>(block, 0));
        let (fifth_bits, nibbles) = (words_at::<8>(block, 16), self.file_bytes() - 128);
        for (chunk, place) in weights.chunks_exact_mut(self as usize).take(8).enumerate() {
            let low =
                words_at::<8>(block, nibbles + chunk / 2 * 32).map(|it| it >> (chunk % 2 * 4));
            put_chunk(place, low, fifth_bits.map(|it| it >> chunk));
        }
        1
    }
}

#[inline(always)]
fn read_q6k(block: &[u8], scales: &mut [u32], weights: &mut [u32]) -> usize {
    scales[0] = u16::from_le_bytes([block[208], block[209]]).into();
    scales[1..].copy_from_slice(&words_at::<4>(block, 192).map(|it| it ^ 0x8080_8080));
    for (chunk, place) in weights.chunks_exact_mut(6).take(8).enumerate() {
        let (half, quarter) = (chunk / 4, chunk % 4);
        let low =
            words_at::<8>(block, half * 64 + quarter % 2 * 32).map(|it| it >> (quarter / 2 * 4));
        put_chunk(place, low, words_at::<8>(block, 128 + half * 32).map(|it| it >> (quarter * 2)));
    }
    1
}

#[inline(always)]
fn read_q8(block: &[u8], scales: &mut [u32], weights: &mut [u32]) -> usize {
    for (chunk, (bytes, place)) in block.chunks(34).zip(weights.chunks_exact_mut(8)).enumerate() {
        scales[chunk / 2] |=
            u32::from(u16::from_le_bytes([bytes[0], bytes[1]])) << (chunk % 2 * 16);
        place.copy_from_slice(&words_at::<8>(bytes, 2).map(|it| it ^ 0x8080_8080));
    }
    4
}

/// Stores 32 weights, of which each byte of `low` ends in four bits and each of `high` in the rest.
/// Four words hold the low bits of two steps each, and the words after them the high bits.
#[inline(always)]
fn put_chunk(place: &mut [u32], low: [u32; 8], high: [u32; 8]) {
    let high_bits = place.len() - 4;
    for step in 0..8 {
        place[step / 2] |= (low[step] & 0x0f0f_0f0f) << (step % 2 * 4);
        if high_bits > 0 {
            let at = step * high_bits;
            place[4 + at / 8] |= (high[step] & (0x0101_0101 * ((1 << high_bits) - 1))) << (at % 8);
        }
    }
}

#[inline(always)]
fn words_at<const N: usize>(bytes: &[u8], at: usize) -> [u32; N] {
    let words = bytes[at..at + 4 * N].as_chunks().0;
    std::array::from_fn(|word| u32::from_le_bytes(words[word]))
}
