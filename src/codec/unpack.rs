//! What the codecs other than bzip2 share: a file is streams, each decoded from its start.

use std::cell::Cell;

use super::Codec;
use super::blocks::{Blockwise, Lz4, Snappy};
use super::deflate::Inflater;
use super::signature::Signature;
use super::stored::Stored;
use super::xz::Xz;
use super::zstd::Zstd;
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::interrupt;

/// How many bytes `Unpack::recognises` gets, unless the input ends sooner.
pub const HEAD_SIZE: usize = 8;
/// The most that is decoded in memory between two interrupt checks.
const LARGEST_STEP: usize = 4 << 20;

/// Decodes streams (gzip members, zstd frames), one after another.
pub trait Unpack: Send {
    /// Whether a stream, perhaps truncated, can start with these bytes.
    fn recognises(&self, head: &[u8]) -> bool;

    /// Does a bounded amount of work on the current stream. `out` is not empty, and all of it may
    /// be overwritten. A step that fails has written nothing that counts.
    fn step(&mut self, stored: &mut dyn Stored, out: &mut [u8]) -> Result<Step>;
}

pub struct Step {
    pub written: usize,
    /// The stream is complete and verified; the next step starts another.
    pub ended: bool,
}

pub fn unpacker(codec: Codec) -> Result<Box<dyn Unpack>> {
    Ok(match codec {
        Codec::Gzip => Box::new(Inflater::gzip()),
        Codec::Deflate => Box::new(Inflater::zlib()),
        Codec::Zstd => Box::new(Zstd::new()?),
        Codec::Xz => Box::new(Xz::default()),
        Codec::Snappy => Box::new(Blockwise::<Snappy>::default()),
        Codec::Lz4 => Box::new(Blockwise::<Lz4>::default()),
        Codec::Bzip2 => return Err(Error::new(ErrorKind::Internal, "bzip2 is read by block")),
    })
}

/// Whether `head` starts with `magic`, or is cut off inside it.
pub fn agrees(head: &[u8], magic: &[u8]) -> bool {
    head.iter().zip(magic).all(|(byte, expected)| byte == expected)
}

pub fn damaged(codec: Codec, cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the {} data is damaged: {cause}", codec.name()))
}

/// The error for bytes that should start a stream and do not.
pub fn no_stream(codec: Codec, position: u64, head: &[u8]) -> Error {
    let name = codec.name();
    Error::corrupt(
        match Signature::of(head).filter(|&found| found != Signature::Compressed(codec)) {
            _ if head.is_empty() && position == 0 => {
                format!("the file is empty, but even an empty {name} stream has a header")
            }
            _ if position > 0 => format!(
                "the bytes from {position} on are not {name} data: the file is damaged or has trailing junk"
            ),
            Some(other) => format!("this is {other}, not {name}; {}", other.remedy()),
            None => {
                format!("this is not {name} data; for an uncompressed file pass compression=None")
            }
        },
    )
}

pub fn too_large(limit: usize) -> Error {
    Error::new(ErrorKind::TooLarge, format!("the data decompresses to more than {limit} bytes"))
}

/// Appends the contents of streams held in memory, which are `expected` to be about so long.
/// `on_end` hears how many bytes were consumed and appended by the end of each.
pub fn unpack_all(
    codec: Codec,
    streams: &[u8],
    expected: usize,
    limit: usize,
    out: &mut Vec<u8>,
    mut on_end: impl FnMut(usize, usize),
) -> Result<()> {
    thread_local! {
        static SPARE: Cell<Option<(Codec, Box<dyn Unpack>)>> = const { Cell::new(None) };
    }
    let mut unpack = match SPARE.take() {
        Some((kind, spare)) if kind == codec => spare,
        _ => unpacker(codec)?,
    };
    let (mut stored, base) = (streams, out.len());
    let (mut length, mut between) = (0, true);
    let mut run = || {
        while !(between && stored.is_empty()) {
            if between && !unpack.recognises(stored) {
                return Err(damaged(codec, "a stream has no valid header"));
            }
            if base + length == out.len() {
                interrupt::check()?;
                let room = length.max(expected).min(LARGEST_STEP).min(limit - length) + 1;
                out.resize(base + length + room, 0);
            }
            let step = unpack.step(&mut stored, &mut out[base + length..])?;
            (length, between) = (length + step.written, step.ended);
            if length > limit {
                return Err(too_large(limit));
            }
            if step.ended {
                while codec.allows_padding() && stored.first() == Some(&0) {
                    stored.consume(1);
                }
                on_end(streams.len() - stored.len(), length);
            }
        }
        Ok(())
    };
    let outcome = run();
    out.truncate(base + length);
    // After a long stream it may hold a long window.
    if outcome.is_ok() && length <= LARGEST_STEP {
        SPARE.set(Some((codec, unpack)));
    }
    outcome
}
