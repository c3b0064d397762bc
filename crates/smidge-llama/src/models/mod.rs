//! From a model's name to a GGUF file on disk.

mod catalog;
mod projector;
mod source;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use smidge_hub::{Failure, Hub, remove_one, take_turn};
use smidge_protocol::{Events, Problem};

use crate::import::{self, Quantisation};
use crate::{Sampling, machine, parts};
pub use catalog::Entry;
use catalog::Preference;
pub use projector::Projector;
use source::Source;

/// What an import reads, beside the weights.
const CHECKPOINT_FILES: [&str; 5] = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.jinja",
    "preprocessor_config.json",
];

#[derive(Debug, Clone, PartialEq)]
pub struct LocalModel {
    pub name: String,
    pub path: PathBuf,
    pub sampling: Sampling,
}

impl LocalModel {
    /// Its size on disk, with all its parts.
    pub fn bytes(&self) -> u64 {
        parts::of(&self.path).iter().flat_map(|part| part.metadata()).map(|file| file.len()).sum()
    }
}

/// The models on this machine: downloads in the hub's cache, and imports in `imports`.
#[derive(Debug, Clone)]
pub struct Store {
    pub imports: PathBuf,
    pub hub: Hub,
}

impl Store {
    /// Downloads go to the cache that other programs share, unless it `keeps_to_itself`.
    pub fn in_cache(cache: &Path, keeps_to_itself: bool) -> Self {
        let hub = Hub::from_environment(keeps_to_itself.then(|| cache.join("hub")));
        Self { imports: cache.join("models"), hub }
    }

    /// The file for `auto`, a catalog name, `hf:OWNER/REPO[:QUANT]` or a path, downloaded if need be.
    pub async fn obtain(&self, name: &str, events: &Events) -> Result<LocalModel, Problem> {
        let model = match self.find(name)? {
            Some(model) => model,
            None if name.eq_ignore_ascii_case("auto") => self.pull_best(events).await?,
            None => self.pull(&Source::named(name)?, events).await?,
        };
        if Entry::all()
            .iter()
            .any(|entry| entry.name == model.name && entry.standing == Preference::LastResort)
        {
            events.notice(format!(
                "{} is the last resort; a better model is recommended (see `smidge models`)",
                model.name
            ));
        }
        Ok(model)
    }

    /// As [`Store::obtain`], but `None` where that would need the network.
    pub fn find(&self, name: &str) -> Result<Option<LocalModel>, Problem> {
        if name.eq_ignore_ascii_case("auto") {
            // By total memory, because the model's own worker may be holding the free part.
            let memory = machine::memory().total;
            let mut usable = Entry::automatic().filter(|entry| entry.fits(memory));
            return Ok(usable.find_map(|entry| self.on_disk(&entry.into())));
        }
        let path = Path::new(name);
        if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gguf"))
            || (name.contains('/') && path.is_file())
        {
            return file(path).map(Some);
        }
        Ok(self.on_disk(&Source::named(name)?))
    }

