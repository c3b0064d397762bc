//! Downloads, against a hub of our own on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};
use smidge_llama::{Entry, Hub, Plan, Projector, Store, machine};
use smidge_protocol::{Event, Events, Fault};

#[derive(Clone, Copy, PartialEq)]
enum Quirk {
    None,
    /// Hangs up after 1000 bytes of each response.
    Flaky,
    IgnoresRange,
    Corrupts,
}

struct Scene {
    store: Store,
    /// Each request's method, path and start of range.
    requests: Arc<Mutex<Vec<String>>>,
    _folder: tempfile::TempDir,
}

fn content() -> Vec<u8> {
    (0..2500).map(|at| (at % 251) as u8).collect()
}

/// A hub that has `files` in each repository whose name contains `repo`, and refuses the rest.
fn scene(repo: &'static str, files: &'static [&'static str], quirk: Quirk) -> Scene {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&requests);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let line = head[0].trim_end_matches(" HTTP/1.1");
            let start = head
                .iter()
                .find_map(|header| {
                    header.strip_prefix("range: bytes=")?.split('-').next()?.parse().ok()
                })
                .unwrap_or(0);
            log.lock().unwrap().push(format!("{line} {start}"));
            let hash: String =
                Sha256::digest(content()).iter().map(|byte| format!("{byte:02x}")).collect();
            let (status, mut body) = match quirk {
                _ if !line.contains(repo) => (403, Vec::new()),
                _ if line.contains("/api/") => (
                    200,
                    serde_json::to_vec(
                        &files
                            .iter()
                            .map(|path| serde_json::json!({ "path": path }))
                            .collect::<Vec<_>>(),
                    )
                    .unwrap(),
                ),
                Quirk::IgnoresRange => (200, content()),
                Quirk::Corrupts => (206, vec![7; content().len()]),
                _ => (206, content().split_off(start)),
            };
            let length = body.len();
            body.truncate(if line.starts_with("HEAD") {
                0
            } else if quirk == Quirk::Flaky {
                1000
            } else {
                length
            });
            let head = format!(
                "HTTP/1.1 {status} X\r\ncontent-length: {length}\r\netag: \"{hash}\"\r\nx-repo-commit: abc123\r\nconnection: close\r\n\r\n"
            );
            drop(stream.write_all(&[head.as_bytes(), &body].concat()));
        }
    });
    let folder = tempfile::tempdir().unwrap();
    let hub = Hub { endpoint, cache: folder.path().join("hub"), token: None, offline: false };
    Scene { store: Store { imports: folder.path().join("models"), hub }, requests, _folder: folder }
}

#[tokio::test]
async fn a_broken_download_resumes_and_then_needs_no_network() {
    let mut scene =
        scene("me/tiny", &["mmproj-Q8_0.gguf", "tiny-IQ8_0.gguf", "tiny-Q8_0.gguf"], Quirk::Flaky);
    let model = scene.store.obtain("hf:me/tiny:q8_0", &Events::default()).await.unwrap();
    assert!(model.path.ends_with("hub/models--me--tiny/snapshots/abc123/tiny-Q8_0.gguf"));
    assert_eq!(std::fs::read(&model.path).unwrap(), content());
    assert!(
        scene
            .requests
            .lock()
            .unwrap()
            .contains(&"GET /me/tiny/resolve/abc123/tiny-Q8_0.gguf 2000".to_owned())
    );

    scene.store.hub.offline = true;
    assert_eq!(scene.store.obtain("hf:me/tiny:Q8_0", &Events::default()).await.unwrap(), model);
    assert_eq!(scene.store.others(), [model]);
    assert_eq!(scene.store.remove("hf:me/tiny:Q8_0").unwrap(), 2500);
    assert_eq!(scene.store.find("hf:me/tiny:Q8_0").unwrap(), None);
}

#[tokio::test]
async fn a_projector_is_fetched_when_it_is_first_needed_and_goes_with_its_model() {
    let files = &["mmproj-BF16.gguf", "mmproj-F16.gguf", "tiny-Q8_0.gguf"];
    let (mut scene, events) = (scene("me/tiny", files, Quirk::None), Events::default());
    let model = scene.store.obtain("hf:me/tiny:Q8_0", &events).await.unwrap();
    let expected = model.path.with_file_name("mmproj-F16.gguf");
    assert!(!expected.exists());
    for offline in [false, true] {
        scene.store.hub.offline = offline;
        let (model, store, events) = (model.clone(), scene.store.clone(), events.clone());
        assert_eq!(
            Projector::Of { model, store, events }.obtain().await,
            Ok(Some(expected.clone()))
        );
    }
    scene.store.remove("hf:me/tiny:Q8_0").unwrap();
    assert!(expected.symlink_metadata().is_err());
}

#[tokio::test]
async fn a_server_that_ignores_the_range_starts_the_file_again() {
    let scene = scene("me/tiny", &["tiny.Q4_K_M.gguf"], Quirk::IgnoresRange);
    let hash: String = Sha256::digest(content()).iter().map(|byte| format!("{byte:02x}")).collect();
    let blobs = scene.store.hub.cache.join("models--me--tiny/blobs");
    std::fs::create_dir_all(&blobs).unwrap();
    std::fs::write(blobs.join(format!("{hash}.incomplete")), &content()[..700]).unwrap();
    let model = scene.store.obtain("hf:me/tiny", &Events::default()).await.unwrap();
    assert_eq!(std::fs::read(model.path).unwrap(), content());
}

