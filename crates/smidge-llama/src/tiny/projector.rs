//! What lets the tiny hybrid model see.

use std::io;
use std::path::Path;

use super::{HYBRID, save};
use crate::gguf::{Tensor, Value};

const SIDE: usize = 16;
const HEAD: usize = 64;

/// A projector of Qwen3.5's kind, whose images take fewer positions than tokens.
pub fn write_projector(path: &Path) -> io::Result<()> {
    let numbers = [
        ("image_size", 4 * SIDE),
        ("patch_size", SIDE),
        ("embedding_length", HEAD),
        ("feed_forward_length", HEAD),
        ("block_count", 1),
        ("attention.head_count", 1),
        ("projection_dim", HYBRID.width),
    ];
    let others = [
        ("general.architecture", Value::Text("clip".into())),
        ("clip.projector_type", Value::Text("qwen3vl_merger".into())),
        ("clip.has_vision_encoder", Value::Flag(true)),
        ("clip.vision.attention.layer_norm_epsilon", Value::Float(1e-6)),
        ("clip.vision.image_mean", Value::Floats(vec![0.5; 3])),
        ("clip.vision.image_std", Value::Floats(vec![0.5; 3])),
    ];
    let numbers =
        numbers.map(|(key, number)| (format!("clip.vision.{key}"), Value::Number(number as u32)));
    let metadata: Vec<_> =
        others.map(|(key, value)| (key.to_owned(), value)).into_iter().chain(numbers).collect();
    let shapes: [(&str, &[usize]); 15] = [
        ("v.patch_embd.weight", &[HEAD, 3, SIDE, SIDE]),
        ("v.patch_embd.weight.1", &[HEAD, 3, SIDE, SIDE]),
        ("v.patch_embd.bias", &[HEAD]),
        ("v.position_embd.weight", &[16, HEAD]),
        ("v.blk.0.ln1.weight", &[HEAD]),
        ("v.blk.0.attn_qkv.weight", &[3 * HEAD, HEAD]),
        ("v.blk.0.attn_qkv.bias", &[3 * HEAD]),
        ("v.blk.0.attn_out.weight", &[HEAD, HEAD]),
        ("v.blk.0.ln2.weight", &[HEAD]),
        ("v.blk.0.ffn_up.weight", &[HEAD, HEAD]),
        ("v.blk.0.ffn_down.weight", &[HEAD, HEAD]),
        ("mm.0.weight", &[HEAD, 4 * HEAD]),
        ("mm.0.bias", &[HEAD]),
        ("mm.2.weight", &[HYBRID.width, HEAD]),
        ("mm.2.bias", &[HYBRID.width]),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let tensors = shapes.map(|(name, shape)| {
        let weights = (0..shape.iter().product()).map(|_| (random.f32() - 0.5) / 4.0);
        Tensor::of_floats(name, shape.into(), weights)
    });
    save(path, &metadata, &tensors)
}
