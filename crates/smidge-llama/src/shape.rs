//! The sizes of a model's parts, from its file's header.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use smidge_protocol::Problem;

use crate::header::Header;

/// What follows `blk.N` in the name of a tensor that holds a mixture's experts.
pub(crate) const EXPERTS: &str = r"\.ffn_(up|down|gate|gate_up)_(ch|)exps";
/// llama.cpp loads no more.
const MOST_LAYERS: u64 = 512;
/// The running states of all of a hybrid model's sequences, at 50 MiB each.
const RUNNING_STATE_BYTES: u64 = 600 << 20;

/// In bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Layer {
    /// All that it takes whatever the window, experts aside.
    pub fixed: u64,
    pub experts: u64,
    pub per_token: u64,
}

impl Layer {
    pub(crate) fn without_experts(&self, window: usize) -> u64 {
        self.per_token.saturating_mul(window as u64).saturating_add(self.fixed)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Shape {
    pub file_bytes: u64,
    /// The output counts as the last one, as it does for llama.cpp.
    pub layers: Vec<Layer>,
    /// The token embeddings and whatever else stays in RAM.
    pub input: u64,
    /// Bytes that are counted twice, since the embeddings serve as the output too.
    pub tied: u64,
    pub trained_window: Option<usize>,
    pub is_hybrid: bool,
}

impl Shape {
    pub(crate) fn read(model: &Path) -> Result<Self, Problem> {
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
        // Where the count differs by layer it is an array, and 8 is the usual largest.
        let cached_heads = number("attention.head_count_kv").unwrap_or(heads.min(8));
        // A key and a value, of two bytes a number.
        let per_token = cached_heads.saturating_mul(head_size).saturating_mul(4);
        let interval = number("full_attention_interval").unwrap_or(1);
        let is_hybrid = number("ssm.state_size").is_some();
        let count = number("block_count").unwrap_or(0).min(MOST_LAYERS);
        let layer = |ordinal: u64| Layer {
            fixed: if is_hybrid { RUNNING_STATE_BYTES / count } else { 0 },
            experts: 0,
            per_token: if ordinal.is_multiple_of(interval) { per_token } else { 0 },
        };
        let mut shape = Self {
            file_bytes,
            layers: (1..=count).map(layer).collect(),
            trained_window: number("context_length").map(|tokens| tokens as usize),
            is_hybrid,
            ..Self::default()
        };
        shape.add_weights(header.tensors());
        Ok(shape)
    }

    /// Shares the tensors out among the layers, and adds the output.
    fn add_weights<'a>(&mut self, tensors: impl Iterator<Item = (&'a str, u64)>) {
        static IS_EXPERTS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(EXPERTS).expect("a valid pattern"));
        let (mut output, mut embeddings) = (None, 0);
        for (name, bytes) in tensors {
            let block = name.strip_prefix("blk.").and_then(|rest| rest.split('.').next());
            match block.and_then(|number| self.layers.get_mut(number.parse::<usize>().ok()?)) {
                Some(layer) if IS_EXPERTS.is_match(name) => layer.experts += bytes,
                Some(layer) => layer.fixed += bytes,
                None if name == "output.weight" => output = Some(bytes),
                None => self.input += bytes,
            }
            if name == "token_embd.weight" {
                embeddings = bytes;
            }
        }
        self.tied = if output.is_none() { embeddings } else { 0 };
        self.layers.push(Layer { fixed: output.unwrap_or(embeddings), ..Layer::default() });
    }

    /// All that the model takes with a cache of `window` tokens.
    pub(crate) fn bytes(&self, window: usize) -> u64 {
        let parts =
            self.layers.iter().flat_map(|layer| [layer.without_experts(window), layer.experts]);
        parts.fold(self.input, u64::saturating_add)
    }
}

fn damaged(model: &Path) -> Problem {
    Problem::model(
        format!("cannot load {}: it is cut off, damaged or not a GGUF file", model.display()),
        "fetch the file again; for one of smidge's own, run `smidge models remove NAME` first",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tensors_count_for_their_layer_and_only_routed_experts_as_experts() {
        let mut shape = Shape { layers: vec![Layer::default(); 2], ..Shape::default() };
        let tensors = [
            ("token_embd.weight", 1),
            ("blk.0.attn_q.weight", 2),
            ("blk.0.ffn_up_shexp.weight", 4),
            ("blk.1.ffn_gate_inp.weight", 8),
            ("blk.1.ffn_gate_up_exps.weight", 16),
            ("blk.1.ffn_down_exps.weight", 32),
            ("blk.9.attn_q.weight", 64),
        ];
        shape.add_weights(tensors.into_iter());
        let sizes: Vec<_> = shape.layers.iter().map(|layer| (layer.fixed, layer.experts)).collect();
        assert_eq!((sizes, shape.input, shape.tied), (vec![(6, 0), (8, 48), (1, 0)], 65, 1));
    }
}
