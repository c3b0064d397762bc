//! Laying layers over one another, and holding back what an untrusted one may not set.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use smidge_protocol::Problem;
use smidge_workspace::secrets::url_credentials;
use toml::Value;

use crate::definitions::Definitions;
use crate::fill::{Filled, fill, reads_environment};
use crate::keys::{Key, all_keys, provider_of};
use crate::kinds::Secrecy;
use crate::layer::{Entry, GRANTS, RULES, Setting, must_be};
use crate::listing::mask;
use crate::{Action, Environment, Listed, Origin, Rule, Rules, Values};

/// One entry of `sandbox.allow`, such as `port:5432`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Grant {
    pub text: String,
    pub origin: Origin,
}

#[derive(Clone, Default)]
pub(crate) struct Resolved {
    pub(crate) values: Values,
    pub(crate) grants: Vec<Grant>,
    pub(crate) rules: Rules,
    pub(crate) secrets: Vec<String>,
    pub(crate) definitions: Definitions,
    singles: HashMap<&'static str, Listed>,
    additions: Vec<Listed>,
}

impl Resolved {
    pub(crate) fn apply(&mut self, layer: &[Entry], env: &Environment) -> Result<(), Problem> {
        layer.iter().try_for_each(|entry| self.set(entry, env))
    }

    /// Applies the harmless entries and returns the others.
    pub(crate) fn apply_untrusted(&mut self, layer: &[Entry]) -> Result<Vec<Entry>, Problem> {
        let mut withheld = Vec::new();
        for entry in layer {
            if self.is_harmless(entry)? {
                self.set(entry, &Environment::new())?;
            } else {
                if let Setting::Definition(definition) = &entry.setting {
                    self.definitions.note_name(definition);
                }
                withheld.push(entry.clone());
            }
        }
        Ok(withheld)
    }

    fn is_harmless(&self, entry: &Entry) -> Result<bool, Problem> {
        Ok(match &entry.setting {
            Setting::Single(_, Value::String(text)) if reads_environment(text) => false,
            Setting::Single(key, value) => (key.is_harmless)(&self.values, value)
                .ok_or_else(|| must_be(&entry.origin, key.name, key.expected))?,
            Setting::Grant(_) | Setting::Definition(_) => false,
            Setting::Rule(Rule { action, tool, pattern }) => {
                *action != Action::Allow
                    && !tool.iter().chain(pattern).any(|text| reads_environment(text))
            }
        })
    }

    pub(crate) fn set(&mut self, entry: &Entry, env: &Environment) -> Result<(), Problem> {
        let origin = entry.origin.clone();
        match &entry.setting {
            Setting::Single(key, value) => self.set_single(key, value, origin, env)?,
            Setting::Definition(definition) => {
                self.secrets.extend(self.definitions.add(definition, &origin, env));
            }
            Setting::Grant(text) => {
                let Filled { text, shown, .. } = self.fill(text, &origin, env)?;
                self.grants.push(Grant { text, origin: origin.clone() });
                self.additions.push(Listed { key: GRANTS, value: Some(shown.into()), origin });
            }
            Setting::Rule(rule) => {
                let (mut real, mut shown) = (rule.clone(), rule.clone());
                let fields =
                    [(&mut real.tool, &mut shown.tool), (&mut real.pattern, &mut shown.pattern)];
                for (real, shown) in fields {
                    if let Some(text) = real {
                        let filled = self.fill(text, &origin, env)?;
                        (*real, *shown) = (Some(filled.text), Some(filled.shown));
                    }
                }
                self.rules.0.push(real);
                let value = Value::try_from(shown).ok();
                self.additions.push(Listed { key: RULES, value, origin });
            }
        }
        Ok(())
    }

    fn set_single(
        &mut self,
        key: &'static Key,
        written: &Value,
        origin: Origin,
        env: &Environment,
    ) -> Result<(), Problem> {
        let (mut value, mut shown) = (written.clone(), written.clone());
        if let Some(text) = written.as_str() {
            let filled = self.fill(text, &origin, env)?;
            if key.secrecy == Secrecy::Whole {
                self.secrets.push(filled.text.trim().to_owned());
            }
            (value, shown) = (filled.text.into(), mask(&filled.shown, key.secrecy).into());
        }
        self.forget_what_belonged_to(key, &value, &origin);
        (key.set)(&mut self.values, &value)
            .ok_or_else(|| must_be(&origin, key.name, key.expected))?;
        let path = match key.name {
            "extends" => self.values.extends.as_mut(),
            "roles.vision.projector" => self.values.projector.as_mut(),
            _ => None,
        };
        if let Some(path) = path {
            *path = anchor(path, &origin, env);
        }
        if key.name == "skill_folders" {
            let folders = self.values.extra_skill_folders.iter_mut().flatten();
            folders.for_each(|folder| *folder = anchor(folder, &origin, env));
        }
        self.singles.insert(key.name, Listed { key: key.name, value: Some(shown), origin });
        Ok(())
    }

