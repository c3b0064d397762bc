//! What the model is told beside a request: the user's profile, and the skills and memories that
//! bear on it. The tool loop gets them as pins, and guided mode as one short text.

use std::collections::HashSet;

use smidge_guided::{Context, Shape};
use smidge_model::BYTES_PER_TOKEN;
use smidge_protocol::Problem;
use smidge_tools::{Entry, Intent, Pin, SKILL_TITLE, Skill};

use crate::run::{Chosen, Run};
use crate::{PROMPTS, follow_up};

const PROFILE: &str = "The user says of themselves";
const REMEMBERED: &str = "Remembered from earlier conversations";
const SKILL_NAMES: &str = "Skills";
const LIKELY_SKILLS: &str = "Skills that may fit";

const MAX_INVOKED: usize = 3;
const NAMES_BYTES: usize = 300;
const MAX_LIKELY: usize = 2;
const SUMMARY_CHARACTERS: usize = 240;
const MAX_RECALLED: usize = 4;
const RECALLED_BYTES: usize = 500;
/// A small model on a CPU takes some seconds to read this much.
const GUIDED_BYTES: usize = 2000;
const GUIDED_INSTRUCTION_BYTES: usize = 600;
const MIN_GUIDED_PART_BYTES: usize = 100;

impl Run<'_> {
    /// Appends whatever the conversation lacks, or has an older version of.
    pub(crate) async fn update_pins(&mut self) -> Result<(), Problem> {
        let (held, memory) = (self.pins(), self.ticket.toolkit().memory());
        self.resume_todo(&held);
        let entries = memory.entries();
        let mut pins = vec![Pin::new(PROFILE, memory.profile(&entries))];
        if !self.is_slow {
            pins.push(self.whereabouts().await);
        }
        pins.extend(self.skill_pins(&held).await);

        let recalled = self.recall(&entries).await;
        let earlier = held.iter().filter(|pin| pin.title == REMEMBERED);
        let earlier: Vec<_> = earlier.flat_map(|pin| pin.body.lines()).collect();
        let stored: HashSet<_> = entries.iter().map(listed).collect();
        if recalled.iter().any(|line| !earlier.contains(&&**line))
            || earlier.iter().any(|line| !stored.contains(*line))
        {
            let is_kept =
                |line: &&str| stored.contains(*line) && !recalled.iter().any(|it| it == line);
            let lines =
                recalled.iter().map(String::as_str).chain(earlier.into_iter().filter(is_kept));
            pins.push(Pin::new(REMEMBERED, within(lines, RECALLED_BYTES).join("\n")));
        }
        pins.into_iter().try_for_each(|pin| self.pin(pin, &held))
    }

    async fn skill_pins(&self, held: &[Pin]) -> Vec<Pin> {
        let (ticket, skills) = (self.ticket, self.ticket.toolkit().skills());
        let invoked = self.invoked(&skills);
        invoked.iter().for_each(|skill| self.announce(skill));
        let mut pins = vec![Pin::new(SKILL_NAMES, names(&skills))];
        let is_invoked = |title: &str| invoked.iter().any(|skill| skill.title() == title);
        for earlier in
            held.iter().filter(|it| it.title.starts_with(SKILL_TITLE) && !is_invoked(&it.title))
        {
            match skills.iter().find(|skill| !skill.is_off && skill.title() == earlier.title) {
                None => pins.push(Pin::new(&earlier.title, "")),
                Some(skill) => {
                    ticket.note_invoked(skill);
                    if !earlier.is_part_of(&ticket.skill_pin(skill, usize::MAX)) {
                        pins.push(ticket.skill_pin(skill, ticket.output_bytes()));
                    }
                }
            }
        }
        let share = ticket.output_bytes() / invoked.len().max(1);
        pins.extend(invoked.iter().map(|skill| ticket.skill_pin(skill, share)));
        if invoked.is_empty() {
            let mut likely = ticket.skills_for(&skills, &self.request()).await;
            likely.retain(|skill| held.iter().all(|pin| pin.title != skill.title()));
            likely.truncate(MAX_LIKELY);
            pins.extend(
                (!likely.is_empty()).then(|| Pin::new(LIKELY_SKILLS, self.summaries(&likely))),
            );
        }
        pins
    }

    /// The same for guided mode, with the start of AGENTS.md, within one small budget.
    pub(crate) async fn gather_context(&self, chosen: &Chosen) -> Result<Context, Problem> {
        let (ticket, toolkit) = (self.ticket, self.ticket.toolkit());
        let (skills, entries) = (toolkit.skills(), toolkit.memory().entries());
        let mut picked: Vec<_> = self.invoked(&skills).into_iter().cloned().collect();
        // The search for a fix does without all this, so the model is not kept from it by a question.
        if self.failing_baseline().is_some()
            && matches!(ticket.intent(), Intent::Repair | Intent::Bug)
        {
            for Skill { name, .. } in &picked {
                ticket.events().notice(format!(
                    "the search for a fix does not use the skill {name}; tools mode does"
                ));
            }
        } else {
            if picked.is_empty() {
                picked.extend(self.choose_skill(chosen, &skills).await?);
            }
            picked.iter().for_each(|skill| self.announce(skill));
        }
        let recalled = self.recall(&entries).await;
        let instructions = toolkit.settings().instructions();
        let nearest_first: Vec<_> = instructions.files.iter().rev().map(|it| &*it.text).collect();

        // In order of their claim to the room.
        let parts = [
            Pin::new(PROFILE, toolkit.memory().profile(&entries)),
            Pin::new(REMEMBERED, recalled.join("\n")),
        ];
        let failing = self.failing_baseline().filter(|_| ticket.intent() == Intent::Question);
        let failure = failing
            .map(|it| ticket.redact(&it.run.report.excerpt(ticket.workspace(), RECALLED_BYTES)));
        let parts = parts.into_iter().chain(failure.map(|text| Pin::new("The tests report", text)));
        let skills = picked.iter().map(|skill| Pin::new(skill.title(), ticket.redact(&skill.body)));
        let instructions = Pin::new("Instructions", ticket.redact(&nearest_first.join("\n")));
        let mut room = GUIDED_BYTES.min(chosen.model.capabilities().window * BYTES_PER_TOKEN / 8);
        let mut kept = Vec::new();
        for part in parts.chain(skills).chain([instructions.shortened(GUIDED_INSTRUCTION_BYTES)]) {
            if !part.body.is_empty() && room >= MIN_GUIDED_PART_BYTES {
                let text = part.shortened(room).to_string();
                room = room.saturating_sub(text.len());
                kept.push(text);
            }
        }
        // What seldom changes goes first, where the model's cache holds it.
        kept.sort_by_key(|text| !text.starts_with("# Instructions"));
        let bears_on_task =
            !picked.is_empty() || !recalled.is_empty() || !self.task.files.is_empty();
        let earlier = self.follow_up().await?.and_then(|_| follow_up::earlier(self.conversation));
        let shape = match ticket.intent() {
            Intent::Edit | Intent::Feature => Shape::of(ticket).await?,
            // With nothing red, a request about tests may be for a new one.
            Intent::Repair if self.failing_baseline().is_none() => Shape::of(ticket).await?,
            _ => Shape::Other,
        };
        if shape == Shape::NewTest {
            ticket.settle(ticket.request(), Intent::Edit, ticket.topic());
        }
        Ok(Context { text: kept.join("\n\n"), bears_on_task, earlier, shape })
    }

    pub(crate) fn profile_for_chat(&self) -> String {
        let memory = self.ticket.toolkit().memory();
        let profile = Pin::new(PROFILE, memory.profile(&memory.entries()));
        if profile.body.is_empty() { String::new() } else { profile.to_string() }
    }

    /// The skills that the user's own words name or trigger.
    fn invoked<'s>(&self, skills: &'s [Skill]) -> Vec<&'s Skill> {
        let mut invoked = Skill::invoked_by(&self.request(), skills);
        invoked.truncate(MAX_INVOKED);
        invoked
    }

    /// The skill that a search finds first, if the model agrees that it fits.
    async fn choose_skill(
        &self,
        chosen: &Chosen,
        skills: &[Skill],
    ) -> Result<Option<Skill>, Problem> {
        let likeliest = self.ticket.skills_for(skills, &self.request()).await.into_iter().next();
        let Some(skill) = likeliest else { return Ok(None) };
        let [about, task] = [&skill.description, &self.request()]
            .map(|text| format!("{text:.SUMMARY_CHARACTERS$}"));
        let question = PROMPTS.fill("skill_fits", &[("skill", &about), ("task", &task)]);
        let fits = self.guide(chosen).choose(&question, &["no".into(), "yes".into()]).await? == 1;
        Ok(fits.then_some(skill))
    }

    fn announce(&self, skill: &Skill) {
        self.ticket.note_invoked(skill);
        self.ticket.events().notice(format!("using the skill {}", skill.name));
    }

    async fn recall(&self, entries: &[Entry]) -> Vec<String> {
        let found = self.ticket.toolkit().memory().recall(entries, &self.request()).await;
        let lines: Vec<_> = found.iter().take(MAX_RECALLED).map(listed).collect();
        within(lines.iter().map(String::as_str), RECALLED_BYTES)
            .into_iter()
            .map(String::from)
            .collect()
    }

    fn summaries(&self, skills: &[Skill]) -> String {
        let line = |skill: &Skill| {
            format!("- {:.SUMMARY_CHARACTERS$}", self.ticket.redact(&skill.summary()))
        };
        skills.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

/// An entry's line, which must fit the budget by itself even if it was written by hand.
fn listed(entry: &Entry) -> String {
    let line = entry.to_string();
    line[..line.floor_char_boundary(RECALLED_BYTES - 2)].trim_end().to_owned()
}

/// As many names as their budget allows.
fn names(skills: &[Skill]) -> String {
    let all: Vec<_> =
        skills.iter().filter(|it| it.is_for_the_model()).map(|it| &*it.name).collect();
    let shown = within(all.iter().copied(), NAMES_BYTES);
    let (mut names, left) = (shown.join(", "), all.len() - shown.len());
    if left > 0 {
        names = PROMPTS.fill("more_skills", &[("names", &names), ("count", &left.to_string())]);
    }
    if all.is_empty() { names } else { PROMPTS.fill("load_skill", &[("names", &names)]) }
}

/// The first of `texts`, as many as fit with something between them.
fn within<'t>(texts: impl Iterator<Item = &'t str>, mut room: usize) -> Vec<&'t str> {
    texts
        .take_while(|text| room.checked_sub(text.len() + 2).map(|left| room = left).is_some())
        .collect()
}
