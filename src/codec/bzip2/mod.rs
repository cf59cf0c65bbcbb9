//! bzip2, block by block: from any place in a file, and on many threads.
//!
//! The reader follows the chain in which each block ends where the next marker starts. Markers
//! found by scanning only choose where to begin and what to decode ahead.

mod block;
mod column;
pub(super) mod markers;
mod walk;

use std::io::{self, Read, Write};
use std::sync::Arc;

use bzip2::Compression;
use bzip2::write::BzEncoder;
use mibz2::ErrorKind as Fault;
use mibz2::block::{BLOCK_MAGIC, END_MAGIC};

use self::block::Block;
use self::markers::{MARKER_BITS, Scanner, bits_at, markers_in};
use super::anchors::Anchors;
use super::guesses::Guesses;
use super::stored::{Buffered, Stored, truncated};
use super::unpack::{HEAD_SIZE, agrees, damaged, no_stream, too_large};
use super::{Anchor, Codec, Decoder, Source, Start};
use crate::error::{Error, Result};
use crate::parallel::{Workers, interrupt};
use crate::storage::ReadAt;

pub const MAGIC: &[u8] = b"BZh";
/// 900,000 symbols of 20 bits and their tables take less than this.
const LONGEST_BLOCK: usize = 4 << 20;
/// Nearly every block is stored in less than this.
const USUAL_BLOCK: usize = 1 << 20;
/// What a block that is decoded ahead holds, stored and decoded.
const BLOCK_WEIGHT: usize = 2 << 20;

pub struct Bzip2 {
    /// Consumed up to the byte that holds `bit`.
    stored: Buffered,
    stored_end: u64,
    /// Where the next item starts.
    bit: u64,
    expected: Expected,
    /// `None` in a stream whose start was not read.
    stream: Option<Stream>,
    contents: Box<dyn Read + Send>,
    /// The number of the next byte to hand over.
    decoded: u64,
    owned_end: Option<u64>,
    anchors: Anchors,
    scanner: Scanner,
    guesses: Guesses<Result<Block, Fault>>,
}

enum Expected {
    HeaderOrEnd,
    Marker,
    /// A marker that scanning found, which may be there by chance.
    FirstBlock(Arc<dyn ReadAt>),
}

struct Stream {
    longest_block: usize,
    checksum: u32,
}

impl Bzip2 {
    pub fn new(source: Source, start: Start, stored_end: u64, workers: &Workers) -> Result<Self> {
        let (bit, decoded, expected) = match (start, &source) {
            (Start::Beginning | Start::FirstBlockFrom(0), _) => (0, 0, Expected::HeaderOrEnd),
            (Start::Anchor { anchor, .. }, _) => {
                (anchor.stored_bit, anchor.decoded, Expected::Marker)
            }
            (Start::FirstBlockFrom(byte), Source::File(file)) => {
                (8 * byte.min(file.size()), byte, Expected::FirstBlock(file.clone()))
            }
            _ => return Err(Error::invalid("a pipe can only be read from its start")),
        };
        let mut reader = Self {
            stored: Buffered::new(source, bit / 8)?,
            stored_end,
            bit,
            expected,
            stream: None,
            contents: Box::new(io::empty()),
            decoded,
            owned_end: None,
            anchors: Anchors::default(),
            scanner: Scanner::default(),
            guesses: Guesses::new(workers),
        };
        if let Expected::FirstBlock(_) = reader.expected {
            reader.go_to_first_marker()?;
        }
        Ok(reader)
    }

    fn go_to_first_marker(&mut self) -> Result<()> {
        while self.scanner.found.is_empty() && !self.scanner.at_end {
            self.scanner.scan_more(&mut self.stored)?;
            self.go_to(*self.scanner.found.front().unwrap_or(&(8 * self.scanner.scanned)))?;
        }
        if self.scanner.found.is_empty() {
            self.expected = Expected::HeaderOrEnd;
        } else if self.bit / 8 >= self.stored_end {
            self.owned_end = Some(self.decoded);
        }
        Ok(())
    }

