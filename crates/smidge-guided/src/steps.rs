//! Guided work without a failing test: an answer, a command, a new file or an edit.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::TryStreamExt;
use serde_json::{Value, json};
use smidge_code::index::Found;
use smidge_code::{Kind, Language};
use smidge_model::{Constraint, Request};
use smidge_protocol::{Message, Problem, ToolCall, Verdict};
use smidge_tools::{Baseline, ToolOutput, location, problem};
use smidge_workspace::{Change, Trial};

use crate::plan::paths_in;
use crate::unit::{FENCE, Unit, until_fence};
use crate::{Finding, Guide, Intent, PROMPTS};

const PLACES_SHOWN: usize = 3;
const PLACE_BYTES: usize = 600;
/// A file up to this size is rewritten whole; of a larger one, a single definition is.
const SMALL_FILE_BYTES: usize = 700;
const MAX_CHOICES: usize = 12;
/// With no test to pick the best, a few candidates only guard against a bad one.
const CANDIDATES: usize = 4;
const MAX_BATCHES: usize = 3;
const NEW_FILE_TOKENS: usize = 700;

impl Guide<'_> {
    /// Carries out `task` in one step. A `guard` is a test run that passed and must go on passing.
    pub async fn step(
        &self,
        task: &str,
        intent: Option<Intent>,
        guard: Option<&Baseline>,
    ) -> Result<Finding, Problem> {
        let intent = match intent {
            Some(intent) => intent,
            None => self.classify(task).await?,
        };
        match intent {
            Intent::Chat | Intent::Question => self.answer(task).await,
            Intent::Command => self.command(task).await,
            Intent::Change => match self.target(task).await? {
                Some(unit) => self.change(task, unit, guard).await,
                None => Ok(Finding::GaveUp("Found no code that the task is about. Name the file, and the function if it is long.".into())),
            },
        }
    }

    /// Has the model say what a request is, where the rules could not.
    pub async fn classify(&self, task: &str) -> Result<Intent, Problem> {
        let kinds = [
            ("question", Intent::Question),
            ("change", Intent::Change),
            ("command", Intent::Command),
            ("greeting", Intent::Chat),
        ];
        let names = kinds.map(|(name, _)| name.to_owned());
        let opening = &task[..task.floor_char_boundary(PLACE_BYTES)];
        Ok(kinds[self.choose(&PROMPTS.fill("classify", &[("task", opening)]), &names).await?].1)
    }

    /// The index of the model's choice; the first if it made none.
    async fn choose(&self, question: &str, choices: &[String]) -> Result<usize, Problem> {
        if choices.len() == 1 {
            return Ok(0);
        }
        let request = Request {
            constraint: Constraint::Choice(choices.to_vec()),
            max_tokens: 48,
            ..self.plain_request(question)
        };
        let chosen = self.meter.ask(&self.model, request).await?.reply.text;
        self.bench.events().decision(format!(
            "{} chose `{chosen}` of {}",
            self.model.capabilities().name,
            choices.join(", ")
        ));
        Ok(choices.iter().position(|choice| *choice == chosen).unwrap_or(0))
    }

    /// A question with one best answer, so the likeliest is taken.
    fn plain_request(&self, question: &str) -> Request {
        let temperature = self.temperature.or(self.model.capabilities().prefill.then_some(0.0));
        Request {
            temperature,
            ..Request::new(vec![
                Message::system(PROMPTS.fill("assistant", &[])),
                Message::user(self.bench.redact(question)),
            ])
        }
    }

    async fn answer(&self, task: &str) -> Result<Finding, Problem> {
        let found = self.bench.toolkit().find(task, PLACES_SHOWN).await?;
        let show = |place: &Found| {
            let text = self.bench.read_text(&place.path).ok()?;
            let code = text
                .lines()
                .take(place.end_line)
                .skip(place.line - 1)
                .collect::<Vec<_>>()
                .join("\n");
            Some(format!(
                "{}\n{FENCE}\n{}\n{FENCE}\n",
                location(place),
                &code[..code.floor_char_boundary(PLACE_BYTES)]
            ))
        };
        let question = PROMPTS.fill(
            "answer",
            &[("task", task), ("code", &found.iter().filter_map(show).collect::<String>())],
        );
        self.next_iteration();
        let request = Request {
            max_tokens: 160,
            thinking_tokens: self.thinking_tokens,
            ..self.plain_request(&question)
        };
        let mut summary = self.meter.ask(&self.model, request).await?.reply.text.trim().to_owned();
        // The places below come from the index. One that the model made up spoils its answer.
        if self.cites_missing_place(&summary) && !found.is_empty() {
            summary.clear();
        }
        if !found.is_empty() {
            summary = found.iter().fold(summary + "\n\nThe most relevant code:", |text, place| {
                format!("{text}\n  {}", location(place))
            });
        }
        Ok(match summary.trim() {
            "" => Finding::GaveUp("The model gave no answer.".into()),
            summary => Finding::Done { summary: summary.to_owned(), test: None },
        })
    }

    fn cites_missing_place(&self, text: &str) -> bool {
        paths_in(text).filter(|word| Language::of(Path::new(word)).is_some()).any(|path| {
            let after = text.split_once(&format!("{path}:")).map_or("", |(_, after)| after);
            let line = after
                .split(|c: char| !c.is_ascii_digit())
                .next()
                .and_then(|digits| digits.parse().ok());
            let content = self
                .bench
                .workspace()
                .resolve(path)
                .and_then(|path| self.bench.workspace().read(&path));
            !content.is_ok_and(|content| {
                content.split(|&byte| byte == b'\n').count() >= line.unwrap_or(0)
            })
        })
    }

    async fn command(&self, task: &str) -> Result<Finding, Problem> {
        let question = PROMPTS.fill("command", &[("task", task), ("system", std::env::consts::OS)]);
        let request = Request {
            prefill: format!("{FENCE}sh\n"),
            stop: vec![format!("\n{FENCE}")],
            max_tokens: 96,
            ..self.plain_request(&question)
        };
        self.next_iteration();
        let response = self.meter.ask(&self.model, request).await?;
        let command = until_fence(crate::unit::after_fence(&response.reply.text))
            .trim()
            .trim_start_matches("$ ");
        if command.is_empty() || response.finish == smidge_model::Finish::Length {
            return Ok(Finding::GaveUp("The model gave no whole command.".into()));
        }
        let ToolOutput { ok, text } = self.call("shell", json!({ "command": command })).await;
        let summary = format!("$ {command}\n{text}");
        Ok(if ok { Finding::Done { summary, test: None } } else { Finding::GaveUp(summary) })
    }

    async fn call(&self, tool: &str, args: Value) -> ToolOutput {
        self.bench.call(ToolCall { id: "1".into(), tool: tool.into(), args }).await
    }

    /// The file or definition to rewrite. A new file is an empty unit.
    async fn target(&self, task: &str) -> Result<Option<Unit>, Problem> {
        let workspace = self.bench.workspace();
        let named = self.files_named_in(task);
        let opening =
            task.to_lowercase().split_whitespace().take(8).collect::<Vec<_>>().join(" ") + " ";
        let wants_new =
            ["write ", "create ", "generate ", "make a"].iter().any(|verb| opening.contains(verb));
        let is_new_code = |path: &PathBuf| {
            !workspace.root().join(path).exists()
                && (Language::of(path).is_some()
                    || opening.contains(&*path.to_string_lossy().to_lowercase()))
        };
        let new_path =
            paths_in(task).filter_map(|word| workspace.resolve(word).ok()).find(is_new_code);
        if let Some(path) = new_path.filter(|_| wants_new) {
            return Ok(Some(Unit::new(&path, Vec::new(), None)));
        }
        if wants_new
            && [" script ", " program ", " file ", " module ", " tool "]
                .iter()
                .any(|noun| opening.contains(noun))
        {
            return Ok(Some(Unit::new(&self.name_new_file(task).await?, Vec::new(), None)));
        }

        let found = self.bench.toolkit().find(task, 50).await?;
        let Some(path) = named
            .first()
            .or(found.first().map(|place| &place.path))
            .filter(|path| !self.bench.hides(path))
        else {
            return Ok(None);
        };
        let file = Unit::new(path, workspace.read(path).map_err(problem)?, None);
        let mut symbols =
            file.language.map(|language| language.symbols(&file.source)).unwrap_or_default();
        symbols.retain(|symbol| symbol.range.len() <= self.largest_unit());
        let is_named = |name: &str| {
            task.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
        };
        if symbols.iter().any(|symbol| is_named(symbol.short_name())) {
            symbols.retain(|symbol| is_named(symbol.short_name()));
        } else {
            symbols.retain(|symbol| symbol.kind == Kind::Function);
        }
        if file.source.len() <= SMALL_FILE_BYTES || symbols.is_empty() {
            return Ok((file.source.len() <= self.largest_unit()).then_some(file));
        }
        let rank = |name: &str| {
            found
                .iter()
                .position(|place| place.path == *path && place.symbol == name)
                .unwrap_or(usize::MAX)
        };
        symbols.sort_by_key(|symbol| rank(&symbol.name));
        symbols.truncate(MAX_CHOICES);
        let outline: Vec<_> = symbols.iter().map(|symbol| symbol.signature(&file.source)).collect();
        let question = PROMPTS.fill(
            "where",
            &[("task", task), ("path", &file.name()), ("outline", &outline.join("\n"))],
        );
        let names: Vec<_> = symbols.iter().map(|symbol| symbol.name.clone()).collect();
        let chosen = symbols.swap_remove(self.choose(&question, &names).await?);
        Ok(Some(Unit { symbol: Some(chosen), keeps_opening: false, ..file }))
    }

    /// A name that no file has yet.
    async fn name_new_file(&self, task: &str) -> Result<PathBuf, Problem> {
        let request = Request {
            prefill: "File name: `".into(),
            stop: vec!["`".into()],
            max_tokens: 24,
            ..self.plain_request(&PROMPTS.fill("name", &[("task", task)]))
        };
        let reply = self.meter.ask(&self.model, request).await?.reply.text;
        let name = paths_in(&reply)
            .filter_map(|word| Path::new(word).file_name()?.to_str())
            .find(|name| Language::of(Path::new(name)).is_some());
        let (stem, extension) =
            name.and_then(|name| name.rsplit_once('.')).unwrap_or(("script", "py"));
        let names = (1..).map(|copy| {
            PathBuf::from(if copy == 1 {
                format!("{stem}.{extension}")
            } else {
                format!("{stem}_{copy}.{extension}")
            })
        });
        Ok(names
            .into_iter()
            .find(|name| self.bench.workspace().root().join(name).symlink_metadata().is_err())
            .unwrap_or_default())
    }

    async fn change(
        &self,
        task: &str,
        unit: Unit,
        guard: Option<&Baseline>,
    ) -> Result<Finding, Problem> {
        let (unit, is_new) =
            (Arc::new(unit.clone()), !self.bench.workspace().root().join(&unit.path).exists());
        let (name, code) = (unit.name(), unit.code());
        let question = PROMPTS.fill(
            if is_new { "create" } else { "edit" },
            &[("task", task), ("name", &name), ("code", &code), ("language", unit.fence_tag())],
        );
        let tester = match guard {
            Some(guard) => match self.bench.permit_search(&guard.command).await {
                Ok(()) if self.bench.allows_trial(&unit.path) => {
                    Some((guard, self.bench.tester(&guard.command).await?))
                }
                Ok(()) => {
                    return Ok(Finding::GaveUp(format!(
                        "{name} may not be changed without approval."
                    )));
                }
                Err(refusal) => return Ok(Finding::GaveUp(refusal.0)),
            },
            None => None,
        };

        for _ in 0..MAX_BATCHES.min(self.max_requests) {
            let mut request = self.draft_request(&unit, &question, true);
            request.candidates = CANDIDATES.min(self.model.capabilities().width);
            request.temperature = self.temperature;
            request.max_tokens += if is_new { NEW_FILE_TOKENS } else { 0 };
            let drafts: Vec<_> = self.drafts(Arc::clone(&unit), request).try_collect().await?;
            let mut changes = Vec::new();
            for draft in drafts {
                match draft.change() {
                    Ok(change) => {
                        changes.push(Change { before: change.before.filter(|_| !is_new), ..change })
                    }
                    Err(verdict) => self.announce(&unit.location(), verdict),
                }
            }
            changes.sort_by_cached_key(|change| demerits(task, change));
            for change in changes {
                let mut test = None;
                if let Some((guard, tester)) = &tester {
                    let trial = Trial::begin(self.bench.workspace(), vec![change.clone()])
                        .map_err(problem)?;
                    let run = tester.run(None).await?;
                    self.bench.toolkit().report_originals(trial.restore().map_err(problem)?);
                    if !run.passed()
                        || guard.objection(std::slice::from_ref(&change), &run).is_some()
                    {
                        self.announce(&unit.location(), Verdict::Failed);
                        continue;
                    }
                    test = Some(run);
                }
                self.next_iteration();
                let summary = if is_new {
                    format!("Wrote {name}.")
                } else {
                    format!("Changed {}.", unit.location())
                };
                return self
                    .keep(
                        if is_new { "write" } else { "edit" },
                        vec![change],
                        Finding::Done { summary, test },
                    )
                    .await;
            }
        }
        Ok(Finding::GaveUp(format!(
            "The model gave no usable version of {name}. The files are as they were."
        )))
    }
}

/// Lower is better: first how many of the task's literal names a change leaves out, then how much
/// of the user's code it removes, then its size.
fn demerits(task: &str, change: &Change) -> (usize, usize, usize) {
    let diff = change.diff();
    let lines = |sign: char| diff.lines().skip(2).filter(move |line| line.starts_with(sign));
    let added: String = lines('+').collect();
    let words = task.split_whitespace().map(|word| word.trim_end_matches([',', '.', '?']));
    let literals = words
        .filter(|word| word.starts_with(['-', '`', '"']) || word.contains('_'))
        .map(|word| word.trim_matches(['`', '"']));
    (
        literals.filter(|literal| !added.contains(literal)).count(),
        lines('-').count(),
        lines('+').count(),
    )
}
