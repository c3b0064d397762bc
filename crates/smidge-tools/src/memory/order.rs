//! A request that is nothing but an order to remember or to forget.

use regex::regex;
use serde_json::json;
use smidge_protocol::ToolCall;

use super::{Entry, Kind, Scope};
use crate::mentions;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MemoryOrder {
    pub entry: Entry,
    /// A colon or the word "goal" marks all that follows as the memory, even if it reads as a task.
    pub is_marked: bool,
    /// The memory's sentences after the first. They are no part of it if they ask for something.
    pub further: String,
}

impl MemoryOrder {
    /// One sentence, such as "Remember that we use pnpm", or several after a colon.
    pub fn in_request(request: &str) -> Option<Self> {
        if !mentions(request, &["remember"]) {
            return None;
        }
        let order = regex!(
            r"(?xi)^(?:please,?\s+)? remember (?<everywhere>\s+(?:everywhere|(?:for|in)\s+all\s+projects))?
              (?: (?:\s+this|\s+that)?(?<colon>:) | ,?\s+that\b | (?<bare>) ) \s+
              (?<goal> (?:(?:the|my|our|a|this)\s+)? (?:new\s+)? goal (?:\s+is)? (?::|\s+to\b) \s* )?
              (?<text>.+)$"
        );
        let parts = order.captures(request.trim())?;
        let (text, has) = (parts["text"].trim_end_matches('.'), |name| parts.name(name).is_some());
        let kind = match () {
            () if has("goal") => Kind::Goal,
            () if regex!(r"(?i)^(I|my)[\s'’]").is_match(text) => Kind::Profile,
            // "Remember to run the tests" is about this task.
            () if has("bare") && !text.to_lowercase().starts_with("we ") => return None,
            () => Kind::Fact,
        };
        let entry = Entry::new(kind, text, has("everywhere"));
        let is_marked = has("colon") || has("goal");
        let further = further_sentences(text)?.to_owned();
        (is_marked || further.is_empty()).then_some(Self { entry, is_marked, further })
    }

    /// What one sentence such as "Forget that we use pnpm" says to forget.
    pub fn words_to_forget(request: &str) -> Option<&str> {
        if !mentions(request, &["forget"]) {
            return None;
        }
        // Fewer words would let "forget that test" remove a memory.
        let order = regex!(
            r"(?i)^(?:please,?\s+)?forget(?:\s+that\b|(?:\s+(?:the|my|our)\s+goal)?:)\s+(\S+(?: +\S+){2,})$"
        );
        let words = order.captures(request.trim())?.get(1)?.as_str().trim_end_matches('.');
        further_sentences(words)?.is_empty().then_some(words)
    }

    /// The call that carries it out.
    pub fn call(&self) -> ToolCall {
        let Entry { scope, kind, text, .. } = &self.entry;
        let everywhere = *scope == Scope::User;
        ToolCall::new("remember", json!({ "text": text, "kind": kind, "everywhere": everywhere }))
    }
}

/// What follows the first sentence of `text`. `None` if any is a question.
fn further_sentences(text: &str) -> Option<&str> {
    let end = regex!(r"\w\w[.!]\s+").find(text).map_or(text.len(), |stop| stop.end());
    (!text.split_whitespace().any(|word| word.ends_with('?'))).then_some(&text[end..])
}

#[cfg(test)]
mod tests {
    use super::Kind::*;
    use super::*;

    #[test]
    fn only_a_lone_sentence_or_what_follows_a_colon_is_an_order() {
        let orders = [
            ("Remember that we use pnpm.", Fact, "we use pnpm", false),
            ("please remember I'm colour-blind", Profile, "I'm colour-blind", true),
            ("Remember everywhere: VPN first, e.g. at home", Fact, "VPN first, e.g. at home", true),
            ("Remember the goal: drop Python 3.9", Goal, "drop Python 3.9", false),
            ("Remember: we use pnpm. It is faster.", Fact, "we use pnpm. It is faster", false),
            ("remember that my goal is to ship", Goal, "ship", false),
        ];
        for (request, kind, text, everywhere) in orders {
            let entry = MemoryOrder::in_request(request).map(|order| order.entry);
            assert_eq!(entry, Some(Entry::new(kind, text, everywhere)), "{request}");
        }
        for request in [
            "Remember to run the tests",
            "Remember that x is nullable. Fix the parser",
            "Remember: be brief\nWhat is this?",
            "Remember that bug?",
            "Remember: be brief. What is this?",
            "Make the form remember that I logged in",
        ] {
            assert_eq!(MemoryOrder::in_request(request), None, "{request}");
        }
    }
}
