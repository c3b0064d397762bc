//! Which unit to sample next, and how to ask for it.
//!
//! Every way of asking for every suspect is a [`Source`] with a weight. Its chance falls with each
//! batch that has failed, and the source with the best chance for its cost goes next.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use smidge_code::{Kind, Suspect, is_test_path};
use smidge_model::{BYTES_PER_TOKEN, Request};
use smidge_protocol::{Event, Message, Problem, Reply};
use smidge_tools::{Baseline, TestRun};
use smidge_workspace::Change;

use super::trials::{Standing, Trials};
use super::vary::Variations;
use super::{Arrival, Arrivals, BATCH, Candidate};
use crate::unit::{FENCE, Unit};
use crate::{Guide, PROMPTS};

const MAX_SUSPECTS: usize = 10;
const FAILURE_BYTES: usize = 400;
/// A larger class or file would take minutes a batch, and a small model would not copy it whole.
const WIDE_UNIT_BYTES: usize = 2400;
/// What a body that has yet to be written is taken to need.
const USUAL_BODY_TOKENS: usize = 50;
/// The first batch takes the likeliest replies, and each later one ranges further.
const TEMPERATURES: [f32; 4] = [0.7, 0.85, 0.95, 1.0];

/// Code that the search works on: the original, or a candidate that got further than it.
pub(super) struct Lead {
    pub changes: Vec<Change>,
    failure: String,
}

enum Method {
    /// The old body is hidden, because a small model tends to copy a bug that it is shown.
    Rewrite,
    Repair,
    /// Small changes, where the model doubts the old code.
    Vary(Variations),
}

struct Source {
    unit: Arc<Unit>,
    lead: Arc<Lead>,
    method: Method,
    /// The task, and any code that the unit makes no sense without.
    task: String,
    weight: f64,
    batches: usize,
}

pub(super) struct Plan<'a> {
    guide: &'a Guide<'a>,
    baseline: &'a Baseline,
    original: Arc<Lead>,
    sources: Vec<Source>,
    best: Option<Standing>,
    /// Leads that got as far as the best one.
    ties: usize,
    /// Batches of whole units, which are what takes time.
    requests: usize,
}

/// The chance of a source's candidate, once `failed` others of it have failed.
pub(super) fn chance(weight: f64, failed: usize) -> f64 {
    weight / (failed + BATCH / 2) as f64
}

impl<'a> Plan<'a> {
    pub(super) async fn new(
        guide: &'a Guide<'a>,
        baseline: &'a Baseline,
        trials: &Trials<'_>,
    ) -> Result<Self, Problem> {
        let original = Lead::new(guide, Vec::new(), trials.start());
        let mut plan = Self {
            guide,
            baseline,
            original: Arc::clone(&original),
            sources: Vec::new(),
            best: None,
            ties: 0,
            requests: 0,
        };
        let suspects = plan.add(&original, trials.suspects(None).await?, 1.0);
        guide.bench.events().send(Event::Suspects { suspects });
        Ok(plan)
    }

    /// Works on a failed candidate too, if none has got further. True if it is the best so far.
    pub(super) async fn follow(
        &mut self,
        trials: &Trials<'_>,
        candidate: &Candidate,
        run: &TestRun,
        standing: Option<Standing>,
    ) -> Result<bool, Problem> {
        let is_best = standing > self.best;
        let is_tie = standing.is_some() && standing == self.best && candidate.rewritten.is_some();
        if !(is_best || is_tie) || trials.special_cases(&candidate.changes) {
            return Ok(false);
        }
        let lead = Lead::new(self.guide, candidate.changes.clone(), run);
        if is_tie {
            self.ties += 1;
            let old = candidate.rewritten.as_deref();
            let unit = old.and_then(|old| old.within(lead.source(self.guide, &old.path)?));
            if let Some(unit) = unit.filter(|_| self.guide.model.capabilities().reviews) {
                let (method, task) =
                    (Method::Vary(Variations::default()), self.baseline.task.clone());
                let weight = 0.1 / self.ties as f64;
                self.sources.push(Source {
                    unit: unit.into(),
                    lead,
                    method,
                    task,
                    weight,
                    batches: 0,
                });
            }
            return Ok(false);
        }

        // Passing one more assertion can be luck; passing one more test seldom is.
        let mended = |standing: Option<Standing>| standing.map_or(0, |it| it.mended);
        let mends_more = mended(standing) > mended(self.best);
        for source in &mut self.sources {
            if mends_more || !source.lead.changes.is_empty() {
                source.weight /= 2.0;
            }
        }
        (self.best, self.ties) = (standing, 0);
        let suspects = trials.suspects(Some((&candidate.changes, run))).await?;
        self.add(&lead, suspects, if mends_more { 1.0 } else { 0.4 });
        Ok(true)
    }

