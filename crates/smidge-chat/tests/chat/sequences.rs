//! Whatever a user does in whatever order, the view, the session and the disk agree.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use smidge_protocol::view::{Body, FileChange, Item};
use smidge_protocol::{Answer, Command};

use crate::scene::{Scene, call, write};

const FILES: [&str; 3] = ["a.txt", "b.txt", "c.txt"];

#[derive(Debug, Clone, Copy)]
enum Move {
    Send { queue: bool },
    Run { file: usize },
    Slash(&'static str),
    Answer { yes: bool },
    Stop,
    GoBack { to: prop::sample::Index, how: u8, restore_files: bool },
    Restart,
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let one = prop_oneof![
        5 => any::<bool>().prop_map(|queue| Move::Send { queue }),
        1 => (0..FILES.len()).prop_map(|file| Move::Run { file }),
        2 => prop::sample::select(&["/undo", "/stats", "/diff"][..]).prop_map(Move::Slash),
        6 => prop::bool::weighted(0.85).prop_map(|yes| Move::Answer { yes }),
        1 => Just(Move::Stop),
        3 => any::<(prop::sample::Index, u8, bool)>().prop_map(|(to, how, restore_files)| Move::GoBack { to, how, restore_files }),
        1 => Just(Move::Restart),
    ];
    prop::collection::vec(one, 4..24)
}

fn reply(number: usize) -> Value {
    match number % 5 {
        2 => call("edit", json!({ "path": "a.txt", "old": "nowhere", "new": "x" })),
        4 => json!({ "thinking": "Hm.", "text": "Done." }),
        _ => write(FILES[number % 3], &format!("{number}\n")),
    }
}

/// Waits until the next move is the user's.
async fn rest(scene: &Scene) {
    tokio::select! {
        () = scene.idle() => {}
        _ = scene.question() => {}
    }
}

fn stored_form(items: &[std::sync::Arc<Item>]) -> Value {
    items.iter().map(|item| json!([item.settled, item.body])).collect()
}

async fn play(moves: Vec<Move>) {
    let mut scene = Scene::new("permissions = 'ask'", (0..400).map(reply)).await;
    let (mut typed, mut accounted_for) = (Vec::new(), BTreeSet::new());
    let said = |scene: &Scene| -> Vec<_> {
        let text = |item: &std::sync::Arc<Item>| match &item.body {
            Body::User { text, .. } => Some((item.id, text.clone())),
            _ => None,
        };
        scene.items().iter().filter_map(text).collect()
    };
    for (number, step) in [Move::Send { queue: false }].into_iter().chain(moves).enumerate() {
        let text = format!("Change the files, take {number}");
        match step {
            Move::Send { queue } => {
                typed.push(text.clone());
                scene.chat.send(Command::Submit { text, files: Vec::new(), queue });
            }
            Move::Run { file } => scene.submit(&format!("!echo run {number} >> {}", FILES[file])),
            Move::Slash(command) => scene.submit(command),
            Move::Answer { yes } => {
                let answer = if yes { Answer::Once } else { Answer::No { reason: String::new() } };
                scene
                    .chat
                    .status()
                    .asking
                    .inspect(|it| scene.chat.send(Command::Answer { id: it.id, answer }));
            }
            Move::Stop => scene.chat.send(Command::Stop),
            Move::GoBack { to, how, restore_files } => {
                let said = said(&scene);
                let Some(at) = (!said.is_empty()).then(|| to.index(said.len())) else { continue };
                let item = said[at].0;
                accounted_for.extend(said[at..].iter().map(|(_, text)| text.clone()));
                typed.extend((how % 3 == 0).then(|| text.clone()));
                scene.chat.send(match how % 3 {
                    0 => Command::Edit { item, text, restore_files },
                    1 => Command::Regenerate { item, restore_files },
                    _ => Command::Delete { item, restore_files },
                });
            }
            Move::Restart => scene.restart().await,
        }
        rest(&scene).await;
    }
    scene.command(Command::Stop).await;
    scene.say("/diff").await;

    let change = |path: &str| FileChange {
        path: path.into(),
        before: (path == "a.txt").then(|| "one\n".into()),
        after: std::fs::read_to_string(scene.root.join(path)).ok(),
    };
    let expected = match smidge_chat::diff::patch(&FILES.map(change)) {
        patch if patch.is_empty() => "note The files are as they were.".into(),
        patch => format!("diff {patch}"),
    };
    assert_eq!(scene.lines().last(), Some(&expected), "{:#?}", scene.lines());

    let live = stored_form(&scene.items());
    assert_eq!(stored_form(&scene.chat.read(&scene.chat.id()).unwrap()), live);
    scene.restart().await;
    assert_eq!(stored_form(&scene.items()), live);

    accounted_for.extend(said(&scene).into_iter().map(|(_, text)| text).chain(scene.unsent()));
    typed.retain(|text| !accounted_for.contains(text));
    assert_eq!(typed, [""; 0], "{:#?}", scene.lines());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), max_shrink_iters: 60, ..ProptestConfig::with_cases(48) })]

    #[test]
    fn the_live_view_is_the_stored_one_no_text_is_lost_and_the_diff_is_the_disks(moves in moves()) {
        tokio::runtime::Runtime::new().unwrap().block_on(play(moves));
    }
}
