//! Limits, refusals and the shared cache, against a scripted hub on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::sync::{Arc, Mutex};

use smidge_protocol::Event;

use super::*;

const FINE: &str = "200 OK\r\nx-repo-commit: abc\r\netag: \"1f\"";
const BUSY: &str = "503 Busy\r\nretry-after: 0";

struct Scene {
    hub: Hub,
    requests: Arc<Mutex<Vec<String>>>,
    notices: Arc<Mutex<Vec<String>>>,
    _folder: tempfile::TempDir,
}

impl Scene {
    /// Each of `answers` is a status with headers, or empty to hang up. The last is repeated.
    fn new(answers: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        let answers: Vec<_> = answers.iter().map(|answer| answer.to_string()).collect();
        std::thread::spawn(move || {
            for (number, mut stream) in listener.incoming().flatten().enumerate() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let body = if request[0].starts_with("HEAD") { "" } else { "[]" };
                log.lock().unwrap().push(request.join("\n"));
                let answer = &answers[number.min(answers.len() - 1)];
                if !answer.is_empty() {
                    let rest = "content-length: 2\r\nconnection: close";
                    drop(write!(stream, "HTTP/1.1 {answer}\r\n{rest}\r\n\r\n{body}"));
                }
            }
        });
        let folder = tempfile::tempdir().unwrap();
        let hub = Hub { endpoint, cache: folder.path().into(), token: None, offline: false };
        Self { hub, requests, notices: Arc::default(), _folder: folder }
    }

    async fn fetch(&self) -> Result<PathBuf, Failure> {
        let notices = Arc::clone(&self.notices);
        let events = Events::new(move |event| {
            if let Event::Notice { text } = event {
                notices.lock().unwrap().push(text);
            }
        });
        self.hub.fetch("me/tiny", "tiny.gguf", &events).await
    }

    fn requests_with(&self, text: &str) -> Vec<bool> {
        self.requests.lock().unwrap().iter().map(|request| request.contains(text)).collect()
    }
}

#[tokio::test]
async fn limits_and_outages_are_waited_out_for_as_long_as_the_hub_asks() {
    let limited = "429 Slow\r\nratelimit: \"resolvers\";r=0;t=0\r\nretry-after: 9000";
    let not_limited = "429 Slow\r\nratelimit: \"resolvers\";r=7;t=9000\r\nretry-after: 0";
    let scene = Scene::new(&[limited, not_limited, FINE, BUSY, FINE]);
    assert_eq!(fs::read(scene.fetch().await.unwrap()).unwrap(), b"[]");
    let notices = scene.notices.lock().unwrap().clone();
    let pauses: Vec<_> = notices.iter().map(|it| it.rsplit_once(" in ").unwrap().1).collect();
    assert_eq!(pauses, ["1 s", "0 s", "0 s"]);

    let listed = Scene::new(&[BUSY, FINE]).hub.list("me/tiny", &Events::default()).await;
    assert!(listed.unwrap().is_empty());
}

#[tokio::test]
async fn a_lost_connection_is_tried_again_only_if_the_hub_has_answered() {
    assert!(Scene::new(&[FINE, "", FINE]).fetch().await.is_ok());
    let problem = Problem::from(Scene::new(&["", FINE]).fetch().await.unwrap_err());
    assert!(problem.cause.contains("cannot reach the hub"), "{problem}");
}

