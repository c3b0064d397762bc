//! `runs/` holds what each runner printed for `runs/project`, with `$ROOT` for that folder.

use std::path::Path;

use proptest::prelude::*;
use smidge_code::{Counts, TestReport, suspects};
use smidge_workspace::Workspace;

use crate::{project, seeded};

/// Checks the counts (passed, failed, skipped), the failing tests, the first suspects in any order,
/// and the excerpt.
#[track_caller]
fn check(run: &str, counts: Option<[usize; 3]>, failing: &[&str], blamed: &[&str], excerpt: &str) {
    let (runs, state) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/code/runs"),
        tempfile::tempdir().unwrap(),
    );
    let workspace = Workspace::open(&runs.join("project"), state.path()).unwrap();
    let output = std::fs::read_to_string(runs.join(run).with_extension("txt")).unwrap();
    let output = output.replace("$ROOT", workspace.root().to_str().unwrap());
    for output in [output.clone(), output.replace('\n', "\r\n")] {
        let report = TestReport::parse(&output);
        assert_eq!(
            report.counts,
            counts.map(|[passed, failed, skipped]| Counts { passed, failed, skipped })
        );
        assert_eq!(report.failing, failing);
        assert_eq!(report.excerpt(&workspace, 600), excerpt);
        let found = suspects(&workspace, "", "", &report).into_iter().take(blamed.len());
        let mut found: Vec<_> =
            found.map(|it| format!("{} {}", it.path.display(), it.symbol.name)).collect();
        found.sort();
        assert_eq!(found, blamed);
    }
}

const PYTHON: &[&str] = &["cart.py mean", "cart.py total"];
const NODE: &[&str] = &["cart.js mean", "cart.js total"];
const JAVA: &[&str] =
    &["src/main/java/shop/Cart.java Cart.share", "src/main/java/shop/Cart.java Cart.total"];

#[test]
fn pytest() {
    let failing = ["test_cart.py::CartTest::test_adds", "test_cart.py::CartTest::test_empty"];
    check(
        "pytest",
        Some([1, 2, 1]),
        &failing,
        PYTHON,
        "self.assertEqual(cart.total([1, 2]), 3)\nAssertionError: 4 != 3",
    );
    let failing =
        ["test_values.py::test_total[prices0-3]", "test_values.py::test_total[prices1-0]"];
    check(
        "pytest-values",
        Some([0, 2, 0]),
        &failing,
        &PYTHON[1..],
        "assert cart.total(prices) == expected\nassert 4 == 3\n+  where 4 = total([1, 2])",
    );
    check(
        "pytest-import",
        Some([0, 1, 0]),
        &["test_missing.py"],
        &[],
        "from cart import discount\nImportError: cannot import name 'discount' from 'cart'",
    );
}

#[test]
fn unittest_and_django() {
    let failing = ["test_cart.CartTest.test_empty", "test_cart.CartTest.test_adds"];
    let excerpt = "self.assertEqual(cart.mean([]), 0)\nreturn sum(prices) / len(prices)\nZeroDivisionError: division by zero";
    check("unittest", Some([1, 2, 1]), &failing, PYTHON, excerpt);
    check("django", Some([1, 2, 1]), &failing, PYTHON, excerpt);
}

#[test]
fn plain_scripts() {
    check(
        "python-script",
        None,
        &[],
        &PYTHON[1..],
        "assert total(\n    [1, 2]\n) == 3\nAssertionError",
    );
    check(
        "node-script",
        None,
        &[],
        &NODE[1..],
        "assert.deepStrictEqual([cart.total([1, 2])], [3]);\nAssertionError: Expected values to be strictly deep-equal:\nactual: [ 4 ],\nexpected: [ 3 ],",
    );
    check(
        "c-assert",
        None,
        &[],
        &["cart.c total"],
        "assert(total(1, 2) == 3);\nAssertion `total(1, 2) == 3' failed.",
    );
}

#[test]
fn cargo() {
    let excerpt = "assert_eq!(super::total(&[1, 2]), 3);\nassertion `left == right` failed\nleft: 4\nright: 3";
    check(
        "cargo",
        Some([1, 2, 1]),
        &["tests::adds", "tests::empty"],
        &["src/lib.rs mean", "src/lib.rs total"],
        excerpt,
    );
}

#[test]
fn go() {
    let excerpt = "t.Errorf(\"got %d, want 3\", got)\ngot 4, want 3";
    check("go", None, &["TestAdds", "TestEmpty"], &["cart.go First", "cart.go Total"], excerpt);
    check("go-verbose", Some([1, 1, 0]), &["TestAdds"], &["cart.go Total"], excerpt);
}

