//! One request of the user's, while it is worked on.

use std::collections::HashSet;
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde_json::Value;
use smidge_code::check_edit;
use smidge_protocol::view::Step;
use smidge_protocol::{Event, Events, Image, Problem, ToolCall};
use smidge_workspace::history::Checkpoint;
use smidge_workspace::secrets::is_secret;
use smidge_workspace::{Change, Lock, Moves, Workspace, edit};
use tokio::sync::OnceCell;

use crate::brief::Brief;
use crate::checks::Checks;
use crate::commits::Commits;
use crate::gate::Refusals;
use crate::reading::Reading;
use crate::seen::{Seen, digest};
use crate::tester::Privacy;
use crate::{Access, Action, Effect, IMAGE_ASK, Proposal, ToolError, Toolkit, USE, problem};

/// The cap on a result until the agent fits it to the model's window.
const DEFAULT_OUTPUT_BYTES: usize = 24 << 10;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolOutput {
    pub ok: bool,
    pub text: String,
}

/// It records all changes under one checkpoint, and holds the workspace's lock from the first.
pub struct Ticket<'t> {
    pub(crate) toolkit: &'t Toolkit,
    pub(crate) refusals: Refusals,
    pub(crate) brief: Brief,
    pub(crate) checks: Mutex<Checks>,
    pub(crate) began: Instant,

    /// The user wrote the calls, with no model in between.
    pub(crate) is_direct: bool,
    /// The request is one line for the shell, which the user typed.
    pub(crate) is_typed: AtomicBool,
    pub(crate) session_id: String,
    /// Begun on first need, so that a request that only reads takes no snapshot.
    checkpoint: OnceLock<Arc<Checkpoint>>,
    secrets_learned: OnceLock<()>,
    output_bytes: AtomicUsize,
    actions: AtomicUsize,
    ends_refused: AtomicBool,
    pub(crate) commits: Mutex<Commits>,
    pub(crate) is_provisional: AtomicBool,
    calls_numbered: AtomicUsize,
    /// A fault that no other call would get round.
    fatal: OnceLock<Problem>,
    /// The iteration and the model's thought, for the supervisor.
    step: Mutex<(usize, String)>,
    pub(crate) seen: Mutex<Seen>,
    pub(crate) reading: Reading,
    /// Contents that only the grammar refused. It can lag behind its language, so a second try stands.
    doubted: Mutex<HashSet<u64>>,
    /// What an interrupted try of the same request has changed.
    pub(crate) inherited: OnceLock<Vec<Change>>,
    partial_fix: Mutex<Vec<Change>>,
    findings: Mutex<String>,
    pub(crate) todo: Mutex<Vec<Step>>,
    /// The skills that the user has brought into the conversation.
    pub(crate) invoked_skills: Mutex<Vec<String>>,
    pub(crate) privacy: Privacy,
    lock: OnceCell<Lock>,
}

impl<'t> Ticket<'t> {
    pub(crate) async fn begin(
        toolkit: &'t Toolkit,
        label: &str,
        session_id: &str,
    ) -> Result<Self, Problem> {
        toolkit.name_skipped();
        toolkit.check_rules()?;
        let refusals = Refusals::default();
        toolkit.gate.permit_workspace(&refusals).await?;
        // A killed smidge may have left a change half made.
        let lock = toolkit.lock_if_free()?.filter(|_| !toolkit.shells().is_empty());
        let seen = if session_id.is_empty() {
            Seen::default()
        } else {
            Seen::of_session(
                toolkit.workspace.state_dir(),
                session_id,
                toolkit.history.upcoming_id(),
            )
        };
        Ok(Self {
            toolkit,
            refusals,
            brief: Brief::new(label),
            checks: Mutex::default(),
            began: Instant::now(),

            is_direct: false,
            is_typed: false.into(),
            session_id: session_id.to_owned(),
            checkpoint: OnceLock::new(),
            secrets_learned: OnceLock::new(),
            output_bytes: DEFAULT_OUTPUT_BYTES.into(),
            actions: 0.into(),
            ends_refused: false.into(),
            commits: Mutex::default(),
            is_provisional: false.into(),
            calls_numbered: 0.into(),
            fatal: OnceLock::new(),
            step: Mutex::default(),
            seen: Mutex::new(seen),
            reading: Reading::default(),
            doubted: Mutex::default(),
            inherited: OnceLock::new(),
            partial_fix: Mutex::default(),
            findings: Mutex::default(),
            todo: Mutex::default(),
            invoked_skills: Mutex::default(),
            privacy: Privacy::default(),
            lock: OnceCell::new_with(lock),
        })
    }

