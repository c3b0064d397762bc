use serde_json::{Value, json};
use smidge_bench::{Comparison, Run, Summary};

use crate::scene::*;

const VERSION_1: &str = include_str!("version1.jsonl");

fn result(id: &str, solved: bool, seconds: u32, exit: Option<i32>) -> Value {
    json!({ "id": id, "solved": solved, "seconds": seconds, "exit": exit })
}

fn read(name: &str, text: &str) -> Result<Run, smidge_agent::Problem> {
    Run::read(name, &[Scene::new().write("run.jsonl", text)])
}

#[test]
fn joined_shards_are_compared_with_another_agent_on_the_shared_tasks() {
    let shards = format!("{VERSION_1}{}", VERSION_1.replace(r#""id":"a""#, r#""id":"b""#));
    let other = lines(&[
        result("c", true, 1, Some(0)),
        result("b", false, 20, Some(0)),
        result("a", true, 100, None),
        json!({ "tasks": 3, "solved": 2, "seconds": 121 }),
    ]);
    let runs = vec![read("ours", &shards).unwrap(), read("theirs", &other).unwrap()];
    let comparison = Comparison::new(runs).unwrap();
    assert!(
        comparison.caveat().unwrap().ends_with("the 2 that they share. Left out: 1 from theirs.")
    );
    assert_eq!(comparison.runs()[1].records[0].id, "a");
    let table = Summary::table(&comparison.summaries());
    for row in [
        ["run", "ours", "theirs"],
        ["solved", "2 of 2 (100%)", "1 of 2 (50%)"],
        ["95% interval", "34% to 100%", "9% to 91%"],
        ["solved per hour", "360.0", "30.0"],
        ["false successes", "0", "1"],
        ["passes that fail withheld", "2 of 2 (100%)", "-"],
        ["  generating", "12.0 s (60%)", "-"],
        ["candidates", "6", "-"],
    ] {
        assert!(table.iter().any(|cells| *cells == row), "{row:?} in {table:#?}");
    }
}

#[test]
fn what_cannot_be_added_up_is_refused() {
    assert_refused(read("", &VERSION_1.repeat(2)), ":4: `a` has a result already");
    let mixed = format!("{VERSION_1}{}", VERSION_1.replace("small", "large"));
    assert_refused(read("", &mixed), ":3: the results from here on are of another model");
    assert_refused(read("", &lines(&[task("a")])), ":1: missing field `solved`");

    let ours = || read("ours", VERSION_1).unwrap();
    let apart = read("theirs", &lines(&[result("z", true, 1, None)])).unwrap();
    assert_refused(Comparison::new(vec![ours(), apart]), "no task is in all");
    assert_refused(Comparison::new(vec![ours(), read("new", "").unwrap()]), "new has no results");
}

#[tokio::test]
async fn an_id_pairs_only_results_of_the_same_task() {
    let run = async |tasks: &[Value]| {
        let scene = Scene::new();
        scene.run(tasks, mock([solving(), solving()].concat())).await.unwrap();
        read("run", &scene.results()).unwrap()
    };
    let first = run(&[task("a"), task("b")]).await;
    let second = run(&[with(task("a"), "prompt", json!("Fix it")), task("b")]).await;
    let comparison = Comparison::new(vec![first.clone(), second]).unwrap();
    assert_eq!(comparison.runs()[0].records, first.records[1..]);
    assert!(comparison.caveat().is_some());

    let undigested = || read("old", VERSION_1).unwrap();
    assert!(Comparison::new(vec![undigested(), undigested()]).is_ok());
    assert_refused(Comparison::new(vec![first, undigested()]), "other tasks under the same ids");
}

#[test]
fn the_page_plots_each_solved_task_and_keeps_text_as_text() {
    let hostile = "\"><script src=x>";
    let results = [
        result("a", true, 60, Some(0)),
        result(hostile, false, 120, None),
        result("c", true, 20, Some(0)),
    ];
    let page = Comparison::new(vec![read(hostile, &lines(&results)).unwrap()]).unwrap().html();
    assert!(page.contains(r#"d="M0 300H110.0V200.0H330.0V100.0H660""#), "{page}");
    assert!(page.contains("&lt;script") && !page.contains("<script") && !page.contains("://"));
}
