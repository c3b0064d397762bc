//! A Jupyter notebook as text: each cell's source under a heading. A change rewrites only those
//! sources, so outputs, metadata and layout stay as they are.

use std::ops::Range;

use regex::{Regex, regex};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Refusal, in_line_endings_of};

const EMPTY: &str =
    "{\n \"cells\": [],\n \"metadata\": {},\n \"nbformat\": 4,\n \"nbformat_minor\": 5\n}\n";
/// From this minor version on, each cell must have an id. Before it, none may.
const FIRST_WITH_IDS: u64 = 5;

pub(super) struct Notebook<'a> {
    json: &'a str,
    list: &'a str,
    cells: Vec<Cell<'a>>,
    has_ids: bool,
}

struct Cell<'a> {
    json: &'a str,
    source_json: &'a str,
    kind: String,
    source: String,
}

fn heading() -> &'static Regex {
    regex!(r"(?m)^# %% (?:cell ([0-9]+)|new) \[(code|markdown|raw)\] *(?:\n|\z)")
}

impl<'a> Notebook<'a> {
    pub(super) fn parse(bytes: &'a [u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Fields<'a> {
            #[serde(borrow)]
            cells: &'a RawValue,
            #[serde(default)]
            nbformat_minor: u64,
        }
        let json =
            if bytes.trim_ascii().is_empty() { EMPTY } else { str::from_utf8(bytes).ok()? };
        let fields: Fields = serde_json::from_str(json.trim_start_matches('\u{feff}')).ok()?;
        let cells: Vec<&RawValue> = serde_json::from_str(fields.cells.get()).ok()?;
        let cells = cells.into_iter().map(|cell| Cell::parse(cell.get())).collect::<Option<_>>()?;
        Some(Self {
            json,
            list: fields.cells.get(),
            cells,
            has_ids: fields.nbformat_minor >= FIRST_WITH_IDS,
        })
    }

    pub(super) fn text(&self) -> String {
        let shown = |(number, cell): (usize, &Cell)| {
            format!("# %% cell {number} [{}]\n{}\n", cell.kind, cell.source)
        };
        (1..).zip(&self.cells).map(shown).collect()
    }

    /// The notebook's bytes with the cells of `text`.
    pub(super) fn with_text(&self, text: &str) -> Result<Vec<u8>, Refusal> {
        let mut sources = heading().split(text);
        if sources.next().is_some_and(|stray| !stray.trim().is_empty()) {
            return Err(Refusal::NotCells);
        }
        let wanted: Vec<_> = heading()
            .captures_iter(text)
            .zip(sources.map(|it| it.strip_suffix('\n').unwrap_or(it)))
            .collect();
        let is_known = |line: &str| self.cells.iter().any(|cell| cell.source.contains(line));
        if wanted
            .iter()
            .flat_map(|(_, source)| source.lines())
            .any(|line| line.starts_with("# %%") && !is_known(line))
        {
            return Err(Refusal::NotCells);
        }
        // Cells may have been numbered anew, so outputs go with their source before they go by number.
        let mut unused: Vec<_> = self.cells.iter().map(Some).collect();
        let mut kept: Vec<Option<&Cell>> = vec![None; wanted.len()];
        for (by_source, by_number) in [(true, true), (true, false), (false, true)] {
            for ((found, source), slot) in
                wanted.iter().zip(&mut kept).filter(|(_, slot)| slot.is_none())
            {
                let number = found.get(1).and_then(|it| it.as_str().parse::<usize>().ok());
                let fits = |at: usize, cell: &Cell| {
                    cell.kind == found[2]
                        && (!by_source || cell.source == *source)
                        && (!by_number || number == Some(at))
                };
                *slot = (1..)
                    .zip(&mut unused)
                    .find_map(|(at, cell)| cell.take_if(|cell| fits(at, cell)));
            }
        }
        let mut cells = Vec::new();
        for ((found, source), cell) in wanted.into_iter().zip(kept) {
            cells.push(match cell {
                Some(cell) if cell.source == source => cell.json.to_owned(),
                Some(cell) => replaced(
                    cell.json,
                    place(cell.json, cell.source_json),
                    &self.written(&lines(source), 3),
                ),
                None => self.written(&self.new_cell(&found[2], source, cells.len()), 2),
            });
        }
        let [inner, outer] = [2, 1].map(|depth| self.line_break(depth));
        let list = match cells.is_empty() {
            true => "[]".to_owned(),
            false => format!("[{inner}{}{outer}]", cells.join(&format!(",{inner}"))),
        };
        Ok(replaced(self.json, place(self.json, self.list), &list).into_bytes())
    }

    fn new_cell(&self, kind: &str, source: &str, at: usize) -> Value {
        let mut cell = json!({ "cell_type": kind, "metadata": {}, "source": lines(source) });
        if kind == "code" {
            (cell["execution_count"], cell["outputs"]) = (Value::Null, json!([]));
        }
        if self.has_ids {
            cell["id"] = crate::hex_digest(format!("{at} {}", self.json).as_bytes())[..8].into();
        }
        cell.sort_all_objects();
        cell
    }

    /// `value` as this file would have it at `depth`.
    fn written(&self, value: &Value, depth: usize) -> String {
        let pretty = format!("{value:#}");
        let line_breaks = regex!(r"\n( *)");
        line_breaks
            .replace_all(&pretty, |it: &regex::Captures| self.line_break(depth + it[1].len() / 2))
            .into_owned()
    }

    fn line_break(&self, depth: usize) -> String {
        let Some(first) = regex!(r"\{\r?\n([ \t]*)").captures(self.json) else {
            return String::new();
        };
        in_line_endings_of(first[0].as_bytes(), "\n") + &first[1].repeat(depth)
    }
}

impl<'a> Cell<'a> {
    fn parse(json: &'a str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Fields<'a> {
            cell_type: String,
            #[serde(borrow)]
            source: &'a RawValue,
        }
        let Fields { cell_type: kind, source } = serde_json::from_str(json).ok()?;
        let source_json = source.get();
        let lines = serde_json::from_str::<Vec<String>>(source_json).map(|lines| lines.concat());
        let source: String = lines.or_else(|_| serde_json::from_str(source_json)).ok()?;
        let source = source.replace("\r\n", "\n");
        // Such a cell could not be told from two.
        let is_plain =
            !heading().is_match(&source) && ["code", "markdown", "raw"].contains(&kind.as_str());
        is_plain.then_some(Self { json, source_json, kind, source })
    }
}

fn lines(source: &str) -> Value {
    source.split_inclusive('\n').collect()
}

/// Where `part`, which is borrowed from `whole`, lies in it.
fn place(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn replaced(text: &str, range: Range<usize>, with: &str) -> String {
    [&text[..range.start], with, &text[range.end..]].concat()
}
