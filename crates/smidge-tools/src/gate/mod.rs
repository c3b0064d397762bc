//! The one permission gate, which every call of every tool passes.

mod policy;
mod read_only;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use smidge_protocol::{Answer, Events, Permissions, Problem, Question, ToolCall};
use smidge_sandbox::{Denial, Shell, package_manager_grants};
use smidge_settings::{Action as RuleAction, Settings, Subject};
use smidge_workspace::{Change, Workspace};
use tokio::time::timeout;

use crate::{Access, Effect, ToolError};
use policy::{Always, Decision, Policy};

/// The name under which rules speak of working in the home folder or `/`.
pub(crate) const WIDE_WORKSPACE: &str = "wide-workspace";

/// The name under which rules allow a push, or any line to run outside the sandbox.
pub(crate) const UNSANDBOXED: &str = "unsandboxed";

/// The next step after a refusal, which is for a model alone.
pub const DO_WITHOUT: &str = "do without it, or tell the user what is needed";

pub const BEYOND_UNDO: &str = "undo does not cover a database, or anything else on a server";

/// The person who answers the gate's questions. Dropping the future withdraws the question.
#[async_trait]
pub trait Approver: Send + Sync {
    async fn ask(&self, question: Question) -> Answer;

    /// As `ask`, for one who can show the `changes` that a yes would make.
    async fn ask_about(&self, question: Question, _changes: &[Change]) -> Answer {
        self.ask(question).await
    }
}

/// An action that is about to pass the gate, as a program that watches the agent sees it.
#[derive(Debug, Clone, Copy)]
pub struct Proposal<'a> {
    pub iteration: usize,
    /// What the model thought and said before the call.
    pub thought: &'a str,
    pub call: &'a ToolCall,
    pub effect: &'a Effect,
}

/// The permissions in force, which can be changed while a request runs. The sandbox follows only
/// with [`Toolkit::resettle`](crate::Toolkit::resettle).
#[derive(Clone)]
pub struct Level(Arc<Mutex<Permissions>>);

impl Level {
    pub fn get(&self) -> Permissions {
        *self.0.lock().unwrap()
    }

    pub fn set(&self, permissions: Permissions) {
        *self.0.lock().unwrap() = permissions;
    }
}

/// A no with a reason.
pub struct Objection {
    pub reason: String,
    /// What was asked about, in a line and in full.
    pub title: String,
    pub detail: String,
    pub changes: Vec<Change>,
}

/// What the gate refused during one request.
#[derive(Default)]
pub(crate) struct Refusals {
    listed: Mutex<Vec<String>>,
    pub unanswered: AtomicBool,
    objection: Mutex<Option<Objection>>,
}

impl Refusals {
    pub(crate) fn list(&self) -> Vec<String> {
        self.listed.lock().unwrap().clone()
    }

    /// Once it is heeded, it no longer counts as refused.
    pub(crate) fn take_objection(&self) -> Option<Objection> {
        let objection = self.objection.lock().unwrap().take()?;
        self.listed.lock().unwrap().retain(|title| *title != objection.title);
        Some(objection)
    }

    fn add(&self, what: String) {
        let mut listed = self.listed.lock().unwrap();
        if !listed.contains(&what) {
            listed.push(what);
        }
    }
}

pub(crate) struct Gate {
    pub level: Level,
    pub access: Mutex<Access>,
    /// A call that can write in the workspace has been proposed.
    pub has_written: AtomicBool,
    pub approver: Option<Arc<dyn Approver>>,
    pub events: Events,
    settings: Mutex<Settings>,
    workspace: Arc<Workspace>,
    pub shell: Arc<Shell>,
    pub own_folders: Vec<PathBuf>,
    wide_workspace_allowed: AtomicBool,
}

