//! Guided mode for a tool that is known only by its schema: the model fills in one value at a time.

use serde_json::{Map, Value};
use smidge_protocol::{Problem, ToolSpec};

use crate::{NarrowQuestion, QUESTIONS, Ticket, ToolError, find_quote, parameter_notes};

const VALUE_TOKENS: usize = 200;

impl Ticket<'_> {
    /// Whether the request says to use the tool or server called `name`, and does not only speak of it.
    pub async fn is_told_to_use(&self, name: &str) -> Result<bool, Problem> {
        let words = format!("[{name}] {}", self.request());
        Ok(find_quote(self.request(), name).is_some()
            && self.interpreter().says_yes(&QUESTIONS["use_tool"], &words).await?)
    }
    /// Calls the tool for the user's request, with the required arguments and any that it names.
    pub async fn fill_in_and_call(&self, spec: &ToolSpec) -> Result<String, ToolError> {
        let request = self.request();
        let is_named = |name: &str| {
            let mut words =
                request.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            words.any(|word| word.eq_ignore_ascii_case(name))
        };
        let notes: String = parameter_notes(spec).map(|note| format!("- {note}\n")).collect();
        let text = format!(
            "The tool {}: {}\nIts arguments:\n{notes}\nRequest: {request}\n\nWrite the arguments for this request as JSON. Take the values from the request.",
            spec.name, spec.description
        );
        let mut args = Map::new();
        for (name, schema) in spec.properties().filter(|(it, _)| spec.requires(it) || is_named(it))
        {
            let value = self.value_for(&text, &args, name, schema).await?;
            let value = value.filter(|value| !is_invented(value, request)).ok_or_else(|| {
                ToolError::new(
                    format!(
                        "the model found no value for `{name}` of {} in the request",
                        spec.name
                    ),
                    "state it, a number in digits, or call the tool with `smidge tool`",
                )
            })?;
            args.insert(name.clone(), value);
        }
        self.try_call(&spec.name, args.into()).await
    }

    async fn value_for(
        &self,
        text: &str,
        earlier: &Map<String, Value>,
        name: &str,
        schema: &Value,
    ) -> Result<Option<Value>, ToolError> {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let options = match schema["enum"].as_array() {
            None if schema["type"] == "boolean" => vec![true.into(), false.into()],
            listed => listed.cloned().unwrap_or_default(),
        };
        if !options.is_empty() {
            let choices = options.iter().map(plain).collect();
            let text = format!("{text}\nReply with only the value of {name}.");
            let question = NarrowQuestion { choices, ..NarrowQuestion::new(text, VALUE_TOKENS) };
            let chosen = self.ask(question).await?;
            return Ok(options.into_iter().find(|option| plain(option) == chosen.trim()));
        }
        let pairs =
            earlier.iter().map(|(key, value)| format!("{}: {value}, ", Value::from(&**key)));
        let key = format!("{{{}{}:", pairs.collect::<String>(), Value::from(name));
        let (opening, stop): (_, &[_]) = match schema["type"].as_str() {
            Some("string") => (" \"", &["\n"]),
            Some("integer" | "number") => ("", &[",", "}", "\n"]),
            _ => ("", &["\n\n"]),
        };
        let question = NarrowQuestion {
            prefill: format!("{key}{opening}"),
            stop: stop.iter().map(|stop| stop.to_string()).collect(),
            ..NarrowQuestion::new(text, VALUE_TOKENS)
        };
        let reply = self.ask(question).await?;
        // A model that cannot be given the start of its reply writes an object of its own.
        let after_key = reply.rsplit_once(&key).or(reply.split_once(&format!("\"{name}\":")));
        let mut reader = serde_json::Deserializer::from_str(after_key.map_or("", |(_, rest)| rest));
        Ok(serde::Deserialize::deserialize(&mut reader).ok().filter(|it: &Value| !it.is_null()))
    }
}

/// A small model fills in some number even where the request has none.
fn is_invented(value: &Value, request: &str) -> bool {
    let Some(number) = value.as_f64() else { return false };
    let forms = [request.to_owned(), request.replace(',', "")];
    let is_apart = |letter: char| !letter.is_ascii_digit() && letter != '.';
    let mut said = forms.iter().flat_map(|text| text.split(is_apart));
    !said.any(|digits| digits.trim_end_matches('.').parse() == Ok(number.abs()))
}
