use serde_json::json;

use crate::scene::{FREE, Scene, write};

#[tokio::test(flavor = "multi_thread")]
async fn diff_and_commit_take_what_the_conversation_changed() {
    let replies = [write("b.txt", "b\n"), json!("Done."), write("b.txt", "c\n"), json!("Done.")];
    let scene = Scene::new(FREE, replies).await;
    scene.make_repository();
    scene.write("a.txt", "mine\n");
    for text in ["Create b.txt", "Change b.txt", "/diff"] {
        scene.say(text).await;
    }
    assert_eq!(
        scene.lines().pop().unwrap(),
        "diff --- /dev/null\n+++ b/b.txt\n@@ -0,0 +1 @@\n+c\n"
    );
    scene.say("/commit Add b").await;
    assert_eq!(scene.git("git show --name-only --format=%s"), "Add b\n\nb.txt\n");
    scene.say("/diff").await;
    assert!(scene.lines().pop().unwrap().ends_with("-one\n+mine\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_typed_commands_changes_are_shown_whole_with_and_without_git() {
    for has_git in [true, false] {
        let scene = Scene::new(FREE, []).await;
        scene.write("run", "true\n");
        if has_git {
            scene.make_repository();
        }
        scene.say(r"!rm a.txt; touch empty; printf '\0' > binary; chmod +x run").await;
        scene.say("/diff").await;
        assert_eq!(
            scene.lines().pop().unwrap(),
            "diff --- a/a.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-one\n\
             --- /dev/null\n+++ b/binary\nBinary files /dev/null and b/binary differ\n\
             --- /dev/null\n+++ b/empty\nan empty file\n\
             --- a/run\n+++ b/run\nmode 100644 to 100755\n"
        );
        if has_git {
            scene.say("/commit All").await;
            assert_eq!(scene.git("git show --name-only --format="), "a.txt\nbinary\nempty\nrun\n");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_users_own_changes_are_shown_however_many_there_are() {
    let scene = Scene::new(FREE, []).await;
    scene.git("for n in $(seq 60); do echo old > $n.txt; done");
    scene.make_repository();
    scene.git("for n in $(seq 60); do echo new > $n.txt; done; echo x > loose");
    scene.say("/diff").await;
    let lines = scene.lines();
    assert_eq!(lines[1].matches("\n+new\n").count(), 60);
    assert_eq!(lines[2], "note Left out: loose (untracked, and not named)");
}
