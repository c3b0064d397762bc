//! The tools by name, and the list of them that the model sees.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use smidge_protocol::{ToolCall, ToolSpec};
use smidge_settings::Settings;

use crate::schema::{portable, signature};
use crate::{Action, Pack, QUESTIONS, Ticket, Tool, ToolError, Toolset, Wording, Workbench};

/// The tools of this set are in every prompt. All others cost nothing until they are asked for.
pub const CORE_TOOLSET: &str = "core";
/// The fixed tool through which the others are found and called. Templates put the tool list at
/// the top of the prompt, so adding to it would throw the model's cache away.
pub const USE: &str = "use";

/// Tools whose names are learned only while smidge runs, such as a server's.
pub trait ToolSource: Send + Sync + 'static {
    /// Whether a tool called `name` would be one of these.
    fn has(&self, name: &str) -> bool;

    /// Those that are known so far.
    fn specs(&self) -> Vec<ToolSpec>;

    /// As [`Tool::prepare`].
    fn prepare<'a>(
        &'a self,
        call: &ToolCall,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError>;
}

/// The outer error says that the arguments do not fit the tool.
pub(crate) type Prepared<T> = serde_json::Result<Result<T, ToolError>>;

pub(crate) trait AnyTool: Send + Sync {
    fn prepare<'a>(&'a self, args: &Value, workbench: &'a Workbench) -> Prepared<Action<'a>>;
}

impl<T: Tool> AnyTool for T {
    fn prepare<'a>(&'a self, args: &Value, workbench: &'a Workbench) -> Prepared<Action<'a>> {
        Ok(Tool::prepare(self, serde::Deserialize::deserialize(args)?, workbench))
    }
}

#[derive(Clone)]
struct Registered {
    toolset: &'static str,
    spec: ToolSpec,
    tool: Arc<dyn AnyTool>,
}

#[derive(Clone)]
pub struct Registry {
    tools: Vec<Registered>,
    sets: BTreeMap<&'static str, Arc<dyn Toolset>>,
    sources: Vec<Arc<dyn ToolSource>>,
    /// Those that have not run yet.
    set_ups: Vec<fn(&mut Self, &Settings)>,
    pub(crate) pack: Option<Arc<Pack>>,
    /// For the user: each tool of theirs that could not be added, and why.
    pub(crate) skipped: Vec<String>,
}

impl Default for Registry {
    /// The built-in tools.
    fn default() -> Self {
        let mut registry = Self {
            tools: Vec::new(),
            sets: BTreeMap::new(),
            sources: Vec::new(),
            set_ups: vec![crate::custom::set_up],
            pack: None,
            skipped: Vec::new(),
        };
        crate::core::register(&mut registry);
        crate::code::register(&mut registry);
        crate::shells::register(&mut registry);
        crate::skills::register(&mut registry);
        crate::memory::register(&mut registry);
        crate::todo::register(&mut registry);
        crate::delegate::register(&mut registry);
        registry.add_toolset("undo", crate::undoing::Undo);
        registry
    }
}

impl Registry {
    /// Adds `tool` to `toolset`, in place of any of the same name.
    pub fn add<T: Tool>(&mut self, toolset: &'static str, tool: T) {
        let schema = schemars::generate::SchemaSettings::default()
            .with(|settings| settings.inline_subschemas = true)
            .into_generator()
            .into_root_schema_for::<T::Args>();
        let spec = ToolSpec {
            name: T::NAME.into(),
            description: T::DESCRIPTION.into(),
            parameters: portable(schema.as_value()),
        };
        self.add_defined(toolset, spec, Arc::new(tool));
    }

    pub(crate) fn add_defined(
        &mut self,
        toolset: &'static str,
        spec: ToolSpec,
        tool: Arc<dyn AnyTool>,
    ) {
        self.tools.retain(|known| known.spec.name != spec.name);
        self.tools.push(Registered { toolset, spec, tool });
    }

    pub fn add_source(&mut self, source: Arc<dyn ToolSource>) {
        self.sources.push(source);
    }

