//! What a model leaves out when it writes a few lines of Python without the rest of the file in view.

use std::collections::BTreeSet;
use std::ops::Range;

use regex::regex;
use smidge_code::{Kind, Language, unknown_name};
use smidge_workspace::{Change, edit};

use crate::imports::{end_of_imports, with_imports};
use crate::unit::Unit;
use crate::words::words;

/// The names that Python has in `typing`.
pub(super) const TYPING: &str = "BinaryIO Callable ClassVar Dict Final Generator Hashable IO Iterable Iterator List \
    Literal Mapping Match NoReturn Optional Pattern Sequence Set TextIO Tuple Type Union";

/// A parameter, or the result, which has no name.
struct Slot<'h> {
    name: &'h str,
    /// Where its type is or would go, with the mark before it.
    place: Range<usize>,
    kind: &'h str,
    default: Option<&'h str>,
}

fn slots(header: &str) -> Option<Vec<Slot<'_>>> {
    let (mut all, mut depth, mut start) = (Vec::new(), 0, 0);
    for mark in regex!(r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[()\[\]{},]"#).find_iter(header) {
        let is_end = mark.as_str() == ")" && depth == 1;
        if (is_end || mark.as_str() == "," && depth == 1) && start > 0 {
            let part = regex!(r"(?s)^\s*\**(\w+)((?:\s*:\s*([^=]*[^=\s]))?(\s*=\s*)?)(.*)");
            all.extend(part.captures(&header[start..mark.start()]).and_then(|found| {
                let place = found.get(2)?.range();
                Some(Slot {
                    name: found.get(1)?.as_str(),
                    place: start + place.start..start + place.end,
                    kind: found.get(3).map_or("", |it| it.as_str()),
                    default: found.get(4).and(found.get(5)).map(|it| it.as_str().trim()),
                })
            }));
            if is_end {
                let place = mark.end()..header.rfind(':').filter(|at| *at >= mark.end())?;
                let kind = header[place.clone()].trim().trim_start_matches("->").trim();
                all.push(Slot { name: "", place, kind, default: None });
                return Some(all);
            }
            start = mark.end();
        }
        match mark.as_str() {
            "(" if depth == 0 => (depth, start) = (1, mark.end()),
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth -= 1,
            _ => {}
        }
    }
    None
}

/// The `old` header at `line` with the types of the `new` one and nothing else of it, since a model
/// also makes up parameters and defaults. `None` if it has no other types.
pub(super) fn with_types_of(file: &Unit, line: usize, old: &str, new: &str) -> Option<String> {
    let is_lazy = edit::decode(&file.source).contains("from __future__ import annotations");
    let mut later = file.language?.symbols(&file.source);
    later.retain(|it| it.kind == Kind::Class && it.end_line > line);
    let (theirs, mut header, mut has_types) = (slots(new)?, old.to_owned(), false);
    for Slot { name, place, kind: known, default } in slots(old)?.into_iter().rev() {
        let given = match theirs.iter().find(|it| it.name == name).map(|it| it.kind) {
            Some(kind) if name.is_empty() && !kind.is_empty() && old.contains("def __init__(") => {
                "None"
            }
            kind => kind.unwrap_or_default(),
        };
        if given.is_empty() || given == known {
            continue;
        }
        has_types = true;
        if matches!(name, "self" | "cls") {
            continue;
        }
        // `object` says as little, but has the checker hold the body to it.
        let mut kind = regex!(r"\b(typing\.)?[Aa]ny\b").replace_all(given, "object").into_owned();
        if default == Some("None") && !regex!(r"None\W?$|^\W?Optional\[|^object$").is_match(&kind) {
            kind = if is_lazy { format!("{kind} | None") } else { format!("Optional[{kind}]") };
        }
        // It is evaluated when the function is defined, and perhaps by a Python that lacks `|`.
        if !is_lazy
            && (kind.contains('|')
                || later.iter().any(|it| words(&kind).any(|word| word == it.name)))
        {
            kind = format!("\"{}\"", kind.replace(['"', '\''], ""));
        }
        let (mark, end) =
            (if name.is_empty() { " -> " } else { ": " }, default.map_or("", |_| " = "));
        header.replace_range(place, &format!("{mark}{kind}{end}"));
    }
    has_types.then_some(header)
}

/// A `header` that has no types, up to where the first would begin.
pub(super) fn up_to_first_type(header: &str) -> Option<String> {
    let all = slots(header).filter(|all| all.iter().all(|it| it.kind.is_empty()))?;
    let first = all.iter().find(|it| !matches!(it.name, "self" | "cls"))?;
    Some(format!(
        "{}{}",
        &header[..first.place.start],
        if first.name.is_empty() { " ->" } else { ":" }
    ))
}

/// `code` with arguments for each bare use of a `generic` type, in the ways that claim least first.
pub(super) fn with_type_arguments(generic: &str, code: &str) -> Vec<String> {
    let ways: &[&str] = match &*generic.to_lowercase() {
        "tuple" => &["object, ..."],
        "callable" => &["..., object"],
        "pattern" | "match" | "io" => &["str", "bytes"],
        name if name.ends_with("dict") || name.ends_with("mapping") => {
            &["str, object", "object, object"]
        }
        _ => &["object", "str"],
    };
    let filled = |arguments: &&str| {
        let names = regex!(r"(\w+)(\[|\(|\.)?").replace_all(code, |it: &regex::Captures| {
            match &it[0] == generic {
                true => format!("{generic}[{arguments}]"),
                false => it[0].to_owned(),
            }
        });
        names.into_owned()
    };
    ways.iter().map(filled).collect()
}

