//! Adds the import or the helper that some code uses and does not have.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use smidge_code::Language;
use smidge_model::{Background, Delta, Request, Samples};
use smidge_protocol::Location;
use smidge_workspace::{Change, edit};

use super::{Arrival, Arrivals, Candidate};
use crate::drafts::on_top_of;
use crate::imports::{end_of_imports, is_import};
use crate::unit::{FENCE, Unit, after_fence, until_fence};
use crate::words::words;
use crate::{Guide, PROMPTS};

const MAX_NAMES: usize = 8;
const SNIPPETS: usize = 4;
const SNIPPET_TOKENS: usize = 90;
const SHOWN_IMPORTS: usize = 4;
/// Such a candidate is tested before any other, since nothing is known against it.
const CHANCE: f64 = 0.5;

/// A name, and the file that lacks it.
pub(super) type Missing = (String, PathBuf);

/// Code that waits for a name: its changes, and the file as they leave it.
type Needy = (Vec<Change>, Vec<u8>);

enum Supply {
    Asked(Vec<Needy>),
    Given(Vec<String>),
}

/// The model is asked for each name once, until its answers are forgotten.
#[derive(Default)]
pub(super) struct Supplies(HashMap<Missing, Supply>);

impl Supplies {
    /// `changes` with each snippet for the `missing` name, or else the request for them.
    pub(super) async fn complete(
        &mut self,
        guide: &Guide<'_>,
        changes: Vec<Change>,
        missing: Missing,
    ) -> (Vec<Candidate>, Option<Arrivals>) {
        let Some(source) = guide.source_after(&changes, &missing.1) else {
            return Default::default();
        };
        let has_room = self.0.len() < MAX_NAMES;
        match self.0.get_mut(&missing) {
            Some(Supply::Given(snippets)) => {
                (supplied(&missing, &(changes, source), snippets), None)
            }
            Some(Supply::Asked(waiting)) => {
                waiting.push((changes, source));
                Default::default()
            }
            None if has_room => {
                let request =
                    guide.ask_for(&missing, &edit::decode(&source), changes.is_empty()).await;
                self.0.insert(missing, Supply::Asked(vec![(changes, source)]));
                (Vec::new(), request)
            }
            None => Default::default(),
        }
    }

    pub(super) fn forget_answers(&mut self) {
        self.0.retain(|_, supply| matches!(supply, Supply::Asked(_)));
    }

    pub(super) fn receive(&mut self, missing: Missing, snippets: Vec<String>) -> Vec<Candidate> {
        let Some(Supply::Asked(waiting)) =
            self.0.insert(missing.clone(), Supply::Given(snippets.clone()))
        else {
            return Vec::new();
        };
        waiting.iter().flat_map(|needy| supplied(&missing, needy, &snippets)).collect()
    }
}

