//! gzip members and zlib streams (Hadoop's `.deflate`), through sirocco.

use std::cell::Cell;

use sirocco::deflate::{Encoder, Flush, Level, compress_bound};
use sirocco::{Format, inflate};

use super::stored::{Stored, truncated};
use super::unpack::{Step, Unpack, agrees, damaged};
use super::{Codec, copy_some};
use crate::error::{Error, ErrorKind, Result};

pub const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";
/// How far back a match can reach.
pub const WINDOW_SIZE: usize = 32 << 10;
const GZIP_TRAILER_SIZE: usize = 8;

/// sirocco wants the history just before its output. So each step decodes one window's worth here,
/// copies that to the front of the caller's buffer, and decodes the rest in place behind it.
pub struct Inflater {
    engine: Engine,
    /// `window[..filled]` is the engine's output so far, and `window[..taken]` was handed over.
    window: Vec<u8>,
    filled: usize,
    taken: usize,
}

struct Engine {
    codec: Codec,
    decoder: Box<inflate::Decoder>,
    /// A failed call does not say what it wrote, so it is undone from this copy and made again with
    /// half the input, until every byte before the fault is out.
    backup: Option<Box<inflate::Decoder>>,
    most_input: usize,
    begun: bool,
    ended: bool,
}

impl Inflater {
    pub fn gzip() -> Self {
        Self::new(Codec::Gzip, Format::Gzip)
    }

    pub fn zlib() -> Self {
        Self::new(Codec::Deflate, Format::Zlib)
    }

    fn new(codec: Codec, format: Format) -> Self {
        let decoder = Box::new(inflate::Decoder::new(format));
        let most_input = usize::MAX;
        let engine =
            Engine { codec, decoder, backup: None, most_input, begun: false, ended: false };
        Self { engine, window: Vec::new(), filled: 0, taken: 0 }
    }

    /// Continues a gzip member at a block that starts `spent_bits` into the next stored byte. That
    /// member's checksum cannot be verified.
    pub fn inside_member(
        stored: &mut dyn Stored,
        spent_bits: usize,
        history: &[u8],
    ) -> Result<Self> {
        let history = &history[history.len().saturating_sub(WINDOW_SIZE)..];
        let mut prefix = &lead_in(history, spent_bits, stored.need(1)?[0])[..];
        stored.consume(1);
        let mut inflater = Self::new(Codec::Gzip, Format::Deflate);
        inflater.window.resize(2 * WINDOW_SIZE, 0);
        while !prefix.is_empty() {
            inflater.filled += inflater.engine.inflate(&mut prefix, &mut inflater.window)?;
        }
        inflater.taken = history.len();
        Ok(inflater)
    }

    fn decode_in_window(&mut self, stored: &mut dyn Stored) -> Result<()> {
        self.slide_window();
        let end = self.filled + WINDOW_SIZE;
        self.window.resize(self.window.len().max(end), 0);
        self.filled += self.engine.inflate(stored, &mut self.window[..end])?;
        self.slide_window();
        Ok(())
    }

    fn slide_window(&mut self) {
        let dropped = self.engine.decoder.make_room(&mut self.window);
        (self.filled, self.taken) = (self.filled - dropped, self.taken - dropped);
    }

    /// Takes over the history from `output`, which holds all that the engine knows it wrote.
    fn keep_history(&mut self, output: &mut [u8]) {
        let front = output.len().min(WINDOW_SIZE);
        self.window.resize(self.window.len().max(front), 0);
        self.window[..front].copy_from_slice(&output[..front]);
        let dropped = self.engine.decoder.make_room(output);
        self.window[..front].swap_with_slice(&mut output[..front]);
        (self.filled, self.taken) = (output.len() - dropped, output.len() - dropped);
    }

    fn end_stream(&mut self, stored: &mut dyn Stored) -> Result<()> {
        if self.engine.decoder.format() == Format::Deflate {
            stored.need(GZIP_TRAILER_SIZE)?;
            stored.consume(GZIP_TRAILER_SIZE);
            *self = Self::gzip();
        }
        (self.engine.begun, self.engine.ended) = (false, false);
        (self.filled, self.taken) = (0, 0);
        Ok(())
    }
}

impl Unpack for Inflater {
    fn recognises(&self, head: &[u8]) -> bool {
        match (self.engine.codec, head) {
            (Codec::Gzip, _) => agrees(head, GZIP_MAGIC),
            (_, &[method, flags, ..]) => {
                method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0
            }
            _ => agrees(head, b"\x78"),
        }
    }

