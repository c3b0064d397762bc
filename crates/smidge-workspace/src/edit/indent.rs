//! Translates a model's indentation into the file's.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{filled_lines, line_start};

const TAB_WIDTH: usize = 4;
/// Lines on either side of a match from which the file's indent unit is read.
const NEARBY_LINES: usize = 200;
const OPENING_WORDS: [&str; 7] = ["if", "unless", "for", "while", "def", "do", "then"];
const CONTINUING_WORDS: [&str; 9] =
    ["else", "elif", "elsif", "except", "finally", "end", "fi", "done", "esac"];

/// The file's indentation for each width that the model used in `old`.
type Anchors<'a> = BTreeMap<usize, &'a str>;

pub(super) fn of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t', '\u{a0}']).len()]
}

/// `new`, indented as the lines in `range` are where it is indented as `old` is.
pub(super) fn convert(text: &str, range: &Range<usize>, old: &str, new: &str) -> Option<String> {
    let real = filled_lines(&text[range.clone()]).map(of);
    let pairs: Vec<_> = filled_lines(old).map(of).zip(real).collect();
    if pairs.iter().all(|(typed, real)| typed == real) {
        return Some(new.to_owned());
    }
    let style = Style::near(text, range);
    let (&(first_typed, first_real), later) = pairs.split_first()?;
    let all = anchors(&pairs);
    // A model may begin at the first word, and still give the later lines their full indentation.
    let may_hang = first_typed.is_empty() && !first_real.is_empty();
    let hangs = |&(typed, real): &(&str, &str)| {
        let levels = width(real).saturating_sub(width(first_real)) / style.unit;
        let is_flush = |text| filled_lines(text).skip(1).any(|line| of(line).is_empty());
        all.is_none()
            || (!is_flush(old)
                && !is_flush(new)
                && (typed == real || width(typed) > levels * style.unit.max(TAB_WIDTH)))
    };
    if !(may_hang && later.first().is_some_and(hangs)) {
        return Some(style.translate(new, &all?));
    }
    if later.iter().any(|(typed, real)| typed.is_empty() && !real.is_empty()) {
        return None;
    }
    let (first, rest) = new.split_at(new.find('\n').unwrap_or(new.len()));
    let rest = match later.iter().all(|(typed, real)| typed == real) {
        true => rest.to_owned(),
        false => style.translate(rest, &anchors(later)?),
    };
    Some([first_real, first.trim_start(), &rest].concat())
}

/// `new` in place of `range`, which lies in one line and starts after some of its indentation. The
/// later lines are indented too if they were written as though the first had none.
pub(super) fn hang(text: &str, range: &Range<usize>, new: &str) -> String {
    let Some((first, rest)) = new.split_once('\n') else { return new.to_owned() };
    let Some(second) = filled_lines(rest).next() else { return new.to_owned() };
    let start = line_start(text, range.start);
    let real = of(&text[start..]);
    let (own, depth) = (width(first), width(real));
    let is_relative = if opens_block(first) {
        let outer = filled_lines(rest).find(|line| width(line) < depth);
        width(second) <= depth
            || outer.is_some_and(|line| width(line) == own && closes_block(line))
                && unclosed_brackets(new) == 0
                && !new.contains("\n\n")
    } else {
        let next = filled_lines(&text[start..]).nth(1);
        let ends_block = next.is_none_or(|line| width(line) < depth);
        let is_set_apart = rest.lines().next().is_some_and(|line| line.trim().is_empty());
        let starts_sibling = ends_block && is_set_apart && filled_lines(rest).any(opens_block);
        width(second) == own && !closes_block(second) && !starts_sibling
    };
    let style = Style::near(text, range);
    let anchors = if is_relative {
        Anchors::from([(width(&text[range.clone()]), real)])
    } else if real.contains('\t') && !new.contains('\t') && width(second) >= depth {
        Anchors::from([(depth, real)])
    } else {
        return new.to_owned();
    };
    let unit = smallest_step(if is_relative { new } else { rest });
    format!("{first}\n{}", style.translate_by(rest, &anchors, unit))
}

/// `None` unless deeper in `old` always means deeper in the file.
fn anchors<'a>(pairs: &[(&str, &'a str)]) -> Option<Anchors<'a>> {
    let anchors: Anchors = pairs.iter().map(|&(typed, real)| (width(typed), real)).collect();
    let is_consistent =
        pairs.iter().all(|(typed, real)| width(anchors[&width(typed)]) == width(real));
    (is_consistent && anchors.values().is_sorted_by(|a, b| width(a) < width(b))).then_some(anchors)
}

