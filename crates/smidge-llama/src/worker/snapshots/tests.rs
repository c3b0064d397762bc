//! What comes back from disk must give the logits of a fresh context, on the tiny hybrid model.

use std::fs::{self, File};
use std::time::SystemTime;

use super::*;
use crate::worker::cache::tests::{check, noise};
use crate::worker::tests::{HYBRID, cache};

/// Where the system prompt ends.
const START: usize = 40;

struct Disk(tempfile::TempDir);

impl Disk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn snapshots(&self, key: &str) -> Snapshots {
        Snapshots::new(&HYBRID, Shelf::new(self.0.path().join("snapshots"), key.into()))
    }

    fn session(&self, id: &str) -> PathBuf {
        let path = self.0.path().join(id);
        fs::write(&path, "").unwrap();
        path
    }

    /// A worker reads `read`, with a checkpoint at each of `stops`, and saves its first `kept`.
    fn save(&self, id: &str, read: &[LlamaToken], stops: &[usize], kept: usize) {
        let (mut cache, mut snapshots, mut done) = (cache(), self.snapshots("key"), 0);
        for &stop in stops {
            check(&mut cache, &read[..stop], std::mem::replace(&mut done, stop));
        }
        let piece = |part: &[LlamaToken]| Piece::Tokens(part.iter().map(|token| token.0).collect());
        let pieces = vec![piece(&read[..START]), Piece::Checkpoint, piece(&read[START..kept])];
        snapshots.keep(Conversation { session: self.session(id), pieces });
        snapshots.save_all(&mut cache).unwrap();
    }

    #[track_caller]
    fn check_new_worker(&self, key: &str, prompt: &[LlamaToken], expected_reuse: usize) {
        let mut cache = cache();
        self.snapshots(key).restore(prompt, &mut cache, 0).unwrap();
        check(&mut cache, prompt, expected_reuse);
    }

    fn sessions_with_snapshots(&self) -> Vec<String> {
        let folders = fs::read_dir(self.0.path().join("snapshots")).unwrap().flatten();
        let mut ids: Vec<_> = folders.map(|it| it.file_name().into_string().unwrap()).collect();
        ids.sort();
        ids
    }
}

#[test]
fn a_new_worker_goes_on_from_the_end_or_else_from_the_start() {
    let (disk, prompt) = (Disk::new(), noise(1, 150));
    disk.save("a", &prompt, &[START, 120], 120);
    disk.check_new_worker("key", &prompt, 120);
    disk.check_new_worker("key", &prompt[..120], START);
    disk.check_new_worker("key", &[&prompt[..100], &noise(2, 30)].concat(), START);
    disk.check_new_worker("key", &noise(3, 50), 0);
    disk.check_new_worker("another key", &prompt, 0);
}

#[test]
fn what_the_session_lacks_is_left_out_and_a_start_is_stored_once() {
    let (disk, prompt) = (Disk::new(), noise(4, 150));
    disk.save("a", &prompt, &[START, 90, 120], 90);
    disk.check_new_worker("key", &prompt, 90);
    disk.save("b", &prompt, &[START, 70], 70);
    assert_eq!(disk.snapshots("key").shelf.snapshots().count(), 3);
}

#[test]
fn a_restored_line_can_be_saved_again() {
    let (disk, prompt) = (Disk::new(), noise(5, 150));
    disk.save("a", &prompt, &[START, 90], 90);
    let (mut cache, mut snapshots) = (cache(), disk.snapshots("key"));
    snapshots.restore(&prompt[..120], &mut cache, 0).unwrap();
    check(&mut cache, &prompt[..120], 90);
    let pieces = vec![Piece::Tokens(prompt.iter().map(|token| token.0).collect())];
    snapshots.keep(Conversation { session: disk.session("a"), pieces });
    snapshots.save_all(&mut cache).unwrap();
    check(&mut cache, &prompt, 120);
    disk.check_new_worker("key", &prompt, 120);
}

#[test]
fn a_cut_off_or_damaged_file_is_passed_over() {
    let (disk, prompt) = (Disk::new(), noise(6, 100));
    disk.save("a", &prompt, &[START, 90], 90);
    let end = disk.snapshots("key").shelf.path(&disk.session("a"), "end");
    let whole = fs::read(&end).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for bytes in [&whole[..0], &whole[..20], &whole[..whole.len() - 1], &flipped] {
        fs::write(&end, bytes).unwrap();
        disk.check_new_worker("key", &prompt, START);
    }
    assert!(!end.exists());
}

#[test]
fn the_longest_unused_go_first_and_none_outlives_its_session() {
    let disk = Disk::new();
    let mut shelf = disk.snapshots("key").shelf;
    shelf.capacity = 35_000;
    let write = |session: &PathBuf, bytes| {
        shelf.write(&shelf.path(session, "end"), session, &[], &vec![0; bytes]).unwrap();
    };
    for (second, id) in (0..).zip(["a", "b", "c"]) {
        write(&disk.session(id), 10_000);
        let file = File::open(shelf.path(&disk.session(id), "end")).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(second)).unwrap();
    }
    let first = shelf.snapshots().find(|it| it.path == shelf.path(&disk.session("a"), "end"));
    assert!(first.unwrap().take_state().is_some());
    write(&disk.session("d"), 10_000);
    write(&disk.session("too large"), 40_000);
    assert_eq!(disk.sessions_with_snapshots(), ["a", "c", "d"]);

    let deleted = disk.session("d");
    fs::remove_file(&deleted).unwrap();
    write(&disk.session("e"), 10);
    write(&deleted, 10);
    assert_eq!(disk.sessions_with_snapshots(), ["a", "c", "e"]);
}
