//! Tells the model where it works, and the rules of each folder that it comes to.

use std::path::Path;

use smidge_code::{is_installed, usual_test_command};
use smidge_protocol::Problem;
use smidge_sandbox::{Checkout, shell_program};
use smidge_tools::Pin;

use crate::PROMPTS;
use crate::run::Run;

const TITLE: &str = "Where you are";

impl Run<'_> {
    pub(crate) async fn whereabouts(&self) -> Pin {
        let toolkit = self.ticket.toolkit();
        let shell = Path::new(shell_program()).file_name().unwrap_or_default().display();
        let mut facts = vec![format!("System: {}. Shell: {shell}.", std::env::consts::OS)];
        if let Some(Checkout { branch, operation }) =
            Checkout::around(self.ticket.workspace().root())
        {
            facts.push(format!("Git branch: {}.", branch.as_deref().unwrap_or("none")));
            facts.extend(operation.map(|it| format!("A {it} is in progress.")));
        }
        let tests = match self.users_test() {
            Some(command) => Some(command.clone()),
            None => toolkit.blocking(usual_test_command).await,
        };
        facts.extend(tests.map(|command| format!("Tests: `{command}`.")));
        if toolkit.registry().pack().is_none() {
            facts.push(PROMPTS.fill("options", &[]));
        }
        Pin::new(TITLE, self.ticket.redact(&facts.join(" ")))
    }

    /// Adds the AGENTS.md of each folder in which the model has now read or written a file.
    pub(crate) fn pin_folder_instructions(&mut self) -> Result<(), Problem> {
        let ticket = self.ticket;
        let paths = ticket.seen_paths();
        // A dependency's instructions are not the user's.
        let folders = paths
            .iter()
            .filter(|path| !is_installed(path))
            .flat_map(|path| path.ancestors().skip(1));
        let mut folders: Vec<_> = folders
            .filter(|it| it.file_name().is_some() && self.visited.insert(it.to_path_buf()))
            .collect();
        folders.sort();
        for folder in folders {
            let instructions = ticket.toolkit().settings().instructions_in(folder);
            instructions.notices.into_iter().for_each(|notice| ticket.events().notice(notice));
            let known = ticket.toolkit().settings().instructions().files;
            for file in instructions
                .files
                .into_iter()
                .filter(|it| known.iter().all(|known| known.text != it.text))
            {
                let path = file.path.strip_prefix(ticket.workspace().root()).unwrap_or(&file.path);
                if !ticket.hides(path) {
                    let pin = Pin::new(
                        format!("Instructions from {}", path.display()),
                        ticket.redact(&file.text),
                    );
                    self.pin(pin.shortened(ticket.output_bytes()), &self.pins())?;
                }
            }
        }
        Ok(())
    }
}
