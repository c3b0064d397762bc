//! Filling `${NAME}` and `${NAME:-default}` from the environment.

use smidge_protocol::Problem;
use smidge_workspace::secrets::is_secret_name;

use crate::listing::MASK;
use crate::{Environment, Origin};

#[derive(Default)]
pub(crate) struct Filled {
    pub(crate) text: String,
    /// `text` with a mask in place of each of `secrets`.
    pub(crate) shown: String,
    /// What secret-looking variables contributed.
    pub(crate) secrets: Vec<String>,
}

impl Filled {
    fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.shown.push_str(text);
    }
}

pub(crate) fn reads_environment(text: &str) -> bool {
    text.match_indices("${").any(|(at, _)| !text[..at].ends_with('$'))
}

/// Only files are filled: a shell has already seen the flags, and approvals are literal.
pub(crate) fn fill(
    text: &str,
    environment: &Environment,
    origin: &Origin,
) -> Result<Filled, Problem> {
    let mut filled = Filled::default();
    let mut rest = text;
    let is_from_file = matches!(origin, Origin::File { .. });
    while is_from_file && let Some((before, after)) = rest.split_once("${") {
        if before.ends_with('$') {
            filled.push(before);
            filled.push("{");
            rest = after;
            continue;
        }
        filled.push(before);
        let inner =
            after.split_once('}').and_then(|(inner, after)| Some((variable(inner)?, after)));
        let Some(((name, default), after)) = inner else {
            return Err(origin.problem(
                "`${` is not followed by a variable's name and `}`",
                "write ${NAME} for a variable, or $${ for a literal ${",
            ));
        };
        let value = environment.get(name).map(String::as_str);
        let value =
            value.filter(|value| !value.is_empty()).or(default).or(value).ok_or_else(|| {
                origin.problem(
                    format!("the environment variable {name} is not set"),
                    format!("set {name}, or write $${{{name}}} to keep the text as it is"),
                )
            })?;
        if is_secret_name(name) {
            filled.text.push_str(value);
            filled.shown.push_str(MASK);
            filled.secrets.push(value.to_owned());
        } else {
            filled.push(value);
        }
        rest = after;
    }
    filled.push(rest);
    Ok(filled)
}

/// The name and the default. Editors write `env:` before the name.
fn variable(text: &str) -> Option<(&str, Option<&str>)> {
    let (name, default) = text.split_once(":-").map_or((text, None), |(a, b)| (a, Some(b)));
    let name = name.strip_prefix("env:").unwrap_or(name);
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    (is_name && !name.is_empty()).then_some((name, default))
}
