//! Prompts as data: a TOML table of texts with `{name}` slots.

use std::collections::HashMap;

pub struct Prompts(HashMap<String, String>);

impl Prompts {
    /// Panics on bad TOML: the source is compiled in.
    pub fn parse(source: &str) -> Self {
        Self(toml::from_str(source).expect("the prompts are a table of strings"))
    }

    /// The prompt called `name`. Braces in the values stay as they are.
    pub fn fill(&self, name: &str, slots: &[(&str, &str)]) -> String {
        let mut parts = self.0[name].split('{');
        let mut text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let filled = part.split_once('}').and_then(|(slot, rest)| {
                Some((slots.iter().find(|(key, _)| *key == slot)?.1, rest))
            });
            let (value, rest) = filled.unwrap_or(("{", part));
            text.extend([value, rest]);
        }
        text.trim().to_owned()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_value_is_never_read_as_a_slot() {
        let prompts = super::Prompts::parse("ask = '{task} in {file} {}'");
        assert_eq!(
            prompts.fill("ask", &[("task", "print {file}"), ("file", "a.py")]),
            "print {file} in a.py {}"
        );
    }
}
