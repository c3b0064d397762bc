//! The definitions in a file.

use std::collections::HashSet;
use std::ops::Range;

use bstr::ByteSlice;
use regex::bytes::regex;
use serde::Serialize;
use tree_sitter::{Node, Tree};

use super::Language;
use super::table::Role;
use super::walk::{children, field, indentation, nodes, text};

/// Definitions inside more definitions than this are not symbols.
const MAX_NESTING: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Function,
    /// Any type, `impl` or module.
    Class,
    /// A constant, or a variable outside functions.
    Constant,
}

/// A definition. Positions are bytes, and lines count from 1.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    /// With the names of the symbols around it, as in `Class.method`.
    pub name: String,
    pub kind: Kind,
    /// From the start of its header's line to the end of its last token. If other code comes
    /// first on that line, it starts at the header.
    pub range: Range<usize>,
    /// Where the comments, attributes and decorators above it begin.
    pub lead: usize,
    /// Just after the `:` or `{` that opens its body. Without one, the end of its header.
    pub header_end: usize,
    /// The end of the docstring in its body, else `header_end`.
    pub doc_end: usize,
    pub line: usize,
    pub end_line: usize,
    /// Named or marked as a test, or inside something that is.
    pub is_test: bool,
}

impl Symbol {
    /// `method` of `Class.method`.
    pub fn short_name(&self) -> &str {
        self.name.rsplit('.').next().unwrap_or_default()
    }

    pub fn holds_line(&self, line: usize) -> bool {
        (self.line..=self.end_line).contains(&line)
    }
}

/// A node on the path from the root to the one being visited.
struct Level<'t> {
    node: Node<'t>,
    /// Where the comments and annotations just before this node begin.
    lead: Option<usize>,
    /// The innermost symbol at or around this node.
    symbol: Option<usize>,
    nesting: usize,
    in_function: bool,
}

struct Definition<'t> {
    name: String,
    named_by: Node<'t>,
    kind: Kind,
    /// The node that has the body: the definition itself, or the value that it binds.
    code: Node<'t>,
    is_test: bool,
}

impl Language {
    /// In source order, nested ones included.
    pub fn symbols(&self, source: &[u8]) -> Vec<Symbol> {
        self.parse(source).map(|tree| self.symbols_in(&tree, source).0).unwrap_or_default()
    }

    /// The symbols, and the bytes at which their own names end.
    pub(super) fn symbols_in(&self, tree: &Tree, source: &[u8]) -> (Vec<Symbol>, HashSet<usize>) {
        let (mut symbols, mut defining) = (Vec::<Symbol>::new(), HashSet::new());
        let mut path = Vec::<Level>::new();
        for (node, depth) in nodes(tree) {
            let lead = path.get(depth).and_then(|before| self.lead_of(node, before, source));
            path.truncate(depth);
            let mut level = match path.last() {
                Some(parent) => Level { node, lead, ..*parent },
                None => Level { node, lead, symbol: None, nesting: 0, in_function: false },
            };
            let role = self.role(node);
            let found = role.and_then(|role| self.definition(node, role, &path, source));
            let is_local = |found: &Definition| found.kind == Kind::Constant && level.in_function;
            if let Some(found) = found.filter(|it| !is_local(it) && level.nesting < MAX_NESTING) {
                let around = level.symbol.map(|index| &symbols[index]);
                let symbol = self.symbol(&found, &level, &path, around, source);
                if !found.is_test && node.kind() != "impl_item" {
                    defining.insert(found.named_by.end_byte());
                }
                level.symbol = Some(symbols.len());
                level.nesting += 1;
                symbols.push(symbol);
            }
            level.in_function |= matches!(
                role,
                Some(Role::Defines(Kind::Function) | Role::Anonymous(Kind::Function))
            );
            path.push(level);
        }
        (symbols, defining)
    }

    /// Where the run of comments and annotations that ends with the sibling `before` begins.
    fn lead_of(&self, node: Node, before: &Level, source: &[u8]) -> Option<usize> {
        let start = before.node.start_byte();
        let indent = indentation(source, start);
        let belongs = match self.role(before.node)? {
            Role::Annotation => true,
            Role::Comment => {
                let comment = source[start..node.start_byte()].trim_ascii_end();
                let gap = &source[start + comment.len()..node.start_byte()];
                let is_about_the_file = comment.starts_with(b"//!") || comment.starts_with(b"#!");
                (indent.is_some() || before.lead.is_some())
                    && gap.find_iter("\n").count() < 2
                    && !is_about_the_file
            }
            _ => false,
        };
        belongs.then(|| before.lead.unwrap_or(start - indent.map_or(0, <[u8]>::len)))
    }

