use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::{Value, json};
use smidge_agent::{Model, Models};
use smidge_chat::{Chat, Download, Setup, Wiring};
use smidge_model::Mock;
use smidge_protocol::view::{Asking, Body, Item, Status};
use smidge_protocol::{Answer, Command, Events, Problem, Role};
use smidge_session::{Session, Store};
use smidge_settings::{Home, Settings, Sources};
use smidge_tools::{Approver, Toolkit, open_workspace};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const FREE: &str = "permissions = 'workspace'";

pub(crate) struct Scene {
    pub chat: Chat,
    pub model: Arc<Mock>,
    pub root: PathBuf,
    pub sessions: Store,
    home: Home,
    _folder: tempfile::TempDir,
}

/// Every model is the mock, but `broken` does not open and `large` has to be downloaded.
struct Mocked {
    root: PathBuf,
    home: Home,
    settings: Settings,
    model: Arc<Mock>,
}

#[async_trait(?Send)]
impl Wiring for Mocked {
    async fn open(
        &mut self,
        events: Events,
        person: Arc<dyn Approver>,
    ) -> Result<Toolkit, Problem> {
        let toolkit = Toolkit::new(&self.root, &self.home, self.settings.clone())?;
        Ok(toolkit
            .with_registry(smidge_toolsets::registry())
            .with_events(events)
            .with_approver(person))
    }

    fn models_for(&mut self, settings: &Settings) -> Models {
        let opened = match settings.model.as_deref() {
            Some("broken") => Err(Problem::model("it is broken", "choose another")),
            _ => Ok(self.model.clone() as Arc<dyn Model>),
        };
        Models::default().with(Role::Main, async { opened })
    }

    fn download(&self, model: &str) -> Option<Download> {
        (model == "large").then(|| Download { name: model.into(), gigabytes: Some(2.5) })
    }
}

impl Scene {
    pub(crate) async fn new(settings: &str, replies: impl IntoIterator<Item = Value>) -> Self {
        let scene = Self::starting(settings, true, replies);
        scene.idle().await;
        scene
    }

    pub(crate) fn starting(
        settings: &str,
        keeps_sessions: bool,
        replies: impl IntoIterator<Item = Value>,
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (root, home) = (folder.path().join("project"), Home::at(folder.path().join("home")));
        [&root, &home.config].into_iter().for_each(|it| fs::create_dir_all(it).unwrap());
        fs::write(home.settings_file(), settings).unwrap();
        fs::write(root.join("a.txt"), "one\n").unwrap();
        let (model, sessions) =
            (Arc::new(Mock::new(replies).unwrap()), Store::new(folder.path().join("sessions")));
        let chat = start(&root, &home, &model, keeps_sessions, None);
        Self { chat, model, root, sessions, home, _folder: folder }
    }

    /// Ends smidge, and goes on with the conversation in a new one.
    pub(crate) async fn restart(&mut self) {
        self.chat.close().await;
        let resumed = self.sessions.open(&self.chat.id());
        assert_eq!(resumed.is_ok(), !self.chat.status().conversation.is_empty(), "{resumed:?}");
        self.chat = start(&self.root, &self.home, &self.model, true, resumed.ok());
        self.idle().await;
    }

    pub(crate) fn unsent(&self) -> Vec<String> {
        self.chat
            .take_unsent()
            .into_iter()
            .map(|it| [vec![it.text], it.files].concat().join(" + "))
            .collect()
    }

    pub(crate) fn item(&self, line: &str) -> u64 {
        self.items()[self.lines().iter().rposition(|it| it == line).unwrap()].id
    }

    pub(crate) fn git(&self, line: &str) -> String {
        let ran =
            std::process::Command::new("sh").args(["-ec", line]).current_dir(&self.root).output();
        String::from_utf8(ran.unwrap().stdout).unwrap()
    }

    pub(crate) fn make_repository(&self) {
        self.git("git init; git config user.name T; git config user.email t@example.com");
        self.git("git config commit.gpgsign false; git add .; git commit -m One");
    }

