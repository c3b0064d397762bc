//! Whether a task's words ask for changes to tests.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

const VERBS: &str = "updat|chang|edit|modif|adjust|adapt|rewrit|renam|remov|delet|drop|skip|disabl\
    |refactor|migrat|convert|port|mov|split|merg|replac|correct|regenerat|simplif|clean";
const ENDINGS: &str = "(?:e|y|es|ed|ing|ying)?";
/// Words that may stand between a verb and its object, as in "update all of the old tests".
const FILLER: &str = r"(?:(?:the|this|these|that|those|its|their|our|my|all|any|a|of|up) )*";

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u:\\b)(?:{source})")).unwrap()
}

static CLAUSE_END: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[.!?;](?: |$)|\n|,? (?:but|however|instead) ").unwrap());
static NEGATION: LazyLock<Regex> = LazyLock::new(|| {
    pattern("(?:not|never|without|no|avoid|nor|dont|cannot|rather than|[a-z]+n['’]t)(?-u:\\b)")
});
static LEAVE_ALONE: LazyLock<Regex> = LazyLock::new(|| {
    pattern("leave|keep|unchanged|untouched|off.limits|read.only|forbidden|not (?:be|allowed)")
});
static CHANGE_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    let tests =
        "(?:tests?|specs?|assertions?|snapshots?|expected (?:values?|outputs?)|test_[a-z0-9_]+)";
    let kind = "(?:(?:existing|old|unit|failing|broken|flaky|obsolete|outdated|related|affected\
        |relevant|corresponding|integration|wrong|`[^` ]+`) )*";
    let object = format!("{FILLER}{kind}`?{tests}(?-u:\\b)");
    let wrong = "(?:wrong|incorrect|outdated|obsolete|out of date|stale|buggy|mistaken)";
    pattern(&format!(
        "(?:{VERBS}){ENDINGS} (?:[^,]*(?: and|,) (?:in )?)?{object}(?:$|[^ ]| (?:to|for|in|and|that|which|so (?:that )?they|\
         accordingly|too|as|if|from|with|into|of|files?|cases?|suite|where|when|`|test)(?-u:\\b)?)\
         |(?:{VERBS}){ENDINGS} .*(?:including|everywhere,) (?:in )?{object}\
         |{tests}(?: [^ ]+){{0,3}} (?:is|are|seems?|looks?) (?:just |simply |now )?{wrong}\
         |{tests} (?:needs?|should|must) (?:to )?(?:be )?(?:{VERBS})\
         |{tests} (?:expects?|has|uses?|checks?) (?:the|a|an) {wrong}\
         |fix(?:ing)? {FILLER}(?:{wrong} {tests}|tests? (?:itself|themselves))\
         |(?:bug|typo|mistake) (?:is )?in the {tests}"
    ))
});
static CONFIGURE: LazyLock<Regex> = LazyLock::new(|| {
    let runner = "(?:pytest|jest|vitest|mocha|tox|nextest|coverage|test)";
    pattern(&format!(
        "(?:{VERBS}|fix|add|creat|writ){ENDINGS} {FILLER}(?:{runner} (?:config|set.?up|setting|script|target|\
         runner|marker|option|fixture)|(?:shared )?fixture|conftest)\
         |(?:set(?:ting)? up|configur(?:e|ing)|(?:migrate|switch|convert|port).* to) {FILLER}{runner}"
    ))
});
static ANY_CHANGE: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("(?:{VERBS}){ENDINGS} {FILLER}(?:file )?`?$")));
static FIX_OR_ADD: LazyLock<Regex> =
    LazyLock::new(|| pattern("(?:fix|add|create|write|implement|bug|finish|complete)(?-u:\\b)"));

/// The parts of the task that ask for something: each clause, up to any "not" in it.
fn requests(task: &str) -> Vec<String> {
    let task = task.to_lowercase();
    let before_negation = |clause: &str| {
        clause[..NEGATION.find(clause).map_or(clause.len(), |not| not.start())].trim().to_owned()
    };
    let parts = CLAUSE_END.split(&task).flat_map(|clause| match LEAVE_ALONE.find(clause) {
        Some(word) if ["leave", "keep"].contains(&word.as_str()) => Some(&clause[..word.start()]),
        Some(_) => None,
        None => Some(clause),
    });
    parts.map(before_negation).collect()
}

pub(super) fn asks_to_change_tests(task: &str) -> bool {
    requests(task).iter().any(|request| CHANGE_TESTS.is_match(request))
}

pub(super) fn asks_to_configure(task: &str) -> bool {
    requests(task).iter().any(|request| CONFIGURE.is_match(request))
}

/// "Fix test_a.py" most often means "make it pass", so a test file needs a plainer verb.
pub(super) fn asks_to_change_file(task: &str, path: &Path, is_test: bool) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    requests(task).iter().any(|request| {
        request.match_indices(&name).any(|(at, _)| {
            let folders = |c: char| !c.is_whitespace() && c != '`';
            let before = request[..at].trim_end_matches(folders);
            let after = request[at + name.len()..].trim_start_matches(['`', ' ']);
            let is_source = crate::Language::of(path).is_some() && name != "conftest.py";
            let passes =
                ["pass", "succeed", "work", "run", "exit"].iter().any(|it| after.starts_with(it));
            !passes
                && (after.starts_with("is wrong") && is_test
                    || ANY_CHANGE.is_match(before) && (is_test || !is_source)
                    || FIX_OR_ADD.is_match(before) && !is_source && !is_test
                    || FIX_OR_ADD.is_match(before) && name == "conftest.py")
        })
    })
}
