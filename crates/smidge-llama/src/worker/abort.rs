//! Stops a decode that nobody waits for any more. A batch of prompt can take many seconds.

use std::ffi::c_void;
use std::sync::Mutex;

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_sys_2::llama_context_params;

use super::task::Cancellations;

#[derive(Default)]
pub(super) struct Abort(Mutex<Option<Cancellations>>);

impl Abort {
    /// Has llama.cpp ask this value, between the steps of each decode, whether to go on.
    pub(super) fn install(&'static self, parameters: LlamaContextParams) -> LlamaContextParams {
        // SAFETY: the binding's type, in the pinned version, has this struct as its only field, and
        // `transmute` checks that nothing was added. The binding offers no other way to the callback.
        let mut raw: llama_context_params = unsafe { std::mem::transmute(parameters) };
        raw.abort_callback = Some(is_unwanted);
        raw.abort_callback_data = std::ptr::from_ref(self).cast_mut().cast();
        // SAFETY: as above.
        unsafe { std::mem::transmute(raw) }
    }

    /// A decode within `work` fails once all of `cancelled` are set.
    pub(super) fn during<T>(&self, cancelled: &Cancellations, work: impl FnOnce() -> T) -> T {
        *self.0.lock().unwrap() = Some(cancelled.clone());
        let result = work();
        *self.0.lock().unwrap() = None;
        result
    }
}

unsafe extern "C" fn is_unwanted(abort: *mut c_void) -> bool {
    // SAFETY: `install` set this to an `Abort` that lives for ever.
    let abort = unsafe { &*abort.cast::<Abort>() };
    abort.0.lock().is_ok_and(|watched| watched.as_ref().is_some_and(Cancellations::are_all_set))
}
