//! Renaming a folder is one call, though it moves all that the folder holds.

use std::path::Path;
use std::{fs, io};

use super::supervisor::Supervisor;
use crate::sandbox::{Denial, Grant};

/// A larger folder is searched, and so renamed, only with a grant.
const MAX_NAMES: usize = 200_000;

impl Supervisor {
    /// Refuses to move a repository, or a secret file to where it would no longer count as one.
    pub(super) fn check_move(&self, from: &Path, to: &Path) -> io::Result<()> {
        let Ok(relative) = from.strip_prefix(&self.view.places.root) else { return Ok(()) };
        let refuse = |why: &str, grant: Option<Grant>| {
            Err(self
                .deny(Denial::new(format!("moving {}, which {why}", relative.display()), grant)))
        };
        let mut folders = vec![(from.to_owned(), to.to_owned())];
        let mut secrets = Vec::new();
        let mut names = 0;
        while let Some((old, new)) = folders.pop() {
            for entry in fs::read_dir(old).into_iter().flatten().flatten() {
                names += 1;
                let name = entry.file_name();
                if name.eq_ignore_ascii_case(".git") {
                    return refuse("holds a .git", None);
                }
                if names == MAX_NAMES && !self.view.is_granted_in_workspace(from) {
                    return refuse(
                        "is too large to search for a .git",
                        Some(Grant::Write(from.into())),
                    );
                }
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push((entry.path(), new.join(name)));
                } else if self.view.is_secret(&entry.path()) {
                    secrets.push((entry.path(), new.join(name)));
                }
            }
        }
        let mut uncovered = secrets.iter().filter(|(_, new)| !self.view.is_secret(new));
        if let Some(denial) = uncovered.find_map(|(old, _)| self.secret_objection(old)) {
            return Err(self.deny(denial));
        }
        let mut made = self.shared.secrets.lock().unwrap();
        for (old, new) in &secrets {
            if made.contains(old) && !new.exists() {
                made.claim(new);
            }
        }
        Ok(())
    }
}
