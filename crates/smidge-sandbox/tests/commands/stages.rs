//! Private views: overlays with namespaces, and copies without.

use smidge_sandbox::{Command, Level, Series};
use smidge_workspace::Change;

use crate::scene::{LIMIT, Scene};

tests!([Namespaces, Landlock, None]:
    a_run_sees_its_changes_and_leaves_no_trace,
    a_view_follows_the_users_edits,
    build_output_stays_warm_and_private,
    a_folder_can_be_renamed,
    runs_side_by_side_do_not_meet,
    an_editable_install_leads_to_the_view,
);

fn change(path: &str, after: Option<&str>) -> Change {
    Change { path: path.into(), before: None, after: after.map(Into::into) }
}

async fn staged(scene: &Scene, line: &str, changes: &[Change], series: Series) -> String {
    let ran = scene.shell.run_staged(&Command::new(line, LIMIT), changes, series).await.unwrap();
    assert!(ran.succeeded(), "{line}: {ran:?}");
    ran.output
}

const CONTENTS: &str = "grep -r . * | sort";

async fn a_run_sees_its_changes_and_leaves_no_trace(scene: Scene) {
    scene.user("mkdir data; echo a > a; echo b > b; echo rows > data/results");
    let (before, series) = (scene.user(CONTENTS), Series::begin());
    let changes = [change("a", Some("A\n")), change("b", None), change("new/c", Some("C\n"))];
    let wreck = format!("{CONTENTS}; rm -r data; echo x >> a; echo y > made");
    assert_eq!(staged(&scene, &wreck, &changes, series).await, "a:A\ndata/results:rows\nnew/c:C\n");
    assert_eq!(staged(&scene, CONTENTS, &[], series).await, before);
    assert_eq!(scene.user(CONTENTS), before);
    assert_eq!(scene.shell.stages_are_copies(), scene.level != Level::Namespaces);
}

async fn a_view_follows_the_users_edits(scene: Scene) {
    scene.user("echo 1 > a; echo 1 > b");
    staged(&scene, "true", &[change("a", Some("2\n"))], Series::begin()).await;
    scene.user("echo 3 > a; rm b; mkdir b; echo 4 > b/c");
    assert_eq!(staged(&scene, CONTENTS, &[], Series::begin()).await, "a:3\nb/c:4\n");
}

async fn build_output_stays_warm_and_private(scene: Scene) {
    scene.user("touch Cargo.toml");
    let build =
        "mkdir -p target; touch target/CACHEDIR.TAG; echo built >> target/log; wc -l < target/log";
    let series = Series::begin();
    for count in ["1\n", "2\n"] {
        assert_eq!(staged(&scene, build, &[], series).await, count);
    }
    assert!(!scene.root.join("target").exists());
}

async fn a_folder_can_be_renamed(scene: Scene) {
    scene.user("mkdir old; echo 1 > old/a");
    let line = "python3 -c 'import os; os.rename(\"old\", \"new\")' && cat new/a";
    assert_eq!(staged(&scene, line, &[], Series::begin()).await, "1\n");
    assert_eq!(scene.user(CONTENTS), "old/a:1\n");
}

async fn runs_side_by_side_do_not_meet(scene: Scene) {
    scene.user("echo 0 > a");
    let (line, series) = ("cat a >> log; sleep 0.2; cat log", Series::begin());
    let [one, two] = ["1\n", "2\n"].map(|text| [change("a", Some(text))]);
    let both = tokio::join!(staged(&scene, line, &one, series), staged(&scene, line, &two, series));
    assert_eq!(both, ("1\n".into(), "2\n".into()));
}

async fn an_editable_install_leads_to_the_view(scene: Scene) {
    scene.user(
        "mkdir src; echo 'VALUE = 1' > src/shop.py; python3 -m venv --without-pip .venv
        echo $PWD/src > $(echo .venv/lib/*/site-packages)/shop.pth",
    );
    let line = ".venv/bin/python -c 'import shop; print(shop.VALUE)'";
    let changes = [change("src/shop.py", Some("VALUE = 2\n"))];
    assert_eq!(staged(&scene, line, &changes, Series::begin()).await, "2\n");
}
