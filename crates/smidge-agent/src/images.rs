//! The images that a request is about.

mod wording;

use std::ops::Range;
use std::path::Path;

use regex::regex;
use smidge_protocol::Image;
use smidge_workspace::Workspace;

use self::wording::Wording;

/// A request with more names than this is a listing or a log.
const MAX_NAMES: usize = 50;
/// How far a name with spaces in it may reach back.
const NAME_BYTES: usize = 255;

#[derive(Debug, Default)]
pub(crate) struct Images {
    pub paths: Vec<String>,
    /// The request in words for the vision model, if that can answer it alone.
    pub question: Option<String>,
    /// The request asks about them, so unless it wants a change it cannot be done unseen.
    pub are_needed: bool,
}

impl Images {
    /// Those among the attached `files`, and those whose content `request` refers to.
    pub(crate) fn of(request: &str, files: &[String], workspace: &Workspace) -> Self {
        let attached = files.iter().filter(|path| Image::is_named_by(path));
        let mut paths: Vec<_> = attached.cloned().collect();
        let names = names_in(request, workspace.root());
        if paths.is_empty() && names.is_empty() {
            return Self::default();
        }
        let wording = Wording::of(request, &names);

        let asks = wording.asks();
        let asks_only_that = asks && !wording.goes_beyond_the_picture();
        let points = wording.points();
        for name in names.into_iter().filter(|_| points || asks_only_that) {
            let name = &request[name];
            if files.iter().any(|file| Path::new(file).ends_with(name)) {
                continue;
            }
            // That it is missing is the answer.
            let path = locate(name, workspace).or((points && asks_only_that).then(|| name.into()));
            paths.extend(path.filter(|path| !paths.contains(path)));
        }
        let stands_alone = asks_only_that && paths.len() == 1 && files.len() <= 1;
        let question = stands_alone.then(|| wording.question());
        Self { are_needed: asks && !paths.is_empty(), paths, question }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub(crate) fn include(&self, path: &String) -> bool {
        self.paths.contains(path)
    }

    /// The vision model's answer is all that the request wants.
    pub(crate) fn are_all_it_asks_about(&self) -> bool {
        self.question.is_some()
    }
}

/// Where `request` names an image. A name has spaces only if there is such a file in `root`.
fn names_in(request: &str, root: &Path) -> Vec<Range<usize>> {
    let mut names: Vec<Range<usize>> = Vec::new();
    let ends = regex!(r"[[:word:][:^ascii:])](\.[[:word:]]+)+").find_iter(request);
    let ends = ends.filter(|end| Image::is_named_by(end.as_str()));
    for end in ends.map(|found| found.end()).take(MAX_NAMES) {
        let earliest = request.ceil_char_boundary(end.saturating_sub(NAME_BYTES));
        let earliest = earliest.max(names.last().map_or(0, |name| name.end));
        let is_break = |letter: char| letter.is_whitespace() || "@\"'`(".contains(letter);
        let breaks = request[earliest..end].match_indices(is_break);
        let starts: Vec<_> =
            [earliest].into_iter().chain(breaks.map(|(at, it)| earliest + at + it.len())).collect();
        let existing = starts.iter().find(|&&start| root.join(&request[start..end]).is_file());
        let start = *existing.or(starts.last()).unwrap_or(&earliest);
        if !request[start..end].contains("://") {
            names.push(start..end);
        }
    }
    names
}

/// `name` if there is such a file, or else the one file that has it as the end of its path.
fn locate(name: &str, workspace: &Workspace) -> Option<String> {
    if workspace.root().join(name).is_file() {
        return Some(name.to_owned());
    }
    let files = workspace.walk(Path::new("")).build().flatten();
    let mut fitting = files.filter(|file| file.path().ends_with(name));
    let only = fitting.next().filter(|_| fitting.next().is_none())?;
    Some(only.path().strip_prefix(workspace.root()).ok()?.to_str()?.to_owned())
}

#[cfg(test)]
mod tests;
