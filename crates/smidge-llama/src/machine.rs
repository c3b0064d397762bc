//! What this machine offers, and how much of it this build uses.

use std::ffi::CStr;
use std::path::Path;

use bytesize::ByteSize;
use smidge_protocol::Problem;
use sysinfo::System;

/// Beyond this, more threads only wait for memory.
const MAX_THREADS: usize = 32;

/// One thread a physical core that this process may use: sibling threads share the vector units.
pub fn threads() -> usize {
    num_cpus::get_physical().min(num_cpus::get()).min(MAX_THREADS)
}

/// In bytes, within this container's limit if there is one.
#[derive(Debug, Clone, Copy)]
pub struct Memory {
    pub total: u64,
    pub free: u64,
}

pub fn memory() -> Memory {
    let Ok(mut system) = System::new() else { return Memory { total: u64::MAX, free: u64::MAX } };
    system.refresh_memory();
    let host = Memory { total: system.total_memory(), free: system.available_memory() };
    system.cgroup_limits().map_or(host, |limits| Memory {
        total: limits.total_memory,
        free: host.free.min(limits.total_memory.saturating_sub(limits.rss)),
    })
}

/// Refuses early if `folder` has no room for `bytes` more.
pub(crate) fn require_disk(folder: &Path, bytes: u64, purpose: &str) -> Result<(), Problem> {
    let free = rustix::fs::statvfs(folder).map_or(u64::MAX, |disk| disk.f_bavail * disk.f_frsize);
    if free >= bytes {
        return Ok(());
    }
    let (needed, free) = (ByteSize(bytes), ByteSize(free));
    Err(Problem::model(
        format!("{purpose} needs {needed} of disk, but {} has {free} free", folder.display()),
        "free some space, or point SMIDGE_HOME at a larger disk",
    ))
}

/// The instruction sets and backends that llama.cpp was built with.
pub fn instructions() -> Vec<String> {
    // SAFETY: it returns a C string that lives until the next call, and we copy it at once.
    let report =
        unsafe { CStr::from_ptr(llama_cpp_sys_2::llama_print_system_info()) }.to_string_lossy();
    let mut names = Vec::new();
    for feature in report.split('|').filter_map(|part| part.split_once(" = ")) {
        // The first feature of each backend reads `Backend : FEATURE`.
        names.extend(
            feature.0.split(':').map(str::trim).filter(|name| *name != "CPU").map(String::from),
        );
    }
    names
}

/// The instruction sets that this CPU has and llama.cpp could use, but this build does not.
pub fn unused_instructions(in_use: &[String]) -> Vec<&'static str> {
    let offered = offered_instructions().into_iter().filter(|(_, present)| *present);
    offered.map(|(name, _)| name).filter(|name| !in_use.iter().any(|used| used == name)).collect()
}

fn offered_instructions() -> Vec<(&'static str, bool)> {
    cfg_select! {
        target_arch = "x86_64" => vec![
            ("AVX2", is_x86_feature_detected!("avx2")),
            ("FMA", is_x86_feature_detected!("fma")),
            ("F16C", is_x86_feature_detected!("f16c")),
            ("AVX_VNNI", is_x86_feature_detected!("avxvnni")),
            ("AVX512", is_x86_feature_detected!("avx512f")),
            ("AVX512_VNNI", is_x86_feature_detected!("avx512vnni")),
        ],
        target_arch = "aarch64" => vec![
            ("DOTPROD", std::arch::is_aarch64_feature_detected!("dotprod")),
            ("MATMUL_INT8", std::arch::is_aarch64_feature_detected!("i8mm")),
        ],
        _ => Vec::new(),
    }
}

/// Whether llama.cpp has its tiled routine for VNNI instructions, and no GPU to use instead.
pub(crate) fn has_fast_tiles() -> bool {
    // SAFETY: neither takes any arguments.
    unsafe {
        llama_cpp_sys_2::ggml_cpu_has_avx512_vnni() != 0
            && !llama_cpp_sys_2::llama_supports_gpu_offload()
    }
}
