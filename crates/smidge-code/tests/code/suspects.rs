use std::process::Command;
use std::time::{Duration, SystemTime};

use smidge_code::{Coverage, TestReport, suspects};
use smidge_workspace::Workspace;

use crate::project;

const SHOP: &[(&str, &str)] = &[
    (
        "shop/text.py",
        "def slug(name):\n    return name.lower()\n\ndef pad(name):\n    return name + ' '\n",
    ),
    (
        "shop/cart.py",
        "def net(price):\n    return price / 0\n\ndef total(prices):\n    return sum(net(p) for p in prices)\n",
    ),
    ("test_cart.py", "from shop.cart import *\n\ndef test_sum():\n    assert total([1]) == 1\n"),
    ("test_text.py", "from shop.text import *\n\nassert pad('a') == 'a'\n"),
];

fn ranked(files: &[(&str, &str)], task: &str, command: &str, output: &str) -> Vec<String> {
    let (workspace, _folder) = project(files);
    let found = suspects(&workspace, task, command, &TestReport::parse(output));
    found.into_iter().map(|suspect| suspect.symbol.name).collect()
}

#[test]
fn the_innermost_frame_comes_first_and_tests_never() {
    let output = "Traceback (most recent call last):\n  File \"test_cart.py\", line 4, in test_sum\n  \
        File \"shop/cart.py\", line 5, in total\n  File \"shop/cart.py\", line 2, in net\nZeroDivisionError\n";
    assert_eq!(ranked(SHOP, "", "pytest", output), ["net", "total", "slug", "pad"]);
}

#[test]
fn what_a_failing_test_calls_fades_with_distance() {
    let output = "FAILED test_cart.py::test_sum - assert 2 == 1\n";
    assert_eq!(ranked(SHOP, "", "pytest", output)[..2], ["total", "net"]);
}

#[test]
fn a_hang_leaves_the_command_and_the_task() {
    assert_eq!(ranked(SHOP, "", "python3 test_text.py", "")[0], "pad");
    assert_eq!(ranked(SHOP, "`slug` never returns", "pytest", "")[0], "slug");
}

/// Three functions that a test reaches alike, through a table.
const PLUGINS: &[(&str, &str)] = &[
    (
        "lib/ops.py",
        "def one(x):\n    return x\n\ndef two(x):\n    return x\n\ndef three(x):\n    return -x\n\n\
        def apply(name, x):\n    return globals()[name](x)\n",
    ),
    (
        "test_ops.py",
        "import unittest\nfrom ops import apply\n\nclass T(unittest.TestCase):\n    \
        def test_a(self):\n        assert apply('one', 1) == apply('two', 1)\n    \
        test_c = test_d = test_e = test_f = test_g = test_h = test_i = test_j = test_k = test_a\n    \
        def test_b(self):\n        assert apply('one', 1) == apply('three', 1)\n",
    ),
];

fn first(workspace: &Workspace, report: &TestReport) -> String {
    suspects(workspace, "", "", report).remove(0).symbol.name
}

fn shell(workspace: &Workspace, line: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec 2>&1\n{line}")]).current_dir(workspace.root());
    String::from_utf8(shell.output().unwrap().stdout).unwrap()
}

#[test]
fn a_trace_finds_what_only_failing_tests_execute() {
    let (workspace, _folder) = project(PLUGINS);
    let command = "PYTHONPATH='lib' python3 -m unittest # it's quoted";
    let mut report = TestReport::parse(&shell(&workspace, command));
    assert_eq!(first(&workspace, &report), "apply");
    let traced = report.traced_command(&workspace, command, Duration::from_secs(60)).unwrap();
    report.add_trace(&workspace, &shell(&workspace, &traced));
    assert_eq!(first(&workspace, &report), "three");
    assert_eq!(
        TestReport::default().traced_command(&workspace, "cargo test", Duration::from_secs(60)),
        None
    );
}

#[test]
fn nodes_counts_tell_the_failing_tests_lines_from_the_passing_ones() {
    let ops = "exports.one = function one(x) {\n  return x;\n};\nexports.two = function two(x) {\n  return -x;\n};\n";
    let tests = "const test = require('node:test'), assert = require('assert'), ops = require('./ops');\n\
        test('good', () => assert(ops['one'](1) + ops['one'](2) > 0));\n\
        test('bad', () => assert(ops['one'](1) + ops['two'](2) > 0));\n";
    let (workspace, _folder) = project(&[("ops.js", ops), ("ops.test.js", tests)]);
    let (command, limit) = ("node --test", Duration::from_secs(60));
    let mut report = TestReport::parse(&shell(&workspace, command));

    let covering =
        report.coverage_command(&workspace, command, limit, &["ops.js".into()], &[]).unwrap();
    let covered = Coverage::parse(&workspace, &shell(&workspace, &covering)).lines;
    assert!(covered.contains(&("ops.js".into(), 2)) && !covered.contains(&("ops.js".into(), 5)));
    let traced = report.traced_command(&workspace, command, limit).unwrap();
    report.add_trace(&workspace, &shell(&workspace, &traced));
    assert_eq!(first(&workspace, &report), "two");
}