    /// For calls that the user wrote, which need no other words of theirs to count as asked for.
    pub fn direct(mut self) -> Self {
        self.is_direct = true;
        self
    }

    /// Runs one call, if the gate allows it. Secrets are redacted from what comes back.
    pub async fn call(&self, call: ToolCall) -> ToolOutput {
        let call = self.toolkit.registry.unwrap(call);
        self.events().send(Event::ToolCall(call.clone()));
        let (ok, text) = match self.carry_out(&call).await {
            Ok(text) => (true, text),
            Err(ToolError(text)) => (false, text),
        };
        // The built-in tools have cut their output more helpfully, to about this size.
        let text = crate::clip_middle(&self.redact(&text), self.output_bytes() + 1024);
        self.events().send(Event::ToolResult { id: call.id, ok, output: text.clone() });
        ToolOutput { ok, text }
    }

    /// As [`Ticket::call`], for a step of smidge's own, which has no id yet.
    pub async fn call_own(&self, call: ToolCall) -> ToolOutput {
        self.call(ToolCall { id: self.next_call_id(), ..call }).await
    }

    /// The same, without the arguments that are null, and where its failure is an error.
    pub async fn try_call(&self, tool: &str, mut args: Value) -> Result<String, ToolError> {
        args.as_object_mut().into_iter().for_each(|args| args.retain(|_, value| !value.is_null()));
        let ToolOutput { ok, text } = self.call_own(ToolCall::new(tool, args)).await;
        if ok { Ok(text) } else { Err(ToolError(text)) }
    }

    async fn carry_out(&self, call: &ToolCall) -> Result<String, ToolError> {
        let renamed = self.toolkit.registry.pack().and_then(|pack| pack.renamed(call));
        self.take_buffer_for(renamed.as_ref().unwrap_or(call)).await?;
        let workbench = self.workbench();
        let Action { effect, work, stands_for } =
            self.toolkit.registry.prepare(call, &workbench)?;
        let permitted = self.permit(stands_for.as_ref().unwrap_or(call), &effect).await;
        if !matches!(effect, Effect::Read(_) | Effect::None) {
            self.ends_refused.store(permitted.is_err(), Ordering::Relaxed);
        }
        permitted?;
        let may_change = !matches!(effect, Effect::Read(_) | Effect::Git(_));
        self.actions.fetch_add(may_change.into(), Ordering::Relaxed);
        match (work, effect) {
            (Some(work), _) => work.await,
            (None, Effect::Command(line)) => self.run_line(&line).await,
            (None, _) => unreachable!("only a command's action has no work of its own"),
        }
    }

    /// Puts an effect before the supervisor and the gate.
    pub async fn permit(&self, call: &ToolCall, effect: &Effect) -> Result<(), ToolError> {
        if matches!(effect, Effect::Git(_)) && self.is_provisional.load(Ordering::Relaxed) {
            return Err(ToolError::new(
                "not allowed: this run only makes a patch, and leaves the repository as it is",
                "finish without it",
            ));
        }
        if let Some(supervisor) = &self.toolkit.supervisor {
            let (iteration, thought) = self.step.lock().unwrap().clone();
            supervisor(Proposal { iteration, thought: &thought, call, effect })
                .map_err(|reason| ToolError(format!("not allowed: {reason}")))?;
        }
        self.toolkit.gate.permit(&call.tool, effect, &self.refusals).await?;
        if matches!(effect, Effect::Change(_) | Effect::Git(_)) {
            self.hold_workspace().await?;
        }
        self.spare_buffers(effect).await
    }

