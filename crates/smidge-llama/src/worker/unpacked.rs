//! Lets large batches use the weights as they are in the file.
//!
//! At loading, llama.cpp repacks them for a routine that is fastest for a few tokens. Its tiled
//! routine, which takes only the file's own layout, is half again as fast for many.

use std::collections::HashMap;
use std::ffi::CStr;
use std::fs::File;
use std::path::Path;
use std::ptr;
use std::sync::Mutex;

use llama_cpp_sys_2::{self as ggml, ggml_tensor};
use memmap2::Mmap;

use crate::header::Header;

/// The batch size from which the tiled routine wins.
const TILED_FROM: i64 = 24;

pub(super) struct Unpacked {
    file: Mmap,
    header: Header,
    /// For the address of a repacked tensor, one like it that points into the file.
    twins: Mutex<HashMap<usize, Box<ggml_tensor>>>,
}

impl Unpacked {
    pub(super) fn open(model: &Path) -> Option<Self> {
        // SAFETY: llama.cpp maps the same file, so it must not change in any case.
        let file = unsafe { Mmap::map(&File::open(model).ok()?) }.ok()?;
        Some(Self { file, header: Header::read(model)?, twins: Mutex::default() })
    }

    /// If `node` multiplies repacked weights with a large batch, gives it their twin instead.
    pub(super) fn take_over(&self, node: &mut ggml_tensor) -> Option<()> {
        // SAFETY: a node's inputs are null, or live as long as it does.
        let (weights, batch) = unsafe { (node.src[0].as_ref()?, node.src[1].as_ref()?) };
        let is_repacked = weights.type_ == ggml::GGML_TYPE_Q4_K && !weights.extra.is_null();
        if node.op != ggml::GGML_OP_MUL_MAT || !is_repacked || batch.ne[1] < TILED_FROM {
            return None;
        }
        // SAFETY: ggml ends each name with a zero.
        let name = unsafe { CStr::from_ptr(weights.name.as_ptr()) };
        let data = self.file.get(self.header.tensor_range(name)?)?.as_ptr().cast_mut().cast();
        let twin =
            ggml_tensor { data, buffer: ptr::null_mut(), extra: ptr::null_mut(), ..*weights };
        let mut twins = self.twins.lock().ok()?;
        node.src[0] = &raw mut **twins.entry(node.src[0].addr()).or_insert_with(|| Box::new(twin));
        Some(())
    }
}
