//! The `plan` toolset: a to-do list.

use regex::regex;
use schemars::JsonSchema;
use serde::Deserialize;
use smidge_protocol::view::Step;
use smidge_protocol::{Event, one_line};
use smidge_settings::Settings;

use crate::{Action, Effect, Pin, Registry, Ticket, Tool, ToolError, Toolset, Workbench};

pub const PLAN_TOOLSET: &str = "plan";
pub const TODO_TOOL: &str = "todo";
pub const TODO_TITLE: &str = "To-do list";
const MAX_STEPS: usize = 20;
const MAX_STEP_CHARACTERS: usize = 120;

pub(crate) fn register(registry: &mut Registry) {
    registry.add(PLAN_TOOLSET, Todo);
    registry.add_toolset(PLAN_TOOLSET, Todo);
}

/// The steps as a numbered Markdown list.
pub fn checklist(steps: &[Step]) -> String {
    let line = |(number, Step { text, done }): (usize, &Step)| {
        format!("{number}. [{}] {text}", if *done { 'x' } else { ' ' })
    };
    (1..).zip(steps).map(line).collect::<Vec<_>>().join("\n")
}

/// The reverse of [`checklist`]. smidge may have added a remark below the list.
pub fn steps_in(checklist: &str) -> Vec<Step> {
    let is_listed = |line: &&str| line.starts_with(|c: char| c.is_ascii_digit());
    checklist.lines().take_while(is_listed).filter_map(step).collect()
}

/// Models copy the number and the box from the list that they were shown.
fn step(line: &str) -> Option<Step> {
    let parts = regex!(r"(?s)^\s*(?:\d+[.)]\s+|[-*]\s+)?(?:\[([ xX])\]\s*)?(.*)").captures(line)?;
    let text = one_line(&parts[2]);
    let done = parts.get(1).is_some_and(|mark| mark.as_str() != " ");
    (!text.is_empty()).then_some(Step { text, done })
}

impl Ticket<'_> {
    pub fn todo(&self) -> Vec<Step> {
        self.todo.lock().unwrap().clone()
    }

    /// Goes on with the list that the conversation holds, if any.
    pub fn resume_todo(&self, pin: Option<&Pin>) {
        *self.todo.lock().unwrap() = pin.map(|pin| steps_in(&pin.body)).unwrap_or_default();
    }

    /// Replaces the list by as much of `steps` as it has room for.
    pub fn set_todo(&self, mut steps: Vec<Step>) -> Pin {
        steps.truncate(MAX_STEPS);
        for Step { text, .. } in &mut steps {
            *text = format!("{:.MAX_STEP_CHARACTERS$}", self.redact(text)).trim_end().to_owned();
        }
        let list = if steps.is_empty() { "Empty.".into() } else { checklist(&steps) };
        if *self.todo.lock().unwrap() != steps {
            self.todo.lock().unwrap().clone_from(&steps);
            self.events().send(Event::Todo { steps });
        }
        Pin::new(TODO_TITLE, list)
    }
}

struct Todo;

#[derive(Deserialize, JsonSchema)]
struct TodoArgs {
    steps: Option<Vec<String>>,
    done: Option<Vec<usize>>,
}

impl Tool for Todo {
    const NAME: &str = TODO_TOOL;
    const DESCRIPTION: &str =
        "Keep your to-do list: steps (texts) replace it, done (numbers) ticks off";
    type Args = TodoArgs;

    fn prepare<'a>(
        &'a self,
        args: TodoArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let mut steps = match args.steps {
            Some(lines) => lines.iter().filter_map(|line| step(line)).collect(),
            None => workbench.ticket.todo(),
        };
        let count = steps.len();
        if count > MAX_STEPS {
            return Err(ToolError::new(
                format!("the list holds {MAX_STEPS} steps at most"),
                "join the small ones",
            ));
        }
        for number in args.done.unwrap_or_default() {
            let missing = || {
                ToolError::new(
                    format!("there is no step {number}, as the list has {count}"),
                    "count from 1, or give the steps first",
                )
            };
            steps.get_mut(number.wrapping_sub(1)).ok_or_else(missing)?.done = true;
        }
        Ok(Action::new(
            Effect::None,
            async move { Ok(workbench.ticket.set_todo(steps).to_string()) },
        ))
    }
}

impl Toolset for Todo {
    /// It numbers three steps.
    fn is_named_in(&self, request: &str, _: &Settings) -> bool {
        request
            .lines()
            .any(|line| ["3. ", "3) "].iter().any(|it| line.trim_start().starts_with(it)))
    }
}
