//! The JSON file of MCP servers that many clients read.

use std::path::Path;

use serde_json::{Map, Value};

use super::mcp::FIELDS;
use super::{Definition, MCP, texts};
use crate::Origin;
use crate::layer::{Entry, Layer, Setting, read_text};
use crate::listing::spelt_out;

pub(crate) const PROJECT_FILE: &str = ".mcp.json";
/// Each takes a process, or a connection, at the first search.
const MAX_SERVERS: usize = 200;

/// The servers in the file, which are for work in `folder`; or why the file is skipped.
pub(crate) fn read(path: &Path, folder: &Path) -> Result<Layer, String> {
    let unreadable = |cause: &dyn std::fmt::Display| {
        spelt_out(format!("cannot read the MCP servers in {}: {cause}", path.display()))
    };
    let text = read_text(path).map_err(|error| unreadable(&error))?;
    if text.trim().is_empty() {
        return Ok(Layer::new());
    }
    let file: Value = serde_json::from_str(&text).map_err(|error| unreadable(&error))?;
    let servers = match file.get("mcpServers").or(file.get("servers")) {
        Some(Value::Object(servers)) if servers.len() <= MAX_SERVERS => servers,
        Some(Value::Object(_)) => {
            return Err(unreadable(&format!("there are more than {MAX_SERVERS}")));
        }
        _ => return Err(unreadable(&r#"it must hold {"mcpServers": {"NAME": {...}}}"#)),
    };
    let folder = folder.to_string_lossy().replace("${", "$${");
    let entry = |(name, server): (&String, &Value)| {
        let at = text.find(&format!("\"{name}\"")).unwrap_or_default();
        let line = text[..at].matches('\n').count() + 1;
        let definition =
            Definition { section: MCP, name: name.clone(), fields: fields(server, &folder) };
        Entry {
            setting: Setting::Definition(definition),
            origin: Origin::File { path: path.to_owned(), line },
        }
    };
    Ok(servers.iter().map(entry).collect())
}

/// Fields that only other clients know are left out.
fn fields(server: &Value, folder: &str) -> toml::Value {
    let known = server.as_object().into_iter().flatten();
    let known = known.filter(|(key, value)| FIELDS.contains(&key.as_str()) && !value.is_null());
    let mut known: Map<_, _> = known.map(|(key, value)| (key.clone(), value.clone())).collect();
    if known.contains_key("command") {
        known.entry("cwd").or_insert(folder.into());
    }
    let mut fields = toml::Value::try_from(known).unwrap_or(toml::Table::new().into());
    for text in texts(&mut fields) {
        *text = text.replace("${workspaceFolder}", folder);
    }
    fields
}
