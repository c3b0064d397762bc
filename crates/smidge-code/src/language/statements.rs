//! The statements in functions, and a way to break each on purpose.

use std::ops::{Range, RangeInclusive};

use tree_sitter::Node;

use super::Language;
use super::walk::{children, field, nodes, text};

const IDLE: &str =
    "pass_statement global_statement nonlocal_statement try_statement empty_statement";
const OTHERS: &str = "elif_clause lexical_declaration variable_declaration";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Statement {
    /// Its lines from 1, without those of its body.
    pub head: RangeInclusive<usize>,
    /// With `fault` in place of these bytes, its condition is turned round, or it does nothing. In Rust it panics.
    pub bytes: Range<usize>,
    pub fault: String,
}

impl Language {
    /// In Python, JavaScript or Rust, the first on each line of a function that does something.
    pub fn statements(&self, source: &[u8]) -> Vec<Statement> {
        self.statements_of(source, 0)
    }

    /// Those outside functions too. Rust has none there that run.
    pub fn all_statements(&self, source: &[u8]) -> Vec<Statement> {
        self.statements_of(source, if self.name == "rust" { 0 } else { source.len() })
    }

    /// What begins before the byte `function_end` counts as in a function.
    fn statements_of(&self, source: &[u8], mut function_end: usize) -> Vec<Statement> {
        let Some(tree) = self.parse(source) else { return Vec::new() };
        let (not, nothing, counts): (_, _, fn(Node) -> bool) = match self.name {
            "python" => ("not ", "pass", does_something),
            "rust" => ("!", "panic!()", is_step_in_rust),
            _ => ("!", ";", does_something),
        };
        let mut all = Vec::<Statement>::new();
        for (node, _) in nodes(&tree).filter(|(node, _)| node.is_named()) {
            let line = node.start_position().row + 1;
            let is_function =
                node.kind().contains("function") || node.kind() == "method_definition";
            let is_const = |it: &Node| {
                it.kind() == "function_modifiers" && text(*it, source).contains("const")
            };
            if is_function && !children(node).iter().any(is_const) {
                function_end = function_end.max(node.end_byte());
            }
            let is_first = all.last().is_none_or(|last| *last.head.start() < line);
            if node.start_byte() >= function_end || !is_first || !counts(node) {
                continue;
            }
            let inner = node
                .named_child(0)
                .filter(|it| it.kind() == "if_expression" && node.kind() == "expression_statement");
            let condition = field(inner.unwrap_or(node), "condition")
                .filter(|it| node.kind() != "for_statement" && !it.kind().starts_with("let_"));
            let body = field(node, "consequence body");
            let end = body.and_then(|it| it.prev_sibling()).unwrap_or(node).end_position().row + 1;
            let end = if self.name == "rust" { line } else { end };
            let (broken, fault) = match condition {
                Some(test) => (test, format!("({not}({}))", text(test, source))),
                None => (node, nothing.into()),
            };
            all.push(Statement { head: line..=end, bytes: broken.byte_range(), fault });
        }
        all
    }
}

fn does_something(node: Node) -> bool {
    let is_among = |kinds: &str| kinds.split(' ').any(|it| it == node.kind());
    let is_docstring = node.kind() == "expression_statement"
        && node.named_child(0).is_some_and(|it| matches!(it.kind(), "string" | "ellipsis"));
    (node.kind().ends_with("_statement") || is_among(OTHERS)) && !is_among(IDLE) && !is_docstring
}

/// Whatever a block or an arm of a `match` runs, unless an attribute may leave it out.
fn is_step_in_rust(node: Node) -> bool {
    let is_idle = ["_item", "comment", "use_declaration", "label", "macro_definition", "block"]
        .iter()
        .any(|it| node.kind().ends_with(it));
    let is_run = node.parent().is_some_and(|it| {
        it.kind() == "block" || it.kind() == "match_arm" && field(it, "value") == Some(node)
    });
    is_run && !is_idle && node.prev_named_sibling().is_none_or(|it| it.kind() != "attribute_item")
}

#[test]
fn each_statement_in_a_function_can_be_broken() {
    let python = "x = 1\ndef f(a):\n    'Doc.'\n    if (a and\n        x):\n        pass\n    elif a: g()\n    return 1\n";
    let script = "let x = 1\nconst f = (a) => {\n  if (a) {\n    const b = 2\n  }\n}\n";
    let rust = "const fn g() -> u8 { 1 }\nfn f(a: u8) -> u8 {\n if a > 1 {\n  return 1;\n }\n match a {\n  _ => 2,\n }\n}\n";
    for (path, source, expected) in [
        (
            "a.py",
            python,
            vec![(4..=5, "(not ((a and\n        x)))"), (7..=7, "(not (a))"), (8..=8, "pass")],
        ),
        ("a.js", script, vec![(3..=3, "(!((a)))"), (4..=4, ";")]),
        (
            "a.rs",
            rust,
            vec![
                (3..=3, "(!(a > 1))"),
                (4..=4, "panic!()"),
                (6..=6, "panic!()"),
                (7..=7, "panic!()"),
            ],
        ),
    ] {
        let all = Language::of(path.as_ref()).unwrap().statements(source.as_bytes());
        assert_eq!(
            all.iter().map(|it| (it.head.clone(), &*it.fault)).collect::<Vec<_>>(),
            expected
        );
    }
}
