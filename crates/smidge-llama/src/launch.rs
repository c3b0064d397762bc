//! Finds, starts and stops workers.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, OpenOptions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smidge_protocol::Problem;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::process::{Child, Command};

use crate::wire::{self, Order, Report};

const POLL: Duration = Duration::from_millis(10);
/// How long to leave a worker that another smidge is starting, before trying again ourselves.
const RIVAL_WAIT: Duration = Duration::from_millis(200);
const KERNELS_VARIABLE: &str = "SMIDGE_KERNELS";

/// The models whose worker has crashed. From then on, this process runs them without the kernels.
static CRASHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Whether workers are to patch llama.cpp, as they do unless `SMIDGE_KERNELS` is `off`.
pub fn wants_kernels() -> bool {
    kernels_setting() != "off"
}

pub(crate) fn kernels_setting() -> String {
    std::env::var(KERNELS_VARIABLE).unwrap_or("on".into())
}

/// What sets one worker apart from another.
#[derive(Debug, Clone, Hash, Serialize, Deserialize)]
pub struct WorkerConfig {
    pub model: PathBuf,
    /// `None` fits the window to the free memory.
    pub window: Option<usize>,
    pub threads: usize,
    /// It gives embeddings instead of text.
    pub embeds: bool,
}

impl WorkerConfig {
    fn has_kernels(&self) -> bool {
        wants_kernels() && !CRASHED.lock().unwrap().contains(&self.model)
    }

    fn give_up_kernels(&self) {
        CRASHED.lock().unwrap().push(self.model.clone());
    }
}

/// A worker's one argument.
#[derive(Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub config: WorkerConfig,
    pub socket: PathBuf,
    pub snapshots: OsString,
    /// Stands for the build, its kernels and the model's file.
    pub version: String,
}

/// How to start a worker: `program` with `args` and one more, which it hands to
/// [`crate::worker::main`].
#[derive(Debug, Clone)]
pub struct Launcher {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Where workers write their logs. Launchers with different folders share no workers.
    pub logs: PathBuf,
    /// Where they keep snapshots of their caches, in a folder named for each session.
    pub snapshots: PathBuf,
}

impl Launcher {
    /// Connects to the worker for `config`, starting it if need be. `loading` is called if so.
    pub(crate) async fn connect(
        &self,
        config: &WorkerConfig,
        loading: impl Fn(),
    ) -> Result<Link, Problem> {
        let (mut socket, mut child) = (self.socket(config)?, None::<Child>);
        loop {
            if let Ok(stream) = UnixStream::connect(&socket).await {
                // A worker that is dying, or leaving for being idle, still accepts for a moment.
                let mut link = Link::new(stream);
                link.send(&Order::Count(String::new())).await;
                if link.receive().await.is_some() {
                    return Ok(link);
                }
            }
            let mut starting = match child.take() {
                Some(child) => child,
                None => {
                    loading();
                    // A crash meanwhile has changed it.
                    socket = self.socket(config)?;
                    self.spawn(config, &socket).map_err(|error| {
                        Problem::model(
                            format!("cannot start the model's worker: {error}"),
                            format!("check that {} is writable", self.logs.display()),
                        )
                    })?
                }
            };
            match tokio::time::timeout(POLL, starting.wait()).await {
                Err(_still_loading) => child = Some(starting),
                Ok(Ok(status)) if status.success() => tokio::time::sleep(RIVAL_WAIT).await,
                // Models stay loaded side by side only while memory allows.
                Ok(Ok(status))
                    if status.code() == Some(wire::NO_ROOM)
                        && self.stop(&Order::StopIfIdle).await? > 0 => {}
                Ok(Ok(status)) if status.signal().is_some() && config.has_kernels() => {
                    config.give_up_kernels();
                }
                Ok(_) => {
                    let said = starting
                        .wait_with_output()
                        .await
                        .map(|output| output.stdout)
                        .unwrap_or_default();
                    return Err(
                        serde_json::from_slice(&said).unwrap_or_else(|_| self.death(config))
                    );
                }
            }
        }
    }

    /// Stops every worker and returns how many there were.
    pub async fn stop_all(&self) -> Result<usize, Problem> {
        self.stop(&Order::Stop).await
    }

