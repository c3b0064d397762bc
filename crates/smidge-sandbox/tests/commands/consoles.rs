//! Lasting shells, in each tier.

use std::fs;

use smidge_sandbox::{Command, Console, Phase};
use smidge_workspace::secrets::Redactor;

use crate::scene::*;

tests!([None, Landlock, Namespaces]:
    folder_and_variables_carry_over,
    a_program_takes_input_and_what_it_leaves_is_never_run,
    stopping_or_dropping_ends_all_that_was_started,
);
tests!([Landlock, Namespaces]: each_command_gets_the_grants_of_its_time);

fn console() -> Console {
    Console::new(Default::default())
}

fn start(scene: &Scene, console: &Console, line: &str) {
    console.clear();
    console.start(&scene.shell, &Command::new(line, LIMIT)).unwrap();
}

/// The output so far, without the command's own line.
fn output(console: &Console) -> String {
    let printed = console.read(0, usize::MAX, &Redactor::default());
    (printed.lines + &printed.unfinished).split_once('\n').unwrap().1.to_owned()
}

async fn ended(console: &Console) -> (Phase, String) {
    eventually("the end", || console.status().phase != Phase::Running).await;
    (console.status().phase, output(console))
}

async fn run(scene: &Scene, console: &Console, line: &str) -> (Phase, String) {
    start(scene, console, line);
    ended(console).await
}

async fn folder_and_variables_carry_over(scene: Scene) {
    let (one, other) = (console(), console());
    run(&scene, &one, "mkdir 'a b' && cd 'a b' && export X='1\n2' && unset WORKERS; false").await;
    let show = r#"echo "${PWD##*/} $X ${WORKERS-none} $#" > /dev/stderr"#;
    assert_eq!(run(&scene, &one, show).await, (Phase::Exited(0), "a b 1\n2 none 0\n".into()));
    assert_eq!(run(&scene, &other, show).await.1, "project  4 0\n");
    assert_eq!(run(&scene, &one, "cd /; exit 3").await.0, Phase::Exited(3));
    assert_eq!(one.status().folder, scene.root.join("a b"));

    fs::remove_dir(scene.root.join("a b")).unwrap();
    let (phase, said) = run(&scene, &one, "touch here").await;
    assert!(phase == Phase::Exited(1) && said.contains("is gone"), "{said}");
    assert!(!scene.root.join("here").exists());
    assert_eq!(run(&scene, &one, show).await.1, "project 1\n2 none 0\n");
}

async fn a_program_takes_input_and_what_it_leaves_is_never_run(scene: Scene) {
    let console = console();
    start(&scene, &console, &python("print('ready'); print('Hi', input('Name: '))"));
    eventually("the prompt", || output(&console) == "ready\nName: ").await;
    assert!(console.start(&scene.shell, &Command::new("true", LIMIT)).is_err());
    console.send(b"Ada\rtouch typed\r").unwrap();
    assert!(ended(&console).await.1.ends_with("Hi Ada\n"));
    assert!(console.send(b"touch typed\r").is_err());

    start(&scene, &console, "sh");
    console.send(b"\x04").unwrap();
    assert_eq!(ended(&console).await.0, Phase::Exited(0));
    assert!(!scene.root.join("typed").exists());
}

async fn stopping_or_dropping_ends_all_that_was_started(scene: Scene) {
    let is_alive = || fs::File::open(scene.root.join("held")).unwrap().try_lock().is_err();
    for drops in [false, true] {
        let console = console();
        run(&scene, &console, "flock held sh -c 'echo up; sleep 600' &").await;
        eventually("background output", || output(&console).contains("up")).await;
        start(&scene, &console, "trap 'echo bye; exit' INT; echo up; while sleep 0.05; do :; done");
        eventually("the start", || output(&console).contains("up")).await;
        assert!(is_alive());
        if drops {
            drop(console);
        } else {
            console.stop().await;
            assert_eq!(ended(&console).await, (Phase::Stopped, "up\nbye\n".into()));
            assert!(!console.is_active());
        }
        eventually("the end of the background job", || !is_alive()).await;
    }
}

async fn each_command_gets_the_grants_of_its_time(scene: Scene) {
    let console = console();
    assert_ne!(run(&scene, &console, "echo x > ~/out.txt").await.0, Phase::Exited(0));
    let [denial] = &console.take_denials()[..] else { panic!("{}", output(&console)) };
    scene.shell.allow(denial.grant.clone().unwrap());
    assert_eq!(run(&scene, &console, "echo x > ~/out.txt").await.0, Phase::Exited(0));
}
