//! The syntax gate: the grammar's verdict, checked against the language's own parser.

use std::path::Path;

use bstr::ByteSlice;
use regex::Regex;
use smidge_workspace::Workspace;

use crate::{Language, MAX_SOURCE_BYTES, SyntaxError, program};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {reason}")]
pub struct Unparsable {
    pub line: usize,
    pub reason: String,
    /// The grammar and the language's own parser agree. If not, the one that objects may just be
    /// older than the code.
    pub is_confirmed: bool,
}

/// A parser that reads standard input and runs none of it.
struct OwnParser {
    language: &'static str,
    program: &'static str,
    /// The arguments for each dialect. A file need only be valid in one.
    dialects: &'static [&'static [&'static str]],
    /// Finds `line` and `reason` in a refusal.
    refusal: &'static str,
}

const COMPILE_PYTHON: &str = "import sys
try: compile(sys.stdin.buffer.read(), 'file', 'exec', dont_inherit=True)
except SyntaxError as error: sys.exit('line %s: %s' % (error.lineno or 1, error.msg))";

/// What Node says of JSX, which is valid in many `.js` files.
const JSX_REFUSAL: &str = "Unexpected token '<'";

const OWN_PARSERS: &[OwnParser] = &[
    OwnParser {
        language: "python",
        program: "python3",
        dialects: &[&["-I", "-S", "-W", "ignore", "-c", COMPILE_PYTHON]],
        refusal: r"^line (?<line>[0-9]+): (?<reason>.+)",
    },
    OwnParser {
        language: "javascript",
        program: "node",
        dialects: &[&["--check", "--input-type=module"], &["--check", "--input-type=commonjs"]],
        refusal: r"\[stdin\]:(?<line>[0-9]+)(?s:.*)\nSyntaxError: (?<reason>.+)",
    },
    OwnParser {
        language: "rust",
        program: "rustfmt",
        dialects: &[&["--color=never", "--edition=2024"], &["--color=never", "--edition=2015"]],
        // `error[internal]` is about formatting.
        refusal: r"error(?:\[E[0-9]+\])?: (?<reason>.+)\n *--> <stdin>:(?<line>[0-9]+)",
    },
    OwnParser {
        language: "go",
        program: "gofmt",
        dialects: &[&["-e"]],
        refusal: r"<standard input>:(?<line>[0-9]+):[0-9]+: (?<reason>.+)",
    },
    OwnParser {
        language: "ruby",
        program: "ruby",
        dialects: &[&["--disable-gems", "-c"]],
        refusal: r"-:(?<line>[0-9]+): (?:syntax errors? found(?s:.*?)\^~* )?(?<reason>.+)",
    },
    OwnParser {
        language: "php",
        program: "php",
        dialects: &[&["-n", "-l"]],
        refusal: r"error: +(?<reason>.+) in Standard input code on line (?<line>[0-9]+)",
    },
    OwnParser {
        language: "bash",
        program: "bash",
        dialects: &[&["-O", "extglob", "-n"]],
        refusal: r"line (?<line>[0-9]+): (?<reason>.+)",
    },
];

/// Why `source` does not parse. Files in other languages, and huge ones, always pass.
pub fn check_syntax(workspace: &Workspace, path: &Path, source: &[u8]) -> Result<(), Unparsable> {
    check_edit(workspace, path, b"", source)
}

/// Refuses `new` if it has a syntax error that `old` did not have. For a new file, `old` is empty.
pub fn check_edit(
    workspace: &Workspace,
    path: &Path,
    old: &[u8],
    new: &[u8],
) -> Result<(), Unparsable> {
    let Some(language) = Language::of(path).filter(|_| new.len() as u64 <= MAX_SOURCE_BYTES) else {
        return Ok(());
    };
    let refuse =
        |SyntaxError { line, reason }, is_confirmed| Err(Unparsable { line, reason, is_confirmed });
    let by_grammar = language.added_error(old, new);
    let parser = OWN_PARSERS.iter().find(|parser| parser.language == language.name);
    let verdict = |source| parser?.verdict(workspace, source);
    // Every grammar lets some code pass that its language does not, so the parser is always asked.
    match verdict(new) {
        Some(Ok(())) => Ok(()),
        Some(Err(error)) if old.is_empty() || verdict(old) == Some(Ok(())) => {
            refuse(error, by_grammar.is_some())
        }
        _ => by_grammar.map_or(Ok(()), |error| refuse(error, false)),
    }
}

impl OwnParser {
    /// `None` if the parser is not installed, cannot read the dialect, or fails for a reason of its own.
    fn verdict(&self, workspace: &Workspace, source: &[u8]) -> Option<Result<(), SyntaxError>> {
        let mut errors = Vec::new();
        for arguments in self.dialects {
            let answer = program::ask(
                program::installed(workspace, self.program)?.args(*arguments),
                source,
            )?;
            if answer.succeeded {
                return Some(Ok(()));
            }
            let output = answer.output.to_str_lossy();
            let found = Regex::new(self.refusal).unwrap().captures(&output)?;
            if found["reason"] == *JSX_REFUSAL {
                return None;
            }
            errors.push(SyntaxError {
                line: found["line"].parse().ok()?,
                reason: found["reason"].to_owned(),
            });
        }
        // The dialect that got furthest is the one that the file is written in.
        errors.into_iter().rev().max_by_key(|error| error.line).map(Err)
    }
}
