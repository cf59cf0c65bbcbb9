//! Hadoop's framing. A block is its decoded length, then chunks until that length is reached; a
//! chunk is its stored length, then a raw block. Lengths are big-endian, and nothing is checksummed.

use std::marker::PhantomData;

use super::{BlockCodec, Framing, LONGEST_BLOCK, word_at};
use crate::codec::stored::Stored;
use crate::codec::unpack::damaged;
use crate::error::Result;

/// Hadoop reads a block's length as a signed number.
const LONGEST_WRITTEN: usize = 1 << 30;

#[derive(Default)]
pub struct Block<C> {
    /// The decoded bytes still to come; 0 before the block's length has been read.
    left: usize,
    codec: PhantomData<C>,
}

/// There is no magic number, but text makes a poor chunk length.
pub fn is_plausible(head: &[u8]) -> bool {
    match *head {
        [0, 0, 0, 0, ..] => true,
        [_, _, _, _, a, b, c, d, ..] => u32::from_be_bytes([a, b, c, d]) as usize <= LONGEST_BLOCK,
        _ => head.first().is_some_and(|&first| first < b'\t'),
    }
}

/// Consumes one chunk that holds at most `most` bytes.
pub fn read_chunk<C: BlockCodec>(
    stored: &mut dyn Stored,
    most: usize,
    text: &mut Vec<u8>,
) -> Result<()> {
    let length = u32::from_be_bytes(word_at(stored, 0)?) as usize;
    if length > LONGEST_BLOCK {
        return Err(damaged(C::CODEC, format!("a chunk claims {length} bytes, over 64 MiB")));
    }
    C::decode(&stored.need(4 + length)?[4..], most.min(LONGEST_BLOCK), text)?;
    stored.consume(4 + length);
    Ok(())
}

impl<C: BlockCodec> Framing for Block<C> {
    fn next(&mut self, stored: &mut dyn Stored, text: &mut Vec<u8>) -> Result<bool> {
        if self.left == 0 {
            // Hadoop stops at an empty block, losing whatever was appended to it. We read on.
            self.left = u32::from_be_bytes(word_at(stored, 0)?) as usize;
            stored.consume(4);
        } else {
            read_chunk::<C>(stored, self.left, text)?;
            self.left -= text.len();
        }
        Ok(self.left == 0)
    }
}

pub fn compress<C: BlockCodec>(data: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if data.is_empty() {
        out.extend([0; 4]);
    }
    for block in data.chunks(LONGEST_WRITTEN) {
        out.extend((block.len() as u32).to_be_bytes());
        for chunk in block.chunks(C::HADOOP_CHUNK) {
            out.extend([0; 4]);
            let start = out.len();
            C::encode(chunk, out)?;
            let length = (out.len() - start) as u32;
            out[start - 4..start].copy_from_slice(&length.to_be_bytes());
        }
    }
    Ok(())
}
