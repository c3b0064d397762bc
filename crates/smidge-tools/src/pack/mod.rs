//! Harness packs: the core tools under another harness's names, parameters and limits.
//!
//! A call to a pack's tool becomes a call to a core tool before the gate sees it, so rules and
//! supervisors know only smidge's own names.

mod patch;
mod shell;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use smidge_protocol::{Problem, ToolCall, ToolSpec};
use smidge_workspace::edit::codex_patch;

use crate::registry::Prepared;
use crate::tool::Work;
use crate::{Action, Registry, ToolError, Workbench, clip_middle};

const BUILT_IN: [(&str, &str); 3] = [
    ("claude", include_str!("../../packs/claude.toml")),
    ("codex", include_str!("../../packs/codex.toml")),
    ("grok", include_str!("../../packs/grok.toml")),
];
/// As the `pack` setting, it stands for none.
const OWN: &str = "smidge";

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pack {
    /// It takes the place of smidge's system prompt.
    pub prompt: String,
    tools: Vec<PackTool>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PackTool {
    name: String,
    description: String,
    core: Core,
    output_bytes: Option<usize>,
    /// The core tool's arguments, where no parameter gives them.
    #[serde(default)]
    preset: Map<String, Value>,
    parameters: Vec<Parameter>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Core {
    Read,
    Write,
    Edit,
    Search,
    List,
    Shell,
    /// `edit` and `write`, by way of Codex's patch format.
    Patch,
}

#[derive(Debug, Clone, Deserialize)]
struct Parameter {
    name: String,
    #[serde(default)]
    required: bool,
    /// The core tool's argument. Without one, the value is accepted and has no effect.
    to: Option<String>,
    max: Option<u64>,
    #[serde(flatten)]
    schema: Map<String, Value>,
}

impl Pack {
    /// One of those that come with smidge. `None` for `smidge`, which means its own tools.
    pub fn named(name: &str) -> Result<Option<Self>, Problem> {
        match BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, text)) => Self::parse(text).map(Some),
            None if name.eq_ignore_ascii_case(OWN) => Ok(None),
            None => Err(Problem::usage(
                format!("there is no pack called {name:?}"),
                format!("use one of {}, {OWN}", BUILT_IN.map(|(name, _)| name).join(", ")),
            )),
        }
    }

    /// A pack of your own, in the form of those in this crate's `packs` folder.
    pub fn parse(text: &str) -> Result<Self, Problem> {
        toml::from_str(text).map_err(|error| {
            Problem::usage(format!("cannot read the pack: {error}"), "see docs/dev/packs.md")
        })
    }

    pub fn specs(&self) -> Vec<ToolSpec> {
        self.tools.iter().map(PackTool::spec).collect()
    }

    /// `call` in the core tool's words, if it is to one of the pack's tools.
    pub(crate) fn renamed(&self, call: &ToolCall) -> Option<ToolCall> {
        let tool = self.tool(&call.tool)?;
        Some(ToolCall::new(json!(tool.core).as_str()?, tool.core_args(&call.args).ok()?))
    }

    /// `call` as a person is shown it: under the name that approvals and rules give it.
    pub fn shown(&self, call: ToolCall) -> ToolCall {
        let Some((tool, mut core)) = self.tool(&call.tool).zip(self.renamed(&call)) else {
            return call;
        };
        if let Some(args) = core.args.as_object_mut() {
            args.retain(|name, value| tool.preset.get(name) != Some(value));
        }
        if tool.core == Core::Patch {
            core.tool = "edit".into();
            let sections = codex_patch::parse(core.args["patch"].as_str().unwrap_or_default());
            let first = sections.ok().and_then(|all| Some(all.first()?.path.to_owned()));
            core.args["path"] = first.into();
        }
        ToolCall { id: call.id, ..core }
    }

    pub(crate) fn tool(&self, name: &str) -> Option<&PackTool> {
        self.tools.iter().find(|tool| tool.name == name)
    }
}

