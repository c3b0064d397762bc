//! The ways in which model families write a tool call.
//!
//! Every dialect has the shape `open NAME after_name ARGUMENTS close`, so one row of the table
//! gives its grammar, its parser and its writer.

mod chat;
mod grammar;
mod parse;

use serde_json::Value;
use smidge_protocol::{ToolCall, ToolSpec};

pub use chat::{chat_message, tools_as_text};
pub use grammar::choice_grammar;

#[derive(Debug, PartialEq, Eq)]
pub struct Dialect {
    pub name: &'static str,
    /// Text by which the dialect's chat templates are recognised.
    signature: &'static str,
    /// The start of `open` that commits the model to a call.
    pub trigger: &'static str,
    open: &'static str,
    after_name: &'static str,
    /// What stands before and after an argument's key.
    key: (&'static str, &'static str),
    after_value: &'static str,
    separator: &'static str,
    close: &'static str,
    strings: Strings,
    /// Its templates list arguments by name, not in the schema's order.
    sorts_keys: bool,
}

/// How a string value is written. Other values are always JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Strings {
    Json,
    /// As they are, up to `after_value`.
    Raw,
    /// As they are, between two of this mark.
    Between(&'static str),
    /// Raw, or in a CDATA section if they hold `<`, `&` or a line break.
    Cdata,
}

const CDATA: (&str, &str) = ("<![CDATA[", "]]>");

/// Also the dialect in which tools are described to a model whose template has none.
pub const HERMES: Dialect = Dialect {
    name: "hermes",
    signature: "<tool_call>",
    trigger: "<tool_call>",
    open: "<tool_call>\n{\"name\": \"",
    after_name: "\", \"arguments\": {",
    key: ("\"", "\": "),
    after_value: "",
    separator: ", ",
    close: "}}\n</tool_call>",
    strings: Strings::Json,
    sorts_keys: false,
};

/// More specific signatures come first.
pub static DIALECTS: [Dialect; 8] = [
    Dialect {
        name: "qwen-xml",
        signature: "<parameter=",
        open: "<tool_call>\n<function=",
        after_name: ">\n",
        key: ("<parameter=", ">\n"),
        after_value: "\n</parameter>\n",
        separator: "",
        close: "</function>\n</tool_call>",
        strings: Strings::Raw,
        ..HERMES
    },
    Dialect {
        name: "glm",
        signature: "<arg_key>",
        open: "<tool_call>",
        after_name: "",
        key: ("<arg_key>", "</arg_key><arg_value>"),
        after_value: "</arg_value>",
        separator: "",
        close: "</tool_call>",
        strings: Strings::Raw,
        ..HERMES
    },
    Dialect {
        name: "minicpm",
        signature: "<param name=",
        trigger: "<function name=",
        open: "<function name=\"",
        after_name: "\">",
        key: ("<param name=\"", "\">"),
        after_value: "</param>",
        separator: "",
        close: "</function>",
        strings: Strings::Cdata,
        sorts_keys: false,
    },
    Dialect {
        name: "gemma",
        signature: "<|tool_call>",
        trigger: "<|tool_call>",
        open: "<|tool_call>call:",
        after_name: "{",
        key: ("", ":"),
        after_value: "",
        separator: ",",
        close: "}<tool_call|>",
        strings: Strings::Between("<|\"|>"),
        sorts_keys: true,
    },
    Dialect {
        name: "mistral",
        signature: "[ARGS]",
        trigger: "[TOOL_CALLS]",
        open: "[TOOL_CALLS]",
        after_name: "[ARGS]{",
        close: "}",
        ..HERMES
    },
    Dialect {
        name: "lfm",
        signature: "<|tool_call_start|>",
        trigger: "<|tool_call_start|>",
        open: "<|tool_call_start|>[",
        after_name: "(",
        key: ("", "="),
        close: ")]<|tool_call_end|>",
        ..HERMES
    },
    HERMES,
    Dialect {
        name: "llama",
        signature: "ipython",
        trigger: "{\"name\": \"",
        open: "{\"name\": \"",
        after_name: "\", \"parameters\": {",
        close: "}}",
        ..HERMES
    },
];

impl Dialect {
    /// The dialect that a chat template writes, if it knows tools in one of ours.
    pub fn of_template(template: &str) -> Option<&'static Self> {
        DIALECTS.iter().find(|dialect| template.contains(dialect.signature))
    }

    pub fn write(&self, call: &ToolCall) -> String {
        let mut args: Vec<_> = call.args.as_object().into_iter().flatten().collect();
        if self.sorts_keys {
            args.sort_by_key(|(key, _)| *key);
        }
        let argument = |(key, value): (&String, &Value)| {
            [self.key.0, key, self.key.1, &self.write_value(value), self.after_value].concat()
        };
        let args = args.into_iter().map(argument).collect::<Vec<_>>().join(self.separator);
        [self.open, &call.tool, self.after_name, &args, self.close].concat()
    }

    fn write_value(&self, value: &Value) -> String {
        match (value.as_str(), self.strings) {
            (None, _) | (_, Strings::Json) => value.to_string(),
            (Some(text), Strings::Between(mark)) => [mark, text, mark].concat(),
            (Some(text), Strings::Cdata) if text.contains(['<', '&', '\n']) => {
                [CDATA.0, text, CDATA.1].concat()
            }
            (Some(text), Strings::Raw | Strings::Cdata) => text.to_owned(),
        }
    }
}

/// Finds calls that a server left in the text, in whichever dialect starts first.
pub(crate) fn recover(text: &str, tools: &[ToolSpec]) -> Option<(String, Vec<ToolCall>)> {
    let parsed = DIALECTS.iter().filter_map(|dialect| dialect.parse(text, tools));
    parsed.min_by_key(|(prose, _)| prose.len())
}
