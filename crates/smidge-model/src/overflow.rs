//! What a server says of its window when a prompt does not fit.

use regex::regex;
use smidge_protocol::{Fault, Problem};

const SMALLEST_WINDOW: usize = 2048;

/// The window that a refusal names.
pub fn named_window(problem: &Problem) -> Option<usize> {
    let named = regex!(
        r"(?:(?:context|maximum model|maximum prompt) (?:length|size|window)(?: is| of(?: only)?|:)? \(?|tokens > )([0-9][0-9,]*)"
    );
    let window = named.captures(&problem.cause)?[1].replace(',', "").parse().ok();
    window.filter(|it| problem.fault == Fault::Overflow && *it >= SMALLEST_WINDOW)
}

#[test]
fn a_refusal_names_the_window_among_other_sizes() {
    for (cause, window) in [
        (
            "maximum context length is 16385 tokens (12411 in the messages, 9216 in the completion)",
            Some(16385),
        ),
        ("request (9000 tokens) exceeds the available context size (4096 tokens)", Some(4096)),
        ("prompt is too long: 210000 tokens > 200,000 maximum", Some(200_000)),
        ("the input of 8192 tokens is too long", None),
    ] {
        assert_eq!(named_window(&Problem::new(Fault::Overflow, cause, "")), window);
    }
}
