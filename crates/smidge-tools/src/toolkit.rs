//! A workspace with everything that outlasts one request.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, Once};
use std::time::{Duration, Instant};

use smidge_protocol::{Events, Permissions, Problem};
use smidge_sandbox::{Level, Policy, Shell, Tier};
use smidge_settings::{
    Action, Home, Listed, MCP_PREFIX, Origin, Rule, SandboxTier, Settings, Sources,
};
use smidge_workspace::history::{History, Limits};
use smidge_workspace::secrets::Redactor;
use smidge_workspace::{Lock, Trial, Workspace};

use crate::buffers::Buffers;
use crate::commands::SEARCH_TOOL;
use crate::gate::{Gate, UNSANDBOXED, WIDE_WORKSPACE};
use crate::interpreter::{Interpreter, Record};
use crate::shells::Owner;
use crate::{Approver, Embedder, Host, Pack, Proposal, Registry, Shells, Ticket, Tool};
use smidge_workspace::edit::ProjectEncoding;

const LINGERING_LOCK: Duration = Duration::from_millis(250);
const LOCK_POLL: Duration = Duration::from_millis(50);

pub(crate) type Supervisor = Box<dyn Fn(Proposal) -> Result<(), String> + Send + Sync>;

pub struct Toolkit {
    pub(crate) workspace: Arc<Workspace>,
    pub(crate) shell: Arc<Shell>,
    pub(crate) history: History,
    pub(crate) redactor: Arc<Redactor>,
    pub(crate) registry: Registry,
    pub(crate) gate: Gate,
    pub(crate) supervisor: Option<Supervisor>,
    pub(crate) embedder: Option<Arc<dyn Embedder>>,
    pub(crate) host: Option<Arc<dyn Host>>,
    pub(crate) record: Arc<Mutex<Record>>,
    /// The version of each changed file that the model has been told of.
    pub(crate) told: Mutex<HashMap<PathBuf, u64>>,
    pub(crate) buffers: Option<Buffers>,
    shells: Owner,
    /// What was started under earlier permissions lives as long as its shell does.
    retired: Vec<Arc<Shell>>,
    noticed: Mutex<HashSet<String>>,
    settings: Settings,
    named_skipped: Once,
}

