//! Wires a live conversation to the settings, the toolkit and the models.

use std::sync::Arc;

use async_trait::async_trait;
use smidge_agent::Models;
use smidge_bench::Suite;
use smidge_chat::{Chat, Download, Measurement, ModelOffer, Setup, Wiring};
use smidge_protocol::{Events, Permissions, Problem};
use smidge_settings::{Flags, Settings, Values};
use smidge_tools::{Approver, Toolkit, open_workspace};

use crate::app::{App, remote};
use crate::commands::bench;
use crate::commands::config::settle_trust;
use crate::local;

/// Someone who has a front end open comes back to its question, however long that takes.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(7 * 24 * 3600);

/// Returns at once. The toolkit and the model open in the background.
pub(crate) fn start(app: App) -> Result<Chat, Problem> {
    let workspace = open_workspace(&app.cli.options.folder, &app.home)?;
    let home = app.home.clone();
    let offer =
        |it: crate::commands::models::Offer| ModelOffer { name: it.name, status: it.status };
    Ok(Chat::start(Setup {
        resumed: app.session_to_resume(workspace.root())?,
        workspace,
        home: app.home.clone(),
        settings: attended(app.settings.clone())?,
        sessions: app.sessions(),
        keeps_sessions: !app.cli.no_session,
        plans_first: app.cli.plan,
        shows_decisions: app.cli.options.debug,
        offers: Box::new(move || local::offers(&home).into_iter().map(offer).collect()),
        suites: Suite::all().iter().map(|it| (it.name.into(), it.about.into())).collect(),
        wiring: Box::new(app),
    }))
}

/// `settings` with the defaults that suit a person who is there.
fn attended(settings: Settings) -> Result<Settings, Problem> {
    let has_usual_timeout = settings.approval_timeout == Values::default().approval_timeout;
    let flags = Flags {
        permissions: settings.permissions.is_none().then_some(Permissions::Ask),
        approval_timeout: has_usual_timeout.then_some(PATIENCE),
        ..Flags::default()
    };
    settings.with_flags(&flags)
}

#[async_trait(?Send)]
impl Wiring for App {
    async fn open(
        &mut self,
        events: Events,
        person: Arc<dyn Approver>,
    ) -> Result<Toolkit, Problem> {
        self.output.divert_events(events);
        self.person = Some(person);
        self.settings = attended(self.settings.clone())?;
        settle_trust(self).await?;
        // Trust loads the settings afresh.
        self.settings = attended(self.settings.clone())?;
        for server in std::mem::take(&mut self.editors_servers) {
            self.settings.add_mcp_server(server);
        }
        let toolkit = self.toolkit()?;
        Ok(self.editor.take().into_iter().fold(toolkit, Toolkit::with_editor))
    }

    fn models_for(&mut self, settings: &Settings) -> Models {
        self.settings = settings.clone();
        self.models()
    }

    async fn measure(&self, measurement: Measurement<'_>) -> Result<String, Problem> {
        bench::in_conversation(self, measurement).await
    }

    fn download(&self, model: &str) -> Option<Download> {
        remote(model).is_none().then(|| local::download(model, &self.home)).flatten()
    }
}
