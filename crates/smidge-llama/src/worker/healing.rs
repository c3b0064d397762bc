//! Lets a reply go on from a prompt that ends within a token.
//!
//! A model has hardly seen ` ret` followed by `u`, and would not write `rn` after them. So the
//! prompt's last word is taken back, and the reply must begin by spelling it again.

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;

const MAX_TOKENS_TAKEN_BACK: usize = 6;

#[derive(Default)]
pub(super) struct Healing {
    /// For each number of bytes spelled so far, the tokens that may come next.
    allowed: Vec<Vec<LlamaToken>>,
}

impl Healing {
    /// Takes the last token off `prompt`, and the others of its word.
    pub(super) fn take_from(prompt: &mut Vec<LlamaToken>, model: &LlamaModel) -> Self {
        let vocabulary = model.vocab();
        let is_word = |byte: &u8| byte.is_ascii_alphanumeric();
        let mut text = Vec::new();
        for _ in 0..MAX_TOKENS_TAKEN_BACK {
            // A marker has no plain text, and stays.
            let piece = prompt
                .last()
                .map(|&last| vocabulary.token_to_piece(last, false, None))
                .unwrap_or_default();
            let same_word = piece.last().is_some_and(is_word) && text.first().is_some_and(is_word);
            if prompt.len() == 1 || piece.is_empty() || !(text.is_empty() || same_word) {
                break;
            }
            prompt.pop();
            text.splice(..0, piece);
        }

        let mut allowed = vec![Vec::new(); text.len()];
        let mut longest_parts = vec![None; text.len()];
        let mut piece = Vec::with_capacity(256);
        for token in vocabulary.tokens() {
            piece.clear();
            vocabulary.token_to_piece_into(token, &mut piece, false, None);
            for (at, longest) in longest_parts.iter_mut().enumerate() {
                if piece.starts_with(&text[at..]) {
                    allowed[at].push(token);
                } else if !piece.is_empty() && text[at..].starts_with(&piece) {
                    *longest = Some((piece.len(), token)).max(*longest);
                }
            }
        }
        // Shorter parts would be likely for the wrong reason: each also begins many other words.
        for (tokens, longest) in
            allowed.iter_mut().zip(longest_parts).filter(|_| text.iter().any(is_word))
        {
            tokens.extend(longest.map(|(_, token)| token));
        }
        Self { allowed }
    }

    /// How many bytes were taken back.
    pub(super) fn bytes(&self) -> usize {
        self.allowed.len()
    }

    /// The tokens that may follow once `spelled` bytes are written; `None` when all are.
    pub(super) fn continuations(&self, spelled: usize) -> Option<&[LlamaToken]> {
        self.allowed.get(spelled).map(Vec::as_slice)
    }
}
