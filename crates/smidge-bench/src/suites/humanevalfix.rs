//! HumanEvalFix: a function with a bug, and the tests that show it. The data set keeps both as
//! pieces of one program, which become the files of a small project here.

use regex::regex;
use serde::Deserialize;
use smidge_protocol::Problem;

use super::{Source, rows};
use crate::{Files, Grader, Solution, Task};

const REPO: &str = "bigcode/humanevalpack";

/// Every Rust task imports these crates, and few use one: its import, a sign of use, its version.
const CRATES: [(&str, &str, &str); 3] = [
    ("use rand::Rng;\n", "rand::", "rand = \"0.8\"\n"),
    ("use regex::Regex;\n", "Regex::", "regex = \"1\"\n"),
    ("use md5;\n", "md5::", "md5 = \"0.7\"\n"),
];
const GO_PACKAGES: &str =
    "bytes crypto/md5 fmt math math/rand reflect regexp sort strconv strings testing time";
/// All that the Go tests use of the testify module, so that they run without a download.
const GO_ASSERT: &str = r#"
type asserter struct{ t *testing.T }

func (a asserter) Equal(want, got interface{}, _ ...interface{}) {
	a.t.Helper()
	if !reflect.DeepEqual(want, got) {
		a.t.Errorf("want %#v, got %#v", want, got)
	}
}
"#;

#[derive(Debug, Clone, Copy)]
pub(super) enum Language {
    Cpp,
    Go,
    Java,
    JavaScript,
    Python,
    Rust,
}

#[derive(Deserialize)]
struct Row {
    task_id: String,
    /// The program up to the function's body, with no docstring.
    declaration: String,
    buggy_solution: String,
    canonical_solution: String,
    test: String,
    entry_point: String,
}

/// A task's one file to fix, its test command, and the files that stay as they are.
struct Layout {
    file: &'static str,
    test: String,
    tests: Vec<(&'static str, String)>,
}

pub(super) async fn tasks(source: &Source<'_>, language: Language) -> Result<Vec<Task>, Problem> {
    let folder = match language {
        Language::JavaScript => "js".into(),
        other => format!("{other:?}").to_lowercase(),
    };
    let file = source.rows_file(REPO, &format!("{folder}/test-00000-of-00001.parquet")).await?;
    Ok(rows::read(&file)?.iter().map(|row: &Row| row.task(language)).collect())
}

impl Row {
    fn task(&self, language: Language) -> Task {
        let Layout { file, test, tests } = self.layout(language);
        let with_body = |body| Files::from([(file.into(), self.program(language, body))]);
        // Some bugs are endless loops, so only a compiler is given long.
        let seconds =
            if matches!(language, Language::JavaScript | Language::Python) { 10 } else { 120 };
        Task {
            id: self.task_id.clone(),
            prompt: format!("Fix the bugs in {} so that the tests pass.", self.entry_point),
            test,
            files: with_body(&self.buggy_solution),
            tests: tests.into_iter().map(|(path, text)| (path.into(), text)).collect(),
            withheld: None,
            grader: Grader::Tests { seconds, are_hidden: false, has_second_try: false },
            reference: Some(Solution::of_files(with_body(&self.canonical_solution))),
        }
    }

    fn program(&self, language: Language, body: &str) -> String {
        let code = format!("{}{}\n", self.declaration.trim_start(), body.trim_end());
        match language {
            Language::Go => go_file(&code),
            Language::JavaScript => format!("{code}\nmodule.exports = {}\n", self.js_names()),
            Language::Rust => (CRATES.iter().filter(|(_, sign, _)| !self.uses(sign)))
                .fold(code, |code, (import, ..)| code.replace(import, "")),
            _ => code,
        }
    }

    fn layout(&self, language: Language) -> Layout {
        let cases = format!("{}\n", self.test.trim());
        let layout = |file, test: &str, tests| Layout { file, test: test.into(), tests };
        match language {
            Language::Cpp => {
                let library = if self.declaration.contains("openssl") { " -lcrypto" } else { "" };
                let test = format!("c++ -std=c++11 -w test.cpp -o a.out{library} && ./a.out");
                let cases = format!("#include \"solution.cpp\"\n{cases}");
                layout("solution.cpp", &test, vec![("test.cpp", cases)])
            }
            Language::Go => {
                let cases = go_file(&(cases.replace("assert.New(t)", "asserter{t}") + GO_ASSERT));
                let module = ("go.mod", "module solution\n\ngo 1.18\n".into());
                layout("solution.go", "go test -vet=off", vec![("solution_test.go", cases), module])
            }
            Language::Java => {
                let lines = self.declaration.split_inclusive('\n');
                let imports: String = lines.filter(|line| line.starts_with("import ")).collect();
                let test = "javac -d out Solution.java Main.java && java -cp out Main";
                layout("Solution.java", test, vec![("Main.java", imports + &cases)])
            }
            Language::JavaScript => {
                // `console.assert` only prints, and leaves the exit status at 0.
                let cases = format!(
                    "const assert = require('assert')\nconst {} = require('./solution')\n\n{}",
                    self.js_names(),
                    cases.replace("console.assert", "assert")
                );
                layout("solution.js", "node solution.test.js", vec![("solution.test.js", cases)])
            }
            Language::Python => {
                let cases = format!("from solution import *\n\n\n{cases}");
                layout("solution.py", "python3 test_solution.py", vec![("test_solution.py", cases)])
            }
            Language::Rust => {
                let used = CRATES.iter().filter(|(_, sign, _)| self.uses(sign));
                let manifest = format!(
                    "[package]\nname = \"solution\"\nedition = \"2021\"\n\n[dependencies]\n{}",
                    used.map(|(.., dependency)| *dependency).collect::<String>()
                );
                let cases = format!("#![allow(warnings)]\ninclude!(\"../src/lib.rs\");\n\n{cases}");
                let tests = vec![("tests/solution.rs", cases), ("Cargo.toml", manifest)];
                layout("src/lib.rs", "cargo test --offline --quiet --test solution", tests)
            }
        }
    }

    fn uses(&self, sign: &str) -> bool {
        [&self.buggy_solution, &self.canonical_solution, &self.test]
            .iter()
            .any(|it| it.contains(sign))
    }

    /// As `{ a, b }`, since some tests also call a helper that the declaration has.
    fn js_names(&self) -> String {
        let declared = regex!(r"(?m)^(?:const|function) (\w+)");
        let names = declared.captures_iter(&self.declaration).map(|found| found[1].to_owned());
        format!("{{ {} }}", names.collect::<Vec<_>>().join(", "))
    }
}

/// Go refuses an import that is not used.
fn go_file(code: &str) -> String {
    let is_used = |package: &&str| {
        let prefix = format!("{}.", package.rsplit('/').next().unwrap_or(package));
        code.match_indices(&prefix).any(|(at, _)| {
            !code[..at].ends_with(char::is_alphanumeric)
                && code[at + prefix.len()..].starts_with(char::is_uppercase)
        })
    };
    let imports = GO_PACKAGES.split(' ').filter(is_used).map(|it| format!("import \"{it}\"\n"));
    format!("package solution\n\n{}\n{code}", imports.collect::<String>())
}
