//! Finds a model's projector: the second file, often called `mmproj`, through which it sees.

use std::path::{Path, PathBuf};

use regex::regex;
use smidge_protocol::{Events, Problem};

use super::source::Source;
use super::{LocalModel, Store};
use crate::import;
use crate::parts::without_part;

pub enum Projector {
    At(PathBuf),
    /// The one that belongs to `model`: beside its file, or in its repository.
    Of {
        model: LocalModel,
        store: Store,
        events: Events,
    },
}

impl Projector {
    /// Its file, downloaded if need be. `None` if the model has none.
    pub async fn obtain(&self) -> Result<Option<PathBuf>, Problem> {
        let (model, store, events) = match self {
            Self::At(path) => return Ok(Some(super::file(path)?.path)),
            Self::Of { model, store, events } => (model, store, events),
        };
        let imported = Some(import::projector_of(&model.path)).filter(|path| path.is_file());
        let Ok(source) = Source::named(&model.name) else {
            return Ok(imported.or_else(|| beside(&model.path)));
        };
        if model.path == store.own_path(&source) {
            return Ok(imported);
        }
        let cached = store.hub.cached(&source.repo);
        if let Some(name) = choose(&model.path, cached.iter().map(|(name, _)| name), true) {
            return Ok(cached.iter().find(|(it, _)| it == name).map(|(_, path)| path.clone()));
        }
        let _one_at_a_time = smidge_hub::take_turn(&store.imports, events).await?;
        match choose(&model.path, &store.hub.list(&source.repo, events).await?, true) {
            Some(name) => Ok(Some(store.hub.fetch(&source.repo, name, events).await?)),
            None => Ok(None),
        }
    }
}

pub(super) fn is_projector(name: &str) -> bool {
    is_gguf(name) && name.to_lowercase().contains("mmproj")
}

pub(super) fn is_model(name: &str) -> bool {
    is_gguf(name) && !is_projector(name)
}

fn is_gguf(name: &str) -> bool {
    name.to_lowercase().ends_with(".gguf")
}

fn beside(model: &Path) -> Option<PathBuf> {
    let files = std::fs::read_dir(model.parent()?).ok()?.flatten();
    let names: Vec<_> = files.filter_map(|file| file.file_name().into_string().ok()).collect();
    let is_alone =
        names.iter().filter(|name| is_model(name)).all(|name| family(name) == family(model));
    choose(model, &names, is_alone).map(|name| model.with_file_name(name))
}

/// Another model's projector may load and then make this one talk nonsense. So its name must be the
/// model's, or name no model where this one `is_alone`.
fn choose<'n>(
    model: &Path,
    names: impl IntoIterator<Item = &'n String>,
    is_alone: bool,
) -> Option<&'n String> {
    let fits = |name: &&String| {
        is_projector(name) && (family(name) == family(model) || is_alone && family(name).is_empty())
    };
    // F16 is fast on every CPU, and loses nothing that matters.
    let rank = |name: &&'n String| {
        let lowercase = name.to_lowercase();
        (family(name).is_empty(), !lowercase.replace("bf16", "").contains("f16"), *name)
    };
    names.into_iter().filter(fits).min_by_key(rank)
}

/// The words of a file's name that say what model it is.
fn family(path: impl AsRef<Path>) -> Vec<String> {
    let name = path.as_ref().file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words = without_part(&name).split(['-', '_', '.', ' ']);
    // A quantisation or number type ends them.
    let precision = regex!(r"^([it]?q[0-9]+|b?fp?(16|32)|mxfp[0-9]|ud)$");
    let words = words.take_while(|word| !precision.is_match(word));
    words.filter(|word| !["", "mmproj", "model"].contains(word)).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    fn found(files: &[&str]) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        files.iter().for_each(|name| std::fs::write(folder.path().join(name), "").unwrap());
        let path = super::beside(&folder.path().join(files[0]))?;
        path.file_name()?.to_str().map(String::from)
    }

    #[test]
    fn the_models_own_projector_is_found_beside_it() {
        for files in [
            &["Owl-3.5-4B-Q4_K_M.gguf", "mmproj-F16.gguf", "mmproj-BF16.gguf", "mmproj-F32.gguf"][..],
            &["owl-4b-UD-Q4_K_XL.gguf", "mmproj-model-f16.gguf", "owl-4b-Q8_0.gguf"],
            &["Owl-4B-IQ4_XS.gguf", "mmproj-owl-4b-Q8_0.gguf", "mmproj-f16.gguf", "Elk-Q8_0.gguf"],
            &["Owl-4B-00001-of-00002.gguf", "Owl-4B.mmproj-f16.GGUF", "mmproj-Owl-9B-f16.gguf"],
        ] {
            assert_eq!(found(files).as_deref(), Some(files[1]));
        }
    }

    #[test]
    fn a_projector_that_may_be_another_models_is_left() {
        assert_eq!(found(&["Owl-4B-Q8_0.gguf", "mmproj-Owl-9B-f16.gguf"]), None);
        assert_eq!(found(&["Owl-4B-Q8_0.gguf", "mmproj-F16.gguf", "Elk-Q8_0.gguf"]), None);
    }
}
