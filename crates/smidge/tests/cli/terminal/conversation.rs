//! Questions, earlier messages and conversations, and shells.

use serde_json::json;

use super::tty::{DOWN, ESC, Tty};
use crate::scene::{BUGGY, FIXED, Scene, call, write};

const KEYS: &str = "y yes";

fn read() -> serde_json::Value {
    call("read", json!({ "path": "calc.py" }))
}

#[test]
fn a_change_waits_for_a_key_that_is_meant_for_it() {
    let scene = Scene::new();
    let mut late = write("calc.py", FIXED);
    late["delay_ms"] = 300.into();
    scene.script([read(), late, "Fixed.".into()]);
    let tty = Tty::start(&scene, &[]);
    tty.press("Fix calc.py\ry").wait_for("Tab to answer").press("ay").wait_for("› yay\n");
    assert_eq!(scene.read("calc.py"), BUGGY);
    tty.press("\x15").shows(
        "
smidge in …

› Fix calc.py

● read calc.py (2 lines)
○ write calc.py

? write calc.py: permissions are set to ask
  calc.py
     1   def double(x):
     2 -     return x + 2
     2 +     return x * 2

  y yes   a always allow every write call   n no

›
  ask · context % · auto mode · mock:script.json
",
    );
    tty.press("y").wait_for("● write calc.py\n     1   def double(x):\n");
    tty.wait_for("? shell `python3 test_calc.py`").wait_for(KEYS).press("y").wait_for("✓ done");
    assert_eq!(scene.read("calc.py"), FIXED);
}

#[test]
fn a_word_that_begins_with_a_allows_nothing() {
    let scene = Scene::new();
    scene.script([write("a.txt", "a\n"), write("b.txt", "b\n"), "Both.".into()]);
    let tty = Tty::start(&scene, &[]);
    tty.press("Write a.txt and b.txt\r").wait_for(KEYS).press("actually").wait_for("› actually\n");
    assert_eq!(scene.read("a.txt"), "(missing)");
    tty.press("\x15").wait_for(KEYS).press("a").wait_for("Enter to always allow every write call");
    tty.press("\r").wait_for("Both.");
    assert_eq!(scene.read("b.txt"), "b\n");
}

#[test]
fn an_answer_can_be_spelled_out_and_another_word_is_none() {
    let scene = Scene::new();
    let writes = ["a", "b", "c", "d"].map(|name| write(&format!("{name}.txt"), "made\n"));
    scene.script(writes.into_iter().chain(["Over.".into()]));
    let tty = Tty::start(&scene, &[]);
    let asked = |name| tty.wait_for(&format!("? write {name}.txt")).wait_for(KEYS);
    tty.press("Write four files\r");
    asked("a").press("you").wait_for("› you\n").press("\x15");
    assert_eq!(scene.read("a.txt"), "(missing)");
    asked("a").press("Yes\r");
    asked("b").press("y").wait_for("? write c.txt").press("es\r");
    asked("c").press("no\r");
    asked("d").press("no, not d").wait_for("✗ no, not d\n").press("\r").wait_for("Over.");
    let made = ["a", "b", "c", "d"].map(|name| scene.read(&format!("{name}.txt")) == "made\n");
    assert_eq!(made, [true, true, false, false]);
    assert!(!(tty.scrollback() + &tty.screen()).contains("› es"));
}

#[test]
fn a_long_diff_scrolls_and_a_no_takes_a_reason() {
    let scene = Scene::new();
    let text: String = (1..=100).map(|number| format!("line {number}\n")).collect();
    scene.script([write("long.txt", &text), "As you wish.".into()]);
    let tty = Tty::start(&scene, &[]);
    tty.press("Write long.txt\r").wait_for(KEYS).wait_for("  rows 1 to ");
    tty.press(&"\x1b[6~".repeat(9)).wait_for(" 100 + line 100\n");
    tty.press("n").wait_for("Why not?").press("too long\r").wait_for("As you wish.");
    assert!((tty.scrollback() + &tty.screen()).contains("too long"));
    assert_eq!(scene.read("long.txt"), "(missing)");
}

