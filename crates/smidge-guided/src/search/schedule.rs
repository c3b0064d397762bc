//! Which unit to sample next, and how to ask for it.
//!
//! Every way of asking for every suspect is a [`Source`] with a weight. Its chance falls with each
//! batch that has failed, and the source with the best chance for its cost goes next.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use smidge_code::{Suspect, is_test_path};
use smidge_protocol::{Event, Location, Problem};
use smidge_verify::{Baseline, Progress, TestRun};
use smidge_workspace::Change;

use super::findings::Findings;
use super::lead::Lead;
use super::lines::Edits;
use super::shapes::Shapes;
use super::sites::{stretches, suspicion};
use super::source::{Method, Source, body_tokens};
use super::trials::Trials;
use super::vary::Variations;
use super::{Arrivals, BATCH, Candidate, SMALL_PROGRAM_BYTES};
use crate::unit::Unit;
use crate::words::words;
use crate::{Guide, PROMPTS};

const MAX_SUSPECTS: usize = 10;
/// The share of the weight that goes by rank alone. On a new project, a score is often surer than it should be.
const BY_RANK: f64 = 0.5;
/// About the length of a line of code.
const LINE_BYTES: f64 = 40.0;
/// A larger class or file would take minutes a batch, and a small model would not copy it whole.
const WIDE_UNIT_BYTES: usize = 2400;

pub(super) struct Schedule<'a> {
    guide: &'a Guide<'a>,
    baseline: &'a Baseline,
    pub original: Arc<Lead>,
    pub findings: Findings<'a>,
    sources: Vec<Source>,
    best: Option<Progress>,
    /// Rewrites that failed and are worked on, though others got as far or further.
    runners_up: usize,
    /// Batches of whole units, which are what takes time, and their worth in edits.
    requests: f64,
    /// The chance in a second of the best batch, when one was last looked for.
    pub going_rate: f64,
}

