//! What a model thinks of a text that it did not write.

use serde::{Deserialize, Serialize};

/// One token of a reviewed text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    /// Where it starts and how long it is, in bytes of the reviewed text.
    pub at: usize,
    pub length: usize,
    /// That the model would have written it there.
    pub probability: f32,
    /// What it would most likely have written instead, best first.
    pub alternatives: Vec<Alternative>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Alternative {
    pub text: String,
    pub probability: f32,
}
