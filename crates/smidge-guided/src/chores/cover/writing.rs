//! Writes a proved case as a test, in the style of those that are there.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::{Captures, Regex, regex};
use serde::Deserialize;
use smidge_workspace::edit;

use super::Case;
use crate::chores::indented;
use crate::chores::python::with_import_line;
use crate::imports::end_of_imports;
use crate::words::words;

static STYLES: LazyLock<HashMap<String, Vec<Style>>> =
    LazyLock::new(|| toml::from_str(include_str!("styles.toml")).expect("the styles are valid"));

#[derive(Deserialize)]
struct Style {
    sign: String,
    /// What the tests go under.
    group: Option<String>,
    test: String,
    equals: String,
    /// For Python's `None`, `True` and `False`.
    is: Option<String>,
    raises: String,
    needs: Vec<String>,
}

/// Whether a file of JavaScript has `import`, and no `require`.
pub(super) fn is_module(path: &Path, source: &str) -> bool {
    path.extension().is_some_and(|it| it == "mjs") || regex!(r"(?m)^import\b").is_match(source)
}

/// `source`, the test file at `path` that `command` runs, with a test of `function` for `case`.
pub(super) fn with_test(
    path: &Path,
    source: &[u8],
    command: &str,
    function: &str,
    case: &Case,
) -> Vec<u8> {
    let (old, is_python) = (edit::decode(source), path.extension().is_some_and(|it| it == "py"));
    let fits = |it: &&Style| {
        Regex::new(&it.sign).is_ok_and(|it| it.is_match(&format!("{command}\n{old}")))
    };
    let mut styles = STYLES[if is_python { "python" } else { "javascript" }].iter();
    let style = styles.find(fits).expect("each language's last style fits all");
    let step = regex!(r"(?m)[:{]\r?\n(\t| +)\S").captures(&old).filter(|_| !is_python);
    let step = step.as_ref().map_or("    ", |it| &it[1]);
    let has_semicolons = !is_python && old.matches(");").count() * 2 > old.matches(")\n").count();
    let is_module = is_module(path, &old);
    let declaration = if regex!(r"(?m)^var ").is_match(&old) { "var " } else { "const " };

    let stem: Vec<_> = function.split(['.', '_']).filter(|it| !it.is_empty()).collect();
    let mut names = (1..).map(|number| match is_python {
        true => format!("{}_example_{number}", stem.join("_").to_lowercase()),
        false => format!("{function}, example {number}"),
    });
    let name = names.find(|name| !old.contains(name)).unwrap_or_default();
    let fill = |template: &str, body: &str| {
        let template =
            template.replace('\t', step).replace(';', if has_semicolons { ";" } else { "" });
        let filled =
            regex!(r"\{(\w+)\}").replace_all(&template, |slot: &Captures| match &slot[1] {
                "name" => &*name,
                "body" => body,
                "call" => &case.outcome.call,
                "value" => &case.outcome.value,
                "raises" => &case.outcome.raises,
                _ => {
                    if is_module {
                        "async "
                    } else {
                        ""
                    }
                }
            });
        filled.into_owned()
    };
    let check = match &style.is {
        _ if !case.outcome.raises.is_empty() => &style.raises,
        Some(is) if ["None", "True", "False"].contains(&&*case.outcome.value) => is,
        _ => &style.equals,
    };
    let ended = |line: &str| {
        let end = if has_semicolons { ";" } else { "" };
        format!("{}{end}", regex!("^const ").replace(line.trim_end_matches(';'), declaration))
    };
    let lines = case.outcome.setup.iter().chain(&case.steps).map(|it| ended(it));
    let body: Vec<_> = lines.chain([fill(check, "")]).collect();
    let mut test = fill(&style.test, &indented(&body.join("\n"), step));
    let mut gap = if is_python { "\n\n" } else { "\n" };
    if let Some(group) = &style.group {
        test = indented(&test, step);
        match old.lines().rfind(|it| !it.is_empty() && !it.starts_with(' ')) == Some(group) {
            true => gap = "\n",
            false => test = format!("{group}\n{test}"),
        }
    }

    let head = match is_python {
        true => edit::decode(&source[..end_of_imports(source)]).into_owned(),
        false => regex!(r"(?m)^(\w| *,).*\b(require\(|from )")
            .find_iter(&old)
            .map(|it| it.as_str())
            .collect::<Vec<_>>()
            .join("\n"),
    };
    let bound = regex!(r"(?m)^from \S+ ").replace_all(&head, "");
    let is_new = |line: &&String| {
        let is_in =
            |text: &str| words(line).last().is_some_and(|name| words(text).any(|it| it == name));
        is_in(&test) && !is_in(&bound)
    };
    // JavaScript's go right above the test, since the file may open with one long declaration.
    let (mut file, mut above) = (source.to_owned(), String::new());
    for line in case.outcome.imports.iter().chain(&style.needs).filter(is_new) {
        match line.split_once(' ').filter(|_| !is_python) {
            Some((module, name)) if is_module => {
                above += &(ended(&format!("import {name} from '{module}'")) + "\n\n")
            }
            Some((module, name)) => {
                above += &(ended(&format!("const {name} = require('{module}')")) + "\n\n")
            }
            None => file = with_import_line(&file, line),
        }
    }
    let end = if source.last().is_some_and(|it| *it != b'\n') { "\n" } else { "" };
    [&file, edit::in_line_endings_of(source, &format!("{end}{gap}{above}{test}\n")).as_bytes()]
        .concat()
}
