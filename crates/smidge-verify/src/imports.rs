//! The names that a file's imports bring in, and where each comes from.

use std::collections::HashSet;
use std::ops::Range;

use bstr::ByteSlice;

use smidge_code::Language;

const KEYWORDS: &[&str] =
    &["import", "from", "as", "const", "let", "var", "require", "type", "use", "pub", "static"];

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Binding {
    /// `*` if the import takes every name.
    pub name: String,
    /// The words of the module's path, and then of the item's.
    pub origin: Vec<String>,
}

pub(crate) fn bindings<'r>(
    language: &Language,
    source: &[u8],
    imports: impl IntoIterator<Item = &'r Range<usize>>,
) -> HashSet<Binding> {
    // In the other languages, an import names a file or a whole package.
    let names_items =
        ["python", "javascript", "typescript", "tsx", "rust", "java"].contains(&language.name);
    let imports = imports.into_iter().filter(|_| names_items);
    imports.flat_map(|at| bound_by(language, &source[at.clone()].to_str_lossy())).collect()
}

fn bound_by(language: &Language, statement: &str) -> Vec<Binding> {
    let lines = statement.lines().filter_map(|line| line.split(language.line_comment).next());
    let statement = lines.collect::<Vec<_>>().join(" ").replace('(', " ");
    let (module, items) = match statement.split_once(['"', '\'']) {
        Some((items, module)) => (module, items),
        None => (statement.split_once(" import ").or(statement.split_once('{')))
            .unwrap_or(("", &statement)),
    };
    let binding = |item: &str| {
        let mut path: Vec<_> = words(item).collect();
        // Python's `import a.b` binds `a`.
        if language.name == "python" && module.is_empty() && !item.contains(" as ") {
            path.truncate(1);
        }
        let name = path.last()?.clone();
        Some(Binding { name, origin: words(module).chain(path).collect() })
    };
    items.split([',', '{', '}']).filter_map(binding).collect()
}

pub(crate) fn words(text: &str) -> impl Iterator<Item = String> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_$*".contains(c));
    words.filter(|word| !word.is_empty() && !KEYWORDS.contains(word)).map(str::to_owned)
}
