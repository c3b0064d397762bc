//! Edits as models write them. The cases are model-written.

mod bytes;
mod codex_patch;
mod form;
mod kinds;
mod properties;
mod refusals;

use smidge_workspace::edit::{self, Refusal};

fn edited(file: &str, old: &str, new: &str) -> Result<String, Refusal> {
    edit::replace(file.as_bytes(), old, new).map(|bytes| String::from_utf8(bytes).unwrap())
}

/// Each case is the file, `old`, `new` and the file afterwards.
#[track_caller]
fn check(cases: &[[&str; 4]]) {
    for [file, old, new, expected] in cases {
        assert_eq!(edited(file, old, new).as_deref(), Ok(*expected), "{old:?} to {new:?}");
    }
}