#[tokio::test]
async fn each_error_has_its_own_step_and_only_a_refusal_leads_to_another_model() {
    for (answer, requests, is_refusal, words) in [
        ("401 No\r\nx-error-code: GatedRepo", 1, true, ["is gated", "accept its terms"]),
        ("404 No\r\nx-error-code: RepoNotFound", 1, true, ["does not exist", "check the name"]),
        ("404 No\r\nx-error-code: EntryNotFound", 1, true, ["no such file", "see its files"]),
        ("403 No\r\nx-error-message: Switched off", 1, true, ["Switched off", "check the name"]),
        ("402 No\r\nx-error-code: EgressLimitReached", 1, false, ["30 days", "raise"]),
        ("429 No\r\nratelimit: \"api\";r=0;t=3599", 1, false, ["429", "in 60 minutes"]),
        (BUSY, 6, false, ["503", "in a few minutes"]),
    ] {
        let scene = Scene::new(&[answer]);
        let failure = scene.fetch().await.unwrap_err();
        assert_eq!(matches!(failure, Failure::Refused(_)), is_refusal, "{answer}");
        assert_eq!(scene.requests.lock().unwrap().len(), requests, "{answer}");
        let problem = Problem::from(failure);
        assert!(problem.cause.contains(words[0]) && problem.hint.contains(words[1]), "{problem}");
    }
}

#[tokio::test]
async fn an_expired_token_costs_no_public_file_and_is_named_where_one_is_needed() {
    let mut public = Scene::new(&["401 No", FINE]);
    public.hub.token = Some("old".into());
    public.fetch().await.unwrap();
    assert_eq!(public.requests_with("Bearer old"), [true, false, false]);

    let mut gated = Scene::new(&["401 No\r\nx-error-code: GatedRepo"]);
    gated.hub.token = Some("old".into());
    let problem = Problem::from(gated.fetch().await.unwrap_err());
    assert!(problem.cause.contains("token") && problem.hint.contains("hf auth login"), "{problem}");
}

#[tokio::test]
async fn no_request_is_for_all_of_a_huge_file() {
    let scene = Scene::new(&[FINE]);
    scene.fetch().await.unwrap();
    assert_eq!(scene.requests_with("range: bytes=0-1"), [false, true]);
    assert_eq!(download::range(5, 60_000_000_000), "bytes=5-1073741828");
}

#[test]
fn the_token_comes_from_the_variable_or_else_from_the_named_or_the_usual_file() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("token", "usual\n"), ("other", "named\n"), ("empty", "\n")] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let path = |name: &str| folder.path().join(name).display().to_string();
    let token = |variables: &[(&str, String)]| {
        let variable = |name: &str| match name {
            "HF_HOME" => Some(path("")),
            _ => variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.clone()),
        };
        Hub::from_variables(None, variable).token
    };
    let named = ("HF_TOKEN_PATH", path("other"));
    assert_eq!(token(&[]).unwrap(), "usual");
    assert_eq!(token(std::slice::from_ref(&named)).unwrap(), "named");
    assert_eq!(token(&[named, ("HF_TOKEN", "given".into())]).unwrap(), "given");
    assert_eq!(token(&[("HF_TOKEN_PATH", path("empty"))]), None);
}

#[test]
fn removal_leaves_what_another_file_or_repository_uses() {
    let Scene { hub, _folder, .. } = Scene::new(&[FINE]);
    let (blobs, snapshot) =
        (hub.folder("a/b").join("blobs"), hub.folder("a/b").join("snapshots/1"));
    let shared = hub.cache.join("blobs/5e/5e0");
    for folder in [&blobs, &snapshot, shared.parent().unwrap()] {
        fs::create_dir_all(folder).unwrap();
    }
    fs::write(&shared, "shared").unwrap();
    fs::write(blobs.join("own"), "own").unwrap();
    symlink("../../blobs/5e/5e0", blobs.join("linked")).unwrap();
    let files = [
        ("one", Path::new("../../blobs/own"), 0),
        ("same", Path::new("../../blobs/own"), 3),
        ("by-hf", Path::new("../../blobs/linked"), 0),
        ("by-hand", shared.as_path(), 0),
    ];
    files.iter().for_each(|(name, target, _)| symlink(target, snapshot.join(name)).unwrap());
    for (name, _, freed) in files {
        assert!(snapshot.join(name).is_file(), "{name}");
        assert_eq!(hub.remove("a/b", &snapshot.join(name)), Ok(freed), "{name}");
    }
    assert!(shared.is_file() && fs::read_dir(blobs).unwrap().count() == 0);
}
