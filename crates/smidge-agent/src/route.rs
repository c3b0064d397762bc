//! Sends a request to a role, a mode and toolsets, by rules.

use std::sync::Arc;
use std::time::Duration;

use regex::regex;
use smidge_guided::{GitQuestion, Intent, starts_something_lasting};
use smidge_model::{BYTES_PER_TOKEN, Capabilities, Model};
use smidge_protocol::{Event, Mode, Problem, Role};
use smidge_settings::Settings;
use smidge_tools::{
    BranchOrder, CODE_TOOLSET, CommitOrder, GIT_TOOLSET, SHELLS_TOOLSET, Workbench, mentions,
};

use crate::Task;
use crate::run::Run;

const THINKING_TIME: Duration = Duration::from_secs(20);
const THINKING_TOKENS: usize = 1024;
const CODE_WORDS: [&str; 8] =
    ["where", "callers", "calls", "references", "defined", "definition", "rename", "outline"];

/// Who works on a request, and how.
pub(crate) struct Route {
    pub chosen: Chosen,
    /// Never `Auto`.
    pub mode: Mode,
    pub intent: Option<Intent>,
}

/// A role's model, with the limits that the settings give it.
pub(crate) struct Chosen {
    pub model: Arc<dyn Model>,
    pub max_tokens: Option<usize>,
    pub thinking_tokens: usize,
    pub temperature: Option<f32>,
}

impl Run<'_> {
    /// Opens the request's model, and tells the user of it.
    pub(crate) async fn route(&mut self) -> Result<Route, Problem> {
        let (bench, setting) = (self.bench, self.bench.toolkit().settings().mode);
        let (intent, role) = self.intent_and_role().await;
        let chosen = self.choose(role).await?;
        bench.consult_editor(!matches!(intent, Some(Intent::Question | Intent::Chat))).await?;
        let capabilities = chosen.model.capabilities();
        let mode = match role {
            Role::Vision => Mode::Guided,
            _ => mode(setting, capabilities, bench.toolkit().registry().pack().is_some()),
        };
        let speed = capabilities.speed.measured().map(|speed| format!(" and the model {speed}"));
        let speed = speed.unwrap_or_default();
        bench.events().decision(format!("mode {mode}, as the setting is {setting}{speed}"));
        bench.events().send(Event::Started {
            model: capabilities.name.clone(),
            host: capabilities.host.clone(),
            mode,
            window: capabilities.window,
        });
        bench.limit_output(capabilities.window * BYTES_PER_TOKEN / 6);
        self.is_slow = capabilities.is_slow();
        Ok(Route { chosen, mode, intent })
    }

    /// What the request is taken for, and the role that gets it.
    async fn intent_and_role(&self) -> (Option<Intent>, Role) {
        let settings = self.bench.toolkit().settings();
        let is_for_vision = self.images.are_all_it_asks_about();
        let mut intent = if is_for_vision { Some(Intent::Question) } else { self.intent };
        let mut by = "the rules";
        if intent.is_none() && settings.router && self.models.has(Role::Fast) {
            // The task can do without the guess, and goes to `Main` then.
            let guess =
                async { self.guide(&self.choose(Role::Fast).await?).classify(&self.request).await };
            match guess.await {
                Ok(guess) => (intent, by) = (Some(guess), "the fast model"),
                Err(problem) => self
                    .bench
                    .events()
                    .notice(format!("the fast model did not route the request: {}", problem.cause)),
            }
        }
        // Small talk has no tools, so only words that can mean nothing else are taken for it.
        let intent = intent.filter(|&intent| {
            intent != Intent::Chat || (settings.router && self.intent.is_some() && !self.has_work())
        });
        let serving = self.models.serving(match () {
            () if !settings.router => Role::Main,
            // A model that sees need not be one that can drive tools.
            () if is_for_vision && settings.mode != Mode::Tools => Role::Vision,
            () => role(intent),
        });
        let kind =
            intent.map_or("unclear".to_owned(), |intent| format!("{intent:?}").to_lowercase());
        self.bench
            .events()
            .decision(format!("role {serving}, as {by} found the request to be: {kind}"));
        (intent, serving)
    }

    fn has_work(&self) -> bool {
        let Task { test, attachment, files, .. } = self.task;
        test.is_some() || attachment.is_some() || !files.is_empty() || self.conversation.has_task()
    }

    async fn choose(&self, role: Role) -> Result<Chosen, Problem> {
        let settings = self.bench.toolkit().settings();
        let (model, limits) = (self.models.get(role).await?, settings.role(role));
        let thinking_tokens = thinking_tokens(settings, model.capabilities());
        Ok(Chosen {
            model,
            max_tokens: limits.max_tokens,
            thinking_tokens,
            temperature: limits.temperature,
        })
    }
}

