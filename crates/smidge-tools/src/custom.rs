//! The `custom` toolset: commands that the user has made into tools in their settings.

use std::sync::Arc;

use async_trait::async_trait;
use regex::{Captures, Regex, regex};
use serde::de::Error as _;
use serde_json::{Error, Map, Value, json};
use smidge_protocol::ToolSpec;
use smidge_settings::{CustomTool, MCP_PREFIX, Parameter, ParameterType, Settings};

use crate::registry::{AnyTool, Prepared};
use crate::{Action, Effect, Guided, Registry, Ticket, Toolset, USE, Workbench, find_quote};

const TOOLSET: &str = "custom";

pub(crate) fn set_up(registry: &mut Registry, settings: &Settings) {
    let mut names = Vec::new();
    for tool in settings.custom_tools() {
        match flaw(tool, registry) {
            Some(flaw) => registry
                .skipped
                .push(format!("skipped the tool {:?}: {}: {flaw}", tool.name, tool.origin)),
            None => {
                registry.add_defined(TOOLSET, spec(tool), Arc::new(tool.clone()));
                names.push(tool.name.clone());
            }
        }
    }
    registry.add_toolset(TOOLSET, Custom { names });
}

fn flaw(tool: &CustomTool, registry: &Registry) -> Option<String> {
    let CustomTool { name, command, parameters, .. } = tool;
    let known = registry.all();
    let mut taken =
        known.iter().map(|spec| &*spec.name).chain(registry.toolsets()).chain([USE, TOOLSET]);
    if !regex!(r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$").is_match(name) || name.starts_with(MCP_PREFIX) {
        return Some("its name cannot be a tool's; use up to 64 letters, digits, _ and -".into());
    } else if taken.any(|taken| taken.eq_ignore_ascii_case(name)) {
        return Some("smidge has a tool of that name; choose another".into());
    } else if command.is_empty() {
        return Some("`command` is empty; begin it with the program".into());
    }
    for (at, word) in command.iter().enumerate() {
        for found in placeholders().captures_iter(word) {
            let (placeholder, is_alone) = (&found[0], found[0] == **word);
            return Some(match parameters.get(&found[1]) {
                None if is_alone => {
                    format!("{placeholder} is not a parameter; add it to `parameters`")
                }
                None => continue,
                Some(_) if at == 0 => format!("{placeholder} would choose the program; name one"),
                Some(_) if awaits_code(&command[..at]) => {
                    format!("{placeholder} would be run as code; make it an argument of the script")
                }
                Some(it) if it.kind == ParameterType::Array && !is_alone => {
                    format!("{placeholder} is an array; make it a word of its own")
                }
                Some(_) => continue,
            });
        }
    }
    let unused = parameters.keys().find(|name| !used(tool).any(|(used, _)| used == *name))?;
    Some(format!("the command does not use {unused:?}; write its name in braces there"))
}

/// Whether an interpreter would run the word after `words` as code.
fn awaits_code(words: &[String]) -> bool {
    let interpreter = regex!(
        r"(?x) (^|[\ /]) ( (ba|da|z|k|fi)?sh (\ \S+)* \ -[a-z]*c (\ --)?
            | (python[\d.]*|node|perl|ruby) (\ -\S+)* \ (-[a-z]*[cep]|--eval)
            | eval )$"
    );
    interpreter.is_match(&words.join(" "))
}

/// The parameters, in the command's order.
fn used(tool: &CustomTool) -> impl Iterator<Item = (&String, &Parameter)> {
    let found = tool.command.iter().flat_map(|word| placeholders().captures_iter(word));
    found.filter_map(|found| tool.parameters.get_key_value(&found[1]))
}

fn spec(tool: &CustomTool) -> ToolSpec {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, parameter) in used(tool) {
        let mut schema = json!({ "type": parameter.kind, "description": parameter.description });
        if parameter.kind == ParameterType::Array {
            schema["items"] = json!({ "type": "string" });
        } else if !parameter.choices.is_empty() {
            schema["enum"] = parameter.choices.clone().into();
        }
        if properties.insert(name.clone(), schema).is_none() && is_required(parameter) {
            required.push(name);
        }
    }
    ToolSpec {
        name: tool.name.clone(),
        description: tool.description.clone(),
        parameters: json!({ "type": "object", "properties": properties, "required": required }),
    }
}

fn is_required(parameter: &Parameter) -> bool {
    !parameter.optional && parameter.default.is_none() && parameter.flag.is_none()
}

