//! What the toolsets share to recognise a request, and to carry it out in guided mode.

use std::sync::LazyLock;

use regex::Regex;
use smidge_model::Prompts;
use smidge_tools::{NarrowQuestion, ToolError, Workbench};

pub(crate) const FENCE: &str = "```";

pub(crate) static PROMPTS: LazyLock<Prompts> =
    LazyLock::new(|| Prompts::parse(include_str!("prompts.toml")));

/// A pattern for how a request begins, after any courtesy. Its spaces and letter case do not count.
pub(crate) fn opening(source: &str) -> Regex {
    let courtesy = r"(?:(?:please|now|(?:can|could|would)\s+you),?\s+)*";
    Regex::new(&format!(r"(?xis)^\s*{courtesy}(?:{source})")).expect("a valid pattern")
}

/// `task` for the model, with any text that came with the request.
pub(crate) fn with_attachment(task: &str, workbench: &Workbench<'_>) -> String {
    workbench.attachment().map_or_else(|| task.to_owned(), |text| format!("{task}\n\n{text}"))
}

/// The code that the model writes in answer to a [`code_question`].
pub(crate) async fn write_code(
    workbench: &Workbench<'_>,
    question: NarrowQuestion,
) -> Result<String, ToolError> {
    let reply = workbench.ask(question).await?;
    let code = code_in(&reply).map(String::from);
    code.ok_or_else(|| ToolError::new("the model wrote no code", "give it yourself, in backquotes"))
}

pub(crate) fn code_question(text: String, language: &str, max_tokens: usize) -> NarrowQuestion {
    let (prefill, stop) = (format!("{FENCE}{language}\n"), vec![format!("\n{FENCE}")]);
    NarrowQuestion { prefill, stop, ..NarrowQuestion::new(text, max_tokens) }
}

pub(crate) fn code_in(reply: &str) -> Option<&str> {
    // A model that takes no prefill opens a fence of its own.
    let fenced = reply.split(FENCE).skip(1).filter_map(|part| Some(part.split_once('\n')?.1));
    fenced.map(str::trim).find(|code| !code.is_empty())
}
