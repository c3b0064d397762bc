//! Has llama.cpp's threads run [`smidge_attention`] for small batches on the CPU.

use std::ffi::{c_int, c_void};
use std::{ptr, slice};

use llama_cpp_sys_2::{self as ggml, ggml_tensor};
use smidge_attention::{Attention, HEAD_SIZES, Vectors};

/// From this many tokens on, llama.cpp has a tiled routine that is faster.
const TILED_FROM: i64 = 64;
/// ggml's name for as many tasks as there are threads.
const ALL_THREADS: c_int = -1;

/// Turns an attention node into one of ggml's custom operations, with the same inputs and output.
pub(super) fn take_over(node: &mut ggml_tensor) {
    if is_supported(node) {
        let memory = ggml::ggml_init_params {
            mem_size: 4 * size_of::<ggml_tensor>(),
            mem_buffer: ptr::null_mut(),
            no_alloc: true,
        };
        // The operation's parameters are about to be overwritten, so the scale rides along here.
        let scale = ptr::without_provenance_mut(node.op_params[0] as u32 as usize);
        // SAFETY: the context has room for the one tensor, which is read before the context goes.
        unsafe {
            let context = ggml::ggml_init(memory);
            let (kind, no_inputs) = (node.type_, ptr::null_mut());
            let work = Some(compute as _);
            let custom = *ggml::ggml_custom_4d(
                context,
                kind,
                1,
                1,
                1,
                1,
                no_inputs,
                0,
                work,
                ALL_THREADS,
                scale,
            );
            (node.op, node.op_params) = (custom.op, custom.op_params);
            ggml::ggml_free(context);
        }
    }
}

/// The queries, keys, values, mask and sinks of an attention node.
fn inputs(node: &ggml_tensor) -> [Option<&ggml_tensor>; 5] {
    // SAFETY: a node's inputs are null, or live as long as it does.
    std::array::from_fn(|at| unsafe { node.src[at].as_ref() })
}

fn is_supported(node: &ggml_tensor) -> bool {
    let (ggml::GGML_OP_FLASH_ATTN_EXT, [Some(queries), Some(keys), Some(values), Some(mask), None]) =
        (node.op, inputs(node))
    else {
        return false;
    };
    let [head_size, tokens, _, streams] = queries.ne;
    let has_no_bias_or_cap = node.op_params[1..3] == [0, 0];
    has_no_bias_or_cap
        && queries.type_ == ggml::GGML_TYPE_F32
        && [keys.type_, values.type_] == [ggml::GGML_TYPE_F16; 2]
        && keys.ne == values.ne
        && [mask.ne[0], mask.ne[2], streams] == [keys.ne[1], 1, 1]
        && HEAD_SIZES.contains(&(head_size as usize))
        && tokens < TILED_FROM
}

unsafe extern "C" fn compute(node: *mut ggml_tensor, thread: c_int, of: c_int, scale: *mut c_void) {
    // SAFETY: the node is valid, and the threads only read it.
    let node = unsafe { &*node };
    let [Some(queries), Some(keys), Some(values), Some(mask), _] = inputs(node) else { return };
    // SAFETY: `is_supported` checked the types; a mask is always of 16-bit numbers.
    let attention = unsafe {
        Attention {
            queries: vectors(queries),
            keys: vectors(keys),
            values: vectors(values),
            mask: vectors(mask).data,
            head_size: queries.ne[0] as usize,
            scale: f32::from_bits(scale.addr() as u32),
        }
    };
    let heads = attention.queries.heads;
    let share = |thread: c_int| heads * thread as usize / of as usize;
    attention.compute(share(thread)..share(thread + 1), &mut |token, head, vector| {
        // SAFETY: the output has one such vector for each token and head, and this head is ours.
        unsafe {
            let place = node.data.cast::<f32>().add((token * heads + head) * vector.len());
            place.copy_from_nonoverlapping(vector.as_ptr(), vector.len());
        }
    });
}

/// # Safety
/// The tensor must be in the CPU's memory, and hold numbers of type `T`.
unsafe fn vectors<T>(tensor: &ggml_tensor) -> Vectors<'_, T> {
    // SAFETY: `ggml_nbytes` is the distance to the end of the tensor's last element.
    let data = unsafe {
        slice::from_raw_parts(tensor.data.cast(), ggml::ggml_nbytes(tensor) / size_of::<T>())
    };
    Vectors {
        data,
        rows: tensor.ne[1] as usize,
        heads: tensor.ne[2] as usize,
        row_stride: tensor.nb[1] / size_of::<T>(),
        head_stride: tensor.nb[2] / size_of::<T>(),
    }
}
