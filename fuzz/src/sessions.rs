//! Stored conversations. The input is a session's file, and also a history of what was typed.

use std::fs;

use smidge_protocol::Message;
use smidge_session::{Store, TypedHistory};

use crate::{Target, seeds};

pub(crate) const TARGET: Target =
    Target { name: "sessions", check, seeds, source: "smidge-session/tests/session" };

fn seeds() -> Vec<String> {
    let file = seeds::files("smidge-session/tests/session/version1.jsonl").remove(0);
    let lines: Vec<_> = file.split_inclusive('\n').collect();
    let beginnings = (1..=lines.len()).map(|count| lines[..count].concat());
    beginnings.chain([r#"{"version":1,"text":"Hello","session":"a"}"#.into()]).collect()
}

fn check(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let (file, typed) = (folder.path().join("a.jsonl"), folder.path().join("typed"));
    fs::write(&file, input).unwrap();
    fs::write(&typed, input).unwrap();
    check_session(&Store::new(folder.path()));
    assert!(fs::read(file).unwrap().starts_with(input));

    let history = TypedHistory::new(typed);
    let earlier = history.read();
    history.add("more".into(), "a".into()).unwrap();
    assert_eq!(history.read(), [earlier, vec!["more".into()]].concat());
}

/// A session that opens takes more, opens again with all that it had, and can go back.
fn check_session(store: &Store) {
    store.list(None).unwrap();
    let Ok(mut session) = store.open("a") else { return };
    let (messages, requests) = (session.messages(), session.requests());
    assert!(!session.to_markdown().contains(|c: char| c.is_control() && !"\n\t".contains(c)));
    assert!(session.to_json()["entries"].is_array());
    session.push_request("more", "more", None, None).unwrap();
    drop(session);

    let mut session = store.open("a").unwrap();
    assert_eq!(session.messages(), [messages, vec![Message::user("more")]].concat());
    assert_eq!(session.requests()[..requests.len()], requests);
    assert_eq!(store.list(None).unwrap()[0].requests, requests.len() + 1);
    session.go_back(requests.len().max(1)).unwrap();
    assert_eq!(store.read("a").unwrap().requests(), requests[..requests.len().saturating_sub(1)]);
}
