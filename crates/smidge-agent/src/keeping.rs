//! Requests about what is kept between conversations, which rules can carry out.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;
use smidge_guided::Intent;
use smidge_protocol::view::Step;
use smidge_protocol::{Message, Mode, Problem, Stop, ToolCall};
use smidge_tools::{Entry, Kind, MAX_QUESTIONS, MemoryOrder, ToolOutput, checklist, listing};

use crate::PROMPTS;
use crate::conversation::NOTE;
use crate::run::{Ending, Run};

/// The request that merges the saved goals into the to-do list, and researches the open ones.
pub const PLAN_GOALS: &str = "Plan my goals";

static WHAT_IS_REMEMBERED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^what do you remember( about (me|this project))?\??$")
        .expect("a valid pattern")
});
static SAVE_SKILL: LazyLock<Regex> = LazyLock::new(|| {
    let order = r"(?i)^(?:please\s+)?save\s+(?:that|this|it)\s+as\s+(?:a|the)\s+skill,?(?:\s+(?:called|named))?\s+\W?([\w-]+)\W*$";
    Regex::new(order).expect("a valid pattern")
});

impl Run<'_> {
    /// `None` if the request is about anything else.
    pub(crate) async fn follow_keeping_order(
        &mut self,
        mode: Mode,
    ) -> Result<Option<Ending>, Problem> {
        if self.task.test.is_some() {
            return Ok(None);
        }
        let request = self.request.trim();
        // In "remember that x is nullable and fix the parser", the first part is only a reminder.
        let order = MemoryOrder::in_request(request)
            .filter(|order| order.is_marked || self.intent != Some(Intent::Change))
            .filter(|order| Intent::by_rules(&order.further).is_none())
            .map(|order| order.call())
            .or_else(|| self.forgetting(request, mode));
        let output = if request.trim_end_matches('.').eq_ignore_ascii_case(PLAN_GOALS) {
            self.plan_goals().await?
        } else if order.is_some() && self.task.plan {
            let text = "No memory changes while smidge only plans. Say it again without a plan.";
            ToolOutput { ok: false, text: text.into() }
        } else if let Some(order) = order {
            self.call(order).await
        } else if WHAT_IS_REMEMBERED.is_match(request) {
            self.list_memories()
        } else if let Some(order) = SAVE_SKILL.captures(request).filter(|_| mode == Mode::Guided) {
            self.save_last_request(&order[1]).await
        } else {
            return Ok(None);
        };
        // Like small talk, none of this is for a test to check.
        self.intent = Some(Intent::Chat);
        self.record_reply(&output.text)?;
        Ok(Some(Ending {
            stop: if output.ok { Stop::Done } else { Stop::GaveUp },
            summary: output.text,
        }))
    }

    async fn plan_goals(&mut self) -> Result<ToolOutput, Problem> {
        let mut goals = Vec::<Entry>::new();
        for goal in
            self.bench.toolkit().memory().entries().into_iter().filter(|it| it.kind == Kind::Goal)
        {
            match goals.iter_mut().find(|known| known.says(&goal.text)) {
                Some(known) => known.is_done |= goal.is_done,
                None => goals.push(goal),
            }
        }
        if goals.is_empty() {
            let text = "No goals are saved. To add one, say: Remember the goal: ...";
            return Ok(ToolOutput { ok: false, text: text.into() });
        }
        let held = self.pins();
        self.resume_todo(&held);
        let mut steps = self.bench.todo();
        // A long goal's step is cut short.
        steps.retain(|step| {
            let is_goal = |goal: &Entry| {
                goal.says(&step.text)
                    || (step.text.len() > 100 && goal.text.starts_with(&step.text))
            };
            !step.done && !goals.iter().any(is_goal)
        });
        goals.sort_by_key(|goal| goal.is_done);
        steps.extend(goals.iter().map(|goal| Step { text: goal.text.clone(), done: goal.is_done }));
        let list = self.bench.set_todo(steps);
        self.pin(list, &held)?;

        let plan = checklist(&self.bench.todo());
        goals.retain(|goal| !goal.is_done);
        if goals.is_empty() {
            return Ok(ToolOutput { ok: true, text: format!("{plan}\n\nEvery goal is reached.") });
        }
        let question = |goal: &Entry| {
            PROMPTS.fill("research_goal", &[("goal", &format!("{:.400}", goal.text))])
        };
        let questions: Vec<_> = goals.iter().take(MAX_QUESTIONS).map(question).collect();
        let mut found =
            self.call(ToolCall::new("delegate", json!({ "questions": questions }))).await;
        if goals.len() > MAX_QUESTIONS {
            let open = goals.len();
            found.text += &format!("\n\nThese are the first {MAX_QUESTIONS} of {open} open goals.");
        }
        Ok(ToolOutput { text: format!("{plan}\n\n{}", found.text), ..found })
    }

    /// Words that no memory has may be about the work at hand. In guided mode they are not, unless
    /// they ask for a change, and a small model would only claim to have forgotten.
    fn forgetting(&self, request: &str, mode: Mode) -> Option<ToolCall> {
        let words = MemoryOrder::words_to_forget(request)?;
        let is_meant = self.bench.toolkit().memory().named(words).is_ok()
            || (mode == Mode::Guided && self.intent != Some(Intent::Change));
        is_meant.then(|| ToolCall::new("forget", json!({ "text": words })))
    }

    fn list_memories(&self) -> ToolOutput {
        let entries = self.bench.toolkit().memory().entries();
        let lines = entries.iter().map(Entry::to_string);
        let text = match entries.len() {
            0 => "Nothing is remembered yet.".into(),
            all => listing(lines, all, self.bench.output_bytes(), "/memory shows them all"),
        };
        ToolOutput { ok: true, text }
    }

    /// A small model cannot sum up a procedure, so the skill is the last request with what was done for it.
    async fn save_last_request(&self, name: &str) -> ToolOutput {
        let mut earlier = self.conversation.messages().iter().rev();
        let reply = earlier.find_map(|message| match message {
            Message::Assistant(reply) => Some(&reply.text),
            _ => None,
        });
        let request = earlier.find_map(|message| match message {
            Message::User { text } if !text.starts_with(NOTE) => text.lines().next(),
            _ => None,
        });
        let Some((request, reply)) = request.zip(reply) else {
            let text = "There is no earlier request in this conversation to make a skill of.";
            return ToolOutput { ok: false, text: text.into() };
        };
        let text = PROMPTS.fill("recorded_skill", &[("request", request), ("reply", reply)]);
        let args = json!({ "name": name, "description": format!("{request:.200}"), "text": text });
        self.call(ToolCall::new("save_skill", args)).await
    }

    async fn call(&self, call: ToolCall) -> ToolOutput {
        self.bench.call(ToolCall { id: self.bench.next_call_id(), ..call }).await
    }
}
