//! Puts streamed pieces back together into replies, whichever API they came through.

use serde_json::Value;
use smidge_protocol::{Native, Reply, ToolCall, Usage};

use super::failure::{Failure, Kind};
use super::json::Lenient;
use crate::{Delta, Finish, Request, Sink, estimate_tokens};

/// An empty reply that took more tokens than this had something in it.
const END_OF_TURN_TOKENS: usize = 4;

#[derive(Default)]
struct PartialCall {
    /// How the stream refers to it.
    index: usize,
    id: String,
    tool: String,
    arguments: String,
}

/// A reply under way.
#[derive(Default)]
struct Draft {
    /// Its number for the caller. A repeated request asks only for the unfinished ones.
    candidate: usize,
    text: String,
    thinking: String,
    calls: Vec<PartialCall>,
    native: Value,
    finish: Option<Finish>,
    delivered: bool,
}

/// The replies to one request, through all of its attempts. A `choice` is the server's number for
/// one of them.
pub(super) struct Replies<'a> {
    request: &'a Request,
    sink: &'a Sink,
    owner: &'a str,
    drafts: Vec<Draft>,
    /// The caller has seen text or thinking of this attempt.
    shown: bool,
    /// Pieces of this attempt so far.
    pieces: usize,
    /// Those of them that hold something the model wrote, and so at least one token.
    written: usize,
    /// The stream has nothing more to say.
    ended: bool,
    /// What the server has counted in this attempt.
    counted: Usage,
    /// The prompt is reported once, however many attempts it takes.
    reported: Usage,
}

impl<'a> Replies<'a> {
    pub(super) fn new(request: &'a Request, sink: &'a Sink, owner: &'a str) -> Self {
        let draft = |candidate| Draft { candidate, ..Draft::default() };
        Self {
            request,
            sink,
            owner,
            drafts: (0..request.candidates).map(draft).collect(),
            shown: false,
            pieces: 0,
            written: 0,
            ended: false,
            counted: Usage::default(),
            reported: Usage::default(),
        }
    }

    /// Voids the unfinished replies, for another attempt.
    pub(super) fn restart(&mut self) {
        self.drafts.retain(|draft| !draft.delivered && !self.sink.is_cancelled(draft.candidate));
        if std::mem::take(&mut self.shown) && !self.drafts.is_empty() {
            self.sink.send(Delta::Restarted);
        }
        for draft in &mut self.drafts {
            *draft = Draft { candidate: draft.candidate, ..Draft::default() };
        }
        (self.pieces, self.ended, self.counted) = (0, false, Usage::default());
        (self.written, self.reported.output_tokens) = (0, 0);
    }

    pub(super) fn len(&self) -> usize {
        self.drafts.len()
    }

    pub(super) fn pieces(&self) -> usize {
        self.pieces
    }

    /// Notes a piece that is of no use by itself.
    pub(super) fn count_piece(&mut self) {
        self.pieces += 1;
    }

    /// Most servers give their count last: too late for live figures, and never if we hang up.
    fn count_written(&mut self) {
        (self.pieces, self.written) = (self.pieces + 1, self.written + 1);
        if self.written > self.reported.output_tokens {
            self.reported.output_tokens += 1;
            self.sink.send(Delta::Usage(Usage::output(1)));
        }
    }

    pub(super) fn prompt_tokens(&self) -> usize {
        self.counted.prompt_tokens
    }

    /// Whether anything more from the server could matter.
    pub(super) fn wants_more(&self) -> bool {
        let cancelled =
            |draft: &Draft| draft.finish.is_none() && self.sink.is_cancelled(draft.candidate);
        let abandoned = self.drafts.iter().any(cancelled) && self.is_complete();
        !self.ended && !abandoned
    }

    pub(super) fn is_complete(&self) -> bool {
        let settled =
            |draft: &Draft| draft.finish.is_some() || self.sink.is_cancelled(draft.candidate);
        self.drafts.iter().all(settled)
    }

    pub(super) fn notice(&self, text: String) {
        self.sink.send(Delta::Notice(text));
    }

    /// A notice that the next [restart](Self::restart) makes void.
    pub(super) fn notice_of_wait(&mut self, text: String) {
        self.shown = true;
        self.notice(text);
    }

