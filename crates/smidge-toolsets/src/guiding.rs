//! What the toolsets share to carry a request out in guided mode.

use std::sync::LazyLock;

use smidge_model::Prompts;
use smidge_tools::{NarrowQuestion, Ticket, ToolError, Wording, Wordings};

pub(crate) const FENCE: &str = "```";

pub(crate) static PROMPTS: LazyLock<Prompts> =
    LazyLock::new(|| Prompts::parse(include_str!("prompts.toml")));

pub(crate) static QUESTIONS: LazyLock<Wordings> =
    LazyLock::new(|| Wording::all_in(include_str!("side_questions.toml")));

/// The words of `text`, without the punctuation around them.
pub(crate) fn bare_words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|letter: char| letter.is_whitespace() || "`'\",;?!()".contains(letter));
    words.map(|word| word.trim_end_matches(['.', ':'])).filter(|word| !word.is_empty())
}

/// `task` for the model, with any text that came with the request.
pub(crate) fn with_attachment(task: &str, ticket: &Ticket<'_>) -> String {
    ticket.attachment().map_or_else(|| task.to_owned(), |text| format!("{task}\n\n{text}"))
}

/// The code that the model writes in answer to a [`code_question`].
pub(crate) async fn write_code(
    ticket: &Ticket<'_>,
    question: NarrowQuestion,
) -> Result<String, ToolError> {
    let reply = ticket.ask(question).await?;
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