    fn go_to(&mut self, bit: u64) -> Result<()> {
        let count = (bit / 8 - self.bit / 8) as usize;
        self.stored.need(count)?;
        self.stored.consume(count);
        self.bit = bit;
        Ok(())
    }

    /// The `count` bits that start `offset` bits into the next item.
    fn field(&mut self, offset: u64, count: u64) -> Result<u64> {
        let bit = self.bit % 8 + offset;
        let bytes = self.stored.peek((bit + count).div_ceil(8) as usize)?;
        bits_at(bytes, bit, count).ok_or_else(truncated)
    }

    /// Reads one header, block or trailer; false at the end. After an error it can be tried again.
    fn read_item(&mut self) -> Result<bool> {
        match &self.expected {
            Expected::HeaderOrEnd => return self.read_header(),
            Expected::FirstBlock(file) => {
                let file = file.clone();
                match self.decode_block()? {
                    Ok(block) => self.accept(block)?,
                    Err(fault) => match end_of_block_around(&*file, self.bit)? {
                        Some(end) => self.go_to(end)?,
                        None => return Err(self.bad_block(fault)),
                    },
                }
                self.expected = Expected::Marker;
            }
            Expected::Marker => match self.field(0, MARKER_BITS)? {
                BLOCK_MAGIC => {
                    let block = self.decode_block()?.map_err(|fault| self.bad_block(fault))?;
                    self.accept(block)?;
                }
                END_MAGIC => self.read_trailer()?,
                _ => return Err(self.bad_block(Fault::BadBlockMagic)),
            },
        }
        Ok(true)
    }

    fn read_header(&mut self) -> Result<bool> {
        if self.bit > 0 {
            let skipped = self.stored.skip_padding();
            self.bit = 8 * self.stored.position();
            skipped?;
        }
        let head = self.stored.peek(HEAD_SIZE)?;
        let level = match head.strip_prefix(MAGIC) {
            _ if head.is_empty() => return Ok(false),
            Some(&[digit @ b'1'..=b'9', ..]) => usize::from(digit - b'0'),
            _ if head.len() <= MAGIC.len() && agrees(head, MAGIC) => return Err(truncated()),
            _ => return Err(no_stream(Codec::Bzip2, self.bit / 8, head)),
        };
        self.go_to(self.bit + 32)?;
        self.stream = Some(Stream { longest_block: 100_000 * level, checksum: 0 });
        self.expected = Expected::Marker;
        Ok(true)
    }

    fn read_trailer(&mut self) -> Result<()> {
        let stated = self.field(MARKER_BITS, 32)? as u32;
        if self.stream.as_ref().is_some_and(|stream| stream.checksum != stated) {
            return Err(damaged(Codec::Bzip2, "a stream has a wrong checksum"));
        }
        self.go_to((self.bit + MARKER_BITS + 32).next_multiple_of(8))?;
        self.expected = Expected::HeaderOrEnd;
        Ok(())
    }

    fn accept(&mut self, block: Block) -> Result<()> {
        if self.stream.as_ref().is_some_and(|stream| block.packed_size > stream.longest_block) {
            return Err(self.bad_block(Fault::BlockTooLong));
        }
        if self.bit / 8 >= self.stored_end {
            self.owned_end.get_or_insert(self.decoded);
        }
        self.anchors.note(Anchor { stored_bit: self.bit, decoded: self.decoded });
        self.go_to(self.bit + block.stored_bits)?;
        if let Some(stream) = &mut self.stream {
            stream.checksum = stream.checksum.rotate_left(1) ^ block.checksum;
        }
        self.contents = block.contents;
        Ok(())
    }

    fn decode_block(&mut self) -> Result<Result<Block, Fault>> {
        self.work_ahead()?;
        if let Some(Ok(block)) = self.guesses.take(self.bit)? {
            return Ok(Ok(block));
        }
        match block::decode(self.stored.peek(USUAL_BLOCK)?, self.bit % 8) {
            Err(Fault::Truncated) => {}
            outcome => return Ok(outcome),
        }
        let bytes = self.stored.peek(LONGEST_BLOCK)?;
        Ok(block::decode(bytes, self.bit % 8).map_err(|fault| match fault {
            Fault::Truncated if bytes.len() >= LONGEST_BLOCK => Fault::BlockTooLong,
            fault => fault,
        }))
    }

