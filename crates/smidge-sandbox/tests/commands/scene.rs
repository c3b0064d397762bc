//! Runs a test again in a process of its own: as a user who is not root, with a scratch home
//! folder and, for the Landlock tier, with user namespaces really forbidden.

use std::ffi::CStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, io, process};

use rustix::fs::{Mode, OFlags};
use rustix::process::{DumpableBehavior, getegid, geteuid, set_dumpable_behavior};
use smidge_sandbox::{Command, Level, Policy, Ran, Shell};

pub(crate) const KEY: &str = "sk-planted0123456789abcdefghij";
pub(crate) const LIMIT: Duration = Duration::from_secs(60);
const INSIDE: &str = "SMIDGE_TEST_SCENE";
const NOBODY: u32 = 65534;

/// Makes a test of each function for each of the listed levels.
macro_rules! tests {
    ($levels:tt: $($test:ident),+ $(,)?) => { $(tests!(@each $test $levels);)+ };
    (@each $test:ident [$($level:ident),+]) => {
        mod $test {
            $(
                #[test]
                #[allow(non_snake_case)]
                fn $level() {
                    let level = smidge_sandbox::Level::$level;
                    let name = concat!(module_path!(), "::", stringify!($level));
                    crate::scene::play(name, level, super::$test);
                }
            )+
        }
    };
}

pub(crate) struct Scene {
    pub(crate) level: Level,
    pub(crate) home: PathBuf,
    pub(crate) root: PathBuf,
    pub(crate) shell: Shell,
}

