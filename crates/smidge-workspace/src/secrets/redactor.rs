//! Taking secrets out of text.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::{PoisonError, RwLock};

use aho_corasick::AhoCorasick;
use bstr::ByteSlice;

use super::values::{self, PASSWORD, Secret};
use super::{diffs, files, parse, shapes};

/// What stands in place of a secret. Spelled in two parts, so that smidge can edit this file.
pub const MARKER: &str = concat!("[smidge:", "redacted]");

/// A shorter piece of a value occurs by chance, and gives little away.
const MIN_PIECE: usize = 5;
/// Values are not learned from larger files.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Whether writing `bytes` would put a [`MARKER`] where a real value belongs.
pub fn contains_marker(bytes: &[u8]) -> bool {
    bytes.contains_str(MARKER)
}

/// Knows secret values and replaces them. It never forgets one, and can learn while it is shared.
#[derive(Default)]
pub struct Redactor(RwLock<Known>);

#[derive(Default)]
struct Known {
    values: BTreeMap<String, Uses>,
    searcher: Option<AhoCorasick>,
}

/// Where a value counts as a secret.
#[derive(Default)]
struct Uses {
    is_distinct: bool,
    names: BTreeSet<String>,
    leads: BTreeSet<String>,
}

impl Redactor {
    /// Learns from the secret files under `workspace` and in the rest of its `repository`. Call it
    /// again to learn what has changed.
    pub fn learn_files(&self, workspace: &Path, repository: &Path) {
        let is_small_file = |path: &Path| {
            fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_BYTES)
        };
        let mut found = Vec::new();
        for path in files::find(workspace, repository) {
            if is_small_file(&path)
                && let Ok(bytes) = fs::read(&path)
                && let text = crate::edit::decode(&bytes)
                && !text.contains('\0')
            {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                found.extend(parse::secrets_in(&name, &text));
            }
        }
        self.learn(found);
    }

    /// Learns the values of secret-looking variables, and the passwords in any variable's URL.
    pub fn learn_environment(
        &self,
        variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) {
        let found = variables
            .into_iter()
            .flat_map(|(name, value)| values::of_variable(name.as_ref(), value.as_ref()));
        self.learn(found.collect());
    }

    /// Learns credentials such as API keys, but not stand-ins such as `none` or `ollama`.
    pub fn learn_values(&self, credentials: impl IntoIterator<Item = impl AsRef<str>>) {
        let found = credentials
            .into_iter()
            .flat_map(|value| values::of_credential(PASSWORD, value.as_ref()));
        self.learn(found.collect());
    }

    fn learn(&self, found: Vec<Secret>) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        let before = known.values.len();
        for Secret { name, value, is_distinct, lead } in found {
            for spelling in spellings(&value) {
                let uses = known.values.entry(spelling).or_default();
                uses.is_distinct |= is_distinct;
                uses.names.insert(name.clone());
                uses.leads.extend(lead.clone());
            }
        }
        if known.values.len() > before {
            let searcher = AhoCorasick::new(known.values.keys());
            known.searcher = Some(searcher.expect("the values take less than 2 GiB"));
        }
    }

    /// `text` with a [`MARKER`] in place of each secret. Redact before cutting text short, since
    /// half a value is not recognised.
    pub fn redact(&self, text: &str) -> String {
        // UTF-16 puts a zero between all letters, and a search puts colours around what it finds.
        if text.contains(['\0', '\x1b'])
            && let Cow::Owned(joined) =
                regex::regex!(r"\x00|\x1b\[[0-9;]*[mK]").replace_all(text, "")
        {
            let redacted = self.redact(&joined);
            if redacted != joined {
                return redacted;
            }
        }
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let matches = known.searcher.iter().flat_map(|values| values.find_overlapping_iter(text));
        let (mut secrets, in_urls) =
            (shapes::find(text), LazyCell::new(|| values::url_credentials(text)));
        secrets.extend(matches.map(|found| found.range()).filter(|at| {
            let uses = &known.values[&text[at.clone()]];
            uses.is_distinct
                || follows_its_name(text, at, &uses.names)
                || uses.leads.iter().any(|lead| follows(text, at, lead))
                || in_urls
                    .binary_search_by_key(&(at.start, at.end), |it| (it.start, it.end))
                    .is_ok()
        }));
        let distinct = known.values.iter().filter(|(_, uses)| uses.is_distinct);
        secrets.extend(shortened(text, distinct.map(|(value, _)| value.as_str())));
        secrets.extend(diffs::find(text));
        secrets.sort_unstable_by_key(|secret| secret.start);

        let mut redacted = String::with_capacity(text.len());
        let mut done = 0;
        for secret in secrets {
            if secret.start >= done {
                redacted.push_str(&text[done..secret.start]);
                redacted.push_str(MARKER);
            }
            done = done.max(secret.end);
        }
        redacted + &text[done..]
    }
}

