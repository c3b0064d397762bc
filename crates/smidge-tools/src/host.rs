//! How a tool has a model write something, without knowing of models.

use async_trait::async_trait;
use smidge_protocol::{Events, Image, Message, Problem, SideQuestion, Usage};

use crate::delegate::no_sub_agents;
use crate::{Interpreter, Reader, Ticket};

pub const IMAGES_TOOLSET: &str = "images";
/// The tool through which any model can have an image looked at.
pub const IMAGE_ASK: &str = "image_ask";

const LINE_TOKENS: usize = 40;

/// A question for the model, apart from the conversation.
#[derive(Debug, Clone, Default)]
pub struct NarrowQuestion {
    pub text: String,
    /// The messages that come before it.
    pub earlier: Vec<Message>,
    /// What it is about. Then the `vision` role answers.
    pub image: Option<Image>,
    /// How the reply begins. It is part of what comes back.
    pub prefill: String,
    /// Texts that end the reply.
    pub stop: Vec<String>,
    /// If there are any, the reply is one of them.
    pub choices: Vec<String>,
    pub max_tokens: usize,
    /// `None` asks for the likeliest reply.
    pub temperature: Option<f32>,
    /// Which side question it is, if any.
    pub side: Option<SideQuestion>,
    /// The `fast` role answers, if it has a model.
    pub may_go_to_fast: bool,
}

impl NarrowQuestion {
    pub fn new(text: impl Into<String>, max_tokens: usize) -> Self {
        Self { text: text.into(), max_tokens, ..Self::default() }
    }
}

/// What runs the tools, as they see it.
#[async_trait]
pub trait Host: Send + Sync {
    /// The reply, and what it cost.
    async fn ask(
        &self,
        question: NarrowQuestion,
        events: &Events,
    ) -> Result<(String, Usage), Problem>;

    /// Has a sub-agent answer each of `questions`. Returns the answers in order, and what they cost.
    async fn investigate(
        &self,
        _questions: &[String],
        _reader: &Reader<'_>,
    ) -> Result<(Vec<Result<String, Problem>>, Usage), Problem> {
        Err(no_sub_agents())
    }
}

impl Ticket<'_> {
    pub fn interpreter(&self) -> Interpreter {
        self.learn_secrets_once();
        self.toolkit.interpreter()
    }

    pub async fn ask(&self, question: NarrowQuestion) -> Result<String, Problem> {
        self.interpreter().ask(question).await
    }

    pub async fn one_line(&self, question: &str) -> Result<String, Problem> {
        let reply = self.ask(NarrowQuestion::new(question, LINE_TOKENS)).await?;
        // Models like to announce the line, and to fence it.
        let is_wanted =
            |line: &&str| !line.is_empty() && !line.ends_with(':') && !line.starts_with("```");
        Ok(reply.lines().map(str::trim).find(is_wanted).unwrap_or_default().to_owned())
    }
}
