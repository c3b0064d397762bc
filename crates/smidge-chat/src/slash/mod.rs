//! The slash commands. A new one is a row in the table, and a function.

mod bench;
mod changes;
mod memory;
mod reports;
mod settings;
mod work;

use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use smidge_protocol::Problem;

use crate::runner::Runner;
use crate::state::Shared;

pub(crate) type Done = Result<(), Problem>;
/// A command's possible arguments, each with its help.
pub(crate) type Choices = Vec<(String, String)>;

pub struct SlashCommand {
    /// Without the slash.
    pub name: &'static str,
    /// How they are written, as `[NAME]`. Empty if it takes none.
    pub arguments: &'static str,
    pub help: &'static str,
    pub(crate) action: Action,
    pub(crate) choices: fn(&Shared) -> Choices,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// It needs no agent, so it does not wait for a running request.
    AtOnce(fn(&Arc<Shared>, &str) -> Done),
    InTurn(for<'a> fn(&'a mut Runner, &'a str) -> LocalBoxFuture<'a, Done>),
}

/// An [`Action`] from an `async fn(&mut Runner, &str) -> Done`.
macro_rules! in_turn {
    ($function:path) => {
        Action::InTurn(|runner, arguments| Box::pin($function(runner, arguments)))
    };
}

const fn row(
    name: &'static str,
    arguments: &'static str,
    help: &'static str,
    action: Action,
) -> SlashCommand {
    SlashCommand { name, arguments, help, action, choices: |_| Vec::new() }
}

impl SlashCommand {
    /// Whether it leaves the conversation, and so is no part of it.
    pub(crate) fn leaves(&self, arguments: &str) -> bool {
        matches!(self.name, "new" | "quit") || self.name == "resume" && !arguments.is_empty()
    }

    const fn offering(self, choices: fn(&Shared) -> Choices) -> Self {
        Self { choices, ..self }
    }
}

#[rustfmt::skip]
static COMMANDS: &[SlashCommand] = &[
    row("help", "", "List the commands", Action::AtOnce(reports::help)),
    row("model", "[NAME]", "List the models, or switch to one", in_turn!(settings::model)).offering(settings::models),
    row("mode", "[MODE]", "Choose who picks the steps", in_turn!(settings::mode)).offering(settings::modes),
    row("permissions", "[LEVEL]", "Choose what needs your approval", Action::AtOnce(settings::permissions)).offering(settings::levels),
    row("test", "[COMMAND|off]", "Set the command that must pass, or run it", in_turn!(settings::test)),
    row("plan", "[TASK|on|off]", "Plan first, for this task or for all", in_turn!(work::plan)),
    row("fix", "[PATH]", "Mend conflicts, type errors, failing tests and lint", in_turn!(work::fix)),
    row("cover", "PATH", "Write tests for the lines of a file that none runs", in_turn!(work::cover)),
    row("diff", "", "Show what differs from the last commit, which is what /commit takes", in_turn!(changes::diff)),
    row("undo", "[NUMBER]", "Take back the latest request's changes", in_turn!(changes::undo)),
    row("commit", "[MESSAGE]", "Commit the changes", in_turn!(changes::commit)),
    row("skill", "[NAME [TASK]|on NAME|off NAME]", "List the skills, use one, or switch one", in_turn!(memory::skill)).offering(memory::skills),
    row("memory", "[forget WORDS|done WORDS]", "Show what is remembered, forget it, or tick off a goal", in_turn!(memory::memory)),
    row("goals", "", "Make a plan of the saved goals, and research the open ones", in_turn!(memory::goals)),
    row("btw", "QUESTION", "Ask about the shells, also during a request", Action::AtOnce(reports::btw)),
    row("compact", "", "Shrink the conversation", in_turn!(work::compact)),
    row("new", "", "Start a new conversation", in_turn!(work::new)),
    row("resume", "[ID]", "List earlier conversations, or open one", in_turn!(work::resume)).offering(work::conversations),
    row("stats", "", "Show this conversation's tokens and time", Action::AtOnce(reports::stats)),
    row("bench", "[SUITE [COUNT]]", "List the benchmarks, or measure the model on one", in_turn!(bench::bench)).offering(bench::suites),
    row("quit", "", "Stop everything, and leave", Action::AtOnce(reports::quit)),
];

/// What other programs call some of them.
const ALIASES: [(&str, &str); 3] = [("exit", "quit"), ("clear", "new"), ("models", "model")];

/// The command that has this name, or this alias, in any letter case.
pub fn slash_command(name: &str) -> Option<&'static SlashCommand> {
    let alias = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(name));
    let name = alias.map_or(name, |(_, name)| name);
    COMMANDS.iter().find(|command| command.name.eq_ignore_ascii_case(name))
}

pub fn slash_commands() -> &'static [SlashCommand] {
    COMMANDS
}

/// The command and its arguments. `None` for other text, such as one that begins with a path.
pub(crate) fn parse(text: &str) -> Option<Result<(&'static SlashCommand, &str), Problem>> {
    let rest = text.strip_prefix('/')?;
    let (name, arguments) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    if name.is_empty() || !name.chars().all(char::is_alphabetic) {
        return None;
    }
    Some(match slash_command(name) {
        Some(command) if command.arguments.is_empty() && !arguments.trim().is_empty() => {
            Err(Problem::usage(format!("/{name} takes nothing after it"), "send it by itself"))
        }
        Some(command) => Ok((command, arguments.trim())),
        None => Err(Problem::usage(
            format!("there is no command /{name}"),
            "/help lists them; to send this to the model, put a word before it",
        )),
    })
}

/// A Markdown list of `choices`, each as the command that picks it.
fn listing(command: &str, choices: Choices) -> String {
    let line = |(name, help): (String, String)| {
        format!("- `/{command} {name}` {}\n", crate::prose::markdown(&help))
    };
    choices.into_iter().map(line).collect()
}
