//! Lines up what two sides have done to one sequence of lines or tokens.

use std::ops::Range;

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::{Clash, solid};

pub(super) enum Stretch {
    Settled(String),
    /// With the number of the base's units before it.
    Clash(usize, Clash),
}

struct Edit {
    is_ours: bool,
    old: Range<usize>,
    new: String,
}

impl Edit {
    /// Whether an edit of the other side's that starts no earlier gets in its way.
    fn meets(&self, later: &Self, base: &[&str], is_strict: bool) -> bool {
        let depth = |line: &str| line.len() - line.trim_start().len();
        let first = |text: &str| text.lines().find(|it| !it.trim().is_empty()).map(depth);
        // What is added to the end of a block goes with the block.
        let loses_its_block =
            self.new.is_empty() && first(&later.new) > first(&base[self.old.clone()].concat());
        let are_additions = self.old.is_empty() && later.old.is_empty();
        let repeats = !later.new.trim().is_empty()
            && !self.new.trim().is_empty()
            && (self.new.contains(later.new.trim()) || later.new.contains(self.new.trim()));
        // One may use a name that the other has just done away with.
        let outdates = |one: &Self, other: &Self| {
            let old = base[one.old.clone()].concat();
            let (old, new) = (solid(&old), solid(&one.new));
            let is_name = |word: &&str| word.starts_with(|c: char| c.is_alphabetic() || c == '_');
            let kept = base[other.old.clone()].concat();
            let is_replaced = |word: &&str| {
                old.contains(word) && !new.contains(word) && !solid(&kept).contains(word)
            };
            !one.new.is_empty()
                && solid(&other.new).into_iter().filter(is_name).any(|it| is_replaced(&it))
        };
        later.old.start < self.old.end
            || later.old.start == self.old.end
                && (is_strict
                    || are_additions
                    || loses_its_block
                    || repeats
                    || outdates(self, later)
                    || outdates(later, self))
    }
}

/// If `is_strict`, edits clash even if they only touch.
pub(super) fn stretches(
    base: &[&str],
    ours: &[&str],
    theirs: &[&str],
    is_strict: bool,
) -> Vec<Stretch> {
    let mut edits = Vec::new();
    for (is_ours, side) in [(true, ours), (false, theirs)] {
        let operations = capture_diff_slices(Algorithm::Patience, base, side);
        let (mut old, mut new) = (0, 0);
        for run in
            operations.chunk_by(|a, b| (a.tag() == DiffTag::Equal) == (b.tag() == DiffTag::Equal))
        {
            let (from, start) = (old, new);
            old += run.iter().map(|it| it.old_range().len()).sum::<usize>();
            new += run.iter().map(|it| it.new_range().len()).sum::<usize>();
            if run[0].tag() != DiffTag::Equal {
                edits.push(Edit { is_ours, old: from..old, new: side[start..new].concat() });
            }
        }
    }
    edits.sort_by_key(|edit| (edit.old.start, edit.old.end));

    let mut groups: Vec<Vec<Edit>> = Vec::new();
    for edit in edits {
        match groups
            .last_mut()
            .filter(|group| group.iter().any(|it| it.meets(&edit, base, is_strict)))
        {
            Some(group) => group.push(edit),
            None => groups.push(vec![edit]),
        }
    }
    let (mut all, mut done) = (Vec::new(), 0);
    for group in groups {
        let (start, end) =
            (group[0].old.start, group.iter().map(|it| it.old.end).max().unwrap_or(0));
        let [ours, theirs] = [true, false].map(|is_ours| {
            let (mut text, mut at) = (String::new(), start);
            for edit in group.iter().filter(|it| it.is_ours == is_ours) {
                text += &(base[at..edit.old.start].concat() + &edit.new);
                at = edit.old.end;
            }
            text + &base[at..end].concat()
        });
        let old = base[start..end].concat();
        all.push(Stretch::Settled(base[done..start].concat()));
        all.push(match () {
            () if ours == old => Stretch::Settled(theirs),
            () if theirs == old || theirs == ours => Stretch::Settled(ours),
            () => Stretch::Clash(start, Clash { base: old, ours, theirs }),
        });
        done = end;
    }
    all.push(Stretch::Settled(base[done..].concat()));
    all
}
