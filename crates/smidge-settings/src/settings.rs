//! The settings of one workspace, as callers see them.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use smidge_protocol::Problem;
use smidge_workspace::hex_digest;

use crate::definitions::{Definition, MCP};
use crate::layer::{self, Entry, Setting};
use crate::record::RecordFile;
use crate::resolve::Resolved;
use crate::stack::{Layers, Untrusted, folders_between, root_of};
use crate::{
    Action, CustomTool, Database, Flags, Grant, Home, Instructions, Listed, Listing, McpServer,
    Origin, Rule, Rules, SkillFolder, Values,
};

pub type Environment = BTreeMap<String, String>;

/// What one run adds to the settings files.
#[derive(Clone, Default)]
pub struct Sources {
    /// The file named by `--settings`.
    pub extra_file: Option<PathBuf>,
    /// The files named by `--mcp-config`.
    pub mcp_files: Vec<PathBuf>,
    pub flags: Flags,
    pub trust_for_this_run: bool,
    pub environment: Environment,
}

impl Sources {
    /// This process's environment, and nothing else.
    pub fn from_process() -> Self {
        let environment = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        Self { environment, ..Self::default() }
    }
}

/// The settings of one workspace. It dereferences to its [`Values`], as in `settings.max_turns`.
#[derive(Clone)]
pub struct Settings {
    resolved: Resolved,
    home: Home,
    workspace: PathBuf,
    repository: PathBuf,
    untrusted: Vec<Untrusted>,
    withheld: Vec<Listed>,
}

impl Settings {
    pub fn load(home: &Home, workspace: &Path, sources: Sources) -> Result<Self, Problem> {
        let workspace = workspace.canonicalize().map_err(|error| {
            let cause = format!("cannot open the workspace {}: {error}", workspace.display());
            Problem::usage(cause, "name an existing folder with -C")
        })?;
        // The file only documents the defaults, so a read-only home can do without it.
        drop(home.write_first_settings());

        let mut layers = Layers::of_user(home, &workspace, &sources)?;
        let marker = layers.root_marker()?;
        let own_files = [Some(home.settings_file()), sources.extra_file.clone()];
        let innermost = layers.read_project(&workspace, &marker, own_files.iter().flatten())?;

        let (mut untrusted, unreadable) =
            layers.read_servers(home, &workspace, &marker, sources.trust_for_this_run)?;
        let mut resolved = None;
        if !sources.trust_for_this_run
            && let Some(folder) = innermost
        {
            let (harmless, withheld) = layers.resolve_untrusted()?;
            let pending = Untrusted::new(&withheld, RecordFile::of(home, folder));
            if pending.waits()? {
                resolved = Some(harmless);
                untrusted.insert(0, pending);
            }
        }
        let mut resolved = resolved.map_or_else(|| layers.resolve(), Ok)?;
        resolved.definitions.skipped.extend(unreadable);
        let withheld = untrusted.iter().flat_map(|it| it.parts.clone()).collect();
        let repository = root_of(&workspace, &resolved.values.root_marker).to_owned();
        Ok(Self { resolved, home: home.clone(), workspace, repository, untrusted, withheld })
    }

    /// These settings with `flags` laid over them. No file is read again.
    pub fn with_flags(mut self, flags: &Flags) -> Result<Self, Problem> {
        let environment = Environment::new();
        self.resolved.apply(&layer::of_invocation(&environment, flags), &environment)?;
        Ok(self)
    }

    /// These settings with another test command, or with none. It is taken as it is written.
    pub fn with_test(mut self, command: Option<String>) -> Self {
        self.resolved.values.test = command;
        self
    }

    /// The nearest folder at or above the workspace that has the root marker, or the workspace.
    pub fn repository_root(&self) -> &Path {
        &self.repository
    }

    /// Whether `allow_test_changes` covers `path`, by its whole self, its name or a folder above it.
    pub fn lets_tests_change(&self, path: &Path) -> bool {
        let globs = self
            .allow_test_changes
            .iter()
            .map(|it| it.trim_start_matches("./").trim_end_matches('/'));
        let mut matchers = globs.flat_map(globset::Glob::new).map(|glob| glob.compile_matcher());
        let names = || path.ancestors().chain(path.file_name().map(Path::new));
        matchers.any(|matcher| names().any(|name| matcher.is_match(name)))
    }

    pub fn rules(&self) -> &Rules {
        &self.resolved.rules
    }

    /// The `sandbox.allow` entries of all layers.
    pub fn sandbox_allow(&self) -> &[Grant] {
        &self.resolved.grants
    }

    /// Values to redact: API keys, passwords in addresses, and secret-looking variables that were
    /// filled in, even where a higher layer replaced them.
    pub fn secrets(&self) -> &[String] {
        &self.resolved.secrets
    }

    pub fn mcp_servers(&self) -> impl Iterator<Item = &McpServer> {
        self.resolved.definitions.servers.values()
    }

