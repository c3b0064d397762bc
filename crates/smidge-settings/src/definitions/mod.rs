//! What the user defines by name: MCP servers, tools and databases. A higher layer replaces a
//! definition whole, and a broken one is named and skipped, since a task can often do without it.

mod custom;
mod database;
mod mcp;
pub(crate) mod mcp_json;

use std::collections::BTreeMap;

use smidge_protocol::Problem;
use toml::Value;

pub use custom::{CustomTool, Parameter, ParameterType};
pub use database::{Database, Engine};
pub(crate) use mcp::respelt;
pub use mcp::{MCP_PREFIX, McpServer, McpTransport};

use crate::fill::fill;
use crate::kinds::Secrecy;
use crate::listing::{MASK, mask, spelt_out};
use crate::{Environment, Listed, Origin};

pub(crate) const MCP: &str = "mcp";
pub(crate) const TOOLS: &str = "tools";
pub(crate) const DATABASES: &str = "databases";

#[derive(Clone)]
pub(crate) struct Definition {
    /// [`MCP`], [`TOOLS`] or [`DATABASES`].
    pub(crate) section: &'static str,
    pub(crate) name: String,
    pub(crate) fields: Value,
}

#[derive(Clone, Default)]
pub(crate) struct Definitions {
    /// By name in lower case, as rules match them.
    pub(crate) servers: BTreeMap<String, McpServer>,
    pub(crate) tools: BTreeMap<String, CustomTool>,
    pub(crate) databases: Vec<Database>,
    pub(crate) listed: BTreeMap<(&'static str, String), Listed>,
    pub(crate) skipped: Vec<String>,
    /// Also those of the tools that were skipped or withheld.
    pub(crate) tool_names: Vec<String>,
}

impl Definition {
    /// The fields as one value, which also has the name.
    pub(crate) fn shown(&self, fields: Value) -> Value {
        Value::Table([(self.name.clone(), fields)].into_iter().collect())
    }

    /// For the user to judge: only keys are masked, and nothing that could be part of a command.
    pub(crate) fn for_review(&self) -> Value {
        if self.section == DATABASES {
            return self.shown(database::masked(self.fields.clone(), false));
        }
        let is_key = |secret: &String| {
            secret.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_=+".contains(&byte))
        };
        let keys: Vec<_> = mcp::secrets(&self.fields).into_iter().filter(is_key).collect();
        let mut fields = self.fields.clone();
        for table in mcp::SECRET_TABLES {
            if let Some(table) = fields.get_mut(table) {
                texts(table).into_iter().for_each(|text| hide(text, &keys));
            }
        }
        self.shown(fields)
    }
}

impl Definitions {
    pub(crate) fn note_name(&mut self, definition: &Definition) {
        self.tool_names.extend((definition.section == TOOLS).then(|| definition.name.clone()));
    }

    /// Returns the secrets that it holds.
    pub(crate) fn add(
        &mut self,
        definition: &Definition,
        origin: &Origin,
        environment: &Environment,
    ) -> Vec<String> {
        self.note_name(definition);
        let (mut fields, mut secrets) = (definition.fields.clone(), Vec::new());
        let filled = texts(&mut fields).into_iter().try_for_each(|text| {
            let filled = fill(text, environment, origin)?;
            secrets.extend(filled.secrets);
            *text = filled.text;
            Ok(())
        });
        secrets.extend(mcp::secrets(&fields));
        secrets.extend(texts(&mut fields).into_iter().flat_map(|text| mcp::url_secrets(text)));
        secrets.extend(database::secrets(&fields));

        let what = match definition.section {
            MCP => "MCP server",
            DATABASES => "database",
            _ => "tool",
        };
        match self.define(definition, filled.map(|()| fields.clone()), origin) {
            Ok(key) => {
                if definition.section == DATABASES {
                    fields = database::masked(fields, true);
                }
                for text in texts(&mut fields) {
                    *text = mask(text, Secrecy::Url);
                    hide(text, &secrets);
                }
                let (value, origin) = (Some(definition.shown(fields)), origin.clone());
                let listed = Listed { key: definition.section, value, origin };
                self.listed.insert((definition.section, key), listed);
            }
            Err(Problem { cause, hint, .. }) => {
                let name = spelt_out(&definition.name);
                let mut text = format!("skipped the {what} `{name:.80}`: {cause}; {hint}");
                hide(&mut text, &secrets);
                self.skipped.push(text);
            }
        }
        secrets
    }

    /// What it would replace is gone even if it is broken, since that is not what the user meant.
    fn define(
        &mut self,
        Definition { section, name, .. }: &Definition,
        fields: Result<Value, Problem>,
        origin: &Origin,
    ) -> Result<String, Problem> {
        let (written, name) =
            (name, if *section == MCP { mcp::plain_name(name) } else { name.clone() });
        let key = name.to_lowercase();
        if let Some(Listed { value: Some(other), origin: its, .. }) =
            self.listed.get(&(*section, key.clone()))
            && its.is_beside(origin)
            && other.get(written).is_none()
        {
            return Err(origin.problem(format!("its name is too like that at {its}"), "rename one"));
        }
        self.listed.remove(&(*section, key.clone()));
        if *section == MCP {
            self.servers.remove(&key);
            let server = mcp::read(name, fields?, origin)?;
            self.servers.extend(server.map(|server| (key.clone(), server)));
        } else if *section == DATABASES {
            self.databases.retain(|known| !known.is_called(&name));
            self.databases.push(database::read(name, fields?, origin)?);
        } else {
            self.tools.remove(&key);
            self.tools.insert(key.clone(), custom::read(name, fields?, origin)?);
        }
        Ok(key)
    }
}

/// Every text in `value`, at any depth.
fn texts(value: &mut Value) -> Vec<&mut String> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter_mut().flat_map(texts).collect(),
        Value::Table(fields) => fields.iter_mut().flat_map(|(_, field)| texts(field)).collect(),
        _ => Vec::new(),
    }
}

fn hide(text: &mut String, secrets: &[String]) {
    // A switch such as `USE_AUTH = "1"` would take digits out of everything else.
    for secret in secrets.iter().filter(|secret| secret.len() > "false".len()) {
        *text = text.replace(secret, MASK);
    }
}

fn malformed(error: &toml::de::Error, origin: &Origin, section: &str) -> Problem {
    let cause = error.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
    origin.problem(spelt_out(cause), format!("docs/integrations.md#{section} lists the fields"))
}
