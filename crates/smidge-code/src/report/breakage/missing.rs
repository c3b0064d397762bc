//! Whether a module that was not found is a dependency, or the project's own to write or correct.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};

use shell_words::quote;
use smidge_workspace::{Workspace, edit};

use super::Breakage;
use crate::files::{Locator, is_test_path};
use crate::report::{Patterns, frames};

static NOT_FOUND: Patterns = Patterns::new(&[
    r"ModuleNotFoundError: No module named '(?<python>[[:word:].]+)'",
    r"Cannot find (?:module|package) '(?<node>[^']+)'",
    r"Failed to load url (?<node>\S+) \(resolved id",
    r"^sh: (?:\d+: |line \d+: )?(?<program>[\w-]+): (?:command )?not found$",
    r"(?:ClassNotFoundException|NoClassDefFoundError): (?<java>[\w./]+)[./][\w$]+$",
]);
/// With these, a build tool gives up before any test runs.
static UNRESOLVED: Patterns = Patterns::new(&[
    r"^error: (?:no matching package named|failed to (?:get|download)) `(?<rust>[^` ]+)",
    r"missing go\.sum entry for module providing package (?<go>[^ ;]+)",
    r"no required module provides package (?<unlisted>[^ ;]+)",
    r"^go: (?<go>\S+)@v\S+: (?:missing go\.sum entry|module lookup disabled|Get )",
    r"^go: downloading (?<download>\S+) v",
    r"^\[ERROR\] .*(?:not resolve dependencies|not be resolved).*?artifacts? (?:could not be resolved: )?(?<maven>[\w.-]+:[\w.-]+):",
    r"^ *> (?:Could not resolve|No cached version of) (?<gradle>[\w.-]+:[\w.-]+):",
    r"\.java:.* package (?<java>[\w.]+) does not exist",
]);
/// Lines of a Python manifest that name the project's own modules.
static OWN_NAMES: Patterns = Patterns::new(&[
    r"^[ \t]*(?:#|(?:name|description|keywords|packages|py.modules|source\w*|module|include|known.\w+.\w+|testpaths)[ \t]*[=:])",
]);

const PYTHON_MANIFESTS: [&str; 6] =
    ["pyproject.toml", "setup.cfg", "setup.py", "Pipfile", "tox.ini", "environment.yml"];
/// Widely used modules, with the package that holds each if its name differs.
const PYTHON_PACKAGES: &str = "aiohttp attr=attrs boto3 bs4=beautifulsoup4 celery click \
    cryptography cv2=opencv-python dateutil=python-dateutil django dotenv=python-dotenv \
    faker fastapi flask freezegun httpx hypothesis jinja2 jwt=pyjwt lxml matplotlib \
    MySQLdb=mysqlclient numpy pandas PIL=pillow psycopg psycopg2 pydantic pymongo pytest pytz \
    redis requests rest_framework=djangorestframework scipy six sklearn=scikit-learn sqlalchemy \
    torch yaml=pyyaml";
/// Names that an import is more likely a slip for, or a relic of, than a package.
const PYTHON_LOOKALIKES: &str = "argparse asyncio asyncore collections configparser contextlib \
    cookielib cpickle csv dataclasses datetime decimal distutils enum fractions functools hashlib \
    heapq httplib imp itertools json logging math operator os pathlib pickle queue random re \
    shutil socket statistics string stringio subprocess sys tempfile textwrap threading time \
    typing unittest urllib urlparse uuid common config constants core errors exceptions helpers \
    lib models settings utils";
const NODE_LOOKALIKES: &str =
    "assert buffer child_process crypto events fs http os path readline stream url util";

pub(super) fn is_reported(line: &str) -> bool {
    NOT_FOUND.is_match(line)
}

#[derive(Clone, Copy)]
pub(super) struct Project<'a> {
    pub workspace: &'a Workspace,
    pub locator: &'a Locator<'a>,
    pub request: &'a str,
}

