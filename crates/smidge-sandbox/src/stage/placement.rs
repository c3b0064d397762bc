//! Where one command finds the workspace, and how that is kept from showing.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use bstr::ByteSlice;

use crate::sandbox::{Variables, cargo_target};
use crate::{Grant, Ran};

const RELOCATE: &str = include_str!("relocate.py");

#[derive(Clone)]
pub(crate) struct Placement {
    pub real: PathBuf,
    /// The copy, or the overlay's upper layer.
    pub tree: PathBuf,
    /// The overlay's own folder, if it is one.
    pub work: Option<PathBuf>,
    pub folder: PathBuf,
    pub scratch: PathBuf,
}

impl Placement {
    /// The workspace's root, as the command knows it.
    pub(crate) fn root(&self) -> &Path {
        if self.work.is_some() { &self.real } else { &self.tree }
    }

    /// For build output that would lie outside the workspace.
    pub(crate) fn build(&self) -> PathBuf {
        self.folder.join("build")
    }

    pub(crate) fn python(&self) -> PathBuf {
        self.folder.join("python")
    }

    /// `text`, with the paths that lead into the workspace leading into the stage.
    pub(crate) fn inward(&self, text: &OsStr) -> OsString {
        let (text, real) = (text.as_bytes(), self.real.as_os_str().as_bytes());
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
        let (mut moved, mut done) = (Vec::new(), 0);
        for at in text.find_iter(real) {
            if !text[..at].last().is_some_and(is_part)
                && !text.get(at + real.len()).is_some_and(is_part)
            {
                moved.extend([&text[done..at], self.root().as_os_str().as_bytes()].concat());
                done = at + real.len();
            }
        }
        OsString::from_vec([&moved, &text[done..]].concat())
    }

    /// The reverse, for what the command says.
    pub(crate) fn outward(&self, text: String) -> String {
        match self.work {
            Some(_) => text,
            None => text.replace(&*self.folder.join("copy").to_string_lossy(), ""),
        }
    }

    /// Turns the denials outward. True if the command tried to write in the workspace itself.
    pub(crate) fn explain(&self, ran: &mut Ran) -> bool {
        let mut has_strayed = false;
        for denial in &mut ran.denials {
            denial.what = self.outward(std::mem::take(&mut denial.what));
            if let Some(Grant::Write(path) | Grant::Socket(path)) = &mut denial.grant
                && let Ok(inside) = path.strip_prefix(self.root())
            {
                *path = self.real.join(inside);
            } else if let Some(Grant::Write(path)) = &denial.grant {
                has_strayed |= path.starts_with(&self.real);
            }
        }
        has_strayed
    }

    pub(crate) fn adjust(&self, variables: &mut Variables) -> io::Result<()> {
        // What is built from a candidate must never be taken for the user's own build.
        if cargo_target(&self.real).is_some_and(|target| !target.starts_with(&self.real)) {
            variables.insert("CARGO_TARGET_DIR".into(), self.build().join("cargo").into());
        }
        if self.work.is_some() {
            return Ok(());
        }
        variables.values_mut().for_each(|value| *value = self.inward(value));
        let script = self.python().join("sitecustomize.py");
        if fs::read(&script).ok().is_none_or(|it| it != RELOCATE.as_bytes()) {
            fs::create_dir_all(self.python()).and_then(|()| fs::write(script, RELOCATE))?;
        }
        let path = variables.entry("PYTHONPATH".into()).or_default();
        let rest = std::env::split_paths(path).filter(|_| !path.is_empty());
        *path = std::env::join_paths([self.python()].into_iter().chain(rest))
            .map_err(io::Error::other)?;
        variables.insert("SMIDGE_WORKSPACE".into(), self.real.clone().into());
        variables.insert("SMIDGE_COPY".into(), self.tree.clone().into());
        Ok(())
    }
}
