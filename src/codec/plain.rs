//! Stored bytes as they are: uncompressed input, and what every decoder reads from.

use std::io::{self, Read};

use super::{Decoder, Source};
use crate::error::Result;

pub struct Plain {
    source: Source,
    position: u64,
}

impl Plain {
    /// `position` must be 0 for a pipe.
    pub fn new(source: Source, position: u64) -> Self {
        Self { source, position }
    }
}

impl Decoder for Plain {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let count = match &mut self.source {
            Source::Pipe(pipe) => pipe.read(buffer)?,
            Source::File(file) => {
                match file.size().saturating_sub(self.position).min(buffer.len() as u64) as usize {
                    0 => 0,
                    count => file.read_some_at(&mut buffer[..count], self.position)?,
                }
            }
        };
        self.position += count as u64;
        Ok(count)
    }

    fn stored_position(&self) -> u64 {
        self.position
    }
}

impl Read for Plain {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(Decoder::read(self, buffer)?)
    }
}
