//! Raw Snappy, its standard framing, and the framing of snappy-java, which Spark's own logs have.

use std::collections::VecDeque;
use std::io::{self, Read};

use snap::raw;
use snap::read::FrameDecoder;

use super::{BlockCodec, Framing, LONGEST_BLOCK, hadoop, word_at};
use crate::codec::Codec;
use crate::codec::stored::Stored;
use crate::codec::unpack::{agrees, damaged};
use crate::error::{Error, Result};

const STANDARD_MAGIC: &[u8] = b"\xff\x06\0\0sNaPpY";
const JAVA_MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The magic and two version numbers.
const JAVA_HEADER_SIZE: usize = 16;
/// Three stored bytes give at most 64.
const GREATEST_RATIO: usize = 22;

#[derive(Default)]
pub struct Snappy;

impl BlockCodec for Snappy {
    const CODEC: Codec = Codec::Snappy;
    const HADOOP_CHUNK: usize = 218_422;
    type Frame = Frame;

    fn is_frame(head: &[u8]) -> bool {
        agrees(head, STANDARD_MAGIC) || agrees(head, JAVA_MAGIC)
    }

    fn decode(block: &[u8], most: usize, text: &mut Vec<u8>) -> Result<()> {
        let length = raw::decompress_len(block).map_err(failure)?;
        if length > most.min(block.len() * GREATEST_RATIO) {
            return Err(failure(format!("a chunk claims to hold {length} bytes, and cannot")));
        }
        text.resize(length, 0);
        raw::Decoder::new().decompress(block, text).map(drop).map_err(failure)
    }

    fn encode(text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.resize(start + raw::max_compress_len(text.len()), 0);
        let length = raw::Encoder::new().compress(text, &mut out[start..]);
        out.truncate(start + length.map_err(io::Error::from)?);
        Ok(())
    }
}

/// Neither framing marks its end: a stream runs to the next header or the end of the file.
#[derive(Default)]
pub enum Frame {
    #[default]
    Unopened,
    /// The library is fed whole chunks, so that it never sees a read fail.
    Standard(Box<FrameDecoder<VecDeque<u8>>>),
    Java,
}

impl Framing for Frame {
    fn next(&mut self, stored: &mut dyn Stored, text: &mut Vec<u8>) -> Result<bool> {
        let at_header = |head: &[u8]| head.len() >= 4 && Snappy::is_frame(&head[..4]);
        let head = stored.peek(4)?;
        match self {
            Self::Unopened if agrees(head, JAVA_MAGIC) => {
                stored.need(JAVA_HEADER_SIZE)?;
                stored.consume(JAVA_HEADER_SIZE);
                *self = Self::Java;
            }
            Self::Unopened => {
                let mut decoder = Box::new(FrameDecoder::new(VecDeque::new()));
                read_standard_chunk(&mut decoder, stored, text)?;
                *self = Self::Standard(decoder);
            }
            _ if head.is_empty() || at_header(head) => return Ok(true),
            Self::Standard(decoder) => read_standard_chunk(decoder, stored, text)?,
            Self::Java => hadoop::read_chunk::<Snappy>(stored, LONGEST_BLOCK, text)?,
        }
        Ok(false)
    }
}

fn read_standard_chunk(
    decoder: &mut FrameDecoder<VecDeque<u8>>,
    stored: &mut dyn Stored,
    text: &mut Vec<u8>,
) -> Result<()> {
    let length = 4 + (u32::from_le_bytes(word_at(stored, 0)?) >> 8) as usize;
    decoder.get_mut().extend(stored.need(length)?);
    decoder.read_to_end(text).map_err(failure)?;
    stored.consume(length);
    Ok(())
}

fn failure(cause: impl ToString) -> Error {
    damaged(Codec::Snappy, cause.to_string().trim_start_matches("snappy: "))
}
