//! The candidates for one step of an edit, and the names by which they are judged without a test.

use std::sync::Arc;

use futures_util::TryStreamExt;
use similar::{Algorithm, DiffTag, capture_diff_slices};
use smidge_code::Language;
use smidge_protocol::{Problem, TrialResult};
use smidge_workspace::{Change, edit};

use crate::drafts::essence;
use crate::passage::quotes;
use crate::piece::Piece;
use crate::route::Step;
use crate::unit::FENCE;
use crate::words::{paths_in, words};
use crate::{Guide, Shape};

/// With no test to pick the best, a few candidates only guard against a bad one.
const CANDIDATES: usize = 4;
const NEW_FILE_TOKENS: usize = 700;
const NEW_FUNCTION_TOKENS: usize = 200;

/// The candidates for one unit, best first, without those that plainly miss the task.
pub(crate) struct Batch {
    pub changes: Vec<Change>,
    /// Some candidate left the unit as it is.
    pub agrees: bool,
}

/// The names that a task spells out, by which its candidates are judged.
pub(crate) struct Wanted<'t> {
    task: &'t str,
    renames: Vec<(&'t str, &'t str)>,
    /// One step is all that the task asks for, so it must bring some of the new names.
    all_at_once: bool,
    /// Words of the task that earlier steps brought into the code, and later ones are likely to need.
    introduced: Vec<&'t str>,
}

impl Guide<'_> {
    pub(crate) async fn batch(
        &self,
        piece: &Piece,
        question: &str,
        wanted: &Wanted<'_>,
        is_search: bool,
        is_first: bool,
    ) -> Result<Batch, Problem> {
        let unit = &piece.shown;
        let is_new =
            unit.source.is_empty() && !self.ticket.workspace().root().join(&unit.path).exists();
        let mut request = self.draft_request(&piece.sought, &self.context.before(question), true);
        if is_first && self.model.capabilities().is_slow() {
            // An edit is mostly a copy, which a lone reply gets through several times as fast.
            request.candidates = 1;
            request.temperature =
                self.temperature.or(self.model.capabilities().greedy_temperature());
        } else if is_search {
            request.candidates = request.candidates.min(2 * CANDIDATES);
        } else {
            request.candidates = CANDIDATES.min(self.model.capabilities().width);
            request.temperature = self.temperature;
        }
        request.max_tokens += if is_new { NEW_FILE_TOKENS } else { 0 };
        request.max_tokens += piece.adds.as_ref().map_or(0, |_| NEW_FUNCTION_TOKENS);

        // Left to itself, a small model goes on from the diff that it was shown.
        if let Some(start) = piece.start_of_line().filter(|start| !wanted.replaces_in(start)) {
            request.prefill = self.ticket.redact(&format!("{FENCE}{}\n{start}", unit.fence_tag()));
            request.stop.push("\n".into());
        }

        let mut batch = Batch { changes: Vec::new(), agrees: false };
        for draft in self.drafts(Arc::clone(&piece.sought), request).try_collect::<Vec<_>>().await?
        {
            let verdict = match piece.change(&draft).map(|change| wanted.without_slips(change)) {
                Err(verdict) => {
                    batch.agrees |= verdict == TrialResult::Duplicate;
                    verdict
                }
                Ok(change) if wanted.is_missed_by(&change) => TrialResult::Failed,
                Ok(change)
                    if batch
                        .changes
                        .iter()
                        .any(|it| essence(&it.after) == essence(&change.after)) =>
                {
                    TrialResult::Duplicate
                }
                Ok(change) => {
                    batch
                        .changes
                        .push(Change { before: change.before.filter(|_| !is_new), ..change });
                    continue;
                }
            };
            self.announce(&piece.location(), verdict);
        }
        batch.changes.sort_by_cached_key(|change| {
            let diff = change.diff();
            let lines = |sign| diff.lines().filter(|line| line.starts_with(sign)).count();
            (wanted.missing_from(change), lines('-'), lines('+'))
        });
        Ok(batch)
    }
}

impl<'t> Wanted<'t> {
    pub(crate) fn by(task: &'t str, shape: &'t Shape, steps: &[Step]) -> Self {
        let asked = steps.iter().filter(|step| matches!(step, Step::Asked(_)));
        Self {
            task,
            renames: shape.renames(),
            all_at_once: asked.count() == 1,
            introduced: Vec::new(),
        }
    }

