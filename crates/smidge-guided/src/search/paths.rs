//! Whether the passing tests still run the lines that they ran, and other inputs still work.

use std::collections::BTreeSet;
use std::collections::hash_map::{Entry, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use similar::TextDiff;
use smidge_code::{Coverage, Kind, Language, TestReport};
use smidge_protocol::Problem;
use smidge_verify::{Baseline, limit_after};
use smidge_workspace::Change;

use super::SMALL_PROGRAM_BYTES;
use super::doubt::Doubt;
use crate::Guide;

/// It takes two more runs, and traced ones are slow.
const WORTH_TRACING: Duration = Duration::from_secs(3);

const TIME_FOR_PROBES: Duration = Duration::from_secs(2);

/// What the original does, for each set of files and functions that was asked about.
#[derive(Default)]
pub(super) struct Paths(HashMap<(Vec<PathBuf>, Vec<String>), Coverage>);

impl Paths {
    /// How `changes` keep passing tests from lines that they leave in place, or break other inputs.
    /// One that `is_doubted` for any reason comes with an input on which it acts differently.
    pub(super) async fn doubts(
        &mut self,
        guide: &Guide<'_>,
        baseline: &Baseline,
        changes: &[Change],
        is_doubted: bool,
    ) -> Result<Vec<Doubt>, Problem> {
        let original = &baseline.run;
        if original.elapsed >= WORTH_TRACING || original.report.failing.is_empty() {
            return Ok(Vec::new());
        }
        let files: Vec<_> = changes.iter().map(|change| change.path.clone()).collect();
        let functions: Vec<_> = changes.iter().flat_map(changed_functions).collect();
        let coverage = async |report: &TestReport, changes| {
            traced(guide, baseline, report, changes, &files, &functions).await
        };
        let before = match self.0.entry((files.clone(), functions.clone())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(free) => free.insert(coverage(&original.report, &[]).await?),
        };
        if before.lines.is_empty() && before.probes.is_empty() {
            return Ok(Vec::new());
        }
        let mut report = original.report.clone();
        report.failing.clear();
        let after = coverage(&report, changes).await?;
        let detour = in_paths(changes, before, &after);
        let input = in_probes(before, &after, is_doubted || detour.is_some());
        Ok(detour.into_iter().chain(input).collect())
    }
}

/// What the tests behind `report` run of `files`, with probes of the `functions` in them.
pub(crate) async fn traced(
    guide: &Guide<'_>,
    baseline: &Baseline,
    report: &TestReport,
    changes: &[Change],
    files: &[PathBuf],
    functions: &[String],
) -> Result<Coverage, Problem> {
    let workspace = guide.ticket.workspace();
    let limit = limit_after(baseline.run.elapsed) * 2 + TIME_FOR_PROBES;
    let Some(command) =
        report.coverage_command(workspace, &baseline.command, limit, files, functions)
    else {
        return Ok(Coverage::default());
    };
    let tester = guide.ticket.tester(&baseline.command).with_command(command);
    let run = tester.with_changes(changes).try_within(limit * 2).await?;
    Ok(Coverage::parse(workspace, &run.output))
}

/// A call that ends otherwise after a `change` which should alter nothing.
pub(crate) async fn changed_behaviour(
    guide: &Guide<'_>,
    baseline: &Baseline,
    change: &Change,
) -> Result<Option<String>, Problem> {
    let (functions, files) = (changed_functions(change), [change.path.clone()]);
    if functions.is_empty()
        || change.path.extension().is_none_or(|it| it != "py")
        || baseline.run.elapsed >= WORTH_TRACING
    {
        return Ok(None);
    }
    let probe = async |changes| {
        traced(guide, baseline, &baseline.run.report, changes, &files, &functions).await
    };
    let mut before = probe(&[]).await?;
    // How a call crashes is nothing that a caller relies on.
    before.probes.retain(|_, it| !it.outcome.starts_with("crashes "));
    if before.probes.is_empty() {
        return Ok(None);
    }
    let after = probe(std::slice::from_ref(change)).await?;
    Ok(in_probes(&before, &after, true).map(|doubt| doubt.to_string()))
}

/// The names of those that are worth probing. A small program is often rewritten, so it is let be.
fn changed_functions(change: &Change) -> Vec<String> {
    let [old, new] = change.texts();
    let language = Language::of(&change.path).filter(|_| old.len() > SMALL_PROGRAM_BYTES);
    let mut symbols = language.map(|it| it.symbols(old.as_bytes())).unwrap_or_default();
    symbols.retain(|it| it.kind == Kind::Function && !new.contains(&old[it.range.clone()]));
    symbols.iter().map(|it| it.short_name().into()).collect()
}

/// The shortest call that has come to crash, or if `any_will_do`, to end in another way.
fn in_probes(before: &Coverage, after: &Coverage, any_will_do: bool) -> Option<Doubt> {
    let pairs =
        before.probes.iter().filter_map(|(call, old)| Some((call, old, after.probes.get(call)?)));
    let (call, old, new) = pairs
        .filter(|(_, old, new)| old.is_broken_in(new) || any_will_do && old.outcome != new.outcome)
        .min_by_key(|(call, old, new)| (!old.is_broken_in(new), call.len()))?;
    Some(Doubt::Changes { call: call.clone(), outcomes: [old, new].map(|it| it.outcome.clone()) })
}

fn in_paths(changes: &[Change], before: &Coverage, after: &Coverage) -> Option<Doubt> {
    let mut kept = Vec::new();
    for change in changes {
        let [old, new] = change.texts();
        let diff = TextDiff::from_lines(&old, &new);
        // Go counts braces and comments with the statements around them.
        let comment = Language::of(&change.path).map_or("\0", |language| language.line_comment);
        let is_code =
            |line: &str| line.contains(char::is_alphanumeric) && !line.trim().starts_with(comment);
        let code = diff.iter_all_changes().filter(|it| is_code(it.value()));
        let pairs = code.filter_map(|it| Some([it.old_index()?, it.new_index()?]));
        kept.extend(pairs.map(|pair| pair.map(|at| (change.path.clone(), at + 1))));
    }
    kept.retain(|[old, _]| before.lines.contains(old));
    let lost = |before: &BTreeSet<_>, after: &BTreeSet<_>| {
        let [_, (path, line)] =
            kept.iter().find(|[old, new]| before.contains(old) && !after.contains(new))?;
        Some(format!("{}:{line}", path.display()))
    };
    let detour = |(test, lines): (&String, _)| {
        Some(Doubt::Detours { line: lost(lines, after.by_test.get(test)?)?, test: test.clone() })
    };
    let cut_off = lost(&before.lines, &after.lines).filter(|_| !after.lines.is_empty());
    cut_off.map(Doubt::CutsOff).or_else(|| before.by_test.iter().find_map(detour))
}
