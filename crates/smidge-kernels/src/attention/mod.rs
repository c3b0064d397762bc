//! Has llama.cpp's threads run our own [`kernel`] for attention.

mod kernel;
mod sums;

use std::ffi::{c_int, c_void};

use std::slice;

use fearless_simd::Level;
use half::f16;
use llama_cpp_sys_2::{self as ggml, ggml_tensor};

use crate::Instructions;
use crate::hooks::make_custom;
use kernel::{Attention, HEAD_SIZES, Vectors};

/// An attention node's parameters are its scale, a bias, a cap, and two hints that change no result.
const KNOWN_PARAMETERS: usize = 5;
/// Where the scale goes once the node is ours: behind the parameters of a custom operation.
const SCALE: usize = 15;

/// The best that go with the product's `instructions`, which a user may have held back.
pub(crate) fn level_for(instructions: Option<Instructions>) -> Level {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) =
        Level::new().as_avx2().filter(|_| instructions.is_some_and(|it| !it.is_wide()))
    {
        return Level::Avx2(avx2);
    }
    let _ = instructions;
    Level::new()
}

pub(crate) fn take_over(node: &mut ggml_tensor, level: &'static Level) {
    let scale = node.op_params[0];
    if is_supported(node)
        && make_custom(node, compute, std::ptr::from_ref(level).cast_mut().cast()).is_some()
    {
        node.op_params[SCALE] = scale;
    }
}

/// The queries, keys, values and mask of an attention node that has no other input, such as sinks.
fn inputs(node: &ggml_tensor) -> Option<[&ggml_tensor; 4]> {
    // SAFETY: a node's inputs are null, or live as long as it does.
    let input = |at: usize| unsafe { node.src[at].as_ref() };
    let known = [input(0)?, input(1)?, input(2)?, input(3)?];
    node.src[known.len()..].iter().all(|other| other.is_null()).then_some(known)
}

fn is_supported(node: &ggml_tensor) -> bool {
    let (ggml::GGML_OP_FLASH_ATTN_EXT, Some([queries, keys, values, mask])) =
        (node.op, inputs(node))
    else {
        return false;
    };
    let ([head_size, tokens, heads, streams], cells) = (queries.ne, keys.ne[1]);
    let has_plain_parameters = node.op_params[1..3] == [0, 0]
        && node.op_params[KNOWN_PARAMETERS..].iter().all(|&unknown| unknown == 0);
    // SAFETY: it only reads the tensor's sizes.
    let is_packed = |tensor: &ggml_tensor| unsafe { ggml::ggml_is_contiguous(tensor) };
    has_plain_parameters
        && [queries, node].iter().all(|it| has_vectors::<f32>(it, ggml::GGML_TYPE_F32))
        && [keys, values, mask].iter().all(|it| has_vectors::<f16>(it, ggml::GGML_TYPE_F16))
        && is_packed(node)
        && is_packed(mask)
        && node.ne == [head_size, heads, tokens, 1]
        && keys.ne == values.ne
        && [keys.ne[0], heads % keys.ne[2], streams] == [head_size, 0, 1]
        && [mask.ne[0], mask.ne[2]] == [cells, 1]
        && mask.ne[1] >= tokens
        && HEAD_SIZES.contains(&(head_size as usize))
}

/// Whether each row is a run of `T`, which ggml calls `kind`, and starts at a whole one.
fn has_vectors<T>(tensor: &ggml_tensor, kind: ggml::ggml_type) -> bool {
    tensor.type_ == kind
        && tensor.nb[0] == size_of::<T>()
        && tensor.nb.iter().all(|stride| stride.is_multiple_of(size_of::<T>()))
}

unsafe extern "C" fn compute(node: *mut ggml_tensor, thread: c_int, of: c_int, level: *mut c_void) {
    // SAFETY: both are valid, and the threads only read them.
    let (node, level) = unsafe { (&*node, *level.cast::<Level>()) };
    let Some([queries, keys, values, mask]) = inputs(node) else { return };
    // SAFETY: `is_supported` checked the types and the strides.
    let attention = unsafe {
        Attention {
            queries: vectors(queries),
            keys: vectors(keys),
            values: vectors(values),
            mask: vectors(mask).data,
            head_size: queries.ne[0] as usize,
            scale: f32::from_bits(node.op_params[SCALE].cast_unsigned()),
        }
    };
    let heads = attention.queries.heads;
    let share = |thread: c_int| heads * thread as usize / of as usize;
    attention.compute(level, share(thread)..share(thread + 1), &mut |token, head, vector| {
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
