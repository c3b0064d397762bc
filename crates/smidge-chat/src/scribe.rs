//! Turns the engine's events into items and live figures.

use std::time::{Duration, Instant};

use smidge_protocol::view::{Body, Call, Doing, Figures, Item, Search, Status, Step, Tone};
use smidge_protocol::{
    Activity, Event, Location, Occupation, Outcome, ToolCall, TrialResult, Usage,
};
use smidge_tools::{Pack, TODO_TOOL};

use crate::board::Board;
use crate::{diff, prose};

const MAX_SUBJECT_LETTERS: usize = 200;
/// A pace is told once it has been watched for this long.
const SHORTEST_TIMING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Scribe {
    pub shows_decisions: bool,
    pub pack: Option<Pack>,
    /// The reply or the thinking that is being written, and whether it is thinking.
    writing: Option<(u64, bool)>,
    /// The calls that run, innermost last: each one's id and item.
    calls: Vec<(String, u64)>,
    /// A call whose event shows all that it does, so that it gets an item only if it fails.
    quiet_call: Option<ToolCall>,
    /// All that the model's present request has put on the board, while one runs.
    attempt: Option<Vec<u64>>,
    /// Its item, and when it began.
    search: Option<(u64, Instant)>,
    /// When a long step was first heard of, and how far it was then and when last heard of.
    pace: Option<(Activity, Instant, u64, u64)>,
    /// The model's latest reply and the latest call's output, which a summary often repeats.
    last_reply: String,
    last_output: String,
    /// Several questions about one picture show it once.
    last_image: String,
    /// The request shows these itself.
    attached: Vec<String>,
    figures: Figures,
    began: Option<Instant>,
    /// Of the model's latest request.
    latest: Usage,
}

impl Scribe {
    pub(crate) fn figures(&self) -> Figures {
        let running = self.began.map(|began| began.elapsed().as_secs_f64());
        Figures { seconds: running.unwrap_or(self.figures.seconds), ..self.figures }
    }

    pub(crate) fn set_window(&mut self, window: usize) {
        self.figures.window = window;
    }

    /// For a conversation that is opened. Until the model reports its size, the last request's stands.
    pub(crate) fn take_up(&mut self, board: &Board) {
        let mut sizes = board.items().filter_map(|item| match &item.body {
            Body::Result { figures, .. } => Some(figures.context_used),
            _ => None,
        });
        let context_used = sizes.next_back().unwrap_or(0);
        self.figures = Figures { context_used, window: self.figures.window, ..Figures::default() };
    }

    pub(crate) fn is_in_request(&self) -> bool {
        self.began.is_some()
    }

    pub(crate) fn is_in_call(&self) -> bool {
        !self.calls.is_empty()
    }

    pub(crate) fn begin_request(&mut self, attached: Vec<String>) {
        self.attached = attached;
        let Figures { context_used, window, .. } = self.figures;
        self.figures = Figures { context_used, window, ..Figures::default() };
        self.began = Some(Instant::now());
        self.last_reply.clear();
        self.last_output.clear();
        self.last_image.clear();
    }

    /// Settles whatever is still open.
    pub(crate) fn finish(&mut self, board: &mut Board) {
        self.stop_writing(board);
        self.stop_searching(board);
        self.calls.drain(..).for_each(|(_, item)| board.edit(item, cut_short));
        self.attempt = None;
        self.figures = self.figures();
        self.began = None;
    }