    /// Waits until no other smidge is changing the workspace, and keeps it so until the request ends.
    pub async fn hold_workspace(&self) -> Result<(), Problem> {
        if !self.holds_workspace() {
            self.lock.get_or_try_init(|| self.toolkit.lock()).await?;
            Box::pin(self.toolkit.shells().cover(self)).await?;
        }
        Ok(())
    }

    pub(crate) fn holds_workspace(&self) -> bool {
        self.lock.initialized()
    }

    /// What remains of the request's time limit.
    pub fn time_left(&self) -> Option<Duration> {
        Some(self.toolkit.settings().time_limit?.saturating_sub(self.began.elapsed()))
    }

    /// An id for a call that no model made.
    pub fn next_call_id(&self) -> String {
        (self.calls_numbered.fetch_add(1, Ordering::Relaxed) + 1).to_string()
    }

    pub fn set_step(&self, iteration: usize, thought: String) {
        *self.step.lock().unwrap() = (iteration, thought);
    }

    /// A number that stays the same for as long as nothing can have changed what a check would find.
    pub fn revision(&self) -> usize {
        self.actions.fetch_add(usize::from(!self.toolkit.shells().is_empty()), Ordering::Relaxed)
    }

    /// Whether a call has been refused, and none has done more than read since.
    pub fn ends_refused(&self) -> bool {
        self.ends_refused.load(Ordering::Relaxed)
    }

    /// Puts a change to the user that needs their leave. The error has their reason.
    pub async fn ask_leave(&self, title: String, diff: String) -> Result<(), ToolError> {
        self.toolkit.gate.permit_once(title, diff, &self.refusals).await
    }

