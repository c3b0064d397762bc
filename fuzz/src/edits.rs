//! Edits. The input is a file, `old` and `new`.

use bstr::ByteSlice;
use smidge_workspace::edit::{decode, overwrite, replace, replace_all};

use crate::{Target, is_lf_text, parts, seeds, texts, with_crlf};

pub(crate) const TARGET: Target = Target {
    name: "edits",
    check,
    seeds: || seeds::cases("smidge-workspace/tests/edits"),
    source: "smidge-workspace/src/edit",
};

const BOMS: [&[u8]; 3] = [b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"];

fn check(input: &[u8]) {
    let ([file], [_, old, new]) = (parts(input), texts(input));
    // A mutated `old` is seldom in the file, so one is also copied from it, a little carelessly.
    let text = decode(file);
    let copied: Vec<_> = text.lines().skip(old.len() % 3).take(3).map(str::trim_end).collect();
    for old in [&*old, &copied.join("\n").replace("  ", "\t")] {
        check_replacing(file, old, &new);
    }

    let bom = BOMS.into_iter().find(|bom| file.starts_with(bom));
    if let Ok(written) = overwrite(Some(file), &new)
        && (bom.is_some() || file.is_utf8())
    {
        assert!(written.starts_with(bom.unwrap_or_default()));
        let plain = |text: &str| text.replace(['\r', '\u{feff}'], "");
        assert_eq!(plain(&decode(&written)), plain(&new));
    }
}

fn check_replacing(file: &[u8], old: &str, new: &str) {
    // Line endings make no difference, and are kept.
    if is_lf_text(file) && !new.contains('\r') && !new.contains("\\r") {
        for edit in [replace, replace_all] {
            let expected = edit(file, old, new).map(|edited| with_crlf(&edited));
            assert_eq!(edit(&with_crlf(file), old, new), expected, "{old:?}");
        }
    }

    let Ok(edited) = replace(file, old, new) else { return };
    assert!(edited != file || old.trim().is_empty(), "{old:?} succeeded and changed nothing");
    assert!(BOMS.iter().all(|bom| edited.starts_with(bom) || !file.starts_with(bom)));
    // No word outside the match changes, and none is made up.
    if file.is_utf8() {
        let [before, after, old, new] = [file, &edited, old.as_bytes(), new.as_bytes()]
            .map(|text| text.iter().filter(|it| it.is_ascii_alphanumeric()).collect::<Vec<_>>());
        let head = before.iter().zip(&after).take_while(|(a, b)| a == b).count();
        let tails = before[head..].iter().rev().zip(after[head..].iter().rev());
        let kept = head + tails.take_while(|(a, b)| a == b).count();
        assert!(before.len() - kept <= old.len() && after.len() - kept <= new.len());
    }
}
