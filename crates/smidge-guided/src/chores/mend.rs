//! Mends one error of a linter or a type checker, and changes nothing else.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use regex::regex;
use smidge_code::project::{Checker, Diagnostic, new_diagnostics};
use smidge_code::{Kind, unknown_name};
use smidge_protocol::Problem;
use smidge_verify::{Baseline, limit_after};
use smidge_workspace::{Change, edit};

use super::evasion::{TYPING, evasion};
use super::{Wanted, indented, margin};
use crate::imports::{is_import, with_imports};
use crate::search::changed_behaviour;
use crate::unit::Unit;

use crate::{Finding, Guide, PROMPTS};

/// A longer stretch takes too long to write, and is not copied faithfully.
const MAX_LINES: usize = 16;
const SHORT_STATEMENT: usize = 6;
const MAX_SPANS: usize = 2;
const LINES_AROUND: usize = 4;
/// For each round over the spans: how many replies, how freely, and whether the lines around are shown.
const ROUNDS: [(usize, f32, bool); 2] = [(2, 0.5, false), (4, 0.8, true)];
/// What a change must leave as good as it is.
pub struct Proof<'a> {
    pub checker: &'a Checker,
    /// All that it finds in the files as they are.
    pub errors: Vec<Diagnostic>,
    pub tests: Option<&'a Baseline>,
}

pub enum Mended {
    /// As the message spells out.
    AsTold,
    ByModel,
}

/// For each rule, its latest fix. A small model follows an example better than a message.
#[derive(Default)]
pub struct Lessons(HashMap<String, Lesson>);

struct Lesson {
    text: String,
    /// How many smaller spans there were than the one that it took.
    width: usize,
}