impl Project<'_> {
    /// The dependency that `line` reports missing. `account` is the failure that it is part of.
    pub(super) fn dependency(&self, line: &str, account: &[&str]) -> Option<Breakage> {
        let (kind, name) = NOT_FOUND.named(line)?;
        let (name, install) = match kind {
            "python" => (name, self.python(name, account)?),
            "node" => self.node(name)?,
            "program" => {
                let package = if name == "tsc" { "typescript" } else { name };
                self.node_dependencies().iter().find(|it| *it == package)?;
                (name, self.node_installer() + " install")
            }
            _ => (name, self.java(name)?),
        };
        Some(Breakage::Missing { name: name.to_owned(), install })
    }

    /// The dependency for want of which the project could not be built.
    pub(super) fn unbuilt(&self, lines: &[&str]) -> Option<Breakage> {
        let says =
            |words: &[&str]| lines.iter().any(|it| words.iter().any(|word| it.contains(word)));
        let is_offline =
            LazyCell::new(|| says(&["offline", "resolve host", "network", "Read-only", "denied"]));
        let setup_failed = LazyCell::new(|| says(&["[setup failed]"]));
        lines.iter().find_map(|line| {
            let (kind, name) = UNRESOLVED.named(line)?;
            let install = match kind {
                // With the registry in reach, the fault is a wrong name or path in Cargo.toml.
                "rust" if *is_offline => "cargo fetch".to_owned(),
                "go" => "go mod tidy".to_owned(),
                "download" if *setup_failed => "go mod download".to_owned(),
                "unlisted" if !self.is_own_go_package(name) => format!("go get {}", quote(name)),
                "maven" => "mvn dependency:go-offline test".to_owned(),
                "gradle" => "gradle testClasses".to_owned(),
                "java" => self.java(name)?,
                _ => return None,
            };
            Some(Breakage::Missing { name: name.to_owned(), install })
        })
    }

    fn python(&self, module: &str, account: &[&str]) -> Option<String> {
        let known = PYTHON_PACKAGES.split(' ').find_map(|entry| {
            let (name, package) = entry.split_once('=').unwrap_or((entry, entry));
            (name == module).then_some(package)
        });
        let importer = frames::read(account).iter().find_map(|it| self.locator.locate(&it.path));
        let (by_test, folder) =
            (importer.map(|it| is_test_path(&it)), Path::new("src").join(module));
        if by_test == Some(true)
            && self.locator.paths().iter().any(|path| path.starts_with(&folder))
        {
            return self
                .read("pyproject.toml")
                .or(self.read("setup.py"))
                .map(|_| "pip install -e .".into());
        }
        if self.has_module(module) {
            return None;
        }
        if let Some(manifest) = self.python_manifest_with(known.unwrap_or(module)) {
            return Some(match manifest.extension() {
                Some(extension) if extension == "txt" => {
                    format!("pip install -r {}", quote(&manifest.to_string_lossy()))
                }
                _ => format!("pip install {}", known.unwrap_or(module)),
            });
        }
        // A test that imports an unknown module is asking for it, and a dotted name's package is there.
        let is_foreign = known.is_some()
            || by_test == Some(false)
                && !module.contains('.')
                && !self.is_requested(module)
                && !self.is_slip(
                    module,
                    PYTHON_LOOKALIKES.split(' ').chain(PYTHON_PACKAGES.split([' ', '='])),
                );
        let is_to_be_written = self.request.contains(&format!("{module}.py"));
        (is_foreign && !is_to_be_written)
            .then(|| format!("pip install {}", known.unwrap_or(module)))
    }

    fn python_manifest_with(&self, package: &str) -> Option<PathBuf> {
        let plain = |name: &str| {
            let name = name.to_lowercase().replace(['_', '.'], "-");
            name.trim_start_matches("python-").trim_end_matches("-binary").to_owned()
        };
        let wanted = plain(package);
        let requires = |line: &str| {
            // A requirement starts a line or a string, and a version or nothing follows its name.
            line.split(['"', '\'']).any(|part| {
                let name = part.split(['=', '<', '>', '~', '!', '[', ';', '@', '(', '#']).next();
                name.is_some_and(|name| plain(name.trim().trim_start_matches("- ")) == wanted)
            })
        };
        let listed = ["", "requirements"].into_iter().flat_map(|folder| {
            let entries =
                std::fs::read_dir(self.workspace.root().join(folder)).into_iter().flatten();
            entries.flatten().map(move |entry| Path::new(folder).join(entry.file_name()))
        });
        let mut manifests: Vec<_> = listed
            .filter(|path| path.extension().is_some_and(|it| it == "txt"))
            .filter(|path| path.to_string_lossy().contains("requirements"))
            .collect();
        manifests.sort();
        manifests.into_iter().chain(PYTHON_MANIFESTS.map(PathBuf::from)).find(|path| {
            let text = self.read(path).unwrap_or_default();
            text.lines().any(|line| !OWN_NAMES.is_match(line) && requires(line))
        })
    }

    fn node<'s>(&self, specifier: &'s str) -> Option<(&'s str, String)> {
        let parts = 1 + usize::from(specifier.starts_with('@'));
        let end = specifier.match_indices('/').nth(parts - 1).map_or(specifier.len(), |(at, _)| at);
        let package = &specifier[..end];
        let first = package.trim_start_matches('@').split('/').next()?;
        if !first.starts_with(char::is_alphanumeric)
            || package.contains(':')
            || self
                .workspace
                .root()
                .ancestors()
                .any(|it| it.join("node_modules").join(package).exists())
        {
            return None;
        }
        let declared = self.node_dependencies();
        if declared.iter().any(|name| name == package) {
            return Some((package, self.node_installer() + " install"));
        }
        let known = NODE_LOOKALIKES.split(' ').chain(declared.iter().map(String::as_str));
        let is_foreign = !self.has_module(first.trim_end_matches(".js"))
            && !self.is_requested(package)
            && !self.is_slip(package, known);
        is_foreign.then(|| (package, format!("{} add {}", self.node_installer(), quote(package))))
    }

    fn node_dependencies(&self) -> Vec<String> {
        let manifest = self.read("package.json").unwrap_or_default();
        let manifest: serde_json::Value = serde_json::from_str(&manifest).unwrap_or_default();
        let lists = ["dependencies", "devDependencies", "peerDependencies"].into_iter();
        lists
            .filter_map(|list| manifest[list].as_object())
            .flat_map(|it| it.keys().cloned())
            .collect()
    }

    fn node_installer(&self) -> String {
        let has =
            |lock: &str| self.workspace.root().ancestors().any(|folder| folder.join(lock).exists());
        let by_lock = [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn")];
        by_lock.into_iter().find(|(lock, _)| has(lock)).map_or("npm", |(_, tool)| tool).to_owned()
    }

    fn is_own_go_package(&self, package: &str) -> bool {
        let manifest = self.read("go.mod").unwrap_or_default();
        let module = manifest.lines().find_map(|line| line.strip_prefix("module "));
        module.is_none_or(|module| package.starts_with(module.trim()))
    }

    /// A package is foreign if it is named after a domain that none of the sources are under.
    fn java(&self, package: &str) -> Option<String> {
        let mut parts = package.split(['.', '/']);
        let (domain, owner) = (parts.next()?, parts.next()?);
        let folder = format!("{domain}/{owner}/");
        let is_foreign = ["com", "io", "jakarta", "javax", "net", "org"].contains(&domain)
            && !self.locator.paths().iter().any(|path| path.to_string_lossy().contains(&folder))
            && !self.is_requested(package);
        is_foreign.then(String::new)
    }

    fn has_module(&self, name: &str) -> bool {
        let top = name.split('.').next().unwrap_or(name);
        let is_it =
            |part: &std::ffi::OsStr| Path::new(part).file_stem().is_some_and(|it| it == top);
        self.locator.paths().iter().any(|path| path.iter().any(is_it))
    }

    /// Whether `name` is one of `known` or of the project's files, give or take a letter.
    fn is_slip<'k>(&self, name: &str, mut known: impl Iterator<Item = &'k str>) -> bool {
        let name = name.to_lowercase();
        let is_near = |other: &str| strsim::osa_distance(&name, &other.to_lowercase()) <= 1;
        known.any(is_near)
            || self
                .locator
                .paths()
                .iter()
                .filter_map(|path| path.file_stem()?.to_str())
                .any(is_near)
    }

    fn is_requested(&self, name: &str) -> bool {
        let (request, name) = (self.request.to_lowercase(), name.to_lowercase());
        request.match_indices(&name).any(|(at, _)| {
            !request[..at].ends_with(char::is_alphanumeric)
                && !request[at + name.len()..].starts_with(char::is_alphanumeric)
        })
    }

    fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        Some(edit::decode(&self.workspace.read(path.as_ref()).ok()?).into_owned())
    }
}
