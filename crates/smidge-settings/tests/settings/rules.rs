use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use smidge_settings::Action::{self, Allow, Ask, Deny};
use smidge_settings::{Rule, Rules, Subject};

fn rules(rules: &[(Action, &str)]) -> Rules {
    let rule = |(action, pattern): &(Action, &str)| Rule {
        action: *action,
        tool: None,
        pattern: Some(pattern.to_string()),
    };
    Rules(rules.iter().map(rule).collect())
}

fn of_command(rules: &Rules, line: &str) -> Option<Action> {
    rules.verdict("shell", Subject::Command(line))
}

#[test]
fn deny_beats_ask_beats_allow() {
    let rules = rules(&[(Deny, "git push *"), (Allow, "*"), (Ask, "git *")]);
    let verdicts = ["ls > $x", "git log", "git push"].map(|line| of_command(&rules, line));
    assert_eq!(verdicts, [Some(Allow), Some(Ask), Some(Deny)]);
}

#[test]
fn a_rule_covers_the_tools_that_it_names() {
    let rules = Rules(vec![Rule { action: Ask, tool: Some("MCP_*".into()), pattern: None }]);
    assert_eq!(rules.verdict("mcp_fetch", Subject::None), Some(Ask));
    assert_eq!(rules.verdict("read", Subject::None), None);
}

#[test]
fn an_allow_pattern_lets_nothing_else_through() {
    let rules = rules(&[(Allow, "git status*"), (Allow, "ls *")]);
    for line in ["git status", " ls\n", "git status -s && ls 'a;b' \"c|d\" e\\;f '$(g)'"] {
        assert_eq!(of_command(&rules, line), Some(Allow), "{line}");
    }
    for line in [
        "",
        "lsof",
        "git status; rm x",
        "git status\nrm x",
        "git status & rm x",
        "git status | sh",
        "git status $(rm x)",
        "git status \"`rm x`\"",
        "git status <(rm x)",
        "git status > x",
        "git status $X",
        "git status # '\nrm x # '",
        "git status \\\\; rm x",
        "git status $'\\''; rm x #'",
        "git status; rm 'x",
        "git status; rm x\\",
        "'git status'/../x",
        "PAGER=x git status",
    ] {
        assert_eq!(of_command(&rules, line), None, "{line}");
    }
}

#[test]
fn a_deny_pattern_finds_the_command_wherever_it_stands() {
    let rules = rules(&[(Deny, "rm *")]);
    for line in [
        "rm",
        "cd a&&rm x",
        "  rm\tx",
        "/bin/rm x",
        "\\r\"m\" x",
        "r\\\nm x",
        "rm>log x",
        "2>&1 rm x",
        "A='b c' rm x",
        "(rm x)",
        "{ rm x; }",
        "for f in *; do rm $f; done",
        "echo \"$(echo \"a b\"; rm x)\"",
        "echo `rm x`",
        "sudo -u me rm x",
        "ls | xargs rm",
        "find . -exec rm {} +",
        "bash -c 'cd a; rm x'",
        "ls # it's\nrm x",
    ] {
        assert_eq!(of_command(&rules, line), Some(Deny), "{line}");
    }
    for line in ["rmdir x", "grep rm x", "git commit -m 'Tidy; rm old files'", "cat a/rm > b"] {
        assert_eq!(of_command(&rules, line), None, "{line}");
    }
}

#[test]
fn paths_match_as_people_write_them() {
    let rules = rules(&[(Allow, "./src/"), (Ask, "**/Cargo.lock"), (Deny, "db/*"), (Deny, "gen")]);
    for (path, verdict) in [
        ("src/a/b.rs", Some(Allow)),
        ("src/../b.rs", None),
        ("Cargo.lock", Some(Ask)),
        ("src/Cargo.lock", Some(Ask)),
        ("./DB/a.sql", Some(Deny)),
        ("db", Some(Deny)),
        ("gen/a.rs", Some(Deny)),
        ("general.rs", None),
    ] {
        assert_eq!(rules.verdict("edit", Subject::Path(path.as_ref())), verdict, "{path}");
    }
}

/// Whether the real shell, given `line`, runs the function `other`.
fn shell_runs_other(line: &str) -> bool {
    let script = format!("ok() {{ :; }}; other() {{ echo ran >&3; }}; exec 3>&1 >&2\n{line}");
    let mut shell = std::process::Command::new("/bin/sh");
    !shell.args(["-c", &script]).env("PATH", "/nonexistent").output().unwrap().stdout.is_empty()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn what_the_shell_runs_is_never_allowed_and_always_denied(
        pieces in prop::collection::vec(select(&[
            " ", ";", "&&", "|", "\n", "'", "\"", "\\", "#", "`", " ok ", " other ", "; other ",
            "\nother ", " $(other) ", "'a'",
        ][..]), 0..7),
    ) {
        let line = format!("ok {}", pieces.concat());
        if shell_runs_other(&line) {
            prop_assert_eq!(of_command(&rules(&[(Allow, "ok*")]), &line), None);
            prop_assert_eq!(of_command(&rules(&[(Deny, "other *")]), &line), Some(Deny));
        }
    }

    #[test]
    fn a_literal_pattern_allows_its_text_alone(text in r"[aé*\\$]{1,6}", other in r"[aé*\\$]{1,6}") {
        let rules = rules(&[(Allow, &Rule::literal(&text))]);
        prop_assert_eq!(of_command(&rules, &text), Some(Allow));
        prop_assert_eq!(of_command(&rules, &other).is_some(), other == text);
    }
}