    fn definition<'t>(
        &self,
        node: Node<'t>,
        role: Role,
        path: &[Level<'t>],
        source: &[u8],
    ) -> Option<Definition<'t>> {
        let parent = path.last()?.node;
        let (kind, code) = match role {
            Role::Defines(kind) => (kind, node),
            Role::DefinesWithBody if parent.kind() != "type_definition" => {
                (Kind::Class, field(node, "body").and(Some(node))?)
            }
            Role::Binds | Role::BindsCode => {
                match field(node, "value right").map(|value| (self.role(value), value)) {
                    Some((Some(Role::Anonymous(kind)), value)) => (kind, value),
                    _ if role == Role::Binds && parent.kind() != "command" => {
                        (Kind::Constant, node)
                    }
                    _ => return None,
                }
            }
            Role::Anonymous(kind) if parent.kind() == "export_statement" => {
                let (name, named_by) = ("default".into(), parent.child(0)?);
                return Some(Definition { name, named_by, kind, code: node, is_test: false });
            }
            Role::Calls(callee) => return self.test_call(node, callee, source),
            _ => return None,
        };
        let (name, named_by) = name_of(node, source)?;
        // What is assigned to may be a pattern or an element, neither of which is a name.
        let marks = if kind == Kind::Constant { "_$" } else { "_$.#" };
        let is_plain = || name.chars().all(|c| c.is_alphanumeric() || marks.contains(c));
        if (kind == Kind::Constant || code != node) && !is_plain() {
            return None;
        }
        Some(Definition { name, named_by, kind, code, is_test: false })
    }

    /// A test such as `it("adds", () => {})`, named by its title.
    fn test_call<'t>(&self, call: Node<'t>, callee: &str, source: &[u8]) -> Option<Definition<'t>> {
        let written = &source[call.start_byte()..field(call, callee)?.end_byte()];
        let first = written.split(|byte| !byte.is_ascii_alphanumeric()).next()?;
        self.test_calls.iter().find(|known| known.as_bytes() == first)?;
        let arguments = field(call, "arguments")?;
        let is_code = |node: &Node| self.role(*node) == Some(Role::Anonymous(Kind::Function));
        let code = children(arguments).into_iter().chain(field(call, "block")).find(is_code)?;
        let named_by = arguments.named_child(0).filter(|title| *title != code)?;
        let name = text(named_by, source).trim_matches(['"', '\'', '`']).to_owned();
        Some(Definition { name, named_by, kind: Kind::Function, code, is_test: true })
    }

    fn symbol(
        &self,
        found: &Definition,
        level: &Level,
        path: &[Level],
        around: Option<&Symbol>,
        source: &[u8],
    ) -> Symbol {
        let mut whole = level;
        let mut parents = path.iter().rev().peekable();
        while let Some(parent) = parents.next_if(|parent| self.wraps(parent.node, whole.node)) {
            whole = parent;
        }
        // Python's grammar puts the comments above a block's first statement before the block.
        let first_in = parents.next().filter(|up| up.node.start_byte() == whole.node.start_byte());
        let line_start = |at| at - indentation(source, at).map_or(0, <[u8]>::len);
        let lead = whole.lead.or(first_in.and_then(|parent| parent.lead));
        let lead = lead.unwrap_or_else(|| line_start(whole.node.start_byte()));

        let header = self.header_of(whole.node, 0).unwrap_or(whole.node);
        let (start, last) = (line_start(header.start_byte()), self.last_token(whole.node));
        let end = source[..last.end_byte()].trim_ascii_end().len().max(header.start_byte());
        let header_end = header_end(found, source).clamp(start, end);
        let is_named_test = found.kind != Kind::Constant
            && around.is_none_or(|outer| outer.kind == Kind::Class)
            && self.test_prefixes.iter().any(|prefix| is_test_name(&found.name, prefix));
        Symbol {
            name: match around {
                Some(outer) => format!("{}.{}", outer.name, found.name),
                None => found.name.clone(),
            },
            kind: found.kind,
            range: start..end,
            lead: lead.min(start),
            header_end,
            doc_end: docstring(found.code).map_or(header_end, |doc| doc.end_byte().min(end)),
            line: header.start_position().row + 1,
            end_line: last.end_position().row + 1
                - source[end.min(last.end_byte())..last.end_byte()].find_iter("\n").count(),
            is_test: found.is_test
                || is_named_test
                || around.is_some_and(|outer| outer.is_test)
                || has_test_annotation(&source[lead.min(start)..start]),
        }
    }

    /// Whether `parent` holds `child` and no other of its kind, unlike `let a = 1, b = 2`.
    fn wraps(&self, parent: Node, child: Node) -> bool {
        let alike = |other: &&Node| other.kind_id() == child.kind_id();
        self.role(parent) == Some(Role::Wraps)
            && parent.child_count() < 64
            && children(parent).iter().filter(alike).count() == 1
    }

    /// The first part of `node` that is no comment or annotation.
    fn header_of<'t>(&self, node: Node<'t>, depth: usize) -> Option<Node<'t>> {
        match self.role(node) {
            Some(Role::Comment | Role::Annotation) => None,
            _ if depth == 3 || node.child_count() == 0 => Some(node),
            _ => node.children(&mut node.walk()).find_map(|part| self.header_of(part, depth + 1)),
        }
    }

    fn last_token<'t>(&self, mut node: Node<'t>) -> Node<'t> {
        loop {
            let parts = children(node);
            let is_code = |part: &&Node| self.role(**part) != Some(Role::Comment);
            // A token that the grammar hides may follow the last visible one.
            let ends_it = parts.last().is_some_and(|last| last.end_byte() == node.end_byte());
            match parts.iter().rfind(is_code) {
                Some(last) if ends_it => node = *last,
                _ => return node,
            }
        }
    }
}

