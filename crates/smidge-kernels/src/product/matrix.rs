//! A tensor of weights, which is put into the kernel's layout panel by panel as it is first used.

use std::ops::Range;
use std::sync::Once;

use memmap2::MmapRaw;

use super::format::{BLOCK, Format, slab_words};
use super::inputs::Inputs;
use super::kernel::Unpacked;
use super::vector::{Instructions, Vector, Work};

pub(super) struct Matrix<'f> {
    pub instructions: Instructions,
    pub format: Format,
    /// Of each expert, or of the whole if it has none.
    pub rows: usize,
    /// The weights in a row.
    pub width: usize,
    pub panel_rows: usize,
    file: &'f [u8],
    slabs: MmapRaw,
    is_packed: Vec<Once>,
}

impl<'f> Matrix<'f> {
    /// `None` if there is no memory for it.
    pub(super) fn new(
        instructions: Instructions,
        format: Format,
        file: &'f [u8],
        [width, rows, experts]: [usize; 3],
    ) -> Option<Self> {
        struct PanelRows;
        impl Work for PanelRows {
            type Output = usize;
            fn run<V: Vector, const R: usize>(self) -> usize {
                R * V::LANES
            }
        }
        let panel_rows = instructions.run(PanelRows);
        let panels = rows.div_ceil(panel_rows) * experts;
        let slab_bytes = slab_words(format as usize) * panel_rows * 4;
        let slabs = crate::pages::huge(panels * width.div_ceil(BLOCK) * slab_bytes).ok()?;

        let is_packed = (0..panels).map(|_| Once::new()).collect();
        Some(Self {
            instructions,
            format,
            rows,
            width,
            panel_rows,
            file,
            slabs: slabs.into(),
            is_packed,
        })
    }

    pub(super) fn blocks(&self) -> usize {
        self.width.div_ceil(BLOCK)
    }

    /// Of each expert.
    pub(super) fn panels(&self) -> usize {
        self.rows.div_ceil(self.panel_rows)
    }

    /// Rounds a column, and gives each block of it to `place`.
    pub(super) fn round<'i>(&self, column: &[f32], places: impl Iterator<Item = &'i mut Inputs>) {
        struct Round<'c, P>(Format, &'c [f32], P);
        impl<'i, P: Iterator<Item = &'i mut Inputs>> Work for Round<'_, P> {
            type Output = ();
            #[inline(always)]
            fn run<V: Vector, const R: usize>(self) {
                for (numbers, place) in self.1.chunks(BLOCK).zip(self.2) {
                    place.set::<V>(self.0, numbers);
                }
            }
        }
        self.instructions.run(Round(self.format, column, places));
    }

    /// Multiplies some `panels` of an expert with `inputs`, which has every column's first block,
    /// then every column's second, and so on. True if any had to be packed first.
    ///
    /// # Safety
    /// `outputs` must have for each column room for all rows, of which nothing else uses these panels'.
    pub(super) unsafe fn multiply(
        &self,
        expert: usize,
        panels: Range<usize>,
        inputs: &[Inputs],
        outputs: &[*mut f32],
    ) -> bool {
        assert!((expert + 1) * self.panels() <= self.is_packed.len(), "there is no such expert");
        let mut is_fresh = false;
        for panel in panels.clone() {
            self.is_packed[expert * self.panels() + panel].call_once(|| {
                self.instructions.run(Pack { matrix: self, expert, panel });
                is_fresh = true;
            });
        }
        let job = Job { matrix: self, expert, panels, inputs, outputs };
        match self.format {
            Format::Q4K => self.instructions.run(Multiply::<4>(job)),
            Format::Q5K => self.instructions.run(Multiply::<5>(job)),
            Format::Q6K => self.instructions.run(Multiply::<6>(job)),
            Format::Q8 => self.instructions.run(Multiply::<8>(job)),
        }
        is_fresh
    }

    fn row_bytes(&self) -> usize {
        self.width * self.format.file_bytes() / BLOCK
    }

    pub(super) fn in_file(&self, expert: usize) -> &'f [u8] {
        let bytes = self.rows * self.row_bytes();
        &self.file[expert * bytes..][..bytes]
    }

    /// A panel's slabs, as whatever `T` is.
    fn slabs<T>(&self, expert: usize, panel: usize) -> *mut [T] {
        let bytes = self.slabs.len() / self.is_packed.len();
        let start = self.slabs.as_mut_ptr().wrapping_add((expert * self.panels() + panel) * bytes);
        std::ptr::slice_from_raw_parts_mut(start.cast(), bytes / size_of::<T>())
    }
}

struct Pack<'m> {
    matrix: &'m Matrix<'m>,
    expert: usize,
    panel: usize,
}

impl Work for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector, const R: usize>(self) {
        let Self { matrix, expert, panel } = self;
        // SAFETY: the panel's `Once` is running this, so nothing else uses them.
        let slabs = unsafe { &mut *matrix.slabs::<u32>(expert, panel) };
        let words = slabs.len() / matrix.blocks();
        let rows =
            matrix.in_file(expert).chunks(matrix.row_bytes()).skip(panel * matrix.panel_rows);
        for (row, bytes) in rows.take(matrix.panel_rows).enumerate() {
            for (block, slab) in
                bytes.chunks(matrix.format.file_bytes()).zip(slabs.chunks_mut(words))
            {
                match matrix.format {
                    Format::Q4K => Format::Q4K.pack(block, slab, row, V::LANES, R),
                    Format::Q5K => Format::Q5K.pack(block, slab, row, V::LANES, R),
                    Format::Q6K => Format::Q6K.pack(block, slab, row, V::LANES, R),
                    Format::Q8 => Format::Q8.pack(block, slab, row, V::LANES, R),
                }
            }
        }
    }
}

struct Job<'m> {
    matrix: &'m Matrix<'m>,
    expert: usize,
    panels: Range<usize>,
    inputs: &'m [Inputs],
    outputs: &'m [*mut f32],
}

struct Multiply<'m, const BITS: usize>(Job<'m>);

impl<const BITS: usize> Work for Multiply<'_, BITS> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector, const R: usize>(self) {
        let Job { matrix, expert, panels, inputs, outputs } = self.0;
        let mut unpacked = Unpacked::<V, R>::new();
        let mut sums = vec![[V::splat(0); R]; outputs.len()];
        for panel in panels {
            // SAFETY: the panel is packed, and so never changes again. It is aligned as its vectors are.
            let slabs = unsafe { &*matrix.slabs::<[V; R]>(expert, panel) };
            let first_row = panel * R * V::LANES;
            for (slab, block) in
                slabs.chunks_exact(slab_words(BITS)).zip(inputs.chunks_exact(outputs.len()))
            {
                unpacked.multiply::<BITS>(slab, block, &mut sums);
            }
            for (output, sum) in outputs.iter().zip(&mut sums) {
                // SAFETY: the promise of `multiply`'s caller.
                unsafe {
                    match matrix.rows - first_row {
                        rest if rest < R * V::LANES => {
                            output.add(first_row).copy_from(sum.as_ptr().cast(), rest)
                        }
                        _ => output.add(first_row).cast::<[V; R]>().write_unaligned(*sum),
                    }
                }
                *sum = [V::splat(0); R];
            }
        }
    }
}
