//! Finds how a file is tested, and what its tests leave out.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use regex::regex;
use similar::{DiffOp, DiffTag, TextDiff};
use smidge_code::new_test::TestSite;
use smidge_code::{is_test_path, source_paths};
use smidge_protocol::Problem;
use smidge_verify::Baseline;
use smidge_workspace::{Change, edit};

use super::Covering;
use super::drivers::{CARGO, Driver, NODE, PYTHON};
use crate::Guide;
use crate::search::traced;
use crate::unit::Unit;

impl Guide<'_> {
    /// Finds what the passing `tests` leave out of the file at `path`.
    pub async fn survey<'a>(
        &self,
        path: &Path,
        tests: &'a Baseline,
    ) -> Result<Covering<'a>, Problem> {
        let (driver, program, test_file) = self.means(path, &tests.command).await.ok_or_else(|| {
            Problem::usage(
                "cover works on Python with pytest or unittest, on JavaScript that has tests, and on Rust with cargo",
"name a .py, .js or .rs file, and give the command with --test",
            )
        })?;
        let source =
            self.source_after(&[], path).filter(|it| self.may_cut_up(path, &edit::decode(it)));
        let source = source.ok_or_else(|| {
            Problem::usage(
                format!("{} cannot be read, or holds a secret", path.display()),
                "name another file",
            )
        })?;
        let file = Unit::new(path, source, None);
        let language = file.language.expect("a file with a driver has a language");
        let (mut missing, symbols) =
            (language.statements(&file.source), language.symbols(&file.source));
        missing.retain(|it| {
            !symbols.iter().any(|test| {
                test.is_test && test.holds_line(*it.head.start()) && language.name == "rust"
            })
        });
        let statements = missing.len();
        let covered = self.lines_run(tests, &file).await?.ok_or_else(|| {
    Problem::usage(
        format!("`{}` does not show which lines it runs", tests.command),
        "give --test a quick command that runs pytest, unittest, cargo, mocha, tape or `node --test`, with nothing that transforms the code",
    )
})?;
        missing.retain(|it| covered.range(it.head.clone()).next().is_none());
        let names = HashMap::new();
        let mut covering = Covering {
            tests,
            file,
            symbols,
            driver,
            program,
            test_file,
            names,
            statements,
            missing,
        };
        covering.names = self.drive(&covering, &[]).await?.names;
        Ok(covering)
    }

    /// The lines of `file` that the `tests` run, if that can be seen.
    async fn lines_run(
        &self,
        tests: &Baseline,
        file: &Unit,
    ) -> Result<Option<BTreeSet<usize>>, Problem> {
        if file.fence_tag() == "rust" {
            return self.lines_run_by_cargo(tests, file).await;
        }
        let paths = std::slice::from_ref(&file.path);
        let coverage = traced(self, tests, &tests.run.report, &[], paths, &[]).await?;
        let covered = &coverage.lines | &coverage.loaded;
        // Node tells of all files that it runs as they are, and a runner that transforms them leaves none.
        let is_seen =
            file.fence_tag() == "python" || covered.iter().any(|(path, _)| !is_test_path(path));
        Ok(is_seen
            .then(|| covered.into_iter().filter(|it| it.0 == file.path).map(|it| it.1).collect()))
    }

    /// Whether `change` rewrites a statement or a handler that the `tests` are seen not to run.
    pub(in crate::chores) async fn is_untested(
        &self,
        tests: &Baseline,
        change: &Change,
    ) -> Result<bool, Problem> {
        let file = Unit::new(&change.path, change.before.clone().unwrap_or_default(), None);
        let Some(language) =
            file.language.filter(|it| ["python", "javascript", "rust"].contains(&it.name))
        else {
            return Ok(false);
        };
        let [old, new] = change.texts();
        let diff = TextDiff::from_lines(&old, &new);
        let changed =
            diff.ops().iter().filter(|it| it.tag() != DiffTag::Equal).map(DiffOp::old_range);
        // What is only inserted runs with the line after it.
        let changed: BTreeSet<_> =
            changed.flat_map(|it| it.start + 1..=it.end.max(it.start + 1)).collect();
        let handlers =
            (1..).zip(old.lines()).filter(|(_, it)| regex!(r"^\s*except\b.+:").is_match(it));
        let mut heads: Vec<_> =
            language.all_statements(&file.source).into_iter().map(|it| it.head).collect();
        heads.extend(handlers.map(|(line, _)| line..=line));
        heads.retain(|head| changed.range(head.clone()).next().is_some());
        if heads.is_empty() {
            return Ok(false);
        }
        let run = self.lines_run(tests, &file).await?;
        Ok(run.is_some_and(|run| heads.into_iter().any(|head| run.range(head).next().is_none())))
    }

    /// For the file at `path`: its driver, the interpreter, and the file for its tests.
    async fn means(
        &self,
        path: &Path,
        command: &str,
    ) -> Option<(&'static Driver, String, PathBuf)> {
        let (toolkit, subject) = (self.ticket.toolkit(), path.to_owned());
        match path.extension()?.to_str()? {
            "py" => {
                let found = regex!(r"^(.*?)(?:(python[0-9.]*) -m (?:pytest|unittest)|pytest)\b")
                    .captures(command)?;
                let python =
                    format!("{}{}", &found[1], found.get(2).map_or("python3", |it| it.as_str()));
                Some((&PYTHON, python, python_tests(path, toolkit.blocking(source_paths).await)))
            }
            "js" | "cjs" | "mjs" => {
                let site =
                    toolkit.blocking(move |files| TestSite::find(files, &subject, None)).await?;
                // A command that names its files would not run another.
                let mut named: Vec<_> = command.split(' ').map(PathBuf::from).collect();
                named.retain(|it| {
                    is_test_path(it) && self.ticket.workspace().root().join(it).is_file()
                });
                let other = named.first().filter(|_| !named.contains(&site.path));
                Some((&NODE, "node".into(), other.cloned().unwrap_or(site.path)))
            }
            "rs" if command.contains("cargo") => {
                let root = self.ticket.workspace().root();
                let is_library = path.ancestors().any(|it| root.join(it).join("lib.rs").is_file());
                let folder = Path::new(".").join(path.parent()?);
                let program = format!(
                    "cd {} && cargo test --{}",
                    shell_words::quote(folder.to_str()?),
                    if is_library { "lib" } else { "bins" }
                );
                Some((&CARGO, program, subject))
            }
            _ => None,
        }
    }
}

/// The file with the tests of `module`, or a new one among the other tests.
fn python_tests(module: &Path, mut paths: Vec<PathBuf>) -> PathBuf {
    let named =
        if module.ends_with("__init__.py") { module.parent().unwrap_or(module) } else { module };
    let stem = named.file_stem().unwrap_or_default().to_string_lossy();
    let names = [format!("test_{}.py", stem.trim_start_matches('_')), format!("{stem}_test.py")];
    paths.retain(|path| is_test_path(path) && path.extension().is_some_and(|it| it == "py"));
    paths.sort_by_key(|path| path.iter().count());
    let known = paths.iter().find(|path| names.iter().any(|name| path.ends_with(name)));
    let beside =
        paths.iter().find(|path| !path.ends_with("conftest.py")).map_or(module, PathBuf::as_path);
    known.cloned().unwrap_or_else(|| beside.with_file_name(&names[0]))
}
