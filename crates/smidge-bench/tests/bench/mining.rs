use std::process::Command;

use smidge_bench::Mining;

use crate::scene::Scene;

#[tokio::test]
async fn only_a_commit_whose_tests_need_it_makes_a_task() {
    let scene = Scene::new();
    let commit = |subject: &str, files: &[(&str, &str)]| {
        files.iter().for_each(|(path, text)| drop(scene.write(&format!("shop/{path}"), text)));
        let line =
            "git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm \"$0\"";
        assert!(
            Command::new("sh")
                .args(["-c", line, subject])
                .current_dir(scene.path("shop"))
                .status()
                .unwrap()
                .success()
        );
    };
    let test = |value: u32| {
        format!(
            "import unittest, calc\nclass T(unittest.TestCase):\n    def test_a(self): pass\n    def test_b(self): assert calc.N == {value}\n"
        )
    };
    commit("one", &[("calc.py", "N = 1\n"), ("test_a b.py", &test(1)), ("logo.bin", "\0")]);
    commit("two", &[("calc.py", "N = 2\n"), ("test_a b.py", &test(2)), ("NEWS", "two")]);
    commit("Fix nothing", &[("calc.py", "N = 1 + 1\n"), ("test_a b.py", &(test(2) + "\n"))]);
    commit("untested", &[("calc.py", "N = 2 + 0\n")]);

    let (bench, command) = (scene.bench(), "python3 -m unittest {tests}");
    let mut mining = Mining::open(&scene.path("shop"), command, 20, None).await.unwrap();
    let passed_over = mining.try_next(&bench).await.unwrap().unwrap().unwrap_err();
    assert!(passed_over.ends_with("its tests pass without it"), "{passed_over}");
    let mined = mining.try_next(&bench).await.unwrap().unwrap().unwrap();
    assert_eq!((&*mined.subject, &*mined.task.test), ("two", "python3 -m unittest 'test_a b.py'"));
    assert!(mined.task.withheld.is_some() && mining.commits_left() == 0);

    let set = scene.tasks(&[serde_json::json!(mined)]).unwrap();
    assert_eq!(bench.check(&set.tasks()[0]).await.unwrap(), None);
    assert!(Mining::open(&scene.path(""), command, 20, None).await.is_err());
    let fixes = Mining::open(&scene.path("shop"), command, 20, Some("^(fix|mend)")).await;
    assert_eq!(fixes.unwrap().commits_left(), 1);
}