    /// Takes note of the steps so far.
    pub(crate) fn after(&mut self, changes: &[Change]) {
        let sides: Vec<_> = changes.iter().map(Change::texts).collect();
        let is_new = |name: &&str| {
            sides.iter().any(|[before, after]| {
                !before.contains(name) && words(after).any(|word| word == *name)
            })
        };
        self.introduced = words(self.task).filter(is_new).collect();
        self.all_at_once = false;
    }

    pub(crate) fn is_rename(&self) -> bool {
        !self.renames.is_empty()
    }

    fn replaces_in(&self, text: &str) -> bool {
        let old =
            || self.renames.iter().map(|(old, _)| *old).chain(quotes(self.task).flat_map(words));
        words(text).any(|word| old().any(|old| old == word))
    }

    /// How many of the names that the task spells out or quotes a candidate lacks, and how often it
    /// still has one that was to be renamed.
    fn missing_from(&self, change: &Change) -> usize {
        let [before, after] = change.texts();
        let quoted = self.task.split('`').skip(1).step_by(2).flat_map(words);
        let names = new_names(self.task, &before)
            .into_iter()
            .chain(quoted)
            .chain(self.introduced.iter().copied());
        let left = words(&after).filter(|word| self.renames.iter().any(|(old, _)| old == word));
        names.filter(|name| !after.contains(name)).count() + left.count()
    }

    fn is_missed_by(&self, change: &Change) -> bool {
        let [before, after] = change.texts();
        let has = |text: &str, name: &str| words(text).any(|word| word == name);
        let mut renamed = self.renames.iter().filter(|(old, _)| has(&before, old)).peekable();
        let names = new_names(self.task, &before);
        renamed.peek().is_some() && !renamed.any(|(_, new)| has(&after, new))
            || self.all_at_once && !names.is_empty() && !names.iter().any(|it| after.contains(it))
    }

    /// `change` without what a small model does to a file while it copies it: a first line with the
    /// file's name, and in plain text, which nothing checks, lost lines that the task has no word of.
    fn without_slips(&self, change: Change) -> Change {
        let (Some(before), Some(after)) = (&change.before, &change.after) else { return change };
        let [old, new] =
            [before, after].map(|it| it.split_inclusive(|&byte| byte == b'\n').collect::<Vec<_>>());
        let diff = capture_diff_slices(Algorithm::Myers, &old, &new);
        let is_plain_addition = Language::of(&change.path).is_none()
            && diff.iter().any(|op| matches!(op.tag(), DiffTag::Insert | DiffTag::Replace));
        let pieces = diff.iter().map(|op| {
            let (was, is) = (old[op.old_range()].concat(), new[op.new_range()].concat());
            let is_slip = match op.tag() {
                DiffTag::Insert if op.old_range().start == 0 => {
                    edit::decode(&is).trim().trim_start_matches(['#', '/', ' '])
                        == change.path.to_string_lossy()
                }
                DiffTag::Delete if is_plain_addition => !words(&edit::decode(&was))
                    .any(|lost| words(self.task).any(|word| word == lost)),
                _ => false,
            };
            if is_slip { was } else { is }
        });
        Change { after: Some(pieces.flatten().collect()), ..change }
    }
}

/// The options and identifiers that `task` spells out and `source` does not have yet.
fn new_names<'t>(task: &'t str, source: &str) -> Vec<&'t str> {
    let is_path =
        |word: &str| paths_in(task).any(|path| !path.starts_with('.') && path.contains(word));
    let words = task.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-');
    let is_name = |word: &&str| {
        word.contains(char::is_alphabetic) && (word.starts_with("--") || word.contains('_'))
    };
    // Some parsers of options add the dashes themselves.
    let names = words.filter(is_name).map(|word| word.trim_start_matches('-'));
    names.filter(|name| !source.contains(name) && !is_path(name)).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_names_that_are_new_and_no_paths_are_wanted() {
        let task = "In my_cli.py, rename old_name to `new_name()` and add --dry-run -- please";
        assert_eq!(super::new_names(task, "def old_name(): pass"), ["new_name", "dry-run"]);
    }
}
