use std::path::Path;

use proptest::prelude::*;
use smidge_code::{lookup, usual_test_command};

use crate::{language, project, seeded};

const CART: &str = "RATE = 2\n\nclass Cart:\n    # Why.\n    @cache\n    def total(\n        self,\n    ) -> int:\n        \
    def inner(): pass\n        return 1\n\ndef total(cart):\n    return cart.total()\n";

fn replaced(extension: &str, source: &str, name: &str, code: &str) -> String {
    let symbol = &language(extension).symbols_named(source.as_bytes(), name)[0];
    String::from_utf8(language(extension).replace_symbol(source.as_bytes(), symbol, code)).unwrap()
}

#[test]
fn an_outline_has_lines_and_signatures() {
    let expected =
        "1 RATE = 2\n3-10 class Cart\n  6-10 def total(self) -> int\n12-13 def total(cart)\n";
    assert_eq!(language("py").outline(CART.as_bytes()), expected);
}

#[test]
fn an_exact_name_beats_the_end_of_one() {
    let lines = |name| -> Vec<_> {
        language("py").symbols_named(CART.as_bytes(), name).iter().map(|it| it.line).collect()
    };
    assert_eq!(lines("total"), [12]);
    for name in ["Cart.total", "Cart::total", "Cart#total", "Cart.total()"] {
        assert_eq!(lines(name), [6]);
    }
    assert_eq!(lines("inner"), [9]);
    assert!(lines("otal").is_empty());
}

#[test]
fn new_code_is_indented_to_fit() {
    let source = "class A:\n    def f(self):\n        return 1\n\nx = 1\n";
    for code in [
        "def f(self):\n    return 2",
        "\n    def f(self):\n        return 2\n\n",
        "def f(self):\n        return 2\n",
        "\t\tdef f(self):\r\n\t\t\treturn 2\r\n",
    ] {
        assert_eq!(
            replaced("py", source, "f", code),
            source.replace("return 1", "return 2"),
            "{code}"
        );
    }
    let source = "\u{feff}class A {\r\n\tf() {\r\n\t\ta;\r\n\t}\r\n}\r\n";
    assert_eq!(replaced("js", source, "f", "f() {\n  b;\n}"), source.replace("a;", "b;"));
    assert_eq!(
        replaced("js", "  class A { f() {} }", "f", "f() { b; }"),
        "  class A { f() { b; } }"
    );
}

#[test]
fn the_lines_of_a_string_do_not_move_unless_it_is_a_docstring() {
    let code = "def f():\n    '''a\n    b'''\n    return '''c\n  d'''";
    let expected =
        "class A:\n    def f():\n        '''a\n        b'''\n        return '''c\n  d'''\n";
    assert_eq!(replaced("py", "class A:\n    def f(): pass\n", "f", code), expected);
}

#[test]
fn comments_and_decorators_stay_unless_replaced() {
    let source = "# Old.\n@old\ndef f(): pass\n";
    assert_eq!(replaced("py", source, "f", "def f(): 1"), "# Old.\n@old\ndef f(): 1\n");
    assert_eq!(replaced("py", source, "f", "# New.\ndef f(): 1"), "# New.\n@old\ndef f(): 1\n");
    assert_eq!(
        replaced("py", source, "f", "@new(\n  1,\n)\ndef f(): 1"),
        "# Old.\n@new(\n  1,\n)\ndef f(): 1\n"
    );
    assert_eq!(replaced("rs", "#[inline] fn f() {}", "f", "fn g() {}"), "#[inline] fn g() {}");
}