pub(crate) fn play(name: &str, level: Level, test: impl AsyncFnOnce(Scene)) {
    if env::var_os(INSIDE).is_some() {
        let home = env::home_dir().unwrap();
        let root = home.join("project");
        fs::create_dir_all(&root).unwrap();
        assert!(!geteuid().is_root());
        let shell = Shell::sandboxed(&root, policy(level));
        assert_eq!(shell.tier().level, level, "{}", shell.tier());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        return runtime.block_on(test(Scene { level, home, root, shell }));
    }
    if level == Level::Namespaces && !has_user_namespaces() {
        return crate::needs::skip("this machine forbids user namespaces");
    }
    let scratch = tempfile::tempdir_in("/tmp").unwrap();
    if geteuid().is_root() {
        std::os::unix::fs::chown(scratch.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let home = scratch.path().join("home");
    // By this path it can be run from a folder that the other user may not enter.
    let mut again = unprivileged("/proc/self/exe");
    again.args(["--exact", "--nocapture", name.split_once("::").unwrap().1]).current_dir("/");
    again.env_clear().env(INSIDE, "1").env("HOME", &home).env("TMPDIR", scratch.path());
    again
        .env("PATH", format!("{0}/tools/bin:{0}/bin:/usr/local/bin:/usr/bin:/bin", home.display()));
    again.envs([("OPENAI_API_KEY", KEY), ("ODD_NAME", KEY), ("CARGO_ODD", KEY)]);
    again.envs([("DB_PASSWORD", "1234"), ("PIP_INDEX_URL", "https://me:pw@example.test/simple")]);
    again.envs([("RUSTFLAGS", "-D warnings"), ("WORKERS", "4"), ("FEATURE_X", "true")]);
    if level == Level::Landlock {
        forbid_user_namespaces(&mut again);
    }
    let output = again.output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
}

/// Landlock is reached by falling back, as it is for users.
pub(crate) fn policy(level: Level) -> Policy {
    let own = env::home_dir().unwrap().join(".smidge-home");
    Policy {
        cache: Some(own.join("cache")),
        own_folders: vec![own],
        max_level: if level == Level::None { Level::None } else { Level::Namespaces },
        ..Policy::default()
    }
}

fn unprivileged(program: &str) -> process::Command {
    let mut command = process::Command::new(program);
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn has_user_namespaces() -> bool {
    let status = unprivileged("unshare").args(["-Urnpf", "--mount-proc", "true"]).output();
    status.unwrap().status.success()
}

/// Enters a user namespace in which no other may be made.
fn forbid_user_namespaces(command: &mut process::Command) {
    let maps = [geteuid().as_raw(), getegid().as_raw()]
        .map(|id| if geteuid().is_root() { NOBODY } else { id })
        .map(|id| format!("{id} {id} 1"));
    let is_needed = has_user_namespaces();
    let enter = move || -> io::Result<()> {
        let write = |file: &CStr, text: &str| {
            rustix::io::write(
                rustix::fs::open(file, OFlags::WRONLY, Mode::empty())?,
                text.as_bytes(),
            )
        };
        set_dumpable_behavior(DumpableBehavior::Dumpable)?;
        // SAFETY: the call takes no pointers.
        if is_needed && unsafe { libc::unshare(libc::CLONE_NEWUSER) } == 0 {
            write(c"/proc/self/setgroups", "deny")?;
            write(c"/proc/self/uid_map", &maps[0])?;
            write(c"/proc/self/gid_map", &maps[1])?;
            write(c"/proc/sys/user/max_user_namespaces", "0")?;
        }
        Ok(())
    };
    // SAFETY: `enter` makes only system calls.
    unsafe { command.pre_exec(enter) };
}

impl Scene {
    /// Continues in another folder or under another policy.
    pub(crate) fn moved(self, root: PathBuf, change: impl FnOnce(&mut Policy)) -> Self {
        let mut policy = policy(self.level);
        change(&mut policy);
        Self { shell: Shell::sandboxed(&root, policy), root, ..self }
    }

    /// What the user does, outside the sandbox.
    pub(crate) fn user(&self, line: &str) -> String {
        let mut shell = process::Command::new("sh");
        shell.args(["-ec", line]).current_dir(&self.root);
        for role in ["AUTHOR", "COMMITTER"] {
            shell.env(format!("GIT_{role}_NAME"), "User");
            shell.env(format!("GIT_{role}_EMAIL"), "user@example.test");
        }
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) async fn run(&self, line: &str) -> Ran {
        self.run_with(line, |_| {}).await
    }

    pub(crate) async fn run_with(&self, line: &str, change: impl FnOnce(&mut Command)) -> Ran {
        let mut command = Command::new(line, LIMIT);
        change(&mut command);
        self.shell.run(&command).await.unwrap()
    }

    /// The output of a line that must succeed with nothing denied.
    pub(crate) async fn ok(&self, line: &str) -> String {
        let ran = self.run(line).await;
        assert!(ran.succeeded() && ran.denials.is_empty(), "{line}: {ran:?}");
        ran.output
    }

    /// Runs a line that must fail and offer exactly `grant`; then again with that granted.
    pub(crate) async fn needs(&self, line: &str, grant: &str) -> String {
        let ran = self.run(line).await;
        assert!(!ran.succeeded(), "{line}: {ran:?}");
        let expected = grant.replace('~', self.home.to_str().unwrap());
        assert_eq!(offers(&ran), [expected], "{line}: {ran:?}");
        let grants = ran.denials.into_iter().filter_map(|denial| denial.grant);
        let ran = self.run_with(line, |command| command.grants.extend(grants)).await;
        assert!(ran.succeeded(), "{line} with {grant}: {ran:?}");
        ran.output
    }

    /// Runs a line that must be denied, with no offer.
    pub(crate) async fn never(&self, line: &str) {
        let ran = self.run(line).await;
        assert!(!ran.succeeded() && !ran.denials.is_empty(), "{line}: {ran:?}");
        assert!(offers(&ran).is_empty(), "{line}: {ran:?}");
    }
}

pub(crate) fn offers(ran: &Ran) -> Vec<String> {
    ran.denials.iter().filter_map(|denial| Some(denial.grant.as_ref()?.to_string())).collect()
}

pub(crate) fn python(code: &str) -> String {
    format!("python3 -c {}", shell_words::quote(code))
}

pub(crate) async fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + LIMIT;
    while !holds() {
        assert!(Instant::now() < deadline, "never happened: {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub(crate) async fn appears(path: &Path) {
    eventually(&path.to_string_lossy(), || path.exists()).await;
}
