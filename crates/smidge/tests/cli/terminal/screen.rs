//! What is drawn, and what the terminal is left like.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc;

use rustix::process::Signal;
use serde_json::json;

use super::tty::{ESC, READY, Tty};
use crate::scene::{Scene, call};

const MARKDOWN: &str = "## 漢字 and `code`\n\n- one\n  1. two\n\n```python\ndef f():\n    return 1\n```\n\n\
    | name | n |\n|---|--:|\n| 漢字 | 10 |";

/// A Chat Completions server for one reply, which streams what it is sent. Returns its address.
fn stream_from(pieces: mpsc::Receiver<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}/v1", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming() {
            let mut stream = BufReader::new(stream.unwrap());
            let lines = (&mut stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let length =
                head.iter().find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            stream.read_exact(&mut body).unwrap();
            let mut stream = stream.into_inner();
            if !head.first().is_some_and(|line| line.contains("chat/completions")) {
                drop(write!(stream, "HTTP/1.0 404 Not Found\r\n\r\n"));
                continue;
            }
            write!(stream, "HTTP/1.0 200 OK\r\ncontent-type: text/event-stream\r\n\r\n").unwrap();
            // A side question comes without tools, and gets an empty answer.
            let has_tools = String::from_utf8_lossy(&body).contains(r#""tools":"#);
            let deltas = has_tools
                .then(|| pieces.iter())
                .into_iter()
                .flatten()
                .map(|text| json!({ "delta": { "content": text } }));
            for choice in deltas.chain([json!({ "delta": {}, "finish_reason": "stop" })]) {
                drop(write!(stream, "data: {}\n\n", json!({ "choices": [choice] })));
            }
            drop(write!(stream, "data: [DONE]\n\n"));
        }
    });
    address
}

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
    tty.press("What is in calc.py?\r").shows(
        "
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
    assert_eq!(tty.with_screen(|it| it.cell(12, 0).unwrap().fgcolor()), vt100::Color::Idx(5));
    assert_eq!(tty.bytes().matches('\x07').count(), 1);

    let before = tty.screen();
    tty.press("\x0fg").wait_for("∴ Let me look first.").wait_for("return x + 2");
    tty.press(ESC).shows(&format!("\n{before}"));
    tty.press("\x04").ends_with(0);
    tty.wait_for("✓ done in …\n\nTo go on: smidge --resume ");
}

#[test]
fn a_long_reply_flows_into_the_scrollback_while_it_streams() {
    let (scene, (pieces, streamed)) = (Scene::new(), mpsc::channel());
    let address = stream_from(streamed);
    let tty =
        Tty::run(scene.command(&["-m", "openai:m", "--base-url", &address, "--context", "8192"]));
    tty.wait_for("Ask anything").press("Which numbers are there?\r");
    let numbers: String = (1..=90).map(|number| format!("number {number}\n")).collect();
    pieces.send("```\n".into()).unwrap();
    numbers.split_inclusive('\n').for_each(|line| pieces.send(line.into()).unwrap());
    tty.wait_for("number 89\n").wait_for("Esc stops");
    assert!(tty.scrollback().contains("number 1\nnumber 2\n"));

    drop(pieces);
    tty.wait_for("✓ done");
    let all = tty.scrollback() + &tty.screen();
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
