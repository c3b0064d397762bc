//! The last exchange, for a request that makes no sense without it.

use regex::regex;
use smidge_guided::Exchange;
use smidge_protocol::Message;
use smidge_tools::{clip_middle, mentions};

use crate::conversation::last_exchange;

/// A longer request has room to say what "it" is.
const MAX_WORDS: usize = 16;
const REQUEST_BYTES: usize = 200;
const REPLY_BYTES: usize = 600;

/// The request before the one that `messages` end in, with its reply, if `request` refers to them.
pub(crate) fn referred_to(request: &str, messages: &[Message]) -> Option<Exchange> {
    let (earlier, reply) = last_exchange(messages).filter(|_| refers_back(request))?;
    let words = earlier.split("\n\n").next()?;
    Some(Exchange {
        request: clip_middle(words, REQUEST_BYTES),
        reply: clip_middle(reply, REPLY_BYTES),
    })
}

/// The record of the last exchange, if `request` asks what was done. Given the same record, a small
/// model tells of changes that it never made.
pub(crate) fn account(request: &str, messages: &[Message]) -> Option<String> {
    let wording = regex!(r"(?xi) ^\W*what\ (did|have)\ you\ (just\ )?(changed?|do|done)\W*$");
    wording.is_match(request).then(|| match last_exchange(messages) {
        Some((earlier, reply)) => {
            format!("You asked: {}\n{reply}", earlier.lines().next().unwrap_or_default())
        }
        None => "No earlier request of this conversation has a result.".into(),
    })
}

/// Whether `request` says no more than "try again".
pub(crate) fn asks_for_retry(request: &str) -> bool {
    mentions(request, &["try"])
        && regex!(
            r"(?xi) ^\W*(please\ )? (retry(\ (it|that))? | try\ ((it|that)\ )?(again|once\ more)) (,?\ please)?\W*$"
        )
        .is_match(request)
}

fn refers_back(request: &str) -> bool {
    let wording = regex!(
        r"(?xi) ^(and|also|but|no,)\s | \b(it|its|them|the\ same|instead|(did|have)\ you)\b
        | \b(that|this|there|too|again)\s*([.?!]|$) | \b(that|this)\ (one|function|method|class|file|change)\b"
    );
    request.split_whitespace().count() <= MAX_WORDS && wording.is_match(request.trim())
}

#[cfg(test)]
mod tests {
    use super::refers_back;

    #[test]
    fn only_a_request_that_leans_on_the_last_one_refers_back() {
        let leaning = [
            "Add a docstring to it",
            "Why does it do that?",
            "And for floats?",
            "Use a set instead",
            "Do the same there.",
            "What did you change?",
        ];
        let whole = [
            "Is there a cache?",
            "Find the function that parses dates",
            "Describe this repository",
        ];
        assert_eq!((leaning.map(refers_back), whole.map(refers_back)), ([true; 6], [false; 3]));
    }
}
