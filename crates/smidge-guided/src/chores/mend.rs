//! Mends one error of a linter or a type checker, and changes nothing else.

use std::collections::{BTreeSet, HashMap};

use regex::regex;
use smidge_code::project::Diagnostic;
use smidge_protocol::Problem;
use smidge_workspace::{Change, edit};

use super::Wanted;
use super::evasion::quotes;
use super::proof::{Author, Objection, Proof};
use super::python::with_type_arguments;
use super::stretch::Stretch;
use crate::unit::Unit;
use crate::{Guide, PROMPTS};

/// For each round over the stretches: how many replies, how freely, and whether the lines around are shown.
const ROUNDS: [(usize, f32, bool); 2] = [(2, 0.5, false), (4, 0.8, true)];
/// How many of the replacements that a new error spells out are tried on the candidate that brought it in.
const FOLLOW_UPS: usize = 4;

/// A rule that has had no fix in so many errors gets only the first round.
const PATIENCE: usize = 4;

/// For each rule, its latest fix. A small model follows an example better than a message.
#[derive(Default)]
pub struct Lessons {
    fixes: HashMap<String, Lesson>,
    /// How many errors of each rule have been asked about.
    asked: HashMap<String, usize>,
}

struct Lesson {
    text: String,
    /// How many smaller stretches there were than the one that it took.
    width: usize,
}

/// The work on one error.
struct Mending<'a, 'p> {
    guide: &'a Guide<'a>,
    error: &'a Diagnostic,
    proof: &'a mut Proof<'p>,
    tried: BTreeSet<Option<Vec<u8>>>,
    objection: Option<Objection>,
}

impl Guide<'_> {
    /// The work on `error`, and its file. `None` if that may not be shown or changed.
    fn mending<'a, 'p>(
        &'a self,
        error: &'a Diagnostic,
        proof: &'a mut Proof<'p>,
    ) -> Option<(Mending<'a, 'p>, Unit)> {
        let source = self
            .source_after(&[], &error.path)
            .filter(|it| self.may_cut_up(&error.path, &edit::decode(it)))?;
        let work = Mending { guide: self, error, proof, tried: BTreeSet::new(), objection: None };
        Some((work, Unit::new(&error.path, source, None)))
    }

    /// Rids `proof` of `error` in a way that needs no model, and says which.
    pub async fn mend_by_rote(
        &self,
        error: &Diagnostic,
        proof: &mut Proof<'_>,
    ) -> Result<Option<&'static str>, Problem> {
        let Some((mut work, file)) = self.mending(error, proof) else { return Ok(None) };
        for change in work.proof.offers(self, error, &file.source, &[]).await? {
            if work.settle(change, Author::Checker).await? {
                return Ok(Some("as the tool suggests"));
            }
        }
        for stretch in Stretch::told_of(&file, error.line - 1) {
            let code = stretch.code();
            let mut blocks = as_told(&error.message, &code);
            // An error in the body is no reason to change what callers may pass.
            if let Some(end) = code.rfind(')').filter(|_| !stretch.holds(error.line - 1)) {
                blocks.retain(|it| it.starts_with(&code[..=end]));
            }
            for block in blocks {
                if work.settle_block(&stretch, block).await?.is_some() {
                    return Ok(Some("as its message says"));
                }
            }
        }
        Ok(None)
    }

    /// Applies a change of the model's that rids `proof` of `error`, or says why there is none.
    pub async fn mend(
        &self,
        error: &Diagnostic,
        proof: &mut Proof<'_>,
        lessons: &mut Lessons,
    ) -> Result<Result<(), String>, Problem> {
        let Some((mut work, file)) = self.mending(error, proof) else {
            return Ok(Err("its file may not be shown or changed".into()));
        };
        if error.message.ends_with("[no-untyped-call]") {
            return Ok(Err("the function that it calls has no types yet".into()));
        }
        Ok(if work.ask(&file, lessons).await? { Ok(()) } else { Err(work.why()) })
    }
}

impl Mending<'_, '_> {
    fn is_over(&self) -> bool {
        self.guide.is_late() || matches!(self.objection, Some(Objection::Untested))
    }

    fn why(&self) -> String {
        match &self.objection {
            Some(objection) => format!("the last try {objection}"),
            None => "no try was a valid change".into(),
        }
    }

