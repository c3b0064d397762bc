//! Notices a model that goes round in circles, whether or not its calls fail.

use std::collections::{HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use regex::regex;
use smidge_protocol::ToolCall;

/// The longest cycle that is noticed, in calls.
const MEMORY: usize = 8;
const WARN_AT: usize = 2;
const STOP_AT: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repetition {
    Fine,
    Suspicious,
    Stuck,
}

#[derive(Default)]
pub(crate) struct Repeats {
    /// The latest distinct steps, each with how often it has recurred since anything new happened.
    steps: VecDeque<(u64, usize)>,
    results: HashSet<u64>,
}

impl Repeats {
    /// How many different results there have been.
    pub(crate) fn results(&self) -> usize {
        self.results.len()
    }

    pub(crate) fn observe(&mut self, call: &ToolCall, output: &str) -> Repetition {
        // A test run's duration differs each time and means nothing.
        let output = regex!(r"(?-u)\d+\.\d+ ?m?s\b|\d+ ?ms\b").replace_all(output, "");
        let mut hasher = DefaultHasher::new();
        output.hash(&mut hasher);
        self.results.insert(hasher.finish());
        (&call.tool, call.args.to_string()).hash(&mut hasher);
        let step = hasher.finish();
        let Some((_, repeats)) = self.steps.iter_mut().find(|(known, _)| *known == step) else {
            // Running the tests again after a new edit is not a repeat.
            self.steps.iter_mut().for_each(|(_, repeats)| *repeats = 0);
            self.steps.truncate(MEMORY - 1);
            self.steps.push_front((step, 0));
            return Repetition::Fine;
        };
        *repeats += 1;
        match *repeats {
            STOP_AT.. => Repetition::Stuck,
            WARN_AT.. => Repetition::Suspicious,
            _ => Repetition::Fine,
        }
    }
}
