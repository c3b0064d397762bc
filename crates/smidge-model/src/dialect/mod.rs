//! The ways in which model families write a tool call.
//!
//! Every dialect has the shape `open NAME after_name ARGUMENTS close` inside a wrapper, so one row
//! of the table gives its grammar, its parser and its writer. The parser reads the parts of all
//! rows in any mixture, which is also how it copes with a model that is not held to a grammar.

mod chat;
mod elements;
mod extras;
mod framing;
mod grammar;
mod literal;
mod mend;
mod names;
mod parse;
mod quoting;
mod recover;
mod scan;
mod tagged;
mod types;

use serde_json::{Value, json};
use smidge_protocol::{Message, Reply, ToolCall};

pub use chat::{chat_message, tools_as_text};
pub use grammar::choice_grammar;
pub use mend::call as mend;
pub(crate) use recover::recover;

#[derive(Debug, PartialEq, Eq)]
pub struct Dialect {
    pub name: &'static str,
    /// Text by which the dialect's chat templates are recognised.
    signature: &'static str,
    /// The start of a call, which commits the model to it.
    pub trigger: &'static str,
    /// What marks a call off from the text around it.
    wrapper: (&'static str, &'static str),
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

/// How a string value is written. Other values are JSON, but for Python's booleans.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Strings {
    Json,
    /// In either kind of quotes, with escapes.
    Python,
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
    wrapper: ("<tool_call>\n", "\n</tool_call>"),
    open: "{\"name\": \"",
    after_name: "\", \"arguments\": {",
    key: ("\"", "\": "),
    after_value: "",
    separator: ", ",
    close: "}}",
    strings: Strings::Json,
    sorts_keys: false,
};

const QWEN_XML: Dialect = Dialect {
    name: "qwen-xml",
    signature: "<parameter=",
    open: "<function=",
    after_name: ">\n",
    key: ("<parameter=", ">\n"),
    after_value: "\n</parameter>\n",
    separator: "",
    close: "</function>",
    strings: Strings::Raw,
    ..HERMES
};

const GLM: Dialect = Dialect {
    name: "glm",
    signature: "<arg_key>",
    wrapper: ("<tool_call>", "</tool_call>"),
    open: "",
    after_name: "",
    key: ("<arg_key>", "</arg_key><arg_value>"),
    after_value: "</arg_value>",
    separator: "",
    close: "",
    strings: Strings::Raw,
    ..HERMES
};

/// Of two rows whose signatures or tags are both found, the first is taken.
pub static DIALECTS: [Dialect; 10] = [
    QWEN_XML,
    Dialect {
        name: "seed",
        signature: "<seed:tool_call>",
        trigger: "<seed:tool_call>",
        wrapper: ("<seed:tool_call>\n", "\n</seed:tool_call>"),
        key: ("<parameter=", ">"),
        after_value: "</parameter>\n",
        ..QWEN_XML
    },
    GLM,
    Dialect {
        name: "glm-lines",
        after_name: "\n",
        key: ("<arg_key>", "</arg_key>\n<arg_value>"),
        after_value: "</arg_value>\n",
        ..GLM
    },
    Dialect {
        name: "minicpm",
        signature: "<param name=",
        trigger: "<function name=",
        wrapper: ("", ""),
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
        wrapper: ("<|tool_call>", "<tool_call|>"),
        open: "call:",
        after_name: "{",
        key: ("", ":"),
        after_value: "",
        separator: ",",
        close: "}",
        strings: Strings::Between("<|\"|>"),
        sorts_keys: true,
    },
    Dialect {
        name: "mistral",
        signature: "[ARGS]",
        trigger: "[TOOL_CALLS]",
        wrapper: ("[TOOL_CALLS]", ""),
        open: "",
        after_name: "[ARGS]{",
        close: "}",
        ..HERMES
    },
    Dialect {
        name: "lfm",
        signature: "<|tool_call_start|>",
        trigger: "<|tool_call_start|>",
        wrapper: ("<|tool_call_start|>", "<|tool_call_end|>"),
        open: "[",
        after_name: "(",
        key: ("", "="),
        close: ")]",
        strings: Strings::Python,
        ..HERMES
    },
    HERMES,
    Dialect {
        name: "llama",
        signature: "ipython",
        trigger: "{\"name\": \"",
        wrapper: ("", ""),
        after_name: "\", \"parameters\": {",
        close: "}}",
        ..HERMES
    },
];

