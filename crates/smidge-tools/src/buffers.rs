//! Text that the user has typed in an editor and not saved.
//!
//! Reading shows that text and changes nothing. Edits, tests and undo all work on the disk, so the
//! text is saved before smidge changes its file, and is then the version that undo goes back to.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use smidge_protocol::{Permissions, Problem, ToolCall};
use smidge_workspace::{Change, Error, edit};

use crate::seen::digest;
use crate::{Effect, Ticket, ToolError, Toolkit, problem};

/// A request can have any number of words, and each costs a look at the disk.
const MAX_WORDS: usize = 400;

/// An editor's open files. Paths are relative to the workspace.
#[async_trait]
pub trait Editor: Send + Sync {
    /// The file as the editor has it, saved or not. `None` if it will not say.
    async fn text_of(&self, path: &Path) -> Option<String>;

    /// Has the editor hold and save `text`, if it can.
    async fn write(&self, path: &Path, text: &str);
}

pub(crate) struct Buffers {
    editor: Arc<dyn Editor>,
    files: Mutex<BTreeMap<PathBuf, Known>>,
}

#[derive(Default)]
struct Known {
    /// What has been on the disk. An editor that shows one of these has only not reloaded yet.
    versions: HashSet<u64>,
    /// What the disk held when the editor was last seen to have the same.
    agreed: Option<u64>,
    unsaved: Option<String>,
}

impl Buffers {
    fn with<T>(&self, path: &Path, work: impl FnOnce(&mut Known) -> T) -> T {
        work(self.files.lock().unwrap().entry(path.to_owned()).or_default())
    }

    fn paths(&self) -> Vec<PathBuf> {
        self.files.lock().unwrap().keys().cloned().collect()
    }
}

impl Toolkit {
    pub fn with_editor(mut self, editor: Arc<dyn Editor>) -> Self {
        self.buffers = Some(Buffers { editor, files: Mutex::default() });
        self
    }

    /// Gives the editor each changed file of which it still shows an older version.
    pub async fn refresh_editor(&self) {
        let Some(buffers) = &self.buffers else { return };
        for path in buffers.paths() {
            let Some(Some(now)) = self.text_on_disk(&path) else { continue };
            let is_older = |shown: &str| {
                version(shown) != version(&now)
                    && buffers.with(&path, |known| known.versions.contains(&version(shown)))
            };
            if buffers.with(&path, |it| it.agreed.replace(version(&now))) != Some(version(&now)) {
                buffers.with(&path, |known| known.versions.insert(version(&now)));
                if buffers.editor.text_of(&path).await.is_some_and(|shown| is_older(&shown)) {
                    buffers.editor.write(&path, now.trim_start_matches('\u{feff}')).await;
                }
            }
        }
    }

    /// `None` unless it is UTF-8 or absent: in another encoding, the editor may only read it differently.
    fn text_on_disk(&self, path: &Path) -> Option<Option<String>> {
        self.workspace.read_if_present(path).ok()?.map(String::from_utf8).transpose().ok()
    }
}

