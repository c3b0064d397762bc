//! The `skills` toolset.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use smidge_protocol::{Problem, ToolCall};
use smidge_sandbox::runs_outside_later;
use smidge_settings::PROJECT_SKILLS;
use smidge_workspace::Change;

use super::skill::{name_from, page};
use super::{MAIN_FILE, Skill};
use crate::{Action, Effect, Registry, Ticket, Tool, ToolError, Workbench, lasting, listing};

pub const SKILL_TOOL: &str = "skill";
const TOOLSET: &str = "skills";
const SKILLS_FOUND: usize = 5;

pub(crate) fn register(registry: &mut Registry) {
    registry.add(TOOLSET, Load);
    registry.add(TOOLSET, Find);
    registry.add(TOOLSET, Save);
}

impl Ticket<'_> {
    /// Lets the model read on in a skill that only the user may bring in.
    pub fn note_invoked(&self, skill: &Skill) {
        self.invoked_skills.lock().unwrap().push(skill.name.clone());
    }

    /// Those of `skills` that the model may choose and that have to do with `query`, best first.
    pub async fn skills_for(&self, skills: &[Skill], query: &str) -> Vec<Skill> {
        let open: Vec<_> = skills.iter().filter(|it| it.is_for_the_model()).cloned().collect();
        self.toolkit.relevant(TOOLSET, &open, |it| (it.name.clone(), it.summary()), query).await
    }
}

struct Load;

#[derive(Deserialize, JsonSchema)]
struct LoadArgs {
    name: String,
    file: Option<String>,
    from: Option<usize>,
}

impl Tool for Load {
    const NAME: &str = SKILL_TOOL;
    const DESCRIPTION: &str = "Load a skill's instructions, or one of its files";
    type Args = LoadArgs;

    fn prepare<'a>(
        &'a self,
        LoadArgs { name, file, from }: LoadArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let skill = (workbench.ticket.toolkit.skill(&name))
            .map_err(|problem| ToolError::new(problem.cause, "look for one with find_skill"))?;
        let is_invoked = workbench.is_direct()
            || workbench.ticket.invoked_skills.lock().unwrap().contains(&skill.name);
        if skill.is_off || (skill.is_manual && !is_invoked) {
            let why =
                if skill.is_off { "is switched off" } else { "is only for the user to start" };
            return Err(ToolError::new(format!("the skill {} {why}", skill.name), "do without it"));
        }
        Ok(Action::new(Effect::None, async move {
            let text = match (file.filter(|file| !file.is_empty()), from.unwrap_or(0)) {
                (None, 0) => {
                    return Ok(workbench
                        .ticket
                        .skill_pin(&skill, workbench.output_bytes())
                        .to_string());
                }
                (None, _) => skill.body,
                (Some(file), _) => {
                    workbench.ticket.toolkit.skill_file(&skill, file.as_ref()).map_err(|error| {
                        ToolError::new(
                            format!("cannot read {file}: {error}"),
                            "name a file that the skill lists",
                        )
                    })?
                }
            };
            Ok(page(&workbench.redact(&text), from.unwrap_or(0), workbench.output_bytes()))
        }))
    }
}

struct Find;

#[derive(Deserialize, JsonSchema)]
struct FindArgs {
    query: String,
}

impl Tool for Find {
    const NAME: &str = "find_skill";
    const DESCRIPTION: &str = "Search the skills, which are saved procedures";
    type Args = FindArgs;

    fn prepare<'a>(
        &'a self,
        args: FindArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        Ok(Action::new(Effect::None, async move {
            let found =
                workbench.ticket.skills_for(&workbench.ticket.toolkit.skills(), &args.query).await;
            let lines = found.iter().take(SKILLS_FOUND).map(|it| workbench.redact(&it.summary()));
            Ok(listing(lines, found.len(), workbench.output_bytes(), "use other words"))
        }))
    }
}

struct Save;

#[derive(Deserialize, JsonSchema)]
struct SaveArgs {
    name: String,
    description: String,
    text: String,
    triggers: Option<Vec<String>>,
    everywhere: Option<bool>,
}

impl Tool for Save {
    const NAME: &str = "save_skill";
    const DESCRIPTION: &str =
        "Save a procedure that worked, for this project or everywhere. The user is asked";
    type Args = SaveArgs;

    fn prepare<'a>(
        &'a self,
        args: SaveArgs,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let (name, description, text) =
            (name_from(&args.name), args.description.trim(), args.text.trim());
        if [&name, description, text].contains(&"") {
            return Err(ToolError::new(
                "a skill needs a name, a description and a text",
                "say in the description when to use it, and in the text how",
            ));
        }
        let triggers = args.triggers.unwrap_or_default();
        workbench
            .ticket
            .toolkit
            .refuse_secrets(&[&args.name, description, &triggers.join("\n"), text].join("\n"))?;
        // JSON is valid YAML, whatever the texts hold.
        let mut content = format!("---\nname: {name}\ndescription: {}\n", json!(description));
        if !triggers.is_empty() {
            content += &format!("triggers: {}\n", json!(triggers));
        }
        content += &format!("---\n\n{text}\n");

        let (file, after) = (Path::new(&name).join(MAIN_FILE), Some(content.clone().into_bytes()));
        if args.everywhere != Some(true) {
            let path = workbench.workspace().resolve(Path::new(PROJECT_SKILLS[0]).join(&file))?;
            let before = workbench.workspace().read_if_present(&path)?;
            let change = Change { path, before, after };
            let (detail, is_guarded) = (change.diff(), runs_outside_later(&change.path));
            let Action { effect, work, .. } = Action::change(workbench, change)?;
            let work = work.expect("a change has work");
            return Ok(Action::new(effect, async move {
                // The gate has asked about the skills' own folders, but a link may lead elsewhere.
                if !is_guarded {
                    let effect = Effect::Lasting { detail, is_ordered: workbench.is_direct() };
                    workbench
                        .permit(&ToolCall::new(Self::NAME, json!({ "name": name })), &effect)
                        .await?;
                }
                work.await
            }));
        }
        let path = workbench.settings().home().skills().join(file);
        let before = lasting::read_if_present(&path)?;
        let shown = lasting::text_of(before.as_deref().unwrap_or_default());
        let detail = workbench.redact(&Change { path: path.clone(), before, after }.diff());
        let effect = Effect::Lasting { detail, is_ordered: workbench.is_direct() };
        Ok(Action::new(effect, async move {
            let changed = || Problem::task("that skill has just been changed", "save it again");
            lasting::update(&path, |now| (now == shown).then_some(content).ok_or_else(changed))?;
            Ok(format!("Saved {}", path.display()))
        }))
    }
}
