//! Spares a starting worker the wait for fresh pages of memory, which is most of its loading time.
//!
//! llama.cpp writes zeros over the whole cache before the first token, though Linux zeroes a page
//! on its first use anyway. And it repacks the weights on one thread, which stops at each new page.
//!
//! No public function reaches this, so we replace two entries in ggml's tables of functions. Their
//! layout is that of `ggml-backend-impl.h` in the pinned version, and the test here fails without it.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;

use llama_cpp_sys_2::{self as sys, ggml_backend_buffer_t, ggml_backend_buffer_type_t};

/// A whole number of pages of any size.
const CHUNK: usize = 16 << 20;

type Allocate = unsafe extern "C" fn(ggml_backend_buffer_type_t, usize) -> ggml_backend_buffer_t;

/// The beginning of `struct ggml_backend_buffer_type`.
#[repr(C)]
struct BufferType {
    get_name: *const c_void,
    alloc_buffer: Allocate,
}

/// The beginning of `struct ggml_backend_buffer`.
#[repr(C)]
struct Buffer {
    other_functions: [*const c_void; 9],
    clear: unsafe extern "C" fn(ggml_backend_buffer_t, u8),
}

static ORIGINAL: OnceLock<Allocate> = OnceLock::new();
thread_local!(static FETCHES_AHEAD: Cell<bool> = const { Cell::new(false) });

/// Must come before llama.cpp allocates anything.
pub(crate) fn install() {
    // SAFETY: the CPU's buffer type is a writable static of this layout, which nobody reads yet.
    ORIGINAL.get_or_init(|| unsafe {
        let cpu = sys::ggml_backend_cpu_buffer_type().cast::<BufferType>();
        std::mem::replace(&mut (*cpu).alloc_buffer, allocate)
    });
}

/// For `work` that fills the buffers it allocates: another thread fetches their pages meanwhile.
pub(super) fn fetched_ahead<T>(work: impl FnOnce() -> T) -> T {
    FETCHES_AHEAD.set(true);
    let result = work();
    FETCHES_AHEAD.set(false);
    result
}

unsafe extern "C" fn allocate(
    kind: ggml_backend_buffer_type_t,
    bytes: usize,
) -> ggml_backend_buffer_t {
    // SAFETY: the arguments are ggml's own, and each buffer has its own copy of the table.
    unsafe {
        let buffer = ORIGINAL.wait()(kind, bytes);
        if let Some(table) = buffer.cast::<Buffer>().as_mut() {
            table.clear = clear;
            if FETCHES_AHEAD.get() {
                let start = sys::ggml_backend_buffer_get_base(buffer).addr();
                std::thread::spawn(move || fetch(start, bytes));
            }
        }
        buffer
    }
}

/// From the end, to meet the thread that fills the buffer from its start.
fn fetch(start: usize, bytes: usize) {
    for chunk in (start.div_ceil(CHUNK)..(start + bytes) / CHUNK).rev() {
        // SAFETY: this changes no byte, and only fails if the buffer has been freed.
        unsafe { libc::madvise((chunk * CHUNK) as *mut c_void, CHUNK, libc::MADV_POPULATE_WRITE) };
    }
}

unsafe extern "C" fn clear(buffer: ggml_backend_buffer_t, value: u8) {
    // SAFETY: the buffer is this much private memory from `posix_memalign`. Only pages that lie
    // wholly within it are dropped, and they read as zeros afterwards.
    unsafe {
        let start = sys::ggml_backend_buffer_get_base(buffer).cast::<u8>();
        let bytes = sys::ggml_backend_buffer_get_size(buffer);
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let head = (start.addr().next_multiple_of(page) - start.addr()).min(bytes);
        let whole = (bytes - head) / page * page;
        let dropped =
            value == 0 && libc::madvise(start.add(head).cast(), whole, libc::MADV_DONTNEED) == 0;
        let tail = head + if dropped { whole } else { 0 };
        start.write_bytes(value, head);
        start.add(tail).write_bytes(value, bytes - tail);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cleared_buffer_holds_zeros_and_takes_no_memory() {
        crate::backend::backend();
        for bytes in [100, 5000, (9 << 20) + 100] {
            // SAFETY: the buffer is used only within its size, and before it is freed.
            unsafe {
                let kind = sys::ggml_backend_cpu_buffer_type();
                let buffer = sys::ggml_backend_buft_alloc_buffer(kind, bytes);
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
