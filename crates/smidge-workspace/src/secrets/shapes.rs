//! Secrets that no file has taught, told by their shape. The model cannot edit a line with a marker
//! in it, so names, hashes and placeholders must not match.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::among;
use super::values::{is_ordinary, is_secret_name, url_credentials, words};

/// How the keys of well-known services begin. A JSON Web Token begins with `eyJ`.
const PREFIXES: &str = "sk- sk_live_ sk_test_ rk_live_ whsec_ ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ \
    glpat- xoxb- xoxp- xoxa- xapp- hf_ gsk_ xai- npm_ pypi- dop_v1_ shpat_ dckr_pat_ GOCSPX- AIza \
    AKIA ASIA SG. eyJ";
/// A name with one of these words holds something that may be shown.
const OPEN_WORDS: &str = "public pub cache gpg id hash digest checksum fingerprint";
const HASH_SCHEMES: [&str; 7] = ["$", "pbkdf2", "argon2", "bcrypt", "scrypt", "sha", "md5"];
const MAX_VALUE_BYTES: usize = 1024;

pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let in_urls = url_credentials(text).into_iter().filter_map(|at| url_secret(text, at));
    let mut found: Vec<_> = in_urls.chain(prefixed_keys(text)).collect();
    found.extend(text.match_indices("PRIVATE KEY").flat_map(|(at, _)| key_lines(text, at)));
    let separators = text.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'=' | b':'));
    found.extend(separators.filter_map(|(at, _)| assigned_secret(text, at)));
    found
}

fn url_secret(text: &str, at: Range<usize>) -> Option<Range<usize>> {
    let Some(host) = text[at.end..].trim_start_matches(':').strip_prefix('@') else {
        let value = leading(&text[at.clone()], |letter| is_token(letter) || letter == '%');
        return is_generated(value).then_some(at.start..at.start + value.len());
    };
    let value = &text[at.clone()];
    let is_template = value.starts_with(['$', '%', '*']) && !is_generated(value)
        || value.contains(['{', '<', '[', '`', '\\']);
    let lowered = value.to_ascii_lowercase();
    let host = leading(host, |letter| letter.is_ascii_alphanumeric() || ".-".contains(letter));
    let is_stand_in = is_ordinary(value)
        || value.contains('/')
        || ["pass", "secret", "token", "test", "xxx"].iter().any(|word| lowered.contains(word))
        || host.split('.').any(|label| among("example host hostname test invalid", label));
    let is_password = !text[..at.start].ends_with("://");
    (!is_template && (is_generated(value) || is_password && !is_stand_in)).then_some(at)
}

fn prefixed_keys(text: &str) -> Vec<Range<usize>> {
    static SEARCHER: LazyLock<AhoCorasick> = LazyLock::new(|| {
        let mut builder = AhoCorasick::builder();
        builder.match_kind(MatchKind::LeftmostFirst).build(PREFIXES.split(' ')).expect("few")
    });
    let (mut keys, mut done) = (Vec::new(), 0);
    for found in SEARCHER.find_iter(text) {
        let (before, prefix) = (&text[..found.start()], &text[found.range()]);
        let is_inside = before.ends_with(|letter: char| letter.is_alphanumeric() || letter == '_');
        if found.start() < done || is_inside && !before.ends_with("\\n") {
            continue;
        }
        let is_dotted = matches!(prefix, "SG." | "eyJ");
        let tail =
            leading(&text[found.end()..], |letter| is_name(letter) || is_dotted && letter == '.');
        let tail = tail.trim_end_matches('.');
        done = found.end() + tail.len();
        let is_key = match prefix {
            "AKIA" | "ASIA" => {
                let is_capital = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
                tail.len() == 16 && tail.bytes().all(is_capital) && !is_placeholder(tail)
            }
            "eyJ" if tail.matches('.').count() != 2 => false,
            // In a lock file's base64, any four letters turn up after a slash.
            "AIza" if tail.len() != 35 => false,
            _ => tail.len() >= 16 && is_generated(tail),
        };
        keys.extend(is_key.then_some(found.start()..done));
    }
    keys
}

/// The lines of the private key whose header has its label at `label`. They may be quoted, numbered
/// or part of a diff.
fn key_lines(text: &str, label: usize) -> Vec<Range<usize>> {
    const FULL_LINE: usize = 32;
    const MAX_GAP: usize = 200;
    let after = &text[label + "PRIVATE KEY".len()..];
    let Some(rest) = after.trim_start_matches(" BLOCK").strip_prefix("-----") else {
        return Vec::new();
    };
    let opens = text[..label].rsplit('-').next().is_some_and(|kind| kind.starts_with("BEGIN "));
    let body = if opens { rest.split("-----").next().unwrap_or_default() } else { "" };
    let start = text.len() - rest.len();
    let (mut lines, mut short) = (Vec::new(), Vec::new());
    let (mut at, mut last) = (start, start);
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=".contains(byte);
    for run in body.as_bytes().split(|byte| !is_base64(byte)) {
        if at - last > MAX_GAP {
            return lines;
        }
        let (escape, end) = (text.as_bytes()[at - 1] == b'\\', at + run.len());
        if run.len() >= FULL_LINE {
            lines.push(at + usize::from(escape)..end);
            short.clear();
            last = end;
        } else if run.len() >= 4 && !lines.is_empty() {
            short.push(at + usize::from(escape)..end);
        }
        at = end + 1;
    }
    // A key's last line is short.
    if rest[body.len()..].trim_start_matches('-').starts_with("END") {
        lines.extend(short);
    }
    lines
}

