//! What a client and the worker say to each other: one JSON value a line, one job a connection.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};
use smidge_model::{Doubt, Finish};
use smidge_protocol::Problem;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Describe,
    Count(String),
    Generate(Job),
    /// Asks for a snapshot of a conversation, which is to last no longer than the file `session`.
    Keep {
        session: OsString,
        pieces: Vec<Piece>,
    },
    /// Asks for a snapshot, at once, of smidge's own text that opens many prompts. It lasts as long as
    /// the file `model`.
    KeepOpening {
        model: OsString,
        name: String,
        pieces: Vec<Piece>,
    },
    /// Answered by one `Vector` for each text.
    Embed(Vec<String>),
    Cancel {
        candidate: usize,
    },
    Stop,
    /// As `Stop`, unless another client is connected. Then the answer is `Finished`.
    StopIfIdle,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Described(Description),
    Counted(usize),
    Vector(Vec<f32>),
    Accepted {
        prompt_tokens: usize,
        cached_tokens: usize,
    },
    Reading {
        done: usize,
        total: usize,
    },
    /// A token of a review. Its `at` counts back from the end of the prompt.
    Doubt(Doubt),
    /// One token. Its text is empty while a character is still incomplete.
    Token {
        candidate: usize,
        text: String,
    },
    /// `tokens` leaves out the one that ends the turn.
    Done {
        candidate: usize,
        tokens: Vec<i32>,
        finish: Finish,
    },
    /// The last report of a job.
    Finished,
    Failed(Problem),
}

/// What a client needs to know to build prompts for the loaded model.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Description {
    pub template: Option<String>,
    pub bos: String,
    pub eos: String,
    pub adds_bos: bool,
    /// Texts that the tokenizer turns into a control token.
    pub markers: Vec<String>,
    /// The markers at which the model stops.
    pub turn_ends: Vec<String>,
    /// The markers before the prefix, the suffix and the middle, if it was trained to fill in.
    pub infill: Option<[String; 3]>,
    pub parameters: u64,
    pub window: usize,
    pub width: usize,
    /// Prompts that the cache holds at once.
    pub lines: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Piece {
    /// Tokenised by itself, markers included. A marker that is split between two pieces is text.
    Text(String),
    Tokens(Vec<i32>),
    /// A later prompt is likely to branch off here.
    Checkpoint,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    pub prompt: Vec<Piece>,
    /// It stands at the prompt's first checkpoint. Such a job has one candidate.
    pub sight: Option<Sight>,
    /// The prompt may end within a token, so its last word is sampled again, to begin the same.
    pub heal: bool,
    pub grammar: Option<String>,
    pub stop: Vec<String>,
    pub avoid: Vec<String>,
    /// For each candidate, what it has in place of the pieces after the prompt's last checkpoint.
    pub branches: Vec<Vec<Piece>>,
    /// Instead of sampling, review this many bytes at the end of the prompt.
    pub review: usize,
    pub candidates: usize,
    pub max_tokens: usize,
    pub sampling: Sampling,
    /// It gives way to the latest conversation in the cache.
    pub is_aside: bool,
    /// It measures speed, so no token ends a reply, and none is drafted or shared.
    pub is_timed: bool,
}

/// An image file in base64, and the path of the projector through which the model sees it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sight {
    pub image: String,
    pub projector: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sampling {
    pub temperature: f32,
    pub top_p: f32,
    /// 0 turns it off.
    pub top_k: i32,
    pub repeat_penalty: f32,
}

impl Default for Sampling {
    fn default() -> Self {
        Self { temperature: 0.6, top_p: 0.95, top_k: 40, repeat_penalty: 1.0 }
    }
}

/// The exit status of a worker whose model would fit if there were more free memory.
pub(crate) const NO_ROOM: i32 = 75;

pub(crate) fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("wire types have only string keys");
    line.push(b'\n');
    line
}
