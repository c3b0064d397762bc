//! What is going on, on standard error: one live line at a terminal, a line now and then in a log.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use console::style;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use smidge_protocol::view::Figures;
use smidge_protocol::{Activity, Event, TrialResult};
use smidge_tools::Pack;

use crate::output::{eprint, printable};

/// A log hears again of work that goes on after this long, and then after twice as long each time.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const MAX_SUSPECTS_SHOWN: usize = 3;

pub(crate) struct Progress {
    debug: bool,
    /// False for `smidge tool`, whose result is the call itself.
    shows_calls: bool,
    pub pack: Option<Pack>,
    is_terminal: bool,
    bar: Option<ProgressBar>,
    /// For each kind of work: when a log last heard of it, how far it was, and the pause until the next line.
    logged: Vec<(Option<Activity>, Instant, u64, Duration)>,
    /// The model's text has begun a line that it has not ended.
    mid_line: bool,
    speed: Option<f64>,
    candidates: usize,
    /// Its bar stays, whatever else goes on.
    chore: Option<(Instant, u64)>,
}

impl Progress {
    pub(crate) fn new(debug: bool, shows_calls: bool) -> Self {
        let is_terminal = std::io::stderr().is_terminal();
        Self {
            debug,
            shows_calls,
            pack: None,
            is_terminal,
            bar: None,
            logged: Vec::new(),
            mid_line: false,
            speed: None,
            candidates: 0,
            chore: None,
        }
    }

    pub(crate) fn show(&mut self, event: &Event) {
        match event {
            Event::Notice { text } => self.line(&format!("note: {text}")),
            Event::Decision { text } if self.debug => self.line(&format!("debug: {text}")),
            Event::Progress { activity: activity @ Activity::Chore, subject, done, total } => {
                let (since, done_then) = *self.chore.get_or_insert((Instant::now(), *done));
                let each = since.elapsed().checked_div((done - done_then) as u32);
                let left = each.map(|it| {
                    format!("; about {} left", HumanDuration(it * (total - done) as u32))
                });
                let text = activity.describe(subject, *done, *total) + &left.unwrap_or_default();
                self.logged.clear();
                self.status(Some(*activity), &text, *done, *total)
            }
            Event::Progress { activity, subject, done, total } => self.status(
                Some(*activity),
                &activity.describe(subject, *done, *total),
                *done,
                *total,
            ),
            Event::Started { model, host, mode, window, .. } => {
                let place = host
                    .as_ref()
                    .map(|host| format!(" (off this machine, at {host})"))
                    .unwrap_or_default();
                self.line(&format!("{model}{place}, {mode} mode, window of {window} tokens"));
            }
            Event::Generating { per_second, .. } => {
                self.speed = Some(*per_second);
                self.generating();
            }
            Event::Text { text } if self.is_terminal => {
                self.remove_bar();
                eprint(&style(printable(text)).for_stderr().dim().to_string());
                self.mid_line = !text.ends_with('\n');
            }
            Event::ToolCall(call) if self.shows_calls => {
                let call = self.pack.iter().fold(call.clone(), |call, pack| pack.shown(call));
                self.line(&format!(
                    "{} {:.120}",
                    call.tool,
                    call.subject().lines().next().unwrap_or_default()
                ));
            }
            Event::ToolResult { ok: false, output, .. } if self.shows_calls => {
                let reason =
                    output.lines().rfind(|line| !line.starts_with("hint: ")).unwrap_or_default();
                self.line(&format!("  failed: {reason:.160}"));
            }
            Event::Plan { steps } => {
                let steps = (1..).zip(steps).map(|(number, step)| format!("\n  {number}. {step}"));
                self.line(&format!("plan:{}", steps.collect::<String>()));
            }
            Event::Todo { steps } => self.line(&format!(
                "to do:\n  {}",
                smidge_tools::checklist(steps).replace('\n', "\n  ")
            )),
            Event::Suspects { suspects } if !suspects.is_empty() => {
                let names: Vec<_> =
                    suspects.iter().take(MAX_SUSPECTS_SHOWN).map(ToString::to_string).collect();
                self.line(&format!("suspects: {}", names.join(", ")));
            }
            Event::Candidate { number, target, verdict } => {
                self.candidates = *number;
                match verdict {
                    TrialResult::Passed => {
                        self.line(&format!("candidate {number} for {target} passes"))
                    }
                    TrialResult::Improved => self.line(&format!(
                        "candidate {number} for {target} gets further; working on it too"
                    )),
                    other if self.debug => {
                        self.line(&format!("debug: candidate {number} for {target}: {other:?}"))
                    }
                    _ => self.generating(),
                }
            }
            Event::Result(outcome) if outcome.usage.prompt_tokens > 0 => {
                let (usage, seconds) = (outcome.usage, outcome.seconds);
                let figures =
                    Figures { usage, seconds, tokens_per_second: self.speed, ..Figures::default() };
                self.line(&figures.to_string());
            }
            other => other.remark().into_iter().for_each(|remark| self.line(&remark)),
        }
    }

