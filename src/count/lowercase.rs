//! Python's `str.lower`, over UTF-8.

use super::stretches;

/// Text is taken in pieces of about this size, so that a stray accent slows few bytes down.
const PIECE: usize = 256;

/// Appends `text` in lower case. Bytes that are not UTF-8 stay, as their surrogates do in Python.
pub fn push_lowercase(text: &[u8], out: &mut Vec<u8>) {
    out.reserve(text.len());
    // Whether a sigma is final depends on its neighbours, but on none beyond white space.
    for piece in stretches(text, PIECE, |byte| byte.is_ascii_whitespace()) {
        if piece.is_ascii() {
            out.extend(piece.iter().map(u8::to_ascii_lowercase));
            continue;
        }
        for chunk in piece.utf8_chunks() {
            out.extend_from_slice(chunk.valid().to_lowercase().as_bytes());
            out.extend_from_slice(chunk.invalid());
        }
    }
}
