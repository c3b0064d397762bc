//! Filling `${NAME}` from the environment.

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
    pub(crate) fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), shown: text.to_owned(), secrets: Vec::new() }
    }

    fn push(&mut self, text: &str) {
        self.text.push_str(text);
        self.shown.push_str(text);
    }
}

pub(crate) fn reads_environment(text: &str) -> bool {
    text.match_indices("${").any(|(at, _)| !text[..at].ends_with('$'))
}

pub(crate) fn fill(
    text: &str,
    environment: &Environment,
    origin: &Origin,
) -> Result<Filled, Problem> {
    let mut filled = Filled::default();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if before.ends_with('$') {
            filled.push(before);
            filled.push("{");
            rest = after;
            continue;
        }
        filled.push(before);
        let Some((name, after)) = after.split_once('}').filter(|(name, _)| is_name(name)) else {
            return Err(origin.problem(
                "`${` is not followed by a variable's name and `}`",
                "write ${NAME} for a variable, or $${ for a literal ${",
            ));
        };
        let value = environment.get(name).ok_or_else(|| {
            origin.problem(
                format!("the environment variable {name} is not set"),
                format!("set {name}, or write $${{{name}}} to keep the text as it is"),
            )
        })?;
        if is_secret_name(name) {
            filled.text.push_str(value);
            filled.shown.push_str(MASK);
            filled.secrets.push(value.clone());
        } else {
            filled.push(value);
        }
        rest = after;
    }
    filled.push(rest);
    Ok(filled)
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