    async fn stop(&self, order: &Order) -> Result<usize, Problem> {
        let mut stopped = 0;
        let ours = format!("{}-", digest(&self.logs));
        for entry in fs::read_dir(socket_folder()?).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&ours)
                && let Ok(stream) = UnixStream::connect(entry.path()).await
            {
                let mut link = Link::new(stream);
                link.send(order).await;
                stopped += usize::from(link.receive().await.is_none());
            }
        }
        Ok(stopped)
    }

    /// Says that a worker has gone within a job. If it crashed, the next one has no kernels.
    pub(crate) fn note_loss(&self, config: &WorkerConfig) -> &'static str {
        // A worker that is stopped, or fails in good order, removes its socket.
        if config.has_kernels() && self.socket(config).is_ok_and(|socket| socket.exists()) {
            config.give_up_kernels();
            return "the model's worker died; the next one runs without smidge's kernels";
        }
        "the model's worker died"
    }

    pub(crate) fn death(&self, config: &WorkerConfig) -> Problem {
        Problem::model(
            "the model's worker process died",
            format!(
                "see {}; if memory ran out, choose a smaller model or --context",
                self.log(config).display()
            ),
        )
    }

    fn spawn(&self, config: &WorkerConfig, socket: &Path) -> io::Result<Child> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.logs)?;
        let log =
            OpenOptions::new().create(true).append(true).mode(0o600).open(self.log(config))?;
        let assignment = Assignment {
            config: config.clone(),
            socket: socket.to_owned(),
            snapshots: self.snapshots.clone().into(),
            version: self.version(config),
        };
        Command::new(&self.program)
            .args(&self.args)
            .arg(serde_json::to_string(&assignment)?)
            // Huge pages for the weights make generation a few percent faster.
            .env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
            // By default a thread spins for milliseconds on one that has lost its core to a test
            // run, which makes the model thirty times slower.
            .env("GOMP_SPINCOUNT", "700")
            .env(
                KERNELS_VARIABLE,
                if config.has_kernels() { kernels_setting() } else { "off".into() },
            )
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
    }

    fn log(&self, config: &WorkerConfig) -> PathBuf {
        self.logs.join(config.model.with_extension("log").file_name().unwrap_or_default())
    }

    /// A change to the build, its kernels or the model's file gets a new worker, and new snapshots.
    fn version(&self, config: &WorkerConfig) -> String {
        let version =
            |path: &Path| path.metadata().and_then(|file| Ok((file.len(), file.modified()?))).ok();
        digest(&(
            &config.model,
            version(&config.model),
            version(&self.program),
            config.has_kernels().then(kernels_setting),
        ))
    }

    fn socket(&self, config: &WorkerConfig) -> Result<PathBuf, Problem> {
        let worker = digest(&(config, self.version(config)));
        Ok(socket_folder()?.join(format!("{}-{worker}.sock", digest(&self.logs))))
    }
}

/// A folder that only this user can enter. It is under /tmp because a socket's path must be short.
fn socket_folder() -> Result<PathBuf, Problem> {
    let user = rustix::process::getuid().as_raw();
    let folder = PathBuf::from(format!("/tmp/smidge-{user}"));
    drop(DirBuilder::new().mode(0o700).create(&folder));
    match folder.symlink_metadata() {
        Ok(found) if found.is_dir() && found.uid() == user && found.mode() & 0o077 == 0 => {
            Ok(folder)
        }
        _ => Err(Problem::model(
            format!("{} is not a private folder of yours", folder.display()),
            "remove it, and check that /tmp is writable",
        )),
    }
}

fn digest(value: &impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// A connection to a worker. Dropping it cancels the work that was ordered through it.
pub(crate) struct Link {
    reports: Lines<BufReader<OwnedReadHalf>>,
    orders: OwnedWriteHalf,
}

impl Link {
    fn new(stream: UnixStream) -> Self {
        let (reports, orders) = stream.into_split();
        Self { reports: BufReader::new(reports).lines(), orders }
    }

    /// If the worker has died, the next [`Link::receive`] says so.
    pub(crate) async fn send(&mut self, order: &Order) {
        drop(self.orders.write_all(&wire::encode(order)).await);
    }

    /// `None` if the worker has died.
    pub(crate) async fn receive(&mut self) -> Option<Report> {
        serde_json::from_str(&self.reports.next_line().await.ok()??).ok()
    }
}
