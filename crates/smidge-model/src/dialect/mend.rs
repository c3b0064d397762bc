//! Fits a call whose meaning is plain to its tool's schema.

use serde_json::{Map, Value};
use smidge_protocol::{ToolCall, ToolSpec};

use super::{names, types};

/// A call that cannot be made to fit stays as it is.
pub(super) fn call(call: &mut ToolCall, tools: &[ToolSpec]) {
    if let Some((spec, args)) = fitted(call, tools) {
        (call.tool, call.args) = (spec.name.clone(), args.into());
    }
}

pub(super) fn is_usable(call: &ToolCall, tools: &[ToolSpec]) -> bool {
    fitted(call, tools).is_some()
}

fn fitted<'t>(
    call: &ToolCall,
    tools: &'t [ToolSpec],
) -> Option<(&'t ToolSpec, Map<String, Value>)> {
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
    let mut args = Map::new();
    for (key, meant) in keys.iter().zip(names::keys(&keys, spec)) {
        let value = &given[*key];
        match meant {
            Some((name, schema)) => {
                let is_left_out = !spec.requires(name) && types::is_nothing(value, schema);
                if !is_left_out {
                    args.insert(name.clone(), types::convert(value, name, schema));
                }
            }
            None if takes_any => drop(args.insert((*key).to_owned(), value.clone())),
            None if changes_the_effect(key, value) => return None,
            None => {}
        }
    }
    let mut required = spec.properties().filter(|(name, _)| spec.requires(name));
    required.all(|(name, _)| args.contains_key(name)).then_some((spec, args))
}

/// Without such an argument, the call would destroy what the model meant to keep.
fn changes_the_effect(key: &str, value: &Value) -> bool {
    let is_on =
        value == true || value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("true"));
    match names::squashed(key).as_str() {
        "append" | "dryrun" => is_on,
        "mode" => value == "append" || value == "a",
        _ => false,
    }
}