impl Toolkit {
    /// Opens `folder` under the user's own settings, as the command line would.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, Problem> {
        let home = Home::locate()?;
        let settings = Settings::load(&home, folder.as_ref(), Sources::from_process())?;
        Self::new(folder.as_ref(), &home, settings)
    }

    pub fn new(folder: &Path, home: &Home, settings: Settings) -> Result<Self, Problem> {
        let mut workspace = open_workspace(folder, home)?;
        if let Some(name) = &settings.encoding {
            let unknown = || {
                Problem::usage(
                    format!("`{name}` is no encoding that smidge knows"),
                    "set `encoding` to one such as gbk, shift_jis or windows-1251",
                )
            };
            workspace.encoding = Some(ProjectEncoding::named(name).ok_or_else(unknown)?);
        }
        let workspace = Arc::new(workspace);
        let own_folders: Vec<PathBuf> = [&home.config, &home.data, &home.cache]
            .into_iter()
            .flat_map(|own| own.canonicalize())
            .collect();
        let permissions = settings.permissions.unwrap_or(Permissions::Workspace);
        let policy = sandbox_policy(&settings, permissions, home, own_folders.clone())?;
        let shell = Arc::new(Shell::sandboxed(workspace.root(), policy));

        let pack = settings.pack.as_deref().map_or(Ok(None), Pack::named)?;
        let usual = Limits::default();
        let limits = Limits {
            file_bytes: settings.undo_max_file_mib.map_or(usual.file_bytes, mebibytes),
            history_bytes: settings.undo_max_total_mib.map_or(usual.history_bytes, mebibytes),
            ..usual
        };
        let redactor = Arc::new(Redactor::default());
        redactor.learn_values(settings.secrets());
        redactor.learn_environment(Sources::from_process().environment);
        Ok(Self {
            history: History::open(Arc::clone(&workspace), limits).map_err(problem)?,
            gate: Gate::new(
                permissions,
                settings.clone(),
                Arc::clone(&workspace),
                Arc::clone(&shell),
                own_folders,
            ),
            shells: Owner(Shells::new(Arc::clone(&redactor))),
            redactor,
            registry: Registry::default().set_up(&settings, pack.map(Arc::new)),
            named_skipped: Once::new(),
            supervisor: None,
            embedder: None,
            host: None,
            record: Arc::default(),
            told: Mutex::default(),
            buffers: None,
            retired: Vec::new(),
            noticed: Mutex::default(),
            workspace,
            shell,
            settings,
        })
    }

    /// Goes on under `settings`, which differ in no rule. Whatever runs keeps running, with the
    /// rights that it began with.
    pub fn resettle(&mut self, home: &Home, settings: Settings) -> Result<(), Problem> {
        let permissions = settings.permissions.unwrap_or(Permissions::Workspace);
        if (permissions == Permissions::Full)
            != (self.settings.permissions == Some(Permissions::Full))
        {
            let policy =
                sandbox_policy(&settings, permissions, home, self.gate.own_folders.clone())?;
            self.gate.shell = Arc::new(Shell::sandboxed(self.workspace.root(), policy));
            self.retired.push(std::mem::replace(&mut self.shell, Arc::clone(&self.gate.shell)));
        }
        self.gate.level.set(permissions);
        self.settings = settings;
        Ok(())
    }

    pub fn level(&self) -> &crate::Level {
        &self.gate.level
    }

    pub fn with_events(mut self, events: Events) -> Self {
        self.gate.events = events;
        self
    }

    /// Without an approver, a call that needs approval fails at once.
    pub fn with_approver(mut self, approver: Arc<dyn Approver>) -> Self {
        self.gate.approver = Some(approver);
        self
    }

    /// `supervisor` sees each action before the gate does. Its error vetoes the action, and goes
    /// to the model as the reason.
    pub fn with_supervisor(
        mut self,
        supervisor: impl Fn(Proposal) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.supervisor = Some(Box::new(supervisor));
        self
    }

    pub fn with_embedder(mut self, embedder: Arc<dyn Embedder>) -> Self {
        self.embedder = Some(embedder);
        self
    }

    pub fn with_host(mut self, host: Arc<dyn Host>) -> Self {
        self.host = Some(host);
        self
    }

    pub fn with_tool(mut self, toolset: &'static str, tool: impl Tool) -> Self {
        self.registry.add(toolset, tool);
        self
    }

    pub fn with_registry(self, registry: Registry) -> Self {
        Self { registry: registry.set_up(&self.settings, self.registry.pack.clone()), ..self }
    }

    /// Presents the core tools as `pack` does, whatever the settings say.
    pub fn with_pack(mut self, pack: Pack) -> Self {
        self.registry.pack = Some(Arc::new(pack));
        self
    }

    /// Whether the model may have written in the workspace since the toolkit was opened.
    pub fn has_written(&self) -> bool {
        self.gate.has_written.load(Ordering::Relaxed)
    }

    /// Tells the user, once, of the servers and tools whose definitions are broken.
    pub(crate) fn name_skipped(&self) {
        let skipped = self.settings.skipped().iter().chain(&self.registry.skipped);
        self.named_skipped.call_once(|| skipped.for_each(|text| self.events().notice(text)));
    }

    pub fn workspace(&self) -> &Arc<Workspace> {
        &self.workspace
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    pub fn shells(&self) -> &Shells {
        &self.shells.0
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn events(&self) -> &Events {
        &self.gate.events
    }

    /// For a fault in a file that is read again at each request.
    pub fn notice_once(&self, text: String) {
        if self.noticed.lock().unwrap().insert(text.clone()) {
            self.events().notice(text);
        }
    }

    /// Whether rules keep some files from the model, which a map of the repository would show.
    pub fn hides_files(&self) -> bool {
        let restricts_reading = |rule: &Rule| rule.action != Action::Allow && rule.names("read");
        self.settings.rules().0.iter().any(restricts_reading)
    }

    /// Runs commands in the sandbox, with no gate and no undo.
    pub fn shell(&self) -> &Shell {
        &self.shell
    }

    pub fn sandbox(&self) -> Tier {
        self.shell.tier()
    }

    /// Starts one request of the user's, which undo takes back as a whole. `session_id` may be empty.
    pub async fn begin(&self, label: &str, session_id: &str) -> Result<Ticket<'_>, Problem> {
        let ticket = Ticket::begin(self, label, session_id).await?;
        if ticket.holds_workspace() {
            self.shells().cover(&ticket).await?;
        }
        Ok(ticket)
    }

    /// A rule for a misspelt tool would forbid nothing.
    pub(crate) fn check_rules(&self) -> Result<(), Problem> {
        let known: Vec<_> =
            self.registry.names().chain([SEARCH_TOOL, UNSANDBOXED, WIDE_WORKSPACE]).collect();
        let restricted = self.settings.rules().0.iter().filter(|rule| rule.action != Action::Allow);
        let mut named = restricted.filter_map(|rule| rule.tool.as_deref());
        // A server's tools are not known yet, and a custom tool may be broken or not trusted.
        let is_defined = |tool: &str| {
            let mut custom = self.settings.custom_tool_names().iter();
            tool.to_lowercase().starts_with(MCP_PREFIX)
                || custom.any(|it| it.eq_ignore_ascii_case(tool))
        };
        match named.find(|tool| {
            !tool.contains('*')
                && !is_defined(tool)
                && !known.iter().any(|known| known.eq_ignore_ascii_case(tool))
        }) {
            None => Ok(()),
            Some(tool) => {
                let is_that_rule = |listed: &&Listed| {
                    listed.value.as_ref().and_then(|rule| rule.get("tool")?.as_str()) == Some(tool)
                };
                let origin = self
                    .settings
                    .listing()
                    .settings
                    .iter()
                    .find(is_that_rule)
                    .map_or(Origin::Default, |listed| listed.origin.clone());
                Err(origin.problem(
                    format!("there is no tool called `{tool}`"),
                    format!("name one of {}", known.join(", ")),
                ))
            }
        }
    }

    /// Waits until no other smidge works here, then clears up after any that was killed.
    pub async fn lock(&self) -> Result<Lock, Problem> {
        let mut waited = false;
        loop {
            if let Some(lock) = self.lock_if_free()? {
                return Ok(lock);
            }
            if !std::mem::replace(&mut waited, true) {
                self.events().notice("waiting for another smidge to finish in this folder");
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    /// Clears up after a smidge that was killed, unless another one is at work here.
    pub fn clear_up(&self) -> Result<(), Problem> {
        // A command that the killed one had only just forked holds its lock for a moment longer.
        let deadline = Instant::now() + LINGERING_LOCK;
        while self.lock_if_free()?.is_none() && Instant::now() < deadline {
            std::thread::sleep(LINGERING_LOCK / 50);
        }
        Ok(())
    }

    /// As [`Toolkit::lock`], but `None` instead of a wait.
    pub(crate) fn lock_if_free(&self) -> Result<Option<Lock>, Problem> {
        let Some(lock) = self.workspace.try_lock().map_err(problem)? else { return Ok(None) };
        self.report_originals(Trial::recover(&self.workspace, &lock).map_err(problem)?);
        self.history.recover().map_err(problem)?;
        self.withdraw(true)?;
        Ok(Some(lock))
    }

    /// Runs slow work on files aside, so that the request can still be cancelled.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> T + Send + 'static,
    ) -> T {
        let workspace = Arc::clone(&self.workspace);
        let finished = tokio::task::spawn_blocking(move || work(&workspace)).await;
        finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }

    pub fn interpreter(&self) -> Interpreter {
        Interpreter {
            host: self.host.clone(),
            events: self.events().clone(),
            redactor: Arc::clone(&self.redactor),
            has_router: self.settings.router,
            record: Arc::clone(&self.record),
        }
    }

    /// Reads the secret files, whose values are then redacted.
    pub fn learn_secrets(&self) {
        self.redactor.learn_files(self.workspace.root(), self.settings.repository_root());
    }

    /// Tells the user of files that they saved while a candidate was in them.
    pub(crate) fn report_originals(&self, saved: Vec<PathBuf>) {
        for path in saved {
            self.events().notice(format!(
                "a file was changed while it held an untested candidate, so it was left as it is; the version from before is {}",
                path.display()
            ));
        }
    }
}

pub fn open_workspace(folder: &Path, home: &Home) -> Result<Workspace, Problem> {
    Workspace::open(folder, &home.data.join("workspaces")).map_err(problem)
}

fn sandbox_policy(
    settings: &Settings,
    permissions: Permissions,
    home: &Home,
    own_folders: Vec<PathBuf>,
) -> Result<Policy, Problem> {
    let grant = |entry: &smidge_settings::Grant| {
        entry
            .text
            .parse()
            .map_err(|error| entry.origin.problem(error, "correct this entry of sandbox.allow"))
    };
    let usual = Policy::default();
    Ok(Policy {
        own_folders,
        cache: Some(home.cache.join("sandbox")),
        grants: settings.sandbox_allow().iter().map(grant).collect::<Result<_, _>>()?,
        max_level: match (permissions, settings.sandbox_tier) {
            (Permissions::Full, _) | (_, SandboxTier::None) => Level::None,
            (_, SandboxTier::Landlock) => Level::Landlock,
            (_, SandboxTier::Auto) => usual.max_level,
        },
        memory: settings.sandbox_memory_mib.map(mebibytes),
        processes: settings.sandbox_processes.unwrap_or(usual.processes),
    })
}

fn mebibytes(count: u64) -> u64 {
    count.saturating_mul(1 << 20)
}

/// A workspace's error, for a person.
pub fn problem(error: smidge_workspace::Error) -> Problem {
    Problem::task(&error, error.hint())
}
