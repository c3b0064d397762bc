//! Gets the model ready in the background, and changes the settings under a conversation.

use std::sync::Arc;

use smidge_agent::Models;
use smidge_protocol::view::{Body, Tone};
use smidge_protocol::{Activity, Answer, Problem, Question, Role};
use smidge_settings::Flags;
use smidge_tools::Approver;

use crate::Download;
use crate::inbox::{Job, Message};
use crate::person::Person;
use crate::runner::{Runner, stopped};
use crate::state::{Occupation, Shared};

impl Runner {
    /// Lays more flags over the settings. The conversation and the shells go on.
    pub(crate) fn adjust(&mut self, change: impl FnOnce(&mut Flags)) -> Result<(), Problem> {
        let mut flags =
            Flags { permissions: self.shared.read().chosen_permissions, ..self.flags.clone() };
        change(&mut flags);
        // From the first settings, so that a provider gets its address back when the user returns to it.
        let settings =
            self.first_settings.clone().with_flags(&Flags { test: None, ..flags.clone() })?;
        let settings = settings.with_test(flags.test.clone());
        self.shared.change(|state| state.show_settings(&settings));
        let home = self.home.clone();
        self.agent().toolkit_mut().resettle(&home, settings)?;
        self.flags = flags;
        self.shared.read().pass_on_permissions();
        Ok(())
    }

    /// Forgets the open models, and any failure to open one.
    pub(crate) fn renew_models(&mut self) {
        self.loading.take().inspect(|loading| loading.abort());
        let agent = self.agent.take().expect("it is only ever away within this function");
        let models = self.wiring.models_for(agent.toolkit().settings());
        let onlooker = self.agent.insert(agent.with_models(models)).onlooker();
        let name = self.model_name();
        self.shared.change(|state| {
            (state.shown.model, state.shown.host, state.shown.doing) = (name, None, None);
            state.onlooker = Some(onlooker);
            state.scribe.set_window(0);
        });
    }

    /// Has the model load in the background, after any download that the user agrees to. One that
    /// could not be opened is tried again.
    pub(crate) async fn prepare_model(&mut self) -> Result<(), Problem> {
        if self.agent().models().has_failed() {
            self.renew_models();
        }
        if self.loading.is_some() {
            return Ok(());
        }
        let name = self.model_name();
        if let Some(download) = self.wiring.download(&name) {
            self.agree_to(download).await?;
            self.load_now().await?;
        }
        let (shared, models) = (Arc::clone(&self.shared), self.agent().models().clone());
        let loading = tokio::spawn(async move {
            // A request that waits for the model reports the same.
            if let Err(problem) = &load(&shared, &models).await
                && !shared.read().status().is_working
            {
                shared.warn(problem);
            }
        });
        self.loading = Some(loading);
        Ok(())
    }

    /// Opens the model as a job that can be stopped.
    pub(crate) async fn load_now(&mut self) -> Result<(), Problem> {
        self.shared.change(|state| state.runner = Occupation::Working);
        let models = self.agent().models().clone();
        let loaded = self.stop.run_until_cancelled(load(&self.shared, &models)).await;
        loaded.unwrap_or_else(|| Err(stopped())).inspect_err(|_| self.renew_models())
    }

    fn model_name(&mut self) -> String {
        self.agent().toolkit().settings().model.clone().unwrap_or("auto".into())
    }

    async fn agree_to(&mut self, Download { name, gigabytes }: Download) -> Result<(), Problem> {
        let size =
            gigabytes.map_or("of a size that is not known yet".into(), |it| format!("{it} GB"));
        let text = format!(
            "smidge runs a model on this machine, and has to download it once: {name}, {size}. \
             It comes from Hugging Face, and an interrupted download goes on where it stopped. \
             To choose another, type /model."
        );
        self.shared
            .change(|state| state.board.add_in_passing(Body::Note { tone: Tone::Plain, text }));
        let title = format!("download {name} ({size})");
        let question = Question { title, detail: String::new(), kind: String::new() };
        let person = Person(Arc::downgrade(&self.shared));
        let is_agreed = tokio::select! {
                    biased;
                    () = self.stop.cancelled() => false,
                    () = self.shared.wait_until(|state| state.jobs.iter().any(Job::chooses_model)) => false,
                    answer = person.ask(question) => {
                        let is_agreed = matches!(answer, Answer::Once | Answer::Always);
                        if !is_agreed {
                            // Each would bring the same question again.
        self.shared.change(|state| state.give_back_waiting(Message::is_request));
                        }
                        is_agreed
                    }
                };
        is_agreed.then_some(()).ok_or_else(|| {
            Problem::model(
                format!("{name} was not downloaded"),
                "choose a model with /model, or send a request to be asked again",
            )
        })
    }
}

async fn load(shared: &Shared, models: &Models) -> Result<(), Problem> {
    let model = models.get(Role::Main).await;
    shared.change(|state| {
        state.shown.doing.take_if(|doing| doing.activity.is_some_and(is_part_of_loading));
        let capabilities = model?.capabilities().clone();
        (state.shown.model, state.shown.host) = (capabilities.name, capabilities.host);
        state.scribe.set_window(capabilities.window);
        Ok(())
    })
}

fn is_part_of_loading(activity: Activity) -> bool {
    matches!(activity, Activity::Downloading | Activity::Converting | Activity::Loading)
}
