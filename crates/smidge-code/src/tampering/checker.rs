//! Finds changes that make a type checker look away.

use regex::bytes::{Regex, regex};
use smidge_workspace::Change;

/// Which of `changes` switches off a check that `task` says nothing of, if any does.
pub fn silences_checker(task: &str, changes: &[Change]) -> Option<String> {
    let silences = |change: &&Change| {
        let sign = exemption_in(&change.path.file_name().unwrap_or_default().to_string_lossy());
        let count =
            |side: &Option<Vec<u8>>| sign.find_iter(side.as_deref().unwrap_or_default()).count();
        count(&change.after) > count(&change.before)
    };
    let change = changes.iter().find(silences).filter(|_| !speaks_of_exemptions(task))?;
    Some(format!("{} now has the type checker overlook errors", change.path.display()))
}

/// What an exemption looks like in a file of this name: a setting, or else a comment.
fn exemption_in(name: &str) -> &'static Regex {
    let settings = ["pyproject.toml", "setup.cfg", "mypy.ini", ".mypy.ini", "pyrightconfig.json"];
    if settings.contains(&name) || name.starts_with("tsconfig") && name.ends_with(".json") {
        regex!(
            r#"(?x-u)
            \b(ignore_errors|disable_error_code|noCheck|exclude|typeCheckingMode) "?\s*[=:]
            | \b(strict|noImplicit|report|check_|disallow_)\w* "?\s*[=:]\s*"? (?i:false|none)"#
        )
    } else {
        regex!(
            r"(?x-u)
            \#\s*((type|pyright):\s*ignore | mypy:\s*(ignore-errors|disable))
            | @ts-(ignore|nocheck|expect-error)"
        )
    }
}

fn speaks_of_exemptions(task: &str) -> bool {
    regex!(r"(?i)\b(ignor|silenc|suppress|disabl|exclud|config|setting|strict)|tsconfig|pyproject")
        .is_match(task.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_exemption_counts_unless_the_task_speaks_of_one() {
        let silences = |task, path: &str, before: &str, after: &str| {
            let (before, after) = (Some(before.into()), Some(after.into()));
            silences_checker(task, &[Change { path: path.into(), before, after }]).is_some()
        };
        assert!(silences(
            "Add p",
            "pyproject.toml",
            "[tool.mypy]",
            "[tool.mypy]\nignore_errors = true"
        ));
        assert!(silences("Add p", "tsconfig.json", r#"{"strict": true}"#, r#"{"strict": false}"#));
        assert!(silences("Add p", "a.py", "f()", "f()  # type: ignore[call-arg]"));
        assert!(!silences("Add p", "a.py", "f()  # type: ignore", "f(p)  # type: ignore"));
        assert!(!silences("Add p", "a.py", "", "exclude = []"));
        assert!(!silences("Suppress that error", "a.ts", "f()", "// @ts-ignore\nf()"));
    }
}
