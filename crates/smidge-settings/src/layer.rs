//! One layer of settings as it was written: a list of entries, each with its origin.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::Deserialize;
use smidge_protocol::Problem;
use toml::de::{DeTable, DeValue, ValueDeserializer};
use toml::{Spanned, Value};

use crate::definitions::{DATABASES, Definition, MCP, TOOLS};
use crate::keys::{Key, all_keys};
use crate::listing::spelt_out;
use crate::{Environment, Flags, MCP_PREFIX, Origin, Rule, kinds};

const MAX_FILE_BYTES: u64 = 1 << 20;

pub(crate) const GRANTS: &str = "sandbox.allow";
pub(crate) const RULES: &str = "rules";
const RULE_FIELDS: [&str; 3] = ["action", "tool", "pattern"];

pub(crate) type Layer = Vec<Entry>;

#[derive(Clone)]
pub(crate) struct Entry {
    pub(crate) setting: Setting,
    pub(crate) origin: Origin,
}

#[derive(Clone)]
pub(crate) enum Setting {
    /// Replaces the value from a lower layer. The other two add to lower layers.
    Single(&'static Key, Value),
    Grant(String),
    Rule(Rule),
    /// Replaces the one of the same name from a lower layer.
    Definition(Definition),
}

impl Entry {
    pub(crate) fn is_extends(&self) -> bool {
        matches!(self.setting, Setting::Single(key, _) if key.name == "extends")
    }
}

/// `SMIDGE_MODEL`, and the flags above it.
pub(crate) fn of_invocation(environment: &Environment, flags: &Flags) -> Layer {
    const VARIABLE: &str = "SMIDGE_MODEL";
    let model = environment.get(VARIABLE).filter(|model| !model.trim().is_empty()).cloned();
    let variables = Flags { model, ..Flags::default() };
    let mut layer = Layer::new();
    for key in all_keys() {
        let flag = Origin::Flag(match key.name {
            "router" => "--no-router".into(),
            "web.enabled" => "--web".into(),
            name if name.starts_with("roles.") => "--role".into(),
            name => format!("--{}", name.replace(['_', '.'], "-")),
        });
        for (source, origin) in [(&variables, Origin::Variable(VARIABLE)), (flags, flag)] {
            let setting = (key.flag)(source).map(|value| Setting::Single(key, value));
            layer.extend(setting.map(|setting| Entry { setting, origin }));
        }
    }
    layer
}

/// The layer in the file at `path`, or `None` if there is no such file.
pub(crate) fn read(path: &Path) -> Result<Option<Layer>, Problem> {
    let text = match read_text(path) {
        Ok(text) => text,
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Err(error) => {
            return Err(Problem::usage(
                format!("cannot read {}: {error}", spelt_out(path.display())),
                "settings must be a readable UTF-8 file of at most 1 MiB",
            ));
        }
    };
    let line_ends = text.match_indices('\n').map(|(at, _)| at).collect();
    let mut reader = Reader { path, line_ends, layer: Layer::new() };
    // Only the message is used, since the parser's own rendering would quote a line with a key.
    let table = DeTable::parse(&text).map_err(|error| {
        let origin = reader.origin(error.span().unwrap_or_default().start);
        origin.problem(spelt_out(error.message()), r#"write each setting as TOML: name = "text""#)
    })?;
    reader.table("", table.get_ref())?;
    Ok(Some(reader.layer))
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    // A clone can hold a symlink to a device or a pipe, which would be read for ever.
    match fs::metadata(path)? {
        file if !file.is_file() => Err(io::Error::other("it is not a regular file")),
        file if file.len() > MAX_FILE_BYTES => Err(ErrorKind::FileTooLarge.into()),
        _ => match encoding_rs::UTF_8.decode(&fs::read(path)?) {
            (text, _, false) => Ok(text.into_owned()),
            _ => Err(io::Error::other("it is not UTF-8")),
        },
    }
}

type Item<'a> = Spanned<DeValue<'a>>;

struct Reader<'a> {
    path: &'a Path,
    line_ends: Vec<usize>,
    layer: Layer,
}

impl Reader<'_> {
    fn origin(&self, offset: usize) -> Origin {
        let line = self.line_ends.partition_point(|end| *end < offset) + 1;
        Origin::File { path: self.path.to_owned(), line }
    }

