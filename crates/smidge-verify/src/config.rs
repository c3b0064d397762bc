//! The parts of a project's files that decide which tests run, and how.

use std::collections::BTreeSet;

use bstr::ByteSlice;
use regex::regex;
use serde_json::Value;
use smidge_workspace::Change;

use smidge_code::{command, is_installed};

/// Whether `change` alters which tests run, or how.
pub(crate) fn is_changed(test_command: &str, change: &Change) -> bool {
    let Some([before, after]) = parts(test_command, change) else { return false };
    let name = change.path.file_name().unwrap_or_default().to_string_lossy();
    // A new package or Makefile brings its own tests, and touches none that exist.
    let is_new_project =
        change.before.is_none() && ["package.json", "Cargo.toml", "Makefile"].contains(&&*name);
    let only_grew = ["Cargo.toml", "CMakeLists.txt"].contains(&&*name)
        && before.iter().all(|item| after.contains(item))
        && after.iter().all(|item| {
            before.contains(item) || !item.contains("false") && !item.contains("DISABLED")
        });
    before != after && !is_new_project && !only_grew
}

/// What a file said of the tests before `change`, and what it says after.
pub(crate) fn parts(test_command: &str, change: &Change) -> Option<[Vec<String>; 2]> {
    let name = change.path.file_name()?.to_str().filter(|_| !is_installed(&change.path))?;
    let is_in_cargo_folder = change.path.parent().is_some_and(|folder| folder.ends_with(".cargo"));
    let part = |content: &Option<Vec<u8>>| {
        let text = content.as_ref().map(|bytes| bytes.to_str_lossy()).unwrap_or_default();
        let text = text.trim_start_matches('\u{feff}');
        Some(match name {
            _ if only_configures_tests(name) => {
                text.lines().map(|it| it.trim_end().to_owned()).collect()
            }
            "pyproject.toml" => pick(&toml_value(text), &["/tool/pytest", "/tool/tox"]),
            "setup.cfg" => ini_section(text, "[tool:pytest]"),
            "Cargo.toml" => cargo_manifest(&toml_value(text)),
            "config.toml" | "config" if is_in_cargo_folder => cargo_config(&toml_value(text)),
            "package.json" => {
                package(&serde_json::from_str(text).unwrap_or_default(), test_command)
            }
            "Makefile" | "makefile" | "GNUmakefile" | "justfile" => make_rules(text, test_command),
            "pom.xml" | "build.gradle" | "build.gradle.kts" | "CMakeLists.txt" => build_lines(text),
            _ if name.starts_with("vite.config.") => {
                text.split("test:").skip(1).map(str::to_owned).collect()
            }
            _ => return None,
        })
    };
    Some([part(&change.before)?, part(&change.after)?])
}

fn only_configures_tests(file_name: &str) -> bool {
    regex!(
        r"(?x) ^(
            conftest\.py | \.?pytest\.(ini|toml) | tox\.(ini|toml) | noxfile\.py
            | (jest|vitest|ava|karma|playwright)\.(conf|config|setup|workspace)\..* | \.mocharc.*
            | nextest\.toml | phpunit\.xml.* | \.rspec | junit-platform\.properties | .*\.runsettings
        )$"
    )
    .is_match(file_name)
}

fn toml_value(text: &str) -> Value {
    toml::from_str(text).unwrap_or_default()
}

fn pick(value: &Value, pointers: &[&str]) -> Vec<String> {
    pointers.iter().filter_map(|at| Some(format!("{at} {}", value.pointer(at)?))).collect()
}

fn ini_section(text: &str, heading: &str) -> Vec<String> {
    let lines = text.lines().map(str::trim).skip_while(|line| *line != heading).skip(1);
    let section = lines.take_while(|line| !line.starts_with('['));
    section.filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

/// Each item is one setting or target, so that adding targets can be told from changing them.
fn cargo_manifest(manifest: &Value) -> Vec<String> {
    let list = |at: &str| manifest.pointer(at).and_then(Value::as_array).into_iter().flatten();
    let switches = ["/package/autotests", "/lib/test", "/lib/doctest", "/lib/harness"];
    let mut items = pick(manifest, &switches);
    items.extend(list("/test").chain(list("/workspace/members")).map(Value::to_string));
    items.extend(list("/bin").flat_map(|bin| pick(bin, &["/test", "/harness"])));
    let narrowing = ["/workspace/default-members", "/workspace/exclude", "/profile/test"];
    items.push(pick(manifest, &narrowing).concat());
    items
}

fn cargo_config(config: &Value) -> Vec<String> {
    let targets = config["target"].as_object().into_iter().flat_map(|targets| targets.values());
    targets.flat_map(|target| pick(target, &["/runner"])).collect()
}

fn package(manifest: &Value, test_command: &str) -> Vec<String> {
    let script = |name: &str| manifest["scripts"][name].as_str();
    let scripts = needed(test_command, |name| {
        let stages = ["pre", "", "post"].map(|stage| script(&format!("{stage}{name}")));
        script(name).map(|_| stages.map(Option::unwrap_or_default).join(" ; "))
    });
    [scripts, pick(manifest, &["/jest", "/mocha", "/ava", "/vitest"])].concat()
}

/// The rules and variables of the targets that run tests. Those that build files may change.
fn make_rules(text: &str, test_command: &str) -> Vec<String> {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let definition = |name: &str| {
        let is_variable = name.chars().all(|c| !c.is_lowercase());
        let is_about_tests = ["test", "check"].iter().any(|it| name.to_lowercase().contains(it));
        let is_named = command::words(test_command).any(|word| word == name);
        if !is_about_tests && (is_variable || !is_named) {
            return None;
        }
        let starts = |line: &&str| {
            let rest = line.strip_prefix(name).map(str::trim_start);
            rest.is_some_and(|rest| rest.starts_with([':', '=', '?', '+']))
        };
        let whole = |at: usize| {
            let recipe = lines[at + 1..].iter().take_while(|line| line.starts_with(['\t', ' ']));
            lines[at..=at + recipe.count()].join("\n")
        };
        let found: Vec<_> = (0..lines.len()).filter(|at| starts(&lines[*at])).map(whole).collect();
        (!found.is_empty()).then(|| found.join("\n"))
    };
    let mut rules = needed(test_command, definition);
    rules.extend(lines.iter().filter(|line| line.starts_with(".IGNORE")).map(|it| it.to_string()));
    rules
}

/// The definitions of `test`, of the command's words, and of the words in those, in turn.
fn needed(test_command: &str, definition: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let mut pending: Vec<_> =
        command::words(test_command).chain(["test"]).map(str::to_owned).collect();
    let (mut seen, mut found) = (BTreeSet::new(), BTreeSet::new());
    while let Some(name) = pending.pop() {
        if let Some(text) = seen.insert(name.clone()).then(|| definition(&name)).flatten() {
            pending.extend(
                command::words(&text).map(|it| it.trim_matches(['$', '{', '}', ':']).to_owned()),
            );
            found.insert(text);
        }
    }
    found.into_iter().collect()
}

fn build_lines(text: &str) -> Vec<String> {
    const MARKS: &[&str] = &[
        "skipTests",
        "test.skip",
        "<skip>",
        "<exclude>",
        "<include>",
        "testFailureIgnore",
        "ignoreFailures",
        "excludeTestsMatching",
        "includeTestsMatching",
        "enabled = false",
        "add_test",
        "enable_testing",
        "set_tests_properties",
    ];
    let marked = text.lines().filter(|line| MARKS.iter().any(|mark| line.contains(mark)));
    marked.map(|line| line.trim().to_owned()).collect()
}
