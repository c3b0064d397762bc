use crate::language;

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
