//! Whether a file parses.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt;

use bstr::ByteSlice;
use regex::bytes::regex;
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
        self.syntax_errors(source).into_iter().next()
    }

    /// An error that the grammar finds in `new` and that `old` does not account for.
    pub(crate) fn added_error(&self, old: &[u8], new: &[u8]) -> Option<SyntaxError> {
        let after = self.syntax_errors(new);
        if after.is_empty() {
            return None;
        }
        let before = self.syntax_errors(old);
        let [old, new] = [old, new]
            .map(|source| source.split_str("\n").map(<[u8]>::trim_ascii).collect::<Vec<_>>());
        let fresh = unmatched(&after, &new, &before, &old);
        let gone = unmatched(&before, &old, &after, &new);
        let written = on_changed_lines(&fresh, &new, &old);
        let rewritten = on_changed_lines(&gone, &old, &new);
        // Mending one error can uncover others, on lines that the edit left alone.
        let is_worse =
            written.len() > rewritten.len() || rewritten.is_empty() && fresh.len() > gone.len();
        written.first().or(fresh.first()).filter(|_| is_worse).map(|error| (*error).clone())
    }

    /// In source order, with an error inside another first.
    fn syntax_errors(&self, source: &[u8]) -> Vec<SyntaxError> {
        let source = &match self.name {
            "c" | "cpp" => without_linkage_guards(source),
            // Their grammars refuse too much that is right.
            "kotlin" | "swift" => return Vec::new(),
            _ => Cow::Borrowed(source),
        };
        let Some(tree) = self.parse(source) else { return Vec::new() };
        if tree.root_node().has_error() {
            broken_nodes(&tree).map(|node| grammar_error(node, source)).collect()
        } else if *self == PYTHON {
            nodes(&tree).filter_map(|(node, _)| python_error(node, source)).collect()
        } else {
            Vec::new()
        }
    }
}

/// Bares each half of a C header's `extern "C" {` ... `}` from its `#ifdef __cplusplus`. The
/// grammars cannot read a brace that opens in one conditional and closes in another.
fn without_linkage_guards(source: &[u8]) -> Cow<'_, [u8]> {
    regex!(r#"(?-u)#[ \t]*if.*__cplusplus.*(\n\s*(?:extern\s*"C"\s*\{|\}).*\n\s*)#[ \t]*endif"#)
        .replace_all(source, b"$1")
}

/// The `errors` that have no twin among `others`: the same reason, on a line that reads the same.
fn unmatched<'e>(
    errors: &'e [SyntaxError],
    lines: &[&[u8]],
    others: &[SyntaxError],
    other_lines: &[&[u8]],
) -> Vec<&'e SyntaxError> {
    let mut twins = HashMap::<_, isize>::new();
    for other in others {
        *twins.entry((&other.reason, other_lines[other.line - 1])).or_default() += 1;
    }
    let has_no_twin = |error: &&'e SyntaxError| {
        let left = twins.entry((&error.reason, lines[error.line - 1])).or_default();
        *left -= 1;
        *left < 0
    };
    errors.iter().filter(has_no_twin).collect()
}

fn on_changed_lines<'e>(
    errors: &[&'e SyntaxError],
    lines: &[&[u8]],
    other_lines: &[&[u8]],
) -> Vec<&'e SyntaxError> {
    let unchanged: HashSet<_> = other_lines.iter().collect();
    errors.iter().copied().filter(|error| !unchanged.contains(&lines[error.line - 1])).collect()
}

fn broken_nodes(tree: &Tree) -> impl Iterator<Item = Node<'_>> {
    let is_broken = |node: Node| {
        node.has_error() && (node.is_error() || !children(node).iter().any(Node::has_error))
    };
    let mut broken: Vec<_> = nodes(tree).filter(|(node, _)| is_broken(*node)).collect();
    broken.sort_by_key(|(node, depth)| (node.end_byte(), Reverse(*depth)));
    broken.into_iter().map(|(node, _)| node)
}

fn grammar_error(node: Node, source: &[u8]) -> SyntaxError {
    if node.is_missing() {
        let quote = if node.is_named() { "" } else { "`" };
        return SyntaxError::at(node, format!("missing {quote}{}{quote}", node.kind()));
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
        return SyntaxError::at(bracket, format!("`{}` is not closed", bracket.kind()));
    }
    let culprit = parts.into_iter().find(|part| part.child_count() == 0).unwrap_or(node);
    let near: String = text(culprit, source).chars().take_while(|c| *c != '\n').take(40).collect();
    SyntaxError::at(culprit, format!("invalid syntax at `{}`", near.trim()))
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