impl Gate {
    pub(crate) fn new(
        permissions: Permissions,
        settings: Settings,
        workspace: Arc<Workspace>,
        shell: Arc<Shell>,
        own_folders: Vec<PathBuf>,
    ) -> Self {
        let (approver, events, settings) = (None, Events::default(), Mutex::new(settings));
        Self {
            level: Level(Arc::new(Mutex::new(permissions))),
            access: Mutex::default(),
            has_written: false.into(),
            approver,
            events,
            settings,
            workspace,
            shell,
            own_folders,
            wide_workspace_allowed: false.into(),
        }
    }

    pub(crate) fn permissions(&self) -> Permissions {
        if self.access() == Access::Usual { self.level.get() } else { Permissions::ReadOnly }
    }

    pub(crate) fn access(&self) -> Access {
        *self.access.lock().unwrap()
    }

    pub(crate) async fn permit(
        &self,
        tool: &str,
        effect: &Effect,
        refusals: &Refusals,
    ) -> Result<(), ToolError> {
        let subject = subject(tool, effect);
        if matches!(
            effect,
            Effect::Change(_) | Effect::Command(_) | Effect::Typed(_) | Effect::Trials(_)
        ) {
            self.has_written.store(true, Ordering::Relaxed);
        }
        let decision = self.decide(tool, effect);
        tracing::debug!(tool, ?decision, "at the gate");
        match decision {
            Decision::Allow => Ok(()),
            Decision::Deny(policy::READ_ONLY) if self.access() == Access::Plan => {
                Err(ToolError::new(
                    "not allowed until the plan is accepted",
                    "put this step into the plan, and reply with the plan",
                ))
            }
            Decision::Deny(policy::READ_ONLY) if self.access() == Access::Answer => {
                Err(ToolError::new(
                    "not allowed: the request is a question, so nothing is changed",
                    "answer it, and say what you would change",
                ))
            }
            Decision::Deny(why) => {
                refusals.add(format!("{subject}: {why}"));
                Err(ToolError::new(format!("not allowed: {why}"), DO_WITHOUT))
            }
            Decision::Ask { why, always } => {
                let (kind, pattern) = match always {
                    Always::Nothing => (String::new(), None),
                    Always::EveryCall => (format!("every {tool} call"), None),
                    Always::Matching(pattern) => (subject.clone(), Some(pattern)),
                    Always::Beginning(start) => (
                        format!("{tool} `{start} *`"),
                        Some(format!("{} *", smidge_settings::Rule::literal(&start))),
                    ),
                };
                let question =
                    Question { title: format!("{subject}: {why}"), detail: detail(effect), kind };
                let changes = if let Effect::Change(changes) = effect { &changes[..] } else { &[] };
                if self.ask_about(question, changes, refusals).await? {
                    self.remember(|settings| settings.remember_allow(tool, pattern.as_deref()));
                }
                Ok(())
            }
        }
    }

    /// Asks for something that no rule speaks of, and that is never remembered.
    pub(crate) async fn permit_once(
        &self,
        title: String,
        detail: String,
        refusals: &Refusals,
    ) -> Result<(), ToolError> {
        self.ask(Question { title, detail, kind: String::new() }, refusals).await.map(drop)
    }