#[test]
fn visibility_stays_unless_replaced() {
    // `«` and `»` mark what the new code leaves out.
    for (extension, around, old, new) in [
        ("js", "%", "export function a() { return 1 }", "«export »function a() { return 2 }"),
        ("js", "\u{feff}%\r\n", "export const a = () => 1;", "«export »const a = () => 2;"),
        ("js", "%", "export default class a {}", "// New.\n«export default »class b {}"),
        ("js", "%", "export function a() {}", "function b() {}\n«export »function a() {}"),
        ("js", "%", "export function a() {}", "const b = 1;\nexport default function a() {}"),
        ("js", "%", "export function a() {}", "function a() {}\nexport { a };"),
        ("js", "%", "export function a() {}", ""),
        ("js", "%", "exports.a = () => 1;", "«exports.a = »function a() {}"),
        ("ts", "class A {\n  %\n}", "private a() {}", "«private »async a() {}"),
        ("rs", "#[inline]\n%", "pub(crate) fn a() {}", "«pub(crate) »const fn a() {}"),
        ("rs", "%", "pub fn a() {}", "pub(super) fn a() {}"),
        ("java", "class A { @B % }", "public void a() {}", "«public »int a() {}"),
        ("java", "class A { % }", "public void a() {}", "static private void a() {}"),
        (
            "cs",
            "class A { % }",
            "protected internal void a() {}",
            "«protected internal »int a() {}",
        ),
        ("php", "<?php class A { % }", "private function a() {}", "«private »function a($b) {}"),
        ("sh", "%\n", "export a=1", "«export »a=2"),
    ] {
        let code: String = new.split(['«', '»']).step_by(2).collect();
        let expected = around.replace('%', &new.replace(['«', '»'], ""));
        assert_eq!(replaced(extension, &around.replace('%', old), "a", &code), expected);
    }
    let source = "export default function () {}";
    assert_eq!(replaced("js", source, "default", "() => 1"), "export default () => 1");
}

#[test]
fn a_name_is_found_across_the_workspace() {
    let (workspace, _folder) = project(&[
        ("a_test.py", "from cart import total\n\ndef test_it():\n    total(total)  # total\n"),
        ("cart.py", CART),
        ("node_modules/x/index.js", "function total() {}"),
        ("made.py", "# Generated by a tool. DO NOT EDIT.\ndef total(): pass\n"),
        ("bundle.js", &"function total() {};".repeat(500)),
    ]);
    std::os::unix::fs::symlink(".", workspace.root().join("loop")).unwrap();
    let found = lookup(&workspace, "total");
    let signatures: Vec<_> = found.definitions.iter().map(|it| &it.signature).collect();
    assert_eq!(signatures, ["def total(self) -> int", "def total(cart)"]);
    assert_eq!(found.references.len(), 3);
    let callers: Vec<_> =
        found.callers().map(|it| (it.path.as_path(), it.line, it.within.as_deref())).collect();
    assert_eq!(
        callers,
        [(Path::new("cart.py"), 13, Some("total")), (Path::new("a_test.py"), 4, Some("test_it"))]
    );
    assert_eq!(lookup(&workspace, "Cart::total").definitions.len(), 1);
}

#[test]
fn the_usual_test_command_follows_the_manifests() {
    let check = |files: &[(&str, &str)], expected| {
        assert_eq!(usual_test_command(&project(files).0).as_deref(), expected, "{files:?}");
    };
    let script = r#"{"scripts": {"test": "jest"}}"#;
    let function = ("tests/test_a.py", "def test_a(): pass\n");
    check(&[("Cargo.toml", ""), function], Some("cargo test"));
    check(&[("Cargo.toml", ""), ("pyproject.toml", ""), function], Some("python3 -m pytest"));
    check(&[("package.json", script), ("yarn.lock", "")], Some("yarn test"));
    check(&[("package.json", &script.replace("jest", "echo no test specified"))], None);
    check(&[("a.test.js", "")], Some("node --test"));
    check(&[("Makefile", "test: all\n")], Some("make test"));
    check(&[("manage.py", "import django"), ("app/tests.py", "")], Some("python3 manage.py test"));
    check(&[("test a.py", ""), ("test_my a.py", "assert 1\n")], Some("python3 'test_my a.py'"));
    let method = ("tests/test_a.py", "class A(TestCase):\n  def test_a(self): pass\n");
    check(
        &[(".venv/bin/python", ""), method],
        Some(".venv/bin/python -m unittest discover -s tests"),
    );
    check(&[("main.py", "")], None);
}

