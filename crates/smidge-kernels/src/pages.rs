//! Spares a starting worker the wait for fresh pages of memory, which is most of its loading time.
//!
//! llama.cpp writes zeros over the whole cache before the first token, though Linux zeroes a page
//! on its first use anyway. And it repacks the weights on one thread, which stops at each new page.
//!
//! No public function reaches this, so we replace entries in ggml's tables of functions. Only the
//! buffers that are allocated within [`fetched_ahead`] or [`cleared_lazily`] are changed.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread::JoinHandle;

use llama_cpp_sys_2::{self as sys, ggml_backend_buffer_t, ggml_backend_buffer_type_t};

/// A whole number of pages of any size.
const CHUNK: usize = 16 << 20;

type Allocate = unsafe extern "C" fn(ggml_backend_buffer_type_t, usize) -> ggml_backend_buffer_t;
type Free = unsafe extern "C" fn(ggml_backend_buffer_t);

/// The beginning of `struct ggml_backend_buffer_type`.
#[repr(C)]
struct BufferType {
    get_name: *const c_void,
    alloc_buffer: AtomicPtr<c_void>,
}

/// The beginning of `struct ggml_backend_buffer`.
#[repr(C)]
struct Buffer {
    free_buffer: Free,
    other_functions: [*const c_void; 8],
    clear: unsafe extern "C" fn(ggml_backend_buffer_t, u8),
}

#[derive(Clone, Copy)]
enum Patch {
    FetchAhead,
    ClearLazily,
}

static ORIGINAL: OnceLock<Allocate> = OnceLock::new();
/// By a buffer's address: the thread that fetches its pages, and ggml's function that frees it.
static FETCHERS: Mutex<BTreeMap<usize, (JoinHandle<()>, Free)>> = Mutex::new(BTreeMap::new());
thread_local!(static PATCH: Cell<Option<Patch>> = const { Cell::new(None) });

/// For `work` that fills the buffers it allocates: another thread fetches their pages meanwhile.
pub(crate) fn fetched_ahead<T>(work: impl FnOnce() -> T) -> T {
    with(Patch::FetchAhead, work)
}

/// The buffers that `work` allocates are zeroed by giving their pages back.
pub(crate) fn cleared_lazily<T>(work: impl FnOnce() -> T) -> T {
    with(Patch::ClearLazily, work)
}

fn with<T>(patch: Patch, work: impl FnOnce() -> T) -> T {
    // SAFETY: the CPU's buffer type is a writable static of this layout. A thread that allocates
    // meanwhile finds one function or the other there.
    ORIGINAL.get_or_init(|| unsafe {
        let entry = &(*sys::ggml_backend_cpu_buffer_type().cast::<BufferType>()).alloc_buffer;
        let original = entry.swap(allocate as Allocate as *mut c_void, Ordering::SeqCst);
        std::mem::transmute::<*mut c_void, Allocate>(original)
    });
    PATCH.set(Some(patch));
    let result = work();
    PATCH.set(None);
    result
}

unsafe extern "C" fn allocate(
    kind: ggml_backend_buffer_type_t,
    bytes: usize,
) -> ggml_backend_buffer_t {
    // SAFETY: the arguments are ggml's own, and each buffer has its own copy of the table.
    unsafe {
        let buffer = ORIGINAL.wait()(kind, bytes);
        match PATCH.get().zip(buffer.cast::<Buffer>().as_mut()) {
            Some((Patch::ClearLazily, table)) => table.clear = clear,
            Some((Patch::FetchAhead, table)) => {
                let original = std::mem::replace(&mut table.free_buffer, free);
                let start = sys::ggml_backend_buffer_get_base(buffer).addr();
                let fetcher = std::thread::spawn(move || fetch(start, bytes));
                FETCHERS.lock().unwrap().insert(buffer.addr(), (fetcher, original));
            }
            None => {}
        }
        buffer
    }
}

/// Waits for the fetcher, since the buffer's addresses may go to something else.
unsafe extern "C" fn free(buffer: ggml_backend_buffer_t) {
    let entry = FETCHERS.lock().unwrap().remove(&buffer.addr());
    if let Some((fetcher, original)) = entry {
        drop(fetcher.join());
        // SAFETY: this is the call that ggml meant to make.
        unsafe { original(buffer) }
    }
}

/// From the end, to meet the thread that fills the buffer from its start.
fn fetch(start: usize, bytes: usize) {
    for chunk in (start.div_ceil(CHUNK)..(start + bytes) / CHUNK).rev() {
        // SAFETY: this changes no byte, and the buffer is not freed before this thread has ended.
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
    fn a_buffer_is_freed_only_once_its_fetcher_has_ended() {
        // SAFETY: the buffer is not used after it is freed.
        unsafe {
            let kind = sys::ggml_backend_cpu_buffer_type();
            let buffer = fetched_ahead(|| sys::ggml_backend_buft_alloc_buffer(kind, 3 * CHUNK));
            assert_eq!(FETCHERS.lock().unwrap().len(), 1);
            sys::ggml_backend_buffer_free(buffer);
            assert!(FETCHERS.lock().unwrap().is_empty());
        }
    }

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
