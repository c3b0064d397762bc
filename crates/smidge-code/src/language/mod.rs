//! One mechanism for every language: a tree-sitter grammar, and a table that names its nodes.

mod annotations;
mod comments;
mod component;
mod dead;
mod highlight;
mod outline;
mod references;
mod replace;
mod shell;
mod spans;
mod statements;
mod symbols;
mod syntax;
mod table;
mod unit;
mod unknown;
mod visibility;
mod walk;

use std::ops::ControlFlow;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

pub use annotations::{Retyping, retyping};
pub use dead::adds_dead_code;
pub use highlight::{Token, highlight};
pub(crate) use outline::{dotted, signature};
pub use references::Reference;
pub use shell::{RunsAfter, ShellStep, shell_steps};
pub use statements::Statement;
pub use symbols::{Kind, Symbol};
pub use syntax::SyntaxError;
use table::{LANGUAGES, Role};
pub use unknown::unknown_name;

/// Recovery from syntax errors can take quadratic time. A parse that takes longer is given up.
const PARSE_LIMIT: Duration = Duration::from_secs(5);

pub struct Language {
    /// Also the tag of its Markdown fences.
    pub name: &'static str,
    pub line_comment: &'static str,
    extensions: &'static [&'static str],
    grammar: fn() -> tree_sitter::Language,
    /// What each kind of node means. Kinds are separated by spaces.
    roles: &'static [(Role, &'static str)],
    /// The calls that end the process, as they are written.
    exits: &'static [&'static str],
    /// How the names of tests begin.
    test_prefixes: &'static [&'static str],
    /// Functions that declare a test when given a title and a body.
    test_calls: &'static [&'static str],
    roles_by_id: OnceLock<Vec<Option<Role>>>,
}

impl Language {
    pub fn of(path: &Path) -> Option<&'static Self> {
        let extension = path.extension()?.to_str()?;
        let has_it = |language: &&Self| {
            language.extensions.iter().any(|known| known.eq_ignore_ascii_case(extension))
        };
        LANGUAGES.into_iter().find(has_it)
    }

    /// [`symbols`](Self::symbols) and [`references`](Self::references) for the cost of one parse.
    pub fn analyse<'s>(&self, source: &'s [u8]) -> (Vec<Symbol>, Vec<Reference<'s>>) {
        let Some(tree) = self.parse(source) else { return Default::default() };
        let (symbols, defining) = self.symbols_in(&tree, source);
        let mut references = self.references_in(&tree, source, &defining);
        if self.is_component() {
            references.extend(component::names_in_markup(source));
            references.sort_by_key(|it| it.line);
        }
        (symbols, references)
    }

    /// Whether code in one can call code in the other, as with C and C++.
    pub(crate) fn is_kin_of(&self, other: &Self) -> bool {
        self == other || self.roles == other.roles
    }

    fn parse(&self, source: &[u8]) -> Option<Tree> {
        let mut parser = Parser::new();
        parser.set_language(&(self.grammar)()).expect("the grammars match tree-sitter's version");
        if self.is_component() {
            parser.set_included_ranges(&component::scripts(source)).ok()?;
        }
        let deadline = Instant::now() + PARSE_LIMIT;
        let mut check = |_: &ParseState| match Instant::now() < deadline {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break(()),
        };
        let options = ParseOptions::new().progress_callback(&mut check);
        parser.parse_with_options(
            &mut |at, _| source.get(at..).unwrap_or_default(),
            None,
            Some(options),
        )
    }

    fn role(&self, node: Node) -> Option<Role> {
        let roles = self.roles_by_id.get_or_init(|| {
            let grammar = (self.grammar)();
            let role_of = |id| {
                let kind =
                    grammar.node_kind_for_id(id).filter(|_| grammar.node_kind_is_named(id))?;
                let listed = self.roles.iter().find(|(_, all)| all.split(' ').any(|k| k == kind));
                listed.map(|(role, _)| *role).or_else(|| Role::by_convention(kind))
            };
            (0..grammar.node_kind_count() as u16).map(role_of).collect()
        });
        *roles.get(usize::from(node.kind_id()))?
    }
}

impl PartialEq for Language {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for Language {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}
