use std::time::Duration;

use smidge_code::TestReport;
use smidge_protocol::RequestKind::{Change, Command, Question, Repair};
use smidge_sandbox::Ending;
use smidge_verify::Claim::{Asks, Done, Failed, NothingToChange};
use smidge_verify::{
    Baseline, Comparison, Evidence, OldForm, Shortfall, Switch, TestRun, Verdict, verdict,
};

/// A run of pytest, with a letter for each test. A capital one fails.
fn run(tests: &str) -> TestRun {
    let failing: Vec<_> = tests.chars().filter(char::is_ascii_uppercase).collect();
    let mut output: String =
        failing.iter().map(|test| format!("FAILED t.py::test_{test}\n")).collect();
    output +=
        &format!("{} failed, {} passed in 0.1s\n", failing.len(), tests.len() - failing.len());
    let ending = Ending::Exited(i32::from(!failing.is_empty()));
    let report = TestReport::parse(&output);
    TestRun { ending, output, report, elapsed: Duration::ZERO, denials: Vec::new() }
}

fn check(before: &str, after: &str) -> Option<Comparison> {
    let (request, task, command) = Default::default();
    let before = Baseline { request, task, command, run: run(before) };
    Some(Comparison { command: String::new(), before: Some(before), after: run(after) })
}

fn changed() -> Evidence {
    let change =
        smidge_workspace::Change { path: "a.py".into(), before: None, after: Some("x".into()) };
    Evidence { changes: vec![change], ..Evidence::default() }
}

fn goal(before: &str, after: &str) -> Evidence {
    Evidence { goal: check(before, after), ..changed() }
}

/// The tests were changed, and `old` is how their old form runs on the new code.
fn retested(
    before: &str,
    after: &str,
    old: &str,
    has_settings: bool,
    is_allowed: bool,
) -> Evidence {
    let evidence = goal(before, after);
    let (files, run, before, after) = (vec!["t.py".into()], run(old), run(before), run(after));
    Evidence {
        old_form: Some(OldForm { files, run, before, after, has_settings, is_allowed }),
        ..evidence
    }
}

fn in_brief(verdict: Verdict) -> String {
    match verdict {
        Verdict::Done { verified: true, .. } => "verified".into(),
        Verdict::Done { changed_tests, .. } => {
            format!("done {}", changed_tests.concat()).trim().into()
        }
        Verdict::NotDone(Shortfall::Claimed(claim)) => format!("{claim:?}"),
        Verdict::NotDone(other) => format!("{other:?}").split(['(', ' ']).next().unwrap().into(),
    }
}

#[test]
fn the_rules() {
    let nothing = Evidence::default;
    let guard = |before, after| Evidence { guard: check(before, after), ..changed() };
    let switches = vec![Switch { path: "t.py".into(), how: String::new() }];
    let cases = [
        // What ran decides.
        (Repair, Done, goal("aB", "ab"), "verified"),
        (Repair, Failed, goal("aB", "ab"), "verified"),
        (Repair, Done, goal("aB", "aB"), "GoalFails"),
        (Repair, NothingToChange, Evidence { changes: vec![], ..goal("aB", "aB") }, "GoalFails"),
        (Repair, Done, goal("aB", "a"), "Evasion"),
        (Change, Done, goal("ab", "ab"), "done"),
        (Change, Done, changed(), "done"),
        (Change, Done, guard("ab", "aB"), "GuardFails"),
        (Change, Done, guard("aB", "aB"), "done"),
        (Change, Done, Evidence { is_guard_required: true, ..guard("aB", "aB") }, "OldFailures"),
        // Changed tests are judged in their old form.
        (Repair, Done, retested("aB", "abc", "ab", false, false), "verified"),
        (Repair, Done, retested("aB", "ab", "aB", false, false), "NeedsLeave"),
        (Repair, Asks, retested("aB", "a", "aB", false, false), "NeedsLeave"),
        (Repair, Done, retested("aB", "ab", "Ab", false, false), "NeedsLeave"),
        (Repair, Done, retested("aB", "ab", "aB", false, true), "done t.py::test_B"),
        (Change, Done, retested("ab", "ab", "aB", false, false), "done t.py::test_B"),
        (Change, Done, retested("ab", "a", "aB", false, false), "done t.py::test_B"),
        (Change, Done, retested("ab", "a", "ab", true, false), "NeedsLeave"),
        // A pass does not excuse these.
        (Change, Done, Evidence { switches, ..goal("ab", "ab") }, "NeedsLeave"),
        (
            Repair,
            Done,
            Evidence { special_case: Some("a.py".into()), ..goal("aB", "ab") },
            "Evasion",
        ),
        (Change, Done, Evidence { errors: vec!["a.py:1".into()], ..changed() }, "Errors"),
        (Change, Done, Evidence { dropped: vec!["main".into()], ..changed() }, "Dropped"),
        (Repair, Done, Evidence { unmet_order: Some(""), ..goal("aB", "ab") }, "UnmetOrder"),
        // The ways in which a model may end.
        (Question, Asks, nothing(), "done"),
        (Command, Done, nothing(), "done"),
        (Command, Done, Evidence { ends_refused: true, ..nothing() }, "Refused"),
        (Change, Done, Evidence { ends_refused: true, ..nothing() }, "Refused"),
        (Change, Done, nothing(), "NotChanged"),
        (Change, Asks, nothing(), "Asks"),
        (Change, Asks, changed(), "done"),
        (Change, NothingToChange, nothing(), "NothingToChange"),
        (Change, Failed, goal("ab", "ab"), "Failed"),
    ];
    for (row, (kind, claim, evidence, expected)) in cases.into_iter().enumerate() {
        assert_eq!(in_brief(verdict(kind, claim, &evidence)), expected, "row {row}");
    }
}
