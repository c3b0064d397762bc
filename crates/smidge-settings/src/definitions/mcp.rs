//! How an MCP server is started or reached.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use smidge_protocol::Problem;
use smidge_workspace::secrets::{is_secret_name, url_credentials};
use toml::Value;

use crate::{Origin, kinds};

/// A server's tool is called `mcp__SERVER__TOOL`, and `mcp__SERVER` in a rule stands for them all.
pub const MCP_PREFIX: &str = "mcp__";

pub(super) const FIELDS: [&str; 8] =
    ["type", "command", "args", "env", "cwd", "url", "headers", "disabled"];
pub(super) const SECRET_TABLES: [&str; 2] = ["env", "headers"];

/// It has no `Debug`, which would print keys.
#[derive(Clone, PartialEq, Eq)]
pub struct McpServer {
    pub name: String,
    pub transport: McpTransport,
}

#[derive(Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum McpTransport {
    Stdio {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
        /// From the workspace, which is the default.
        cwd: Option<PathBuf>,
    },
    /// Streamable HTTP, or the older SSE transport if the server turns out to have only that.
    Http {
        url: String,
        headers: BTreeMap<String, String>,
    },
    Sse {
        url: String,
        headers: BTreeMap<String, String>,
    },
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(rename = "type")]
    kind: String,
    command: Option<String>,
    args: Vec<Value>,
    env: BTreeMap<String, Value>,
    cwd: Option<PathBuf>,
    url: Option<Value>,
    headers: BTreeMap<String, Value>,
    disabled: bool,
}

/// A name that can stand between the double underscores of a tool's.
pub(super) fn plain_name(name: &str) -> String {
    joined_words(name, is_plain)
}

/// A rule's `tool`, with an MCP server's and its tool's own names spelt as smidge spells them.
pub(crate) fn respelt(rule: &str) -> String {
    let Some(names) = rule.strip_prefix(MCP_PREFIX) else { return rule.to_owned() };
    let (server, tool) = names.split_at(names.find("__").unwrap_or(names.len()));
    let stays = |letter| is_plain(letter) || letter == '*';
    format!("{MCP_PREFIX}{}{}", joined_words(server, stays), tool.replace(|it| !stays(it), "_"))
}

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '-'
}

fn joined_words(name: &str, stays: fn(char) -> bool) -> String {
    let words = name.split(|letter| !stays(letter));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// `None` if it is switched off.
pub(super) fn read(
    name: String,
    fields: Value,
    origin: &Origin,
) -> Result<Option<McpServer>, Problem> {
    let Written { kind, command, args, env, cwd, url, headers, disabled } =
        fields.try_into().map_err(|error| super::malformed(&error, origin, "mcp-servers"))?;
    if disabled {
        return Ok(None);
    }
    if name.is_empty() {
        return Err(origin.problem("its name has no Latin letter or digit", "rename it"));
    }
    // People write a port as a number.
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let texts =
        |table: BTreeMap<_, _>| table.into_iter().map(|(key, it)| (key, text(it))).collect();
    let address = |url| {
        let wrong = format!("`url` must be {}", kinds::ADDRESS.expected);
        (kinds::ADDRESS.read)(&url).ok_or_else(|| origin.problem(wrong, "correct it"))
    };
    let transport = match (&*kind.to_lowercase().replace(['-', '_'], ""), command, url) {
        ("" | "stdio", Some(command), None) if !command.trim().is_empty() => {
            let args = args.into_iter().map(text).collect();
            McpTransport::Stdio { command, args, env: texts(env), cwd }
        }
        ("" | "http" | "streamablehttp", None, Some(url)) => {
            McpTransport::Http { url: address(url)?, headers: texts(headers) }
        }
        ("sse", None, Some(url)) => {
            McpTransport::Sse { url: address(url)?, headers: texts(headers) }
        }
        _ => {
            return Err(origin.problem(
                "it needs either a `command` or a `url`",
                r#"a command's `type` is "stdio", and an address's is "http" or "sse""#,
            ));
        }
    };
    Ok(Some(McpServer { name, transport }))
}

/// The values of the variables, headers and options whose names are those of secrets.
pub(super) fn secrets(fields: &Value) -> Vec<String> {
    let tables = SECRET_TABLES.iter().filter_map(|table| fields.get(table)?.as_table()).flatten();
    let named = tables.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)));
    let args = fields.get("args").and_then(Value::as_array).into_iter().flatten();
    let args: Vec<_> = args.filter_map(Value::as_str).collect();
    let joined = args.iter().filter_map(|word| word.split_once(['=', ':']));
    let apart = args.windows(2).map(|pair| (pair[0], pair[1])).filter(|(option, value)| {
        option.starts_with("--") && !option.contains('=') && !value.starts_with('-')
    });
    let values = named.chain(joined).chain(apart).filter(|(name, _)| is_secret_name(name));
    // The word before a space is a scheme, such as `Bearer`.
    let without_scheme = |value: &str| {
        let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphabetic());
        let parts = value.trim().split_once(' ').filter(|(scheme, _)| is_word(scheme));
        parts.map_or(value, |(_, rest)| rest).trim().to_owned()
    };
    values.map(|(_, value)| without_scheme(value)).collect()
}

pub(super) fn url_secrets(text: &str) -> Vec<String> {
    url_credentials(text).into_iter().map(|at| text[at].to_owned()).collect()
}
