//! What the mock makes of a side question that its script does not answer. A real model reads the
//! words; this stands in for it with a little English, and says nothing where that does not do.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Regex, regex};

static GUESSES: LazyLock<HashMap<String, Vec<(String, String)>>> =
    LazyLock::new(|| toml::from_str(include_str!("guesses.toml")).expect("valid TOML"));

const VERBS: &str = "add|allow|annotate|append|bump|change|clean up|convert|correct|create|delete|disable\
    |document|drop|edit|enable|extend|extract|finish|fix|generate|handle|implement|improve|insert|make\
    |migrate|modify|move|optimi[sz]e|patch|port|refactor|remove|rename|repair|replace|rewrite|set\
    |simplify|speed up|split|support|tidy|update|upgrade|write";
const ASKING: &str = "where|what|why|how|which|who|when|is|are|does|should|explain|describe|summari[sz]e\
    |review|tell me|(show( me)?|find( out)?) (where|how|why|what|the (code|function|place))";
/// The start of a clause, and the courtesies before its verb.
const OPENING: &str = r"(^|[.!?:;,]\s|\n|\s(and|then|so)\s)(\W|\d|(please|now|also|just|then|let'?s|(can|could|would|will) you|(i|we)( want| need|'d like)( you)? to)\b)*";

/// `choices` are the answers that would count, unless any would.
pub(super) fn guess(question: &str, words: &str, choices: &[String]) -> String {
    let by_rows = |words: &str| {
        let answers =
            GUESSES.get(question).into_iter().flatten().filter_map(|(pattern, template)| {
                let (pattern, mut answer) = (
                    Regex::new(&format!("(?i){pattern}")).expect("a valid pattern"),
                    String::new(),
                );
                pattern.captures(words.trim())?.expand(template, &mut answer);
                Some(answer)
            });
        { answers }
            .find(|answer| choices.is_empty() || choices.contains(answer))
            .unwrap_or_default()
    };
    match question {
        "kind" => kind(&words.trim().to_lowercase()).to_owned(),
        "steps" => regex!(r",? (and then|and|then) |, ").split(words).map(by_rows).collect::<Vec<_>>().join(" // "),
        "files" => regex!(r"(?i)\b(like|as|see|at|using|not edit|leave|lines|helper from) (in )?\S+|\S+ (calls|needs) ").replace_all(words, "").replace('\n', " "),
        _ => by_rows(words),
    }
}

/// What a model is asked to call a kind of request.
pub(super) fn label(kind: &str) -> &str {
    match kind {
        "repair" => "tests",
        "change" => "edit",
        "command" => "shell",
        "chat" | "greeting" => "hello",
        other => other,
    }
}

fn kind(request: &str) -> &'static str {
    let opens = |text: &str, verbs: &str| {
        Regex::new(&format!(r"{OPENING}({verbs})\b")).is_ok_and(|clause| clause.is_match(text))
    };
    let no_order = regex!(
        r"(?x) \b(do\ not|don't|never)\b[^.!?;\n]* | ^(wh|how|is|are|does)[^.!\n]*\? | \b(make\ (sure|no)|change\ nothing|update\ me)\b
        | \w+\ (me\ )?an?\ (\S+\ )?(summary|explanation|description|plan|list|overview|poem|haiku|commit|branch)\b"
    );
    let orders = opens(&no_order.replace_all(request, ""), VERBS);
    let is_chore = regex!(
        r"(?x)\b(rename|refactor|reformat|annotate|signature|callers)\b | \s--\w | ^\W*(\w+\ ){1,4}tests?\b
        | \b(docstrings?|comments?|docs|readme|typos?|script|flag|type\ hints?|no\ tests?)\b"
    )
    .is_match(request);
    let says = |sign: &Regex| sign.is_match(request);
    match () {
        () if says(regex!(
            r"^((hi|hello|hey|thanks|thank you|how are you|who are you|what can you do)( there| smidge)?[\s,.!?]*)+$"
        )) =>
        {
            "greeting"
        }
        () if says(regex!(r"^\w+(error|exception): ")) => "bug",
        () if !orders
            && (opens(request, ASKING) || says(regex!(r"\b(do not|don't) (fix|change)\b"))) =>
        {
            "question"
        }
        () if !orders
            && opens(
                request,
                "show|list|run|count|print|display|check|install|build|start|restart|launch|commit",
            ) =>
        {
            "command"
        }
        () if says(regex!(
            r"\b((failing|failed|broken) (\w+ )?tests?|tests? (is |are )?(fail|broken)|make (\w+ ){0,2}(tests? pass|compile|type.?check)|(type|compiler?|mypy|tsc) errors?)"
        )) =>
        {
            "repair"
        }
        () if !is_chore
            && says(regex!(
                r"\b(returns|gives|raises|throws|crashes|panics|ignores|instead of|expected|wrong(ly)?|fails (with|on|when|for|to)|should (not )?(return|give|raise|accept|reject|handle|support))\b"
            )) =>
        {
            "bug"
        }
        () if !is_chore
            && orders
            && says(regex!(
                r"\b(implement|support|make \S+ (return|accept|raise|handle)|(add|write|create) (an? |the |new )*(\S+ )?(function|method|helper)|add \S+\()"
            )) =>
        {
            "feature"
        }
        () if orders && !is_chore && opens(request, "fix|repair|correct") => "bug",
        () if orders || says(regex!(r"^(undo|revert)|\b(i|we) (need|want) an? ")) => "edit",
        () => "",
    }
}

#[test]
fn every_guess_is_a_valid_pattern_and_keeps_to_the_choices() {
    assert!(GUESSES.values().flatten().all(|(pattern, _)| Regex::new(pattern).is_ok()));
    let guessed = |choice: &str| guess("toolset", "How many orders are open?", &[choice.into()]);
    assert_eq!([guessed("database"), guessed("code")], ["database", ""]);
}
