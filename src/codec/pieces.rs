//! Decodes runs of short streams ahead, on other threads: BGZF, WARC, zstd frames, our own output.
//!
//! The file is cut wherever the codec's magic number appears. Whatever a job cannot finish, from a
//! false cut, damage or sheer size, is left to the serial decoder, which alone reports errors.

use memchr::memmem;

use super::guesses::Guesses;
use super::stored::{Buffered, Stored};
use super::unpack::unpack_all;
use super::{Anchor, Codec};
use crate::error::Result;
use crate::parallel::Workers;

/// The decoded size that a piece aims for.
const PIECE_SIZE: u64 = 1 << 20;
/// Streams longer than this, stored or decoded, are left to the serial decoder.
const LONGEST_STREAM: u64 = 8 << 20;

pub struct Pieces {
    codec: Codec,
    stored_end: u64,
    guesses: Guesses<DecodedPiece>,
    /// Where the last queued piece ends.
    queued_end: u64,
    /// A search for a cut got this far and failed.
    searched_end: u64,
    /// The stored and decoded sizes of a recent stream, which those to come are taken to be like.
    sample: Option<(u64, u64)>,
    spare: Vec<u8>,
}

/// The contents of one or more whole streams.
pub struct DecodedPiece {
    text: Vec<u8>,
    taken: usize,
    /// Where each stream ends, in stored and decoded bytes from the piece's start.
    ends: Vec<(usize, usize)>,
}

impl Pieces {
    pub fn new(codec: Codec, stored_end: u64, workers: &Workers) -> Self {
        let guesses = Guesses::new(workers);
        let (sample, spare) = (None, Vec::new());
        Self { codec, stored_end, guesses, queued_end: 0, searched_end: 0, sample, spare }
    }

    /// Notes the sizes of a stream. Nothing is guessed before that, so a file of one costs nothing.
    pub fn learn(&mut self, stored: u64, decoded: u64) {
        if decoded > 0 {
            self.sample = (stored.max(decoded) <= LONGEST_STREAM).then_some((stored, decoded));
        }
    }

    /// Consumes and returns the streams that start here, if they were decoded ahead.
    pub fn take(&mut self, stored: &mut Buffered) -> Result<Option<DecodedPiece>> {
        self.work_ahead(stored)?;
        let Some(piece) = self.guesses.take(stored.position())? else { return Ok(None) };
        let Some(&(consumed, decoded)) = piece.ends.last() else { return Ok(None) };
        stored.consume(consumed);
        let streams = piece.ends.len() as u64;
        self.learn(consumed as u64 / streams, decoded as u64 / streams);
        Ok(Some(piece))
    }

    pub fn recycle(&mut self, piece: DecodedPiece) {
        self.spare = piece.text;
    }

    fn work_ahead(&mut self, stored: &mut Buffered) -> Result<()> {
        let (codec, position) = (self.codec, stored.position());
        let (Some(magic), Some((stored_size, decoded_size))) = (codec.magic(), self.sample) else {
            return Ok(());
        };
        if stored.may_wait() || position < self.searched_end || !stored.peek(0)?.starts_with(magic)
        {
            return Ok(());
        }
        let stride = (PIECE_SIZE * stored_size / decoded_size * 3 / 4).clamp(1, PIECE_SIZE);
        let expected = (decoded_size.max(PIECE_SIZE) * 9 / 8) as usize;
        let limit = expected + 3 * PIECE_SIZE as usize;
        while self.guesses.has_room(limit) {
            let start = self.queued_end.max(position);
            if start >= self.stored_end {
                break;
            }
            let from = ((start + stride).min(self.stored_end) - position) as usize;
            let Some(end) = find_cut(stored, magic, from)? else {
                self.searched_end = position + from as u64 + LONGEST_STREAM;
                break;
            };
            let (bytes, start_index) = (stored.peek(0)?, (start - position) as usize);
            let all_there_is = end == bytes.len() && start == position;
            if start_index == end || all_there_is {
                self.searched_end = position + end as u64;
                break;
            }
            let streams = bytes[start_index..end].to_vec();
            let text = std::mem::take(&mut self.spare);
            self.guesses
                .push(start, move || DecodedPiece::new(codec, &streams, expected, limit, text))?;
            self.queued_end = position + end as u64;
        }
        Ok(())
    }
}

/// The index among the unconsumed bytes of the first `magic` at or after `from`, or else of the
/// file's end. `None` if that is too far.
fn find_cut(stored: &mut Buffered, magic: &[u8], from: usize) -> Result<Option<usize>> {
    let mut next = from;
    while next - from < LONGEST_STREAM as usize {
        let bytes = stored.peek(next + magic.len())?;
        if bytes.len() < next + magic.len() {
            return Ok(Some(bytes.len()));
        }
        if let Some(index) = memmem::find(&bytes[next..], magic) {
            return Ok(Some(next + index));
        }
        next = bytes.len() + 1 - magic.len();
    }
    Ok(None)
}

impl DecodedPiece {
    fn new(codec: Codec, streams: &[u8], expected: usize, limit: usize, mut text: Vec<u8>) -> Self {
        let mut ends = Vec::new();
        text.clear();
        let on_end = |stored, decoded| ends.push((stored, decoded));
        if unpack_all(codec, streams, expected, limit, &mut text, on_end).is_err() {
            text.truncate(ends.last().map_or(0, |end| end.1));
        }
        Self { text, taken: 0, ends }
    }

    /// Where the streams after the first start, given where that one does.
    pub fn inner_anchors(&self, first: Anchor) -> impl Iterator<Item = Anchor> {
        self.ends[..self.ends.len() - 1].iter().map(move |&(stored, decoded)| Anchor {
            stored_bit: first.stored_bit + 8 * stored as u64,
            decoded: first.decoded + decoded as u64,
        })
    }

    pub fn read(&mut self, out: &mut [u8]) -> usize {
        let count = super::copy_some(&self.text[self.taken..], out);
        self.taken += count;
        count
    }
}