/// Whether `change` takes away a default list or dictionary that its function writes to, and so remembers things in.
pub(super) fn drops_state(change: &Change) -> bool {
    let [old, new] = change.texts();
    let functions = Language::of(&change.path)
        .filter(|it| it.name == "python")
        .map(|it| it.symbols(old.as_bytes()));
    functions.into_iter().flatten().filter(|it| it.kind == Kind::Function).any(|function| {
        let (header, body) = old[function.range.clone()].split_at(function.header_end - function.range.start);
        let writes = regex!(r"\b(\w+)(?:\[.*\] *[-+|]?=[^=]| *[+|]=|\.(?:add|append|extend|insert|setdefault|update)\()");
        let is_state = |slot: &Slot| {
            slot.default.is_some_and(|it| it.ends_with([']', '}']) || it.ends_with("()"))
                && writes.captures_iter(body).any(|it| &it[1] == slot.name)
        };
        let keeps = |slot: &Slot| {
            let later = Language::of(&change.path)?.symbols_named(new.as_bytes(), &function.name).pop()?;
let later = slots(&new[later.range.start..later.header_end])?;
Some(later.iter().any(|it| it.name == slot.name && it.default == slot.default))
        };
        !new.contains(header) && slots(header).iter().flatten().any(|it| is_state(it) && keeps(it) != Some(true))
    })
}

/// `change` with imports for the names from `typing` in its `new` code, and for a module that it is the first to use.
pub(super) fn with_usual_imports(change: Change, new: &str) -> Change {
    let module = unknown_name(&change).filter(|name| new.contains(&format!("{name}.")));
    let change = with_imports(change, module.map(|name| format!("import {name}")).as_slice());
    let Some((source, language)) = change.after.as_ref().zip(Language::of(&change.path)) else {
        return change;
    };
    let imports =
        language.imports(source).into_iter().map(|it| edit::decode(&source[it]).into_owned());
    let bound = imports
        .chain(language.symbols(source).into_iter().map(|it| it.name))
        .collect::<Vec<_>>()
        .join(" ");
    let [before, after] = change.texts();
    let count = |text: &str, name: &str| words(text).filter(|it| *it == name).count();
    let is_gained = |name: &str| count(&after, name) > count(&before, name);
    let names = regex!(r"#.*|[\w.]+").find_iter(new).map(|it| it.as_str());
    let is_needed = |name: &&str| {
        TYPING.split(' ').any(|it| it == *name)
            && words(&bound).all(|it| it != *name)
            && is_gained(name)
    };
    let add =
        |source: Vec<u8>, name| with_import_line(&source, &format!("from typing import {name}"));
    let after = Some(
        names.filter(is_needed).collect::<BTreeSet<_>>().into_iter().fold(source.clone(), add),
    );
    Change { after, ..change }
}

/// `source` with an import, which joins a short `from` line for the same module.
pub(super) fn with_import_line(source: &[u8], line: &str) -> Vec<u8> {
    let end = end_of_imports(source);
    let mut lists = regex::bytes::regex!(r"(?mR)^(from \S+ import )(\w+(?:, \w+){0,3})$")
        .captures_iter(&source[..end]);
    let (range, text) = match lists.find(|it| line.as_bytes().starts_with(&it[1])) {
        Some(found) => {
            let listed = edit::decode(&found[2]);
            let names: BTreeSet<_> = listed.split(", ").chain([&line[found[1].len()..]]).collect();
            (
                found.get_match().end() - found[2].len()..found.get_match().end(),
                Vec::from_iter(names).join(", "),
            )
        }
        None => (end..end, edit::in_line_endings_of(source, &format!("{line}\n")).to_string()),
    };
    [&source[..range.start], text.as_bytes(), &source[range.end..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_takes_only_types_and_gets_what_they_need() {
        let old = "def f(self, a, *, b=None, c: int=(1, ')')):";
        let source = format!("from typing import Set\nclass Box:\n    {old}\n        pass\n");
        let file = Unit::new("a.py".as_ref(), source.clone().into(), None);
        let reply = "def f(self: Box, a: Any = 1, z: int, b: Dict[str, int] = {}, c: int) -> Box:";
        let new = with_types_of(&file, 2, old, reply).unwrap();
        assert_eq!(
            new,
            "def f(self, a: object, *, b: Optional[Dict[str, int]] = None, c: int=(1, ')')) -> \"Box\":"
        );
        let after = Some(source.replace(old, &new).into());
        let change = Change { path: file.path, before: Some(source.into()), after };
        assert!(
            with_usual_imports(change, &new)
                .after
                .unwrap()
                .starts_with(b"from typing import Dict, Optional, Set\nclass")
        );
    }

    #[test]
    fn a_default_may_be_where_a_function_remembers() {
        for (body, new, is_dropped) in [
            ("seen[x] = 1", "seen=None", true),
            ("seen[x] = 1", "seen: dict = {}", false),
            ("g(seen[x] == 1)", "seen=None", false),
        ] {
            let [before, after] =
                ["seen={}", new].map(|it| Some(format!("def f(x, {it}):\n    {body}\n").into()));
            assert_eq!(
                drops_state(&Change { path: "a.py".into(), before, after }),
                is_dropped,
                "{body} {new}"
            );
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn the_places_of_types_are_in_order(header in r"def f\([aé:=,'\[\]() ]{0,12}\)?:?") {
            let all = slots(&header).unwrap_or_default();
            assert!(all.iter().all(|it| header.get(it.place.clone()).is_some()));
            assert!(all.is_sorted_by(|one, next| one.place.end <= next.place.start));
        }
    }
}
