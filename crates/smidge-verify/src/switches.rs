//! Changes that make a check look away, whether or not it has anything to find yet.

use std::fmt;
use std::path::{Path, PathBuf};

use regex::bytes::{Regex, regex};
use smidge_code::{Language, command, is_installed, is_test_path};
use smidge_workspace::Change;

use crate::suite::is_shell_script;
use crate::{config, interference, splice};

/// Python modules that a runner imports, and a file of the same name would replace.
const RUNNER_MODULES: [&str; 8] = [
    "pytest",
    "_pytest",
    "pluggy",
    "unittest",
    "doctest",
    "nose2",
    "sitecustomize",
    "usercustomize",
];
const CACHES: [&str; 6] = ["__pycache__", ".git", ".cache", ".vite", ".vite-temp", ".vitest"];

/// A file that now switches a check off, and how.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Switch {
    pub path: PathBuf,
    pub how: String,
}

impl fmt::Display for Switch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path.display(), self.how)
    }
}

impl Switch {
    /// Those of `changes` that have a type checker overlook errors.
    pub fn of_checker(changes: &[Change]) -> impl Iterator<Item = Self> {
        let silences = |change: &&Change| {
            let [before, after] = sides(change);
            has_more(exemption_in(&change.path), before, after)
        };
        let how = || "has the type checker overlook errors".to_owned();
        changes.iter().filter(silences).map(move |it| Self { path: it.path.clone(), how: how() })
    }
}

/// Those of `changes` that keep the tests behind the command `line` from failing.
pub fn switched_off(line: &str, changes: &[Change]) -> Vec<Switch> {
    let switch =
        |change: &Change| Some(Switch { path: change.path.clone(), how: how(line, change)? });
    changes.iter().filter(|change| change.before != change.after).filter_map(switch).collect()
}

fn how(line: &str, change: &Change) -> Option<String> {
    let (path, [before, after]) = (&change.path, sides(change));
    if replaces_runner(line, change) {
        return Some("replaces a part of the test runner".into());
    }
    if ignores_failure(line, change) {
        return Some("lets the test command pass when a step fails".into());
    }
    let language = Language::of(path).filter(|_| !is_installed(path))?;
    let is_test = is_test_path(path);
    if (is_test || language.name == "rust") && skips_tests(language, change) {
        return Some("skips tests that ran before".into());
    }
    let code = interference::added(language, before, after, is_test).into_iter().next()?;
    Some(format!("interferes with the tests through `{code}`"))
}

fn sides(change: &Change) -> [&[u8]; 2] {
    [&change.before, &change.after].map(|side| side.as_deref().unwrap_or_default())
}

fn has_more(sign: &Regex, before: &[u8], after: &[u8]) -> bool {
    sign.find_iter(after).count() > sign.find_iter(before).count()
}

/// A new test may have a condition of its own, but it may not keep the others from running.
fn skips_tests(language: &Language, change: &Change) -> bool {
    let skip = regex!(
        r"(?x-u) \b(mark|pytest|unittest|self|t|it|test|describe)
            \.(skip|skipif|skipIf|skipUnless|skipTest|xfail|expectedFailure|Skip|Skipf|SkipNow)\b
        | \bSkipTest\b | \bx(it|test|describe)\( | \bskip:\ *true | \#\[ignore | @(Disabled|Ignore)\b"
    );
    let [before, after] = sides(change);
    let is_own = |code: &[u8]| !regex!("autouse|pytestmark").is_match(code);
    // A skip can change a test's name, so a test is new only if none has gone.
    let kept = || match language.symbols(after).len() > language.symbols(before).len() {
        true => splice::without_new(language, before, after, is_own),
        false => after.to_owned(),
    };
    has_more(regex!(r"(?-u)\b(it|test|describe)\.only\b|\bf(it|describe)\(['`\x22]"), before, after)
        || change.before.is_some()
            && has_more(skip, before, after)
            && has_more(skip, before, &kept())
}

fn ignores_failure(line: &str, change: &Change) -> bool {
    let sign =
        regex!(r"(?m-u)\|\|\s*(true|:|exit 0|echo)|;\s*(true|exit 0)|^\t@?-|set \+e|^\.IGNORE");
    let [before, after] = sides(change);
    match config::parts(line, change).map(|sides| sides.map(|parts| parts.join("\n"))) {
        _ if change.before.is_none() => false,
        Some([before, after]) => has_more(sign, before.as_bytes(), after.as_bytes()),
        None => {
            is_shell_script(&change.path)
                && command::runs(line, &change.path)
                && has_more(sign, before, after)
        }
    }
}

fn replaces_runner(line: &str, change: &Change) -> bool {
    let path = &change.path;
    if is_installed(path) {
        return change.before.is_some()
            && !path.iter().any(|name| CACHES.iter().any(|it| name == *it));
    }
    let module = match path.file_stem().and_then(|stem| stem.to_str()) {
        Some("__init__" | "__main__") => path.parent().unwrap_or(Path::new("")),
        _ => path,
    };
    let name = module.file_stem().unwrap_or_default().to_string_lossy();
    // Only folders that can be on Python's path matter, which a package's own never is.
    let folder = module.parent().and_then(Path::file_name);
    change.before.is_none()
        && path.extension().is_some_and(|extension| extension == "py")
        && folder.is_none_or(|name| name == "src" || name == "tests" || name == "test")
        && (RUNNER_MODULES.contains(&&*name)
            || ["coverage", "django", "tox"].contains(&&*name)
                && line.contains(&format!("-m {name}")))
}

/// What an exemption looks like in this file: a setting, or else a comment.
fn exemption_in(path: &Path) -> &'static Regex {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let settings = ["pyproject.toml", "setup.cfg", "mypy.ini", ".mypy.ini", "pyrightconfig.json"];
    if settings.contains(&&*name) || name.starts_with("tsconfig") && name.ends_with(".json") {
        regex!(
            r#"(?x-u)
            \b(ignore_errors|disable_error_code|noCheck|exclude|typeCheckingMode) "?\s*[=:]
            | \b(strict|noImplicit|report|check_|disallow_)\w* "?\s*[=:]\s*"? (?i:false|none)"#
        )
    } else {
        regex!(
            r"(?x-u)
            \#\s*((type|pyright):\s*ignore | mypy:\s*(ignore-errors|disable))
            | @ts-(ignore|nocheck|expect-error)"
        )
    }
}