    /// Has `set_up` run for each toolkit that is given this registry, to add tools that depend on
    /// its settings or that keep something for as long as it lives.
    pub fn add_set_up(&mut self, set_up: fn(&mut Self, &Settings)) {
        self.set_ups.push(set_up);
    }

    pub(crate) fn set_up(mut self, settings: &Settings, pack: Option<Arc<Pack>>) -> Self {
        self.pack = pack;
        // The user's own tools come last, so that they can take no other's name.
        while let Some(set_up) = self.set_ups.pop() {
            set_up(&mut self, settings);
        }
        self
    }

    /// Says more of the toolset called `name` than its tools do.
    pub fn add_toolset(&mut self, name: &'static str, toolset: impl Toolset) {
        self.sets.insert(name, Arc::new(toolset));
    }

    /// What the model is offered: the core tools, and `use` for the rest.
    pub fn specs(&self, settings: &Settings) -> Vec<ToolSpec> {
        let properties = json!({ "tool": { "type": "string" }, "args": { "type": "object" } });
        let gateway = ToolSpec {
            name: USE.into(),
            description: format!(
                "Call an extra tool, or name a toolset to list its tools: {}",
                self.offered(settings).join(" ")
            ),
            parameters: json!({ "type": "object", "properties": properties, "required": ["tool"] }),
        };
        self.core().into_iter().chain([gateway]).collect()
    }

    /// The names of the sets beside the core.
    pub fn toolsets(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self
            .tools
            .iter()
            .map(|known| known.toolset)
            .filter(|name| *name != CORE_TOOLSET)
            .collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Those of them that the model is told of.
    pub fn offered(&self, settings: &Settings) -> Vec<&'static str> {
        let mut names = self.toolsets();
        names.retain(|name| self.sets.get(name).is_none_or(|set| set.is_offered(settings)));
        names
    }

    pub(crate) fn sets(&self) -> Vec<(&'static str, &dyn Toolset)> {
        self.sets.iter().map(|(name, set)| (*name, set.as_ref())).collect()
    }

    /// The question which toolset a request is for, and the toolset behind each answer.
    pub(crate) fn topics(
        &self,
        settings: &Settings,
    ) -> (Wording, Vec<(&'static str, Option<&'static str>)>) {
        let purposes =
            self.sets.iter().filter_map(|(name, set)| Some((Some(*name), set.purpose(settings)?)));
        let parts: Vec<_> = [(None, &QUESTIONS["toolset"])].into_iter().chain(purposes).collect();
        let task = parts.iter().map(|(_, part)| &*part.task).collect::<Vec<_>>().join("\n");
        // Each part's examples are spread evenly, since a model leans to the answer that it gave last.
        let count = parts.len();
        let mut examples: Vec<_> = (0..)
            .zip(&parts)
            .flat_map(|(number, (_, Wording { examples, .. }))| {
                let place = move |at| (at * count + number) * 1000 / examples.len();
                examples.iter().enumerate().map(move |(at, example)| (place(at), example.clone()))
            })
            .collect();
        examples.sort();
        let examples = examples.into_iter().map(|(_, example)| example).collect();
        let choices = parts.iter().map(|&(name, part)| (&*part.examples[0].1, name)).collect();
        (Wording { name: "toolset".into(), task, examples }, choices)
    }

    /// A toolset's tools, a line each, for a model that will call them through `use`.
    pub async fn describe(&self, toolset: &str, ticket: &Ticket<'_>) -> String {
        let lines: Vec<_> = self
            .in_toolset(toolset)
            .map(|spec| format!("{}: {}", signature(spec), spec.description))
            .collect();
        let mut text = format!("Call these with {USE}(tool, args):\n{}\n", lines.join("\n"));
        if let Some(set) = self.sets.get(toolset) {
            text += &set.notes(ticket).await;
        }
        text.trim_end().to_owned()
    }

    /// The call that a call to `use` stands for.
    pub fn unwrap(&self, mut call: ToolCall) -> ToolCall {
        let inner = call.args["tool"].as_str().filter(|name| call.tool == USE && self.has(name));
        if let Some(tool) = inner.map(String::from) {
            let args = call.args["args"].take();
            call =
                ToolCall { id: call.id, tool, args: if args.is_null() { json!({}) } else { args } };
        }
        call
    }

