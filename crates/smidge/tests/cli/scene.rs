use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

pub(crate) const BUGGY: &str = "def double(x):\n    return x + 2\n";
pub(crate) const FIXED: &str = "def double(x):\n    return x * 2\n";
pub(crate) const FIX: [&str; 4] = ["-p", "Fix the failing test", "--test", "python3 test_calc.py"];

pub(crate) struct Scene {
    pub root: PathBuf,
    pub home: PathBuf,
    _folder: tempfile::TempDir,
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub(crate) fn of(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    pub(crate) fn events(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{self:?}")))
            .collect()
    }

    pub(crate) fn json(&self) -> Value {
        self.events().pop().unwrap_or_else(|| panic!("{self:?}"))
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert_eq!(self.status, 0, "{self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn fails(self, status: i32, cause: &str) {
        assert!(
            self.status == status
                && self.stderr.contains(cause)
                && self.stderr.contains("\nhint: "),
            "{self:?}"
        );
    }
}

impl Scene {
    /// A project with one bug.
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scene = Self {
            root: folder.path().join("project"),
            home: folder.path().join("home"),
            _folder: folder,
        };
        fs::create_dir(&scene.home).unwrap();
        scene.write("calc.py", BUGGY);
        scene.write("test_calc.py", "from calc import double\nassert double(5) == 10\n");
        scene
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, text: &str) {
        fs::create_dir_all(self.root.join(&path).parent().unwrap()).unwrap();
        fs::write(self.root.join(path), text).unwrap();
    }

    pub(crate) fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|_| "(missing)".into())
    }

    /// Makes `replies` the script of the default model.
    pub(crate) fn script(&self, replies: impl IntoIterator<Item = Value>) {
        self.write(self.home.join("script.json"), &Value::from_iter(replies).to_string());
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_smidge"));
        command
            .args(args)
            .current_dir(&self.root)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
            .env("SMIDGE_HOME", &self.home)
            .env("SMIDGE_MODEL", format!("mock:{}/script.json", self.home.display()));
        command
    }

    pub(crate) fn start(&self, args: &[&str]) -> Child {
        self.command(args).spawn().unwrap()
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        Ran::of(self.start(args))
    }

    /// The bytes of every file that smidge keeps.
    pub(crate) fn stored(&self) -> Vec<u8> {
        let files = walkdir::WalkDir::new(&self.home)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        files.flat_map(|file| fs::read(file.path()).unwrap()).collect()
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        if self.home.join("logs").exists() {
            self.run(&["models", "stop"]);
        }
    }
}

pub(crate) fn call(tool: &str, args: Value) -> Value {
    json!({ "calls": [{ "tool": tool, "args": args }] })
}

pub(crate) fn write(path: &str, content: &str) -> Value {
    call("write", json!({ "path": path, "content": content }))
}

pub(crate) fn shell(command: &str) -> Value {
    call("shell", json!({ "command": command }))
}

pub(crate) fn send(process: u32, signal: Signal) {
    let _ = kill_process(Pid::from_raw(process as i32).unwrap(), signal);
}

/// The processes whose command line contains `text`.
pub(crate) fn processes(text: &str) -> Vec<u32> {
    let listed = Command::new("ps").args(["-Aww", "-o", "pid=,args="]).output().unwrap().stdout;
    let lines = String::from_utf8_lossy(&listed).into_owned();
    lines
        .lines()
        .filter(|line| line.contains(text))
        .filter_map(|line| line.split_whitespace().next()?.parse().ok())
        .collect()
}

#[track_caller]
pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    for _ in 0..6000 {
        if condition() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    panic!("it never happened");
}
