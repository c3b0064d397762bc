//! Requests about what is kept between conversations, which rules can carry out.

use regex::regex;
use serde_json::json;
use smidge_protocol::view::Step;
use smidge_protocol::{Mode, Problem, ToolCall};
use smidge_tools::{
    Entry, Intent, Kind, MAX_QUESTIONS, MemoryOrder, ToolOutput, checklist, listing, mentions,
};

use crate::PROMPTS;
use crate::conversation::last_exchange;
use crate::run::{Ending, Run};

/// The request that merges the saved goals into the to-do list, and researches the open ones.
pub const PLAN_GOALS: &str = "Plan my goals";

impl Run<'_> {
    /// `None` if the request is about anything else.
    pub(crate) async fn follow_memory_order(
        &mut self,
        mode: Mode,
    ) -> Result<Option<Ending>, Problem> {
        if self.task.test.is_some() {
            return Ok(None);
        }
        let (request, intent) = (self.request(), self.workbench.intent());
        let request = request.trim();
        // In "remember that x is nullable and fix the parser", the first part is only a reminder.
        let order = MemoryOrder::in_request(request)
            .filter(|order| order.is_marked || !intent.wants_change())
            .filter(|order| {
                order.further.is_empty() || !intent.wants_change() && intent != Intent::Question
            })
            .map(|order| order.call())
            .or_else(|| self.forgetting(request, mode));
        let output = if request.trim_end_matches('.').eq_ignore_ascii_case(PLAN_GOALS) {
            self.plan_goals().await?
        } else if order.is_some() && self.task.plan {
            let text = "No memory changes while smidge only plans. Say it again without a plan.";
            ToolOutput { ok: false, text: text.into() }
        } else if let Some(order) = order {
            self.workbench.call_own(order).await
        } else if asks_what_is_remembered(request) {
            self.list_memories()
        } else if mode == Mode::Guided
            && let Some(name) = skill_to_save(request)
        {
            self.save_last_request(name).await
        } else {
            return Ok(None);
        };
        self.reply(output.into()).map(Some)
    }

    async fn plan_goals(&mut self) -> Result<ToolOutput, Problem> {
        let mut goals = Vec::<Entry>::new();
        for goal in self
            .workbench
            .toolkit()
            .memory()
            .entries()
            .into_iter()
            .filter(|it| it.kind == Kind::Goal)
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
        let mut steps = self.workbench.todo();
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
        let list = self.workbench.set_todo(steps);
        self.pin(list, &held)?;

        let plan = checklist(&self.workbench.todo());
        goals.retain(|goal| !goal.is_done);
        if goals.is_empty() {
            return Ok(ToolOutput { ok: true, text: format!("{plan}\n\nEvery goal is reached.") });
        }
        let question = |goal: &Entry| {
            PROMPTS.fill("research_goal", &[("goal", &format!("{:.400}", goal.text))])
        };
        let questions: Vec<_> = goals.iter().take(MAX_QUESTIONS).map(question).collect();
        let mut found = self
            .workbench
            .call_own(ToolCall::new("delegate", json!({ "questions": questions })))
            .await;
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
        let is_meant = self.workbench.toolkit().memory().named(words).is_ok()
            || (mode == Mode::Guided && !self.workbench.intent().wants_change());
        is_meant.then(|| ToolCall::new("forget", json!({ "text": words })))
    }

    fn list_memories(&self) -> ToolOutput {
        let entries = self.workbench.toolkit().memory().entries();
        let lines = entries.iter().map(Entry::to_string);
        let text = match entries.len() {
            0 => "Nothing is remembered yet.".into(),
            all => listing(lines, all, self.workbench.output_bytes(), "/memory shows them all"),
        };
        ToolOutput { ok: true, text }
    }

    /// A small model cannot sum up a procedure, so the skill is the last request with what was done for it.
    async fn save_last_request(&self, name: &str) -> ToolOutput {
        let Some((request, reply)) = last_exchange(self.conversation.messages()) else {
            let text = "There is no earlier request in this conversation to make a skill of.";
            return ToolOutput { ok: false, text: text.into() };
        };
        let request = request.lines().next().unwrap_or_default();
        let text = PROMPTS.fill("recorded_skill", &[("request", request), ("reply", reply)]);
        let args = json!({ "name": name, "description": format!("{request:.200}"), "text": text });
        self.workbench.call_own(ToolCall::new("save_skill", args)).await
    }
}

fn asks_what_is_remembered(request: &str) -> bool {
    mentions(request, &["remember"])
        && regex!(r"(?i)^what do you remember( about (me|this project))?\??$").is_match(request)
}

/// The name in "save that as a skill called NAME".
fn skill_to_save(request: &str) -> Option<&str> {
    let order = regex!(
        r"(?i)^(?:please\s+)?save\s+(?:that|this|it)\s+as\s+(?:a|the)\s+skill,?(?:\s+(?:called|named))?\s+\W?([\w-]+)\W*$"
    );
    Some(order.captures(request)?.get(1)?.as_str())
}
