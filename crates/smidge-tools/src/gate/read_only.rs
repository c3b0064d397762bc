//! The short list of commands that only look.

use smidge_sandbox::project_programs;
use smidge_workspace::Workspace;
use smidge_workspace::secrets::is_secret;

const PROGRAMS: [&str; 9] = ["ls", "cat", "head", "tail", "wc", "pwd", "du", "df", "stat"];
const GIT_COMMANDS: [&str; 6] = ["status", "log", "diff", "show", "blame", "ls-files"];
const LONG_FLAGS: [&str; 12] = [
    "--",
    "--all",
    "--cached",
    "--staged",
    "--graph",
    "--name-only",
    "--name-status",
    "--oneline",
    "--porcelain",
    "--short",
    "--stat",
    "--human-readable",
];

/// If `line` is such a command and names only ordinary files of the workspace: the same command
/// with every word quoted, so that the shell interprets nothing in it.
pub(super) fn quoted(line: &str, workspace: &Workspace) -> Option<String> {
    if line.contains(|c| "|&;<>()$`*?[{\n".contains(c)) {
        return None;
    }
    let words = shell_words::split(line).ok()?;
    let (program, arguments) = match &words[..] {
        // Without the option, `git status` rewrites the index.
        [git, command, rest @ ..] if git == "git" && GIT_COMMANDS.contains(&command.as_str()) => {
            (format!("git --no-optional-locks {command}"), rest)
        }
        [program, rest @ ..] if PROGRAMS.contains(&program.as_str()) => (program.clone(), rest),
        _ => return None,
    };
    // The project may have a program of that name, which can do anything.
    if project_programs(workspace.root()).iter().any(|folder| folder.join(&words[0]).exists()) {
        return None;
    }
    let is_harmless = |word: &String| match word.strip_prefix('-') {
        _ if word.starts_with("--") => LONG_FLAGS.contains(&word.as_str()),
        // With -L, listings follow symlinks out of the workspace.
        Some(letters) => {
            letters.chars().all(|letter| letter.is_ascii_alphanumeric() && letter != 'L')
        }
        // git also names a file as REVISION:PATH.
        None => {
            !word.starts_with('~')
                && word
                    .split(':')
                    .chain([word.as_str()])
                    .all(|path| workspace.resolve(path).is_ok_and(|path| !is_secret(&path)))
        }
    };
    arguments
        .iter()
        .all(is_harmless)
        .then(|| format!("exec {program} {}", shell_words::join(arguments)))
}
