//! Candidates that need no model. A trial costs a small part of what a reply does.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use futures_util::{StreamExt, stream};
use regex::{Regex, regex};

use super::lead::Lead;
use super::{Arrival, Arrivals, BATCH};
use crate::drafts::Draft;
use crate::unit::Unit;

/// That one of the commonest shapes mends a line which is known to be wrong is ten times this.
const CHANCE: f64 = 0.01;
/// A line that is less suspect than this did not run.
const LEAST_SUSPICION: f64 = 0.03;

type Shape = (String, String, f64);

static SHAPES: LazyLock<HashMap<String, Vec<Shape>>> =
    LazyLock::new(|| toml::from_str(include_str!("shapes.toml")).expect("valid TOML"));

pub(super) struct Shapes {
    lines: Vec<String>,
    /// Each a line's number, its new text and its chance. The likeliest is last.
    left: Vec<(usize, String, f64)>,
}

impl Shapes {
    pub(super) fn new(unit: &Unit, suspicion: &[f64], failure: &str) -> Self {
        let (lines, header, total) = (unit.lines(), unit.header(), suspicion.iter().sum::<f64>());
        let error = regex!(r"\b[A-Z]\w*Error\b").find_iter(failure).last().map(|it| it.as_str());
        let class = unit.symbol.as_ref().and_then(|it| it.name.rsplit('.').nth(1));
        let arguments =
            regex!(r"[(,]\s*(\w+)").captures_iter(&header).map(|it| it.extract::<1>().1[0]);
        let arguments: Vec<_> = arguments.filter(|it| !["self", "cls"].contains(it)).collect();
        let family = if unit.fence_tag() == "typescript" { "javascript" } else { unit.fence_tag() };

        let mut left = Vec::new();
        for (pattern, template, weight) in
            [family, "any"].iter().filter_map(|it| SHAPES.get(*it)).flatten()
        {
            let pattern =
                Regex::new(&pattern.replace("{class}", &regex::escape(class.unwrap_or("\0"))))
                    .expect("a valid pattern");
            let templates: Vec<_> = match template {
                it if it.contains("{argument}") => {
                    arguments.iter().map(|name| (it.replace("{argument}", name), *name)).collect()
                }
                it if it.contains("{error}") => {
                    error.iter().map(|name| (it.replace("{error}", name), *name)).collect()
                }
                it => vec![(it.clone(), "\0")],
            };
            let suspects = lines.iter().enumerate().filter(|(at, _)| {
                suspicion[*at] >= LEAST_SUSPICION && (*at > 0 || !unit.is_function())
            });
            for (at, line) in suspects {
                for found in pattern.captures_iter(line) {
                    for (template, _) in
                        templates.iter().filter(|(_, name)| !found[0].contains(name))
                    {
                        let place = found.get_match().range();
                        let mut text = line[..place.start].to_owned();
                        found.expand(template, &mut text);
                        left.push((
                            at,
                            text + &line[place.end..],
                            CHANCE * weight * suspicion[at] / total,
                        ));
                    }
                }
            }
        }
        left.sort_by(|a, b| a.2.total_cmp(&b.2));
        Self { lines, left }
    }

    /// That of the likeliest.
    pub(super) fn chance(&self) -> f64 {
        self.left.last().map_or(0.0, |it| it.2)
    }

    pub(super) fn start(&mut self, unit: Arc<Unit>, lead: Arc<Lead>, weight: f64) -> Arrivals {
        let batch = self.left.split_off(self.left.len().saturating_sub(BATCH / 2));
        let draft = |(at, line, chance): (usize, String, f64)| {
            let text =
                Some([&self.lines[..at], &[line], &self.lines[at + 1..]].concat().join("\n"));
            let draft = Draft { text, unit: Arc::clone(&unit), imports: Vec::new() };
            Ok(Arrival::Draft {
                draft,
                lead: Arc::clone(&lead),
                chance: weight * chance,
                is_rewrite: false,
            })
        };
        stream::iter(
            batch.into_iter().map(draft).chain([Ok(Arrival::Ended(BATCH))]).collect::<Vec<_>>(),
        )
        .boxed()
    }
}

#[test]
fn shapes_are_filled_from_the_function_and_the_failure() {
    let source = "class Box:\n  def f(self, size, strict):\n    try:\n      if size:\n        return Box(size)\n    except (KeyError, OSError):\n      assert size is not None\n";
    let symbol =
        smidge_code::Language::of("a.py".as_ref()).unwrap().symbols(source.as_bytes()).pop();
    let unit = Unit::new("a.py".as_ref(), source.into(), symbol);
    let shapes = Shapes::new(&unit, &[1.0; 6], "TypeError: no");
    let lines: Vec<_> = shapes.left.iter().map(|it| it.1.trim()).collect();
    for line in [
        "if size is not None:",
        "return self.__class__(size)",
        "return Box(size, strict=strict)",
        "except (KeyError, OSError, TypeError):",
    ] {
        assert!(lines.contains(&line), "{line} in {lines:?}");
    }
    assert!(!lines.iter().any(|it| it.contains("size=size") || it.contains("None is")));
    assert!(SHAPES.values().flatten().all(|it| Regex::new(&it.0.replace("{class}", "A")).is_ok()));
}
