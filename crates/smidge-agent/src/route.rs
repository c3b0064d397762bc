//! Sends a request to a role and to toolsets, by rules.

use std::sync::LazyLock;

use regex::Regex;
use smidge_guided::{GitQuestion, Intent, starts_something_lasting};
use smidge_model::Capabilities;
use smidge_protocol::{Mode, Role};
use smidge_tools::{
    BranchOrder, CODE_TOOLSET, CommitOrder, GIT_TOOLSET, SHELLS_TOOLSET, Workbench,
};

static FAILING_TESTS: LazyLock<Regex> = LazyLock::new(|| {
    let wordings = r"(?i)\b((failing|failed|broken) (\w+ )?tests?|tests? (is |are )?(fail|broken)|make (\w+ ){0,2}tests? pass)";
    Regex::new(wordings).expect("a valid pattern")
});
static TYPE_ERRORS: LazyLock<Regex> = LazyLock::new(|| {
    let errors = r"fix (\w+ ){0,3}(type|typing|compiler?|compilation|mypy|pyright|tsc) errors?\b";
    Regex::new(&format!(r"(?i)\b({errors}|make (\w+ ){{1,2}}(compile|type.?check)\b)"))
        .expect("a valid pattern")
});
const CODE_WORDS: [&str; 8] =
    ["where", "callers", "calls", "references", "defined", "definition", "rename", "outline"];

pub(crate) fn role(intent: Option<Intent>) -> Role {
    match intent {
        Some(Intent::Chat) => Role::Fast,
        Some(Intent::Change) => Role::Edit,
        _ => Role::Main,
    }
}

/// The way of working, where the setting may leave it open.
pub(crate) fn mode(setting: Mode, capabilities: &Capabilities) -> Mode {
    match setting {
        Mode::Auto if capabilities.drives_tools => Mode::Tools,
        Mode::Auto => Mode::Guided,
        mode => mode,
    }
}

pub(crate) fn is_about_failing_tests(request: &str) -> bool {
    FAILING_TESTS.is_match(request)
}

pub(crate) fn is_about_type_errors(request: &str) -> bool {
    TYPE_ERRORS.is_match(request)
}

/// The toolsets to describe at once. The model can ask for any other.
pub(crate) fn toolsets(bench: &Workbench) -> Vec<&'static str> {
    let (registry, request) = (bench.toolkit().registry(), bench.request().to_lowercase());
    let says = |word: &str| {
        request.split(|c: char| !c.is_alphanumeric() && c != '_').any(|said| said == word)
    };
    let mut toolsets = registry.offered(bench.toolkit().settings());
    toolsets.retain(|&toolset| match toolset {
        _ if bench.wanted().contains(&toolset) => true,
        CODE_TOOLSET => CODE_WORDS.into_iter().any(says),
        SHELLS_TOOLSET if starts_something_lasting(&request) => true,
        GIT_TOOLSET if is_about_git(&request) => true,
        other => registry.is_named(other, says),
    });
    toolsets
}

fn is_about_git(request: &str) -> bool {
    CommitOrder::in_request(request).is_some()
        || BranchOrder::in_request(request).is_some()
        || GitQuestion::in_request(request).is_some()
}
