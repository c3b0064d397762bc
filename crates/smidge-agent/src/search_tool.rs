//! Guided search as a tool, for a model that picks its own steps.

use serde_json::json;
use smidge_guided::Finding;
use smidge_protocol::{Event, Problem, ToolCall};
use smidge_tools::{ToolOutput, USE, clip_middle};
use smidge_verify::Baseline;

use crate::run::{Chosen, Run};

const NAME: &str = "find_fix";

pub(crate) fn is_called_by(call: &ToolCall) -> bool {
    call.tool == NAME || call.tool == USE && call.args["tool"] == NAME
}

impl Run<'_> {
    /// A slow model has had its search, or was told to do without one.
    pub(crate) fn offers_search(&self, chosen: &Chosen) -> bool {
        chosen.model.capabilities().leads()
            && self.failing_baseline().is_some()
            && self.ticket.may_write()
    }

    /// Searches from the files as they are now, and applies what passes.
    pub(crate) async fn search_as_tool(
        &self,
        chosen: &Chosen,
        id: &str,
    ) -> Result<String, Problem> {
        let (events, id) = (self.ticket.events(), id.to_owned());
        events.send(Event::ToolCall(ToolCall { id: id.clone(), ..ToolCall::new(NAME, json!({})) }));
        let ToolOutput { ok, text } = self.search_from_here(chosen).await?;
        let output = clip_middle(&self.ticket.redact(&text), self.ticket.output_bytes());
        events.send(Event::ToolResult { id, ok, output: output.clone() });
        Ok(output)
    }

    async fn search_from_here(&self, chosen: &Chosen) -> Result<ToolOutput, Problem> {
        let failed = |text: &str| Ok(ToolOutput { ok: false, text: text.to_owned() });
        let Some(baseline) = &self.baseline else { return failed("There is no test command.") };
        let run = self.ticket.tester(&baseline.command).run(None).await?;
        let mut failing = Baseline { run, ..baseline.clone() };
        let finding = match failing.run.passed() {
            true => None,
            false => self.guide_within_share(chosen).fix(&mut failing).await?,
        };
        match finding {
            None => failed("The tests pass already."),
            Some(Finding::GaveUp(reason) | Finding::Stuck(reason)) => failed(&reason),
            Some(Finding::Done { summary, .. }) => {
                let diff = self.diff(&self.ticket.changes()?);
                Ok(ToolOutput { ok: true, text: format!("{summary} All changes so far:\n{diff}") })
            }
        }
    }
}
