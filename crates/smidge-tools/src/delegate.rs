//! The `agents` toolset: questions for sub-agents, and what those may do.

use async_trait::async_trait;
use regex::regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smidge_protocol::{Problem, ToolCall, ToolSpec};
use smidge_settings::Settings;

use crate::pin::cut;
use crate::seen::Seen;
use crate::{Action, Effect, Guided, Registry, Ticket, Tool, ToolError, Toolset, Workbench};

pub const AGENTS_TOOLSET: &str = "agents";
pub const MAX_QUESTIONS: usize = 8;
const MAX_QUESTION_BYTES: usize = 2000;
const MAX_ANSWER_BYTES: usize = 1500;
const READING_TOOLS: [&str; 6] = ["read", "search", "list", "find", "symbol", "references"];

pub(crate) fn register(registry: &mut Registry) {
    registry.add(AGENTS_TOOLSET, Delegate);
    registry.add_toolset(AGENTS_TOOLSET, Delegate);
}

pub(crate) fn no_sub_agents() -> Problem {
    Problem::task("there is no model to run sub-agents on", "read the files yourself")
}

/// The parent's ticket, as its sub-agents have it: for reading, through the same gate.
pub struct Reader<'b> {
    ticket: &'b Ticket<'b>,
    /// What a sub-agent reads, the parent has not seen. So these are put back at the end.
    parents: (Seen, usize),
    /// A call may ask the user, who gets one question at a time.
    turn: tokio::sync::Mutex<()>,
}

impl<'b> Reader<'b> {
    fn new(ticket: &'b Ticket<'b>) -> Self {
        let parents = (ticket.seen.lock().unwrap().clone(), ticket.output_bytes());
        Self { ticket, parents, turn: tokio::sync::Mutex::default() }
    }

    /// For smidge's own steps. A model's calls go through [`Reader::call`].
    pub fn ticket(&self) -> &'b Ticket<'b> {
        self.ticket
    }

    pub fn tools(&self) -> Vec<ToolSpec> {
        let all = self.ticket.toolkit.registry.all();
        READING_TOOLS
            .iter()
            .filter_map(|name| all.iter().find(|it| it.name == *name))
            .cloned()
            .collect()
    }

    /// The call's result in about `max_bytes`, or why it has none.
    pub async fn call(&self, call: ToolCall, max_bytes: usize) -> String {
        let ticket = self.ticket;
        // A program may have put a tool of its own in the place of one of these.
        let only_reads = READING_TOOLS.contains(&call.tool.as_str())
            && (ticket.toolkit.registry.prepare(&call, &ticket.workbench()))
                .map_or(true, |action| matches!(action.effect, Effect::Read(_)));
        if !only_reads {
            let hint = format!("use {}, or answer", READING_TOOLS.join(", "));
            return ToolError::new("not allowed: a sub-agent can only read", hint).0;
        }
        let _turn = self.turn.lock().await;
        ticket.limit_output(max_bytes);
        ticket.call(ToolCall { id: format!("sub-{}", ticket.next_call_id()), ..call }).await.text
    }
}

impl Drop for Reader<'_> {
    fn drop(&mut self) {
        let (seen, output_bytes) = std::mem::take(&mut self.parents);
        *self.ticket.seen.lock().unwrap() = seen;
        self.ticket.limit_output(output_bytes);
    }
}

struct Delegate;

#[derive(Deserialize, JsonSchema)]
struct DelegateArgs {
    questions: Vec<String>,
}

impl Tool for Delegate {
    const NAME: &str = "delegate";
    const DESCRIPTION: &str = "Have read-only sub-agents answer a list of questions about the code, all at once. Each sees only its question";
    type Args = DelegateArgs;

    fn prepare<'a>(
        &'a self,
        DelegateArgs { questions }: DelegateArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let questions: Vec<_> = questions.iter().map(|it| workbench.redact(it.trim())).collect();
        if !(1..=MAX_QUESTIONS).contains(&questions.len())
            || questions.iter().any(|it| !(1..=MAX_QUESTION_BYTES).contains(&it.len()))
        {
            return Err(ToolError::new(
                "the questions are empty, too many or too long",
                format!("give 1 to {MAX_QUESTIONS}, each of at most {MAX_QUESTION_BYTES} bytes"),
            ));
        }
        Ok(Action::new(Effect::Read("".into()), async move {
            let host = workbench.ticket.toolkit.host.as_ref().ok_or_else(no_sub_agents)?;
            let (answers, usage) =
                host.investigate(&questions, &Reader::new(workbench.ticket)).await?;
            workbench.ticket.toolkit.record.lock().unwrap().usage += usage;
            if let Some(Err(problem)) =
                answers.first().filter(|_| answers.iter().all(Result::is_err))
            {
                return Err(problem.clone().into());
            }
            let share = (workbench.output_bytes() / questions.len()).min(MAX_ANSWER_BYTES);
            let part = |(question, answer): (&String, Result<String, Problem>)| {
                let answer = answer.unwrap_or_else(|it| format!("No answer: {}.", it.cause));
                let answer = cut(&workbench.redact(&answer), share, |_| String::new());
                format!("Q: {:.100}\nA: {answer}", question.lines().next().unwrap_or_default())
            };
            Ok(questions.iter().zip(answers).map(part).collect::<Vec<_>>().join("\n\n"))
        }))
    }
}

#[async_trait]
impl Toolset for Delegate {
    fn is_named_in(&self, request: &str, _: &Settings) -> bool {
        names_sub_agents(request)
    }

    async fn guide(&self, ticket: &Ticket<'_>) -> Guided {
        let sentences = regex!(r"(?m)\pL.*?([.!?:](\s|$)|[。？]|$)")
            .find_iter(ticket.request())
            .map(|it| it.as_str().trim());
        let questions: Vec<_> =
            sentences.filter(|it| it.ends_with(['?', '？']) && !names_sub_agents(it)).collect();
        if questions.is_empty() {
            return Ok(None);
        }
        ticket.try_call(Self::NAME, json!({ "questions": questions })).await.map(Some)
    }
}

fn names_sub_agents(text: &str) -> bool {
    text.to_lowercase().replace('-', "").contains("subagent")
}