    /// An address belongs to the provider that it was set for, a key to both, and a projector
    /// to its model. When a higher layer names another, they must not go along to it.
    fn forget_what_belonged_to(&mut self, key: &Key, new: &Value, origin: &Origin) {
        let Some(old) = (key.get)(&self.values) else { return };
        let provider = |model: &Value| model.as_str().and_then(provider_of);
        let (section, dependents) =
            match (key.name.strip_suffix("model"), key.name.strip_suffix("base_url")) {
                (Some(section), _) if provider(&old) != provider(new) => {
                    (section, &["base_url", "api_key", "projector"][..])
                }
                (Some(section), _) if old != *new => (section, &["projector"][..]),
                (_, Some(section)) if old != *new => (section, &["api_key"][..]),
                _ => return,
            };
        for dependent in all_keys().filter(|other| {
            other.name.strip_prefix(section).is_some_and(|name| dependents.contains(&name))
        }) {
            if self
                .singles
                .get(dependent.name)
                .is_some_and(|listed| !listed.origin.is_beside(origin))
            {
                self.singles.remove(dependent.name);
                (dependent.reset)(&mut self.values);
            }
        }
    }

    fn fill(&mut self, text: &str, origin: &Origin, env: &Environment) -> Result<Filled, Problem> {
        let mut filled = fill(text, env, origin)?;
        let credentials = url_credentials(&filled.text).into_iter();
        self.secrets.extend(credentials.map(|at| filled.text[at].to_owned()));
        self.secrets.append(&mut filled.secrets);
        filled.shown = mask(&filled.shown, Secrecy::Url);
        Ok(filled)
    }

    pub(crate) fn listed(&self) -> Vec<Listed> {
        let is_shown =
            |key: &&Key| !key.name.starts_with("roles.") || self.singles.contains_key(key.name);
        let singles = all_keys().filter(is_shown).map(|key| match self.singles.get(key.name) {
            Some(listed) => listed.clone(),
            None => {
                Listed { key: key.name, value: (key.get)(&self.values), origin: Origin::Default }
            }
        });
        let added = self.additions.iter().chain(self.definitions.listed.values());
        singles.chain(added.cloned()).collect()
    }
}

/// Makes a path in a settings file absolute: from the home folder after `~`, or from that file.
fn anchor(path: &Path, origin: &Origin, env: &Environment) -> PathBuf {
    let path = match (path.strip_prefix("~"), env.get("HOME"), origin) {
        (Ok(rest), Some(home), _) => Path::new(home).join(rest),
        (_, _, Origin::File { path: file, .. }) => file.with_file_name("").join(path),
        _ => path.to_owned(),
    };
    path.canonicalize().unwrap_or(path)
}

/// An entry as its author wrote it, secrets and all.
pub(crate) fn as_written(entry: &Entry) -> Listed {
    let (key, value) = match &entry.setting {
        Setting::Single(key, value) => (key.name, Some(value.clone())),
        Setting::Grant(text) => (GRANTS, Some(text.as_str().into())),
        Setting::Rule(rule) => (RULES, Value::try_from(rule).ok()),
        Setting::Definition(it) => (it.section, Some(it.shown(it.fields.clone()))),
    };
    Listed { key, value, origin: entry.origin.clone() }
}

/// An entry for the user to judge. No mask may hide a part of a command, or a variable it reads.
pub(crate) fn for_review(entry: &Entry) -> Listed {
    let mut listed = as_written(entry);
    if let Setting::Single(key, Value::String(text)) = &entry.setting
        && !reads_environment(text)
    {
        listed.value = Some(mask(text, key.secrecy).into());
    }
    if let Setting::Definition(definition) = &entry.setting {
        listed.value = Some(definition.for_review());
    }
    listed
}
