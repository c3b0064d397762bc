//! How many tests passed, failed and were skipped.

use regex::regex;
use serde::Serialize;

use super::Patterns;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub passed: usize,
    /// Errors included.
    pub failed: usize,
    /// Expected failures and deselected tests included.
    pub skipped: usize,
}

/// Lines of totals, whose numbers come before their words.
static NUMBER_FIRST: Patterns = Patterns::new(&[
    r"^(?:=+ )?(?:\d+ [a-z ]+,? )+in [\d.]+ ?s", // pytest
    r"^(?:=+ )?no tests ran in ",
    r"^test result: ",                                            // cargo
    r"^ +Summary \[.*\] \S+ tests? run: ",                        // nextest
    r"^Tests: +\d+ [a-z]",                                        // jest
    r"^ +Tests  \d+ [a-z]",                                       // vitest
    r"^ +\d+ (?:passing \(|failing$|pending$)",                   // mocha
    r"^\[ +\d+ tests (?:successful|failed|skipped|aborted) +\]$", // JUnit 5
    r"^OK \(\d+ tests?\)$",                                       // JUnit 4
    r"^Ran \d+ tests? in ",                                       // unittest
]);

/// Lines of totals, whose numbers come after their words.
static WORD_FIRST: Patterns = Patterns::new(&[
    r"^(?:OK|FAILED) \([a-z ]+=\d+",                     // unittest
    r"^[#ℹ] (?:pass|fail|cancelled|skipped|todo) +\d+$", // node, tape
    r"^(?:\[\w+\] )?Tests run: \d+(?:, +\w+: \d+)+$",    // Maven, JUnit 4
]);

pub(super) fn read(lines: &[&str]) -> Option<Counts> {
    // Without `-v`, go names only the tests that fail.
    let is_verbose_go = lines.iter().any(|line| line.starts_with("=== RUN "));
    let mut counts = is_verbose_go.then(Counts::default);
    for line in lines {
        let verdict = line.trim_start().strip_prefix("--- ").and_then(|rest| rest.split_once(':'));
        let pairs = match verdict {
            Some((word, _)) if is_verbose_go => {
                counts.get_or_insert_default().add(word, 1, false);
                continue;
            }
            _ if NUMBER_FIRST.is_match(line) => {
                regex!("(?<number>[0-9]+) (?:tests )?(?<word>[a-z]+(?: run)?)")
            }
            _ if WORD_FIRST.is_match(line) => {
                regex!("(?<word>[A-Za-z]+(?: [a-z]+)?)(?:=|:? +)(?<number>[0-9]+)")
            }
            _ => continue,
        };
        // These give the number that ran, of which the others are a part.
        let are_of_total = line.starts_with(['O', 'F']) || line.contains("Tests run: ");
        let counts = counts.get_or_insert_default();
        for pair in pairs.captures_iter(line) {
            let number = pair["number"].parse::<u32>().unwrap_or_default();
            counts.add(&pair["word"], number as usize, are_of_total);
        }
    }
    counts
}

impl Counts {
    fn add(&mut self, word: &str, number: usize, is_of_total: bool) {
        let count = match word.to_lowercase().as_str() {
            "passed" | "pass" | "passing" | "successful" | "xpassed" => &mut self.passed,
            "failed"
            | "fail"
            | "failing"
            | "failures"
            | "error"
            | "errors"
            | "cancelled"
            | "unexpected successes" => &mut self.failed,
            "skipped" | "skip" | "ignored" | "pending" | "todo" | "aborted" | "xfailed"
            | "deselected" | "filtered" | "expected failures" => &mut self.skipped,
            // Totals: "Tests run: 3", "OK (3 tests)" and "Ran 3 tests in".
            "tests run" | "test" | "tests" | "in" => return self.passed += number,
            _ => return,
        };
        *count += number;
        if is_of_total {
            self.passed = self.passed.saturating_sub(number);
        }
    }
}
