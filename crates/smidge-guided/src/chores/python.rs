//! What a model leaves out when it writes a few lines of Python without the rest of the file in view.

use std::collections::BTreeSet;

use regex::{Captures, regex};
use smidge_code::{Kind, unknown_name};
use smidge_workspace::{Change, edit};

use crate::imports::{end_of_imports, with_imports};
use crate::unit::Unit;
use crate::words::words;

/// The names that Python has in `typing`.
pub(super) const TYPING: &str = "BinaryIO Callable ClassVar Dict Final Generator Hashable IO Iterable Iterator List \
    Literal Mapping Match NoReturn Optional Pattern Sequence Set TextIO Tuple Type Union";

/// The `new` header at `line`, with types that the checker may accept and that can be evaluated there.
pub(super) fn evaluable(file: &Unit, line: usize, old: &str, new: &str) -> String {
    let is_lazy = edit::decode(&file.source).contains("from __future__ import annotations");
    let mut later = file.language.map(|it| it.symbols(&file.source)).unwrap_or_default();
    later.retain(|it| it.kind == Kind::Class && it.end_line > line && !is_lazy);
    let new =
        regex!(r#""[^"]*"|'[^']*'|[\w.]+"#).replace_all(new, |found: &Captures| match &found[0] {
            word if words(old).any(|it| it == word) => word.to_owned(),
            // It says as little, but has the checker hold the body to it.
            "Any" => "object".into(),
            word if later.iter().any(|it| it.name == word) => format!("\"{word}\""),
            word => word.into(),
        });
    let nullable = regex!(r#"(\w: )([\w."]+(?:\[[^=:]*\])?) ?= ?None\b"#);
    let new = nullable.replace_all(&new, |found: &Captures| match &found[2] {
        kind if kind.contains("Optional[") || kind.contains("None") || kind == "object" => {
            found[0].to_owned()
        }
        kind if is_lazy => format!("{}{kind} | None = None", &found[1]),
        kind => format!("{}Optional[{kind}] = None", &found[1]),
    });
    new.into_owned()
}

/// `change` with imports for the names from `typing` in its `new` code, and for a module that it is the first to use.
pub(super) fn with_usual_imports(change: Change, new: &str) -> Change {
    let module = unknown_name(&change).filter(|name| new.contains(&format!("{name}.")));
    let change = with_imports(change, module.map(|name| format!("import {name}")).as_slice());
    let Some((source, language)) =
        change.after.as_ref().zip(smidge_code::Language::of(&change.path))
    else {
        return change;
    };
    let imports =
        language.imports(source).into_iter().map(|it| edit::decode(&source[it]).into_owned());
    let bound = imports
        .chain(language.symbols(source).into_iter().map(|it| it.name))
        .collect::<Vec<_>>()
        .join(" ");
    let names = regex!(r#""[^"]*"|'[^']*'|#.*|[\w.]+"#).find_iter(new).map(|it| it.as_str());
    let mut needed: BTreeSet<_> = names
        .filter(|name| {
            TYPING.split(' ').any(|it| it == *name) && words(&bound).all(|it| it != *name)
        })
        .collect();
    if needed.is_empty() {
        return change;
    }
    let end = end_of_imports(source);
    let known =
        regex::bytes::regex!(r"(?mR)^from typing import ([\w, ]+)$").captures(&source[..end]);
    let listed = known.as_ref().map(|it| edit::decode(&it[1])).unwrap_or_default();
    needed.extend(listed.split(',').map(str::trim));
    let line = format!("from typing import {}", Vec::from_iter(needed).join(", "));
    let (range, line) = match &known {
        Some(found) => (found.get_match().range(), line),
        None => (end..end, edit::in_line_endings_of(source, &format!("{line}\n")).to_string()),
    };
    let after = [&source[..range.start], line.as_bytes(), &source[range.end..]].concat();
    Change { after: Some(after), ..change }
}

#[test]
fn a_header_gets_what_it_needs_to_be_evaluated() {
    let source = "from typing import Set\nclass Box:\n    def f(self, a, b=None):\n        pass\n";
    let (file, old) = (Unit::new("a.py".as_ref(), source.into(), None), "def f(self, a, b=None):");
    let new = evaluable(&file, 2, old, "def f(self, a: Any, b: Dict[str, int] = None) -> Box:");
    assert_eq!(new, "def f(self, a: object, b: Optional[Dict[str, int]] = None) -> \"Box\":");
    let change = Change {
        path: file.path,
        before: Some(source.into()),
        after: Some(source.replace(old, &new).into()),
    };
    let after = with_usual_imports(change, &new).after.unwrap();
    assert!(after.starts_with(b"from typing import Dict, Optional, Set\nclass"));
}
