//! What a set of tools knows beyond the tools themselves.

use async_trait::async_trait;
use smidge_settings::Settings;

use crate::{ToolError, Workbench};

/// What keeps a toolset from a request that is meant for it.
pub struct Lack {
    /// The cause and the next step, for the user.
    pub advice: &'static str,
    /// Without the toolset, any answer would be made up, or come from the wrong place.
    pub is_vital: bool,
}

/// Whether `text` has any of `cues`, which are in lower case, even within a word.
///
/// Every request is put to every toolset, and compiling a pattern takes up to a millisecond. So a
/// rule first looks for the words without which its pattern cannot match.
pub fn mentions(text: &str, cues: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    cues.iter().any(|cue| text.contains(cue))
}

/// A toolset needs none of this: by default it is always on offer, and is described to a model
/// whose request names it or one of its tools.
#[async_trait]
pub trait Toolset: Send + Sync + 'static {
    /// Whether the model is told of it. Its tools can be called either way, to say what is missing.
    fn is_offered(&self, _settings: &Settings) -> bool {
        true
    }

    /// Whether `request` needs it, by rules alone.
    fn is_wanted(&self, _request: &str, _settings: &Settings) -> bool {
        false
    }

    /// Whether its name mostly means something else, as in "a memory leak". Of its tools' names,
    /// only those such as `web_fetch` then bring it in.
    fn has_everyday_name(&self) -> bool {
        false
    }

    /// Why it cannot take a request that no toolset wants, if that was meant for it.
    fn lack(&self, _bench: &Workbench<'_>) -> Option<Lack> {
        None
    }

    /// What the model should know beside the tools' signatures, to do `request`.
    async fn notes(&self, _request: &str, _bench: &Workbench<'_>) -> String {
        String::new()
    }

    /// What it looks up before work on a change begins, in either mode, if the request wants it.
    async fn read_up(&self, _bench: &Workbench<'_>) -> String {
        String::new()
    }

    /// Carries out a request that [wants](Toolset::is_wanted) it, in guided mode: with
    /// [`Workbench::ask`] for what only a model can write, and [`Workbench::try_call`] for the rest.
    /// `None` leaves the request to the usual steps.
    async fn guide(&self, _bench: &Workbench<'_>) -> Option<Result<String, ToolError>> {
        None
    }
}
