//! Which parts of some code to colour, by the grammars' own queries.

use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;

use tree_sitter_highlight::{HighlightConfiguration, HighlightEvent, Highlighter};

use super::{LANGUAGES, Language};

/// Front ends highlight between two frames, so longer code stays plain.
const MAX_BYTES: usize = 64 << 10;

/// Tags of Markdown fences that are neither a language's name nor one of its extensions.
const ALIASES: [(&str, &str); 7] = [
    ("c#", "csharp"),
    ("c++", "cpp"),
    ("golang", "go"),
    ("node", "javascript"),
    ("python3", "python"),
    ("shell", "bash"),
    ("zsh", "bash"),
];

const CAPTURES: [(&str, Token); 9] = [
    ("keyword", Token::Keyword),
    ("variable.builtin", Token::Keyword),
    ("string", Token::String),
    ("comment", Token::Comment),
    ("number", Token::Number),
    ("constant.builtin", Token::Number),
    ("function", Token::Function),
    ("type", Token::Type),
    ("constructor", Token::Type),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Keyword,
    String,
    Comment,
    /// Also built-in constants, such as `true`.
    Number,
    Function,
    Type,
}

impl Token {
    pub fn name(self) -> &'static str {
        match self {
            Self::Keyword => "keyword",
            Self::String => "string",
            Self::Comment => "comment",
            Self::Number => "number",
            Self::Function => "function",
            Self::Type => "type",
        }
    }
}

/// The byte ranges of `code` to colour, in order and without overlap. There are none for an unknown
/// language or a very long text. `language_or_path` may be the whole tag of a fence, as `rust,no_run`.
pub fn highlight(language_or_path: &str, code: &str) -> Vec<(Range<usize>, Token)> {
    named(language_or_path)
        .filter(|language| code.len() <= MAX_BYTES && !queries(language).is_empty())
        .and_then(|language| tokens(configuration(language)?, code))
        .unwrap_or_default()
}

fn named(language_or_path: &str) -> Option<&'static Language> {
    let tag = language_or_path.trim().split([' ', ',', ':']).next()?.to_lowercase();
    let tag = ALIASES.iter().find(|(alias, _)| *alias == tag).map_or(&*tag, |(_, name)| name);
    LANGUAGES
        .into_iter()
        .find(|language| language.name == tag || language.extensions.contains(&tag))
        .or_else(|| Language::of(Path::new(language_or_path)))
}

fn tokens(
    configuration: &HighlightConfiguration,
    code: &str,
) -> Option<Vec<(Range<usize>, Token)>> {
    let mut highlighter = Highlighter::new();
    let (mut tokens, mut enclosing) = (Vec::new(), Vec::new());
    for event in highlighter.highlight(configuration, code.as_bytes(), None, None, |_| None).ok()? {
        match event.ok()? {
            HighlightEvent::HighlightStart(capture) => enclosing.push(CAPTURES[capture.0].1),
            HighlightEvent::HighlightEnd => drop(enclosing.pop()),
            HighlightEvent::Source { start, end } => {
                tokens.extend(enclosing.last().map(|&token| (start..end, token)));
            }
        }
    }
    Some(tokens)
}

fn configuration(language: &Language) -> Option<&'static HighlightConfiguration> {
    static COMPILED: [OnceLock<Option<HighlightConfiguration>>; LANGUAGES.len()] =
        [const { OnceLock::new() }; LANGUAGES.len()];
    let compile = || {
        let (grammar, query) = ((language.grammar)(), queries(language).join("\n"));
        let mut configuration =
            HighlightConfiguration::new(grammar, language.name, &query, "", "").ok()?;
        configuration.configure(&CAPTURES.map(|(name, _)| name));
        // The last pattern wins, and some grammars end with these, which match every name.
        configuration.query.disable_capture("variable");
        configuration.query.disable_capture("property");
        Some(configuration)
    };
    COMPILED[LANGUAGES.iter().position(|&known| known == language)?].get_or_init(compile).as_ref()
}

fn queries(language: &Language) -> &'static [&'static str] {
    use tree_sitter_javascript::HIGHLIGHT_QUERY as JAVASCRIPT;
    match language.name {
        "bash" => &[tree_sitter_bash::HIGHLIGHT_QUERY],
        "c" => &[tree_sitter_c::HIGHLIGHT_QUERY],
        "cpp" => &[tree_sitter_c::HIGHLIGHT_QUERY, tree_sitter_cpp::HIGHLIGHT_QUERY],
        "csharp" => &[tree_sitter_c_sharp::HIGHLIGHTS_QUERY],
        "go" => &[tree_sitter_go::HIGHLIGHTS_QUERY],
        "java" => &[tree_sitter_java::HIGHLIGHTS_QUERY],
        "javascript" => &[JAVASCRIPT],
        "php" => &[tree_sitter_php::HIGHLIGHTS_QUERY],
        "python" => &[tree_sitter_python::HIGHLIGHTS_QUERY],
        "ruby" => &[tree_sitter_ruby::HIGHLIGHTS_QUERY],
        "rust" => &[tree_sitter_rust::HIGHLIGHTS_QUERY],

        "tsx" | "typescript" => &[JAVASCRIPT, tree_sitter_typescript::HIGHLIGHTS_QUERY],
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn marked(language: &str, code: &str) -> String {
        let tokens = highlight(language, code).into_iter();
        let marks = tokens.map(|(range, token)| format!("{}:{}", token.name(), &code[range]));
        marks.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_kind_of_token_is_found() {
        assert_eq!(
            marked("Python", "def f(a: int):  # é\n    return 'x' * 2\n"),
            "keyword:def function:f type:int comment:# é keyword:return string:'x' number:2"
        );
        assert_eq!(marked("golang", "func f() {}"), "keyword:func function:f");
    }

    #[test]
    fn every_query_fits_its_grammar() {
        for language in LANGUAGES.into_iter().filter(|it| !queries(it).is_empty()) {
            let opening = if language.name == "php" { "<?php " } else { "" };
            let comment = format!("{} note", language.line_comment);
            let found = marked(language.name, &format!("{opening}{comment}\n"));
            assert!(found.contains(&format!("comment:{comment}")), "{language:?}: {found}");
        }
    }

    #[test]
    fn a_language_is_known_by_tag_or_path() {
        for name in ["py", "python3", "python title=a", "my app/a.PY"] {
            assert_eq!(marked(name, "pass"), "keyword:pass", "{name}");
        }
        assert_eq!(marked("text", "pass"), "");
        assert_eq!(marked("python", &"pass\n".repeat(MAX_BYTES)), "");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn ranges_are_ordered_slices(code in r#"(def |f"|[ a1é漢(){}:'"\\#\n]){0,40}"#) {
            let mut end = 0;
            for (range, _) in highlight("python", &code) {
                prop_assert!(end <= range.start && code.get(range.clone()).is_some());
                end = range.end;
            }
        }
    }
}
