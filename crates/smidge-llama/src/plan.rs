//! How a model file is to be run in the memory that is free.

use std::path::Path;

use bytesize::ByteSize;
use smidge_protocol::Problem;

use crate::Placement;
use crate::machine::{self, Gpu};
use crate::shape::Shape;

/// The window unless the user asks for more. Filling even this one takes minutes on a CPU.
const USUAL_WINDOW: usize = 32_768;
/// The window shrinks as far as this to get every layer onto the GPU.
const SMALLEST_WINDOW_FOR_SPEED: usize = 8192;
const SMALLEST_WINDOW: usize = 2048;
/// With AVX-512 the kernels are a sixth faster for this many candidates, which need this much cache.
const WIDE: usize = 48;
const WIDE_CELLS: usize = 16_384;
/// Compute buffers and the tokenizer.
const OVERHEAD_BYTES: u64 = 300 << 20;
/// With a hybrid model's checkpoints, at 50 MiB each.
const HYBRID_OVERHEAD_BYTES: u64 = 600 << 20;

pub(crate) const MAKE_ROOM: &str = "close other programs, or choose a smaller model or --context";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Plan {
    pub window: usize,
    /// Tokens that the cache holds for all requests together.
    pub cells: usize,
    /// Candidates that are sampled side by side.
    pub width: usize,
    /// Our kernels multiply its weights, and so llama.cpp need not repack them.
    pub suits_kernels: bool,
    /// Bytes of RAM.
    pub memory: u64,
}

impl Plan {
    /// `window` is the user's choice, which is either met or refused.
    pub fn new(
        model: &Path,
        window: Option<usize>,
        free_memory: u64,
        gpus: &[Gpu],
    ) -> Result<(Self, Placement), Problem> {
        let shape = Shape::read(model)?;
        let name = model.file_name().unwrap_or_default().display();
        let trained = shape.trained_window.unwrap_or(SMALLEST_WINDOW);
        if let Some(asked) = window.filter(|&asked| asked > trained) {
            return Err(Problem::usage(
                format!("{name} was trained for {trained} tokens, not {asked}"),
                format!("use --context {trained} or less"),
            ));
        }
        let (plan, placement) = match window {
            Some(window) => Self::with_window(&shape, window, gpus),
            None => Self::fitted(&shape, trained.min(USUAL_WINDOW), free_memory, gpus),
        };
        if plan.memory > free_memory {
            let (needed, free) = (ByteSize(plan.memory), ByteSize(free_memory));
            return Err(Problem::model(
                format!(
                    "{name} needs {needed} of memory for {} tokens, but {free} is free",
                    plan.window
                ),
                MAKE_ROOM,
            ));
        }
        let suits_kernels = shape.suits_kernels && gpus.is_empty();
        let plan = Self { suits_kernels, ..plan };
        let cells = WIDE_CELLS.clamp(plan.window, 2 * plan.window);
        let more_cache = shape.bytes(cells) - shape.bytes(plan.window);
        let can_widen = suits_kernels
            && machine::kernel_instructions().is_some_and(|it| it.is_wide())
            && !shape.is_hybrid
            && more_cache <= (free_memory - plan.memory) / 2;
        Ok((if can_widen { Self { cells, width: WIDE, ..plan } } else { plan }, placement))
    }

    /// The best plan for `largest` or one of its halves; the smallest if none fits.
    fn fitted(shape: &Shape, largest: usize, free_memory: u64, gpus: &[Gpu]) -> (Self, Placement) {
        let half = |&window: &usize| (window > SMALLEST_WINDOW).then_some(window / 2);
        let mut plans: Vec<_> = std::iter::successors(Some(largest), half)
            .map(|window| Self::with_window(shape, window, gpus))
            .collect();
        let fits = |(plan, _): &(Self, Placement)| plan.memory <= free_memory;
        let is_fast = |(plan, placement): &(Self, Placement)| {
            placement.offloads_every_layer() && plan.window >= SMALLEST_WINDOW_FOR_SPEED
        };
        let best = plans.iter().position(|plan| fits(plan) && is_fast(plan));
        plans.swap_remove(best.or(plans.iter().position(fits)).unwrap_or(plans.len() - 1))
    }

    fn with_window(shape: &Shape, window: usize, gpus: &[Gpu]) -> (Self, Placement) {
        // A step of 16 tokens costs little more than one of 8, but a hybrid model pays for each
        // candidate's state.
        let (width, overhead) =
            if shape.is_hybrid { (8, HYBRID_OVERHEAD_BYTES) } else { (16, OVERHEAD_BYTES) };
        let placement = Placement::new(&shape.layers, window, gpus);
        // Tied embeddings are copied only for a GPU.
        let shared = if placement.offloaded_layers() == 0 { shape.tied } else { 0 };
        let memory = shape.bytes(window) - placement.outside_ram - shared;
        let memory = memory.saturating_add(overhead);
        (Self { window, cells: window, width, suits_kernels: false, memory }, placement)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::placement::tests::{MIB, cards, layers};

    /// The window, and the MiB of RAM. The model takes 2,400 MiB and 20 for each 1,024 tokens.
    fn plan(free: u64, gpus: &[Gpu]) -> (usize, u64) {
        let shape = Shape { layers: layers(0), input: 200 * MIB, ..Shape::default() };
        let (plan, _) = Plan::fitted(&shape, USUAL_WINDOW, free * MIB, gpus);
        (plan.window, (plan.memory - OVERHEAD_BYTES) / MIB)
    }

    #[test]
    fn the_window_is_halved_until_the_model_fits() {
        assert_eq!(plan(9000, &[]), (32_768, 3040));
        assert_eq!(plan(2900, &[]), (8192, 2560));
        assert_eq!(plan(1000, &[]), (2048, 2440));
    }

    #[test]
    fn what_is_on_a_card_takes_no_ram_but_what_is_on_an_integrated_gpu_does() {
        let mut gpus = cards(&[4000]);
        assert_eq!(plan(1000, &gpus), (32_768, 200));
        gpus[0].shares_ram = true;
        assert_eq!(plan(2900, &gpus), (8192, 2560));
    }

    #[test]
    fn the_window_shrinks_for_the_gpu_only_if_that_gets_every_layer_onto_it() {
        assert_eq!(plan(9000, &cards(&[2600])), (16_384, 200));
        assert_eq!(plan(9000, &cards(&[2300])), (32_768, 860));
    }
}
