//! Turns a Llama or SmolLM3 checkpoint in safetensors into a quantised GGUF file. One that
//! sees gets a projector beside it.

mod config;
mod projector;
mod tensors;
mod tokenizer;

use std::ffi::CString;
use std::fs::{self, File};
use std::io::BufWriter;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use llama_cpp_sys_2 as sys;
use memmap2::Mmap;
use serde::de::DeserializeOwned;
use smidge_hub::{require_disk, unwritable};
use smidge_protocol::{Activity, Events, Problem};

use crate::gguf;
pub(crate) use config::Config;

/// Each type's name, its number in llama.cpp, and about how many bits it takes a weight.
const QUANTISATIONS: [(&str, sys::llama_ftype, f64); 5] = [
    ("Q4_K_M", sys::LLAMA_FTYPE_MOSTLY_Q4_K_M, 4.95),
    ("Q4_0", sys::LLAMA_FTYPE_MOSTLY_Q4_0, 4.65),
    ("Q5_K_M", sys::LLAMA_FTYPE_MOSTLY_Q5_K_M, 5.75),
    ("Q6_K", sys::LLAMA_FTYPE_MOSTLY_Q6_K, 6.6),
    ("Q8_0", sys::LLAMA_FTYPE_MOSTLY_Q8_0, 8.6),
];

#[derive(Debug, Clone, Copy)]
pub(crate) struct Quantisation {
    kind: sys::llama_ftype,
    bits: f64,
}

impl Quantisation {
    pub(crate) fn named(name: &str) -> Result<Self, Problem> {
        let found = QUANTISATIONS.iter().find(|(known, ..)| known.eq_ignore_ascii_case(name));
        found.map(|&(_, kind, bits)| Self { kind, bits }).ok_or_else(|| {
            let known = QUANTISATIONS.map(|(name, ..)| name).join(", ");
            Problem::usage(
                format!("smidge cannot quantise to {name}"),
                format!("use one of {known}"),
            )
        })
    }
}

/// Converts the checkpoint in the folder `source`. `target` appears only once it is whole.
pub(crate) async fn import(
    source: &Path,
    target: &Path,
    quantisation: Quantisation,
    events: &Events,
) -> Result<(), Problem> {
    let folder = target.parent().unwrap_or(Path::new("."));
    let name = target.file_stem().unwrap_or_default().to_string_lossy();
    let weights = weight_files(source)?;
    let source_bytes: u64 = weights.iter().flat_map(fs::metadata).map(|file| file.len()).sum();
    let target_bytes = (source_bytes as f64 * quantisation.bits / 16.0) as u64;

    // Under fixed names, so that a killed import's files are reused and not left to pile up.
    let [unquantised, partial] =
        ["unquantised", "partial"].map(|end| Scratch(target.with_extension(end)));
    drop(fs::remove_file(&unquantised.0));
    require_disk(folder, source_bytes + target_bytes, &format!("converting {name}"))?;
    let mut work = tokio::task::spawn_blocking({
        let (source, unquantised, partial) =
            (source.to_owned(), unquantised.0.clone(), partial.0.clone());
        let projector = projector_of(target);
        move || {
            write_unquantised(&source, &weights, &unquantised, &projector)?;
            quantise(&unquantised, &partial, quantisation)
        }
    });
    loop {
        let written = partial.0.metadata().map_or(0, |file| file.len());
        events.progress(Activity::Converting, &name, written.min(target_bytes), target_bytes);
        if let Ok(finished) = tokio::time::timeout(Duration::from_millis(500), &mut work).await {
            finished.map_err(|panic| unsupported(source, panic))??;
            let synced = File::open(&partial.0).and_then(|file| file.sync_all());
            return synced
                .and_then(|()| fs::rename(&partial.0, target))
                .map_err(|error| unwritable(target, error));
        }
    }
}

/// A file that is removed when the import ends, however it ends.
struct Scratch(PathBuf);

impl Drop for Scratch {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.0));
    }
}

fn weight_files(source: &Path) -> Result<Vec<PathBuf>, Problem> {
    let entries = fs::read_dir(source).map_err(|error| unsupported(source, error))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| {
        file.file_name().is_some_and(|name| is_weight_file(&name.to_string_lossy()))
    });
    files.sort();
    if files.is_empty() {
        Err(unsupported(source, "it has no model.safetensors"))
    } else {
        Ok(files)
    }
}

pub(crate) fn is_weight_file(name: &str) -> bool {
    name.starts_with("model") && name.ends_with(".safetensors")
}

fn write_unquantised(
    source: &Path,
    weights: &[PathBuf],
    target: &Path,
    projector: &Path,
) -> Result<(), Problem> {
    let config = Config::read(source)?;
    let mut metadata = config.metadata();
    metadata.extend(tokenizer::metadata(source, config.vocab_size)?);

    let map = |path: &PathBuf| {
        // SAFETY: a checkpoint's files are not written to while they are imported.
        File::open(path)
            .and_then(|file| unsafe { Mmap::map(&file) })
            .map_err(|error| unsupported(path, error))
    };
    let maps = weights.iter().map(map).collect::<Result<Vec<_>, _>>()?;
    let (mut all, mut visual) = (Vec::from_iter(config.rope_factors()), Vec::new());
    for (path, bytes) in weights.iter().zip(&maps) {
        all.extend(tensors::convert(bytes, &config).map_err(|cause| unsupported(path, cause))?);
        visual.extend(projector::convert(bytes).map_err(|cause| unsupported(path, cause))?);
    }
    if config.sees {
        let file = write(projector, &projector::metadata(source, &config)?, &visual)?;
        file.sync_all().map_err(|error| unwritable(projector, error))?;
    }
    write(target, &metadata, &all).map(drop)
}

fn write(
    target: &Path,
    metadata: &[(String, gguf::Value)],
    tensors: &[gguf::Tensor],
) -> Result<File, Problem> {
    let written = File::create(target).and_then(|file| {
        gguf::write(&mut BufWriter::with_capacity(1 << 20, &file), metadata, tensors)?;
        Ok(file)
    });
    written.map_err(|error| unwritable(target, error))
}

/// Where an imported model's projector is. Its name keeps it out of lists of models.
pub(crate) fn projector_of(model: &Path) -> PathBuf {
    model.with_extension("mmproj")
}

fn quantise(source: &Path, target: &Path, quantisation: Quantisation) -> Result<(), Problem> {
    let c_path = |path: &Path| {
        CString::new(path.as_os_str().as_bytes()).map_err(|error| unwritable(path, error))
    };
    let (from, to) = (c_path(source)?, c_path(target)?);
    crate::silence_llama_cpp();
    crate::backend::backend();
    // SAFETY: both paths are C strings that outlive the call, and the parameters are its defaults.
    let status = unsafe {
        let mut parameters = sys::llama_model_quantize_default_params();
        parameters.ftype = quantisation.kind;
        sys::llama_model_quantize(from.as_ptr(), to.as_ptr(), &parameters)
    };
    if status == 0 {
        Ok(())
    } else {
        Err(unwritable(target, "llama.cpp could not quantise the model"))
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, Problem> {
    let bytes = fs::read(path).map_err(|error| unsupported(path, error))?;
    serde_json::from_slice(&bytes).map_err(|error| unsupported(path, error))
}

fn unsupported(path: &Path, cause: impl std::fmt::Display) -> Problem {
    Problem::model(
        format!("cannot import {}: {cause}", path.display()),
        "use a GGUF file of this model; smidge imports whole Llama, SmolLM3 and Idefics3 checkpoints with byte-level tokenizers",
    )
}
