//! With no failing test yet: has the model write one, and then looks for a fix against it.
//!
//! The model's test can be wrong, so agreement decides twice: among the tests that were sampled, and
//! among the fixes that pass the chosen one, by how they do on the others.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use regex::regex;
use smidge_code::new_test::{Reason, TestSite};
use smidge_code::{focused_command, usual_test_command};
use smidge_protocol::{Location, Problem, TrialResult};
use smidge_tools::{FailingTest, Flaw, Intent, problem};
use smidge_verify::{Baseline, alters_tests, switched_off};
use smidge_workspace::secrets::contains_marker;
use smidge_workspace::{Change, edit};

use crate::piece::Piece;
use crate::route::Step;
use crate::unit::{FENCE, Unit};
use crate::words::words;
use crate::{Finding, Guide, PROMPTS};

const TESTS_SAMPLED: usize = 6;
const MAX_BATCHES: usize = 2;
const TEST_TOKENS: usize = 160;
const SUBJECT_BYTES: usize = 600;
const FIXES_COMPARED: usize = 3;

/// The test that was chosen, not yet in the files.
pub struct Reproduction {
    pub failing: FailingTest,
    pub change: Change,
    site: TestSite,
    /// The other tests that failed for a right reason, as the model wrote them.
    rivals: Vec<String>,
    spans_files: bool,
    /// The request names the code that it is about.
    is_placed: bool,
}

/// One test that was sampled, and how often.
struct Sample {
    reply: String,
    change: Change,
    failing: Option<FailingTest>,
    count: usize,
}

