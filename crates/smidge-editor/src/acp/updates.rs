//! Turns a conversation's view into `session/update`s.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use agent_client_protocol::v1::schema::{
    self as acp, SessionUpdate, ToolCallContent, ToolCallStatus, ToolKind,
};
use smidge_chat::markdown;
use smidge_protocol::view::{Asking, Body, Call, FileChange, Item, Status, Step};

/// Shorter waits are not shown, and longer ones are brought up to date this often.
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// Remembers what the editor has been told.
pub(super) struct Teller {
    folder: PathBuf,
    /// The items that may still change, and how much of each one's text has been sent.
    open: HashMap<u64, usize>,
    /// The call that runs, which a question is about.
    running: Option<u64>,
    /// The item of the latest text, until something else comes between.
    last_text: Option<u64>,
    last_question: u64,
    /// The calls that stand for a question and for a wait, until those end.
    question: Option<String>,
    wait: Option<String>,
    waits: u64,
    progress_told: Instant,
    context_told: usize,
}

impl Teller {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self {
            folder,
            open: HashMap::new(),
            running: None,
            last_text: None,
            last_question: 0,
            question: None,
            wait: None,
            waits: 0,
            progress_told: Instant::now(),
            context_told: 0,
        }
    }

    pub(super) fn begin_prompt(&mut self) {
        (self.last_text, self.progress_told) = (None, Instant::now());
    }

    pub(super) fn tell(&mut self, item: &Item) -> Option<SessionUpdate> {
        let sent = self.open.remove(&item.id);
        let length = match &item.body {
            Body::Reply { text } | Body::Thinking { text } => text.len(),
            _ => 0,
        };
        self.open.extend((!item.settled).then_some((item.id, length)));
        let rest = |text: &str| text[sent.unwrap_or(0)..].to_owned();
        let text = match &item.body {
            Body::Reply { text } => rest(text),
            Body::Report { text } => text.clone(),
            Body::Note { text, .. } => markdown(text),
            Body::Image { path } => format!("![](<file://{}>)", self.folder.join(path).display()),
            Body::Result { says, figures, .. } => format!("{says}\n\n*{figures}*").trim().into(),
            Body::User { text, .. } => {
                self.last_text = None;
                return chunk(item, text.clone()).map(SessionUpdate::UserMessageChunk);
            }
            Body::Thinking { text } => {
                return chunk(item, rest(text)).map(SessionUpdate::AgentThoughtChunk);
            }
            // An editor can take nothing back, but the note on the retry stands between the two.
            Body::Gone => return None,
            Body::Plan { steps } => return Some(SessionUpdate::Plan(plan(steps))),
            Body::Call(_) | Body::Search(_) | Body::Diff { .. } => {
                let call = self.call(item)?;
                return Some(self.announce(call, sent.is_none()));
            }
        };
        // An editor joins the chunks that follow one another.
        let is_new_text =
            !text.is_empty() && self.last_text.replace(item.id).is_some_and(|last| last != item.id);
        chunk(item, if is_new_text { format!("\n\n{text}") } else { text })
            .map(SessionUpdate::AgentMessageChunk)
    }

    /// `allowed` is the latest question that got a yes.
    pub(super) fn tell_status(
        &mut self,
        status: &Status,
        allowed: u64,
        is_over: bool,
    ) -> Vec<SessionUpdate> {
        let mut updates = Vec::new();
        let is_due = self.progress_told.elapsed() >= PROGRESS_EVERY;
        if status.asking.as_ref().is_none_or(|asking| asking.id != self.last_question) {
            updates.extend(self.question.take().map(|id| ended(id, allowed == self.last_question)));
        }
        match status.doing.as_ref().filter(|doing| doing.activity.is_some() && !is_over) {
            None => updates.extend(self.wait.take().map(|id| ended(id, true))),
            Some(doing) if is_due => {
                let is_new = self.wait.is_none();
                self.waits += u64::from(is_new);
                let id = self.wait.insert(format!("wait-{}", self.waits)).clone();
                let call = acp::ToolCall::new(id, &doing.text).status(ToolCallStatus::InProgress);
                updates.push(self.announce(call, is_new));
            }
            Some(_) => {}
        }
        let (used, window) = (status.figures.context_used, status.figures.window);
        if (is_due || is_over)
            && window > 0
            && std::mem::replace(&mut self.context_told, used) != used
        {
            updates.push(SessionUpdate::UsageUpdate(acp::UsageUpdate::new(
                used as u64,
                window as u64,
            )));
        }
        if is_due {
            self.progress_told = Instant::now();
        }
        updates
    }

    /// The call that a new question is about, and its announcement if the editor does not know it.
    pub(super) fn put(
        &mut self,
        asking: &Asking,
    ) -> Option<(Option<SessionUpdate>, acp::ToolCallUpdate)> {
        let Asking { id, question, files, .. } = asking;
        if std::mem::replace(&mut self.last_question, *id) == *id {
            return None;
        }
        let content = self.diffs_or(files, &question.detail);
        if let Some(running) = self.running {
            let fields = acp::ToolCallUpdateFields::new().title(&question.title).content(content);
            return Some((None, acp::ToolCallUpdate::new(running.to_string(), fields)));
        }
        let call = acp::ToolCall::new(
            self.question.insert(format!("question-{id}")).clone(),
            &question.title,
        );
        let call = call
            .kind(if files.is_empty() { ToolKind::Other } else { ToolKind::Edit })
            .content(content);
        Some((Some(self.announce(call.clone(), true)), call.into()))
    }

    fn announce(&mut self, call: acp::ToolCall, is_new: bool) -> SessionUpdate {
        self.last_text.take_if(|_| is_new);
        if is_new {
            SessionUpdate::ToolCall(call)
        } else {
            SessionUpdate::ToolCallUpdate(call.into())
        }
    }

    fn call(&mut self, item: &Item) -> Option<acp::ToolCall> {
        let status =
            if item.settled { ToolCallStatus::Completed } else { ToolCallStatus::InProgress };
        let titled = |title: String| acp::ToolCall::new(item.id.to_string(), title).status(status);
        Some(match &item.body {
            Body::Call(Call { tool, subject, args, ok, output, patch, files }) => {
                self.running = ok.is_none().then_some(item.id);
                let path = args["path"]
                    .as_str()
                    .map(|path| acp::ToolCallLocation::new(self.folder.join(path)));
                titled(format!("{tool} {subject}").trim_end().into())
                    .status(if *ok == Some(false) { ToolCallStatus::Failed } else { status })
                    .kind(kind(tool))
                    .raw_input(args.clone())
                    .locations(path.into_iter().collect())
                    .content(self.diffs_or(files, if patch.is_empty() { output } else { patch }))
            }
            Body::Search(search) => {
                let suspects: Vec<_> = search.suspects.iter().map(ToString::to_string).collect();
                titled(format!("guided search: {search}"))
                    .kind(ToolKind::Think)
                    .content(self.diffs_or(&[], &suspects.join("\n")))
            }
            Body::Diff { patch, files } => {
                titled("changes".into()).kind(ToolKind::Edit).content(self.diffs_or(files, patch))
            }
            _ => return None,
        })
    }

    fn diffs_or(&self, files: &[FileChange], text: &str) -> Vec<ToolCallContent> {
        if files.is_empty() && !text.trim().is_empty() {
            return vec![fenced(text).into()];
        }
        let diff = |FileChange { path, before, after }: &FileChange| {
            acp::Diff::new(self.folder.join(path), after.clone().unwrap_or_default())
                .old_text(before.clone())
                .into()
        };
        files.iter().map(diff).collect()
    }
}