/// A value as it is, and as programs print it within quotes.
fn spellings(value: &str) -> BTreeSet<String> {
    let doubled = value.replace('\\', "\\\\");
    let json = doubled.replace('"', "\\\"");
    let in_ascii = |unit: u16| match u8::try_from(unit).ok().filter(u8::is_ascii) {
        Some(byte) => char::from(byte).to_string(),
        None => format!("\\u{unit:04x}"),
    };
    [
        value.into(),
        doubled.replace('\'', "\\'"),
        doubled,
        json.encode_utf16().map(in_ascii).collect(),
        json,
    ]
    .into()
}

/// The starts and ends of `values` that stand beside an ellipsis, as test runners leave them.
fn shortened<'v>(text: &str, values: impl Iterator<Item = &'v str> + Clone) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let ellipses = text.match_indices("...").chain(text.match_indices('…'));
    for (at, mark) in ellipses {
        let (before, after) = (&text.as_bytes()[..at], &text.as_bytes()[at + mark.len()..]);
        let is_part = |byte: &&u8| !byte.is_ascii_whitespace() && **byte != b'.';
        let room = |side: usize, value: &str| (MIN_PIECE..=side.min(value.len())).rev();
        let left = before.last().filter(is_part).map_or(0, |_| before.len());
        let right = after.first().filter(is_part).map_or(0, |_| after.len());
        for value in values.clone().filter(|_| left + right > 0) {
            let head = room(left, value)
                .find(|&len| value.get(..len).is_some_and(|it| before.ends_with(it.as_bytes())));
            let tail = room(right, value).find(|&len| {
                value.get(value.len() - len..).is_some_and(|it| after.starts_with(it.as_bytes()))
            });
            found.extend(head.map(|len| at - len..at));
            found.extend(tail.map(|len| at + mark.len()..at + mark.len() + len));
        }
    }
    found
}

/// Whether the value at `at` stands as it does in its file.
fn follows(text: &str, at: &Range<usize>, lead: &str) -> bool {
    let after = &text[at.end..];
    text[..at.start].ends_with(lead)
        && (after.is_empty() || after.starts_with(['\r', '\n', '<', '"', '\'']))
}

/// Whether the word at `at` is given as the value of one of its `names`, or of any password.
fn follows_its_name(text: &str, at: &Range<usize>, names: &BTreeSet<String>) -> bool {
    let (before, after) = (&text[..at.start], &text[at.end..]);
    if after.starts_with(shapes::is_name) {
        return false;
    }
    match shapes::name_before(before).filter(|name| !name.is_empty()) {
        Some(name) => {
            let is_own =
                |own: &String| own.rsplit(|letter| !shapes::is_name(letter)).next() == Some(name);
            names.iter().any(is_own) || name.to_ascii_lowercase().ends_with(PASSWORD)
        }
        // As `.netrc` has it, or as the file that it came from.
        None => {
            before.ends_with("password ") || names.contains("") && text.trim().len() == at.len()
        }
    }
}
