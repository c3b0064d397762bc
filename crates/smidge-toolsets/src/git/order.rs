//! What the user's own words order done to their repository. Nobody else's words count.

use std::path::Path;

use regex::regex;
use smidge_protocol::Problem;
use smidge_tools::{Ticket, find_quote};

use super::TOOLSET;
use crate::guiding::{QUESTIONS, bare_words};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    /// What the conversation has changed.
    Task,
    /// The files that it names.
    Named,
    /// The user's changes to tracked files.
    Tracked,
    /// New files too.
    Everything,
    Staged,
    /// A part that it only describes, or all but some.
    Unclear,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    None,
    TestsPass,
    /// One that smidge cannot check.
    Other,
}

pub(super) struct CommitOrder<'t> {
    pub scope: Scope,
    pub condition: Condition,
    pub paths: Vec<&'t str>,
}

/// Spares most requests the questions below. In another script, git's word could be spelt in any way.
pub(super) fn may_be_for_git(ticket: &Ticket<'_>) -> bool {
    let request = ticket.request();
    let has_repository =
        || ticket.workspace().root().ancestors().any(|it| it.join(".git").exists());
    ticket.topic() == Some(TOOLSET)
        || request.to_lowercase().contains("commit")
        || !request.is_ascii() && has_repository()
}

impl<'t> CommitOrder<'t> {
    pub(super) async fn of(ticket: &'t Ticket<'_>) -> Result<Option<Self>, Problem> {
        // Before a hash, the word is a noun.
        let words = regex!(r"(?i)\bcommit ([0-9a-f]{7,40})\b").replace_all(ticket.request(), "$1");
        let choices = [("work", false), ("commit", true)];
        if !may_be_for_git(ticket)
            || ticket.interpreter().choose(&QUESTIONS["commit"], &words, &choices).await?
                != Some(true)
        {
            return Ok(None);
        }
        let scopes = [
            ("work", Scope::Task),
            ("files", Scope::Named),
            ("mine", Scope::Tracked),
            ("all", Scope::Everything),
            ("staged", Scope::Staged),
            ("part", Scope::Unclear),
        ];
        let scope =
            ticket.choose(&QUESTIONS["commit_scope"], &scopes).await?.unwrap_or(Scope::Task);
        let conditions = [
            ("always", Condition::None),
            ("tests", Condition::TestsPass),
            ("other", Condition::Other),
        ];
        let condition = ticket
            .choose(&QUESTIONS["commit_condition"], &conditions)
            .await?
            .unwrap_or(Condition::None);
        let is_path = |word: &&str| {
            word.contains(['.', '/']) || ticket.workspace().root().join(word).is_file()
        };
        let paths = bare_words(ticket.request()).filter(is_path).filter(|_| scope == Scope::Named);
        Ok(Some(Self { scope, condition, paths: paths.collect() }))
    }

    /// Whether it names `path`, or a folder above it.
    pub(super) fn names(&self, path: &Path) -> bool {
        self.paths.iter().any(|named| path.starts_with(named.trim_start_matches("./")))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum BranchOrder<'t> {
    /// To make one, with this name if it has one.
    New(Option<&'t str>),
    /// To commit on this one.
    On(&'t str),
}

impl<'t> BranchOrder<'t> {
    pub(super) async fn of(ticket: &'t Ticket<'_>) -> Result<Option<Self>, Problem> {
        let answer = ticket.reading(&QUESTIONS["branch"]).await?;
        let mut words = bare_words(&answer);
        let label = words.next().unwrap_or_default();
        let name = words.next().and_then(|name| find_quote(ticket.request(), name));
        Ok(match label {
            "new" => Some(Self::New(name)),
            "on" => name.map(Self::On),
            _ => None,
        })
    }
}