#[test]
fn node() {
    let (counts, failing) = (Some([1, 2, 1]), ["adds up", "may be empty"]);
    let statement = "assert.strictEqual(cart.total([1, 2]), 3);";
    check(
        "node-tap",
        counts,
        &failing,
        NODE,
        &format!("{statement}\nExpected values to be strictly equal:\nexpected: 3\nactual: 4"),
    );
    check(
        "node-spec",
        counts,
        &failing,
        NODE,
        &format!(
            "{statement}\nAssertionError: Expected values to be strictly equal:\nactual: 4,\nexpected: 3,"
        ),
    );
}

#[test]
fn jest_and_vitest() {
    let statement = "expect(cart.total([1, 2])).toBe(3);";
    check(
        "jest",
        Some([1, 2, 1]),
        &["cart › adds up", "cart › may be empty"],
        NODE,
        &format!("{statement}\nExpected: 3\nReceived: 4"),
    );
    let failing = ["jest.test.js > cart > adds up", "jest.test.js > cart > may be empty"];
    check(
        "vitest",
        Some([1, 2, 1]),
        &failing,
        NODE,
        &format!(
            "{statement}\nAssertionError: expected 4 to be 3 // Object.is equality\n- Expected\n+ Received\n- 3\n+ 4"
        ),
    );
}

#[test]
fn mocha_and_tape() {
    let excerpt = "assert.strictEqual(cart.total([1, 2]), 3);\nAssertionError: Expected values to be strictly equal:\n4 !== 3\n+ expected - actual\n-4\n+3";
    check("mocha", Some([1, 2, 1]), &["cart › adds up", "cart › may be empty"], NODE, excerpt);
    let excerpt = "t.deepEqual([cart.total([1, 2])], [3]);\nexpected: [ 3 ]\nactual:   [ 4 ]";
    check("tape", Some([1, 1, 0]), &["should be deeply equivalent"], &NODE[1..], excerpt);
}

#[test]
fn junit() {
    let failing = ["shop.CartTest.nobody", "shop.CartTest.adds"];
    let excerpt = "assertEquals(0, Cart.share(2, 0));\nreturn sum / people;\njava.lang.ArithmeticException: / by zero";
    check("junit", Some([1, 2, 0]), &failing, JAVA, excerpt);
    check("junit5", Some([1, 2, 1]), &["CartTest:nobody", "CartTest:adds"], JAVA, excerpt);
    check("maven", Some([1, 2, 1]), &failing, JAVA, &excerpt.replace("return sum / people;\n", ""));
}

#[test]
fn compilers() {
    check(
        "tsc",
        None,
        &[],
        &["types.ts count"],
        "return prices.length;\nerror TS2322: Type 'number' is not assignable to type 'string'.",
    );
    check(
        "gcc",
        None,
        &[],
        &["cart.c total"],
        "return a + b + TAX;\nerror: ‘TAX’ undeclared (first use in this function)",
    );
    check(
        "rustc",
        None,
        &[],
        &["broken.rs total"],
        "prices.len()\nerror[E0308]: mismatched types\nexpected `u32`, found `usize`\nhelp: you can convert a `usize` to a `u32` and panic if the converted value doesn't fit",
    );
}

#[test]
fn suites_are_summed() {
    let output = "test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s\n\
        Ran 1 test in 0.1s\n\nOK\nRan 3 tests in 0.1s\n\nOK (skipped=1, expected failures=1)\n\
        ===== 1 failed, 4 passed, 2 deselected, 3 warnings in 61.00s (0:01:01) =====\n";
    assert_eq!(TestReport::parse(output).counts, Some(Counts { passed: 8, failed: 1, skipped: 5 }));
}

#[test]
fn a_tests_name_may_be_in_any_script() {
    for (output, name) in [
        ("FAIL: test_größe (t.Maße.test_größe)", "t.Maße.test_größe"),
        ("1) 合計(shop.CartTest)", "shop.CartTest.合計"),
    ] {
        assert_eq!(TestReport::parse(output).failing, [name]);
    }
}

#[test]
fn unknown_output_is_shown_from_its_end() {
    let output: String = (1..=100).map(|step| format!("step {step}\n")).collect();
    let excerpt = TestReport::parse(&output).excerpt(&project(&[]).0, 600);
    assert!(excerpt.starts_with("step 89\n") && excerpt.ends_with("step 100"), "{excerpt}");
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn an_excerpt_of_any_lines_fits(picks in prop::collection::vec(any::<prop::sample::Index>(), 0..60), max_bytes in 0..400_usize) {
        const OUTPUT: &str = concat!(
            include_str!("runs/pytest.txt"), include_str!("runs/unittest.txt"), include_str!("runs/vitest.txt"),
            include_str!("runs/go-verbose.txt"), include_str!("runs/node-spec.txt"), include_str!("runs/gcc.txt"),
        );
        let lines: Vec<_> = OUTPUT.lines().collect();
        let output: Vec<_> = picks.iter().map(|pick| *pick.get(&lines)).collect();
        let (workspace, _folder) = project(&[("cart.py", &"é(".repeat(400))]);
        prop_assert!(TestReport::parse(&output.join("\n")).excerpt(&workspace, max_bytes).len() <= max_bytes);
    }
}