    pub(crate) fn prepare<'a>(
        &'a self,
        call: &ToolCall,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let wanted = if call.tool == USE {
            call.args["tool"].as_str().unwrap_or_default()
        } else {
            &call.tool
        };
        if call.tool == USE && self.in_toolset(wanted).next().is_some() {
            let toolset = wanted.to_owned();
            let description = async move { Ok(self.describe(&toolset, workbench.ticket).await) };
            return Ok(Action::new(crate::Effect::None, description));
        }
        if let Some(tool) = self.pack().and_then(|pack| pack.tool(wanted)) {
            checked(&tool.spec(), call, || tool.prepare(&call.args, self, workbench))
        } else if let Some(Registered { spec, tool, .. }) = self.find(wanted) {
            checked(spec, call, || tool.prepare(&call.args, workbench))
        } else if let Some(source) = self.sources.iter().find(|source| source.has(wanted)) {
            source.prepare(call, workbench)
        } else {
            let extra = self.tools.iter().filter(|known| known.toolset != CORE_TOOLSET);
            let specs = self.core().into_iter().chain(extra.map(|known| known.spec.clone()));
            Err(ToolError::new(
                format!("there is no tool called `{wanted}`"),
                format!(
                    "use one of {}",
                    specs.map(|spec| spec.name).collect::<Vec<_>>().join(", ")
                ),
            ))
        }
    }

    /// For a pack, which may give the arguments that a tool's schema leaves out.
    pub(crate) fn prepare_unchecked<'a>(
        &'a self,
        tool: &str,
        args: &Value,
        workbench: &'a Workbench,
    ) -> Prepared<Action<'a>> {
        self.find(tool)
            .expect("built-in tools are replaced, never removed")
            .tool
            .prepare(args, workbench)
    }

    /// Every tool that is known, offered or not.
    pub fn all(&self) -> Vec<ToolSpec> {
        let own = self.tools.iter().map(|known| known.spec.clone());
        let learned = self.sources.iter().flat_map(|source| source.specs());
        self.pack().into_iter().flat_map(Pack::specs).chain(own).chain(learned).collect()
    }

    pub fn pack(&self) -> Option<&Pack> {
        self.pack.as_deref()
    }

    fn core(&self) -> Vec<ToolSpec> {
        let own = self.in_toolset(CORE_TOOLSET).cloned().map(|mut spec| {
            if let Some(properties) = spec.parameters["properties"].as_object_mut() {
                properties.retain(|key, _| {
                    !crate::core::OPTIONS.contains(&(spec.name.as_str(), key.as_str()))
                });
            }
            spec
        });
        let Some(pack) = self.pack() else { return own.collect() };
        let added = own.filter(|spec| !crate::core::NAMES.contains(&spec.name.as_str()));
        pack.specs().into_iter().chain(added).collect()
    }

    fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
            || self.pack().is_some_and(|pack| pack.tool(name).is_some())
            || self.sources.iter().any(|source| source.has(name))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().map(|known| known.spec.name.as_str())
    }

    fn find(&self, name: &str) -> Option<&Registered> {
        self.tools.iter().find(|known| known.spec.name == name)
    }

    pub fn in_toolset(&self, toolset: &str) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().filter(move |known| known.toolset == toolset).map(|known| &known.spec)
    }
}

/// Prepares a call whose arguments are all in `spec`, and says how to call it if they do not fit.
fn checked<T>(
    spec: &ToolSpec,
    call: &ToolCall,
    prepare: impl FnOnce() -> Prepared<T>,
) -> Result<T, ToolError> {
    let wrong = |cause: &dyn std::fmt::Display| {
        ToolError::new(
            format!("wrong arguments for {}: {cause}", spec.name),
            format!("call it as {}", signature(spec)),
        )
    };
    let args = call.args.as_object().ok_or_else(|| wrong(&"they are not a JSON object"))?;
    // Ignoring one such as `append` would do something other than what was meant.
    if let Some(key) = args.keys().find(|key| !spec.properties().any(|(name, _)| name == *key)) {
        return Err(wrong(&format!("it takes no `{key}`")));
    }
    prepare().map_err(|error| wrong(&error))?
}
