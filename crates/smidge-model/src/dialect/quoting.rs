//! Grammar rules under which an edit's `old` can only be lines of its file.
//!
//! A small model retypes code with the very change that it means to make, and then nothing matches.

use serde_json::{Value, json};
use smidge_protocol::ToolSpec;

use super::grammar::{any_of, literal};
use super::{CDATA, Dialect, Strings};
use crate::SeenFile;

/// Past these, `old` is free text: the rules would slow each token, or a line take minutes to copy.
const MAX_BYTES: usize = 128 << 10;
const MAX_LINE_BYTES: usize = 400;
/// A quotation goes on until it occurs only once, if that takes no more lines than this.
const MAX_LINES_TO_TELL: usize = 8;

pub(super) fn applies_to(tool: &ToolSpec) -> bool {
    tool.name == "edit" && tool.properties().map(|(key, _)| key).eq(["path", "old", "new"])
}

impl Dialect {
    /// The rule `name`, for the name and the arguments of `edit`, and those that it needs.
    pub(super) fn edit_rules(&self, name: &str, files: &[SeenFile]) -> Vec<String> {
        let any = |key| self.argument(key, &json!({ "type": "string" }));
        let exactly = |key, text: &str| self.argument(key, &json!({ "enum": [text] }));
        let call =
            |arguments: [String; 3]| arguments.join(&format!(" {} ", literal(self.separator)));

        let mut calls = vec![call([self.relative_path(), exactly("old", ""), exactly("new", "")])];
        let (mut rules, mut room) = (Vec::new(), MAX_BYTES);
        for (number, SeenFile { path, text }) in files.iter().enumerate() {
            let is_quotable = !text.trim().is_empty()
                && text.len() <= room
                && text.lines().all(|line| line.len() <= MAX_LINE_BYTES);
            let old = if is_quotable {
                room -= text.len();
                let quotation = format!("{name}-file-{number}");
                rules.extend(self.quotation_rules(&quotation, &text.replace("\r\n", "\n")));
                let (open, close) = self.quotes();
                let before = literal(&[self.key.0, "old", self.key.1, open].concat());
                format!("{before} {quotation} {}", literal(&[close, self.after_value].concat()))
            } else {
                any("old")
            };
            let paths = any_of([path, &format!("./{path}")].map(|path| exactly("path", path)));
            calls.push(call([paths, old, any("new")]));
        }
        let head = literal(&["edit", self.after_name].concat());
        rules.push(format!("{name} ::= {head} {}", any_of(calls)));
        rules
    }

    /// Any `path` that does not begin with a slash, which would lead a model past the seen files.
    fn relative_path(&self) -> String {
        let written = self.write_value(&"x".into());
        let (open, close) = written.split_once('x').unwrap_or_default();
        let before = literal(&[self.key.0, "path", self.key.1, open].concat());
        let after = literal(&[close, self.after_value].concat());
        format!(r#"{before} [^/\\"'<\n] [^\\"'<\n]* {after}"#)
    }

    /// Rule `name` is a run of whole lines of `text`, whose first may lack its indentation. Rule
    /// `NAME-N` is what may follow line `N`.
    fn quotation_rules(&self, name: &str, text: &str) -> Vec<String> {
        let lines: Vec<_> = text.split('\n').collect();
        let (mut starts, mut rules) = (Vec::new(), Vec::new());
        for (at, line) in lines.iter().enumerate() {
            let following = lines.get(at + 1).map(|next| {
                format!("| {} ({} {name}-{})?", self.quoted("\n"), self.quoted(next), at + 1)
            });
            rules.push(format!("{name}-{at} ::= \"\" {}", following.unwrap_or_default()));
            if line.trim().is_empty() {
                continue;
            }
            let run = |last: usize| lines[at..=last].join("\n").trim_start().to_owned();
            let mut ends = (at..lines.len()).take(MAX_LINES_TO_TELL);
            let last = ends.find(|&last| text.matches(&run(last)).nth(1).is_none()).unwrap_or(at);
            let indentation = &line[..line.len() - line.trim_start().len()];
            let indentation = (!indentation.is_empty()).then(|| self.quoted(indentation) + "? ");
            let run = self.quoted(&run(last));
            starts.push(format!("{}{run} {name}-{last}", indentation.unwrap_or_default()));
        }
        rules.push(format!("{name} ::= {}", any_of(starts)));
        rules
    }

    /// What stands around a string of any content.
    fn quotes(&self) -> (&'static str, &'static str) {
        match self.strings {
            Strings::Json => ("\"", "\""),
            Strings::Python => ("'", "'"),
            Strings::Raw => ("", ""),
            Strings::Between(mark) => (mark, mark),
            Strings::Cdata => CDATA,
        }
    }

    /// A literal for `text`, as it is written between those.
    fn quoted(&self, text: &str) -> String {
        match self.strings {
            Strings::Json | Strings::Python => {
                let written = self.write_value(&Value::from(text));
                literal(&written[1..written.len() - 1])
            }
            _ => literal(text),
        }
    }
}
