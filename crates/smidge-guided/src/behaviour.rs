//! Which requests are about behaviour that a test could show, as far as their wording tells.

use regex::regex;

use crate::Intent;
use crate::piece::new_function_name;

/// Whether a request reports a bug or asks for behaviour, which a test could show.
pub fn calls_for_test(request: &str, intent: Option<Intent>) -> bool {
    let request = &request.to_lowercase();
    let is_wanted = match intent {
        Some(Intent::Change) => describes_behaviour(request) || asks_for_feature(request),
        None => describes_behaviour(request) && !request.trim_end().ends_with('?'),
        Some(_) => false,
    };
    is_wanted && !needs_no_test(request)
}

fn describes_behaviour(request: &str) -> bool {
    let wording = regex!(
        r"(?x)\b(returns|gives|raises|throws|crashes|panics|ignores|drops|accepts|rejects|instead\s+of|expected|wrong(ly)?|incorrect(ly)?
            | (should|must)(n't|\s+not)?\s+(return|give|be|raise|throw|accept|reject|keep|ignore|handle|support)
            | fails\s+(with|on|when|for|to))\b"
    );
    wording.is_match(request)
}

fn asks_for_feature(request: &str) -> bool {
    let wording = regex!(
        r"(?x)\b(implement|support|(make|let)\s+\S+\s+(return|accept|raise|throw|reject|handle|ignore))\b"
    );
    wording.is_match(request) || new_function_name(request).is_some()
}

fn needs_no_test(request: &str) -> bool {
    let wording = regex!(
        r"(?x)\b(rename|refactor|reformat|annotate|signature|callers)\b | ^\W*document\b | \s--\w
          | \b(add|write|create|update|fix)\s+(\S+\s+){0,3}(docstrings?|comments?|docs|documentation|readme|changelog|typos?|script|flag|type\s+hints?)\b
          | ^\W*(\w+\s+){1,4}tests?\b | \b(failing|failed|broken)\s+(\w+\s+)?tests?\b | \btests?\s+(is\s+|are\s+)?(fail|broken|pass)
          | \b(no|without(\s+\w+)?|not?\s+(add|write)|n't\s+(add|write))\s+(a\s+|any\s+|new\s+)*tests?\b"
    );
    wording.is_match(request)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bug_reports_and_features_call_for_a_test_and_chores_do_not() {
        let calls = |request| calls_for_test(request, Intent::by_rules(request));
        for request in [
            "mean([]) crashes with ZeroDivisionError",
            "double(5) gives 7 instead of 10. Fix it, and add a test for that.",
            "parse should accept commas",
            "Add a function `median` to stats.py",
            "Make slugify handle accents",
        ] {
            assert!(calls(request), "{request}");
        }
        for request in [
            "Rename total to sum, since the old name is wrong",
            "Add a docstring that says what mean returns",
            "Add a --verbose flag to cli.py that gives more output",
            "Write a script that drops empty lines",
            "Add unit tests for what parse returns",
            "Add a function `median`, but no tests",
            "Fix the bug",
            "Why is it that mean returns 0?",
        ] {
            assert!(!calls(request), "{request}");
        }
    }
}
