//! Lets tests follow a rename that the task asks for.

use regex::bytes::{Captures, Regex};
use smidge_workspace::Change;

/// The change with every new name spelled as the old one, so that only other differences remain.
pub(super) fn undone(change: &Change, renames: &[(&str, &str)]) -> Change {
    let undo = |side: &Option<Vec<u8>>| {
        let respell_all = |text: Vec<u8>, (old, new): &(&str, &str)| {
            // The capitals are for names such as `TestAdd`.
            respell(&respell(&text, old, new), &capitalised(old), &capitalised(new))
        };
        side.clone().map(|text| renames.iter().fold(text, respell_all))
    };
    Change { path: change.path.clone(), before: undo(&change.before), after: undo(&change.after) }
}

fn respell(text: &[u8], old: &str, new: &str) -> Vec<u8> {
    // One name may be a part of the other, so the longer is tried first.
    let (long, short) = if old.len() > new.len() { (old, new) } else { (new, old) };
    let Ok(either) = Regex::new(&format!("{long}|{short}")) else { return text.to_owned() };
    let respelled = either.replace_all(text, |found: &Captures| {
        let name = found.get_match();
        let starts = found[0][0].is_ascii_uppercase()
            || !text[..name.start()].last().is_some_and(u8::is_ascii_alphanumeric);
        let ends = !text.get(name.end()).is_some_and(u8::is_ascii_lowercase);
        if starts && ends { old.as_bytes() } else { name.as_bytes() }.to_owned()
    });
    respelled.into_owned()
}

fn capitalised(name: &str) -> String {
    name[..1].to_ascii_uppercase() + &name[1..]
}
