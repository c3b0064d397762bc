//! The `python` toolset: one snippet, in the sandbox.

use async_trait::async_trait;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use shell_words::quote;
use smidge_sandbox::Command;
use smidge_settings::Settings;
use smidge_tools::{
    Action, Effect, Guided, Registry, Ticket, Tool, ToolError, Toolset, Wording, Workbench,
    clip_end,
};

use crate::guiding::{FENCE, PROMPTS, QUESTIONS, code_in, code_question, write_code};

const RUNNER: &str = include_str!("runner.py");
/// Linux starts no program with an argument above 128 KiB.
const MAX_CODE_BYTES: usize = 100_000;
const SNIPPET_TOKENS: usize = 400;
const ERROR_BYTES: usize = 400;
const SAMPLE_LINES: usize = 3;
/// Left to itself, a small model opens a file that it has made up.
const READS_INPUT: &str = "import sys\n\nlines = sys.stdin.read().splitlines()\n";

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
        let command = Command::new(line, workbench.settings().python_timeout);
        Ok(Action::new(
            Effect::Typed(format!("{python} -c {code}")),
            workbench.ticket().run_permitted(command),
        ))
    }
}

#[async_trait]
impl Toolset for Python {
    fn purpose(&self, _: &Settings) -> Option<&'static Wording> {
        Some(&QUESTIONS["for_python"])
    }

    async fn guide(&self, ticket: &Ticket<'_>) -> Guided {
        let (request, errands) =
            (ticket.request(), [("other", None), ("run", Some(true)), ("compute", Some(false))]);
        let Some(is_given) = ticket.choose(&QUESTIONS["python"], &errands).await?.flatten() else {
            return Ok(None);
        };
        match code_in(request).or(request.split('`').nth(1)).filter(|_| is_given) {
            Some(code) => ticket.try_call(Self::NAME, json!({ "code": code })).await,
            None => compute(ticket).await,
        }
        .map(Some)
    }
}

/// Has the model write a program, and correct it once if it raises an error.
async fn compute(ticket: &Ticket<'_>) -> Result<String, ToolError> {
    let (task, preamble) = match ticket.attachment() {
        Some(text) => {
            let sample: Vec<_> = text.lines().take(SAMPLE_LINES).collect();
            let slots =
                [("task", ticket.request()), ("sample", &format!("{:.400}", sample.join("\n")))];
            // A JSON string is a Python string too.
            let preamble = format!("import io, sys; sys.stdin = io.StringIO({})\n", json!(text));
            (PROMPTS.fill("python_input", &slots), preamble)
        }
        None => (ticket.request().to_owned(), String::new()),
    };
    let run = async |text| {
        let mut question = code_question(text, "python", SNIPPET_TOKENS);
        question.prefill.extend(ticket.attachment().map(|_| READS_INPUT));
        let code = write_code(ticket, question).await?;
        let args = json!({ "code": format!("{preamble}{code}") });
        Ok::<_, ToolError>((ticket.try_call(Python::NAME, args).await, code))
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
