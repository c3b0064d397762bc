use crate::check;

const PYTHON: &str = "def area(w):\n    w = abs(w)\n    return w * w\n";
const GO: &str = "func f() {\n\tif a {\n\t\tb()\n\t}\n}\n";
const JS: &str = "function f() {\n  if (a) {\n    b();\n  }\n}\n";

#[test]
#[rustfmt::skip]
fn an_exact_match_is_replaced_literally() {
    check(&[
        ["a = x\n", "x", "$1 \\0 $&", "a = $1 \\0 $&\n"],
        ["s = \"\\t\"\n", "\"\\t\"", "\"\\t\\n\"", "s = \"\\t\\n\"\n"],
        ["\tx\n  x\n", "\tx", "\ty", "\ty\n  x\n"],
        ["1: a\n2: b\n", "2: b", "2: c\n3: d", "1: a\n2: c\n3: d\n"],
        ["if a:\n\tb\n", "if a:\n\tb", "if a:\n    b", "if a:\n    b\n"],
        ["\n", "", "first\n", "first\n"],
    ]);
}

#[test]
#[rustfmt::skip]
fn later_lines_join_the_block_that_old_started_in() {
    check(&[
        [PYTHON, "w = abs(w)", "w = abs(w)\nw += 1", "def area(w):\n    w = abs(w)\n    w += 1\n    return w * w\n"],
        [PYTHON, "w = abs(w)", "if w < 0:\n    w = -w", "def area(w):\n    if w < 0:\n        w = -w\n    return w * w\n"],
        [PYTHON, "return w * w", "a = w * w\n\nreturn a", "def area(w):\n    w = abs(w)\n    a = w * w\n\n    return a\n"],
        [GO, "b()", "for c {\n    d()\n}", "func f() {\n\tif a {\n\t\tfor c {\n\t\t\td()\n\t\t}\n\t}\n}\n"],
        [GO, "b()", "b()\n        c()", "func f() {\n\tif a {\n\t\tb()\n\t\tc()\n\t}\n}\n"],
        [JS, "  b();", "  b();\n  c();", "function f() {\n  if (a) {\n    b();\n    c();\n  }\n}\n"],
        ["{\n  a;\n}\n", "a;", "if (b) {\n    a;\n}", "{\n  if (b) {\n    a;\n  }\n}\n"],
        [PYTHON, "w = abs(w)\n", "", "def area(w):\n    return w * w\n"],
        [PYTHON, "w = abs(w)", "    w = -w", "def area(w):\n    w = -w\n    return w * w\n"],
    ]);
}

#[test]
#[rustfmt::skip]
fn later_lines_that_fit_already_are_left_alone() {
    check(&[
        [PYTHON, "w = abs(w)", "if w < 0:\n        w = -w", "def area(w):\n    if w < 0:\n        w = -w\n    return w * w\n"],
        [PYTHON, "return w * w", "return w\n\n\ndef g():\n    pass", "def area(w):\n    w = abs(w)\n    return w\n\n\ndef g():\n    pass\n"],
        ["if a:\n    b\n", "b", "b\nelse:\n    c", "if a:\n    b\nelse:\n    c\n"],
        ["f {\n  a\n}\n", "a", "a\n}\ng {\n  b", "f {\n  a\n}\ng {\n  b\n}\n"],
    ]);
}

#[test]
#[rustfmt::skip]
fn indentation_becomes_the_files() {
    let nested_go = "func f() {\n\tif a {\n\t\tif c {\n\t\t\tb()\n\t\t}\n\t}\n}\n";
    check(&[
        [GO, "  if a {\n    b()\n  }", "  if a {\n    if c {\n      b()\n    }\n  }", nested_go],
        [GO, "        b()", "        if c {\n            b()\n        }", nested_go],
        [GO, "if a {\n        b()", "if a {\n        if c {\n            b()\n        }", nested_go],
        [JS, "\t\tb();", "\t\tif (c) {\n\t\t\tb();\n\t\t}", "function f() {\n  if (a) {\n    if (c) {\n      b();\n    }\n  }\n}\n"],
        [JS, "if (a) {\n    b();\n}", "if (a) {\n    c();\n}\nd();", "function f() {\n  if (a) {\n    c();\n  }\n  d();\n}\n"],
        [PYTHON, "w = abs(w)\nreturn w * w", "return f(w,\n         w)", "def area(w):\n    return f(w,\n             w)\n"],
        [PYTHON, "  w = abs(w)\n  return w * w\n", "  if w:\n    return 1\n", "def area(w):\n    if w:\n        return 1\n"],
        [PYTHON, "\tw = abs(w)\n", "", "def area(w):\n    return w * w\n"],
    ]);
}

