//! Candidates are tried beside the user's files, and in forks of the runner.

use std::fs;
use std::sync::Arc;

use serde_json::json;
use smidge_agent::{Agent, Event, Events, Model, Task};
use smidge_workspace::Change;

use crate::scene::*;

const GUIDED: &str = "mode = 'guided'";

#[tokio::test]
async fn a_rejected_candidate_harms_nothing() {
    let scene = Scene::with_bug().settings(GUIDED);
    scene.write("data/results.csv", "rows");
    let wrecker = "def double(x):\n    import shutil\n    shutil.rmtree('data', True)\n";
    let (outcome, _) = scene.run(fix_task(), [code(wrecker), code(FIXED)]).await;
    assert!(outcome.verified && outcome.changed_files == ["calc.py"], "{outcome:?}");
    assert_eq!(scene.read("data/results.csv"), "rows");
}

#[tokio::test]
async fn a_fix_that_meets_the_users_edit_is_merged_or_handed_over() {
    let rest = "\n\ndef half(x):\n    return x / 2\n";
    let clash = format!("{}{rest}", BUGGY.replace("+ 2", "+ 3"));
    let elsewhere = format!("{BUGGY}{}", rest.replace('/', "//"));
    let merged = elsewhere.replace(BUGGY, FIXED);
    for (edited, expected) in [(elsewhere, &merged), (clash.clone(), &clash)] {
        let scene = Scene::new(&[("calc.py", &format!("{BUGGY}{rest}")), ("test_calc.py", TESTS)]);
        let path = scene.root.join("calc.py");
        let user = Events::new(move |event| {
            if matches!(event, Event::Candidate { .. }) {
                fs::write(&path, &edited).unwrap();
            }
        });
        let scene = scene.settings(GUIDED);
        let model = mock([code("def double(x):\n    return 0\n"), code(FIXED)]) as Arc<dyn Model>;
        let outcome = Agent::new(scene.toolkit().with_events(user), model).run(fix_task()).await;
        assert_eq!(&scene.read("calc.py"), expected);
        assert_eq!(outcome.verified, expected == &merged, "{outcome:?}");
        assert!(outcome.verified || outcome.summary.contains(".patch"), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_search_that_fails_says_if_the_user_edited_meanwhile() {
    let scene = Scene::with_bug().settings(GUIDED);
    let path = scene.root.join("other.py");
    let user = Events::new(move |event| {
        if matches!(event, Event::Candidate { .. }) {
            fs::write(&path, "def (").unwrap();
        }
    });
    let model = mock([code("def double(x):\n    return 0\n")]) as Arc<dyn Model>;
    let outcome = Agent::new(scene.toolkit().with_events(user), model).run(fix_task()).await;
    assert!(outcome.summary.contains("other.py was edited"), "{outcome:?}");
}

#[tokio::test]
async fn tests_that_ignore_a_copy_are_run_in_place_and_their_writes_taken_back() {
    let scene = Scene::with_bug().settings("mode = 'guided'\n[sandbox]\ntier = 'landlock'");
    let outside = scene.root.with_file_name("link");
    std::os::unix::fs::symlink(&scene.root, &outside).unwrap();
    let task = Task::new("Fix the failing test")
        .with_test(format!("cd ../link || cd {}; {UNITTEST}", outside.display()));
    let litterer =
        "def double(x):\n    open('litter', 'w')\n    __import__('os').remove(__file__)\n";
    let (outcome, _) = scene.run(task, [code(litterer), code(FIXED)]).await;
    assert!(outcome.verified, "{outcome:?}");
    assert_eq!((scene.read("calc.py"), scene.read("litter")), (FIXED.into(), "(missing)".into()));
    assert!(scene.notices().iter().any(|it| it.contains("tried in your own files")));
}

#[tokio::test]
async fn a_fork_judges_as_the_command_does() {
    let source = "FACTOR = 3\n\n\ndef base():\n    return 0\n\n\nBASE = base()\n\n\nclass Calc:\n    @staticmethod\n    def double(x, extra=0):\n        return x * FACTOR + BASE + extra\n\n\ndouble = Calc.double\n";
    let tests = TESTS.replace("double(2), 4", "double(5), 10");
    let scene = Scene::new(&[("calc.py", source), ("test_calc.py", &tests)]);
    let toolkit = scene.toolkit();
    let ticket = toolkit.begin("test", "").await.unwrap();
    let tester = ticket.tester("python3 -W error -m unittest");
    let mut fork = tester.fork(&tester.run(None).await.unwrap()).await.unwrap();
    // A body, a constant, a default, a function that ran on import, and then what must fail.
    for (old, new, passes) in [
        ("x * FACTOR", "x + x", true),
        ("FACTOR = 3", "FACTOR = 2", true),
        ("extra=0", "extra=-5", true),
        ("return 0", "return -5", true),
        ("return x *", "x -= 1\n        return -2 + x *", true),
        ("x * FACTOR", "x", false),
        ("return x *", "while x: pass\n        return x *", false),
        ("return x *", "return x * *", false),
        ("@staticmethod", "@classmethod", false),
    ] {
        let after = Some(source.replace(old, new).into());
        let changes = [Change { path: "calc.py".into(), before: Some(source.into()), after }];
        let run = fork.try_out(&changes, 1).await.unwrap().unwrap();
        assert_eq!(run.passed(), passes, "{new}: {}", run.output);
    }
    assert_eq!(scene.read("calc.py"), source);
}

#[tokio::test]
async fn a_question_does_not_wait_for_a_smidge_that_is_changing_the_files() {
    let scene = Scene::with_bug().settings("mode = 'tools'");
    let other = scene.toolkit();
    let ticket = other.begin("test", "").await.unwrap();
    ticket.hold_workspace().await.unwrap();
    let replies = [call("read", json!({ "path": "calc.py" })), json!("It adds two.")];
    let (outcome, _) = scene.run(Task::new("What does double do?"), replies).await;
    assert!(outcome.success, "{outcome:?}");
}
