//! The latest output of a console, and reading it as plain, redacted text.

use std::collections::VecDeque;

use bstr::ByteSlice;
use serde::Serialize;

use smidge_workspace::secrets::Redactor;

/// The most that one reading returns.
const READABLE_BYTES: usize = 1 << 20;
/// Redaction looks this far behind the part that is read, for the start of a secret.
const CONTEXT_BYTES: usize = 8 << 10;

/// What a console has printed since some position, redacted and without escape sequences.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Printed {
    /// Bytes that came before `lines` and are left out.
    pub skipped: u64,
    pub lines: String,
    /// The line that is being written, such as a prompt. The next reading has it again.
    pub unfinished: String,
    /// The position to read from next.
    pub next: u64,
}

/// Positions count all bytes ever printed.
#[derive(Default)]
pub(super) struct Scrollback {
    kept: VecDeque<u8>,
    end: u64,
    cleared: u64,
}

/// A copy of part of the scrollback, so that no lock is held while it is made into text.
pub(super) struct Excerpt {
    bytes: Vec<u8>,
    /// How many of `bytes` are only context.
    context: usize,
    skipped: u64,
    end: u64,
}

impl Scrollback {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        self.kept.extend(bytes);
        self.kept.drain(..self.kept.len().saturating_sub(READABLE_BYTES + CONTEXT_BYTES));
        self.end += bytes.len() as u64;
    }

    pub(super) fn finish_line(&mut self) {
        if self.kept.back().is_some_and(|&last| last != b'\n') {
            self.push(b"\n");
        }
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn clear(&mut self) {
        self.cleared = self.end;
    }

    /// What came after `since`, or the last `max_bytes` of that.
    pub(super) fn excerpt(&self, since: u64, max_bytes: usize) -> Excerpt {
        let unread = self.end.saturating_sub(since.max(self.cleared));
        let length = unread.min(max_bytes.min(READABLE_BYTES) as u64) as usize;
        let start = self.kept.len().saturating_sub(length + CONTEXT_BYTES);
        let bytes: Vec<u8> = self.kept.range(start..).copied().collect();
        let (context, skipped) = (bytes.len() - length, unread - length as u64);
        Excerpt { bytes, context, skipped, end: self.end }
    }
}

impl Excerpt {
    /// While output flows, its last word may be half of a secret, and is held back.
    pub(super) fn printed(self, redactor: &Redactor, is_flowing: bool) -> Printed {
        let Self { bytes, mut context, mut skipped, end } = self;
        let lines_end = bytes[context..].rfind_byte(b'\n').map_or(context, |at| context + at + 1);
        let first_line = bytes[context..lines_end].find_byte(b'\n').map_or(0, |at| at + 1);
        if skipped > 0 && context + first_line < lines_end {
            (context, skipped) = (context + first_line, skipped + first_line as u64);
        }
        let last_word = bytes[lines_end..].rfind_byteset(b" \r").map_or(0, |at| at + 1);
        let shown_end = if is_flowing { lines_end + last_word } else { bytes.len() };

        let text_up_to = |end: usize| redactor.redact(&plain(&bytes[..end]));
        let (before, whole_lines) = (text_up_to(context), text_up_to(lines_end));
        let unfinished = (shown_end > lines_end).then(|| news(&whole_lines, text_up_to(shown_end)));
        Printed {
            skipped,
            unfinished: unfinished.unwrap_or_default(),
            lines: news(&before, whole_lines),
            next: end - (bytes.len() - lines_end) as u64,
        }
    }
}

/// `longer` from where it first differs from `known`.
fn news(known: &str, mut longer: String) -> String {
    let same = known.bytes().zip(longer.bytes()).take_while(|(one, other)| one == other).count();
    longer.split_off(longer.floor_char_boundary(same))
}

/// Text as a screen would show it: of a line that was written over, only the last version.
fn plain(bytes: &[u8]) -> String {
    let text = bytes.to_str_lossy();
    let text = console::strip_ansi_codes(&text);
    let lines = text.split('\n').map(|line| {
        let last = line.rsplit('\r').find(|version| !version.is_empty()).unwrap_or_default();
        last.replace(|letter: char| letter.is_control() && letter != '\t', "")
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use smidge_workspace::secrets::MARKER;

    const SECRET: &str = "q8Zr2LwT5vXk91mB";

    fn redactor() -> Redactor {
        let redactor = Redactor::default();
        redactor.learn_values([SECRET]);
        redactor
    }

    #[test]
    fn output_reads_as_a_screen_shows_it() {
        let mut screen = Scrollback::default();
        screen.push(b"\x1b[32mok\x1b[0m\r\n 10%\r100%\r\n\x07Name: ");
        let printed = screen.excerpt(0, 100).printed(&redactor(), true);
        assert_eq!((&*printed.lines, &*printed.unfinished), ("ok\n100%\n", "Name: "));
        screen.push(b"Ada\n");
        let printed = screen.excerpt(printed.next, 100).printed(&redactor(), true);
        assert_eq!((&*printed.lines, &*printed.unfinished), ("Name: Ada\n", ""));
    }

    #[test]
    fn a_flood_keeps_only_its_end() {
        let mut screen = Scrollback::default();
        (0..3000).for_each(|_| screen.push("flood\n".repeat(200).as_bytes()));
        screen.push(b"end\n");
        let printed = screen.excerpt(0, 12).printed(&redactor(), false);
        assert_eq!((&*printed.lines, printed.skipped), ("flood\nend\n", 3_600_000 - 6));
        assert_eq!(screen.kept.len(), READABLE_BYTES + CONTEXT_BYTES);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 128, ..ProptestConfig::default() })]

        #[test]
        fn no_piece_of_a_secret_shows_however_it_arrives_or_is_cut(chunk in 1..40_usize, limit in 1..60_usize) {
            let (redactor, mut screen) = (redactor(), Scrollback::default());
            let (mut next, mut whole) = (0, String::new());
            for piece in format!("é is {SECRET}\nand {SECRET} too\n").as_bytes().chunks(chunk) {
                screen.push(piece);
                let cut = screen.excerpt(0, limit).printed(&redactor, true);
                let shown = cut.lines + &cut.unfinished;
                prop_assert!(!shown.contains(&SECRET[..3]) && !shown.contains(&SECRET[13..]), "{}", shown);
                let printed = screen.excerpt(next, usize::MAX).printed(&redactor, true);
                (next, whole) = (printed.next, whole + &printed.lines);
            }
            prop_assert_eq!(whole, format!("é is {MARKER}\nand {MARKER} too\n"));
        }
    }
}
