//! `smidge bench`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::json;
use smidge_bench::{
    Bench, Comparison, Graded, Mining, Run, Selection, Shard, Suite, Summary, TaskSet,
    write_predictions,
};
use smidge_chat::{Measurement, markdown};
use smidge_protocol::{Event, Events, Problem};

use super::{Status, table};
use crate::app::{self, App};
use crate::output::{eprint, printable};

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Run and grade tasks, each within --time-limit (120 s); run it again to resume
    Run {
        #[command(flatten)]
        tasks: Tasks,
        /// Where results are appended [default: the tasks' name with .results.jsonl, in this folder]
        #[arg(long, value_name = "FILE")]
        results: Option<PathBuf>,
    },
    /// Check, with no model, that reference solutions pass here and untouched tasks fail
    Check(Tasks),
    /// Make tasks of the small fixes in this repository's history, and print one on each line
    Mine {
        /// The test command; `{tests}` in it stands for the test files that a commit changed
        #[arg(long, value_name = "COMMAND")]
        test: String,
        /// Stop after this many tasks, the newest first
        #[arg(long, value_name = "N", default_value_t = 20)]
        first: usize,
        /// The most lines that a fix adds and removes, tests aside
        #[arg(long, value_name = "N", default_value_t = 20)]
        most_lines: usize,
        /// Take only commits whose message matches this regular expression, in any case
        #[arg(long, value_name = "PATTERN")]
        grep: Option<String>,
    },
    /// Measure how fast a model on this machine reads and writes, beside the machine's limits
    Speed {
        /// How many candidates share one prompt
        #[arg(long, value_name = "N", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=256))]
        candidates: u16,
    },
    /// List the suites
    List,
    /// Set runs side by side, on the tasks that they share
    Compare {
        /// A results file, a folder of them, or NAME=FILE; files of one name are merged
        #[arg(required = true, value_name = "RUN")]
        runs: Vec<String>,
        /// Also write a page with a plot of solved against time
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
}

#[derive(Args)]
pub(crate) struct Tasks {
    /// A suite, a file of one task a line, or a folder of task folders
    #[arg(value_name = "TASKS")]
    name: PathBuf,
    /// The suite's data, in place of a download
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// Only the tasks with these ids
    #[arg(long = "id", value_name = "ID,...", value_delimiter = ',')]
    ids: Vec<String>,
    /// Only the first N tasks
    #[arg(long, value_name = "N", alias = "count")]
    first: Option<usize>,
    /// Only every Nth task, starting with the Ith (from 1)
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
}

pub(super) async fn run(app: App, action: Action) -> Status {
    match action {
        Action::Run { tasks, results } => measure(app, tasks, results).await,
        Action::Check(tasks) => check(&app, tasks).await,
        Action::Speed { candidates } => speed(&app, candidates.into()).await,
        Action::Mine { test, first, most_lines, grep } => {
            mine(&app, &test, first, most_lines, grep.as_deref()).await
        }
        Action::List => list(&app),
        Action::Compare { runs, html } => compare(&app, &runs, html.as_deref()),
    }
}

impl Tasks {
    async fn open(self, app: &App) -> Result<(Bench, TaskSet, Selection), Problem> {
        let Self { name, data, ids, first, shard } = self;
        let events = shown_events(app);
        let set = match data.as_deref() {
            None => TaskSet::open("".as_ref(), &name, &app.home, &events).await?,
            data => Suite::named(&name.to_string_lossy())?.load(data, &app.home, &events).await?,
        };
        let bench = Bench::new(app.home.clone(), app::sources(&app.cli))?
            .with_registry(app.tools.clone())
            .with_events(events);
        Ok((bench, set, Selection { ids, first, shard }))
    }
}

async fn mine(
    app: &App,
    test: &str,
    first: usize,
    most_lines: usize,
    grep: Option<&str>,
) -> Status {
    let bench = Bench::new(app.home.clone(), app::sources(&app.cli))?;
    let mut mining = Mining::open(&app.cli.options.folder, test, most_lines, grep).await?;
    let (commits, mut found) = (mining.commits_left(), 0);
    while found < first
        && let Some(tried) = mining.try_next(&bench).await?
    {
        let note = tried.map_or_else(std::convert::identity, |mined| {
            found += 1;
            app.output.line(&json!(mined).to_string());
            format!("[{found}/{first}] {}: {}", mined.task.id, mined.subject)
        });
        eprint(&printable(&format!("{note}\n")));
    }
    if found == 0 {
        return Err(Problem::task(
            format!(
                "{commits} commits change tests and at most {most_lines} lines of code, and none makes a task"
            ),
            "check that --test works in a fresh checkout with nothing installed into it, or raise --most-lines",
        ));
    }
    Ok(0)
}

