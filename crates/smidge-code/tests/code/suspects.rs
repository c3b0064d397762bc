use smidge_code::{TestReport, suspects};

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
