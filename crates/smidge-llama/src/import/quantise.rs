//! Quantises a checkpoint's rows on their way into the file, on all cores.
//!
//! Each tensor gets the type that llama.cpp's own tool gives it in a dense model.

use std::io::{self, Write};

use llama_cpp_sys_2::{
    self as sys, GGML_TYPE_Q4_0, GGML_TYPE_Q4_K, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1, GGML_TYPE_Q5_K,
    GGML_TYPE_Q6_K, GGML_TYPE_Q8_0, ggml_type,
};
use rayon::prelude::*;
use smidge_protocol::Problem;

use super::tensors::floats;
use crate::gguf::{Stored, Tensor, Value};

/// So many are held in memory at a time.
const ROWS_AT_ONCE: usize = 2048;
/// ggml's `GGML_QNT_VERSION`, which the binding leaves out.
const BLOCK_LAYOUT: u32 = 2;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Quantisation {
    name: &'static str,
    file_type: sys::llama_ftype,
    /// The type of most tensors.
    usual: ggml_type,
    /// About how many it takes a weight.
    pub(super) bits: f64,
}

#[rustfmt::skip]
const QUANTISATIONS: [Quantisation; 5] = [
    Quantisation { name: "Q4_K_M", file_type: sys::LLAMA_FTYPE_MOSTLY_Q4_K_M, usual: GGML_TYPE_Q4_K, bits: 4.95 },
    Quantisation { name: "Q4_0", file_type: sys::LLAMA_FTYPE_MOSTLY_Q4_0, usual: GGML_TYPE_Q4_0, bits: 4.65 },
    Quantisation { name: "Q5_K_M", file_type: sys::LLAMA_FTYPE_MOSTLY_Q5_K_M, usual: GGML_TYPE_Q5_K, bits: 5.75 },
    Quantisation { name: "Q6_K", file_type: sys::LLAMA_FTYPE_MOSTLY_Q6_K, usual: GGML_TYPE_Q6_K, bits: 6.6 },
    Quantisation { name: "Q8_0", file_type: sys::LLAMA_FTYPE_MOSTLY_Q8_0, usual: GGML_TYPE_Q8_0, bits: 8.6 },
];

/// A tensor, and the type that it is to have unless it stays as it is.
pub(super) struct Planned<'a>(Tensor<'a>, Option<ggml_type>);

impl Quantisation {
    pub(crate) fn named(name: &str) -> Result<Self, Problem> {
        QUANTISATIONS.into_iter().find(|it| it.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = QUANTISATIONS.map(|it| it.name).join(", ");
            Problem::usage(
                format!("smidge cannot quantise to {name}"),
                format!("use one of {known}"),
            )
        })
    }

    pub(super) fn metadata(self) -> [(String, Value); 2] {
        [("general.quantization_version", BLOCK_LAYOUT), ("general.file_type", self.file_type)]
            .map(|(key, number)| (key.into(), Value::Number(number)))
    }

    /// In the order in which the model reads them.
    pub(super) fn plan(self, mut tensors: Vec<Tensor>) -> Vec<Planned> {
        tensors.sort_by_cached_key(|it| (layer_of(&it.name), it.name.clone()));
        let layers = tensors.last().and_then(|it| layer_of(&it.name)).map_or(0, |last| last + 1);
        let has_own_output = tensors.iter().any(|it| it.name == "output.weight");
        let output = if has_own_output { "output.weight" } else { "token_embd.weight" };
        let kinds: Vec<_> =
            tensors.iter().map(|it| self.type_of(it, it.name == output, layers)).collect();
        tensors.into_iter().zip(kinds).map(|(tensor, kind)| Planned(tensor, kind)).collect()
    }

    fn type_of(
        self,
        Tensor { name, shape, .. }: &Tensor,
        is_output: bool,
        layers: usize,
    ) -> Option<ggml_type> {
        let &[_, columns] = &shape[..] else { return None };
        // The first and last eighth of the layers, and every third one between.
        let is_sensitive = |layer: usize| {
            !(layers / 8..layers * 7 / 8).contains(&layer) || (layer - layers / 8) % 3 == 2
        };
        let is_mixed = self.name.ends_with("_M")
            && [".attn_v.", ".ffn_down."].iter().any(|part| name.contains(part))
            && layer_of(name).is_some_and(is_sensitive);
        let wanted = if is_mixed || is_output && self.usual != GGML_TYPE_Q8_0 {
            GGML_TYPE_Q6_K
        } else {
            self.usual
        };
        let in_small_blocks = match wanted {
            GGML_TYPE_Q4_K => GGML_TYPE_Q5_0,
            GGML_TYPE_Q5_K => GGML_TYPE_Q5_1,
            _ => GGML_TYPE_Q8_0,
        };
        let fits = |kind: &ggml_type| {
            // SAFETY: it only looks a valid type up.
            columns.is_multiple_of(unsafe { sys::ggml_blck_size(*kind) } as usize)
        };
        [wanted, in_small_blocks].into_iter().find(fits)
    }
}