async fn speed(app: &App, candidates: usize) -> Status {
    if app::remote(app.model_name()).is_some() {
        return Err(Problem::usage(
            format!(
                "`bench speed` measures only a model that smidge runs itself, and `{}` is none",
                app.model_name()
            ),
            "name one from `smidge models`, or a GGUF file, with --model",
        ));
    }
    let (data, rows) = crate::local::measure_speed(
        app.model_name(),
        candidates,
        &app.home,
        &app.settings,
        &shown_events(app),
    )
    .await?;
    app.output.result(&data, &table(&rows));
    Ok(0)
}

fn list(app: &App) -> Status {
    let suites = Suite::all().iter();
    let rows: Vec<_> = suites.clone().map(|it| vec![it.name.into(), it.about.into()]).collect();
    let data: Vec<_> = suites.map(|it| json!({ "name": it.name, "about": it.about })).collect();
    app.output.result(&json!(data), &table(&rows));
    Ok(0)
}

async fn check(app: &App, tasks: Tasks) -> Status {
    let (bench, set, selection) = tasks.open(app).await?;
    let (tasks, mut faults) = (selection.of(&set)?, serde_json::Map::new());
    let total = tasks.len();
    for (done, task) in (1..).zip(tasks) {
        let fault = bench.check(task).await?;
        let finding = fault.as_deref().unwrap_or("sound");
        eprint(&printable(&format!("[{done}/{total}] {}: {finding}\n", task.id)));
        faults.extend(fault.map(|fault| (task.id.clone(), fault.into())));
    }
    let sound = total - faults.len();
    let text = format!("{sound} of {total} tasks pass with their solution and fail without it.");
    app.output.result(&json!({ "tasks": total, "sound": sound, "faults": faults }), &text);
    Ok((sound < total).into())
}

async fn measure(mut app: App, tasks: Tasks, results: Option<PathBuf>) -> Status {
    let results = results.unwrap_or_else(|| default_results(&tasks.name, tasks.shard));
    let (bench, set, selection) = tasks.open(&app).await?;
    // The model is opened under the settings that are recorded, and keeps nothing of the tasks.
    app.settings = bench.settings().clone();
    app.cli.no_session = true;

    let output = &app.output;
    let show = |graded: Graded| {
        output.finish();
        eprint(&printable(&format!("{graded}\n")));
        if output.is_stream() {
            output.result(&json!({ "type": "graded", "record": graded.record }), "");
        }
    };
    let run = bench.run(&set, &selection, app.models(), &results, show).await?;
    let summaries = [run.summary()];
    let mut data = json!(summaries[0]);
    data["type"] = "summary".into();
    data["results"] = results.to_string_lossy().into();
    let figures = table(&Summary::table(&summaries));
    let mut text = format!("{figures}\n\nThe results are in {}.", results.display());
    if let Some(path) = write_predictions(&set, &results)? {
        text += &format!("\nThe predictions are in {}.", path.display());
        data["predictions"] = path.to_string_lossy().into();
    }
    output.result(&data, &text);
    Ok(0)
}

