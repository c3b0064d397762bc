//! The stretches of whole lines that belong together.

use std::ops::Range;

use super::Language;
use super::walk::{indentation, nodes};

impl Language {
    /// The statements and definitions around a `line`, innermost first. Lines count from 0.
    pub fn spans_around(&self, source: &[u8], line: usize) -> Vec<Range<usize>> {
        let Some(tree) = self.parse(source) else { return Vec::new() };
        let whole = nodes(&tree).filter(|(node, depth)| {
            *depth > 0
                && node.is_named()
                && node.child_count() > 0
                && node.kind() != "block"
                && indentation(source, node.start_byte()).is_some()
        });
        let rows = whole.map(|(node, _)| {
            let end = node.end_position();
            node.start_position().row..end.row + usize::from(end.column > 0)
        });
        let mut spans: Vec<_> = rows.filter(|rows| rows.contains(&line)).collect();
        spans.sort_by_key(Range::len);
        spans.dedup();
        spans
    }
}