/// `marked` has `«` at the cursor, `¦` where the unit ends, and `»` where generation would stop.
#[track_caller]
fn check_unit(extension: &str, marked: &str) {
    let [before, unit, excess, after] = marked.split(['«', '¦', '»']).collect::<Vec<_>>()[..]
    else {
        panic!()
    };
    let generated = format!("{unit}{excess}");
    let end = |length| language(extension).unit_end(before, after, &generated[..length]);
    assert_eq!((0..=generated.len()).find_map(end), Some(unit.len()));
}

#[test]
fn a_completion_stops_at_the_end_of_its_unit() {
    check_unit("py", "x = «f(1,\n  ')')  # (¦\ny = 2»\n");
    check_unit("py", "print(«a[0]¦)\nmore»)\n");
    check_unit("py", "print(«a)¦\nmore »\n");
    check_unit("py", "a = 1\n«if a:\n    b\n\nelse:\n    c¦\n\nelsewhere()»\n");
    check_unit("py", "def f():\n    «a = 1\n    return a¦\n\ndef g»\n\nx = 1\n");
    check_unit("py", "def f():«\n    a = 1\n    return a¦\n\ndef g»\n");
    check_unit("py", "def f():\n    «a = 1¦\n    b = 2»\n    return a\n");
    check_unit("py", "«@cache\ndef f():\n    return '''\nx'''¦\nf()»");
    check_unit("js", "function f() {«\n  let a = 1;\n  return a;¦\n}\n»}\n");
    check_unit("js", "function f() {«\r\n  return '}';\r\n}¦\r\nf();»\r\n");
    check_unit(
        "rs",
        "fn f<'a>(a: &'a str) {\n    let b = «a\n        .trim();¦\n    let c»\n    b\n}\n",
    );
    check_unit("rb", "«def f\n  1\nend¦\ndef g»\n");
    assert_eq!(language("py").unit_end("x = ", "\n", "[1,\n2,\n3"), None);
}

/// Pieces of several languages, which make broken code with many near misses.
fn code() -> impl Strategy<Value = String> {
    const PIECES: &str = "def f|class A|fn g|function h|impl S|struct s|int i|it('a', |const k = |=>|(|)|{|}|[|]|:|;|,|\
        \n|\r\n|\n    |\t| |@d|#[test]|# c|// c|/*|*/|'|\"|\"\"\"|é|\\|\u{feff}|end|do|<?php |#define |import a|x = 1";
    prop::collection::vec(prop::sample::select(PIECES.split('|').collect::<Vec<_>>()), 0..30)
        .prop_map(|it| it.concat())
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn positions_are_in_order_whatever_the_source(
        extension in prop::sample::select(&["py", "js", "ts", "rs", "go", "java", "c", "cpp", "cs", "rb", "php", "sh"][..]),
        source in code(),
        other in code(),
    ) {
        let (language, bytes) = (language(extension), source.as_bytes());
        let (symbols, references) = language.analyse(bytes);
        for it in &symbols {
            let cuts = [it.lead, it.range.start, it.header_end, it.doc_end, it.range.end, bytes.len()];
            prop_assert!(cuts.is_sorted() && it.line <= it.end_line, "{it:?}");
            let new = language.replace_symbol(bytes, it, &other);
            prop_assert!(new.starts_with(&bytes[..it.lead]) && new.ends_with(&bytes[it.range.end..]));
        }
        for it in references {
            prop_assert!(source.split('\n').nth(it.line - 1).unwrap().contains(it.name.lines().next().unwrap_or("")));
        }
        prop_assert!(language.outline(bytes).lines().count() <= symbols.len());
        prop_assert!(language.syntax_error(bytes).is_none_or(|error| error.line <= source.split('\n').count()));
        prop_assert!(language.unit_end(&source, &source, &other).is_none_or(|end| other.is_char_boundary(end)));
    }
}

#[test]
fn deep_nesting_is_bounded() {
    let source = format!("{}{}", "function f() {".repeat(5000), "}".repeat(5000));
    assert_eq!(language("js").symbols(source.as_bytes()).len(), 32);
    let source = format!("x = {}1{}\n", "[".repeat(20_000), "]".repeat(20_000));
    assert_eq!(language("py").symbols(source.as_bytes())[0].range.end, source.len() - 1);
    assert_eq!(language("py").syntax_error(source.as_bytes()), None);
}
