//! Taking requests back, and saying what that did.

use std::path::{Path, PathBuf};

use smidge_protocol::Problem;
use smidge_settings::{Home, Settings};
use smidge_workspace::history::{Conflict, Entry, History, Limits, Report, Which};

use crate::{Guided, QUESTIONS, Ticket, ToolError, Toolset, Wording};
use crate::{Toolkit, open_workspace, problem};

pub struct Undone {
    pub report: Report,
    /// The entries that were taken back, newest first.
    pub entries: Vec<Entry>,
    is_dry_run: bool,
}

impl Toolkit {
    pub async fn undo(&self, which: Which, is_dry_run: bool) -> Result<Undone, Problem> {
        let _lock = self.lock().await?;
        let mut entries = self.history.list().map_err(problem)?;
        let report = self.history.undo(which, is_dry_run).map_err(problem)?;
        entries.retain(|entry| report.undone.contains(&entry.id));
        Ok(Undone { report, entries, is_dry_run })
    }
}

/// The workspace whose history a user in `folder` means: of it and those above it, the one that
/// was last worked in. Outside a repository, that work must have reached into `folder`.
pub fn last_worked_in(folder: &Path, home: &Home) -> Result<PathBuf, Problem> {
    let here = open_workspace(folder, home)?;
    let latest = |(depth, root): (usize, &Path)| {
        here.state_dir_of(root).exists().then_some(())?;
        let history = History::open(open_workspace(root, home).ok()?.into(), Limits::default());
        let (entries, below) = (history.ok()?.list().ok()?, here.root().strip_prefix(root).ok()?);
        let entry = entries.into_iter().next()?;
        let reaches = || entry.paths.iter().any(|path| path.starts_with(below));
        (depth <= here.depth_in_repository() || reaches()).then(|| (entry.time, root.to_owned()))
    };
    let found = here.root().ancestors().enumerate().filter_map(latest).max();
    Ok(found.map_or_else(|| here.root().to_owned(), |(_, root)| root))
}

impl Undone {
    /// Each path that was left as it was, and why.
    pub fn conflicts(&self) -> impl Iterator<Item = (String, String)> {
        self.report.conflicts.iter().map(|Conflict { path, reason, earlier }| {
            let copy =
                earlier.as_ref().map(|it| format!("; its earlier version is {}", it.display()));
            (path.display().to_string(), format!("{reason}{}", copy.unwrap_or_default()))
        })
    }

    /// All of it in words. `command` is how the user undoes things where they are.
    pub fn describe(&self, command: &str) -> String {
        let verb = if self.is_dry_run { "Would undo" } else { "Undoing" };
        let heading = |entry: &Entry| {
            let kind = if entry.is_undo { "entry" } else { "request" };
            format!("{verb} {kind} {}: {}", entry.id, entry_label(entry))
        };
        let Report { id, restored, .. } = &self.report;
        let mut lines: Vec<_> = self.entries.iter().map(heading).collect();
        lines.extend(restored.iter().map(|it| format!("{} {}", it.action, it.path.display())));
        lines.extend(self.conflicts().map(|(path, reason)| format!("conflict: {path}: {reason}")));
        lines.push(match () {
            () if self.is_dry_run => "This was a dry run; nothing has changed.".into(),
            () if restored.is_empty() => "Nothing was restored.".into(),
            () => {
                id.map(|id| format!("`{command} {id}` takes this undo back.")).unwrap_or_default()
            }
        });
        lines.join("\n")
    }
}

/// An entry of the history in a few words.
pub fn entry_label(entry: &Entry) -> String {
    let request = format!("{:.50}", entry.label.lines().next().unwrap_or_default());
    let targets: Vec<_> = entry.undid.iter().map(u64::to_string).collect();
    match () {
        () if !entry.is_undo => request,
        () if entry.is_aside => format!("work set aside ({request})"),
        () if targets.is_empty() => format!("unfinished undo ({request})"),
        () => format!("undo of {} ({request})", targets.join(", ")),
    }
}

/// A model cannot undo, and a small one would only claim to have.
pub(crate) struct Undo;

#[async_trait::async_trait]
impl Toolset for Undo {
    fn purpose(&self, _: &Settings) -> Option<&'static Wording> {
        Some(&QUESTIONS["for_undo"])
    }

    async fn guide(&self, ticket: &Ticket<'_>) -> Guided {
        // With a name in it, the request is for a change like any other.
        let request = ticket.request().trim_end_matches(['.', ' ']);
        if request.contains(['.', '/', '`', '_', '(']) {
            return Ok(None);
        }
        let advice =
            "To take back the latest request, run `smidge undo`, or /undo in a conversation.";
        Err(ToolError(format!("Nothing was undone. {advice}")))
    }
}
