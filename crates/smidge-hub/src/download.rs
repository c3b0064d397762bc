//! Brings one file's bytes to the disk, over as many tries as it takes.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::header::RANGE;
use reqwest::redirect::Policy;
use reqwest::{Method, StatusCode};
use sha2::{Digest, Sha256};
use smidge_protocol::{Activity, Events, Problem};

use crate::{Failure, Hub, Remote, checked, require_disk, unwritable};

/// Tries in a row that may bring no new bytes.
const RETRIES: u32 = 3;

/// Locks `folder` until the result is dropped. Two downloads of one file, as by the shards of a
/// benchmark, would otherwise append to the same part.
pub async fn take_turn(folder: &Path, events: &Events) -> Result<File, Problem> {
    let opened = fs::create_dir_all(folder).and_then(|()| File::open(folder));
    let opened = opened.map_err(|error| unwritable(folder, error))?;
    let is_held = || matches!(opened.try_lock(), Err(TryLockError::WouldBlock));
    if is_held() {
        events.notice("waiting for another smidge to finish its download");
        while is_held() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
    Ok(opened)
}

impl Hub {
    pub(crate) async fn download(
        &self,
        repo: &str,
        name: &str,
        remote: &Remote,
        blob: &Path,
        events: &Events,
    ) -> Result<(), Failure> {
        let path = blob.with_extension("incomplete");
        let disk = |error: io::Error| unwritable(&path, error);
        let mut partial = Partial::open(&path, remote.size).map_err(disk)?;
        require_disk(&self.cache, remote.size - partial.length, &format!("downloading {name}"))?;

        let url = self.url(&format!("{repo}/resolve/{}/{name}", remote.commit))?;
        let mut fruitless = 0;
        while partial.length < remote.size {
            let before = partial.length;
            let request = self
                .request(Method::GET, &url, Policy::default())?
                .header(RANGE, format!("bytes={before}-"));
            let mut interruption = Problem::model(
                format!("the download of {name} ends early"),
                "run the command again to resume",
            );
            match checked(repo, request.send().await) {
                Err(Failure::Other(problem)) => interruption = problem,
                response => {
                    let response = response?;
                    if response.status() != StatusCode::PARTIAL_CONTENT {
                        partial.restart().map_err(disk)?;
                    }
                    let mut body = response.bytes_stream();
                    while let Some(Ok(bytes)) = body.next().await
                        && partial.length < remote.size
                    {
                        partial.append(&bytes).map_err(disk)?;
                        events.progress(Activity::Downloading, name, partial.length, remote.size);
                    }
                }
            }
            fruitless = if partial.length > before { 0 } else { fruitless + 1 };
            if fruitless > RETRIES {
                return Err(interruption.into());
            }
            tokio::time::sleep(Duration::from_millis(500) * fruitless).await;
        }

        let digest: String =
            partial.hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        if partial.length != remote.size
            || (remote.etag.len() == digest.len() && remote.etag != digest)
        {
            drop(fs::remove_file(&path));
            return Err(Problem::model(
                format!("{name} arrived with the wrong checksum"),
                "run the command again to download it afresh",
            )
            .into());
        }
        Ok(partial.file.sync_all().and_then(|()| fs::rename(&path, blob)).map_err(disk)?)
    }
}

/// A download in progress, with the hash of what it holds.
struct Partial {
    file: File,
    hash: Sha256,
    length: u64,
}

impl Partial {
    fn open(path: &Path, full_size: u64) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        let mut partial = Self { file, hash: Sha256::new(), length: 0 };
        let mut buffer = vec![0; 1 << 20];
        while let count @ 1.. = partial.file.read(&mut buffer)? {
            partial.hash.update(&buffer[..count]);
            partial.length += count as u64;
        }
        if partial.length > full_size {
            partial.restart()?;
        }
        Ok(partial)
    }

    fn restart(&mut self) -> io::Result<()> {
        (self.hash, self.length) = (Sha256::new(), 0);
        self.file.set_len(0)?;
        self.file.rewind()
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.hash.update(bytes);
        self.length += bytes.len() as u64;
        self.file.write_all(bytes)
    }
}
