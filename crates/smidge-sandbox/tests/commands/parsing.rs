use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use smidge_sandbox::{Grant, package_manager_grants, runs_outside_later};

#[test]
fn a_grant_is_one_short_string() {
    for text in
        ["port:5432", "socket:/a:b", "read:~/x", "write:/d/", "env:A", "own-servers", "network"]
    {
        let grant: Grant = serde_json::from_value(text.into()).unwrap();
        assert_eq!(serde_json::to_value(grant).unwrap(), text);
    }
    assert_eq!(" Port: 80 ".parse::<Grant>().unwrap(), Grant::Port(80));
    for text in ["", "port:0", "port:70000", "port:http", "read:", "env:A=b", "network:on", "all"] {
        assert!(text.parse::<Grant>().unwrap_err().to_string().contains("port:NUMBER"), "{text}");
    }
}

#[test]
fn only_one_downloading_command_gets_the_network() {
    for line in [
        "pip install 'requests>=2' -e .[test]",
        ".venv/bin/pip3 install -r requirements.txt",
        "python3.12 -m pip download six",
        "uv pip install ruff",
        "npm ci\n",
        "pnpm add -D vitest",
        "cargo fetch",
        "go mod tidy",
    ] {
        assert!(package_manager_grants(line).unwrap().contains(&Grant::Network), "{line}");
    }
    for line in [
        "",
        "pip list",
        "npm test",
        "uv run script.py",
        "go mod",
        "./npm install",
        "PATH=.venv/bin/pip install x",
        "pip install \"$(cat key)\"",
        "pip install 'x",
    ] {
        assert_eq!(package_manager_grants(line), None, "{line}");
    }
}

#[test]
fn what_runs_later_is_known_by_its_name() {
    for path in
        [".envrc", "a/.ENVRC", ".husky/pre-commit", "./.smidge/x", "node_modules/../.mcp.json"]
    {
        assert!(runs_outside_later(path), "{path}");
    }
    for path in ["", "envrc", ".envrc.md", ".vscode", "tasks.json", "node_modules/p/.husky/x"] {
        assert!(!runs_outside_later(path), "{path}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_grant_reads_back_as_itself(text in "(port|read|write|socket|env|network):?[ 0-9a-z/~:=é]{0,6}") {
        if let Ok(grant) = text.parse::<Grant>() {
            prop_assert_eq!(grant.to_string().parse::<Grant>().unwrap(), grant);
        }
    }

    #[test]
    fn a_second_command_never_rides_along(
        argument in r#"[a-z ]{0,5}('[a-z;"]{0,3}'|"[a-z;']{0,3}")?"#,
        joint in r"(;|&&|\|\||\||&|\n|\$\(|`|>)",
    ) {
        let one = format!("npm install {argument}");
        prop_assert!(package_manager_grants(&one).is_some());
        prop_assert_eq!(package_manager_grants(&format!("{one}{joint}other")), None);
    }
}