#[test]
fn a_message_can_be_copied_edited_regenerated_and_deleted() {
    let scene = Scene::new();
    scene.script([
        read(),
        write("calc.py", FIXED),
        "Fixed.".into(),
        "Second.".into(),
        "Third.".into(),
    ]);
    let tty = Tty::start(&scene, &["--permissions", "workspace"]);
    let actions = |filter: &str| {
        tty.wait_for("✓ done in …\n\n› Ask anything")
            .press(ESC)
            .press(ESC)
            .press(filter)
            .press("\r");
    };
    tty.press("Fix calc.py\r").wait_for("✓ done");
    actions("fixed");
    tty.press("\r").wait_for("the terminal's clipboard\n");
    assert!(tty.bytes().contains("\x1b]52;c;Rml4ZWQu\x1b\\"));

    actions("fixed");
    tty.press("edit\r").wait_for("› Fix calc.py\n  Enter goes back").press("\x15Why?\r");
    tty.wait_for("1 file changed since then:\n› Keep the files as they are\n  Restore them too");
    tty.press(DOWN).press("\r").wait_for("› Why?\n\n").wait_for("Second.\n");
    assert_eq!(scene.read("calc.py"), BUGGY);
    assert!(!tty.screen().contains("Fixed."));

    actions("second");
    tty.press("regen\r").wait_for("› Why?\n\nThird.\n");
    actions("third");
    tty.press("delete\r").wait_until("no request", |screen| !screen.contains("Why?"));
}

#[test]
fn earlier_conversations_open_and_can_be_deleted() {
    let scene = Scene::new();
    for (question, answer) in [("Which is first?", "Apple."), ("Which is second?", "Pear.")] {
        scene.script([answer.into()]);
        scene.run(&["-p", question]).ok();
    }
    let tty = Tty::start(&scene, &["--continue"]);
    tty.wait_for("› Which is second?\n\nPear.\n");
    tty.press("/resume\rfirst\r").wait_for("› Which is first?\n\nApple.\n");
    tty.press("/resume\r").wait_for("1 of 2").press("second\x04").wait_for("› Keep it");
    tty.press(DOWN).press("\r/resume\r").wait_for("1 of 1");
}

#[test]
fn a_shell_has_a_tab() {
    let scene = Scene::new();
    let command = "seq 1 200; sleep 600";
    scene.script([call("shell_start", json!({ "name": "web", "command": command })), "Up.".into()]);
    let tty = Tty::start(&scene, &["--permissions", "workspace"]);
    tty.press("Start the server\r").wait_for("Up.\n").wait_for("  Ctrl+T  ● web\n");
    tty.press("\x14").wait_for(&format!("┌ running  $ {command}\n")).wait_for("│ 200\n└ PgUp");
    tty.press("\x1b[5~").wait_for("│ 186\n└ paused");
    tty.press("\x0c").wait_for(&format!("{command}\n│\n│\n"));
    tty.press("\x18").wait_for("○ [web] ");
    tty.press(ESC).wait_for("○ web ");
    tty.press("\x14").wait_for("Ctrl+X closes").press("\x18");
    tty.wait_until("no tab", |screen| !screen.contains("Ctrl+T"));
}

#[test]
fn guided_search_shows_its_suspects_and_what_passed() {
    let scene = Scene::new();
    let fenced = |code: &str| format!("```python\n{code}```").into();
    scene.script([fenced("def double(x):\n    return x + 3\n"), fenced(FIXED)]);
    let test = "python3 test_calc.py";
    let args = ["--mode", "guided", "--permissions", "workspace", "--test", test];
    let tty = Tty::run(scene.command(&args));
    tty.wait_for("guided mode").press("Fix the failing test\r").wait_for("✓ verified in …");
    // The tally depends on how many of the batch arrive before the pass.
    tty.wait_for("● search candidate ").wait_for(" for calc.py:1 double passes");
    tty.wait_for("\n  suspects: calc.py:1 double\n");
    tty.wait_for(
        "calc.py\n   1   def double(x):\n   2 -     return x + 2\n   2 +     return x * 2\n",
    );
}
