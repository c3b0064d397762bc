//! The [`Model`] over a worker.

mod infill;
mod lead_in;
mod relay;
mod speed;

use async_trait::async_trait;
use base64::Engine;
use smidge_model::{
    Capabilities, Constraint, Delta, Finish, Infill, Model, Request, Sink, Speed, Speedometer,
    cannot_see, dialect,
};
use smidge_protocol::{Activity, Events, Image, Native, Problem, Reply};

use crate::chat::Chat;
use crate::launch::Link;
use crate::wire::{Job, Order, Piece, Report, Sight};
use crate::{Launcher, LocalModel, Projector, Sampling, WorkerConfig};
use relay::{Output, Phase};
pub use speed::Rates;

pub struct Embedded {
    launcher: Launcher,
    config: WorkerConfig,
    chat: Chat,
    sampling: Sampling,
    capabilities: Capabilities,
    parameters: u64,
    projector: Option<Projector>,
    fills_in: tokio::sync::OnceCell<bool>,
}

impl Embedded {
    /// Connects to the model's worker, and starts it if it is not running.
    pub async fn start(
        launcher: Launcher,
        config: WorkerConfig,
        model: &LocalModel,
        events: &Events,
    ) -> Result<Self, Problem> {
        let mut link = launcher
            .connect(&config, || events.progress(Activity::Loading, &model.name, 0, 0))
            .await?;
        link.send(&Order::Describe).await;
        let Some(Report::Described(description)) = link.receive().await else {
            return Err(launcher.death(&config));
        };

        let (window, width, parameters) =
            (description.window, description.width, description.parameters);
        let conversations = Some(description.lines);
        let chat = Chat::new(format!("llama.cpp:{}:{parameters}", model.name), description)?;
        let capabilities = Capabilities {
            name: model.name.clone(),
            speed: Speedometer::guessing(Speed::CPU),
            window,
            width,
            conversations,
            queues: true,
            prefill: true,
            choices: true,
            reviews: true,
            drives_tools: chat.native_dialect.is_some(),
            sees: false,
            host: None,
        };
        let (sampling, fills_in) = (model.sampling, Default::default());
        Ok(Self {
            launcher,
            config,
            chat,
            sampling,
            capabilities,
            parameters,
            projector: None,
            fills_in,
        })
    }

    /// Lets the model see. Nothing is fetched or loaded until an image comes.
    pub fn with_projector(mut self, projector: Projector) -> Self {
        self.capabilities.sees = true;
        Self { projector: Some(projector), ..self }
    }

    async fn sight(&self, image: Option<&Image>) -> Result<Option<Sight>, Problem> {
        let Some((image, projector)) = image.zip(self.projector.as_ref()) else { return Ok(None) };
        let path = projector.obtain().await?.ok_or_else(|| {
            let Problem { cause, hint, .. } = cannot_see(self);
            Problem::usage(format!("{cause}: it has no projector (an mmproj file)"), hint)
        })?;
        Ok(Some(Sight {
            image: base64::engine::general_purpose::STANDARD.encode(&image.bytes),
            projector: path.to_string_lossy().into_owned(),
        }))
    }

    async fn order(&self, order: &Order) -> Result<Link, Problem> {
        let mut link = self.launcher.connect(&self.config, || {}).await?;
        link.send(order).await;
        Ok(link)
    }

    /// Tells the worker how far a stored conversation has come, for its snapshot.
    async fn keep(&self, request: &Request, parts: &[&[Piece]]) -> Result<(), Problem> {
        if let Some(session) = &request.session {
            let keep = Order::Keep { session: session.into(), pieces: parts.concat() };
            self.order(&keep).await?.receive().await;
        }
        Ok(())
    }

    fn grammar(&self, request: &Request, began_call: bool) -> Option<String> {
        let Request { constraint, tools, callee, seen_files, .. } = request;
        match constraint {
            Constraint::Choice(choices) => Some(dialect::choice_grammar(choices)),
            _ if tools.is_empty() => None,
            _ => {
                let must_call = began_call || *constraint == Constraint::Call;
                let named = tools.iter().find(|tool| Some(&tool.name) == callee.as_ref());
                let tools = named.map_or(&tools[..], std::slice::from_ref);
                Some(self.chat.dialect().grammar(tools, must_call, seen_files.as_deref()))
            }
        }
    }
}

