//! Starts llama.cpp, once in a process.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use llama_cpp_2::llama_backend::LlamaBackend;

pub(crate) fn backend() -> &'static LlamaBackend {
    static BACKEND: OnceLock<LlamaBackend> = OnceLock::new();
    BACKEND.get_or_init(|| {
        // Left without a backend, llama.cpp would run any that it finds in the current folder.
        if cfg!(feature = "portable") && load_best_for_this_cpu().is_none() {
            panic!("smidge's lib folder has no backend for this CPU; install smidge again");
        }
        LlamaBackend::init().expect("only this function starts the backend")
    })
}

fn load_best_for_this_cpu() -> Option<()> {
    let folder = std::env::current_exe().ok()?.with_file_name("../lib");
    let folder = CString::new(folder.as_os_str().as_bytes()).ok()?;
    // SAFETY: the name outlasts the call, and nothing else uses the list of backends yet.
    unsafe {
        llama_cpp_sys_2::ggml_backend_load_all_from_path(folder.as_ptr());
        (llama_cpp_sys_2::ggml_backend_reg_count() > 0).then_some(())
    }
}