/// A message without the names and numbers in it.
fn rule(error: &Diagnostic) -> String {
    regex!(r#"`[^`]*`|"[^"]*"|'[^']*'|\b[0-9]+\b"#).replace_all(&error.message, "").into_owned()
}

impl Guide<'_> {
    /// Applies a change that rids `proof` of `error`, or says why there is none.
    pub async fn mend(
        &self,
        error: &Diagnostic,
        proof: &mut Proof<'_>,
        lessons: &mut Lessons,
    ) -> Result<Result<Mended, String>, Problem> {
        let source = self
            .source_after(&[], &error.path)
            .filter(|it| self.may_cut_up(&error.path, &edit::decode(it)));
        let Some(source) = source else {
            return Ok(Err("its file may not be shown or changed".into()));
        };
        let file = Unit::new(&error.path, source, None);
        let (lines, lesson) = (file.lines(), lessons.0.get(&rule(error)));
        let mut spans: Vec<_> = spans(&file, error.line - 1)
            .into_iter()
            .enumerate()
            .filter(|(_, it)| it.end <= lines.len())
            .collect();
        spans.sort_by_key(|(width, _)| lesson.is_some_and(|it| it.width != *width));
        let (mut why, mut seen) = ("no try was valid code".to_owned(), BTreeSet::new());
        let own = error.line - 1..error.line;
        for line in
            lines.get(own.start).map(|line| as_told(&error.message, line)).unwrap_or_default()
        {
            if let Some(change) = placed(&file, &lines, &own, &line)
                && self.settle(error, change, proof).await?.is_ok()
            {
                return Ok(Ok(Mended::AsTold));
            }
        }
        for ((count, temperature, is_wide), (width, span)) in
            ROUNDS.into_iter().flat_map(|round| spans.iter().map(move |it| (round, it)))
        {
            if self.deadline.is_some_and(|deadline| deadline < std::time::Instant::now()) {
                break;
            }
            let old = lines[span.clone()].join("\n");
            let (code, language) = (indented(&old, ""), file.fence_tag());
            let around = is_wide.then(|| {
                let slots =
                    [("language", language), ("code", &around(&file, &lines, span)), ("why", &why)];
                PROMPTS.fill("mend_around", &slots)
            });
            let slots = [
                ("lesson", lesson.map_or("", |it| &it.text)),
                ("around", &around.unwrap_or_default()),
                ("message", &error.message),
                ("language", language),
                ("code", &code),
            ];
            let avoid = file.language.map(|it| it.line_comment).filter(|mark| !code.contains(mark));
            let may_be_cut = code.ends_with([':', '{']);
            let wanted =
                Wanted { opening: "", count, bytes: code.len(), temperature, may_be_cut, avoid };
            for block in self.blocks(&error.path, &PROMPTS.fill("mend", &slots), wanted).await? {
                let Some(change) =
                    placed(&file, &lines, span, &block).filter(|it| seen.insert(it.after.clone()))
                else {
                    continue;
                };
                match self.settle(error, change, proof).await? {
                    Err(objection) => why = objection,
                    Ok(()) => {
                        let slots = [
                            ("message", &*error.message),
                            ("language", language),
                            ("old", &code),
                            ("new", &block),
                        ];
                        lessons.0.insert(
                            rule(error),
                            Lesson { text: PROMPTS.fill("lesson", &slots), width: *width },
                        );
                        return Ok(Ok(Mended::ByModel));
                    }
                }
            }
        }
        Ok(Err(why))
    }

    /// Applies `change` if it is proved.
    async fn settle(
        &self,
        error: &Diagnostic,
        change: Change,
        proof: &mut Proof<'_>,
    ) -> Result<Result<(), String>, Problem> {
        self.ticket
            .events()
            .decision(format!("for {error}:\n{}", self.ticket.redact(&change.diff())));
        let errors = match self.prove(error, &change, proof).await? {
            Ok(errors) => errors,
            Err(objection) => return Ok(Err(objection)),
        };
        let done = Finding::Done { summary: String::new(), test: None };
        if let Finding::GaveUp(why) = self.keep("edit", vec![change], done).await? {
            return Err(Problem::task(
                why,
                "what was done before stays; run this again for the rest",
            ));
        }
        proof.errors = errors;
        Ok(Ok(()))
    }

    /// The errors that remain after `change`, or what is wrong with it.
    async fn prove(
        &self,
        error: &Diagnostic,
        change: &Change,
        proof: &Proof<'_>,
    ) -> Result<Result<Vec<Diagnostic>, String>, Problem> {
        let (ticket, changes) = (self.ticket, std::slice::from_ref(change));
        let refuse = |why: &str| Ok(Err(format!("the last try {why}")));
        if let Some(why) = evasion(error, change) {
            return refuse(why);
        }
        let Some(errors) = ticket.errors_with(proof.checker, changes.into()).await? else {
            return refuse("made the check hang");
        };
        if let Some(new) = new_diagnostics(&proof.errors, errors.clone()).first() {
            return refuse(&format!("brought in `{:.60}`", new.message));
        }
        if new_diagnostics(&errors, proof.errors.clone())
            .iter()
            .all(|gone| gone.message != error.message)
        {
            return refuse("left the message");
        }
        if let Some(tests) = proof.tests {
            let tester = ticket.tester(&tests.command).with_changes(changes);
            let run = tester.try_within(limit_after(tests.run.elapsed) * 2).await?;
            if !run.is_no_worse_than(&tests.run) || run.ran_fewer_than(&tests.run).is_some() {
                return refuse("broke a test");
            }
            if let Some(difference) = changed_behaviour(self, tests, change).await? {
                return refuse(&format!("changed what the code does: {difference}"));
            }
        }
        Ok(Ok(errors))
    }
}

