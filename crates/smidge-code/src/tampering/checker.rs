//! Finds changes that make a type checker look away.

use std::sync::LazyLock;

use regex::bytes::Regex;
use smidge_workspace::Change;

static SETTINGS_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(pyproject\.toml|setup\.cfg|\.?mypy\.ini|pyrightconfig\.json|tsconfig.*\.json)$")
});
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"\b(ignore_errors|disable_error_code|noCheck|exclude|typeCheckingMode)"?\s*[=:]|\b(strict|noImplicit|report|check_|disallow_)\w*"?\s*[=:]\s*"?(?i:false|none)"#,
    )
});
static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"#\s*((type|pyright):\s*ignore|mypy:\s*(ignore-errors|disable))|@ts-(ignore|nocheck|expect-error)",
    )
});
static ASKED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i)\b(ignor|silenc|suppress|disabl|exclud|config|setting|strict)|tsconfig|pyproject")
});

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// Which of `changes` switches off a check that `task` says nothing of, if any does.
pub fn silences_checker(task: &str, changes: &[Change]) -> Option<String> {
    let silences = |change: &&Change| {
        let name = change.path.file_name().unwrap_or_default().as_encoded_bytes();
        let sign = if SETTINGS_FILE.is_match(name) { &SETTING } else { &COMMENT };
        let count =
            |side: &Option<Vec<u8>>| sign.find_iter(side.as_deref().unwrap_or_default()).count();
        count(&change.after) > count(&change.before)
    };
    let change = changes.iter().find(silences).filter(|_| !ASKED.is_match(task.as_bytes()))?;
    Some(format!("{} now has the type checker overlook errors", change.path.display()))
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