    pub(crate) fn record(&mut self, event: Event, board: &mut Board, status: &mut Status) {
        match event {
            Event::Notice { text } => {
                let item = board.note(Tone::Plain, prose::for_chat(&text));
                self.attempt.iter_mut().for_each(|items| items.push(item));
            }
            Event::Retracted => {
                self.attempt
                    .replace(Vec::new())
                    .into_iter()
                    .flatten()
                    .for_each(|it| board.take_back(it));
                self.writing = None;
                self.last_reply.clear();
            }
            Event::Decision { text } if self.shows_decisions => drop(board.note(Tone::Plain, text)),
            Event::Progress { activity, subject, done, total } => {
                let share = (total > 0).then(|| (done as f64 / total as f64).min(1.0));
                let text = activity.describe(&subject, done, total)
                    + &self.time_left(activity, done, total).unwrap_or_default();
                status.doing = Some(Doing { activity: Some(activity), text, share });
            }
            Event::Started { model, host, window, .. } => {
                (status.model, status.host, status.doing) = (model, host, None);
                self.figures.window = window;
            }
            Event::Busy { with: Occupation::Model, began } => {
                self.stop_writing(board);
                (self.latest, self.attempt) = (Usage::default(), began.then(Vec::new));
                status.doing = began.then(|| doing("waiting for the model"));
            }
            Event::Busy { began: false, .. } => status.doing = None,
            Event::Spent(usage) => {
                self.count(usage);
                if usage.output_tokens > 0 && status.doing.as_ref().is_some_and(is_about_model) {
                    status.doing = Some(doing("generating"));
                }
            }
            Event::Generating { per_second, .. } => {
                self.figures.tokens_per_second = Some(per_second)
            }
            Event::Thinking { text } => self.write(board, &text, true),
            Event::Text { text } => self.write(board, &text, false),
            Event::ToolCall(call) if call.tool == TODO_TOOL => {
                self.stop_writing(board);
                self.quiet_call = Some(call);
            }
            Event::ToolCall(call) => {
                self.stop_writing(board);
                let (id, call) = (call.id.clone(), running(call, self.pack.as_ref()));
                self.calls.push((id, board.open(Body::Call(call))));
            }
            Event::Changed { files } => self.edit_call(board, |call| {
                call.patch += &diff::patch(&files);
                call.files.extend(files)
            }),
            Event::Printed { latest } => self.edit_call(board, |call| call.output = latest),
            Event::ToolResult { id, ok, output } => {
                if let Some(call) = self.quiet_call.take_if(|call| call.id == id) {
                    if !ok {
                        board.add(Body::Call(Call { ok: Some(ok), output, ..running(call, None) }));
                    }
                    return;
                }
                let Some(at) = self.calls.iter().rposition(|(call, _)| *call == id) else { return };
                self.last_output.clone_from(&output);
                board.edit(self.calls.remove(at).1, |item| end_call(item, ok, output));
                status.doing = None;
            }
            Event::Image { path } if path != self.last_image && !self.attached.contains(&path) => {
                self.last_image.clone_from(&path);
                board.add(Body::Image { path });
            }
            Event::Plan { steps } => {
                let step = |place: Location| Step { text: format!("Change {place}"), done: false };
                board.add(Body::Plan { steps: steps.into_iter().map(step).collect() });
            }
            Event::Todo { steps } => {
                self.last_reply = smidge_tools::checklist(&steps);
                board.add(Body::Plan { steps });
            }
            Event::Suspects { suspects } if !suspects.is_empty() => {
                self.stop_searching(board);
                let item = board.open(Body::Search(Search { suspects, ..Search::default() }));
                self.search = Some((item, Instant::now()));
            }
            Event::Candidate { number, target, verdict } => {
                self.count_candidate(board, number, target, verdict)
            }
            Event::Diff { patch, files } if !patch.is_empty() => {
                board.add(Body::Diff { patch, files });
            }
            Event::PlanProposed(plan) if plan.text.trim() != self.last_reply.trim() => {
                board.add(Body::Report { text: prose::markdown(&plan.text) });
                self.last_reply = plan.text;
            }
            Event::Result(outcome) => self.conclude(board, outcome),
            other => {
                let Some(remark) = other.remark() else { return };
                let tone = match other {
                    Event::Tested { passed: true, .. } => Tone::Good,
                    Event::Tested { .. } => Tone::Bad,
                    Event::Checked { new_errors, .. } if !new_errors.is_empty() => Tone::Bad,
                    Event::Compacted { after, .. } => {
                        self.figures.context_used = after;
                        Tone::Plain
                    }
                    _ => Tone::Plain,
                };
                board.note(tone, remark);
                status.doing = None;
            }
        }
    }

    fn conclude(&mut self, board: &mut Board, outcome: Outcome) {
        self.finish(board);
        (self.figures.usage, self.figures.seconds) = (outcome.usage, outcome.seconds);
        let says = prose::news(&outcome, &[&self.last_reply, &self.last_output]);
        board.add(Body::Result { outcome: Box::new(outcome), says, figures: self.figures });
    }

    fn time_left(&mut self, activity: Activity, done: u64, total: u64) -> Option<String> {
        let goes_on =
            self.pace.filter(|&(earlier, _, _, last)| earlier == activity && last <= done);
        let (since, first) =
            goes_on.map_or((Instant::now(), done), |(_, since, first, _)| (since, first));
        self.pace = (done < total).then_some((activity, since, first, done));
        // These two tell of their own time.
        let is_timed = !matches!(activity, Activity::Testing | Activity::Chore);
        (is_timed && first < done && done < total && since.elapsed() >= SHORTEST_TIMING).then(
            || {
                let seconds =
                    since.elapsed().as_secs_f64() * (total - done) as f64 / (done - first) as f64;
                format!("; about {:.0} s to go", seconds.ceil())
            },
        )
    }

