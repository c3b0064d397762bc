//! Wires the settings to a toolkit and to models.

use std::path::Path;
use std::sync::Arc;

use clap::Parser;
use serde_json::json;
use smidge_agent::Models;
use smidge_editor::acp::Opening;
use smidge_model::{Capabilities, Endpoint, Model, Providers, Speedometer};
use smidge_protocol::{Events, Permissions, Problem, Role};
use smidge_session::{Session, Store, TypedHistory};
use smidge_settings::{Home, McpServer, Settings, Sources};
use smidge_tools::{Approver, Editor, Registry, Toolkit};
use tokio_util::sync::CancellationToken;

use crate::cli::Cli;
use crate::output::Output;
use crate::questions::Terminal;
use crate::{Extensions, local};

/// As a provider's name, it stands for a file that Ollama holds and smidge runs itself.
pub(crate) const OLLAMA_FILE: &str = "ollama-file";

pub(crate) struct App {
    pub cli: Cli,
    pub home: Home,
    pub settings: Settings,
    pub output: Output,
    pub cancel: CancellationToken,
    /// Someone who can be asked: only at a terminal, and only if they chose to be.
    pub person: Option<Arc<dyn Approver>>,
    /// What an editor adds to a conversation that it has opened.
    pub editor: Option<Arc<dyn Editor>>,
    pub editors_servers: Vec<McpServer>,
    providers: Arc<Providers>,
    pub tools: Registry,
}

impl App {
    pub(crate) fn new(
        cli: Cli,
        extensions: Extensions,
        output: Output,
        cancel: CancellationToken,
    ) -> Result<Self, Problem> {
        let home = Home::locate()?;
        let settings = load_settings(&cli, &home, cli.options.trust)?;
        let person = (settings.permissions == Some(Permissions::Ask) || cli.plan)
            .then(|| Terminal::open(output.clone()))
            .flatten();
        let person = person.map(|terminal| Arc::new(terminal) as _);
        Ok(Self {
            cli,
            home,
            settings,
            output,
            cancel,
            person,
            editor: None,
            editors_servers: Vec::new(),
            providers: Arc::new(extensions.providers),
            tools: extensions.tools,
        })
    }

    /// This command line again, for a conversation that an editor asks for.
    pub(crate) fn for_editor(&self, opening: Opening) -> Result<Self, Problem> {
        let mut cli = Cli::parse();
        (cli.options.folder, cli.resume, cli.continue_newest) =
            (opening.folder, opening.resume, false);
        Ok(Self {
            settings: load_settings(&cli, &self.home, cli.options.trust)?,
            cli,
            home: self.home.clone(),
            output: self.output.clone(),
            cancel: self.cancel.clone(),
            person: None,
            editor: opening.editor,
            editors_servers: opening.servers,
            providers: Arc::clone(&self.providers),
            tools: self.tools.clone(),
        })
    }

    /// Loads the settings again, with the project's own in force.
    pub(crate) fn trust_project(&mut self) -> Result<(), Problem> {
        self.settings = load_settings(&self.cli, &self.home, true)?;
        Ok(())
    }

    /// Also clears up after a smidge that was killed in this workspace.
    pub(crate) fn toolkit(&mut self) -> Result<Toolkit, Problem> {
        let mut toolkit =
            Toolkit::new(&self.cli.options.folder, &self.home, self.settings.clone())?
                .with_events(self.output.events())
                .with_registry(self.tools.clone());
        self.output.set_pack(toolkit.registry().pack());
        if let Some(person) = &self.person {
            toolkit = toolkit.with_approver(Arc::clone(person));
        }
        let toolkit = self.models().equip(toolkit);
        toolkit.clear_up()?;
        Ok(toolkit)
    }

    pub(crate) fn sessions(&self) -> Store {
        Store::new(self.home.data.join("sessions"))
            .with_caches(self.home.snapshots())
            .with_typed(self.typed())
    }

    pub(crate) fn typed(&self) -> TypedHistory {
        TypedHistory::new(self.home.data.join("history.jsonl"))
    }

