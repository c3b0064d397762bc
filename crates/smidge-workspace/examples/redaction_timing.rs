//! Times the search for secret files in a large tree, and redaction of a large output.

use std::time::Instant;
use std::{fs, io};

use smidge_workspace::secrets::{MARKER, Redactor};

fn main() -> io::Result<()> {
    for files in [10_000, 100_000] {
        let tree = tempfile::tempdir()?;
        for package in 0..files / 50 {
            let folder = tree.path().join(format!("package{package}"));
            fs::create_dir(&folder)?;
            (0..50).try_for_each(|file| fs::write(folder.join(format!("module{file}.py")), ""))?;
            if package % 20 == 0 {
                fs::write(folder.join(".env"), format!("API_KEY=planted-{package}-key"))?;
            }
        }
        let output =
            "tests/test_api.py::test_planted PASSED [ 42%]\n".repeat(files) + "planted-0-key";

        let (redactor, start) = (Redactor::default(), Instant::now());
        redactor.learn_files(tree.path(), tree.path());
        let learning = start.elapsed();
        assert!(redactor.redact(&output).ends_with(MARKER));
        let redacting = start.elapsed() - learning;
        println!("{files} files: {learning:.1?}; {} bytes: {redacting:.1?}", output.len());
    }
    Ok(())
}
