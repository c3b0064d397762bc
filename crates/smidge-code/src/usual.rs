//! The command that usually tests a package.

use std::path::Path;

use bstr::ByteSlice;
use smidge_workspace::Workspace;

use crate::files::{is_test_path, source_paths};
use crate::program;

/// A file in the root, a text that it must hold, and the command. The first match wins.
const BY_MANIFEST: &[(&str, &str, &str)] = &[
    ("Cargo.toml", "", "cargo test"),
    ("go.mod", "", "go test ./..."),
    ("mvnw", "", "./mvnw -B test"),
    ("pom.xml", "", "mvn -B test"),
    ("gradlew", "", "./gradlew test"),
    ("build.gradle", "", "gradle test"),
    ("build.gradle.kts", "", "gradle test"),
    (".rspec", "", "bundle exec rspec"),
    ("Rakefile", "Test", "rake test"),
    ("phpunit.xml", "", "vendor/bin/phpunit"),
    ("phpunit.xml.dist", "", "vendor/bin/phpunit"),
    ("phpunit.dist.xml", "", "vendor/bin/phpunit"),
    ("Makefile", "\ntest:", "make test"),
    ("Makefile", "\ncheck:", "make check"),
];
const LOCK_FILES: &[(&str, &str)] =
    &[("pnpm-lock.yaml", "pnpm test"), ("yarn.lock", "yarn test"), ("bun.lock", "bun run test")];
const PYTHON_MANIFESTS: &[&str] =
    &["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "manage.py"];

/// What the workspace's manifests and test files suggest. Nothing of the project is run.
pub fn usual_test_command(workspace: &Workspace) -> Option<String> {
    let project = Project(workspace);
    let by_manifest = || {
        let found = BY_MANIFEST.iter().find(|(file, text, _)| project.holds(file, text));
        found.map(|(_, _, command)| (*command).to_owned())
    };
    let is_python = PYTHON_MANIFESTS.iter().any(|file| project.holds(file, ""));
    let paths = source_paths(workspace);
    let tests = |extension: &str| -> Vec<&Path> {
        let is_test =
            |path: &&Path| is_test_path(path) && path.extension() == Some(extension.as_ref());
        paths.iter().map(|path| path.as_path()).filter(is_test).collect()
    };
    (is_python.then(|| project.python(&tests("py"))).flatten())
        .or_else(|| project.package_script())
        .or_else(by_manifest)
        .or_else(|| project.python(&tests("py")))
        .or_else(|| {
            ["js", "mjs", "cjs"]
                .iter()
                .any(|it| !tests(it).is_empty())
                .then(|| "node --test".into())
        })
        .or_else(|| (!tests("cs").is_empty()).then(|| "dotnet test".into()))
}

struct Project<'w>(&'w Workspace);

impl Project<'_> {
    fn holds(&self, path: impl AsRef<Path>, text: &str) -> bool {
        let content = self.0.read(path.as_ref());
        content.is_ok_and(|content| [b"\n", &content[..]].concat().contains_str(text))
    }

    fn package_script(&self) -> Option<String> {
        let manifest = self.0.read(Path::new("package.json")).ok()?;
        let manifest: serde_json::Value =
            serde_json::from_str(manifest.to_str_lossy().trim_start_matches('\u{feff}')).ok()?;
        // `npm init` writes a script that only fails.
        manifest["scripts"]["test"]
            .as_str()
            .filter(|script| !script.contains("no test specified"))?;
        let manager = LOCK_FILES.iter().find(|(file, _)| self.holds(file, ""));
        Some(manager.map_or("npm test", |(_, command)| command).to_owned())
    }

    fn python(&self, tests: &[&Path]) -> Option<String> {
        let first = tests.iter().find(|path| !path.ends_with("__init__.py"))?;
        let local =
            [".venv/bin", "venv/bin"].into_iter().find(|bin| self.0.root().join(bin).is_dir());
        let python = local.map_or("python3".to_owned(), |bin| format!("{bin}/python"));
        let any_holds = |text| tests.iter().take(50).any(|path| self.holds(path, text));
        let asks_for_pytest = any_holds("import pytest")
            || self.holds("pytest.ini", "")
            || PYTHON_MANIFESTS.iter().any(|file| self.holds(file, "pytest"));
        let has_pytest = match local {
            Some(bin) => self.0.root().join(bin).join("pytest").exists(),
            None => program::installed(self.0, "pytest").is_some(),
        };
        let is_script = |path: &&&Path| self.holds(path, "assert") && !self.holds(path, "def test");
        let arguments = if self.holds("manage.py", "django") && !asks_for_pytest {
            "manage.py test".into()
        } else if asks_for_pytest || any_holds("\ndef test") || has_pytest && any_holds("def test")
        {
            "-m pytest".into()
        } else if any_holds("def test") {
            // unittest looks only inside packages, unless it starts in the folder.
            match first.parent().filter(|folder| folder.iter().count() > 0) {
                Some(folder) if !self.holds(folder.join("__init__.py"), "") => {
                    format!("-m unittest discover -s {}", shell_words::quote(folder.to_str()?))
                }
                _ => "-m unittest".into(),
            }
        } else {
            shell_words::quote(tests.iter().find(is_script)?.to_str()?).into_owned()
        };
        Some(format!("{python} {arguments}"))
    }
}