    pub(crate) fn submit(&self, text: &str) {
        self.chat.send(Command::Submit { text: text.into(), files: Vec::new(), queue: false });
    }

    pub(crate) async fn say(&self, text: &str) {
        self.submit(text);
        self.idle().await;
    }

    pub(crate) async fn command(&self, command: Command) {
        self.chat.send(command);
        self.idle().await;
    }

    pub(crate) async fn idle(&self) {
        let idle = tokio::time::timeout(PATIENCE, self.chat.idle()).await;
        assert!(idle.is_ok(), "{:#?} {:?}", self.lines(), self.chat.status());
    }

    pub(crate) async fn until<T>(&self, found: impl Fn(Status) -> Option<T>) -> T {
        let mut follower = self.chat.follow();
        loop {
            let update = tokio::time::timeout(PATIENCE, follower.next()).await;
            let update = update.unwrap_or_else(|_| panic!("{:#?}", self.lines())).unwrap();
            if let Some(found) = found(update.status) {
                return found;
            }
        }
    }

    pub(crate) async fn question(&self) -> Asking {
        self.until(|status| status.asking).await
    }

    pub(crate) async fn answer(&self, answer: Answer) {
        self.chat.send(Command::Answer { id: self.question().await.id, answer });
    }

    pub(crate) fn items(&self) -> Vec<Arc<Item>> {
        self.chat.follow().now().items
    }

    /// Each item in a line.
    pub(crate) fn lines(&self) -> Vec<String> {
        let line = |item: Arc<Item>| match &item.body {
            Body::User { text, .. } => format!("> {text}"),
            Body::Reply { text } => format!("reply {text}"),
            Body::Thinking { text } => format!("thinking {text}"),
            Body::Call(call) => format!("{} {} {:?}", call.tool, call.subject, call.ok),
            Body::Note { text, .. } => format!("note {text}"),
            Body::Report { text } => format!("report {text}"),
            Body::Diff { patch, .. } => format!("diff {patch}"),
            Body::Search(search) => format!("search {search}"),
            Body::Result { says, .. } => format!("result {says}"),
            other => format!("{other:?}"),
        };
        self.items().into_iter().map(line).collect()
    }

    #[track_caller]
    pub(crate) fn shows(&self, text: &str) {
        assert!(self.lines().iter().any(|line| line.contains(text)), "{:#?}", self.lines());
    }

    /// The messages of the model's latest request.
    pub(crate) fn prompt(&self) -> String {
        json!(self.model.requests().last().unwrap().messages).to_string()
    }

    pub(crate) fn write(&self, path: &str, text: &str) {
        fs::write(self.root.join(path), text).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|_| "(missing)".into())
    }
}

fn start(
    root: &Path,
    home: &Home,
    model: &Arc<Mock>,
    keeps_sessions: bool,
    resumed: Option<Session>,
) -> Chat {
    let settings = Settings::load(home, root, Sources::default()).unwrap();
    Chat::start(Setup {
        workspace: open_workspace(root, home).unwrap(),
        home: home.clone(),
        settings: settings.clone(),
        sessions: Store::new(root.with_file_name("sessions")),
        resumed,
        keeps_sessions,
        plans_first: false,
        shows_decisions: false,
        offers: Box::new(Vec::new),
        suites: vec![("golden".into(), "Everyday tasks".into())],
        wiring: Box::new(Mocked {
            root: root.into(),
            home: home.clone(),
            settings,
            model: model.clone(),
        }),
    })
}

pub(crate) fn call(tool: &str, args: Value) -> Value {
    json!({ "calls": [{ "tool": tool, "args": args }] })
}

pub(crate) fn write(path: &str, content: &str) -> Value {
    call("write", json!({ "path": path, "content": content }))
}

pub(crate) fn never() -> Value {
    json!({ "text": "late", "delay_ms": 600_000 })
}
