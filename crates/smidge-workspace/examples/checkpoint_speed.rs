//! Times checkpoints against a plain stat walk, on a generated repository.
//!
//! Usage: `checkpoint_speed [FILES]`. It needs git and GNU find.

use std::error::Error;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use smidge_workspace::history::{Author, History, Limits, Which};
use smidge_workspace::{Touch, Workspace};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result {
    let files = std::env::args().nth(1).map_or(Ok(100_000), |text| text.parse())?;
    let home = tempfile::tempdir()?;
    let root = home.path().join("project");
    generate(&root, files)?;
    let workspace = Arc::new(Workspace::open(&root, &home.path().join("state"))?);
    let open = || History::open(Arc::clone(&workspace), Limits::default());

    let mut edits = 0;
    let mut request = |history: &History, touch: Touch| -> Result {
        let checkpoint = history.begin("timing", "timing");
        let watch = checkpoint.watch(Author::Model)?;
        watch.witness()(touch);
        edits += 1;
        fs::write(root.join("edited"), edits.to_string())?;
        watch.finish()?;
        Ok(checkpoint.close()?)
    };
    let edited = || Touch::Path("edited".into());

    let history = open()?;
    let mut checkpoint = None;
    time("begin", 1, || {
        checkpoint = Some(history.begin("timing", "timing"));
        Ok(())
    })?;
    thread::sleep(Duration::from_millis(300));
    time("cancel the first snapshot", 1, || Ok(checkpoint.take().ok_or("not begun")?.close()?))?;
    fs::remove_dir_all(workspace.state_dir().join("history"))?;

    let history = open()?;
    time("first checkpoint", 1, || request(&history, edited()))?;
    time("find -printf %T@", 9, || run(&root, "find . -name .git -prune -o -printf %T@"))?;
    time("later checkpoint", 9, || request(&history, edited()))?;
    time("later checkpoint, new process", 9, || request(&open()?, edited()))?;
    time("later checkpoint, no sandbox", 9, || request(&history, Touch::Unknown))?;
    time("undo", 9, || Ok(history.undo(Which::Latest, false).map(drop)?))?;

    let doomed: Vec<_> = (0..files / 10).map(path_of).collect();
    time("delete a tenth of the files", 1, || {
        let checkpoint = history.begin("timing", "timing");
        let watch = checkpoint.watch(Author::Model)?;
        for path in &doomed {
            watch.witness()(Touch::Path(path.into()));
            fs::remove_file(root.join(path))?;
        }
        Ok(watch.finish()?)
    })?;
    time("undo that", 1, || Ok(history.undo(Which::Latest, false).map(drop)?))
}

fn path_of(file: usize) -> String {
    format!("src/package_{}/module_{}/file_{file}.py", file / 1000, file / 20)
}

/// Distinct files of about 4 kB, 20 to a folder, and a build folder so that git's index is read.
fn generate(root: &Path, files: usize) -> Result {
    for file in 0..files {
        let path = root.join(path_of(file));
        if file % 20 == 0 {
            fs::create_dir_all(path.parent().ok_or("no folder")?)?;
        }
        fs::write(path, format!("value = {file:07}\n").repeat(250))?;
    }
    fs::create_dir(root.join("node_modules"))?;
    run(root, "git init -q && git add --intent-to-add . && sync -f .")
}

fn run(folder: &Path, script: &str) -> Result {
    let status = Command::new("sh")
        .args(["-c", script])
        .current_dir(folder)
        .stdout(Stdio::null())
        .status()?;
    if status.success() { Ok(()) } else { Err(format!("`{script}` failed").into()) }
}

fn time(label: &str, runs: usize, mut work: impl FnMut() -> Result) -> Result {
    let mut times = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        work()?;
        times.push(start.elapsed());
    }
    times.sort();
    println!("{label:32} {:8.1} ms, median of {runs}", times[runs / 2].as_secs_f64() * 1000.0);
    Ok(())
}
