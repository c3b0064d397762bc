//! Moves over syntax trees without recursion, so that deep nesting cannot overflow the stack.

use bstr::ByteSlice;
use tree_sitter::{Node, Tree};

const BOM: &[u8] = "\u{feff}".as_bytes();

/// Every node in source order, parents first, with its depth.
pub(super) fn nodes(tree: &Tree) -> impl Iterator<Item = (Node<'_>, usize)> {
    let mut cursor = tree.walk();
    let mut next_depth = Some(0);
    std::iter::from_fn(move || {
        let (node, depth) = (cursor.node(), next_depth?);
        next_depth = Some(depth + 1);
        if !cursor.goto_first_child() {
            next_depth = Some(depth);
            while next_depth.is_some() && !cursor.goto_next_sibling() {
                next_depth = next_depth.filter(|_| cursor.goto_parent()).map(|depth| depth - 1);
            }
        }
        Some((node, depth))
    })
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

/// The first of the space-separated `fields` that `node` has.
pub(super) fn field<'t>(node: Node<'t>, fields: &str) -> Option<Node<'t>> {
    fields.split(' ').find_map(|name| node.child_by_field_name(name))
}

pub(super) fn text<'s>(node: Node, source: &'s [u8]) -> std::borrow::Cow<'s, str> {
    source[node.byte_range()].to_str_lossy()
}

/// The white space before byte `at`, if nothing else precedes it on its line.
pub(super) fn indentation(source: &[u8], at: usize) -> Option<&[u8]> {
    let width = source[..at].iter().rev().take_while(|byte| b" \t\x0c".contains(byte)).count();
    let (before, indent) = source[..at].split_at(at - width);
    (before.is_empty() || before == BOM || before.ends_with(b"\n")).then_some(indent)
}