    /// The session that --continue or --resume asks for.
    pub(crate) fn session_to_resume(&self, root: &Path) -> Result<Option<Session>, Problem> {
        let store = self.sessions();
        let id = match &self.cli.resume {
            Some(id) => id.clone(),
            None if self.cli.continue_newest => store.newest(root)?.ok_or_else(|| {
                Problem::usage("this folder has no session to continue", "leave out --continue")
            })?,
            None => return Ok(None),
        };
        let session = store.open(&id)?;
        session.require_workspace(root).map(|()| Some(session))
    }

    pub(crate) fn model_name(&self) -> &str {
        self.settings.model.as_deref().unwrap_or("auto")
    }

    /// Nothing is opened until it is needed.
    pub(crate) fn models(&self) -> Models {
        let named = Role::ALL
            .into_iter()
            .filter(|&role| role == Role::Main || self.settings.role(role).model.is_some());
        named.fold(Models::default(), |models, role| {
            let (providers, home, settings) =
                (Arc::clone(&self.providers), self.home.clone(), self.settings.clone());
            let events = self.output.events();
            models.with(role, async move {
                let model = open(role, &providers, &home, &settings, &events).await?;
                let Capabilities { name, speed, host, .. } = model.capabilities();
                if host.is_none() {
                    remember_speed(speed, name, role, &home, &settings);
                }
                Ok(model)
            })
        })
    }
}

fn load_settings(cli: &Cli, home: &Home, trust_for_this_run: bool) -> Result<Settings, Problem> {
    Settings::load(home, &cli.options.folder, Sources { trust_for_this_run, ..sources(cli) })
}

pub(crate) fn sources(cli: &Cli) -> Sources {
    let extra_file = cli.options.settings.clone();
    let mcp_files = cli.options.mcp_config.clone();
    Sources { extra_file, mcp_files, flags: cli.flags(), ..Sources::from_process() }
}

/// The provider and the model's name there, unless the model is one that smidge runs itself.
pub(crate) fn remote(name: &str) -> Option<(&str, &str)> {
    let (provider, model) = name.split_once(':')?;
    let is_word =
        provider.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
    (is_word && !["hf", OLLAMA_FILE].contains(&provider)).then_some((provider, model))
}

/// One model can be fast behind one address and slow behind another, or with fewer threads.
pub(crate) fn remember_speed(
    speed: &Speedometer,
    name: &str,
    role: Role,
    home: &Home,
    settings: &Settings,
) {
    let values = settings.role(role);
    let provider = values.model.as_deref().and_then(remote).map(|(provider, _)| provider);
    let key = json!([name, provider, values.base_url, settings.threads]);
    speed.remember_in(&home.cache.join("speeds"), &key.to_string());
}

async fn open(
    role: Role,
    providers: &Providers,
    home: &Home,
    settings: &Settings,
    events: &Events,
) -> Result<Arc<dyn Model>, Problem> {
    let values = settings.role(role);
    let name = values.model.as_deref().unwrap_or("auto");
    let Some((provider, name)) = remote(name) else {
        if let Some(url) = values.base_url {
            return Err(Problem::usage(
                format!("an address is set, but `{name}` is a model that smidge runs itself"),
                format!(
                    "name the server's model, as in --model openai:NAME, or drop the address {}",
                    url.rsplit('@').next().unwrap_or_default()
                ),
            ));
        }
        return local::open(name, role, home, settings, events).await;
    };
    // That variable is the key for the main address, and goes to no other.
    let is_main_address = values.base_url.is_some() && values.base_url == settings.base_url;
    let variable =
        if is_main_address { smidge_model::key_from_environment("SMIDGE_API_KEY")? } else { None };
    let endpoint = Endpoint {
        name: name.to_owned(),
        base_url: values.base_url,
        key: values.api_key.or(variable),
        window: values.context,
        retries: settings.retries.try_into().unwrap_or(u32::MAX),
        timeout: Some(settings.stream_timeout),
    };
    providers.open(&provider.to_lowercase(), endpoint).await
}
