//! What a program gives a conversation to work with.

use std::sync::Arc;

use async_trait::async_trait;
use smidge_agent::Models;
use smidge_protocol::{Events, Mode, Problem};
use smidge_session::{Session, Store};
use smidge_settings::{Home, Settings};
use smidge_tools::{Approver, Toolkit};
use smidge_workspace::Workspace;

pub struct Setup {
    pub workspace: Workspace,
    pub home: Home,
    /// They are shown until the toolkit is open, and its own count.
    pub settings: Settings,
    pub sessions: Store,
    /// The conversation to go on with.
    pub resumed: Option<Session>,
    /// Whether new conversations are stored.
    pub keeps_sessions: bool,
    pub plans_first: bool,
    pub shows_decisions: bool,
    /// The models that `/model` lists.
    pub offers: Box<dyn Fn() -> Vec<ModelOffer> + Send + Sync>,
    /// The suites that `/bench` lists, each with its help.
    pub suites: Vec<(String, String)>,
    pub wiring: Box<dyn Wiring>,
}

pub struct Measurement<'a> {
    pub arguments: &'a str,
    pub models: Models,
    /// The one that the conversation has chosen, if any.
    pub mode: Option<Mode>,
    pub events: Events,
    pub say: &'a dyn Fn(String),
}

/// How the toolkit and the models are made. It is used on a thread of its own, and may block.
#[async_trait(?Send)]
pub trait Wiring: Send {
    /// Called first, and once. The toolkit and the models are to report to `events`.
    async fn open(&mut self, events: Events, person: Arc<dyn Approver>)
    -> Result<Toolkit, Problem>;

    /// The models that `settings` name, with none of them opened yet.
    fn models_for(&mut self, settings: &Settings) -> Models;

    /// Carries out `/bench`, and returns the report in Markdown.
    async fn measure(&self, _measurement: Measurement<'_>) -> Result<String, Problem> {
        Err(Problem::usage("this program has no benchmarks", "use the smidge command"))
    }

    /// What opening `model` would fetch first, if anything.
    fn download(&self, model: &str) -> Option<Download>;
}

#[derive(Debug, Clone)]
pub struct Download {
    pub name: String,
    pub gigabytes: Option<f64>,
}

#[derive(Debug, Clone)]
pub struct ModelOffer {
    pub name: String,
    pub status: String,
}
