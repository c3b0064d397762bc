//! The screen tells what has happened, and tells it once.

use serde_json::json;

use super::puppet::Puppet;
use super::tty::{DOWN, ESC, Tty};
use crate::scene::{Scene, call, write};

const UNASKED: [&str; 2] = ["--permissions", "workspace"];

fn numbered(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\n\n")).collect()
}

#[test]
fn half_a_reply_is_erased_before_its_retry_or_else_called_void() {
    let (scene, model) = (Scene::new(), Puppet::new());
    let tty = model.start(&scene);
    let break_off = |request, lines, answer| {
        tty.press(request);
        let first = model.asked();
        first.speak(&numbered(lines));
        tty.wait_for(&format!("line {lines}\n"));
        drop(first);
        model.asked().answer(answer);
    };
    break_off("What is short?\r", 3, "Apple.");
    tty.wait_for("› What is short?\n\nApple.\n\n✓ done");

    break_off("What is long?\r", 40, "Pear.");
    tty.wait_for("The reply above broke off. Disregard it.\n\nPear.\n\n✓ done");
    assert!(!tty.screen().contains("line"), "{}", tty.screen());
    tty.press("\x0f").wait_for("› What is long?\n\nPear.\n");
}

#[test]
fn an_edit_is_shown_once_live_and_reopened_and_diff_shows_it_whole() {
    let scene = Scene::new();
    scene.script([write("long.txt", &numbered(200)), "It is written.".into()]);
    let tty = Tty::start(&scene, &UNASKED);
    let end = "\nIt is written.\n\n± long.txt (new) +400 -0\n";
    let request = |tty: &Tty| {
        tty.wait_for(end).wait_for("✓ done");
        let all = tty.all();
        all[all.find("› Write").unwrap()..all.find("✓ done").unwrap()].to_owned()
    };
    let live = request(tty.press("Write long.txt\r"));
    assert_eq!(live.matches("+ line 1\n").count(), 1, "{live}");
    tty.press("\x04").ends_with(0);

    let tty = Tty::start(&scene, &["--continue"]);
    assert_eq!(request(&tty), live);
    tty.press("/diff\r").wait_for(" 399 + line 200\n");
}

#[test]
fn an_earlier_conversation_is_read_while_a_request_runs() {
    let scene = Scene::new();
    scene.script(["Apple.".into()]);
    scene.run(&["-p", "Which is first?"]).ok();
    scene.script([json!({ "text": "late", "delay_ms": 600_000 })]);
    let tty = Tty::start(&scene, &[]);
    tty.press("Which is second?\r").wait_for("waiting for the model");
    tty.press("/resume\rfirst\r").wait_for("› Read it").press("\r").wait_for("Apple.\n");
    tty.press(ESC).wait_for("Esc stops").press("later\x1b\r").wait_for("queued: later");
    tty.press("/resume\rfirst\r").wait_for("› Read it").press(DOWN).press("\r");
    tty.wait_for("Apple.\n").wait_for("› later\n");
}

#[test]
fn a_steer_has_its_own_mark_and_direction_marks_are_copied_exactly() {
    let scene = Scene::new();
    scene.script([call("shell", json!({ "command": "touch made" })), "a\u{200f}b".into()]);
    let tty = Tty::start(&scene, &[]);
    tty.press("What is here?\r").wait_for("y yes").press("be brief\r").wait_for("steering: be");
    tty.wait_for("y yes").press("y").wait_for("↳ be brief\n");
    tty.wait_for("done in …\n\n› Ask anything").press(ESC).press(ESC).press("\r\r");
    tty.wait_for("the terminal's clipboard\n");
    assert!(tty.bytes().contains("\x1b]52;c;YeKAj2I=\x1b\\"));
}
