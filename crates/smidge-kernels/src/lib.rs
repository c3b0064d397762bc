//! Everything that reaches further into llama.cpp than its API is meant for.
//!
//! Each patch is there for speed alone. How a model's [`Weights`] are loaded decides whether its
//! contexts have them. The build script fails if llama.cpp has changed what they rely on.

mod attention;
mod hooks;
mod pages;
mod product;

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::NonNull;

use llama_cpp_2::LlamaContextLoadError;
use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_sys_2::{llama_context_params, llama_model};

pub use hooks::Hooks;
use product::Matrices;
pub use product::{Instructions, Limits, multiplies};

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
    matrices: Option<&'static Matrices>,
}

impl Weights {
    /// Its contexts are llama.cpp's own, without any patch.
    pub fn stock(model: LlamaModel) -> Self {
        Self { model: Box::leak(Box::new(model)), is_patched: false, matrices: None }
    }

    /// With `instructions`, our kernels multiply those weights that llama.cpp has not repacked.
    pub fn patched(model: LlamaModel, instructions: Option<Instructions>) -> Self {
        Self { is_patched: true, matrices: instructions.map(Matrices::new), ..Self::stock(model) }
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
        let hooks = Hooks::new(self.matrices);
        if !self.is_patched {
            return Ok((self.model.new_context(backend, parameters)?, hooks));
        }
        let create = || self.model.new_context(backend, hooks.install(backend, parameters));
        #[cfg(target_os = "linux")]
        let create = || pages::cleared_lazily(create);
        Ok((create()?, hooks))
    }
}

/// Loads a model onto the CPU, and has llama.cpp repack none of it.
pub fn load_as_it_is(_: &LlamaBackend, path: &Path) -> Option<LlamaModel> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    // SAFETY: the binding's type, in the pinned version, is this pointer, which it frees. It offers
    // no other way to this parameter.
    unsafe {
        let parameters = llama_cpp_sys_2::llama_model_params {
            use_extra_bufts: false,
            ..llama_cpp_sys_2::llama_model_default_params()
        };
        let model =
            NonNull::new(llama_cpp_sys_2::llama_model_load_from_file(path.as_ptr(), parameters))?;
        Some(std::mem::transmute::<NonNull<llama_model>, LlamaModel>(model))
    }
}