fn chunk(item: &Item, text: String) -> Option<acp::ContentChunk> {
    let id = acp::MessageId::new(item.id.to_string());
    (!text.is_empty()).then(|| acp::ContentChunk::new(text.into()).message_id(id))
}

fn ended(id: String, is_ok: bool) -> SessionUpdate {
    let status = if is_ok { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
    let fields = acp::ToolCallUpdateFields::new().status(status);
    SessionUpdate::ToolCallUpdate(acp::ToolCallUpdate::new(id, fields))
}

fn plan(steps: &[Step]) -> acp::Plan {
    let entry = |Step { text, done }: &Step| {
        let status =
            if *done { acp::PlanEntryStatus::Completed } else { acp::PlanEntryStatus::Pending };
        acp::PlanEntry::new(text, acp::PlanEntryPriority::Medium, status)
    };
    acp::Plan::new(steps.iter().map(entry).collect())
}

fn kind(tool: &str) -> ToolKind {
    match tool {
        "read" | "outline" => ToolKind::Read,
        "write" | "edit" | "replace" => ToolKind::Edit,
        "search" | "list" | "find" => ToolKind::Search,
        _ if tool.starts_with("shell") => ToolKind::Execute,
        _ => ToolKind::Other,
    }
}

/// Editors draw a call's text as Markdown, and no fence in `text` may end this one.
fn fenced(text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}
