//! Between bytes and text, such that encoding what was decoded gives the same bytes.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::Refusal;

pub(super) struct Encoding<'a> {
    bom: &'a [u8],
    kind: &'static encoding_rs::Encoding,
    pub is_guessed: bool,
    /// Its new text says how it is written.
    follows_declaration: bool,
}

impl<'a> Encoding<'a> {
    /// What is not valid Unicode and declares no encoding is read as Windows-1252, the superset of
    /// Latin-1 that gives every byte a character of its own.
    pub(super) fn decode(bytes: &'a [u8]) -> (Self, Cow<'a, str>) {
        let (usual, bom_length) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (bom, body) = bytes.split_at(bom_length);
        let read = |kind: &'static encoding_rs::Encoding| {
            kind.decode_without_bom_handling_and_without_replacement(body)
        };
        let known =
            |kind, follows_declaration| Self { bom, kind, is_guessed: false, follows_declaration };
        // An editor may have saved it as UTF-8, whatever it declares.
        if let Some(text) = read(usual) {
            return (known(usual, bom.is_empty() && body.is_ascii()), text);
        }
        // Some encodings have two ways to write a character.
        if let Some(kind) = declared(body).filter(|_| bom.is_empty())
            && let Some(text) = read(kind).filter(|text| *kind.encode(text).0 == *body)
        {
            return (known(kind, true), text);
        }
        (
            Self { is_guessed: true, ..known(WINDOWS_1252, false) },
            WINDOWS_1252.decode_without_bom_handling(body).0,
        )
    }

    /// For a text that keeps none of the bytes which contradicted the BOM.
    pub(super) fn following_bom(self) -> Self {
        let declared = encoding_rs::Encoding::for_bom(self.bom);
        Self { kind: declared.map_or(self.kind, |(kind, _)| kind), ..self }
    }

    pub(super) fn encode(&self, text: &str) -> Result<Vec<u8>, Refusal> {
        if self.kind == UTF_16LE || self.kind == UTF_16BE {
            // The library only decodes these.
            let bytes = if self.kind == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            return Ok(self
                .bom
                .iter()
                .copied()
                .chain(text.encode_utf16().flat_map(bytes))
                .collect());
        }
        let kind =
            declared(text.as_bytes()).filter(|_| self.follows_declaration).unwrap_or(self.kind);
        // Shift-JIS writes a yen sign as a backslash.
        let survives =
            |text: &str| kind.decode_without_bom_handling(&kind.encode(text).0).0 == text;
        let is_foreign = |c: &char| !survives(c.encode_utf8(&mut [0; 4]));
        match (!survives(text)).then(|| text.chars().find(is_foreign)).flatten() {
            Some(character) => Err(Refusal::Unencodable { character }),
            None => Ok([self.bom, &kind.encode(text).0].concat()),
        }
    }
}

/// As Python, Ruby, Emacs, XML, HTML and CSS declare it.
fn declared(body: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let declaration = regex::bytes::regex!(
        r#"(?i-u)(?:\A(?:.*\n)?(?:#[ \t]*(?:en)?|#.*fileen|.*-\*-.*)coding[:=]|\A<\?xml.*?encoding=|\A\s*<(?s:.*?)meta[^>]*charset=|\A@charset)[ "']*([\w-]+)"#
    );
    let found = declaration.captures(&body[..body.len().min(1024)])?;
    let name = String::from_utf8_lossy(&found[1]).to_lowercase().replace('_', "-");
    let label = match name.as_str() {
        "cp932" => "shift-jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        "latin-1" => "latin1",
        "ascii" | "us-ascii" => return None,
        other => other,
    };
    encoding_rs::Encoding::for_label(label.as_bytes()).filter(|it| it.is_ascii_compatible())
}
