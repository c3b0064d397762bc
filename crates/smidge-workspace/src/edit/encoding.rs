//! Between bytes and text, such that encoding what was decoded gives the same bytes.

use std::borrow::Cow;
use std::path::Path;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::Refusal;

/// Files with these endings are UTF-8 by their own rules.
const ALWAYS_UTF_8: &str =
    "go ipynb js json jsx kt kts md mjs py rs svelte swift toml ts tsx vue yaml yml";

/// The encoding of a project's files that are not UTF-8 and do not name their own.
#[derive(Debug, Clone, Copy)]
pub struct ProjectEncoding(&'static encoding_rs::Encoding);

impl ProjectEncoding {
    pub fn named(name: &str) -> Option<Self> {
        by_name(name).map(Self)
    }

    /// `None` if the file is not in this encoding. One of plain ASCII is, for what may be added to it.
    pub(super) fn decode<'a>(
        self,
        path: &Path,
        bytes: &'a [u8],
    ) -> Option<(Encoding<'a>, Cow<'a, str>)> {
        let ending = path.extension().unwrap_or_default();
        let is_open = match bytes.is_ascii() {
            true => declared(bytes).is_none() && !ALWAYS_UTF_8.split(' ').any(|it| ending == it),
            false => Encoding::decode(bytes).0.is_guessed,
        };
        let text = read_exactly(self.0, bytes).filter(|_| is_open)?;
        Some((
            Encoding { bom: b"", kind: self.0, is_guessed: false, follows_declaration: false },
            text,
        ))
    }
}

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

        let known =
            |kind, follows_declaration| Self { bom, kind, is_guessed: false, follows_declaration };
        // An editor may have saved it as UTF-8, whatever it declares.
        if let Some(text) = usual.decode_without_bom_handling_and_without_replacement(body) {
            return (known(usual, bom.is_empty() && body.is_ascii()), text);
        }

        if let Some(kind) = declared(body).filter(|_| bom.is_empty())
            && let Some(text) = read_exactly(kind, body)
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
        let reads_as = |bytes: &[u8], text: &str| kind.decode_without_bom_handling(bytes).0 == text;
        let is_foreign = |c: &char| !reads_as(&kind.encode(&c.to_string()).0, &c.to_string());
        let bytes = kind.encode(text).0;
        match (!reads_as(&bytes, text)).then(|| text.chars().find(is_foreign)).flatten() {
            Some(character) => Err(Refusal::Unencodable { character }),
            None => Ok([self.bom, &bytes].concat()),
        }
    }
}

/// Some encodings have two ways to write a character, and only one would come back.
fn read_exactly<'a>(kind: &'static encoding_rs::Encoding, bytes: &'a [u8]) -> Option<Cow<'a, str>> {
    let text = kind.decode_without_bom_handling_and_without_replacement(bytes)?;
    (*kind.encode(&text).0 == *bytes).then_some(text)
}

/// As Python, Ruby, Emacs, XML, HTML and CSS declare it.
fn declared(body: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let declaration = regex::bytes::regex!(
        r#"(?i-u)(?:\A(?:.*\n)?(?:#[ \t]*(?:en)?|#.*fileen|.*-\*-.*)coding[:=]|\A<\?xml.*?encoding=|\A\s*<(?s:.*?)meta[^>]*charset=|\A@charset)[ "']*([\w-]+)"#
    );
    let found = declaration.captures(&body[..body.len().min(1024)])?;
    by_name(&String::from_utf8_lossy(&found[1]))
}

fn by_name(name: &str) -> Option<&'static encoding_rs::Encoding> {
    let name = name.trim().to_lowercase().replace('_', "-");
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
