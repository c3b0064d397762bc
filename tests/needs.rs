//! For tests that need something which a machine may lack. Each crate's tests include this file.
#![allow(dead_code, reason = "not every crate's tests use all of it")]

use std::io::Write;

/// Says that this test does not run. Where nothing may be skipped, as in CI, it fails the test.
#[track_caller]
pub(crate) fn skip(reason: &str) {
    assert!(std::env::var_os("SMIDGE_TEST_NO_SKIPS").is_none(), "cannot run: {reason}");
    let thread = std::thread::current();
    let line = format!("skipped {}: {reason}\n", thread.name().unwrap_or("a test"));
    // The harness would hide `eprintln!` for a test that passes.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// A variable that `./dev test` sets. Without it, the test is skipped.
#[track_caller]
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok();
    if value.is_none() {
        skip(&format!("{name} is not set"));
    }
    value
}