    fn count(&mut self, usage: Usage) {
        self.figures.usage += usage;
        self.latest.output_tokens += usage.output_tokens;
        // Candidates that are sampled one after another each report the same prompt.
        self.latest.prompt_tokens = self.latest.prompt_tokens.max(usage.prompt_tokens);
        if self.latest.prompt_tokens > 0 {
            let used = self.latest.prompt_tokens + self.latest.output_tokens;
            self.figures.context_used = used.min(self.figures.window);
        }
    }

    fn write(&mut self, board: &mut Board, more: &str, is_thinking: bool) {
        match self.writing {
            Some((item, thinks)) if thinks == is_thinking => board.edit(item, |it| grow(it, more)),
            _ if more.trim().is_empty() => return,
            _ => {
                self.stop_writing(board);
                let text = more.trim_start_matches('\n').to_owned();
                let body = if is_thinking { Body::Thinking { text } } else { Body::Reply { text } };
                let item = board.open(body);
                self.writing = Some((item, is_thinking));
                self.attempt.iter_mut().for_each(|items| items.push(item));
                self.last_reply.clear();
            }
        }
        if !is_thinking {
            self.last_reply += more;
        }
    }

    fn count_candidate(
        &mut self,
        board: &mut Board,
        number: usize,
        at: Location,
        verdict: TrialResult,
    ) {
        let begin = || (board.open(Body::Search(Search::default())), Instant::now());
        let (item, began) = *self.search.get_or_insert_with(begin);
        board.edit(item, |item| {
            let Body::Search(search) = &mut item.body else { return };
            match search.tally.iter_mut().find(|(kind, _)| *kind == verdict) {
                Some((_, count)) => *count += 1,
                None => search.tally.push((verdict, 1)),
            }
            search.passed = (verdict == TrialResult::Passed).then(|| (number, at.clone()));
            if verdict == TrialResult::Improved {
                search.best = Some((number, at.clone()));
            }
            let (count, time) =
                (search.tally.iter().map(|(_, count)| count).sum::<usize>(), began.elapsed());
            search.rate = (time >= SHORTEST_TIMING).then(|| count as f32 / time.as_secs_f32());
            search.at = Some(at);
        });
        if verdict == TrialResult::Passed {
            self.stop_searching(board);
        }
    }

    /// Changes the innermost call that runs.
    fn edit_call(&self, board: &mut Board, change: impl FnOnce(&mut Call)) {
        let Some((_, item)) = self.calls.last() else { return };
        board.edit(*item, |item| {
            if let Body::Call(call) = &mut item.body {
                change(call);
            }
        });
    }

    fn stop_writing(&mut self, board: &mut Board) {
        self.writing.take().inspect(|(item, _)| board.settle(*item));
    }

    fn stop_searching(&mut self, board: &mut Board) {
        self.search.take().inspect(|(item, _)| board.settle(*item));
    }
}

fn doing(text: &str) -> Doing {
    Doing { activity: None, text: text.into(), share: None }
}

/// Tests run while candidates are sampled, and say more.
fn is_about_model(doing: &Doing) -> bool {
    doing.activity != Some(Activity::Testing)
}

/// Settles an item whose work has not come to its end.
pub(crate) fn cut_short(item: &mut Item) {
    item.settled = true;
    if let Body::Call(call) = &mut item.body {
        (call.ok, call.output) =
            (Some(false), format!("{}\nStopped.", call.output).trim_start().into());
    }
}

pub(crate) fn grow(item: &mut Item, more: &str) {
    if let Body::Reply { text } | Body::Thinking { text } = &mut item.body {
        *text += more;
    }
}

pub(crate) fn running(mut call: ToolCall, pack: Option<&Pack>) -> Call {
    if let Some(pack) = pack {
        call = pack.shown(call);
    }
    let line = call.subject().trim().lines().next().unwrap_or_default();
    let subject = line.chars().take(MAX_SUBJECT_LETTERS).collect();
    Call { tool: call.tool, subject, args: call.args, ..Call::default() }
}

fn end_call(item: &mut Item, ok: bool, output: String) {
    if let Body::Call(call) = &mut item.body {
        (call.ok, call.output, item.settled) = (Some(ok), output, true);
    }
}
