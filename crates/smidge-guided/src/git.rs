//! Requests about the repository. Their wording picks a git tool, and git has the answer.

use std::sync::LazyLock;

use regex::{Regex, regex};
use serde_json::{Value, json};
use smidge_code::lookup;
use smidge_protocol::Problem;
use smidge_tools::{BranchOrder, CommitOrder, GIT_TOOLSET, mentions, opens_with_git_order};

use crate::{Finding, Guide};

/// What a request wants to know of git.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GitQuestion {
    Who,
    LastCommit,
    Log,
    Branches,
    Status,
    Changes,
}

/// Every wording has one of these.
const CUES: [&str; 10] =
    ["who", "when", "blame", "commit", "git", "branch", "chang", "modified", "staged", "diff"];
/// The first that matches decides.
static WORDINGS: LazyLock<[(GitQuestion, Regex); 6]> = LazyLock::new(|| {
    let pattern = |source: &str| Regex::new(&format!("(?xi){source}")).expect("a valid pattern");
    let show = r"^(please\s+)?(show|list|print|display|run|give|what\s+(is|are|were)|what's)(\s+(me|the|my|our|all))*\s+";
    let end = r"(\s+(of|for|to|in|on|since)\s.*)?[\s.?!]*$";
    let shown = |what: &str| pattern(&format!(r"({show}|^)({what}){end}"));
    [
        (
            GitQuestion::Who,
            pattern(
                r"^(who\s+(last\s+)?(changed|wrote|added|edited|modified|touched|introduced|broke) | (git\s+)?blame\s
                    | when\s+was\s.+\s(changed|added|edited|modified|written))",
            ),
        ),
        (GitQuestion::LastCommit, pattern(r"^(what|show)\b.*\b(last|latest|previous)\s+commit\b")),
        (
            GitQuestion::Log,
            shown(
                r"git\s+(log|history) | commit\s+(log|history) | ((last|latest|recent)\s+(\d+\s+)?)?commits",
            ),
        ),
        (GitQuestion::Branches, shown(r"(git\s+)?branches | git\s+branch")),
        (
            GitQuestion::Status,
            pattern(&format!(
                r"({show}|^)git\s+status | ^(what|which)\s+branch\s+(am|are|is\s+this)\b
                    | ^(what|which)\s+files\s+(have\s+|are\s+|did\s+I\s+)?(changed?|modified|staged)[\s?]*$"
            )),
        ),
        (
            GitQuestion::Changes,
            shown(
                r"what('s|\s+has|\s+have\s+(I|we)|\s+did\s+(I|we))?\s+(changed?|staged) | (git\s+)?diff
                    | ((uncommitted|staged|local|current)\s+)?changes",
            ),
        ),
    ]
});

impl GitQuestion {
    pub fn in_request(request: &str) -> Option<Self> {
        if !mentions(request, &CUES) {
            return None;
        }
        WORDINGS.iter().find(|(_, wording)| wording.is_match(request.trim())).map(|(it, _)| *it)
    }
}

