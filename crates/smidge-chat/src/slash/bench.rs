//! Measures the conversation's model on a benchmark, apart from the conversation and its files.

use std::path::Path;

use smidge_bench::{Bench, Graded, Selection, Suite, Summary, TaskSet, write_predictions};
use smidge_protocol::{Event, Events, Problem};

use super::{Choices, Done, listing};
use crate::prose::markdown;
use crate::runner::{Runner, stopped};
use crate::state::Shared;

pub(super) fn suites(_: &Shared) -> Choices {
    Suite::all().iter().map(|suite| (suite.name.into(), suite.about.into())).collect()
}

pub(super) async fn bench(runner: &mut Runner, arguments: &str) -> Done {
    if arguments.is_empty() {
        runner.shared.report(listing("bench", suites(&runner.shared)));
        return Ok(());
    }
    let counted = arguments.rsplit_once(char::is_whitespace);
    let counted = counted.and_then(|(name, count)| Some((name.trim(), Some(count.parse().ok()?))));
    let (name, first) = counted.unwrap_or((arguments, None));
    let stop = runner.stop.clone();
    let report =
        stop.run_until_cancelled(measure(runner, name, first)).await.ok_or_else(stopped)?;
    runner.shared.report(report?);
    runner.shared.change(|state| state.shown.calls_for_attention += 1);
    Ok(())
}

async fn measure(runner: &mut Runner, name: &str, first: Option<usize>) -> Result<String, Problem> {
    let events = only_news(runner.shared.events());
    let set =
        TaskSet::open(runner.shared.workspace.root(), name.as_ref(), &runner.home, &events).await?;
    runner.prepare_model().await?;
    let models = runner.agent().models().clone();

    let (mut sources, registry) = runner.wiring.outside_project();
    // Nobody is asked anything in a benchmark, and its commands stay in the sandbox.
    sources.flags.permissions = None;
    sources.flags.mode = runner.flags.mode.or(sources.flags.mode);
    let bench =
        Bench::new(runner.home.clone(), sources)?.with_registry(registry).with_events(events);

    let stem = Path::new(name).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let file = format!("{stem}.{}.results.jsonl", bench.conditions(&models).await?.digest(&set));
    let results = runner.home.data.join("bench").join(file);
    let show = |graded: Graded| runner.shared.say(graded.to_string());
    let selection = Selection { first, ..Selection::default() };
    let run = bench.run(&set, &selection, models, &results, show).await?;

    let figures = Summary::table(&[run.summary()]).into_iter().skip(1);
    let mut report: String =
        figures.map(|row| format!("- {}\n", markdown(row.join(": ").trim()))).collect();
    report += &format!("\nThe results are in `{}`.", results.display());
    if let Some(path) = write_predictions(&set, &results)? {
        report += &format!(" The predictions are in `{}`.", path.display());
    }
    Ok(report)
}

/// The tasks' own steps are no part of the conversation.
fn only_news(events: Events) -> Events {
    Events::new(move |event| {
        if matches!(event, Event::Notice { .. } | Event::Progress { .. }) {
            events.send(event);
        }
    })
}
