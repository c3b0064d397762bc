//! Decides, without asking anyone, whether a call may run.

use std::path::{Path, PathBuf};

use smidge_protocol::Permissions;
use smidge_sandbox::{is_obeyed_by_git, package_manager_grants, runs_outside_later};
use smidge_settings::{Action as RuleAction, Rule, Rules, Subject};
use smidge_workspace::secrets::{contains_marker, is_secret};
use smidge_workspace::{Change, Workspace};

use super::read_only;
use crate::{Effect, GitWrite};

/// In rising order of caution.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Decision {
    Allow,
    Ask { why: &'static str, always: Always },
    Deny(&'static str),
}

/// What the answer "always" would allow.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Always {
    /// Nothing: a rule asks, and that beats any rule that allows.
    Nothing,
    EveryCall,
    /// The calls that match this pattern.
    Matching(String),
    /// The commands that begin so.
    Beginning(String),
}

pub(super) struct Policy<'a> {
    pub permissions: Permissions,
    pub rules: &'a Rules,
    pub workspace: &'a Workspace,
    /// smidge's settings and stores, in case they lie inside the workspace.
    pub own_folders: &'a [PathBuf],
    pub is_sandboxed: &'a dyn Fn() -> bool,
}

/// The tool whose rules hold for every way of running a command.
const SHELL: &str = "shell";
/// Commands whose arguments differ from one run to the next, and matter little.
const CHECKS: &str = "npm test, npm run test, npm run lint, npm run build, pnpm test, yarn test, node --test, \
    npx jest, npx vitest, npx tsc, npx eslint, pytest, python -m pytest, python3 -m pytest, uv run pytest, \
    poetry run pytest, python -m unittest, python3 -m unittest, mypy, ruff check, cargo test, cargo check, \
    cargo build, cargo clippy, go test, go build, go vet, mvn test, gradle test, ./gradlew test, dotnet test";
const BY_RULE: &str = "a rule in the settings says so";
const MARKED: &str = "it has a redaction marker in place of a real value";
pub(super) const READ_ONLY: &str = "permissions are read-only";
const ASK_MODE: &str = "permissions are set to ask";

