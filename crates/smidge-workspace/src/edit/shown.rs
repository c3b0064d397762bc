//! A file as the model sees and changes it, for the kinds of file in which that is not just its text.

use std::borrow::Cow;
use std::path::Path;

use super::encoding::Encoding;
use super::notebook::Notebook;
use super::{Refusal, decode, is_guessed, makefile, overwrite};
use crate::Workspace;

/// These know the project's encoding.
impl Workspace {
    pub fn shown<'a>(&self, path: &Path, bytes: &'a [u8]) -> Cow<'a, str> {
        self.decode(path, bytes).map_or_else(|| shown(path, bytes), |(_, text)| text)
    }

    pub fn guesses_encoding(&self, path: &Path, bytes: &[u8]) -> bool {
        is_guessed(bytes) && self.decode(path, bytes).is_none()
    }

    /// Makes `change`, which need know only of Unicode and of declared encodings.
    pub fn recoding(
        &self,
        path: &Path,
        before: &[u8],
        change: impl FnOnce(&[u8]) -> Result<Vec<u8>, Refusal>,
    ) -> Result<Vec<u8>, Refusal> {
        match self.decode(path, before) {
            Some((encoding, text)) => encoding.encode(&decode(&change(text.as_bytes())?)),
            None => change(before),
        }
    }

    fn decode<'a>(&self, path: &Path, bytes: &'a [u8]) -> Option<(Encoding<'a>, Cow<'a, str>)> {
        self.encoding?.decode(path, bytes)
    }
}

pub fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case("ipynb"))
}

fn notebook<'a>(path: &Path, bytes: &'a [u8]) -> Option<Notebook<'a>> {
    is_notebook(path).then(|| Notebook::parse(bytes))?
}

pub fn shown<'a>(path: &Path, bytes: &'a [u8]) -> Cow<'a, str> {
    notebook(path, bytes).map_or_else(|| decode(bytes), |it| it.text().into())
}

/// The file's bytes once `change` has been made to what is [`shown`] of it.
pub fn change_as_shown(
    path: &Path,
    before: &[u8],
    change: impl FnOnce(&[u8]) -> Result<Vec<u8>, Refusal>,
) -> Result<Vec<u8>, Refusal> {
    match notebook(path, before) {
        Some(cells) => cells.with_text(&decode(&change(cells.text().as_bytes())?)),
        None => change(before).map(|after| makefile::with_tabs(path, before, after)),
    }
}

/// As [`overwrite`]. A notebook may be given as JSON, or as it is shown.
pub fn write_as_shown(
    path: &Path,
    before: Option<&[u8]>,
    content: &str,
) -> Result<Vec<u8>, Refusal> {
    if !is_notebook(path) {
        return overwrite(before, content)
            .map(|after| makefile::with_tabs(path, before.unwrap_or_default(), after));
    }
    if serde_json::from_str::<serde_json::Map<_, _>>(content).is_ok() {
        return overwrite(before, content);
    }
    let cells = Notebook::parse(before.unwrap_or_default()).ok_or(Refusal::NotCells)?;
    cells.with_text(&decode(&overwrite(Some(cells.text().as_bytes()), &super::with_lf(content))?))
}

pub fn breaks_notebook(path: &Path, before: &[u8], after: &[u8]) -> bool {
    notebook(path, before).is_some() && notebook(path, after).is_none()
}
