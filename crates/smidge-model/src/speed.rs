//! How fast a model is on this machine, measured as it works.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::Delta;

/// Below either, a tool loop does worse than guided mode. Reading tells more, since copied text is written fast.
const FAST: Speed = Speed { reading: 250.0, writing: 20.0 };
/// How many times faster than it writes a server is taken to read, if it reports no progress.
const READING_FACTOR: f64 = 8.0;
/// Fewer tokens, or a shorter time, say more of the delays around them than of the speed.
const SHORTEST_READING: usize = 48;
const SHORTEST_WRITING: usize = 16;
const SHORTEST_TIME: Duration = Duration::from_millis(100);
const MEASUREMENTS_KEPT: usize = 7;

/// In tokens a second, for one reply at a time.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Speed {
    pub reading: f64,
    pub writing: f64,
}

impl Speed {
    /// The first guess for an engine that runs on this machine.
    pub const CPU: Self = Self { reading: 30.0, writing: 10.0 };
    /// The first guess for any other server.
    pub const SERVER: Self = Self { reading: 250.0, writing: 60.0 };

    /// Whether the many steps of a tool loop would keep the user waiting.
    pub fn is_slow(self) -> bool {
        self.reading < FAST.reading || self.writing < FAST.writing
    }
}

impl std::fmt::Display for Speed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "reads {:.0} tokens a second, and writes {:.0}", self.reading, self.writing)
    }
}

/// A model's speed: a guess, until its requests have shown it. All clones share one.
#[derive(Debug, Clone)]
pub struct Speedometer(Arc<Mutex<State>>);

