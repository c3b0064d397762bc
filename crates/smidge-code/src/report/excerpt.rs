//! The few lines that tell a small model what went wrong.

use std::path::Path;

use bstr::ByteSlice;
use regex::regex;
use smidge_workspace::Workspace;

use super::frames::FRAMES;
use super::{Frame, Patterns, TestReport};
use crate::Language;
use crate::files::{Locator, is_test_path};

const MAX_MESSAGE_LINES: usize = 12;
const MAX_STATEMENT_LINES: usize = 6;
const MAX_LINE_BYTES: usize = 240;

static NOISE: Patterns = Patterns::new(&[
    r"^[-=_~^|⎯ .{}]*$|^⎯.*⎯$|^\? |^\[\.\.\.\]$",
    r"^(?:Traceback \(|During handling|The above exception|\[Previous line)",
    r"^(?:Use -v to|Full diff:|\.\.\.Full output|\+   +(?:where|and) |Aborted)",
    r"^(?:note: [Rr]un with|note: Some details|stack backtrace:|\d+: [\w<].*::|\d+: \w+$|For more information)",
    r"^(?:at |node:|throw |Node\.js v|\.\.\. \d+ |test at |✖ failing tests)",
    r"^(?:generatedMessage|code|operator|diff|duration_ms|location|failureType|type|name|stack|at):",
    r"^(?:error: \|-|error: '\d+ subtests? failed'|exitCode: |signal: )",
    r"^(?:[\w.<>]+ \((?:node:|<anonymous>)|new Promise |MethodSource \[)",
    r"^>? *\d* *\||\((?:Native Method|Unknown Source)\)$",
    r"^(?:goroutine \d+ |created by |exit status \d|\[signal |[\w./*()]+\((?:.*0x.*|\.\.\.)?\)$)",
    r"^expect\(.*received.*\)\.",
    r"^(?:make(?:\[\d+\])?: |npm |\[INFO\]|Found \d+ errors?)",
]);

impl TestReport {
    /// The first failure in at most `max_bytes`: the test's failing statement, the statement that
    /// raised if that is another one, and what the runner said.
    pub fn excerpt(&self, workspace: &Workspace, max_bytes: usize) -> String {
        let with_place = self.failures.iter().find(|failure| !failure.frames.is_empty());
        let Some(failure) = with_place.or(self.failures.first()) else { return String::new() };
        let locator = Locator::new(workspace);
        let places: Vec<_> = (failure.frames.iter())
            .filter_map(|frame| Some((locator.locate(&frame.path)?, frame.line)))
            .collect();
        let in_test = places.iter().find(|(path, _)| is_test_path(path)).or(places.last());
        let raised = places.first().filter(|place| Some(*place) != in_test);
        let mut lines: Vec<_> = (in_test.into_iter().chain(raised))
            .flat_map(|(path, line)| statement(&workspace.read(path).unwrap_or_default(), *line))
            .collect();

        let root = format!("{}/", workspace.root().display());
        let code = lines.clone();
        let said =
            failure.message.iter().filter(|line| !code.iter().any(|it| it.trim() == line.trim()));
        let said: Vec<_> = said.map(|line| without_clutter(&line.replace(&root, ""))).collect();
        // The code may take only half of the room when there is a message to show as well.
        let share = if said.is_empty() { max_bytes } else { max_bytes / 2 };
        lines = fit(lines, share.max(max_bytes.saturating_sub(said.join("\n").len() + 1)));
        lines.extend(said);
        fit(lines, max_bytes).join("\n")
    }

    /// The test of the first failure, as far as it got. If that is over `max_bytes`, its first line
    /// and its last ones. `may_show` is given its file and its whole text.
    pub fn failing_test(
        &self,
        workspace: &Workspace,
        max_bytes: usize,
        may_show: impl Fn(&Path, &str) -> bool,
    ) -> Option<String> {
        let locator = Locator::new(workspace);
        let failure = self.failures.iter().find(|failure| !failure.frames.is_empty())?;
        let in_test = |frame: &Frame| {
            let path = locator.locate(&frame.path)?;
            let source = workspace.read(&path).ok()?;
            let mut symbols = Language::of(&path)?.symbols(&source).into_iter();
            let test = symbols.rfind(|it| it.holds_line(frame.line) && it.is_test)?;
            may_show(&path, &source[test.range].to_str_lossy())
                .then_some((source, test.line, frame.line))
        };
        let (source, first, failed) = failure.frames.iter().rev().find_map(in_test)?;
        let count = failed - first + statement(&source, failed).len();
        let lines = source.lines().skip(first - 1).take(count).map(|line| line.to_str_lossy());
        let mut lines = lines.filter(|line| !line.trim().is_empty());
        let header = lines.next()?;
        let rest: Vec<_> = lines.map(String::from).collect();
        let mut kept =
            fit(rest.into_iter().rev().collect(), max_bytes.saturating_sub(header.len()));
        kept.push(header.to_string());
        let margin = &header[..header.len() - header.trim_start().len()];
        let kept = kept.iter().rev().map(|line| line.strip_prefix(margin).unwrap_or(line));
        Some(kept.collect::<Vec<_>>().join("\n"))
    }
}

