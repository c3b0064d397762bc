//! What a request asks for, as far as its wording tells.

use regex::regex;
use smidge_tools::{mentions, opens_with_git_order};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// A greeting, or the like.
    Chat,
    Question,
    Change,
    /// Something to run or look up on the machine.
    Command,
}

impl Intent {
    /// `None` if the rules are unsure.
    pub fn by_rules(request: &str) -> Option<Self> {
        // Patterns that ignore letter case take longer to compile, and every request meets these.
        let request = request.trim().to_lowercase();
        if is_small_talk(&request) {
            return Some(Self::Chat);
        }
        if asks_for_undo(&request) || sentences(&request).any(orders_change) {
            return Some(Self::Change);
        }
        let orders_git = opens_with_git_order(&request);
        sentences(&request).find_map(|sentence| match () {
            () if is_question(sentence) => Some(Self::Question),
            () if is_wish(sentence) => Some(Self::Change),
            () if orders_git || is_command(sentence) => Some(Self::Command),
            () => None,
        })
    }
}

/// Whether `request` asks only to take back what was just done.
pub fn asks_for_undo(request: &str) -> bool {
    mentions(request, &["undo", "revert", "back"])
        && regex!(
            r"(?x)^(no\W+)?(please\s+)?
                ( (undo|revert|roll\s*back) (\s+(it|that|this|everything|what\s+you\s+(just\s+)?did
                    | (the|that|this|these|those|your|my)\s+((last|latest|previous)\s+)?(changes?|edits?|fix|request)))?
                | (take|put|change|roll)\s+(it|that|this)\s+back ) (,?\s+please)?\W*$"
        )
        .is_match(opening(&request.trim().to_lowercase()))
}

/// Whether `request` asks only for a run of the whole test suite.
pub(crate) fn asks_for_test_run(request: &str) -> bool {
    regex!(r"^(re-?)?run\s+(all\s+)?((the|my|our)\s+)?(tests|test\s+suite)(\s+again)?\W*$")
        .is_match(opening(&request.trim().to_lowercase()))
}

fn sentences(text: &str) -> impl Iterator<Item = &str> {
    let mut follows_stop = false;
    let is_end = move |letter: char| {
        let was_stop = std::mem::replace(&mut follows_stop, ".!?:;".contains(letter));
        letter == '\n' || was_stop && letter.is_whitespace()
    };
    text.split_inclusive(is_end).map(str::trim)
}

/// `clause` from its verb on, without any bullet or courtesy.
fn opening(clause: &str) -> &str {
    let lead_in = regex!(
        r"(?x)^([\s*-] | \d+[.)] | (please|kindly|now|also|just|and|then|so|let'?s|(can|could|would|will)\s+you
            | (i|we)(\s+(want|need|would\s+like)|'d\s+like)(\s+you)?\s+to)\b)*"
    );
    &clause[lead_in.find(clause).map_or(0, |found| found.end())..]
}

fn is_small_talk(request: &str) -> bool {
    let wording = regex!(
        r"(?x)^( ( (hi|hello|hey|howdy)(\s+(there|smidge))? | good\s+(morning|afternoon|evening) | thanks | thank\s+you
             | how\s+are\s+you(\s+(doing|today))? | who\s+are\s+you | what\s+can\s+you\s+do ) [\s,.!?]* )+$"
    );
    wording.is_match(request)
}

fn orders_change(sentence: &str) -> bool {
    // In "how does it parse and update X?" the verbs are not orders.
    let only_asks = sentence.ends_with('?') && is_question(sentence);
    let forbids = ["do not", "don't", "never"].iter().any(|ban| opening(sentence).starts_with(ban));
    let mut clauses = regex!(r"(?x),\s | \s(and|then|so)\s").split(sentence).map(opening);
    let is_order = |clause| {
        has_verb_of_change(clause) && !asks_for_words(clause) && !opens_with_git_order(clause)
    };
    !only_asks && !forbids && clauses.any(is_order)
}

fn has_verb_of_change(clause: &str) -> bool {
    let wording = regex!(
        r"(?x)^(add|allow|annotate|append|bump|change|clean\s+up|convert|correct|create|delete|disable|document|drop|edit
            |enable|extend|extract|finish|fix|generate|handle|speed\s+up|tidy
            |implement|improve|insert|make|migrate|modify|move|optimi[sz]e|patch|port|refactor|remove|rename|repair
            |replace|rewrite|set|simplify|split|support|update|upgrade|write)(\s|$)"
    );
    wording.is_match(clause)
}

/// Whether a verb of change asks only for words, or for nothing.
fn asks_for_words(clause: &str) -> bool {
    let wording = regex!(
        r"(?x)^( make\s+(sure|no) | change\s+nothing | update\s+me
            | [a-z]+\s+(me\s+)?an?\s+([[:word:][:^ascii:]]+\s+)?(summary|explanation|plan|list|overview|poem|haiku|commit\s+message) )\b"
    );
    wording.is_match(clause)
}

fn is_question(sentence: &str) -> bool {
    let wording = regex!(
        r"(?x)^(where|what|why|how|which|who|is|are|does|should|explain|describe|summari[sz]e|review|tell\s+me
            | (show(\s+me)?|find(\s+out)?)\s+(where|how|why|what|the\s+(code|function|place)))\b"
    );
    wording.is_match(opening(sentence))
}

/// A wish in place of an order.
fn is_wish(sentence: &str) -> bool {
    mentions(sentence, &["need", "want", "should"])
        && !sentence.ends_with('?')
        && regex!(
            r"(?x) ^(i|we)\s+(need|want)\s+an?\s+(\S+\s+){0,2}(function|method|class|flag|option|script|test|file)\b
                | ^([\w.()`'-]+\s+){1,4}should\s+(not\s+)?(accept|return|raise|support|handle|print|take|ignore|reject)\b"
        )
        .is_match(sentence)
}

fn is_command(sentence: &str) -> bool {
    let wording = regex!(
        r"(?x)^(show|list|run|count|print|display|check|install|build|start|restart|launch)\b"
    );
    wording.is_match(opening(sentence))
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
            ("FIX THE PARSER", Some(Change)),
            ("undo that", Some(Change)),
            ("No, revert your last change, please.", Some(Change)),
            ("Can you put it back?", Some(Change)),
            ("Undo the last commit", None),
            ("How does undo work?", Some(Question)),
            ("größe() should accept strings", Some(Change)),
            ("Write a naïve summary", None),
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
