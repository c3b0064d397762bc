//! The `code` toolset: ranked search, symbols and the syntax check.

use std::path::Path;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use smidge_code::index::{Found, Index, Passage, Vectors};
use smidge_code::{Language, MAX_SOURCE_BYTES, check_syntax, lookup};
use smidge_protocol::{Activity, Location, Problem};
use smidge_workspace::{Change, edit};

use crate::clip::listing;
use crate::{
    Action, Effect, Intent, Registry, Ticket, Tool, ToolError, Toolkit, Toolset, Workbench,
};

pub const CODE_TOOLSET: &str = "code";
const FOUND_BY_TOOL: usize = 8;
/// Each search embeds the chunks that lack a vector for this long, the most promising first.
const EMBEDDING_TIME: Duration = Duration::from_secs(5);
const EMBEDDING_BATCH: usize = 32;
const MAX_EMBEDDED_PER_SEARCH: usize = 4096;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_toolset(CODE_TOOLSET, Find);
    registry.add(CODE_TOOLSET, Find);
    registry.add(CODE_TOOLSET, Outline);
    registry.add(CODE_TOOLSET, Symbol);
    registry.add(CODE_TOOLSET, References);
    registry.add(CODE_TOOLSET, Replace);
    registry.add(CODE_TOOLSET, Check);
}

/// Where search gets its vectors from.
#[async_trait]
pub trait Embedder: Send + Sync {
    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Problem>;
}

impl Toolkit {
    /// The best chunks for `query`, with the embedding model's opinion if there is one.
    pub async fn find(&self, query: &str, limit: usize) -> Result<Vec<Found>, Problem> {
        let index = self.index().await?;
        let mut found = match &self.embedder {
            // Which file a passage is from is not known here, so a hidden one could be sent.
            Some(embedder) if !self.hides_files() => {
                self.find_by_meaning(&index, &**embedder, query, limit).await?
            }
            _ => index.find(query, limit),
        };
        found.retain(|found| !self.gate.hides(&found.path));
        Ok(found)
    }

    /// The files and signatures that matter most for `task`, within `tokens`.
    pub async fn map(&self, task: &str, tokens: usize) -> Result<String, Problem> {
        Ok(self.index().await?.map(task, tokens))
    }

    async fn index(&self) -> Result<Index, Problem> {
        self.blocking(Index::open)
            .await
            .map_err(|error| Problem::task(error, "work in a smaller folder with -C"))
    }

    async fn find_by_meaning(
        &self,
        index: &Index,
        embedder: &dyn Embedder,
        query: &str,
        limit: usize,
    ) -> Result<Vec<Found>, Problem> {
        let mut vectors = Vectors::open(&self.workspace, index, &fingerprint(embedder).await?);
        let passages = index.unembedded(&self.workspace, &vectors, query, MAX_EMBEDDED_PER_SEARCH);
        let meaning = self.embed(embedder, "code", passages, &mut vectors, query).await?;
        Ok(index.find_with(query, &vectors, &meaning, limit))
    }

    /// Adds as many of `passages` to `vectors` as time allows, and returns the vector of `query`.
    pub(crate) async fn embed(
        &self,
        embedder: &dyn Embedder,
        subject: &str,
        passages: Vec<Passage>,
        vectors: &mut Vectors,
        query: &str,
    ) -> Result<Vec<f32>, Problem> {
        self.learn_secrets();
        let mut passages = passages.into_iter();
        let (began, total) = (Instant::now(), passages.len());
        while passages.len() > 0 && began.elapsed() < EMBEDDING_TIME {
            let done = total - passages.len();
            self.events().progress(Activity::Embedding, subject, done as u64, total as u64);
            let batch: Vec<_> = passages.by_ref().take(EMBEDDING_BATCH).collect();
            let texts: Vec<_> =
                batch.iter().map(|passage| self.redactor.redact(&passage.text)).collect();
            vectors.store(batch.into_iter().zip(embedder.embed(&texts).await?));
        }
        Ok(embedder.embed(&[self.redactor.redact(query)]).await?.concat())
    }
}

