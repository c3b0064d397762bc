//! Brings one file's bytes to the disk, over as many tries as it takes.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use reqwest::{Method, StatusCode};
use sha2::{Digest, Sha256};
use smidge_protocol::{Activity, Events, Problem};

use crate::errand::Errand;
use crate::{Failure, Hub, Remote, require_disk, unwritable};

/// The hub's file server may refuse to send more than 50 GB in one response.
const BYTES_PER_REQUEST: u64 = 1 << 30;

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
        errand: &mut Errand<'_>,
        name: &str,
        remote: &Remote,
        blob: &Path,
    ) -> Result<(), Failure> {
        let path = blob.with_extension("incomplete");
        let disk = |error: io::Error| unwritable(&path, error);
        let mut partial = Partial::open(&path, remote.size).map_err(disk)?;
        require_disk(&self.cache, remote.size - partial.length, &format!("downloading {name}"))?;

        let url = self.url(&format!("{}/resolve/{}/{name}", errand.repo, remote.commit))?;
        // A server that ignores the range starts again each time, which is no progress.
        let mut furthest = partial.length;
        while partial.length < remote.size {
            let range = range(partial.length, remote.size);
            let response = errand.ask(Method::GET, &url, Some(&range)).await?;
            if response.status() != StatusCode::PARTIAL_CONTENT {
                partial.restart().map_err(disk)?;
            }
            let mut body = response.bytes_stream();
            while let Some(Ok(bytes)) = body.next().await
                && partial.length < remote.size
            {
                partial.append(&bytes).map_err(disk)?;
                errand.events.progress(Activity::Downloading, name, partial.length, remote.size);
            }
            if partial.length > furthest {
                furthest = partial.length;
                errand.note_progress();
            } else {
                let cause = format!("the download of {name} ends early");
                let problem = Problem::model(cause, "run the command again to resume");
                errand.wait_out(problem, None).await?;
            }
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

/// The next piece of a file of `size` bytes.
pub(crate) fn range(start: u64, size: u64) -> String {
    format!("bytes={start}-{}", size.min(start + BYTES_PER_REQUEST) - 1)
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
