//! Runs tasks, and grades what the agent leaves.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use smidge_agent::{Agent, Model, Models};
use smidge_model::{Meter, Request};
use smidge_protocol::{Events, Fault, Message, Outcome, Permissions, Problem, Role, Stop};
use smidge_settings::{Home, Settings, Sources};
use smidge_tools::{Registry, Toolkit, problem};
use smidge_workspace::Command;

use crate::results::Journal;
use crate::scratch::Project;
use crate::tally::Tally;
use crate::{Conditions, Files, Record, Run, Selection, Task, TaskSet};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(120);
const GRADING_LIMIT: Duration = Duration::from_secs(30);
/// The smallest budget that every provider accepts.
const PROBE_TOKENS: usize = 16;

/// The settings and tools under which tasks are run.
pub struct Bench {
    home: Home,
    sources: Sources,
    settings: Settings,
    registry: Registry,
    events: Events,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Grade {
    pub solved: bool,
    /// As in [`Record::withheld`].
    pub withheld: Option<bool>,
}

/// A task that has just been recorded. It is number `done` of the `total` that were chosen.
#[derive(Debug, Clone, Copy)]
pub struct Graded<'a> {
    pub record: &'a Record,
    pub done: usize,
    pub total: usize,
}

impl Bench {
    /// The user's settings and `sources` apply, but not those of the current folder's project. A
    /// task's own are never trusted, and only a flag can lift the sandbox's permissions.
    pub fn new(home: Home, mut sources: Sources) -> Result<Self, Problem> {
        let empty = Project::new(&[])?;
        sources.trust_for_this_run = false;
        sources.flags.permissions.get_or_insert(Permissions::Workspace);
        let limit = Settings::load(&home, &empty.root, sources.clone())?.time_limit;
        sources.flags.time_limit = limit.or(Some(DEFAULT_TIME_LIMIT));
        let settings = Settings::load(&home, &empty.root, sources.clone())?;
        Ok(Self {
            home,
            sources,
            settings,
            registry: Registry::default(),
            events: Events::default(),
        })
    }

    /// `events` gets those of the engine, for each task in turn.
    pub fn with_events(self, events: Events) -> Self {
        Self { events, ..self }
    }