/// An attribute that marks a test, or code that is compiled only for tests.
fn has_test_annotation(lead: &[u8]) -> bool {
    lead.find_byteset("@[").is_some()
        && regex!(
            r"(?mx-u) ^\s* (
                \#\[(\w+::)*(\w*test|test_case|bench)\b | \#\[cfg\((all\()?test\b
                | @\w*Test\b | \#?\[(Test|TestCase|TestMethod|Fact|Theory)\b
            )"
        )
        .is_match(lead)
}

/// `test_sum` and `testSum` are tests; `testimony` is not.
fn is_test_name(name: &str, prefix: &str) -> bool {
    let rest = name.strip_prefix(prefix);
    rest.is_some_and(|rest| prefix.ends_with('_') || !rest.starts_with(char::is_lowercase))
}

fn name_of<'t>(definition: Node<'t>, source: &[u8]) -> Option<(String, Node<'t>)> {
    let mut node = field(definition, "name declarator left key property type")
        .or_else(|| definition.named_child(0))?;
    // C buries a name under its pointers and parameters.
    while node.kind().ends_with("declarator") {
        node = field(node, "declarator name").or_else(|| node.named_child(0))?;
    }
    while let Some(inner) = field(node, "type").filter(|_| node.kind().ends_with("_type")) {
        node = inner;
    }
    let written = text(node, source).replace("::", ".").replace(".prototype.", ".");
    let name = ["module.exports.", "exports.", "this.", "self."]
        .iter()
        .find_map(|holder| written.strip_prefix(holder))
        .unwrap_or(&written)
        .trim_matches(['"', '\'']);
    let receiver = field(definition, "receiver").and_then(|it| field(it.named_child(0)?, "type"));
    let name = match receiver.map(|receiver| text(receiver, source)) {
        Some(receiver) => format!("{}.{name}", receiver.trim_matches('*').split('[').next()?),
        None => name.to_owned(),
    };
    (!name.is_empty()).then_some((name, node))
}

fn header_end(found: &Definition, source: &[u8]) -> usize {
    let code = found.code;
    // Kotlin's grammar gives a body no field.
    let unnamed = || children(code).pop().filter(|it| it.kind().ends_with("_body"));
    let Some(body) = field(code, "body accessors").or_else(unnamed) else {
        let rest = &source[found.named_by.end_byte().min(code.end_byte())..code.end_byte()];
        let line = rest.lines().next().unwrap_or_default();
        return code.end_byte() - rest.len() + line.trim_ascii_end().len();
    };
    let parts = children(code);
    let before = parts.iter().take_while(|part| **part != body).filter(|part| !part.is_extra());
    match before.last() {
        Some(colon) if colon.kind() == ":" => colon.end_byte(),
        _ if source.get(body.start_byte()) == Some(&b'{') => body.start_byte() + 1,
        last => last.map_or(body.start_byte(), Node::end_byte),
    }
}

pub(super) fn docstring(code: Node<'_>) -> Option<Node<'_>> {
    let body = field(code, "body").filter(|body| body.kind() == "block")?;
    let first = body.named_child(0).filter(|first| first.kind() == "expression_statement")?;
    first.child(0).filter(|value| value.kind() == "string" && first.child_count() == 1)
}
