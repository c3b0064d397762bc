//! Changes across files, with the project's checker and formatter.

use serde_json::{Value, json};
use smidge_agent::{Event, Task};
use smidge_protocol::Stop;
use smidge_workspace::history::Which;

use crate::scene::*;

const GUIDED: &str = "mode = 'guided'\n";
/// A checker that objects to each line with `bad` in it.
const CHECK: &str =
    "check = \"! grep -Hn bad *.py | sed 's/:[^:]*$/: error: it is bad/' | grep .\"\n";
/// A formatter that puts spaces around `=`.
const FORMATTER: &str = "formatter = \"sed 's/ *= */ = /'\"\n";

const MANIFEST: &str = "[package]\nname = \"shop\"\nversion = \"0.1.0\"\nedition = \"2021\"\n";
const PRICE: &str = "pub fn price(cents: u32) -> u32 {\n    cents\n}\n";
const TAXED: &str = "pub fn price(cents: u32, tax_rate: u32) -> u32 {\n    cents + tax_rate\n}\n";
const CART: &str = "pub fn total() -> u32 {\n    crate::price::price(3)\n}\n";
const SIGNATURE: &str = "Add a tax_rate parameter to price in src/price.rs";

fn shop() -> Scene {
    let lib = "pub mod cart;\npub mod price;\n\npub const OLD: u32 = \"an error from before\";\n";
    Scene::new(&[
        ("Cargo.toml", MANIFEST),
        ("src/lib.rs", lib),
        ("src/price.rs", PRICE),
        ("src/cart.rs", CART),
    ])
}

fn plans(scene: &Scene) -> Vec<Vec<String>> {
    let plan = |event: &Event| match event {
        Event::Plan { steps } => Some(steps.iter().map(ToString::to_string).collect()),
        _ => None,
    };
    scene.events.lock().unwrap().iter().filter_map(plan).collect()
}

fn edit(path: &str, old: &str, new: &str) -> Value {
    call("edit", json!({ "path": path, "old": old, "new": new }))
}

#[tokio::test]
async fn the_compilers_new_errors_lead_to_the_callers_of_a_changed_signature() {
    let scene = shop().settings(GUIDED);
    let replies = [
        code(TAXED),
        code(&CART.replace("(3)", "(3, \"0\")")),
        code(&CART.replace("(3)", "(3,0)")),
    ];
    let (outcome, model) = scene.run(Task::new(SIGNATURE), replies).await;
    assert!(outcome.success, "{outcome:?}");
    assert_eq!(plans(&scene), [["src/price.rs:1", "src/cart.rs:1"]]);
    let asked = last_message(&model, 1);
    assert!(asked.contains("src/cart.rs:2: error[E0061]") && !asked.contains("E0308"), "{asked}");
    assert_eq!(scene.read("src/cart.rs"), CART.replace("(3)", "(3, 0)"));
}

#[tokio::test]
async fn a_change_whose_errors_are_not_mended_reaches_no_file() {
    let scene = shop().settings(GUIDED);
    let (outcome, _) = scene.run(Task::new(SIGNATURE), [code(TAXED)]).await;
    assert!(outcome.stop == Stop::GaveUp && outcome.summary.contains("E0061"), "{outcome:?}");
    assert_eq!((scene.read("src/price.rs"), outcome.changed_files), (PRICE.into(), vec![]));
}

#[tokio::test]
async fn each_file_that_the_request_orders_changed_is_a_step() {
    let files = [("a.py", "A = 1\n"), ("lib/b.py", "B = 1\n"), ("c.py", "C = 1\n")];
    let scene = Scene::new(&files).settings(GUIDED);
    let task = Task::new("Set A to 2 in a.py, as in c.py, and set B to match in b.py");
    let (outcome, model) = scene.run(task, [code("A = 2\n"), code("B = 2\n")]).await;
    assert_eq!(outcome.changed_files, ["a.py", "lib/b.py"]);
    assert_eq!(plans(&scene), [["a.py:1", "lib/b.py:1"]]);
    assert!(last_message(&model, 1).contains("+A = 2"));

    let (outcome, _) = scene.run(Task::new("Set B to 3 in b.py"), [code("B = 3\n")]).await;
    assert_eq!(outcome.changed_files, ["lib/b.py"]);
}

#[tokio::test]
async fn a_rename_reaches_the_imports_and_calls_in_long_files() {
    let filler = format!("\n\ndef other():\n    return '{}'\n", "x".repeat(800));
    let (calc, main) = (
        format!("{FIXED}{filler}"),
        format!(
            "from calc import double\n{filler}\n\ndef main():\n    '{}'\n    print(double(2))\n",
            "y".repeat(400)
        ),
    );
    let local = "def f(double):\n    return double\n";
    let scene =
        Scene::new(&[("calc.py", &calc), ("main.py", &main), ("local.py", local)]).settings(GUIDED);
    let replies =
        [&FIXED.replace("double", "twice"), "from calc import twice\n", "print(twice(2))\n"];
    let (outcome, _) = scene.run(Task::new("Rename double to twice"), replies.map(code)).await;
    assert!(outcome.success, "{outcome:?}");
    assert_eq!(
        [scene.read("calc.py"), scene.read("main.py")],
        [calc, main].map(|it| it.replace("double", "twice"))
    );
}

