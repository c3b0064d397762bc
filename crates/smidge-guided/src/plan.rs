//! Which unit to sample next, and how to ask for it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use smidge_code::is_test_path;
use smidge_protocol::{Event, Problem};
use smidge_tools::{Baseline, TestRun, Tester};

use crate::unit::Unit;
use crate::{Guide, PROMPTS};

const MAX_SUSPECTS: usize = 5;
const FAILURE_BYTES: usize = 400;
/// The round from which the first suspect's class, and then its file, are sampled too.
const WIDENING_ROUND: usize = 2;
/// A larger class or file would take minutes a batch, and a small model would not copy it whole.
const WIDE_UNIT_BYTES: usize = 2400;

pub(crate) struct Attempt {
    pub unit: Arc<Unit>,
    pub question: String,
    pub thinks: bool,
}

/// An endless series of attempts. Each round takes in one more suspect.
pub(crate) struct Plan {
    task: String,
    failure: String,
    suspects: Vec<Arc<Unit>>,
    wider: Vec<Arc<Unit>>,
    round: usize,
    queue: VecDeque<Attempt>,
}

impl Plan {
    /// Plans from the files as they are now, and from `run`, their test run.
    pub(crate) async fn new(
        guide: &Guide<'_>,
        tester: &Tester<'_>,
        baseline: &Baseline,
        run: &TestRun,
    ) -> Result<Self, Problem> {
        let bench = guide.bench;
        let ranked = tester.suspects(&baseline.task, run).await?;
        let mut targets: Vec<_> =
            ranked.into_iter().map(|suspect| (suspect.path, Some(suspect.symbol))).collect();
        if targets.is_empty() {
            targets.extend(named_files(guide, baseline, run).into_iter().map(|path| (path, None)));
        }

        let largest = guide.largest_unit();
        let unit = |(path, symbol): (PathBuf, _)| {
            let source =
                bench.workspace().read(&path).ok().filter(|_| bench.allows_trial(&path))?;
            Some(Arc::new(Unit::new(&path, source, symbol)))
                .filter(|unit| unit.range().len() <= largest)
        };
        let suspects: Vec<_> = targets.into_iter().filter_map(unit).take(MAX_SUSPECTS).collect();
        let wider = std::iter::successors(
            suspects.first().and_then(|first| first.widened()),
            Unit::widened,
        );
        bench.events().send(Event::Suspects {
            suspects: suspects.iter().map(|unit| unit.location()).collect(),
        });
        Ok(Self {
            task: baseline.task.clone(),
            failure: if run.finished() {
                run.report.excerpt(bench.workspace(), FAILURE_BYTES)
            } else {
                PROMPTS.fill("hang", &[])
            },
            wider: wider
                .filter(|unit| unit.range().len() <= WIDE_UNIT_BYTES.min(largest))
                .map(Arc::new)
                .collect(),
            suspects,
            round: 0,
            queue: VecDeque::new(),
        })
    }

    fn attempt(&self, unit: &Arc<Unit>, prompt: &str) -> Attempt {
        let (name, code) = (unit.name(), unit.code());
        let slots = [
            ("task", &*self.task),
            ("failure", &self.failure),
            ("name", &name),
            ("code", &code),
            ("language", unit.fence_tag()),
        ];
        Attempt {
            unit: Arc::clone(unit),
            question: PROMPTS.fill(prompt, &slots),
            thinks: prompt == "repair",
        }
    }
}

impl Iterator for Plan {
    type Item = Attempt;

    fn next(&mut self) -> Option<Attempt> {
        if self.queue.is_empty() {
            // The newest suspect goes first: the others have had their turn.
            let mut attempts = Vec::new();
            for unit in self.suspects.iter().take(self.round + 1).rev() {
                attempts.extend(unit.keeps_opening.then(|| self.attempt(unit, "rewrite")));
                attempts.push(self.attempt(unit, "repair"));
            }
            let wider = self
                .round
                .checked_sub(WIDENING_ROUND)
                .and_then(|step| self.wider.iter().cycle().nth(step));
            attempts.extend(wider.map(|unit| self.attempt(unit, "repair")));
            self.queue = attempts.into();
            self.round += 1;
        }
        self.queue.pop_front()
    }
}

/// The files that the task or the output names, for a language in which no symbols are known.
fn named_files(guide: &Guide, baseline: &Baseline, run: &TestRun) -> Vec<PathBuf> {
    let mut files = guide.files_named_in(&format!("{}\n{}", baseline.task, run.output));
    files.retain(|path| !is_test_path(path));
    files
}
