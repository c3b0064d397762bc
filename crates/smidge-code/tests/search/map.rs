use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::Project;

#[test]
fn without_a_task_the_most_used_definition_comes_first() {
    let map = Project::shop().index().map("", 1000);
    assert!(
        map.starts_with("shop/money.py\n 1: class Money\n  2: def add(self, other)\n"),
        "{map}"
    );
    assert!(map.contains("\ndeploy.lua\n"), "{map}");
}

#[test]
fn a_small_map_shows_what_the_task_needs_under_its_class() {
    assert_eq!(
        Project::shop().index().map("a discount is applied twice", 23),
        "shop/cart.py\n 3: class Cart\n  7: def apply_discount(self, percent)\n"
    );
}

#[test]
fn a_constant_is_shown_without_its_value() {
    let project =
        Project::new(&[("a.js", "const t = 'hunter2';\n"), ("b.py", "KEY = 'hunter2'\n")]);
    assert_eq!(project.index().map("", 100), "a.js\n 1: const t\nb.py\n 1: KEY\n");
}

#[test]
fn a_file_name_cannot_forge_lines_or_escapes() {
    let project = Project::new(&[("a\n\x1b[2Jb.py", "def f(x='\x1b[2J'): pass\n")]);
    assert_eq!(project.index().map("", 100), "a\u{fffd}\u{fffd}[2Jb.py\n 1: def f(x=' [2J')\n");
}

#[test]
fn any_task_keeps_within_any_budget() {
    let index = Project::shop().index();
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let task = "(cart|Money|shop|py|total|\", line |[0-9]{1,3}|[./:(` \n]|\\PC){0,30}";
    let fits = |(task, tokens): (String, usize)| {
        let map = index.map(&task, tokens);
        prop_assert!(map.len() <= 3 * tokens);
        prop_assert!(tokens < 30 || !map.is_empty());
        Ok(())
    };
    TestRunner::new(config).run(&(task, 0..150usize), fits).unwrap();
}
