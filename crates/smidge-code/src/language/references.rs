//! The names that a file uses.

use std::collections::HashSet;
use std::ops::Range;

use tree_sitter::{Node, Tree};

use super::Language;
use super::table::Role;
use super::walk::{field, nodes};

/// One use of a name, outside comments and strings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reference<'s> {
    pub name: &'s str,
    pub line: usize,
    pub is_call: bool,
    /// It belongs to the value, type or module that is named before it.
    pub is_member: bool,
}

impl Language {
    /// Every name in source order, except where a [`Symbol`](super::Symbol) is given its own.
    pub fn references<'s>(&self, source: &'s [u8]) -> Vec<Reference<'s>> {
        self.analyse(source).1
    }

    /// How many calls in `source` end the process.
    pub fn leaves_process(&self, source: &[u8]) -> usize {
        let Some(tree) = self.parse(source) else { return 0 };
        let leaves = |node: Node| {
            let end = match self.callee(node) {
                Some(callee) => callee.end_byte(),
                // PHP's `exit` is a statement, and Ruby's needs no parentheses.
                None if node.kind() == "exit_statement" => return true,
                None if self.name == "ruby" && is_ruby_statement(node) => node.end_byte(),
                None => return false,
            };
            self.exits.iter().any(|exit| exit.as_bytes() == &source[node.start_byte()..end])
        };
        nodes(&tree).filter(|(node, _)| leaves(*node)).count()
    }

    /// Where the import statements are.
    pub fn imports(&self, source: &[u8]) -> Vec<Range<usize>> {
        let Some(tree) = self.parse(source) else { return Vec::new() };
        let loads = |node: Node| {
            let value = field(node, "value").unwrap_or(node);
            let callee = self.callee(value).map(|callee| &source[callee.byte_range()]);
            matches!(callee, Some(b"require" | b"require_relative"))
        };
        let is_import = |node: &Node| match self.role(*node) {
            Some(Role::Imports) => true,
            Some(Role::Wraps) => node.named_child(0).is_some_and(loads),
            Some(Role::Calls(_)) => loads(*node),
            _ => false,
        };
        nodes(&tree).map(|(node, _)| node).filter(is_import).map(|it| it.byte_range()).collect()
    }

    pub(super) fn references_in<'s>(
        &self,
        tree: &Tree,
        source: &'s [u8],
        defining: &HashSet<usize>,
    ) -> Vec<Reference<'s>> {
        let mut references = Vec::new();
        // Where the callees of the calls around the current node end, innermost last.
        let mut callee_ends = Vec::new();
        let mut declared_ends = HashSet::new();
        for (node, _) in nodes(tree) {
            if let Some(Role::Declares(name)) = self.role(node) {
                declared_ends.extend(field(node, name).map(|name| name.end_byte()));
            }
            callee_ends.extend(self.callee(node).map(|callee| callee.end_byte()));
            let is_name = self.role(node) == Some(Role::Name)
                && (node.child_count() == 0 || node.kind() == "command_name");
            if !is_name || node.is_missing() || defining.contains(&node.end_byte()) {
                continue;
            }
            let Range { start, end } = node.byte_range();
            let Ok(name) = str::from_utf8(&source[start..end]) else { continue };
            while callee_ends.pop_if(|callee_end| *callee_end < end).is_some() {}
            let follows =
                |marks: &[&str]| marks.iter().any(|it| source[..start].ends_with(it.as_bytes()));
            references.push(Reference {
                name,
                line: node.start_position().row + 1,
                // The arguments of a Rust macro are bare tokens.
                is_call: callee_ends.last() == Some(&end)
                    || !declared_ends.contains(&end)
                        && ["(", "::<"]
                            .iter()
                            .any(|next| source[end..].starts_with(next.as_bytes())),
                is_member: follows(&[".", "->", "::"])
                    && !follows(&["super::", "crate::", "self::"]),
            });
        }
        references
    }

    fn callee<'t>(&self, node: Node<'t>) -> Option<Node<'t>> {
        let Role::Calls(fields) = self.role(node)? else { return None };
        field(node, fields).or_else(|| node.named_child(0))
    }
}

fn is_ruby_statement(node: Node) -> bool {
    let holds_statements = |parent: Node| {
        matches!(parent.kind(), "program" | "body_statement" | "then" | "else" | "block_body")
            || parent.kind().ends_with("_modifier")
    };
    node.kind() == "identifier"
        && node.byte_range().len() <= "abort".len()
        && node.parent().is_some_and(holds_statements)
}
