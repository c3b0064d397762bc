//! Nothing that the user has written is lost.

use rustix::process::Signal;

use super::puppet::{Puppet, Turn};
use super::tty::{ESC, Tty, UP};
use crate::scene::{Scene, write};

/// A request runs for as long as its turn is kept, and two messages wait.
fn waiting(scene: &Scene) -> (Tty, Turn) {
    let model = Puppet::new();
    let tty = model.start(scene);
    tty.press("Why?\r");
    let turn = model.asked();
    tty.press("steer\r@calc.py later\x1b\r");
    tty.wait_for("  steering: steer\n  queued: @calc.py later + calc.py\n");
    (tty, turn)
}

#[test]
fn esc_stops_and_hands_waiting_messages_back() {
    let scene = Scene::new();
    let (tty, _turn) = waiting(&scene);
    tty.press("draft").press(ESC);
    tty.wait_for("■ stopped in …\n\n› steer\n  @calc.py later\n  draft\n  ask");
}

#[test]
fn they_outlast_a_kill() {
    let scene = Scene::new();
    let (killed, _turn) = waiting(&scene);
    killed.signal(Signal::KILL);
    drop(killed);
    scene.script([]);
    let tty = Tty::start(&scene, &["--continue"]);
    tty.wait_for("✗ Interrupted").wait_for("› steer\n  @calc.py later\n  ask");
}

#[test]
fn a_command_that_comes_back_does_not_take_a_message_for_its_own() {
    let (scene, model) = (Scene::new(), Puppet::new());
    let tty = model.start(&scene);
    tty.press("What is slow?\r");
    let _turn = model.asked();
    tty.press("!echo hi\x1b\r").press("touch up the docs\x1b\r").wait_for("queued: touch up");
    tty.press(ESC).wait_for("› touch up the docs\n  !echo hi\n");
}

#[test]
fn up_takes_the_last_one_out_of_the_queue() {
    let scene = Scene::new();
    let (tty, _turn) = waiting(&scene);
    tty.press(UP).wait_for("  steering: steer\n\n› @calc.py later\n");
}

#[test]
fn a_reason_and_a_rewrite_return_to_the_draft_after_esc() {
    let scene = Scene::new();
    scene.script([write("a.txt", "a\n")]);
    let tty = Tty::start(&scene, &[]);
    tty.press("Write a.txt\r").wait_for("y yes").press("n").wait_for("Why not?");
    tty.press("too short").press(ESC).wait_for("› too short\n");
    tty.press(ESC).wait_for("■ stopped in …\n\n› too short\n");
    tty.wait_until("no work", |screen| !screen.contains('◐'));
    tty.press(ESC).press(ESC).press("write\redit\r").wait_for("Enter goes back");
    tty.press(" well").press(ESC).wait_for("› Write a.txt well\n  too short\n  ask");
}

#[test]
fn a_message_that_is_too_large_comes_back_and_its_refusal_passes() {
    let scene = Scene::new();
    scene.script([]);
    let tty = Tty::start(&scene, &[]);
    let lines = format!("{}\r", "x".repeat(1 << 20)).repeat(5);
    tty.press(&format!("\x1b[200~{lines}\x1b[201~\r"));
    tty.wait_for("larger than 4 MiB").wait_for("› [paste 2: 5 lines]\n");
    tty.press("\x15!echo $((6 * 7))\r").wait_for("  42\n");
    assert!(!tty.all().contains("4 MiB"), "{}", tty.all());
}
