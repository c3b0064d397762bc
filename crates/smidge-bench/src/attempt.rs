//! One task, from its scratch folder to its record.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use smidge_agent::{Agent, Model, Models};
use smidge_model::{Meter, Request};
use smidge_protocol::{Events, Fault, Message, Outcome, Problem, Role, Stop};
use smidge_tools::clip_middle;
use smidge_workspace::Workspace;

use crate::scratch::Project;
use crate::tally::Tally;
use crate::{Bench, Grade, Grader, Record, Solution, Task, answer, git};

/// The smallest budget that every provider accepts.
const PROBE_TOKENS: usize = 16;
/// The most of the tests' output that a second try is shown.
const FEEDBACK_BYTES: usize = 4000;

impl Bench {
    pub(crate) async fn attempt(
        &self,
        task: &Task,
        models: &Models,
        loading: f64,
    ) -> Result<Record, Problem> {
        let project = Project::for_agent(task).await?;
        let toolkit = self.toolkit(&project)?;
        let workspace = Arc::clone(toolkit.workspace());

        let tally = Arc::new(Mutex::new(Tally::new(Instant::now())));
        let (counter, listener) = (Arc::clone(&tally), self.events.clone());
        let events = Events::new(move |event| {
            counter.lock().unwrap().note(&event, Instant::now());
            listener.send(event);
        });
        let mut agent = Agent::new(toolkit.with_events(events), models.clone());
        let model = models.get(Role::Main).await?;
        let mut first = smidge_agent::Task::new(&task.prompt);
        first.test = task.grader.shows_tests().then(|| task.test.clone());
        let mut outcome = agent.run(first).await;

        let has_second_try = matches!(task.grader, Grader::Tests { has_second_try: true, .. });
        // Otherwise the agent is dropped at once, and with it whatever it left running.
        let agent = has_second_try.then_some(agent);
        had_its_chance(&outcome, &model).await?;
        let solution = as_left(task, &workspace, &outcome).await?;
        let mut verdict = self.judge(task, &solution).await?;
        let first_try = has_second_try.then(|| verdict.is_solved());

        if matches!(verdict, Grade::Failed { .. })
            && let Some(why) = self.failing_reference(task).await?
        {
            verdict = Grade::Ungraded { why };
        }
        if let (Some(mut agent), Grade::Failed { output }) = (agent, &verdict) {
            tally.lock().unwrap().go_on(Instant::now());
            let second = agent.run(second_try(task, output)).await;
            drop(agent);
            had_its_chance(&second, &model).await?;
            verdict = self.judge(task, &as_left(task, &workspace, &second).await?).await?;
            outcome = both(outcome, second);
        }

        Ok(Record {
            id: task.id.clone(),
            task: Some(task.digest()),
            solved: verdict.is_solved(),
            seconds: outcome.seconds,
            exit: Some(outcome.exit_status().into()),
            withheld: if let Grade::Solved { withheld } = verdict { withheld } else { None },
            first_try,
            ungraded: if let Grade::Ungraded { why } = verdict { Some(why) } else { None },
            prediction: match task.grader {
                Grader::Answer { .. } => Some(answer::in_reply(&solution.text).to_owned()),
                Grader::Patch { .. } => Some(solution.text),
                _ => None,
            },
            work: Some(tally.lock().unwrap().work(&outcome, loading)),
        })
    }
}

async fn as_left(task: &Task, folder: &Workspace, outcome: &Outcome) -> Result<Solution, Problem> {
    // A file that was deleted, or that now leads out of the folder, is left out.
    let files = task.files.keys().filter_map(|path| {
        let bytes = folder.resolve(path).and_then(|real| folder.read(&real)).ok()?;
        Some((path.clone(), String::from_utf8_lossy(&bytes).into_owned()))
    });
    Ok(match &task.grader {
        Grader::Tests { .. } => Solution::of_files(files.collect()),
        Grader::Patch { commit, .. } => {
            Solution::of_text(git::patch_since(folder.root(), commit).await?)
        }
        _ => Solution::of_text(answer::reply(outcome)),
    })
}

fn second_try(task: &Task, output: &str) -> smidge_agent::Task {
    let text = format!("Fix {} so that these errors go away.", task.file_names());
    let attachment = Some(clip_middle(output.trim(), FEEDBACK_BYTES));
    smidge_agent::Task::new(text).with_attachment(attachment)
}

fn both(first: Outcome, mut second: Outcome) -> Outcome {
    second.seconds += first.seconds;
    second.iterations += first.iterations;
    second.usage += first.usage;
    second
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
