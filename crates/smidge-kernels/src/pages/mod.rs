//! Memory: huge pages for the weights, none for what holds nothing of use, and reading ahead.

#[cfg(target_os = "linux")]
mod lazy;

use memmap2::MmapMut;

#[cfg(target_os = "linux")]
pub(crate) use self::lazy::cleared_lazily;

pub(crate) const CACHE_LINE: usize = 64;

#[inline(always)]
pub(crate) fn prefetch(address: *const u8) {
    // SAFETY: it reads nothing, so any address will do.
    unsafe {
        cfg_select! {
            target_arch = "x86_64" => std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast()),
            target_arch = "aarch64" => std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)),
            _ => _ = address,
        }
    }
}

/// Zeros, which take memory only once they are written.
pub(crate) fn huge(bytes: usize) -> std::io::Result<MmapMut> {
    let memory = MmapMut::map_anon(bytes)?;
    // Without them it is only a little slower.
    #[cfg(target_os = "linux")]
    drop(memory.advise(memmap2::Advice::HugePage));
    Ok(memory)
}

/// Lets the system have the pages that lie wholly within `memory`, and returns where they were in it.
///
/// # Safety
/// Unless they are a file's, they may read as zeros from then on.
pub(crate) unsafe fn give_back(memory: *const [u8]) -> std::ops::Range<usize> {
    // SAFETY: the caller's promise.
    unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let head = (memory.addr().next_multiple_of(page) - memory.addr()).min(memory.len());
        let whole = (memory.len() - head) / page * page;
        let status =
            libc::madvise(memory.byte_add(head).cast_mut().cast(), whole, libc::MADV_DONTNEED);
        head..head + if status == 0 { whole } else { 0 }
    }
}
