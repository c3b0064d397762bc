use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use smidge_protocol::{Message, Outcome, Reply, ToolCall};
use smidge_session::{INTERRUPTED, Session, Store};
use tempfile::TempDir;

/// Never edit this file: it stands for the sessions that users already have.
const VERSION_1: &str = include_str!("version1.jsonl");
const ID: &str = "0a1b2c3d4e5f";

struct Scratch {
    folder: TempDir,
    store: Store,
}

impl Scratch {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { store: Store::new(folder.path().join("sessions")), folder }
    }

    fn holding(bytes: impl AsRef<[u8]>) -> Self {
        let scratch = Self::new();
        fs::create_dir(scratch.folder.path().join("sessions")).unwrap();
        fs::write(scratch.file(ID), bytes).unwrap();
        scratch
    }

    fn file(&self, id: &str) -> PathBuf {
        self.folder.path().join(format!("sessions/{id}.jsonl"))
    }

    fn create(&self, workspace: &str, requests: &[&str]) -> Session {
        let mut session = self.store.create(Path::new(workspace)).unwrap();
        requests
            .iter()
            .for_each(|text| session.push_request(text, text, Some(text), None).unwrap());
        session
    }

    fn reopen(&self, session: Session) -> Session {
        let id = session.id().to_owned();
        drop(session);
        self.store.open(&id).unwrap()
    }
}

fn calling(ids: &[&str], args: Value) -> Message {
    let call = |id: &&str| ToolCall { id: id.to_string(), tool: "read".into(), args: args.clone() };
    Message::Assistant(Reply { calls: ids.iter().map(call).collect(), ..Reply::default() })
}

fn result(id: &str, output: &str) -> Message {
    Message::Tool { id: id.into(), tool: "read".into(), output: output.into() }
}

#[test]
fn a_session_of_version_1_opens_also_after_an_editor_saved_it() {
    let saved = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n").trim_end());
    for text in [VERSION_1, &saved] {
        let scratch = Scratch::holding(text);
        let mut session = scratch.store.open(ID).unwrap();
        assert_eq!(session.to_markdown(), include_str!("version1.md"));
        let messages = session.messages();
        assert!(matches!(&messages[1], Message::Assistant(reply) if reply.native.is_some()));
        assert_eq!(messages[2..], [Message::user("Now the café's hours")]);
        let json = session.to_json();
        assert_eq!((&json["id"], json["entries"].as_array().unwrap().len()), (&json!(ID), 8));
        assert!(!json.to_string().contains("llama:tiny"));

        assert_eq!(session.go_back(2).unwrap(), ["c3"]);
        assert_eq!(
            scratch.reopen(session).requests()[0].outcome.as_ref().unwrap().summary,
            "Fixed."
        );
    }
}

#[test]
fn a_file_cut_off_at_any_byte_resumes_and_takes_new_entries() {
    let scratch = Scratch::holding("");
    for length in VERSION_1.find('\n').unwrap()..=VERSION_1.len() {
        let kept = &VERSION_1.as_bytes()[..length];
        fs::write(scratch.file(ID), kept).unwrap();
        let mut session = scratch.store.open(ID).unwrap();
        assert_eq!(scratch.store.list(None).unwrap()[0].requests, session.requests().len());
        session.push_request("again", "again", None, None).unwrap();
        assert_eq!(session.messages(), scratch.store.read(ID).unwrap().messages(), "{length}");
        assert!(fs::read(scratch.file(ID)).unwrap().starts_with(kept));
    }
}

#[test]
fn calls_without_a_result_are_marked_as_interrupted() {
    let scratch = Scratch::new();
    let mut session = scratch.create("/a", &["one"]);
    session.push(calling(&["a", "b", "b"], json!({}))).unwrap();
    session.push(result("b", "text")).unwrap();
    let mut session = scratch.reopen(scratch.reopen(session));
    assert_eq!(session.messages()[3..], [result("a", INTERRUPTED), result("b", INTERRUPTED)]);

    session.push(calling(&["c"], json!({}))).unwrap();
    session.push_outcome(Outcome::default()).unwrap();
    session.push_request("two", "map, two", None, None).unwrap();
    assert_eq!(session.messages()[6..], [result("c", INTERRUPTED), Message::user("map, two")]);
}

#[test]
fn going_back_branches_and_undoes_later_compactions() {
    let scratch = Scratch::new();
    let mut session = scratch.create("/a", &["one", "two"]);
    session.compact(vec![Message::user("summary")]).unwrap();
    session.push_request("three", "three", Some("three"), None).unwrap();
    session.push(Message::user("a reminder, not a request")).unwrap();
    assert_eq!(session.messages()[..2], ["summary", "three"].map(Message::user));
    for number in [0, 4] {
        assert_eq!(session.go_back(number).unwrap_err().hint, "choose a number from 1 to 3");
    }

    assert_eq!(session.go_back(2).unwrap(), ["two", "three"]);
    let mut session = scratch.reopen(session);
    session.push_request("other", "other", None, None).unwrap();
    assert_eq!(session.messages(), ["one", "other"].map(Message::user));
    assert_eq!(session.requests()[1].number, 2);
    assert_eq!(session.go_back(1).unwrap(), ["one"]);
    assert_eq!(scratch.reopen(session).messages(), []);
}

