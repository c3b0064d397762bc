//! The tool loop's first message: all that needs no model to find out.

use std::time::Duration;

use smidge_code::{Kind, Language, suspects};
use smidge_guided::Excerpt;
use smidge_model::{BYTES_PER_TOKEN, Capabilities};
use smidge_protocol::Problem;
use smidge_tools::{IMAGES_TOOLSET, Intent};
use smidge_verify::Baseline;

use crate::run::{Chosen, Run};
use crate::{PROMPTS, suite};

/// The seconds for which a model on this machine may read the map, and the code.
const MAP_READING_TIME: f64 = 4.0;
const CODE_READING_TIME: f64 = 10.0;
const MAP_BUILDING_TIME: Duration = Duration::from_secs(3);
const MAP_TOKENS: std::ops::RangeInclusive<usize> = 60..=1000;
const MAX_SUSPECTS: usize = 3;
/// A longer test is more than one case, and its failing statement says enough.
const MAX_TEST_BYTES: usize = 400;

/// The tokens that the model reads in `seconds`, up to a tenth of its window.
fn affordable(capabilities: &Capabilities, seconds: f64) -> usize {
    let by_time = (capabilities.speed.get().reading * seconds) as usize;
    let by_time = if capabilities.host.is_some() { usize::MAX } else { by_time };
    by_time.min(capabilities.window / 10).min(*MAP_TOKENS.end())
}

impl Run<'_> {
    /// `learned` is what guided work has found out, if that came first.
    pub(crate) async fn brief(
        &mut self,
        chosen: &Chosen,
        learned: Option<&str>,
    ) -> Result<(), Problem> {
        let (toolkit, capabilities) = (self.ticket.toolkit(), chosen.model.capabilities());
        let code = self.code_that_matters(chosen).await?;
        let mut parts = Vec::new();
        if code.is_empty() || !capabilities.is_slow() {
            parts.extend(self.map(capabilities).await);
        }
        parts.extend(self.toolsets().await?);
        if !toolkit.shells().is_empty() {
            let shells = toolkit.shells().digest(self.ticket.output_bytes() / 2);
            parts.push(PROMPTS.fill("shells", &[("shells", &shells)]));
        }
        parts.extend((!code.is_empty()).then(|| code.trim_end().to_owned()));
        if let Some(baseline) = &self.baseline {
            parts.push(match baseline.run.passed() {
                true => PROMPTS.fill("tests_pass", &[("command", &baseline.command)]),
                false => self.test_failure(&baseline.command, &baseline.run),
            });
            parts.extend(suite::advice(baseline));
        }
        parts.extend(learned.map(String::from));
        if self.offers_search(chosen) {
            parts.push(PROMPTS.fill("search_offered", &[]));
        }
        if let Some(command) = self.invite_test().await {
            parts.push(PROMPTS.fill("test_first", &[("command", &command)]));
        }
        if self.is_worth_guessing()? {
            parts.push(PROMPTS.fill("how_to_repair", &[]));
        }
        if parts.is_empty() {
            Ok(())
        } else {
            self.conversation.note(&self.ticket.redact(&parts.join("\n\n")))
        }
    }

    async fn map(&self, capabilities: &Capabilities) -> Option<String> {
        let (toolkit, tokens) = (self.ticket.toolkit(), affordable(capabilities, MAP_READING_TIME));
        if !MAP_TOKENS.contains(&tokens) || self.conversation.has_calls() || toolkit.hides_files() {
            return None;
        }
        let request = self.request();
        let building = tokio::time::timeout(MAP_BUILDING_TIME, toolkit.map(&request, tokens));
        let map = building.await.ok()?.ok().filter(|map| !map.is_empty())?;
        toolkit.events().decision(format!("a map of up to {tokens} tokens"));
        Some(PROMPTS.fill("map", &[("map", &map)]))
    }

    async fn toolsets(&self) -> Result<Vec<String>, Problem> {
        let (toolkit, mut toolsets) = (self.ticket.toolkit(), self.ticket.likely_toolsets().await?);
        if !self.images.is_empty() && !toolsets.contains(&IMAGES_TOOLSET) {
            toolsets.push(IMAGES_TOOLSET);
        }
        let mut descriptions = Vec::new();
        for toolset in toolsets.into_iter().filter(|_| toolkit.settings().router) {
            toolkit.events().decision(format!("toolset {toolset}"));
            descriptions.push(toolkit.registry().describe(toolset, self.ticket).await);
        }
        Ok(descriptions)
    }

    /// The suspects of a failing test, and that test. Without one, a slow model is shown what a
    /// search finds, since each look of its own would take it many seconds.
    async fn code_that_matters(&self, chosen: &Chosen) -> Result<String, Problem> {
        let (guide, capabilities) = (self.guide(chosen), chosen.model.capabilities());
        let is_about_code = self.ticket.intent() != Intent::Command
            && self.task.files.is_empty()
            && self.task.attachment.is_none();
        let excerpts = match self.failing_baseline() {
            Some(failing) => self.suspects_and_test(failing, capabilities.is_slow()).await?,
            None if capabilities.is_slow() && is_about_code && !self.conversation.has_calls() => {
                let places = guide.places_for(&self.request()).await.unwrap_or_default();
                places.iter().map(Excerpt::from).collect()
            }
            None => Vec::new(),
        };
        let bytes = affordable(capabilities, CODE_READING_TIME) * BYTES_PER_TOKEN;
        Ok(guide.show(excerpts, self.ticket.output_bytes().min(3 * bytes), bytes))
    }

    /// The likeliest suspect, the test, and then the other suspects. `traces` runs the tests once more.
    async fn suspects_and_test(
        &self,
        failing: &Baseline,
        traces: bool,
    ) -> Result<Vec<Excerpt>, Problem> {
        let Baseline { task, command, run, .. } = failing.clone();
        let place =
            run.report.places_in_tests(self.ticket.workspace(), &command).into_iter().next();
        let ranked = if traces {
            self.ticket.tester(&command).suspects(&task, &run).await?
        } else {
            let rank = move |workspace: &_| suspects(workspace, &task, &command, &run.report);
            self.ticket.toolkit().blocking(rank).await
        };
        let mut excerpts: Vec<_> = ranked.iter().take(MAX_SUSPECTS).map(Excerpt::from).collect();
        let test = place.and_then(|(path, line)| {
            let symbols = Language::of(&path)?.symbols(&self.ticket.workspace().read(&path).ok()?);
            let test =
                symbols.iter().find(|it| it.kind == Kind::Function && it.holds_line(line))?;
            let lines = test.line..=test.end_line;
            (test.range.len() <= MAX_TEST_BYTES).then_some(Excerpt { path, lines })
        });
        let at = excerpts.len().min(1);
        excerpts.splice(at..at, test);
        Ok(excerpts)
    }
}
