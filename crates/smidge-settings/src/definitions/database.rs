//! A connection to a database.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use smidge_protocol::Problem;
use toml::Value;

use crate::Origin;
use crate::fill::reads_environment;
use crate::kinds::{self, Kind};
use crate::layer::must_be;
use crate::listing::{MASK, spelt_out};

const FIELDS: [&str; 5] = ["url", "password", "write", "max_rows", "timeout"];
const URL: &str = "sqlite:PATH, postgres://USER@HOST:PORT/NAME or oracle://USER@HOST:PORT/SERVICE, \
    with any @ after the host, and any ? in a password, percent-encoded";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    Oracle,
}

/// It has no `Debug`, which would print the password.
#[derive(Clone)]
pub struct Database {
    pub name: String,
    pub engine: Engine,
    /// A file's path, or the URL from its host on. It holds no password, so an error may quote it.
    pub address: String,
    pub user: Option<String>,
    pub password: Option<String>,
    pub write: bool,
    pub max_rows: usize,
    pub timeout: Duration,
}

impl Database {
    pub fn is_called(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name.trim())
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sqlite => "SQLite",
            Self::Postgres => "PostgreSQL",
            Self::Oracle => "Oracle",
        })
    }
}

/// Where the parts of a URL are. The last `@` ends the login, since people do not escape passwords.
struct Url {
    engine: Engine,
    user: Range<usize>,
    /// In the login, and as parameters.
    passwords: Vec<Range<usize>>,
    address: String,
}

impl Url {
    fn split(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once(':')?;
        let engine = match &*scheme.trim_start().to_lowercase() {
            "sqlite" | "sqlite3" => Engine::Sqlite,
            "postgres" | "postgresql" => Engine::Postgres,
            "oracle" => Engine::Oracle,
            _ => return None,
        };
        if engine == Engine::Sqlite {
            let address = rest.strip_prefix("//").unwrap_or(rest).to_owned();
            return Some(Self { engine, user: 0..0, passwords: Vec::new(), address });
        }
        let rest = rest.strip_prefix("//")?;
        let start = url.len() - rest.len();
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        if user.contains('/') || login.contains('?') {
            return None;
        }
        let login_end = start + login.len();
        let mut passwords =
            Vec::from_iter((!password.is_empty()).then(|| login_end - password.len()..login_end));

        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        let (mut address, mut at) = (place.to_owned(), url.len() - query.len());
        for pair in query.split('&').filter(|_| !query.is_empty()) {
            match pair.split_once('=') {
                Some((name, _)) if name.to_lowercase().ends_with("password") => {
                    passwords.push(at + name.len() + 1..at + pair.len());
                }
                _ => address.extend([if address.contains('?') { "&" } else { "?" }, pair]),
            }
            at += pair.len() + 1;
        }
        Some(Self { engine, user: start..start + user.len(), passwords, address })
    }
}

/// No error repeats a value, which may be a password in the wrong place.
pub(super) fn read(name: String, fields: Value, origin: &Origin) -> Result<Database, Problem> {
    if name.is_empty() || !name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
    {
        return Err(origin.problem("its name must be of letters, digits, - and _", "rename it"));
    }
    let mut keys = fields.as_table().into_iter().flatten().map(|(key, _)| key);
    if let Some(key) = keys.find(|key| !FIELDS.contains(&key.as_str())) {
        let cause = format!("`{:.80}` is not a setting here", spelt_out(key));
        return Err(origin.problem(cause, format!("use one of: {}", FIELDS.join(", "))));
    }
    let field = Fields { fields: &fields, origin };
    let text = fields.get("url").and_then(kinds::text).unwrap_or_default();
    let url = Url::split(&text).ok_or_else(|| must_be(origin, "url", URL))?;
    // Spaces at its ends are part of a password.
    let untrimmed = Kind { read: |value| value.as_str().map(String::from), ..kinds::TEXT };
    let in_url = url.passwords.first().map(|at| decoded(&text[at.clone()]));
    Ok(Database {
        name,
        engine: url.engine,
        address: url.address,
        user: Some(decoded(&text[url.user])).filter(|user| !user.is_empty()),
        password: field.read("password", untrimmed)?.or(in_url),
        write: field.read("write", kinds::SWITCH)?.unwrap_or(false),
        max_rows: field.read("max_rows", kinds::POSITIVE)?.unwrap_or(100),
        timeout: field.read("timeout", kinds::SECONDS)?.unwrap_or(Duration::from_secs(30)),
    })
}

struct Fields<'a> {
    fields: &'a Value,
    origin: &'a Origin,
}

impl Fields<'_> {
    fn read<T>(&self, name: &str, kind: Kind<T>) -> Result<Option<T>, Problem> {
        let read = |it| (kind.read)(it).ok_or_else(|| must_be(self.origin, name, kind.expected));
        self.fields.get(name).map(read).transpose()
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(super) fn secrets(fields: &Value) -> Vec<String> {
    let text = |name| fields.get(name).and_then(Value::as_str);
    let url = text("url").unwrap_or_default();
    let in_url = Url::split(url).into_iter().flat_map(|split| split.passwords).map(|at| &url[at]);
    in_url
        .flat_map(|it| [it.to_owned(), decoded(it)])
        .chain(text("password").map(String::from))
        .collect()
}

/// `fields` without passwords, however short. A variable's name stays for the user to judge, unless
/// the fields are `filled` already.
pub(super) fn masked(mut fields: Value, filled: bool) -> Value {
    let stays = |text: &str| !filled && reads_environment(text);
    for (name, value) in fields.as_table_mut().into_iter().flatten() {
        let mut text = value.as_str().unwrap_or_default().to_owned();
        match Url::split(&text).filter(|_| name == "url") {
            Some(url) => {
                for password in url.passwords.into_iter().rev() {
                    if !stays(&text[password.clone()]) {
                        text.replace_range(password, MASK);
                    }
                }
                *value = text.into();
            }
            None if stays(&text) || FIELDS[2..].contains(&name.as_str()) => {}
            None => *value = MASK.into(),
        }
    }
    if fields.is_table() { fields } else { MASK.into() }
}
