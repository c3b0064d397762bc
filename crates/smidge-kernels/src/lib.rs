//! Everything that reaches further into llama.cpp than its API is meant for.
//!
//! Each patch is there for speed alone. How a model's [`Weights`] are loaded decides whether its
//! contexts have them. The build script fails if llama.cpp has changed what they rely on.

mod attention;
mod hooks;
#[cfg(target_os = "linux")]
mod pages;
mod repacked;

use std::path::Path;
use std::time::Duration;

use llama_cpp_2::LlamaContextLoadError;
use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_sys_2::{llama_context_params, llama_model};

pub use hooks::Hooks;
use repacked::Repacked;

// The binding offers no way to some of llama.cpp's parameters and functions, so we convert between
// its types and their only fields.
const _: () = {
    assert!(size_of::<LlamaModel>() == size_of::<*const llama_model>());
    assert!(align_of::<LlamaModel>() == align_of::<*const llama_model>());
    assert!(size_of::<LlamaContextParams>() == size_of::<llama_context_params>());
    assert!(align_of::<LlamaContextParams>() == align_of::<llama_context_params>());
};

/// A model that stays loaded for ever, since the patches keep pointers into it.
#[derive(Clone, Copy)]
pub struct Weights {
    model: &'static LlamaModel,
    is_patched: bool,
    repacked: Option<&'static Repacked>,
}

impl Weights {
    /// Its contexts are llama.cpp's own, without any patch.
    pub fn stock(load: impl FnOnce() -> Option<LlamaModel>) -> Option<Self> {
        Some(Self { model: Box::leak(Box::new(load()?)), is_patched: false, repacked: None })
    }

    /// With all patches, but llama.cpp repacks the weights at loading.
    pub fn patched(load: impl FnOnce() -> Option<LlamaModel>) -> Option<Self> {
        #[cfg(target_os = "linux")]
        let load = || pages::fetched_ahead(load);
        Some(Self { is_patched: true, ..Self::stock(load)? })
    }

    /// With all patches, and on the CPU. The weights are repacked once the first batches have had
    /// the cores for `head_start`, and are then held in both layouts.
    pub fn repacked_later(_: &LlamaBackend, path: &Path, head_start: Duration) -> Option<Self> {
        let model = Self::stock(|| repacked::load_as_it_is(path))?.model;
        Some(Self { model, is_patched: true, repacked: Some(Repacked::start(head_start)) })
    }

    pub fn model(self) -> &'static LlamaModel {
        self.model
    }

    pub fn has_sliding_window(self) -> bool {
        // SAFETY: the binding's model is a transparent wrapper of this pointer.
        unsafe { llama_cpp_sys_2::llama_model_n_swa(*std::ptr::from_ref(self.model).cast()) > 0 }
    }

    pub fn new_context(
        self,
        backend: &LlamaBackend,
        parameters: LlamaContextParams,
    ) -> Result<(LlamaContext<'static>, &'static Hooks), LlamaContextLoadError> {
        let hooks = Hooks::new(self.repacked);
        if !self.is_patched {
            return Ok((self.model.new_context(backend, parameters)?, hooks));
        }
        let create = || self.model.new_context(backend, hooks.install(backend, parameters));
        #[cfg(target_os = "linux")]
        let create = || pages::cleared_lazily(create);
        Ok((create()?, hooks))
    }
}