    fn step(&mut self, stored: &mut dyn Stored, out: &mut [u8]) -> Result<Step> {
        if self.taken == self.filled {
            if self.engine.ended {
                self.end_stream(stored)?;
                return Ok(Step { written: 0, ended: true });
            }
            if self.filled > 0 {
                self.decode_in_window(stored)?;
            }
        }
        let mut written = copy_some(&self.window[self.taken..self.filled], out);
        self.taken += written;
        let holds_history = written == self.filled && written < out.len();
        // Reading more could fail or wait, which must not hold up what was just written.
        if holds_history && !self.engine.ended && (written == 0 || !stored.peek(0)?.is_empty()) {
            match self.engine.inflate(stored, out) {
                Ok(more) => written += more,
                Err(error) if written == 0 => return Err(error),
                Err(_) => {}
            }
            if !self.engine.ended {
                self.keep_history(&mut out[..written]);
            }
        }
        Ok(Step { written, ended: false })
    }
}

impl Engine {
    /// Adds to the earlier output, which `buffer` starts with. After an error nothing has changed.
    fn inflate(&mut self, stored: &mut dyn Stored, buffer: &mut [u8]) -> Result<usize> {
        let input = stored.peek(1)?;
        if self.begun {
            match &mut self.backup {
                Some(backup) => backup.clone_from(&self.decoder),
                None => self.backup = Some(self.decoder.clone()),
            }
        }
        loop {
            let input = &input[..input.len().min(self.most_input)];
            let error = match self.decoder.decompress(input, buffer, false) {
                Ok(progress) => {
                    let written = progress.output.len();
                    if input.is_empty() && written == 0 && !progress.done {
                        return Err(truncated());
                    }
                    (self.begun, self.ended) = (true, progress.done);
                    stored.consume(progress.consumed);
                    return Ok(written);
                }
                Err(error) => error,
            };
            match &self.backup {
                Some(backup) if self.begun => self.decoder.clone_from(backup),
                _ => self.decoder.reset(),
            }
            if input.len() <= 1 {
                return Err(damaged(self.codec, error));
            }
            self.most_input = input.len() / 2;
        }
    }
}

/// A stream's start that leaves a decoder with `history`, and about to read what is left of
/// `first_byte`. Stored blocks align themselves to bytes, so the file's bits must not be shifted.
fn lead_in(history: &[u8], spent_bits: usize, first_byte: u8) -> Vec<u8> {
    /// A dynamic block that holds nothing, as (value, width) fields. It has 91 bits, an odd number,
    /// so some run of them ends at any place in a byte.
    const EMPTY_BLOCK: [(u64, usize); 7] = [
        (0b100, 3),             // not final; dynamic
        (14 << 10, 14),         // 257 literals, 1 distance, 18 code-length codes
        (1 << 6 | 1 << 51, 54), // one bit each for "a run of zeros" and "length 1"
        (0, 1),                 // literal 0 has length 1
        (0xd5ff, 16),           // 138 and 117 literals are unused
        (0, 2),                 // the block's end and the distance have length 1
        (1, 1),                 // the block's end
    ];
    let length = history.len() as u16;
    let mut bytes = [&[0][..], &length.to_le_bytes(), &(!length).to_le_bytes(), history].concat();
    let mut bits = Vec::new();
    while bits.len() % 8 != spent_bits {
        for (value, width) in EMPTY_BLOCK {
            bits.extend((0..width).map(|bit| (value >> bit & 1) as u8));
        }
    }
    bits.extend((spent_bits..8).map(|bit| first_byte >> bit & 1));
    bytes.extend(bits.chunks(8).map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | bit)));
    bytes
}

pub fn compress(format: Format, data: &[u8], level: u8, out: &mut Vec<u8>) -> Result<()> {
    thread_local! {
        static SPARE: Cell<Option<Box<Encoder>>> = const { Cell::new(None) };
    }
    let level = Level::new(level);
    let mut encoder = SPARE
        .take()
        .filter(|spare| (spare.format(), spare.level()) == (format, level))
        .unwrap_or_else(|| Box::new(Encoder::new(format, level)));
    let start = out.len();
    out.resize(start + compress_bound(format, data.len()), 0);
    let progress = encoder.compress(data, &mut out[start..], Flush::Finish);
    if !progress.done {
        return Err(Error::new(ErrorKind::Internal, "compressed data outgrew its bound"));
    }
    let end = start + progress.output.len();
    out.truncate(end);
    SPARE.set(Some(encoder));
    Ok(())
}
