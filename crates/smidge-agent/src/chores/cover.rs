//! `smidge cover`.

use std::path::Path;
use std::time::{Duration, Instant};

use smidge_guided::Covering;
use smidge_protocol::{ItemKind, Problem, Stop};

use super::Chores;
use crate::run::{Ending, Run};

const TIME_FOR_ONE: Duration = Duration::from_secs(90);

impl Run<'_> {
    pub(super) async fn cover(&mut self, path: &Path) -> Result<Ending, Problem> {
        let command = self.test_command().await;
        let command = command
            .ok_or_else(|| Problem::usage("no test command is known", "give one with --test"))?;
        let tests = self.standing_tests(&command).await?;
        if !tests.run.passed() && tests.run.tests_run() != Some(0) {
            return Ok(Ending::failed(
                Stop::GaveUp,
                "The tests fail, and new ones would pin that. Run `smidge fix` first.",
            ));
        }
        self.ticket
            .permit_search(&command)
            .await
            .map_err(|it| Problem::task(it, "allow it, and run this again"))?;
        let chosen = self.worker(0).await?.expect("there is always a main model");
        let mut covering = self.guide(&chosen).survey(path, &tests).await?;
        let before = covering.missing.len();
        let standing = |it: &Covering| {
            let (all, now) = (it.statements, it.missing.len());
            let mut text = format!(
                "The tests ran {} of the {all} statements in its functions, and now run {}.",
                all - before,
                all - now
            );
            if now < before {
                text += &format!(
                    " The new tests in {} pin what the code does today, right or wrong.",
                    it.test_file().display()
                );
            }
            text
        };
        self.chores.standing = standing(&covering);
        let functions = covering.functions();
        for function in &functions {
            self.chores.add(
                ItemKind::Coverage,
                format!("{}:{}", path.display(), function.line),
                &function.name,
            );
        }
        for (number, function) in functions.iter().enumerate() {
            let (began, mut added) = (self.begin_item(number), 0);
            // The work may be stopped after any round.
            let settle = |chores: &mut Chores, covering: &Covering, added: usize| {
                let left = covering.missing_in(function).len();
                let remark = format!("tests added: {added}; statements left: {left}");
                chores.settle(number, began, if left == 0 { Ok(remark) } else { Err(remark) });
                chores.standing = standing(covering);
            };
            for turn in 0.. {
                let is_open = !covering.missing_in(function).is_empty();
                let Some(chosen) = (if is_open { self.worker(turn).await? } else { None }) else {
                    break;
                };
                let (deadline, mut idle) = (Instant::now() + TIME_FOR_ONE, 0);
                while Instant::now() < deadline
                    && let Some(more) =
                        self.guide(&chosen).cover(&mut covering, function, idle).await?
                {
                    (added, idle) = (added + more, if more == 0 { idle + 1 } else { 0 });
                    settle(&mut self.chores, &covering, added);
                }
            }
            settle(&mut self.chores, &covering, added);
        }
        if covering.missing.len() == before {
            return Ok(Ending::failed(if before == 0 { Stop::Done } else { Stop::GaveUp }, ""));
        }
        self.ticket.format_changes().await?;
        Ok(match self.standing_tests(&command).await?.run.passed() {
            true => Ending::done(""),
            false => Ending::failed(
                Stop::GaveUp,
                "But the suite as a whole now fails; `smidge undo` takes the new tests back.",
            ),
        })
    }
}