impl<'a> Schedule<'a> {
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
            findings: Findings::new(guide.ticket),
            sources: Vec::new(),
            best: None,
            runners_up: 0,
            requests: 0.0,
            going_rate: 0.0,
        };
        let suspects = plan.add(&original, trials.suspects(None).await?, 1.0);
        guide.ticket.events().send(Event::Suspects { suspects });
        Ok(plan)
    }

    /// Works on a failed candidate too, if it has promise. True if it is the best so far.
    pub(super) async fn follow(
        &mut self,
        trials: &Trials<'_>,
        candidate: &Candidate,
        run: &TestRun,
        progress: Option<Progress>,
    ) -> Result<bool, Problem> {
        if progress <= self.best {
            self.add_runner_up(candidate, run, progress);
            return Ok(false);
        }
        if trials.special_cases(&candidate.changes) {
            return Ok(false);
        }
        let lead = Lead::new(self.guide, candidate.changes.clone(), run);

        // Passing one more assertion can be luck; passing one more test seldom is.
        let mended = |progress: Option<Progress>| progress.map_or(0, |it| it.mended);
        let mends_more = mended(progress) > mended(self.best);
        for source in &mut self.sources {
            if mends_more || !source.lead.changes.is_empty() {
                source.weight /= 2.0;
            }
        }
        self.best = progress;
        let mut suspects = trials.suspects(Some((&candidate.changes, run))).await?;
        // The ranking blames recent changes, but the tests that still fail point elsewhere.
        let is_mended = |it: &&mut Suspect| mends_more && it.symbol.name == candidate.target.symbol;
        suspects.iter_mut().filter(is_mended).for_each(|suspect| suspect.score /= 20.0);
        // In a project, few candidates that only fail later are on the way to a fix.
        let is_small =
            |it: &Change| it.after.as_ref().is_none_or(|it| it.len() <= SMALL_PROGRAM_BYTES);
        let weight = match () {
            () if mends_more => 0.8,
            () if candidate.changes.iter().all(is_small) => 0.4,
            () => 0.15,
        };
        self.add(&lead, suspects, weight);
        Ok(true)
    }

    /// A rewrite is often one slip away from being right, above all if it crashed or got somewhere.
    fn add_runner_up(&mut self, candidate: &Candidate, run: &TestRun, progress: Option<Progress>) {
        let guide = self.guide;
        let Some(old) = candidate.rewritten.as_ref().filter(|_| guide.model.capabilities().reviews)
        else {
            return;
        };
        let has_crashed = run.report.frames.first().is_some_and(|it| it.path.ends_with(&old.path));
        let promise = match progress {
            Some(_) if progress == self.best => 0.4,
            Some(_) => 0.2,
            None if has_crashed => 0.2,
            None => return,
        };
        let source = guide.source_after(&candidate.changes, &old.path);
        if let Some(unit) = source.and_then(|it| old.within(it)).filter(|it| it.keeps_opening) {
            self.runners_up += 1;
            let lead = Lead::new(guide, candidate.changes.clone(), run);
            let method = Method::Vary(Variations::new(suspicion(&unit, &BTreeMap::new(), &lead)));
            let weight = promise / (self.runners_up as f64).sqrt();
            self.sources.push(Source::new(unit.into(), lead, method, &self.baseline.task, weight));
        }
    }

    /// How many candidates to have under way. Many at once are cheaper, but the first of them comes
    /// later, and most searches end early.
    pub(super) fn width(&self) -> usize {
        let wanted = BATCH * (1 + self.requests as usize / 2);
        wanted.min(self.guide.model.capabilities().width)
    }

    /// Starts the best source's next batch, if its chance in a second is more than `to_beat`.
    /// Returns the number of its candidates, too.
    pub(super) fn next(&mut self, test_seconds: f64, to_beat: f64) -> Option<(usize, Arrivals)> {
        let guide = self.guide;
        let may_go_on = (self.requests as usize).max(self.most_for_one_unit()) < guide.max_requests;
        let speed = guide.model.capabilities().speed.get().reading;
        let rate = |source: &Source| source.rate(speed, test_seconds);
        let is_free =
            |source: &Source| matches!(source.method, Method::Shape(_)) && guide.max_requests > 0;
        let open = self.sources.iter_mut().filter(|source| may_go_on || is_free(source));
        let source = open.rev().max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
        self.going_rate = rate(source);
        if self.going_rate <= to_beat {
            return None;
        }
        self.requests += match source.method {
            Method::Vary(_) | Method::Shape(_) => 0.0,
            Method::Edit(_) => 0.25,
            Method::Rewrite | Method::Repair => 1.0,
        };
        let started = source.start(guide, &self.original.failure);
        source.batches += 1;
        Some(started)
    }

    fn most_for_one_unit(&self) -> usize {
        let mut batches = HashMap::<_, usize>::new();
        for source in self
            .sources
            .iter()
            .filter(|it| !matches!(it.method, Method::Edit(_) | Method::Shape(_)))
        {
            *batches.entry((&source.unit.path, source.unit.name())).or_default() += source.batches;
        }
        batches.into_values().max().unwrap_or(0)
    }

    /// Adds the sources for a lead's suspects, which share `weight`, and returns where they are.
    fn add(&mut self, lead: &Arc<Lead>, suspects: Vec<Suspect>, weight: f64) -> Vec<Location> {
        let guide = self.guide;
        let can_edit = guide.model.capabilities().prefill;
        let unit = |path: &PathBuf, symbol| {
            let unit = Unit::new(path, guide.source_after(&lead.changes, path)?, symbol);
            Some(unit).filter(|unit| can_edit || unit.range().len() <= guide.largest_unit())
        };
        // Without a trace, the ranking is often sure of a function that only calls the broken one.
        let trust = if suspects.iter().all(|it| it.lines.is_empty()) { 0.5 } else { 0.85 };
        let ranked = suspects
            .into_iter()
            .map(|it| (it.path, Some(it.symbol), it.score.powf(trust), it.lines));
        let mut targets: Vec<_> = ranked.collect();
        if targets.is_empty() {
            targets.extend(
                self.named_files().into_iter().map(|path| (path, None, 1.0, BTreeMap::new())),
            );
        }
        let units: Vec<_> = (targets.into_iter())
            .filter_map(|(path, symbol, score, lines)| Some((unit(&path, symbol)?, score, lines)))
            .take(MAX_SUSPECTS)
            .collect();
        let total: f64 = units.iter().map(|(_, score, _)| score).sum();

        let locations = units.iter().map(|(unit, ..)| unit.location()).collect();
        let by_rank = |rank: usize| (rank as f64 + 1.0).powf(-1.5);
        let all_ranks: f64 = (0..units.len()).map(by_rank).sum();
        for (rank, (unit, score, executed)) in units.iter().enumerate() {
            let weight =
                weight * (BY_RANK * by_rank(rank) / all_ranks + (1.0 - BY_RANK) * score / total);
            self.add_constants(lead, unit, executed, weight);
            self.add_unit(lead, unit.clone(), executed, &self.baseline.task, weight);
        }
        let first = units.first().and_then(|(unit, ..)| unit.widened());
        for unit in std::iter::successors(first, Unit::widened) {
            if unit.range().len() <= WIDE_UNIT_BYTES.min(guide.largest_unit()) {
                self.add_unit(lead, unit, &BTreeMap::new(), &self.baseline.task, weight * 0.08);
            }
        }
        locations
    }

    /// The constants that `user` names, each as suspect as if it stood in the lines that name it.
    fn add_constants(
        &mut self,
        lead: &Arc<Lead>,
        user: &Unit,
        executed: &BTreeMap<usize, f64>,
        weight: f64,
    ) {
        let (lines, suspicion) = (user.lines(), suspicion(user, executed, lead));
        let total: f64 = suspicion.iter().sum();
        for constant in user.constants() {
            let name = constant.name();
            let uses: Vec<_> =
                (0..lines.len()).filter(|&at| words(&lines[at]).any(|it| it == name)).collect();
            let size = (constant.range().len() as f64 / LINE_BYTES).clamp(0.5, 3.0);
            let share = match executed.is_empty() {
                true => 0.4,
                false => 0.01 + size * uses.iter().map(|&at| suspicion[at]).sum::<f64>() / total,
            };
            // Only the code that uses a constant says what it should be.
            let is_shown = |at: &usize| {
                user.range().len() <= SMALL_PROGRAM_BYTES / 2
                    || *at == 0
                    || uses.iter().any(|it| it.abs_diff(*at) <= 1)
            };
            let code: Vec<_> = (0..lines.len()).filter(is_shown).map(|at| &*lines[at]).collect();
            let slots = [
                ("task", &*self.baseline.task),
                ("language", user.fence_tag()),
                ("code", &code.join("\n")),
            ];
            self.add_unit(
                lead,
                constant,
                &BTreeMap::new(),
                &PROMPTS.fill("beside", &slots),
                weight * share,
            );
        }
    }

    fn add_unit(
        &mut self,
        lead: &Arc<Lead>,
        unit: Unit,
        executed: &BTreeMap<usize, f64>,
        task: &str,
        weight: f64,
    ) {
        let is_same = |source: &&mut Source| {
            Arc::ptr_eq(&source.lead, lead) && source.unit.location() == unit.location()
        };
        let known: Vec<_> = self.sources.iter_mut().filter(is_same).collect();
        if !known.is_empty() {
            let total: f64 = known.iter().map(|source| source.weight).sum();
            return known.into_iter().for_each(|source| source.weight *= 1.0 + weight / total);
        }
        // The longer a body, the less likely that all of it comes out right, or that a slip stands out.
        let length = body_tokens(&unit) as f64;
        let whole = 1.0 / (1.0 + (length / 150.0).powi(2));
        let suspicion = suspicion(&unit, executed, lead);
        let may_cut_up = self.guide.may_cut_up(&unit.path, &unit.lines().join("\n"));
        if lead.changes.is_empty() && may_cut_up {
            self.findings.suspect(&unit, &suspicion, weight);
        }
        let vary = || Method::Vary(Variations::new(suspicion.clone()));
        let mut methods = match () {
            () if !unit.keeps_opening => vec![(Method::Repair, 1.0)],
            () if unit.is_unfinished() => vec![(Method::Rewrite, 1.0)],
            () if self.guide.model.capabilities().reviews => {
                vec![
                    (vary(), 0.5 / (1.0 + (length / 600.0).powi(2))),
                    (Method::Rewrite, 0.4 * whole),
                    (Method::Repair, 0.1),
                ]
            }
            () => vec![(Method::Rewrite, 0.5 * whole), (Method::Repair, 0.5)],
        };
        methods.retain(|_| unit.range().len() <= self.guide.largest_unit());
        if self.guide.model.capabilities().prefill && may_cut_up && !unit.is_unfinished() {
            let is_in_project = unit.source.len() > SMALL_PROGRAM_BYTES;
            methods.iter_mut().filter(|_| is_in_project).for_each(|(_, share)| *share *= 0.3);
            let edits = stretches(&unit, &suspicion).into_iter().map(|it| Edits::new(&unit, it));
            methods.extend(edits.map(|edits| (Method::Edit(edits), 1.0)));
        }
        if unit.source.len() > SMALL_PROGRAM_BYTES && unit.keeps_opening && lead.changes.is_empty()
        {
            methods.push((Method::Shape(Shapes::new(&unit, &suspicion, &lead.failure)), 1.0));
        }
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
        self.sources.extend(methods.into_iter().map(|(method, share)| {
            Source::new(Arc::clone(&unit), Arc::clone(lead), method, task, weight * share)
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
