//! What the user's own words order done to their repository. Nobody else's words count.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// The tools that carry these orders out. `smidge-toolsets` has them.
pub const GIT_TOOLSET: &str = "git";

/// The start of a clause, and words that can stand between that and its verb.
const OPENING: &str = r"(?:^|[,;:]\s|\b(?:and|then)\s) [\s*-]*
    (?:(?:please|now|also|just|then|finally|git|(?:can|could|would|will)\s+you|i\s+want\s+you\s+to)\s+)*";

fn clause(verb: &str) -> Regex {
    Regex::new(&format!("(?xi) {OPENING} (?<order> {verb} )")).expect("a valid pattern")
}

// What follows the verb tells it from the noun, as in "Commit 1a2b3c broke the build".
static COMMIT: LazyLock<Regex> = LazyLock::new(|| {
    clause(
        r#"(?:make|create)\s+a\s+commit (?:[.!?]?$|\s+(?:of|with|for|from)\b)
        | commit (?: [\s.!?]*$ | , | \s+ (?: ["'`] | -a?m\b | [\w./-]*[./][\w/] | (?:my|our|all|everything|the|these|this|it|them
            |that|what|what's|whatever|your|staged|changes|with|to|on|only|just|as|using|when|once|if|and|please)\b ) )"#,
    )
});
static BRANCH: LazyLock<Regex> = LazyLock::new(|| {
    clause(
        r#"(?: (?:create|make|start|open|add) \s+ (?:an?\s+|the\s+)? (?:new\s+)? git\s+branch
            | (?:create|make|start|open) \s+ (?:an?\s+|the\s+)? (?:new\s+)? branch
            | (?:switch\s+to|check\s?out|commit\s+(?:\S+\s+){0,3}(?:to|on)) \s+ a\s+new\s+branch )\b
        (?: \s+ (?: (?:called|named)\s+ | (?<unnamed> (?:for|and|from|in|to|that|which|with)\b ) )? ["'`]? (?<name> [\w./-]*\w )? )?"#,
    )
});
static SENTENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s).+?([.!?]\s|\n|$)"));
/// After these, a verb in the same sentence is forbidden, asked about or someone else's.
static NO_ORDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\b(not|never|don['’]?t|without|no\s+need|i['’]ll|i\s+(will|can)|so\s+(that\s+)?i|how|why|what|whether|should)\b",
    )
});
static USERS_WORK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^commit\s+( everything | all[\s.!]*$ | (only\s+)?(what('s|\s+is|\s+i('ve|\s+have)?)|(the|my)\s)\s*staged
            | (all\s+(of\s+)?(the\s+|my\s+)?|my\s+|our\s+) ((current|local|uncommitted|latest)\s+)? (changes|work|edits|files) )",
    )
});
static BARE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(commit|\w+\s+a\s+commit) (\s+(this|these|the|staged|current|changes|work|please))*
            ([\s.!?]*$ | , | \s+(with|to\s+a|on\s+a|and|using)\b)",
    )
});
static EVERYTHING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^commit\s+(all([\s.!]*$|\s+files)|everything) | \b(untracked|new\s+files)\b")
});
static EXCEPTION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(except|but|not|without|apart|other\s+than|exclud\w+|leav\w+)\b"));
static CONDITION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(if|unless|provided|as\s+long\s+as|when|once)\b(?<what>.*)"));
static ABOUT_TESTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(tests?|suite|pass(es)?|green|works)\b"));
static FINISHED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s+(you('re|\s+are)\s+|it('s|\s+is)\s+)?(done|finished|ready)\b"));
static BEYOND_THE_TOOLS: LazyLock<Regex> = LazyLock::new(|| {
    clause(
        r"push (?: [\s.!]*$ | \s+ (?: (?:it|them|this|that) [\s.!]*$ | (?:\w+\s+)?to\s+(?:origin|main|master|github|the\s+remote)
                | (?:the|my|this)\s+(?:branch|commits?|changes) ) )
        | (?:amend|undo|revert|reset|squash) \s+ (?:the|my|that) \s+ (?:(?:last|latest|previous)\s+(?:\w+\s+)?)? commits?\b
        | rebase\s+(?:on|onto)\b",
    )
});
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"`[^`]+` | [\w./-]*[\w/]"));
static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\s(?:to|on|in|into|for|about)\s+ (?: a\s+new\s+branch | git\b | (?:the\s+)?(?:branch\s+)?`?([\w./-]*\w) )",
    )
});
static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:\bmessage:?|\s-a?m|\bas|\bsaying)\s+(?:"([^"]+)"|'(.+)'|`([^`]+)`|“([^”]+)”)"#)
});

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?xi){source}")).expect("a valid pattern")
}

