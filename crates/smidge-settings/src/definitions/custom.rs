//! A tool of the user's own: a name, parameters and a command.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smidge_protocol::Problem;
use toml::Value;

use crate::Origin;

#[derive(Clone)]
pub struct CustomTool {
    pub name: String,
    pub description: String,
    /// The program and its arguments, with `{name}` where a parameter's value goes.
    pub command: Vec<String>,
    pub parameters: BTreeMap<String, Parameter>,
    pub origin: Origin,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Parameter {
    #[serde(rename = "type")]
    pub kind: ParameterType,
    pub description: String,
    #[serde(alias = "enum")]
    pub choices: Vec<String>,
    pub optional: bool,
    pub default: Option<serde_json::Value>,
    /// What a boolean stands for when it is true.
    pub flag: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ParameterType {
    #[default]
    String,
    Integer,
    Number,
    Boolean,
    /// Of texts, each of which becomes an argument.
    Array,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    description: String,
    command: Vec<String>,
    #[serde(default)]
    parameters: BTreeMap<String, Value>,
}

pub(super) fn read(name: String, fields: Value, origin: &Origin) -> Result<CustomTool, Problem> {
    if fields.get("command").is_some_and(Value::is_str) {
        return Err(origin.problem(
            "`command` must be a list, since no shell reads it",
            r#"write it as in ["wc", "-l", "{path}"]"#,
        ));
    }
    let malformed = |error| super::malformed(&error, origin, "your-own-tools");
    let Written { description, command, parameters } = fields.try_into().map_err(malformed)?;
    let parameter = |(name, value): (String, Value)| match value {
        Value::String(description) => Ok((name, Parameter { description, ..Parameter::default() })),
        table => Ok((name, table.try_into().map_err(malformed)?)),
    };
    let parameters = parameters.into_iter().map(parameter).collect::<Result<_, Problem>>()?;
    Ok(CustomTool { name, description, command, parameters, origin: origin.clone() })
}
