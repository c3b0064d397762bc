//! Renders a GGUF's Jinja chat template as Hugging Face's `transformers` does.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, Error, ErrorKind};
use serde_json::Value;

pub(crate) struct Template {
    environment: Environment<'static>,
}

impl Template {
    pub(crate) fn new(source: &str) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment
            .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", to_json);
        environment.add_function("raise_exception", |message: String| {
            Err::<String, _>(Error::new(ErrorKind::InvalidOperation, message))
        });
        let loaded = jiff::ZonedDateTime::now();
        environment.add_function("strftime_now", move |format: &str| {
            jiff::fmt::strtime::format(format, &loaded).unwrap_or_default()
        });
        // These tags mark the assistant's text for training, and change nothing in the output.
        let tags = regex::regex!(r"\{%(-?)\s*(end)?generation\s*(-?)%\}");
        let source = tags.replace_all(source, "{%$1 set _ = none $3%}").into_owned();
        environment.add_template_owned("chat", source)?;
        Ok(Self { environment })
    }

    pub(crate) fn render(&self, variables: &Value) -> Result<String, Error> {
        self.environment.get_template("chat")?.render(minijinja::Value::from(Serde(variables)))
    }
}

/// Python's `json.dumps`. The built-in filter would escape `<` and `'` for HTML.
fn to_json(value: &minijinja::Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = options.get("indent")?;
    let margin = " ".repeat(indent.unwrap_or(0));
    let mut bytes = Vec::new();
    let formatter = serde_json::ser::PrettyFormatter::with_indent(margin.as_bytes());
    serde::Serialize::serialize(
        value,
        &mut serde_json::Serializer::with_formatter(&mut bytes, formatter),
    )
    .map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    let pretty = String::from_utf8_lossy(&bytes);
    // Line breaks within strings are escaped, so each one here is the formatter's.
    Ok(if indent.is_some() {
        pretty.into_owned()
    } else {
        pretty.replace(",\n", ", ").replace('\n', "")
    })
}
