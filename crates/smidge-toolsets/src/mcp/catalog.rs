//! The tools of several servers, searched and shown a few at a time.

use std::cmp::Reverse;

use futures_util::future::join_all;
use smidge_protocol::ToolSpec;
use smidge_tools::{ToolError, Workbench, brief, listing, parameter_notes};

use super::server::{Server, is_denied};

/// How many tools a guided model chooses among.
const CHOICES: usize = 12;
/// The search takes the verbs of a row for one, since a tool's name has only one of them.
const SYNONYMS: [&str; 7] = [
    "create make",
    "delete remove erase drop",
    "edit update modify change set",
    "move rename",
    "write save",
    "find search",
    "show print display get read list",
];
const MAX_SHOWN: usize = 5;
const DESCRIPTION_LETTERS: usize = 300;
/// What is searched of a description. Some are whole manuals.
const SEARCHED_LETTERS: usize = 1000;

pub(super) struct Catalog {
    tools: Vec<ToolSpec>,
    /// Why some servers' tools are missing.
    faults: Vec<String>,
}

impl Catalog {
    /// Starts those of `servers` that do not run yet, all at once. Denied tools are left out.
    pub(super) async fn of(mut servers: Vec<&Server>, workbench: &Workbench<'_>) -> Self {
        servers.retain(|server| !is_denied(&server.prefix(), workbench));
        let (mut startable, mut tools, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for server in servers {
            match server.permit_start(workbench).await {
                Ok(()) => startable.push(server),
                Err(refusal) => faults.push(refusal.0),
            }
        }
        for listed in join_all(startable.iter().map(|server| server.list(workbench))).await {
            match listed {
                Ok(listed) => tools.extend(listed),
                Err(fault) => faults.push(fault.0),
            }
        }
        tools.retain(|spec| !is_denied(&spec.name, workbench));
        Self { tools, faults }
    }

    pub(super) fn has_only_faults(&self) -> bool {
        self.tools.is_empty() && !self.faults.is_empty()
    }

    /// The tools that fit `query`, best first.
    async fn find(&self, query: &str, workbench: &Workbench<'_>) -> Vec<&ToolSpec> {
        let note = |spec: &&ToolSpec| {
            let (name, description) =
                (short_name(spec), brief(&spec.description, SEARCHED_LETTERS));
            (name.to_owned(), format!("{} {name}: {description}", server_name(spec)))
        };
        let tools: Vec<_> = self.tools.iter().collect();

        let rows = SYNONYMS.into_iter().filter(|row| row.split(' ').any(|verb| says(query, verb)));
        let wide = rows.fold(query.to_owned(), |text, row| format!("{text} {row}"));
        let mut found =
            workbench.ticket().toolkit().relevant("MCP tools", &tools, note, &wide).await;
        let by_name = |spec: &&ToolSpec| (is_named(spec, query), spelled_out(spec, &wide));
        found.sort_by_cached_key(|spec| Reverse(by_name(spec)));
        found
    }

    /// The tools that could carry out an order such as "use the notes server to save this".
    pub(super) async fn fitting(&self, order: &str, workbench: &Workbench<'_>) -> Vec<&ToolSpec> {
        // A server's name would match all of its tools.
        let is_telling = |word: &&str| {
            !self.tools.iter().any(|it| says(word, server_name(it)) && !says(word, short_name(it)))
        };
        let query = order.split_whitespace().filter(is_telling).collect::<Vec<_>>().join(" ");
        let mut found = self.find(&query, workbench).await;
        // The order may be in other words, or in another language.
        if found.is_empty() {
            found.extend(&self.tools);
        }
        found.truncate(CHOICES);
        found
    }

    pub(super) fn why_empty(&self) -> ToolError {
        match self.has_only_faults() {
            true => ToolError(self.faults.join("\n")),
            false => ToolError::new("no MCP tool is on offer", "check the servers and the rules"),
        }
    }

    /// The best tools in full, or the names of all if none fits.
    pub(super) async fn answer(&self, query: &str, workbench: &Workbench<'_>) -> String {
        let found =
            if query.trim().is_empty() { Vec::new() } else { self.find(query, workbench).await };
        let room = workbench.output_bytes();
        let tools = match found.len() {
            _ if self.has_only_faults() => None,
            0 => {
                let names = self.tools.iter().map(|spec| spec.name.clone());
                let advice = "search with mcp_find";
                let names = listing(names, self.tools.len(), room / 2, advice);
                Some(format!(
                    "These are all the tools. Search for one's name to see its arguments.\n{names}"
                ))
            }
            total => {
                let best = found.into_iter().take(MAX_SHOWN).map(in_full);
                Some(listing(best, total, room, "search with mcp_find for other words"))
            }
        };
        tools.into_iter().chain(self.faults.iter().cloned()).collect::<Vec<_>>().join("\n")
    }
}

pub(super) fn in_full(spec: &ToolSpec) -> String {
    let parameters: String = parameter_notes(spec).map(|note| format!("\n  {note}")).collect();
    format!("{}: {}{parameters}", spec.name, brief(&spec.description, DESCRIPTION_LETTERS))
}

fn server_name(spec: &ToolSpec) -> &str {
    spec.name.split("__").nth(1).unwrap_or_default()
}

pub(super) fn short_name(spec: &ToolSpec) -> &str {
    spec.name.splitn(3, "__").last().unwrap_or_default()
}

/// A name such as `search` is also a plain word, which names nothing.
fn is_named(spec: &ToolSpec, text: &str) -> bool {
    let name = short_name(spec);
    let mut words = text.split(|letter: char| !letter.is_alphanumeric() && !"_-".contains(letter));
    words.any(|word| word == spec.name || word == name && name.contains(['_', '-']))
}

/// How many words the tool's name has, if `text` has them all; or else 0.
pub(super) fn spelled_out(spec: &ToolSpec, text: &str) -> usize {
    let words = short_name(spec).split(['_', '-']);
    if words.clone().all(|word| says(text, word)) { words.count() } else { 0 }
}

/// Whether `name` stands in `text` as a word, or as a part of a tool's name.
pub(super) fn says(text: &str, name: &str) -> bool {
    let (text, name) = (text.to_lowercase(), name.to_lowercase());
    text.match_indices(&name).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + name.len()..].starts_with(char::is_alphanumeric)
    })
}
