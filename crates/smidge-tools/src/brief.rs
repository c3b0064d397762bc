//! What the user has asked for, as a model reads it.

use std::sync::OnceLock;

use smidge_protocol::{Problem, RequestKind};

use crate::{QUESTIONS, Ticket, Wording, find_quote};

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
    topic: Option<&'static str>,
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

impl Ticket<'_> {
    /// The user's own words, with what they have added since, and without what was attached.
    pub fn request(&self) -> &str {
        &self.brief.latest().words
    }

    pub fn intent(&self) -> Intent {
        self.brief.latest().intent
    }

    /// The toolset that the model takes the request to be for.
    pub fn topic(&self) -> Option<&'static str> {
        self.brief.latest().topic
    }

    /// From now on the request is `words`, with this meaning.
    pub fn settle(&self, words: &str, intent: Intent, topic: Option<&'static str>) {
        self.brief
            .latest()
            .revised
            .get_or_init(|| Box::new(Brief { intent, topic, ..Brief::new(words) }));
    }

    /// What the model takes `words` for, and for which toolset.
    pub async fn understand(&self, words: &str) -> Result<(Intent, Option<&'static str>), Problem> {
        let interpreter = self.interpreter();
        let intent = interpreter.choose(&QUESTIONS["kind"], words, &Intent::CHOICES).await?;
        if intent == Some(Intent::Repair) {
            return Ok((Intent::Repair, None));
        }
        let (wording, choices) = self.toolkit.registry.topics(self.toolkit.settings());
        let topic = interpreter.choose(&wording, words, &choices).await?;
        Ok((intent.unwrap_or_default(), topic.flatten()))
    }

    /// The model's choice for the request.
    pub async fn choose<T: Copy>(
        &self,
        wording: &Wording,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Problem> {
        self.interpreter().choose(wording, self.request(), choices).await
    }

    /// Whether the model says yes of the request.
    pub async fn means(&self, wording: &Wording) -> Result<bool, Problem> {
        self.interpreter().says_yes(wording, self.request()).await
    }

    /// The model's line on the request. Trust no word of it that [`find_quote`] does not find.
    pub async fn reading(&self, wording: &Wording) -> Result<String, Problem> {
        self.interpreter().answer(wording, self.request(), Vec::new()).await
    }

    /// The part of the request that the model picks out.
    pub async fn quote(&self, wording: &Wording) -> Result<Option<&str>, Problem> {
        let answer = self.reading(wording).await?;
        Ok(find_quote(self.request(), &answer).filter(|_| answer != "none"))
    }

    /// The command that `words` spell out in backquotes, if they also ask for it to be run.
    pub async fn spelled_out_command<'w>(
        &self,
        words: &'w str,
    ) -> Result<Option<&'w str>, Problem> {
        let quoted = words.split('`').skip(1).step_by(2).map(str::trim).filter(|it| !it.is_empty());
        let choices: Vec<_> =
            [("none", None)].into_iter().chain(quoted.map(|it| (it, Some(it)))).collect();
        if choices.len() == 1 {
            return Ok(None);
        }
        Ok(self.interpreter().choose(&QUESTIONS["command"], words, &choices).await?.flatten())
    }
}
