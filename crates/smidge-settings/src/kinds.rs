//! The kinds of value that a key can take.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use smidge_protocol::{Mode, Permissions};
use toml::Value;

use crate::SandboxTier;

/// How much of a value may be shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Secrecy {
    None,
    /// All but the credentials in it.
    Url,
    Whole,
}

pub(crate) struct Kind<T> {
    /// Completes "`key` must be ...".
    pub(crate) expected: &'static str,
    pub(crate) secrecy: Secrecy,
    pub(crate) read: fn(&Value) -> Option<T>,
    pub(crate) write: fn(&T) -> Value,
}

const fn kind<T: Serialize>(expected: &'static str, read: fn(&Value) -> Option<T>) -> Kind<T> {
    Kind { expected, secrecy: Secrecy::None, read, write: plain }
}

pub(crate) const TEXT: Kind<String> = kind("text in quotes, and not empty", text);
pub(crate) const SECRET: Kind<String> = Kind { secrecy: Secrecy::Whole, ..TEXT };
pub(crate) const FOLDER: Kind<PathBuf> =
    kind("a folder's path in quotes", |value| text(value).map(PathBuf::from));
pub(crate) const FOLDERS: Kind<Vec<PathBuf>> =
    kind("a list of folders' paths in quotes", |value| {
        value.as_array()?.iter().map(FOLDER.read).collect()
    });
pub(crate) const GLOBS: Kind<Vec<String>> =
    kind(r#"a list of patterns for paths, such as ["tests/**"]"#, |list| {
        let is_glob = |glob: &String| globset::Glob::new(glob).is_ok();
        list.as_array()?.iter().map(|glob| text(glob).filter(is_glob)).collect()
    });
pub(crate) const FILE: Kind<PathBuf> = Kind { expected: "a file's path in quotes", ..FOLDER };
pub(crate) const ADDRESS: Kind<String> =
    Kind { secrecy: Secrecy::Url, ..kind("an address that starts with http:// or https://", url) };
pub(crate) const HOSTS: Kind<Vec<String>> =
    kind(r#"a list of hosts, such as ["wiki.lan", "localhost:3000"]"#, |list| hosts(list, ""));
pub(crate) const LOGINS: Kind<Vec<String>> =
    kind(r#"a list of hosts, such as ["staging", "deploy@db.lan:2222"]"#, |list| hosts(list, "@"));

pub(crate) const COUNT: Kind<usize> = kind("a whole number from 0 to 1000000000", count);
pub(crate) const POSITIVE: Kind<usize> = kind("a whole number from 1 to 1000000000", positive);
pub(crate) const AMOUNT: Kind<u64> =
    kind(POSITIVE.expected, |value| positive(value).map(|amount| amount as u64));
pub(crate) const TEMPERATURE: Kind<f32> = Kind {
    // By way of text, since widening 0.2 would list it as 0.20000000298023224.
    write: |value| Value::Float(value.to_string().parse().unwrap_or(f64::NAN)),
    ..kind("a number from 0 to 2", |value| {
        number(value).filter(|number| (0.0..=2.0).contains(number)).map(|number| number as f32)
    })
};
pub(crate) const SECONDS: Kind<Duration> = Kind {
    write: |time| match time.subsec_nanos() {
        0 => plain(&time.as_secs()),
        _ => Value::Float(time.as_secs_f64()),
    },
    ..kind("a number of seconds above 0, up to 1000000000", |value| {
        number(value).filter(|time| *time > 0.0 && *time <= 1e9).map(Duration::from_secs_f64)
    })
};

pub(crate) const SWITCH: Kind<bool> = kind("true or false", Value::as_bool);
pub(crate) const MODE: Kind<Mode> = kind(r#""auto", "tools" or "guided""#, choice);
pub(crate) const TIER: Kind<SandboxTier> = kind(r#""auto", "landlock" or "none""#, choice);
pub(crate) const PERMISSIONS: Kind<Permissions> =
    kind(r#""read-only", "ask", "workspace" or "full""#, choice);

/// What TOML cannot hold, such as a number beyond 63 bits, becomes a value that no kind reads.
fn plain<T: Serialize>(value: &T) -> Value {
    Value::try_from(value).unwrap_or(Value::Float(f64::NAN))
}

pub(crate) fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
}

pub(crate) fn choice<T: DeserializeOwned>(value: &Value) -> Option<T> {
    Value::String(text(value)?.to_lowercase().replace('_', "-")).try_into().ok()
}

fn url(value: &Value) -> Option<String> {
    let url = text(value)?;
    let (scheme, rest) = url.split_once("://")?;
    (matches!(&*scheme.to_lowercase(), "http" | "https") && !rest.is_empty()).then_some(url)
}

/// No program would take one of them for an option, and no shell for a command.
fn hosts(list: &Value, other_letters: &str) -> Option<Vec<String>> {
    let is_allowed = |letter: char| {
        letter.is_ascii_alphanumeric()
            || ".-_:[]".contains(letter)
            || other_letters.contains(letter)
    };
    let is_host = |host: &String| {
        host.chars().all(is_allowed)
            && host.split('@').all(|part| !part.is_empty() && !part.starts_with('-'))
    };
    list.as_array()?.iter().map(|host| text(host).filter(is_host)).collect()
}

fn count(value: &Value) -> Option<usize> {
    usize::try_from(value.as_integer()?).ok().filter(|count| *count <= 1_000_000_000)
}

fn positive(value: &Value) -> Option<usize> {
    count(value).filter(|count| *count > 0)
}

fn number(value: &Value) -> Option<f64> {
    value.as_float().or(value.as_integer().map(|whole| whole as f64))
}
