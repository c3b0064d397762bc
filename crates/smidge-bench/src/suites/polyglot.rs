//! Aider's polyglot set: Exercism exercises with hidden tests, and a second try with their output.

use std::fs;
use std::path::{Path, PathBuf};

use regex::regex;
use serde::Deserialize;
use smidge_protocol::Problem;
use walkdir::{DirEntry, WalkDir};

use super::Source;
use crate::scratch::failed;
use crate::{Files, Grader, Solution, Task, git, input};

const REPO: &str = "Aider-AI/polyglot-benchmark";
const COMMIT: &str = "7e0611e77b54e2dea774cdc0aa00cf9f7ed6144f";
const SECONDS: u64 = 180;
const TEXTS: [&str; 3] = ["introduction.md", "instructions.md", "instructions.append.md"];
const BUILD_FILES: [&str; 2] = ["Cargo.toml", "CMakeLists.txt"];

/// Each language's test command. None needs the network, which the sandbox lacks.
const LANGUAGES: [(&str, &str); 6] = [
    // The CMake file takes the exercise's name from its folder, and the build runs the tests.
    (
        "cpp",
        "ln -s . NAME && cmake -S NAME -B build -DEXERCISM_RUN_ALL_TESTS=1 --log-level=ERROR \
         -Wno-deprecated >/dev/null && cmake --build build",
    ),
    ("go", "go test ./..."),
    (
        "java",
        "javac -encoding UTF-8 -d out $(find src -name '*.java') && java -cp \"out:$CLASSPATH\" \
         org.junit.platform.console.ConsoleLauncher --scan-classpath out --fail-if-no-tests \
         --disable-banner --disable-ansi-colors --details=summary",
    ),
    ("javascript", "ln -s \"$(dirname \"$(command -v jest)\")/../lib/node_modules\" . && jest"),
    ("python", "pytest -q --tb=short"),
    ("rust", "cargo test --offline --quiet -- --include-ignored"),
];

#[derive(Deserialize)]
struct Config {
    files: Listed,
}

#[derive(Deserialize)]
struct Listed {
    solution: Vec<PathBuf>,
    test: Vec<PathBuf>,
    #[serde(default)]
    example: Vec<PathBuf>,
}

pub(super) async fn tasks(source: &Source<'_>) -> Result<Vec<Task>, Problem> {
    let root = match source.data {
        Some(folder) => folder.to_owned(),
        None => download(source).await?,
    };
    let mut tasks = Vec::new();
    for (language, test) in LANGUAGES {
        let exercises = WalkDir::new(root.join(language).join("exercises/practice"));
        for entry in exercises.min_depth(1).max_depth(1).sort_by_file_name().into_iter().flatten() {
            if entry.file_type().is_dir() {
                tasks.push(task(language, test, entry.path())?);
            }
        }
    }
    Ok(tasks)
}

/// It is on GitHub, and not on the hub.
async fn download(source: &Source<'_>) -> Result<PathBuf, Problem> {
    let cache = &source.hub.cache;
    let folder = cache.join(format!("polyglot-{COMMIT}"));
    if !folder.exists() {
        source.events.notice(format!("fetching {REPO}"));
        let partial = fs::create_dir_all(cache).and_then(|()| tempfile::tempdir_in(cache));
        let partial = partial.map_err(|error| failed(cache, error))?;
        git::check_out(partial.path(), REPO, COMMIT).await?;
        // Another shard may have been quicker.
        if let Err(error) = fs::rename(partial.path(), &folder)
            && !folder.exists()
        {
            return Err(failed(&folder, error));
        }
    }
    Ok(folder)
}

fn task(language: &str, test: &str, folder: &Path) -> Result<Task, Problem> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let config = folder.join(".meta/config.json");
    let Config { files: listed } =
        serde_json::from_str(&input::read_text(&config)?).map_err(|error| {
            Problem::usage(
                format!("{}: {error}", config.display()),
                format!("name a clone of {REPO}"),
            )
        })?;

    let is_solution = |path: &PathBuf| {
        listed.solution.contains(path) && !BUILD_FILES.iter().any(|name| path.ends_with(name))
    };
    let (files, mut tests): (Files, Files) =
        sources(folder)?.into_iter().partition(|(path, _)| is_solution(path));
    for (_, text) in tests.iter_mut().filter(|(path, _)| listed.test.contains(path)) {
        *text = switched_on(text);
    }
    let texts = TEXTS.iter().map(|name| folder.join(".docs").join(name)).filter(|it| it.exists());
    let texts = texts.map(|path| input::read_text(&path)).collect::<Result<Vec<_>, _>>()?;

    let task = Task {
        id: format!("{language}/{name}"),
        test: test.replace("NAME", &shell_words::quote(&name)),
        grader: Grader::Tests { seconds: SECONDS, are_hidden: true, has_second_try: true },
        reference: reference(folder, &listed.example, &files)?,
        files,
        tests,
        ..Task::default()
    };
    let prompt = format!(
        "Implement this exercise in {}. Keep the names that are there, and use only the standard \
         library.\n\n{}",
        task.file_names(),
        texts.join("\n")
    );
    Ok(Task { prompt, ..task })
}

/// `tests` without what keeps a JavaScript or Java test from running.
fn switched_on(tests: &str) -> String {
    let switch = regex!(r#"\bx(?<call>(test|it)\()|@Disabled\b(\(".*"\))?"#);
    switch.replace_all(tests, "$call").into_owned()
}

/// Without the dot files, which hold the answer, and without Gradle's wrapper.
fn sources(folder: &Path) -> Result<Files, Problem> {
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        !name.starts_with('.') && !name.starts_with("gradle")
    };
    let entries = WalkDir::new(folder).min_depth(1).into_iter().filter_entry(is_source).flatten();
    let read = |entry: DirEntry| {
        let path = entry.path();
        Ok((path.strip_prefix(folder).unwrap_or(path).to_owned(), input::read_text(path)?))
    };
    entries.filter(|entry| entry.file_type().is_file()).map(read).collect()
}

/// `None` if there is no example, or one that needs crates which the exercise does not offer.
fn reference(
    folder: &Path,
    examples: &[PathBuf],
    files: &Files,
) -> Result<Option<Solution>, Problem> {
    if examples.is_empty() || folder.join(".meta/Cargo-example.toml").exists() {
        return Ok(None);
    }
    let mut solved = files.clone();
    for example in examples {
        // Java's have their classes' names. Elsewhere there is one of each type of file.
        let place = match example.strip_prefix(".meta/src/reference") {
            Ok(class) => Some(Path::new("src/main").join(class)),
            Err(_) => files.keys().find(|path| path.extension() == example.extension()).cloned(),
        };
        let text = input::read_text(&folder.join(example))?;
        solved.extend(place.map(|place| (place, text)));
    }
    Ok(Some(Solution::of_files(solved)))
}
