//! The links between the pages of the documentation.

use std::fs;
use std::path::{Path, PathBuf};

#[derive(Default)]
struct Page {
    links: Vec<String>,
    anchors: Vec<String>,
}

fn read(path: &Path) -> Page {
    let text = fs::read_to_string(path).unwrap();
    let mut page = Page::default();
    // Every other part is a block of code.
    for line in text.split("\n```").step_by(2).flat_map(str::lines) {
        let links = line.split("](").skip(1).filter_map(|rest| rest.split_once(')'));
        page.links.extend(links.map(|(link, _)| link.to_owned()));
        if line.starts_with('#') {
            // As GitHub makes them.
            let mut anchor = line.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
            anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
            page.anchors.push(anchor);
        }
    }
    page
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap();
    let docs = walkdir::WalkDir::new(root.join("docs")).into_iter();
    let pages: Vec<PathBuf> = docs
        .map(|entry| entry.unwrap().into_path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain(["README.md", "CHANGELOG.md", "tasks/README.md"].map(|name| root.join(name)))
        .collect();

    let mut broken = Vec::new();
    for page in &pages {
        for link in read(page).links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || read(&target).anchors.iter().any(|known| known == anchor);
            if !(target.exists() && (anchor.is_empty() || has_anchor())) {
                broken.push(format!("{}: {link}", page.strip_prefix(&root).unwrap().display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
