//! A checkpoint's byte-level BPE tokenizer and chat template, as GGUF metadata.

use std::collections::HashMap;
use std::path::Path;

use llama_cpp_sys_2::{
    LLAMA_TOKEN_TYPE_CONTROL, LLAMA_TOKEN_TYPE_NORMAL, LLAMA_TOKEN_TYPE_UNUSED,
    LLAMA_TOKEN_TYPE_USER_DEFINED,
};
use serde::Deserialize;
use serde_json::Value as Json;
use smidge_protocol::Problem;

use super::{read_json, unsupported};
use crate::gguf::Value;

#[derive(Deserialize)]
struct Tokenizer {
    model: Bpe,
    added_tokens: Vec<AddedToken>,
    pre_tokenizer: Json,
    post_processor: Json,
}

#[derive(Deserialize)]
struct Bpe {
    vocab: HashMap<String, usize>,
    merges: Vec<Merge>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Joined(String),
    Pair([String; 2]),
}

#[derive(Deserialize)]
struct AddedToken {
    id: usize,
    content: String,
    special: bool,
}

pub(super) fn metadata(checkpoint: &Path, size: usize) -> Result<Vec<(String, Value)>, Problem> {
    let path = checkpoint.join("tokenizer.json");
    let tokenizer: Tokenizer = read_json(&path)?;
    let settings: Json = read_json(&checkpoint.join("tokenizer_config.json"))?;
    let splitter = splitter(&tokenizer.pre_tokenizer)
        .ok_or_else(|| unsupported(&path, "its pre-tokenizer is unknown"))?;

    let mut tokens: Vec<_> =
        (0..size).map(|id| (format!("[unused {id}]"), LLAMA_TOKEN_TYPE_UNUSED)).collect();
    let plain =
        tokenizer.model.vocab.into_iter().map(|(text, id)| (id, text, LLAMA_TOKEN_TYPE_NORMAL));
    let added = tokenizer.added_tokens.into_iter().map(|AddedToken { id, content, special }| {
        (
            id,
            content,
            if special { LLAMA_TOKEN_TYPE_CONTROL } else { LLAMA_TOKEN_TYPE_USER_DEFINED },
        )
    });
    for (id, text, kind) in plain.chain(added) {
        *tokens
            .get_mut(id)
            .ok_or_else(|| unsupported(&path, "it has more tokens than the model"))? = (text, kind);
    }
    let merges = tokenizer.model.merges.into_iter().map(|merge| match merge {
        Merge::Joined(pair) => pair,
        Merge::Pair(pair) => pair.join(" "),
    });

    let mut metadata = Vec::new();
    for role in ["bos", "eos"] {
        let token = &settings[format!("{role}_token")];
        let text = token["content"].as_str().or(token.as_str());
        if let Some(id) = tokens.iter().position(|(known, _)| Some(known.as_str()) == text) {
            metadata.push((format!("tokenizer.ggml.{role}_token_id"), Value::Number(id as u32)));
        }
    }
    let template = std::fs::read_to_string(checkpoint.join("chat_template.jinja")).ok();
    if let Some(template) = template.or(settings["chat_template"].as_str().map(String::from)) {
        metadata.push(("tokenizer.chat_template".into(), Value::Text(template)));
    }
    let adds_bos = settings["add_bos_token"]
        .as_bool()
        .unwrap_or(tokenizer.post_processor.to_string().contains("SpecialToken"));
    let (texts, kinds): (Vec<_>, Vec<_>) =
        tokens.into_iter().map(|(text, kind)| (text, kind as i32)).unzip();
    let fields = [
        ("model", Value::Text("gpt2".into())),
        ("pre", Value::Text(splitter.into())),
        ("tokens", Value::Texts(texts)),
        ("token_type", Value::Integers(kinds)),
        ("merges", Value::Texts(merges.collect())),
        ("add_bos_token", Value::Flag(adds_bos)),
    ];
    metadata.extend(fields.map(|(key, value)| (format!("tokenizer.ggml.{key}"), value)));
    Ok(metadata)
}

/// llama.cpp's name for the rule that splits text before merging.
fn splitter(pre_tokenizer: &Json) -> Option<&'static str> {
    let steps = pre_tokenizer["pretokenizers"]
        .as_array()
        .map_or(std::slice::from_ref(pre_tokenizer), Vec::as_slice);
    let kinds: Vec<_> =
        steps.iter().map(|step| step["type"].as_str().unwrap_or_default()).collect();
    let pattern = steps.first()?["pattern"]["Regex"].as_str().unwrap_or_default();
    match kinds[..] {
        ["ByteLevel"] => Some("gpt-2"),
        ["Digits", "ByteLevel"] => Some("smollm"),
        ["Split", "ByteLevel"] if pattern.contains(r"\p{L}+|\p{N}{1,3}|") => Some("llama-bpe"),
        ["Split", "ByteLevel"] if pattern.contains(r"\p{L}+|\p{N}|") => Some("qwen2"),
        _ => None,
    }
}
