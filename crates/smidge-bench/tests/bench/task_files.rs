use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use smidge_bench::{Selection, Shard, TaskSet};

use crate::scene::*;

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let scene = Scene::new();
    let large = with(task("é"), "files", json!({ "./data/big.txt": "x".repeat(2 << 20) }));
    let tasks = [task("a"), with(large, "withheld", json!(null))];
    let (clean, text) = (scene.tasks(&tasks).unwrap(), lines(&tasks));
    for bytes in [
        format!("\u{feff}{}", text.replace('\n', "\r\n \r\n\u{feff}")).into_bytes(),
        text.trim_end().into(),
        text.replace('\n', "\r").into(),
        format!("{:#}", json!(tasks)).into(),
        format!("{:#}\n{:#}", tasks[0], tasks[1]).into(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert!(TaskSet::read(&scene.write("saved.jsonl", bytes)).unwrap() == clean);
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    let scene = Scene::new();
    let second = |field, value| scene.tasks(&[task("a"), with(task("b"), field, value)]);
    assert_refused(second("id", json!("a")), ":2: the id `a` is on line 1 too");
    assert_refused(second("test", json!(" ")), ":2: `test` is empty");
    assert_refused(second("withheld", json!({ "tests": {} })), ":2: missing field `test`");
    assert_refused(second("files", json!({ "check.sh/a": "" })), ":2: check.sh is both a file");
    for path in ["../a", "/tmp/a", "a/../../b", ".git/hooks/pre-commit", "a/.GIT/b", "", ".", "a\0"]
    {
        let files = json!({ path: "" });
        let withheld = json!({ "test": "true", "tests": files });
        for (field, value) in [("files", files.clone()), ("tests", files), ("withheld", withheld)] {
            assert_refused(second(field, value), "is not a path inside");
        }
    }
    assert!(second("files", json!("x".repeat(100_000))).unwrap_err().cause.len() < 500);
    assert_refused(
        TaskSet::read(&scene.write("pretty.json", "[\n{\n}]")),
        "pretty.json:2: missing",
    );
    assert_refused(TaskSet::read(&scene.write("notes.json", "\n// a")), "notes.json:2: expected");
    assert_eq!(second("id", json!(7)).unwrap().tasks()[1].id, "7");
    assert_eq!(second("fix", json!("a patch")).unwrap().tasks()[1].reference, None);
    assert_refused(second("fix", json!({ "../a": "" })), "is not a path inside");
    assert_refused(scene.tasks(&[]), "holds no tasks");
    assert_refused(TaskSet::read(&scene.path("absent")), "cannot read");
}

#[test]
fn a_folder_holds_the_same_as_a_line() {
    let scene = Scene::new();
    scene.write("set/README.md", "");
    scene.write("set/a/files/word.txt", "wrong\n");
    assert_refused(TaskSet::read(&scene.path("set")), "task.toml");
    scene.write("set/a/task.toml", "\u{feff}prompt = 'Fix the word'\r\ntest = 'sh check.sh'\r\n");
    scene.write("set/a/tests/check.sh", "grep -q right word.txt\n");
    scene.write("set/a/tests/__pycache__/check.pyc", [0xff]);
    scene.write("set/a/fix/word.txt", "right\n");
    let line = scene.tasks(&[with(task("a"), "fix", json!({ "word.txt": "right\n" }))]).unwrap();
    assert!(line.tasks()[0].reference.is_some());
    for folder in ["set", "set/a"] {
        assert_eq!(TaskSet::read(&scene.path(folder)).unwrap(), line);
    }
}

#[test]
fn tasks_are_chosen_by_id_and_count() {
    let set = Scene::new().tasks(&["a", "b", "c", "d"].map(task)).unwrap();
    let ids = |ids: &[&str]| ids.iter().map(ToString::to_string).collect();
    let chosen = Selection { ids: ids(&["d", "c", "a"]), first: Some(2), shard: None }.of(&set);
    assert_eq!(chosen.unwrap(), [&set.tasks()[0], &set.tasks()[2]]);
    assert_refused(Selection { ids: ids(&["e"]), ..Selection::default() }.of(&set), "`e`");
    for wrong in ["0/2", "3/2", "1/0", "2", "-1/2", "a/b"] {
        assert!(wrong.parse::<Shard>().is_err(), "{wrong}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn shards_hold_each_chosen_task_once(size in 1..20_usize, first in 0..25_usize, count in 1..8) {
        let ids: Vec<_> = (0..size).map(|index| format!("{index:02}")).collect();
        let set = Scene::new().tasks(&ids.iter().map(|id| task(id)).collect::<Vec<_>>()).unwrap();
        let shard = |number| {
            let shard = format!("{number}/{count}").parse().ok();
            Selection { ids: Vec::new(), first: Some(first), shard }.of(&set).unwrap()
        };
        let mut all: Vec<_> = (1..=count).flat_map(shard).map(|task| task.id.clone()).collect();
        all.sort();
        prop_assert_eq!(&all[..], &ids[..first.min(size)]);
    }
}
