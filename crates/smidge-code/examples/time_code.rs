//! Times the parser, the syntax check, a look-up and the ranking of suspects on a source tree.
//!
//!     cargo run --release --example time_code -- FOLDER NAME TEST_COMMAND < TEST_OUTPUT

use std::error::Error;
use std::path::Path;
use std::time::Instant;
use std::{env, io};

use smidge_code::{Language, TestReport, is_hand_written, lookup, suspects};
use smidge_workspace::Workspace;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [folder, name, command] = &arguments[..] else {
        return Err("usage: time_code FOLDER NAME TEST_COMMAND < TEST_OUTPUT".into());
    };
    let state = tempfile::tempdir()?;
    let workspace = Workspace::open(folder.as_ref(), state.path())?;
    let output = io::read_to_string(io::stdin())?;

    let report = timed("report", || TestReport::parse(&output));
    for suspect in timed("suspects", || suspects(&workspace, "", command, &report)).iter().take(3) {
        println!("  {}:{} {}", suspect.path.display(), suspect.symbol.line, suspect.symbol.name);
    }
    let found = timed("lookup", || lookup(&workspace, name));
    println!("  {} definitions, {} references", found.definitions.len(), found.references.len());

    let (mut files, mut bytes) = (0, 0);
    timed("syntax", || {
        for entry in workspace.walk(Path::new("")).build().flatten() {
            let Ok(path) = entry.path().strip_prefix(workspace.root()) else { continue };
            let Some(language) = Language::of(path) else { continue };
            let source = workspace.read(path).ok().filter(|it| is_hand_written(path, it));
            let Some(source) = source else { continue };
            (files, bytes) = (files + 1, bytes + source.len());
            if let Some(error) = language.syntax_error(&source) {
                println!("  {}: {error}", path.display());
            }
        }
    });
    println!("  {files} files, {bytes} bytes");
    Ok(())
}

fn timed<T>(label: &str, work: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = work();
    println!("{label}: {:.1?}", started.elapsed());
    result
}