    /// The models on disk that came from the hub and are not in the catalog.
    pub fn others(&self) -> Vec<LocalModel> {
        let named = |path: PathBuf| {
            let stem = path.file_name()?.to_str()?.strip_suffix(".gguf")?;
            let (repo, quantisation) = stem.rsplit_once("--")?;
            let source =
                Source::named(&format!("hf:{}:{quantisation}", repo.replacen("--", "/", 1)))
                    .ok()?;
            self.on_disk(&source).filter(|_| source.entry.is_none())
        };
        fs::read_dir(&self.imports)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| named(entry.path()))
            .collect()
    }

    /// Deletes a downloaded or imported model and returns the bytes that freed.
    pub fn remove(&self, name: &str) -> Result<u64, Problem> {
        let source = Source::named(name)?;
        if self.on_disk(&source).is_none() {
            return Err(Problem::usage(format!("{name} is not on disk"), "see `smidge models`"));
        }
        source.releases().map(|release| self.remove_release(&release)).sum()
    }

    fn remove_release(&self, source: &Source) -> Result<u64, Problem> {
        let cached = self.hub.cached(&source.repo);
        let parts = source.choose(cached.iter().map(|(name, _)| name));
        // All quantisations of a model share its projector.
        let is_last =
            !cached.iter().any(|(name, _)| projector::is_model(name) && !parts.contains(name));
        let downloads = cached
            .iter()
            .filter(|(name, _)| parts.contains(name) || is_last && projector::is_projector(name))
            .map(|(_, path)| self.hub.remove(&source.repo, path));
        let own = self.own_path(source);
        downloads.chain([remove_one(&import::projector_of(&own)), remove_one(&own)]).sum()
    }

    fn on_disk(&self, source: &Source) -> Option<LocalModel> {
        source.releases().find_map(|release| self.path_of(&release)).map(|path| source.at(path))
    }

    fn path_of(&self, source: &Source) -> Option<PathBuf> {
        let cached = self.hub.cached(&source.repo);
        let chosen = source.choose(cached.iter().map(|(name, _)| name));
        let downloaded = cached
            .into_iter()
            .find(|(name, _)| chosen.first() == Some(name) && parts::is_whole(&chosen));
        downloaded.map(|(_, path)| path).or(Some(self.own_path(source)).filter(|it| it.is_file()))
    }

    /// Where an import is written. For a download it is a link, by which `others` finds it.
    fn own_path(&self, source: &Source) -> PathBuf {
        self.imports.join(format!(
            "{}--{}.gguf",
            source.repo.replace('/', "--"),
            source.quantisation
        ))
    }

    async fn pull_best(&self, events: &Events) -> Result<LocalModel, Problem> {
        let free = machine::memory().free;
        let mut problem = Problem::model(
            format!("no model in the catalog fits into the {} of free memory", ByteSize(free)),
            "close other programs, or use a server with --model openai:NAME --base-url URL",
        );
        for entry in Entry::suited_to(free, machine::threads()) {
            match self.pull(&entry.into(), events).await {
                Err(Failure::Refused(refusal)) => {
                    events.notice(format!("{}; trying the next model", refusal.cause));
                    problem = refusal;
                }
                other => return Ok(other?),
            }
        }
        Err(problem)
    }

    async fn pull(&self, source: &Source, events: &Events) -> Result<LocalModel, Failure> {
        let _one_at_a_time = take_turn(&self.imports, events).await?;
        if let Some(model) = self.on_disk(source) {
            return Ok(model);
        }
        let listed = match &source.file {
            Some(file) => vec![file.clone()],
            None => self.hub.list(&source.repo, events).await?,
        };
        let own_path = self.own_path(source);
        let mut paths = Vec::new();
        for part in source.choose(&listed) {
            paths.push(self.hub.fetch(&source.repo, &part, events).await?);
        }
        let Some(first) = paths.into_iter().next() else {
            self.import(source, &listed, &own_path, events).await?;
            return Ok(source.at(own_path));
        };
        drop(std::os::unix::fs::symlink(&first, own_path));
        Ok(source.at(first))
    }

    async fn import(
        &self,
        source: &Source,
        listed: &[String],
        target: &Path,
        events: &Events,
    ) -> Result<(), Failure> {
        let weights: Vec<_> = listed.iter().filter(|name| import::is_weight_file(name)).collect();
        if weights.is_empty() {
            return Err(Problem::model(
                format!(
                    "{} has neither a {} GGUF file nor safetensors",
                    source.repo, source.quantisation
                ),
                "name one of its files' types, as in hf:OWNER/REPO:Q8_0",
            )
            .into());
        }
        let quantisation = Quantisation::named(&source.quantisation)?;
        let mut checkpoint = PathBuf::new();
        for name in listed.iter().filter(|name| CHECKPOINT_FILES.contains(&name.as_str())) {
            checkpoint = self.hub.fetch(&source.repo, name, events).await?;
            checkpoint.pop();
        }
        // Refuse another architecture before fetching its weights.
        import::Config::read(&checkpoint)?;
        let had_already = self.hub.cached(&source.repo);
        let mut fetched = Vec::new();
        for name in weights {
            fetched.push(self.hub.fetch(&source.repo, name, events).await?);
        }
        import::import(&checkpoint, target, quantisation, events).await?;
        // The originals are three times the size, and only ours to delete if we fetched them.
        for path in fetched.iter().filter(|path| !had_already.iter().any(|(_, had)| had == *path)) {
            self.hub.remove(&source.repo, path)?;
        }
        Ok(())
    }
}

/// A file of the user's own, with the catalog's sampling if it has the name of an entry's file.
fn file(path: &Path) -> Result<LocalModel, Problem> {
    let absolute = File::open(path).and_then(|_| std::path::absolute(path)).map_err(|error| {
        Problem::model(
            format!("cannot open {}: {error}", path.display()),
            "check the path, or see `smidge models`",
        )
    })?;
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let entry = Entry::all().iter().find(|entry| entry.has_file(&file_name));
    let sampling = entry.map(|entry| entry.sampling).unwrap_or_default();
    Ok(LocalModel { name: file_name.into_owned(), path: absolute, sampling })
}
