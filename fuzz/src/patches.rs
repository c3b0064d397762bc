//! Patches in Codex's format. The input is a file and the hunks for it.

use bstr::ByteSlice;
use smidge_workspace::edit::codex_patch::{Operation, Section, parse, update};
use smidge_workspace::edit::decode;

use crate::{Target, is_lf_text, parts, seeds, texts, with_crlf};

pub(crate) const TARGET: Target = Target {
    name: "patches",
    check,
    seeds: || seeds::cases("smidge-workspace/tests/edits/codex_patch.rs"),
    source: "smidge-workspace/src/edit/codex_patch.rs",
};

fn check(input: &[u8]) {
    let ([file], [_, hunks]) = (parts(input), texts(input));
    drop(parse(&hunks));
    let patch = format!("*** Begin Patch\n*** Update File: a\n{hunks}\n*** End Patch\n");
    let sections = parse(&patch);
    if !patch.contains('\r') {
        assert_eq!(parse(&patch.replace('\n', "\r\n")), sections);
    }
    let Ok([Section { operation: Operation::Update { hunks, .. }, .. }]) = sections.as_deref()
    else {
        return;
    };
    let updated = update(file, hunks);
    if is_lf_text(file) && !patch.contains('\r') {
        assert_eq!(update(&with_crlf(file), hunks), updated.clone().map(|it| with_crlf(&it)));
    }

    // As many lines go and come as the patch says, and all others stay byte for byte.
    let Some(updated) = updated.ok().filter(|_| file.is_utf8()) else { return };
    let [removed, added] =
        ['-', '+'].map(|sign| patch.lines().filter(|it| it.starts_with(sign)).count());
    let (before, after) = (decode(file), decode(&updated));
    if before.ends_with('\n') && !after.is_empty() {
        assert_eq!(after.lines().count() + removed, before.lines().count() + added);
        let lost = before.split_inclusive('\n').filter(|line| !updated.contains_str(line));
        assert!(lost.count() <= removed);
    } else if removed == 0 && !before.is_empty() {
        assert!(before.lines().all(|line| after.contains(line)));
    }
}