    /// Adds a server for this run, above those of the files. Its text is taken as it is.
    pub fn add_mcp_server(&mut self, McpServer { name, transport }: McpServer) {
        let fields = toml::Value::try_from(transport).unwrap_or(toml::Table::new().into());
        let (definition, origin) =
            (Definition { section: MCP, name, fields }, Origin::Flag("this run".into()));
        let secrets = self.resolved.definitions.add(&definition, &origin, &Environment::new());
        self.resolved.secrets.extend(secrets);
    }

    pub fn databases(&self) -> &[Database] {
        &self.resolved.definitions.databases
    }

    pub fn custom_tools(&self) -> impl Iterator<Item = &CustomTool> {
        self.resolved.definitions.tools.values()
    }

    /// The names of the custom tools, with those that are broken or not trusted.
    pub fn custom_tool_names(&self) -> &[String] {
        &self.resolved.definitions.tool_names
    }

    /// For the user: each broken definition of a server or a tool, and what is wrong with it.
    pub fn skipped(&self) -> &[String] {
        &self.resolved.definitions.skipped
    }

    /// Whether a flag, a variable or a file gives `key` its value.
    pub fn is_set(&self, key: &str) -> bool {
        self.resolved.listed().iter().any(|it| it.key == key && it.origin != crate::Origin::Default)
    }

    pub fn listing(&self) -> Listing {
        let (withheld, skipped) = (self.withheld.clone(), self.skipped().to_vec());
        Listing { settings: self.resolved.listed(), withheld, skipped }
    }

    /// Reads AGENTS.md from the team's folder, the user's, and the repository root down.
    pub fn instructions(&self) -> Instructions {
        let project = folders_between(&self.repository, &self.workspace);
        let (root, team) = (&*self.repository, self.extends.as_deref());
        let team = team.map(|team| (team, team.starts_with(root).then_some(root)));
        let project = project.into_iter().map(|folder| (folder, Some(root)));
        self.read_instructions(team.into_iter().chain([(&*self.home.config, None)]).chain(project))
    }

    /// Reads the AGENTS.md of one folder below the workspace.
    pub fn instructions_in(&self, folder: &Path) -> Instructions {
        self.read_instructions(
            [(&*self.workspace.join(folder), Some(&*self.repository))].into_iter(),
        )
    }

    fn read_instructions<'a>(
        &self,
        folders: impl Iterator<Item = (&'a Path, Option<&'a Path>)>,
    ) -> Instructions {
        let is_open = |file: &Path| {
            !file.strip_prefix(&self.workspace).is_ok_and(|path| self.rules().hide(path))
        };
        Instructions::read(folders, is_open)
    }

    /// Where skills are looked for. Of two with one name, the one in the earlier folder counts.
    pub fn skill_folders(&self) -> Vec<SkillFolder> {
        SkillFolder::all(self, &self.home, &folders_between(&self.repository, &self.workspace))
    }

    /// The files that hold what is remembered of the user, and of this repository.
    pub fn memory_files(&self) -> [PathBuf; 2] {
        let name = self.repository.file_name().unwrap_or_default().to_string_lossy();
        let place = hex_digest(self.repository.as_os_str().as_encoded_bytes());
        let files = ["user.md".to_owned(), format!("projects/{name:.40}-{place:.12}.md")];
        files.map(|file| self.home.data.join("memory").join(file))
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// What the project sets but was ignored, because the user has not trusted it.
    pub fn withheld(&self) -> &[Listed] {
        &self.withheld
    }

    /// Trusts what [`Self::withheld`] lists, as it was when loaded. Load again to use it.
    pub fn trust(&self) -> Result<(), Problem> {
        self.untrusted.iter().try_for_each(|Untrusted { digest, record, .. }| {
            record.update(|record| record.trusted = Some(digest.clone()))
        })
    }

    /// Allows calls of `tool` that match `pattern` in this workspace, from now on and in later
    /// runs. If it cannot be saved, it still holds for these settings.
    pub fn remember_allow(&mut self, tool: &str, pattern: Option<&str>) -> Result<(), Problem> {
        let (tool, pattern) = (Some(tool.to_owned()), pattern.map(str::to_owned));
        let rule = Rule { action: Action::Allow, tool, pattern };
        self.approve(Setting::Rule(rule.clone()))?.update(|record| add(&mut record.rules, rule))
    }

    /// Adds a `sandbox.allow` entry for this workspace, as [`Self::remember_allow`] adds a rule.
    pub fn remember_sandbox_allow(&mut self, entry: &str) -> Result<(), Problem> {
        self.approve(Setting::Grant(entry.to_owned()))?
            .update(|record| add(&mut record.sandbox_allow, entry.to_owned()))
    }

    fn approve(&mut self, setting: Setting) -> Result<RecordFile, Problem> {
        let record = RecordFile::of(&self.home, &self.workspace);
        self.resolved.set(&Entry { setting, origin: record.origin() }, &Environment::new())?;
        Ok(record)
    }
}

impl Deref for Settings {
    type Target = Values;

    fn deref(&self) -> &Values {
        &self.resolved.values
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.listing(), f)
    }
}

fn add<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
