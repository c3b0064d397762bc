//! Messages that have not been carried out. They are kept on disk, so that not even a kill loses one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use smidge_protocol::view::Unsent;

use crate::inbox::Message;
use crate::state::{Shared, State};

#[derive(Default)]
pub(crate) struct Outbox {
    /// `None` if nothing is to be stored.
    pub folder: Option<PathBuf>,
    /// They wait for a front end to put them into its draft.
    returned: Vec<Message>,
    /// The request that runs, until a model has it.
    pub starting: Option<Message>,
    /// It is locked for as long as this smidge answers for it.
    file: Option<(File, PathBuf)>,
    stored: Vec<u64>,
}

impl State {
    pub(crate) fn give_back(&mut self, message: Message) {
        if message.id.is_some() {
            self.outbox.returned.push(message);
            self.shown.returned += 1;
        }
    }

    /// Brings the file up to date. Nothing is written before the secrets are known.
    pub(crate) fn store_unsent(&mut self) {
        let Outbox { folder: Some(folder), returned, starting, stored, .. } = &self.outbox else {
            return;
        };
        let waiting = self.jobs.iter().filter_map(|job| job.message());
        let messages = returned.iter().chain(starting).chain(waiting).filter(|it| it.id.is_some());
        let ids = messages.clone().filter_map(|it| it.id);
        if ids.clone().eq(stored.iter().copied()) || self.shells.is_none() {
            return;
        }
        let unsent: Vec<_> = messages
            .map(|it| Unsent { text: self.redact(&it.text), files: it.files.clone() })
            .collect();
        let file = (!unsent.is_empty()).then(|| store(folder, &unsent).ok()).flatten();
        self.outbox.stored = ids.collect();
        if let Some((_, earlier)) = std::mem::replace(&mut self.outbox.file, file) {
            drop(fs::remove_file(earlier));
        }
    }

    /// Leaves what is unsent to the next smidge in this folder.
    pub(crate) fn leave_unsent(&mut self) {
        self.store_unsent();
        self.outbox.folder = None;
        self.outbox.file.take().inspect(|(file, _)| drop(file.unlock()));
    }
}

impl Shared {
    pub(crate) fn take_unsent(&self) -> Vec<Unsent> {
        if self.closing.is_cancelled() {
            return Vec::new();
        }
        self.change(|state| {
            let files = state.outbox.folder.iter().flat_map(fs::read_dir).flatten().flatten();
            let mut unsent: Vec<_> =
                files.filter_map(|file| adopt(&file.path())).flatten().collect();
            let returned = state.outbox.returned.drain(..);
            unsent.extend(returned.map(|Message { text, files, .. }| Unsent { text, files }));
            unsent
        })
    }
}

fn store(folder: &Path, unsent: &[Unsent]) -> io::Result<(File, PathBuf)> {
    fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    file.as_file().lock()?;
    io::Write::write_all(&mut file.as_file(), &serde_json::to_vec(unsent)?)?;
    Ok(file.keep()?)
}

/// Takes over the file of a smidge that has ended.
fn adopt(path: &Path) -> Option<Vec<Unsent>> {
    let file = File::open(path).ok().filter(|file| file.try_lock().is_ok())?;
    let unsent = serde_json::from_reader(io::BufReader::new(&file)).ok()?;
    fs::remove_file(path).ok().map(|()| unsent)
}