#[test]
fn gos_counts_name_files_by_their_module() {
    let source = "package ops\nfunc One() int {\n\treturn 1\n}\nfunc Two() int {\n\treturn -2\n}\n";
    let (workspace, _folder) = project(&[("ops/ops.go", source)]);
    let run = |one| {
        format!(
            "mode: count\nx.org/m/ops/ops.go:2.16,4.2 1 {one}\nx.org/m/ops/ops.go:5.16,7.2 1 1\nsmidge-next-run\n"
        )
    };
    let mut report = TestReport::default();
    report.add_trace(&workspace, &(run(9) + &run(1)));
    let best = suspects(&workspace, "", "", &report).remove(0);
    assert_eq!((&*best.symbol.name, best.lines.get(&6)), ("Two", Some(&1.0)));
}

#[test]
fn a_trace_tells_where_a_test_hangs() {
    let library = "def outer():\n    globals()['spin']()\n\ndef spin():\n    while True: pass\n";
    let (workspace, _folder) =
        project(&[("lib.py", library), ("test_lib.py", "import lib\nlib.outer()\n")]);
    let mut report = TestReport::default();
    let traced =
        report.traced_command(&workspace, "python3 test_lib.py", Duration::from_secs(2)).unwrap();
    report.add_trace(&workspace, &shell(&workspace, &traced));
    assert_eq!(first(&workspace, &report), "spin");
    assert_eq!(
        report.excerpt(&workspace, 200),
        "lib.outer()\nwhile True: pass\nTimeoutError: it never finished"
    );
}

#[test]
fn a_changed_function_rises_and_git_runs_nothing_of_the_repository() {
    let (workspace, _folder) =
        project(&[("a.py", "def a():\n    return 1\n\ndef b():\n    return 2\n")]);
    let commit = "git add . && git -c user.name=a -c user.email=a@example.com -c commit.gpgsign=false commit -qm a";
    let edit = "sed s/2/3/ a.py > new && mv new a.py";
    let traps = "git config core.fsmonitor 'touch ran' && git config filter.f.clean 'touch ran'";
    assert_eq!(shell(&workspace, &format!("git init -q -b main && {commit}")), "");
    assert_eq!(first(&workspace, &TestReport::default()), "a");
    assert_eq!(shell(&workspace, edit), "");
    assert_eq!(first(&workspace, &TestReport::default()), "b");
    assert_eq!(
        shell(&workspace, &format!("{commit} && {traps} && echo '* filter=f' > .gitattributes")),
        ""
    );
    assert_eq!(first(&workspace, &TestReport::default()), "b");
    assert!(!workspace.root().join("ran").exists());
}

#[test]
fn a_file_written_after_the_others_rises() {
    let (workspace, _folder) =
        project(&[("a.py", "def a(): 1\n"), ("b.py", "def b(): 1\n"), ("c.py", "def c(): 1\n")]);
    let file = std::fs::File::options().write(true).open(workspace.root().join("b.py")).unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(3600)).unwrap();
    assert_eq!(first(&workspace, &TestReport::default()), "b");
}

#[test]
fn an_unfinished_body_rises() {
    for (path, source) in [
        (
            "a.py",
            "def a():\n    return 1\ndef b():\n    '''Doc.'''\ndef test_it():\n    a(), b()\n",
        ),
        (
            "a.py",
            "def a():\n    return 1\ndef b():\n    raise NotImplementedError\ndef test_it():\n    a(), b()\n",
        ),
        ("a.rs", "fn a() { 1 }\nfn b() { todo!() }\n#[test]\nfn it() { a(); b(); }\n"),
        (
            "a.js",
            "function a() { 1 }\nfunction b() {\n  // To do.\n}\ntest('it', () => { a(); b(); });\n",
        ),
    ] {
        assert_eq!(ranked(&[(path, source)], "", "", "")[0], "b", "{source}");
    }
}

#[test]
fn a_large_workspace_is_parsed_as_names_lead_into_it() {
    let filler = format!(
        "def unrelated():\n{}",
        "    # Much to read, and nothing to do with the test.\n".repeat(2000)
    );
    let paths: Vec<_> = (0..30).map(|number| format!("other/m{number}.py")).collect();
    let mut files: Vec<_> = paths.iter().map(|path| (path.as_str(), filler.as_str())).collect();
    files.extend([
        ("x.py", "def near():\n    return far()\n"),
        ("y.py", "def far():\n    return 1\n"),
        ("test_x.py", "def test_it():\n    assert near()\n"),
    ]);
    assert_eq!(ranked(&files, "", "pytest", "FAILED test_x.py::test_it\n"), ["near", "far"]);
}

#[test]
fn a_function_keeps_the_line_that_broke_its_syntax() {
    let broken = "def b():\n\t'''Doc.'''\n x = 1\n\treturn x";
    let source = format!("def a():\n\treturn 1\n\n{broken}\n\ndef c():\n\treturn 1\n");
    let (workspace, _folder) = project(&[("a.py", &source)]);
    let report =
        TestReport::parse("  File \"a.py\", line 6\n    x = 1\nIndentationError: unindent\n");
    assert_eq!(&source[suspects(&workspace, "", "", &report).remove(0).symbol.range], broken);
}