impl Ticket<'_> {
    /// Asks the editor about the files that the request names, and those of earlier requests.
    pub async fn consult_editor(&self, will_change: bool) -> Result<(), Problem> {
        let Some(buffers) = &self.toolkit.buffers else { return Ok(()) };
        let words =
            self.request().split(|it: char| it.is_whitespace() || "`'\"@,;:?!()".contains(it));
        let named = words.take(MAX_WORDS).filter_map(|word| {
            let path = self.workspace().resolve(word.trim_end_matches('.')).ok()?;
            self.workspace().root().join(&path).is_file().then_some(path)
        });
        let mut paths: BTreeMap<_, _> = buffers.paths().into_iter().map(|it| (it, false)).collect();
        paths.extend(named.map(|path| (path, will_change)));
        for (path, saves) in paths {
            self.take_buffer(&path, saves).await?;
        }
        Ok(())
    }

    /// A file as the user sees it.
    pub(crate) fn read_latest(&self, path: &Path) -> Result<Option<Vec<u8>>, Error> {
        let buffers = self.toolkit.buffers.as_ref();
        let unsaved = buffers.and_then(|it| it.files.lock().unwrap().get(path)?.unsaved.clone());
        unsaved.map_or_else(|| self.workspace().read_if_present(path), |it| Ok(Some(it.into())))
    }

    pub(crate) async fn take_buffer_for(&self, call: &ToolCall) -> Result<(), Problem> {
        let path = call.args["path"].as_str().filter(|_| self.toolkit.buffers.is_some());
        match path.and_then(|path| self.workspace().resolve(path).ok()) {
            Some(path) => self
                .take_buffer(&path, ["write", "edit", "replace"].contains(&&*call.tool))
                .await
                .map(drop),
            None => Ok(()),
        }
    }

    /// Refuses a change to a file in which the user has typed since the change was worked out.
    pub(crate) async fn spare_buffers(&self, effect: &Effect) -> Result<(), ToolError> {
        let Effect::Change(changes) = effect else { return Ok(()) };
        for Change { path, .. } in changes {
            if self.take_buffer(path, true).await? {
                return Err(Error::Stale(path.clone()).into());
            }
        }
        Ok(())
    }

    /// True if any of these files had unsaved text.
    pub(crate) async fn save_buffers(&self, paths: BTreeSet<PathBuf>) -> Result<bool, Problem> {
        let mut has_saved = false;
        for path in paths {
            has_saved |= self.take_buffer(&path, true).await?;
        }
        Ok(has_saved)
    }

    /// Remembers what this request has replaced, so that it is never taken for unsaved text.
    pub(crate) fn note_replaced(&self) {
        let Some(buffers) = &self.toolkit.buffers else { return };
        for Change { path, before, .. } in self.changes().unwrap_or_default() {
            let before = before.map(|bytes| version(&String::from_utf8_lossy(&bytes)));
            buffers.with(&path, |known| known.versions.extend(before));
        }
    }

    /// Learns a file's unsaved text, and with `saves` puts it on the disk. True if it did so.
    async fn take_buffer(&self, path: &Path, saves: bool) -> Result<bool, Problem> {
        let Some(buffers) = &self.toolkit.buffers else { return Ok(false) };
        let Some(disk) = self.toolkit.text_on_disk(path) else { return Ok(false) };
        let shown = buffers.editor.text_of(path).await;
        let on_disk = version(disk.as_deref().unwrap_or_default());
        if shown.as_deref().is_some_and(|shown| version(shown) != on_disk) {
            self.note_replaced();
        }
        let unsaved = buffers.with(path, |known| {
            known.versions.insert(on_disk);
            known.agreed = shown.as_deref().map(version).filter(|shown| *shown == on_disk);
            let unsaved = shown.filter(|shown| !known.versions.contains(&version(shown)));
            known.unsaved = unsaved.map(|text| in_style_of(disk.as_deref(), &text));
            known.unsaved.clone()
        });
        let may_save = saves && self.toolkit.gate.permissions() != Permissions::ReadOnly;
        let Some(text) = unsaved.filter(|_| may_save) else { return Ok(false) };
        self.save_buffer(buffers, path, disk, text).await.map(|()| true)
    }

    async fn save_buffer(
        &self,
        buffers: &Buffers,
        path: &Path,
        disk: Option<String>,
        text: String,
    ) -> Result<(), Problem> {
        // An editor that has not reloaded a file since some other program changed it looks the same.
        let copy = self.workspace().state_dir().join("before-saving").join(path);
        let mut notice = format!("saved your unsaved text in {}", path.display());
        if let Some(earlier) = &disk {
            fs::create_dir_all(copy.parent().unwrap_or(&copy))
                .and_then(|()| fs::write(&copy, earlier))
                .map_err(|error| {
                    Problem::task(
                        format!("cannot keep a copy of {}: {error}", path.display()),
                        "save it in the editor",
                    )
                })?;
            notice += &format!("; the version from before is {}", copy.display());
        }
        buffers.editor.write(path, text.trim_start_matches('\u{feff}')).await;
        if self.toolkit.text_on_disk(path).as_ref() == Some(&disk) {
            let (before, after) = (disk.map(String::into_bytes), Some(text.clone().into_bytes()));
            self.workspace()
                .apply(vec![Change { path: path.to_owned(), before, after }])
                .map_err(problem)?;
        }
        buffers.with(path, |known| {
            known.versions.insert(version(&text));
            known.unsaved = None;
        });
        self.events().notice(notice);
        Ok(())
    }
}

/// Editors differ on whether a buffer has its file's byte order mark, CRs and last line break.
fn version(text: &str) -> u64 {
    digest(
        text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end_matches('\n').as_bytes(),
    )
}

/// A buffer's `text`, with those three as its file has them.
fn in_style_of(file: Option<&str>, text: &str) -> String {
    let file = file.unwrap_or_default();
    let mark = if file.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    let end = if file.ends_with('\n') && !text.ends_with('\n') { "\n" } else { "" };
    let text = format!("{mark}{}{end}", text.trim_start_matches('\u{feff}'));
    edit::in_line_endings_of(file.as_bytes(), &text)
}
