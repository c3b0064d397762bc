//! Whether a task's words ask for changes to tests.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Regex, regex};

const VERBS: &str = "updat|chang|edit|modif|adjust|adapt|rewrit|renam|remov|delet|drop|skip|disabl\
    |refactor|migrat|convert|port|mov|split|merg|replac|correct|regenerat|simplif|clean";
const ENDINGS: &str = "(?:e|y|ing|ying)?";
/// What comes before a verb that asks. "I changed the tests" and "the correct tests" do not.
const ASKING: &str = "(?:^[^a-z]*|[,:] |(?-u:\\b)(?:and|then|also|please|just|now|so|by|you|let['’]?s\
    |(?:you|we) (?:can|may|should|must)|(?:you|needs?|free|sure|have|want|like|remember|is) to) )";
/// What comes before the subject of a statement.
const STATING: &str =
    "(?:^[^a-z]*|[,:] |(?-u:\\b)(?:and|because|since|think|believe|that|now|so) )";
const TESTS: &str = "(?:tests?|specs?|assertions?|snapshots?|golden files?|expected (?:values?|outputs?)|test_[a-z0-9_]+)";
const WRONG: &str = "(?:wrong|incorrect|outdated|obsolete|out of date|stale|buggy|mistaken)";
const KINDS: &str = "(?:(?:existing|old|unit|failing|broken|flaky|obsolete|outdated|related|affected\
    |relevant|corresponding|integration|wrong|`[^` ]+`) )*";
/// What may follow "test" if that is the whole object, as it is not in "the test output".
const OBJECT_END: &str = "(?:$|[,:)]| \\(| `| test_| (?:to|for|in|and|that|which|so (?:that )?they\
    |accordingly|too|as|if|from|with|into|of|where|when|itself|themselves)(?-u:\\b))";
/// Words that may stand between a verb and its object, as in "update all of the old tests".
const FILLER: &str = r"(?:(?:the|this|these|that|those|its|their|our|my|all|any|a|of|up) )*";

fn asking(source: &str) -> Regex {
    Regex::new(&format!("{ASKING}(?:{source})")).unwrap()
}

/// Words that stand for tests, such as "all of the old test files".
fn tests() -> String {
    format!("{FILLER}{KINDS}`?{TESTS}(?:\\.[a-z]+)?`?(?: (?:files?|cases?|suite))?")
}

fn clauses(text: &str) -> impl Iterator<Item = &str> {
    regex!(r"[.!?;](?: |$)|\n|,? (?:but|however|instead) ").split(text)
}

static CHANGE_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    let tests = tests();
    asking(&format!(
        "(?:{VERBS}){ENDINGS} (?:.*(?:including|everywhere,) (?:in )?)?{tests}{OBJECT_END}\
         |(?:make|have|let) {tests} (?:expect|assert)(?-u:\\b)\
         |fix(?:ing)? (?:{FILLER}{WRONG} {tests}{OBJECT_END}|{tests} (?:itself|themselves))"
    ))
});
/// The tests as the last of several objects, unless they begin a statement of their own.
static CHANGE_TESTS_TOO: LazyLock<Regex> = LazyLock::new(|| {
    asking(&format!("(?:{VERBS}){ENDINGS} [^,]*(?: and|,) (?:in )?{}({OBJECT_END}.*)", tests()))
});
static TESTS_ARE_WRONG: LazyLock<Regex> = LazyLock::new(|| {
    let tests = tests();
    let subject = format!(
        "{tests}(?: itself| themselves| (?:for|of|in) (?:the )?[^ ]+| `[^ ]+| test_[^ ]+)?"
    );
    Regex::new(&format!(
        "{STATING}{subject} (?:(?:is|are|seems?|looks?) (?:just |simply |now )?{WRONG}\
         |(?:needs?|should|must) (?:now )?(?:to )?(?:be (?:{VERBS})(?:i?ed|ped|ten)|(?:{VERBS})ing|change|expect)\
         |(?:expects?|asserts?|checks?) (?:the|a|an) {WRONG})(?-u:\\b)\
         |(?-u:\\b)(?:bug|typo|mistake) (?:is )?in the {tests}(?:$|[,:]| itself| themselves)"
    ))
    .unwrap()
});
static OLD_TO_NEW: LazyLock<Regex> = LazyLock::new(|| {
    let name =
        r"`?(?:[[:word:]]+(?:\.|::|/))*?([A-Za-z_][[:word:]]*)(?:\.(?:py|rs|[jt]s))?(?:\(\))?`?";
    let kind = "(?:(?:the|function|method|class|module|field|constant|variable|type|file) )*";
    let first = "(?:[Rr]enam(?:e|ing)|and|,) ";
    Regex::new(&format!(r"{first}{kind}{name} {kind}(?:in [^ ]+ )?(?:to|as|->) {name}(?:$|[^[:word:].:/]|[.:](?: |$))")).unwrap()
});
static CONFIGURE: LazyLock<Regex> = LazyLock::new(|| {
    let runner = "(?:pytest|jest|vitest|mocha|tox|nextest|coverage)";
    asking(&format!(
        "(?:(?:{VERBS}|fix|add|creat|writ){ENDINGS} {FILLER}(?:(?:{runner}|test) (?:config(?:uration)?|set.?up\
         |setting|script|target|runner|marker|option|fixture)|(?:shared )?fixture|conftest)\
         |(?:set(?:ting)? up|configur(?:e|ing)) {FILLER}(?:{runner}|test)\
         |(?:migrate|switch|convert|port) .*to {runner})s?(?-u:\\b)"
    ))
});
static ANY_CHANGE: LazyLock<Regex> =
    LazyLock::new(|| asking(&format!("(?:{VERBS}){ENDINGS} {FILLER}(?:file )?`?$")));

