//! The suites that are built in.

use std::sync::Arc;

use smidge_agent::Model;
use smidge_bench::{Grade, Grader, Selection, Solution};
use smidge_protocol::Mode;

use crate::scene::{Scene, mock};

/// For each task, a slip that turns its reference solution into a wrong one.
const SLIPS: [(&str, &str, &str); 10] = [
    ("context-visualiser", "max(1, ", "max(0, "),
    ("job-planner", "needs & lost", "failed in needs"),
    ("layered-settings", "merged = dict(base)", "merged = base"),
    ("log-analyser", "mean(times[path])", "sum(times[path])"),
    ("model-proxy", "return error.code", "return 502"),
    ("model-router", "except ConnectionError", "except Exception"),
    ("rate-limiter", "min(self.capacity, ", "min(1e9, "),
    ("second-currency", "order.get('currency', 'USD')", "'USD'"),
    ("skill-generator", "\"x\"", "\"w\""),
    ("stream-reader", ".removesuffix(\"\\r\")", ""),
];

#[tokio::test]
async fn each_grader_passes_the_reference_and_fails_the_start_and_a_slip() {
    let scene = Scene::new();
    let (set, bench) = (scene.suite("builtin", None).await.unwrap(), scene.bench());
    assert_eq!(set.tasks().len(), SLIPS.len());
    for (task, (id, right, wrong)) in set.tasks().iter().zip(SLIPS) {
        assert_eq!((&*task.id, bench.check(task).await.unwrap()), (id, None));
        assert!(matches!(task.grader, Grader::Tests { are_hidden: true, .. }));
        let mut files = task.reference.clone().unwrap().files;
        files.values_mut().for_each(|text| *text = text.replace(right, wrong));
        assert!(!bench.judge(task, &Solution::of_files(files)).await.unwrap().is_solved(), "{id}");
    }
}

#[tokio::test]
async fn each_question_takes_its_answer_and_no_wrong_or_hedged_one() {
    let scene = Scene::new();
    let (set, bench) = (scene.suite("golden", None).await.unwrap(), scene.bench());
    assert_eq!(set.tasks().len(), 12);
    for task in set.tasks() {
        assert_eq!(bench.check(task).await.unwrap(), None, "{}", task.id);
        let Grader::Mentions { right, wrong } = &task.grader else { panic!("{task:?}") };
        let hedged = format!("{} or {}", right.join(" and "), wrong[0]);
        for reply in [&task.prompt, &wrong[0], &hedged] {
            let verdict = bench.judge(task, &Solution::of_text(reply)).await.unwrap();
            assert!(matches!(verdict, Grade::Failed { .. }), "{reply}");
        }
    }
}

#[tokio::test]
async fn the_code_that_guided_mode_lists_is_no_answer() {
    let mut scene = Scene::new();
    scene.flags.mode = Some(Mode::Guided);
    let (set, bench) = (scene.suite("golden", None).await.unwrap(), scene.bench());
    let only = Selection { ids: vec!["late-fee".into()], ..Selection::default() };
    let model: Arc<dyn Model> = mock(["It is amount_owed.".into()]);
    let run = bench.run(&set, &only, model, &scene.path("results.jsonl"), |_| {}).await.unwrap();
    let summary = &run.records[0].work.as_ref().unwrap().summary;
    // `check_out` is one of the question's wrong answers.
    assert!(summary.contains("check_out") && run.records[0].solved, "{summary}");
}
