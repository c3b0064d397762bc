//! Finds code of a change that never runs, or has no effect.

use smidge_workspace::Change;
use tree_sitter::Node;

use super::Language;
use super::walk::nodes;

const EXITS: [&str; 5] = ["return", "raise", "throw", "break", "continue"];

/// Whether `change` puts a statement behind one that always leaves their block, or ends
/// a function by setting a local variable.
pub fn adds_dead_code(change: &Change) -> bool {
    let count = |source: &Option<Vec<u8>>| {
        let tree = Language::of(&change.path)?.parse(source.as_deref()?)?;
        Some(nodes(&tree).filter(|(node, _)| is_dead_end(*node) || is_dead_store(*node)).count())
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

/// Only in Python does the syntax tell that a variable is local.
fn is_dead_store(node: Node) -> bool {
    if node.kind() != "assignment"
        || node.child_by_field_name("left").is_none_or(|it| it.kind() != "identifier")
    {
        return false;
    }
    let is_last = |it: &Node| {
        let mut later = std::iter::successors(it.next_named_sibling(), Node::next_named_sibling);
        later.all(|it| it.is_extra() || matches!(it.kind(), "elif_clause" | "else_clause"))
    };
    let is_branch = |it: &Node| {
        matches!(
            it.kind(),
            "assignment"
                | "expression_statement"
                | "block"
                | "if_statement"
                | "elif_clause"
                | "else_clause"
        )
    };
    let mut around = std::iter::successors(Some(node), Node::parent);
    let function = around
        .find(|it| !is_branch(it) || !is_last(it))
        .filter(|it| it.kind() == "function_definition");
    function.and_then(|it| it.child_by_field_name("body")).is_some_and(|body| {
        let is_declaration =
            |it: Node| matches!(it.kind(), "global_statement" | "nonlocal_statement");
        !body.named_children(&mut body.walk()).any(is_declaration)
    })
}

#[test]
fn only_code_behind_a_sure_exit_or_a_value_that_nothing_can_read_is_dead() {
    for (path, after, is_dead) in [
        ("a.py", "def f():\n    raise E\n    # why\n    g()\n", true),
        ("a.py", "def f():\n    if x:\n        return\n    g()\n", false),
        ("a.py", "def f(v):\n    if v:\n        v = g()\n    else:\n        h()\n", true),
        ("a.py", "def f(v):\n    if v:\n        v = g()\n    return v\n", false),
        ("a.py", "def f():\n    global v\n    v = g()\nw = 1\n", false),
        ("a.py", "def f(v):\n    while v:\n        v = g()\n", false),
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
