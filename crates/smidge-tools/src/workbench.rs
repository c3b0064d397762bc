//! What a tool is given.

use std::path::Path;

use smidge_protocol::{Events, Problem, ToolCall};
use smidge_settings::Settings;
use smidge_workspace::{Change, Workspace};

use crate::{Effect, NarrowQuestion, Ticket, ToolError};

/// A tool's view of the request that it works for. Whatever it changes through this passes the gate.
#[derive(Clone, Copy)]
pub struct Workbench<'t> {
    pub(crate) ticket: &'t Ticket<'t>,
}

impl Ticket<'_> {
    pub fn workbench(&self) -> Workbench<'_> {
        Workbench { ticket: self }
    }
}

impl<'t> Workbench<'t> {
    pub fn workspace(&self) -> &'t Workspace {
        self.ticket.workspace()
    }

    pub fn settings(&self) -> &'t Settings {
        self.ticket.toolkit.settings()
    }

    pub fn events(&self) -> &'t Events {
        self.ticket.events()
    }

    /// The user's own words.
    pub fn request(&self) -> &'t str {
        self.ticket.request()
    }

    /// The user wrote the call, with no model in between.
    pub fn is_direct(&self) -> bool {
        self.ticket.is_direct
    }

    /// The most that a result should take.
    pub fn output_bytes(&self) -> usize {
        self.ticket.output_bytes()
    }

    /// A file as the model is shown it.
    pub fn read_text(&self, path: &Path) -> Result<String, ToolError> {
        self.ticket.read_text(path)
    }

    pub fn redact(&self, text: &str) -> String {
        self.ticket.redact(text)
    }

    /// Whether a file's content is kept from the model.
    pub fn hides(&self, path: &Path) -> bool {
        self.ticket.hides(path)
    }

    pub async fn ask(&self, question: NarrowQuestion) -> Result<String, Problem> {
        self.ticket.ask(question).await
    }

    /// Puts an effect before the gate that was not known when the call was prepared.
    pub async fn permit(&self, call: &ToolCall, effect: &Effect) -> Result<(), ToolError> {
        self.ticket.permit(call, effect).await
    }

    /// Makes `changes`, undoably, if the gate allows them to `call`.
    pub async fn change(&self, call: &ToolCall, changes: Vec<Change>) -> Result<(), ToolError> {
        self.ticket.change(call, changes).await
    }

    /// Runs slow work on files aside, so that the request can still be cancelled.
    pub async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> T + Send + 'static,
    ) -> T {
        self.ticket.toolkit.blocking(work).await
    }

    /// For smidge's own toolsets. It may change in any release.
    #[doc(hidden)]
    pub fn ticket(&self) -> &'t Ticket<'t> {
        self.ticket
    }
}