#[async_trait]
impl Model for Embedded {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    async fn sample(&self, request: Request, sink: &Sink) -> Result<(), Problem> {
        let prompt = self.chat.prompt(&request)?;
        // If the reply is cancelled, the conversation ends here.
        self.keep(&request, &[&prompt.pieces]).await?;
        let temperature = request.temperature.unwrap_or(self.sampling.temperature);
        let mut job = Job {
            prompt: prompt.pieces.clone(),
            sight: self.sight(request.image.as_ref()).await?,
            sampling: Sampling { temperature, ..self.sampling },
            is_aside: request.is_aside,
            ..Job::default()
        };

        let lead_in = self.lead_in(&job, &request, prompt.thinking, sink).await?;
        let phase = Phase::Answer { follows: !lead_in.pieces.is_empty() };
        job.prompt.extend(lead_in.pieces.iter().cloned());
        let is_prefilled = !request.prefill.is_empty();
        if is_prefilled {
            job.prompt.push(Piece::Checkpoint);
            job.prompt.extend(self.chat.plain_pieces(&request.prefill));
        }
        let openings = match &request.branches[..] {
            [] => std::slice::from_ref(&request.prefill),
            branches => branches,
        };
        let job = Job {
            heal: is_prefilled && request.branches.is_empty(),
            branches: request.branches.iter().map(|text| self.chat.plain_pieces(text)).collect(),
            avoid: request.avoid.clone(),
            grammar: self.grammar(&request, lead_in.began_call),
            stop: request.stop.clone(),
            candidates: request.candidates,
            max_tokens: request.max_tokens,
            ..job
        };

        let mut written = Vec::new();
        self.run(job, phase, openings, sink, |candidate, Output { text, tokens, finish }| {
            let parsed =
                self.chat.dialect().parse(&text, &request.tools).filter(|_| finish == Finish::Stop);
            let (text, calls) = parsed.unwrap_or((text, Vec::new()));
            written = [&lead_in.pieces[..], &[Piece::Tokens(tokens)]].concat();
            // Healing moves the boundary between prompt and reply, so such tokens cannot be reused.
            let native = (!is_prefilled).then(|| Native {
                owner: self.chat.owner.clone(),
                data: serde_json::json!(written),
            });
            let (text, thinking) = (lead_in.remark.clone() + &text, lead_in.thinking.clone());
            let reply = Reply { text, thinking, calls, native };
            sink.send(Delta::Done { candidate, reply, finish });
        })
        .await?;
        if let Some(question) = &request.side {
            let pieces =
                prompt.pieces.iter().take_while(|it| **it != Piece::Checkpoint).cloned().collect();
            let (model, name) = (self.config.model.clone().into(), question.name.to_owned());
            self.order(&Order::KeepOpening { model, name, pieces }).await?.receive().await;
        }
        self.keep(&request, &[&prompt.pieces, &written]).await
    }

    async fn infill(&self, infill: Infill, sink: &Sink) -> Result<(), Problem> {
        let suffix = self.fills_in().await?.then_some(infill.suffix.as_str());
        let job = self.infill_job(&infill.prefix, suffix, infill.max_tokens);
        self.run(
            job,
            Phase::Answer { follows: false },
            &[],
            sink,
            |candidate, Output { text, finish, .. }| {
                sink.send(Delta::Done {
                    candidate,
                    reply: Reply { text, ..Reply::default() },
                    finish,
                });
            },
        )
        .await
    }

    async fn review(&self, request: Request, text: String, sink: &Sink) -> Result<(), Problem> {
        let mut prompt =
            self.chat.prompt(&Request { thinking_tokens: 0, ..request.clone() })?.pieces;
        prompt.push(Piece::Checkpoint);
        prompt.extend(self.chat.plain_pieces(&(request.prefill + &text)));
        let job = Job { prompt, review: text.len(), candidates: 1, ..Job::default() };
        self.run(job, Phase::Review(text.len()), &[], sink, |_, _| {}).await
    }

    async fn embed(&self, texts: &[String]) -> Result<Vec<Vec<f32>>, Problem> {
        let mut link = self.order(&Order::Embed(texts.to_vec())).await?;
        let mut vectors = Vec::new();
        while vectors.len() < texts.len() {
            match link.receive().await {
                Some(Report::Vector(vector)) => vectors.push(vector),
                Some(Report::Failed(problem)) => return Err(problem),
                _ => return Err(self.launcher.death(&self.config)),
            }
        }
        Ok(vectors)
    }

    async fn count(&self, text: &str) -> Result<usize, Problem> {
        match self.order(&Order::Count(text.to_owned())).await?.receive().await {
            Some(Report::Counted(tokens)) => Ok(tokens),
            _ => Err(self.launcher.death(&self.config)),
        }
    }
}