/// `/bench SUITE [COUNT]`. Its results are kept among smidge's own, by the conditions of the run.
pub(crate) async fn in_conversation(
    app: &App,
    measurement: Measurement<'_>,
) -> Result<String, Problem> {
    let Measurement { arguments, models, mode, events, say } = measurement;
    let counted = arguments.rsplit_once(char::is_whitespace);
    let counted = counted.and_then(|(name, count)| Some((name.trim(), Some(count.parse().ok()?))));
    let (name, first) = counted.unwrap_or((arguments, None));
    let set = TaskSet::open(&app.cli.options.folder, name.as_ref(), &app.home, &events).await?;

    let mut sources = app::sources(&app.cli);
    // Nobody is asked anything in a benchmark, and its commands stay in the sandbox.
    sources.flags.permissions = None;
    sources.flags.mode = mode.or(sources.flags.mode);
    let bench =
        Bench::new(app.home.clone(), sources)?.with_registry(app.tools.clone()).with_events(events);

    let stem = Path::new(name).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let file = format!("{stem}.{}.results.jsonl", bench.conditions(&models).await?.digest(&set));
    let results = app.home.data.join("bench").join(file);
    let selection = Selection { first, ..Selection::default() };
    let run = bench
        .run(&set, &selection, models, &results, |graded: Graded| say(graded.to_string()))
        .await?;

    let figures = Summary::table(&[run.summary()]).into_iter().skip(1);
    let mut report: String =
        figures.map(|row| format!("- {}\n", markdown(row.join(": ").trim()))).collect();
    report += &format!("\nThe results are in `{}`.", results.display());
    if let Some(path) = write_predictions(&set, &results)? {
        report += &format!(" The predictions are in `{}`.", path.display());
    }
    Ok(report)
}

/// Each shard gets a file of its own, so that they can share a folder.
fn default_results(tasks: &Path, shard: Option<Shard>) -> PathBuf {
    let name = tasks.file_stem().map_or("tasks".into(), |name| name.to_string_lossy());
    let shard = shard.map(|shard| format!(".{shard}").replace('/', "-of-")).unwrap_or_default();
    format!("{name}{shard}.results.jsonl").into()
}

/// Notices, and a live line at a terminal; with `--debug`, all but what the results file holds.
fn shown_events(app: &App) -> Events {
    let (events, debug) = (app.output.events(), app.cli.options.debug);
    let is_terminal = std::io::stderr().is_terminal();
    Events::new(move |event| {
        let is_shown = match event {
            Event::Result(_) | Event::Diff { .. } => false,
            Event::Notice { .. } => true,
            Event::Progress { .. } | Event::Generating { .. } => debug || is_terminal,
            _ => debug,
        };
        if is_shown {
            events.send(event);
        }
    })
}

fn compare(app: &App, arguments: &[String], html: Option<&Path>) -> Status {
    let groups = named_files(arguments);
    let runs = groups.iter().map(|(name, files)| Run::read(name, files));
    let comparison = Comparison::new(runs.collect::<Result<_, _>>()?)?;
    if let Some(path) = html {
        write_page(path, &comparison)?;
    }
    let (summaries, caveat) = (comparison.summaries(), comparison.caveat());
    let mut text = table(&Summary::table(&summaries));
    text.extend(caveat.iter().map(|caveat| format!("\n\n{caveat}")));
    app.output.result(&json!({ "runs": summaries, "caveat": caveat }), &text);
    Ok(0)
}

fn write_page(path: &Path, comparison: &Comparison) -> Result<(), Problem> {
    let problem = |why: &dyn std::fmt::Display| {
        let cause = format!("cannot write the page to {}: {why}", path.display());
        Problem::usage(cause, "name another file, as in --html report.html")
    };
    // `--html *.jsonl` would otherwise destroy hours of results.
    let holds_results = path.is_file()
        && Run::read("", &[path.to_owned()]).is_ok_and(|run| !run.records.is_empty());
    if holds_results {
        return Err(problem(&"it holds results"));
    }
    std::fs::write(path, comparison.html()).map_err(|error| problem(&error))
}

/// A file with no name is called by its stem, or by its whole path if another has that stem.
fn named_files(arguments: &[String]) -> Vec<(String, Vec<PathBuf>)> {
    let mut groups: Vec<(String, Vec<PathBuf>)> = Vec::new();
    for argument in arguments {
        let stem = Run::name_of(argument.as_ref());
        let namesakes = arguments.iter().filter(|it| Run::name_of(it.as_ref()) == stem);
        let (name, file) = match argument.split_once('=') {
            Some(named) if !Path::new(argument).exists() => named,
            _ if namesakes.count() > 1 => (argument.as_str(), argument.as_str()),
            _ => (stem.as_str(), argument.as_str()),
        };
        match groups.iter_mut().find(|(known, _)| known == name) {
            Some((_, files)) => files.push(file.into()),
            None => groups.push((name.to_owned(), vec![file.into()])),
        }
    }
    groups
}
