//! Just enough of the shell's grammar to tell which commands a line runs.

use std::mem;

/// Words after which another command may follow.
const WRAPPERS: &str = "! { if then else elif while until do time coproc eval exec command builtin \
    trap env sudo doas su nohup nice ionice setsid stdbuf timeout watch flock xargs find parallel \
    busybox sh bash dash zsh ksh fish";

pub(super) struct CommandLine<'a> {
    line: &'a str,
    commands: Vec<Command<'a>>,
    /// There is nothing but words, quotes and separators, so `commands` is the whole truth.
    plain: bool,
}

struct Command<'a> {
    written: &'a str,
    /// Without their quotes.
    words: Vec<String>,
}

impl<'a> CommandLine<'a> {
    pub(super) fn new(line: &'a str) -> Self {
        let (mut commands, mut plain) = (Vec::new(), true);
        let (mut words, mut word) = (Vec::new(), String::new());
        let (mut start, mut quote) = (0, None);
        let mut letters = line.char_indices().chain([(line.len(), '\n')]);
        while let Some((at, letter)) = letters.next() {
            match (quote, letter) {
                (Some(open), _) if letter == open => quote = None,
                (Some('\''), _) => word.push(letter),
                (_, '\\') => word.extend(letters.next().map(|(_, c)| c).filter(|c| *c != '\n')),
                (None, '\'' | '"') => quote = Some(letter),
                (None, ' ' | '\t' | ';' | '&' | '|' | '\n') => {
                    words.extend(Some(mem::take(&mut word)).filter(|word| !word.is_empty()));
                    if !matches!(letter, ' ' | '\t') {
                        let written = line[start..at].trim_matches([' ', '\t']);
                        commands.push(Command { written, words: mem::take(&mut words) });
                        start = at + 1;
                    }
                }
                // A comment can hide a quote from the shell that is not hidden from us.
                (_, '$' | '`') | (None, '<' | '>' | '(' | ')' | '#') => {
                    plain = false;
                    word.push(letter);
                }
                _ => word.push(letter),
            }
        }
        // An open quote or a last backslash swallows the end of the line.
        plain &= start > line.len();
        commands.retain(|command| !command.written.is_empty());
        Self { line, commands, plain }
    }

    /// Each command as it is written, unless the line also expands, substitutes or redirects.
    pub(super) fn plain_commands(&self) -> Option<Vec<&'a str>> {
        let written = self.commands.iter().map(|command| command.written);
        (self.plain && !self.commands.is_empty()).then(|| written.collect())
    }

    /// Whether `matches` holds for anything in the line that could be a command.
    pub(super) fn might_run(&self, matches: impl Fn(&str) -> bool) -> bool {
        let parsed = |command: &Command| matches(command.written) || runs(&command.words, &matches);
        if matches(self.line.trim()) || self.commands.iter().any(parsed) {
            return true;
        }
        if self.plain && !self.commands.iter().any(|command| wraps(&command.words)) {
            return false;
        }
        // Quoted text may be run as well, so look again as if there were no quotes.
        let bare = self.line.replace("\\\n", "").replace(['\'', '"', '\\'], "");
        let bare = bare.replace('>', " >").replace('<', " <");
        bare.split([';', '&', '|', '\n', '(', ')', '`']).any(|command| {
            runs(&command.split_whitespace().map(str::to_owned).collect::<Vec<_>>(), &matches)
        })
    }
}

fn runs(words: &[String], matches: impl Fn(&str) -> bool) -> bool {
    let text = words.join(" ");
    let starts = if wraps(words) { words.len() } else { 1 };
    let mut at = 0;
    words.iter().take(starts).any(|word| {
        let (command, folder) = (&text[at..], word.len() - program(word).len());
        at += word.len() + 1;
        matches(command) || folder > 0 && matches(&command[folder..])
    })
}

/// Whether the first word is a wrapper, an assignment or a part of a redirection.
fn wraps(words: &[String]) -> bool {
    words.first().is_some_and(|first| {
        first.contains(['=', '<', '>'])
            || first.bytes().all(|byte| byte.is_ascii_digit())
            || WRAPPERS.split(' ').any(|wrapper| wrapper == program(first))
    })
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}
