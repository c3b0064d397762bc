//! Finds a name that a change makes up, where that shows without running anything.

use std::collections::HashMap;

use bstr::ByteSlice;
use smidge_workspace::Change;
use tree_sitter::Node;

use super::Language;
use super::walk::nodes;

const PYTHON: &str = "abs aiter all anext any ascii bin bool breakpoint bytearray bytes callable chr \
    classmethod compile complex delattr dict dir divmod enumerate eval exec exit filter float format \
    frozendict frozenset getattr globals hasattr hash help hex id input int isinstance issubclass iter \
    len list locals map max memoryview min next object oct open ord pow print property quit range repr \
    reversed round set setattr slice sorted staticmethod str sum super tuple type vars zip";
const RUST: &str = "align_of align_of_val drop size_of size_of_val";
/// Nodes whose children read a name, and never bind one.
const READERS: &str = "argument_list arguments attribute binary_expression binary_operator \
    boolean_operator call call_expression comparison_operator field_expression if_expression \
    if_statement index_expression not_operator range_expression reference_expression \
    return_expression return_statement subscript unary_expression unary_operator while_statement";

/// A name that `change` reads, and that nothing defines. Only in Python and Rust can one file show that.
pub fn unknown_name(change: &Change) -> Option<String> {
    let (before, after) = (change.before.as_deref()?, change.after.as_deref()?);
    let language = Language::of(&change.path)?;
    let (built_in, imports_all) = match language.name {
        "python" => (PYTHON, after.contains_str("import *") || after.contains_str("globals()")),
        "rust" => {
            let is_glob = |line: &[u8]| {
                line.contains_str("::*") && line.trim() != b"use super::*;"
                    || line.starts_with(b"use super::*")
            };
            (RUST, after.lines().any(is_glob) || after.contains_str("include!"))
        }
        _ => return None,
    };
    // Parsing is dear, and most changes bring no new word.
    let start = before.iter().zip(after).take_while(|(a, b)| a == b).count();
    let ends = before[start..].iter().rev().zip(after[start..].iter().rev());
    let end = after.len() - ends.take_while(|(a, b)| a == b).count();
    let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii();
    let start = start - after[..start].iter().rev().take_while(|it| is_part(it)).count();
    let end = end + after[end..].iter().take_while(|it| is_part(it)).count();
    let is_old = |word: &[u8]| {
        before.find_iter(word).any(|at| {
            !before[..at].last().is_some_and(is_part)
                && !before.get(at + word.len()).is_some_and(is_part)
        })
    };
    let mut only_read: HashMap<&[u8], Option<bool>> = (after[start..end].split(|it| !is_part(it)))
        .filter(|word| word.first().is_some_and(u8::is_ascii_lowercase))
        .filter(|word| !built_in.split(' ').any(|it| it.as_bytes() == *word) && !is_old(word))
        .map(|word| (word, None))
        .collect();
    if imports_all || only_read.is_empty() {
        return None;
    }

    let tree = language.parse(after)?;
    let is_name = |node: &Node| node.kind().ends_with("identifier") && node.child_count() == 0;
    let mut first = Vec::new();
    for node in nodes(&tree).map(|(node, _)| node).filter(is_name) {
        let name = &after[node.byte_range()];
        let is_member = after[..node.start_byte()].trim_ascii_end().ends_with(b".")
            && node.parent().is_some_and(|it| it.kind() != "range_expression");
        if let Some(known) = only_read.get_mut(name).filter(|_| !is_member) {
            let is_read =
                node.parent().is_some_and(|it| READERS.split(' ').any(|kind| kind == it.kind()));
            *known = Some(is_read && known.unwrap_or(true));
            first.push(name);
        }
    }
    let name = first.into_iter().find(|name| only_read[name] == Some(true))?;
    Some(name.to_str_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unknown(path: &str, frame: &str, body: &str) -> Option<String> {
        let [before, after] = ["0", body].map(|it| Some(frame.replace('@', it).into_bytes()));
        unknown_name(&Change { path: path.into(), before, after })
    }

    #[test]
    fn only_a_name_that_is_read_and_never_bound_is_unknown() {
        let python = |body| unknown("a.py", "import os\ndef f(items):\n    @\n", body);
        assert_eq!(python("return math.sqrt(items)").as_deref(), Some("math"));
        assert_eq!(python("return len(item) + 1").as_deref(), Some("item"));
        for body in [
            "return os.getcwd().strip(sep=1) + len(items)",
            "return [abs(x) for x in items if (y := x) > y]",
            "import math; return math.pi",
            "with open(items) as file: return file.read()",
            "return sorted(items, key=lambda pair: pair[0])",
            "raise ValueError('made(up)')  # other(one)",
        ] {
            assert_eq!(python(body), None, "{body}");
        }
        assert_eq!(unknown("a.py", "from m import *\ndef f():\n    @\n", "return g(1)"), None);

        let rust = |body| unknown("a.rs", "fn f(n: u8) -> u8 { @ }", body);
        assert_eq!(rust("n + count").as_deref(), Some("count"));
        assert_eq!(rust("let count = n.pow(2); std::cmp::max(count + 1, u8::MAX)"), None);
        assert_eq!(rust("match n { low if low < 3 => low + 1, _ => todo!() }"), None);
    }
}
