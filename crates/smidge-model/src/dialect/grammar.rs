//! GBNF grammars that admit only well-formed calls.

use std::collections::BTreeSet;

use serde_json::Value;
use smidge_protocol::ToolSpec;

use super::{CDATA, Dialect, Strings, types};

const JSON_RULES: &str = r#"
json-string ::= "\"" ([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
json-integer ::= "-"? ("0" | [1-9] [0-9]{0,14})
json-number ::= json-integer ("." [0-9]{1,15})?
json-boolean ::= "true" | "false"
json-pair ::= json-string ":" " "? json-any
json-object ::= "{" (json-pair ("," " "? json-pair)*)? "}"
json-array ::= "[" (json-any ("," " "? json-any)*)? "]"
json-any ::= json-string | json-number | json-boolean | json-object | json-array | "null"
"#;

/// A grammar for exactly one of `choices`.
pub fn choice_grammar(choices: &[String]) -> String {
    format!("root ::= {}\n", any_of(choices.iter().map(|choice| literal(choice))))
}

impl Dialect {
    /// A grammar for a reply: calls to `tools`, after free text unless `must_call`.
    pub fn grammar(&self, tools: &[ToolSpec], must_call: bool) -> String {
        let trigger = literal(self.trigger);
        let mut rules = vec![
            if must_call { format!("root ::= {trigger} calls") } else { "root ::= prose-0".into() },
            format!("calls ::= call (\"\\n\"? {trigger} call)*"),
            format!(
                "call ::= {} {} {}",
                literal(&[self.wrapper.0, self.open].concat()[self.trigger.len()..]),
                any_of(tools.iter().map(|tool| self.tool_expression(tool))),
                literal(&[self.close, self.wrapper.1].concat()),
            ),
        ];
        rules.extend(text_through("prose", self.trigger, "calls", true));
        let string_end = match self.strings {
            Strings::Json => None,
            Strings::Raw => Some(self.after_value),
            Strings::Between(mark) => Some(mark),
            Strings::Cdata => Some(CDATA.1),
        };
        rules.extend(string_end.into_iter().flat_map(|end| text_through("raw", end, "", false)));
        rules.join("\n") + JSON_RULES
    }

    fn tool_expression(&self, tool: &ToolSpec) -> String {
        let mut properties: Vec<_> = tool.properties().collect();
        if self.sorts_keys {
            properties.sort_by_key(|(key, _)| *key);
        }
        // Any argument up to the first required one can lead; the later ones follow a separator.
        let mut alternatives = Vec::new();
        let mut all_optional = true;
        for (first, (key, schema)) in properties.iter().enumerate() {
            let mut sequence = self.argument(key, schema);
            for (key, schema) in &properties[first + 1..] {
                let optional = if tool.requires(key) { "" } else { "?" };
                sequence += &format!(
                    " ({} {}){optional}",
                    literal(self.separator),
                    self.argument(key, schema)
                );
            }
            alternatives.push(sequence);
            if tool.requires(key) {
                all_optional = false;
                break;
            }
        }
        if all_optional {
            alternatives.push(literal(""));
        }
        format!("{} {}", literal(&[&tool.name, self.after_name].concat()), any_of(alternatives))
    }

    fn argument(&self, key: &str, schema: &Value) -> String {
        let end = literal(self.after_value);
        let kinds = types::of(schema);
        let kind = match kinds[..] {
            [only] => Some(only),
            // A raw value is read as text if it may be text, so JSON's quotes would become part of it.
            _ if self.has_tags() && (kinds.is_empty() || kinds.contains(&"string")) => {
                Some("string")
            }
            _ => None,
        };
        let value = match (schema["enum"].as_array(), kind) {
            (Some(choices), _) => {
                format!(
                    "{} {end}",
                    any_of(choices.iter().map(|choice| literal(&self.write_value(choice))))
                )
            }
            (None, Some("string")) => match self.strings {
                Strings::Json => format!("json-string {end}"),
                Strings::Raw => "raw-0".into(),
                Strings::Between(mark) => format!("{} raw-0 {end}", literal(mark)),
                Strings::Cdata => format!("({} raw-0 | [^<]*) {end}", literal(CDATA.0)),
            },
            (None, Some(kind @ ("integer" | "number" | "boolean" | "object" | "array"))) => {
                format!("json-{kind} {end}")
            }
            (None, _) => format!("json-any {end}"),
        };
        format!("{} {value}", literal(&[self.key.0, key, self.key.1].concat()))
    }
}

/// Rules `NAME-0`... for any text up to and including the first `marker`, followed by `then`.
/// Rule `n` is the state in which `n` characters of the marker have been seen.
fn text_through(name: &str, marker: &str, then: &str, may_end_early: bool) -> Vec<String> {
    let alphabet: BTreeSet<char> = marker.chars().collect();
    let state = |seen: usize| {
        let (mut alternatives, mut handled) = (Vec::new(), String::new());
        for &next in &alphabet {
            let text = format!("{}{next}", &marker[..seen]);
            let Some(matched) = (1..=seen + 1).rev().find(|&n| text.ends_with(&marker[..n])) else {
                continue;
            };
            let class = format!("\\x{:02X}", u32::from(next));
            let rest =
                if matched == marker.len() { then.into() } else { format!("{name}-{matched}") };
            alternatives.push(format!("[{class}] {rest}"));
            handled += &class;
        }
        alternatives.push(format!("[^{handled}] {name}-0"));
        if may_end_early {
            alternatives.push(literal(""));
        }
        format!("{name}-{seen} ::= {}", alternatives.join(" | "))
    };
    (0..marker.len()).map(state).collect()
}

fn any_of(alternatives: impl IntoIterator<Item = String>) -> String {
    format!("({})", alternatives.into_iter().collect::<Vec<_>>().join(" | "))
}

fn literal(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\x{:02X}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
