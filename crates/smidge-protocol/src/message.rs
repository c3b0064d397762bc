//! A conversation with a model.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Message {
    System {
        text: String,
    },
    User {
        text: String,
    },
    Assistant(Reply),
    /// The result of one call, directly after the reply that made it.
    Tool {
        id: String,
        tool: String,
        output: String,
    },
}

impl Message {
    pub fn system(text: impl Into<String>) -> Self {
        Self::System { text: text.into() }
    }

    pub fn user(text: impl Into<String>) -> Self {
        Self::User { text: text.into() }
    }
}

/// What a model said in one turn.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reply {
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub thinking: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub native: Option<Native>,
}

/// A reply as its model produced it. That model is given it back unchanged, which keeps its cache
/// valid; any other model gets the plain fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Native {
    /// The provider and model that can read `data`.
    pub owner: String,
    pub data: Value,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Empty until the provider or the agent assigns one.
    #[serde(default)]
    pub id: String,
    pub tool: String,
    pub args: Value,
}

impl ToolCall {
    pub fn new(tool: impl Into<String>, args: Value) -> Self {
        Self { id: String::new(), tool: tool.into(), args }
    }

    /// The argument that says most about the call: its path, or else its first text.
    pub fn subject(&self) -> &str {
        let first = || self.args.as_object()?.values().find_map(Value::as_str);
        self.args["path"]
            .as_str()
            .filter(|_| self.tool != "search")
            .or_else(first)
            .unwrap_or_default()
    }
}

/// A tool as the model sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A flat JSON Schema object.
    pub parameters: Value,
}

impl ToolSpec {
    /// Each parameter's name and schema, in the schema's order.
    pub fn properties(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.parameters["properties"].as_object().into_iter().flatten()
    }

    pub fn requires(&self, parameter: &str) -> bool {
        let required = self.parameters["required"].as_array();
        required.is_some_and(|names| names.iter().any(|name| name == parameter))
    }

    /// The form that chat templates and Chat Completions servers expect.
    pub fn as_function(&self) -> Value {
        serde_json::json!({ "type": "function", "function": self })
    }
}

/// A question by which smidge has a model read some words, apart from the conversation.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SideQuestion {
    /// Such as `kind` or `ending`.
    pub name: String,
    /// The user's words, or for `ending` the model's.
    pub words: String,
}
