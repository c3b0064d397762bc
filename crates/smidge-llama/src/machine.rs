//! What this machine offers, and how much of it this build uses.

use std::ffi::CStr;
use std::sync::OnceLock;

use llama_cpp_2::{LlamaBackendDevice, LlamaBackendDeviceType};
use smidge_kernels::Instructions;
use sysinfo::System;

use crate::backend::backend;
use crate::launch::kernels_setting;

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

#[derive(Debug, Clone)]
pub struct Gpu {
    /// Its number among llama.cpp's devices.
    pub index: usize,
    pub name: String,
    pub memory: Memory,
    /// Its memory is a part of the machine's RAM.
    pub shares_ram: bool,
}

/// The GPUs that this build can run a model on.
pub fn gpus() -> Vec<Gpu> {
    backend();
    usable_gpus(llama_cpp_2::list_llama_ggml_backend_devices())
}

/// An integrated GPU would hold a card back, and two backends can both list the same card. So
/// these are of one kind and one backend.
fn usable_gpus(devices: Vec<LlamaBackendDevice>) -> Vec<Gpu> {
    let first_of = |kind| devices.iter().find(|device| device.device_type == kind);
    let best =
        first_of(LlamaBackendDeviceType::Gpu).or(first_of(LlamaBackendDeviceType::IntegratedGpu));
    let is_like_best = |device: &&LlamaBackendDevice| {
        best.is_some_and(|best| {
            best.device_type == device.device_type && best.backend == device.backend
        })
    };
    let gpu = |device: &LlamaBackendDevice| Gpu {
        index: device.index,
        name: format!("{} ({})", device.description, device.name),
        memory: Memory { total: device.memory_total as u64, free: device.memory_free as u64 },
        // Metal lists Apple silicon as an ordinary GPU.
        shares_ram: device.device_type == LlamaBackendDeviceType::IntegratedGpu
            || device.backend == "MTL",
    };
    devices.iter().filter(is_like_best).map(gpu).collect()
}

/// The instruction sets and backends that llama.cpp uses.
pub fn instructions() -> &'static [String] {
    static NAMES: OnceLock<Vec<String>> = OnceLock::new();
    NAMES.get_or_init(reported_instructions)
}

fn reported_instructions() -> Vec<String> {
    backend();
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
pub fn unused_instructions() -> Vec<&'static str> {
    let offered = offered_instructions().into_iter().filter(|(_, present)| *present);
    offered.map(|(name, _)| name).filter(|name| !is_used(name)).collect()
}

fn is_used(name: &str) -> bool {
    instructions().iter().any(|used| used == name)
}

fn offered_instructions() -> Vec<(&'static str, bool)> {
    cfg_select! {
        target_arch = "x86_64" => vec![
            ("AVX2", is_x86_feature_detected!("avx2")),
            ("FMA", is_x86_feature_detected!("fma")),
            ("F16C", is_x86_feature_detected!("f16c")),
            // Its wider form takes its place.
            ("AVX_VNNI", is_x86_feature_detected!("avxvnni") && !is_used("AVX512_VNNI")),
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

/// The instructions that our kernels use: the best, unless `SMIDGE_KERNELS` names others.
pub fn kernel_instructions() -> Option<Instructions> {
    let (available, setting) = (Instructions::available(), kernels_setting());
    let named = available.iter().find(|it| it.name() == setting);
    named.or(available.first()).copied()
}

#[cfg(test)]
mod tests {
    use LlamaBackendDeviceType::{Cpu, Gpu, IntegratedGpu};

    use super::*;

    #[test]
    fn a_card_is_used_once_and_an_integrated_gpu_only_without_one() {
        let chosen = |listed: &[(&str, LlamaBackendDeviceType)]| {
            let devices = listed.iter().enumerate().map(|(index, &(backend, device_type))| {
                LlamaBackendDevice {
                    index,
                    name: String::new(),
                    description: String::new(),
                    backend: backend.into(),
                    memory_total: 0,
                    memory_free: 0,
                    device_type,
                }
            });
            let gpus = usable_gpus(devices.collect());
            gpus.iter().map(|gpu| (gpu.index, gpu.shares_ram)).collect::<Vec<_>>()
        };
        assert_eq!(chosen(&[("CPU", Cpu)]), []);
        assert_eq!(chosen(&[("MTL", Gpu), ("CPU", Cpu)]), [(0, true)]);
        assert_eq!(chosen(&[("Vulkan", IntegratedGpu), ("CPU", Cpu)]), [(0, true)]);
        assert_eq!(chosen(&[("Vulkan", IntegratedGpu), ("Vulkan", Gpu)]), [(1, false)]);
        assert_eq!(
            chosen(&[("CUDA", Gpu), ("CUDA", Gpu), ("Vulkan", Gpu)]),
            [(0, false), (1, false)]
        );
    }
}