/// A name says little: a file or a server can change beneath it. What a model makes of one fixed
/// text tells it from any other.
pub(crate) async fn fingerprint(embedder: &dyn Embedder) -> Result<String, Problem> {
    let probe = embedder.embed(&["Which model is this?".to_owned()]).await?.concat();
    let signs: String =
        probe.iter().take(48).map(|value| if *value < 0.0 { '-' } else { '+' }).collect();
    Ok(format!("{} {signs}", probe.len()))
}

pub fn location(found: &Found) -> Location {
    Location {
        path: found.path.display().to_string(),
        line: found.line,
        symbol: found.symbol.clone(),
    }
}

struct Find;

#[derive(Deserialize, JsonSchema)]
struct FindArgs {
    query: String,
}

impl Tool for Find {
    const NAME: &str = "find";
    const DESCRIPTION: &str = "Rank the code that a description is about";
    type Args = FindArgs;

    fn prepare<'a>(
        &'a self,
        args: FindArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        Ok(Action::new(Effect::Read("".into()), async move {
            let found = workbench.ticket.toolkit().find(&args.query, FOUND_BY_TOOL).await?;
            Ok(listing(
                found.iter().map(|found| location(found).to_string()),
                0,
                workbench.output_bytes(),
                "",
            ))
        }))
    }
}

struct Outline;

#[derive(Deserialize, JsonSchema)]
struct PathArgs {
    path: String,
}

impl Tool for Outline {
    const NAME: &str = "outline";
    const DESCRIPTION: &str = "List a file's definitions";
    type Args = PathArgs;

    fn prepare<'a>(
        &'a self,
        args: PathArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let path = workbench.workspace().resolve(&args.path)?;
        Ok(Action::new(Effect::Read(path.clone()), async move {
            let outline = language_of(&path)?.outline(&workbench.workspace().read(&path)?);
            Ok(listing(
                outline.lines().map(String::from),
                outline.lines().count(),
                workbench.output_bytes(),
                "search the file for the rest",
            ))
        }))
    }
}

struct Symbol;

#[derive(Deserialize, JsonSchema)]
struct SymbolArgs {
    name: String,
    path: Option<String>,
}

impl Tool for Symbol {
    const NAME: &str = "symbol";
    const DESCRIPTION: &str = "Read a definition, such as Class.method";
    type Args = SymbolArgs;

    fn prepare<'a>(
        &'a self,
        args: SymbolArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let within = workbench.workspace().resolve(args.path.unwrap_or_default())?;
        Ok(Action::new(Effect::Read(within.clone()), async move {
            let name = args.name.clone();
            let mut definitions =
                workbench.blocking(move |workspace| lookup(workspace, &name)).await.definitions;
            definitions
                .retain(|found| found.path.starts_with(&within) && !workbench.hides(&found.path));
            if definitions.is_empty() {
                return Err(undefined(&args.name));
            }
            let mut lines = Vec::new();
            for found in &definitions {
                let (symbol, text) = (&found.symbol, workbench.read_text(&found.path)?);
                lines.push(format!("{}:{}-{}", found.path.display(), symbol.line, symbol.end_line));
                lines.extend(
                    text.lines().take(symbol.end_line).skip(symbol.line - 1).map(String::from),
                );
            }
            let total = lines.len();
            Ok(listing(lines, total, workbench.output_bytes(), "give a path, or read by lines"))
        }))
    }
}

struct References;

#[derive(Deserialize, JsonSchema)]
struct NameArgs {
    name: String,
}

impl Tool for References {
    const NAME: &str = "references";
    const DESCRIPTION: &str = "List a name's callers and other uses";
    type Args = NameArgs;

    fn prepare<'a>(
        &'a self,
        args: NameArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        Ok(Action::new(Effect::Read("".into()), async move {
            let found = workbench.blocking(move |workspace| lookup(workspace, &args.name)).await;
            let mut mentions = [found.references, found.unparsed].concat();
            mentions.retain(|mention| !workbench.hides(&mention.path));
            mentions.sort_by_key(|mention| !mention.is_call);
            let lines = mentions.iter().map(|mention| {
                let how = match Language::of(&mention.path) {
                    None => "named",
                    Some(_) if mention.is_call => "called",
                    Some(_) => "used",
                };
                let within = mention
                    .within
                    .as_ref()
                    .map(|symbol| format!(" in {symbol}"))
                    .unwrap_or_default();
                format!(
                    "{}:{} {how}{within}: {}",
                    mention.path.display(),
                    mention.line,
                    mention.text
                )
            });
            Ok(listing(
                lines,
                mentions.len(),
                workbench.output_bytes(),
                "search a folder for the rest",
            ))
        }))
    }
}

