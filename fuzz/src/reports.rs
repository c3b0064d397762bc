//! What test runners and checkers print. The input is such an output.

use std::sync::LazyLock;

use smidge_code::project::{Checker, Project, new_diagnostics};
use smidge_code::{TestReport, breakage, focused_command};
use smidge_sandbox::{Denial, Grant};
use smidge_workspace::Workspace;

use crate::{Target, seeds, texts};

pub(crate) const TARGET: Target =
    Target { name: "reports", check, seeds, source: "smidge-code/src/report" };

const RUNNERS: [&str; 6] =
    ["pytest", "python -m unittest", "cargo test", "go test ./...", "node --test", "npm test"];

/// The project that the seeds are about. It is only read.
static WORKSPACE: LazyLock<Workspace> = LazyLock::new(|| {
    let root = seeds::in_crates("smidge-code/tests/code/runs/project");
    Workspace::open(&root, tempfile::tempdir().unwrap().path()).unwrap()
});

/// Short runs of lines, since a mutation in a long output seldom matters.
fn seeds() -> Vec<String> {
    let files = seeds::files("smidge-code/tests/code/runs");
    let lines: Vec<_> = files.iter().flat_map(|file| file.lines()).collect();
    let runs = lines.chunks(8).map(|run| run.join("\n").replace("$ROOT/", ""));
    runs.chain(seeds::cases("smidge-code/tests/code/breakage.rs")).collect()
}

fn check(input: &[u8]) {
    let [output, request] = texts(input);
    let root = WORKSPACE.root();
    let checker = Checker { line: String::new(), folder: root.to_owned() };
    let denials = [Denial { what: String::new(), grant: Some(Grant::Port(5432)) }];
    let max_bytes = input.len() % 300;
    let read = |output: &str| {
        let report = TestReport::parse(output);
        let excerpt = report.excerpt(&WORKSPACE, max_bytes);
        assert!(excerpt.len() <= max_bytes);
        let errors = Project { root, repository: root }.diagnostics(&checker, output, &[]);
        assert_eq!(new_diagnostics(&errors, errors.clone()), []);
        let clues = (report.undefined_name(&WORKSPACE), report.unrelated(&request));
        let broken = breakage(&WORKSPACE, &request, output, &denials);
        (report.failing, (report.counts, report.frames, excerpt, errors, clues, broken))
    };
    let plain = read(&output);

    // Colour and line endings make no difference.
    if !output.contains(['\x1b', '\r']) {
        let dressed = output.replace('\n', "\x1b[0m\r\n\x1b[1;31m");
        assert_eq!(read(&dressed), plain);
    }
    // Whatever a test is called, it stays within its quotes.
    let runner = RUNNERS[input.len() % RUNNERS.len()];
    if let Some(focused) = focused_command(runner, &plain.0) {
        let words = shell_words::split(&focused).unwrap();
        assert!(words.len() <= 4 + 2 * plain.0.len(), "{focused}");
    }
    TestReport::default().add_trace(&WORKSPACE, &output);
}
