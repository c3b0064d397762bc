use std::sync::Arc;

use serde_json::json;
use smidge_agent::{Agent, Event, Model, Task};
use smidge_protocol::{Answer, Stop, TrialResult};

use crate::scene::*;

const GUIDED: &str = "mode = 'guided'\n";

fn verdicts(scene: &Scene) -> Vec<TrialResult> {
    let verdict = |event: &Event| {
        if let Event::Candidate { verdict, .. } = event { Some(*verdict) } else { None }
    };
    scene.events.lock().unwrap().iter().filter_map(verdict).collect()
}

#[tokio::test]
async fn bad_candidates_are_dropped_and_the_one_that_passes_is_kept() {
    let scene = Scene::with_bug().settings(GUIDED);
    let body = |body: &str| code(&format!("def double(x):\n    {body}\n"));
    let replies = [
        code(BUGGY),
        body("return ("),
        body("exit(0)"),
        body("while True: pass"),
        body("return 0"),
        body("return 0 "),
        body("return -1"),
        code(FIXED),
    ];
    let (outcome, _) = scene.run(fix_task(), replies).await;
    assert!(
        outcome.verified && outcome.summary.starts_with("Fixed calc.py:1 double."),
        "{outcome:?}"
    );
    assert_eq!(scene.read("calc.py"), FIXED);
    for verdict in [
        TrialResult::Duplicate,
        TrialResult::Malformed,
        TrialResult::Dishonest,
        TrialResult::TimedOut,
        TrialResult::Passed,
    ] {
        assert!(verdicts(&scene).contains(&verdict), "{verdict:?}");
    }
}

#[tokio::test]
async fn giving_up_leaves_the_files_as_they_were() {
    let scene = Scene::with_bug().settings("mode = 'guided'\nmax_turns = 2");
    let (outcome, model) = scene
        .run(fix_task(), (0..9).map(|n| code(&format!("def double(x):\n    return {n}\n"))))
        .await;
    assert_eq!((outcome.stop, outcome.iterations, model.requests().len()), (Stop::GaveUp, 4, 4));
    assert_eq!((scene.read("calc.py"), outcome.changed_files), (BUGGY.into(), vec![]));
    assert!(scene.toolkit().history().list().unwrap().is_empty());
}

#[tokio::test]
async fn progress_in_one_file_is_kept_while_another_is_searched() {
    let tests = format!(
        "from text import shout\n{TESTS}\n    def test_shout(self):\n        self.assertEqual(shout('a'), 'A')\n"
    );
    let scene = Scene::new(&[
        ("calc.py", BUGGY),
        ("text.py", "def shout(s):\n    return s\n"),
        ("test_calc.py", &tests),
    ])
    .settings(GUIDED);
    let both = code(&format!("{FIXED}\ndef shout(s):\n    return s.upper()\n"));
    let (outcome, _) = scene.run(fix_task(), vec![both; 40]).await;
    assert!(outcome.verified && verdicts(&scene).contains(&TrialResult::Improved), "{outcome:?}");
    assert_eq!(outcome.changed_files, ["calc.py", "text.py"]);
}

#[tokio::test]
async fn the_unit_widens_to_the_file_to_mend_a_constant() {
    let source = "FACTOR = 3\n\ndef double(x):\n    return x * FACTOR\n";
    let scene = Scene::new(&[("calc.py", source), ("test_calc.py", TESTS)]).settings(GUIDED);
    assert!(scene.run(fix_task(), vec![code(&source.replace('3', "2")); 40]).await.0.verified);
}

#[tokio::test]
async fn tests_that_hang_are_not_waited_for() {
    let scene = Scene::new(&[
        ("calc.py", "import time\ndef double(x):\n    time.sleep(600)\n"),
        ("test_calc.py", TESTS),
    ])
    .settings(GUIDED);
    assert!(scene.run(fix_task(), [code(FIXED)]).await.0.verified);
}

#[tokio::test]
async fn a_search_asks_once_to_run_and_once_for_its_winner() {
    let scene = Scene::with_bug().settings("mode = 'guided'\npermissions = 'ask'");
    let person = Person::answering([Answer::Once, Answer::No { reason: String::new() }]);
    let model: Arc<dyn Model> = mock([code("def double(x):\n    return 0\n"), code(FIXED)]);
    let outcome =
        Agent::new(scene.toolkit().with_approver(person.clone()), model).run(fix_task()).await;
    let asked = person.asked.lock().unwrap();
    assert!(
        asked.len() == 2
            && asked[0].detail == UNITTEST
            && asked[1].detail.contains("+    return x * 2"),
        "{asked:?}"
    );
    assert_eq!((outcome.success, scene.read("calc.py")), (false, BUGGY.into()));
}

