use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use smidge_workspace::edit::replace;

fn scraps(most: usize) -> impl Strategy<Value = String> {
    let scraps = vec![
        "a", "b:", "é", "“", "\"", " ", "  ", "\t", "\n", "\n", "\r\n", "\r", "1\t", "2|", "\\n",
        "\\", "{", "}", "# ...", "\u{a0}", "\u{feff}", "\u{2028}",
    ];
    vec(select(scraps), 0..most).prop_map(|scraps| scraps.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_panics(
        before in scraps(6), old in scraps(6), after in scraps(6), new in scraps(8), lead in scraps(2),
    ) {
        let file = [before, old.clone(), after].concat();
        for old in [lead + &old, old.replace(' ', "\t"), format!("\n{old} \n\n"), old] {
            if let Err(refusal) = replace(file.as_bytes(), &old, &new) {
                prop_assert!(refusal.to_string().contains(';'));
            }
        }
    }

    #[test]
    fn bytes_outside_the_match_never_change(
        before in vec(any::<u8>(), 0..40),
        after in vec(any::<u8>(), 0..40),
        real in select(vec!["", "\t", "  ", "      "]),
        typed in select(vec!["", "\t", "    "]),
        ending in select(vec!["\n", "\r\n"]),
    ) {
        let file = |lines: &[&str]| {
            let lines: String = lines.iter().map(|line| [real, line, ending].concat()).collect();
            [b"#", &before[..], b"\n", lines.as_bytes(), &after, b"."].concat()
        };
        let old = format!("{typed}first()\n{typed}second()");
        let new = format!("{typed}one()\n{typed}two()\n{typed}three()");
        let result = replace(&file(&["first()", "second()"]), &old, &new);
        prop_assert_eq!(result, Ok(file(&["one()", "two()", "three()"])));
    }
}
