//! What everyday git needs in the sandbox: a part of its own folder, and some of the user's settings.

use std::path::Path;
use std::process::{Command, Stdio};

use smidge_workspace::search_path_outside;

use super::view::{Access, View};

/// How the names in git's folder begin that hold its state, and nothing that it runs or obeys.
pub(super) const STATE: &str = "AUTO_MERGE BISECT_ CHERRY_PICK_HEAD COMMIT_EDITMSG HEAD MERGE_ \
    ORIG_HEAD REBASE_HEAD REVERT_HEAD SQUASH_MSG TAG_EDITMSG index lfs/cache lfs/incomplete lfs/logs \
    lfs/tmp lint-staged logs next-index packed-refs rebase- refs reftable rr-cache sequencer sharedindex.";
/// Folders that may be added to.
pub(super) const STORES: [&str; 2] = ["objects", "lfs"];
/// Through this, git would read another folder's objects.
pub(super) const ALTERNATES: &str = "objects/info";
/// The user's settings that decide what a file's content is taken to be.
const CONTENT: &str = r"core\.(autocrlf|eol)|filter\.lfs\..*";
/// Those that decide what a commit or a merge comes to.
const HISTORY: &str =
    r"user\.(name|email)|commit\.gpgsign|merge\.(conflictstyle|ff)|rebase\.auto.*";
/// Each of these would have git change what is not its to change here.
const QUIET: [(&str, &str); 3] =
    [("gc.auto", "0"), ("maintenance.auto", "false"), ("branch.autoSetupMerge", "false")];

impl View {
    pub(super) fn open_git(&mut self) {
        self.changes_git = true;
        for folder in self.git.clone().into_iter().filter(|it| it.is_dir()) {
            if self.is_visible(&folder) {
                let guarded = ["config", "hooks"].map(|name| folder.join(name));
                let guarded = guarded.into_iter().filter(|it| it.exists() && !it.is_symlink());
                self.rules.extend(guarded.map(|it| (it, Access::Read)));
                self.rules.insert(folder, Access::Write);
            }
        }
    }

    /// `path` within the folder of git's that this command may change.
    pub(super) fn in_open_git<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        self.git.iter().find_map(|git| path.strip_prefix(git).ok()).filter(|_| self.changes_git)
    }

    /// An object that exists is never changed, so undo can always go back to it.
    pub(super) fn may_change_in_git(&self, path: &Path) -> bool {
        let Some(inside) = self.in_open_git(path) else { return false };
        let is_draft =
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"tmp_"));
        let is_in_store =
            STORES.iter().any(|it| inside.starts_with(it)) && !inside.starts_with(ALTERNATES);
        STATE.split(' ').any(|start| inside.to_string_lossy().starts_with(start))
            || is_in_store && (is_draft || !path.exists())
    }

    /// What git is told beside its files, of which the user's own are hidden.
    pub(super) fn git_settings(&self) -> Vec<(String, String)> {
        let root = &self.places.root;
        if self.changes_git {
            let quiet = QUIET.map(|(key, value)| (key.into(), value.into()));
            return users_settings(root, &format!("{CONTENT}|{HISTORY}"))
                .into_iter()
                .chain(quiet)
                .collect();
        }
        if !self.git.iter().any(|git| git.join("lfs").exists()) {
            return Vec::new();
        }
        // Even to compare a file, Git LFS stores it.
        let store = ("lfs.storage".into(), self.places.temp().join("lfs").display().to_string());
        users_settings(root, CONTENT).into_iter().chain([store]).collect()
    }
}

fn users_settings(root: &Path, keys: &str) -> Vec<(String, String)> {
    let mut git = Command::new("git");
    git.args(["config", "-z", "--get-regexp", &format!("^({keys})$")]).stdin(Stdio::null());
    let output = git.env("PATH", search_path_outside(root)).current_dir(root).output();
    let listing = output.map(|it| it.stdout).unwrap_or_default();
    let pair = |entry: &str| {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        (key.to_owned(), value.to_owned())
    };
    String::from_utf8_lossy(&listing).split_terminator('\0').map(pair).collect()
}