impl Guide<'_> {
    /// `None` if `request` is not about git, or there are no git tools.
    pub(crate) async fn git(&self, request: &str) -> Result<Option<Finding>, Problem> {
        if opens_with_git_order(request) {
            return Ok(self.git_orders().await);
        }
        let Some(question) = GitQuestion::in_request(request).filter(|_| self.has_git()) else {
            return Ok(None);
        };
        let path = self.files_named_in(request).into_iter().next();
        let number = |wording: &Regex, group| {
            wording.captures(request)?.get(group)?.as_str().parse::<usize>().ok()
        };
        let lines = regex!(r"(?xi)(?:\blines?\s+|\w:)(\d{1,9})(?:\s*(?:-|to)\s*(\d{1,9}))?");
        let (tool, args) = match question {
            GitQuestion::Who => match (number(lines, 1), &path) {
                (Some(start), Some(_)) => {
                    let end = number(lines, 2).unwrap_or(start);
                    ("git_blame", json!({ "path": path, "start": start, "end": end }))
                }
                _ => match self.definition_in(request, path.as_deref()).await? {
                    Some(lines) => ("git_blame", lines),
                    None if path.is_some() => ("git_log", json!({ "path": path })),
                    None => {
                        let reason = "Found no such code. Name a file or a definition.";
                        return Ok(Some(Finding::GaveUp(reason.into())));
                    }
                },
            },
            GitQuestion::LastCommit => ("git_diff", json!({ "commit": "HEAD", "path": path })),
            GitQuestion::Log => {
                let count = number(regex!(r"(?xi)\b(\d{1,4})\s+commits"), 1);
                ("git_log", json!({ "path": path, "count": count }))
            }
            GitQuestion::Branches => ("git_branch", json!({})),
            GitQuestion::Status => ("git_status", json!({})),
            GitQuestion::Changes => {
                let since = regex!(r"(?xi)\bsince\s+`?([\w./~^-]*\w)").captures(request);
                let since = since.map(|found| found[1].to_owned());
                let staged =
                    request.to_lowercase().split_whitespace().any(|it| it.starts_with("staged"));
                ("git_diff", json!({ "path": path, "since": since, "staged": staged }))
            }
        };
        let place = (tool == "git_blame").then(|| {
            format!(
                "{}, lines {}-{}:\n",
                args["path"].as_str().unwrap_or_default(),
                args["start"],
                args["end"]
            )
        });
        Ok(Some(Finding::from(self.call(tool, args).await).after(&place.unwrap_or_default())))
    }

    /// Makes the branch and the commit that the user's request orders, if it orders either.
    pub async fn git_orders(&self) -> Option<Finding> {
        let request = self.has_git().then(|| self.workbench.request())?;
        let (branch, commit) = (BranchOrder::in_request(request), CommitOrder::in_request(request));
        let mut done = String::new();
        if let Some(BranchOrder { name }) = branch {
            let Some(name) = name else {
                return Some(Finding::GaveUp(
                    "Name the branch, as in: create a branch called fix/login".into(),
                ));
            };
            let made = self.call("git_branch", json!({ "name": name })).await;
            if !made.ok || commit.is_none() {
                return Some(made.into());
            }
            done = made.text + "\n";
        }
        let order = commit?;
        if order.has_exception {
            return Some(
                Finding::GaveUp(
                    "Not committed. Name the files to commit, not those to leave out.".into(),
                )
                .after(&done),
            );
        }
        let root = self.workbench.workspace().root();
        let is_path = |word: &&String| word.contains(['.', '/']) || root.join(word).exists();
        let mut paths: Vec<_> = order.paths.iter().filter(is_path).map(String::as_str).collect();
        if paths.is_empty() && order.means_everything && !order.means_staged {
            paths.push(".");
        }
        let args =
            json!({ "message": order.message, "paths": paths, "staged": order.means_staged });
        Some(Finding::from(self.call("git_commit", args).await).after(&done))
    }

    fn has_git(&self) -> bool {
        self.workbench.toolkit().registry().toolsets().contains(&GIT_TOOLSET)
    }

    /// The arguments that blame the definition which `request` names, or else the code that it is
    /// most likely about.
    async fn definition_in(
        &self,
        request: &str,
        file: Option<&std::path::Path>,
    ) -> Result<Option<Value>, Problem> {
        let toolkit = self.workbench.toolkit();
        let name = name_in(request).unwrap_or_default().to_owned();
        let found = toolkit.blocking(move |workspace| lookup(workspace, &name)).await;
        let mut definitions =
            found.definitions.into_iter().filter(|it| file.is_none_or(|file| it.path == file));
        let place = match definitions.next() {
            Some(it) => Some((it.path, it.symbol.line, it.symbol.end_line)),
            None if file.is_some() => None,
            None => toolkit.find(request, 1).await?.pop().map(|it| (it.path, it.line, it.end_line)),
        };
        Ok(place.map(|(path, start, end)| json!({ "path": path.to_string_lossy(), "start": start, "end": end })))
    }
}

/// A word that is written like code, or else the one after the verb.
fn name_in(request: &str) -> Option<&str> {
    let after_verb = regex!(
        r"(?xi) ^(?:who\s+(?:last\s+)?\w+ | (?:git\s+)?blame | when\s+was)\s+
            (?:the\s+)? (?:(?:function|method|class)\s+)? ([\w.]*\w)"
    );
    let found = regex!(r"`([\w.]+)").captures(request).or_else(|| after_verb.captures(request))?;
    Some(found.get(1)?.as_str())
}

#[cfg(test)]
mod tests {
    use super::GitQuestion::{self, *};

    #[test]
    fn only_questions_about_the_repository_go_to_git() {
        let cases = [
            ("Who changed `parse`?", Some(Who)),
            ("when was util.py last changed?", Some(Who)),
            ("What did the last commit do?", Some(LastCommit)),
            ("show the last 3 commits", Some(Log)),
            ("git log of a.py", Some(Log)),
            ("list branches", Some(Branches)),
            ("Which branch am I on?", Some(Status)),
            ("git status", Some(Status)),
            ("what changed?", Some(Changes)),
            ("What have I changed in a.py?", Some(Changes)),
            ("show me the staged changes", Some(Changes)),
            ("what changed since main", Some(Changes)),
            ("Who calls parse?", None),
            ("What changes the cache size?", None),
            ("show the log file", None),
            ("Which branch handles empty input?", None),
        ];
        for (request, expected) in cases {
            assert_eq!(GitQuestion::in_request(request), expected, "{request}");
        }
    }
}
