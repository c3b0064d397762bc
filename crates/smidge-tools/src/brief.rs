//! What the user has asked for, as a model reads it.

use std::collections::HashMap;
use std::sync::{LazyLock, OnceLock};

use serde::Deserialize;
use smidge_protocol::{Message, Problem, Reply, RequestKind, SideQuestion};

use crate::{NarrowQuestion, Workbench, clip_middle};

/// A long request says what it wants at its start or its end.
const WORDS_BYTES: usize = 500;
const ANSWER_TOKENS: usize = 48;

static QUESTIONS: LazyLock<HashMap<String, Wording>> =
    LazyLock::new(|| toml::from_str(include_str!("side_questions.toml")).expect("valid TOML"));

#[derive(Deserialize)]
struct Wording {
    task: String,
    examples: Vec<(String, String)>,
}

/// What a request is. A change comes in three sorts, which are worked on in different ways.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Intent {
    Question,
    /// Making a failing check pass.
    Repair,
    /// Code that does the wrong thing.
    Bug,
    /// Behaviour that is still to come.
    Feature,
    /// Any other change.
    Edit,
    Command,
    Chat,
    /// No model has said.
    #[default]
    Unclear,
}

impl Intent {
    /// By the labels that a small model tells apart best.
    const CHOICES: [(&str, Self); 7] = [
        ("question", Self::Question),
        ("tests", Self::Repair),
        ("bug", Self::Bug),
        ("feature", Self::Feature),
        ("edit", Self::Edit),
        ("shell", Self::Command),
        ("hello", Self::Chat),
    ];

    pub fn kind(self) -> RequestKind {
        match self {
            Self::Question => RequestKind::Question,
            Self::Repair => RequestKind::Repair,
            Self::Bug | Self::Feature | Self::Edit => RequestKind::Change,
            Self::Command | Self::Unclear => RequestKind::Command,
            Self::Chat => RequestKind::Chat,
        }
    }

    pub fn wants_change(self) -> bool {
        matches!(self.kind(), RequestKind::Change | RequestKind::Repair)
    }
}

/// A request's words and their meaning. Each revision hangs on the last, so none is ever moved.
#[derive(Default)]
pub(crate) struct Brief {
    words: String,
    intent: Intent,
    revised: OnceLock<Box<Brief>>,
}

impl Brief {
    pub(crate) fn new(words: &str) -> Self {
        Self { words: words.to_owned(), ..Self::default() }
    }

    fn latest(&self) -> &Self {
        self.revised.get().map_or(self, |next| next.latest())
    }
}

impl Workbench<'_> {
    /// The user's own words, with what they have added since, and without what was attached.
    pub fn request(&self) -> &str {
        &self.brief.latest().words
    }

    pub fn intent(&self) -> Intent {
        self.brief.latest().intent
    }

    /// From now on the request is `words`, and means `intent`.
    pub fn settle(&self, words: &str, intent: Intent) {
        self.brief.latest().revised.get_or_init(|| Box::new(Brief { intent, ..Brief::new(words) }));
    }

    /// What the model takes `words` for.
    pub async fn read_intent(&self, words: &str) -> Result<Intent, Problem> {
        Ok(self.side_answer("kind", words, &Intent::CHOICES).await?.unwrap_or_default())
    }

    /// Whether the model says yes to the side question `name` about the request.
    pub async fn request_means(&self, name: &'static str) -> Result<bool, Problem> {
        let answer =
            self.side_answer(name, self.request(), &[("no", false), ("yes", true)]).await?;
        Ok(answer == Some(true))
    }

    /// Puts the side question `name` about `words` to the model. `None` if it makes none of `choices`.
    pub async fn side_answer<T: Copy>(
        &self,
        name: &'static str,
        words: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Problem> {
        let Wording { task, examples } = &QUESTIONS[name];
        let turns = examples.iter().flat_map(|(words, answer)| {
            [
                Message::user(words),
                Message::Assistant(Reply { text: answer.clone(), ..Reply::default() }),
            ]
        });
        let words = self.redact(words.trim());
        let line =
            clip_middle(&words, WORDS_BYTES).split_whitespace().collect::<Vec<_>>().join(" ");
        let answer = self
            .ask(NarrowQuestion {
                choices: choices.iter().map(|(choice, _)| choice.to_string()).collect(),
                side: Some(SideQuestion { name, words }),
                earlier: [Message::system(task)].into_iter().chain(turns).collect(),
                ..NarrowQuestion::new(line, ANSWER_TOKENS)
            })
            .await?;
        self.events().decision(format!("{name}: the model says `{answer:.40}`"));
        Ok(choices.iter().find(|(choice, _)| *choice == answer).map(|(_, value)| *value))
    }
}
