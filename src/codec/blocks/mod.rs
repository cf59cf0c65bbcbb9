//! Snappy and LZ4: raw blocks, inside Hadoop's framing or the codec's own.

mod hadoop;
mod lz4;
mod snappy;

pub use hadoop::compress;
pub use lz4::{Lz4, MAGIC as LZ4_MAGIC};
pub use snappy::Snappy;

use super::signature::Signature;
use super::stored::Stored;
use super::unpack::{Step, Unpack};
use super::{Codec, copy_some};
use crate::error::Result;

/// No block may be longer, stored or decoded. Hadoop's default is 256 KiB.
const LONGEST_BLOCK: usize = 64 << 20;

/// A codec that compresses each block whole.
pub trait BlockCodec: Default + Send {
    const CODEC: Codec;
    /// The most that Hadoop puts in a chunk, and so the most that it is sure to read.
    const HADOOP_CHUNK: usize;
    /// The codec's own framing.
    type Frame: Framing;

    /// Whether `head` starts the codec's own framing.
    fn is_frame(head: &[u8]) -> bool;

    /// Replaces `text` with a raw block's contents, which may be at most `most` bytes.
    fn decode(block: &[u8], most: usize, text: &mut Vec<u8>) -> Result<()>;

    /// Appends `text` as a raw block.
    fn encode(text: &[u8], out: &mut Vec<u8>) -> Result<()>;
}

pub trait Framing: Default + Send {
    /// Consumes one item of a stream and puts any contents in `text`, which comes empty. Tells
    /// whether the stream has ended.
    fn next(&mut self, stored: &mut dyn Stored, text: &mut Vec<u8>) -> Result<bool>;
}

#[derive(Default)]
pub struct Blockwise<C: BlockCodec> {
    stream: Option<Stream<C>>,
    ended: bool,
    text: Vec<u8>,
    taken: usize,
}

enum Stream<C: BlockCodec> {
    Hadoop(hadoop::Block<C>),
    Own(C::Frame),
}

impl<C: BlockCodec> Unpack for Blockwise<C> {
    fn recognises(&self, head: &[u8]) -> bool {
        C::is_frame(head)
            || hadoop::is_plausible(head) && Signature::by_magic_number(head).is_none()
    }

    fn step(&mut self, stored: &mut dyn Stored, out: &mut [u8]) -> Result<Step> {
        if self.taken == self.text.len() {
            let stream = match &mut self.stream {
                Some(stream) => stream,
                None => self.stream.insert(match C::is_frame(stored.need(4)?) {
                    true => Stream::Own(Default::default()),
                    false => Stream::Hadoop(Default::default()),
                }),
            };
            self.text.clear();
            self.taken = 0;
            let ended = match stream {
                Stream::Hadoop(block) => block.next(stored, &mut self.text),
                Stream::Own(frame) => frame.next(stored, &mut self.text),
            };
            self.ended = ended.inspect_err(|_| self.text.clear())?;
        }
        let written = copy_some(&self.text[self.taken..], out);
        self.taken += written;
        let ended = self.ended && self.taken == self.text.len();
        if ended {
            self.stream = None;
        }
        Ok(Step { written, ended })
    }
}

/// The four bytes that start `offset` into the unconsumed ones.
fn word_at(stored: &mut dyn Stored, offset: usize) -> Result<[u8; 4]> {
    let bytes = &stored.need(offset + 4)?[offset..];
    Ok([bytes[0], bytes[1], bytes[2], bytes[3]])
}