    /// Whether one of the model's replies is kept.
    async fn ask(&mut self, file: &Unit, lessons: &mut Lessons) -> Result<bool, Problem> {
        let (message, language) = (&*self.error.message, file.fence_tag());
        let rule =
            regex!(r#"`[^`]*`|"[^"]*"|'[^']*'|\b[0-9]+\b"#).replace_all(message, "").into_owned();
        let mut stretches: Vec<_> =
            Stretch::around(file, self.error.line - 1).into_iter().enumerate().collect();
        stretches.sort_by_key(|(width, _)| {
            lessons.fixes.get(&rule).is_some_and(|it| it.width != *width)
        });
        let asked = *lessons.asked.entry(rule.clone()).and_modify(|it| *it += 1).or_default();
        let rounds =
            if asked < PATIENCE || lessons.fixes.contains_key(&rule) { ROUNDS.len() } else { 1 };
        for ((count, temperature, is_wide), (width, stretch)) in ROUNDS
            .into_iter()
            .take(rounds)
            .flat_map(|round| stretches.iter().map(move |it| (round, it)))
        {
            if self.is_over() {
                break;
            }
            let code = stretch.code();
            let lesson = lessons.fixes.get(&rule).map_or("", |it| &it.text);
            let note = (self.objection.as_ref().filter(|_| is_wide))
                .map(|_| PROMPTS.fill("mend_again", &[("why", &self.why())]));
            let around = (is_wide && !stretch.is_header()).then(|| {
                PROMPTS.fill("mend_around", &[("language", language), ("code", &stretch.context())])
            });
            let slots = [
                ("lesson", lesson),
                ("around", &around.unwrap_or_default()),
                ("note", &note.unwrap_or_default()),
                ("message", message),
                ("language", language),
                ("code", &if stretch.is_header() { stretch.context() } else { code.clone() }),
            ];
            let question =
                PROMPTS.fill(if stretch.is_header() { "mend_header" } else { "mend" }, &slots);
            let wanted = Wanted {
                opening: &stretch.opening(is_wide),
                closing: code.chars().last().filter(|it| matches!(it, ':' | '{')),
                // Headers are short, and their types are a guess.
                count: if stretch.is_header() { count + 2 } else { count },
                bytes: code.len() * if stretch.is_header() { 2 } else { 1 },
                temperature,
                may_be_cut: false,
                avoid: file.language.map(|it| it.line_comment).filter(|mark| !code.contains(mark)),
            };
            for block in self.guide.blocks(&file.path, &question, wanted).await? {
                if let Some(new) = self.settle_block(stretch, block).await? {
                    let slots = [
                        ("message", message),
                        ("language", language),
                        ("old", &code),
                        ("new", &new),
                    ];
                    // The types of one function would only be copied into the next.
                    let text = if stretch.is_header() {
                        String::new()
                    } else {
                        PROMPTS.fill("lesson", &slots)
                    };
                    lessons.fixes.insert(rule, Lesson { text, width: *width });
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// The code that is kept in place of `stretch`: `block`, or that as the checker has corrected it.
    async fn settle_block(
        &mut self,
        stretch: &Stretch<'_>,
        block: String,
    ) -> Result<Option<String>, Problem> {
        let (mut queue, mut follow_ups) = (vec![block], FOLLOW_UPS);
        while let Some(block) = queue.pop().filter(|_| !self.is_over()) {
            let Some(change) =
                stretch.replaced_by(&block).filter(|it| !self.tried.contains(&it.after))
            else {
                continue;
            };
            if self.settle(change, Author::Guess).await? {
                return Ok(Some(block));
            }
            // Only types are safe to swap on the word of an error that may be about other code.
            if let Some(Objection::BroughtIn(new)) =
                self.objection.as_ref().filter(|_| stretch.is_header())
            {
                let told: Vec<_> =
                    as_told(&new.message, &block).into_iter().take(follow_ups).collect();
                follow_ups -= told.len();
                queue.extend(told);
            }
        }
        Ok(None)
    }

    async fn settle(&mut self, change: Change, author: Author) -> Result<bool, Problem> {
        if !self.tried.insert(change.after.clone()) {
            return Ok(false);
        }
        self.objection = self.proof.keep_if_proved(self.guide, self.error, change, author).await?;
        Ok(self.objection.is_none())
    }
}

/// `code` with one piece that the `message` quotes in place of another, or without a comment that it quotes.
fn as_told(message: &str, code: &str) -> Vec<String> {
    let quotes = quotes(message);
    if let [generic] = quotes[..]
        && message.ends_with("[type-arg]")
    {
        return with_type_arguments(generic, code);
    }
    let mut ways = Vec::new();
    for old in &quotes {
        let whole = format!(r"\b{{start-half}}{}\b{{end-half}}", regex::escape(old));
        let Ok(whole) = regex::Regex::new(&whole) else { continue };
        // The last is a function's result, if it is in a header.
        let Some(found) = whole.find_iter(code).last() else { continue };
        let (before, after) = (&code[..found.start()], &code[found.end()..]);
        ways.extend(
            quotes.iter().filter(|new| *new != old).map(|new| format!("{before}{new}{after}")),
        );
    }
    let comment = regex!(r"\s+(#|//).*").find(code);
    let comment = comment.filter(|it| quotes.iter().any(|quote| it.as_str().contains(quote)));
    ways.extend(comment.map(|it| [&code[..it.start()], &code[it.end()..]].concat()));
    ways
}

#[test]
fn a_message_may_spell_out_its_own_fix() {
    assert_eq!(
        as_told("Use `list` instead of `List`", "a: List[ListOf] = []"),
        ["a: list[ListOf] = []"]
    );
    assert_eq!(
        as_told("got \"str\", expected \"int\"", "def f(a: int) -> int:"),
        ["def f(a: int) -> str:"]
    );
    assert_eq!(
        as_told("for generic type \"Pattern\"  [type-arg]", "a: re.Pattern = Pattern()")[0],
        "a: re.Pattern[str] = Pattern()"
    );
    assert_eq!(as_told("Unused \"type: ignore\" comment", "f()  # type: ignore[x]"), ["f()"]);
}
