//! Which version of each file the model has seen, so that it cannot overwrite a newer one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smidge_protocol::Problem;
use smidge_workspace::history::erase_labels;

use crate::{Toolkit, problem};

#[derive(Clone, Default)]
pub(crate) struct Seen {
    sightings: BTreeMap<PathBuf, Sightings>,
    /// The running request's place in undo's history.
    request: u64,
    /// Where it is kept between the runs of one session.
    file: Option<PathBuf>,
}

/// A file's digest as each request last saw it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Stored")]
struct Sightings(Vec<(u64, u64)>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    ByRequest(Vec<(u64, u64)>),
    /// As older sessions have it.
    Latest(u64),
}

impl From<Stored> for Sightings {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::ByRequest(all) => Self(all),
            Stored::Latest(digest) => Self(vec![(0, digest)]),
        }
    }
}

impl Toolkit {
    /// For a conversation that goes back to before undo's entry `id`: the model no longer knows
    /// what it saw, or was told, from there on.
    pub fn forget_seen_since(&self, id: u64, session_id: &str) {
        let mut seen = Seen::of_session(self.workspace.state_dir(), session_id, id);
        seen.go_back();
        seen.save();
        self.told.lock().unwrap().clear();
    }
}

/// For a deleted conversation: removes what its workspace's `state` folder says of it.
pub fn forget_conversation(state: &Path, session_id: &str) -> Result<(), Problem> {
    // Not every conversation has one.
    drop(fs::remove_file(file_of(state, session_id)));
    erase_labels(state, session_id).map_err(problem)
}

fn file_of(state: &Path, session_id: &str) -> PathBuf {
    state.join(format!("seen-{session_id}.json"))
}

impl Seen {
    pub(crate) fn of_session(state: &Path, session_id: &str, request: u64) -> Self {
        let file = file_of(state, session_id);
        let stored = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { sightings: stored.unwrap_or_default(), request, file: Some(file) }
    }

    pub(crate) fn note(&mut self, path: &Path, content: &[u8]) {
        let Sightings(all) = self.sightings.entry(path.to_owned()).or_default();
        all.pop_if(|(request, _)| *request == self.request);
        all.push((self.request, digest(content)));
    }

    fn go_back(&mut self) {
        for Sightings(all) in self.sightings.values_mut() {
            all.retain(|(request, _)| *request < self.request);
        }
    }

    pub(crate) fn forget(&mut self, path: &Path) {
        self.sightings.remove(path);
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.sightings.keys()
    }

    pub(crate) fn is_stale(&self, path: &Path, content: &[u8]) -> bool {
        let latest = self.sightings.get(path).and_then(|Sightings(all)| all.last());
        latest.is_some_and(|(_, seen)| *seen != digest(content))
    }

    pub(crate) fn save(&self) {
        if let Some(file) = self.file.as_ref().filter(|_| !self.sightings.is_empty()) {
            // Without it, a resumed session only misses this one check.
            drop(fs::write(file, serde_json::to_vec(&self.sightings).unwrap_or_default()));
        }
    }
}

pub(crate) fn digest(content: &[u8]) -> u64 {
    Sha256::digest(content)[..8].iter().fold(0, |digest, &byte| digest << 8 | u64::from(byte))
}

#[test]
fn an_older_sessions_file_still_guards() {
    let state = tempfile::tempdir().unwrap();
    fs::write(state.path().join("seen-s.json"), format!(r#"{{"a":{}}}"#, digest(b"one"))).unwrap();
    let mut seen = Seen::of_session(state.path(), "s", 7);
    seen.note("a".as_ref(), b"two");
    seen.save();
    let mut seen = Seen::of_session(state.path(), "s", 7);
    assert!(seen.is_stale("a".as_ref(), b"one"));
    seen.go_back();
    assert!(seen.is_stale("a".as_ref(), b"two") && !seen.is_stale("a".as_ref(), b"one"));
}
