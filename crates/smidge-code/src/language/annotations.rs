//! Tells what a change does to the types that are written out from what it does to the code.

use smidge_workspace::Change;

use super::Language;
use super::walk::{indentation, nodes};

/// Python's and TypeScript's, whose annotations have no say in what runs.
const ANNOTATIONS: [&str; 4] = ["type", "type_annotation", "type_arguments", "type_parameters"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Retyping {
    /// How many more annotations there are.
    pub gained: isize,
    /// All else is as it was, but for comments and added imports.
    pub is_all: bool,
}

pub fn retyping(change: &Change) -> Option<Retyping> {
    let language = Language::of(&change.path)
        .filter(|it| matches!(it.name, "python" | "typescript" | "tsx"))?;
    let old = language.apart(change.before.as_deref()?)?;
    let new = language.apart(change.after.as_deref()?)?;
    let keeps_imports = old.imports.iter().all(|it| new.imports.contains(it));
    Some(Retyping {
        gained: new.annotations - old.annotations,
        is_all: old.code == new.code && keeps_imports,
    })
}

#[derive(Default)]
struct Parts<'s> {
    annotations: isize,
    /// Each token, and the depth of each statement that begins a line.
    code: Vec<(&'s [u8], Option<usize>)>,
    imports: Vec<&'s [u8]>,
}

impl Language {
    fn apart<'s>(&self, source: &'s [u8]) -> Option<Parts<'s>> {
        let (tree, mut parts, mut skipped) = (self.parse(source)?, Parts::default(), 0);
        let mut import_end = 0;
        for (node, _) in nodes(&tree) {
            let (kind, text) = (node.kind(), &source[node.byte_range()]);
            if node.start_byte() < skipped || node.is_extra() {
                continue;
            } else if node.is_named() && ANNOTATIONS.contains(&kind) {
                (skipped, parts.annotations) = (node.end_byte(), parts.annotations + 1);
                parts.code.pop_if(|(last, _)| kind == "type" && matches!(*last, b":" | b"->"));
            } else if kind.starts_with("import_") && kind.ends_with("_statement") {
                import_end = node.end_byte();
            } else if node.start_byte() < import_end {
                parts.imports.extend((node.child_count() == 0).then_some(text));
            } else if node.child_count() == 0 || kind == "string" {
                skipped = node.end_byte();
                parts.code.push((text, None));
            } else if kind.ends_with("_statement") {
                parts.code.push((b"", indentation(source, node.start_byte()).map(<[u8]>::len)));
            }
        }
        Some(parts)
    }
}

#[test]
fn annotations_are_told_from_code() {
    let python = "import a\ndef f(x, y: int = 1):\n    if x:\n        g('a\\n')\n    h()\n";
    for (path, before, from, to, gained, is_all) in [
        ("a.py", python, "x, y: int = 1)", "x: 'A | None', y: float=1) -> list[int]", 2, true),
        ("a.py", python, "import a", "import a\nfrom b import c  # why", 0, true),
        ("a.py", python, "import a", "import b", 0, false),
        ("a.py", python, "x, y", "x: int = 0, y", 1, false),
        ("a.py", python, "y: int", "y", -1, true),
        ("a.py", python, "    h()", "        h()", 0, false),
        ("a.py", python, "'a", "'b", 0, false),
        ("a.ts", "function f(x) { g(x) }", "f(x)", "f(x: string[]): void", 2, true),
        ("a.ts", "function f(x) { g(x) }", "g(x)", "g(x!)", 0, false),
    ] {
        let (before, after) = (Some(before.into()), Some(before.replace(from, to).into()));
        let change = Change { path: path.into(), before, after };
        assert_eq!(retyping(&change), Some(Retyping { gained, is_all }), "{to}");
    }
}
