//! What a request asks for, as far as its wording tells.

use std::sync::LazyLock;

use regex::Regex;
use smidge_tools::opens_with_git_order;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// A greeting, or the like.
    Chat,
    Question,
    Change,
    /// Something to run or look up on the machine.
    Command,
}

pub(crate) fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?xi){source}")).expect("a valid pattern")
}

static CHAT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^( ( (hi|hello|hey|howdy)(\s+(there|smidge))? | good\s+(morning|afternoon|evening) | thanks | thank\s+you
             | how\s+are\s+you(\s+(doing|today))? | who\s+are\s+you | what\s+can\s+you\s+do ) [\s,.!?]* )+$",
    )
});
static SENTENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s).+?([.!?:;]\s|\n|$)"));
static CLAUSE_BREAK: LazyLock<Regex> = LazyLock::new(|| pattern(r",\s | \s(and|then|so)\s"));
static LEAD_IN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^([\s*-] | \d+[.)] | (please|kindly|now|also|just|and|then|so|let'?s|(can|could|would|will)\s+you
            | (i|we)(\s+(want|need|would\s+like)|'d\s+like)(\s+you)?\s+to)\b)*",
    )
});
static QUESTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(where|what|why|how|which|who|is|are|does|should|explain|describe|summari[sz]e|review|tell\s+me
            | (show(\s+me)?|find(\s+out)?)\s+(where|how|why|what|the\s+(code|function|place)))\b",
    )
});
static CHANGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(add|allow|annotate|append|bump|change|clean\s+up|convert|correct|create|delete|disable|document|drop|edit
            |enable|extend|extract|finish|fix|generate|handle|speed\s+up|tidy
            |implement|improve|insert|make|migrate|modify|move|optimi[sz]e|patch|port|refactor|remove|rename|repair
            |replace|rewrite|set|simplify|split|support|update|upgrade|write)(\s|$)",
    )
});
/// Verbs of change that ask for words, or for nothing.
static NO_CHANGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(make\s+(sure|no)|change\s+nothing|update\s+me|\w+\s+(me\s+)?an?\s+(\w+\s+)?(summary|explanation|plan|list|overview|poem|haiku|commit\s+message))\b",
    )
});
/// A wish in place of an order.
static WISH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(i|we)\s+(need|want)\s+an?\s+(\S+\s+){0,2}(function|method|class|flag|option|script|test|file)\b | ^([\w.()`'-]+\s+){1,4}should\s+(not\s+)?(accept|return|raise|support|handle|print|take|ignore|reject)\b",
    )
});
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(show|list|run|count|print|display|check|install|build|start|restart|launch)\b")
});

impl Intent {
    /// `None` if the rules are unsure.
    pub fn by_rules(request: &str) -> Option<Self> {
        let request = request.trim();
        if CHAT.is_match(request) {
            return Some(Self::Chat);
        }
        let mut found = None;
        for sentence in SENTENCE.find_iter(request).map(|sentence| sentence.as_str().trim()) {
            let opening = LEAD_IN.replace(sentence, "");
            // In "how does it parse and update X?" the verbs are not orders.
            let only_asks = QUESTION.is_match(&opening) && sentence.ends_with('?');
            let forbids = ["do not", "don't", "never"]
                .iter()
                .any(|word| opening.to_lowercase().starts_with(word));
            let orders_change = |clause| {
                let clause = LEAD_IN.replace(clause, "");
                CHANGE.is_match(&clause)
                    && !NO_CHANGE.is_match(&clause)
                    && !opens_with_git_order(&clause)
            };
            if !only_asks && !forbids && CLAUSE_BREAK.split(sentence).any(orders_change) {
                return Some(Self::Change);
            }
            found = found.or(match () {
                () if QUESTION.is_match(&opening) => Some(Self::Question),
                () if WISH.is_match(sentence) && !sentence.ends_with('?') => Some(Self::Change),
                () if COMMAND.is_match(&opening) || opens_with_git_order(request) => {
                    Some(Self::Command)
                }
                () => None,
            });
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Intent::{self, *};

    #[test]
    fn wording_decides_where_it_is_plain() {
        let cases = [
            ("Hello there!", Some(Chat)),
            ("hi, how are you?", Some(Chat)),
            ("Hi! Please fix the parser.", Some(Change)),
            ("The build is red. Find the cause and fix it; leave the tests alone.", Some(Change)),
            ("Could you add a --quiet flag to main.py?", Some(Change)),
            ("In util.js, rename total to sum", Some(Change)),
            ("write a script that counts words", Some(Change)),
            ("Speed up add", Some(Change)),
            ("add() should accept strings", Some(Change)),
            ("I need a sub function in a.py", Some(Change)),
            ("What should parse return?", Some(Question)),
            ("where is the retry handled?", Some(Question)),
            ("How does it parse and update the cache?", Some(Question)),
            ("Explain the cache. Do not edit, move or delete anything.", Some(Question)),
            ("show me where tokens are counted", Some(Question)),
            ("show disk usage", Some(Command)),
            ("commit my changes", Some(Command)),
            ("Create a branch called wip", Some(Command)),
            ("Fix the parser and commit it", Some(Change)),
            ("The login page is slow. Commit when done.", None),
            ("make sure the tests pass", None),
            ("write a short summary of this repository", None),
            ("the login page is slow", None),
            ("", None),
        ];
        for (request, intent) in cases {
            assert_eq!(Intent::by_rules(request), intent, "{request}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

        #[test]
        fn an_order_to_change_counts_after_any_text(before in "\\PC{0,60}") {
            prop_assert_eq!(Intent::by_rules(&format!("{before}\nFix the bug.")), Some(Change));
        }
    }
}
