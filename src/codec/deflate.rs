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
    /// The decoder before its latest call, which a failure leaves useless.
    backup: Option<Box<inflate::Decoder>>,
    /// How much of the buffer the earlier output fills.
    position: usize,
    /// Met after the output so far.
    fault: Option<Error>,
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
        let (backup, fault) = (None, None);
        let engine =
            Engine { codec, decoder, backup, position: 0, fault, begun: false, ended: false };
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
        let dropped = self.engine.make_room(&mut self.window);
        (self.filled, self.taken) = (self.filled - dropped, self.taken - dropped);
    }

    /// Takes over the history from `output`, which holds all that the engine knows it wrote.
    fn keep_history(&mut self, output: &mut [u8]) {
        let front = output.len().min(WINDOW_SIZE);
        self.window.resize(self.window.len().max(front), 0);
        self.window[..front].copy_from_slice(&output[..front]);
        let dropped = self.engine.make_room(output);
        self.window[..front].swap_with_slice(&mut output[..front]);
        (self.filled, self.taken) = (output.len() - dropped, output.len() - dropped);
    }

    fn end_stream(&mut self, stored: &mut dyn Stored) -> Result<()> {
        if self.engine.decoder.format() == Format::Deflate {
            stored.need(GZIP_TRAILER_SIZE)?;
            stored.consume(GZIP_TRAILER_SIZE);
            *self = Self::gzip();
        }
        (self.engine.begun, self.engine.ended, self.engine.position) = (false, false, 0);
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
            if !self.engine.ended && self.engine.fault.is_none() {
                self.keep_history(&mut out[..written]);
            }
        }
        Ok(Step { written, ended: false })
    }
}

impl Engine {
    /// Adds to the earlier output, which `buffer` starts with. An error comes with no output.
    fn inflate(&mut self, stored: &mut dyn Stored, buffer: &mut [u8]) -> Result<usize> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let input = stored.peek(1)?;
        if self.begun {
            match &mut self.backup {
                Some(backup) => backup.clone_from(&self.decoder),
                None => self.backup = Some(self.decoder.clone()),
            }
        }
        let progress = match self.decoder.decompress(input, buffer, false) {
            Ok(progress) => progress,
            Err(error) => {
                let fault = self.fault.insert(damaged(self.codec, error)).clone();
                return Some(self.salvage(input, buffer)).filter(|&count| count > 0).ok_or(fault);
            }
        };
        let written = progress.output.len();
        if input.is_empty() && written == 0 && !progress.done {
            return Err(truncated());
        }
        (self.begun, self.ended, self.position) = (true, progress.done, self.position + written);
        stored.consume(progress.consumed);
        Ok(written)
    }

    /// How many bytes a failed call wrote before its fault, which the decoder does not say.
    #[cold]
    fn salvage<'a>(&mut self, input: &'a [u8], buffer: &mut [u8]) -> usize {
        let before = match self.backup.take() {
            Some(backup) if self.begun => backup,
            _ => Box::new(inflate::Decoder::new(self.decoder.format())),
        };
        // The decoder and its unread input, if it stops for want of room rather than at the fault.
        let attempt = |from: &inflate::Decoder, input: &'a [u8], buffer: &mut [u8]| {
            let mut decoder = Box::new(from.clone());
            match decoder.decompress(input, buffer, false) {
                Ok(progress) => Some((decoder, &input[progress.consumed..])),
                Err(inflate::Error::BufferFull) => Some((decoder, input)),
                Err(_) => None,
            }
        };
        let (mut least, mut enough, mut furthest) = (self.position, buffer.len(), None);
        while least < enough {
            let middle = least.midpoint(enough);
            match attempt(&before, input, &mut buffer[..middle]) {
                Some(stopped) => (least, furthest) = (middle + 1, Some(stopped)),
                None => enough = middle,
            }
        }
        let Some((decoder, rest)) = furthest else { return 0 };
        // One more byte of room reaches the fault, which may come before that byte or after it.
        let [one, other] = [0, 1].map(|filler| {
            buffer[enough - 1] = filler;
            attempt(&decoder, rest, &mut buffer[..enough]);
            buffer[enough - 1]
        });
        enough - self.position - usize::from(one != other)
    }

    /// Moves the history to the front of `buffer`, and says how far.
    fn make_room(&mut self, buffer: &mut [u8]) -> usize {
        let dropped = if self.fault.is_none() { self.decoder.make_room(buffer) } else { 0 };
        self.position -= dropped;
        dropped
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