impl Policy<'_> {
    pub(super) fn decide(&self, tool: &str, effect: &Effect) -> Decision {
        match effect {
            Effect::None => self.ruled(tool, Subject::None, Decision::Allow),
            Effect::Read(path) => {
                let by_rules = |tool| self.ruled(tool, Subject::Path(path), Decision::Allow);
                // To look at an image is to read it.
                let as_reading = by_rules(if tool == crate::IMAGE_ASK { "read" } else { tool });
                by_rules(tool).max(as_reading).max(self.guarded(tool, path, false))
            }
            Effect::Change(changes) => changes
                .iter()
                .map(|change| self.change(tool, change))
                .max()
                .unwrap_or(Decision::Allow),
            Effect::Command(line) => {
                let only_looks = read_only::quoted(line, self.workspace).is_some();
                self.command(
                    tool,
                    line,
                    only_looks,
                    self.rules.verdict(tool, Subject::Command(line)),
                )
            }
            // What `cat x` does there depends on the shell's folder and `PATH`, or on the program.
            Effect::Typed(line) => {
                let verdicts =
                    [tool, SHELL].map(|tool| self.rules.verdict(tool, Subject::Command(line)));
                self.command(tool, line, false, verdicts.into_iter().max().flatten())
            }
            Effect::Git(write) => self.git(tool, write),
            Effect::Lasting { is_ordered, .. } => self.lasting(tool, *is_ordered),
            Effect::Send { texts, is_vouched } => self.send(tool, texts, *is_vouched),
            Effect::Remote { host, command, is_direct } => {
                self.remote(tool, host, command, *is_direct)
            }
            Effect::Trials(_) | Effect::Outside(_) if self.permissions == Permissions::ReadOnly => {
                Decision::Deny(READ_ONLY)
            }
            Effect::Trials(_) if self.permissions == Permissions::Ask => self.ruled(
                tool,
                Subject::None,
                Decision::Ask { why: ASK_MODE, always: Always::EveryCall },
            ),
            Effect::Trials(_) => self.ruled(tool, Subject::None, Decision::Allow),
            Effect::Outside(_) if self.permissions == Permissions::Full => {
                self.ruled(tool, Subject::None, Decision::Allow)
            }
            Effect::Outside(_) => self.ruled(
                tool,
                Subject::None,
                Decision::Ask { why: "it acts outside the sandbox", always: Always::EveryCall },
            ),
        }
    }

    fn change(&self, tool: &str, change: &Change) -> Decision {
        let has_marker = |side: &Option<Vec<u8>>| side.as_deref().is_some_and(contains_marker);
        if has_marker(&change.after) && !has_marker(&change.before) {
            return Decision::Deny(MARKED);
        }
        let usual = match self.permissions {
            Permissions::ReadOnly => return Decision::Deny(READ_ONLY),
            Permissions::Ask => Decision::Ask { why: ASK_MODE, always: Always::EveryCall },
            Permissions::Workspace | Permissions::Full => Decision::Allow,
        };
        self.ruled(tool, Subject::Path(&change.path), usual).max(self.guarded(
            tool,
            &change.path,
            true,
        ))
    }

    fn command(
        &self,
        tool: &str,
        line: &str,
        only_looks: bool,
        verdict: Option<RuleAction>,
    ) -> Decision {
        if contains_marker(line.as_bytes()) {
            return Decision::Deny(MARKED);
        }
        let exactly =
            |why| Decision::Ask { why, always: Always::Matching(Rule::literal(line.trim())) };
        let usual = match self.permissions {
            Permissions::Full => Decision::Allow,
            _ if only_looks => Decision::Allow,
            Permissions::ReadOnly => return Decision::Deny(READ_ONLY),
            _ if package_manager_grants(line).is_some() => {
                let network = self.ask_unless_named(
                    tool,
                    line.trim(),
                    "it uses the network and a package cache",
                );
                return obey(verdict, Decision::Allow).max(network);
            }
            _ if !(self.is_sandboxed)() => exactly("there is no sandbox on this machine"),
            Permissions::Ask if let Some(start) = check_in(line) => {
                Decision::Ask { why: ASK_MODE, always: Always::Beginning(start.into()) }
            }
            Permissions::Ask => exactly(ASK_MODE),
            Permissions::Workspace => Decision::Allow,
        };
        obey(verdict, usual)
    }

    fn git(&self, tool: &str, write: &GitWrite) -> Decision {
        // An approval is for what was shown, so none is remembered.
        let ask = |why| Decision::Ask { why, always: Always::Nothing };
        let usual = match self.permissions {
            Permissions::ReadOnly => return Decision::Deny(READ_ONLY),
            Permissions::Ask => ask(ASK_MODE),
            Permissions::Workspace => write.doubt.map_or(Decision::Allow, ask),
            Permissions::Full => Decision::Allow,
        };
        let paths = write.paths.iter().map(|path| (tool, Subject::Path(path)));
        paths
            .chain([(SHELL, Subject::Command(&write.command))])
            .map(|(tool, subject)| self.ruled(tool, subject, Decision::Allow))
            .fold(self.ruled(tool, Subject::None, usual), Decision::max)
    }

    /// A file or a page may have put the words into the model's mouth, so even `full` asks, and only
    /// a rule that names the tool counts as approval.
    fn lasting(&self, tool: &str, is_ordered: bool) -> Decision {
        let names_it =
            |rule: &Rule| rule.action == RuleAction::Allow && rule.tool.as_deref() == Some(tool);
        let usual = match self.permissions {
            Permissions::ReadOnly => Decision::Deny(READ_ONLY),
            _ if is_ordered || self.rules.0.iter().any(names_it) => Decision::Allow,
            _ => {
                Decision::Ask { why: "it lasts into other conversations", always: Always::Nothing }
            }
        };
        self.ruled(tool, Subject::None, Decision::Allow).max(usual)
    }

    /// Sending changes nothing here, so it is the same under `read-only`.
    fn send(&self, tool: &str, texts: &[String], is_vouched: bool) -> Decision {
        let usual = if is_vouched || self.permissions == Permissions::Full {
            Decision::Allow
        } else {
            Decision::Ask {
                why: "it sends out text that you did not write",
                always: Always::Nothing,
            }
        };
        let decide = |text: &String| self.ruled_by_name(tool, Subject::Text(text), usual.clone());
        texts.iter().map(decide).max().unwrap_or(usual)
    }

    /// A rule allows `HOST COMMAND`, and restricts that or the command on every host.
    fn remote(&self, tool: &str, host: &str, command: &str, is_direct: bool) -> Decision {
        let line = format!("{host} {command}");
        let usual = match self.permissions {
            _ if contains_marker(command.as_bytes()) => return Decision::Deny(MARKED),
            Permissions::ReadOnly => return Decision::Deny(READ_ONLY),
            Permissions::Full => Decision::Allow,
            Permissions::Workspace if is_direct => Decision::Allow,
            _ => Decision::Ask {
                why: "undo does not reach another machine",
                always: Always::Matching(Rule::literal(&line)),
            },
        };
        let on_every_host = self.ruled(tool, Subject::Command(command), Decision::Allow);
        self.ruled_by_name(tool, Subject::Command(&line), usual).max(on_every_host)
    }

    /// A rule that allows `*.md` to every tool was not written with other machines in mind.
    fn ruled_by_name(&self, tool: &str, subject: Subject, usual: Decision) -> Decision {
        let counts = |rule: &&Rule| rule.action != RuleAction::Allow || rule.tool.is_some();
        let rules = Rules(self.rules.0.iter().filter(counts).cloned().collect());
        obey(rules.verdict(tool, subject), usual)
    }

    fn ruled(&self, tool: &str, subject: Subject, usual: Decision) -> Decision {
        obey(self.rules.verdict(tool, subject), usual)
    }

    /// What holds for a path at every level of permissions.
    fn guarded(&self, tool: &str, path: &Path, changes: bool) -> Decision {
        let absolute = self.workspace.root().join(path);
        if self.own_folders.iter().any(|folder| absolute.starts_with(folder)) {
            return Decision::Deny("the file is one of smidge's own");
        }
        if changes
            && absolute.components().any(|part| part.as_os_str().eq_ignore_ascii_case(".git"))
        {
            return Decision::Deny("git's own files are never changed");
        }
        let why = match () {
            () if is_secret(&absolute) => "the file holds secrets",
            () if changes
                && (runs_outside_later(path)
                    || is_obeyed_by_git(self.workspace.root(), &absolute)) =>
            {
                "the file is later run outside the sandbox"
            }
            () => return Decision::Allow,
        };
        self.ask_unless_named(tool, &path.to_string_lossy(), why)
    }

    /// Only a rule that names exactly `subject` counts as approval here: a wildcard was not written
    /// with it in mind.
    fn ask_unless_named(&self, tool: &str, subject: &str, why: &'static str) -> Decision {
        let pattern = Rule::literal(subject);
        let names_it = |rule: &Rule| {
            rule.action == RuleAction::Allow
                && rule.pattern.as_ref() == Some(&pattern)
                && rule.tool.as_ref().is_none_or(|name| name == tool)
        };
        if self.rules.0.iter().any(names_it) {
            Decision::Allow
        } else {
            Decision::Ask { why, always: Always::Matching(pattern) }
        }
    }
}

/// How `line` begins, if it is one command that tests, builds or lints.
fn check_in(line: &str) -> Option<&'static str> {
    let line = line.trim().trim_end_matches(" 2>&1");
    let begins = |start: &&str| {
        line.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    CHECKS.split(", ").find(begins).filter(|_| !line.contains(|c| "|&;<>()$`#\n".contains(c)))
}

fn obey(verdict: Option<RuleAction>, usual: Decision) -> Decision {
    match verdict {
        Some(RuleAction::Deny) => Decision::Deny(BY_RULE),
        Some(RuleAction::Ask) => Decision::Ask { why: BY_RULE, always: Always::Nothing },
        Some(RuleAction::Allow) => Decision::Allow,
        None => usual,
    }
}