impl Guide<'_> {
    /// Samples tests for the task of `suite`, and picks one that fails for a right reason. The search
    /// must have been permitted.
    pub async fn write_test(&self, suite: &Baseline) -> Result<Option<Reproduction>, Problem> {
        let (ticket, task) = (self.ticket, &suite.task);
        let steps = self.route(task).await?;
        let Some(Step::Asked(pieces)) = steps.first() else { return Ok(None) };
        let (site, is_placed) = self.test_site(&pieces[0]).await;
        let Some(site) = site else { return Ok(None) };

        let mut samples = Vec::new();
        for _ in 0..MAX_BATCHES.min(self.max_requests) {
            for reply in self.sample_tests(task, &pieces[0], &site).await? {
                self.try_test(suite, &site, reply, &mut samples).await?;
            }
            if samples.iter().any(|sample| sample.failing.is_some()) {
                break;
            }
        }
        let mut ranked = by_agreement(task, samples);
        while !ranked.is_empty() {
            let (failing, change, _) = ranked.remove(0);
            if ticket.type_error_in(&failing, std::slice::from_ref(&change)).await?.is_none() {
                let rivals = ranked.into_iter().map(|(_, _, reply)| reply).collect();
                return Ok(Some(Reproduction {
                    failing,
                    change,
                    site,
                    rivals,
                    spans_files: steps.len() > 1,
                    is_placed,
                }));
            }
        }
        Ok(None)
    }

    /// Where a test of `subject` belongs, and whether the request names what it is to test.
    async fn test_site(&self, subject: &Piece) -> (Option<TestSite>, bool) {
        let (ticket, path) = (self.ticket, subject.shown.path.clone());
        let name = self
            .context
            .shape
            .new_function()
            .map(String::from)
            .or_else(|| subject_name(subject, ticket.request()));
        let is_placed = words(ticket.request()).any(|word| name.as_deref() == Some(word));
        let site = ticket
            .toolkit()
            .blocking(move |workspace| TestSite::find(workspace, &path, name.as_deref()));
        (site.await.filter(|site| ticket.allows_trial(&site.path)), is_placed)
    }

    /// For a request that wants only a test: adds the sample that has most of its values, and passes if any does.
    pub(crate) async fn add_test(&self, task: &str) -> Result<Option<Finding>, Problem> {
        let (steps, workspace) = (self.route(task).await?, self.ticket.workspace());
        let Some(Step::Asked(pieces)) = steps.first() else { return Ok(None) };
        let (Some(site), _) = self.test_site(&pieces[0]).await else { return Ok(None) };
        let (source, values) = (workspace.read(&site.path).map_err(problem)?, literals(task));
        let replies = self.sample_tests(task, &pieces[0], &site).await?;
        let mut added: Vec<_> =
            replies.iter().filter_map(|reply| site.add(workspace, &source, reply)).collect();
        let lacks = |code: &str| values.iter().filter(|value| !code.contains(*value)).count();
        added.sort_by_key(|(_, test)| (lacks(&test.code), test.code.len()));
        let mut best = 0;
        if let Some(suite) = self.ticket.toolkit().blocking(usual_test_command).await
            && added.len() > 1
            && self.ticket.permit_search(&suite).await.is_ok()
        {
            for (at, (change, test)) in added.iter().enumerate() {
                let command = focused_command(&suite, &[test.id(&suite)]).unwrap_or(suite.clone());
                let tester =
                    self.ticket.tester(&command).with_changes(std::slice::from_ref(change));
                let run = tester.try_within(Duration::MAX).await?;
                if run.passed() && lacks(&test.code) == lacks(&added[0].1.code) {
                    best = at;
                    break;
                }
            }
        }
        let Some((change, test)) = added.into_iter().nth(best) else { return Ok(None) };
        let summary = format!("Added {} to {}.", test.symbol.name, site.path.display());
        self.keep("edit", vec![change], Finding::Done { summary, test: None }).await.map(Some)
    }

    async fn sample_tests(
        &self,
        task: &str,
        subject: &Piece,
        site: &TestSite,
    ) -> Result<Vec<String>, Problem> {
        let source = self.ticket.workspace().read(&site.path).map_err(problem)?;
        let (example, opening, tag) =
            (site.example(&source), site.opening(&source), site.language.name);
        let imports = site.imports(&source);
        let slots = [
            ("task", task),
            ("path", &subject.shown.path.to_string_lossy()),
            ("subject", &interface(subject)),
            ("imports", take_whole_lines(&imports, SUBJECT_BYTES / 2)),
            ("example", &example[..example.floor_char_boundary(SUBJECT_BYTES)]),
            ("language", tag),
        ];
        let unit = Arc::new(Unit::new(&site.path, Vec::new(), None));
        let mut request = self.draft_request(&unit, &PROMPTS.fill("test", &slots), true);
        let is_slow = self.model.capabilities().is_slow();
        request.prefill = format!("{FENCE}{tag}\n{opening}");
        request.candidates = request.candidates.min(TESTS_SAMPLED / if is_slow { 2 } else { 1 });
        request.max_tokens = request.max_tokens.max(TEST_TOKENS);
        // One test is enough, so the next one's start ends a sample.
        let start = opening.split_inclusive(['\n', ' ', '(']).next().filter(|it| it.len() > 2);
        request
            .stop
            .extend(start.into_iter().chain(["if __name__"]).map(|start| format!("\n\n{start}")));
        let drafts: Vec<_> = self.drafts(unit, request).try_collect().await?;
        Ok(drafts.into_iter().map(|draft| draft.text.unwrap_or_default()).collect())
    }

    async fn try_test(
        &self,
        suite: &Baseline,
        site: &TestSite,
        reply: String,
        samples: &mut Vec<Sample>,
    ) -> Result<(), Problem> {
        let workspace = self.ticket.workspace();
        let added = site.add(workspace, &workspace.read(&site.path).map_err(problem)?, &reply);
        let place =
            Location { path: site.path.display().to_string(), line: 1, symbol: String::new() };
        let Some((change, test)) = added.filter(|(change, _)| {
            switched_off("", std::slice::from_ref(change)).is_empty()
                && !contains_marker(reply.as_bytes())
        }) else {
            self.announce(&place, TrialResult::Malformed);
            return Ok(());
        };
        if let Some(twin) = samples.iter_mut().find(|sample| sample.change == change) {
            twin.count += 1;
            self.announce(&place, TrialResult::Duplicate);
            return Ok(());
        }
        self.next_iteration();
        let tried = self
            .ticket
            .try_new_tests(suite, std::slice::from_ref(&test), vec![change.clone()])
            .await?;
        let verdict = match &tried {
            Ok(failing) => format!("fails for a right reason:\n{}", failing.failure),
            Err(Flaw::Passes) => "passes already".to_owned(),
            Err(Flaw::Broken(why)) => format!("is broken:\n{why}"),
        };
        self.ticket.events().decision(format!("the test {} {verdict}", test.symbol.name));
        samples.push(Sample { reply, change, failing: tried.ok(), count: 1 });
        Ok(())
    }

    /// Puts the test into the files, if the gate allows it.
    pub async fn keep_test(&self, reproduction: &Reproduction) -> Result<Finding, Problem> {
        let done = Finding::Done { summary: String::new(), test: None };
        self.keep("edit", vec![reproduction.change.clone()], done).await
    }

    /// Looks for a fix that makes `baseline`, which has the new test, pass and keeps `suite` as it was.
    pub async fn fix_for(
        &self,
        reproduction: &Reproduction,
        baseline: &Baseline,
        suite: &Baseline,
    ) -> Result<Finding, Problem> {
        let (ticket, FailingTest { test, reason, .. }) = (self.ticket, &reproduction.failing);
        // The search rewrites the bodies that there are, so it cannot add a name.
        let is_for_search = !reproduction.spans_files && !matches!(reason, Reason::Missing(_));
        let mut fixes = Vec::new();
        if !is_for_search || reproduction.is_placed {
            // A report that says where and what to change gets one plain try before the search.
            let is_short = self.model.capabilities().is_slow() && !reproduction.spans_files;
            let max_requests = if is_for_search || is_short { 1 } else { self.max_requests };
            let guide = Guide {
                max_requests,
                model: Arc::clone(&self.model),
                meter: self.meter.clone(),
                ..*self
            };
            let asked =
                PROMPTS.fill("with_test", &[("task", &baseline.task), ("test", &test.code)]);
            let solutions =
                guide.solutions(&baseline.task, &asked, Some(baseline), FIXES_COMPARED).await?;
            fixes.extend(solutions.into_iter().flatten().map(|solution| solution.changes));
        }
        // A slow search for a guessed feature mostly chases a wrong test.
        let is_worth_it =
            !self.model.capabilities().is_slow() || ticket.intent() != Intent::Feature;
        if is_for_search && fixes.is_empty() && (is_worth_it || !reproduction.is_placed) {
            fixes = self.passing(baseline, FIXES_COMPARED).await?;
        }
        fixes.retain(|fix: &Vec<Change>| {
            !fix.iter()
                .any(|change| change.path == test.path && alters_tests(&suite.command, change))
        });

        let count = fixes.len();
        for fix in self.by_behaviour(reproduction, suite, fixes).await? {
            let mut run = None;
            if baseline.command != suite.command {
                run = Some(ticket.tester(&suite.command).with_changes(&fix).run(None).await?);
            }
            if run.is_none_or(|run| run.is_no_worse_than(&suite.run)) {
                let paths: Vec<_> =
                    fix.iter().map(|change| change.path.to_string_lossy()).collect();
                let done =
                    Finding::Done { summary: format!("Changed {}.", paths.join(", ")), test: None };
                return self.keep("edit", fix, done).await;
            }
        }
        Ok(Finding::Stuck(match count {
            0 => "No candidate passed the new test together with the others.".into(),
            _ => "The candidates that passed the new test broke others.".into(),
        }))
    }

    /// `fixes`, best first: by how many behave alike on the rival tests, times the tests that they pass.
    async fn by_behaviour(
        &self,
        reproduction: &Reproduction,
        suite: &Baseline,
        fixes: Vec<Vec<Change>>,
    ) -> Result<Vec<Vec<Change>>, Problem> {
        if fixes.len() < 2 || reproduction.rivals.is_empty() {
            return Ok(fixes);
        }
        let mut behaviours = Vec::new();
        for fix in &fixes {
            behaviours.push(self.rivals_passed(reproduction, suite, fix).await?);
        }
        let score = |passed: &Vec<bool>| {
            let alike = behaviours.iter().filter(|other| *other == passed).count();
            alike * (1 + passed.iter().filter(|&&passed| passed).count())
        };
        let mut scored: Vec<_> = behaviours.iter().map(score).zip(fixes).collect();
        let scores: Vec<_> = scored.iter().map(|(score, _)| score).collect();
        self.ticket
            .events()
            .decision(format!("by agreement, the fixes that pass score {scores:?}"));
        scored.sort_by_key(|(score, _)| Reverse(*score));
        Ok(scored.into_iter().map(|(_, fix)| fix).collect())
    }

    /// Which of the rival tests pass with `fix`. They are in the file only for this one run.
    async fn rivals_passed(
        &self,
        reproduction: &Reproduction,
        suite: &Baseline,
        fix: &[Change],
    ) -> Result<Vec<bool>, Problem> {
        let (site, workspace) = (&reproduction.site, self.ticket.workspace());
        let (own, mut trial): (Vec<_>, Vec<_>) =
            fix.iter().cloned().partition(|change| change.path == site.path);
        let before = workspace.read(&site.path).map_err(problem)?;
        let mut source = own.into_iter().find_map(|change| change.after).unwrap_or(before.clone());
        let mut tests = Vec::new();
        for reply in &reproduction.rivals {
            if let Some((change, test)) = site.add(workspace, &source, reply) {
                source = change.after.unwrap_or_default();
                tests.push(test);
            }
        }
        let Some(command) = suite.command_for(&tests) else { return Ok(Vec::new()) };
        trial.push(Change { path: site.path.clone(), before: Some(before), after: Some(source) });
        let run = self.ticket.run_new_tests(suite, &command, trial).await?;
        let failing = &run.report.failing;
        let has_failed = |name: &str| failing.iter().any(|test| test.ends_with(name));
        let has_run = run.passed() || tests.iter().any(|test| has_failed(test.symbol.short_name()));
        Ok(tests.iter().map(|test| has_run && !has_failed(test.symbol.short_name())).collect())
    }
}

