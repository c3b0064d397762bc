//! Which command starts a project's server, or its build.

use std::path::Path;

use regex::regex;
use serde_json::{Value, json};
use smidge_protocol::Problem;

use crate::unit::FENCE;
use crate::{Guide, PROMPTS};

const MAX_FILES: usize = 40;
const MAX_COMMANDS: usize = 5;

impl Guide<'_> {
    /// The project's own way where it has one. A small model that writes a command leaves out
    /// what the README says it needs.
    pub(crate) async fn starting_command(
        &self,
        clause: &str,
        is_server: bool,
    ) -> Result<Option<String>, Problem> {
        if let Some(command) = self.ticket.spelled_out_command(clause).await? {
            return Ok(Some(command.to_owned()));
        }
        // A number, such as a port, asks for something other than the usual.
        let is_usual = !clause.contains(|letter: char| letter.is_ascii_digit());
        if let Some(usual) = self.usual_server().filter(|_| is_server && is_usual) {
            return Ok(Some(usual));
        }
        let listing = self.call("list", json!({})).await.text;
        let readme = listing.lines().map(Path::new).find(|file| {
            file.file_stem().is_some_and(|it| it.eq_ignore_ascii_case("readme"))
                && !self.ticket.hides(file)
        });
        let readme = readme.and_then(|file| self.ticket.read_text(file).ok()).unwrap_or_default();
        let mut commands: Vec<_> = commands_in(&readme).into_iter().map(String::from).collect();
        let other_work = regex!(r"(?xi)test|lint|build|install|deploy|publish|migrat|release");
        commands.retain(|command| !(is_server && other_work.is_match(command)));
        let clues = if commands.is_empty() {
            let files: Vec<_> = listing.lines().take(MAX_FILES).collect();
            PROMPTS.fill("files", &[("files", &files.join(" "))])
        } else {
            PROMPTS.fill("readme", &[("commands", &commands.join("\n"))])
        };
        if commands.is_empty() || !is_server || !is_usual {
            return self.command_for(clause, &clues).await;
        }
        let question = PROMPTS.fill("which_command", &[("clues", &clues), ("task", clause)]);
        let chosen = self.choose(&question, &commands).await?;
        Ok(Some(commands.swap_remove(chosen)))
    }

    /// How this kind of project starts its server, where that needs no model.
    fn usual_server(&self) -> Option<String> {
        let read = |name: &str| self.ticket.workspace().read(name.as_ref()).ok();
        if read("manage.py").is_some() {
            return Some("python3 manage.py runserver".into());
        }
        let package: Value = serde_json::from_slice(&read("package.json")?).ok()?;
        let script =
            ["dev", "start", "serve"].into_iter().find(|it| package["scripts"][it].is_string());
        Some(format!("npm run {}", script?))
    }
}

/// The lines of a README's code blocks that start or build something.
fn commands_in(readme: &str) -> Vec<&str> {
    let mut is_fenced = false;
    let code = readme.lines().filter(|line| {
        is_fenced ^= line.trim_start().starts_with(FENCE);
        is_fenced || line.starts_with("    ") || line.starts_with("$ ")
    });
    let commands = code.map(|line| line.trim().trim_start_matches("$ "));
    let starts = regex!(
        r"(?xi)^[\w./][^(){}]{0,60}(\b(run|start|dev|build|watch)\b|serve|icorn\b)[^(){}]{0,60}$"
    );
    commands.filter(|line| starts.is_match(line)).take(MAX_COMMANDS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_readmes_commands_are_found_in_its_code_blocks() {
        let readme = "To run it:\r\n```sh\r\nnpm i\r\nnpm run dev\r\n```\r\nOr start it so:\n\n    $ make serve\n    app.run()\n";
        assert_eq!(commands_in(readme), ["npm run dev", "make serve"]);
    }
}
