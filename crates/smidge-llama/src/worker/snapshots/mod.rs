//! Keeps conversations on disk as the model has read them, so that a later worker need not.
//!
//! A session has up to two snapshots: its *start*, which is the system prompt and the tools and
//! serves every conversation that begins alike, and its *end*, for `--continue`. The examples that
//! open each side question have one too, which belongs to the model's file.

mod shelf;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::thread::JoinHandle;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;

use super::Failure;
use super::cache::Cache;
use super::task::tokens_of;
use crate::wire::Piece;
pub(super) use shelf::Shelf;
use shelf::Snapshot;

/// The cache holds no more conversations than this.
const MOST_UNSAVED: usize = 12;
/// Restoring a token costs less than this fraction of reading it.
const RESTORING_SPEEDUP: usize = 20;

/// A session's prompt so far.
pub(super) struct Conversation {
    /// Its file.
    pub session: PathBuf,
    pub pieces: Vec<Piece>,
}

pub(super) struct Snapshots {
    model: &'static LlamaModel,
    shelf: Shelf,
    unsaved: VecDeque<Conversation>,
    writer: Option<JoinHandle<()>>,
}

impl Snapshots {
    pub(super) fn new(model: &'static LlamaModel, shelf: Shelf) -> Self {
        Self { model, shelf, unsaved: VecDeque::new(), writer: None }
    }

    /// Brings in the snapshot that spares `prompt` the most reading, if it beats the cache.
    pub(super) fn restore(
        &self,
        prompt: &[LlamaToken],
        cache: &mut Cache,
        reserved: usize,
    ) -> Result<(), Failure> {
        // A snapshot has no logits, so the last token must be read.
        let wanted = &prompt[..prompt.len().saturating_sub(1)];
        let (held, _) = cache.held(prompt);
        let rated = |snapshot: Snapshot| {
            let length = snapshot.tokens.len();
            let shared = snapshot.tokens.iter().zip(wanted).take_while(|(a, b)| a == b).count();
            let gain = shared.saturating_sub(held + length / RESTORING_SPEEDUP);
            let is_usable = shared == length || cache.can_shorten_imports;
            (is_usable && gain > 0).then_some((gain, shared, snapshot))
        };
        let mut useful: Vec<_> = self.shelf.snapshots().filter_map(rated).collect();
        useful.sort_by_key(|(gain, ..)| *gain);
        for (_, shared, snapshot) in useful.iter().rev() {
            if let Some(state) = snapshot.take_state() {
                // SAFETY: its name stands for this build and model, and its checksum is right.
                return unsafe { cache.import(&snapshot.tokens, state, *shared, reserved) };
            }
        }
        Ok(())
    }

    /// Notes a conversation, to be saved later.
    pub(super) fn keep(&mut self, conversation: Conversation) {
        self.unsaved.retain(|earlier| earlier.session != conversation.session);
        self.unsaved.push_front(conversation);
        self.unsaved.truncate(MOST_UNSAVED);
    }

    pub(super) fn are_saved(&self) -> bool {
        self.unsaved.is_empty()
    }

    pub(super) fn save_all(&mut self, cache: &mut Cache) -> Result<(), Failure> {
        while !self.are_saved() {
            self.save_next(cache)?;
        }
        self.wait_for_writer();
        Ok(())
    }

    /// Copies what the cache still holds of one conversation, and leaves the writing to a thread.
    pub(super) fn save_next(&mut self, cache: &mut Cache) -> Result<(), Failure> {
        let Some(Conversation { session, pieces }) = self.unsaved.pop_back() else { return Ok(()) };
        let opening = pieces.iter().position(|piece| *piece == Piece::Checkpoint).unwrap_or(0);
        let (start, all) = (self.tokenise(&pieces[..opening]), self.tokenise(&pieces));
        let parts = [("start", start.len().max(1), start.clone()), ("end", start.len() + 1, all)];
        self.save(session, parts, cache)
    }

    /// This cannot wait for an idle moment, since the search that follows takes every line of the cache.
    pub(super) fn save_opening(
        &mut self,
        name: &str,
        opening: Conversation,
        cache: &mut Cache,
    ) -> Result<(), Failure> {
        let tokens = self.tokenise(&opening.pieces);
        self.save(opening.session, [(name, tokens.len().max(1), tokens)], cache)
    }

    fn tokenise(&self, pieces: &[Piece]) -> Vec<LlamaToken> {
        pieces.iter().flat_map(|piece| tokens_of(self.model, piece)).collect()
    }

    /// Each part has a name, the fewest of its tokens that are worth saving, and those tokens.
    fn save<'p>(
        &mut self,
        session: PathBuf,
        parts: impl IntoIterator<Item = (&'p str, usize, Vec<LlamaToken>)>,
        cache: &mut Cache,
    ) -> Result<(), Failure> {
        self.wait_for_writer();
        let mut states = Vec::new();
        for (part, least, mut tokens) in parts {
            let (length, line) = cache.held(&tokens);
            tokens.truncate(length);
            let path = self.shelf.path(&session, part);
            // If the cache has lost the tail meanwhile, the earlier end is the better one.
            let covers = |other: Snapshot| {
                other.tokens == tokens || (other.path == path && other.tokens.starts_with(&tokens))
            };
            if length >= least && !self.shelf.snapshots().any(covers) {
                states.extend(cache.export(line, length)?.map(|state| (path, tokens, state)));
            }
        }
        let shelf = self.shelf.clone();
        self.writer = Some(std::thread::spawn(move || {
            for (path, tokens, state) in states {
                if let Err(error) = shelf.write(&path, &session, &tokens, &state) {
                    eprintln!("cannot write {}: {error}", path.display());
                }
            }
        }));
        Ok(())
    }

    fn wait_for_writer(&mut self) {
        drop(self.writer.take().map(JoinHandle::join));
    }
}

#[cfg(test)]
mod tests;
