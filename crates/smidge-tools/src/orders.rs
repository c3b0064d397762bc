//! What the user's own words order done to their repository. Nobody else's words count.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex, regex};

use crate::mentions;

/// The tools that carry these orders out. `smidge-toolsets` has them.
pub const GIT_TOOLSET: &str = "git";

/// The start of a clause, and words that can stand between that and its verb.
const OPENING: &str = r"(?:^|[,;:]\s|\b(?:and|then)\s) [\s*-]*
    (?:(?:please|now|also|just|then|finally|git|(?:can|could|would|will)\s+you|i\s+want\s+you\s+to)\s+)*";

/// One kind of order, as a clause of a request.
struct Clause {
    /// It has one of these words.
    cues: &'static [&'static str],
    pattern: LazyLock<Regex>,
}

fn clause(verb: &str) -> Regex {
    Regex::new(&format!("(?xi) {OPENING} (?<order> {verb} )")).expect("a valid pattern")
}

// What follows the verb tells it from the noun, as in "Commit 1a2b3c broke the build".
static COMMIT: Clause = Clause {
    cues: &["commit"],
    pattern: LazyLock::new(|| {
        clause(
            r#"(?:make|create)\s+a\s+commit (?:[.!?]?$|\s+(?:of|with|for|from)\b)
        | commit (?: [\s.!?]*$ | , | \s+ (?: ["'`] | -a?m\b | [\w./-]*[./][\w/] | (?:my|our|all|everything|the|these|this|it|them
            |that|what|what's|whatever|your|staged|changes|with|to|on|only|just|as|using|when|once|if|and|please)\b ) )"#,
        )
    }),
};
static BRANCH: Clause = Clause {
    cues: &["branch"],
    pattern: LazyLock::new(|| {
        clause(
            r#"(?: (?:create|make|start|open|add) \s+ (?:an?\s+|the\s+)? (?:new\s+)? git\s+branch
            | (?:create|make|start|open) \s+ (?:an?\s+|the\s+)? (?:new\s+)? branch
            | (?:switch\s+to|check\s?out|commit\s+(?:\S+\s+){0,3}(?:to|on)) \s+ a\s+new\s+branch )\b
        (?: \s+ (?: (?:called|named)\s+ | (?<unnamed> (?:for|and|from|in|to|that|which|with)\b ) )? ["'`]? (?<name> [\w./-]*\w )? )?"#,
        )
    }),
};
static BEYOND_THE_TOOLS: Clause = Clause {
    cues: &["push", "commit", "rebase"],
    pattern: LazyLock::new(|| {
        clause(
            r"push (?: [\s.!]*$ | \s+ (?: (?:it|them|this|that) [\s.!]*$ | (?:\w+\s+)?to\s+(?:origin|main|master|github|the\s+remote)
                | (?:the|my|this)\s+(?:branch|commits?|changes) ) )
        | (?:amend|undo|revert|reset|squash) \s+ (?:the|my|that) \s+ (?:(?:last|latest|previous)\s+(?:\w+\s+)?)? commits?\b
        | rebase\s+(?:on|onto)\b",
        )
    }),
};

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
        if !mentions(request, COMMIT.cues) {
            return None;
        }
        let quoted = regex!(
            r#"(?xi)(?:\bmessage:?|\s-a?m|\bas|\bsaying)\s+(?:"([^"]+)"|'(.+)'|`([^`]+)`|“([^”]+)”)"#
        );
        let message = quoted.captures(request).and_then(|it| it.iter().skip(1).flatten().next());
        let request = quoted.replace(request, "");
        let (found, sentence, stands_first) = COMMIT.find(&request)?;
        let order = &sentence[found.name("order")?.start()..];
        let branch = BranchOrder::in_request(&request).and_then(|order| order.name);
        let everything = regex!(
            r"(?xi)^commit\s+(all([\s.!]*$|\s+files)|everything) | \b(untracked|new\s+files)\b"
        );
        let exception =
            regex!(r"(?xi)\b(except|but|not|without|apart|other\s+than|exclud\w+|leav\w+)\b");
        Some(Self {
            condition: condition(sentence, order),
            means_users_work: names_users_work(order) || stands_first && is_bare(order),
            means_everything: everything.is_match(order),
            means_staged: mentions(order, &[" staged"]),
            has_exception: exception.is_match(&order.to_lowercase().replace("not push", "")),
            message: message.map(|message| message.as_str().to_owned()),
            paths: paths_in(order).filter(|path| Some(path) != branch.as_ref()).collect(),
            place: place_in(order),
        })
    }

    /// Whether it names `path`, or a folder above it.
    pub fn names(&self, path: &Path) -> bool {
        self.paths.iter().any(|named| path.starts_with(named.trim_start_matches("./")))
    }
}

