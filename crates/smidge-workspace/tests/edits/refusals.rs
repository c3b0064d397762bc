use smidge_workspace::edit::{Refusal, overwrite};

use crate::edited;

const FILE: &str = "import xml.dom\n\ndef tax(net):\n    rate = 0.19\n    return net * rate\n";

#[test]
fn a_placeholder_never_replaces_code() {
    for comment in [
        "# ...",
        "// … existing logic …",
        "/* rest of the function */",
        "<!-- remaining content unchanged -->",
        "# (same as before)",
        "# Other methods remain the same",
        "-- omitted for brevity",
        "{/* existing code */}",
        "pass  # keep the original implementation",
        "... rest of file ...",
        "[rest of the Tax class here]",
        "fn tax() { /* unchanged */ }",
        "// other calls stay as they are",
        "# keep the other assignments",
        "# leave the remaining checks untouched",
        "\"\"\"rest unchanged\"\"\"",
        "'''... existing code ...'''",
    ] {
        let refusal = Refusal::Placeholder { comment: comment.into() };
        let new = format!("def tax(net, rate):\n    {comment}\n");
        assert_eq!(edited(FILE, &FILE[16..], &new), Err(refusal.clone()));
        assert_eq!(overwrite(Some(FILE.as_bytes()), &new), Err(refusal));
    }
}

#[test]
fn real_comments_and_ellipses_are_written() {
    for line in [
        "...",
        "...rest,",
        "[...rest, ...other]",
        "# Return the net price unchanged",
        "# skip existing files",
        "# the rest of the line is a label",
        "# Loading...",
        "# keep the remaining items sorted",
        "\"\"\"Return the rest of the line.\"\"\"",
        "print('... rest of the code ...')",
        "rate = 1  # unchanged",
    ] {
        assert_eq!(edited(FILE, "rate = 0.19", line), Ok(FILE.replace("rate = 0.19", line)));
    }
    assert_eq!(edited("# ...\na\n", "# ...\na", "# ...\nb").unwrap(), "# ...\nb\n");
    assert_eq!(edited("a\n", "a", "a\n# ...").unwrap(), "a\n# ...\n");
}

#[test]
fn blank_and_idle_edits_are_refused() {
    assert_eq!(edited(FILE, "\n\t\n", "x"), Err(Refusal::EmptyOld));
    assert_eq!(edited(FILE, "rate", "rate"), Err(Refusal::NoChange));
}

#[test]
fn several_matches_are_listed() {
    let at = |lines: &[usize]| Err(Refusal::Ambiguous { lines: lines.to_vec() });
    assert_eq!(edited(FILE, "rate", "r"), at(&[4, 5]));
    assert_eq!(edited("a\na\na\n", "a\na", "b"), at(&[1, 2]));
    assert_eq!(edited("\ta\n\tb\n\n  a\n  b\n", "a\nb", "c"), at(&[1, 4]));
}

#[test]
fn any_other_word_number_or_nesting_is_a_miss() {
    for (file, old) in [
        (FILE, "\trate = 0.1"),
        (FILE, "\treturn net"),
        (FILE, "    Rate = 0.19"),
        ("  404: gone\n", "403: gone"),
        ("s = 'a  b'\n", "s = 'a b'"),
        ("for a in b:\n    c()\nd()\n", "for a in b:\n    c()\n    d()"),
        ("if a:\n    c()\n", "if a:\nc()"),
    ] {
        assert!(matches!(edited(file, old, "zzz"), Err(Refusal::NoMatch { .. })), "{old:?}");
    }
}

#[test]
fn a_miss_shows_the_nearest_lines() {
    let message = |file, old| edited(file, old, "zzz").unwrap_err().to_string();
    assert_eq!(
        message(FILE, "def tax(net):\n    rate = 0.2"),
        "`old` was not found; copy it exactly. The nearest lines are:\n\
         3\tdef tax(net):\n4\t    rate = 0.19"
    );
    assert_eq!(
        message(FILE, "qqq"),
        "`old` was not found; read the file and copy the text exactly"
    );

    let long: String = (1..=40).map(|number| format!("step({number})\n")).collect();
    let old = long.replace("step(30)", "step(thirty)");
    let shown = message(&long, &old);
    assert!(shown.contains("30\tstep(30)") && shown.lines().count() == 9, "{shown}");
}

#[test]
fn a_change_is_not_made_twice() {
    let at = |line| Err(Refusal::AlreadyApplied { line });
    assert_eq!(edited(FILE, "rate = 0.16", "rate = 0.19"), at(4));
    assert_eq!(edited(FILE, "rate = 0.1", "rate = 0.19"), at(4));
    assert_eq!(edited(FILE, "return net * rate", "rate = 0.19\nreturn net * rate"), at(5));
    assert_eq!(edited(FILE, "\trate = 0.19\n", "\trate = 0.19\n\treturn net * rate\n"), at(4));
    assert_eq!(edited(FILE, "        rate = 0.19", "    rate = 0.19"), at(4));
}

#[test]
fn a_lookalike_is_not_taken_for_the_change() {
    let file = "import os\nimport xml.dom\n";
    let expected = "import os\nimport xml\nimport xml.dom\n";
    assert_eq!(edited(file, "import os", "import os\nimport xml").unwrap(), expected);
    let elsewhere = edited(FILE, "rate = 0.16", "import xml.dom");
    assert!(matches!(elsewhere, Err(Refusal::NoMatch { .. })));
}

#[test]
fn whole_tokens_do_not_match_part_of_a_word_or_number() {
    for (line, old) in [
        ("timeout = 300", "timeout = 30"),
        ("max_x = 10", "x = 1"),
        ("max_x = 1", "x = 1"),
        ("rate = 1.5", "rate = 1"),
        ("size = 100_000", "size = 100"),
        ("0.25 * n", "25 * n"),
        ("reprint(a)", "print(a)"),
        ("n=300", "30"),
    ] {
        let Err(Refusal::NoMatch { nearest }) = edited(line, old, "zzz") else { panic!("{old}") };
        assert_eq!(nearest, format!("1\t{line}"));
    }
}

#[test]
fn a_mistyped_deletion_is_not_taken_for_done() {
    for (file, old, new) in [
        ("import os\nimport re\n", "import os\nimport json", "import os"),
        ("  log(x)\n  debug(x, 1)\n", "  log(x)\n  debug(x)\n", "  log(x)\n"),
        ("trace(1)\nopen()\nshut()\n", "trace(2)\nopen()\nshut()", "open()\nshut()"),
    ] {
        let Err(Refusal::NoMatch { nearest }) = edited(file, old, new) else { panic!("{old}") };
        assert_eq!(nearest.lines().count(), file.lines().count());
    }
    assert_eq!(edited("a\nc\n", "a\nb\nc", "a\nc"), Err(Refusal::AlreadyApplied { line: 1 }));
}
