//! Rules that allow, ask about or deny a tool's call.

mod command;
mod wildcard;

use std::path::{Component, Path};

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

use crate::MCP_PREFIX;
use crate::definitions::respelt;
use command::CommandLine;
use wildcard::Wildcard;

/// Of two rules that match, the greater action wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule {
    pub action: Action,
    /// `None` matches every tool.
    pub tool: Option<String>,
    /// `None` matches every subject.
    pub pattern: Option<String>,
}

/// What a call acts on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject<'a> {
    /// With symlinks resolved, and relative to the workspace.
    Path(&'a Path),
    /// A line for the shell.
    Command(&'a str),
    /// An address or a query, which is matched as a whole.
    Text(&'a str),
    /// Only rules without a pattern apply.
    None,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Rules(pub Vec<Rule>);

impl Rule {
    /// The pattern that matches `text` and nothing else.
    pub fn literal(text: &str) -> String {
        wildcard::escape(text)
    }

    /// Whether the rule speaks of `tool`, which is given in lower case.
    pub fn names(&self, tool: &str) -> bool {
        let server = tool.strip_prefix(MCP_PREFIX).and_then(|rest| rest.find("__"));
        let server = server.map_or(tool, |length| &tool[..MCP_PREFIX.len() + length]);
        let matches = |name: &String| {
            let name = name.to_lowercase();
            let mut spellings = [respelt(&name), name].into_iter().map(|it| Wildcard::new(&it));
            spellings.any(|wildcard| wildcard.matches(tool) || wildcard.is_exactly(server))
        };
        self.tool.as_ref().is_none_or(matches)
    }
}

impl Rules {
    /// Whether a file's content may not be shown without asking.
    pub fn hide(&self, path: &Path) -> bool {
        let restricts =
            |subject| self.verdict("read", subject).is_some_and(|it| it != Action::Allow);
        // A rule on every read is about the calls, and says nothing of this file.
        restricts(Subject::Path(path)) && !restricts(Subject::None)
    }
    /// What the rules say of a call, if anything. Where a subject can be read in several ways, any
    /// reading is enough to ask or deny, and none but the plainest to allow.
    pub fn verdict(&self, tool: &str, subject: Subject) -> Option<Action> {
        let tool = tool.to_lowercase();
        [Action::Deny, Action::Ask, Action::Allow].into_iter().find(|action| {
            let rules = self.0.iter().filter(|rule| rule.action == *action && rule.names(&tool));
            let patterns: Vec<_> =
                rules.map(|rule| rule.pattern.as_deref().unwrap_or("*")).collect();
            match (subject, action) {
                _ if patterns.is_empty() => false,
                _ if patterns.contains(&"*") => true,
                (Subject::None, _) => false,
                (Subject::Path(path), Action::Allow) => allows_path(&patterns, path),
                (Subject::Path(path), _) => catches_path(&patterns, path),
                (Subject::Command(line), Action::Allow) => allows_command(&patterns, line),
                (Subject::Command(line), _) => catches_command(&patterns, line),
                (Subject::Text(text), _) => patterns
                    .iter()
                    .any(|it| Wildcard::new(&it.to_lowercase()).matches(&text.to_lowercase())),
            }
        })
    }
}

fn allows_command(patterns: &[&str], line: &str) -> bool {
    let wildcards = command_wildcards(patterns);
    let allowed = |command: &&str| wildcards.iter().any(|wildcard| wildcard.matches(command));
    wildcards.iter().any(|wildcard| wildcard.is_exactly(line.trim()))
        || CommandLine::new(&line.replace(" 2>&1", ""))
            .plain_commands()
            .is_some_and(|all| all.iter().all(allowed))
}

fn catches_command(patterns: &[&str], line: &str) -> bool {
    let wildcards = command_wildcards(patterns);
    CommandLine::new(line).might_run(|command| wildcards.iter().any(|w| w.matches(command)))
}

/// `git push *` also stands for `git push`.
fn command_wildcards(patterns: &[&str]) -> Vec<Wildcard> {
    let forms = patterns.iter().flat_map(|pattern| [Some(*pattern), pattern.strip_suffix(" *")]);
    forms.flatten().map(Wildcard::new).collect()
}

fn allows_path(patterns: &[&str], path: &Path) -> bool {
    let text = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
    !path.components().any(|part| part == Component::ParentDir)
        && patterns.iter().flat_map(|pattern| path_wildcards(pattern)).any(|w| w.matches(&text))
}

/// A folder's rule covers what is in it, and case and the form of accents are ignored, as on macOS.
fn catches_path(patterns: &[&str], path: &Path) -> bool {
    let folded = |text: &str| text.to_lowercase().nfc().collect::<String>();
    let wildcards: Vec<_> =
        patterns.iter().flat_map(|pattern| path_wildcards(&folded(pattern))).collect();
    let path = path.strip_prefix(".").unwrap_or(path);
    let enclosing = path.ancestors().map(|part| folded(&part.to_string_lossy()));
    let as_folder = format!("{}/", folded(&path.to_string_lossy()));
    enclosing.chain([as_folder]).any(|text| wildcards.iter().any(|w| w.matches(&text)))
}

/// Takes patterns as people write them for git: `./src/`, `**/*.lock`.
fn path_wildcards(pattern: &str) -> [Wildcard; 2] {
    let pattern = pattern.strip_prefix("./").unwrap_or(pattern);
    let pattern = if pattern.ends_with('/') { format!("{pattern}*") } else { pattern.to_owned() };
    [Wildcard::new(&pattern), Wildcard::new(&pattern.replace("**/", ""))]
}