fn names_users_work(order: &str) -> bool {
    let wording = regex!(
        r"(?xi)^commit\s+( everything | all[\s.!]*$ | (only\s+)?(what('s|\s+is|\s+i('ve|\s+have)?)|(the|my)\s)\s*staged
            | (all\s+(of\s+)?(the\s+|my\s+)?|my\s+|our\s+) ((current|local|uncommitted|latest)\s+)? (changes|work|edits|files) )"
    );
    wording.is_match(order)
}

/// Whether `order` says nothing of what to commit.
fn is_bare(order: &str) -> bool {
    let wording = regex!(
        r"(?xi)^(commit|\w+\s+a\s+commit) (\s+(this|these|the|staged|current|changes|work|please))*
            ([\s.!?]*$ | , | \s+(with|to\s+a|on\s+a|and|using)\b)"
    );
    wording.is_match(order)
}

/// A plain word such as "docs" or "new" is more often English than a file's name.
fn paths_in(order: &str) -> impl Iterator<Item = String> {
    let words =
        regex!(r"(?xi)`[^`]+` | [\w./-]*[\w/]").find_iter(order).skip(1).map(|it| it.as_str());
    let paths =
        words.filter(|word| word.contains(|it: char| "./`".contains(it) || it.is_uppercase()));
    paths.map(|word| word.trim_matches('`').to_owned())
}

fn place_in(order: &str) -> Option<String> {
    let place = regex!(
        r"(?xi)\s(?:to|on|in|into|for|about)\s+ (?: a\s+new\s+branch | git\b | (?:the\s+)?(?:branch\s+)?`?([\w./-]*\w) )"
    );
    Some(place.captures(order)?.get(1)?.as_str().to_owned())
}

/// `order` is the end of `sentence`.
fn condition(sentence: &str, order: &str) -> Option<Condition> {
    let conditional = regex!(r"(?xi)\b(if|unless|provided|as\s+long\s+as|when|once)\b(?<what>.*)");
    let finished = regex!(r"(?xi)^\s+(you('re|\s+are)\s+|it('s|\s+is)\s+)?(done|finished|ready)\b");
    let what = conditional.captures(sentence)?.name("what")?.as_str();
    if finished.is_match(what) {
        None
    } else if regex!(r"(?xi)\b(tests?|suite|pass(es)?|green|works)\b").is_match(what) {
        Some(Condition::TestsPass)
    } else {
        // Earlier in the sentence, it is part of what is to be changed.
        conditional.is_match(order).then_some(Condition::Other)
    }
}

/// An order to make a branch.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BranchOrder {
    pub name: Option<String>,
}

impl BranchOrder {
    pub fn in_request(request: &str) -> Option<Self> {
        let (found, ..) = BRANCH.find(request)?;
        let name = found.name("name").filter(|_| found.name("unnamed").is_none());
        Some(Self { name: name.map(|name| name.as_str().to_owned()) })
    }
}

/// Whether `request` orders a push or a change to history, for which there is no tool.
pub fn orders_more_of_git(request: &str) -> bool {
    BEYOND_THE_TOOLS.find(request).is_some()
}

/// Whether `request` begins with an order to commit or to branch.
pub fn opens_with_git_order(request: &str) -> bool {
    [&COMMIT, &BRANCH].into_iter().any(|order| order.find(request).is_some_and(|found| found.2))
}

impl Clause {
    /// The order, its sentence, and whether the request opens with it.
    fn find<'r>(&self, request: &'r str) -> Option<(Captures<'r>, &'r str, bool)> {
        if !mentions(request, self.cues) {
            return None;
        }
        let sentences = regex!(r"(?s).+?([.!?]\s|\n|$)").find_iter(request.trim());
        sentences.enumerate().find_map(|(number, sentence)| {
            let sentence = sentence.as_str().trim();
            let found = self.pattern.captures(sentence)?;
            let start = found.get(0)?.start();
            (!cancels_order(&sentence[..start])).then_some((found, sentence, number + start == 0))
        })
    }
}

/// Whether a verb after these words is forbidden, asked about or someone else's.
fn cancels_order(words: &str) -> bool {
    let signs = regex!(
        r"(?xi)\b(not|never|don['’]?t|without|no\s+need|i['’]ll|i\s+(will|can)|so\s+(that\s+)?i|how|why|what|whether|should)\b"
    );
    signs.is_match(words)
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
