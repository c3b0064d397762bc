//! Finds code that a change cuts off from ever running.

use smidge_workspace::Change;
use tree_sitter::Node;

use super::Language;
use super::walk::nodes;

const EXITS: [&str; 5] = ["return", "raise", "throw", "break", "continue"];

/// Whether `change` puts a statement behind one that always leaves their block.
pub fn adds_dead_code(change: &Change) -> bool {
    let count = |source: &Option<Vec<u8>>| {
        let tree = Language::of(&change.path)?.parse(source.as_deref()?)?;
        Some(nodes(&tree).filter(|(node, _)| is_dead_end(*node)).count())
    };
    count(&change.after).is_some_and(|after| after > 0 && Some(after) > count(&change.before))
}

fn is_dead_end(node: Node) -> bool {
    let leaves =
        |node: Node| node.kind().split_once('_').is_some_and(|(first, _)| EXITS.contains(&first));
    let is_statement = |node: &Node| node.kind().ends_with("_statement");
    let is_exit = is_statement(&node)
        && (leaves(node)
            || node.kind() == "expression_statement" && node.named_child(0).is_some_and(leaves));
    // After the branch of an `if` comes its other branch, and after a case of a switch the next.
    let is_in_block = || {
        node.parent().is_some_and(|it| {
            it.kind().ends_with("block")
                || matches!(it.kind(), "compound_statement" | "statement_list")
        })
    };
    let later = || std::iter::successors(node.next_named_sibling(), Node::next_named_sibling);
    is_exit
        && is_in_block()
        && later().find(|it| !it.is_extra()).is_some_and(|it| {
            it.kind() != "labeled_statement" && !it.kind().starts_with("function_")
        })
}

#[test]
fn only_code_behind_a_sure_exit_is_dead() {
    for (path, after, is_dead) in [
        ("a.py", "def f():\n    raise E\n    # why\n    g()\n", true),
        ("a.py", "def f():\n    if x:\n        return\n    g()\n", false),
        ("a.js", "function f() { return 1; g() }", true),
        ("a.js", "function f() { if (x) return 1; else g(); return h(); function h() {} }", false),
        ("a.go", "package a\nfunc f() int {\n\treturn 1\n\treturn 2\n}\n", true),
        ("a.java", "class A { int f() { return 1; return 2; } }", true),
        ("a.rs", "fn f() -> u8 { return 1; 2 }", true),
        ("a.c", "int f() { return 1; out: return 2; }", false),
    ] {
        let change = |before: &str| Change {
            path: path.into(),
            before: Some(before.into()),
            after: Some(after.into()),
        };
        assert_eq!(
            (adds_dead_code(&change("")), adds_dead_code(&change(after))),
            (is_dead, false),
            "{after}"
        );
    }
}
