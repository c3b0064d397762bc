//! The steps of a change: the files that the request orders changed, then the users of what it alters.

use std::path::{Path, PathBuf};

use smidge_code::index::Found;
use smidge_code::{
    Definition, Kind, Language, Lookup, Mention, is_test_path, lookup, source_paths,
};
use smidge_protocol::{Location, Problem};

use smidge_workspace::edit;

use crate::passage::phrase_line;
use crate::piece::Piece;
use crate::words::{paths_in, words};
use crate::{Guide, QUESTIONS, Shape};

const SHORT_NAME_BYTES: usize = 6;
const MAX_ROOT_FILES: usize = 60;

pub(crate) enum Step {
    /// A file that the request is about, with its likeliest units.
    Asked(Vec<Piece>),
    /// A line that uses what the request alters. Earlier steps may move it, so it goes by its text.
    Use { place: Location, text: String },
}

impl Step {
    pub(crate) fn location(&self) -> Location {
        match self {
            Self::Asked(pieces) => pieces[0].location(),
            Self::Use { place, .. } => place.clone(),
        }
    }
}

impl Guide<'_> {
    /// The places that a change would take in, in order. It changes nothing and runs no command.
    /// The compiler's errors may lead to more places once the work is under way.
    pub async fn plan_change(&self, task: &str) -> Result<Vec<Location>, Problem> {
        Ok(self.route(task).await?.iter().map(Step::location).collect())
    }

    pub(crate) async fn route(&self, task: &str) -> Result<Vec<Step>, Problem> {
        let (toolkit, request) = (self.ticket.toolkit(), self.ticket.request());
        let new = match self.new_file(task).await {
            // What is missing from the root may be a file in a folder, given by its name alone.
            Err(_) if !self.ordered_files(request, None).await?.is_empty() => None,
            new => new?,
        };
        let mut files = self.ordered_files(request, new.as_deref()).await?;
        let found = if new.is_some() && files.is_empty() {
            Vec::new()
        } else {
            toolkit.find(&self.context.query(task), 50).await?
        };
        let altered = self.altered().await;

        let defined = altered.iter().map(|name| name.definitions[0].path.clone());
        let mut first = (new.or_else(|| files.first().cloned()))
            .or_else(|| self.files_named_in(task).into_iter().next())
            .or_else(|| defined.clone().next())
            .or_else(|| {
                self.files_named_in(&self.context.earlier.as_ref()?.reply).into_iter().next()
            });
        if first.is_none() {
            first = self.likely_file(&found).await?;
        }
        files.splice(0..0, first);
        files.extend(defined);

        let mut steps = Vec::new();
        for (at, path) in files.iter().enumerate() {
            if !files[..at].contains(path) && !self.ticket.hides(path) {
                let pieces = self.targets(task, path, &found).await?;
                if pieces.is_empty() {
                    return Ok(Vec::new());
                }
                steps.push(Step::Asked(pieces));
            }
        }
        for name in &altered {
            self.add_users(name, &mut steps);
        }
        Ok(steps)
    }

    /// The file that a request is about, where it gives no path.
    async fn likely_file(&self, found: &[Found]) -> Result<Option<PathBuf>, Problem> {
        let (request, workspace) = (self.ticket.request(), self.ticket.workspace());
        // A short name in small letters, such as `update`, is as likely to be a plain word.
        let is_marked =
            |word: &&str| word.len() > SHORT_NAME_BYTES || word.contains(char::is_uppercase);
        let is_named = |place: &Found| {
            words(request)
                .filter(is_marked)
                .any(|word| place.symbol.split('.').next() == Some(word))
        };
        let is_quoted = |path: &Path| {
            workspace.read(path).is_ok_and(|it| phrase_line(request, &edit::decode(&it)).is_some())
        };
        let is_aside = |path| is_test_path(path) && !request.to_lowercase().contains("test");
        let best =
            found.iter().min_by_key(|it| (is_aside(&it.path), !is_quoted(&it.path), !is_named(it)));
        if !best.is_some_and(|it| is_named(it) || is_quoted(&it.path)) {
            // No search for words leads from "ignore the logs" to `.gitignore`.
            let entries = workspace.walk(Path::new("")).max_depth(Some(1)).build().flatten();
            let files =
                entries.filter(|it| it.path().is_file() && Language::of(it.path()).is_none());
            let names: Vec<_> =
                files.map(|it| it.file_name().to_string_lossy().into_owned()).collect();
            let names =
                names.iter().filter(|it| !self.ticket.hides(it.as_ref()) && !self.is_binary(it));
            let choices: Vec<_> = [("code", None)]
                .into_iter()
                .chain(names.map(|it| (&**it, Some(it))))
                .take(MAX_ROOT_FILES)
                .collect();
            if choices.len() > 1
                && let Some(name) =
                    self.ticket.choose(&QUESTIONS["root_file"], &choices).await?.flatten()
            {
                return Ok(Some(name.into()));
            }
        }
        Ok(best.map(|it| it.path.clone()))
    }

    /// What the request renames, or wants changed together with its callers, if the name is defined
    /// only once: uses go by name, and those of a namesake must be left alone.
    async fn altered(&self) -> Vec<Lookup> {
        let names: Vec<String> = match &self.context.shape {
            Shape::WithCallers(name) => vec![name.clone()],
            shape => shape.renames().iter().map(|(old, _)| old.to_string()).collect(),
        };
        let look = move |workspace: &_| names.iter().map(|name| lookup(workspace, name)).collect();
        let mut found: Vec<Lookup> = self.ticket.toolkit().blocking(look).await;
        found.retain(|Lookup { definitions, references, .. }| {
            let Some(first) = definitions.first() else { return false };
            // A Swift type's extensions are parts of it.
            let is_part = |it: &Definition| it.signature.split(' ').any(|word| word == "extension");
            let is_one = definitions.iter().filter(|it| !is_part(it)).count() <= 1;
            if !is_one && !references.is_empty() {
                let name = first.symbol.short_name();
                self.ticket.events().notice(format!(
                    "`{name}` has several definitions, so its uses are left as they are"
                ));
            }
            is_one
        });
        found
    }

    fn add_users(&self, name: &Lookup, steps: &mut Vec<Step>) {
        let (definition, is_rename) =
            (&name.definitions[0], !self.context.shape.renames().is_empty());
        for uses in name.references.chunk_by(|a, b| a.path == b.path) {
            let path = &uses[0].path;
            // Elsewhere it may be a local variable of the same name.
            let is_linked = *path == definition.path
                || definition.symbol.kind == Kind::Class
                || uses.iter().any(|it| it.is_call || it.within.is_none());
            let comment = |path| Language::of(path).map(|language| language.line_comment);
            if !is_linked || self.ticket.hides(path) || comment(path) != comment(&definition.path) {
                continue;
            }
            let Ok(source) = self.ticket.workspace().read(path) else { continue };
            for mention in uses.iter().filter(|it| is_rename || it.is_call) {
                add_use(mention, &source, steps);
            }
        }
        let by_word = name.in_strings.iter().chain(&name.unparsed);
        for mention in by_word.filter(|it| is_rename && !self.ticket.hides(&it.path)) {
            if edit::is_notebook(&mention.path) {
                self.ticket.events().notice(format!(
                    "the rename leaves out {}: {}",
                    mention.path.display(),
                    mention.text
                ));
            } else if let Ok(source) = self.ticket.workspace().read(&mention.path) {
                add_use(mention, &source, steps);
            }
        }
    }

    /// The files that `request` orders changed, as against those that it only speaks of.
    async fn ordered_files(
        &self,
        request: &str,
        new: Option<&Path>,
    ) -> Result<Vec<PathBuf>, Problem> {
        let workspace = self.ticket.workspace();
        let mut files = Vec::new();
        let is_path = |word: &str| {
            Language::of(Path::new(word)).is_some()
                || workspace.root().join(word).is_file() && !self.is_binary(word)
        };
        let mut named: Vec<_> = paths_in(request).filter(|word| is_path(word)).collect();
        if named.len()
            + usize::from(new.is_some_and(|new| !named.iter().any(|it| new.ends_with(it))))
            > 1
        {
            let ordered = self.ticket.reading(&QUESTIONS["files"]).await?;
            named.retain(|word| paths_in(&ordered).any(|it| it == *word));
        }
        for word in named {
            let is_source = Language::of(Path::new(word)).is_some();
            match workspace.resolve(word) {
                Ok(path) if workspace.root().join(&path).is_file() => files.push(path),

                Ok(name) if is_source => {
                    let mut paths = self.ticket.toolkit().blocking(source_paths).await;
                    paths.retain(|path| path.ends_with(&name));
                    files.extend(paths.pop().filter(|_| paths.is_empty()));
                }
                Err(error) if is_source && workspace.root().join(word).is_file() => {
                    return Err(Problem::task(
                        error,
                        "name a folder that holds all of the files with -C",
                    ));
                }
                _ => {}
            }
        }
        Ok(files)
    }
}

fn add_use(mention: &Mention, source: &[u8], steps: &mut Vec<Step>) {
    let place = Piece::around(&mention.path, source.to_owned(), mention.line)[0].location();
    if steps.iter().all(|step| step.location() != place) {
        steps.push(Step::Use { place, text: mention.text.clone() });
    }
}
