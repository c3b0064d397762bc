//! Takes a line's state out of the cache as bytes, and puts such bytes back.

use llama_cpp_2::context::session::LlamaStateSeqFlags;
use llama_cpp_2::token::LlamaToken;

use super::{Cache, Failure, Line};
use crate::machine;

const WHOLE: LlamaStateSeqFlags = LlamaStateSeqFlags::empty();

impl Cache {
    /// How many leading `tokens` a longer prompt would not have to read, and the line with them.
    pub(in crate::worker) fn held(&self, tokens: &[LlamaToken]) -> (usize, usize) {
        let longer = [tokens, &[LlamaToken(-1)]].concat();
        (0..self.lines.len())
            .map(|line| (self.reusable(line, &longer), line))
            .max()
            .expect("there are lines")
    }

    /// The state after `length` tokens that a line has [`Cache::held`], if memory allows a copy.
    /// It takes a slot, so no candidate may be running.
    pub(in crate::worker) fn export(
        &mut self,
        line: usize,
        length: usize,
    ) -> Result<Option<Vec<u8>>, Failure> {
        let (slot, sequence) = (0, self.lines.len() as i32);
        let is_whole = self.fork(line, slot, length)? == length;
        let bytes = self.context.state_seq_get_size_ext(sequence, WHOLE);
        let mut state = None;
        if is_whole && bytes as u64 <= machine::memory().free / 2 {
            let mut buffer = vec![0; bytes];
            // SAFETY: the buffer has the size that llama.cpp named for this state.
            let written = unsafe {
                self.context.state_seq_get_data_ext(buffer.as_mut_ptr(), sequence, WHOLE)
            };
            state = (written == bytes).then_some(buffer);
        }
        self.shorten(slot, 0)?;
        Ok(state)
    }

    /// Gives an idle line the first `kept` of the `tokens` that led to `state`, if they fit beside
    /// the `reserved` cells.
    ///
    /// # Safety
    /// `state` must be what [`Cache::export`] gave for this model.
    pub(in crate::worker) unsafe fn import(
        &mut self,
        tokens: &[LlamaToken],
        state: &[u8],
        kept: usize,
        reserved: usize,
    ) -> Result<(), Failure> {
        let cells = tokens.len() + reserved;
        let Some(line) = self.oldest_idle(|_| true).filter(|_| self.has_room(cells)) else {
            return Ok(());
        };
        self.rewind(line, 0)?;
        self.make_room(cells)?;
        // SAFETY: the caller vouches for the state.
        if !unsafe { self.context.state_seq_set_data_ext(state, line as i32, WHOLE) } {
            return self.forget(line, 0);
        }
        // Its shadow needs the cells too.
        self.share(line, line, 0)?;
        let floor = if self.can_shorten_imports { 0 } else { tokens.len() };
        self.lines[line] = Line { tokens: tokens.to_vec(), floor, ..Line::default() };
        self.release(line);
        self.rewind(line, kept)
    }
}
