//! Fits a call whose meaning is plain to its tool's schema.

use serde_json::{Map, Value};
use smidge_protocol::{ToolCall, ToolSpec};

use super::{extras, names, types};

struct Fit<'t> {
    spec: &'t ToolSpec,
    args: Map<String, Value>,
    /// No argument was dropped that would change where or how the call acts.
    is_faithful: bool,
}

/// A call that cannot be made to fit stays as it is.
pub fn call(call: &mut ToolCall, tools: &[ToolSpec]) {
    if let Some(Fit { spec, args, is_faithful: true }) = fitted(call, tools) {
        (call.tool, call.args) = (spec.name.clone(), args.into());
    }
}

/// It names a tool and has the arguments that the tool requires.
pub(super) fn is_complete(call: &ToolCall, tools: &[ToolSpec]) -> bool {
    fitted(call, tools).is_some()
}

fn fitted<'t>(call: &ToolCall, tools: &'t [ToolSpec]) -> Option<Fit<'t>> {
    let spec = names::tool(&call.tool, tools)?;
    let mut given = call.args.as_object()?;
    if let Some((key, Value::Object(inner))) = given.iter().next()
        && given.len() == 1
        && !names::is_key_of(key, spec)
        && spec.properties().next().is_some()
    {
        given = inner;
    }
    let takes_any = spec.properties().next().is_none()
        || spec.parameters.get("additionalProperties").is_some_and(|extra| extra != false);
    let keys: Vec<_> =
        given.iter().filter(|(_, value)| !value.is_null()).map(|(key, _)| key.as_str()).collect();
    let (mut args, mut dropped) = (Map::new(), Vec::new());
    for (key, meant) in keys.iter().zip(names::keys(&keys, spec)) {
        let value = &given[*key];
        match meant {
            Some((name, schema)) => {
                let is_left_out = !spec.requires(name) && types::is_nothing(value, schema);
                if !is_left_out {
                    args.insert(name.clone(), types::convert(value, name, schema));
                }
            }
            None if names::squashed(key) == "timeoutms"
                && spec.properties().any(|(name, _)| name == "timeout")
                && let Some(milliseconds) = value.as_f64() =>
            {
                args.insert("timeout".into(), (milliseconds / 1000.0).into());
            }
            None if takes_any => drop(args.insert((*key).to_owned(), value.clone())),
            None => dropped.push((*key, value)),
        }
    }
    let is_faithful = dropped.into_iter().all(|(key, value)| {
        let repeats_argument =
            names::keys(&[key], spec)[0].is_some_and(|(name, _)| args.get(name) == Some(value));
        let repeats_tool = value.as_str().and_then(|name| names::tool(name, tools)) == Some(spec)
            && ["command", "action", "operation", "tool", "type"].contains(&key);
        repeats_argument || repeats_tool || extras::is_idle(key, value)
    });
    let mut required = spec.properties().filter(|(name, _)| spec.requires(name));
    required.all(|(name, _)| args.contains_key(name)).then_some(Fit { spec, args, is_faithful })
}
