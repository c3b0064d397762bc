//! A checkpoint's `config.json`.

use std::f32::consts::TAU;
use std::path::Path;

use serde::Deserialize;
use smidge_protocol::Problem;

use super::{read_json, unsupported};
use crate::gguf::{Tensor, Value};

#[derive(Debug, Deserialize)]
pub(crate) struct Config {
    /// llama.cpp calls the architecture by the same name.
    model_type: String,
    pub vocab_size: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    num_hidden_layers: usize,
    pub hidden_size: usize,
    head_dim: Option<usize>,
    intermediate_size: usize,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    rope_theta: f32,
    rope_scaling: Option<RopeScaling>,
    /// It is the language half of a checkpoint that also holds a projector.
    #[serde(skip)]
    pub sees: bool,
}

/// The only kind that is imported; any other fails to parse.
#[derive(Debug, Deserialize)]
#[serde(tag = "rope_type", rename_all = "lowercase")]
enum RopeScaling {
    Llama3 {
        factor: f32,
        low_freq_factor: f32,
        high_freq_factor: f32,
        original_max_position_embeddings: f32,
    },
}

impl Config {
    pub(crate) fn read(checkpoint: &Path) -> Result<Self, Problem> {
        let path = checkpoint.join("config.json");
        let mut json: serde_json::Value = read_json(&path)?;
        let sees = json["model_type"] == "idefics3";
        if sees {
            json = json["text_config"].take();
        }
        match json["model_type"].as_str() {
            Some("llama") => {}
            // llama.cpp fixes which of its layers go without positions, and gives none a window.
            Some("smollm3")
                if json["no_rope_layer_interval"] == 4 && json["use_sliding_window"] != true => {}
            Some("smollm3") => return Err(unsupported(&path, "its layers differ from SmolLM3's")),
            _ => {
                let cause = format!("its architecture is {}", json["model_type"]);
                return Err(unsupported(&path, cause));
            }
        }
        let config: Self =
            serde_json::from_value(json).map_err(|error| unsupported(&path, error))?;
        if config.num_attention_heads == 0 || config.key_heads() == 0 {
            return Err(unsupported(&path, "it has no attention heads"));
        }
        Ok(Self { sees, ..config })
    }

    pub(super) fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    pub(super) fn metadata(&self) -> Vec<(String, Value)> {
        let numbers = [
            ("block_count", self.num_hidden_layers),
            ("context_length", self.max_position_embeddings),
            ("embedding_length", self.hidden_size),
            ("feed_forward_length", self.intermediate_size),
            ("attention.head_count", self.num_attention_heads),
            ("attention.head_count_kv", self.key_heads()),
            ("attention.key_length", self.head_size()),
            ("attention.value_length", self.head_size()),
            ("rope.dimension_count", self.head_size()),
        ];
        let floats = [
            ("attention.layer_norm_rms_epsilon", self.rms_norm_eps),
            ("rope.freq_base", self.rope_theta),
        ];
        let name = &self.model_type;
        let mut metadata = vec![("general.architecture".to_owned(), Value::Text(name.clone()))];
        metadata.extend(
            numbers.map(|(key, number)| (format!("{name}.{key}"), Value::Number(number as u32))),
        );
        metadata.extend(floats.map(|(key, float)| (format!("{name}.{key}"), Value::Float(float))));
        metadata
    }

    /// Llama 3 stretches its window by slowing the long waves of the position encoding. This is
    /// what each frequency is divided by.
    pub(super) fn rope_factors(&self) -> Option<Tensor<'static>> {
        let &RopeScaling::Llama3 {
            factor,
            low_freq_factor,
            high_freq_factor,
            original_max_position_embeddings,
        } = self.rope_scaling.as_ref()?;
        let pairs = self.head_size() / 2;
        let divisor = |pair: usize| {
            let wavelength = TAU * self.rope_theta.powf(pair as f32 / pairs as f32);
            let turns = original_max_position_embeddings / wavelength;
            let unscaled =
                ((turns - low_freq_factor) / (high_freq_factor - low_freq_factor)).clamp(0.0, 1.0);
            1.0 / ((1.0 - unscaled) / factor + unscaled)
        };
        Some(Tensor::of_floats("rope_freqs.weight", vec![pairs], (0..pairs).map(divisor)))
    }
}
