use std::net::TcpListener;

use serde_json::json;
use smidge_agent::Event;

use crate::scene::*;

/// The bug, in a suite that first connects to `port`.
fn connecting_to(port: u16, mode: &str, allow: &str) -> Scene {
    let set_up = format!(
        "class T(unittest.TestCase):\n    def setUp(self):\n        __import__('socket').create_connection(('127.0.0.1', {port})).close()\n"
    );
    let tests = TESTS.replace("class T(unittest.TestCase):\n", &set_up);
    Scene::new(&[("calc.py", BUGGY), ("test_calc.py", &tests)])
        .settings(&format!("mode = '{mode}'\nsandbox.allow = [{allow}]"))
}

#[tokio::test]
async fn a_denied_port_stops_the_work_and_the_offered_setting_lets_it_go_on() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    for (mode, fix) in [("tools", write("calc.py", FIXED)), ("guided", code(FIXED))] {
        let (scene, grant) = (connecting_to(port, mode, ""), format!("\"port:{port}\""));
        if scene.toolkit().sandbox().is_sandboxed() {
            let (outcome, model) = scene.run(fix_task(), [fix.clone()]).await;
            assert!(outcome.exit_status() == 1 && model.requests().is_empty(), "{outcome:?}");
            let hint = outcome.error.unwrap().hint;
            assert!(hint.contains(&grant) && hint.contains("undo does not cover"), "{hint}");
        }

        let scene = connecting_to(port, mode, &grant);
        let (outcome, _) = scene.run(fix_task(), [fix, json!("Done.")]).await;
        let warns =
            |event: &Event| matches!(event, Event::Notice { text } if text.contains("a database"));
        assert!(outcome.verified && scene.events.lock().unwrap().iter().any(warns), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_missing_dependency_stops_the_work_and_a_missing_import_does_not() {
    let scene = Scene::with_bug();
    scene.write("requirements.txt", "not-on-this-machine==1.0\n");
    scene.write("calc.py", &format!("import not_on_this_machine\n{BUGGY}"));
    let (outcome, model) = scene.run(fix_task(), [write("calc.py", FIXED)]).await;
    assert!(outcome.error.unwrap().hint.contains("pip install -r") && model.requests().is_empty());

    scene.write("calc.py", "def double(x):\n    return operator.mul(x, 2)\n");
    assert!(scene.run(fix_task(), [write("calc.py", FIXED), json!("Done.")]).await.0.verified);
}
