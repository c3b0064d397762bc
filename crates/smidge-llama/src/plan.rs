//! How a model file is to be run in the memory that is free.

use std::path::Path;

use bytesize::ByteSize;
use llama_cpp_2::gguf::GgufContext;
use llama_cpp_sys_2::GGUF_TYPE_UINT32;
use smidge_protocol::Problem;

/// The window unless the user asks for more. Filling even this one takes minutes on a CPU.
const USUAL_WINDOW: usize = 32_768;
const SMALLEST_WINDOW: usize = 2048;
/// Compute buffers and the tokenizer.
const OVERHEAD_BYTES: u64 = 300 << 20;
/// The running states and checkpoints of a hybrid model, at 50 MiB each.
const HYBRID_OVERHEAD_BYTES: u64 = 1200 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Plan {
    pub window: usize,
    /// Candidates that are sampled side by side.
    pub width: usize,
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
                "run `smidge models stop`, close other programs, or choose a smaller model or --context",
            ));
        }
        Ok(plan)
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
        let header = GgufContext::from_file(model).ok_or_else(|| damaged(model))?;
        // The getters abort the process on a key of another type, so each is checked first.
        let typed = |key: &str, kind| {
            Some(header.find_key(key)).filter(|&at| at >= 0 && header.kv_type(at) == kind)
        };
        let architecture = typed("general.architecture", llama_cpp_sys_2::GGUF_TYPE_STRING);
        let architecture =
            architecture.and_then(|at| header.val_str(at)).ok_or_else(|| damaged(model))?;
        let number = |key: &str| {
            let at = typed(&format!("{architecture}.{key}"), GGUF_TYPE_UINT32)?;
            Some(u64::from(header.val_u32(at))).filter(|&number| number > 0)
        };

        let heads = number("attention.head_count").unwrap_or(1);
        let head_size = number("attention.key_length")
            .unwrap_or(number("embedding_length").unwrap_or(0) / heads);
        let layers =
            number("block_count").unwrap_or(0) / number("full_attention_interval").unwrap_or(1);
        // Where the count differs by layer it is an array, and 8 is the usual largest.
        let cached_heads = number("attention.head_count_kv").unwrap_or(heads.min(8));
        Ok(Self {
            file_bytes: model.metadata().map_or(0, |file| file.len()),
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
        Plan { window, width, memory: cache.saturating_add(self.file_bytes + overhead) }
    }
}

pub(crate) fn damaged(model: &Path) -> Problem {
    Problem::model(
        format!(
            "cannot load {}: it is cut off, damaged or not a supported GGUF model",
            model.display()
        ),
        "fetch the file again; for one of smidge's own, run `smidge models remove NAME` first",
    )
}
