//! The composer.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::tty::{DOWN, READY, Tty, UP};
use crate::scene::Scene;

#[test]
fn lines_readline_keys_pastes_and_the_editor() {
    let scene = Scene::new();
    scene.script(["Yes.".into()]);
    let mut command = scene.command(&[]);
    command.env("VISUAL", "printf ' edited\\r\\n' >>");
    let tty = Tty::run(command);
    tty.wait_for(READY).press("wrong\x15two words\x17\x01one \x05\n漢字\x1b[13;2u");
    tty.press("\x1b[200~!pasted\rline\x1b[201~").press("\x07").wait_for("edited");
    tty.press(&format!(" \x1b[200~{}\x1b[201~?", "long\r".repeat(3000))).shows(
        "
smidge in …

› one two
  漢字
  !pasted
  line edited [paste 1: 3000 lines]?
  ask · context % · auto mode · mock:script.json
",
    );
    assert_eq!(tty.with_screen(vt100::Screen::cursor_position), (5, 36));
    tty.press("\r").wait_for("more lines (Ctrl+O)");
    tty.press(&format!("{}end", "word ".repeat(300))).wait_for("end\n");
}

#[test]
fn commands_and_files_are_completed() {
    let scene = Scene::new();
    scene.script(["It doubles.".into()]);
    let tty = Tty::start(&scene, &[]);
    tty.press("/mo").shows(
        "
smidge in …

› /mo
› /model  List the models, or switch to one
  /mode   Choose who picks the steps
",
    );
    tty.press(DOWN).press("\tto\t\r").wait_for("· tools mode ·");
    tty.press("\x1b[Z").wait_for("  workspace · ");
    tty.press("!seq 1 8\r").wait_for("● shell seq 1 8\n  1\n  2\n");
    tty.press("What does @tcal").wait_for("› @test_calc.py\n").press("\rdo?\r");
    tty.wait_for("› What does @test_calc.py do?\n  + test_calc.py\n").wait_for("It doubles.");
    tty.press("?").wait_for("Ctrl+O     unfold everything");
}

#[test]
fn the_history_lasts_is_private_and_holds_no_secret() {
    let scene = Scene::new();
    scene.script([]);
    scene.write(".env", "API_TOKEN=q8Zr2LwT5vXk91mB\n");
    let file = scene.home.join("history.jsonl");
    let tty = Tty::start(&scene, &["--no-session"]);
    tty.press("/stats\r/quit\r").ends_with(0);
    assert!(!file.exists());

    let tty = Tty::start(&scene, &[]);
    tty.press("!echo one\r").wait_for("  one\n").press("!echo q8Zr2LwT5vXk91mB\r\x04").ends_with(0);
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!std::fs::read_to_string(file).unwrap().contains("q8Zr2"));

    let tty = Tty::start(&scene, &[]);
    tty.press("draft").press(UP).press(UP).wait_for("› !echo one\n  Enter runs this command");
    tty.press(DOWN).press(DOWN).wait_for("› draft\n");
    tty.press("\x12one").wait_for("1 of 1").press("\r").wait_for("\n\n› !echo one\n");
}

#[test]
fn deleting_a_conversation_takes_its_messages_out_of_the_history() {
    let scene = Scene::new();
    scene.script([json!("Plums.")]);
    let tty = Tty::start(&scene, &[]);
    tty.press("Which fruit?\r").wait_for("✓ done").press("/new\r");
    tty.wait_until("a new conversation", |screen| !screen.contains("Plums."));
    tty.press(" !echo kept\r!echo other\r").wait_for("  other\n");
    tty.press("/resume\r").wait_for("Conversations:").press("\x04").wait_for("Keep it");
    tty.press(DOWN).press("\r\x04").ends_with(0);
    let history = std::fs::read_to_string(scene.home.join("history.jsonl")).unwrap();
    assert!(history.contains("other") && !history.contains("fruit") && !history.contains("kept"));
}
