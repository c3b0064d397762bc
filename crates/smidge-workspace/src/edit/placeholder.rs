//! Notices comments such as `# rest unchanged` that stand where code was.

use std::collections::HashSet;

use super::{Refusal, filled_lines};

const COMMENT_MARKS: [&str; 10] = ["{/*", "<!--", "/*", "//", "#", "--", ";", "%", "\"\"\"", "'''"];
const MAX_WORDS: usize = 12;
/// These say that something is left out, whatever it is.
const SURE: &[&str] = &[
    "unchanged",
    "omitted",
    "brevity",
    "rest of",
    "as before",
    "the same",
    "no changes",
    "snip",
    "elided",
    "existing code",
    "as is",
    "as they are",
    "as they were",
    "as it is",
    "as it was",
];
/// These say so only of code.
const LIKELY: &str = "rest remaining remainder existing other previous original same truncated";
/// One of each says that the rest is to be kept, whatever it is called.
const THE_REST: &str = "rest remaining remainder existing other others previous";
const KEEPING: &str = "keep kept leave left preserve preserved retain retained stay stays remain \
    remains unchanged unmodified untouched intact same here";
const CODE_WORDS: &str = "code file function functions method methods class classes module body \
    implementation logic import imports test tests lines fields cases content contents config \
    configuration definitions handlers routes helpers styles everything statements \
    assignments declarations";
const FILLERS: &str = "the of this your all and is are as for to in goes go else above below \
    before no changes omitted brevity snip elided continues follows they were it was";

/// Refuses `new` if it drops lines of `old` and has a placeholder that `old` did not have.
pub(super) fn check(old: &str, new: &str) -> Result<(), Refusal> {
    let (old, new) = (filled_lines(old).map(str::trim), filled_lines(new).map(str::trim));
    let mut placeholders = new.clone().filter(|line| is_placeholder(line)).peekable();
    if placeholders.peek().is_none() {
        return Ok(());
    }
    let (before, after): (HashSet<_>, HashSet<_>) = (old.collect(), new.collect());
    let loses_code =
        before.difference(&after).any(|line| !line.starts_with("//") && !line.starts_with("# "));
    match placeholders.find(|line| !before.contains(line)) {
        Some(comment) if loses_code => Err(Refusal::Placeholder { comment: comment.to_owned() }),
        _ => Ok(()),
    }
}

fn is_placeholder(line: &str) -> bool {
    let Some(remark) = remark(line) else { return false };
    let remark = remark.replace('…', "...").to_lowercase();
    let remark = remark.trim_matches(|c: char| !c.is_alphanumeric() && c != '.');
    let words: Vec<_> = remark
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    if words.len() > MAX_WORDS {
        return false;
    }
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let has = |list: &str| words.iter().any(|word| is_in(list, word));
    let phrase = format!(" {} ", words.join(" "));
    let is_sure = SURE.iter().any(|sure| phrase.contains(&format!(" {sure} ")));
    if remark.starts_with("...") {
        return remark.ends_with("...") || is_sure || has(LIKELY) || has(CODE_WORDS);
    }
    // A real comment is about the program, so it has words of its own.
    let is_stock = |word: &&&str| {
        [LIKELY, THE_REST, KEEPING, CODE_WORDS, FILLERS].iter().any(|list| is_in(list, word))
    };
    let own_words = words.len() - words.iter().filter(is_stock).count();
    if has(THE_REST) && has(KEEPING) && own_words <= 1 {
        return true;
    }
    let allowed = usize::from(has(CODE_WORDS)) + usize::from(remark.ends_with("..."));
    if is_sure { own_words <= allowed } else { own_words == 0 && has(LIKELY) && allowed > 0 }
}

/// The text of a comment that is all there is to a line or a block, or of an aside in brackets.
fn remark(line: &str) -> Option<&str> {
    let code = ["...", "pass"].iter().find_map(|stub| line.strip_prefix(stub)).unwrap_or(line);
    let comment = COMMENT_MARKS.iter().find_map(|mark| code.trim_start().strip_prefix(mark));
    let is_prose = line.contains(' ') && !line.contains([',', ';', '=', '"', '\'']);
    let is_aside =
        is_prose && ["... ", "… ", "(", "[", "<"].iter().any(|mark| line.starts_with(mark));
    comment.or_else(|| Some(line.split_once("{ /*")?.1)).or(is_aside.then_some(line))
}
