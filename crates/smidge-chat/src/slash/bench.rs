//! Has the program measure the conversation's model, apart from the conversation and its files.

use smidge_protocol::{Event, Events, Problem};

use super::{Choices, Done, listing};
use crate::runner::{Runner, stopped};
use crate::setup::Measurement;
use crate::state::Shared;

pub(super) fn suites(shared: &Shared) -> Choices {
    shared.suites.clone()
}

pub(super) async fn bench(runner: &mut Runner, arguments: &str) -> Done {
    if arguments.is_empty() {
        runner.shared.report(listing("bench", suites(&runner.shared)));
        return Ok(());
    }
    let stop = runner.stop.clone();
    let report = stop.run_until_cancelled(measure(runner, arguments)).await.ok_or_else(stopped)?;
    runner.shared.report(report?);
    runner.shared.change(|state| state.shown.calls_for_attention += 1);
    Ok(())
}

async fn measure(runner: &mut Runner, arguments: &str) -> Result<String, Problem> {
    runner.prepare_model().await?;
    let (models, events) = (runner.agent().models().clone(), runner.shared.events());
    // The tasks' own steps are no part of the conversation.
    let events = Events::new(move |event| {
        if matches!(event, Event::Notice { .. } | Event::Progress { .. }) {
            events.send(event);
        }
    });
    let say = &|line| runner.shared.say(line);
    runner
        .wiring
        .measure(Measurement { arguments, models, mode: runner.flags.mode, events, say })
        .await
}
