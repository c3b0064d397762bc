//! What a request orders of the shells.

use async_trait::async_trait;
use smidge_protocol::Problem;
use smidge_sandbox::Phase;
use smidge_settings::Settings;

use super::SHELLS_TOOLSET;
use crate::{QUESTIONS, Ticket, Toolset, Wording, find_quote};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShellStep {
    StartServer,
    /// Anything else that runs on, such as a build or a watcher.
    StartJob,
    Restart,
    Stop,
    Type,
    Fetch,
    /// A question about what a shell has printed.
    Ask,
    Edit,
    Run,
}

impl ShellStep {
    const LABELS: [(&str, Self); 9] = [
        ("serve", Self::StartServer),
        ("background", Self::StartJob),
        ("restart", Self::Restart),
        ("stop", Self::Stop),
        ("type", Self::Type),
        ("fetch", Self::Fetch),
        ("ask", Self::Ask),
        ("edit", Self::Edit),
        ("run", Self::Run),
    ];

    fn starts(self) -> bool {
        matches!(self, Self::StartServer | Self::StartJob | Self::Restart)
    }
}

impl Ticket<'_> {
    /// The request's steps, each with its words. There are none unless one starts a shell, or one is open.
    pub async fn shell_steps(&self) -> Result<Vec<(ShellStep, &str)>, Problem> {
        if self.topic() != Some(SHELLS_TOOLSET) {
            return Ok(Vec::new());
        }
        let answer = self.reading(&QUESTIONS["steps"]).await?;
        let step = |part: &str| {
            let (label, words) = part.split_once(':')?;
            let (_, step) = ShellStep::LABELS.into_iter().find(|it| it.0 == label.trim())?;
            Some((step, find_quote(self.request(), words).unwrap_or(self.request())))
        };
        let mut steps: Vec<_> = answer.split(" // ").filter_map(step).collect();
        steps.dedup();
        let is_for_shell = |step: &ShellStep| match self.toolkit.shells().is_empty() {
            true => step.starts(),
            false => !matches!(step, ShellStep::Edit | ShellStep::Run),
        };
        Ok(if steps.iter().any(|(step, _)| is_for_shell(step)) { steps } else { Vec::new() })
    }
}

pub(super) struct Orders;

#[async_trait]
impl Toolset for Orders {
    fn purpose(&self, _: &Settings) -> Option<&'static Wording> {
        Some(&QUESTIONS["for_shells"])
    }

    async fn unmet_order(&self, ticket: &Ticket<'_>) -> Result<Option<&'static str>, Problem> {
        let has_started_nothing = match &ticket.toolkit.shells().list()[..] {
            [] => ticket.revision() == 0,
            shells => shells.iter().all(|it| matches!(it.status.phase, Phase::Exited(1..))),
        };
        let is_unmet =
            has_started_nothing && ticket.shell_steps().await?.iter().any(|it| it.0.starts());
        Ok(is_unmet.then_some("Nothing was started."))
    }
}
