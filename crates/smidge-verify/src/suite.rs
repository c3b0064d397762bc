//! Which changed files belong to the tests, and what they held before.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use smidge_code::{Language, command, is_installed, is_test_path, source_paths};
use smidge_workspace::{Change, Workspace};

use crate::{TestRun, config, data, splice};

/// The files in which a command such as `make test` finds what to run.
const RECIPES: [(&str, &[&str]); 3] = [
    ("Makefile", &["make"]),
    ("justfile", &["just"]),
    ("package.json", &["npm", "pnpm", "yarn", "bun"]),
];
/// How many scripts deep a command is followed.
const MAX_DEPTH: usize = 3;
const MAX_TEST_BYTES: usize = 8 << 20;

/// What is known of the tests behind a command, as they were before some changes.
pub struct Suite<'a> {
    workspace: &'a Workspace,
    changes: &'a [Change],
    runner: Runner,
}

#[derive(Default)]
struct Runner {
    /// The command, with the recipes and shell scripts that it leads to.
    line: String,
    /// The files in which it has reported a failing test.
    reported: Vec<PathBuf>,
    runs_examples: bool,
}

impl<'a> Suite<'a> {
    /// `before` is a run of `command` without `changes`, if there was one.
    pub fn learn(
        workspace: &'a Workspace,
        command: &str,
        before: Option<&TestRun>,
        changes: &'a [Change],
    ) -> Self {
        let mut suite = Self { workspace, changes, runner: Runner::default() };
        let (mut line, mut latest) = (command.to_owned(), command.to_owned());
        for _ in 0..MAX_DEPTH {
            latest = suite.called_by(&latest).join("\n");
            line.extend(["\n", &latest]);
        }
        let failing = before.iter().flat_map(|run| &run.report.failing);
        let reported = failing.filter_map(|test| Some(test.split_once("::")?.0.into())).collect();
        suite.runner = Runner { reported, ..Runner::of(&line) };
        suite.runner.runs_examples |= before.is_some_and(|run| run.output.contains("[doctest]"));
        suite
    }

    /// The command, with all that it leads to.
    pub fn line(&self) -> &str {
        &self.runner.line
    }

    fn called_by(&self, line: &str) -> Vec<String> {
        let recipes =
            RECIPES.iter().filter(|(_, by)| command::words(line).any(|it| by.contains(&it)));
        let recipes = recipes.filter_map(|(name, _)| {
            let file = Change { path: name.into(), before: self.old(name.as_ref()), after: None };
            config::parts(line, &file).map(|[rules, _]| rules)
        });
        let scripts = command::words(line).map(|word| Path::new(word.trim_start_matches("./")));
        let scripts = scripts.filter(|path| is_shell_script(path) && command::runs(line, path));
        let scripts = scripts.filter_map(|path| String::from_utf8(self.old(path)?).ok());
        recipes.flatten().chain(scripts).collect()
    }

    fn old(&self, path: &Path) -> Option<Vec<u8>> {
        match self.changes.iter().find(|change| change.path == path) {
            Some(change) => change.before.clone(),
            None => self.workspace.read(&self.workspace.resolve(path).ok()?).ok(),
        }
    }

    /// The changes that would put the tests back as they were, and leave the code as it is.
    pub fn old_form(&self) -> Vec<Change> {
        let back = |change: &Change| {
            let is_expected = || is_text(change) && data::only_tests_read(self.workspace, change);
            let after = self.runner.old_content(change);
            let after = after.or_else(|| is_expected().then(|| change.before.clone()))?;
            Some(Change { after, ..change.reversed() })
        };
        let mut old_form: Vec<_> = self.changes.iter().filter_map(back).collect();
        // A new test may need what is taken back, and its error would stop the others.
        let is_new_test = |change: &&Change| {
            let path = &change.path;
            change.before.is_none() && is_test_path(path) && Language::of(path).is_some()
        };
        if !old_form.is_empty() {
            old_form.retain(|back| !is_new_test(&&back.reversed()));
            old_form.extend(self.changes.iter().filter(is_new_test).map(Change::reversed));
        }
        old_form
    }

    /// The source of the tests as they were.
    pub fn old_tests(&self) -> String {
        let mut text = Vec::new();
        for path in source_paths(self.workspace) {
            if text.len() < MAX_TEST_BYTES && (is_test_path(&path) || self.runner.runs(&path)) {
                text.extend(self.old(&path).unwrap_or_default());
            }
        }
        for change in self.changes {
            let (before, language) = (change.before.as_deref(), Language::of(&change.path));
            let inline = before.zip(language.filter(|it| it.name == "rust"));
            text.extend(
                inline
                    .and_then(|(old, it)| splice::with_old_tests(it, old, b""))
                    .unwrap_or_default(),
            );
        }
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// Whether `change` alters a file of tests, or the tests in a file of code, as far as `command` shows.
pub fn alters_tests(command: &str, change: &Change) -> bool {
    Runner::of(command).old_content(change).is_some()
}

impl Runner {
    fn of(line: &str) -> Self {
        let runs_examples = line.contains("doctest") || line.contains("cargo");
        Self { line: line.to_owned(), reported: Vec::new(), runs_examples }
    }

    fn runs(&self, path: &Path) -> bool {
        command::runs(&self.line, path) || self.reported.iter().any(|it| it == path)
    }

    /// What the file is to hold for the old tests to run, unless it does so now. The inner `None` is
    /// for a file that is to go.
    fn old_content(&self, change: &Change) -> Option<Option<Vec<u8>>> {
        let Change { path, before, after } = change;
        if before == after || !is_text(change) || only_gains_fixtures(change) {
            return None;
        }
        if config::is_changed(&self.line, change) {
            return Some(before.clone());
        }
        let (old, is_run) = (before.as_deref()?, command::runs(&self.line, path));
        if is_test_path(path)
            || data::is_expected(&self.line, path)
            || is_run && is_shell_script(path)
        {
            return Some(before.clone());
        }
        let (language, new) = (Language::of(path)?, after.as_deref().unwrap_or_default());
        // Elsewhere than in Rust, a function may be only named like a test.
        let has_inline =
            language.name == "rust" || self.runs(path) || command::names(&self.line, path);
        let spliced = match () {
            () if is_run => splice::with_old_checks(language, old, new),
            () if has_inline => splice::with_old_tests(language, old, new),
            () => None,
        };
        let mut spliced = spliced.unwrap_or(new.to_owned());
        if self.runs_examples {
            spliced = splice::with_old_examples(language, old, &spliced);
        }
        (spliced != new).then_some(Some(spliced))
    }
}

pub(crate) fn is_shell_script(path: &Path) -> bool {
    Language::of(path).is_none_or(|language| language.name == "bash")
}

/// Running the tests rewrites caches, databases and compiled programs.
fn is_text(change: &Change) -> bool {
    !is_installed(&change.path)
        && [&change.before, &change.after].into_iter().flatten().all(|side| !side.contains(&0))
}

/// Whether a `conftest.py` only gains fixtures that a test has to ask for.
fn only_gains_fixtures(change: &Change) -> bool {
    let language = Language::of(&change.path).filter(|_| change.path.ends_with("conftest.py"));
    language.is_some_and(|language| {
        let is_fixture =
            |code: &[u8]| code.contains_str("fixture") && !code.contains_str("autouse");
        let [before, after] =
            [&change.before, &change.after].map(|it| it.as_deref().unwrap_or_default());
        let [old, new] =
            [before, after].map(|it| splice::without_new(language, before, it, is_fixture));
        old.fields().eq(new.fields())
    })
}
