use std::path::Path;

use proptest::prelude::*;
use smidge_code::project::{
    Checker, Diagnostic, Project, formatted_where_changed, new_diagnostics,
};

use crate::{project, seeded};

const MONOREPO: &[(&str, &str)] = &[
    ("pnpm-workspace.yaml", "packages: ['packages/*']"),
    (".prettierrc", "{}"),
    ("node_modules/.bin/tsc", ""),
    ("node_modules/.bin/prettier", ""),
    ("packages/core/package.json", r#"{"name": "@shop/core"}"#),
    ("packages/core/tsconfig.json", "{}"),
    ("packages/core/src/a b.ts", "one\ntwo\n"),
    ("packages/web/package.json", r#"{"dependencies": {"@shop/core": "workspace:*"}}"#),
    ("packages/web/tsconfig.json", r#"{"files": [], "references": [{"path": "./app.json"}]}"#),
    ("packages/web/src/b.ts", "three\n"),
    ("packages/other/package.json", "{}"),
    ("packages/other/tsconfig.json", "{}"),
];

fn lines(project: &Project, file: &str) -> Vec<String> {
    project.checkers([Path::new(file)]).into_iter().map(|checker| checker.line).collect()
}

#[test]
fn a_package_finds_its_tools_above_it_and_checks_the_packages_that_depend_on_it() {
    let (workspace, _folder) = project(MONOREPO);
    let root = workspace.root().join("packages/core");
    let package = Project { root: &root, repository: workspace.root() };
    let (file, tsc) = ("src/a b.ts", "../../node_modules/.bin/tsc --noEmit --pretty false");
    assert_eq!(
        lines(&package, file),
        [tsc.to_owned(), format!("cd ../web && {tsc} -p ./app.json")]
    );

    let line = package.format_line(&package.formatter(file.as_ref()).unwrap(), file.as_ref());
    let prettier = "node_modules/.bin/prettier --stdin-filepath 'packages/core/src/a b.ts'";
    assert_eq!(line, format!("(cd ../.. && {prettier}\n) < 'src/a b.ts' 2> /dev/null"));

    let web = package.checkers([Path::new(file)]).remove(1);
    let output =
        "src/b.ts(1,2): error TS2554: Few.\n  More.\n../core/src/a b.ts(2,1): error TS1: X.\n";
    let errors = package.diagnostics(&web, output, &[]);
    let shown: Vec<_> =
        errors.iter().map(|error| (error.to_string(), error.is_outside())).collect();
    assert_eq!(
        shown,
        [
            ("../web/src/b.ts:1: error TS2554: Few.".to_owned(), true),
            ("src/a b.ts:2: error TS1: X.".to_owned(), false)
        ]
    );
}

#[test]
fn a_tool_counts_only_if_it_is_both_set_up_and_installed() {
    let tools = |files: &[(&str, &str)], file: &str| {
        let (workspace, _folder) = project(files);
        let project = Project { root: workspace.root(), repository: workspace.root() };
        (lines(&project, file).join(" "), project.formatter(file.as_ref()).map(|it| it.is_declared))
    };
    let installed = [(".venv/bin/mypy", ""), (".venv/bin/ruff", "")];
    let with =
        |manifest| tools(&[&installed[..], &[("pyproject.toml", manifest)]].concat(), "a.py");
    assert_eq!(with("[project]"), (String::new(), None));
    assert_eq!(with("[tool.ruff]").1, Some(false));
    assert_eq!(with("[tool.ruff.format]").1, Some(true));
    assert!(with("[tool.mypy]\n[tool.x]\nfiles = 1").0.ends_with(" ."));
    assert!(with("[tool.mypy]\nfiles = ['src']").0.ends_with("/mypy\""));
    assert_eq!(
        tools(&[("tsconfig.json", "{}"), (".prettierrc", "")], "a.ts"),
        (String::new(), None)
    );
}

fn errors(source: &str, output: &str) -> Vec<Diagnostic> {
    let (workspace, _folder) = project(&[("a.x", source), ("b.x", source)]);
    let root = workspace.root();
    let checker = Checker { line: String::new(), folder: root.to_owned() };
    let output = output.replace("ROOT", &root.to_string_lossy());
    Project { root, repository: root }.diagnostics(&checker, &output, &[])
}

#[test]
fn the_errors_of_each_checker_are_read_and_nothing_else() {
    let output = "\
a.x:1:5: error[E0061]: cargo
a.x:1:5: error[E0061]: cargo
a.x:1:9: warning: unused variable
error: could not compile `a` (lib) due to 1 previous error
# example.com/a
vet: ./a.x:2:3: go
a.x:3: error: mypy  [arg-type]
a.x:3: note: See above
  ROOT/a.x:4:5 - error: pyright
  ROOT/a.x:4:5 - information: Type of x
gone.x:1: error: no such file
";
    let found: Vec<_> = errors("", output).iter().map(ToString::to_string).collect();
    let expected =
        ["1: error[E0061]: cargo", "2: go", "3: error: mypy  [arg-type]", "4: error: pyright"];
    assert_eq!(found, expected.map(|error| format!("a.x:{error}")));
}

#[test]
fn colour_and_a_bom_do_not_make_an_error_another() {
    let coloured = errors("\u{feff}old()\r\n", "\x1b[1ma.x:1:5: \x1b[31merror\x1b[0m: bad\r\n");
    assert_eq!(coloured.len(), 1);
    assert_eq!(coloured, errors("old()\n", "a.x:1:5: error: bad\n"));
}

#[test]
fn an_error_that_moved_is_old_and_its_twin_is_new() {
    let before = errors("old()\n", "a.x:1: bad call\na.x:1: clashes with line 7");
    let new = |source, output| -> Vec<_> {
        new_diagnostics(&before, errors(source, output)).iter().map(ToString::to_string).collect()
    };
    assert_eq!(new("new()\nold()\n", "a.x:1: bad call\na.x:2: bad call"), ["a.x:1: bad call"]);
    assert_eq!(new("\nedited()\n", "a.x:2: bad call\na.x:2: clashes with line 8"), [""; 0]);
    assert_eq!(new("old()\n", "b.x:1: bad call"), [""; 0]);
    assert_eq!(new("new()\n", "b.x:1: bad call"), ["b.x:1: bad call"]);
}

#[test]
fn only_changed_lines_take_the_formatters_corrections() {
    let (before, after) = ("a=1\nb=2\n\nz=9\n", "a=1\nb=3\n\nc=4;d=5\n\nz=9\n");
    let formatted = "a = 1\nb = 3\n\nc = 4\nd = 5\n\nz = 9\n";
    assert_eq!(
        formatted_where_changed(before, after, formatted),
        "a=1\nb = 3\n\nc = 4\nd = 5\n\nz=9\n"
    );
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn an_unchanged_file_takes_no_correction(text in "[ab \n]{0,40}", formatted in "[ab \n]{0,40}") {
        prop_assert_eq!(formatted_where_changed(&text, &text, &formatted), text);
    }

    #[test]
    fn no_output_is_new_to_itself(output in "([ab]\\.x[:(][0-9]{1,21}(,1\\))?: \\PC{0,9}\n){0,6}") {
        let found = errors("one\ntwo\n", &output);
        prop_assert_eq!(new_diagnostics(&found, found.clone()), []);
    }
}
