//! What a runner says of each failure, apart from source code and from what the tests print.

use crate::report::{ENDINGS, HEADINGS, Patterns, SUMMARIES, counts};

#[derive(Default)]
pub(super) struct Account<'a> {
    /// The test's. Empty where the whole run failed.
    pub name: &'a str,
    pub lines: &'a [&'a str],
    /// The lines that can state the error.
    pub said: Vec<&'a str>,
    /// How many failures it covers, where the runner is an unknown one that counts them.
    pub failures: usize,
    /// Where there is neither a runner nor a trace: the line of `said` on which the program ended.
    pub last_word: Option<usize>,
}

static QUOTED_SOURCE: Patterns = Patterns::new(&[r"^ *>? *\d* *\|"]);
/// What follows a program's own last words.
static AFTERWORD: Patterns = Patterns::new(&[
    r"^[^[:alnum:]]|^$",
    r"^(?:make|npm|pnpm|error Command|note: |stack backtrace|exit status|Require stack|FAIL(?:\t|$))",
]);

/// Empty if some failure has no account.
pub(super) fn read<'a>(lines: &'a [&'a str]) -> Vec<Account<'a>> {
    // smidge's own words on the denials come last.
    let own = lines.iter().rev().take_while(|line| line.starts_with("the sandbox denied ")).count();
    let lines = &lines[..lines.len() - own];
    let (mut accounts, crashes) = (by_heading(lines), node_crashes(lines));
    // node says no more of a test file that crashed, and a suite only repeats its tests' failures.
    let says = |account: &Account, words: &str| account.said.iter().any(|it| it.contains(words));
    if crashes.is_empty() && accounts.iter().any(|account| says(account, "'test failed'")) {
        return Vec::new();
    }
    accounts.retain(|it| {
        !it.said.is_empty() && !says(it, "'test failed'") && !says(it, "subtestsFailed")
    });
    // The middle of a huge output is cut out, wherever that falls.
    accounts.retain(|it| !it.lines.iter().any(|line| line.ends_with(" bytes omitted]")));
    accounts.extend(crashes);
    if accounts.is_empty() {
        accounts = by_summary(lines);
    }
    if accounts.is_empty() {
        accounts.extend(whole(lines));
    }
    accounts
}

fn by_heading<'a>(lines: &'a [&'a str]) -> Vec<Account<'a>> {
    let is_boundary = |line: &str| {
        line.starts_with("=== RUN ") || ENDINGS.is_match(line) || HEADINGS.is_match(line)
    };
    let boundaries: Vec<_> = (0..lines.len()).filter(|&at| is_boundary(lines[at])).collect();
    let account = |(nth, &at): (usize, &usize)| {
        let heading = HEADINGS.captures(lines[at]).filter(|_| !ENDINGS.is_match(lines[at]))?;
        let own = match boundaries[..nth].last() {
            // `go test -v` prints a test's messages first, and its verdict after them.
            Some(&run) if lines[run].starts_with("=== RUN ") && run + 1 < at => &lines[run + 1..at],
            _ => &lines[at + 1..boundaries.get(nth + 1).copied().unwrap_or(lines.len())],
        };
        Some(Account { name: heading.name("name")?.as_str(), ..account(own) })
    };
    boundaries.iter().enumerate().filter_map(account).collect()
}

/// From the caret under the statement that threw to node's signature.
fn node_crashes<'a>(lines: &'a [&'a str]) -> Vec<Account<'a>> {
    let (mut crashes, mut caret) = (Vec::new(), None);
    for (at, line) in lines.iter().map(|line| line.trim_start_matches(['#', ' '])).enumerate() {
        if line.starts_with('^') {
            caret = Some(at);
        } else if let Some(start) = caret.take_if(|_| line.starts_with("Node.js v")) {
            crashes.push(account(&lines[start + 1..at]));
        }
    }
    crashes
}

/// pytest without tracebacks.
fn by_summary<'a>(lines: &'a [&'a str]) -> Vec<Account<'a>> {
    let summaries = lines.iter().filter(|line| SUMMARIES.is_match(line));
    let account = |line: &&'a str| {
        let (name, said) = line.split_once(" - ").unwrap_or((line, ""));
        Account { name, said: vec![said], ..Account::default() }
    };
    summaries.map(account).collect()
}

fn whole<'a>(lines: &'a [&'a str]) -> Option<Account<'a>> {
    let mut whole = account(lines);
    if let Some(last) = lines.iter().rposition(|line| opens_traceback(line)) {
        // A traceback that starts anywhere else was caught, and only logged.
        let start = lines.get(last + 1)?;
        return (start.ends_with("<module>") || start.ends_with("_run_module_as_main"))
            .then_some(whole);
    }
    whole.failures = counts::read(lines).map_or(0, |counts| counts.failed);
    if whole.failures == 0 && !lines.iter().any(|line| line.starts_with("E  ")) {
        let last = lines.iter().rfind(|line| !AFTERWORD.is_match(line));
        whole.last_word = last.and_then(|last| whole.said.iter().rposition(|line| line == last));
    }
    Some(whole)
}

fn account<'a>(lines: &'a [&'a str]) -> Account<'a> {
    let mut said: Vec<_> = lines.iter().filter_map(|line| line.strip_prefix("E  ")).collect();
    if said.is_empty() && lines.iter().any(|line| opens_traceback(line)) {
        said = last_exceptions(lines);
    } else if said.is_empty() {
        said.extend(lines.iter().filter(|line| !QUOTED_SOURCE.is_match(line)));
    }
    let said = said.iter().map(|line| line.trim_start_matches(['#', ' ', '\t']));
    Account { lines, said: said.filter(|line| !line.is_empty()).collect(), ..Account::default() }
}

fn opens_traceback(line: &str) -> bool {
    line.starts_with("Traceback (most recent call last)")
}

/// The exceptions of Python's last chain of tracebacks.
fn last_exceptions<'a>(lines: &[&'a str]) -> Vec<&'a str> {
    let (mut exceptions, mut in_frames, mut is_chained) = (Vec::new(), false, false);
    for line in lines.iter().filter(|line| !line.is_empty() && !line.starts_with(' ')) {
        if opens_traceback(line) && !is_chained {
            exceptions.clear();
        } else if in_frames {
            exceptions.push(*line);
        }
        in_frames = opens_traceback(line);
        is_chained = line.starts_with("During handling") || line.starts_with("The above exception");
    }
    exceptions
}
