//! Whether a file parses.

use std::fmt;

use tree_sitter::{Node, Tree};

use super::Language;
use super::table::PYTHON;
use super::walk::{children, indentation, nodes, text};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct SyntaxError {
    pub line: usize,
    pub reason: String,
}

impl SyntaxError {
    fn at(node: Node, reason: impl fmt::Display) -> Self {
        Self { line: node.start_position().row + 1, reason: reason.to_string() }
    }
}

impl Language {
    /// The first error that the grammar finds. A grammar can lag behind its language.
    pub fn syntax_error(&self, source: &[u8]) -> Option<SyntaxError> {
        let tree = self.parse(source)?;
        grammar_error(&tree, source).or_else(|| match *self == PYTHON {
            true => nodes(&tree).find_map(|(node, _)| python_error(node, source)),
            false => None,
        })
    }
}

fn grammar_error(tree: &Tree, source: &[u8]) -> Option<SyntaxError> {
    let mut node = Some(tree.root_node()).filter(Node::has_error)?;
    while let Some(inner) = children(node).into_iter().find(Node::has_error) {
        node = inner;
    }
    if node.is_missing() {
        let quote = if node.is_named() { "" } else { "`" };
        return Some(SyntaxError::at(node, format!("missing {quote}{}{quote}", node.kind())));
    }
    // An error node may begin with whole statements that are fine.
    let parts = children(node);
    let mut open = Vec::new();
    for part in &parts {
        match part.kind() {
            "(" | "[" | "{" => open.push(*part),
            ")" | "]" | "}" => drop(open.pop()),
            _ => {}
        }
    }
    if let Some(bracket) = open.pop() {
        return Some(SyntaxError::at(bracket, format!("`{}` is not closed", bracket.kind())));
    }
    let culprit = parts.into_iter().find(|part| part.child_count() == 0).unwrap_or(node);
    let near: String = text(culprit, source).chars().take_while(|c| *c != '\n').take(40).collect();
    Some(SyntaxError::at(culprit, format!("invalid syntax at `{}`", near.trim())))
}

/// What Python refuses and its grammar lets pass: wrong indentation, and Python 2.
fn python_error(node: Node, source: &[u8]) -> Option<SyntaxError> {
    let indent = |node: Node| indentation(source, node.start_byte());
    match node.kind() {
        "module" => misaligned(node, Some(b""), source),
        "print_statement" | "exec_statement" if !text(node, source).starts_with("print >>") => {
            Some(SyntaxError::at(node, "missing parentheses in a call"))
        }
        "decorated_definition" => misaligned(node, indent(node), source),
        kind if kind.ends_with("_statement")
            || kind.ends_with("_definition")
            || kind.ends_with("_clause") =>
        {
            children(node).into_iter().find_map(|part| match part.kind() {
                "block" => block_error(node, part, source),
                "elif_clause" | "else_clause" | "except_clause" | "finally_clause" => {
                    (indent(part) != indent(node)).then(|| {
                        SyntaxError::at(part, "not indented like the statement it continues")
                    })
                }
                _ => None,
            })
        }
        _ => None,
    }
}

fn block_error(owner: Node, block: Node, source: &[u8]) -> Option<SyntaxError> {
    let unindented = || SyntaxError::at(owner, "expected an indented block after this line");
    let Some(first) = statements(block).next() else { return Some(unindented()) };
    let inner = indentation(source, first.start_byte())?;
    let outer = indentation(source, owner.start_byte())?;
    if inner.len() <= outer.len() {
        return Some(unindented());
    }
    misaligned(block, Some(inner), source)
}

fn misaligned(block: Node, expected: Option<&[u8]>, source: &[u8]) -> Option<SyntaxError> {
    let mut previous_end = None;
    statements(block).find_map(|statement| {
        let gap = &source[previous_end.replace(statement.end_byte()).unwrap_or(0)..];
        let is_joined = gap.trim_ascii_start().starts_with(b";");
        let reason = match indentation(source, statement.start_byte()) {
            Some(found) if Some(found) == expected || found.contains(&b'\x0c') => return None,
            Some(found)
                if found.contains(&b'\t') != expected?.contains(&b'\t') && expected? != b"" =>
            {
                "the indentation mixes tabs and spaces"
            }
            Some(_) if !is_joined => "the indentation does not match the lines around it",
            _ => return None,
        };
        Some(SyntaxError::at(statement, reason))
    })
}

fn statements(block: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    children(block).into_iter().filter(|part| part.is_named() && !part.is_extra())
}