#[tokio::test]
async fn two_who_want_one_file_get_it_whole() {
    let (scene, events) = (scene("me/tiny", &["tiny.gguf"], Quirk::Flaky), Events::default());
    let fetch = async || scene.store.hub.fetch("me/tiny", "tiny.gguf", &events).await.ok();
    let (one, other) = tokio::join!(fetch(), fetch());
    assert_eq!(one, other);
    assert_eq!(std::fs::read(one.unwrap()).unwrap(), content());
}

#[tokio::test]
async fn a_wrong_checksum_leaves_no_model() {
    let scene = scene("me/tiny", &["tiny-Q4_K_M.gguf"], Quirk::Corrupts);
    let problem = scene.store.obtain("hf:me/tiny", &Events::default()).await.unwrap_err();
    assert!(problem.cause.contains("checksum") && problem.fault == Fault::Model, "{problem}");
    assert_eq!(scene.store.find("hf:me/tiny").unwrap(), None);
}

#[tokio::test]
async fn every_part_of_a_split_model_is_fetched() {
    let scene = scene(
        "me/big",
        &["Q4_K_M/big-Q4_K_M-00002-of-00002.gguf", "Q4_K_M/big-Q4_K_M-00001-of-00002.gguf"],
        Quirk::None,
    );
    let model = scene.store.obtain("hf:me/big", &Events::default()).await.unwrap();
    assert_eq!(model.bytes(), 5000);
    let first = model.path;
    assert!(
        first.ends_with("big-Q4_K_M-00001-of-00002.gguf")
            && first.with_file_name("big-Q4_K_M-00002-of-00002.gguf").is_file()
    );
}

#[tokio::test]
async fn auto_takes_the_next_model_when_the_hub_refuses_one() {
    let scene = scene("MiniCPM5", &[], Quirk::None);
    let notices = Arc::new(Mutex::new(0));
    let events = Events::new({
        let notices = Arc::clone(&notices);
        move |event| {
            *notices.lock().unwrap() +=
                usize::from(matches!(event, Event::Notice { text } if text.contains("403")))
        }
    });
    let better = Entry::suited_to(machine::memory().free, machine::threads())
        .position(|entry| entry.name == "minicpm5-2b");
    let model = scene.store.obtain("auto", &events).await.unwrap();
    assert_eq!((model.name.as_str(), model.sampling.repeat_penalty), ("minicpm5-2b", 1.15));
    assert_eq!(Some(*notices.lock().unwrap()), better);

    let asked = scene.requests.lock().unwrap().len();
    assert_eq!(scene.store.obtain("auto", &events).await.unwrap(), model);
    assert_eq!(scene.requests.lock().unwrap().len(), asked);
}

#[tokio::test]
async fn an_earlier_release_serves_under_the_same_name_until_it_is_removed() {
    let (scene, events) = (scene("Spark", &[], Quirk::None), Events::default());
    let (repo, file) = ("XHToken/Spark-X2.5-4B-GGUF", "Spark-X2.5-4B-Q4_K_M.gguf");
    let earlier = scene.store.hub.fetch(repo, file, &events).await.unwrap();
    assert_eq!(scene.store.obtain("spark-4b", &events).await.unwrap().path, earlier);
    assert_eq!(scene.store.remove("spark-4b").unwrap(), 2500);
    let latest = scene.store.obtain("spark-4b", &events).await.unwrap().path;
    assert!(latest.ends_with("Spark-X2.6-4B-Q4_K_M.gguf"));
}

#[tokio::test]
async fn removing_a_model_leaves_the_file_that_other_repositories_share() {
    let scene = scene("me/tiny", &["tiny-Q4_K_M.gguf"], Quirk::None);
    let model = scene.store.obtain("hf:me/tiny", &Events::default()).await.unwrap();
    let (blob, shared) = (model.path.canonicalize().unwrap(), scene.store.hub.cache.join("shared"));
    std::fs::rename(&blob, &shared).unwrap();
    std::os::unix::fs::symlink(&shared, &blob).unwrap();
    assert_eq!(scene.store.remove("hf:me/tiny").unwrap(), 0);
    assert!(shared.is_file() && scene.store.find("hf:me/tiny").unwrap().is_none());
}

#[tokio::test]
async fn a_name_that_is_no_model_lists_the_known_ones() {
    let scene = scene("none", &[], Quirk::None);
    for name in ["gpt", "hf:../../etc", "hf:owner"] {
        let problem = scene.store.obtain(name, &Events::default()).await.unwrap_err();
        assert!(problem.fault == Fault::Usage && problem.hint.contains("qwen3.5-4b"), "{problem}");
    }
    assert!(scene.requests.lock().unwrap().is_empty());
}

#[test]
fn the_window_shrinks_to_the_free_memory_and_then_the_model_is_refused() {
    smidge_llama::silence_llama_cpp();
    let file = tempfile::NamedTempFile::new().unwrap();
    smidge_llama::tiny::HYBRID.write(file.path(), "").unwrap();
    let plan = |window, free| Plan::new(file.path(), window, free, &[]).map(|(plan, _)| plan);
    let roomy = plan(None, u64::MAX).unwrap();
    assert_eq!(roomy.window, 16_384);
    assert_eq!(plan(None, roomy.memory - 1).unwrap().window, 8192);
    assert!(plan(Some(16_384), roomy.memory - 1).unwrap_err().cause.contains("of memory"));
    assert_eq!(plan(None, 1 << 20).unwrap_err().exit_status(), 3);
    assert_eq!(plan(Some(20_000), u64::MAX).unwrap_err().exit_status(), 2);
}
