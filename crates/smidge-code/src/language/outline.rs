//! A file's symbols as text, and by name.

use bstr::ByteSlice;

use super::{Kind, Language, Symbol};

const MAX_SIGNATURE_BYTES: usize = 100;

impl Symbol {
    /// Its header on one line, shortened if long.
    pub fn signature(&self, source: &[u8]) -> String {
        signature(&source[self.range.start..self.header_end].to_str_lossy())
    }

    /// Whether `name` is its name or the end of it. `::` and `#` may stand for the dots.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let outer = self.name.strip_suffix(&dotted(name)).or(self.name.strip_suffix(name));
        outer.is_some_and(|outer| outer.is_empty() || outer.ends_with('.'))
    }
}

impl Language {
    /// A line for each symbol, with its lines and signature. Those local to a function are left out.
    pub fn outline(&self, source: &[u8]) -> String {
        let mut outline = String::new();
        let mut around = Vec::<&Symbol>::new();
        for symbol in &self.symbols(source) {
            around.retain(|outer| outer.range.end >= symbol.range.end);
            if around.iter().all(|outer| outer.kind != Kind::Function || outer.is_test) {
                let (indent, signature) = ("  ".repeat(around.len()), symbol.signature(source));
                outline += &match (symbol.line, symbol.end_line) {
                    (first, last) if first == last => format!("{indent}{first} {signature}\n"),
                    (first, last) => format!("{indent}{first}-{last} {signature}\n"),
                };
            }
            around.push(symbol);
        }
        outline
    }

    /// The symbols called `name`: those with exactly that name, or else those whose names end so.
    /// There may be several, such as overloads, or a Rust type and its `impl` blocks.
    pub fn symbols_named(&self, source: &[u8], name: &str) -> Vec<Symbol> {
        let mut found = self.symbols(source);
        found.retain(|symbol| symbol.answers_to(name));
        let name = dotted(name);
        if found.iter().any(|symbol| symbol.name == name) {
            found.retain(|symbol| symbol.name == name);
        }
        found
    }
}

/// A name as symbols spell it. A `#` that begins a part is JavaScript's mark of a private member.
pub(crate) fn dotted(name: &str) -> String {
    let name = name.trim().trim_end_matches("()").replace("::", ".");
    match name.split_once('#') {
        Some((class, method)) if !class.is_empty() && !class.ends_with('.') => {
            format!("{class}.{method}")
        }
        _ => name,
    }
}

/// A definition's header on one short line.
pub(crate) fn signature(header: &str) -> String {
    let words = header.split(|it: char| it.is_whitespace() || it.is_control() || it == '\u{feff}');
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    let line = line.replace("( ", "(").replace(", )", ")").replace(" )", ")");
    let line = line.trim_end_matches([':', '{', ' ']);
    match line.len() > MAX_SIGNATURE_BYTES {
        true => format!("{}…", &line[..line.floor_char_boundary(MAX_SIGNATURE_BYTES)]),
        false => line.to_owned(),
    }
}
