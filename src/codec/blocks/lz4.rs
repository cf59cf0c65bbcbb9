//! Raw LZ4 and the frames of the `lz4` tool: standard, legacy and skippable.

use std::hash::Hasher;
use std::io;

use lz4_flex::block::{self, DecompressError};
use twox_hash::XxHash32;

use super::{BlockCodec, Framing, word_at};
use crate::codec::Codec;
use crate::codec::stored::Stored;
use crate::codec::unpack::damaged;
use crate::codec::zstd::is_skippable_frame;
use crate::error::{Error, Result};

pub const MAGIC: &[u8] = b"\x04\x22\x4d\x18";
const LEGACY_MAGIC: &[u8] = b"\x02\x21\x4c\x18";
const LEGACY_BLOCK_SIZE: usize = 8 << 20;
const WINDOW_SIZE: usize = 64 << 10;
/// Each further stored byte lengthens a match by at most this.
const GREATEST_RATIO: usize = 255;

const INDEPENDENT_BLOCKS: u8 = 0x20;
const BLOCK_CHECKSUMS: u8 = 0x10;
const CONTENT_SIZE: u8 = 0x08;
const CONTENT_CHECKSUM: u8 = 0x04;
const DICTIONARY: u8 = 0x01;
const UNCOMPRESSED_BLOCK: u32 = 1 << 31;

#[derive(Default)]
pub struct Lz4;

impl BlockCodec for Lz4 {
    const CODEC: Codec = Codec::Lz4;
    const HADOOP_CHUNK: usize = 261_100;
    type Frame = Frame;

    fn is_frame(head: &[u8]) -> bool {
        head.starts_with(MAGIC) || head.starts_with(LEGACY_MAGIC) || is_skippable_frame(head)
    }

    fn decode(block: &[u8], most: usize, text: &mut Vec<u8>) -> Result<()> {
        decode_after(&[], block, most, text)
    }

    fn encode(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.resize(start + block::get_maximum_output_size(text.len()), 0);
        let length = block::compress_into(text, &mut out[start..]).map_err(io::Error::other)?;
        out.truncate(start + length);
        Ok(())
    }
}

/// A block does not state its size, so `text` grows only as the block proves to need it.
fn decode_after(history: &[u8], block: &[u8], most: usize, text: &mut Vec<u8>) -> Result<()> {
    let most = most.min(block.len() * GREATEST_RATIO);
    let mut room = most.min((256 << 10).max(4 * block.len()));
    loop {
        text.resize(room, 0);
        let outcome = match history {
            [] => block::decompress_into(block, text),
            _ => block::decompress_into_with_dict(block, text, history),
        };
        match outcome {
            Ok(length) => {
                text.truncate(length);
                return Ok(());
            }
            Err(DecompressError::OutputTooSmall { .. }) if room < most => room = most.min(4 * room),
            Err(DecompressError::OutputTooSmall { .. }) => {
                return Err(failure(format!("a block holds more than its {most} bytes")));
            }
            Err(error) => return Err(failure(error)),
        }
    }
}

#[derive(Default)]
pub enum Frame {
    #[default]
    Unopened,
    Standard(Standard),
    Legacy,
    Skippable {
        left: usize,
    },
}

impl Framing for Frame {
    fn next(&mut self, stored: &mut dyn Stored, text: &mut Vec<u8>) -> Result<bool> {
        match self {
            Self::Unopened => *self = Self::open(stored)?,
            Self::Standard(frame) => return frame.next(stored, text),
            Self::Legacy => return next_legacy_block(stored, text),
            Self::Skippable { left } => {
                let count = (*left).min(WINDOW_SIZE);
                stored.need(count)?;
                stored.consume(count);
                *left -= count;
                return Ok(*left == 0);
            }
        }
        Ok(false)
    }
}

impl Frame {
    fn open(stored: &mut dyn Stored) -> Result<Self> {
        let (frame, header_size) = match &word_at(stored, 0)?[..] {
            MAGIC => return Standard::open(stored).map(Self::Standard),
            LEGACY_MAGIC => (Self::Legacy, 4),
            _ => (Self::Skippable { left: u32::from_le_bytes(word_at(stored, 4)?) as usize }, 8),
        };
        stored.consume(header_size);
        Ok(frame)
    }
}

