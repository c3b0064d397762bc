//! Has llama.cpp's threads run our own [`kernel`] for products with quantised weights.

mod format;
mod inputs;
mod kernel;
mod limits;
mod matrix;
#[cfg(test)]
mod tests;
mod vector;

use std::collections::HashMap;
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;
use std::slice;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, RwLock};

use llama_cpp_sys_2::{self as ggml, ggml_tensor};

use crate::hooks::make_custom;
use format::Format;
use inputs::Inputs;
pub use limits::Limits;
use matrix::Matrix;
pub use vector::Instructions;

/// A thread takes this many columns at a time to round.
const COLUMNS_A_CLAIM: usize = 4;
/// A thread that has waited for so many turns is probably waiting for one that has no core.
const SPINS: usize = 2000;

fn format_of(kind: ggml::ggml_type) -> Option<Format> {
    match kind {
        ggml::GGML_TYPE_Q4_K => Some(Format::Q4K),
        ggml::GGML_TYPE_Q5_K => Some(Format::Q5K),
        ggml::GGML_TYPE_Q6_K => Some(Format::Q6K),
        ggml::GGML_TYPE_Q8_0 => Some(Format::Q8),
        _ => None,
    }
}

/// Whether there is a kernel for weights of this type of ggml's.
pub fn multiplies(kind: ggml::ggml_type) -> bool {
    format_of(kind).is_some()
}

/// A model's weights in our layout, which all its contexts share.
pub(crate) struct Matrices {
    pub instructions: Instructions,
    by_address: RwLock<HashMap<usize, &'static Matrix<'static>>>,
}

impl Matrices {
    pub(crate) fn new(instructions: Instructions) -> &'static Self {
        Box::leak(Box::new(Self { instructions, by_address: RwLock::default() }))
    }

    fn get(&self, weights: &ggml_tensor) -> Option<&'static Matrix<'static>> {
        self.by_address.read().ok()?.get(&weights.data.addr()).copied()
    }

    fn get_or_add(&self, weights: &ggml_tensor) -> Option<&'static Matrix<'static>> {
        self.get(weights).or_else(|| {
            // SAFETY: a model's weights are in this memory for ever, and never change.
            let file =
                unsafe { slice::from_raw_parts(weights.data.cast(), ggml::ggml_nbytes(weights)) };
            let sizes = [0, 1, 2].map(|axis| weights.ne[axis] as usize);
            let matrix = Matrix::new(self.instructions, format_of(weights.type_)?, file, sizes)?;
            let mut all = self.by_address.write().ok()?;
            Some(*all.entry(weights.data.addr()).or_insert_with(|| Box::leak(Box::new(matrix))))
        })
    }
}

/// What the threads of one context share during a product. The last to leave resets the counts.
pub(crate) struct Products {
    matrices: &'static Matrices,
    /// It has room for the inputs of every node that has been taken over, and `inputs` points to it.
    room: Mutex<Vec<Inputs>>,
    inputs: AtomicPtr<Inputs>,
    claimed_columns: AtomicUsize,
    rounded_columns: AtomicUsize,
    claimed_panels: AtomicUsize,
    has_packed: AtomicBool,
    threads_gone: AtomicUsize,
}

/// The columns of a product, in the order of the experts that they go to.
struct Columns {
    sources: Vec<*const f32>,
    outputs: Vec<*mut f32>,
    /// Each expert that has any, with its own.
    experts: Vec<(usize, Range<usize>)>,
}

impl Products {
    pub(crate) fn new(matrices: &'static Matrices) -> Self {
        Self {
            matrices,
            room: Mutex::default(),
            inputs: AtomicPtr::default(),
            claimed_columns: 0.into(),
            rounded_columns: 0.into(),
            claimed_panels: 0.into(),
            has_packed: false.into(),
            threads_gone: 0.into(),
        }
    }

    /// Makes `node` ours if it is a product that we have a kernel for. No node may be computing.
    pub(crate) fn take_over(&'static self, node: &mut ggml_tensor) -> Option<()> {
        let matrix = self.matrices.get_or_add(supported_weights(node)?)?;
        let needed = node.ne[1..].iter().product::<i64>() as usize * matrix.blocks();
        let mut room = self.room.lock().ok()?;
        if room.len() < needed {
            *room = bytemuck::zeroed_vec(needed);
            self.inputs.store(room.as_mut_ptr(), Relaxed);
        }
        make_custom(node, compute, std::ptr::from_ref(self).cast_mut().cast())
    }

