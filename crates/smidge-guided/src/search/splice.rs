//! Joins the start of a new body to the rest of the old one.

use crate::unit::{FENCE, indentation};

/// The most lines that are waited for, when new code opens a block.
const MAX_NEW_LINES: usize = 4;

/// The bodies that begin as `written` does and end as `old` does. `None` while `written` has not
/// finished the line on which they part, or a block that this opens.
pub(super) fn splices(old: &str, written: &str) -> Option<Vec<String>> {
    let old: Vec<_> = old.split('\n').collect();
    let mut new: Vec<_> = written.split('\n').collect();
    let unfinished = new.pop()?;
    let mut old_code = (0..old.len()).filter(|&at| at == 0 || !old[at].trim().is_empty());
    let mut new_code = (0..new.len()).filter(|&at| at == 0 || !new[at].trim().is_empty());
    let (from, parting) = loop {
        match (old_code.next().unwrap_or(old.len()), new_code.next()) {
            (ours, Some(theirs)) if old.get(ours).is_some_and(|it| same(it, new[theirs])) => {}
            (ours, Some(theirs)) => break (ours, theirs),
            (ours, None) if unfinished.starts_with(FENCE) => {
                return Some(vec![old[..ours].join("\n")]);
            }
            (_, None) => return None,
        }
    };
    let fresh = &new[parting..];
    let join = |taken: usize, resume: usize| {
        [&old[..from], &fresh[..taken], old.get(resume..).unwrap_or_default()].concat().join("\n")
    };

    let opens = |line: &str| line.trim_end().ends_with([':', '{']);
    let replaces_like = old.get(from).is_some_and(|line| {
        opens(line) == opens(fresh[0])
            && line.split_whitespace().next() == fresh[0].split_whitespace().next()
    });
    let mut bodies = vec![join(1, from + 1)];
    // It may be a line of its own, or the next old line with the ones between left out.
    let rejoins =
        |line: &str| (from..old.len()).find(|&at| !line.trim().is_empty() && same(old[at], line));
    bodies.extend(rejoins(fresh[0]).map(|at| join(0, at)));
    if from == 0 || replaces_like && !opens(fresh[0]) {
        return Some(bodies);
    }
    if !opens(fresh[0]) {
        bodies.push(join(1, from));
        return Some(bodies);
    }

    let is_inside =
        |line: &str| line.trim().is_empty() || indentation(line) > indentation(fresh[0]);
    let inner = fresh[1..].iter().take_while(|line| is_inside(line)).count();
    if let Some(at) = fresh.get(1).and_then(|line| rejoins(line)) {
        bodies.push(join(1, at));
    } else if 1 + inner < fresh.len() || !is_inside(unfinished) {
        let closer = fresh.get(1 + inner).unwrap_or(&unfinished).trim_start().starts_with('}');
        let closer = closer.then(|| format!("{}}}", &fresh[0][..indentation(fresh[0])]));
        let block = [&fresh[..=inner], closer.as_deref().as_slice()].concat();
        bodies.push([&old[..from], &block, &old[from..]].concat().join("\n"));
    } else if fresh.len() < MAX_NEW_LINES && !(replaces_like && fresh.len() > 1) {
        return None;
    }
    Some(bodies)
}

fn same(old: &str, new: &str) -> bool {
    old.trim_end() == new.trim_end()
}

#[cfg(test)]
mod tests {
    use super::splices;

    const OLD: &str = "\n  a = 1\n\n  if a:\n    b()\n  return a";

    #[track_caller]
    fn gives(written: &str, expected: &str) {
        let bodies = splices(OLD, written).unwrap();
        assert!(bodies.contains(&expected.to_owned()), "{bodies:#?}");
    }

    #[test]
    fn a_line_is_replaced_added_or_dropped() {
        gives("\n  a = 2\n", &OLD.replace('1', "2"));
        gives("\n  a = 1\n  if not a:\n    b()\n", &OLD.replace("if", "if not"));
        gives("\n  a = 1\n  c()\n ", &OLD.replace("  if", "  c()\n  if"));
        gives("\n  a = 1\n  return a\n", "\n  a = 1\n\n  return a");
        gives("\n  a = 1\n  if a:\n    b()\n```", "\n  a = 1\n\n  if a:\n    b()");
        gives(&format!("{OLD}\n  z()\n"), &format!("{OLD}\n  z()"));
    }

    #[test]
    fn a_new_block_is_waited_for_and_added_whole() {
        for unfinished in
            ["", "\n  a = 2", "\n  a = 1\n  if", "\n  if x:\n", "\n  if x:\n    y()\n  "]
        {
            assert_eq!(splices(OLD, unfinished), None, "{unfinished}");
        }
        gives("\n  if x:\n    y()\n  a", &format!("\n  if x:\n    y(){OLD}"));
        gives("\n  if (x) {\n    y()\n  }", &format!("\n  if (x) {{\n    y()\n  }}{OLD}"));
    }
}