    /// Starts the best source's next batch, if its chance in a second is more than `to_beat`.
    /// Returns the number of its candidates, too.
    pub(super) fn next(&mut self, test_seconds: f64, to_beat: f64) -> Option<(usize, Arrivals)> {
        let guide = self.guide;
        let may_go_on = self.requests < guide.max_requests;
        let speed = guide.model.capabilities().reading_speed;
        let rate = |source: &Source| source.rate(speed, test_seconds);
        let open = self.sources.iter_mut().filter(|source| may_go_on && !source.is_spent());
        let source = open.rev().max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
        if rate(source) <= to_beat {
            return None;
        }
        self.requests += usize::from(!matches!(source.method, Method::Vary(_)));
        let started = source.start(guide, &self.original.failure);
        source.batches += 1;
        Some(started)
    }

    /// Adds the sources for a lead's suspects, which share `weight`, and returns where they are.
    fn add(
        &mut self,
        lead: &Arc<Lead>,
        suspects: Vec<Suspect>,
        weight: f64,
    ) -> Vec<smidge_protocol::Location> {
        let guide = self.guide;
        let unit = |path: &PathBuf, symbol| {
            let unit = Unit::new(path, lead.source(guide, path)?, symbol);
            Some(unit).filter(|unit| unit.range().len() <= guide.largest_unit())
        };
        let ranked = suspects.into_iter().map(|it| (it.path, Some(it.symbol), it.score));
        let mut targets: Vec<_> = ranked.collect();
        if targets.is_empty() {
            targets.extend(self.named_files().into_iter().map(|path| (path, None, 1.0)));
        }
        let units: Vec<_> = (targets.into_iter())
            .filter_map(|(path, symbol, score)| Some((unit(&path, symbol)?, score)))
            .take(MAX_SUSPECTS)
            .collect();
        let total: f64 = units.iter().map(|(_, score)| score).sum();

        let locations = units.iter().map(|(unit, _)| unit.location()).collect();
        for (unit, score) in &units {
            let weight = weight * score / total;
            self.add_unit(lead, unit.clone(), self.baseline.task.clone(), weight);
            // Only the code that uses a constant says what it should be.
            let constants = unit.constants();
            for constant in &constants {
                let (language, code) = (unit.fence_tag(), unit.opening() + &unit.body());
                let slots =
                    [("task", &*self.baseline.task), ("language", language), ("code", &code)];
                let task = PROMPTS.fill("beside", &slots);
                self.add_unit(lead, constant.clone(), task, weight * 0.2 / constants.len() as f64);
            }
        }
        let first = units.first().and_then(|(unit, _)| unit.widened());
        for unit in std::iter::successors(first, Unit::widened) {
            if unit.range().len() <= WIDE_UNIT_BYTES.min(guide.largest_unit()) {
                self.add_unit(lead, unit, self.baseline.task.clone(), weight * 0.08);
            }
        }
        locations
    }

    fn add_unit(&mut self, lead: &Arc<Lead>, unit: Unit, task: String, weight: f64) {
        // The longer a body, the less likely that all of it comes out right.
        let whole = 1.0 / (1.0 + (body_tokens(&unit) as f64 / 150.0).powi(2));
        let vary = || Method::Vary(Variations::default());
        let mut methods = match () {
            () if !unit.keeps_opening => vec![(Method::Repair, 1.0)],
            () if unit.is_unfinished() => vec![(Method::Rewrite, 1.0)],
            () if self.guide.model.capabilities().reviews => {
                vec![(vary(), 0.5), (Method::Rewrite, 0.4 * whole), (Method::Repair, 0.1)]
            }
            () => vec![(Method::Rewrite, 0.5 * whole), (Method::Repair, 0.5)],
        };
        // A rewrite of what a lead has changed would only start again from the original.
        let is_known =
            |source: &Source| source.unit.path == unit.path && source.unit.name() == unit.name();
        let is_changed = self
            .sources
            .iter()
            .find(|it| is_known(it))
            .is_some_and(|it| it.unit.code() != unit.code());
        methods.retain(|(method, _)| !(is_changed && matches!(method, Method::Rewrite)));

        let unit = Arc::new(unit);
        self.sources.extend(methods.into_iter().map(|(method, share)| Source {
            unit: Arc::clone(&unit),
            lead: Arc::clone(lead),
            method,
            task: task.clone(),
            weight: weight * share,
            batches: 0,
        }));
    }

    /// The files that the task or the output names, for a language in which no symbols are known.
    fn named_files(&self) -> Vec<PathBuf> {
        let Baseline { task, run, .. } = self.baseline;
        let mut files = self.guide.files_named_in(&format!("{task}\n{}", run.output));
        files.retain(|path| !is_test_path(path));
        files
    }
}

impl Lead {
    fn new(guide: &Guide, changes: Vec<Change>, run: &TestRun) -> Arc<Self> {
        let failure = match run.finished() {
            true => run.report.excerpt_with(guide.bench.workspace(), &changes, FAILURE_BYTES),
            false => PROMPTS.fill("hang", &[]),
        };
        Arc::new(Self { changes, failure })
    }

