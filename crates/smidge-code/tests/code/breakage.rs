//! The files in `runs/broken` are what real runners printed.

use std::fs;

use proptest::prelude::*;
use smidge_code::{Breakage, breakage};
use smidge_sandbox::{Denial, Grant};

use crate::{project, seeded};

const FIX: &str = "Fix the failing test";
const FILES: [(&str, &str); 4] = [
    ("requirements.txt", "# pinned\r\nYAML-of-ours>=2\r\n"),
    ("package.json", r#"{"devDependencies": {"@acme/pad": "1", "jest": "29"}}"#),
    ("go.mod", "module shop\n"),
    ("store.py", ""),
];

fn printed(name: &str) -> String {
    fs::read_to_string(format!("{}/tests/code/runs/{name}.txt", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

fn denial(grant: &str) -> Denial {
    Denial { what: grant.into(), grant: Some(grant.parse::<Grant>().unwrap()) }
}

/// The verdict in a few words.
fn verdict(files: &[(&str, &str)], request: &str, output: &str, grants: &[&str]) -> String {
    let denials: Vec<_> = grants.iter().map(|grant| denial(grant)).collect();
    match breakage(&project(files).0, request, output, &denials) {
        None => "a bug".into(),
        Some(Breakage::Refused(_)) => "refused".into(),
        Some(Breakage::Denied(denial)) => denial.what,
        Some(Breakage::Missing { name, install }) => format!("{name}: {install}"),
    }
}

/// A Python script that died in `file`.
fn traceback(file: &str, error: &str) -> String {
    format!(
        "Traceback (most recent call last):\n  File \"{file}\", line 1, in <module>\n    x\n{error}\n"
    )
}

#[test]
fn a_name_from_the_output_is_one_word_of_the_command_to_install_it() {
    let output = "Error: Cannot find module 'left pad;x'";
    assert_eq!(verdict(&FILES, FIX, output, &[]), "left pad;x: npm add 'left pad;x'");
}

#[test]
fn requirements_are_read_as_powershell_saves_them() {
    let (workspace, _folder) = project(&[]);
    let utf_16: Vec<_> = "\u{feff}acme==1\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    fs::write(workspace.root().join("requirements.txt"), utf_16).unwrap();
    let output = traceback("a.py", "ModuleNotFoundError: No module named 'acme'");
    let install = "pip install -r requirements.txt".to_owned();
    let expected = Breakage::Missing { name: "acme".into(), install };
    assert_eq!(breakage(&workspace, FIX, &output, &[]), Some(expected));
}

const REFUSALS: [&str; 8] = [
    "pytest-refused",
    "pytest-refused-line",
    "django-refused",
    "node-refused",
    "node-refused-spec",
    "cargo-refused",
    "go-refused",
    "junit-refused",
];

#[test]
fn a_refused_connection_is_put_down_to_the_sandbox_only_if_it_denied_that_port() {
    for name in REFUSALS {
        let output = printed(&format!("broken/{name}"));
        assert_eq!(verdict(&[], FIX, &output, &["write:/etc/x", "env:KEY"]), "refused", "{name}");
        assert_eq!(verdict(&[], FIX, &output, &["port:5432"]), "port:5432", "{name}");
    }
    assert_eq!(verdict(&[], FIX, &printed("broken/go-refused"), &["port:6379"]), "refused");
}

#[test]
fn a_missing_dependency_comes_with_its_command() {
    for (name, expected) in [
        ("pytest-missing", "yaml_of_ours: pip install -r requirements.txt"),
        ("pytest-conftest", "yaml_of_ours: pip install -r requirements.txt"),
        ("unittest-missing", "yaml_of_ours: pip install -r requirements.txt"),
        ("node-missing", "left-pad: npm add left-pad"),
        ("node-missing-spec", "left-pad: npm add left-pad"),
        ("cargo-missing", "left-pad: cargo fetch"),
        ("go-missing", "github.com/lib/pq: go mod download"),
        ("go-nosum", "github.com/lib/pq: go mod tidy"),
        ("go-unlisted", "github.com/lib/pq: go get github.com/lib/pq"),
        ("javac-missing", "org.junit: "),
        ("java-noclass", "org.junit.runner: "),
        (
            "maven-missing",
            "org.apache.maven.plugins:maven-resources-plugin: mvn dependency:go-offline test",
        ),
    ] {
        assert_eq!(
            verdict(&FILES, FIX, &printed(&format!("broken/{name}")), &[]),
            expected,
            "{name}"
        );
    }
    assert_eq!(verdict(&FILES, FIX, "> jest\nsh: 1: jest: not found\n", &[]), "jest: npm install");
}

#[test]
fn a_module_of_the_projects_own_is_work_to_do() {
    let files = [
        ("app.py", ""),
        ("test_app.py", ""),
        ("shop/cart.py", ""),
        ("pyproject.toml", "name = \"slugs\""),
    ];
    for (request, file, module, expected) in [
        (FIX, "test_app.py", "slugs", "a bug"),
        (FIX, "app.py", "shop.prices", "a bug"),
        (FIX, "app.py", "cart", "a bug"),
        (FIX, "app.py", "jsno", "a bug"),
        (FIX, "app.py", "urllib2", "a bug"),
        ("Write the tariffs module", "app.py", "tariffs", "a bug"),
        ("Fix the yaml loader", "app.py", "yaml", "yaml: pip install pyyaml"),
        (FIX, "test_app.py", "numpy", "numpy: pip install numpy"),
        (FIX, "app.py", "tabulate", "tabulate: pip install tabulate"),
    ] {
        let output = traceback(file, &format!("ModuleNotFoundError: No module named '{module}'"));
        assert_eq!(verdict(&files, request, &output, &[]), expected, "{module}");
    }
    for own in ["./cart", "cart", "shop/cart", "@/cart", "pth"] {
        let output = printed("broken/node-missing").replace("left-pad", own);
        assert_eq!(verdict(&files, FIX, &output, &[]), "a bug", "{own}");
    }
    let go = printed("broken/go-unlisted").replace("github.com/lib/pq", "shop/prices");
    assert_eq!(verdict(&FILES, FIX, &go, &[]), "a bug");
    let java = [("src/org/junit/Own.java", "")];
    assert_eq!(verdict(&java, FIX, &printed("broken/javac-missing"), &[]), "a bug");
}

#[test]
fn one_real_failure_means_work_whatever_else_went_wrong() {
    let grants = ["port:5432", "network", "write:/var/log/cart.log", "env:HOME_URL"];
    for (real, broken) in [
        ("pytest", "pytest-refused"),
        ("pytest-import", "pytest-missing"),
        ("unittest", "unittest-missing"),
        ("node-tap", "node-refused"),
        ("node-spec", "node-missing-spec"),
        ("node-script", "node-refused"),
        ("jest", "node-refused-spec"),
        ("vitest", "node-refused-spec"),
        ("cargo", "cargo-refused"),
        ("go", "go-refused"),
        ("go-verbose", "go-refused"),
        ("junit", "junit-refused"),
        ("maven", "junit-refused"),
        ("python-script", "django-refused"),
    ] {
        assert_eq!(verdict(&FILES, FIX, &printed(real), &grants), "a bug", "{real}");
        let both = printed(&format!("broken/{broken}")) + &printed(real);
        assert_eq!(verdict(&FILES, FIX, &both, &grants), "a bug", "{real}");
    }
}

#[test]
fn an_error_that_is_only_printed_expected_or_staged_stops_nothing() {
    const REFUSED: &str = "ConnectionRefusedError: [Errno 111] Connection refused";
    let logged = traceback("t.py", REFUSED).replace("<module>", "connect");
    for output in [
        format!("{REFUSED}\nwrong total\n"),
        format!("{logged}wrong total\n"),
        traceback("t.py", "ValueError: bad total") + REFUSED,
        traceback("t.py", REFUSED) + "\nDuring handling of the above exception, another exception occurred:\n\n" + &traceback("t.py", "NameError: name 'log' is not defined"),
        traceback("t.py", "AssertionError: 'ok' != 'Connection refused'"),
        "--- FAIL: TestA (0.00s)\n    a_test.go:4: cache: connection refused\n    a_test.go:9: bad total\n".into(),
        "--- FAIL: TestA (0.00s)\n    a_test.go:4: got ok, want connection refused\n".into(),
        "---- a stdout ----\ncache: Connection refused\nthread 'a' panicked at src/lib.rs:1:1:\nbad total\n".into(),
        "  1 passing (3ms)\n  2 failing\n  1) a:\n     CartError: empty\n  2) b:\n     Error: connect ECONNREFUSED\n".into(),
        printed("broken/go-refused").replace("TestConnects", "TestServerDown"),
    ] {
        assert_eq!(verdict(&[], FIX, &output, &[]), "a bug", "{output}");
    }
    for (source, expected) in [
        ("connect()", "refused"),
        ("raise ConnectionRefusedError(111, 'Connection refused')", "a bug"),
        ("assertRaises(StoreDown, connect)", "a bug"),
        ("Popen(SERVER); connect()", "a bug"),
    ] {
        assert_eq!(verdict(&[("t.py", source)], FIX, &traceback("t.py", REFUSED), &[]), expected);
    }
}

#[test]
fn a_denial_counts_only_where_the_failure_names_it() {
    let grants = ["env:DATABASE_URL", "write:/var/log/cart.log", "network", "own-servers"];
    for (error, expected) in [
        ("KeyError: 'DATABASE_URL'", "env:DATABASE_URL"),
        (
            "OSError: [Errno 30] Read-only file system: '/var/log/cart.log'",
            "write:/var/log/cart.log",
        ),
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", "network"),
        ("PermissionError: [Errno 13] Permission denied", "own-servers"),
        ("KeyError: 'total'", "a bug"),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'prices.csv'", "a bug"),
    ] {
        assert_eq!(verdict(&[], FIX, &traceback("t.py", error), &grants), expected);
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn no_text_before_a_failed_assertion_makes_it_the_environments(
        noise in "(\\PC{0,30}|Connection refused|Node.js v|  \\^|=== RUN x|FAILED a.py|\n){0,12}",
    ) {
        let output = format!("{noise}\n{}", printed("unittest"));
        prop_assert_eq!(verdict(&FILES, FIX, &output, &["port:5432"]), "a bug");
    }
}
