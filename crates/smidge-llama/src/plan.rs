//! How a model file is to be run in the memory that is free.

use std::path::Path;

use bytesize::ByteSize;
use smidge_protocol::Problem;

use crate::header::Header;
use crate::machine;

/// The window unless the user asks for more. Filling even this one takes minutes on a CPU.
const USUAL_WINDOW: usize = 32_768;
const SMALLEST_WINDOW: usize = 2048;
/// The tiled routine is at its full speed from this many candidates on, and they need this much cache.
const WIDE: usize = 48;
const WIDE_CELLS: usize = 16_384;
/// Compute buffers and the tokenizer.
const OVERHEAD_BYTES: u64 = 300 << 20;
/// The running states and checkpoints of a hybrid model, at 50 MiB each.
const HYBRID_OVERHEAD_BYTES: u64 = 1200 << 20;

pub(crate) const MAKE_ROOM: &str = "close other programs, or choose a smaller model or --context";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Plan {
    pub window: usize,
    /// Tokens that the cache holds for all requests together.
    pub cells: usize,
    /// Candidates that are sampled side by side.
    pub width: usize,
    /// The weights are held a second time, as they are in the file, for large batches.
    pub keeps_unpacked: bool,
    pub memory: u64,
}

impl Plan {
    /// `window` is the user's choice, which is either met or refused.
    pub fn new(model: &Path, window: Option<usize>, free_memory: u64) -> Result<Self, Problem> {
        let shape = Shape::read(model)?;
        let name = model.file_name().unwrap_or_default().display();
        if let Some(asked) = window.filter(|&asked| asked > shape.trained_window) {
            return Err(Problem::usage(
                format!("{name} was trained for {} tokens, not {asked}", shape.trained_window),
                format!("use --context {} or less", shape.trained_window),
            ));
        }
        let mut plan = shape.plan(window.unwrap_or(shape.trained_window.min(USUAL_WINDOW)));
        while window.is_none() && plan.memory > free_memory && plan.window > SMALLEST_WINDOW {
            plan = shape.plan(plan.window / 2);
        }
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
        Ok(if machine::has_fast_tiles() { plan.with_tiles(&shape, free_memory) } else { plan })
    }

    /// Spends spare memory on the tiled routine, and then on batches wide enough to gain from it.
    fn with_tiles(self, shape: &Shape, free_memory: u64) -> Self {
        let spare = (free_memory - self.memory) / 2;
        let tiled = Self { keeps_unpacked: shape.file_bytes <= spare, ..self };
        let cells = WIDE_CELLS.clamp(self.window, 2 * self.window);
        let more_cache = shape.cache_bytes_per_token.saturating_mul((cells - self.window) as u64);
        let can_widen = !shape.is_hybrid && more_cache.saturating_add(shape.file_bytes) <= spare;
        if can_widen { Self { cells, width: WIDE, ..tiled } } else { tiled }
    }
}

struct Shape {
    file_bytes: u64,
    cache_bytes_per_token: u64,
    trained_window: usize,
    is_hybrid: bool,
}

impl Shape {
    fn read(model: &Path) -> Result<Self, Problem> {
        let file_bytes = model.metadata().map_or(0, |file| file.len());
        let header = Header::read(model)
            .filter(|header| header.file_bytes() <= file_bytes)
            .ok_or_else(|| damaged(model))?;
        let architecture = header.text("general.architecture").ok_or_else(|| damaged(model))?;
        let number = |key: &str| {
            header
                .number(&format!("{architecture}.{key}"))
                .map(u64::from)
                .filter(|&number| number > 0)
        };

        let heads = number("attention.head_count").unwrap_or(1);
        let head_size = number("attention.key_length")
            .unwrap_or(number("embedding_length").unwrap_or(0) / heads);
        let layers =
            number("block_count").unwrap_or(0) / number("full_attention_interval").unwrap_or(1);
        // Where the count differs by layer it is an array, and 8 is the usual largest.
        let cached_heads = number("attention.head_count_kv").unwrap_or(heads.min(8));
        Ok(Self {
            file_bytes,
            // A key and a value, of two bytes a number.
            cache_bytes_per_token: [layers, cached_heads, head_size]
                .into_iter()
                .fold(4, u64::saturating_mul),
            trained_window: number("context_length")
                .map_or(SMALLEST_WINDOW, |tokens| tokens as usize),
            is_hybrid: number("ssm.state_size").is_some(),
        })
    }

    fn plan(&self, window: usize) -> Plan {
        // A step of 16 tokens costs little more than one of 8, but a hybrid model pays for each
        // candidate's state.
        let (width, overhead) =
            if self.is_hybrid { (8, HYBRID_OVERHEAD_BYTES) } else { (16, OVERHEAD_BYTES) };
        let cache = self.cache_bytes_per_token.saturating_mul(window as u64);
        let memory = cache.saturating_add(self.file_bytes + overhead);
        Plan { window, cells: window, width, keeps_unpacked: false, memory }
    }
}

fn damaged(model: &Path) -> Problem {
    Problem::model(
        format!("cannot load {}: it is cut off, damaged or not a GGUF file", model.display()),
        "fetch the file again; for one of smidge's own, run `smidge models remove NAME` first",
    )
}