/// The usable tests, best first: those that have the task's own values, then those that most samples
/// agree with on how the code fails, then the shortest, which has the least room for a wrong claim.
fn by_agreement(task: &str, samples: Vec<Sample>) -> Vec<(FailingTest, Change, String)> {
    let claim = |sample: &Sample| {
        let FailingTest { reason, failure, test, .. } = sample.failing.as_ref()?;
        let mut values =
            literals(if matches!(reason, Reason::Missing(_)) { &test.code } else { failure });
        values.sort();
        values.dedup();
        Some(values)
    };
    let (given, claims) =
        (literals(task), samples.iter().map(|it| (claim(it), it.count)).collect::<Vec<_>>());
    let mut ranked = Vec::new();
    for sample in samples {
        let own = claim(&sample);
        let votes: usize =
            claims.iter().filter(|(other, _)| *other == own).map(|(_, count)| count).sum();
        let Some(failing) = sample.failing else { continue };
        let has = literals(&failing.test.code);
        let covered = given.iter().filter(|value| has.contains(value)).count();
        let invented = has.iter().any(|value| !given.contains(value)) && !given.is_empty();
        let rank = (Reverse(covered), invented, Reverse(votes), failing.test.code.len());
        ranked.push((rank, (failing, sample.change, sample.reply)));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, test)| test).collect()
}

