use std::fs;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use smidge_agent::{Model, Problem};
use smidge_bench::{Files, Solution};
use smidge_model::{Capabilities, Request, Sink};
use smidge_protocol::{Mode, Stop};

use crate::scene::*;

#[tokio::test]
async fn the_grade_does_not_rest_on_the_agents_word() {
    let scene = Scene::new();
    let withheld =
        json!({ "test": "sh exact.sh", "tests": { "exact.sh": "grep -qx right word.txt" } });
    let hidden = |id| with(with(task(id), "withheld", withheld.clone()), "answer", json!("zebra"));
    let outside = scene.write("outside.txt", "right\n");
    let tasks = [
        hidden("exact"),
        hidden("sloppy"),
        with(task("new-file"), "test", json!("sh check.sh || test -e extra.txt")),
        hidden("link"),
    ];
    let replies = [
        doing("ls -a; git log --format=%s; echo right > word.txt"),
        doing("echo alright > word.txt"),
        doing("touch extra.txt"),
        doing(&format!("ln -sf {} word.txt", outside.display())),
    ];
    let model = mock(replies.concat());
    let run = scene.run(&tasks, model.clone()).await.unwrap();

    let grades: Vec<_> = run.records.iter().map(|it| (it.solved, it.withheld)).collect();
    assert_eq!(grades, [(true, Some(true)), (true, Some(false)), (false, None), (false, None)]);
    assert!(run.records[2].is_false_success());
    let summary = run.summary();
    assert_eq!((summary.solved, summary.withheld_graded, summary.withheld_failed), (2, 2, 1));
    assert!(run.records[0].work.as_ref().unwrap().diff.contains("-wrong\n+right\n"));

    let seen = format!("{:?}", model.requests());
    assert!(seen.contains(r"word.txt\nstart"), "{seen}");
    assert!(!seen.contains("zebra") && !seen.contains("exact.sh"));
    let kept = fs::read_dir(scene.path("home")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(kept.collect::<Vec<_>>(), ["settings.toml"]);
}

#[tokio::test]
async fn grading_uses_the_original_tests_in_the_sandbox() {
    let scene = Scene::new();
    scene.write("home/settings.toml", "permissions = 'full'\n");
    let test = format!("touch {}; sh check.sh", scene.path("escaped").display());
    let set = scene.tasks(&[with(task("a"), "test", json!(test))]).unwrap();
    let files =
        Files::from([("word.txt".into(), "wrong".into()), ("check.sh".into(), "true".into())]);
    let verdict = scene.bench().judge(&set.tasks()[0], &Solution::of_files(files)).await;
    assert!(!verdict.unwrap().is_solved());
    assert!(!scene.path("escaped").exists());
}

#[tokio::test]
async fn a_guided_search_is_accounted_for() {
    let mut scene = Scene::new();
    scene.flags.mode = Some(Mode::Guided);
    let task = json!({
        "id": "double",
        "prompt": "Fix the failing test",
        "test": "python3 test_calc.py",
        "files": { "calc.py": "def double(x):\n    return x + 2\n" },
        "tests": { "test_calc.py": "from calc import double\nassert double(5) == 10\n" },
    });
    let reply = |body: &str| json!({ "text": format!("```python\ndef double(x):\n    return {body}\n```"), "delay_ms": 20 });
    let run = scene.run(&[task], mock([reply("x - 2"), reply("x * 2")])).await.unwrap();
    let summary = run.summary();
    assert_eq!((summary.solved, summary.candidates["passed"]), (1, 1));
    let (time, usage) = (summary.time.unwrap(), summary.usage.unwrap());
    assert!(time.generating > 0.0 && time.testing > 0.0 && usage.output_tokens > 0, "{summary:?}");
}

#[tokio::test]
async fn a_run_resumes_from_whatever_part_of_a_line_was_written() {
    let (scene, tasks) = (Scene::new(), [task("a"), task("é")]);
    let whole = scene.run(&tasks, mock([solving(), solving()].concat())).await.unwrap();
    let text = scene.results();
    let accent = text.find('é').unwrap();
    for (length, is_repeated) in
        [(accent + 1, true), (text.len() - 2, true), (text.len() - 1, false)]
    {
        scene.write("results.jsonl", &text.as_bytes()[..length]);
        let model = mock(solving());
        let resumed = scene.run(&tasks, model.clone()).await.unwrap();
        assert_eq!(model.requests().len(), if is_repeated { 2 } else { 0 });
        assert_eq!((&resumed.records[0], resumed.summary().solved), (&whole.records[0], 2));
        assert_eq!(scene.results().lines().count(), 3);
    }
}

#[tokio::test]
async fn results_under_other_conditions_are_refused_and_left_alone() {
    let (mut scene, tasks) = (Scene::new(), [task("a")]);
    scene.run(&tasks, mock(solving())).await.unwrap();
    let before = scene.results();

    let reworded = [with(task("a"), "prompt", json!("Fix it"))];
    assert_refused(scene.run(&reworded, mock([])).await, "other tasks");
    assert_refused(scene.run(&tasks, Gone::after(0)).await, "another model (mock, not gone)");
    scene.flags.mode = Some(Mode::Tools);
    assert_refused(scene.run(&tasks, mock([])).await, r#"(the defaults, not mode="tools")"#);
    scene.flags.time_limit = Some(Duration::from_secs(60));
    assert_refused(scene.run(&tasks, mock([])).await, "another time limit (120 s, not 60 s)");
    let held = fs::File::open(scene.path("results.jsonl")).unwrap();
    held.lock().unwrap();
    assert_refused(scene.run(&tasks, mock([])).await, "another run is writing");
    held.unlock().unwrap();
    assert_eq!(scene.results(), before);

    for (foreign, cause) in [
        ("my notes\n{", "results.jsonl:1:"),
        (r#"{"id": "a", "solved": true, "seconds": 1, "exit": 0}"#, "not written by"),
        (r#"{"smidge_bench": 2}"#, "a newer smidge"),
    ] {
        scene.write("results.jsonl", foreign);
        let problem = scene.run(&tasks, mock([])).await.unwrap_err();
        assert!(problem.cause.contains(cause) && !problem.hint.contains("delete"), "{problem}");
        assert_eq!(scene.results(), foreign);
    }
}

/// Keeps its first requests waiting, as while it tries a server again, and fails the later ones.
struct Gone(Capabilities, tokio::sync::Semaphore);

impl Gone {
    fn after(waits: usize) -> Arc<Self> {
        Arc::new(Self(Capabilities::basic("gone", 8192), tokio::sync::Semaphore::new(waits)))
    }
}

#[async_trait::async_trait]
impl Model for Gone {
    fn capabilities(&self) -> &Capabilities {
        &self.0
    }

    async fn sample(&self, request: Request, _: &Sink) -> Result<(), Problem> {
        if !request.tools.is_empty() && self.1.forget_permits(1) == 1 {
            std::future::pending::<()>().await;
        }
        Err(Problem::model("no server", "start it"))
    }
}

#[tokio::test]
async fn what_is_not_the_agents_fault_stops_the_run_unrecorded() {
    let mut scene = Scene::new();
    let uninstalled = with(task("a"), "test", json!("no-such-runner"));
    assert_refused(scene.run(&[uninstalled], mock([])).await, "a: the test command cannot run");
    assert_refused(scene.run(&[task("a")], Gone::after(0)).await, "a: no server");
    scene.flags.time_limit = Some(Duration::from_millis(300));
    assert_refused(scene.run(&[task("a")], Gone::after(1)).await, "a: no server");
    assert_eq!(scene.results(), "");

    let endless = with(task("a"), "tests", json!({ "check.sh": "[ -d .git ] && sleep 600" }));
    let run = scene.run(&[endless], mock([])).await.unwrap();
    assert_eq!(run.records[0].work.as_ref().unwrap().stop, Stop::TimeLimit);
}
