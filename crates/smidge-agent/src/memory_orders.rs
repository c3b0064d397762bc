//! Requests about what is kept between conversations.

use serde_json::json;
use smidge_protocol::view::Step;
use smidge_protocol::{Mode, Problem, ToolCall};
use smidge_tools::{
    Entry, Kind, MAX_QUESTIONS, MemoryOrder, Scope, ToolOutput, checklist, listing,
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
        if self.request().trim().trim_end_matches('.').eq_ignore_ascii_case(PLAN_GOALS) {
            let output = self.plan_goals().await?;
            return self.reply(output.into()).map(Some);
        }
        let call = async |tool, args| self.ticket.call_own(ToolCall::new(tool, args)).await;
        let output = match self.ticket.memory_order().await? {
            Some(MemoryOrder::List) => self.list_memories(),
            Some(_) if self.task.plan => {
                let text =
                    "No memory changes while smidge only plans. Say it again without a plan.";
                ToolOutput { ok: false, text: text.into() }
            }
            Some(MemoryOrder::Remember(Entry { scope, kind, text, .. })) => {
                call(
                    "remember",
                    json!({ "text": text, "kind": kind, "everywhere": scope == Scope::User }),
                )
                .await
            }
            // Words that no memory has may be about the work at hand, but a small model would only claim to have forgotten.
            Some(MemoryOrder::Forget(words))
                if mode == Mode::Guided || self.ticket.toolkit().memory().named(&words).is_ok() =>
            {
                call("forget", json!({ "text": words })).await
            }
            Some(MemoryOrder::SaveSkill(name)) if mode == Mode::Guided => {
                self.save_last_request(&name).await
            }
            _ => return Ok(None),
        };
        self.reply(output.into()).map(Some)
    }

    async fn plan_goals(&mut self) -> Result<ToolOutput, Problem> {
        let mut goals = Vec::<Entry>::new();
        for goal in
            self.ticket.toolkit().memory().entries().into_iter().filter(|it| it.kind == Kind::Goal)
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
        let mut steps = self.ticket.todo();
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
        let list = self.ticket.set_todo(steps);
        self.pin(list, &held)?;

        let plan = checklist(&self.ticket.todo());
        goals.retain(|goal| !goal.is_done);
        if goals.is_empty() {
            return Ok(ToolOutput { ok: true, text: format!("{plan}\n\nEvery goal is reached.") });
        }
        let question = |goal: &Entry| {
            PROMPTS.fill("research_goal", &[("goal", &format!("{:.400}", goal.text))])
        };
        let questions: Vec<_> = goals.iter().take(MAX_QUESTIONS).map(question).collect();
        let mut found = self
            .ticket
            .call_own(ToolCall::new("delegate", json!({ "questions": questions })))
            .await;
        if goals.len() > MAX_QUESTIONS {
            let open = goals.len();
            found.text += &format!("\n\nThese are the first {MAX_QUESTIONS} of {open} open goals.");
        }
        Ok(ToolOutput { text: format!("{plan}\n\n{}", found.text), ..found })
    }

    fn list_memories(&self) -> ToolOutput {
        let entries = self.ticket.toolkit().memory().entries();
        let lines = entries.iter().map(Entry::to_string);
        let text = match entries.len() {
            0 => "Nothing is remembered yet.".into(),
            all => listing(lines, all, self.ticket.output_bytes(), "/memory shows them all"),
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
        self.ticket.call_own(ToolCall::new("save_skill", args)).await
    }
}