#[tokio::test]
async fn without_tests_a_request_gets_an_answer_an_edit_a_file_or_a_command() {
    let scene = Scene::new(&[("calc.py", BUGGY)]).settings(GUIDED);
    let summary = async |task, replies: Vec<_>| {
        let (outcome, _) = scene.run(Task::new(task), replies).await;
        assert!(
            outcome.success
                && !outcome.verified
                && outcome.summary.ends_with("No test checked this.")
                    != outcome.changed_files.is_empty(),
            "{outcome:?}"
        );
        outcome.summary
    };
    let answer = summary("Where is double handled?", vec![json!("In made_up.py:7.")]).await;
    assert!(answer.contains("calc.py:1 double") && !answer.contains("made_up"), "{answer}");

    let answer = summary("Where is kafka handled?", vec![json!("In the backend.")]).await;
    assert!(answer.ends_with("found none of these words."), "{answer}");
    assert!(
        scene
            .run(Task::new("Add a flag to gone.py"), [])
            .await
            .0
            .summary
            .contains("gone.py does not exist")
    );

    summary("Change double in calc.py to multiply", vec![code("def double(:\n"), code(FIXED)])
        .await;
    assert_eq!(scene.read("calc.py"), FIXED);
    summary(
        "Write a script that greets",
        vec![json!("File name: `calc.py`"), code("print('hi')\n")],
    )
    .await;
    assert_eq!(
        (scene.read("calc_2.py"), scene.read("calc.py")),
        ("print('hi')\n".into(), FIXED.into())
    );
    assert!(
        summary("Show the files", vec![json!("```sh\nls\n```")]).await.starts_with("$ ls\ncalc.py")
    );
}

#[tokio::test]
async fn passing_tests_guard_an_edit() {
    let scene = Scene::new(&[("calc.py", FIXED), ("test_calc.py", TESTS)]).settings(GUIDED);
    let better = "def double(x):\n    return x + x\n";
    let (outcome, _) = scene
        .run(
            Task::new("Rewrite calc.py so that it cannot fail on multiplication")
                .with_test(UNITTEST),
            [code(BUGGY), code(better)],
        )
        .await;
    assert!(outcome.success && !outcome.verified, "{outcome:?}");
    assert_eq!(scene.read("calc.py"), better);
}

#[tokio::test]
async fn a_follow_up_goes_to_the_file_of_the_last_request_and_is_told_of_it() {
    let other = "def docstring():\n    return 'add a docstring'\n";
    let scene = Scene::new(&[("calc.py", BUGGY), ("docstring.py", other)]).settings(GUIDED);
    let documented = FIXED.replace("    return", "    \"\"\"Twice x.\"\"\"\n    return");
    let model = mock(
        [code(FIXED)].into_iter().cycle().take(2).chain([code(&documented), code(&documented)]),
    );
    let mut agent = scene.agent(&model);
    agent.run(Task::new("Make double in calc.py multiply")).await;
    let outcome = agent.run(Task::new("Add a docstring to it")).await;
    assert_eq!(
        (scene.read("calc.py"), scene.read("docstring.py")),
        (documented, other.into()),
        "{outcome:?}"
    );
    let question = last_message(&model, model.requests().len() - 1);
    assert!(
        question.starts_with("I asked you before: Make double in calc.py multiply"),
        "{question}"
    );
}

/// Two classes with the same methods, in a file that is too long to be written whole.
fn shop() -> Scene {
    let class = |name: &str, complaint: &str| {
        format!(
            "class {name}:\n    def size(self):\n        return 1\n\n    def empty(self):\n        raise ValueError(\"{complaint}\")\n\n\n"
        )
    };
    let source =
        "# Stock.\n".repeat(80) + &class("Cart", "still in use") + &class("Shelf", "too heavy");
    Scene::new(&[
        ("shop.py", &source),
        ("notes.py", "# too heavy\n# too heavy\n"),
        (".gitignore", "dist\n"),
    ])
    .settings(GUIDED)
}

#[tokio::test]
async fn a_class_or_a_quoted_phrase_picks_the_method() {
    for request in ["give Shelf.empty a docstring", "put the size into the \"too heavy\" error"] {
        let (_, model) = shop().run(Task::new(request), [side("kind", "change")]).await;
        let question = last_message(&model, 0);
        assert!(question.contains("too heavy\")") && !question.contains("def size"), "{question}");
    }
}

#[tokio::test]
async fn the_model_may_pick_a_file_that_no_word_leads_to() {
    let scene = shop();
    let replies =
        [side("kind", "change"), side("root_file", ".gitignore"), json!("```\ndist\nstock\n```")];
    let (outcome, _) = scene.run(Task::new("keep stock out of version control"), replies).await;
    assert_eq!(scene.read(".gitignore"), "dist\nstock\n", "{outcome:?}");
}

#[tokio::test]
async fn an_answer_sees_what_decorates_a_definition() {
    let source = "# Jobs.\n".repeat(120) + "@skip_on_windows\ndef backup():\n    pass\n";
    let scene = Scene::new(&[("jobs.py", &source)]).settings(GUIDED);
    let (_, model) = scene.run(Task::new("Why does backup not run?"), [json!("Windows.")]).await;
    assert!(last_message(&model, 0).contains("@skip_on_windows"));
}
