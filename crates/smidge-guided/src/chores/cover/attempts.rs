//! Turns the model's examples into things to run: each call in them, and the same with other values.

use regex::regex;
use serde::Serialize;
use smidge_code::Language;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub(super) struct Attempt {
    pub steps: Vec<String>,
    /// The expression whose value a test would pin.
    pub call: String,
    /// The bytes of the module to replace first, and with what.
    pub fault: Option<(usize, usize, String)>,
}

/// The whole statements that `example` begins with.
fn statements(language: &Language, example: &str) -> Vec<String> {
    let (mut all, mut open) = (Vec::new(), String::new());
    let mut lines = example.lines().filter(|it| !it.trim().is_empty()).peekable();
    while let Some(line) = lines.next() {
        open = open + line + "\n";
        let goes_on = lines.peek().is_some_and(|it| it.starts_with([' ', '\t']));
        let parses =
            |end| language.syntax_error([open.trim_end(), end].concat().as_bytes()).is_none();
        if !goes_on && (parses("\n") || parses(";\n")) {
            all.push(std::mem::take(&mut open).trim_end().trim_end_matches(';').to_owned());
        }
    }
    all
}

/// One for each value that `example` computes or prints, and one for how it leaves its first variable.
pub(super) fn attempts(language: &Language, example: &str) -> Vec<Attempt> {
    let (mut all, mut steps, mut first) = (Vec::new(), Vec::new(), None);
    let attempt = |steps: &[String], call: &str| Attempt {
        steps: steps.into(),
        call: call.into(),
        fault: None,
    };
    for statement in statements(language, example) {
        let shown = regex!(
            r#"(?s)^(?:print|console\.log)\((.*)\)$|^assert (.*?)(?: (?:==|is) .*)?$|^(.*\)) ===? |^println!\("[^"]*", (.*)\)$|^assert_eq!\((.*?\)), |^assert!\((.*)\)$"#
        );
        if let Some(found) = shown.captures(&statement) {
            all.extend(found.iter().skip(1).flatten().map(|call| attempt(&steps, call.as_str())));
            continue;
        }
        match regex!(r"(?s)^(?:(?:const|let|let mut|var) )?(\w+)(?:: [^=]+)? = (.*)")
            .captures(&statement)
        {
            Some(found) => {
                all.push(attempt(&steps, &found[2]));
                first.get_or_insert_with(|| found[1].to_owned());
            }
            None => all.push(attempt(&steps, &statement)),
        }
        steps.push(statement);
    }
    all.extend(first.filter(|_| steps.len() > 1).map(|name| attempt(&steps, &name)));
    all.retain(|it| it.call.contains('(') || !it.steps.is_empty());
    all
}

/// `attempt` with one value changed to a `plain` one or to one that `code` holds, or with one of the `options` set.
pub(super) fn variations(
    attempt: &Attempt,
    code: &str,
    plain: &[&str],
    options: &[String],
) -> Vec<Attempt> {
    let literal = regex!(
        r#""(?:[^"\\\n]|\\.){0,40}"|'(?:[^'\\\n]|\\.){0,40}'|\b[0-9]+(\.[0-9]+)?\b|\b([Tt]rue|[Ff]alse|None|null)\b|\[[^\[\]]*\]"#
    );
    let mut values: Vec<_> =
        literal.find_iter(code).map(|it| it.as_str()).filter(|it| !it.starts_with('[')).collect();
    values.extend(plain);
    values.sort_unstable();
    values.dedup();
    let (parts, mut all) =
        ([&attempt.steps[..], std::slice::from_ref(&attempt.call)].concat(), Vec::new());
    for (at, part) in parts.iter().enumerate() {
        let swapped = literal.find_iter(part).flat_map(|old| {
            let others = values.iter().filter(move |new| **new != old.as_str());
            others.map(move |new| format!("{}{new}{}", &part[..old.start()], &part[old.end()..]))
        });
        let open = part.strip_suffix(')').filter(|_| at == attempt.steps.len());
        let extended = open.iter().flat_map(|open| {
            options.iter().map(move |it| {
                format!("{open}{}{it})", if open.ends_with('(') { "" } else { ", " })
            })
        });
        for new in extended.chain(swapped) {
            let mut steps = parts.clone();
            steps[at] = new;
            all.extend(steps.pop().map(|call| Attempt { steps, call, fault: None }));
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(path: &str, example: &str) -> Vec<(usize, String)> {
        let all = attempts(Language::of(path.as_ref()).unwrap(), example);
        all.into_iter().map(|it| (it.steps.len(), it.call)).collect()
    }

    #[test]
    fn each_value_in_an_example_is_an_attempt() {
        let expected = [(0, "Box(\n  1)"), (1, "a.add(2)"), (2, "a.size"), (2, "a")]
            .map(|(n, it)| (n, it.into()));
        assert_eq!(calls("a.py", "a = Box(\n  1)\na.add(2)\nassert a.size == 9\na.cut("), expected);
        assert_eq!(
            calls("a.js", "const a = Box(\n  1);\na.add(2);\nconsole.log(a.size);\na.cut("),
            expected
        );
    }

    #[test]
    fn one_value_is_varied_at_a_time() {
        let attempt = Attempt { steps: Vec::new(), call: "f2('a')".into(), fault: None };
        let all = variations(&attempt, "if x == 'b': y[0]", &["''"], &["deep=True".into()]);
        assert_eq!(
            all.iter().map(|it| &it.call).collect::<Vec<_>>(),
            ["f2('a', deep=True)", "f2('')", "f2('b')"]
        );
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn an_attempt_is_made_of_the_examples_own_text(example in r"(f\(|\)|é| = |'|1|\n|print\(| ){0,12}") {
            for (_, call) in calls("a.py", &example) {
                assert!(call.lines().all(|line| example.contains(line)));
            }
        }
    }
}