impl PackTool {
    pub(crate) fn spec(&self) -> ToolSpec {
        let all = self.parameters.iter();
        let properties: Map<_, _> =
            all.clone().map(|it| (it.name.clone(), it.schema.clone().into())).collect();
        let required: Vec<_> = all.filter(|it| it.required).map(|it| &it.name).collect();
        ToolSpec {
            name: self.name.clone(),
            description: self.description.clone(),
            parameters: json!({ "type": "object", "properties": properties, "required": required }),
        }
    }

    pub(crate) fn prepare<'a>(
        &'a self,
        given: &Value,
        registry: &'a Registry,
        workbench: &'a Workbench,
    ) -> Prepared<Action<'a>> {
        let args = self.core_args(given)?;
        let core = |tool: &str, args: Value| -> Prepared<_> {
            let action = registry.prepare_unchecked(tool, &args, workbench)?;
            Ok(action.map(|action| action.standing_for(ToolCall::new(tool, args))))
        };
        let prepared = match self.core {
            Core::Read => core("read", args),
            Core::Write => core("write", args),
            Core::Edit if args["old"] == "" && !exists(&args["path"], workbench) => {
                core("write", json!({ "path": args["path"], "content": args["new"] }))
            }
            Core::Edit => core("edit", args),
            Core::Search => core("search", args),
            Core::List => core("list", args),
            Core::Shell => shell::prepare(serde_json::from_value(args)?, core, workbench),
            Core::Patch => Ok(patch::prepare(&String::deserialize(&args["patch"])?, "", workbench)),
        }?;
        let finished = |mut action: Action<'a>| {
            let finish = move |work: Work<'a>| -> Work<'a> {
                Box::pin(async move {
                    let output = work.await.map(|text| self.finished(text));
                    output.map_err(|error| ToolError(self.finished(error.0)))
                })
            };
            action.work = action.work.map(finish);
            action
        };
        Ok(prepared.map(finished).map_err(|error| self.reworded(error)))
    }

    /// A core tool's output within the pack's limit, and with its advice in the pack's words.
    fn finished(&self, mut text: String) -> String {
        const READ_ON: &str = "read with start=";
        let start = self.parameters.iter().find(|it| it.to.as_deref() == Some("start"));
        // A file's own lines all end in a line break.
        if let Some((start, at)) = start.zip(text.rfind(READ_ON))
            && !text[at..].contains('\n')
        {
            text.replace_range(
                at..at + READ_ON.len(),
                &format!("{} with {}=", self.name, start.name),
            );
        }
        match self.output_bytes {
            Some(bytes) => clip_middle(&text, bytes),
            None => text,
        }
    }

    fn core_args(&self, given: &Value) -> serde_json::Result<Value> {
        let mut args = self.preset.clone();
        for Parameter { name, required, to, max, .. } in &self.parameters {
            let value = match (&given[name], max) {
                (Value::Null, _) if *required && to.is_some() => {
                    return Err(serde::de::Error::custom(format!("missing field `{name}`")));
                }
                (Value::Null, _) => continue,
                (value, Some(max)) if value.as_u64() > Some(*max) => (*max).into(),
                (value, _) => value.clone(),
            };
            args.extend(to.clone().map(|to| (to, value)));
        }
        Ok(args.into())
    }

    /// The first line of a core tool's refusal names its own arguments. The others quote the file.
    fn reworded(&self, ToolError(text): ToolError) -> ToolError {
        let (first, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
        let names = self.parameters.iter().filter_map(|it| Some((it.to.as_ref()?, &it.name)));
        let rename =
            |line: String, (to, name)| line.replace(&format!("`{to}`"), &format!("`{name}`"));
        ToolError(names.fold(first.to_owned(), rename) + rest)
    }
}

fn exists(path: &Value, workbench: &Workbench) -> bool {
    workbench.workspace().root().join(path.as_str().unwrap_or_default()).exists()
}