/// An order to commit.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct CommitOrder {
    /// It speaks of "my changes" or the like, or opens the request and says nothing of what to commit.
    pub means_users_work: bool,
    /// It means untracked files too.
    pub means_everything: bool,
    pub means_staged: bool,
    /// It leaves something out, which the rules cannot tell from what it names.
    pub has_exception: bool,
    pub condition: Option<Condition>,
    pub message: Option<String>,
    /// Those of its words that are written like a path or a file's name.
    pub paths: Vec<String>,
    /// The word in "to main" or "in the parser": a branch, or a part of the work.
    pub place: Option<String>,
}

/// What has to hold for a commit to be wanted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    TestsPass,
    /// One that smidge cannot check.
    Other,
}

impl CommitOrder {
    pub fn in_request(request: &str) -> Option<Self> {
        let quoted = MESSAGE.captures(request);
        let message = quoted.and_then(|found| found.iter().skip(1).flatten().next());
        let request = MESSAGE.replace(request, "");
        let (found, sentence, stands_first) = find(&COMMIT, &request)?;
        let order = &sentence[found.name("order")?.start()..];
        let branch = BranchOrder::in_request(&request).and_then(|order| order.name);
        let words = WORD.find_iter(order).skip(1).map(|word| word.as_str());
        // A plain word such as "docs" or "new" is more often English than a file's name.
        let paths =
            words.filter(|word| word.contains(|it: char| "./`".contains(it) || it.is_uppercase()));
        let paths = paths.map(|word| word.trim_matches('`').to_owned());
        let place = PLACE.captures(order).and_then(|found| Some(found.get(1)?.as_str().to_owned()));
        let condition = CONDITION.captures(sentence).filter(|it| !FINISHED.is_match(&it["what"]));
        Some(Self {
            condition: condition.and_then(|it| match ABOUT_TESTS.is_match(&it["what"]) {
                true => Some(Condition::TestsPass),
                // Earlier in the sentence, it is part of what is to be changed.
                false => CONDITION.is_match(order).then_some(Condition::Other),
            }),
            means_users_work: USERS_WORK.is_match(order) || stands_first && BARE.is_match(order),
            means_everything: EVERYTHING.is_match(order),
            means_staged: order.to_lowercase().contains(" staged"),
            has_exception: EXCEPTION.is_match(&order.to_lowercase().replace("not push", "")),
            message: message.map(|message| message.as_str().to_owned()),
            paths: paths.filter(|path| Some(path) != branch.as_ref()).collect(),
            place,
        })
    }

    /// Whether it names `path`, or a folder above it.
    pub fn names(&self, path: &Path) -> bool {
        self.paths.iter().any(|named| path.starts_with(named.trim_start_matches("./")))
    }
}

/// An order to make a branch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BranchOrder {
    pub name: Option<String>,
}

impl BranchOrder {
    pub fn in_request(request: &str) -> Option<Self> {
        let (found, ..) = find(&BRANCH, request)?;
        let name = found.name("name").filter(|_| found.name("unnamed").is_none());
        Some(Self { name: name.map(|name| name.as_str().to_owned()) })
    }
}

/// Whether `request` orders a push or a change to history, for which there is no tool.
pub fn orders_more_of_git(request: &str) -> bool {
    find(&BEYOND_THE_TOOLS, request).is_some()
}

/// Whether `request` begins with an order to commit or to branch.
pub fn opens_with_git_order(request: &str) -> bool {
    [&COMMIT, &BRANCH].into_iter().any(|order| find(order, request).is_some_and(|found| found.2))
}

