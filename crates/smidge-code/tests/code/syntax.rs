use std::path::Path;
use std::process::Command;

use smidge_code::check_edit;

use crate::{language, project};

#[test]
fn errors_are_found_at_their_line() {
    for (extension, source, line) in [
        ("py", "x = 1\ndef f():\nreturn 1\n", 2),
        ("py", "def f():\n    # nothing\n", 1),
        ("py", "def f():\n    a = 1\n      b = 2\n", 3),
        ("py", "def f():\n    if a:\n        b = 1\n      c = 2\n", 4),
        ("py", "def f():\n    a = 1\n  b = 2\n", 3),
        ("py", "  x = 1\n", 1),
        ("py", "def f():\n    a = 1\n\tb = 2\n", 3),
        ("py", "if a:\n    b\n  else:\n    c\n", 3),
        ("py", "class A:\n    @x\n      def f(): pass\n", 3),
        ("py", "x = 1\nprint 'x'\n", 2),
        ("py", "x = 1\ny = (2,\n", 2),
        ("js", "let a = 1;\nfunction f( {\n", 2),
        ("rs", "fn f() {\n    let a = 1\n    a\n}\n", 2),
    ] {
        let error = language(extension).syntax_error(source.as_bytes());
        assert_eq!(error.as_ref().map(|error| error.line), Some(line), "{source}{error:?}");
    }
}

#[test]
fn unusual_but_valid_python_passes() {
    for source in [
        "",
        "a = 1; b = 2\nif a: b = 1; c = 2\nelse: pass\n",
        "def f():\n# comment\n    a = [\n  1,\n]\n        # comment\n    return a \\\n  + 1\n",
        "match a:\n    case 1:\n        pass\n    case _:\n        pass\n",
        "try:\n\ta\nexcept* E:\n\tb\nfinally:\n\tc\n",
        "x = [a for a in b\n       if a]\n",
    ] {
        assert_eq!(language("py").syntax_error(source.as_bytes()), None, "{source}");
    }
}

fn gate(path: &str, old: &str, new: &str) -> Option<(usize, bool)> {
    let verdict = check_edit(&project(&[]).0, Path::new(path), old.as_bytes(), new.as_bytes());
    verdict.err().map(|error| (error.line, error.is_confirmed))
}

#[test]
fn the_gate_refuses_only_what_an_edit_broke() {
    assert_eq!(gate("a.py", "x = 1\n", "x = 1\n  y = 2\n"), Some((2, true)));
    assert_eq!(gate("a.py", "x = (\n", "x = 1\n  y = 2\n"), None);
    assert_eq!(gate("a.py", "", "x = 1\nreturn x\n"), Some((2, false)));
    assert_eq!(gate("A.java", "class A {}", "class A {\n int x\n}"), Some((2, false)));
    assert_eq!(gate("a.txt", "", "("), None);
    assert_eq!(gate("a.js", "", "const a = <b>c</b>;\n"), None);
}

#[test]
fn the_own_parser_confirms_where_it_is_installed() {
    for (program, path, source) in [
        ("node", "a.js", "import a from 'a';\nlet x = ;\n"),
        ("node", "a.js", "with (a) {}\nlet x = ;\n"),
        ("rustfmt", "a.rs", "fn f() {\n    let = 1;\n}\n"),
        ("gofmt", "a.go", "package p\nfunc f( {}\n"),
        ("ruby", "a.rb", "a = 1\nb = )\n"),
        ("php", "a.php", "<?php\n$a = ;\n"),
        ("bash", "a.sh", "a=1\necho )\n"),
    ] {
        let is_installed = Command::new(program).arg("--help").output().is_ok();
        assert_eq!(gate(path, "", source), Some((2, is_installed)), "{source}");
    }
}

#[test]
fn the_own_parser_refuses_what_the_grammar_lets_pass() {
    for (program, path, old, new, line) in [
        ("bash", "a.sh", "if true; then\n  a\nfi\n", "if true; then\nfi\n", 2),
        ("node", "a.js", "let x;\n", "let x;\nlet x;\n", 2),
        ("rustfmt", "a.rs", "fn f() {}\n", "fn f() {\n    a < b < c;\n}\n", 2),
    ] {
        let is_installed = Command::new(program).arg("--help").output().is_ok();
        assert_eq!(gate(path, old, new), is_installed.then_some((line, false)), "{new}");
        assert_eq!(gate(path, new, &format!("\n{new}")), None, "{new}");
    }
}

#[test]
fn a_header_with_linkage_guards_parses_and_is_gated() {
    let header = "#ifndef A_H\n#define A_H\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\
        static int f(int a) { return a; }\n\
        #if defined(__cplusplus)\n} /* extern \"C\" */\n#endif /* C++ */\n#endif\n";
    for (path, old) in [("a.h", header), ("a.c", header), ("a.h", &header.replace('\n', "\r\n"))] {
        assert_eq!(gate(path, "", old), None);
        assert!(gate(path, old, &old.replace("return a; }", "return (a; ")).is_some());
        assert_eq!(gate(path, old, &old.replace("a;", "(a;")), Some((6, false)));
    }
}

#[test]
fn a_broken_file_may_be_mended_but_not_made_worse() {
    for (path, old) in [
        ("a.c", "int f() { return (1; }\nint g() { return (2; }\nint h() { return 3; }\n"),
        ("a.ts", "let f = [(1];\nlet g = [(2];\nlet h = [3];\n"),
        ("a.py", "print '(1'\nprint '(2'\nh = 3\n"),
    ] {
        assert_eq!(gate(path, old, &old.replace('3', "(3")), Some((3, false)), "{old}");
        let (_, mended) = old.split_once('\n').unwrap();
        for new in [mended, &old.replace('3', "4"), &old.replace('1', "5"), &format!("\n{old}")] {
            assert_eq!(gate(path, old, new), None, "{new}");
        }
    }
}

#[test]
fn the_own_parser_overrules_the_grammar() {
    let source = "def f():\n    (a.\nb)\n";
    assert!(language("py").syntax_error(source.as_bytes()).is_some());
    assert_eq!(gate("a.py", "", source), None);
}