impl AnyTool for CustomTool {
    fn prepare<'a>(&'a self, args: &Value, workbench: &'a Workbench) -> Prepared<Action<'a>> {
        let words: Vec<_> = arguments(self, args)?.iter().map(|word| quoted(word)).collect();
        let line = words.join(" ");
        // As with a line for a lasting shell, the rules for `shell` hold beside the tool's own.
        Ok(Ok(Action::new(Effect::Typed(line.clone()), async move {
            workbench.ticket.run_line(&line).await
        })))
    }
}

/// The command with its values. A word is left out if one of its values is.
fn arguments(tool: &CustomTool, args: &Value) -> Result<Vec<String>, Error> {
    let mut words = Vec::new();
    for (at, template) in tool.command.iter().enumerate() {
        let mut filled = vec![String::new()];
        let mut rest = template.as_str();
        let known = |found: Captures| tool.parameters.get_key_value(&found[1]);
        for (name, parameter) in placeholders().captures_iter(template).filter_map(known) {
            let (before, after) = rest.split_once(&format!("{{{name}}}")).unwrap_or_default();
            let values = values(name, parameter, &args[name])?;
            let join = |start: &String| -> Vec<_> {
                values.iter().map(|value| format!("{start}{before}{value}")).collect()
            };
            filled = filled.iter().flat_map(join).collect();
            let is_models =
                !args[name].is_null() && parameter.choices.is_empty() && parameter.flag.is_none();
            let may_be_option =
                !template.starts_with('-') && !tool.command[..at].contains(&"--".into());
            if is_models && may_be_option && filled.iter().any(|word| word.starts_with('-')) {
                return Err(Error::custom(format!(
                    "`{name}` begins with a dash, so it would be taken for an option (write a file's name as ./-name)"
                )));
            }
            rest = after;
        }
        words.extend(filled.into_iter().map(|word| word + rest));
    }
    Ok(words)
}

fn values(name: &str, parameter: &Parameter, given: &Value) -> Result<Vec<String>, Error> {
    let wrong = |what: &str| Error::custom(format!("`{name}` must be {what}"));
    let Some(value) = Some(given).filter(|it| !it.is_null()).or(parameter.default.as_ref()) else {
        return if is_required(parameter) { Err(wrong("given")) } else { Ok(Vec::new()) };
    };
    let text = |value: &Value| value.as_str().map(String::from).ok_or_else(|| wrong("text"));
    let values = match (parameter.kind, value) {
        (_, Value::Bool(is_set)) if parameter.flag.is_some() => {
            return Ok(parameter.flag.iter().filter(|_| *is_set).cloned().collect());
        }
        _ if parameter.flag.is_some() => return Err(wrong("true or false")),
        (ParameterType::String, _) => vec![text(value)?],
        (ParameterType::Array, Value::Array(items)) => {
            items.iter().map(text).collect::<Result<_, _>>()?
        }
        (ParameterType::Boolean, Value::Bool(_)) | (ParameterType::Number, Value::Number(_)) => {
            vec![value.to_string()]
        }
        (ParameterType::Integer, _) if value.is_i64() => vec![value.to_string()],
        (kind, _) => return Err(wrong(&format!("of the type {}", json!(kind)))),
    };
    let choices = &parameter.choices;
    if !choices.is_empty() && !values.iter().all(|value| choices.contains(value)) {
        return Err(wrong(&format!("one of {}", choices.join(", "))));
    } else if values.iter().any(|value| value.contains('\0')) {
        return Err(wrong("text without a zero byte"));
    }
    Ok(values)
}

/// A word that any shell passes on as it is. macOS's `sh` would also expand `{a,b}`.
pub(crate) fn quoted(word: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-./=:+".contains(&byte);
    if !word.is_empty() && word.bytes().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

struct Custom {
    names: Vec<String>,
}

#[async_trait]
impl Toolset for Custom {
    fn is_named_in(&self, request: &str, _: &Settings) -> bool {
        self.names.iter().any(|name| find_quote(request, name).is_some())
    }

    async fn notes(&self, ticket: &Ticket<'_>) -> String {
        let notes = |spec: &ToolSpec| -> Vec<_> {
            crate::parameter_notes(spec).map(|note| format!("{}'s {note}\n", spec.name)).collect()
        };
        ticket.toolkit.registry.in_toolset(TOOLSET).flat_map(notes).collect()
    }

    async fn guide(&self, ticket: &Ticket<'_>) -> Guided {
        for spec in ticket.toolkit.registry.in_toolset(TOOLSET).collect::<Vec<_>>() {
            if ticket.is_told_to_use(&spec.name).await? {
                return ticket.fill_in_and_call(spec).await.map(Some);
            }
        }
        Ok(None)
    }
}

fn placeholders() -> &'static Regex {
    regex!(r"\{([A-Za-z_][\w-]*)\}")
}
