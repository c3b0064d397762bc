//! Side questions: small ones, apart from the conversation, in which a model says what some words mean.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use smidge_protocol::{Events, Message, Problem, Reply, SideQuestion, Usage};
use smidge_workspace::secrets::Redactor;

use crate::{Host, NarrowQuestion, clip_middle};

/// A long request says what it wants at its start or its end.
const WORDS_BYTES: usize = 500;
const ANSWER_TOKENS: usize = 96;

/// How a side question is put. The examples become turns of a conversation, from which a small model
/// learns far more than from a list.
#[derive(Clone, Deserialize)]
pub struct Wording {
    #[serde(skip)]
    pub name: String,
    pub task: String,
    pub examples: Vec<(String, String)>,
}

pub type Wordings = HashMap<String, Wording>;

impl Wording {
    /// Those of a TOML text that is part of the program.
    pub fn all_in(text: &str) -> Wordings {
        let mut all: Wordings = toml::from_str(text).expect("valid side questions");
        all.iter_mut().for_each(|(name, wording)| wording.name.clone_from(name));
        all
    }
}

#[derive(Default)]
pub(crate) struct Record {
    pub usage: Usage,
    /// By the question's name and its words, so that one request gets one answer.
    answers: HashMap<(String, String), String>,
}

/// Asks the toolkit's model. It is cheap to clone, and works while a task runs.
#[derive(Clone)]
pub struct Interpreter {
    pub(crate) host: Option<Arc<dyn Host>>,
    pub(crate) events: Events,
    pub(crate) redactor: Arc<Redactor>,
    pub(crate) has_router: bool,
    pub(crate) record: Arc<Mutex<Record>>,
}

impl Interpreter {
    /// The reply is empty if the toolkit has no host.
    pub async fn ask(&self, question: NarrowQuestion) -> Result<String, Problem> {
        let Some(host) = &self.host else { return Ok(String::new()) };
        let question = NarrowQuestion { text: self.redactor.redact(&question.text), ..question };
        let (reply, usage) = host.ask(question, &self.events).await?;
        self.record.lock().unwrap().usage += usage;
        Ok(reply)
    }

    /// The model's choice for `words`. `None` if it makes none.
    pub async fn choose<T: Copy>(
        &self,
        wording: &Wording,
        words: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Problem> {
        let labels = choices.iter().map(|(label, _)| label.to_string()).collect();
        let answer = self.answer(wording, words, labels).await?;
        Ok(choices.iter().find(|(label, _)| *label == answer).map(|(_, value)| *value))
    }

    pub async fn says_yes(&self, wording: &Wording, words: &str) -> Result<bool, Problem> {
        Ok(self.choose(wording, words, &[("no", false), ("yes", true)]).await? == Some(true))
    }

    /// One line, which is one of `choices` if there are any.
    pub(crate) async fn answer(
        &self,
        Wording { name, task, examples }: &Wording,
        words: &str,
        choices: Vec<String>,
    ) -> Result<String, Problem> {
        let words = self.redactor.redact(words.trim());
        let key = (name.clone(), words.clone());
        if let Some(known) = self.record.lock().unwrap().answers.get(&key) {
            return Ok(known.clone());
        }
        let turns = examples.iter().flat_map(|(words, answer)| {
            let reply = Reply { text: answer.clone(), ..Reply::default() };
            [Message::user(words), Message::Assistant(reply)]
        });
        let line = clip_middle(&words, WORDS_BYTES);
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        let question = NarrowQuestion {
            choices,
            side: Some(SideQuestion { name: name.clone(), words }),
            may_go_to_fast: self.has_router,
            earlier: [Message::system(task)].into_iter().chain(turns).collect(),
            ..NarrowQuestion::new(line, ANSWER_TOKENS)
        };
        let reply = self.ask(question).await?;
        let answer = reply.trim().lines().next().unwrap_or_default().to_owned();
        self.events.decision(format!("{name}: the model says `{answer:.80}`"));
        self.record.lock().unwrap().answers.insert(key, answer.clone());
        Ok(answer)
    }

    /// The tokens spent since the last call.
    pub fn take_usage(&self) -> Usage {
        std::mem::take(&mut self.record.lock().unwrap().usage)
    }

    pub(crate) fn forget(&self) {
        self.record.lock().unwrap().answers.clear();
    }
}

/// Where `text` has `quote` as whole words, in any letter case. A model's quote counts only if it is there.
pub fn find_quote<'t>(text: &'t str, quote: &str) -> Option<&'t str> {
    let words: Vec<_> = quote.split_whitespace().map(regex::escape).collect();
    let pattern = regex::Regex::new(&format!(r"(?i){}", words.join(r"\s+"))).ok()?;
    let is_inside = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let stands_free = |found: &regex::Match| {
        !text[..found.start()].ends_with(is_inside) && !text[found.end()..].starts_with(is_inside)
    };
    pattern.find_iter(text).find(stands_free).map(|it| it.as_str()).filter(|it| !it.is_empty())
}

#[test]
fn a_quote_is_found_in_the_users_own_spelling() {
    assert_eq!(find_quote("Remember that We use\n pnpm.", "we use pnpm"), Some("We use\n pnpm"));
    assert_eq!(find_quote("请记住我们用pnpm", "我们用pnpm"), Some("我们用pnpm"));
    assert_eq!([find_quote("workshop", "shop"), find_quote("a, b", "")], [None; 2]);
}
