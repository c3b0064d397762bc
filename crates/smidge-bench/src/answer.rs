//! Grades replies in words.

use regex::{Regex, regex};
use smidge_protocol::Outcome;

/// Without success, the summary is only smidge's account of why there is no reply.
pub(crate) fn reply(outcome: &Outcome) -> &str {
    outcome
        .summary
        .split(smidge_agent::PLACES_HEADING)
        .next()
        .filter(|_| outcome.success)
        .unwrap_or_default()
}

/// What follows the last "FINAL ANSWER:", or else the first line.
pub(crate) fn in_reply(reply: &str) -> &str {
    let marked = regex!(r"(?i)final answer\**:[\s*]*(.*)")
        .captures_iter(reply)
        .last()
        .and_then(|found| found.get(1));
    let line = marked.map(|found| found.as_str()).or(reply.trim().lines().next());
    line.unwrap_or_default().trim_matches(|c: char| c.is_whitespace() || "*`".contains(c))
}

/// GAIA's rule. The true answer decides whether a number, a list or a text is expected.
pub(crate) fn matches(answer: &str, truth: &str) -> bool {
    const SEPARATORS: [char; 2] = [',', ';'];
    if !truth.contains(SEPARATORS) {
        return item_matches(answer, truth, |c| !c.is_ascii_punctuation());
    }
    let (answers, truths) = (answer.split(SEPARATORS), truth.split(SEPARATORS));
    answers.clone().count() == truths.clone().count()
        && answers.zip(truths).all(|(answer, truth)| item_matches(answer, truth, |_| true))
}

fn item_matches(answer: &str, truth: &str, counts: fn(&char) -> bool) -> bool {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let letters = |text: &str| -> String {
        text.to_lowercase().chars().filter(|c| !c.is_whitespace()).filter(counts).collect()
    };
    match number(truth) {
        Some(truth) => number(&answer.replace(['$', '%', ','], "")) == Some(truth),
        None => letters(answer) == letters(truth),
    }
}

/// Whether `reply` has `phrase` in any letter case, and not as part of a longer word or number.
pub(crate) fn mentions(reply: &str, phrase: &str) -> bool {
    let whole = format!(r"(?i)(^|[^\w.]|\D\.){}($|[^\w.]|\.$|\.\D)", regex::escape(phrase));
    Regex::new(&whole).is_ok_and(|pattern| pattern.is_match(reply))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn the_true_answer_picks_the_rule() {
        for (answer, truth, is_right) in [
            ("$1,250.0", "1250", true),
            ("17 %", "17", true),
            ("17 birds", "17", false),
            ("-3", "3", false),
            ("Sea-Gull.", "seagull", true),
            ("the seagull", "seagull", false),
            ("2.0; New York", "2, newyork", true),
            ("b, a", "a, b", false),
            ("a, b, c", "a, b", false),
            ("a, b.", "a, b", false),
            ("1000", "1,000", false),
            ("", "0", false),
        ] {
            assert_eq!(matches(answer, truth), is_right, "{answer} for {truth}");
        }
    }

    #[test]
    fn the_last_marked_answer_counts() {
        assert_eq!(in_reply("FINAL ANSWER: 1\nNo.\n**Final answer:** `2`\r\nUnchecked."), "2");
        assert_eq!(in_reply("\nOslo\nNo test checked this."), "Oslo");
    }

    #[test]
    fn only_whole_words_and_numbers_are_mentions() {
        assert!(mentions("In `loans.Renew`.", "renew") && mentions("It is 21.", "21"));
        assert!(["210", "0.21", "21.5", "a_21"].iter().all(|reply| !mentions(reply, "21")));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_true_answer_passes_in_capitals_and_fails_with_more(truth in "[a-m0-9é ,;.$-]{1,12}") {
            let reply = format!("Well.\nFINAL ANSWER: {}", truth.to_uppercase());
            let longer = format!("{truth}z");
            prop_assert!(matches(in_reply(&reply), &truth) && !matches(&longer, &truth));
        }
    }
}