    pub fn toolkit(&self) -> &'t Toolkit {
        self.toolkit
    }

    pub fn workspace(&self) -> &'t Workspace {
        &self.toolkit.workspace
    }

    pub fn events(&self) -> &'t Events {
        self.toolkit.events()
    }

    /// The most that one result should take.
    pub fn output_bytes(&self) -> usize {
        self.output_bytes.load(Ordering::Relaxed)
    }

    pub fn limit_output(&self, bytes: usize) {
        self.output_bytes.store(bytes.min(DEFAULT_OUTPUT_BYTES), Ordering::Relaxed);
    }

    /// A file as the model is shown it. From now on, a change to another version of it is refused.
    pub fn read_text(&self, path: &Path) -> Result<String, ToolError> {
        self.as_text(path, &self.read_bytes(path)?)
    }

    pub(crate) fn read_bytes(&self, path: &Path) -> Result<Vec<u8>, ToolError> {
        Ok(self
            .read_latest(path)?
            .ok_or_else(|| smidge_workspace::Error::Missing(path.to_owned()))?)
    }

    /// An absolute `path` is of a file outside the workspace, which cannot be changed.
    pub(crate) fn as_text(&self, path: &Path, bytes: &[u8]) -> Result<String, ToolError> {
        let text = self.workspace().shown(path, bytes);
        if text.contains('\0') && Image::media_type_of(bytes).is_some() {
            return Err(ToolError::new(
                format!("{} is an image", path.display()),
                format!("to learn what it shows, call {IMAGE_ASK}(path, question) with {USE}"),
            ));
        }
        if text.contains('\0') {
            return Err(ToolError::new(
                format!("{} is binary", path.display()),
                "inspect or convert it with a command",
            ));
        }
        if path.is_relative() {
            self.seen.lock().unwrap().note(path, bytes);
        }
        Ok(self.redact(&text))
    }

    /// A text file as [`Ticket::read_text`] gives it, without counting as seen.
    pub fn peek_text(&self, path: &Path) -> Option<String> {
        let bytes = self.read_latest(path).ok()??;
        Some(self.workspace().shown(path, &bytes))
            .filter(|text| !text.contains('\0'))
            .map(|it| self.redact(&it))
    }

    pub fn seen_paths(&self) -> Vec<PathBuf> {
        self.seen.lock().unwrap().paths().cloned().collect()
    }

    /// The text files that the model has seen as they are now.
    pub fn seen_texts(&self) -> Vec<(PathBuf, String)> {
        let text = |path: PathBuf| self.peek_text(&path).map(|text| (path, text));
        self.seen_as_they_are().into_iter().filter_map(text).collect()
    }

    pub(crate) fn seen_as_they_are(&self) -> Vec<PathBuf> {
        let seen = self.seen.lock().unwrap().clone();
        let is_current = |path: &&PathBuf| matches!(self.read_latest(path), Ok(Some(bytes)) if !seen.is_stale(path, &bytes));
        seen.paths().filter(is_current).cloned().collect()
    }

    /// Whether a file's content is kept out of searches and prompts.
    pub fn hides(&self, path: &Path) -> bool {
        self.is_secret(path) || self.toolkit.gate.hides(path)
    }

    pub fn is_secret(&self, path: &Path) -> bool {
        is_secret(&self.workspace().root().join(path))
    }

    pub fn allows_trial(&self, path: &Path) -> bool {
        self.toolkit.gate.allows_trial(path)
    }

    pub fn redact(&self, text: &str) -> String {
        self.learn_secrets_once();
        self.toolkit.redactor.redact(text)
    }

    pub(crate) fn learn_secrets_once(&self) {
        self.secrets_learned.get_or_init(|| self.toolkit.learn_secrets());
    }

    /// A refusal quotes the nearest lines, which a hidden file must not give away.
    pub(crate) fn refuse_edit(&self, path: &Path, refusal: &impl std::fmt::Display) -> ToolError {
        let reason = if self.hides(path) {
            "the change does not apply; read the file first".to_owned()
        } else {
            refusal.to_string()
        };
        ToolError(format!("{}: {reason}", path.display()))
    }

    /// Refuses a change that would overwrite an unseen version of a file, or break its syntax.
    pub(crate) fn vet(&self, change: &Change) -> Result<(), ToolError> {
        let Change { path, before, after } = change;
        if before.as_ref().is_some_and(|before| self.seen.lock().unwrap().is_stale(path, before)) {
            return Err(smidge_workspace::Error::Stale(path.clone()).into());
        }
        let (Some(before), Some(after)) = (before, after) else { return Ok(()) };
        if edit::breaks_notebook(path, before, after) {
            return Err(self.refuse_edit(path, &edit::Refusal::NotCells));
        }
        match check_edit(self.workspace(), path, before, after) {
            Err(broken)
                if broken.is_confirmed || self.doubted.lock().unwrap().insert(digest(after)) =>
            {
                Err(ToolError::new(
                    format!(
                        "not applied: {} would have a syntax error on line {}: {}",
                        path.display(),
                        broken.line,
                        broken.reason
                    ),
                    if broken.is_confirmed {
                        "correct the change"
                    } else {
                        "correct the change; if it is right as it is, send it again"
                    },
                ))
            }
            _ => Ok(()),
        }
    }

    /// Makes `changes` if the gate allows them to `call`.
    pub async fn change(&self, call: &ToolCall, changes: Vec<Change>) -> Result<(), ToolError> {
        self.permit(call, &Effect::Change(changes.clone())).await?;
        Ok(self.apply(changes)?)
    }

    /// Puts the files that this request has changed back as they were, or as they are in `kept`.
    pub fn take_back(&self, kept: &[Change]) -> Result<(), Problem> {
        let mut back = self.way_back(|_| true)?;
        for change in &mut back {
            if let Some(kept) = kept.iter().find(|it| it.path == change.path) {
                change.after.clone_from(&kept.after);
            }
        }
        back.retain(|change| change.before != change.after);
        self.apply(back).map_err(problem)
    }

    /// Makes changes that the gate has allowed, and records them for undo.
    pub(crate) fn apply(&self, changes: Vec<Change>) -> smidge_workspace::Result<()> {
        self.apply_moving(changes, &Moves::new())
    }

    pub(crate) fn apply_moving(
        &self,
        changes: Vec<Change>,
        moves: &Moves,
    ) -> smidge_workspace::Result<()> {
        self.checkpoint().apply_moving(changes.clone(), moves).inspect_err(|error| {
            if matches!(error, smidge_workspace::Error::Io { source, .. } if matches!(source.kind(), StorageFull | QuotaExceeded)) {
                drop(self.fatal.set(Problem::task(error, error.hint())));
            }
        })?;
        self.actions.fetch_add(1, Ordering::Relaxed);
        self.events().send(Event::Changed { files: self.file_changes(&changes) });
        let mut seen = self.seen.lock().unwrap();
        for Change { path, after, .. } in &changes {
            seen.note(path, after.as_deref().unwrap_or_default());
        }
        Ok(())
    }

    /// Remembers the best of the changes that were tried and not applied.
    pub fn note_partial_fix(&self, changes: Vec<Change>) {
        *self.partial_fix.lock().unwrap() = changes;
    }

    pub fn partial_fix(&self) -> Vec<Change> {
        self.partial_fix.lock().unwrap().clone()
    }

    /// Remembers what a search has learned, to be told if the task is not done.
    pub fn note_findings(&self, findings: String) {
        *self.findings.lock().unwrap() = findings;
    }

    pub fn findings(&self) -> String {
        self.findings.lock().unwrap().clone()
    }

    /// No entry of this request's in the history has a lower id.
    pub fn first_entry(&self) -> u64 {
        self.checkpoint.get().map_or_else(|| self.toolkit.history.upcoming_id(), |it| it.id())
    }

    /// The request's checkpoint, once it holds the workspace. The first call starts its snapshot in
    /// the background.
    pub fn checkpoint(&self) -> &Arc<Checkpoint> {
        self.checkpoint.get_or_init(|| {
            Arc::new(self.toolkit.history.begin(self.redact(self.request()), &self.session_id))
        })
    }

    /// What the model has changed so far, by tool or by command.
    pub fn changes(&self) -> Result<Vec<Change>, Problem> {
        let own =
            self.checkpoint.get().map_or(Ok(Vec::new()), |it| it.changes()).map_err(problem)?;
        let Some(mut all) = self.inherited.get().cloned() else { return Ok(own) };
        for change in own {
            match all.iter_mut().find(|it| it.path == change.path) {
                Some(earlier) => earlier.after = change.after,
                None => all.push(change),
            }
        }
        all.retain(|change| change.before != change.after);
        Ok(all)
    }

    /// The reason that the user gave for their latest no, for work that then goes on by it.
    pub fn take_objection(&self) -> Option<crate::Objection> {
        self.refusals.take_objection()
    }

    /// Which of HEAD, the refs, the index and the stash it has changed, as paths in `.git`.
    pub fn changed_in_git(&self) -> Vec<PathBuf> {
        self.checkpoint.get().map(|checkpoint| checkpoint.changed_in_git()).unwrap_or_default()
    }

    pub fn has_changed_git(&self) -> bool {
        !self.changed_in_git().is_empty()
    }

    /// What was refused for want of approval, by a rule or by the sandbox.
    pub fn refused(&self) -> Vec<String> {
        self.refusals.list().iter().map(|refusal| self.redact(refusal)).collect()
    }

    /// An error once the disk is full, which ends the request.
    pub fn can_go_on(&self) -> Result<(), Problem> {
        self.fatal.get().cloned().map_or(Ok(()), Err)
    }

    /// True once a question has gone unanswered, which ends the request.
    pub fn is_unattended(&self) -> bool {
        self.refusals.unanswered.load(Ordering::Relaxed)
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.toolkit.shells().uncover();
        self.note_replaced();
        self.seen.lock().unwrap().save();
        // Going back in a conversation tells its requests apart by their ids.
        if self.checkpoint.get().is_none() && !self.session_id.is_empty() {
            self.toolkit.history.skip_id();
        }
        if let Some(Err(error)) = self.checkpoint.get().map(|checkpoint| checkpoint.close()) {
            self.events().notice(format!("some of this request cannot be undone: {error}"));
        } else if self.holds_workspace()
            && let Err(problem) = self.toolkit.withdraw(false)
        {
            self.events().notice(format!("the files are not yet as they were: {}", problem.cause));
        }
        self.restrict(Access::Usual);
        self.toolkit.interpreter().forget();
    }
}
