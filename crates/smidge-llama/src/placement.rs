//! Which of a model's layers go to which GPU.
//!
//! llama.cpp offloads the last layers, and deals them out to the devices in order. Each token uses
//! all of a layer's attention but only a few of a mixture's experts, so the experts are the first
//! to stay in RAM.

use std::ffi::CString;
use std::fmt;

use llama_cpp_2::LlamaCppError;
use llama_cpp_2::model::params::LlamaModelParams;

use crate::machine::Gpu;
use crate::shape::{EXPERTS, Layer};

/// Left free on each GPU for compute buffers and the display. llama.cpp's own tools leave as much.
const MARGIN: u64 = 1 << 30;

/// The default leaves everything to the CPU.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Placement {
    /// In the order of their layers.
    shares: Vec<Share>,
    layers_in_ram: usize,
    /// The experts of this many layers, from the first, stay in RAM.
    experts_in_ram: usize,
    /// Bytes that go to GPUs with a memory of their own.
    pub(crate) outside_ram: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Share {
    device: usize,
    layers: usize,
}

impl Placement {
    /// Offloads every layer if keeping experts in RAM allows it, and else as many as fit.
    pub(crate) fn new(layers: &[Layer], window: usize, gpus: &[Gpu]) -> Self {
        let most = layers.iter().rposition(|layer| layer.experts > 0).map_or(0, |last| last + 1);
        let fill = |experts_in_ram| Self::fill(layers, window, gpus, experts_in_ram);
        (0..most).map(fill).find(Self::offloads_every_layer).unwrap_or_else(|| fill(most))
    }

    fn fill(layers: &[Layer], window: usize, gpus: &[Gpu], experts_in_ram: usize) -> Self {
        let mut placed = Self { layers_in_ram: layers.len(), ..Self::default() };
        for gpu in gpus.iter().rev() {
            let (mut room, mut count) = (gpu.memory.free.saturating_sub(MARGIN), 0);
            for (number, layer) in layers[..placed.layers_in_ram].iter().enumerate().rev() {
                let experts = if number < experts_in_ram { 0 } else { layer.experts };
                let bytes = layer.without_experts(window).saturating_add(experts);
                if bytes >= room {
                    break;
                }
                (room, count) = (room - bytes, count + 1);
                placed.outside_ram += if gpu.shares_ram { 0 } else { bytes };
            }
            if count > 0 {
                placed.shares.insert(0, Share { device: gpu.index, layers: count });
                placed.layers_in_ram -= count;
                placed.experts_in_ram = experts_in_ram;
            }
        }
        placed
    }

    pub(crate) fn offloads_every_layer(&self) -> bool {
        self.layers_in_ram == 0
    }

    pub(crate) fn offloaded_layers(&self) -> usize {
        self.shares.iter().map(|share| share.layers).sum()
    }

    /// Calls `load` with the parameters that ask llama.cpp for this placement.
    pub(crate) fn apply<T>(
        &self,
        load: impl FnOnce(&LlamaModelParams) -> T,
    ) -> Result<T, LlamaCppError> {
        // The parameters point into this, so it must outlive them.
        let in_ram = self.pattern_of_experts_in_ram();
        let (devices, split): (Vec<_>, Vec<_>) =
            self.shares.iter().map(|share| (share.device, share.layers as f32)).unzip();
        let mut parameters = LlamaModelParams::default()
            .with_n_gpu_layers(self.offloaded_layers() as u32)
            .with_devices(&devices)?
            .with_tensor_split(&split)?;
        if let Some(pattern) = &in_ram {
            // llama.cpp advises against mapping a file that is split within its layers.
            parameters = parameters.with_use_mmap(false);
            std::pin::Pin::new(&mut parameters).add_cpu_buft_override(pattern);
        }
        Ok(load(&parameters))
    }

