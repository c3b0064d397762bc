//! Patterns in which `*` stands for any text, `\*` for a star and `\\` for a backslash.

pub(super) struct Wildcard {
    first: String,
    /// The text after each star.
    rest: Vec<String>,
}

impl Wildcard {
    pub(super) fn new(pattern: &str) -> Self {
        let mut wildcard = Self { first: String::new(), rest: Vec::new() };
        let mut letters = pattern.chars().peekable();
        while let Some(letter) = letters.next() {
            let piece = wildcard.rest.last_mut().unwrap_or(&mut wildcard.first);
            match letter {
                '*' => wildcard.rest.push(String::new()),
                '\\' => piece.push(letters.next_if(|next| "*\\".contains(*next)).unwrap_or('\\')),
                _ => piece.push(letter),
            }
        }
        wildcard
    }

    pub(super) fn is_exactly(&self, text: &str) -> bool {
        self.rest.is_empty() && self.first == text
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        let Some((last, middle)) = self.rest.split_last() else { return self.first == text };
        let inner = text.strip_prefix(&self.first).and_then(|text| text.strip_suffix(last));
        inner
            .and_then(|inner| {
                middle.iter().try_fold(inner, |text, piece| Some(text.split_once(piece)?.1))
            })
            .is_some()
    }
}

pub(super) fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('*', "\\*")
}
