use std::fs::File;

use super::*;
use crate::gguf::{self, Tensor, Value};

/// A file of the architecture `test`, whose `tensors` take 1,024 bytes each.
fn write(path: &Path, keys: Vec<(&str, Value)>, tensors: &[&str]) {
    crate::silence_llama_cpp();
    let keys = keys.into_iter().map(|(key, value)| match key.starts_with("split.") {
        true => (key.to_owned(), value),
        false => (format!("test.{key}"), value),
    });
    let architecture = ("general.architecture".to_owned(), Value::Text("test".into()));
    let metadata: Vec<_> = keys.chain([architecture]).collect();
    let tensors: Vec<_> =
        tensors.iter().map(|name| Tensor::of_floats(name, vec![256], [0.0; 256])).collect();
    gguf::write(&mut File::create(path).unwrap(), &metadata, &tensors).unwrap();
}

/// The bytes for a token in each of four layers with 16 heads of 8. A list is one for each layer.
fn cached(keys: &[(&str, &[i32])]) -> Vec<u64> {
    let usual: [(&str, &[i32]); 3] =
        [("block_count", &[4]), ("embedding_length", &[128]), ("attention.head_count", &[16])];
    let keys = usual.iter().chain(keys).map(|&(key, numbers)| match numbers {
        [one] => (key, Value::Number(one.cast_unsigned())),
        _ => (key, Value::Integers(numbers.into())),
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    write(file.path(), keys.collect(), &[]);
    Shape::read(file.path()).unwrap().layers[..4].iter().map(|layer| layer.per_token).collect()
}

#[test]
fn each_layer_caches_what_llama_cpp_allocates_for_it() {
    assert_eq!(cached(&[]), [512; 4]);
    assert_eq!(cached(&[("attention.head_count_kv", &[0, 2, 0, 16])]), [0, 64, 0, 512]);
    assert_eq!(cached(&[("full_attention_interval", &[2])]), [0, 512, 0, 512]);
    assert_eq!(cached(&[("attention.recurrent_layers", &[1, 0, 1, 1])]), [0, 512, 0, 0]);
    assert_eq!(cached(&[("nextn_predict_layers", &[1])]), [512, 512, 512, 0]);
    assert_eq!(cached(&[("attention.key_length", &[24])]), [1024; 4]);
    let latent: [(&str, &[i32]); 4] = [
        ("attention.head_count_kv", &[1]),
        ("attention.key_length", &[576]),
        ("attention.value_length", &[512]),
        ("attention.key_length_mla", &[192]),
    ];
    assert_eq!(cached(&latent), [1152; 4]);
}

#[test]
fn a_layer_with_a_sliding_window_caches_every_token_but_may_have_smaller_heads() {
    let pattern = ("attention.sliding_window_pattern", &[1, 0, 1, 0][..]);
    assert_eq!(cached(&[pattern, ("attention.sliding_window", &[512])]), [512; 4]);
    let smaller = [("attention.key_length_swa", &[4][..]), ("attention.value_length_swa", &[4])];
    let shared = ("attention.shared_kv_layers", &[1][..]);
    assert_eq!(cached(&[pattern, smaller[0], smaller[1], shared]), [256, 512, 256, 0]);
    assert_eq!(cached(&smaller), [512; 4]);
}

#[test]
fn a_split_model_has_the_shape_of_all_its_parts() {
    let folder = tempfile::tempdir().unwrap();
    let part = |number: u32| folder.path().join(format!("m-{number:05}-of-00003.gguf"));
    let tensors: [&[&str]; 3] = [&[], &["token_embd.weight", "blk.0.a"], &["output.weight"]];
    for (number, tensors) in (1..).zip(tensors) {
        let keys = [("block_count", 1), ("split.count", 3), ("split.no", number - 1)];
        write(&part(number), keys.map(|(key, it)| (key, Value::Number(it))).into(), tensors);
    }
    let shape = Shape::read(&part(1)).unwrap();
    assert_eq!((shape.bytes(0), shape.tied), (3072, 0));

    let refusal = |path: &Path| Shape::read(path).unwrap_err().to_string();
    assert!(refusal(&part(2)).contains("not the first"));
    std::fs::copy(part(1), folder.path().join("m.gguf")).unwrap();
    assert!(refusal(&folder.path().join("m.gguf")).contains("-00001-of-00003.gguf"));
    File::options().write(true).open(part(3)).unwrap().set_len(600).unwrap();
    assert!(refusal(&part(1)).contains("m-00003-of-00003.gguf: it is missing, cut off"));
}

#[test]
fn numbers_are_read_whatever_their_width() {
    use llama_cpp_sys_2::{GGUF_TYPE_ARRAY, GGUF_TYPE_BOOL, GGUF_TYPE_STRING, GGUF_TYPE_UINT16};
    let size = |size: u64| size.to_le_bytes().to_vec();
    let word = |word: u32| word.to_le_bytes().to_vec();
    let bytes = [
        [b"GGUF".to_vec(), word(3), size(0), size(3)].concat(),
        [size(1), b"a".to_vec(), word(GGUF_TYPE_UINT16), vec![4, 1]].concat(),
        [size(1), b"b".to_vec(), word(GGUF_TYPE_ARRAY), word(GGUF_TYPE_BOOL), size(2), vec![1, 0]]
            .concat(),
        [size(1), b"c".to_vec(), word(GGUF_TYPE_STRING), size(0)].concat(),
        vec![0; 32],
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes.concat()).unwrap();
    let header = Header::read(file.path()).unwrap();
    let numbers = ["a", "b", "c", "d"].map(|key| header.numbers(key));
    assert_eq!(numbers, [vec![260], vec![1, 0], vec![], vec![]]);
}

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