/// `line` with one piece of code that the `message` quotes in place of another, or without a comment that it quotes.
fn as_told(message: &str, line: &str) -> Vec<String> {
    let quotes = regex!(r#"`([^`]+)`|"([^"]+)"|'([^']+)'"#).captures_iter(message);
    let quotes: Vec<_> = quotes.map(|it| it.extract::<1>().1[0]).collect();
    let swapped = quotes.iter().filter_map(|old| {
        let whole =
            regex::Regex::new(&format!(r"\b{{start-half}}{}\b{{end-half}}", regex::escape(old)))
                .ok()?;
        let others = quotes.iter().filter(move |new| *new != old);
        Some(others.map(move |new| whole.replace_all(line, regex::NoExpand(new)).into_owned()))
    });
    let comment = regex!(r"\s+(#|//).*")
        .find(line)
        .filter(|it| quotes.iter().any(|quote| it.as_str().contains(quote)));
    swapped
        .flatten()
        .chain(comment.map(|it| line[..it.start()].to_owned()))
        .filter(|it| it != line)
        .collect()
}

/// The stretches to rewrite for a `line`, smallest first.
fn spans(file: &Unit, line: usize) -> Vec<Range<usize>> {
    let around = file.language.map(|it| it.spans_around(&file.source, line)).unwrap_or_default();
    // A short statement is shown whole. Of a long one, such as a function, its line may be enough.
    let alone =
        around.first().is_none_or(|it| it.len() > SHORT_STATEMENT).then_some(line..line + 1);
    let functions = file.language.map(|it| it.symbols(&file.source)).unwrap_or_default();
    let headers = functions.iter().filter(|it| it.kind == Kind::Function).map(|it| {
        it.line - 1
            ..it.line - 1
                + edit::decode(&file.source[it.range.start..it.header_end]).lines().count()
    });
    let alone = { headers }.find(|header| header.contains(&line)).or(alone);
    let mut spans: Vec<_> =
        alone.into_iter().chain(around).filter(|it| it.len() <= MAX_LINES).collect();
    spans.dedup();
    spans.truncate(MAX_SPANS);
    spans
}

/// The lines near `span`, under the headers of the definitions that hold it.
fn around(file: &Unit, lines: &[String], span: &Range<usize>) -> String {
    let near = span.start.saturating_sub(LINES_AROUND)..lines.len().min(span.end + LINES_AROUND);
    let mut symbols = file.language.map(|it| it.symbols(&file.source)).unwrap_or_default();
    symbols.retain(|it| it.holds_line(span.start + 1) && it.line <= near.start);
    let headers = symbols.iter().map(|it| {
        let header = edit::decode(&file.source[it.range.start..it.header_end]);
        let count = header.lines().count().min(near.start + 1 - it.line);
        lines[it.line - 1..][..count].join("\n")
    });
    indented(&headers.chain(lines[near.clone()].iter().cloned()).collect::<Vec<_>>().join("\n"), "")
}

/// The file with `block` in place of `span`, and with the imports that this needs.
fn placed(file: &Unit, lines: &[String], span: &Range<usize>, block: &str) -> Option<Change> {
    let old = lines[span.clone()].join("\n");
    let is_new_import = |line: &&str| is_import(line) && !is_import(old.trim_start());
    let (imports, mut code): (Vec<_>, Vec<_>) = block.lines().partition(is_new_import);
    // Given a header, a model goes on to make up a body.
    if old.ends_with([':', '{']) {
        code.truncate(
            code.iter().position(|it| it.ends_with([':', '{'])).map_or(code.len(), |at| at + 1),
        );
    }
    let new = indented(code.join("\n").trim_start_matches('\n'), margin(&old));
    let ends = |count: usize| -> usize {
        file.source.split_inclusive(|&byte| byte == b'\n').take(count).map(<[u8]>::len).sum()
    };
    let range = ends(span.start)..ends(span.end);
    let text = if new.is_empty() {
        Vec::new()
    } else {
        edit::overwrite(
            Some(&file.source[range.clone()]),
            &edit::in_line_endings_of(&file.source, &format!("{new}\n")),
        )
        .ok()?
    };
    let after = [&file.source[..range.start], &text, &file.source[range.end..]].concat();
    if new == old || file.is_broken_by(&after) {
        return None;
    }
    let change =
        Change { path: file.path.clone(), before: Some(file.source.clone()), after: Some(after) };
    let change = with_imports(change, &imports.into_iter().map(String::from).collect::<Vec<_>>());
    let guess = unknown_name(&change).filter(|_| file.fence_tag() == "python").map(|name| {
        match TYPING.split(' ').any(|it| it == name) {
            true => format!("from typing import {name}"),
            false => format!("import {name}"),
        }
    });
    Some(with_imports(change, guess.as_slice()))
}

#[test]
fn a_message_may_spell_out_its_own_fix() {
    assert_eq!(
        as_told("Use `list` instead of `List`", "a: List[ListOf] = []"),
        ["a: list[ListOf] = []"]
    );
    assert_eq!(as_told("Unused \"type: ignore\" comment", "f()  # type: ignore[x]"), ["f()"]);
}
