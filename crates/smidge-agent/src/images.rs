//! The images that a request is about.

use std::ops::Range;
use std::path::Path;

use regex::regex;
use smidge_protocol::Image;
use smidge_workspace::Workspace;

/// A request with more names than this is a listing or a log.
const MAX_NAMES: usize = 50;
/// How far a name with spaces in it may reach back.
const NAME_BYTES: usize = 255;

#[derive(Debug, Default)]
pub(crate) struct Images {
    pub paths: Vec<String>,
    /// The request in words for the vision model, if that can answer it alone.
    pub question: Option<String>,
}

/// What a request wants of the images that it names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Interest {
    /// The picture alone has the answer.
    OnlyThePicture,
    /// What it shows bears on other work.
    ItsContent,
    /// It is a file like any other.
    TheFile,
}

impl Images {
    /// Those among the attached `files`, and those at `names` in `request` that are of this `interest`.
    pub(crate) fn of(
        request: &str,
        names: &[Range<usize>],
        files: &[String],
        interest: Interest,
        workspace: &Workspace,
    ) -> Self {
        let mut paths: Vec<_> =
            files.iter().filter(|path| Image::is_named_by(path)).cloned().collect();
        for place in names {
            let name = &request[place.clone()];
            let is_wanted = interest != Interest::TheFile || request[..place.start].ends_with('@');
            if is_wanted && !files.iter().any(|file| Path::new(file).ends_with(name)) {
                // That it is missing is the answer.
                let missing = (interest == Interest::OnlyThePicture).then(|| name.into());
                paths.extend(
                    locate(name, workspace).or(missing).filter(|path| !paths.contains(path)),
                );
            }
        }
        let stands_alone =
            interest == Interest::OnlyThePicture && paths.len() == 1 && files.len() <= 1;
        Self { paths, question: stands_alone.then(|| question(request, names)) }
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
pub(crate) fn names_in(request: &str, root: &Path) -> Vec<Range<usize>> {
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

/// `request` without the images' `names`. One that is only set beside the question is no part of it.
pub(crate) fn question(request: &str, names: &[Range<usize>]) -> String {
    let mut text = request.to_owned();
    names.iter().rev().for_each(|name| text.replace_range(name.clone(), "§"));
    let text = regex!(r#"@?["'`]?§["'`]?"#).replace_all(&text, "§");
    let text = regex!(r"^\s*§(\s*[:,]\s*|\s+(?<start>\p{Lu})|\s*$)|(?<stop>[.?!:\n])\s*§\s*$")
        .replace_all(&text, "$start$stop");
    text.replace('§', "the image").trim().to_owned()
}

#[test]
fn the_vision_model_gets_the_question_without_the_name() {
    for (request, expected) in [
        ("What does `shots/a.png` show?", "What does the image show?"),
        ("@a.png Was steht da?", "Was steht da?"),
        ("How many bars are there? @a.PNG", "How many bars are there?"),
        ("@a.png", ""),
        ("What is at https://a.test/a.png", "What is at https://a.test/a.png"),
    ] {
        assert_eq!(question(request, &names_in(request, Path::new("/nowhere"))), expected);
    }
}
