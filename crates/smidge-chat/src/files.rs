//! Files that the user attaches, uploads or looks at.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use smidge_protocol::{Image, Problem};
use smidge_tools::problem;
use smidge_workspace::Workspace;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The folder in the workspace where uploads go.
pub const UPLOADS: &str = ".smidge/uploads";
pub const MAX_UPLOAD_BYTES: usize = 32 << 20;
const MAX_NAME_BYTES: usize = 120;
/// A pasted text can have any number of `@`, and each costs a look at the disk.
const MAX_MENTIONS: usize = 200;
const MAX_MISTYPED: usize = 5;

/// How a message names `path` so that it is attached.
pub fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") }
}

/// `files`, and the other files and folders of the workspace that `text` names with `@`.
pub(crate) fn with_mentioned(
    workspace: &Workspace,
    text: &str,
    mut files: Vec<String>,
) -> Vec<String> {
    for path in mentions(workspace, text).flatten() {
        if !files.iter().any(|it| it == path) {
            files.push(path.to_owned());
        }
    }
    files
}

/// Each `@name.ext` that is not in the workspace. Pasted code has other uses for `@`.
pub(crate) fn mistyped<'t>(workspace: &Workspace, text: &'t str) -> Vec<&'t str> {
    let has_extension = |word: &&str| {
        let end = word.rsplit_once('.').map_or("", |(_, end)| end);
        (1..=4).contains(&end.len()) && end.bytes().all(|it| it.is_ascii_alphabetic())
    };
    let is_decorator = |line: &str| line.trim().starts_with('@') && !line.trim().contains(' ');
    let lines = text.split("```").step_by(2).flat_map(str::lines).take(MAX_MENTIONS).enumerate();
    let lines = lines.filter(|(at, line)| *at == 0 || !is_decorator(line));
    let words = lines.flat_map(|(_, line)| mentions(workspace, line)).filter_map(Result::err);
    words.filter(has_extension).take(MAX_MISTYPED).collect()
}

/// For each `@`, its path, or else the word that is none.
fn mentions<'t>(
    workspace: &Workspace,
    text: &'t str,
) -> impl Iterator<Item = Result<&'t str, &'t str>> {
    let exists = move |path: &&str| {
        !path.is_empty()
            && workspace.resolve(path).is_ok_and(|path| workspace.root().join(path).exists())
    };
    let starts = text.match_indices('@').filter(move |(at, _)| starts_word(&text[..*at]));
    let path_at = move |(at, _): (usize, &str)| {
        let rest = &text[at + 1..];
        let word = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split(['"', '\n']).next()?,
            None => rest.split(char::is_whitespace).next()?,
        };
        let bare = word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']);
        Some([word, bare].into_iter().find(exists).ok_or(bare))
    };
    starts.take(MAX_MENTIONS).filter_map(path_at)
}

/// Whether what comes after `before` begins a word, as the `@` of an address does not.
fn starts_word(before: &str) -> bool {
    before.chars().next_back().is_none_or(|last| last.is_whitespace() || last == '(')
}

/// `text` with a line for each of `files` that it does not name, so that a session keeps them.
pub(crate) fn with_attached(text: &str, files: &[String]) -> String {
    let unnamed = files.iter().map(|path| mention(path)).filter(|it| !text.contains(it));
    unnamed.fold(text.to_owned(), |text, mention| text + "\n" + &mention).trim_start().to_owned()
}

/// The reverse of [`with_attached`].
pub(crate) fn without_attached(mut text: &str) -> (&str, Vec<String>) {
    let mut files = Vec::new();
    while let Some((before, last)) = text.rsplit_once("\n@")
        && let path = last.trim_matches('"')
        && mention(path)[1..] == *last
    {
        files.insert(0, path.to_owned());
        text = before;
    }
    (text, files)
}

pub(crate) fn store_upload(
    workspace: &Workspace,
    name: &str,
    bytes: &[u8],
) -> Result<String, Problem> {
    if bytes.len() > MAX_UPLOAD_BYTES {
        return Err(Problem::usage(
            format!("the file is larger than {} MiB", MAX_UPLOAD_BYTES >> 20),
            "copy it into the workspace yourself, and name it with @",
        ));
    }
    let folder = workspace.root().join(workspace.resolve(UPLOADS).map_err(problem)?);
    let name = safe_name(name);
    let (stem, ending) = name.split_at(name.find('.').unwrap_or(name.len()));
    let store = || {
        fs::create_dir_all(&folder)?;
        create(&folder.join(".gitignore"), b"*\n")?;
        let numbered = (2..).map(|number| format!("{stem}-{number}{ending}"));
        let mut names = std::iter::once(name.clone()).chain(numbered);
        loop {
            let name = names.next().expect("numbers never end");
            if create(&folder.join(&name), bytes)? {
                return Ok(format!("{UPLOADS}/{name}"));
            }
        }
    };
    store().map_err(|error: io::Error| {
        Problem::task(
            format!("cannot store {name} in {UPLOADS}: {error}"),
            "check that the folder is writable and has room",
        )
    })
}

/// False if there is such a file already.
fn create(path: &Path, bytes: &[u8]) -> io::Result<bool> {
    match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(bytes).map(|()| true).inspect_err(|_| drop(fs::remove_file(path))),
    }
}

/// The last part of `name`, with nothing in it that means something to a path or a shell.
fn safe_name(name: &str) -> String {
    let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
    let is_plain = |it: char| it.is_alphanumeric() || is_combining_mark(it) || "._-".contains(it);
    let safe: String = last.nfc().map(|it| if is_plain(it) { it } else { '_' }).collect();
    // The end has the extension.
    let safe = &safe[safe.ceil_char_boundary(safe.len().saturating_sub(MAX_NAME_BYTES))..];
    match safe.trim_start_matches('-') {
        rest if rest.trim_matches('.').is_empty() => "upload".to_owned(),
        rest => rest.to_owned(),
    }
}

pub(crate) fn image(workspace: &Workspace, path: &str) -> Result<(Vec<u8>, &'static str), Problem> {
    let bytes = workspace.resolve(path).and_then(|path| workspace.read(&path)).map_err(problem)?;
    let media_type = Image::media_type_of(&bytes).ok_or_else(|| {
        Problem::usage(format!("{path} is no picture"), "use PNG, JPEG, GIF or WebP")
    })?;
    Ok((bytes, media_type))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

        #[test]
        fn an_uploads_name_is_one_plain_part_of_a_path(name in "[./\\\\a -]{0,6}|\\PC{0,200}") {
            let safe = safe_name(&name);
            prop_assert!(matches!(Path::new(&safe).components().collect::<Vec<_>>()[..], [std::path::Component::Normal(_)]));
            prop_assert!(safe.len() <= MAX_NAME_BYTES && !safe.starts_with('-'));
        }

        #[test]
        fn attached_files_come_back_out_of_the_text(text in "[a-z][a-z ?]{0,20}", files in prop::collection::vec("[a-z/]{1,5}( [a-z])?\\.py", 0..4)) {
            let whole = with_attached(&text, &files);
            prop_assert_eq!(without_attached(&whole), (&*text, files));
        }
    }
}
