use std::collections::VecDeque;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use smidge_agent::{Agent, Event, Events, Model, Outcome, Task, ToolCall, Toolkit};
use smidge_model::Mock;
use smidge_protocol::{Answer, Message, Question};
use smidge_settings::{Home, Settings, Sources};
use smidge_tools::{Approver, ToolOutput};

pub(crate) const BUGGY: &str = "def double(x):\n    return x + 2\n";
pub(crate) const FIXED: &str = "def double(x):\n    return x * 2\n";
pub(crate) const TESTS: &str = "import unittest\nfrom calc import double\n\nclass T(unittest.TestCase):\n    def test_two(self):\n        self.assertEqual(double(2), 4)\n\n    def test_five(self):\n        self.assertEqual(double(5), 10)\n";
pub(crate) const UNITTEST: &str = "python3 -m unittest";

pub(crate) struct Scene {
    pub root: PathBuf,
    pub events: Arc<Mutex<Vec<Event>>>,
    home: Home,
    _folder: tempfile::TempDir,
}

impl Scene {
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scene = Self {
            root: folder.path().join("project"),
            events: Arc::default(),
            home: Home::at(folder.path().join("home")),
            _folder: folder,
        };
        [&scene.root, &scene.home.config]
            .into_iter()
            .for_each(|folder| fs::create_dir(folder).unwrap());
        files.iter().for_each(|(path, text)| scene.write(path, text));
        scene
    }

    pub(crate) fn with_bug() -> Self {
        Self::new(&[("calc.py", BUGGY), ("test_calc.py", TESTS)])
    }

    pub(crate) fn settings(self, toml: &str) -> Self {
        fs::write(self.home.settings_file(), toml).unwrap();
        self
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        fs::create_dir_all(self.root.join(path).parent().unwrap()).unwrap();
        fs::write(self.root.join(path), text).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|_| "(missing)".into())
    }

    /// A file that a command left in its `XDG_CACHE_HOME`, where it outlives a private view.
    pub(crate) fn read_cached(&self, name: &str) -> String {
        let mut folders = vec![self.home.cache.clone()];
        while let Some(folder) = folders.pop() {
            if let Ok(text) = fs::read_to_string(folder.join(name)) {
                return text;
            }
            folders.extend(fs::read_dir(folder).into_iter().flatten().map(|it| it.unwrap().path()));
        }
        "(missing)".into()
    }

    pub(crate) fn toolkit(&self) -> Toolkit {
        let settings = Settings::load(&self.home, &self.root, Sources::default()).unwrap();
        let events = Arc::clone(&self.events);
        Toolkit::new(&self.root, &self.home, settings)
            .unwrap()
            .with_events(Events::new(move |event| events.lock().unwrap().push(event)))
    }

    pub(crate) async fn run(
        &self,
        task: Task,
        replies: impl IntoIterator<Item = Value>,
    ) -> (Outcome, Arc<Mock>) {
        let model = mock(replies);
        (self.agent(&model).run(task).await, model)
    }

    pub(crate) fn agent(&self, model: &Arc<Mock>) -> Agent {
        Agent::new(self.toolkit(), model.clone() as Arc<dyn Model>)
    }

    pub(crate) fn notices(&self) -> Vec<String> {
        let text = |event: &Event| match event {
            Event::Notice { text } => Some(text.clone()),
            _ => None,
        };
        self.events.lock().unwrap().iter().filter_map(text).collect()
    }

    pub(crate) async fn call(&self, tool: &str, args: Value) -> ToolOutput {
        call_once(&self.toolkit(), tool, args).await
    }
}

pub(crate) async fn call_once(toolkit: &Toolkit, tool: &str, args: Value) -> ToolOutput {
    toolkit.begin("test", "").await.unwrap().call(tool_call(tool, args)).await
}

pub(crate) fn tool_call(tool: &str, args: Value) -> ToolCall {
    ToolCall { id: "1".into(), tool: tool.into(), args }
}

pub(crate) fn mock(replies: impl IntoIterator<Item = Value>) -> Arc<Mock> {
    Arc::new(Mock::new(replies).unwrap())
}

pub(crate) fn fix_task() -> Task {
    Task::new("Fix the failing test").with_test(UNITTEST)
}

pub(crate) fn call(tool: &str, args: Value) -> Value {
    json!({ "calls": [{ "tool": tool, "args": args }] })
}

/// The mock's answer to a side question.
pub(crate) fn side(question: &str, answer: &str) -> Value {
    json!({ "side": { question: answer } })
}

pub(crate) fn write(path: &str, content: &str) -> Value {
    call("write", json!({ "path": path, "content": content }))
}

pub(crate) fn code(text: &str) -> Value {
    json!(format!("```python\n{text}```"))
}

/// The final message of the model's request number `index`.
pub(crate) fn last_message(model: &Mock, index: usize) -> String {
    match model.requests()[index].messages.last().unwrap() {
        Message::User { text } | Message::Tool { output: text, .. } => text.clone(),
        other => panic!("{other:?}"),
    }
}

/// Gives its answers in turn, and then stays silent.
#[derive(Default)]
pub(crate) struct Person {
    answers: Mutex<VecDeque<Answer>>,
    pub asked: Mutex<Vec<Question>>,
}

impl Person {
    pub(crate) fn answering(answers: impl IntoIterator<Item = Answer>) -> Arc<Self> {
        Arc::new(Self { answers: Mutex::new(answers.into_iter().collect()), ..Self::default() })
    }
}

#[async_trait::async_trait]
impl Approver for Person {
    async fn ask(&self, question: Question) -> Answer {
        self.asked.lock().unwrap().push(question);
        let answer = self.answers.lock().unwrap().pop_front();
        match answer {
            Some(answer) => answer,
            None => std::future::pending().await,
        }
    }
}

/// All that the model was sent in its request number `index`.
pub(crate) fn prompt(model: &Mock, index: usize) -> String {
    let text = |message: &Message| match message {
        Message::System { text } | Message::User { text } => text.clone(),
        Message::Tool { output, .. } => output.clone(),
        Message::Assistant(reply) => reply.text.clone(),
    };
    model.requests()[index].messages.iter().map(text).collect::<Vec<_>>().join("\n")
}

/// What request number `index` has beyond the one before, which it must begin with.
pub(crate) fn appended(model: &Mock, index: usize) -> String {
    prompt(model, index).strip_prefix(&prompt(model, index - 1)).unwrap().to_owned()
}
