//! Which files of which repository a model's name stands for.

use std::path::PathBuf;

use smidge_protocol::Problem;

use super::{Entry, LocalModel};
use crate::parts::without_part;

const DEFAULT_QUANTISATION: &str = "Q4_K_M";

/// A model in a repository of the hub.
#[derive(Clone)]
pub(super) struct Source {
    pub name: String,
    pub repo: String,
    pub file: Option<String>,
    pub quantisation: String,
    pub entry: Option<&'static Entry>,
}

impl Source {
    pub(super) fn named(name: &str) -> Result<Self, Problem> {
        if let Some(entry) = Entry::all().iter().find(|entry| entry.name.eq_ignore_ascii_case(name))
        {
            return Ok(entry.into());
        }
        let is_name = |part: &str| {
            !part.is_empty()
                && !part.contains("..")
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let rest = name.strip_prefix("hf:").unwrap_or_default();
        let (repo, quantisation) = rest.split_once(':').unwrap_or((rest, DEFAULT_QUANTISATION));
        if !(repo.split_once('/').is_some_and(|(owner, model)| is_name(owner) && is_name(model))
            && is_name(quantisation))
        {
            let catalog: Vec<_> = Entry::all().iter().map(|entry| entry.name.as_str()).collect();
            return Err(Problem::usage(
                format!("there is no model called `{name}`"),
                format!(
                    "use FILE.gguf, hf:OWNER/REPO[:QUANT], PROVIDER:NAME or one of auto, {}",
                    catalog.join(", ")
                ),
            ));
        }
        let quantisation = quantisation.to_uppercase();
        let same = |entry: &&Entry| {
            entry.repo == repo && entry.quantisation.as_ref() == Some(&quantisation)
        };
        let entry = Entry::all().iter().find(same);
        Ok(Self {
            name: format!("hf:{repo}:{quantisation}"),
            repo: repo.into(),
            file: None,
            quantisation,
            entry,
        })
    }

    /// This model, and then the releases that had its name before.
    pub(super) fn releases(&self) -> impl Iterator<Item = Self> {
        let earlier = self.entry.into_iter().flat_map(|entry| &entry.earlier).map(|release| Self {
            repo: release.repo.clone(),
            file: Some(release.file.clone()),
            ..self.clone()
        });
        std::iter::once(self.clone()).chain(earlier)
    }

    /// The GGUF file among `names` that is this model, or all its parts in order.
    pub(super) fn choose<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let matches = |name: &&String| match &self.file {
            Some(file) => *name == file,
            None => {
                let stem = without_part(name).to_uppercase();
                let before =
                    stem.strip_suffix(&self.quantisation).filter(|_| name.ends_with(".gguf"));
                // A projector is the vision half of a model, and no model by itself.
                before.is_some_and(|before| {
                    !before.ends_with(char::is_alphanumeric) && !before.contains("MMPROJ")
                })
            }
        };
        let mut chosen: Vec<_> = names.into_iter().filter(matches).cloned().collect();
        chosen.sort();
        chosen.dedup();
        let first = chosen.first().map(|name| without_part(name).to_owned());
        chosen.retain(|name| Some(without_part(name)) == first.as_deref());
        chosen
    }

    pub(super) fn at(&self, path: PathBuf) -> LocalModel {
        let sampling = self.entry.map(|entry| entry.sampling).unwrap_or_default();
        LocalModel { name: self.name.clone(), path, sampling }
    }
}

impl From<&'static Entry> for Source {
    fn from(entry: &'static Entry) -> Self {
        Self {
            name: entry.name.clone(),
            repo: entry.repo.clone(),
            file: entry.file.clone(),
            quantisation: entry.quantisation.as_deref().unwrap_or(&entry.name).to_owned(),
            entry: Some(entry),
        }
    }
}
