//! What a session holds: a tree of entries, whose last one ends the current branch.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use smidge_protocol::{Message, Outcome, Problem, ToolCall, view};

use crate::format::{Body, Entry, Header, Said, Timing};

/// It leaves room for any number of further entries.
const HIGHEST_ID: u64 = u64::MAX / 2;

#[derive(Debug, Clone)]
pub struct Transcript {
    pub(crate) header: Header,
    pub(crate) entries: BTreeMap<u64, Entry>,
}

/// Something the user asked for.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Request {
    /// Counted from 1 along the current branch.
    pub number: usize,
    pub text: String,
    pub time: Timestamp,
    /// The undo checkpoint taken before it.
    pub checkpoint: Option<String>,
    /// The command that was to decide it.
    pub test: Option<String>,
    /// `None` if it has not ended, or smidge was killed first.
    pub outcome: Option<Outcome>,
}

/// One step of a conversation: what the user saw, or what the model was given.
#[derive(Debug, Clone, Copy)]
pub enum Moment<'a> {
    Said(&'a Said),
    /// With `of`, it takes the place of the item in that entry.
    Shown {
        of: Option<u64>,
        settled: bool,
        item: &'a view::Body,
    },
    Ended {
        was_killed: bool,
    },
    Request {
        text: &'a str,
        checkpoint: Option<&'a str>,
    },
    Message(&'a Message),
    Outcome(&'a Outcome),
}

impl Transcript {
    pub(crate) fn parse(bytes: &[u8], path: &Path) -> Result<Self, Problem> {
        let mut lines = bytes.split(|byte| *byte == b'\n');
        let header = Header::parse(lines.next().unwrap_or_default(), path)?;
        let mut transcript = Self { header, entries: BTreeMap::new() };
        for (number, line) in (2..).zip(lines) {
            // Nothing builds on a line that was cut off, so an orphan means real damage.
            let Some(mut entry) = Entry::parse(line) else { continue };
            let is_orphan = entry.parent.is_some_and(|id| !transcript.entries.contains_key(&id));
            let is_in_order = transcript.head().is_none_or(|head| head.id < entry.id);
            if is_orphan || !is_in_order || entry.id > HIGHEST_ID {
                return Err(Problem::task(
                    format!("{}:{number}: the entries before this one are damaged", path.display()),
                    "remove this line and those after it, to resume from the part that is whole",
                ));
            }
            entry.requests = transcript.requests_through(entry.parent, &entry.body);
            transcript.entries.insert(entry.id, entry);
        }
        Ok(transcript)
    }

    pub fn id(&self) -> &str {
        &self.header.id
    }

    pub fn workspace(&self) -> &Path {
        Path::new(&self.header.workspace)
    }

    /// The history to give the model: the current branch, from its last compaction on.
    pub fn messages(&self) -> Vec<Message> {
        let mut messages: Vec<_> = self.messages_backwards().collect();
        messages.reverse();
        messages
    }

    /// The user's requests on the current branch, compacted or not.
    pub fn requests(&self) -> Vec<Request> {
        let mut requests = Vec::<Request>::new();
        for entry in self.branch() {
            match (&entry.body, requests.last_mut()) {
                (Body::Request { text, checkpoint, test, .. }, _) => requests.push(Request {
                    number: entry.requests,
                    text: text.clone(),
                    time: entry.time,
                    checkpoint: checkpoint.clone(),
                    test: test.clone(),
                    outcome: None,
                }),
                (Body::Outcome { outcome }, Some(last)) => last.outcome = Some(outcome.clone()),
                _ => {}
            }
        }
        requests
    }

    /// How many requests the current branch has.
    pub fn request_count(&self) -> usize {
        self.head().map_or(0, |head| head.requests)
    }

    /// The current branch from its start, compacted or not, with the id of each entry.
    pub fn moments(&self) -> impl Iterator<Item = (u64, Moment<'_>)> {
        self.branch().into_iter().filter_map(|entry| {
            let moment = match &entry.body {
                Body::Said(said) => Moment::Said(said),
                &Body::Shown { of, settled, ref item } => Moment::Shown { of, settled, item },
                &Body::Ended { was_killed } => Moment::Ended { was_killed },
                Body::Request { text, checkpoint, .. } => {
                    Moment::Request { text, checkpoint: checkpoint.as_deref() }
                }
                Body::Message { message } => Moment::Message(message),
                Body::Outcome { outcome } => Moment::Outcome(outcome),
                Body::Compaction { .. } | Body::Back => return None,
            };
            Some((entry.id, moment))
        })
    }

    /// Refuses a session that belongs to another folder than `root`.
    pub fn require_workspace(&self, root: &Path) -> Result<(), Problem> {
        // A folder that has been moved takes its sessions along.
        if self.workspace() == root || !self.workspace().exists() {
            return Ok(());
        }
        let folder = self.workspace().display();
        Err(Problem::usage(
            format!("session {} belongs to {folder}", self.id()),
            format!("add -C {folder}"),
        ))
    }

    /// The requests on the branch that ends with `body`, as a child of `parent`.
    pub(crate) fn requests_through(&self, parent: Option<u64>, body: &Body) -> usize {
        let earlier = parent.map_or(0, |parent| self.entries[&parent].requests);
        earlier + usize::from(matches!(body, Body::Request { .. }))
    }

    pub(crate) fn head(&self) -> Option<&Entry> {
        self.entries.values().next_back()
    }

    pub(crate) fn branch(&self) -> Vec<&Entry> {
        let mut branch: Vec<_> = self.branch_backwards().collect();
        branch.reverse();
        branch
    }

    /// Whether the branch ends within a turn.
    pub fn is_in_turn(&self) -> bool {
        let opens = |entry: &Entry| match &entry.body {
            Body::Said(said) if said.timing != Timing::Aside => Some(true),
            Body::Ended { .. } => Some(false),
            _ => None,
        };
        self.branch_backwards().find_map(opens) == Some(true)
    }

    /// The calls of the last reply that have no result yet.
    pub(crate) fn unanswered_calls(&self) -> Vec<ToolCall> {
        let mut answered = Vec::new();
        for message in self.messages_backwards() {
            match message {
                Message::Tool { id, .. } => answered.push(id),
                Message::Assistant(mut reply) => {
                    // One result answers one call, even where a provider repeats an id.
                    reply.calls.retain(|call| {
                        let result = answered.iter().position(|id| *id == call.id);
                        result.map(|at| answered.swap_remove(at)).is_none()
                    });
                    return reply.calls;
                }
                _ => break,
            }
        }
        Vec::new()
    }

    fn branch_backwards(&self) -> impl Iterator<Item = &Entry> {
        std::iter::successors(self.head(), |entry| self.entries.get(&entry.parent?))
    }

    fn messages_backwards(&self) -> impl Iterator<Item = Message> {
        let mut compacted = false;
        let since_compaction = self.branch_backwards().take_while(move |entry| {
            !std::mem::replace(&mut compacted, matches!(entry.body, Body::Compaction { .. }))
        });
        since_compaction.flat_map(|entry| match &entry.body {
            Body::Request { text, sent, .. } => vec![Message::user(sent.as_ref().unwrap_or(text))],
            Body::Message { message } => vec![message.clone()],
            Body::Compaction { messages } => messages.iter().rev().cloned().collect(),
            _ => Vec::new(),
        })
    }
}
