//! Turns a Llama or SmolLM3 checkpoint in safetensors into a quantised GGUF file. One that
//! sees gets a projector beside it.

mod config;
mod projector;
mod quantise;
mod tensors;
mod tokenizer;

use std::fs::{self, File};
use std::io::BufWriter;

use std::path::{Path, PathBuf};
use std::time::Duration;

use memmap2::Mmap;
use serde::de::DeserializeOwned;
use smidge_hub::{require_disk, unwritable};
use smidge_protocol::{Activity, Events, Problem};

use crate::gguf;
pub(crate) use config::Config;
pub(crate) use quantise::Quantisation;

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

    // Under a fixed name, so that a killed import's file is reused and not left to pile up.
    let partial = Scratch(target.with_extension("partial"));
    require_disk(folder, target_bytes, &format!("converting {name}"))?;
    let mut work = tokio::task::spawn_blocking({
        let (source, partial, projector) =
            (source.to_owned(), partial.0.clone(), projector_of(target));
        move || convert(&source, &weights, quantisation, &partial, &projector)
    });
    loop {
        let written = partial.0.metadata().map_or(0, |file| file.len());
        events.progress(Activity::Converting, &name, written.min(target_bytes), target_bytes);
        if let Ok(finished) = tokio::time::timeout(Duration::from_millis(500), &mut work).await {
            finished.map_err(|panic| unsupported(source, panic))??;
            return fs::rename(&partial.0, target).map_err(|error| unwritable(target, error));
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

fn convert(
    source: &Path,
    weights: &[PathBuf],
    quantisation: Quantisation,
    target: &Path,
    projector: &Path,
) -> Result<(), Problem> {
    let config = Config::read(source)?;
    let mut metadata = config.metadata();
    metadata.extend(tokenizer::metadata(source, config.vocab_size)?);
    metadata.extend(quantisation.metadata());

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
        write(projector, &projector::metadata(source, &config)?, &visual)?;
    }
    write(target, &metadata, &quantisation.plan(all))
}

fn write(
    target: &Path,
    metadata: &[(String, gguf::Value)],
    tensors: &[impl gguf::Stored],
) -> Result<(), Problem> {
    let written = File::create(target).and_then(|file| {
        gguf::write(&mut BufWriter::with_capacity(1 << 20, &file), metadata, tensors)?;
        file.sync_all()
    });
    written.map_err(|error| unwritable(target, error))
}

/// Where an imported model's projector is. Its name keeps it out of lists of models.
pub(crate) fn projector_of(model: &Path) -> PathBuf {
    model.with_extension("mmproj")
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
