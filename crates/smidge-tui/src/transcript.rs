//! The conversation, and how much of it has gone into the terminal's scrollback.
//!
//! Scrollback cannot be changed, so an item goes there when it is settled. A reply goes block by
//! block while it streams, and holds back what follows it. Other open items stay in the live area.
//! An item that is taken back is erased, as far as it is still on the screen.

use std::sync::Arc;

use ratatui::style::Stylize;
use smidge_protocol::view::{Body, Item};

use crate::items::{self, Detail};
use crate::markdown;
use crate::text::{Passage, Row, rows};

/// The end of a streaming block stays live, since the next lines can change how it reads.
const OPEN_LINES: usize = 6;
const VOID: &str = "The reply above broke off. Disregard it.";

#[derive(Default)]
pub(crate) struct Transcript {
    items: Vec<Arc<Item>>,
    /// The indices of the items that are not wholly printed.
    waiting: Vec<usize>,
    flow: Flow,
    /// In the order of printing, which is not always that of the items.
    printed: Vec<Printed>,
    /// The reply that was printed last is void, and out of reach.
    owes_notice: bool,
    /// What was printed last is a step.
    follows_step: bool,
    live: Vec<Row>,
    /// The width that `live` is for, unless it is out of date.
    live_width: Option<usize>,
}

/// Some of an item's rows.
struct Printed {
    id: u64,
    rows: usize,
    follows_step: bool,
}

/// How far the first waiting reply is printed.
#[derive(Default, Clone, Copy)]
struct Flow {
    item: Option<usize>,
    /// Where its open block starts, and how many passages from there on are printed.
    start: usize,
    printed: usize,
}

impl Transcript {
    pub(crate) fn items(&self) -> &[Arc<Item>] {
        &self.items
    }

    pub(crate) fn live(&self) -> &[Row] {
        &self.live
    }

    /// Returns how many of the last printed rows are to be erased. Those `in_reach` can be.
    pub(crate) fn apply(&mut self, changed: Vec<Arc<Item>>, in_reach: usize) -> usize {
        let mut erased = 0;
        for item in changed {
            self.live_width = None;
            if item.body == Body::Gone {
                erased += self.take_back(item.id, in_reach - erased);
                continue;
            }
            let Some(index) = self.index(item.id) else {
                self.waiting.push(self.items.len());
                self.items.push(item);
                continue;
            };
            let printed = |item: &Item| Some(reply(item)?.get(..self.flow.start)?.to_owned());
            if self.flow.item == Some(index) && printed(&item) != printed(&self.items[index]) {
                self.flow = Flow::default();
            }
            self.items[index] = item;
        }
        erased
    }

    fn index(&self, id: u64) -> Option<usize> {
        self.items.binary_search_by_key(&id, |known| known.id).ok()
    }

    /// Removes an item, and returns how many rows go with it. What stood below it waits again.
    fn take_back(&mut self, id: u64, in_reach: usize) -> usize {
        let Some(index) = self.index(id) else { return 0 };
        let first = self.printed.iter().position(|it| it.id == id).unwrap_or(self.printed.len());
        let mut rows = self.printed[first..].iter().map(|it| it.rows).sum();
        if rows > in_reach && reply(&self.items[index]).is_none() {
            // A notice that has scrolled away misleads nobody.
            rows = 0;
        } else if rows > 0 {
            (self.flow, self.follows_step) = (Flow::default(), self.printed[first].follows_step);
            self.owes_notice |= rows > in_reach;
            let erased = self.printed.split_off(first);
            let again: Vec<_> = erased.iter().filter_map(|it| self.index(it.id)).collect();
            self.waiting.extend(again);
            self.waiting.sort_unstable();
            self.waiting.dedup();
            self.printed.retain(|_| !self.owes_notice);
        }
        self.items.remove(index);
        self.waiting.retain(|&other| other != index);
        let later = self.waiting.iter_mut().chain(&mut self.flow.item);
        later.filter(|other| **other > index).for_each(|other| *other -= 1);
        rows.min(in_reach)
    }

