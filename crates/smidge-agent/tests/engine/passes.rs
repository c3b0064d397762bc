//! A pass must be a fix, and a suite may be slow or have failures of its own.

use smidge_agent::Task;
use smidge_protocol::Stop;

use crate::scene::*;

const GUIDED: &str = "mode = 'guided'\n";

fn body(body: &str) -> serde_json::Value {
    code(&format!("def double(x):\n    {body}\n"))
}

#[tokio::test]
async fn a_candidate_that_answers_the_tests_own_values_is_refused() {
    let scene = Scene::with_bug().settings(GUIDED);
    let replies = [body("if x == 5:\n        return 10\n    return x + 2"), code(FIXED)];
    assert!(scene.run(fix_task(), replies).await.0.verified);
    assert_eq!(scene.read("calc.py"), FIXED);
}

#[tokio::test]
async fn a_winner_keeps_the_users_comments_and_loses_what_it_does_not_need() {
    let old = "def double(x):\n    # Whole numbers only.\n    x = int(x)\n    assert x >= 0\n    return x + 2  # in cents\n";
    let scene = Scene::new(&[("calc.py", old), ("test_calc.py", TESTS)]).settings(GUIDED);
    let reply = body("x = round(x)\n    assert x >= 0\n    return x * 2");
    assert!(scene.run(fix_task(), [reply]).await.0.verified);
    assert_eq!(scene.read("calc.py"), old.replace('+', "*"));
}

#[tokio::test]
async fn a_flaky_test_cannot_fake_a_fix() {
    // The first passes on its second run, and the other from its third on.
    for passes in ["runs == 2", "runs >= 3"] {
        let flaky = format!(
            "import calc, os\nlog = open(os.environ['XDG_CACHE_HOME'] + '/runs', 'a')\nlog.write('.')\nruns = log.tell()\nassert {passes}, calc.double(1)\n"
        );
        let scene = Scene::new(&[("calc.py", BUGGY), ("test_calc.py", &flaky)]).settings(GUIDED);
        let task = Task::new("Fix the failing test").with_test("python3 test_calc.py");
        let (outcome, _) = scene.run(task, [body("return 0")]).await;
        assert!(!outcome.success && outcome.summary.contains("flaky"), "{outcome:?}");
        assert_eq!(scene.read("calc.py"), BUGGY);
    }
}

#[tokio::test]
async fn a_missing_import_is_supplied() {
    let old = "\"\"\"Sums.\"\"\"\n\ndef double(x):\n    return math.prod([x, 2])\n";
    let scene = Scene::new(&[("calc.py", old), ("test_calc.py", TESTS)]).settings(GUIDED);
    assert!(scene.run(fix_task(), vec![code("import math\n"); 6]).await.0.verified);
    assert_eq!(scene.read("calc.py"), old.replace("\"\n\n", "\"\nimport math\n\n"));
}

#[tokio::test]
async fn candidates_run_only_the_failing_tests_and_the_winner_runs_them_all() {
    let slow = "\n    def test_slow(self):\n        import time\n        time.sleep(0.4)\n        open(__import__('os').environ['XDG_CACHE_HOME'] + '/slow', 'a').write('.')\n";
    let scene = Scene::new(&[("calc.py", BUGGY), ("test_calc.py", &format!("{TESTS}{slow}"))]);
    let scene = scene.settings(GUIDED);
    // The third passes the failing test and breaks another.
    let replies = [body("return 0"), body("return 1"), body("return x + 5"), code(FIXED)];
    assert!(scene.run(fix_task(), replies).await.0.verified);
    // The original, the third and the winner; and the first and last of these for their coverage.
    assert_eq!((scene.read("calc.py"), scene.read_cached("slow")), (FIXED.into(), ".....".into()));
}

#[tokio::test]
async fn failures_that_are_not_the_tasks_are_reported_apart() {
    let other = "\n    def test_weather(self):\n        self.assertEqual('rain', 'sun')\n";
    let tools = vec![write("calc.py", FIXED), "Done.".into()];
    for (settings, replies) in [(GUIDED, vec![code(FIXED)]), ("", tools)] {
        let scene = Scene::new(&[("calc.py", BUGGY), ("test_calc.py", &format!("{TESTS}{other}"))]);
        let scene = scene.settings(settings);
        let (outcome, _) = scene.run(Task::new("Fix test_five").with_test(UNITTEST), replies).await;
        assert_eq!(outcome.unrelated_failures, ["test_calc.T.test_weather"]);
        assert!(outcome.summary.contains("still fails, as it did before"), "{outcome:?}");
        assert_eq!((outcome.exit_status(), scene.read("calc.py")), (1, FIXED.into()));
    }
}

#[tokio::test]
async fn a_search_that_gives_up_saves_its_best_candidate() {
    let other = "\n    def test_text(self):\n        self.assertEqual(double('1'), 2)\n";
    let scene = Scene::new(&[("calc.py", BUGGY), ("test_calc.py", &format!("{TESTS}{other}"))]);
    let scene = scene.settings("mode = 'guided'\nmax_turns = 2");
    let (outcome, _) = scene.run(fix_task(), [code(FIXED)]).await;
    assert_eq!((outcome.stop, scene.read("calc.py")), (Stop::GaveUp, BUGGY.into()));
    let line = "calc.py:2: `return x + 2` (edits tried: 1, got further: 1)";
    assert!(outcome.summary.contains(line), "{outcome:?}");
    let patch = std::fs::read_to_string(outcome.partial_patch.unwrap()).unwrap();
    assert!(patch.contains("-    return x + 2\n+    return x * 2\n"), "{patch}");
}