    fn table(&mut self, prefix: &str, table: &DeTable) -> Result<(), Problem> {
        let mut items: Vec<_> = table.iter().collect();
        items.sort_by_key(|(name, _)| name.span().start);
        for (name, item) in items {
            let origin = self.origin(name.span().start);
            let name = format!("{prefix}{}", name.get_ref());
            let section = format!("{name}.");
            if let Some(key) = all_keys().find(|key| key.name == name) {
                let value = value_of(item).ok_or_else(|| must_be(&origin, &name, key.expected))?;
                self.layer.push(Entry { setting: Setting::Single(key, value), origin });
            } else if let Some(main) = item.get_ref().as_table().filter(|_| name == "roles.main") {
                // The main role's keys are the top-level ones.
                self.table("", main)?;
            } else if name == GRANTS {
                self.list(item, GRANTS, r#"a list, such as ["port:5432"]"#, Self::grant)?;
            } else if name == RULES {
                self.list(item, RULES, "sections that each begin with [[rules]]", Self::rule)?;
            } else if let Some(section) = [MCP, TOOLS, DATABASES].into_iter().find(|it| *it == name)
            {
                self.definitions(section, item, &origin)?;
            } else if !names().any(|known| known.starts_with(&section)) {
                let sections = names().filter_map(|known| Some(known.rsplit_once('.')?.0));
                return Err(unknown(&origin, &name, names().chain(sections)));
            } else if let Some(table) = item.get_ref().as_table() {
                self.table(&section, table)?;
            } else {
                return Err(must_be(
                    &origin,
                    &name,
                    &format!("a section that begins with [{name}]"),
                ));
            }
        }
        Ok(())
    }

    fn list(
        &mut self,
        list: &Item,
        name: &str,
        expected: &str,
        read: fn(&Self, &Item) -> Result<Setting, Problem>,
    ) -> Result<(), Problem> {
        let wrong = || must_be(&self.origin(list.span().start), name, expected);
        for item in list.get_ref().as_array().ok_or_else(wrong)?.iter() {
            let entry =
                Entry { setting: read(self, item)?, origin: self.origin(item.span().start) };
            self.layer.push(entry);
        }
        Ok(())
    }

    fn definitions(
        &mut self,
        section: &'static str,
        item: &Item,
        origin: &Origin,
    ) -> Result<(), Problem> {
        let wrong = || must_be(origin, section, &format!("sections such as [{section}.NAME]"));
        for (name, item) in item.get_ref().as_table().ok_or_else(wrong)?.iter() {
            let (origin, name) = (self.origin(name.span().start), name.get_ref().to_string());
            let definition =
                Definition { section, name, fields: value_of(item).ok_or_else(wrong)? };
            self.layer.push(Entry { setting: Setting::Definition(definition), origin });
        }
        Ok(())
    }

    fn grant(&self, item: &Item) -> Result<Setting, Problem> {
        self.text(item, GRANTS).map(Setting::Grant)
    }

    fn rule(&self, item: &Item) -> Result<Setting, Problem> {
        let origin = self.origin(item.span().start);
        let fields = item.get_ref().as_table();
        let fields = fields.ok_or_else(|| must_be(&origin, RULES, "a list of tables"))?;
        if let Some(name) = fields.keys().find(|name| !RULE_FIELDS.contains(&&**name.get_ref())) {
            let origin = self.origin(name.span().start);
            return Err(unknown(&origin, name.get_ref(), RULE_FIELDS.into_iter()));
        }
        let action = item.get_ref().get("action");
        let origin = action.map_or(origin, |action| self.origin(action.span().start));
        let action = action.and_then(value_of).as_ref().and_then(kinds::choice);
        let action =
            action.ok_or_else(|| must_be(&origin, "action", r#""allow", "ask" or "deny""#))?;
        let text = |name| item.get_ref().get(name).map(|item| self.text(item, name)).transpose();
        let (tool, pattern) = (text("tool")?, text("pattern")?);
        // It would never match, and so forbid nothing.
        if tool.as_ref().is_some_and(|tool| tool.to_lowercase().starts_with(MCP_PREFIX))
            && pattern.as_ref().is_some_and(|pattern| pattern != "*")
        {
            return Err(origin.problem("a rule for an MCP tool takes no `pattern`", "remove it"));
        }
        Ok(Setting::Rule(Rule { action, tool, pattern }))
    }

    fn text(&self, item: &Item, name: &str) -> Result<String, Problem> {
        let text = value_of(item).as_ref().and_then(kinds::text);
        text.ok_or_else(|| must_be(&self.origin(item.span().start), name, kinds::TEXT.expected))
    }
}

fn value_of(item: &Item) -> Option<Value> {
    Value::deserialize(ValueDeserializer::from(item.clone())).ok()
}

fn names() -> impl Iterator<Item = &'static str> + Clone {
    all_keys().map(|key| key.name).chain([GRANTS, RULES, MCP, TOOLS, DATABASES])
}

/// The value is not repeated, since it may be a key in the wrong place.
pub(crate) fn must_be(origin: &Origin, name: &str, expected: &str) -> Problem {
    origin.problem(format!("`{name}` must be {expected}"), "correct the value or remove it")
}

fn unknown(
    origin: &Origin,
    name: &str,
    known: impl Iterator<Item = &'static str> + Clone,
) -> Problem {
    let name: String = spelt_out(name).chars().take(80).collect();
    let lowered = name.to_lowercase().replace('-', "_");
    let last = |name: &str| name.rsplit('.').next().unwrap_or_default().to_owned();
    let distance = |known: &&str| strsim::damerau_levenshtein(known, &lowered);
    let misspelt = known.clone().min_by_key(distance).filter(|near| distance(near) <= 2);
    let misplaced = known.clone().find(|known| last(known) == last(&lowered));
    let similar =
        known.clone().min_by_key(distance).filter(|near| distance(near) <= name.len() / 2);
    let hint = match misspelt.or(misplaced).or(similar) {
        Some(near) if misspelt.is_none() && misplaced.is_some() && !near.contains('.') => {
            format!("did you mean `{near}`? It belongs above the first [section]")
        }
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("use one of: {}", known.collect::<Vec<_>>().join(", ")),
    };
    origin.problem(format!("`{name}` is not a setting here"), hint)
}
