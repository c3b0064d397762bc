//! Imports what a new test needs, in the languages whose tests name each thing that they use.

use std::ops::Range;
use std::path::Path;

use bstr::ByteSlice;
use smidge_workspace::{Workspace, edit};

use super::{NewTest, TestSite};
use crate::Language;

/// Those that a test is likely to call, beside the exceptions.
const PYTHON_BUILTINS: &str = "abs all any bin bool bytearray bytes callable chr complex dict dir \
    divmod enumerate filter float format frozenset getattr hasattr hash hex id int isinstance \
    issubclass iter len list map max min next object oct open ord pow print range repr reversed round \
    set setattr slice sorted str sum super tuple type vars zip";

/// `source` with the subject's names that `test` uses, and the other imports of its `reply`.
pub(super) fn complete(
    site: &TestSite,
    workspace: &Workspace,
    mut source: Vec<u8>,
    reply: &str,
    test: &str,
) -> Vec<u8> {
    let language = site.language;
    if !["python", "javascript", "typescript", "tsx"].contains(&language.name) {
        return source;
    }
    let stem = site.subject.file_stem().unwrap_or_default().to_string_lossy();
    for used in language.references(test.as_bytes()).iter().filter(|used| !used.is_member) {
        let mut imports = language.imports(&source);
        imports.retain(|import| starts_line(&source, import));
        let is_bound = imports.iter().any(|import| has_word(&source[import.clone()], used.name))
            || language.symbols(&source).iter().any(|symbol| symbol.name == used.name);
        if is_bound {
            continue;
        }
        let is_subjects = site.names.iter().any(|name| name == used.name);
        let mut of_subject =
            imports.iter().filter(|it| is_subjects && has_word(&source[(*it).clone()], &stem));
        if let Some(at) = of_subject.find_map(|import| end_of_names(&source, import, &stem)) {
            source.splice(at..at, format!(", {}", used.name).bytes());
            continue;
        }
        let line = if is_subjects && language.name == "python" {
            Some(format!("from {} import {}", python_module(workspace, &site.subject), used.name))
        } else {
            let own = language.imports(reply.as_bytes()).into_iter();
            let mut own = own.filter(|it| starts_line(reply.as_bytes(), it)).map(|it| &reply[it]);
            own.find(|line| has_word(line.as_bytes(), used.name)).map(String::from)
        };
        let last = imports
            .last()
            .and_then(|last| Some(last.end + source[last.end..].find_byte(b'\n')? + 1));
        if let Some(line) = line {
            let (at, line) = (last.unwrap_or(0), edit::in_line_endings_of(&source, &(line + "\n")));
            source.splice(at..at, line.bytes());
        }
    }
    source
}

/// Whether a Python test calls, or looks into, a name that nothing in its file binds. A run does not
/// show that while it stops at the name that is still to come.
pub(super) fn lacks_one(test: &NewTest, source: &[u8]) -> bool {
    let language = Language::of(&test.path).filter(|it| it.name == "python");
    let Some(language) = language.filter(|_| !source.contains_str("import *")) else {
        return false;
    };
    let (symbols, mut used) = language.analyse(source);
    used.retain(|it| !it.is_member);
    let imports = language.imports(source);
    let is_bound = |name: &str| {
        let after = || test.code.match_indices(name).map(|(at, _)| &test.code[at + name.len()..]);
        // A parameter or a variable also stands alone somewhere.
        after().any(|rest| !rest.starts_with(|c: char| c.is_alphanumeric() || "_(.".contains(c)))
            || PYTHON_BUILTINS.split(' ').any(|builtin| builtin == name)
            || ["Error", "Exception", "Warning"].iter().any(|end| name.ends_with(end))
            || symbols.iter().any(|symbol| symbol.short_name() == name)
            || imports.iter().any(|import| has_word(&source[import.clone()], name))
    };
    used.iter().any(|it| test.symbol.holds_line(it.line) && !is_bound(it.name))
}

fn starts_line(source: &[u8], import: &Range<usize>) -> bool {
    import.start == 0
        || source[..import.start].ends_with(b"\n")
        || &source[..import.start] == "\u{feff}".as_bytes()
}

fn has_word(text: &[u8], word: &str) -> bool {
    text.split(|byte| !byte.is_ascii_alphanumeric() && !b"_-".contains(byte))
        .any(|it| it == word.as_bytes())
}

/// Where one more name can go in `from module import a` or `import { a } from "module"`.
fn end_of_names(source: &[u8], import: &Range<usize>, stem: &str) -> Option<usize> {
    let text = &source[import.clone()];
    let list = match text.strip_prefix(b"from ") {
        Some(rest) if rest.contains_str(format!("{stem} import ")) && !rest.contains(&b'*') => text,
        None if !text.starts_with(b"import type") => &text[..text.find_byte(b'}')?],
        _ => return None,
    };
    let end = list.rfind_not_byteset(" \t\r\n,)")? + 1;
    // The last line may end in a comment.
    (!list.contains(&b'#') && !list.contains_str("//")).then_some(import.start + end)
}

/// A file's dotted name: from the top of its package, or else from the root or its `src`.
fn python_module(workspace: &Workspace, file: &Path) -> String {
    let is_package = |folder: &&Path| {
        folder.parent().is_some() && workspace.root().join(folder).join("__init__.py").is_file()
    };
    let top = file.ancestors().skip(1).take_while(is_package).last().and_then(Path::parent);
    let module =
        file.strip_prefix(top.unwrap_or("src".as_ref())).unwrap_or(file).with_extension("");
    let names = module.iter().filter(|name| *name != "__init__").map(|name| name.to_string_lossy());
    names.collect::<Vec<_>>().join(".")
}