/// The value after the `=` or `:` at `separator`, if it is generated and named as a secret.
fn assigned_secret(text: &str, separator: usize) -> Option<Range<usize>> {
    let spaced = text[separator + 1..].trim_start_matches([' ', '\t', '>']);
    let unquoted = spaced.trim_start_matches(['"', '\'']);
    let rest = unquoted.strip_prefix("Bearer ").unwrap_or(unquoted);
    let start = text.len() - rest.len();
    let name = name_before(&text[..separator + 1]).filter(|name| name.len() > 1)?;
    let is_quoted = unquoted.len() < spaced.len();
    // As in a `.env` file, and seldom in source code.
    let is_variable = text[..separator].ends_with(name)
        && text[separator..].starts_with('=')
        && !name.contains(char::is_lowercase);

    let value = if is_quoted || is_variable {
        let bounded = &rest[..rest.floor_char_boundary(MAX_VALUE_BYTES)];
        leading(bounded, |letter| letter.is_ascii_graphic() && !"\"'`\\".contains(letter))
    } else {
        let token = leading(rest, is_token);
        let after = rest[token.len()..].trim_start_matches('=');
        if token.len() < 20 || after.starts_with(['(', '[', '<', ':']) {
            return None;
        }
        &rest[..rest.len() - after.len()]
    };
    if !is_generated(value) || !is_secret_name(name) || value.contains("://") || is_ordinary(value)
    {
        return None;
    }
    let words = words(name);
    let (is_open, joined) = (words.iter().any(|word| among(OPEN_WORDS, word)), words.concat());
    // A bare `key` or `signature` is as often a hash or an identifier.
    let is_plainly_secret = "secret token pass apikey accesskey privatekey authorization"
        .split(' ')
        .any(|word| joined.contains(word));
    let is_hash = HASH_SCHEMES.iter().any(|scheme| value.starts_with(scheme))
        && value.contains(['$', '-', ':']);
    let is_uuid = value.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let is_secret = match is_uuid {
        true => is_plainly_secret && is_variable,
        false => is_plainly_secret || is_variable,
    };
    (is_secret && !is_open && !is_hash).then_some(start..start + value.len())
}

/// The name that is given a value at the end of `text`, as in `NAME=` or `"name": "`.
pub(super) fn name_before(text: &str) -> Option<&str> {
    let assigned = text.trim_end_matches([' ', '\t', '"', '\'', '>']).strip_suffix(['=', ':'])?;
    let named = assigned.trim_end_matches([' ', '\t', '"', '\'', ']']);
    Some(named[named.trim_end_matches(is_name).len()..].trim_start_matches('-'))
}

/// Random text changes between small letters, capitals and digits far more often than names do.
fn is_generated(value: &str) -> bool {
    if value.len() < 12 {
        return false;
    }
    let changes = value.as_bytes().windows(2).filter(|pair| match pair {
        [b'a'..=b'z', next] => next.is_ascii_uppercase() || next.is_ascii_digit(),
        [b'A'..=b'Z', next] => next.is_ascii_digit(),
        [b'0'..=b'9', next] => next.is_ascii_alphabetic(),
        _ => false,
    });
    let has_digit = |text: &str| text.contains(|letter: char| letter.is_ascii_digit());
    let has_long_run = value
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .any(|run| run.len() >= 24 && has_digit(run) && run.contains(char::is_alphabetic));
    let letters_per_change = if has_digit(value) { 5 } else { 4 };
    let letters = value.bytes().filter(u8::is_ascii_alphanumeric).count().max(12);
    (has_long_run || changes.count() * letters_per_change >= letters) && !is_placeholder(value)
}

fn is_placeholder(value: &str) -> bool {
    let lowered = value.to_ascii_lowercase();
    ["example", "placeholder", "xxxxx", "${", "{{"].iter().any(|word| lowered.contains(word))
}

pub(super) fn is_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '_' | '-')
}

fn is_token(letter: char) -> bool {
    is_name(letter) || matches!(letter, '+' | '/' | '.' | '~')
}

fn leading(text: &str, wanted: impl Fn(char) -> bool) -> &str {
    &text[..text.len() - text.trim_start_matches(wanted).len()]
}