/// A legacy frame runs to the next frame or the end of the file.
fn next_legacy_block(stored: &mut dyn Stored, text: &mut Vec<u8>) -> Result<bool> {
    if stored.peek(1)?.is_empty() || Lz4::is_frame(&word_at(stored, 0)?) {
        return Ok(true);
    }
    let length = u32::from_le_bytes(word_at(stored, 0)?) as usize;
    if length > block::get_maximum_output_size(LEGACY_BLOCK_SIZE) {
        return Err(failure("a block is longer than its frame allows"));
    }
    Lz4::decode(&stored.need(4 + length)?[4..], LEGACY_BLOCK_SIZE, text)?;
    stored.consume(4 + length);
    Ok(false)
}

pub struct Standard {
    flags: u8,
    block_size: usize,
    stated_size: Option<u64>,
    size: u64,
    checksum: XxHash32,
    history: Vec<u8>,
}

impl Standard {
    fn open(stored: &mut dyn Stored) -> Result<Self> {
        let [_, _, flags, sizes] = word_at(stored, 2)?;
        if flags & 0xc2 != 0x40 || sizes & 0xcf != 0x40 {
            return Err(failure("a frame's header is not valid"));
        }
        if flags & DICTIONARY != 0 {
            return Err(failure("a frame needs a dictionary"));
        }
        let end = if flags & CONTENT_SIZE == 0 { 6 } else { 14 };
        let header = stored.need(end + 1)?;
        if (XxHash32::oneshot(0, &header[4..end]) >> 8) as u8 != header[end] {
            return Err(failure("a frame's header has a wrong checksum"));
        }
        let stated_size = header[6..end].try_into().ok().map(u64::from_le_bytes);
        stored.consume(end + 1);
        let block_size = 1 << (8 + 2 * (sizes >> 4));
        let checksum = XxHash32::with_seed(0);
        Ok(Self { flags, block_size, stated_size, size: 0, checksum, history: Vec::new() })
    }

    fn next(&mut self, stored: &mut dyn Stored, text: &mut Vec<u8>) -> Result<bool> {
        let header = u32::from_le_bytes(word_at(stored, 0)?);
        if header == 0 {
            return self.end(stored).map(|()| true);
        }
        let length = (header & !UNCOMPRESSED_BLOCK) as usize;
        if length > self.block_size {
            return Err(failure("a block is longer than its frame allows"));
        }
        let checksum_size = if self.flags & BLOCK_CHECKSUMS == 0 { 0 } else { 4 };
        let (block, checksum) = stored.need(4 + length + checksum_size)?[4..].split_at(length);
        if checksum_size > 0 && checksum != XxHash32::oneshot(0, block).to_le_bytes() {
            return Err(failure("a block has a wrong checksum"));
        }
        match header & UNCOMPRESSED_BLOCK {
            0 => decode_after(&self.history, block, self.block_size, text)?,
            _ => text.extend_from_slice(block),
        }
        stored.consume(4 + length + checksum_size);
        self.size += text.len() as u64;
        if self.flags & CONTENT_CHECKSUM != 0 {
            self.checksum.write(text);
        }
        if self.flags & INDEPENDENT_BLOCKS == 0 {
            self.history.extend_from_slice(&text[text.len().saturating_sub(WINDOW_SIZE)..]);
            self.history.drain(..self.history.len().saturating_sub(WINDOW_SIZE));
        }
        Ok(false)
    }

    fn end(&self, stored: &mut dyn Stored) -> Result<()> {
        let checked = self.flags & CONTENT_CHECKSUM != 0;
        if checked && word_at(stored, 4)? != self.checksum.finish_32().to_le_bytes() {
            return Err(failure("a frame has a wrong checksum"));
        }
        if self.stated_size.is_some_and(|stated| stated != self.size) {
            return Err(failure("a frame is not as long as it states"));
        }
        stored.consume(if checked { 8 } else { 4 });
        Ok(())
    }
}

fn failure(cause: impl std::fmt::Display) -> Error {
    damaged(Codec::Lz4, cause)
}