struct Replace;

#[derive(Deserialize, JsonSchema)]
struct ReplaceArgs {
    path: String,
    name: String,
    code: String,
}

impl Tool for Replace {
    const NAME: &str = "replace";
    const DESCRIPTION: &str = "Replace a whole definition with code";
    type Args = ReplaceArgs;

    fn prepare<'a>(
        &'a self,
        args: ReplaceArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let path = workbench.workspace().resolve(&args.path)?;
        let (language, before) = (language_of(&path)?, workbench.workspace().read(&path)?);
        // Of overloads, or of a type and its `impl`, the one whose header the new code repeats.
        let header = language
            .symbols(args.code.as_bytes())
            .first()
            .map(|new| new.signature(args.code.as_bytes()))
            .unwrap_or_default();
        let likeness = |symbol: &smidge_code::Symbol| {
            symbol
                .signature(&before)
                .chars()
                .zip(header.chars())
                .take_while(|(old, new)| old == new)
                .count()
        };
        let mut named = language.symbols_named(&before, &args.name);
        let best = named.iter().map(likeness).max();
        if named.iter().all(|symbol| symbol.name == named[0].name) {
            named.retain(|symbol| Some(likeness(symbol)) == best);
        }
        let symbol = match &named[..] {
            [] => return Err(undefined(&args.name)),
            [symbol] => symbol.clone(),
            several => {
                let places: Vec<_> = several
                    .iter()
                    .map(|symbol| format!("{} on line {}", symbol.name, symbol.line))
                    .collect();
                return Err(ToolError::new(
                    format!("the name fits {}", places.join(" and ")),
                    "add its class to the name, or use edit",
                ));
            }
        };
        // The same refusals as for a whole file: no comment may stand in for the code.
        edit::overwrite(Some(&before[symbol.range.clone()]), &args.code)
            .map_err(|refusal| workbench.ticket.refuse_edit(&path, &refusal))?;
        let after = language.replace_symbol(&before, &symbol, &args.code);
        Action::change(workbench, Change { path, before: Some(before), after: Some(after) })
    }
}

struct Check;

impl Tool for Check {
    const NAME: &str = "check";
    const DESCRIPTION: &str = "Check a file's syntax";
    type Args = PathArgs;

    fn prepare<'a>(
        &'a self,
        args: PathArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let path = workbench.workspace().resolve(&args.path)?;
        Ok(Action::new(Effect::Read(path.clone()), async move {
            language_of(&path)?;
            let source = workbench.workspace().read(&path)?;
            if source.len() as u64 > MAX_SOURCE_BYTES {
                return Err(ToolError::new(
                    format!("{} is too large to check", path.display()),
                    "use the language's own compiler",
                ));
            }
            check_syntax(workbench.workspace(), &path, &source)
                .map(|()| "No syntax errors.".into())
                .map_err(|error| {
                    let doubt = if error.is_confirmed {
                        ""
                    } else {
                        " (unconfirmed: the grammar may lag behind the language)"
                    };
                    ToolError(format!("{}:{}: {}{doubt}", path.display(), error.line, error.reason))
                })
        }))
    }
}

fn language_of(path: &Path) -> Result<&'static Language, ToolError> {
    Language::of(path).ok_or_else(|| {
        ToolError::new(
            format!("smidge has no grammar for {}", path.display()),
            "use read and edit, which work by lines",
        )
    })
}

fn undefined(name: &str) -> ToolError {
    ToolError::new(
        format!("there is no definition of `{name}`"),
        "see the file's outline, or use search",
    )
}

#[async_trait]
impl Toolset for Find {
    async fn is_needed(&self, ticket: &Ticket<'_>) -> Result<bool, Problem> {
        Ok(ticket.intent() == Intent::Question && ticket.topic().is_none())
    }
}
