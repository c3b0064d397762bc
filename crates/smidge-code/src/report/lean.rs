//! Forms of a test command that start sooner. Each is a guess, so check that it fails as the old one did.

use std::collections::BTreeSet;
use std::path::Path;

use regex::regex;
use smidge_workspace::{Workspace, edit};

use super::TestReport;

const LOCAL_PROGRAMS: &str = r#"export PATH="$PWD/node_modules/.bin:$PATH"; "#;

/// What npm, npx, pnpm or yarn would run for `command`. They take longer to start than many tests run.
pub fn without_launcher(workspace: &Workspace, command: &str) -> Option<String> {
    if let Some(program) = command.strip_prefix("npx ").filter(|it| !it.starts_with('-')) {
        return Some(format!("{LOCAL_PROGRAMS}{program}"));
    }
    let launch =
        regex!(r"^(?:npm|pnpm|yarn) (?:run )?(?<script>[\w:-]+)(?: -- (?<more>[^;&|]*))?$");
    let launch = launch.captures(command.trim())?;
    let manifest = workspace.read(Path::new("package.json")).ok()?;
    let manifest: serde_json::Value = serde_json::from_str(&edit::decode(&manifest)).ok()?;
    let script =
        |prefix: &str| manifest["scripts"][format!("{prefix}{}", &launch["script"])].as_str();
    // What runs before may build the code. What runs after can only reject more.
    let before = script("pre").map(|it| format!("{it} && ")).unwrap_or_default();
    let more = launch.name("more").map(|it| format!(" {}", it.as_str())).unwrap_or_default();
    Some(format!("{LOCAL_PROGRAMS}{before}{}{more}", script("")?))
}

impl TestReport {
    /// `command`, made to build and load only what failed in this run, whose `output` it was.
    pub fn lean_command(
        &self,
        workspace: &Workspace,
        command: &str,
        output: &str,
    ) -> Option<String> {
        let runner = regex!(
            r"\b(?<name>cargo (?:\+\S+ )?test|go test|node|jest|vitest|tape)\b(?<arguments> [^;&|<>\n()]*)?$"
        );
        // A pattern of test names may hold anything.
        let plain =
            regex!(r"'[^']*'").replace_all(command, |it: &regex::Captures| "'".repeat(it[0].len()));
        let found = runner.captures(&plain)?;
        let name = found.name("name")?;
        let mut words = shell_words::split(&command[name.end()..]).ok()?;
        let places = self.places_in_tests(workspace, command).into_iter();
        let files: BTreeSet<_> = places.map(|(path, _)| path.display().to_string()).collect();
        match name.as_str() {
            "go test" => {
                let failed = regex!(r"(?m)^FAIL\t(\S+)\t").captures_iter(output);
                let packages: Vec<_> = failed.map(|it| it[1].to_owned()).collect();
                if let Some(at) =
                    words.iter().position(|it| it == "./...").filter(|_| !packages.is_empty())
                {
                    words.splice(at..=at, packages);
                }
                words.insert(0, "-vet=off".into());
            }
            // node's runner would start a second process for the file.
            "node" | "tape"
                if files.len() == 1
                    && (name.as_str() == "tape" || words.contains(&"--test".into())) =>
            {
                let takes_value =
                    |it: &str| matches!(it, "--import" | "--require" | "-r" | "--loader");
                let mut previous = String::new();
                words.retain(|word| {
                    let is_value = takes_value(&std::mem::replace(&mut previous, word.clone()));
                    is_value || word.starts_with('-') && word != "--test"
                });
                words.extend(files);
            }
            "jest" | "vitest" if !files.is_empty() => words.extend(files),
            "node" | "jest" | "vitest" | "tape" => return None,
            _ => {
                let target = regex!(r"to rerun pass `([^`]+)`").captures(output)?;
                words.splice(0..0, target[1].split(' ').map(str::to_owned));
            }
        }
        Some(format!("{} {}", &command[..name.end()], shell_words::join(words)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_failed_is_started() {
        let (root, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let scripts = r#"{"scripts": {"pretest": "tsc", "test": "jest", "posttest": "lint"}}"#;
        std::fs::write(root.path().join("package.json"), scripts).unwrap();
        std::fs::write(root.path().join("a.test.js"), "").unwrap();
        let workspace = Workspace::open(root.path(), state.path()).unwrap();

        let direct = |command| {
            without_launcher(&workspace, command).map(|it| it.replace(LOCAL_PROGRAMS, ""))
        };
        assert_eq!(direct("npm test -- -i").unwrap(), "tsc && jest -i");
        assert_eq!(direct("npx vitest run").unwrap(), "vitest run");
        assert_eq!((direct("npm run other"), direct("npm test && make")), (None, None));

        let in_file = "  ● adds\n    at Object.<anonymous> (a.test.js:3:5)\n";
        for (command, output, expected) in [
            (
                "cargo test -- x",
                "error: test failed, to rerun pass `--test io`",
                "cargo test --test io -- x",
            ),
            (
                "go test -run '^(A|B)$' ./...",
                "FAIL\tm/a\t0.1s\nok\tm/b",
                "go test '-vet=off' -run '^(A|B)$' m/a",
            ),
            ("node --import tsx --test test/", in_file, "node --import tsx a.test.js"),
            ("tape test/*.js", in_file, "tape a.test.js"),
            ("tsc && jest -t 'a; b'", in_file, "tsc && jest -t 'a; b' a.test.js"),
        ] {
            let lean = TestReport::parse(output).lean_command(&workspace, command, output);
            assert_eq!(lean.as_deref(), Some(expected));
        }
    }
}