    fn source(&self, guide: &Guide, path: &Path) -> Option<Vec<u8>> {
        guide.source_after(&self.changes, path)
    }
}

impl Source {
    fn is_spent(&self) -> bool {
        matches!(&self.method, Method::Vary(variations) if !variations.has(self.batches))
    }

    /// The chance of its next batch, for each second that this will take.
    fn rate(&self, tokens_per_second: f64, test_seconds: f64) -> f64 {
        let prompt = (self.unit.prefill().len() + self.task.len()) / BYTES_PER_TOKEN + 100;
        let (tokens, tests, first_reading) = match self.method {
            Method::Vary(_) => (8, 1.5, prompt + 2 * body_tokens(&self.unit)),
            _ => (body_tokens(&self.unit), 1.0, prompt),
        };
        let tokens = tokens + if self.batches == 0 { first_reading / BATCH } else { 0 };
        let seconds = tokens as f64 / tokens_per_second + tests * test_seconds;
        chance(self.weight, self.batches * BATCH + BATCH / 2) / seconds
    }

    fn start(&self, guide: &Guide, first_failure: &str) -> (usize, Arrivals) {
        let (unit, lead) = (Arc::clone(&self.unit), Arc::clone(&self.lead));
        let (fresh, shown) = self.requests(guide, first_failure);
        let how = match &self.method {
            Method::Vary(_) => "small changes to",
            Method::Rewrite => "rewrites of",
            Method::Repair => "repairs of",
        };
        let of = if lead.changes.is_empty() { "" } else { ", as an earlier candidate left it" };
        guide.bench.events().decision(format!("{how} {}{of}", unit.location()));
        let mut request = match &self.method {
            Method::Vary(variations) => {
                return (
                    BATCH,
                    variations.start(guide, unit, lead, [fresh, shown], self.weight, self.batches),
                );
            }
            Method::Rewrite => fresh,
            Method::Repair => Request { thinking_tokens: guide.thinking_tokens, ..shown },
        };
        if guide.temperature.is_none() && request.temperature.is_some() {
            request.temperature = TEMPERATURES.get(self.batches).or(TEMPERATURES.last()).copied();
        }
        request.max_tokens += 16 * self.batches.min(8);

        let (count, chance) = (request.candidates, chance(self.weight, self.batches * BATCH));
        let arrivals = guide.drafts(unit, request).map_ok(move |draft| {
            let lead = Arc::clone(&lead);
            let arrival = Arrival::Draft { draft, lead, chance, is_rewrite: true };
            stream::iter([arrival, Arrival::Ended(1)].map(Ok))
        });
        (count, arrivals.try_flatten().boxed())
    }

    /// A request for the unit that hides its old body, and one that shows it. The second goes on
    /// from the first, as if the model had replied with the old code, so they share what is read.
    fn requests(&self, guide: &Guide, first_failure: &str) -> (Request, Request) {
        let unit = &self.unit;
        let (name, code) = (unit.name(), unit.code());
        let ask = |prompt, failure: &str| {
            let slots = [
                ("task", &*self.task),
                ("failure", failure),
                ("name", &name),
                ("code", &code),
                ("language", unit.fence_tag()),
            ];
            PROMPTS.fill(prompt, &slots)
        };
        let prompt = if unit.keeps_opening { "rewrite" } else { "repair" };
        let is_same_unit = unit.keeps_opening
            && !self.lead.changes.is_empty()
            && !matches!(self.method, Method::Rewrite);
        let question = ask(prompt, if is_same_unit { first_failure } else { &self.lead.failure });
        let mut fresh = guide.draft_request(unit, &question, false);
        let mut shown = fresh.clone();
        if unit.keeps_opening {
            // The user's comments are put back later, and the model's own only cost time.
            let marks = unit.language.map(|language| [language.line_comment, "\"\"\""]);
            let avoided = |seen: &str| {
                marks
                    .into_iter()
                    .flatten()
                    .filter(|it| !seen.contains(it))
                    .map(String::from)
                    .collect()
            };
            (fresh.avoid, shown.avoid) =
                (avoided(&question), avoided(&format!("{question}{code}")));
            let text = guide.bench.redact(&format!("{}{}\n{FENCE}", unit.prefill(), unit.body()));
            shown.messages.push(Message::Assistant(Reply { text, ..Reply::default() }));
            shown
                .messages
                .push(Message::user(guide.bench.redact(&ask("again", &self.lead.failure))));
            shown.prefill =
                guide.bench.redact(&format!("{FENCE}{}\n{}", unit.fence_tag(), unit.header()));
        }
        (fresh, shown)
    }
}

fn body_tokens(unit: &Unit) -> usize {
    let tokens = unit.body().len() / BYTES_PER_TOKEN;
    if unit.symbol.as_ref().is_some_and(|symbol| symbol.kind == Kind::Constant) {
        tokens + 4
    } else {
        tokens.max(USUAL_BODY_TOKENS)
    }
}
