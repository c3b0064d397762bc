//! The part of a file that a task is about, where it names no definition.

use std::ops::Range;

use regex::regex;
use smidge_code::index::rank_named;
use smidge_code::{Kind, Symbol};

use crate::words::paths_in;

const MAX_PARAGRAPH_LINES: usize = 24;

/// The texts that `task` puts in quotes or backticks.
pub(crate) fn quotes(task: &str) -> impl Iterator<Item = &str> {
    let quoted = regex!(r#"`([^`\n]{3,})`|"([^"\n]{3,})"|\B'([^'\n]{3,})'\B"#);
    quoted
        .captures_iter(task)
        .filter_map(|found| Some(found.iter().skip(1).flatten().next()?.as_str()))
}

/// The line, counted from 1, that alone holds something which `task` quotes.
pub(crate) fn quoted_line(task: &str, text: &str) -> Option<usize> {
    quotes(task).find_map(|quote| only_line_with(quote, text))
}

/// The same for a quote of several words, which says more of the place than any name.
pub(crate) fn phrase_line(task: &str, text: &str) -> Option<usize> {
    quotes(task).filter(|it| it.contains(' ')).find_map(|quote| only_line_with(quote, text))
}

fn only_line_with(quote: &str, text: &str) -> Option<usize> {
    let mut holders = (1..).zip(text.lines()).filter(|(_, line)| line.contains(quote));
    holders.next().filter(|_| holders.next().is_none()).map(|(number, _)| number)
}

/// The lines outside all functions that share the most with `task`, unless a function shares more.
pub(crate) fn best_paragraph(task: &str, text: &str, symbols: &[Symbol]) -> Option<Range<usize>> {
    let lines: Vec<_> = text.lines().collect();
    let line_at =
        |byte: usize| text.as_bytes().iter().take(byte).filter(|it| **it == b'\n').count() + 1;
    let functions = symbols.iter().filter(|it| it.kind == Kind::Function);
    let functions: Vec<_> = functions.map(|it| line_at(it.lead)..it.end_line + 1).collect();
    // A class's documentation repeats the words of its attributes.
    let openings = symbols.iter().filter(|it| it.kind == Kind::Class);
    let mut is_free: Vec<_> = lines.iter().map(|line| !line.trim().is_empty()).collect();
    for taken in openings.map(|it| it.line..line_at(it.doc_end) + 1).chain(functions.clone()) {
        is_free.iter_mut().take(taken.end - 1).skip(taken.start - 1).for_each(|it| *it = false);
    }
    let free: Vec<_> = (1..=lines.len()).filter(|line| is_free[line - 1]).collect();
    let paragraphs: Vec<_> = (free.chunk_by(|above, below| above + 1 == *below))
        .flat_map(|run| run.chunks(MAX_PARAGRAPH_LINES))
        .map(|run| run[0]..run[0] + run.len())
        .collect();

    let join = |range: &Range<usize>| lines[range.start - 1..range.end - 1].join("\n");
    let texts: Vec<_> = paragraphs.iter().chain(&functions).map(join).collect();
    let unnamed: Vec<_> = texts.iter().map(|text| ("", text.as_str())).collect();
    let without_paths = paths_in(task).fold(task.to_owned(), |task, path| task.replace(path, ""));
    let ranked = rank_named(&without_paths, &unnamed).into_iter().enumerate();
    // Of equals the last is taken, since what is new goes at the end.
    let (best, _) = ranked.max_by(|(_, a), (_, b)| a.score.total_cmp(&b.score))?;
    let (first, rest) = paragraphs.get(best..)?.split_first()?;
    // Shown a heading alone, a model makes up the section.
    let is_heading = |range: &Range<usize>| {
        symbols.is_empty() && regex!(r"\A(#+ .*|.+\n[=~^-]{3,})\z").is_match(&join(range))
    };
    let section = rest.iter().take_while(|it| {
        is_heading(first) && !is_heading(it) && it.end - first.start <= MAX_PARAGRAPH_LINES
    });
    Some(first.start..section.last().unwrap_or(first).end)
}

#[cfg(test)]
mod tests {
    use smidge_code::Language;

    use super::*;

    const CODE: &str = "import os\n\nclass Pool:\n    \"\"\"The idle timeout is in seconds.\"\"\"\n\n    # Seconds\n    idle_timeout = 30\n\n    def drain(self):\n        # Close evry socket\n        self.sockets.clear()\n";

    #[test]
    fn an_attribute_is_found_by_its_words_and_a_function_is_left_to_others() {
        let symbols = Language::of("a.py".as_ref()).unwrap().symbols(CODE.as_bytes());
        let best = |task| best_paragraph(task, CODE, &symbols);
        assert_eq!(best("Raise the idle timeout to 60 in os.py"), Some(6..8));
        assert_eq!(best("Log each socket that is closed"), None);
        assert_eq!(best_paragraph("Ignore logs", "dist\n\nbuild\nout\n", &[]), Some(3..5));
    }

    #[test]
    fn a_heading_comes_with_its_section() {
        let best = |text| best_paragraph("Extend the part on setup", text, &[]);
        assert_eq!(best("Setup\n-----\n\nRun::\n\n  make\n\nUsage\n-----\n\nGo.\n"), Some(1..7));
        assert_eq!(best("## Setup\n\nRun make.\n\n## Usage\n"), Some(1..4));
    }

    #[test]
    fn a_quote_leads_to_the_one_line_that_has_it() {
        assert_eq!(quoted_line("It's 'evry', and shouldn't be", CODE), Some(10));
        assert_eq!(quoted_line("Change `timeout`", CODE), None);
    }
}