impl Guide<'_> {
    async fn ask_for(
        &self,
        missing: &Missing,
        source: &str,
        is_original: bool,
    ) -> Option<Arrivals> {
        let (name, path) = missing.clone();
        let language = Language::of(&path)?;
        // A candidate's misspelt variable is not worth a request.
        let is_used = |line: &&str| {
            let uses = |after| line.contains(&format!("{name}{after}"));
            if is_original { uses("") } else { ["(", ".", "::", "<", "["].into_iter().any(uses) }
        };
        let uses =
            source.lines().filter(is_used).map(str::trim).take(2).collect::<Vec<_>>().join("\n");
        if uses.is_empty() {
            return None;
        }
        let found = self.ticket.toolkit().find(&name, 5).await.unwrap_or_default();
        let home = found
            .iter()
            .find(|it| it.symbol == name && it.path != path && !self.ticket.hides(&it.path));
        let hint =
            home.map(|home| PROMPTS.fill("defined_in", &[("path", &home.path.to_string_lossy())]));
        let slots = [
            ("language", language.name),
            ("code", &uses),
            ("path", &path.to_string_lossy()),
            ("name", &name),
            ("hint", &hint.unwrap_or_default()),
        ];
        let imports = source.lines().filter(|line| is_import(line)).take(SHOWN_IMPORTS);
        let imports: String = imports.flat_map(|line| [line, "\n"]).collect();
        let file = Unit::new(&path, Vec::new(), None);
        let request = self.draft_request(&file, &PROMPTS.fill("supply", &slots), false);
        let request = Request {
            prefill: self.ticket.redact(&format!("{FENCE}{}\n{imports}", language.name)),
            candidates: request.candidates.min(if is_original { 2 * SNIPPETS } else { SNIPPETS }),
            max_tokens: request.max_tokens.max(SNIPPET_TOKENS),
            avoid: vec![language.line_comment.into(), "\"\"\"".into()],
            ..request
        };
        self.ticket.events().decision(format!("an import or a definition of {name}"));

        let (model, meter) = (Arc::clone(&self.model), self.meter.clone());
        let work = Background::start(move |sender| async move {
            let (mut texts, mut snippets) = (vec![String::new(); request.candidates], Vec::new());
            let _busy = meter.busy();
            let mut samples = Samples::start(&model, request);
            while let Some(delta) = samples.try_next().await? {
                meter.record(&delta);
                let candidate = match delta {
                    Delta::Text { candidate, text } => {
                        texts[candidate] += &text;
                        candidate
                    }
                    Delta::Done { candidate, reply, .. } => {
                        texts[candidate] = format!("{}\n{FENCE}", reply.text);
                        candidate
                    }
                    _ => continue,
                };
                if let Some(snippet) = snippet_in(language, &name, &texts[candidate]) {
                    samples.cancel(candidate);
                    snippets.extend((!snippets.contains(&snippet)).then_some(snippet));
                }
            }
            sender.send(Arrival::Supplied((name, path), snippets));
            Ok(())
        });
        Some(work.boxed())
    }
}

/// The import or definition of `name` in a reply, once all of it is there.
fn snippet_in(language: &Language, name: &str, reply: &str) -> Option<String> {
    let code = after_fence(reply);
    let names_it = |line: &&str| words(line).any(|word| word == name);
    let finished = code.rsplit_once('\n')?.0;
    if let Some(import) = finished.lines().filter(names_it).find(|line| is_import(line)) {
        return Some(import.trim_end().to_owned());
    }
    let is_followed =
        code.rsplit('\n').next()?.starts_with(|c: char| !c.is_whitespace() && c != '}');
    let code = until_fence(finished);
    let definition =
        language.symbols(code.as_bytes()).into_iter().find(|it| is_followed && it.name == name)?;
    Some(format!("\n{}\n", &code[definition.range]))
}

fn supplied(
    (name, path): &Missing,
    (changes, source): &Needy,
    snippets: &[String],
) -> Vec<Candidate> {
    let at = end_of_imports(source);
    let line = source[..at].iter().filter(|&&byte| byte == b'\n').count() + 1;
    let candidate = |snippet: &String| {
        let added = edit::in_line_endings_of(source, &format!("{snippet}\n"));
        let after = [&source[..at], added.as_bytes(), &source[at..]].concat();
        let change =
            Change { path: path.clone(), before: Some(source.clone()), after: Some(after) };
        Candidate {
            target: Location { path: path.display().to_string(), line, symbol: name.clone() },
            changes: on_top_of(changes, change),
            chance: CHANCE,
            rewritten: None,
            patience: 2,
            doubts: Vec::new(),
        }
    };
    snippets.iter().map(candidate).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snippet_is_taken_only_when_it_is_whole() {
        let snippet = |reply| snippet_in(Language::of("a.py".as_ref()).unwrap(), "gcd", reply);
        assert_eq!(snippet("```python\nimport os\nfrom math import gcd"), None);
        assert_eq!(snippet("```python\nfrom math import gcd\n").unwrap(), "from math import gcd");
        assert_eq!(snippet("```python\ndef gcd(a):\n    a += 1\n    r"), None);
        assert_eq!(
            snippet("```python\ndef gcd(a):\n    return a\n\npr").unwrap(),
            "\ndef gcd(a):\n    return a\n"
        );
    }
}
