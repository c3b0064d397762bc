//! What is drawn, and what the terminal is left like.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use super::puppet::Puppet;
use super::tty::{ESC, READY, Tty};
use crate::scene::{Scene, call};

const MARKDOWN: &str = "## 漢字 and `code`\n\n- one\n  1. two\n\n```python\ndef f():\n    return 1\n```\n\n\
    | name | n |\n|---|--:|\n| 漢字 | 10 |";

#[test]
fn a_reply_is_drawn_as_markdown_and_folded_parts_unfold() {
    let scene = Scene::new();
    let mut read = call("read", json!({ "path": "calc.py" }));
    read["thinking"] = "Let me look first.".into();
    scene.script([read, MARKDOWN.into()]);
    let tty = Tty::start(&scene, &[]);
    tty.shows(
        "
smidge in …

› Ask anything · / commands · @ files · ! shell · ? keys
  ask · context % · auto mode · mock:script.json
",
    );
    // With room for the lines of progress too, nothing scrolls away.
    tty.resize(40, 80);
    tty.press("What is in calc.py?\r").shows(
        "
smidge in …

› What is in calc.py?

∴ thought, 4 words (Ctrl+O)

● read calc.py (2 lines)

漢字 and code

• one
  1. two

┌ python
def f():
    return 1
└

name   n
────  ──
漢字  10

✓ done in …

› Ask anything · / commands · @ files · ! shell · ? keys
  ask · context % · auto mode · mock:script.json
",
    );
    assert_eq!(tty.with_screen(|it| it.cell(14, 0).unwrap().fgcolor()), vt100::Color::Idx(5));
    assert_eq!(tty.bytes().matches('\x07').count(), 1);

    let before = tty.screen();
    tty.press("\x0fg").wait_for("∴ Let me look first.").wait_for("return x + 2");
    tty.press(ESC).shows(&format!("\n{before}"));
    tty.press("\x04").ends_with(0);
    tty.wait_for("✓ done in …\n\nTo go on: smidge --resume ");
}

#[test]
fn a_long_reply_flows_into_the_scrollback_while_it_streams() {
    let (scene, model) = (Scene::new(), Puppet::new());
    let tty = model.start(&scene);
    tty.press("Which numbers are there?\r");
    let turn = model.asked();
    let numbers: String = (1..=90).map(|number| format!("number {number}\n")).collect();
    turn.speak("```\n");
    numbers.split_inclusive('\n').for_each(|line| turn.speak(line));
    tty.wait_for("number 89\n").wait_for("Esc stops");
    assert!(tty.scrollback().contains("number 1\nnumber 2\n"));

    turn.answer("");
    tty.wait_for("✓ done");
    let all = tty.all();
    assert!(all.contains(&format!("there?\n\n┌\n{numbers}└\n\n")), "{all}");
    assert!(!tty.bytes().contains("\x1b[2J"), "the screen is never cleared");
}

#[test]
fn controls_are_shown_and_no_colour_is_used_if_none_is_wanted() {
    let scene = Scene::new();
    let hostile = "a\x1b]0;title\x07b\x1b[31mc\u{202e}d\u{9b}e";
    scene.write("odd.txt", hostile);
    scene.script([call("read", json!({ "path": "odd.txt" })), format!("`{hostile}`").into()]);
    let mut command = scene.command(&[]);
    command.env("NO_COLOR", "1");
    let tty = Tty::run(command);
    let spelled = r"a\u{1b}]0;title\u{7}b\u{1b}[31mc\u{202e}d\u{9b}e";
    tty.wait_for(READY).press("What is in odd.txt?\r").wait_for("✓ done").wait_for(spelled);
    tty.press("\x0f").wait_until("the file too", |screen| screen.matches(spelled).count() == 2);
    let bytes = tty.bytes();
    for obeyed in ["\x1b]0;", "\x1b[31m", "\x1b[38;", "\u{202e}", "\u{9b}"] {
        assert!(!bytes.contains(obeyed), "{obeyed:?}");
    }
}

#[test]
fn a_resize_leaves_one_composer_and_loses_nothing() {
    let scene = Scene::new();
    scene.script(["An answer that is wider than the narrow window is.".into()]);
    let tty = Tty::start(&scene, &[]);
    tty.press("Why?\r").wait_for("✓ done");
    tty.press("a draft with 漢字 that is wider than the narrow window").wait_for("narrow window\n");
    tty.resize(24, 78);
    tty.press("!").wait_for("window!\n");
    tty.resize(24, 30);
    tty.wait_for("› Why?\n\nAn answer that is wider than\nthe narrow window is.\n");
    tty.wait_for("\n\n› a draft with 漢字 that is\n  wider than the narrow\n  window!\n  ask");
    assert_eq!(tty.screen().matches("a draft").count(), 1);
    assert!(tty.scrollback().starts_with("smidge in …") && !tty.scrollback().contains("a draft"));
    for (rows, columns) in [(5, 14), (40, 120)] {
        tty.resize(rows, columns);
        tty.press(&rows.to_string()).wait_for(&format!("{rows}\n"));
    }
    tty.wait_for("› a draft with 漢字 that is wider than the narrow window!540\n");
}

#[test]
fn a_signal_restores_the_terminal() {
    let scene = Scene::new();
    scene.script([]);
    let tty = Tty::start(&scene, &[]);
    tty.press("\x0f").wait_for("Esc closes").signal(Signal::TERM);
    tty.ends_with(130);
}

#[test]
fn it_can_be_suspended() {
    let scene = Scene::new();
    scene.script([]);
    let (smidge, mut shell) = (scene.command(&[]), Command::new("sh"));
    shell.args(["-m", "-c", r#""$0"; echo suspended; read line; fg"#]).arg(smidge.get_program());
    shell
        .current_dir(&scene.root)
        .envs(smidge.get_envs().map(|(name, value)| (name, value.unwrap())));
    let tty = Tty::run(shell);
    tty.wait_for(READY).press("draft\x1a").wait_for("suspended").wait_until_restored();
    tty.press("\r").wait_for("› draft\n").press(" goes on").wait_for("› draft goes on\n");
    tty.press("\x03\x03\x03").ends_with(0);
}

#[test]
fn without_a_terminal_it_says_what_to_do() {
    Scene::new().run(&[]).fails(2, "there is no task, and no terminal");
}
