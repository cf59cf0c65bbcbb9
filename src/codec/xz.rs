//! xz streams, through the reference library.

use std::io::{self, Write};

use liblzma::stream::{self, Action, Check, Filters, LzmaOptions, Status, Stream};
use liblzma::write::XzEncoder;

use super::Codec;
use super::stored::{Stored, truncated};
use super::unpack::{Step, Unpack, agrees, damaged};
use crate::error::{Error, ErrorKind, Result};

pub const MAGIC: &[u8] = b"\xfd7zXZ\0";
/// The format allows any number of these after a stream.
const PADDING: &[u8] = &[0; 4];
/// Enough for the largest dictionary that the `xz` tool writes. It is touched only as it fills.
const MEMORY_LIMIT: u64 = 1600 << 20;

#[derive(Default)]
pub struct Xz {
    stream: Option<Stream>,
    fault: Option<Error>,
}

impl Unpack for Xz {
    fn recognises(&self, head: &[u8]) -> bool {
        agrees(head, MAGIC)
    }

    fn step(&mut self, stored: &mut dyn Stored, out: &mut [u8]) -> Result<Step> {
        if let Some(fault) = &self.fault {
            return Err(fault.clone());
        }
        let stream = match &mut self.stream {
            Some(stream) => stream,
            None => {
                self.stream.insert(Stream::new_stream_decoder(MEMORY_LIMIT, 0).map_err(failure)?)
            }
        };
        let (was_in, was_out) = (stream.total_in(), stream.total_out());
        // Once at its end, a stream stays there however often it is asked.
        let status = stream.process(stored.peek(1)?, out, Action::Run);
        let consumed = (stream.total_in() - was_in) as usize;
        let written = (stream.total_out() - was_out) as usize;
        stored.consume(consumed);
        match status {
            Ok(Status::StreamEnd) if written == 0 => {
                while stored.peek(PADDING.len())?.starts_with(PADDING) {
                    stored.consume(PADDING.len());
                }
                self.stream = None;
                return Ok(Step { written, ended: true });
            }
            Ok(_) if consumed + written == 0 => return Err(truncated()),
            Ok(_) => {}
            Err(error) => self.fault = Some(failure(error)),
        }
        Ok(Step { written, ended: false })
    }
}

fn failure(error: stream::Error) -> Error {
    match error {
        stream::Error::Mem => Error::new(ErrorKind::Io(None), "there is not enough memory for xz"),
        stream::Error::MemLimit => damaged(Codec::Xz, "it asks for a dictionary over 1.5 GiB"),
        stream::Error::Data => damaged(Codec::Xz, "invalid compressed data or a wrong checksum"),
        other => damaged(Codec::Xz, other),
    }
}

pub fn compress(data: &[u8], level: u32, out: &mut Vec<u8>) -> io::Result<()> {
    let mut options = LzmaOptions::new_preset(level)?;
    // The encoder takes ten times its dictionary, and one longer than the data gains nothing.
    options.dict_size(data.len().clamp(4 << 10, 8 << 20) as u32);
    let stream = Stream::new_stream_encoder(Filters::new().lzma2(&options), Check::Crc64)?;
    let mut encoder = XzEncoder::new_stream(out, stream);
    encoder.write_all(data)?;
    encoder.finish().map(drop)
}
