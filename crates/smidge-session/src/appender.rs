//! Appending lines to a file that may run out of room.

use std::io::{self, ErrorKind, Write};

/// Keeps what a write left over and goes on from that byte next time, so that a disk which was
/// full for a while leaves neither a gap nor a broken line.
#[derive(Debug)]
pub(crate) struct Appender<W> {
    pub(crate) file: W,
    unwritten: Vec<u8>,
}

impl<W: Write> Appender<W> {
    /// `existing` is what the file holds. If its last line was cut off, that line is ended first.
    pub(crate) fn new(file: W, existing: &[u8]) -> Self {
        let cut_off = existing.last().is_some_and(|last| *last != b'\n');
        Self { file, unwritten: if cut_off { vec![b'\n'] } else { Vec::new() } }
    }

    pub(crate) fn queue(&mut self, line: &[u8]) {
        self.unwritten.extend(line);
        self.unwritten.push(b'\n');
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        while !self.unwritten.is_empty() {
            match self.file.write(&self.unwritten) {
                Ok(0) => return Err(ErrorKind::StorageFull.into()),
                Ok(written) => drop(self.unwritten.drain(..written)),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

#[test]
fn writing_goes_on_where_the_disk_filled_up() {
    let mut disk = [0; 13];
    let (room, freed) = disk.split_at_mut(3);
    let mut appender = Appender::new(room, b"");
    appender.queue(b"first");
    assert!(appender.flush().is_err());
    appender.file = freed;
    appender.queue(b"second");
    appender.flush().unwrap();
    assert_eq!(&disk, b"first\nsecond\n");
}
