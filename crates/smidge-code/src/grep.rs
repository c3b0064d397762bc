//! Searches and lists files.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use globset::{GlobBuilder, GlobSet};
use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use ignore::types::TypesBuilder;
use ignore::{DirEntry, WalkBuilder, WalkState};
use smidge_workspace::secrets::is_secret;
use smidge_workspace::{MAX_FILE_BYTES, Workspace, edit};

/// The most of one line that a hit shows.
const LINE_BYTES: usize = 200;
/// How much of a cut line comes before the match.
const LEAD_BYTES: usize = 60;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} does not exist; check the path against a listing of its folder")]
    Missing(PathBuf),
    #[error("{0} holds secrets and is never searched; search for the code that reads it")]
    Secret(PathBuf),
    #[error("{path}: {source}; check the path and its permissions")]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("the pattern cannot be used ({0}); search for a short part of one line")]
    Pattern(#[from] grep_regex::Error),
    #[error("{0}; use a glob such as *.py or src/**/*.rs")]
    Glob(#[from] globset::Error),
    #[error("{0}; use a type such as py or rust, or a glob")]
    FileType(#[from] ignore::Error),
}

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Only the files that match it, or with a leading `!` only the others.
    pub glob: Option<String>,
    /// As ripgrep names it.
    pub file_type: Option<String>,
    pub ignore_case: bool,
    /// Lines of context.
    pub before: usize,
    pub after: usize,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Hits {
    /// The first hits by path and line.
    pub hits: Vec<Hit>,
    /// How many there are in all.
    pub total: usize,
    /// How many each file has.
    pub files: BTreeMap<PathBuf, usize>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hit {
    pub path: PathBuf,
    pub line: u64,
    /// The line, cut around the match if it is long.
    pub text: String,
    /// It only stands near a match.
    pub is_context: bool,
}

/// The lines under the resolved `start` that match `pattern`: a regex, or else plain text.
pub fn search(
    workspace: &Workspace,
    pattern: &str,
    start: &Path,
    max_hits: usize,
) -> Result<Hits, Error> {
    search_with(workspace, pattern, start, max_hits, &Options::default())
}

pub fn search_with(
    workspace: &Workspace,
    pattern: &str,
    start: &Path,
    max_hits: usize,
    options: &Options,
) -> Result<Hits, Error> {
    // A walk leaves out the secret files that it meets, but not the one that it starts from.
    let absolute = workspace.root().join(start);
    if is_secret(&absolute) && absolute.is_file() {
        return Err(Error::Secret(start.to_owned()));
    }
    let mut builder = RegexMatcherBuilder::new();
    builder.multi_line(true).crlf(true).case_insensitive(options.ignore_case);
    let matcher = builder.build(pattern).or_else(|_| builder.fixed_strings(true).build(pattern))?;
    let glob = options.glob.as_deref().filter(|glob| !glob.is_empty());
    let excludes = glob.is_some_and(|glob| glob.starts_with('!'));
    let glob = glob.map(|glob| at_any_depth(glob.trim_start_matches('!'))).transpose()?;
    let mut walk = walk(workspace, start)?;
    if let Some(name) = options.file_type.as_deref().filter(|name| !name.is_empty()) {
        walk.types(TypesBuilder::new().add_defaults().select(name).build()?);
    }
    let first = Mutex::new((BTreeSet::new(), BTreeMap::new()));
    visit_files(workspace, walk, || {
        let (matcher, first, glob) = (matcher.clone(), &first, &glob);
        let mut searcher = SearcherBuilder::new()
            .before_context(options.before)
            .after_context(options.after)
            .line_terminator(LineTerminator::crlf())
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_FILE_BYTES as usize))
            .build();
        move |entry: &DirEntry, path: &Path| {
            if glob.as_ref().is_some_and(|glob| glob.is_match(path) == excludes) {
                return;
            }
            let mut file = FileHits { matcher: &matcher, path, max_hits, found: Hits::default() };
            // A file that has gone or cannot be read has no hits, and must not hide the others.
            let is_plain = pattern.is_ascii() && !edit::is_notebook(path);
            if is_plain {
                drop(searcher.search_path(&matcher, entry.path(), &mut file));
            }
            let is_garbled =
                file.found.hits.iter().any(|hit| hit.text.contains(char::REPLACEMENT_CHARACTER));
            if (is_garbled || !is_plain)
                && let Ok(bytes) = workspace.read(path)
            {
                file.found = Hits::default();
                drop(searcher.search_slice(
                    &matcher,
                    workspace.shown(path, &bytes).as_bytes(),
                    &mut file,
                ));
            }
            if file.found.total > 0 {
                let (hits, files) = &mut *first.lock().unwrap_or_else(PoisonError::into_inner);
                files.insert(path.to_owned(), file.found.total);
                hits.extend(file.found.hits);
                while hits.len() > max_hits {
                    hits.pop_last();
                }
            }
        }
    });
    let (hits, files) = first.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(Hits { hits: hits.into_iter().collect(), total: files.values().sum(), files })
}

/// The entries of the resolved `start`, folders with a closing `/`. With a `glob`, the files at
/// any depth whose path ends in a match.
pub fn list(workspace: &Workspace, start: &Path, glob: Option<&str>) -> Result<Vec<String>, Error> {
    let glob = glob.map(at_any_depth).transpose()?;
    let entries = walk(workspace, start)?.max_depth(glob.is_none().then_some(1)).build();
    let mut paths: Vec<String> = entries
        .flatten()
        .filter_map(|entry| {
            let path = entry.path().strip_prefix(workspace.root()).ok()?;
            if entry.file_type()?.is_dir() {
                (glob.is_none() && entry.depth() > 0).then(|| format!("{}/", path.display()))
            } else {
                let wanted = glob.as_ref().is_none_or(|glob| glob.is_match(path));
                wanted.then(|| path.display().to_string())
            }
        })
        .collect();
    paths.sort_unstable();
    Ok(paths)
}

/// What ignore files keep out of a walk from the resolved `start`, the shallowest first.
pub fn ignored(workspace: &Workspace, start: &Path) -> Vec<String> {
    let walked: BTreeMap<_, _> = (workspace.walk(start).build().flatten())
        .map(|entry| (entry.path().to_owned(), entry.file_type().is_some_and(|it| it.is_dir())))
        .collect();
    let folders = walked.iter().filter(|(_, is_folder)| **is_folder);
    let entries = folders.flat_map(|(folder, _)| folder.read_dir().into_iter().flatten().flatten());
    let mut paths: Vec<_> = (entries.map(|entry| entry.path()))
        .filter(|path| !walked.contains_key(path) && !is_secret(path))
        .filter(|path| !path.ends_with(".git") && !path.ends_with("__pycache__"))
        .collect();
    paths.sort_by_cached_key(|path| (path.iter().count(), path.clone()));
    paths
        .iter()
        .flat_map(|path| path.strip_prefix(workspace.root()))
        .map(|path| path.display().to_string())
        .collect()
}

/// Brackets also stand for themselves, as in the route folder `[id]`.
fn at_any_depth(glob: &str) -> Result<GlobSet, Error> {
    let glob = format!("**/{}", glob.trim_start_matches("./").trim_start_matches('/'));
    let build = |glob: &str| GlobBuilder::new(glob).literal_separator(true).build();
    let literal = build(&glob.replace('[', "[[]"))?;
    Ok(GlobSet::new(build(&glob).into_iter().chain([literal]))?)
}

/// Calls one visitor per thread with each regular file and its path in the workspace.
fn visit_files<V: FnMut(&DirEntry, &Path) + Send>(
    workspace: &Workspace,
    walk: WalkBuilder,
    visitor: impl Fn() -> V,
) {
    walk.build_parallel().run(|| {
        let mut visit = visitor();
        Box::new(move |entry| {
            if let Ok(entry) = entry
                && entry.file_type().is_some_and(|kind| kind.is_file())
                && let Ok(path) = entry.path().strip_prefix(workspace.root())
            {
                visit(&entry, path);
            }
            WalkState::Continue
        })
    });
}

/// A walk from `start`, or the reason why it would come back empty.
fn walk(workspace: &Workspace, start: &Path) -> Result<WalkBuilder, Error> {
    match rustix::fs::access(workspace.root().join(start), rustix::fs::Access::READ_OK) {
        Ok(()) => Ok(workspace.walk(start)),
        Err(rustix::io::Errno::NOENT) => Err(Error::Missing(start.to_owned())),
        Err(errno) => Err(Error::Unreadable { path: start.to_owned(), source: errno.into() }),
    }
}

struct FileHits<'a> {
    matcher: &'a RegexMatcher,
    path: &'a Path,
    max_hits: usize,
    found: Hits,
}

impl FileHits<'_> {
    fn add(&mut self, line: Option<u64>, bytes: &[u8], is_context: bool) {
        self.found.total += 1;
        if self.found.hits.len() < self.max_hits {
            self.found.hits.push(Hit {
                path: self.path.to_owned(),
                line: line.unwrap_or_default(),
                text: excerpt(self.matcher, bytes),
                is_context,
            });
        }
    }
}

impl Sink for FileHits<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        self.add(line.line_number(), line.bytes(), false);
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext<'_>) -> io::Result<bool> {
        self.add(line.line_number(), line.bytes(), true);
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _offset: u64) -> io::Result<bool> {
        self.found = Hits::default();
        Ok(false)
    }
}

fn excerpt(matcher: &RegexMatcher, line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line);
    let line = line.trim_end_matches(['\r', '\n']);
    if line.len() <= LINE_BYTES {
        return line.to_owned();
    }
    let at = matcher.find(line.as_bytes()).ok().flatten().map_or(0, |found| found.start());
    let start = line.floor_char_boundary(at.saturating_sub(LEAD_BYTES));
    let end = line.floor_char_boundary(start + LINE_BYTES);
    let mark = |cut| if cut { "…" } else { "" };
    format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len()))
}
