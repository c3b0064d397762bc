//! Random-weight models of each kind of architecture, small enough to write in every test.
//!
//! Their tokens are bytes and a few markers. They write printable noise and never stop by themselves.

mod metadata;
mod projector;
mod tensors;

use std::ffi::CString;
use std::fs::File;
use std::io::{self, BufWriter};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use llama_cpp_sys_2 as sys;

use crate::gguf::{self, Tensor, Value};
use Mixer::{Attention, Convolution, DeltaNet, Window};
pub use projector::write_projector;

/// Like Qwen3.5's template, it writes calls as XML, trims text and drops earlier thinking.
pub const TEMPLATE: &str = include_str!("template.jinja");
pub const CONTROL_TOKENS: [&str; 2] = ["<|im_start|>", "<|im_end|>"];
pub const TAGS: [&str; 6] =
    ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"];

const VOCABULARY: usize = 256 + 1 + CONTROL_TOKENS.len() + TAGS.len();
const STATE: usize = 32;
const STATE_HEADS: usize = 2;
const CONVOLUTION: usize = 4;

/// How a layer looks at earlier tokens.
#[derive(Clone, Copy, PartialEq)]
enum Mixer {
    Attention,
    Window,
    DeltaNet,
    Convolution,
}

/// What scales the result of attention.
#[derive(Clone, Copy, PartialEq)]
enum Gate {
    None,
    PerHead,
    WithinQueries,
}

#[derive(Clone, Copy)]
pub struct Tiny {
    pub name: &'static str,
    architecture: &'static str,
    layers: &'static [Mixer],
    width: usize,
    heads: usize,
    cached_heads: usize,
    head_size: usize,
    normalises_heads: bool,
    gate: Gate,
    experts: usize,
    /// The names of the norms before a feed-forward network and before the output.
    norms: [&'static str; 2],
    /// Its layers are in Q4_K, which our kernels multiply.
    pub is_quantised: bool,
}

const DENSE: Tiny = Tiny {
    name: "dense",
    architecture: "llama",
    layers: &[Attention; 2],
    width: 128,
    heads: 2,
    cached_heads: 2,
    head_size: 64,
    normalises_heads: false,
    gate: Gate::None,
    experts: 0,
    norms: ["ffn_norm", "output_norm"],
    is_quantised: false,
};

/// Its running state fades slowly, so a state that is wrong by one token shows in the logits.
pub const HYBRID: Tiny = Tiny {
    name: "hybrid",
    architecture: "qwen35",
    layers: &[DeltaNet, Attention, DeltaNet, Attention],
    width: 64,
    heads: 1,
    cached_heads: 1,
    normalises_heads: true,
    gate: Gate::WithinQueries,
    norms: ["post_attention_norm", "output_norm"],
    ..DENSE
};

pub const ALL: [Tiny; 6] = [
    DENSE,
    Tiny {
        name: "grouped-query",
        width: 256,
        heads: 4,
        head_size: 128,
        is_quantised: true,
        ..DENSE
    },
    Tiny {
        name: "sliding-window",
        architecture: "spark2_5",
        layers: &[Window, Attention],
        width: 64,
        cached_heads: 1,
        head_size: 256,
        gate: Gate::PerHead,
        ..DENSE
    },
    HYBRID,
    Tiny {
        name: "hybrid-with-window",
        architecture: "lfm2",
        layers: &[Convolution, Window],
        normalises_heads: true,
        norms: ["ffn_norm", "token_embd_norm"],
        ..DENSE
    },
    Tiny {
        name: "mixture",
        architecture: "qwen3moe",
        width: 256,
        normalises_heads: true,
        experts: 3,
        is_quantised: true,
        ..DENSE
    },
];

impl Tiny {
    pub fn write(&self, path: &Path, template: &str) -> io::Result<()> {
        let (metadata, tensors) = (self.metadata(template), self.tensors());
        if !self.is_quantised {
            return save(path, &metadata, &tensors);
        }
        let floats = tempfile::NamedTempFile::new()?;
        save(floats.path(), &metadata, &tensors)?;
        quantise(floats.path(), path)
    }
}

fn save(path: &Path, metadata: &[(String, Value)], tensors: &[Tensor]) -> io::Result<()> {
    gguf::write(&mut BufWriter::new(File::create(path)?), metadata, tensors)
}

fn quantise(from: &Path, to: &Path) -> io::Result<()> {
    crate::silence_llama_cpp();
    let name = |path: &Path| CString::new(path.as_os_str().as_bytes());
    let (from, to) = (name(from)?, name(to)?);
    // SAFETY: the names and the parameters outlast the call.
    let status = unsafe {
        let parameters = sys::llama_model_quantize_params {
            ftype: sys::LLAMA_FTYPE_MOSTLY_Q4_K_S,
            pure_: true,
            token_embedding_type: sys::GGML_TYPE_F32,
            quantize_output_tensor: false,
            ..sys::llama_model_quantize_default_params()
        };
        sys::llama_model_quantize(from.as_ptr(), to.as_ptr(), &parameters)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::other("llama.cpp cannot quantise the model")) }
}
