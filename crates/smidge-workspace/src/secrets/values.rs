//! Telling secret values from ordinary ones. Redacting `postgres` would garble every file that
//! mentions it, so both mistakes cost something.

use std::ops::Range;
use std::path::Path;

use percent_encoding::percent_decode_str;

use super::among;

/// Shorter values occur in ordinary text by chance.
const MIN_LENGTH: usize = 6;
/// The same, just after a name such as `PASSWORD`.
const MIN_NAMED_LENGTH: usize = 4;
const SWITCHES: &str = "true false none null auto test basic local empty";

const SECRET_WORDS: &str = "key keys pass pw pwd pat auth authorization credential credentials \
    creds salt signature sig cookie bearer";
const SECRET_ENDINGS: [&str; 7] =
    ["secret", "token", "password", "passwd", "passphrase", "apikey", "secrets"];

/// A name that ends in one of these describes a thing, as `TOKEN_FILE` does, and is not the thing.
const DESCRIPTIONS: &str = "file path dir sock url uri endpoint host hostname port domain name \
    user username email model region version image tag bucket prefix header type mode method \
    provider backend class algorithm enabled ttl timeout expiry expiration lifetime length size \
    limit charset encoding locale lang language timezone tz zone level env environment format \
    driver engine scheme protocol";

const ORDINARY: &str = "localhost development production staging testing default enabled disabled \
    required optional undefined password passwd secret changeme change-me change_me example \
    placeholder redacted smidge postgres postgresql mongodb mariadb rabbitmq docker ollama bearer \
    public private username database api_key api-key apikey";

/// The name under which a password is learned where its format gives it none.
pub(super) const PASSWORD: &str = "password";

/// A value to redact, and the name that it had. A file that holds nothing else gives it none.
pub(super) struct Secret {
    pub name: String,
    pub value: String,
    /// It is no word that code or a path might have, so it goes wherever it stands.
    pub is_distinct: bool,
    /// What stands just before it in its file, where that is not its name and a sign.
    pub lead: Option<String>,
}

impl Secret {
    fn new(name: &str, value: &str, is_distinct: bool) -> Self {
        Self { name: name.to_owned(), value: value.to_owned(), is_distinct, lead: None }
    }
}

/// Whether a variable, key or parameter called `name` is meant to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let is_secret = |word: &String| {
        among(SECRET_WORDS, word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    name != "PWD" && words.iter().any(is_secret) && !describes(&words)
}

fn describes(words: &[String]) -> bool {
    words.last().is_some_and(|last| among(DESCRIPTIONS, last))
}