    /// # Safety
    /// Each of `threads` must call this once, for the same node, which `take_over` has taken.
    unsafe fn compute(
        &self,
        matrix: &Matrix,
        columns: &Columns,
        threads: usize,
        weights: &ggml_tensor,
    ) {
        let (inputs, blocks, count) =
            (self.inputs.load(Relaxed), matrix.blocks(), columns.sources.len());
        while let first = self.claimed_columns.fetch_add(COLUMNS_A_CLAIM, Relaxed)
            && first < count
        {
            let claimed = first..count.min(first + COLUMNS_A_CLAIM);
            for column in claimed.clone() {
                let (_, fellows) =
                    &columns.experts[columns.experts.partition_point(|(_, own)| own.end <= column)];
                let place =
                    |block| fellows.start * blocks + block * fellows.len() + column - fellows.start;
                // SAFETY: there is room for all columns, and this one's places are ours.
                unsafe {
                    let numbers = slice::from_raw_parts(columns.sources[column], matrix.width);
                    matrix.round(numbers, (0..blocks).map(|block| &mut *inputs.add(place(block))));
                }
            }
            self.rounded_columns.fetch_add(claimed.len(), Release);
        }
        for turn in (0..).take_while(|_| self.rounded_columns.load(Acquire) < count) {
            if turn < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
        }

        // Long runs stream best, and short ones at the end keep any thread from waiting.
        let (panels, all) = (matrix.panels(), matrix.panels() * columns.experts.len());
        let end_of = |first: usize| {
            (first + (all - first).div_ceil(2 * threads)).min((first / panels + 1) * panels)
        };
        while let Ok(first) = self
            .claimed_panels
            .try_update(Relaxed, Relaxed, |first| (first < all).then(|| end_of(first)))
        {
            let ((expert, own), start) = (&columns.experts[first / panels], first % panels);
            // SAFETY: all inputs are written, and these panels' rows of the output are ours.
            let has_packed = unsafe {
                let inputs =
                    slice::from_raw_parts(inputs.add(own.start * blocks), own.len() * blocks);
                matrix.multiply(
                    *expert,
                    start..start + end_of(first) - first,
                    inputs,
                    &columns.outputs[own.clone()],
                )
            };
            if has_packed {
                self.has_packed.store(true, Relaxed);
            }
        }

        if self.threads_gone.fetch_add(1, AcqRel) + 1 == threads {
            for count in [
                &self.claimed_columns,
                &self.rounded_columns,
                &self.claimed_panels,
                &self.threads_gone,
            ] {
                count.store(0, Relaxed);
            }
            if self.has_packed.swap(false, Relaxed) && is_mapped(weights) {
                for (expert, _) in &columns.experts {
                    // SAFETY: the pages are a file's, and come back if anything reads them again.
                    unsafe { crate::pages::give_back(matrix.in_file(*expert)) };
                }
            }
        }
    }
}

impl Columns {
    /// # Safety
    /// The node's inputs must have been computed.
    unsafe fn of(node: &ggml_tensor) -> Self {
        let at = |tensor: &ggml_tensor, index: [i64; 3]| {
            let offset =
                |axis: usize| (index[axis] % tensor.ne[axis + 1]) as usize * tensor.nb[axis + 1];
            tensor.data.wrapping_byte_add(offset(0) + offset(1) + offset(2)).cast::<f32>()
        };
        let [_, inner, middle, outer] = node.ne;
        let indices = (0..inner * middle * outer)
            .map(|it| [it % inner, it / inner % middle, it / inner / middle]);
        // SAFETY: a product has inputs. With experts, it has the number of one for each column.
        let (batch, chosen) = unsafe { (&*node.src[1], node.src[2].as_ref()) };
        let expert_of = |[choice, token, _]: [i64; 3]| {
            // SAFETY: as above.
            chosen.map_or(0, |ids| unsafe {
                *at(ids, [token, 0, 0]).cast::<i32>().add(choice as usize)
            } as usize)
        };
        let mut all: Vec<_> =
            indices.map(|index| (expert_of(index), at(batch, index), at(node, index))).collect();
        all.sort_by_key(|column| column.0);
        let mut end = 0;
        let with_range = |own: &[(usize, _, _)]| {
            end += own.len();
            (own[0].0, end - own.len()..end)
        };
        Self {
            experts: all.chunk_by(|a, b| a.0 == b.0).map(with_range).collect(),
            sources: all.iter().map(|column| column.1.cast_const()).collect(),
            outputs: all.iter().map(|column| column.2).collect(),
        }
    }
}

/// Whether `weights` lie in the pages of their file, and not in a copy of it.
fn is_mapped(weights: &ggml_tensor) -> bool {
    // SAFETY: supported weights have a buffer, and its name lasts as long as it does.
    unsafe { CStr::from_ptr(ggml::ggml_backend_buffer_name(weights.buffer)) == c"CPU_Mapped" }
}

/// The weights of a product, if they are a whole tensor of a model's, in the file's own layout.
fn supported_weights(node: &ggml_tensor) -> Option<&ggml_tensor> {
    let has_experts = node.op == ggml::GGML_OP_MUL_MAT_ID;
    if !has_experts && node.op != ggml::GGML_OP_MUL_MAT {
        return None;
    }
    // SAFETY: a node's inputs and their buffers are null, or live as long as it does.
    unsafe {
        let (weights, batch) = (node.src[0].as_ref()?, node.src[1].as_ref()?);
        let buffer = weights.buffer.as_mut()?;
        let is_supported = ggml::ggml_backend_buffer_get_usage(buffer)
            == ggml::GGML_BACKEND_BUFFER_USAGE_WEIGHTS
            && ggml::ggml_backend_buffer_is_host(buffer)
            && weights.view_src.is_null()
            && (has_experts || weights.ne[2] == 1)
            && weights.ne[3] == 1
            && node.src[2].as_ref().is_none_or(|ids| has_experts && ids.nb[0] == size_of::<i32>())
            && [batch, node]
                .iter()
                .all(|it| (it.type_, it.nb[0]) == (ggml::GGML_TYPE_F32, size_of::<f32>()));
        is_supported.then_some(weights)
    }
}

unsafe extern "C" fn compute(
    node: *mut ggml_tensor,
    _: c_int,
    threads: c_int,
    products: *mut c_void,
) {
    // SAFETY: `take_over` gave ggml this function and these `Products`, for a node that it had checked.
    unsafe {
        let (node, products) = (&*node, &*products.cast::<Products>());
        let weights = &*node.src[0];
        let matrix = products.matrices.get(weights).expect("`take_over` has added it");
        products.compute(matrix, &Columns::of(node), threads as usize, weights);
    }
}
