//! Spares a starting worker the wait for its cache's pages.
//!
//! llama.cpp writes zeros over the whole cache before the first token, though Linux zeroes a page
//! on its first use anyway. No public function reaches this, so we replace an entry in ggml's tables
//! of functions. Only the buffers that are allocated within [`cleared_lazily`] are changed.

use std::cell::Cell;

use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use llama_cpp_sys_2::{self as sys, ggml_backend_buffer_t, ggml_backend_buffer_type_t};

type Allocate = unsafe extern "C" fn(ggml_backend_buffer_type_t, usize) -> ggml_backend_buffer_t;

/// The beginning of `struct ggml_backend_buffer_type`.
#[repr(C)]
struct BufferType {
    get_name: *const c_void,
    alloc_buffer: AtomicPtr<c_void>,
}

/// The beginning of `struct ggml_backend_buffer`.
#[repr(C)]
struct Buffer {
    other_functions: [*const c_void; 9],
    clear: unsafe extern "C" fn(ggml_backend_buffer_t, u8),
}

static ORIGINAL: OnceLock<Allocate> = OnceLock::new();
thread_local!(static IS_LAZY: Cell<bool> = const { Cell::new(false) });

/// The buffers that `work` allocates are zeroed by giving their pages back.
pub(crate) fn cleared_lazily<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the CPU's buffer type is a writable static of this layout. A thread that allocates
    // meanwhile finds one function or the other there.
    ORIGINAL.get_or_init(|| unsafe {
        let entry = &(*sys::ggml_backend_cpu_buffer_type().cast::<BufferType>()).alloc_buffer;
        let original = entry.swap(allocate as Allocate as *mut c_void, Ordering::SeqCst);
        std::mem::transmute::<*mut c_void, Allocate>(original)
    });
    IS_LAZY.set(true);
    let result = work();
    IS_LAZY.set(false);
    result
}

unsafe extern "C" fn allocate(
    kind: ggml_backend_buffer_type_t,
    bytes: usize,
) -> ggml_backend_buffer_t {
    // SAFETY: the arguments are ggml's own, and each buffer has its own copy of the table.
    unsafe {
        let buffer = ORIGINAL.wait()(kind, bytes);
        if let Some(table) = buffer.cast::<Buffer>().as_mut().filter(|_| IS_LAZY.get()) {
            table.clear = clear;
        }
        buffer
    }
}

unsafe extern "C" fn clear(buffer: ggml_backend_buffer_t, value: u8) {
    // SAFETY: the buffer is this much private memory from `posix_memalign`. Only pages that lie
    // wholly within it are dropped, and they read as zeros afterwards.
    unsafe {
        let start = sys::ggml_backend_buffer_get_base(buffer).cast::<u8>();
        let bytes = sys::ggml_backend_buffer_get_size(buffer);
        let dropped = if value == 0 {
            super::give_back(std::ptr::slice_from_raw_parts(start, bytes))
        } else {
            0..0
        };
        start.write_bytes(value, dropped.start);
        start.add(dropped.end).write_bytes(value, bytes - dropped.end);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cleared_buffer_holds_zeros_and_takes_no_memory() {
        for bytes in [100, 5000, (9 << 20) + 100] {
            // SAFETY: the buffer is used only within its size, and before it is freed.
            unsafe {
                let kind = sys::ggml_backend_cpu_buffer_type();
                let buffer = cleared_lazily(|| sys::ggml_backend_buft_alloc_buffer(kind, bytes));
                let start = sys::ggml_backend_buffer_get_base(buffer).cast::<u8>();
                sys::ggml_backend_buffer_clear(buffer, 7);
                assert!(std::slice::from_raw_parts(start, bytes) == vec![7; bytes]);
                sys::ggml_backend_buffer_clear(buffer, 0);
                if bytes > 8 << 20 {
                    let middle = (start.addr() + (3 << 20)).next_multiple_of(2 << 20);
                    let mut is_resident = 1;
                    libc::mincore(start.with_addr(middle).cast(), 1, &mut is_resident);
                    assert_eq!(is_resident & 1, 0);
                }
                assert!(std::slice::from_raw_parts(start, bytes) == vec![0; bytes]);
                sys::ggml_backend_buffer_free(buffer);
            }
        }
    }
}
