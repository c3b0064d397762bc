//! Places in the code that a failure points at.

use std::path::PathBuf;

use super::Patterns;

/// Runaway recursion repeats its frames; the innermost and outermost tell all there is.
const MAX_FRAMES: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame {
    /// As printed: absolute, relative to some folder, or outside the workspace.
    pub path: PathBuf,
    pub line: usize,
    pub function: Option<String>,
}

/// `rest` is what the line says besides the place.
pub(super) static FRAMES: Patterns = Patterns::new(&[
    r#"^(?:E )?[ |]*File "(?<path>[^"]+)", line (?<line>\d+)(?:,? in (?<function>.+))?"#,
    r"^(?<path>[^ :][^:]*\.py):(?<line>\d+):(?: in (?<function>.+)| \w+)?$", // pytest
    r"^thread '.*panicked at (?<path>.+?):(?<line>\d+):\d+:$",               // Rust
    r"^ *--> (?<path>.+?):(?<line>\d+):\d+$",                                // rustc
    r"^\s+(?:at )?(?:\S*/)?(?<class>[\w.$]+)\.(?<function>[\w$<>]+)\((?<path>\w+\.java):(?<line>\d+)\)",
    r"^ +(?:at )?(?:async |new )?(?<function>[^ (]+)(?: \[as \w+\])? \((?<path>.+?):(?<line>\d+):\d+\)(?: \{)?$", // node
    r"^ +at (?:async )?(?<path>.+?):(?<line>\d+):\d+(?: \{)?$", // node, Rust
    r"^ +❯ (?:(?<function>\S+) )?(?<path>\S+?):(?<line>\d+):\d+$", // vitest
    r"^\t(?<path>.+\.go):(?<line>\d+)(?: \+0x\w+)?$",           // go
    r"^(?<path>\S+)\((?<line>\d+),\d+\): (?<rest>error .*)",    // tsc
    r"^\[ERROR\] (?<path>\S+):\[(?<line>\d+),\d+\] (?<rest>.*)", // javac under Maven
    r"^\S+: (?<path>\S+):(?<line>\d+): (?<function>.+?): (?<rest>Assertion .*)", // C
    r"^ *(?<path>(?:file://)?[^ :'(]+\.[a-z]+):(?<line>\d+)(?::\d+)?(?:(?::| -) (?<rest>.*)|:)?$", // gcc, go, node
]);

/// Innermost first.
pub(super) fn read(lines: &[&str]) -> Vec<Frame> {
    let mut frames: Vec<_> = lines.iter().filter_map(|line| frame(line)).collect();
    let is_python = frames.iter().any(|frame| frame.path.extension().is_some_and(|it| it == "py"));
    if is_python && !lines.iter().any(|line| line.contains("most recent call first")) {
        frames.reverse();
    }
    frames.dedup_by(|a, b| (&a.path, a.line) == (&b.path, b.line));
    if frames.len() > MAX_FRAMES {
        frames.drain(MAX_FRAMES / 2..frames.len() - MAX_FRAMES / 2);
    }
    frames
}

fn frame(line: &str) -> Option<Frame> {
    let found = FRAMES.captures(line)?;
    // A Java frame has only the file's name, and the class gives its folders.
    let package = found.name("class").and_then(|class| class.as_str().rsplit_once('.'));
    let folder = package.map(|(package, _)| package.replace('.', "/")).unwrap_or_default();
    Some(Frame {
        path: PathBuf::from(folder).join(found["path"].trim_start_matches("file://")),
        line: found["line"].parse().ok()?,
        function: found.name("function").map(|function| function.as_str().to_owned()),
    })
}
