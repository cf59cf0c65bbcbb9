//! A decoder that keeps what it decoded last, so that reads need only be roughly in order.

use std::collections::VecDeque;

use crate::codec::Decoder;
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::interrupt;

/// Blocks start at multiples of this, so what comes before a fault is the same for every reader.
const BLOCK_SIZE: usize = 256 << 10;
const BLOCKS_KEPT: usize = 4;
/// The most that a cursor holds besides its decoder.
pub const HELD_BYTES: usize = BLOCKS_KEPT * BLOCK_SIZE;

/// What a zip archive says of a member.
pub struct Promise {
    pub size: u64,
    pub checksum: u32,
}

pub struct Cursor {
    decoder: Box<dyn Decoder>,
    /// They hold the bytes `start..end`, and all but the last are full.
    blocks: VecDeque<Vec<u8>>,
    start: u64,
    end: u64,
    /// What comes at `end`, once that is known: the end of the stream, or a fault.
    outcome: Option<Result<()>>,
    promise: Option<(Promise, crc32fast::Hasher)>,
}

impl Cursor {
    pub fn new(decoder: Box<dyn Decoder>, promise: Option<Promise>) -> Self {
        let promise = promise.map(|promise| (promise, crc32fast::Hasher::new()));
        Self { decoder, blocks: VecDeque::new(), start: 0, end: 0, outcome: None, promise }
    }

    /// The first byte that can still be read.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// How much has been decoded.
    pub fn end(&self) -> u64 {
        self.end
    }

    /// Whether it has met a fault that a new one might not, such as an interrupt.
    pub fn is_spoilt(&self) -> bool {
        matches!(&self.outcome, Some(Err(error)) if !matches!(error.kind(), ErrorKind::Corrupt))
    }

    /// Some bytes from `offset`, which is not before `start`; none at the end.
    pub fn bytes_at(&mut self, offset: u64) -> Result<&[u8]> {
        while self.end <= offset {
            if let Some(outcome) = &self.outcome {
                return outcome.clone().map(|()| &[][..]);
            }
            interrupt::check()?;
            self.decode_block();
        }
        let index = (offset - self.start) as usize;
        Ok(&self.blocks[index / BLOCK_SIZE][index % BLOCK_SIZE..])
    }

    fn decode_block(&mut self) {
        let mut block = Vec::new();
        if self.blocks.len() == BLOCKS_KEPT {
            block = self.blocks.pop_front().unwrap_or_default();
            self.start += BLOCK_SIZE as u64;
        }
        let left = self.promise.as_ref().map_or(u64::MAX, |(promise, _)| promise.size - self.end);
        block.resize(left.min(BLOCK_SIZE as u64) as usize, 0);
        let mut filled = 0;
        while filled < block.len() && self.outcome.is_none() {
            match self.decoder.read(&mut block[filled..]) {
                Ok(0) => self.outcome = Some(Ok(())),
                Ok(count) => filled += count,
                Err(error) => self.outcome = Some(Err(error)),
            }
        }
        block.truncate(filled);
        if let Some((promise, hasher)) = &mut self.promise {
            hasher.update(&block);
            if filled as u64 == left {
                // No reader asks for the byte after the last, so the verdict must come before it.
                let matches = hasher.clone().finalize() == promise.checksum;
                let verdict = self.decoder.read(&mut [0]).and_then(|more| match (more, matches) {
                    (0, true) => Ok(()),
                    (0, false) => Err(Error::corrupt("its checksum is wrong")),
                    _ => Err(Error::corrupt("it is longer than the archive says")),
                });
                block.truncate(if verdict.is_ok() { filled } else { 0 });
                self.outcome = Some(verdict);
            }
        }
        self.end += block.len() as u64;
        self.blocks.push_back(block);
    }
}
