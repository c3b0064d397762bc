//! How often `find`, `map` and plain BM25 come up with a file that a task's fix changed.
//!
//!     find_accuracy TASKS.jsonl STATE_FOLDER
//!
//! `swe_bench_tasks.py` makes the tasks.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::error::Error;
use std::path::{Path, PathBuf};

use smidge_code::index::Index;
use smidge_code::{grep, is_test_path};
use smidge_workspace::Workspace;

#[derive(serde::Deserialize)]
struct Task {
    root: PathBuf,
    query: String,
    files: Vec<PathBuf>,
}

/// A Python file, with the counts of the words that any query has.
struct Document {
    path: PathBuf,
    length: f32,
    counts: HashMap<String, f32>,
}

fn main() -> Result<(), Box<dyn Error>> {
    let [tasks, state] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
        return Err("usage: find_accuracy TASKS.jsonl STATE_FOLDER".into());
    };
    let mut by_root = BTreeMap::<_, Vec<_>>::new();
    for line in std::fs::read_to_string(tasks)?.lines() {
        let task: Task = serde_json::from_str(line)?;
        by_root.entry(task.root.clone()).or_default().push(task);
    }
    // For each method, where the first right file came in each task.
    let mut ranks = BTreeMap::<_, Vec<_>>::new();
    for (root, tasks) in by_root {
        let workspace = Workspace::open(&root, Path::new(state))?;
        let (index, documents) = (Index::open(&workspace)?, documents(&workspace, &tasks)?);
        let everything: Vec<_> = documents.iter().collect();
        let no_tests: Vec<_> = documents.iter().filter(|it| !is_test_path(&it.path)).collect();
        for Task { query, files, .. } in &tasks {
            let find = |query| index.find(query, 200).into_iter().map(|it| it.path).collect();
            let map = |tokens| index.map(query, tokens).lines().filter_map(map_path).collect();
            for (method, paths) in [
                ("BM25", bm25(&everything, query)),
                ("BM25 without tests", bm25(&no_tests, query)),
                ("find", find(query)),
                ("find, title only", find(query.lines().next().unwrap_or_default())),
                ("map of 100 tokens", map(100)),
                ("map of 1000 tokens", map(1000)),
            ] {
                let mut seen = HashSet::new();
                let mut distinct = paths.iter().filter(|path| seen.insert(*path));
                ranks.entry(method).or_default().push(distinct.position(|it| files.contains(it)));
            }
        }
    }
    for (method, ranks) in ranks {
        let within = |first| ranks.iter().flatten().filter(|rank| **rank < first).count();
        let (one, five, all, tasks) = (within(1), within(5), within(usize::MAX), ranks.len());
        println!("{method:20} first {one:3}  in five {five:3}  listed {all:3}  of {tasks}");
    }
    Ok(())
}

fn map_path(line: &str) -> Option<PathBuf> {
    (!line.starts_with(' ')).then(|| line.into())
}

fn words(lower_case: &str) -> impl Iterator<Item = &str> {
    lower_case.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

fn documents(workspace: &Workspace, tasks: &[Task]) -> Result<Vec<Document>, Box<dyn Error>> {
    let queries: String = tasks.iter().map(|task| task.query.to_lowercase() + "\n").collect();
    let wanted: HashSet<_> = words(&queries).collect();
    let read = |path: String| {
        let source = workspace.read(Path::new(&path)).ok()?;
        let text = format!("{path}\n{}", String::from_utf8_lossy(&source)).to_lowercase();
        let mut document = Document { path: path.into(), length: 0.0, counts: HashMap::new() };
        for word in words(&text) {
            document.length += 1.0;
            if wanted.contains(word) {
                *document.counts.entry(word.to_owned()).or_default() += 1.0;
            }
        }
        Some(document)
    };
    Ok(grep::list(workspace, Path::new(""), Some("*.py"))?.into_iter().filter_map(read).collect())
}

/// Okapi BM25 over whole files, with k1 = 1.2 and b = 0.75.
fn bm25(documents: &[&Document], query: &str) -> Vec<PathBuf> {
    let total = documents.len() as f32;
    let mean = documents.iter().map(|document| document.length).sum::<f32>() / total;
    let mut scored: Vec<_> = documents.iter().map(|document| (0.0, *document)).collect();
    for word in words(&query.to_lowercase()) {
        let having = documents.iter().filter(|it| it.counts.contains_key(word)).count() as f32;
        let rarity = (1.0 + (total - having + 0.5) / (having + 0.5)).ln();
        for (score, document) in &mut scored {
            let count = document.counts.get(word).unwrap_or(&0.0);
            *score += rarity * count * 2.2 / (count + 1.2 * (0.25 + 0.75 * document.length / mean));
        }
    }
    scored.sort_by(|a, b| f32::total_cmp(&b.0, &a.0));
    scored.into_iter().map(|(_, document)| document.path.clone()).collect()
}