/// The order, its sentence, and whether the request opens with it.
fn find<'r>(order: &Regex, request: &'r str) -> Option<(regex::Captures<'r>, &'r str, bool)> {
    SENTENCE.find_iter(request.trim()).enumerate().find_map(|(number, sentence)| {
        let sentence = sentence.as_str().trim();
        let found = order.captures(sentence)?;
        let start = found.get(0)?.start();
        (!NO_ORDER.is_match(&sentence[..start])).then_some((found, sentence, number + start == 0))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_an_order_counts_and_its_words_say_whose_work_it_means() {
        let cases = [
            ("commit", Some(true)),
            ("Please commit my changes.", Some(true)),
            ("Could you commit this?", Some(true)),
            ("git commit -m \"Don't drop it\"", Some(true)),
            ("make a commit", Some(true)),
            ("commit the staged changes", Some(true)),
            ("Commit what I have staged", Some(true)),
            ("commit my login fix", Some(false)),
            ("Commit that", Some(false)),
            ("Fix the parser and commit", Some(false)),
            ("Fix the parser. Then commit it, but do not push.", Some(false)),
            ("Fix the parser, then commit all my changes", Some(true)),
            ("Fix the parser but don't stage and commit it", None),
            ("Fix it. Do not commit.", None),
            ("Fix it so I can review and commit it", None),
            ("How do I stage and commit my changes?", None),
            ("Commit 1a2b3c4 broke the build", None),
            ("Revert the commit that broke it", None),
            ("Write a commit message", None),
            ("make a commit message for this", None),
            ("Add a commit() method", None),
        ];
        for (request, expected) in cases {
            let order = CommitOrder::in_request(request);
            assert_eq!(order.map(|order| order.means_users_work), expected, "{request}");
        }
    }

    #[test]
    fn an_order_has_its_paths_and_message() {
        let order =
            CommitOrder::in_request("Commit ./a.py and src/ as 'Not b.py. All new'").unwrap();
        assert_eq!(order.message.as_deref(), Some("Not b.py. All new"));
        let named = ["a.py", "src/x.py", "b.py"].map(|path| order.names(path.as_ref()));
        assert_eq!((named, order.has_exception), ([true, true, false], false));
        let order = CommitOrder::in_request("commit my changes to a new branch fix/a").unwrap();
        assert_eq!((order.paths, order.place), (Vec::new(), None));
        assert!(CommitOrder::in_request("commit everything except b.py").unwrap().has_exception);
    }

    #[test]
    fn conditions_and_orders_that_no_tool_follows_are_noticed() {
        let condition = |request| CommitOrder::in_request(request).unwrap().condition;
        assert_eq!(condition("Commit my changes if the tests pass"), Some(Condition::TestsPass));
        assert_eq!(condition("If it is green, commit it"), Some(Condition::TestsPass));
        assert_eq!(condition("Commit it if Tuesday has come"), Some(Condition::Other));
        assert_eq!(condition("Fix it, and commit when you are done"), None);
        assert_eq!(condition("Return 0 if the list is empty, and commit"), None);
        for request in ["Commit and push", "Push it to origin", "Undo the last commit"] {
            assert!(orders_more_of_git(request), "{request}");
        }
        for request in ["Commit, but do not push", "Parse it and push it onto the stack"] {
            assert!(!orders_more_of_git(request), "{request}");
        }
    }

    #[test]
    fn a_branch_is_ordered_with_or_without_a_name() {
        let cases = [
            ("Create a branch called fix/login.", Some(Some("fix/login"))),
            ("switch to a new branch `wip`", Some(Some("wip"))),
            ("commit my changes to a new branch wip", Some(Some("wip"))),
            ("make a new branch for the login fix", Some(None)),
            ("Add a branch for empty lists", None),
            ("Do not create a branch", None),
            ("Which branch is this?", None),
        ];
        for (request, expected) in cases {
            let order = BranchOrder::in_request(request);
            assert_eq!(order.as_ref().map(|order| order.name.as_deref()), expected, "{request}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

        #[test]
        fn a_ban_is_never_an_order(before in "[a-zA-Zé ,.]{0,40}", between in "[a-z ,]{0,20}") {
            let request = format!("{before} do not {between} and commit it");
            prop_assert_eq!(CommitOrder::in_request(&request), None);
        }
    }
}
