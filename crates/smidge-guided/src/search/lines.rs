//! Edits of a few lines, each at a site that smidge picks.
//!
//! A small model cannot say which line is wrong, but told the line it often mends it, and within a
//! few tries or not at all. So its reply is begun as a diff at each site in turn, and all of them
//! share one reading of the test and the code.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, TryStreamExt};
use smidge_model::{BYTES_PER_TOKEN, Background, Delta, Finish, Request, Samples};
use smidge_protocol::Message;

use super::hunk::readings;
use super::lead::Lead;
use super::sites::{Site, Stretch};
use super::{Arrival, Arrivals, BATCH};
use crate::drafts::Draft;
use crate::unit::{FENCE, Unit};
use crate::{Guide, PROMPTS};

/// The replies of one look at a site, which read its opening together.
const LOOK: usize = 4;
const CONTEXT_LINES: usize = 2;
const MAX_TOKENS: usize = 80;
/// What a reply and its share of the opening usually take.
pub(super) const USUAL_TOKENS: usize = 36;
const TEMPERATURE: f32 = 0.9;
const NEIGHBOURS: usize = 24;

pub(super) struct Edits {
    lines: Arc<[String]>,
    shown: Vec<usize>,
    /// Each with the number of looks that it has had.
    sites: Vec<(Site, usize)>,
    seen: Arc<Mutex<HashSet<String>>>,
}

/// That a reply at a site passes, after so many looks have failed.
fn chance(site: Site, looks: usize) -> f64 {
    site.weight * 0.15 / (1.0 + looks as f64).powf(1.7)
}

impl Edits {
    pub(super) fn new(unit: &Unit, Stretch { shown, sites }: Stretch) -> Self {
        let sites = sites.into_iter().map(|site| (site, 0)).collect();
        Self { lines: unit.lines().into(), shown, sites, seen: Arc::default() }
    }

    pub(super) fn shown_tokens(&self) -> usize {
        self.shown.iter().map(|&at| self.lines[at].trim().len() + 4).sum::<usize>()
            / BYTES_PER_TOKEN
    }

    /// The mean chance in the next batch.
    pub(super) fn chance(&self) -> f64 {
        let looks = Self::next_looks(&mut self.sites.clone());
        looks.iter().map(|&(site, looks)| chance(site, looks)).sum::<f64>() / (BATCH / LOOK) as f64
    }

    fn next_looks(sites: &mut [(Site, usize)]) -> Vec<(Site, usize)> {
        let best = |_| {
            let best =
                sites.iter_mut().max_by(|a, b| chance(a.0, a.1).total_cmp(&chance(b.0, b.1)))?;
            best.1 += 1;
            Some((best.0, best.1 - 1))
        };
        (0..BATCH / LOOK).filter_map(best).collect()
    }

    pub(super) fn start(
        &mut self,
        guide: &Guide,
        unit: Arc<Unit>,
        lead: Arc<Lead>,
        task: &str,
        weight: f64,
    ) -> Arrivals {
        let looks = Self::next_looks(&mut self.sites);
        let looks: Vec<_> = looks.into_iter().flat_map(|look| [look; LOOK]).collect();
        let branches: Vec<_> =
            looks.iter().map(|(site, _)| guide.ticket.redact(&self.opening(*site))).collect();
        let request = Request {
            prefill: branches[0].clone(),
            branches: branches.clone(),
            candidates: branches.len(),
            max_tokens: MAX_TOKENS,
            temperature: guide.temperature.or(Some(TEMPERATURE)),
            // The hunk ends at the first line that it neither adds nor removes.
            stop: ["\n ", "\n\t", "\n\n", "\n@", "\n`"].map(String::from).into(),
            avoid: unit.language.iter().map(|language| language.line_comment.into()).collect(),
            ..Request::new(vec![
                Message::system(PROMPTS.fill("system", &[])),
                Message::user(guide.ticket.redact(&self.question(&unit, &lead, task))),
            ])
        };
        let (mut samples, meter) = (Samples::start(&guide.model, request), guide.meter.clone());
        let (old, seen) = (Arc::clone(&self.lines), Arc::clone(&self.seen));
        let work = Background::start(move |sender| async move {
            let _busy = meter.busy();
            while let Some(delta) = samples.try_next().await? {
                meter.record(&delta);
                let Delta::Done { candidate, reply, finish } = delta else { continue };
                let (site, looks) = looks[candidate];
                let mut hunk = reply.text.get(branches[candidate].len() - 1..).unwrap_or_default();
                if finish == Finish::Length {
                    hunk = hunk.rsplit_once('\n').unwrap_or_default().0;
                }
                for (text, share) in readings(&old, site, hunk) {
                    if seen.lock().unwrap().insert(text.clone()) {
                        let draft = Draft {
                            text: Some(text),
                            unit: Arc::clone(&unit),
                            imports: Vec::new(),
                        };
                        let (lead, chance) =
                            (Arc::clone(&lead), weight * share * chance(site, looks));
                        sender.send(Arrival::Draft { draft, lead, chance, is_rewrite: false });
                    }
                }
                sender.send(Arrival::Ended(1));
            }
            Ok(())
        });
        work.boxed()
    }

    /// The failure comes first, so that all suspects share its reading.
    fn question(&self, unit: &Unit, lead: &Lead, task: &str) -> String {
        let test = lead.test.as_deref().unwrap_or_default();
        let is_news = |line: &&str| test.lines().all(|shown| shown.trim() != line.trim());
        let code: Vec<_> = self.shown.iter().map(|&at| &*self.lines[at]).collect();
        let slots = [
            ("task", task),
            ("language", unit.fence_tag()),
            ("test", test),
            ("failure", &lead.failure.lines().filter(is_news).collect::<Vec<_>>().join("\n")),
            ("path", &unit.path.to_string_lossy()),
            ("neighbours", &unit.neighbours(NEIGHBOURS).join(", ")),
            ("code", &code.join("\n")),
        ];
        let failure = if lead.test.is_some() { "failing_test" } else { "failure" };
        [failure, "edit_lines"].map(|prompt| PROMPTS.fill(prompt, &slots)).join("\n\n")
    }

    /// The reply as far as the `+` of its first new line.
    fn opening(&self, Site { at, replaces, .. }: Site) -> String {
        let above = &self.shown[..self.shown.partition_point(|&line| line < at)];
        let context = above[above.len().saturating_sub(CONTEXT_LINES)..].iter();
        let context: String = context.map(|&line| format!(" {}\n", self.lines[line])).collect();
        match replaces {
            true => format!("{FENCE}diff\n{context}-{}\n+", self.lines[at]),
            false => format!("{}\n{FENCE}diff\n{context}+", PROMPTS.fill("adding", &[])),
        }
    }
}