    fn pattern_of_experts_in_ram(&self) -> Option<CString> {
        let numbers: Vec<_> = (0..self.experts_in_ram).map(|layer| layer.to_string()).collect();
        let pattern = format!(r"^blk\.({}){EXPERTS}", numbers.join("|"));
        CString::new(pattern).ok().filter(|_| !numbers.is_empty())
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let offloaded = self.offloaded_layers();
        if offloaded == 0 {
            return write!(out, "on the CPU");
        }
        write!(out, "{offloaded} of {} layers on the GPU", offloaded + self.layers_in_ram)?;
        match self.experts_in_ram {
            0 => Ok(()),
            layers => write!(out, " with the experts of {layers} in RAM"),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::machine::Memory;

    pub(crate) const MIB: u64 = 1 << 20;

    /// Cards with this many MiB free beside the margin.
    pub(crate) fn cards(rooms: &[u64]) -> Vec<Gpu> {
        let card = |(index, room): (usize, &u64)| {
            let free = room * MIB + MARGIN;
            let memory = Memory { total: free, free };
            Gpu { index, name: String::new(), memory, shares_ram: false }
        };
        rooms.iter().enumerate().map(card).collect()
    }

    /// Twenty layers of 100 MiB, each with 1 MiB of cache for 1,024 tokens, and an output of 200.
    pub(crate) fn layers(experts: u64) -> Vec<Layer> {
        let mut layers =
            vec![Layer { fixed: 100 * MIB, experts: experts * MIB, per_token: 1024 }; 20];
        layers.push(Layer { fixed: 200 * MIB, ..Layer::default() });
        layers
    }

    fn place(experts: u64, window: usize, rooms: &[u64]) -> String {
        Placement::new(&layers(experts), window, &cards(rooms)).to_string()
    }

    #[test]
    fn layers_are_offloaded_with_their_cache_as_far_as_they_fit() {
        assert_eq!(place(0, 1024, &[]), "on the CPU");
        assert_eq!(place(0, 1024, &[150]), "on the CPU");
        assert_eq!(place(0, 1024, &[1250]), "11 of 21 layers on the GPU");
        assert_eq!(place(0, 10_240, &[1250]), "10 of 21 layers on the GPU");
        assert_eq!(place(0, 1024, &[2300]), "21 of 21 layers on the GPU");
    }

    #[test]
    fn experts_stay_in_ram_before_any_layer_does() {
        assert_eq!(place(1000, 1024, &[30_000]), "21 of 21 layers on the GPU");
        assert_eq!(
            place(1000, 1024, &[7500]),
            "21 of 21 layers on the GPU with the experts of 15 in RAM"
        );
        assert_eq!(
            place(1000, 1024, &[1250]),
            "11 of 21 layers on the GPU with the experts of 20 in RAM"
        );
        assert_eq!(Placement::new(&layers(1000), 1024, &cards(&[0])).experts_in_ram, 0);
    }

    #[test]
    fn the_pattern_names_the_experts_of_the_first_layers_only() {
        let placement = Placement { experts_in_ram: 2, ..Placement::default() };
        let pattern = placement.apply(|parameters| parameters.tensor_buft_override_patterns());
        let pattern = regex::Regex::new(&pattern.unwrap()[0]).unwrap();
        let names = ["1.ffn_up_exps", "2.ffn_up_exps", "11.ffn_up_exps", "1.ffn_up_shexp"];
        let matches = names.map(|name| pattern.is_match(&format!("blk.{name}.weight")));
        assert_eq!(matches, [true, false, false, false]);
    }

    #[test]
    fn no_gpu_is_ever_given_more_than_its_room() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let rooms: Vec<_> = (0..random.usize(1..4)).map(|_| random.u64(..4000)).collect();
            let (layers, window) = (layers(random.u64(..2) * 300), random.usize(..40_000));
            let placement = Placement::new(&layers, window, &cards(&rooms));
            let bytes = |number: usize| {
                let experts =
                    layers[number].experts * u64::from(number >= placement.experts_in_ram);
                layers[number].without_experts(window) + experts
            };
            let (mut first, mut total) = (placement.layers_in_ram, 0);
            for share in &placement.shares {
                let taken: u64 = (first..first + share.layers).map(bytes).sum();
                assert!(taken <= rooms[share.device] * MIB, "{placement:?} on {rooms:?}");
                (first, total) = (first + share.layers, total + taken);
            }
            assert_eq!((first, total), (layers.len(), placement.outside_ram));
        }
    }
}
