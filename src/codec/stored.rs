//! Stored bytes as decoders take them: look first, consume later, so a failed read loses nothing.

use super::{Decoder, Plain, Source};
use crate::error::{Error, Result};
use crate::parallel::{interrupt, portion};

/// Few enough to stay in the cache until they are decoded. Reads end at multiples of this, so that
/// each is verified by whole checksums of an index.
const READ_SIZE: u64 = super::checkpoints::SPAN as u64;

pub trait Stored {
    /// The unconsumed bytes at hand: at least `least`, unless the input ends sooner.
    fn peek(&mut self, least: usize) -> Result<&[u8]>;

    fn consume(&mut self, count: usize);

    /// Exactly the next `count` bytes, still unconsumed.
    fn need(&mut self, count: usize) -> Result<&[u8]> {
        self.peek(count)?.get(..count).ok_or_else(truncated)
    }
}

pub fn truncated() -> Error {
    Error::corrupt("the compressed data is truncated: it ends in the middle of a stream")
}

impl Stored for &[u8] {
    fn peek(&mut self, _least: usize) -> Result<&[u8]> {
        Ok(self)
    }

    fn consume(&mut self, count: usize) {
        *self = &self[count..];
    }
}

pub struct Buffered {
    plain: Plain,
    /// `None` for a pipe that has not ended.
    size: Option<u64>,
    /// The unconsumed bytes are `buffer[start..end]`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
}

impl Buffered {
    pub fn new(source: Source, position: u64) -> Result<Self> {
        let size = match &source {
            Source::File(file) => Some(file.size()),
            Source::Pipe(_) if position == 0 => None,
            Source::Pipe(_) => {
                return Err(Error::invalid("a pipe can only be read from its start"));
            }
        };
        Ok(Self { plain: Plain::new(source, position), size, buffer: Vec::new(), start: 0, end: 0 })
    }

    /// Where the first unconsumed byte is in the file.
    pub fn position(&self) -> u64 {
        self.plain.stored_position() - (self.end - self.start) as u64
    }

    /// Whether asking for more bytes may mean waiting for another program.
    pub fn may_wait(&self) -> bool {
        self.size.is_none()
    }

    /// Consumes any zeros that come next.
    pub fn skip_padding(&mut self) -> Result<()> {
        loop {
            match self.peek(1)?.iter().take_while(|&&byte| byte == 0).count() {
                0 => return Ok(()),
                zeros => self.consume(zeros),
            }
        }
    }

    /// Reads once, and tells whether there was more. The buffer grows only as bytes arrive, so a
    /// false length field costs nothing.
    fn read_more(&mut self) -> Result<bool> {
        let next = self.plain.stored_position();
        let left = self.size.map_or(u64::MAX, |size| size.saturating_sub(next));
        let size = portion(READ_SIZE as usize) as u64;
        let wanted = left.min(size - next % size) as usize;
        if wanted == 0 {
            return Ok(false);
        }
        interrupt::check()?;
        if self.start >= self.end - self.start {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        if self.buffer.len() < self.end + wanted {
            self.buffer.resize(self.end + wanted, 0);
        }
        let count = self.plain.read(&mut self.buffer[self.end..][..wanted])?;
        self.end += count;
        if count == 0 {
            self.size = Some(self.plain.stored_position());
        }
        Ok(count > 0)
    }
}

impl Stored for Buffered {
    fn peek(&mut self, least: usize) -> Result<&[u8]> {
        while self.end - self.start < least && self.read_more()? {}
        Ok(&self.buffer[self.start..self.end])
    }

    fn consume(&mut self, count: usize) {
        debug_assert!(count <= self.end - self.start);
        self.start += count;
    }
}
