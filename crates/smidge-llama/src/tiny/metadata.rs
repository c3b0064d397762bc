//! A tiny model's sizes and tokenizer, under llama.cpp's keys.

use llama_cpp_sys_2::{
    LLAMA_TOKEN_TYPE_CONTROL, LLAMA_TOKEN_TYPE_NORMAL, LLAMA_TOKEN_TYPE_USER_DEFINED,
};

use super::{CONTROL_TOKENS, CONVOLUTION, Mixer, STATE, STATE_HEADS, TAGS, Tiny};
use crate::gguf::Value;

/// Far shorter than a test's prompts.
const WINDOW: usize = 16;
const EXPERTS_USED: usize = 2;

impl Tiny {
    pub(super) fn metadata(&self, template: &str) -> Vec<(String, Value)> {
        let named = |(key, value)| (format!("{}.{key}", self.architecture), value);
        let mut all = vec![("general.architecture".into(), Value::Text(self.architecture.into()))];
        all.extend(self.sizes().into_iter().map(named));
        all.extend(tokenizer(template).into_iter().map(|(key, value)| (key.into(), value)));
        all
    }

    fn sizes(&self) -> Vec<(&'static str, Value)> {
        let number = |number: usize| Value::Number(number as u32);
        let has = |mixer| self.layers.contains(&mixer);
        let by_layer = |mixer: Mixer, with: usize, without: usize| {
            let value = |&layer: &Mixer| (if layer == mixer { with } else { without }) as i32;
            Value::Integers(self.layers.iter().map(value).collect())
        };
        let mut sizes = vec![
            ("block_count", number(self.layers.len())),
            ("context_length", number(16_384)),
            ("embedding_length", number(self.width)),
            ("feed_forward_length", number(self.width)),
            ("attention.head_count", number(self.heads)),
            ("attention.key_length", number(self.head_size)),
            ("attention.value_length", number(self.head_size)),
            ("attention.layer_norm_rms_epsilon", Value::Float(1e-6)),
        ];
        if has(Mixer::Convolution) {
            sizes.extend([
                ("attention.head_count_kv", by_layer(Mixer::Convolution, 0, self.cached_heads)),
                ("shortconv.l_cache", number(CONVOLUTION)),
            ]);
        } else {
            sizes.push(("attention.head_count_kv", number(self.cached_heads)));
        }
        if has(Mixer::Window) {
            sizes.extend([
                ("attention.sliding_window", number(WINDOW)),
                ("attention.sliding_window_pattern", by_layer(Mixer::Window, 1, 0)),
            ]);
        }
        if has(Mixer::DeltaNet) {
            sizes.extend([
                ("full_attention_interval", number(2)),
                ("rope.dimension_count", number(16)),
                ("rope.dimension_sections", Value::Integers(vec![3, 3, 2, 0])),
                ("ssm.conv_kernel", number(CONVOLUTION)),
                ("ssm.state_size", number(STATE)),
                ("ssm.group_count", number(1)),
                ("ssm.time_step_rank", number(STATE_HEADS)),
                ("ssm.inner_size", number(STATE_HEADS * STATE)),
            ]);
        }
        if self.experts > 0 {
            sizes.extend([
                ("expert_count", number(self.experts)),
                ("expert_used_count", number(EXPERTS_USED)),
                ("expert_feed_forward_length", number(self.width)),
            ]);
        }
        sizes
    }
}

fn tokenizer(template: &str) -> Vec<(&'static str, Value)> {
    // Byte-level BPE spells the bytes that have no visible character from U+0100 up.
    let mut substitutes = '\u{100}'..;
    let mut tokens: Vec<String> = (0..=u8::MAX)
        .filter_map(|byte| {
            if matches!(byte, 33..=126 | 161..=172 | 174..) {
                Some(char::from(byte))
            } else {
                substitutes.next()
            }
        })
        .map(String::from)
        .collect();
    // The loader insists on at least one merge.
    tokens.push("~~".into());
    let mut kinds = vec![LLAMA_TOKEN_TYPE_NORMAL as i32; tokens.len()];
    let first_control = tokens.len() as u32;
    tokens.extend(CONTROL_TOKENS.iter().chain(&TAGS).map(|marker| marker.to_string()));
    kinds.extend(CONTROL_TOKENS.map(|_| LLAMA_TOKEN_TYPE_CONTROL as i32));
    kinds.extend(TAGS.map(|_| LLAMA_TOKEN_TYPE_USER_DEFINED as i32));

    vec![
        ("tokenizer.ggml.model", Value::Text("gpt2".into())),
        ("tokenizer.ggml.pre", Value::Text("qwen35".into())),
        ("tokenizer.ggml.tokens", Value::Texts(tokens)),
        ("tokenizer.ggml.token_type", Value::Integers(kinds)),
        ("tokenizer.ggml.merges", Value::Texts(vec!["~ ~".into()])),
        ("tokenizer.ggml.bos_token_id", Value::Number(first_control)),
        ("tokenizer.ggml.eos_token_id", Value::Number(first_control + 1)),
        ("tokenizer.ggml.add_bos_token", Value::Flag(false)),
        ("tokenizer.chat_template", Value::Text(template.into())),
    ]
}