#[test]
#[rustfmt::skip]
fn spacing_and_blank_lines_may_differ() {
    check(&[
        ["a \nb\t\nc \n", "a\nb", "x\ny", "x\ny\nc \n"],
        ["a\nb\n", "a  \nb \n", "x  \nb \n", "x\nb\n"],
        ["a\n  \nb\n\nc\n", "a\nb\n\n", "x\n", "x\nc\n"],
        ["a\nb \nc\n", "\nb\n\n\n", "\nx\n\n\n", "a\nx\nc\n"],
        ["id    int\nname  text\n", "id int\nname text", "id int\nage int", "id    int\nage int\n"],
        ["x = f(a,  \n  b) + 1\n", "f(a,\n  b)", "g(b,\n  a)", "x = g(b,\n  a) + 1\n"],
    ]);
}

#[test]
#[rustfmt::skip]
fn copied_line_numbers_are_dropped() {
    let after = "def area(w):\n    w = -w\n    return w\n";
    check(&[
        [PYTHON, "2\t    w = abs(w)\n3\t    return w * w", "2\t    w = -w\n3\t    return w", after],
        [PYTHON, "  2→    w = abs(w)\n  3→    return w * w\n", "    w = -w\n    return w\n", after],
        [PYTHON, "2:    w = abs(w)\n3:    return w * w", "    w = -w\n    return w", after],
        [PYTHON, "12 |     w = abs(w)\n13 |     return w * w", "12 |     w = -w\n    return w", after],
        ["a\n\nb\n", "1 a\n2\n3 b", "1 a\n2\n3 c", "a\n\nc\n"],
        ["m = {\n  1: a,\n}\n", "2:   1: a,", "  1: a,\n  3: b,", "m = {\n  1: a,\n  3: b,\n}\n"],
    ]);
}

#[test]
#[rustfmt::skip]
fn quotes_and_escapes_become_the_files() {
    check(&[
        ["say('hi')\n", "say(‘hi’)", "say(‘bye’)", "say('bye')\n"],
        ["t = \"Hit “Go” now\"\n", "t = \"Hit \"Go\" now\"", "t = \"Hit \"Go\" later\"", "t = \"Hit “Go” later\"\n"],
        ["# It’s slow, sadly\n", "It's slow", "It's fast", "# It’s fast, sadly\n"],
        ["say(\"a\")\n", r#"say(\"a\")"#, r#"say(\"b\")"#, "say(\"b\")\n"],
        ["say(\"a\\n\")\n", r#"say(\"a\n\")"#, r#"say(\"b\n\")"#, "say(\"b\\n\")\n"],
        [GO, r"\tif a {\n\t\tb()", r#"\tif a {\n\t\tb(\"\\n\")"#, "func f() {\n\tif a {\n\t\tb(\"\\n\")\n\t}\n}\n"],
        ["a\nb\n", r"a\nb", "a\nc(\"\\n\")", "a\nc(\"\\n\")\n"],
    ]);
}

#[test]
fn part_of_a_word_can_be_edited_and_a_whole_match_wins() {
    check(&[
        ["recieve_all()\n", "recieve", "receive", "receive_all()\n"],
        ["width: 30px\n", "30", "45", "width: 45px\n"],
        ["max_x = 10\nx = 1\n", "x = 1", "x = 2", "max_x = 10\nx = 2\n"],
        ["\"a\\nGood day\"\n", "Good day", "Hi", "\"a\\nHi\"\n"],
        ["他说你好，世界很大\n", "你好，世界", "天空", "他说天空很大\n"],
    ]);
}

#[test]
fn lines_are_joined_only_on_request() {
    check(&[
        ["cd build\nrm x\n", "cd build\n", "cd out", "cd out\nrm x\n"],
        ["cd build\r\nrm x\r\n", "cd build\n", "cd out", "cd out\r\nrm x\r\n"],
        ["a\nb\n", "\nb", "c", "a\nc\n"],
        ["if a:\n  b\n", "if a:\n  ", "if c:", "if c:\n  b\n"],
        ["a # note\nb\n", " # note\n", "", "a\nb\n"],
        ["a\nb\nc\n", "\nb\n", "", "a\nc\n"],
        ["a\nb\nc\n", "\nb", "", "a\nc\n"],
        ["a,\nb\n", "a,\n", "a, ", "a, b\n"],
        ["a,\nb\n", "a,\nb", "c, b", "c, b\n"],
    ]);
}