#[derive(Debug)]
struct State {
    guess: Speed,
    record: Record,
    file: Option<PathBuf>,
    running: usize,
    started: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Record {
    reading: Gauge,
    writing: Gauge,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Gauge {
    /// From requests that had the model to themselves, oldest first.
    alone: Vec<f64>,
    /// The best of those that shared it, which can only have been slower for that.
    at_least: f64,
}

impl Gauge {
    fn note(&mut self, speed: f64, was_alone: bool) {
        if was_alone {
            self.alone.push(speed);
            self.alone.drain(..self.alone.len().saturating_sub(MEASUREMENTS_KEPT));
        } else {
            self.at_least = self.at_least.max(speed);
        }
    }

    fn measured(&self, guess: f64) -> Option<f64> {
        let mut sorted = self.alone.clone();
        sorted.sort_by(f64::total_cmp);
        let median = sorted.get(sorted.len() / 2).copied();
        median.or((self.at_least > guess).then_some(self.at_least))
    }
}

impl Speedometer {
    pub fn guessing(guess: Speed) -> Self {
        let state = State { guess, record: Record::default(), file: None, running: 0, started: 0 };
        Self(Arc::new(Mutex::new(state)))
    }

    /// Takes up what `folder` holds under `key`, and keeps each new measurement there.
    pub fn remember_in(&self, folder: &Path, key: &str) {
        let digest = Sha256::digest(key);
        let name: String = digest[..8].iter().map(|byte| format!("{byte:02x}")).collect();
        let file = folder.join(name).with_extension("json");
        let stored = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let mut state = self.0.lock().unwrap();
        (state.record, state.file) = (stored.unwrap_or_default(), Some(file));
    }

    pub fn get(&self) -> Speed {
        self.measured().unwrap_or_else(|| self.0.lock().unwrap().guess)
    }

    /// `None` while all of it is a guess.
    pub fn measured(&self) -> Option<Speed> {
        let State { guess, record, .. } = &*self.0.lock().unwrap();
        match (record.reading.measured(guess.reading), record.writing.measured(guess.writing)) {
            (None, None) => None,
            (None, Some(writing)) => Some(Speed { reading: writing * READING_FACTOR, writing }),
            (Some(reading), writing) => {
                Some(Speed { reading, writing: writing.unwrap_or(guess.writing) })
            }
        }
    }

    /// Times a request for so many `candidates`, until it is dropped.
    pub(crate) fn start(&self, candidates: usize) -> Stopwatch {
        let mut state = self.0.lock().unwrap();
        (state.running, state.started) = (state.running + 1, state.started + 1);
        Stopwatch {
            speedometer: self.clone(),
            number: (state.running == 1).then_some(state.started),
            candidates,
            reading: None,
            writing: None,
        }
    }
}

impl PartialEq for Speedometer {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

pub(crate) struct Stopwatch {
    speedometer: Speedometer,
    /// Its place among the model's requests, if no other was running at its start.
    number: Option<usize>,
    candidates: usize,
    reading: Option<Stretch>,
    writing: Option<Stretch>,
}

/// A count of tokens, and when it stood there: at first, and at last.
#[derive(Clone, Copy)]
struct Stretch([(usize, Instant); 2]);

impl Stretch {
    fn extend(this: &mut Option<Self>, count: usize, now: Instant) {
        this.get_or_insert(Self([(count, now); 2])).0[1] = (count, now);
    }

    fn speed(self, shortest: usize) -> Option<f64> {
        let [(first, start), (last, end)] = self.0;
        let (tokens, time) = (last.saturating_sub(first), end - start);
        (tokens >= shortest && time >= SHORTEST_TIME).then(|| tokens as f64 / time.as_secs_f64())
    }
}

impl Stopwatch {
    pub(crate) fn observe(&mut self, delta: &Delta, now: Instant) {
        match delta {
            Delta::Reading { done, .. } => Stretch::extend(&mut self.reading, *done, now),
            Delta::Usage(usage) if usage.output_tokens > 0 => {
                let before = self.writing.map_or(0, |stretch| stretch.0[1].0);
                Stretch::extend(&mut self.writing, before + usage.output_tokens, now);
            }
            Delta::Restarted => (self.reading, self.writing) = (None, None),
            _ => {}
        }
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        let State { record, file, running, started, .. } = &mut *self.speedometer.0.lock().unwrap();
        *running -= 1;
        let was_alone = self.number == Some(*started);
        let reading = self.reading.and_then(|it| it.speed(SHORTEST_READING));
        let writing = self.writing.and_then(|it| it.speed(SHORTEST_WRITING * self.candidates));
        if let Some(speed) = reading {
            record.reading.note(speed, was_alone);
        }
        if let Some(speed) = writing {
            record.writing.note(speed / self.candidates as f64, was_alone && self.candidates == 1);
        }
        if let Some(file) = file.as_ref().filter(|_| reading.or(writing).is_some()) {
            // Without the file, the next run only begins from the guess again.
            drop(file.parent().map(fs::create_dir_all));
            drop(fs::write(file, serde_json::to_vec(record).unwrap_or_default()));
        }
    }
}

#[cfg(test)]
mod tests {
    use smidge_protocol::Usage;

    use super::*;

    /// Reads 200 tokens and writes 32 for each candidate, at `speed` for the request as a whole.
    fn work(mut stopwatch: Stopwatch, speed: Speed) {
        let start = Instant::now();
        let after = |tokens: usize, speed| start + Duration::from_secs_f64(tokens as f64 / speed);
        for done in [0, 200].into_iter().filter(|_| speed.reading > 0.0) {
            stopwatch.observe(&Delta::Reading { done, total: 200 }, after(done, speed.reading));
        }
        for token in 0..=32 * stopwatch.candidates {
            stopwatch.observe(&Delta::Usage(Usage::output(1)), after(token, speed.writing));
        }
    }

    #[test]
    fn the_speed_is_learned_from_work_and_remembered_for_that_model_alone() {
        let folder = tempfile::tempdir().unwrap();
        let open = |key| {
            let speedometer = Speedometer::guessing(Speed::CPU);
            speedometer.remember_in(folder.path(), key);
            speedometer
        };
        let (first, quick) = (open("a"), Speed { reading: 400.0, writing: 64.0 });
        assert!(first.measured().is_none() && first.get().is_slow());
        for speed in [quick, Speed { reading: 5.0, writing: 1.0 }, quick] {
            work(first.start(1), speed);
        }
        assert_eq!([open("a").get(), open("b").get()], [quick, Speed::CPU]);
        assert!(!quick.is_slow());
    }

    #[test]
    fn shared_work_can_only_raise_the_guess() {
        let speedometer = Speedometer::guessing(Speed::CPU);
        work(speedometer.start(16), Speed { reading: 0.0, writing: 16.0 });
        let (one, other) = (speedometer.start(1), speedometer.start(1));
        [one, other].into_iter().for_each(|it| work(it, Speed { reading: 8.0, writing: 4.0 }));
        assert_eq!(speedometer.measured(), None);
        work(speedometer.start(16), Speed { reading: 0.0, writing: 1024.0 });
        assert_eq!(speedometer.get(), Speed { reading: 512.0, writing: 64.0 });
    }
}
