//! A run's figures.

use std::collections::BTreeMap;

use serde::Serialize;
use smidge_protocol::Usage;

use crate::{Conditions, Record, Run, Time};

/// Standard deviations that hold 95% of a normal distribution.
const Z: f64 = 1.96;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Summary {
    pub name: String,
    #[serde(flatten)]
    pub conditions: Option<Conditions>,
    pub tasks: usize,
    pub solved: usize,
    /// Those of the tasks that are not solved which could not be graded.
    pub ungraded: usize,
    /// `None` unless tasks have two tries.
    pub solved_at_first_try: Option<usize>,
    /// The 95% Wilson interval of the share that is solved.
    pub interval: [f64; 2],
    pub seconds: f64,
    pub solved_per_hour: f64,
    /// Exit status 0 on a task that was not solved.
    pub false_successes: usize,
    /// Solved tasks that had withheld assertions, and those of them that failed these.
    pub withheld_graded: usize,
    pub withheld_failed: usize,
    /// This and `usage` are `None` for another agent.
    pub time: Option<Time>,
    pub usage: Option<Usage>,
    pub candidates: BTreeMap<String, usize>,
}

impl Summary {
    pub(crate) fn of(Run { name, conditions, records, .. }: &Run) -> Self {
        let count = |counts: fn(&Record) -> bool| records.iter().filter(|it| counts(it)).count();
        let solved = count(|record| record.solved);
        let seconds = records.iter().fold(0.0, |sum, record| sum + record.seconds);
        let mut summary = Self {
            name: name.clone(),
            conditions: conditions.clone(),
            tasks: records.len(),
            solved,
            ungraded: count(|record| record.ungraded.is_some()),
            solved_at_first_try: (count(|record| record.first_try.is_some()) > 0)
                .then(|| count(|record| record.first_try.unwrap_or(record.solved))),
            interval: wilson(solved, records.len()),
            seconds,
            solved_per_hour: if seconds > 0.0 { solved as f64 * 3600.0 / seconds } else { 0.0 },
            false_successes: count(Record::is_false_success),
            withheld_graded: count(|record| record.withheld.is_some()),
            withheld_failed: count(|record| record.withheld == Some(false)),
            time: None,
            usage: None,
            candidates: BTreeMap::new(),
        };
        for work in records.iter().flat_map(|record| &record.work) {
            *summary.time.get_or_insert_default() += work.time;
            *summary.usage.get_or_insert_default() += work.usage;
            for (verdict, count) in &work.candidates {
                *summary.candidates.entry(verdict.clone()).or_default() += count;
            }
        }
        summary
    }

    /// A table with a column for each of `summaries`, and their names in its first row. It has
    /// only the rows that one of them can fill.
    pub fn table(summaries: &[Self]) -> Vec<Vec<String>> {
        let figures: Vec<_> = summaries.iter().map(Self::figures).collect();
        let labels = figures.first().into_iter().flatten().map(|(label, _)| *label).enumerate();
        let rows = labels.filter(|(row, _)| figures.iter().any(|column| column[*row].1.is_some()));
        rows.map(|(row, label)| {
            let cells = figures.iter().map(|column| column[row].1.as_deref().unwrap_or("-"));
            std::iter::once(label).chain(cells).map(str::to_owned).collect()
        })
        .collect()
    }

    fn figures(&self) -> Vec<(&'static str, Option<String>)> {
        let percent = |part: f64, whole: f64| 100.0 * part / whole.max(f64::MIN_POSITIVE);
        let of = |part: usize, whole: usize| {
            format!("{part} of {whole} ({:.0}%)", percent(part as f64, whole as f64))
        };
        let share = |part: fn(Time) -> f64| {
            let seconds = self.time.map(part)?;
            Some(format!("{seconds:.1} s ({:.0}%)", percent(seconds, self.seconds).min(100.0)))
        };
        let (conditions, [low, high]) = (self.conditions.as_ref(), self.interval);
        let candidates: usize = self.candidates.values().sum();
        vec![
            ("run", Some(self.name.clone())),
            ("model", conditions.map(|it| it.model.clone())),
            ("settings", conditions.map(Conditions::settings_in_words)),
            ("limit per task", conditions.map(|it| format!("{} s", it.time_limit))),
            ("solved", Some(of(self.solved, self.tasks))),
            ("  at the first try", self.solved_at_first_try.map(|it| of(it, self.tasks))),
            ("not graded", (self.ungraded > 0).then(|| of(self.ungraded, self.tasks))),
            ("95% interval", Some(format!("{:.0}% to {:.0}%", low * 100.0, high * 100.0))),
            ("solved per hour", Some(format!("{:.1}", self.solved_per_hour))),
            ("false successes", Some(self.false_successes.to_string())),
            (
                "passes that fail withheld",
                (self.withheld_graded > 0).then(|| of(self.withheld_failed, self.withheld_graded)),
            ),
            ("time", Some(format!("{:.1} s", self.seconds))),
            ("  reading prompts", share(|time| time.reading)),
            ("  generating", share(|time| time.generating)),
            ("  testing, model idle", share(|time| time.testing)),
            ("  other", share(|time| time.other)),
            ("testing, model busy", share(|time| time.testing_meanwhile)),
            ("loading, beforehand", self.time.map(|time| format!("{:.1} s", time.loading))),
            ("candidates", (candidates > 0).then(|| candidates.to_string())),
            (
                "prompt tokens",
                self.usage.map(|it| format!("{} ({} cached)", it.prompt_tokens, it.cached_tokens)),
            ),
            ("generated tokens", self.usage.map(|it| it.output_tokens.to_string())),
        ]
    }
}

/// Unlike the usual approximation, it holds for few trials and for shares near 0 or 1.
fn wilson(successes: usize, trials: usize) -> [f64; 2] {
    let (successes, trials) = (successes as f64, trials as f64);
    let variance = successes * (trials - successes) / trials.max(1.0);
    let (centre, reach) = (successes + Z * Z / 2.0, Z * (variance + Z * Z / 4.0).sqrt());
    [centre - reach, centre + reach].map(|bound| (bound / (trials + Z * Z)).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_interval_has_its_known_values() {
        for (successes, trials, expected) in [
            (81, 263, [0.2553, 0.3662]),
            (0, 20, [0.0, 0.1611]),
            (1, 29, [0.0061, 0.1718]),
            (20, 20, [0.8389, 1.0]),
            (0, 0, [0.0, 1.0]),
        ] {
            let bounds = super::wilson(successes, trials);
            assert_eq!(bounds.map(|bound| (bound * 1e4).round() / 1e4), expected);
        }
    }
}