    pub(super) fn reading(&self, done: usize, total: usize) {
        self.sink.send(Delta::Reading { done, total });
    }

    pub(super) fn thinking(&mut self, choice: usize, piece: &str) {
        if !piece.is_empty() {
            self.drafts[choice].thinking.push_str(piece);
            self.shown = true;
            self.count_written();
            self.sink.send(Delta::Thinking(piece.to_owned()));
        }
    }

    pub(super) fn text(&mut self, choice: usize, piece: &str) {
        if piece.is_empty() || self.drafts[choice].finish.is_some() {
            return;
        }
        self.count_written();
        let prefill = &self.request.prefill;
        if !self.drafts[choice].text.is_empty() {
            return self.continue_text(choice, piece);
        }
        self.show(choice, prefill);
        // Some builds of llama-server repeat the prefill in their first piece.
        self.continue_text(choice, piece.strip_prefix(prefill).unwrap_or(piece));
    }

    /// Adds text up to the first stop, since not every service takes stops, or all of them.
    fn continue_text(&mut self, choice: usize, piece: &str) {
        let so_far = &self.drafts[choice].text[self.request.prefill.len()..];
        let longest = self.request.stop.iter().map(String::len).max().unwrap_or_default();
        let tail = &so_far[so_far.floor_char_boundary(so_far.len().saturating_sub(longest))..];
        let recent = [tail, piece].concat();
        let stops = self.request.stop.iter().filter(|stop| !stop.is_empty());
        let end = stops.filter_map(|stop| Some(recent.find(stop)? + stop.len())).min();
        let kept = end.map_or(piece.len(), |end| end.saturating_sub(tail.len()));
        self.show(choice, &piece[..kept]);
        if end.is_some() {
            self.drafts[choice].native = Value::Null;
            self.finish(choice, Finish::Stop);
            self.ended = self.is_complete();
        }
    }

    fn show(&mut self, choice: usize, text: &str) {
        if !text.is_empty() {
            let draft = &mut self.drafts[choice];
            draft.text.push_str(text);
            self.shown = true;
            self.sink.send(Delta::Text { candidate: draft.candidate, text: text.to_owned() });
        }
    }

    /// Adds to the call that the stream knows by `index`; arguments are text, or a whole object.
    /// Some servers give every call the same index, so a new id also begins a new call, as does
    /// a name after finished arguments.
    pub(super) fn call(
        &mut self,
        choice: usize,
        index: usize,
        id: &str,
        tool: &str,
        arguments: &Value,
    ) {
        self.count_written();
        let calls = &mut self.drafts[choice].calls;
        let continued = calls.iter().rposition(|call| call.index == index).filter(|&position| {
            let call = &calls[position];
            if id.is_empty() || call.id.is_empty() {
                tool.is_empty() || !call.is_finished()
            } else {
                id == call.id || tool.is_empty()
            }
        });
        let position = continued.unwrap_or_else(|| {
            calls.push(PartialCall { index, ..PartialCall::default() });
            calls.len() - 1
        });
        let call = &mut calls[position];
        for (field, value) in [(&mut call.id, id), (&mut call.tool, tool)] {
            if field.is_empty() {
                value.clone_into(field);
            }
        }
        match arguments {
            Value::Object(_) => call.arguments = arguments.to_string(),
            piece => call.arguments.push_str(piece.text()),
        }
    }

    /// A call of the lone reply that arrives in one piece.
    pub(super) fn whole_call(&mut self, id: &str, tool: &str, arguments: &Value) {
        self.call(0, self.drafts[0].calls.len(), id, tool, arguments);
    }

    /// Where an API keeps what must go back to it unchanged.
    pub(super) fn native(&mut self, choice: usize) -> &mut Value {
        &mut self.drafts[choice].native
    }

    /// Takes the server's totals so far, in which zero means unknown.
    pub(super) fn usage(&mut self, total: Usage) {
        let raise = |known: &mut usize, total: usize| {
            let added = total.saturating_sub(*known);
            *known += added;
            added
        };
        let raise_all = |known: &mut Usage| Usage {
            prompt_tokens: raise(&mut known.prompt_tokens, total.prompt_tokens),
            cached_tokens: raise(&mut known.cached_tokens, total.cached_tokens),
            output_tokens: raise(&mut known.output_tokens, total.output_tokens),
            microdollars: raise(&mut known.microdollars, total.microdollars),
        };
        raise_all(&mut self.counted);
        let added = raise_all(&mut self.reported);
        if added != Usage::default() {
            self.sink.send(Delta::Usage(added));
        }
    }

