//! GBNF grammars that admit only well-formed calls.

use std::collections::BTreeSet;

use serde_json::Value;
use smidge_protocol::ToolSpec;

use super::{CDATA, Dialect, Strings, quoting, types};
use crate::SeenFile;

const JSON_RULES: &str = r#"
json-string ::= "\"" ([^"\\\x00-\x1F] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
json-integer ::= "-"? ("0" | [1-9] [0-9]{0,14})
json-number ::= json-integer ("." [0-9]{1,15})?
json-boolean ::= "true" | "false"
json-pair ::= json-string ":" " "? json-any
json-object ::= "{" (json-pair ("," " "? json-pair)*)? "}"
json-array ::= "[" (json-any ("," " "? json-any)*)? "]"
json-any ::= json-string | json-number | json-boolean | json-object | json-array | "null"
python-string ::= "'" ([^'\\] | "\\" [^\n])* "'" | "\"" ([^"\\] | "\\" [^\n])* "\""
python-boolean ::= json-boolean | "True" | "False"
python-array ::= "[" (python-any ("," " "? python-any)*)? "]"
python-any ::= python-string | json-number | python-boolean | json-object | python-array | "null" | "None"
"#;
/// This many of a tool's arguments may come in any order, each once. One more doubles the rules.
const ORDER_FREE: usize = 5;

/// A grammar for exactly one of `choices`.
pub fn choice_grammar(choices: &[String]) -> String {
    format!("root ::= {}\n", any_of(choices.iter().map(|choice| literal(choice))))
}

impl Dialect {
    /// A grammar for a reply: one call to `tools` if it `must_call`, or else free text and any calls.
    /// `seen` is [`Request::seen_files`](crate::Request::seen_files).
    pub fn grammar(
        &self,
        tools: &[ToolSpec],
        must_call: bool,
        seen: Option<&[SeenFile]>,
    ) -> String {
        let trigger = literal(self.trigger);
        let mut rules = vec![
            if must_call { format!("root ::= {trigger} call") } else { "root ::= prose-0".into() },
            format!("calls ::= call (\"\\n\"? {trigger} call)*"),
            format!(
                "call ::= {} {} {}",
                literal(&[self.wrapper.0, self.open].concat()[self.trigger.len()..]),
                any_of((0..tools.len()).map(|number| format!("tool-{number}"))),
                literal(&[self.close, self.wrapper.1].concat()),
            ),
        ];
        for (number, tool) in tools.iter().enumerate() {
            let name = format!("tool-{number}");
            rules.extend(match seen.filter(|_| quoting::applies_to(tool)) {
                Some(files) => self.edit_rules(&name, files),
                None => self.tool_rules(&name, tool),
            });
        }
        rules.extend(text_through("prose", self.trigger, "calls", true));
        let string_end = match self.strings {
            Strings::Json | Strings::Python => None,
            Strings::Raw => Some(self.after_value),
            Strings::Between(mark) => Some(mark),
            Strings::Cdata => Some(CDATA.1),
        };
        rules.extend(string_end.into_iter().flat_map(|end| text_through("raw", end, "", false)));
        rules.join("\n") + JSON_RULES
    }

    /// The rule `name`, for a tool's name and arguments, and those that it needs.
    ///
    /// Rule `NAME-after-N` is the state in which the bits of `N` are the arguments that have been
    /// written. Required ones that get no bit come first, in order; optional ones may come anywhere.
    fn tool_rules(&self, name: &str, tool: &ToolSpec) -> Vec<String> {
        let mut properties: Vec<_> = tool.properties().collect();
        properties.sort_by_key(|(key, _)| !tool.requires(key));
        let required = properties.partition_point(|(key, _)| tool.requires(key));
        let (leading, count) = (required.saturating_sub(ORDER_FREE), properties.len());
        let bit = |at: usize| if at - leading < ORDER_FREE { 1_usize << (at - leading) } else { 0 };
        let rest = |written: usize, separator: &str| {
            let unwritten = (leading..count).filter(|&at| written & bit(at) == 0);
            let next = unwritten.map(|at| {
                format!("{} {name}-{at} {name}-after-{}", literal(separator), written | bit(at))
            });
            let may_end = (leading..required).all(|at| written & bit(at) != 0);
            any_of(next.chain(may_end.then(|| literal(""))))
        };

        let head = literal(&[&tool.name, self.after_name].concat());
        let in_order: Vec<_> =
            (0..leading).map(|at| format!("{name}-{at} {}", literal(self.separator))).collect();
        let mut rules = vec![format!("{name} ::= {head} {} {}", in_order.join(" "), rest(0, ""))];
        for (at, (key, schema)) in properties.into_iter().enumerate() {
            rules.push(format!("{name}-{at} ::= {}", self.argument(key, schema)));
        }
        for written in 0..1 << (count - leading).min(ORDER_FREE) {
            rules.push(format!("{name}-after-{written} ::= {}", rest(written, self.separator)));
        }
        rules
    }

    pub(super) fn argument(&self, key: &str, schema: &Value) -> String {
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
        let is_python = self.strings == Strings::Python;
        let value = match (schema["enum"].as_array(), kind) {
            (Some(choices), _) => {
                let mut forms: BTreeSet<_> =
                    choices.iter().map(|it| self.write_value(it)).collect();
                if is_python {
                    forms.extend(choices.iter().map(Value::to_string));
                }
                format!("{} {end}", any_of(forms.iter().map(|form| literal(form))))
            }
            (None, Some("string")) => match self.strings {
                Strings::Json => format!("json-string {end}"),
                Strings::Python => format!("python-string {end}"),
                Strings::Raw => "raw-0".into(),
                Strings::Between(mark) => format!("{} raw-0 {end}", literal(mark)),
                Strings::Cdata => format!("({} raw-0 | [^<]*) {end}", literal(CDATA.0)),
            },
            // Templates print a value between tags as Python does.
            (None, Some("boolean")) if is_python || self.has_tags() => {
                format!("python-boolean {end}")
            }
            (None, Some("array")) if is_python => format!("python-array {end}"),
            (None, None) if is_python => format!("python-any {end}"),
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

pub(super) fn any_of(alternatives: impl IntoIterator<Item = String>) -> String {
    format!("({})", alternatives.into_iter().collect::<Vec<_>>().join(" | "))
}

pub(super) fn literal(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\x{:02X}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
