//! The folder and variables that one command of a console leaves to the next.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

/// Runs the line `$3` in the folder `$1`. Its standard error is at first the file to report to,
/// which gets the environment from before and from after, with an empty entry between them.
/// The terminal becomes its input only now. Had bash started with it, bash would control it, and hang
/// up on background jobs at its end.
const SCRIPT: &str = r#"exec 7>&2 2>&1 0<&1
export PWD OLDPWD
if cd -- "$1" 2>/dev/null; then
    OLDPWD=$2
    { /usr/bin/env -0; printf '\0'; } >&7
    eval "shift 3; $3" 7>&-
else
    { PWD=$1 /usr/bin/env -0; printf '\0'; } >&7
    printf '%s is gone, so this was not run. The shell is now in %s.\n' "$1" "$PWD"
    false
fi
{ set -- $?; /usr/bin/env -0 >&7; exit "$1"; } 2>/dev/null"#;
/// More than a process can be started with.
const MAX_REPORT_BYTES: u64 = 4 << 20;

/// Only the variables that commands set or unset. The others come from the sandbox each time,
/// since they depend on what is granted.
#[derive(Default)]
pub(super) struct Surroundings(BTreeMap<OsString, Option<OsString>>);

impl Surroundings {
    /// `.` until a command leaves the workspace's root.
    pub(super) fn folder(&self) -> &Path {
        self.folder_in("PWD")
    }

    fn folder_in(&self, variable: &str) -> &Path {
        self.0.get(OsStr::new(variable)).and_then(Option::as_ref).map_or(".".as_ref(), Path::new)
    }

    /// Has `shell` run `line` here, and then write its own surroundings to `report`.
    pub(super) fn enter(&self, shell: &mut std::process::Command, line: &str, report: File) {
        shell.args(["-c", SCRIPT, "sh"]).args([self.folder(), self.folder_in("OLDPWD")]).arg(line);
        for (name, value) in &self.0 {
            match value {
                Some(value) => shell.env(name, value),
                None => shell.env_remove(name),
            };
        }
        shell.stderr(report);
    }

    /// A command that did not reach its end has left no whole report, and changes nothing.
    pub(super) fn update(&mut self, mut report: File) -> io::Result<()> {
        let mut bytes = Vec::new();
        report.rewind()?;
        report.take(MAX_REPORT_BYTES).read_to_end(&mut bytes)?;
        let halves = bytes.split_once_str("\0\0").filter(|(_, after)| after.ends_with(b"\0"));
        let Some((before, after)) = halves else { return Ok(()) };
        let (before, after) = (variables(before), variables(after));
        for name in before.keys().chain(after.keys()) {
            if before.get(name) != after.get(name) {
                self.0.insert(name.into(), after.get(name).map(OsString::from));
            }
        }
        Ok(())
    }
}

fn variables(listing: &[u8]) -> BTreeMap<&OsStr, &OsStr> {
    let pairs = listing.split_str("\0").filter_map(|entry| entry.split_once_str("="));
    pairs.map(|(name, value)| (OsStr::from_bytes(name), OsStr::from_bytes(value))).collect()
}