    /// One of several candidates is delivered at once, so that it can be tried while the others
    /// go on. A lone reply waits for the usage, which may show that it is unsound.
    pub(super) fn finish(&mut self, choice: usize, finish: Finish) {
        if self.drafts[choice].finish.is_some() {
            return;
        }
        if self.drafts[choice].text.is_empty() {
            self.show(choice, &self.request.prefill);
        }
        self.drafts[choice].finish = Some(finish);
        if self.request.candidates > 1 {
            self.deliver(choice);
        }
    }

    /// The lone reply's last frame.
    pub(super) fn conclude(&mut self, finish: Finish) {
        self.finish(0, finish);
        self.end();
    }

    /// For servers that give no reason for the end. Gateways also close a broken stream like that.
    pub(super) fn finish_whole_ones(&mut self) {
        for choice in 0..self.len() {
            let Draft { text, calls, .. } = &self.drafts[choice];
            if (!text.is_empty() || !calls.is_empty()) && calls.iter().all(PartialCall::is_finished)
            {
                self.finish(choice, Finish::Stop);
            }
        }
    }

    pub(super) fn end(&mut self) {
        self.ended = true;
    }

    /// Why the lone reply is empty, if a changed request might do better.
    pub(super) fn emptiness(&self) -> Option<Failure> {
        let [draft] = &self.drafts[..] else { return None };
        if draft.delivered || !draft.text.trim().is_empty() || !draft.calls.is_empty() {
            return None;
        }
        let hidden = draft.native["items"].items().iter().any(|item| item["type"] != "text");
        match (draft.finish?, hidden || !draft.thinking.is_empty()) {
            (Finish::Length, true) => {
                Some(Failure::new(Kind::Overthought, "only thought, up to its budget"))
            }
            (Finish::Stop, false)
                if self.counted.output_tokens > self.pieces + END_OF_TURN_TOKENS =>
            {
                Some(Failure::new(Kind::Tools, "swallowed the model's reply"))
            }
            _ => None,
        }
    }

    pub(super) fn deliver_all(&mut self) {
        (0..self.len()).for_each(|choice| self.deliver(choice));
    }

    fn deliver(&mut self, choice: usize) {
        let draft = &mut self.drafts[choice];
        let Some(finish) = draft.finish.filter(|_| !draft.delivered) else { return };
        let candidate = draft.candidate;
        let spent = Draft { candidate, finish: Some(finish), delivered: true, ..Draft::default() };
        let Draft { text, thinking, mut calls, mut native, .. } = std::mem::replace(draft, spent);
        if self.counted.output_tokens == 0 {
            let written =
                [&text, &thinking].into_iter().chain(calls.iter().map(|call| &call.arguments));
            self.usage(Usage::output(written.map(|text| estimate_tokens(text)).sum()));
        }
        // The last call of a cut-off reply is incomplete, however well it parses, and its
        // reasoning may lack a signature.
        if finish == Finish::Length {
            calls.pop();
            native = Value::Null;
        }
        let reply = Reply {
            text,
            thinking,
            calls: calls.into_iter().map(PartialCall::into_call).collect(),
            native: (!native.is_null()).then(|| Native { owner: self.owner.into(), data: native }),
        };
        self.sink.send(Delta::Done { candidate, reply, finish });
    }
}

impl PartialCall {
    fn is_finished(&self) -> bool {
        self.arguments.trim_end().ends_with('}')
            && serde_json::from_str::<Value>(&self.arguments).is_ok()
    }

    /// Arguments that are not JSON stay a string, to be mended or refused further on.
    fn into_call(self) -> ToolCall {
        let arguments = if self.arguments.trim().is_empty() { "{}" } else { &self.arguments };
        let args = serde_json::from_str(arguments).unwrap_or_else(|_| arguments.into());
        ToolCall { id: self.id, tool: self.tool, args }
    }
}
