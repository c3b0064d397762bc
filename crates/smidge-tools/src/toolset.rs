//! What a set of tools knows beyond the tools themselves, and which sets a request is for.

use async_trait::async_trait;
use smidge_protocol::Problem;
use smidge_settings::Settings;

use crate::{Ticket, ToolError, Wording, find_quote};

/// What a toolset made of a request. `None` leaves the request to the usual steps.
pub type Guided = Result<Option<String>, ToolError>;

/// A toolset needs none of this: by default it is always on offer, and is described to a model
/// whose request names it or one of its tools.
#[async_trait]
pub trait Toolset: Send + Sync + 'static {
    /// Whether the model is told of it. Its tools can be called either way, to say what is missing.
    fn is_offered(&self, _settings: &Settings) -> bool {
        true
    }

    /// Its line and its examples in the question which toolset a request is for. Their answer is its label.
    fn purpose(&self, _settings: &Settings) -> Option<&'static Wording> {
        None
    }

    /// Whether `request` has its syntax, or a name that only it knows.
    fn is_named_in(&self, _request: &str, _settings: &Settings) -> bool {
        false
    }

    /// Whether a request that is about something else needs it too.
    async fn is_needed(&self, _ticket: &Ticket<'_>) -> Result<bool, Problem> {
        Ok(false)
    }

    /// Why it cannot take a request that is for it, and the user's next step.
    async fn lack(&self, _ticket: &Ticket<'_>) -> Result<Option<&'static str>, Problem> {
        Ok(None)
    }

    /// What the model should know beside the tools' signatures.
    async fn notes(&self, _ticket: &Ticket<'_>) -> String {
        String::new()
    }

    /// What it looks up before work on a change begins, in either mode.
    async fn read_up(&self, _ticket: &Ticket<'_>) -> Guided {
        Ok(None)
    }

    /// Carries out a request that is for it, in guided mode: with [`Ticket::ask`] for what only a
    /// model can write, and [`Ticket::try_call`] for the rest.
    async fn guide(&self, _ticket: &Ticket<'_>) -> Guided {
        Ok(None)
    }

    /// Its part of any request, once guided work has changed files.
    async fn follow_up(&self, _ticket: &Ticket<'_>) -> Guided {
        Ok(None)
    }

    /// What any request has ordered of it that is plainly not done.
    async fn unmet_order(&self, _ticket: &Ticket<'_>) -> Result<Option<&'static str>, Problem> {
        Ok(None)
    }
}

impl Ticket<'_> {
    /// The toolsets that the request is for, or names.
    fn wanted(&self) -> Vec<(&'static str, &dyn Toolset)> {
        let mut sets = self.toolkit.registry.sets();
        let is_topic = |name| self.topic() == Some(name);
        sets.retain(|(name, set)| {
            is_topic(*name) || set.is_named_in(self.request(), self.toolkit.settings())
        });
        // A name is surer than a model's guess.
        sets.sort_by_key(|(name, _)| is_topic(*name));
        sets
    }

    fn wanted_and_offered(&self) -> Vec<(&'static str, &dyn Toolset)> {
        let mut sets = self.wanted();
        sets.retain(|(_, set)| set.is_offered(self.toolkit.settings()));
        sets
    }

    /// The toolsets to describe to a model at once. It can ask for any other.
    pub async fn likely_toolsets(&self) -> Result<Vec<&'static str>, Problem> {
        let (registry, wanted, mut likely) = (&self.toolkit.registry, self.wanted(), Vec::new());
        let sets = registry.sets();
        for name in registry.offered(self.toolkit.settings()) {
            let set = sets.iter().find(|it| it.0 == name).map(|it| it.1);
            // The name of a set that has other signs may well be a plain word, as in "a memory leak".
            let mut names = registry.in_toolset(name).map(|spec| &*spec.name).chain([name]);
            let is_named = names.any(|it| {
                (set.is_none() || it.contains('_')) && find_quote(self.request(), it).is_some()
            });
            if is_named || wanted.iter().any(|it| it.0 == name) {
                likely.push(name);
            } else if let Some(set) = set
                && set.is_needed(self).await?
            {
                likely.push(name);
            }
        }
        Ok(likely)
    }

    /// What the settings lack for the request to reach the toolset that it is for.
    pub async fn lack(&self) -> Result<Option<&'static str>, Problem> {
        for (_, set) in self.wanted() {
            if let Some(lack) = set.lack(self).await? {
                return Ok(Some(lack));
            }
        }
        Ok(None)
    }

    /// Has the toolsets [look up](Toolset::read_up) what a change needs. A failure was shown as its call's.
    pub async fn read_up(&self) -> &str {
        let mut background = String::new();
        for (_, set) in self.wanted_and_offered() {
            background.extend(set.read_up(self).await.ok().flatten());
        }
        self.reading.background.get_or_init(|| background)
    }

    /// In guided mode, leaves the request to the first toolset that it is for and that can carry it out.
    pub async fn leave_to_toolset(&self) -> Guided {
        for (_, set) in self.wanted_and_offered() {
            if let Some(answer) = set.guide(self).await? {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    pub async fn follow_up(&self) -> Guided {
        let mut done = Vec::new();
        for (_, set) in self.toolkit.registry.sets() {
            done.extend(set.follow_up(self).await?);
        }
        Ok((!done.is_empty()).then(|| done.join("\n")))
    }

    pub async fn unmet_order(&self) -> Result<Option<&'static str>, Problem> {
        for (_, set) in self.toolkit.registry.sets() {
            if let Some(order) = set.unmet_order(self).await? {
                return Ok(Some(order));
            }
        }
        Ok(None)
    }
}
