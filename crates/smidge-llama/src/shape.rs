//! The sizes of a model's parts, from the headers of its files.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use smidge_protocol::Problem;

use crate::header::Header;
use crate::parts;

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
    /// Whether our kernels can multiply most of its weights.
    pub suits_kernels: bool,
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
        let files = read_files(model)?;
        let header = &files[0];
        let architecture = header.text("general.architecture").ok_or_else(|| damaged(model))?;
        let numbers = |key: &str| header.numbers(&format!("{architecture}.{key}"));
        let number = |key: &str| numbers(key).first().copied().filter(|&number| number > 0);

        let is_hybrid = number("ssm.state_size").or(number("kda.head_dim")).is_some();
        let count = number("block_count").unwrap_or(0).min(MOST_LAYERS);
        let layer = |index: u64| Layer {
            fixed: if is_hybrid { RUNNING_STATE_BYTES / count } else { 0 },
            experts: 0,
            per_token: cached_per_token(numbers, index, count),
        };
        let tensors: Vec<_> = files.iter().flat_map(Header::tensors).collect();
        let bytes_that = |suit: bool| -> u64 {
            tensors
                .iter()
                .filter(|it| smidge_kernels::multiplies(it.2) == suit)
                .map(|it| it.1)
                .sum()
        };
        let mut shape = Self {
            suits_kernels: bytes_that(true) > bytes_that(false),
            layers: (0..count).map(layer).collect(),
            trained_window: number("context_length").map(|tokens| tokens as usize),
            is_hybrid,
            ..Self::default()
        };
        shape.add_weights(tensors.iter().map(|&(name, bytes, _)| (name, bytes)));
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

/// The header of each of a model's files. A header lists only its own file's tensors.
fn read_files(model: &Path) -> Result<Vec<Header>, Problem> {
    let read = |path: &Path| {
        let bytes = path.metadata().map_or(0, |file| file.len());
        let header = Header::read(path).filter(|header| header.file_bytes() <= bytes);
        header.ok_or_else(|| damaged(path))
    };
    let first = read(model)?;
    let Some(&count @ 2..) = first.numbers("split.count").first() else { return Ok(vec![first]) };
    let paths = parts::of(model);
    if paths.len() as u64 != count || paths[0] != model {
        return Err(Problem::model(
            format!("{} is one of {count} parts, but by its name not the first", model.display()),
            format!(
                "name the file that ends in -00001-of-{count:05}.gguf, with the others beside it"
            ),
        ));
    }
    std::iter::once(Ok(first)).chain(paths[1..].iter().map(|path| read(path))).collect()
}

/// The bytes that layer `index` of `count` caches for a token. A sliding window saves none, since
/// the worker keeps such layers whole in order to rewind them.
fn cached_per_token(numbers: impl Fn(&str) -> Vec<u64>, index: u64, count: u64) -> u64 {
    // A key holds one number for all layers, or one for each.
    let number = |key: &str| match &numbers(key)[..] {
        [all] => Some(*all),
        each => each.get(index as usize).copied(),
    };
    let interval = number("full_attention_interval").unwrap_or(1).max(1);
    let is_recurrent = number("attention.recurrent_layers")
        .map_or(!(index + 1).is_multiple_of(interval), |flag| flag > 0);
    // The last layers may use the cache of earlier ones, or serve only for drafts.
    let uncached = ["attention.shared_kv_layers", "nextn_predict_layers"].map(number);
    if is_recurrent || index + uncached.iter().flatten().sum::<u64>() >= count {
        return 0;
    }

    let heads = number("attention.head_count").unwrap_or(0);
    let usual = number("embedding_length").and_then(|width| width.checked_div(heads));
    let sliding = numbers("attention.sliding_window_pattern");
    let length = |key: &str| {
        let full = number(key).or(usual).unwrap_or(0);
        let in_window = number(&format!("{key}_swa")).unwrap_or(full);
        match sliding.get(index as usize).filter(|_| sliding.len() > 1) {
            Some(0) => full,
            Some(_) => in_window,
            // Only llama.cpp knows which layers slide.
            None => full.max(in_window),
        }
    };
    // Latent attention derives its values from its keys.
    let is_latent = number("attention.key_length_mla").is_some();
    let value = if is_latent { 0 } else { length("attention.value_length") };
    let bytes_per_head = (length("attention.key_length") + value) * 2;
    number("attention.head_count_kv").unwrap_or(heads).saturating_mul(bytes_per_head)
}

fn damaged(model: &Path) -> Problem {
    Problem::model(
        format!(
            "cannot load {}: it is missing, cut off, damaged or not a GGUF file",
            model.display()
        ),
        "fetch the file again; for one of smidge's own, run `smidge models remove NAME` first",
    )
}

#[cfg(test)]
mod tests;
