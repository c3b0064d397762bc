//! What the mock makes of a side question that its script does not answer. A real model reads the
//! words; this stands in for it with a little English, and says nothing where that does not do.

use regex::{Regex, regex};

const VERBS: &str = "add|allow|annotate|append|bump|change|clean up|convert|correct|create|delete|disable\
    |document|drop|edit|enable|extend|extract|finish|fix|generate|handle|implement|improve|insert|make\
    |migrate|modify|move|optimi[sz]e|patch|port|refactor|remove|rename|repair|replace|rewrite|set\
    |simplify|speed up|split|support|tidy|update|upgrade|write";
const ASKING: &str = "where|what|why|how|which|who|when|is|are|does|should|explain|describe|summari[sz]e\
    |review|tell me|(show( me)?|find( out)?) (where|how|why|what|the (code|function|place))";
/// The start of a clause, and the courtesies before its verb.
const OPENING: &str = r"(^|[.!?:;,]\s|\n|\s(and|then|so)\s)(\W|\d|(please|now|also|just|then|let'?s|(can|could|would|will) you|(i|we)( want| need|'d like)( you)? to)\b)*";

pub(super) fn guess(question: &str, words: &str) -> &'static str {
    let words = words.trim().to_lowercase();
    let first_of = |rows: &[(&Regex, &'static str)]| {
        rows.iter().find(|(sign, _)| sign.is_match(&words)).map_or("", |(_, answer)| answer)
    };
    match question {
        "kind" => kind(&words),
        "ending" => first_of(&[
            (
                regex!(
                    r"\b(i'll|i will|i'm going to|let me|let's|i need to) (now |first )?(start|look|check|read|open|search|run|fix|edit|write|create|add|update|find|use|try)\b[^\n?]*(\s*```[^`]*```)?$"
                ),
                "next",
            ),
            (regex!(r"\?$"), "question"),
            (regex!(r"\b(could not|couldn't|failed to|not fixed)\b"), "failed"),
            (
                regex!(
                    r"\bi('ve| have)? (now |just )?(saved|written|wrote|created|edited|updated|fixed|changed|added|removed)\b"
                ),
                "changed",
            ),
        ]),
        "check" => first_of(&[(regex!(r"\b(type|typing|compil\w+|mypy|pyright|tsc)\b"), "types")]),
        "removal" => first_of(&[(
            regex!(r"\b(remov|delet|drop|clean|inlin|simplif|refactor|replac|rewrit|revert)"),
            "yes",
        )]),
        "commit" => first_of(&[
            (regex!(r"\b(not|never|don't|without|how|so i)\b[^.]*commit|commit message"), "no"),
            (regex!(r"commit|[^[:ascii:]]"), "yes"),
        ]),
        _ => "",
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
