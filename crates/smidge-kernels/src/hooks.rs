//! The two callbacks through which we have a say within a decode.

use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::Mutex;

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_sys_2::{self as ggml, ggml_tensor, llama_context_params};

use crate::attention;
use crate::product::{Matrices, Products};

/// ggml's name for as many tasks as there are threads.
const ALL_THREADS: c_int = -1;

/// Each thread calls it with a node, its own number, the number of threads and some data.
type Routine = unsafe extern "C" fn(*mut ggml_tensor, c_int, c_int, *mut c_void);
type Question = Box<dyn Fn() -> bool + Send>;

/// The callbacks of one context.
pub struct Hooks {
    is_unwanted: Mutex<Option<Question>>,
    products: Option<Products>,
    level: fearless_simd::Level,
}

impl Hooks {
    pub(crate) fn new(matrices: Option<&'static Matrices>) -> &'static Self {
        let (products, level) =
            (matrices.map(Products::new), attention::level_for(matrices.map(|it| it.instructions)));
        Box::leak(Box::new(Self { is_unwanted: Mutex::default(), products, level }))
    }

    pub(crate) fn install(
        &'static self,
        backend: &LlamaBackend,
        parameters: LlamaContextParams,
    ) -> LlamaContextParams {
        let data = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: the binding's type has this struct as a field, and has no room for anything else.
        let mut raw: llama_context_params = unsafe { std::mem::transmute(parameters) };
        raw.abort_callback = Some(should_abort);
        raw.abort_callback_data = data;
        if !backend.supports_gpu_offload() {
            raw.cb_eval = Some(before_computing);
            raw.cb_eval_user_data = data;
        }
        // SAFETY: as above.
        unsafe { std::mem::transmute::<llama_context_params, LlamaContextParams>(raw) }
    }

    /// A decode within `work`, which can take many seconds, fails as soon as it `is_unwanted`.
    /// In a stock context it runs to its end.
    pub fn watching<T>(
        &self,
        is_unwanted: impl Fn() -> bool + Send + 'static,
        work: impl FnOnce() -> T,
    ) -> T {
        *self.is_unwanted.lock().unwrap() = Some(Box::new(is_unwanted));
        let result = work();
        *self.is_unwanted.lock().unwrap() = None;
        result
    }
}

/// llama.cpp asks this between the steps of a decode.
unsafe extern "C" fn should_abort(hooks: *mut c_void) -> bool {
    // SAFETY: `install` set this to `Hooks` that live for ever.
    let hooks = unsafe { &*hooks.cast::<Hooks>() };
    hooks.is_unwanted.lock().is_ok_and(|it| it.as_ref().is_some_and(|ask| ask()))
}

/// llama.cpp shows this each node of its graph before it computes any. False means "do not stop here".
unsafe extern "C" fn before_computing(node: *mut ggml_tensor, _: bool, hooks: *mut c_void) -> bool {
    // SAFETY: as above; and nothing else uses the node until this has returned.
    let (hooks, node) = unsafe { (&*hooks.cast::<Hooks>(), &mut *node) };
    attention::take_over(node, &hooks.level);
    if let Some(products) = &hooks.products {
        products.take_over(node);
    }
    false
}

/// Turns `node` into one of ggml's custom operations, with the same inputs and output.
pub(crate) fn make_custom(
    node: &mut ggml_tensor,
    routine: Routine,
    data: *mut c_void,
) -> Option<()> {
    let memory = ggml::ggml_init_params {
        mem_size: 4 * size_of::<ggml_tensor>(),
        mem_buffer: null_mut(),
        no_alloc: true,
    };
    // SAFETY: the context has room for the one tensor, which is read before the context goes.
    let custom = unsafe {
        let context = NonNull::new(ggml::ggml_init(memory))?.as_ptr();
        let made = ggml::ggml_custom_4d(
            context,
            node.type_,
            1,
            1,
            1,
            1,
            null_mut(),
            0,
            Some(routine),
            ALL_THREADS,
            data,
        );
        let custom = made.as_ref().copied();
        ggml::ggml_free(context);
        custom?
    };
    (node.op, node.op_params) = (custom.op, custom.op_params);
    Some(())
}