/// The lowercase words of a name in snake, kebab or camel case.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = ' ';
    for letter in name.chars() {
        if previous.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
        previous = letter;
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Where the URLs in `text` hold credentials, in order: a password, a token in place of the user's
/// name, or a secret-looking query parameter.
pub fn url_credentials(text: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut end = 0;
    while let Some(scheme) = text[end..].find("://") {
        let start = end + scheme + "://".len();
        // A list of URLs need not have spaces in it.
        let url = text[start..].split("://").next().unwrap_or_default();
        let url = url.split([' ', '\t', '\r', '\n', '"', '\'']).next().unwrap_or_default();
        end = start + url.len();
        let host = authority_start(url);
        if host > 0 {
            let user = &url[..host - 1];
            match user.find(':') {
                Some(colon) if colon + 1 < user.len() => {
                    found.push(start + colon + 1..start + user.len());
                }
                _ if looks_generated(user) => {
                    found.push(start..start + user.trim_end_matches(':').len());
                }
                _ => {}
            }
        }
        let mut at = start + host;
        for parameter in url[host..].split(['?', '&', ';']) {
            if let Some((name, value)) = parameter.split_once('=')
                && is_secret_name(name)
                && !value.is_empty()
            {
                found.push(at + name.len() + 1..at + parameter.len());
            }
            at += parameter.len() + 1;
        }
    }
    found
}

/// Where the host begins in a URL without its scheme. People leave `@` and `/` in passwords
/// unescaped, so only `host:port/` or a slash before any colon rules out a later `@`.
fn authority_start(url: &str) -> usize {
    let first = url.split('/').next().unwrap_or_default();
    let slash_in_password = !first.contains(['@', '['])
        && first.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    let authority = if slash_in_password { url } else { first };
    authority.rfind('@').map_or(0, |at| at + 1)
}

/// What to redact of a value that is known to be a credential.
pub(super) fn of_credential(name: &str, value: &str) -> Vec<Secret> {
    let lines = value.lines().map(str::trim);
    let lines = lines.flat_map(|line| [Some(line), line.strip_prefix("Bearer ")]).flatten();
    let secret = |line: &str| Secret::new(name, line, !is_plain_word(line));
    lines.filter(|line| !is_ordinary(line)).map(secret).collect()
}

/// What to redact of an environment variable.
pub(super) fn of_variable(name: &str, value: &str) -> Vec<Secret> {
    let mut found = if is_secret_name(name) { of_credential(name, value) } else { Vec::new() };
    for range in url_credentials(value) {
        found.extend(of_credential(PASSWORD, &value[range.clone()]));
        found.extend(of_credential(
            PASSWORD,
            &percent_decode_str(&value[range]).decode_utf8_lossy(),
        ));
    }
    found
}

/// What to redact of an entry in a secret file: its value, unless that is plainly no secret.
pub(super) fn of_entry(name: &str, value: &str) -> Vec<Secret> {
    let mut found = of_setting(name, value);
    let is_short = (MIN_NAMED_LENGTH..MIN_LENGTH).contains(&value.len())
        && !among(SWITCHES, &value.to_lowercase());
    if is_short && is_secret_name(name) && !value.starts_with(['$', '/', '.']) {
        found.push(Secret::new(name, value, false));
    }
    if found.is_empty() && !describes(&words(name)) && !value.contains("://") {
        let lines = value.lines().map(str::trim);
        // A round number is a size or a time.
        let unclear = lines
            .filter(|it| !(is_ordinary(it) || it.ends_with("000") && it.parse::<u64>().is_ok()));
        found.extend(unclear.map(|line| Secret::new(name, line, looks_like_a_password(line))));
    }
    found
}

/// As `Winter2031` and `p4ss+word` do, but not `site2` or `My Shop (test)`.
fn looks_like_a_password(value: &str) -> bool {
    let has = |class: fn(char) -> bool| value.contains(class);
    let has_sign = has(|letter| "!#$%&*+=?^~".contains(letter));
    let is_mixed = has(char::is_uppercase) && has(char::is_lowercase) && has(char::is_numeric);
    !value.contains(' ') && has(char::is_alphabetic) && (has_sign || is_mixed)
}

/// What to redact of an entry in a file that may be read: what shows itself to be a secret.
pub(super) fn of_setting(name: &str, value: &str) -> Vec<Secret> {
    let mut found = of_variable(name, value);
    if let Some((_, url)) = value.split_once("://") {
        // A webhook's secret is a part of its path.
        let path = url.split(['/', '?', '&', '=']).skip(1);
        let parts = path.filter(|part| part.len() >= 20 && looks_generated(part));
        found.extend(parts.flat_map(|part| of_credential(name, part)));
    } else if (looks_generated(value) || calls_itself_secret(value)) && !describes(&words(name)) {
        found.extend(of_credential(name, value));
    } else if value.contains(';') {
        // A connection string, such as `Server=db;Password=...`.
        let pairs = value.split(';').filter_map(|pair| pair.split_once('='));
        found.extend(pairs.flat_map(|(name, value)| of_variable(name.trim(), value)));
    }
    found
}

/// Whether `value` could as well be the name of a folder or a variable, as `bookshop`, `book-shop`
/// and `accessToken` could. Three words or more with hyphens are taken for a passphrase.
pub(super) fn is_plain_word(value: &str) -> bool {
    let words = words(value);
    let is_camel_case = value.contains(char::is_uppercase) && value.contains(char::is_lowercase);
    let is_jumbled = is_camel_case && words.iter().any(|word| word.len() < 2);
    let is_passphrase = words.len() > 2 && value.contains('-');
    value.chars().all(|letter| letter.is_alphabetic() || "_-.".contains(letter))
        && !(is_jumbled || is_passphrase || looks_generated(value) || calls_itself_secret(value))
}

fn calls_itself_secret(value: &str) -> bool {
    value.starts_with("sk-")
        || value.starts_with("sk_")
        || value.len() >= 12
            && value.to_lowercase().contains("secret")
            && !value.contains([' ', ';'])
}

fn looks_generated(value: &str) -> bool {
    let has = |class: fn(&u8) -> bool| value.as_bytes().iter().any(class);
    let long_run = value.split(|letter: char| !letter.is_alphabetic()).any(|run| run.len() >= 20);
    value.len() >= 12
        && !value.contains([' ', ';'])
        && (long_run || has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic))
}

pub(super) fn is_ordinary(value: &str) -> bool {
    let is_number = value.len() < 8 && value.parse::<f64>().is_ok();
    let is_path = ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || value.starts_with('/') && (!looks_generated(value) || Path::new(value).exists());
    let is_reference = ["${", "$(", "{{"].iter().any(|start| value.starts_with(start));
    value.len() < MIN_LENGTH
        || is_number
        || is_path
        || is_reference
        || value.starts_with("-----")
        || value.bytes().all(|byte| byte == value.as_bytes()[0])
        || value.parse::<std::net::IpAddr>().is_ok()
        || among(ORDINARY, &value.to_ascii_lowercase())
}