/// The parts of the task that ask for something: each clause, up to any "not" in it.
fn requests(task: &str) -> Vec<String> {
    let task = task.to_lowercase();
    let negation = regex!(
        r"(?-u:\b)(?:not|never|without|no|avoid|nor|dont|cannot|rather than|[a-z]+n['’]t)(?-u:\b)"
    );
    let leave_alone = regex!(
        r"(?-u:\b)(?:leave|keep|unchanged|untouched|off.limits|read.only|forbidden|not (?:be|allowed))"
    );
    let before_negation = |clause: &str| {
        clause[..negation.find(clause).map_or(clause.len(), |not| not.start())].trim().to_owned()
    };
    let parts = clauses(&task).flat_map(|clause| match leave_alone.find(clause) {
        Some(word) if ["leave", "keep"].contains(&word.as_str()) => Some(&clause[..word.start()]),
        Some(_) => None,
        None => Some(clause),
    });
    parts.map(before_negation).collect()
}

pub(super) fn asks_to_change_tests(task: &str) -> bool {
    let predicate = regex!(r"(?-u)\b(?:pass(?:es)?|fails?|should|must|will|is|are|says?|shows?)\b");
    requests(task).iter().any(|request| {
        CHANGE_TESTS.is_match(request)
            || TESTS_ARE_WRONG.is_match(request)
            || CHANGE_TESTS_TOO.captures(request).is_some_and(|it| !predicate.is_match(&it[1]))
    })
}

/// Whether the task spells out this piece of code.
pub(super) fn asks_for_code(task: &str, code: &str) -> bool {
    requests(task).iter().any(|request| request.contains(&code.to_lowercase()))
}

/// The old and new names of what the task asks to rename.
pub fn renames(task: &str) -> Vec<(&str, &str)> {
    if !task.to_lowercase().contains("renam") {
        return Vec::new();
    }
    let requests = requests(task);
    let orders = clauses(task).filter_map(|it| regex!(r"(?i-u:\brenam(?:e|ing)) .*").find(it));
    let pairs = orders.flat_map(|clause| {
        // A pair's match takes in the comma that the next one starts with.
        let find = move |at| OLD_TO_NEW.captures_at(clause.as_str(), at);
        std::iter::successors(find(0), move |last| find(last.get(2)?.end()))
    });
    let asked = pairs.filter(|pair| {
        requests.iter().any(|request| request.contains(pair[0].to_lowercase().trim_end()))
    });
    asked.filter_map(|pair| Some((pair.get(1)?.as_str(), pair.get(2)?.as_str()))).collect()
}

pub(super) fn asks_to_configure(task: &str) -> bool {
    requests(task).iter().any(|request| CONFIGURE.is_match(request))
}

/// "Fix test_a.py" most often means "make it pass", so a test file needs a plainer verb.
pub(super) fn asks_to_change_file(task: &str, path: &Path, is_test: bool) -> bool {
    let fix_or_add = regex!(r"(?-u)\b(?:fix|add|create|write|implement|bug|finish|complete)\b");
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    requests(task).iter().any(|request| {
        request.match_indices(&name).any(|(at, _)| {
            let folders = |c: char| !c.is_whitespace() && c != '`';
            let before = request[..at].trim_end_matches(folders);
            let after = request[at + name.len()..].trim_start_matches(['`', ' ']);
            let is_source = crate::Language::of(path).is_some() && name != "conftest.py";
            let passes =
                ["pass", "succeed", "work", "run", "exit"].iter().any(|it| after.starts_with(it));
            let is_whole = !request[..at]
                .ends_with(|c: char| c.is_alphanumeric() || "_-.".contains(c))
                && !request[at + name.len()..].starts_with(char::is_alphanumeric);
            is_whole
                && !passes
                && (after.starts_with("is wrong")
                    && is_test
                    && ["", "the", "the file"].contains(&before.trim_matches([' ', '`']))
                    || ANY_CHANGE.is_match(before) && (is_test || !is_source)
                    || fix_or_add.is_match(before) && !is_source && !is_test
                    || fix_or_add.is_match(before) && name == "conftest.py")
        })
    })
}