fn literals(text: &str) -> Vec<String> {
    let literal = regex!(
        r#"(?xi)-?\b[0-9]+(?:\.[0-9]+)?\b | "[^"\n]*" | \B'[^'\n]*' | \b\w+(?:Error|Exception)\b | \b(?:None|True|False|null)\b"#
    );
    literal.find_iter(text).map(|it| it.as_str().trim_matches(['"', '\'']).to_owned()).collect()
}

fn take_whole_lines(text: &str, max_bytes: usize) -> &str {
    let start = &text[..text.floor_char_boundary(max_bytes)];
    &start[..start.rfind('\n').map_or(0, |at| at + 1)]
}

/// The definition that the task is about.
fn subject_name(piece: &Piece, request: &str) -> Option<String> {
    let Unit { symbol, language, source, .. } = &piece.shown;
    let named = || {
        let symbols = (*language)?.symbols(source);
        symbols
            .into_iter()
            .find(|it| !it.is_test && words(request).any(|word| word == it.short_name()))
    };
    symbol.clone().or_else(named).map(|symbol| symbol.short_name().to_owned())
}

/// The code without its bodies, since a small model would write a test of the bug that it is shown.
fn interface(piece: &Piece) -> String {
    let Unit { symbol, language, source, .. } = &piece.shown;
    let text = match symbol.as_ref().filter(|_| piece.adds.is_none()) {
        Some(symbol) => edit::decode(&source[symbol.range.start..symbol.doc_end]).into_owned(),
        None => {
            let symbols = language.map(|language| language.symbols(source)).unwrap_or_default();
            let code = symbols.iter().filter(|symbol| !symbol.is_test);
            code.map(|symbol| symbol.signature(source) + "\n").collect()
        }
    };
    text[..text.floor_char_boundary(SUBJECT_BYTES)].trim_end().to_owned()
}