/// A slow model does more with its seconds by trying again than by thinking.
fn thinking_tokens(settings: &Settings, capabilities: &Capabilities) -> usize {
    let within = |time: Duration| (time.as_secs_f64() * capabilities.speed.get().writing) as usize;
    let by_time = match (settings.thinking_time, settings.thinking_tokens) {
        (Some(time), _) => within(time),
        (None, Some(tokens)) => tokens,
        (None, None) if capabilities.is_slow() => 0,
        (None, None) => within(THINKING_TIME).min(THINKING_TOKENS),
    };
    by_time.min(settings.thinking_tokens.unwrap_or(usize::MAX)).min(capabilities.window / 8)
}

fn role(intent: Option<Intent>) -> Role {
    match intent {
        Some(Intent::Chat) => Role::Fast,
        Some(Intent::Change) => Role::Edit,
        _ => Role::Main,
    }
}

/// The way of working, where the setting may leave it open.
pub(crate) fn mode(setting: Mode, capabilities: &Capabilities, has_pack: bool) -> Mode {
    match setting {
        // Guided mode shows a model no tools, so a pack would have no effect there.
        Mode::Auto if has_pack || capabilities.leads() => Mode::Tools,
        Mode::Auto => Mode::Guided,
        mode => mode,
    }
}

pub(crate) fn is_about_failing_tests(request: &str) -> bool {
    mentions(request, &["test"])
        && regex!(
            r"(?xi) \b( (failing|failed|broken)\ (\w+\ )?tests? | tests?\ (is\ |are\ )?(fail|broken)
                | make\ (\w+\ ){0,2}tests?\ pass )"
        )
        .is_match(request)
}

pub(crate) fn is_about_type_errors(request: &str) -> bool {
    mentions(request, &["error", "compile", "check"])
        && regex!(
            r"(?xi) \b( fix\ (\w+\ ){0,3}(type|typing|compiler?|compilation|mypy|pyright|tsc)\ errors?
                | make\ (\w+\ ){1,2}(compile|type.?check) )\b"
        )
        .is_match(request)
}

/// The toolsets to describe at once. The model can ask for any other.
pub(crate) fn toolsets(bench: &Workbench) -> Vec<&'static str> {
    let (registry, request) = (bench.toolkit().registry(), bench.request().to_lowercase());
    let says = |word: &str| {
        request.split(|c: char| !c.is_alphanumeric() && c != '_').any(|said| said == word)
    };
    let mut toolsets = registry.offered(bench.toolkit().settings());
    toolsets.retain(|&toolset| match toolset {
        _ if bench.wanted().contains(&toolset) => true,
        CODE_TOOLSET => CODE_WORDS.into_iter().any(says),
        SHELLS_TOOLSET if starts_something_lasting(&request) => true,
        GIT_TOOLSET if is_about_git(&request) => true,
        other => registry.is_named(other, says),
    });
    toolsets
}

fn is_about_git(request: &str) -> bool {
    CommitOrder::in_request(request).is_some()
        || BranchOrder::in_request(request).is_some()
        || GitQuestion::in_request(request).is_some()
}
