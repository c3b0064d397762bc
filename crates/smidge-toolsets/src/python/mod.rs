//! The `python` toolset: one snippet, in the sandbox.

use std::sync::LazyLock;

use async_trait::async_trait;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use shell_words::quote;
use smidge_sandbox::Command;
use smidge_settings::Settings;
use smidge_tools::{
    Action, Effect, Registry, Tool, ToolError, Toolset, Workbench, clip_end, mentions,
};

use crate::guiding::{FENCE, PROMPTS, code_question, opening, write_code};

const RUNNER: &str = include_str!("runner.py");
/// Linux starts no program with an argument above 128 KiB.
const MAX_CODE_BYTES: usize = 100_000;
const SNIPPET_TOKENS: usize = 400;
const ERROR_BYTES: usize = 400;
const SAMPLE_LINES: usize = 3;
/// Left to itself, a small model opens a file that it has made up.
const READS_INPUT: &str = "import sys\n\nlines = sys.stdin.read().splitlines()\n";

static SNIPPET: LazyLock<Regex> = LazyLock::new(|| {
    opening(
        r"(?:run|execute|evaluate)\s+(?:this|the\s+following)?\s*
          (?: (?:in\s+|with\s+)?python3?(?:\s+(?:code|snippet))?\s*:?\s*(?:```\w*\r?\n(.+)```|`([^`]+)`)
            | (?:code|snippet)?\s*:?\s*```py(?:thon3?)?\r?\n(.+)```
            | `([^`]+)`\s+in\s+python3? )[\s.]*$",
    )
});
static COMPUTATION: LazyLock<Regex> = LazyLock::new(|| {
    let verb = r"(?:compute|calculate|count|sum|add\s+up|work\s+out|evaluate|solve)";
    opening(&format!(
        r"(?:use|using|with)\s+python3?,?\s+(?:to\s+)?(?:{verb}|find|check|print|list|show|tell|what|how\s+m)
          | in\s+python3?,?\s+{verb}\b
          | {verb}\b.*\s(?:in|with|using)\s+python3?[\s.?]*$
          | (?:what\s+is|how\s+(?:many|much))\b.*[.?,]\s+use\s+python3?[\s.]*$"
    ))
});

pub(crate) fn register(registry: &mut Registry) {
    registry.add(Python::NAME, Python);
    registry.add_toolset(Python::NAME, Python);
}

struct Python;

#[derive(Deserialize, JsonSchema)]
struct Args {
    code: String,
}

impl Tool for Python {
    const NAME: &str = "python";
    const DESCRIPTION: &str = "Run Python code, and see what it prints and its last value";
    type Args = Args;

    fn prepare<'a>(
        &'a self,
        args: Args,
        workbench: &'a Workbench,
    ) -> Result<Action<'a>, ToolError> {
        let code = quote(args.code.trim_start_matches('\u{feff}').trim_end());
        if args.code.trim().is_empty() || code.contains('\0') {
            return Err(ToolError::new("the code is empty or binary", "give Python source text"));
        }
        if code.len() > MAX_CODE_BYTES {
            return Err(ToolError::new(
                format!("the code is longer than {MAX_CODE_BYTES} bytes"),
                "write it to a file, and run that with shell",
            ));
        }
        let is_there = |python: &&str| workbench.workspace().root().join(python).is_file();
        let python = [".venv/bin/python", "venv/bin/python"].into_iter().find(is_there);
        let python = python.unwrap_or("python3");
        let line = format!("{python} -u -c {} {code}", quote(RUNNER));
        let command = Command::new(line, workbench.toolkit().settings().python_timeout);
        Ok(Action::new(
            Effect::Typed(format!("{python} -c {code}")),
            workbench.run_permitted(command),
        ))
    }
}

#[async_trait]
impl Toolset for Python {
    fn has_everyday_name(&self) -> bool {
        true
    }

    fn is_wanted(&self, request: &str, _: &Settings) -> bool {
        is_wanted(request)
    }

    async fn guide(&self, workbench: &Workbench<'_>) -> Option<Result<String, ToolError>> {
        Some(match snippet_in(workbench.request()) {
            Some(code) => workbench.try_call(Self::NAME, json!({ "code": code })).await,
            None => compute(workbench).await,
        })
    }
}

fn is_wanted(request: &str) -> bool {
    mentions(request, &["python", "```py"])
        && (SNIPPET.is_match(request) || COMPUTATION.is_match(request))
}

fn snippet_in(request: &str) -> Option<&str> {
    Some(SNIPPET.captures(request)?.iter().skip(1).flatten().next()?.as_str())
}

/// Has the model write a program, and correct it once if it raises an error.
async fn compute(workbench: &Workbench<'_>) -> Result<String, ToolError> {
    let (task, preamble) = match workbench.attachment() {
        Some(text) => {
            let sample: Vec<_> = text.lines().take(SAMPLE_LINES).collect();
            let slots =
                [("task", workbench.request()), ("sample", &format!("{:.400}", sample.join("\n")))];
            // A JSON string is a Python string too.
            let preamble = format!("import io, sys; sys.stdin = io.StringIO({})\n", json!(text));
            (PROMPTS.fill("python_input", &slots), preamble)
        }
        None => (workbench.request().to_owned(), String::new()),
    };
    let run = async |text| {
        let mut question = code_question(text, "python", SNIPPET_TOKENS);
        question.prefill.extend(workbench.attachment().map(|_| READS_INPUT));
        let code = write_code(workbench, question).await?;
        let args = json!({ "code": format!("{preamble}{code}") });
        Ok::<_, ToolError>((workbench.try_call(Python::NAME, args).await, code))
    };
    let task = ("task", &*task);
    let (mut ran, mut code) = run(PROMPTS.fill("python", &[task])).await?;
    if let Err(ToolError(error)) = &ran
        && error.ends_with("[exit status 1]")
    {
        let slots = [task, ("code", &code), ("error", clip_end(error, ERROR_BYTES))];
        (ran, code) = run(PROMPTS.fill("python_again", &slots)).await?;
    }
    let after_code = |output| format!("{FENCE}python\n{code}\n{FENCE}\n{output}");
    ran.map(after_code).map_err(|error| ToolError(after_code(error.0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_request_to_run_or_compute_wants_python() {
        for request in [
            "Use Python to compute the 30th Fibonacci number",
            "please calculate 2**100 in python.",
            "With Python, count the rows of data.csv",
            "How many days are there until 2030? Use Python.",
        ] {
            assert!(is_wanted(request) && snippet_in(request).is_none(), "{request}");
        }
        for request in [
            "Run this Python: `1 + 1`",
            "evaluate `1 + 1` in Python",
            "run this:\r\n```python\r\n1 + 1\r\n```",
        ] {
            assert_eq!(snippet_in(request).map(str::trim), Some("1 + 1"), "{request}");
        }
        for request in [
            "fix the python function",
            "Write a function that computes primes in Python",
            "What is a decorator in Python?",
            "count the lines in python files",
            "run the python tests",
            "run `python manage.py migrate`",
            "Use Python 3.12 in the Dockerfile",
            "use python to rewrite build.sh",
        ] {
            assert!(!is_wanted(request), "{request}");
        }
    }
}
