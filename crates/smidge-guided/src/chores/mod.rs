//! Small jobs with a mechanical check. Each item is tried, proved and kept by itself.

mod cover;
mod evasion;
mod mend;
mod proof;
mod python;
mod stretch;

use std::path::Path;

use futures_util::TryStreamExt;
use smidge_code::merge::Clash;
use smidge_model::{BYTES_PER_TOKEN, Delta, Finish, Request, Samples};
use smidge_protocol::Problem;
use smidge_workspace::secrets::contains_marker;

pub use self::cover::Covering;
pub use self::mend::Lessons;
pub use self::proof::Proof;
use crate::unit::{Unit, after_fence, until_fence};
use crate::{Guide, PROMPTS};

const MERGES: usize = 3;
const MAX_CLASH_BYTES: usize = 900;
/// What a reply may add to the code that it is to change.
const SPARE_TOKENS: usize = 48;

/// What is asked for: `count` blocks of code, each beginning with `opening`, of about `bytes`.
struct Wanted<'a> {
    opening: &'a str,
    /// The mark that opens a body, where only the header is wanted.
    closing: Option<char>,
    count: usize,
    bytes: usize,
    temperature: f32,
    /// Its beginning is of use by itself.
    may_be_cut: bool,
    /// The mark of a comment, where the model's own would only cost time.
    avoid: Option<&'a str>,
}

impl Guide<'_> {
    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline < std::time::Instant::now())
    }

    /// The different blocks of code that the model replies with, shortest first.
    async fn blocks(
        &self,
        path: &Path,
        question: &str,
        wanted: Wanted<'_>,
    ) -> Result<Vec<String>, Problem> {
        let usual = self.draft_request(&Unit::new(path, Vec::new(), None), question.trim(), false);
        let can_prefill = self.model.capabilities().prefill;
        let request = Request {
            prefill: usual.prefill.clone() + wanted.opening,
            candidates: wanted.count,
            avoid: wanted.avoid.iter().map(|&it| it.into()).collect(),
            max_tokens: wanted.bytes * 5 / 4 / BYTES_PER_TOKEN
                + if can_prefill { SPARE_TOKENS } else { usual.max_tokens },
            temperature: self.temperature.or(can_prefill.then_some(wanted.temperature)),
            stop: usual
                .stop
                .iter()
                .cloned()
                .chain(wanted.closing.map(|it| format!("{it}\n")))
                .collect(),
            ..usual
        };
        let (mut samples, mut blocks, _busy) =
            (Samples::start(&self.model, request), Vec::new(), self.meter.busy());
        while let Some(delta) = samples.try_next().await? {
            self.meter.record(&delta);
            let Delta::Done { reply, finish, .. } = delta else { continue };
            self.next_iteration();
            let code = until_fence(after_fence(&reply.text));

            let is_whole = finish != Finish::Length || wanted.may_be_cut;
            let mut code = code.trim_end().trim_start_matches('\n').to_owned();
            if let Some(mark) = wanted.closing {
                let header = code.split(&format!("{mark}\n")).next().unwrap_or_default();
                let space = if mark == '{' { " " } else { "" };
                code = format!("{}{space}{mark}", header.trim_end_matches([mark, ' ']));
            }
            if is_whole && !contains_marker(code.as_bytes()) && !blocks.contains(&code) {
                blocks.push(code);
            }
        }
        blocks.sort_by_key(String::len);
        Ok(blocks)
    }

    /// The model's ways to merge a `clash` in the file at `path` that keep what each side changed.
    pub async fn merges(&self, path: &Path, clash: &Clash) -> Result<Vec<String>, Problem> {
        let Clash { base, ours, theirs } = clash;
        let bytes = ours.len() + theirs.len();
        if bytes > MAX_CLASH_BYTES || !self.may_cut_up(path, &[&**base, ours, theirs].concat()) {
            return Ok(Vec::new());
        }
        let language = Unit::new(path, Vec::new(), None).fence_tag();
        let slots = [
            ("language", language),
            ("base", base.trim_end()),
            ("ours", ours.trim_end()),
            ("theirs", theirs.trim_end()),
        ];
        let wanted = Wanted {
            opening: "",
            closing: None,
            count: MERGES,
            bytes,
            temperature: 0.6,
            may_be_cut: false,
            avoid: None,
        };
        let blocks = self.blocks(path, &PROMPTS.fill("merge", &slots), wanted).await?;
        let placed = blocks.iter().map(|block| indented(block, margin(ours)) + "\n");
        Ok(placed.filter(|merged| clash.is_kept_by(merged)).collect())
    }
}

/// The indentation that all lines of `code` have.
fn margin(code: &str) -> &str {
    let lines = code.lines().filter(|line| !line.trim().is_empty());
    lines
        .map(|line| &line[..crate::unit::indentation(line)])
        .min_by_key(|it| it.len())
        .unwrap_or_default()
}

/// `code` with this margin in place of its own.
fn indented(code: &str, new: &str) -> String {
    let old = margin(code);
    let line = |line: &str| {
        line.strip_prefix(old)
            .filter(|it| !it.is_empty())
            .map_or(String::new(), |rest| format!("{new}{rest}"))
    };
    code.lines().map(line).collect::<Vec<_>>().join("\n")
}