#[tokio::test]
async fn a_fix_that_passes_the_tests_is_mended_until_it_passes_the_checker() {
    let scene = Scene::with_bug().settings(&format!("{GUIDED}{CHECK}max_turns = 1"));
    let sloppy = code("def double(x):\n    bad = 2\n    return x * bad\n");
    let (outcome, _) = scene.run(fix_task(), [sloppy.clone(), sloppy, code(FIXED)]).await;
    assert!(outcome.verified, "{outcome:?}");
    assert_eq!(scene.read("calc.py"), FIXED);
}

#[tokio::test]
async fn in_the_tool_loop_only_new_errors_come_back_and_they_bar_the_finish() {
    let scene = Scene::new(&[("a.py", "bad = 1\n")]).settings(CHECK);
    let replies = [
        edit("a.py", "bad = 1", "good = 0\nbad = 1"),
        edit("a.py", "good = 0", "too_bad = 0"),
        json!("Done."),
        edit("a.py", "too_bad = 0", "fine = 0"),
        json!("Done."),
    ];
    let (outcome, model) = scene.run(Task::new("Tidy a.py"), replies).await;
    assert!(outcome.success && outcome.iterations == 5, "{outcome:?}");
    assert_eq!([1, 4].map(|turn| last_message(&model, turn)), ["Changed a.py"; 2]);
    for turn in [2, 3] {
        assert!(last_message(&model, turn).ends_with(":\na.py:1: error: it is bad"));
    }

    let replies = [write("b.py", "bad = 2\n"), json!("Done."), json!("Done."), json!("Done.")];
    let (outcome, _) = scene.run(Task::new("Add b.py"), replies).await;
    assert!(!outcome.success && outcome.summary.contains("b.py:1: error"), "{outcome:?}");
}

#[tokio::test]
async fn a_checker_that_is_off_broken_or_denied_stands_in_no_ones_way() {
    let denied = "[[rules]]\naction = 'deny'\npattern = 'cargo *'";
    for settings in ["check = 'none'", "check = 'no-such-checker'", denied] {
        let scene = shop().settings(settings);
        let (outcome, _) =
            scene.run(Task::new(SIGNATURE), [write("src/price.rs", TAXED), json!("Done.")]).await;
        assert!(
            outcome.success && (settings != denied || !scene.root.join("target").exists()),
            "{outcome:?}"
        );
    }
}

#[tokio::test]
async fn changed_files_are_formatted_before_the_last_test_run_and_undo_takes_that_back() {
    let files = [("tidy.py", "a = 1\r\n"), ("untidy.py", "a=1\n\nb=2\n"), ("other.py", "a=1\n")];
    let scene = Scene::new(&files).settings(FORMATTER);
    let replies = [
        edit("tidy.py", "a = 1", "a=3"),
        edit("untidy.py", "b=2", "b=3"),
        write("new.py", "c=4\n"),
        json!("Done."),
    ];
    let (outcome, _) =
        scene.run(Task::new("Set them").with_test("grep 'a = 3' tidy.py"), replies).await;
    assert!(outcome.verified, "{outcome:?}");
    let all = || ["tidy.py", "untidy.py", "other.py", "new.py"].map(|path| scene.read(path));
    assert_eq!(all(), ["a = 3\r\n", "a=1\n\nb = 3\n", "a=1\n", "c = 4\n"]);
    scene.toolkit().history().undo(Which::Latest, false).unwrap();
    assert_eq!(all(), [files[0].1, files[1].1, files[2].1, "(missing)"]);
}

#[tokio::test]
async fn what_a_formatter_prints_in_place_of_code_never_becomes_the_file() {
    for formatter in ["echo {file}", "true", "cat; false"] {
        let scene = Scene::new(&[]).settings(&format!("formatter = '{formatter}'"));
        let (outcome, _) =
            scene.run(Task::new("Add a.py"), [write("a.py", FIXED), json!("Done.")]).await;
        assert_eq!((outcome.success, scene.read("a.py")), (true, FIXED.into()));
    }
}

#[tokio::test]
async fn a_request_to_fix_type_errors_is_decided_by_the_checker() {
    let scene = Scene::new(&[("a.py", "bad = 1\n")]).settings(CHECK);
    let replies = [json!("Done."), write("a.py", "good = 1\n"), json!("Done.")];
    assert!(scene.run(Task::new("Fix the type errors"), replies).await.0.verified);
}
