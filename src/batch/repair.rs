//! Python's usual error handlers for UTF-8, so that dirty text needs no GIL.

use super::ForeignDecoder;
use crate::error::Result;
use crate::record::encoding::Encoding;

#[derive(Clone, Copy)]
pub enum Utf8Repair {
    Replace,
    Ignore,
    Backslash,
    /// Each bad byte becomes one of U+DC80 to U+DCFF.
    Escape,
}

impl Utf8Repair {
    pub fn from_name(errors: &str) -> Option<Self> {
        match errors {
            "replace" => Some(Self::Replace),
            "ignore" => Some(Self::Ignore),
            "backslashreplace" => Some(Self::Backslash),
            "surrogateescape" => Some(Self::Escape),
            _ => None,
        }
    }

    pub(super) fn repair(self, record: &[u8]) -> Vec<u8> {
        let mut text = Vec::with_capacity(record.len() + 8);
        for chunk in record.utf8_chunks() {
            text.extend_from_slice(chunk.valid().as_bytes());
            match (self, chunk.invalid()) {
                (Self::Ignore, _) | (_, []) => {}
                (Self::Replace, _) => text.extend_from_slice("\u{fffd}".as_bytes()),
                // A bad byte is never ASCII, so each becomes `\xNN`.
                (Self::Backslash, bad) => text.extend(bad.escape_ascii()),
                (Self::Escape, bad) => {
                    text.extend(bad.iter().flat_map(|byte| [0xed, 0xb0 | byte >> 6, byte & 0xbf]));
                }
            }
        }
        text
    }
}

impl ForeignDecoder for Utf8Repair {
    fn never_fails(&self) -> bool {
        true
    }

    fn decode(&self, _: &Encoding, records: &[&[u8]]) -> Result<Vec<Result<Vec<u8>, String>>> {
        Ok(records.iter().map(|record| Ok(self.repair(record))).collect())
    }
}

/// Gives back the bytes that `Escape` stands for.
pub fn unescaped(mut text: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let byte;
        (byte, text) = match *text {
            [0xed, high @ (0xb2 | 0xb3), low, ref rest @ ..] => (high << 6 | low & 0x3f, rest),
            [byte, ref rest @ ..] => (byte, rest),
            [] => return bytes,
        };
        bytes.push(byte);
    }
}
