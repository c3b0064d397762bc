//! Files in smidge's own folders that later conversations read, and that people edit.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use regex::regex;
use smidge_protocol::Problem;
use smidge_workspace::edit;
use smidge_workspace::secrets::contains_marker;
use tempfile::NamedTempFile;

use crate::Toolkit;

const MAX_FILE_BYTES: u64 = 1 << 20;

impl Toolkit {
    /// Without the secrets that are known so far.
    pub fn redact(&self, text: &str) -> String {
        self.redactor.redact(text)
    }

    pub(crate) fn refuse_secrets(&self, text: &str) -> Result<(), Problem> {
        self.learn_secrets();
        if contains_marker(self.redactor.redact(text).as_bytes()) || tells_secret(text) {
            return Err(Problem::task(
                "that seems to hold a secret, and secrets are not stored",
                "say where it is kept instead, such as the name of its variable",
            ));
        }
        Ok(())
    }
}

/// Whether a sentence tells a secret, where no name or shape gives it away.
fn tells_secret(text: &str) -> bool {
    let told = regex!(
        r#"(?xi) \b(pass(word|phrase|code)|pin|(api|access|secret)\ (key|token))\b (\ (for|of|to|on)(\ \S+){1,4}?)?
            (\ is\ |:\ ?|\ ?=\ ?) (["'][^\s"']+["'] | \w*(\pL\d|\d\pL|\d{4}|\w[!@\#$%&*]\w))
        # Or one long word that ends the text, unless it is one such as "encrypted".
        | \bpass(word|phrase) (\ is\ |:\ ?|\ ?=\ ?) \pL{6,}(\pL[\pL--d]|[\pL--e]d)\.?$"#
    );
    told.is_match(text)
}

/// A text file's bytes, within a limit.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    // A pipe or a device would be read for ever.
    let bytes = match fs::metadata(path)? {
        file if !file.is_file() => return Err(io::Error::other("it is not a regular file")),
        file if file.len() > MAX_FILE_BYTES => return Err(too_large()),
        _ => fs::read(path)?,
    };
    if edit::decode(&bytes).contains('\0') {
        return Err(io::Error::other("it is not text"));
    }
    Ok(bytes)
}

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, Problem> {
    match read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).map_err(|error| {
            Problem::task(format!("cannot read {}: {error}", path.display()), "correct or move it")
        }),
    }
}

/// With LF line ends, however it was saved.
pub(crate) fn text_of(bytes: &[u8]) -> String {
    edit::decode(bytes).replace("\r\n", "\n").replace('\r', "\n")
}

/// Replaces a file in one step, in its own encoding and line ends. `change` is given its text under
/// a lock, so that no other smidge's change is lost.
pub(crate) fn update(
    path: &Path,
    change: impl FnOnce(&str) -> Result<String, Problem>,
) -> Result<(), Problem> {
    // A link into the user's own repository of such files stays a link.
    let path = path.canonicalize().unwrap_or(path.to_owned());
    let unsaved = |error: &dyn std::fmt::Display| {
        Problem::task(
            format!("cannot save {}: {error}", path.display()),
            "check that file and its folder, or edit it by hand",
        )
    };
    let folder = path.with_file_name("");
    let lock = || {
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let lock = File::open(&folder)?;
        lock.lock().map(|()| lock)
    };
    let _lock = lock().map_err(|error| unsaved(&error))?;
    let before = read_if_present(&path)?;
    let text = change(&text_of(before.as_deref().unwrap_or_default()))?;
    let after = edit::overwrite(before.as_deref(), &text).map_err(|error| unsaved(&error))?;
    let save = || {
        if after.len() as u64 > MAX_FILE_BYTES {
            return Err(too_large());
        }
        let mut draft = NamedTempFile::new_in(&folder)?;
        draft.write_all(&after)?;
        draft.as_file().sync_data()?;
        Ok(draft.persist(&path)?)
    };
    save().map(drop).map_err(|error| unsaved(&error))
}

fn too_large() -> io::Error {
    io::Error::other(format!("it is over the limit of {} MiB", MAX_FILE_BYTES >> 20))
}

#[cfg(test)]
mod tests {
    use super::tells_secret;

    #[test]
    fn a_secret_that_is_told_differs_from_talk_about_secrets() {
        for told in [
            "My password is hunter2",
            "the PIN for the door: 4711",
            "passphrase is 'owl'",
            "my wifi password: correcthorse",
        ] {
            assert!(tells_secret(told), "{told}");
        }
        for talk in [
            "The password is in $DB_PASSWORD",
            "the API key is rotated",
            "pin numpy to 2",
            "the password is encrypted",
        ] {
            assert!(!tells_secret(talk), "{talk}");
        }
    }
}