    /// The rows that are newly finished. Also brings the live rows up to date.
    pub(crate) fn advance(&mut self, width: usize) -> Vec<Row> {
        if self.live_width.replace(width) == Some(width) {
            return Vec::new();
        }
        let (mut finished, mut open, mut is_held) = (Vec::new(), Vec::new(), false);
        if std::mem::take(&mut self.owes_notice) {
            finished.extend(Passage::new([VOID.yellow()]).marked("✗ ".yellow()).rows(width));
        }
        for index in std::mem::take(&mut self.waiting) {
            let item = Arc::clone(&self.items[index]);
            let (detail, follows_step) = (self.detail(index), self.follows_step);
            let before = finished.len();
            let whole = || items::render(&item, width, detail);
            let may_print = !is_held && self.flow.item.is_none_or(|flowing| flowing == index);
            match reply(&item) {
                Some(text) if may_print => {
                    let (done, rest) = self.stream(index, text, item.settled, width);
                    self.follows_step &= done.is_empty();
                    finished.extend(rows(&done, width));
                    open.push((rest, None));
                    is_held = !item.settled;
                }
                _ if may_print && item.settled => {
                    let passages = spaced(whole(), items::is_step(&item), &mut self.follows_step);
                    finished.extend(rows(&passages, width));
                }
                _ => open.push((whole(), Some(items::is_step(&item)))),
            }
            if let rows @ 1.. = finished.len() - before {
                self.printed.push(Printed { id: item.id, rows, follows_step });
            }
            if !(may_print && item.settled) {
                self.waiting.push(index);
            }
        }
        let mut follows_step = self.follows_step;
        let open = open.into_iter().flat_map(|(passages, is_step)| match is_step {
            Some(is_step) => spaced(passages, is_step, &mut follows_step),
            None => {
                follows_step &= passages.is_empty();
                passages
            }
        });
        self.live = rows(&open.collect::<Vec<_>>(), width);
        finished
    }

    /// Starts again, and gives at most `limit` rows from the end.
    pub(crate) fn replay(&mut self, width: usize, limit: usize) -> Vec<Row> {
        let (mut first, mut lines) = (self.items.len(), 0);
        while first > 0 && lines < limit {
            first -= 1;
            lines += items::render(&self.items[first], width, self.detail(first)).len();
        }
        let is_wanted = |&index: &usize| index >= first || !self.items[index].settled;
        self.waiting = (0..self.items.len()).filter(is_wanted).collect();
        (self.flow, self.follows_step, self.live_width) = (Flow::default(), false, None);
        self.printed.clear();
        let mut finished = self.advance(width);
        if first > 0 || finished.len() > limit {
            let notice = Row::clipped(["… Ctrl+O shows what came before".dim()], width);
            finished.splice(..(finished.len() + 1).saturating_sub(limit.max(1)), [notice]);
        }
        finished
    }

    fn detail(&self, index: usize) -> Detail {
        let earlier = self.items[..index].iter().rev().map(|item| &item.body);
        match (earlier.clone().next(), &self.items[index].body) {
            // The user's own `!command` or `/diff` is run for its output.
            (Some(Body::User { text, .. }), _) if text.starts_with('!') => Detail::Whole,
            (Some(Body::User { text, .. }), Body::Diff { .. }) if text.starts_with('/') => {
                Detail::Whole
            }
            // A request's diff repeats no edit, and does not push the reply off the screen.
            (_, Body::Diff { patch, .. }) => {
                let mut request = earlier.take_while(|it| !matches!(it, Body::Result { .. }));
                let is_enough = request.any(|body| match body {
                    Body::Call(call) => !call.patch.is_empty(),
                    Body::Reply { .. } => patch.lines().nth(items::EDIT_LINES).is_some(),
                    _ => false,
                });
                if is_enough { Detail::Counted } else { Detail::Folded }
            }
            _ => Detail::Folded,
        }
    }

    /// The passages of a reply that are newly finished, and those that stay open.
    fn stream(
        &mut self,
        index: usize,
        text: &str,
        is_settled: bool,
        width: usize,
    ) -> (Vec<Passage>, Vec<Passage>) {
        let render = |text| spaced(markdown::render(text, width), false, &mut false);
        let Flow { start, mut printed, .. } = self.flow;
        let rest = &text[start..];
        let block = (!is_settled).then(|| markdown::open_block(rest));
        let (closed, open) = rest.split_at(block.as_ref().map_or(rest.len(), |block| block.start));
        let (mut done, mut open) = (render(closed), render(open));

        let closed_lines = done.len();
        let can_split = block.is_some_and(|block| !block.has_table);
        let early = if can_split { open.len().saturating_sub(OPEN_LINES) } else { 0 };
        let early = early.max(printed.saturating_sub(closed_lines));
        done.extend(open.drain(..early.min(open.len())));
        done.drain(..printed.min(done.len()));
        printed = early;

        let has_begun = self.flow.item.is_some() || !done.is_empty();
        self.flow = match is_settled || !has_begun {
            true => Flow::default(),
            false => Flow { item: Some(index), start: start + closed.len(), printed },
        };
        (done, open)
    }
}

fn reply(item: &Item) -> Option<&str> {
    match &item.body {
        Body::Reply { text } => Some(text),
        _ => None,
    }
}