    /// Queues the bytes from each marker to the next.
    fn work_ahead(&mut self) -> Result<()> {
        let Self { scanner, stored, guesses, bit, .. } = self;
        while guesses.has_room(BLOCK_WEIGHT) {
            while scanner.found.pop_front_if(|found| found < bit).is_some() {}
            let start = scanner.found.front().copied();
            let first_byte = start.unwrap_or(*bit) / 8;
            let end = match (start, scanner.found.get(1)) {
                _ if first_byte >= self.stored_end => break,
                (_, Some(next)) => next.div_ceil(8),
                (Some(_), None) if scanner.at_end && !guesses.is_empty() => scanner.scanned,
                _ if scanner.at_end || scanner.scanned > first_byte + LONGEST_BLOCK as u64 => break,
                _ => {
                    scanner.scan_more(stored)?;
                    continue;
                }
            };
            let Some(start) = scanner.found.pop_front() else { break };
            let range = (first_byte - *bit / 8) as usize..(end - *bit / 8) as usize;
            let bytes = stored.peek(0)?[range].to_vec();
            guesses.push(start, move || block::decode(&bytes, start % 8))?;
        }
        Ok(())
    }

    fn bad_block(&self, fault: Fault) -> Error {
        let cause = match fault {
            Fault::Truncated => return truncated(),
            Fault::BadBlockMagic => "its marker is wrong".into(),
            Fault::BlockCrc { .. } | Fault::Randomised => "its checksum is wrong".into(),
            other => other.to_string(),
        };
        damaged(Codec::Bzip2, format!("the block at byte {}: {cause}", self.bit / 8))
    }
}

/// Where the valid block that holds `bit` ends. If there is one, a marker at `bit` is mere chance;
/// if not, it belongs to a damaged block.
fn end_of_block_around(file: &dyn ReadAt, bit: u64) -> Result<Option<u64>> {
    let start = (bit / 8).saturating_sub(LONGEST_BLOCK as u64);
    let end = file.size().min(bit / 8 + LONGEST_BLOCK as u64);
    let bytes = file.read_range(start..end)?;
    for earlier in markers_in(&bytes).into_iter().rev().filter(|at| 8 * start + at < bit) {
        interrupt::check()?;
        let from_there = &bytes[(earlier / 8) as usize..];
        if let Ok(block) = block::decode(from_there, earlier % 8) {
            return Ok(Some(8 * start + earlier + block.stored_bits).filter(|&end| end > bit));
        }
    }
    Ok(None)
}

impl Decoder for Bzip2 {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        loop {
            let count = self.contents.read(buffer)?;
            self.decoded += count as u64;
            if count > 0 || buffer.is_empty() || !self.read_item()? {
                return Ok(count);
            }
        }
    }

    fn stored_position(&self) -> u64 {
        self.bit / 8
    }

    fn owned_end(&self) -> Option<u64> {
        self.owned_end
    }

    fn anchor_before(&mut self, decoded: u64) -> Option<Anchor> {
        self.anchors.before(decoded)
    }
}

pub fn decompress(stored: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<()> {
    if !agrees(stored, MAGIC) {
        return Err(damaged(Codec::Bzip2, "a stream has no valid header"));
    }
    let source = Source::File(Arc::new(stored.to_vec()));
    let mut reader = Bzip2::new(source, Start::Beginning, u64::MAX, &Workers::new(Some(1)))?;
    let mut left = limit as u64;
    while reader.read_item()? {
        interrupt::check()?;
        let count = reader.contents.by_ref().take(left.saturating_add(1)).read_to_end(out)?;
        left = left.checked_sub(count as u64).ok_or_else(|| too_large(limit))?;
    }
    Ok(())
}

pub fn compress(data: &[u8], level: u32, out: &mut Vec<u8>) -> io::Result<()> {
    let mut encoder = BzEncoder::new(out, Compression::new(level));
    encoder.write_all(data)?;
    encoder.finish().map(drop)
}
