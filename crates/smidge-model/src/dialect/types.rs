//! Gives a value the type that its schema asks for.

use serde_json::Value;

use super::{literal, names};

/// The types that `schema` allows, null aside. None means any.
pub(super) fn of(schema: &Value) -> Vec<&str> {
    let listed =
        schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let branches =
        ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let own = listed.iter().filter_map(Value::as_str).filter(|kind| *kind != "null");
    own.chain(branches.flat_map(of)).collect()
}

/// `value` is how a model leaves out an argument that is not text.
pub(super) fn is_nothing(value: &Value, schema: &Value) -> bool {
    let kinds = of(schema);
    let is_text = kinds.is_empty() || kinds.contains(&"string");
    !is_text && value.as_str().is_some_and(|text| matches!(text.trim(), "" | "null" | "None"))
}

/// A value that fits already, or cannot be made to, stays as it is.
pub(super) fn convert(value: &Value, key: &str, schema: &Value) -> Value {
    let kinds = of(schema);
    let converted = match kinds.iter().any(|kind| has_type(value, kind)) {
        true => None,
        false => kinds.iter().find_map(|kind| to_type(value, kind, key)),
    };
    match converted.unwrap_or_else(|| value.clone()) {
        Value::Array(items) => {
            items.iter().map(|item| convert(item, "", &schema["items"])).collect()
        }
        Value::Object(fields) => {
            let field = |(key, field): (String, Value)| {
                let field = convert(&field, &key, &schema["properties"][&key]);
                (key, field)
            };
            Value::Object(fields.into_iter().map(field).collect())
        }
        Value::String(text) => choice(&text, schema).cloned().unwrap_or(text.into()),
        other => other,
    }
}

fn choice<'a>(text: &str, schema: &'a Value) -> Option<&'a Value> {
    let choices =
        schema["enum"].as_array().filter(|choices| choices.iter().all(|choice| choice != text))?;
    choices.iter().find(|choice| {
        choice.as_str().is_some_and(|choice| choice.eq_ignore_ascii_case(text.trim()))
    })
}

fn has_type(value: &Value, kind: &str) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || (kind == "integer" && !number.is_f64()),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}

fn to_type(value: &Value, kind: &str, key: &str) -> Option<Value> {
    let converted = match (value, kind) {
        (Value::Array(items), _) if items.len() == 1 && items[0].is_string() => {
            return if kind == "string" {
                Some(items[0].clone())
            } else {
                to_type(&items[0], kind, key)
            };
        }
        (Value::Array(argv), "string") if names::is_command(key) => {
            let word = |word: &Value| word.as_str().map_or_else(|| word.to_string(), String::from);
            shell_words::join(argv.iter().map(word)).into()
        }
        // It may be a file's lines, or a file that holds a list.
        (Value::Array(_), "string") => return None,
        (_, "string") => format!("{value:#}").into(),
        (Value::String(text), "array" | "object") if text.trim_start().starts_with(['[', '{']) => {
            literal::whole(text, true).ok()?
        }
        (_, "array") => vec![value.clone()].into(),
        (Value::String(text), _) => {
            let read: Value =
                serde_json::from_str(&text.trim().trim_matches('"').to_lowercase()).ok()?;
            return if has_type(&read, kind) { Some(read) } else { to_type(&read, kind, key) }
                .filter(|read| !read.is_null());
        }
        (Value::Number(number), "integer") => {
            let number = number.as_f64()?;
            Some(number as i64).filter(|&whole| whole as f64 == number)?.into()
        }
        _ => return None,
    };
    has_type(&converted, kind).then_some(converted)
}
