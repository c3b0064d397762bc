//! The names of a GGUF file that is split, as in `model-00001-of-00003.gguf`.

use std::path::{Path, PathBuf};

/// What stands before a part's number, and the number of parts.
fn split(name: &str) -> Option<(&str, usize)> {
    let (_, [stem, count]) =
        regex::regex!(r"^(.*)-[0-9]{5}-of-([0-9]{5})\.gguf$").captures(name)?.extract();
    Some((stem, count.parse().ok()?))
}

/// A file's name without `.gguf`, and without its number if it is a part.
pub(crate) fn without_part(name: &str) -> &str {
    split(name).map_or(name.trim_end_matches(".gguf"), |(stem, _)| stem)
}

pub(crate) fn is_whole(parts: &[String]) -> bool {
    parts.first().and_then(|name| split(name)).map_or(1, |(_, count)| count) == parts.len()
}

/// All the files that belong with `model`, in order, whether or not they exist.
pub(crate) fn of(model: &Path) -> Vec<PathBuf> {
    let Some((stem, count)) = model.file_name().and_then(|name| split(name.to_str()?)) else {
        return vec![model.into()];
    };
    let part = |number| model.with_file_name(format!("{stem}-{number:05}-of-{count:05}.gguf"));
    (1..=count).map(part).collect()
}
