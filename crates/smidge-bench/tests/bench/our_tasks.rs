//! The tasks in the repository's `tasks` folder.

use std::path::Path;

use smidge_bench::{Grade, Solution, TaskSet};

use crate::scene::Scene;

#[tokio::test]
async fn each_fails_until_all_of_its_fix_is_in() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tasks");
    let (set, scene) = (TaskSet::read(&folder).unwrap(), Scene::new());
    let bench = scene.bench();
    assert_eq!(set.tasks().len(), 9);
    for task in set.tasks() {
        let mut fix = task.reference.clone().unwrap().files;
        fix.retain(|path, text| task.files.get(path) != Some(text));
        let grade = async |kept: &dyn Fn(&Path) -> bool| {
            let mut files = task.files.clone();
            files.extend(fix.clone().into_iter().filter(|(path, _)| kept(path)));
            bench.judge(task, &Solution::of_files(files)).await.unwrap()
        };
        assert!(!grade(&|_| false).await.is_solved(), "{}", task.id);
        for part in fix.keys().filter(|_| fix.len() > 1) {
            assert!(!grade(&|path| path == part).await.is_solved(), "{}: {part:?}", task.id);
        }
        let passed = Grade::Solved { withheld: Some(true) };
        assert_eq!(grade(&|_| true).await, passed, "{}", task.id);
    }
}
