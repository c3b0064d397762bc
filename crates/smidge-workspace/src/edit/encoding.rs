//! Between bytes and text, such that encoding what was decoded gives the same bytes.

use std::borrow::Cow;

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use super::Refusal;

pub(super) struct Encoding<'a> {
    bom: &'a [u8],
    kind: &'static encoding_rs::Encoding,
}

impl<'a> Encoding<'a> {
    /// What is not valid Unicode is read as Windows-1252, the superset of Latin-1 that gives every
    /// byte a character of its own.
    pub(super) fn decode(bytes: &'a [u8]) -> (Self, Cow<'a, str>) {
        let (kind, bom_length) = encoding_rs::Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
        let (bom, body) = bytes.split_at(bom_length);
        match kind.decode_without_bom_handling_and_without_replacement(body) {
            Some(text) => (Self { bom, kind }, text),
            None => {
                (Self { bom, kind: WINDOWS_1252 }, WINDOWS_1252.decode_without_bom_handling(body).0)
            }
        }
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
        let (body, _, is_lossy) = self.kind.encode(text);
        let is_foreign = |c: &char| self.kind.encode(c.encode_utf8(&mut [0; 4])).2;
        match is_lossy.then(|| text.chars().find(is_foreign)).flatten() {
            Some(character) => Err(Refusal::Unencodable { character }),
            None => Ok([self.bom, &body].concat()),
        }
    }
}
