use super::*;

fn unit(path: &str, source: &str, name: &str) -> Unit {
    let symbols = Language::of(Path::new(path)).unwrap().symbols_named(source.as_bytes(), name);
    Unit::new(Path::new(path), source.into(), symbols.into_iter().next())
}

const CLASS: &str = "class A:\n    def f(self):\n        \"\"\"Doc.\"\"\"\n        return 1\n\n    def g(self):\n        pass\n";

#[test]
fn a_body_ends_at_the_first_line_that_is_no_deeper_than_its_header() {
    let method = unit("a.py", CLASS, "f");
    assert_eq!(method.finished_body("\n        x()\n\n    "), None);
    assert_eq!(method.finished_body("\n        x()\n\n    d").unwrap(), "\n        x()\n\n");
    assert_eq!(method.finished_body("\n        if a:\n            return 2\n"), None);
    assert_eq!(method.finished_body("\n        return (2,\n"), None);
    assert_eq!(method.finished_body("\n        return 2\n ").unwrap(), "\n        return 2\n");
    let arrow = unit("a.js", "const f = () => {\n  return 1\n};\n", "f");
    assert_eq!(arrow.finished_body("\n  if (a) {\n  }\n"), None);
    assert_eq!(arrow.finished_body("\n  return 2\n}\nf()").unwrap(), "\n  return 2\n};");
    let ruby = unit("a.rb", "def f\n  1\nend\n", "f");
    assert_eq!(ruby.finished_body("\n  2\nen"), None);
    assert_eq!(ruby.finished_body("\n  2\nend\n").unwrap(), "\n  2\nend");
    let constant = unit("a.py", "LIMIT = 3\n", "LIMIT");
    assert_eq!(constant.finished_body(" [\n    1,\n"), None);
    assert_eq!(constant.opening() + &constant.finished_body(" 4\n").unwrap(), "LIMIT = 4\n");
}

#[test]
fn a_free_reply_is_fitted_to_the_unit_and_keeps_the_docstring() {
    let method = unit("a.py", CLASS, "f");
    let text = method
        .find_in("Here:\n```python\ndef f(self):\n    return 2\n\nprint(1)\n```\nDone.")
        .unwrap();
    assert_eq!(
        method.change(&text).unwrap().after.unwrap(),
        CLASS.replace("return 1", "return 2").as_bytes()
    );
    assert_eq!(method.find_in("```python\ndef other():\n    pass\n```"), None);
}

#[test]
fn a_short_reply_keeps_the_users_types_and_docstring() {
    let source = "def f(items: list[int]) -> int:\n    \"\"\"The sum of all of the items.\"\"\"\n    return 0\n";
    let function = unit("a.py", source, "f");
    let after = |reply| {
        String::from_utf8(
            function.change(&function.find_in(reply).unwrap()).unwrap().after.unwrap(),
        )
        .unwrap()
    };
    assert_eq!(after("def f(items):\n    return 1"), source.replace('0', "1"));
    assert_eq!(after("    return 1"), source.replace('0', "1"));
    assert!(after("def f(xs):\n    return 1").starts_with("def f(xs):\n    \"\"\"The sum"));
}

#[test]
fn a_change_keeps_the_files_line_endings_and_must_parse() {
    let function = unit("a.py", "\u{feff}x = 1\r\ndef f():\r\n    return 1\r\n", "f");
    assert_eq!(
        function.change("def f():\n    y = 2\n    return y\n").unwrap().after.unwrap(),
        "\u{feff}x = 1\r\ndef f():\r\n    y = 2\r\n    return y\r\n".as_bytes()
    );
    assert_eq!(
        [function.change("def f():\n    return (1\n"), function.change("def f():\n")],
        [None, None]
    );
}

#[test]
fn a_method_widens_to_its_class_and_then_its_file() {
    let wider: Vec<_> = std::iter::successors(Some(unit("a.py", CLASS, "f")), Unit::widened)
        .map(|unit| unit.name())
        .collect();
    assert_eq!(wider, ["f", "A", "a.py"]);
}

#[test]
fn a_body_takes_on_the_files_indentation() {
    let with = |step: &str, value: &str| {
        format!("def f(a):\n{step}'Doc.'\n{step}if a:\n{step}{step}return {value}\n")
    };
    for step in ["\t", "  ", "    "] {
        let function = unit("a.py", &with(step, "1"), "f");
        let change = function.change(&function.find_in(&with("    ", "2")).unwrap()).unwrap();
        assert_eq!(change.after.unwrap(), with(step, "2").as_bytes());
    }
}