/// What the lines of one failure say, without frames, source or noise.
pub(super) fn message(lines: &[&str]) -> Vec<String> {
    let marked: Vec<_> = lines.iter().filter_map(|line| line.strip_prefix("E  ")).collect();
    // After a Python traceback's last frame come its source, indented, and then the exception.
    let last_frame = lines.iter().rposition(|line| line.starts_with("  File \""));
    let said = match last_frame {
        _ if !marked.is_empty() => &marked[..],
        Some(at) => {
            let rest = &lines[at..];
            &rest[rest.iter().take_while(|line| line.starts_with(' ')).count()..]
        }
        None => lines,
    };
    let mut message: Vec<String> = (said.iter())
        .filter_map(|line| match FRAMES.captures(line) {
            Some(frame) => frame.name("rest").map(|rest| rest.as_str()),
            // A compiler writes what is wrong under the source, after a row of carets.
            None => Some(
                line.split_once("^ ")
                    .filter(|_| line.trim_start().starts_with('|'))
                    .map_or(*line, |it| it.1),
            ),
        })
        .map(|line| line.trim().trim_start_matches("=> "))
        .filter(|line| !NOISE.is_match(line))
        .map(str::to_owned)
        .collect();
    // A script prints what it likes before it fails.
    let first_error = message.iter().position(|line| is_exception(line));
    let start = match first_error {
        Some(at) if marked.is_empty() => at,
        None if !lines.iter().any(|line| FRAMES.is_match(line)) => {
            message.len().saturating_sub(MAX_MESSAGE_LINES)
        }
        _ => 0,
    };
    message.drain(..start);
    // node gives the values twice, first as a diff. For a bare `assert` they say nothing.
    let is_value = |line: &String| line.starts_with("actual: ") || line.starts_with("expected: ");
    if message.iter().any(|line| line.ends_with("falsy value:")) {
        message.retain(|line| !is_value(line));
    } else if message.iter().filter(|line| is_value(line) && !line.ends_with(['[', '{'])).count()
        == 2
    {
        message = message[..1]
            .iter()
            .chain(message[1..].iter().filter(|it| is_value(it)))
            .cloned()
            .collect();
    }
    message.dedup();
    message.truncate(MAX_MESSAGE_LINES);
    message
}

/// Drops addresses, a module's file and node's error codes. Of a function, its name is kept.
fn without_clutter(line: &str) -> String {
    let clutter = regex!(
        r"<function ([^ ]+) at 0x[0-9a-f]+>| at 0x[0-9a-f]+| \([^ ()]+\.py\)| \[ERR_[0-9A-Z_]+\]"
    );
    clutter.replace_all(line, "$1").into_owned()
}

fn is_exception(line: &str) -> bool {
    let name = line.split([':', ' ']).next().unwrap_or_default();
    name.ends_with("Error") || name.ends_with("Exception")
}

/// The source from `line` on until its brackets close, without its indentation.
fn statement(content: &[u8], line: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let (mut open, mut indent) = (0, None);
    for text in content.lines().skip(line.saturating_sub(1)).take(MAX_STATEMENT_LINES) {
        let own_indent = text.len() - text.trim_ascii_start().len();
        let text = text[own_indent.min(*indent.get_or_insert(own_indent))..].to_str_lossy();
        open += text.matches(['(', '[']).count() as isize;
        open -= text.matches([')', ']']).count() as isize;
        lines.push(text.trim_end().to_owned());
        if open <= 0 {
            break;
        }
    }
    lines
}

/// The first lines that fit, each shortened if it is long.
fn fit(lines: Vec<String>, max_bytes: usize) -> Vec<String> {
    const CUT: &str = "...";
    let mut room = max_bytes;
    let shorten = |line: String| {
        let limit = room.min(MAX_LINE_BYTES);
        let line = match line.len() <= limit {
            true => line,
            false if limit < 8 * CUT.len() => return None,
            false => format!("{}{CUT}", &line[..line.floor_char_boundary(limit - CUT.len())]),
        };
        room = room.saturating_sub(line.len() + 1);
        Some(line)
    };
    lines.into_iter().map_while(shorten).collect()
}
