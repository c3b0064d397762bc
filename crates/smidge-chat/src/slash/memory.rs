//! The commands for what is kept between conversations: skills, memories and goals.

use smidge_agent::PLAN_GOALS;
use smidge_protocol::Problem;
use smidge_tools::{Entry, Kind, Scope, Skill};

use super::{Choices, Done, listing};
use crate::prose::markdown;
use crate::runner::Runner;
use crate::state::Shared;

const MAX_MEMORIES_SHOWN: usize = 200;

impl Runner {
    /// Reads the skills anew, for `/skill` and its completion.
    pub(crate) fn note_skills(&self) {
        let Some(agent) = &self.agent else { return };
        let toolkit = agent.toolkit();
        let choice = |skill: Skill| {
            let off = if skill.is_off { ", off" } else { "" };
            let description = toolkit.redact(&skill.description);
            (skill.name, format!("({}{off}) {description:.100}", skill.found_in.source))
        };
        let skills = toolkit.skills().into_iter().map(choice).collect();
        self.shared.read().skills = skills;
    }
}

pub(super) fn skills(shared: &Shared) -> Choices {
    shared.read().skills.clone()
}

pub(super) async fn skill(runner: &mut Runner, arguments: &str) -> Done {
    let ((first, rest), shared) = (first_word(arguments), runner.shared.clone());
    if first.is_empty() {
        runner.note_skills();
        match skills(&shared) {
            none if none.is_empty() => {
                shared.say("There are no skills. Put one in .agents/skills/NAME/SKILL.md.")
            }
            all => shared.report(listing("skill", all)),
        }
        return Ok(());
    }
    let toolkit = runner.agent().toolkit();
    if first == "on" || first == "off" {
        if rest.is_empty() {
            return Err(Problem::usage("no skill is named", format!("write /skill {first} NAME")));
        }
        let skill = toolkit.skill(rest)?;
        toolkit.switch_skill(&skill, first == "on")?;
        shared.say(format!("The skill {} is now {first} in this folder.", skill.name));
        return Ok(());
    }
    let Skill { name, is_off, .. } = toolkit.skill(&first)?;
    if is_off {
        let hint = format!("switch it on with /skill on {name}");
        return Err(Problem::usage(format!("the skill {name} is off"), hint));
    }
    runner.request(format!("{rest}\nUse the skill {name}.").trim(), false).await
}

pub(super) async fn memory(runner: &mut Runner, arguments: &str) -> Done {
    let shared = runner.shared.clone();
    let (memory, (verb, words)) = (runner.agent().toolkit().memory(), first_word(arguments));
    match &*verb {
        "" => {
            let entries = memory.entries();
            let page = |(scope, title)| {
                let file = markdown(&memory.file(scope).to_string_lossy());
                let entries: Vec<_> = entries.iter().filter(|it| it.scope == scope).collect();
                format!("**{title}**, in {file}\n\n{}", listed(&entries))
            };
            let pages = [(Scope::User, "Everywhere"), (Scope::Project, "This project")].map(page);
            shared.report(pages.join("\n\n"));
        }
        "forget" => {
            let entry = memory.named(words)?;
            memory.forget(&entry)?;
            shared.say(format!("Removed from {}: {}", entry.place(), entry.text));
        }
        "done" => {
            let goal = memory.named(words)?;
            memory.tick_off(&goal)?;
            shared.say(format!("Ticked off in {}: {}", goal.place(), goal.text));
        }
        _ => {
            return Err(Problem::usage(
                format!("/memory has no `{verb:.40}`"),
                "use forget or done; to add a memory, say: Remember that ...",
            ));
        }
    }
    Ok(())
}

pub(super) async fn goals(runner: &mut Runner, _: &str) -> Done {
    runner.request(PLAN_GOALS, false).await
}

fn listed(entries: &[&Entry]) -> String {
    let line = |entry: &&Entry| {
        let label = if entry.kind == Kind::Profile { "Profile: " } else { "" };
        format!("- {label}{}", markdown(entry.to_string().trim_start_matches("- ")))
    };
    let mut lines: Vec<_> = entries.iter().take(MAX_MEMORIES_SHOWN).map(line).collect();
    match entries.len() - lines.len() {
        _ if lines.is_empty() => lines.push("Nothing yet.".into()),
        0 => {}
        more => lines.push(format!("- and {more} more")),
    }
    lines.join("\n")
}

/// In lower case, and what follows it.
fn first_word(text: &str) -> (String, &str) {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (first.to_lowercase(), rest.trim())
}
