//! The editor's open files, through `fs/read_text_file` and `fs/write_text_file`.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use agent_client_protocol::v1::schema as acp;
use async_trait::async_trait;
use smidge_tools::Editor;
use tokio::time::timeout;

use super::Peer;

/// Past this, smidge goes on with the disk, and leaves the buffer alone.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Buffers {
    peer: Peer,
    /// The workspace as the editor spells it, which may be through a link.
    folder: PathBuf,
    can_write: bool,
    session: OnceLock<acp::SessionId>,
}

impl Buffers {
    pub(super) fn new(peer: Peer, folder: PathBuf, can_write: bool) -> Self {
        Self { peer, folder, can_write, session: OnceLock::new() }
    }

    pub(super) fn belong_to(&self, session: acp::SessionId) {
        drop(self.session.set(session));
    }
}

#[async_trait]
impl Editor for Buffers {
    async fn text_of(&self, path: &Path) -> Option<String> {
        let request =
            acp::ReadTextFileRequest::new(self.session.get()?.clone(), self.folder.join(path));
        let answered = timeout(PATIENCE, self.peer.send_request(request).block_task()).await;
        Some(answered.ok()?.ok()?.content)
    }

    async fn write(&self, path: &Path, text: &str) {
        let Some(session) = self.session.get().filter(|_| self.can_write) else { return };
        let request = acp::WriteTextFileRequest::new(session.clone(), self.folder.join(path), text);
        drop(timeout(PATIENCE, self.peer.send_request(request).block_task()).await);
    }
}