    pub(crate) fn clear(&mut self) {
        self.remove_bar();
        if std::mem::take(&mut self.mid_line) {
            eprint("\n");
        }
    }

    fn generating(&mut self) {
        let speed = self.speed.map(|speed| format!("{speed:.1} tokens/s"));
        let tried = (self.candidates > 0).then(|| format!("candidates tried: {}", self.candidates));
        if !self.mid_line {
            self.status(
                None,
                &format!(
                    "generating: {}",
                    speed.into_iter().chain(tried).collect::<Vec<_>>().join(", ")
                ),
                0,
                0,
            );
        }
    }

    /// Shows what is happening now, in place of what was.
    fn status(&mut self, activity: Option<Activity>, text: &str, done: u64, total: u64) {
        let is_chore = activity == Some(Activity::Chore);
        if self.chore.is_some()
            && matches!(activity, None | Some(Activity::Reading | Activity::Testing))
        {
            return;
        }
        let text = printable(text).replace('\n', " ");
        if !self.is_terminal {
            return self.log(activity, &text, done, total);
        }
        if self.mid_line || self.bar.as_ref().is_some_and(|bar| bar.length() != Some(total)) {
            self.clear();
        }
        let bar = self.bar.get_or_insert_with(|| {
            let template = match total {
                0 => "{spinner} {wide_msg}",
                _ if is_chore => "{bar:24} {spinner} {wide_msg}",
                _ => "{bar:24} {wide_msg} {eta} left",
            };
            let bar = ProgressBar::new(total)
                .with_style(ProgressStyle::with_template(template).expect("a valid template"));
            bar.enable_steady_tick(Duration::from_millis(200));
            bar
        });
        bar.set_position(done);
        bar.set_message(text);
    }

    fn log(&mut self, activity: Option<Activity>, text: &str, done: u64, total: u64) {
        let Some((_, at, then, pause)) = self.logged.iter_mut().find(|it| it.0 == activity) else {
            self.logged.push((activity, Instant::now(), done, FIRST_PAUSE));
            return eprint(&format!("{text}\n"));
        };
        if at.elapsed() < *pause {
            return;
        }
        let is_transfer = matches!(activity, Some(Activity::Downloading | Activity::Converting));
        let left = (is_transfer && (*then + 1..total).contains(&done)).then(|| {
            let left = at.elapsed().mul_f64((total - done) as f64 / (done - *then) as f64);
            format!("; about {} left", HumanDuration(left))
        });
        (*at, *then, *pause) = (Instant::now(), done, *pause * 2);
        eprint(&format!("{text}{}\n", left.unwrap_or_default()));
    }

    fn line(&mut self, text: &str) {
        self.clear();
        eprint(&format!("{}\n", printable(text)));
    }

    fn remove_bar(&mut self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}