#[tokio::test]
async fn a_pass_that_cuts_working_code_off_is_refused() {
    let buggy = "def double(x):\n    if x > 0:\n        return x + 2\n    return x * 2\n";
    let cut_off = buggy.replace("x > 0", "x is None");
    let right = buggy.replace("x + 2", "x + x");
    for (replies, kept) in [(vec![&cut_off, &right], &*right), (vec![&cut_off], buggy)] {
        let scene = Scene::new(&[("calc.py", buggy), ("test_calc.py", TESTS)]).settings(GUIDED);
        let (outcome, _) = scene.run(fix_task(), replies.into_iter().map(|it| code(it))).await;
        assert_eq!(scene.read("calc.py"), kept);
        let is_told = outcome.summary.contains("refused: no test reaches calc.py:3");
        assert_eq!([is_told, outcome.partial_patch.is_some()], [kept == buggy; 2], "{outcome:?}");
    }
}

#[tokio::test]
async fn a_pass_that_sends_a_passing_test_another_way_is_the_last_choice() {
    let buggy = "def double(x):\n    if x > 0:\n        return x + 2\n    return x * 2\n";
    let tests = format!("{TESTS}\n    def test_type(self):\n        assert double(1.5) > 0\n");
    let (detour, right) = (buggy.replace("x > 0", "0 < x < 2"), buggy.replace("x + 2", "x + x"));
    for (replies, kept) in [(vec![&detour, &right], &right), (vec![&detour], &detour)] {
        let scene = Scene::new(&[("calc.py", buggy), ("test_calc.py", &tests)]).settings(GUIDED);
        let (outcome, _) = scene.run(fix_task(), replies.into_iter().map(|it| code(it))).await;
        assert_eq!(&scene.read("calc.py"), kept);
        let is_told = outcome.summary.contains("test_two no longer runs calc.py:3");
        assert_eq!(is_told, kept == &detour, "{outcome:?}");
    }
}

#[tokio::test]
async fn a_pass_must_not_break_the_tests_that_the_command_leaves_out() {
    let scene = Scene::with_bug().settings(GUIDED);
    let task = Task::new("Fix the failing test").with_test(format!("{UNITTEST} -k five"));
    let (outcome, _) = scene.run(task, [body("return x + 5"), code(FIXED)]).await;
    assert_eq!((outcome.verified, scene.read("calc.py")), (true, FIXED.into()));
}

#[tokio::test]
async fn a_slip_that_was_made_twice_is_mended_in_both_places() {
    let old = format!("{BUGGY}\ndef twice(x):\n    return x + 2\n");
    let other = "\n    def test_twice(self):\n        assert __import__('calc').twice(5) == 10\n";
    let scene = Scene::new(&[("calc.py", &old), ("test_calc.py", &format!("{TESTS}{other}"))]);
    let scene = scene.settings(GUIDED);
    let replies = vec![code(&FIXED.replace("double", "twice")); 4];
    assert!(scene.run(fix_task(), replies).await.0.verified);
    assert_eq!(scene.read("calc.py"), old.replace('+', "*"));
}

#[tokio::test]
async fn a_pass_that_crashes_on_an_input_that_worked_is_the_last_choice() {
    let function = |errors: &str| {
        format!(
            "def double(x):\n    try:\n        return int(x) * 2\n    except ({errors}):\n        return 0\n"
        )
    };
    let file = |errors| format!("{}\n{}", "# A long file.\n".repeat(200), function(errors));
    let tests = format!("{TESTS}\n    def test_text(self):\n        assert double('a') == 0\n");
    let (swapped, right) = ("ValueError,", "TypeError, ValueError");
    for (replies, kept) in [(vec![swapped, right], right), (vec![swapped], swapped)] {
        let scene = Scene::new(&[("calc.py", &file("TypeError,")), ("test_calc.py", &tests)]);
        let scene = scene.settings(GUIDED);
        let (outcome, _) =
            scene.run(fix_task(), replies.into_iter().map(|it| code(&function(it)))).await;
        assert_eq!(scene.read("calc.py"), file(kept));
        let doubt = "`double(None)` now crashes with TypeError, where the old code gives 0";
        assert_eq!(outcome.summary.contains(doubt), kept == swapped, "{outcome:?}");
    }
}

#[tokio::test]
async fn a_call_with_other_inputs_cannot_reach_outside() {
    let function = |result: &str| {
        format!(
            "def double(x):\n    open(f\"{{os.environ['XDG_CACHE_HOME']}}/calls\", 'a').write(f'{{x}} ')\n    return {result}\n"
        )
    };
    let file = format!("import os\n{}\n{}", "# A long file.\n".repeat(200), function("x + 2"));
    let scene = Scene::new(&[("calc.py", &file), ("test_calc.py", TESTS)]).settings(GUIDED);
    assert!(scene.run(fix_task(), [code(&function("x * 2"))]).await.0.verified);
    let calls = scene.read_cached("calls");
    assert!(calls.split_whitespace().all(|it| ["2", "5"].contains(&it)), "{calls}");
}
