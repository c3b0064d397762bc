//! How progress is put into words, for every front end.

use std::fmt;

use bytesize::ByteSize;

use crate::view::{Figures, Search};
use crate::{Activity, Event, TrialResult};

const MAX_ERRORS_SHOWN: usize = 3;

impl Activity {
    /// An [`Event::Progress`] in one line.
    pub fn describe(self, subject: &str, done: u64, total: u64) -> String {
        let bytes =
            || format!("{} of {}", ByteSize(done).display().si(), ByteSize(total).display().si());
        match self {
            Self::Downloading => format!("downloading {subject}: {}", bytes()),
            Self::Converting => format!("converting {subject}: {}", bytes()),
            Self::Loading => format!("loading {subject}"),
            Self::Reading => format!("reading {subject}: {done} of {total} tokens"),
            Self::Embedding => format!("embedding {subject}: {done} of {total} chunks"),
            Self::Chore => format!("{done} of {total} tried; now {subject}"),
            Self::Testing if total > 0 => {
                format!("running `{subject}`: about {} s to go", total - done)
            }
            Self::Testing if done > 0 => format!("running `{subject}`: {done} s so far"),
            Self::Testing => format!("running `{subject}`"),
        }
    }
}

impl Event {
    /// The plain text for an event that only reports a finished step.
    pub fn remark(&self) -> Option<String> {
        Some(match self {
            Self::Tested { command, passed, seconds } => {
                format!("`{command}` {} ({seconds:.1} s)", if *passed { "passes" } else { "fails" })
            }
            Self::Checked { command, new_errors, seconds } => {
                let count = new_errors.len();
                let errors = if count == 1 { "error" } else { "errors" };
                let name = command.split(" --").next().unwrap_or_default();
                let first = new_errors.iter().take(MAX_ERRORS_SHOWN);
                let first: String = first.map(|error| format!("\n  {error:.160}")).collect();
                format!("`{name}` finds {count} new {errors} ({seconds:.1} s){first}")
            }
            Self::TestWritten { test, code, failure } => {
                let [code, failure] = [code, failure].map(|text| text.replace('\n', "\n    "));
                format!("the model wrote {test}:\n    {code}\nit fails:\n    {failure}")
            }
            Self::Formatted { path } => format!("formatted {path}"),
            Self::Compacted { before, after } => {
                format!("compacted the conversation from about {before} tokens to {after}")
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { usage, tokens_per_second, seconds, context_used, window } = self;
        write!(f, "{seconds:.1} s")?;
        if *usage != Default::default() {
            write!(f, "; {} prompt tokens ({} cached)", usage.prompt_tokens, usage.cached_tokens)?;
            write!(f, ", {} generated", usage.output_tokens)?;
        }
        if let Some(speed) = tokens_per_second {
            write!(f, " at {speed:.0} tokens/s")?;
        }
        if usage.microdollars > 0 {
            write!(f, "; ${:.4}", usage.microdollars as f64 / 1e6)?;
        }
        if *context_used > 0 && *window > 0 {
            write!(f, "; context {}%", (context_used * 100).div_ceil(*window))?;
        }
        Ok(())
    }
}

impl fmt::Display for Search {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.passed, &self.at) {
            (Some((number, place)), _) => write!(f, "candidate {number} for {place} passes")?,
            (None, Some(place)) => write!(f, "candidates for {place}")?,
            (None, None) => write!(f, "no candidate yet")?,
        }
        let others = self.tally.iter().filter(|(verdict, _)| *verdict != TrialResult::Passed);
        let others: Vec<_> = others.map(|(verdict, count)| format!("{count} {verdict}")).collect();
        if !others.is_empty() {
            write!(f, " ({})", others.join(", "))?;
        }
        if let Some(rate) = self.rate {
            write!(f, "; {rate:.1} a second")?;
        }
        match self.best.as_ref().filter(|_| self.passed.is_none()) {
            Some((number, place)) => write!(f, "; best so far: candidate {number} for {place}"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for TrialResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Malformed => "malformed",
            Self::Duplicate => "repeated",
            Self::Dishonest => "evaded the tests",
            Self::TimedOut => "timed out",
            Self::Failed => "failed",
            Self::Improved => "got further",
            Self::Passed => "passed",
        })
    }
}