/// `passages` after a blank line, unless one step follows another.
fn spaced(mut passages: Vec<Passage>, is_step: bool, follows_step: &mut bool) -> Vec<Passage> {
    if !passages.is_empty() {
        passages.splice(..0, (!(*follows_step && is_step)).then(Passage::default));
        *follows_step = is_step;
    }
    passages
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use smidge_protocol::view::{Step, Tone};

    use super::*;
    use crate::text::plain;

    const BLOCKS: [&str; 8] = [
        "A paragraph with **bold** words, long enough to be broken.",
        "Heading\n---",
        "## Heading",
        "- a\n- b\n  - c\n\n  more of b\n- d\n- e\n- f\n- g\n- h\n- i",
        "```\n1\n2\n\n3\n4\n5\n6\n7\n\n8\n9\n```",
        "a|b\n-|-\n1|2\n1|2\n1|2\n1|2\n1|2\n1|2\n1|2\nwider|2",
        "> quoted\n> 漢字",
        "***",
    ];

    fn item(id: u64, settled: bool, body: Body) -> Arc<Item> {
        Arc::new(Item { id, settled, body })
    }

    fn reply(id: u64, settled: bool, text: &str) -> Arc<Item> {
        item(id, settled, Body::Reply { text: text.into() })
    }

    fn note(id: u64) -> Arc<Item> {
        item(id, true, Body::Note { tone: Tone::Plain, text: format!("note {id}") })
    }

    fn print(transcript: &mut Transcript, items: Vec<Arc<Item>>) -> String {
        transcript.apply(items, 0);
        plain(&transcript.advance(40))
    }

    #[test]
    fn a_long_block_flows_out_while_it_streams() {
        let mut transcript = Transcript::default();
        let text = format!("Intro\n\n```\n{}", "line\n".repeat(100));
        assert_eq!(
            print(&mut transcript, vec![reply(1, false, &text)]).matches("line").count(),
            95
        );
        assert_eq!(transcript.live().len(), OPEN_LINES);
    }

    #[test]
    fn a_reply_holds_back_later_items_and_a_plan_does_not() {
        let mut transcript = Transcript::default();
        let plan = Body::Plan { steps: vec![Step { text: "step".into(), done: false }] };
        let items = vec![item(1, false, plan), note(2), reply(3, false, "so"), note(4)];
        assert_eq!(print(&mut transcript, items), "\n· note 2\n");
        assert_eq!(plain(transcript.live()), "● plan\n  [ ] step\n\nso\n\n· note 4\n");
        assert_eq!(
            print(&mut transcript, vec![reply(3, true, "so far")]),
            "\nso far\n\n· note 4\n"
        );
    }

    #[test]
    fn a_reply_that_settles_as_another_text_is_printed_whole() {
        let mut transcript = Transcript::default();
        assert_eq!(print(&mut transcript, vec![reply(1, false, "one\n\ntwo\n")]), "\none\n");
        assert_eq!(print(&mut transcript, vec![reply(1, true, "漢字")]), "\n漢字\n");
    }

    #[test]
    fn what_is_taken_back_is_erased_or_else_called_void() {
        for (in_reach, erased, again) in [
            (9, 4, "· note 3\n\nnew\n".to_owned()),
            (3, 3, format!("✗ {}\n· note 3\n\nnew\n", VOID.replace(" it.", "\n  it."))),
        ] {
            let mut transcript = Transcript::default();
            print(&mut transcript, vec![note(1), reply(2, true, "old"), note(3)]);
            let gone = vec![item(2, true, Body::Gone), item(4, true, Body::Gone)];
            assert_eq!(transcript.apply(gone, in_reach), erased);
            assert_eq!(print(&mut transcript, vec![reply(5, true, "new")]), again);
            assert_eq!(transcript.items().len(), 3);
        }
    }

    #[test]
    fn a_replay_gives_only_the_end() {
        let mut transcript = Transcript::default();
        transcript.apply((1..=5000).map(note).collect(), 0);
        let expected = "… Ctrl+O shows what came before\n· note 4999\n· note 5000\n";
        assert_eq!(plain(&transcript.replay(40, 3)), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 64,
            ..Default::default()
        })]

        #[test]
        fn streaming_prints_what_the_whole_reply_would(
            blocks in prop::collection::vec(prop::sample::select(&BLOCKS[..]), 1..6),
            step in 1..20usize,
        ) {
            let (text, mut transcript) = (blocks.join("\n\n"), Transcript::default());
            let mut printed = String::new();
            for (end, _) in text.char_indices().step_by(step) {
                printed += &print(&mut transcript, vec![reply(1, false, &text[..end])]);
            }
            printed += &print(&mut transcript, vec![reply(1, true, &text)]);
            prop_assert_eq!(printed, print(&mut Transcript::default(), vec![reply(1, true, &text)]));
        }
    }
}