    pub fn with_registry(self, registry: Registry) -> Self {
        Self { registry, ..self }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Runs the chosen tasks that the file at `results` lacks, and returns the results of all the
    /// chosen ones. After an error, or if the future is dropped, the task in hand is not recorded.
    pub async fn run(
        &self,
        set: &TaskSet,
        selection: &Selection,
        models: impl Into<Models>,
        results: &Path,
        mut on_graded: impl FnMut(Graded),
    ) -> Result<Run, Problem> {
        let (tasks, models, began) = (selection.of(set)?, models.into(), Instant::now());
        let model = models.get(Role::Main).await?;
        let mut loading = began.elapsed().as_secs_f64();
        let conditions = Conditions::new(&model.capabilities().name, &self.settings);
        let (mut journal, earlier) = Journal::open(results, set.digest(), &conditions)?;

        let mut records: HashMap<_, _> =
            earlier.into_iter().map(|record| (record.id.clone(), record)).collect();
        let pending: Vec<_> = tasks.iter().filter(|task| !records.contains_key(&task.id)).collect();
        let (total, recorded) = (tasks.len(), tasks.len() - pending.len());
        if recorded > 0 {
            let file = results.display();
            self.events.notice(format!("{recorded} of the {total} tasks are in {file} already"));
        }
        if !self.toolkit(&Project::new(&[])?)?.sandbox().is_sandboxed() {
            self.events.notice("the tasks run without a sandbox; see `smidge doctor`");
        }
        for (done, task) in (recorded + 1..).zip(pending) {
            let record = (self.measure(task, &models, std::mem::take(&mut loading)).await)
                .map_err(|problem| Problem {
                    cause: format!("{}: {}", task.id, problem.cause),
                    ..problem
                })?;
            journal.append(&record)?;
            on_graded(Graded { record: &record, done, total });
            records.insert(task.id.clone(), record);
        }
        Ok(Run {
            name: results.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            conditions: Some(conditions),
            records: tasks.iter().filter_map(|task| records.remove(&task.id)).collect(),
        })
    }

    /// Tests `files`, which stand in place of the task's own, beside its untouched tests.
    pub async fn grade(&self, task: &Task, files: &Files) -> Result<Grade, Problem> {
        let solved = self.passes(&task.test, &[files, &task.tests]).await?;
        let withheld = match task.withheld.as_ref().filter(|_| solved) {
            Some(it) => Some(self.passes(&it.test, &[files, &task.tests, &it.tests]).await?),
            None => None,
        };
        Ok(Grade { solved, withheld })
    }

    async fn passes(&self, test: &str, layers: &[&Files]) -> Result<bool, Problem> {
        let project = Project::new(layers)?;
        let toolkit = self.toolkit(&project)?;
        let ran = toolkit.shell().run(&Command::new(test, GRADING_LIMIT)).await;
        Ok(ran.map_err(problem)?.succeeded())
    }

    async fn measure(&self, task: &Task, models: &Models, loading: f64) -> Result<Record, Problem> {
        let project = Project::new(&[&task.files, &task.tests])?;
        project.commit().await?;
        let toolkit = self.toolkit(&project)?;
        let workspace = Arc::clone(toolkit.workspace());

        let tally = Arc::new(Mutex::new(Tally::new(Instant::now())));
        let (counter, listener) = (Arc::clone(&tally), self.events.clone());
        let events = Events::new(move |event| {
            counter.lock().unwrap().note(&event, Instant::now());
            listener.send(event);
        });
        let request = smidge_agent::Task::new(&task.prompt).with_test(&task.test);
        // The agent is dropped at once, and with it whatever it left running.
        let outcome = Agent::new(toolkit.with_events(events), models.clone()).run(request).await;
        let work = tally.lock().unwrap().work(&outcome, loading);
        had_its_chance(&outcome, &models.get(Role::Main).await?).await?;

        // A file that was deleted, or that now leads out of the folder, is left out.
        let as_left = task.files.keys().filter_map(|path| {
            let bytes = workspace.resolve(path).and_then(|real| workspace.read(&real)).ok()?;
            Some((path.clone(), String::from_utf8_lossy(&bytes).into_owned()))
        });
        let Grade { solved, withheld } = self.grade(task, &as_left.collect::<Files>()).await?;
        Ok(Record {
            id: task.id.clone(),
            solved,
            seconds: outcome.seconds,
            exit: Some(outcome.exit_status().into()),
            withheld,
            work: Some(work),
        })
    }

    fn toolkit(&self, project: &Project) -> Result<Toolkit, Problem> {
        let settings = Settings::load(&self.home, &project.root, self.sources.clone())?;
        let toolkit = Toolkit::new(&project.root, &project.home(&self.home), settings)?;
        Ok(toolkit.with_registry(self.registry.clone()))
    }
}

/// An error if the outcome says more about this machine or the model's server than about the agent.
async fn had_its_chance(outcome: &Outcome, model: &Arc<dyn Model>) -> Result<(), Problem> {
    match &outcome.error {
        Some(error) if error.fault == Fault::Model => Err(error.clone()),
        // Such as a test runner that is not installed. After a change, it may be the agent's doing.
        Some(error) if error.fault == Fault::Usage && outcome.changed_files.is_empty() => {
            Err(error.clone())
        }
        // The time may have run out while a server that had gone was being tried again.
        None if outcome.stop == Stop::TimeLimit => {
            let probe = Request {
                max_tokens: PROBE_TOKENS,
                ..Request::new(vec![Message::user("Say OK.")])
            };
            match Meter::new(Events::default()).ask(model, probe).await {
                Err(error) if error.fault == Fault::Model => Err(error),
                _ => Ok(()),
            }
        }
        _ => Ok(()),
    }
}