fn layer_of(name: &str) -> Option<usize> {
    name.strip_prefix("blk.")?.split('.').next()?.parse().ok()
}

fn row_bytes(kind: ggml_type, columns: usize) -> usize {
    // SAFETY: the plan gave the tensor a type whose blocks fill its rows.
    unsafe { sys::ggml_row_size(kind, columns as i64) }
}

impl Stored for Planned<'_> {
    fn source(&self) -> &Tensor<'_> {
        &self.0
    }

    fn kind(&self) -> u32 {
        self.1.unwrap_or(self.0.kind())
    }

    fn bytes(&self) -> usize {
        self.1.map_or_else(
            || self.0.bytes(),
            |kind| self.0.shape[0] * row_bytes(kind, self.0.shape[1]),
        )
    }

    fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        let (Tensor { name, shape, element, runs }, Some(kind)) = (&self.0, self.1) else {
            return self.0.write_to(out);
        };
        let (columns, size) = (shape[1], row_bytes(kind, shape[1]));
        let rows: Vec<_> =
            runs.iter().flat_map(|run| run.chunks(columns * element.size())).collect();
        for rows in rows.chunks(ROWS_AT_ONCE) {
            let mut quantised = vec![0_u8; rows.len() * size];
            let is_sound = quantised.par_chunks_mut(size).zip(rows).all(|(target, row)| {
                let values: Vec<_> = floats(row, *element).collect();
                let (from, to) = (values.as_ptr(), target.as_mut_ptr().cast());
                // SAFETY: both hold one row, and none of these types needs an importance matrix.
                let quantise = || unsafe {
                    sys::ggml_quantize_chunk(kind, from, to, 0, 1, columns as i64, std::ptr::null())
                };
                values.len() == columns
                    && values.iter().all(|it| it.is_finite())
                    && quantise() == size
            });
            if !is_sound {
                return Err(io::Error::other(format!("the checkpoint's {name} is damaged")));
            }
            out.write_all(&quantised)?;
        }
        Ok(())
    }
}

#[test]
fn a_mixed_model_spends_more_bits_where_they_matter() {
    let kind = |name: &str, columns| {
        let tensor = Tensor::of_floats(name, vec![1, columns], []);
        Quantisation::named("q4_k_m").unwrap().type_of(&tensor, name == "output.weight", 24)
    };
    let finer =
        (0..24).filter(|it| kind(&format!("blk.{it}.attn_v.weight"), 256) == Some(GGML_TYPE_Q6_K));
    assert_eq!(finer.collect::<Vec<_>>(), [0, 1, 2, 5, 8, 11, 14, 17, 20, 21, 22, 23]);
    assert_eq!(
        [256, 96, 7].map(|it| kind("blk.0.attn_q.weight", it)),
        [Some(GGML_TYPE_Q4_K), Some(GGML_TYPE_Q5_0), None]
    );
    assert_eq!(
        [256, 96].map(|it| kind("output.weight", it)),
        [GGML_TYPE_Q6_K, GGML_TYPE_Q8_0].map(Some)
    );
}