struct Style {
    has_tabs: bool,
    unit: usize,
}

impl Style {
    fn near(text: &str, range: &Range<usize>) -> Self {
        let breaks = text[..range.start].rmatch_indices('\n');
        let start = breaks.map(|(at, _)| at).nth(NEARBY_LINES).unwrap_or(0);
        let lines: Vec<_> = filled_lines(&text[start..]).take(2 * NEARBY_LINES).collect();
        let count = |lead: &str| lines.iter().filter(|line| line.starts_with(lead)).count();
        let has_tabs = match of(&text[line_start(text, range.start)..]) {
            "" => count("\t") > count("  "),
            own => own.contains('\t'),
        };
        let uses = |unit: &usize| {
            lines.windows(2).filter(|pair| width(pair[1]) == width(pair[0]) + unit).count()
        };
        let commonest = [8, 3, 2, TAB_WIDTH].into_iter().max_by_key(uses);
        Self { has_tabs, unit: commonest.filter(|_| !has_tabs).unwrap_or(TAB_WIDTH) }
    }

    fn translate(&self, new: &str, anchors: &Anchors) -> String {
        let mut widths = anchors.iter().map(|(&typed, real)| (typed, width(real)));
        let unit = match (widths.next(), widths.next()) {
            (Some(outer), Some(inner)) => {
                Some(((inner.0 - outer.0) * self.unit / (inner.1 - outer.1)).max(1))
            }
            _ => smallest_step(new),
        };
        self.translate_by(new, anchors, unit)
    }

    /// `unit` is the model's. What is left over of it aligns the line, and stays spaces.
    fn translate_by(&self, new: &str, anchors: &Anchors, unit: Option<usize>) -> String {
        let unit = unit.unwrap_or(self.unit);
        let scale = |typed: usize| typed / unit * self.unit + typed % unit;
        let line = |line: &str| {
            let (typed, code) = (width(line), &line[of(line).len()..]);
            let nearest = anchors.range(..=typed).next_back().or(anchors.first_key_value());
            let depth = match nearest.filter(|_| !code.is_empty()) {
                None => return String::new(),
                Some((&anchor, real)) if anchor == typed => return [real, code].concat(),
                Some((&anchor, real)) if anchor < typed => width(real) + scale(typed - anchor),
                Some((&anchor, real)) => width(real).saturating_sub(scale(anchor - typed)),
            };
            let tabs = if self.has_tabs { depth / TAB_WIDTH } else { 0 };
            ["\t".repeat(tabs), " ".repeat(depth - tabs * TAB_WIDTH), code.to_owned()].concat()
        };
        new.split('\n').map(line).collect::<Vec<_>>().join("\n")
    }
}

/// The indent unit of a few lines. After a comma, a step more likely aligns arguments.
fn smallest_step(text: &str) -> Option<usize> {
    let pairs = filled_lines(text).zip(filled_lines(text).skip(1));
    let steps = pairs.filter(|(above, _)| !above.ends_with(','));
    steps
        .map(|(a, b)| width(a).abs_diff(width(b)))
        .filter(|step| (2..=TAB_WIDTH).contains(step))
        .min()
}

/// Of the indentation that `line` starts with.
fn width(line: &str) -> usize {
    of(line).chars().map(|character| if character == '\t' { TAB_WIDTH } else { 1 }).sum()
}

fn opens_block(line: &str) -> bool {
    let code = line.split(" #").next().unwrap_or(line).trim();
    let code = if code.is_empty() { line.trim() } else { code };
    let mut words = code.split(' ');
    let is_tag = code.starts_with('<') && !code.contains("</") && !code.ends_with("/>");
    let is_remark = code.starts_with(['#', '/']);
    let has_keyword = [words.next(), words.next_back()]
        .into_iter()
        .any(|word| word.is_some_and(|word| OPENING_WORDS.contains(&word)));
    !is_remark
        && (code.ends_with([':', '{', '\\'])
            || unclosed_brackets(code) > 0
            || is_tag
            || (has_keyword && !code.ends_with([';', '}']) && !code.contains(": ")))
}

fn closes_block(line: &str) -> bool {
    let code = line.trim();
    let word = code.split([' ', ':']).next().unwrap_or(code);
    let is_keyword = CONTINUING_WORDS.contains(&word) && !code[word.len()..].starts_with(" =");
    code.starts_with(['}', ')', ']']) || code.starts_with("</") || is_keyword
}

fn unclosed_brackets(code: &str) -> isize {
    let count = |brackets: [char; 3]| code.matches(brackets).count().cast_signed();
    count(['(', '[', '{']) - count([')', ']', '}'])
}