/// Dialects that are read but never asked for.
static READ_ONLY: [Dialect; 4] = [
    Dialect {
        name: "kimi",
        wrapper: ("<|tool_call_begin|>", "<|tool_call_end|>"),
        after_name: "<|tool_call_argument_begin|>{",
        ..HERMES
    },
    Dialect {
        name: "deepseek",
        wrapper: ("<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>"),
        open: "function<｜tool▁sep｜>",
        after_name: "<｜tool▁sep｜>{",
        ..HERMES
    },
    Dialect {
        name: "invoke",
        wrapper: ("<function_calls>", "</function_calls>"),
        open: "<invoke name=\"",
        after_name: "\">",
        key: ("<parameter name=\"", "\">"),
        after_value: "</parameter>",
        close: "</invoke>",
        strings: Strings::Raw,
        ..HERMES
    },
    Dialect {
        name: "functiongemma",
        wrapper: ("<start_function_call>", "<end_function_call>"),
        strings: Strings::Between("<escape>"),
        ..HERMES
    },
];

/// Wrappers that belong to no row.
const OTHER_WRAPPERS: [(&str, &str); 10] = [
    ("[TOOL_REQUEST]", "[END_TOOL_REQUEST]"),
    ("<|START_ACTION|>", "<|END_ACTION|>"),
    ("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"),
    ("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"),
    ("<|python_tag|>", ""),
    ("<|tool_call|>", ""),
    ("<tool_calls>", "</tool_calls>"),
    ("<tools>", "</tools>"),
    ("<function_call>", "</function_call>"),
    ("<TOOLCALL>", "</TOOLCALL>"),
];

/// Tokens that end a turn or a message, which some servers leave in the text.
const TURN_ENDS: [&str; 7] = [
    "<|call|>",
    "<|end|>",
    "<|return|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
    "<end_of_turn>",
];

fn rows() -> impl Iterator<Item = &'static Dialect> {
    DIALECTS.iter().chain(&READ_ONLY)
}

fn wrappers() -> impl Iterator<Item = (&'static str, &'static str)> {
    let all = rows().map(|row| row.wrapper).chain(OTHER_WRAPPERS);
    all.map(|(open, close)| (open.trim(), close.trim())).filter(|(open, _)| !open.is_empty())
}

impl Dialect {
    /// The dialect that a chat template writes, if it knows tools in one of ours. Some differ only
    /// in their spacing, which shows once the template has had to `render` a call.
    pub fn of_template(
        source: &str,
        render: impl Fn(&[Message]) -> Option<String>,
    ) -> Option<&'static Self> {
        // Some templates insist on an id of nine characters.
        let call = ToolCall { id: "1".repeat(9), ..ToolCall::new("t", json!({ "k": "v" })) };
        let reply = Reply { calls: vec![call.clone()], ..Reply::default() };
        let rendered = render(&[Message::user("."), Message::Assistant(reply)]).unwrap_or_default();
        let known = || DIALECTS.iter().filter(|row| source.contains(row.signature));
        let exact = known().find(|row| rendered.contains(&row.write(&call)));
        let alike = || known().find(|row| rendered.contains(row.trigger));
        exact.or_else(alike).or_else(|| known().next())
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
        let (before, after) = self.wrapper;
        [before, self.open, &call.tool, self.after_name, &args, self.close, after].concat()
    }

    /// Each argument is an element of its own, and carries no type.
    fn has_tags(&self) -> bool {
        !self.after_value.is_empty()
    }

    fn write_value(&self, value: &Value) -> String {
        match (value.as_str(), self.strings) {
            (None, Strings::Python) if value == true => "True".into(),
            (None, Strings::Python) if value == false => "False".into(),
            (None, _) | (_, Strings::Json) => value.to_string(),
            (Some(text), Strings::Python) => {
                let escapes = [("\\", "\\\\"), ("'", "\\'"), ("\n", "\\n"), ("\r", "\\r")];
                let escape =
                    |text: String, (plain, escaped): (&str, &str)| text.replace(plain, escaped);
                format!("'{}'", escapes.into_iter().fold(text.to_owned(), escape))
            }
            (Some(text), Strings::Between(mark)) => [mark, text, mark].concat(),
            (Some(text), Strings::Cdata) if text.contains(['<', '&', '\n']) => {
                [CDATA.0, text, CDATA.1].concat()
            }
            (Some(text), Strings::Raw | Strings::Cdata) => text.to_owned(),
        }
    }
}