    /// Everything of the user's lies under their home folder, so working there needs their word.
    pub(crate) async fn permit_workspace(&self, refusals: &Refusals) -> Result<(), Problem> {
        let root = self.workspace.root();
        let home =
            std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
        let names_it = |rule: &smidge_settings::Rule| {
            rule.action == RuleAction::Allow && rule.tool.as_deref() == Some(WIDE_WORKSPACE)
        };
        if !(home.starts_with(root) || root.parent().is_none())
            || self.wide_workspace_allowed.load(Ordering::Relaxed)
            || self.settings.lock().unwrap().rules().0.iter().any(names_it)
        {
            return Ok(());
        }
        let title = format!("work in {}, which holds all of your files", root.display());
        let question = Question {
            title: title.clone(),
            detail: String::new(),
            kind: "working in this folder".into(),
        };
        let always = self.ask(question, refusals).await.map_err(|_| {
            Problem::task(
                format!("smidge needs approval to {title}"),
                "run it in a project's folder, or approve it under --permissions ask",
            )
        })?;
        if always {
            self.remember(|settings| settings.remember_allow(WIDE_WORKSPACE, None));
        }
        self.wide_workspace_allowed.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// How to run `line` if it was allowed because it only looks.
    pub(crate) fn as_mere_look(&self, line: &str) -> Option<String> {
        read_only::quoted(line, &self.workspace).filter(|_| self.permissions() != Permissions::Full)
    }

    /// Asks each time, unless a rule is written for just that.
    pub(crate) async fn permit_unsandboxed(
        &self,
        title: &str,
        line: &str,
        refusals: &Refusals,
    ) -> Result<(), ToolError> {
        let mut rules = self.settings.lock().unwrap().rules().clone();
        rules.0.retain(|rule| rule.tool.as_deref() == Some(UNSANDBOXED));
        let verdict = rules.verdict(UNSANDBOXED, Subject::Command(line));
        if verdict == Some(RuleAction::Deny) || self.permissions() == Permissions::ReadOnly {
            return Err(ToolError::new("not allowed outside the sandbox", DO_WITHOUT));
        }
        if verdict == Some(RuleAction::Allow) {
            return Ok(());
        }
        let title = format!("{title}: `{:.80}`", line.lines().last().unwrap_or_default());
        self.permit_once(title, line.into(), refusals).await
    }

    /// Offers to allow exactly what the sandbox denied. True if it is allowed now.
    pub(crate) async fn offer(&self, denial: &Denial, refusals: &Refusals) -> bool {
        let denied = format!("the sandbox denied {}", denial.what);
        let Some(grant) = &denial.grant else {
            refusals.add(denied);
            return false;
        };
        let title = format!("{denied}; \"{grant}\" in sandbox.allow would allow it");
        let detail = if grant.reaches_a_server() { BEYOND_UNDO } else { "" }.to_owned();
        let question = Question { title, detail, kind: grant.to_string() };
        let Ok(always) = self.ask(question, refusals).await else { return false };
        self.shell.allow(grant.clone());
        if always {
            self.remember(|settings| settings.remember_sandbox_allow(&grant.to_string()));
        }
        true
    }

    /// Whether rules keep a file's content from being shown without asking.
    pub(crate) fn hides(&self, path: &Path) -> bool {
        self.settings.lock().unwrap().rules().hide(path)
            || self
                .own_folders
                .iter()
                .any(|folder| self.workspace.root().join(path).starts_with(folder))
    }

    /// Whether a file may hold a candidate for a moment, before anyone has seen the diff.
    pub(crate) fn allows_trial(&self, path: &Path) -> bool {
        let effect =
            Effect::Change(vec![Change { path: path.to_owned(), before: None, after: None }]);
        let allows = |tool| {
            matches!(
                self.decide(tool, &effect),
                Decision::Allow | Decision::Ask { always: Always::Nothing | Always::EveryCall, .. }
            )
        };
        allows("edit") && !self.hides(path)
    }

    fn decide(&self, tool: &str, effect: &Effect) -> Decision {
        let settings = self.settings.lock().unwrap();
        // A question may do all that changes no file. The sandbox sees to that for its commands.
        let is_harmless = self.access() == Access::Answer
            && match effect {
                Effect::Change(_) | Effect::Git(_) | Effect::Trials(_) => false,
                Effect::Command(line) | Effect::Typed(line) => {
                    package_manager_grants(line).is_none() && self.shell.tier().is_sandboxed()
                }
                _ => true,
            };
        let policy = Policy {
            permissions: if is_harmless { self.level.get() } else { self.permissions() },
            rules: settings.rules(),
            workspace: &self.workspace,
            own_folders: &self.own_folders,
            is_sandboxed: &|| self.shell.tier().is_sandboxed(),
        };
        policy.decide(tool, effect)
    }

    /// A yes, and whether it is for always.
    async fn ask(&self, question: Question, refusals: &Refusals) -> Result<bool, ToolError> {
        self.ask_about(question, &[], refusals).await
    }

    async fn ask_about(
        &self,
        question: Question,
        changes: &[Change],
        refusals: &Refusals,
    ) -> Result<bool, ToolError> {
        let (Question { title, detail, kind }, level) = (question.clone(), self.level.get());
        let patience = self.settings.lock().unwrap().approval_timeout;
        let approver =
            self.approver.as_ref().filter(|_| !refusals.unanswered.load(Ordering::Relaxed));
        let cause = match approver {
            None => "needs approval, and nobody is asked without --permissions ask at a terminal"
                .to_owned(),
            Some(approver) => {
                match timeout(patience, approver.ask_about(question, changes)).await {
                    Ok(_)
                        if level != Permissions::ReadOnly
                            && self.level.get() == Permissions::ReadOnly =>
                    {
                        policy::READ_ONLY.to_owned()
                    }
                    Ok(Answer::Once) => return Ok(false),
                    Ok(Answer::Always) => return Ok(!kind.is_empty()),
                    Ok(Answer::No { reason }) if reason.is_empty() => "the user said no".to_owned(),
                    Ok(Answer::No { reason }) => {
                        let (cause, title) = (format!("the user said no: {reason}"), title.clone());
                        *refusals.objection.lock().unwrap() =
                            Some(Objection { reason, title, detail, changes: changes.to_vec() });
                        cause
                    }
                    Err(_) => {
                        refusals.unanswered.store(true, Ordering::Relaxed);
                        "the user did not answer".to_owned()
                    }
                }
            }
        };
        refusals.add(title.clone());
        Err(ToolError::new(format!("{cause} ({title})"), DO_WITHOUT))
    }

    fn remember(&self, store: impl FnOnce(&mut Settings) -> Result<(), Problem>) {
        if let Err(problem) = store(&mut self.settings.lock().unwrap()) {
            self.events.notice(format!("the approval holds for this run only: {}", problem.cause));
        }
    }
}

/// A call in a few words.
fn subject(tool: &str, effect: &Effect) -> String {
    match effect {
        Effect::None | Effect::Git(_) | Effect::Lasting { .. } | Effect::Outside(_) => {
            tool.to_owned()
        }
        Effect::Read(path) => format!("{tool} {}", path.display()),
        Effect::Change(changes) => {
            let paths: Vec<_> =
                changes.iter().map(|change| change.path.display().to_string()).collect();
            format!("{tool} {}", paths.join(", "))
        }
        Effect::Command(line) | Effect::Typed(line) => {
            format!("{tool} `{:.80}`", line.lines().next().unwrap_or_default())
        }
        Effect::Send { texts, .. } => format!("{tool} `{:.80}`", texts.join("; ")),
        Effect::Remote { host, command, .. } => {
            format!("{tool} {host} `{:.80}`", command.lines().next().unwrap_or_default())
        }
        Effect::Trials(_) => format!("{tool} search, which runs the tests on many candidates"),
    }
}

/// A call in full, for the person who is asked about it.
fn detail(effect: &Effect) -> String {
    match effect {
        Effect::None | Effect::Read(_) => String::new(),
        Effect::Change(changes) => changes.iter().map(Change::diff).collect(),
        Effect::Git(write) => write.detail.clone(),
        Effect::Send { texts, .. } => texts.join("\n"),
        Effect::Remote { command, .. } => command.clone(),
        Effect::Command(text)
        | Effect::Typed(text)
        | Effect::Lasting { detail: text, .. }
        | Effect::Trials(text)
        | Effect::Outside(text) => text.clone(),
    }
}
