use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use tokio::net::unix::pipe;

/// Of longer output, this much of the start and of the end is kept.
const KEPT_BYTES: usize = 1 << 20;
/// Far more than is shown, so that a secret which reaches into that part is there whole.
const LATEST_BYTES: usize = 32 << 10;

/// The start and the end of what a command prints.
pub(crate) struct Output {
    pipe: pipe::Receiver,
    closed: bool,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: usize,
}

impl Output {
    pub(super) fn new(pipe: OwnedFd) -> io::Result<Self> {
        let pipe = pipe::Receiver::from_owned_fd(pipe)?;
        Ok(Self { pipe, closed: false, head: Vec::new(), tail: VecDeque::new(), omitted: 0 })
    }

    /// Waits for more output; for ever, once there can be none.
    pub(crate) async fn read(&mut self) -> io::Result<()> {
        if self.closed {
            std::future::pending::<()>().await;
        }
        // On the stack it would be part of every future that waits for a command.
        let mut buffer = vec![0; 16 << 10];
        let count = tokio::io::AsyncReadExt::read(&mut self.pipe, &mut buffer).await?;
        self.keep(&buffer[..count]);
        Ok(())
    }

    /// Takes what the pipe holds now, without waiting for a background child to close it.
    pub(crate) fn drain(&mut self) {
        let mut buffer = vec![0; KEPT_BYTES];
        if let Ok(count) = rustix::io::read(&self.pipe, &mut buffer[..]) {
            self.keep(&buffer[..count]);
        }
    }

    /// Goes on reading, so that a background child neither blocks nor dies of a closed pipe.
    pub(super) async fn discard(mut self) {
        drop(tokio::io::copy(&mut self.pipe, &mut tokio::io::sink()).await);
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.closed |= bytes.is_empty();
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.omitted += excess;
    }

    /// An unfinished line is left out, since it may end in half a secret.
    pub(super) fn latest_lines(&self) -> String {
        let earlier = (self.head.len() + self.tail.len()).saturating_sub(LATEST_BYTES);
        let bytes: Vec<_> = self.head.iter().chain(&self.tail).skip(earlier).copied().collect();
        let text = String::from_utf8_lossy(&bytes);
        let first = if earlier == 0 { Some(0) } else { text.find('\n') };
        first.zip(text.rfind('\n')).map_or("", |(first, last)| &text[first..last]).to_owned()
    }

    pub(crate) fn text(&mut self) -> String {
        let mut bytes = std::mem::take(&mut self.head);
        if self.omitted > 0 {
            bytes.extend(
                format!("\n[{} bytes omitted]\n", std::mem::take(&mut self.omitted)).bytes(),
            );
        }
        bytes.extend(std::mem::take(&mut self.tail));
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
