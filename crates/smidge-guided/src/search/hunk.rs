//! Reads the rest of a diff's hunk, as a small model writes it.
//!
//! It is often unsure what its new lines replace, or goes on to copy old ones. So one hunk gives
//! several readings, and the tests choose.

use super::sites::Site;
use crate::unit::indentation;

/// How far ahead of the site a line of the hunk is looked for.
const REACH: usize = 8;

/// The unit's new texts, each with its share of the hunk's chance. `hunk` begins with a `+`.
pub(super) fn readings(old: &[String], site: Site, hunk: &str) -> Vec<(String, f64)> {
    let (mut new, mut resume) = (Vec::new(), site.at + usize::from(site.replaces));
    let ahead = |from: usize, line: &str| {
        let is_same = |at: &usize| old[*at].trim() == line.trim() && !line.trim().is_empty();
        (from..old.len().min(from + REACH)).find(is_same)
    };
    for line in hunk.lines() {
        match line.split_at_checked(1) {
            Some(("+", added)) => new.push(added.trim_end().to_owned()),
            Some(("-", removed)) => resume = ahead(resume, removed).map_or(resume, |at| at + 1),
            _ => break,
        }
    }
    new.retain(|line| !line.is_empty());
    align(&mut new, old, site.at);
    let Some(last) = new.last() else { return Vec::new() };

    // Each takes so many new lines, and goes on at that old one.
    let mut ways = vec![(new.len(), resume, 1.0)];
    let is_telling = |line: &str| line.contains(char::is_alphanumeric);
    let rejoin = |(taken, line): (usize, &String)| {
        let from = if taken == 0 { site.at + 1 } else { site.at };
        let at = ahead(from, line).filter(|&at| is_telling(line) && old[at].trim_end() == line)?;
        Some((taken, at, if taken == 0 { 0.2 } else { 0.8 }))
    };
    ways.extend(new.iter().enumerate().find_map(rejoin));
    ways.extend(ahead(resume, last).filter(|_| new.len() > 1).map(|at| (new.len(), at + 1, 0.8)));
    ways.push((statement_end(&new, 0), site.at + usize::from(site.replaces), 0.5));
    if site.at < old.len() {
        ways.push((new.len(), statement_end(old, site.at), 0.4));
        ways.push((new.len(), site.at, 0.3));
    }
    let mut readings: Vec<(String, f64)> = Vec::new();
    for (taken, resume, share) in ways {
        let text = [&old[..site.at], &new[..taken], &old[resume..]].concat().join("\n");
        if readings.iter().all(|(known, _)| *known != text) {
            readings.push((text, share));
        }
    }
    readings
}

/// The `+` before a line can put its indentation out by one.
fn align(new: &mut [String], old: &[String], at: usize) {
    let margin = |line: &String| line[..indentation(line)].to_owned();
    let code = || old.iter().filter(|line| !line.trim().is_empty());
    let there = old[at..].iter().find(|line| !line.trim().is_empty()).or(code().next_back());
    let (Some(theirs), Some(ours)) = (new.first().map(margin), there.map(margin)) else { return };
    if code().all(|line| margin(line) != theirs) {
        for line in new {
            *line = line.strip_prefix(&theirs).map_or(line.clone(), |rest| format!("{ours}{rest}"));
        }
    }
}

/// The line after the one at `start`, those that are indented under it, and any that closes them.
fn statement_end(lines: &[String], start: usize) -> usize {
    let depth = indentation(&lines[start]);
    let is_inside = |line: &&String| line.trim().is_empty() || indentation(line) > depth;
    let end = start + 1 + lines[start + 1..].iter().take_while(is_inside).count();
    let closes = |line: &String| {
        indentation(line) == depth && line.trim_start().starts_with(['}', ')', ']'])
    };
    end + usize::from(lines.get(end).is_some_and(closes))
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "def f(a):\n  b = g(a)\n  if b:\n    h()\n  return b";

    fn texts(at: usize, replaces: bool, hunk: &str) -> Vec<String> {
        let old: Vec<_> = OLD.lines().map(String::from).collect();
        let site = Site { at, replaces, weight: 1.0 };
        readings(&old, site, hunk).into_iter().map(|(text, _)| text).collect()
    }

    #[test]
    fn a_hunk_is_read_as_written_and_as_it_may_be_meant() {
        for (at, replaces, hunk, old, new) in [
            (1, true, "+  b = k(a)\n   if b:", "g(a)", "k(a)"),
            (1, true, "+   b = k(a)\n```", "g(a)", "k(a)"),
            (
                1,
                false,
                "+  if not a:\n+    return 0\n",
                "  b =",
                "  if not a:\n    return 0\n  b =",
            ),
            (2, false, "+  k()\n+  if b:\n+    h()\n", "  if b", "  k()\n  if b"),
            (2, true, "+  k()\n-    h()\n", "if b:\n    h()", "k()"),
            (2, true, "+  k()\n", "if b:\n    h()", "k()"),
            (1, true, "+  b = k(a)\n+  junk()\n", "g(a)", "k(a)"),
            (5, false, "+  k()\n", "return b", "return b\n  k()"),
        ] {
            assert!(texts(at, replaces, hunk).contains(&OLD.replace(old, new)), "{hunk}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_hunk_leaves_what_is_above_its_site(
            hunk in r"\+(\n[-+]?|  |\t|é|\}|h\(\)|if b:|return b){0,12}",
            at in 0..=5_usize,
            replaces: bool,
        ) {
            let above = OLD.lines().take(at).collect::<Vec<_>>().join("\n");
            assert!(texts(at, replaces && at < 5, &hunk).iter().all(|it| it.starts_with(&above)));
        }
    }
}
