//! The `memory` toolset.

use schemars::JsonSchema;
use serde::Deserialize;
use smidge_protocol::Problem;
use smidge_settings::Settings;

use super::{Entry, Kind, Memory};
use crate::{
    Action, Effect, QUESTIONS, Registry, Tool, ToolError, Toolset, Wording, Workbench, find_quote,
    listing,
};

pub const MEMORY_TOOLSET: &str = "memory";
const MEMORIES_FOUND: usize = 8;

pub(crate) fn register(registry: &mut Registry) {
    registry.add(MEMORY_TOOLSET, Remember);
    registry.add(MEMORY_TOOLSET, Recall);
    registry.add(MEMORY_TOOLSET, Forget);
    registry.add(MEMORY_TOOLSET, GoalReached);
    registry.add_toolset(MEMORY_TOOLSET, Remember);
}

/// A change to one entry. `verbs` say what it does: as an order, and once it is done.
fn change<'a>(
    workbench: &'a Workbench,
    entry: Entry,
    is_ordered: bool,
    [to_do, done]: [&'static str; 2],
    work: fn(Memory<'a>, &Entry) -> Result<(), Problem>,
) -> Action<'a> {
    let detail = format!("{to_do} {}: {}", entry.place(), entry.text);
    let effect = Effect::Lasting { detail, is_ordered: is_ordered || workbench.is_direct() };
    Action::new(effect, async move {
        work(workbench.ticket.toolkit.memory(), &entry)?;
        Ok(format!("{done} {}: {}", entry.place(), entry.text))
    })
}

struct Remember;

#[derive(Deserialize, JsonSchema)]
struct RememberArgs {
    text: String,
    kind: Option<Kind>,
    everywhere: Option<bool>,
}

impl Tool for Remember {
    const NAME: &str = "remember";
    const DESCRIPTION: &str = "Keep one sentence for later conversations, in this project or everywhere. kind: fact, goal, or profile (about the user)";
    type Args = RememberArgs;

    fn prepare<'a>(
        &'a self,
        RememberArgs { text, kind, everywhere }: RememberArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let entry = Entry::new(kind.unwrap_or(Kind::Fact), &text, everywhere == Some(true));
        workbench.ticket.toolkit.memory().vet(&entry)?;
        let is_ordered = is_users_order(&entry.text, workbench);
        Ok(change(workbench, entry, is_ordered, ["Add to", "Added to"], Memory::store))
    }
}

impl Toolset for Remember {
    fn purpose(&self, _: &Settings) -> Option<&'static Wording> {
        Some(&QUESTIONS["for_memory"])
    }
}

/// Whether the request is about the memory, and has these very words.
fn is_users_order(text: &str, workbench: &Workbench) -> bool {
    workbench.ticket.topic() == Some(MEMORY_TOOLSET)
        && find_quote(workbench.request(), text).is_some()
}

struct Recall;

#[derive(Deserialize, JsonSchema)]
struct RecallArgs {
    query: String,
}

impl Tool for Recall {
    const NAME: &str = "recall";
    const DESCRIPTION: &str = "Search the remembered facts and goals";
    type Args = RecallArgs;

    fn prepare<'a>(
        &'a self,
        args: RecallArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        Ok(Action::new(Effect::None, async move {
            let memory = workbench.ticket.toolkit.memory();
            let found = memory.recall(&memory.entries(), &args.query).await;
            let lines = found.iter().take(MEMORIES_FOUND).map(Entry::to_string);
            Ok(listing(lines, found.len(), workbench.output_bytes(), "use other words"))
        }))
    }
}

struct Forget;

#[derive(Deserialize, JsonSchema)]
struct TextArgs {
    text: String,
}

impl Tool for Forget {
    const NAME: &str = "forget";
    const DESCRIPTION: &str = "Remove the memory that has these words";
    type Args = TextArgs;

    fn prepare<'a>(
        &'a self,
        args: TextArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let entry = workbench.ticket.toolkit.memory().named(&args.text)?;
        let is_ordered = is_users_order(&args.text, workbench);
        Ok(change(workbench, entry, is_ordered, ["Remove from", "Removed from"], Memory::forget))
    }
}

struct GoalReached;

impl Tool for GoalReached {
    const NAME: &str = "goal_reached";
    const DESCRIPTION: &str = "Tick off the goal that has these words";
    type Args = TextArgs;

    fn prepare<'a>(
        &'a self,
        args: TextArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let goal = workbench.ticket.toolkit.memory().named(&args.text)?;
        Ok(change(workbench, goal, false, ["Tick off in", "Ticked off in"], Memory::tick_off))
    }
}
