//! Puts the files that a request changed through the project's formatter.

use std::path::Path;

use smidge_code::project::{Formatter, formatted_where_changed};
use smidge_code::{Language, is_hand_written};
use smidge_protocol::{Event, Problem};
use smidge_sandbox::{Command, Ran};
use smidge_workspace::{Change, edit};

use crate::checks::NONE;
use crate::seen::digest;
use crate::{Ticket, problem};

/// Formatted, a file of this size still fits in what is kept of a command's output.
const MAX_FILE_BYTES: usize = 512 << 10;
/// More changed files than this come from a generator or a checkout, not from the model's hand.
const MAX_FILES: usize = 50;

impl Ticket<'_> {
    /// Formats the changed files, undoably. True if that altered any.
    pub async fn format_changes(&self) -> Result<bool, Problem> {
        let mut altered = false;
        let changes = self.way_back(|path| self.allows_trial(path))?;
        for Change { path, before: now, after: original } in changes.iter().take(MAX_FILES) {
            let key =
                |content: &[u8]| digest(&[path.as_os_str().as_encoded_bytes(), content].concat());
            let Some(now) = now.as_deref().filter(|now| now.len() <= MAX_FILE_BYTES) else {
                continue;
            };
            if is_hand_written(path, now)
                && self.checks.lock().unwrap().formatted.insert(key(now))
                && let Ok(now) = str::from_utf8(now)
                && let Some(formatter) = self.formatter(path).await
                && let Some(text) =
                    self.formatted(&formatter, path, original.as_deref(), now).await?
            {
                self.checks.lock().unwrap().formatted.insert(key(text.as_bytes()));
                self.apply(vec![rewrite(path, now, &text)]).map_err(problem)?;
                self.events().send(Event::Formatted { path: path.display().to_string() });
                altered = true;
            }
        }
        Ok(altered)
    }

    async fn formatter(&self, path: &Path) -> Option<Formatter> {
        let Some(command) = self.toolkit.settings().formatter.clone() else {
            let formatter = self.project().formatter(path)?;
            return self.may_run(&formatter.command).await.then_some(formatter);
        };
        let applies = !command.trim().eq_ignore_ascii_case(NONE) && Language::of(path).is_some();
        let folder = self.workspace().root().to_owned();
        applies.then_some(Formatter { command, folder, is_declared: true })
    }

    /// What the file should hold in place of `now`, if that is anything else.
    async fn formatted(
        &self,
        formatter: &Formatter,
        path: &Path,
        original: Option<&[u8]>,
        now: &str,
    ) -> Result<Option<String>, Problem> {
        let line = self.project().format_line(formatter, path);
        let (command, tester) =
            (Command::new(&line, self.toolkit.settings().shell_timeout), self.tester(&line));
        let format = async |text: &str| {
            let tester = tester.with_changes(&[rewrite(path, now, text)]);
            tester.run_in_private(&command).await.map(|ran| printed(&ran, text))
        };
        let Some(whole) = format(now).await? else {
            let (command, path) = (&formatter.command, path.display());
            self.events()
                .notice(format!("`{command}` did not print {path} formatted, so it was left"));
            return Ok(None);
        };
        let text = match original.map(String::from_utf8_lossy) {
            _ if whole == now => return Ok(None),
            None => whole,
            Some(original) if format(&original).await?.as_deref() == Some(&*original) => whole,
            Some(original) if formatter.is_declared => {
                // Some corrections are right only together. What formats to the same is the same code.
                let part = formatted_where_changed(&original, now, &whole);
                if part == now || format(&part).await? != Some(whole) {
                    return Ok(None);
                }
                part
            }
            Some(_) => return Ok(None),
        };
        Ok(Some(text))
    }
}

/// What a run made of `text`, in its line endings. It goes only into the file, so it is not redacted.
fn printed(ran: &Ran, text: &str) -> Option<String> {
    // A command that works in place prints a report, which must never become the file.
    let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).count();
    let is_code = letters(&ran.output).abs_diff(letters(text)) <= letters(text) / 10;
    let output = edit::in_line_endings_of(text.as_bytes(), &ran.output.replace("\r\n", "\n"));
    (ran.succeeded() && is_code).then_some(output)
}

fn rewrite(path: &Path, before: &str, after: &str) -> Change {
    Change { path: path.to_owned(), before: Some(before.into()), after: Some(after.into()) }
}
