//! Runs the tasks that a results file lacks.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use smidge_agent::Models;
use smidge_protocol::{Events, Permissions, Problem, Role};
use smidge_settings::{Home, Settings, Sources};
use smidge_tools::{Registry, Toolkit};

use crate::harness::Harness;
use crate::results::Journal;
use crate::scratch::Project;
use crate::{Conditions, Record, Run, Selection, TaskSet};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(120);

/// The settings and tools under which tasks are run.
pub struct Bench {
    home: Home,
    sources: Sources,
    settings: Settings,
    registry: Registry,
    pub(crate) events: Events,
    pub(crate) harness: Harness,
}

/// A task that has just been recorded. It is number `done` of the `total` that were chosen.
#[derive(Debug, Clone, Copy)]
pub struct Graded<'a> {
    pub record: &'a Record,
    pub done: usize,
    pub total: usize,
}

impl fmt::Display for Graded<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{}/{}] {}", self.done, self.total, self.record)
    }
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
            harness: Harness::default(),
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

    /// What a run on the main one of `models` is recorded with.
    pub async fn conditions(&self, models: &Models) -> Result<Conditions, Problem> {
        Ok(Conditions::new(&models.get(Role::Main).await?.capabilities().name, &self.settings))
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
        let conditions = self.conditions(&models).await?;
        let mut loading = began.elapsed().as_secs_f64();
        let digest = set.digest();
        let (mut journal, earlier) = Journal::open(results, digest.clone(), &conditions)?;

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
            let record = (self.attempt(task, &models, std::mem::take(&mut loading)).await)
                .map_err(|problem| Problem {
                    cause: format!("{}: {}", task.id, problem.cause),
                    ..problem
                })?;
            journal.append(&record)?;
            on_graded(Graded { record: &record, done, total });
            records.insert(task.id.clone(), record);
        }
        Ok(Run {
            name: Run::name_of(results),
            conditions: Some(conditions),
            task_sets: [digest].into(),
            records: tasks.iter().filter_map(|task| records.remove(&task.id)).collect(),
        })
    }

    pub(crate) fn toolkit(&self, project: &Project) -> Result<Toolkit, Problem> {
        let settings = Settings::load(&self.home, &project.root, self.sources.clone())?;
        // The user's usual test command is for their own projects.
        let settings = settings.with_test(None);
        let toolkit = Toolkit::new(&project.root, &project.home(&self.home), settings)?;
        Ok(toolkit.with_registry(self.registry.clone()))
    }
}
