//! The fixes that a checker suggests and does not dare to make. They are candidates like any other.

use std::ops::Range;
use std::path::{Path, PathBuf};

use regex::regex;
use serde_json::Value;

use super::diagnostics::located;
use super::{Checker, Diagnostic, Project, relative};

/// One way to mend one error, within its file.
#[derive(Debug)]
pub struct Offer {
    path: PathBuf,
    line: usize,
    message: String,
    edits: Vec<(Range<Position>, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Position {
    Byte(usize),
    Utf16(usize),
    /// Both count from 1, and the column in characters.
    Grid(usize, usize),
}

impl Position {
    fn in_text(self, text: &str) -> Option<usize> {
        let start = text.len() - text.trim_start_matches('\u{feff}').len();
        let from = |start: usize| {
            text[start..]
                .char_indices()
                .chain([(text.len() - start, ' ')])
                .map(move |it| (start + it.0, it.1))
        };
        match self {
            Self::Byte(at) => Some(at),
            Self::Utf16(mut left) => from(start).find_map(|(at, character)| {
                let is_there = left == 0;
                left = left.saturating_sub(character.len_utf16());
                is_there.then_some(at)
            }),
            Self::Grid(row, column) => {
                let starts = text.match_indices('\n').map(|(at, _)| at + 1);
                let start = [start].into_iter().chain(starts).nth(row.checked_sub(1)?)?;
                from(start).nth(column.checked_sub(1)?).map(|(at, _)| at)
            }
        }
    }
}

impl Offer {
    /// Whether it is for an error with this one's message, anywhere in its file.
    pub fn is_akin_to(&self, error: &Diagnostic) -> bool {
        self.path == error.path && error.message.contains(&self.message)
    }

    pub fn is_for(&self, error: &Diagnostic) -> bool {
        self.is_akin_to(error) && self.line == error.line
    }

    /// `source` is the file as the checker saw it.
    pub fn applied_to(&self, source: &[u8]) -> Option<Vec<u8>> {
        let text = str::from_utf8(source).ok()?;
        let edits = (self.edits.iter())
            .map(|(range, new)| Some((range.start.in_text(text)?, range.end.in_text(text)?, new)));
        let mut edits = edits.collect::<Option<Vec<_>>>()?;
        edits.sort_by_key(|&(start, end, _)| (start, end));
        let (mut result, mut done) = (String::new(), 0);
        for (start, end, new) in edits {
            result = result + text.get(done..start)? + new;
            done = end;
        }
        Some((result + text.get(done..)?).into())
    }
}

/// The line with which a checker prints its suggestions, if it has any.
pub fn offers_command(checker: &Checker) -> Option<String> {
    let format = regex!(r" (--output-format|--message-format|--format)[ =]\S+");
    let line = format.replace_all(&checker.line, "");
    let tool = regex!(r"\b(ruff check|eslint|cargo (clippy|check|build))( |$)").captures(&line)?;
    let option = match &tool[1] {
        "ruff check" => "--output-format json-lines",
        "eslint" => "--format json",
        _ => "--message-format json",
    };
    Some(line.replacen(&tool[0], &format!("{} {option} ", &tool[1]), 1))
}

impl Project<'_> {
    /// Those in the `output` of [`offers_command`].
    pub fn offers(&self, checker: &Checker, output: &str) -> Vec<Offer> {
        let values = output.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let offers = values.flat_map(|it| [of_ruff, of_eslint, of_cargo].map(|read| read(&it)));
        let place = |offer: Offer| {
            let file = located(&checker.folder, &offer.path, Path::is_file)?;
            Some(Offer { path: relative(self.root, &file), ..offer })
        };
        offers.flatten().filter_map(place).collect()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(value: &Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

fn offer<'v>(
    [path, line, message]: [&Value; 3],
    edits: impl IntoIterator<Item = (Option<Position>, Option<Position>, &'v Value)>,
) -> Option<Offer> {
    let edits =
        edits.into_iter().map(|(start, end, new)| Some((start?..end?, new.as_str()?.into())));
    Some(Offer {
        path: path.as_str()?.into(),
        line: number(line)?,
        message: message.as_str()?.trim_end_matches('.').into(),
        edits: edits.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())?,
    })
}

fn of_ruff(error: &Value) -> Vec<Offer> {
    let at = |it: &Value| Some(Position::Grid(number(&it["row"])?, number(&it["column"])?));
    let edits = list(&error["fix"]["edits"]).iter();
    let edits = edits.map(|it| (at(&it["location"]), at(&it["end_location"]), &it["content"]));
    Vec::from_iter(offer([&error["filename"], &error["location"]["row"], &error["message"]], edits))
}

fn of_eslint(files: &Value) -> Vec<Offer> {
    let mut offers = Vec::new();
    for file in list(files) {
        for error in list(&file["messages"]) {
            for fix in [error].into_iter().chain(list(&error["suggestions"])).map(|it| &it["fix"]) {
                let [start, end] = [0, 1].map(|at| number(&fix["range"][at]).map(Position::Utf16));
                let about = [&file["filePath"], &error["line"], &error["message"]];
                offers.extend(offer(about, [(start, end, &fix["text"])]));
            }
        }
    }
    offers
}

fn of_cargo(record: &Value) -> Vec<Offer> {
    let (error, mut offers) = (&record["message"], Vec::new());
    let Some(place) = list(&error["spans"]).iter().find(|it| it["is_primary"] == true) else {
        return offers;
    };
    for spans in list(&error["children"]).iter().map(|it| list(&it["spans"])) {
        let is_usable = |it: &Value| {
            it["file_name"] == place["file_name"]
                && it["suggestion_applicability"] != "HasPlaceholders"
        };
        // Several texts for one place are a choice, as among imports.
        let is_choice = spans.iter().all(|it| it["byte_start"] == spans[0]["byte_start"]);
        let ways = spans.chunks(if is_choice { 1 } else { spans.len() });
        offers.extend(ways.filter(|way| way.iter().all(is_usable)).filter_map(|way| {
            let at = |it: &Value| number(it).map(Position::Byte);
            let edits = way.iter().map(|it| {
                (at(&it["byte_start"]), at(&it["byte_end"]), &it["suggested_replacement"])
            });
            offer([&place["file_name"], &place["line_start"], &error["message"]], edits)
        }));
    }
    offers
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_tool_counts_its_own_way() {
        let at = |column| json!({ "row": 2, "column": column });
        let ruff = json!({ "filename": "a", "location": at(1), "message": "m",
            "fix": { "edits": [{ "location": at(3), "end_location": at(4), "content": "new" }] } });
        let eslint = json!([{ "filePath": "a", "messages": [{ "line": 2, "message": "m.",
            "suggestions": [{ "fix": { "range": [6, 7], "text": "new" } }] }] }]);
        let span = |new, how| {
            json!({ "file_name": "a", "line_start": 2, "is_primary": true, "byte_start": 9, "byte_end": 10,
                "suggested_replacement": new, "suggestion_applicability": how })
        };
        let spans = [span("new", "MaybeIncorrect"), span("...", "HasPlaceholders")];
        let cargo = json!({ "message": { "message": "m", "spans": spans, "children": [{ "spans": spans }] } });
        for offers in [of_ruff(&ruff), of_eslint(&eslint), of_cargo(&cargo)] {
            let results: Vec<_> =
                offers.iter().map(|it| it.applied_to("é\r\n🦀 x;".as_bytes())).collect();
            assert_eq!(results, [Some("é\r\n🦀 new;".into())], "{offers:?}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_position_gives_text_or_nothing(text in "[aé🦀\u{feff}\n]{0,6}", a in 0..9_usize, b in 0..9_usize) {
            let all = [Position::Byte(a), Position::Utf16(b), Position::Grid(a, b)];
            for (start, end) in all.into_iter().flat_map(|start| all.map(|end| (start, end))) {
                let edits = vec![(start..end, "#".into())];
                let offer = Offer { path: "a".into(), line: 1, message: String::new(), edits };
                let result = offer.applied_to(text.as_bytes());
                assert!(result.is_none_or(|it| String::from_utf8(it).unwrap().contains('#')));
            }
        }
    }
}