#[test]
fn a_session_is_private_and_has_one_writer() {
    let scratch = Scratch::new();
    let session = scratch.create("/a", &["one"]);
    let (id, file) = (session.id().to_owned(), scratch.file(session.id()));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&file), mode(file.parent().unwrap())), (0o600, 0o700));

    for refusal in [scratch.store.open(&id).unwrap_err(), scratch.store.delete(&id).unwrap_err()] {
        assert!(refusal.cause.contains("in use by another smidge"));
    }
    assert_eq!(scratch.store.read(&id).unwrap().requests().len(), 1);
    drop(session);
    assert_eq!(scratch.store.delete(&id[..4]).unwrap(), id);
    assert!(!file.exists());
}

#[test]
fn an_id_is_a_unique_prefix_and_never_a_path() {
    let scratch = Scratch::holding(VERSION_1);
    fs::write(scratch.file("0a9"), VERSION_1).unwrap();
    fs::write(scratch.file("../outside"), VERSION_1).unwrap();
    assert_eq!(scratch.store.open(" 0A1 ").unwrap().id(), ID);
    assert!(scratch.store.open("0a").unwrap_err().cause.starts_with("2 sessions begin"));
    for id in ["", "../outside", scratch.folder.path().join("outside").to_str().unwrap()] {
        assert!(scratch.store.delete(id).unwrap_err().cause.starts_with("there is no session"));
    }
}

#[test]
fn the_newest_is_the_last_used_in_that_workspace() {
    let scratch = Scratch::new();
    assert_eq!(scratch.store.newest(Path::new("/a")).unwrap(), None);
    let long = "x".repeat(50_000);
    let sessions: [(_, &[&str]); 4] =
        [("/a", &[]), ("/b", &["other"]), ("/a", &["two\nlines", &long]), ("/a", &[&long])];
    let mut time = SystemTime::now();
    let ids = sessions.map(|(workspace, requests)| {
        let id = scratch.create(workspace, requests).id().to_owned();
        time -= Duration::from_secs(60);
        File::open(scratch.file(&id)).unwrap().set_modified(time).unwrap();
        id
    });
    fs::write(scratch.file("headless"), "").unwrap();

    assert_eq!(scratch.store.newest(Path::new("/a")).unwrap().as_ref(), Some(&ids[2]));
    let all = scratch.store.list(None).unwrap();
    assert!(all.iter().map(|summary| &summary.id).eq(&ids));
    assert_eq!((all[2].first_request.as_deref(), all[2].requests), (Some("two lines"), 2));
    assert_eq!(all[3].first_request.as_ref().unwrap().len(), 200);
    assert_eq!(scratch.store.list(Some(Path::new("/b"))).unwrap(), all[1..2]);
}

#[test]
fn a_newer_or_damaged_file_is_explained_and_left_alone() {
    for (from, to, expected) in [
        (r#""version":1"#, r#""version":3"#, "has format version 3"),
        (r#"{"id":3,"#, "{", ".jsonl:5: the entries before this one are damaged"),
        (r#"{"id":3,"parent":2"#, r#"{"id":2,"parent":2"#, ".jsonl:4: "),
        (r#"{"id":10,"#, r#"{"id":18446744073709551615,"#, ".jsonl:12: "),
    ] {
        let text = VERSION_1.replace(from, to);
        let scratch = Scratch::holding(&text);
        let newest = scratch.store.newest(Path::new("/projects/dates")).unwrap().unwrap();
        assert!(scratch.store.open(&newest).unwrap_err().cause.contains(expected), "{to}");
        assert_eq!(fs::read_to_string(scratch.file(ID)).unwrap(), text);
    }
}

#[test]
fn a_header_that_is_not_listed_does_not_open_either() {
    let scratch = Scratch::holding(VERSION_1.replacen(r#""id":"#, r#""id":"twice","id":"#, 1));
    assert_eq!(scratch.store.list(None).unwrap(), []);
    assert!(scratch.store.open(ID).unwrap_err().cause.ends_with("a session's header"));
}

#[test]
fn requests_are_counted_and_not_taken_on_trust() {
    let text = VERSION_1.replace(r#""requests":2"#, r#""requests":18446744073709551615"#);
    let mut session = Scratch::holding(text).store.open(ID).unwrap();
    session.push_request("three", "three", None, None).unwrap();
    assert_eq!(session.request_count(), 3);
    assert_eq!(session.go_back(2).unwrap(), ["c3"]);
}

#[test]
fn what_could_not_be_read_back_is_not_written() {
    let scratch = Scratch::new();
    let mut session = scratch.create("/a", &["one"]);
    let deep = (0..126).fold(json!(0), |inner, _| json!([inner]));
    assert!(session.push(calling(&["a"], deep)).is_err());
    session.push(Message::user("two")).unwrap();
    assert_eq!(scratch.reopen(session).messages(), ["one", "two"].map(Message::user));
}
