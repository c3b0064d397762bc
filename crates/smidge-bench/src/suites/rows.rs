//! A data set's rows, from Parquet or from JSON lines.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;

use flate2::read::MultiGzDecoder;
use parquet::file::reader::SerializedFileReader;
use serde::de::DeserializeOwned;
use smidge_protocol::Problem;

use crate::input;

const HINT: &str = "name this suite's rows, as a .parquet, .jsonl or .jsonl.gz file";

pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Problem> {
    let text = match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
        "parquet" => return read_parquet(path),
        "gz" => input::read_unpacked(path, MultiGzDecoder::new)?,
        _ => input::read_text(path)?,
    };
    input::entries(path, &text, HINT)?.iter().map(|entry| entry.parse(HINT)).collect()
}

fn read_parquet<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>, Problem> {
    let unreadable = |why: &dyn Display| {
        Problem::usage(format!("cannot read {}: {:.200}", path.display(), why.to_string()), HINT)
    };
    let file = File::open(path).map_err(|error| unreadable(&error))?;
    let mut rows = Vec::new();
    for row in SerializedFileReader::new(file).map_err(|error| unreadable(&error))? {
        let row = serde_json::from_value(row.map_err(|error| unreadable(&error))?.to_json_value());
        rows.push(row.map_err(|error| unreadable(&format!("row {}: {error}", rows.len() + 1)))?);
    }
    Ok(rows)
}
