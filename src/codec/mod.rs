//! Stored bytes to decoded bytes and back. Nothing here knows what a record is.

mod anchors;
mod blocks;
mod bzip2;
pub mod checkpoints;
mod deflate;
mod guesses;
mod pieces;
mod plain;
pub mod signature;
mod stored;
mod streams;
#[cfg(test)]
mod tests;
mod unpack;
mod xz;
mod zstd;

use std::ffi::OsStr;
use std::io::Read;
use std::sync::Arc;

pub use plain::Plain;
use serde::{Deserialize, Serialize};
use sirocco::Format;

use crate::error::{Error, Result};
use crate::parallel::Workers;
use crate::storage::ReadAt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codec {
    Gzip,
    Bzip2,
    Deflate,
    Zstd,
    Xz,
    Snappy,
    Lz4,
}

/// Each codec's name, extensions (we write the first) and Hadoop classes (likewise).
const CODECS: [(Codec, &str, &[&str], &[&str]); 7] = [
    (Codec::Gzip, "gzip", &["gz", "gzip", "bgz"], &["GzipCodec"]),
    (Codec::Bzip2, "bzip2", &["bz2"], &["BZip2Codec"]),
    (Codec::Deflate, "deflate", &["deflate"], &["DefaultCodec", "DeflateCodec"]),
    (Codec::Zstd, "zstd", &["zst", "zstd"], &["ZStandardCodec"]),
    (Codec::Xz, "xz", &["xz"], &[]),
    (Codec::Snappy, "snappy", &["snappy"], &["SnappyCodec"]),
    (Codec::Lz4, "lz4", &["lz4"], &["Lz4Codec"]),
];
const HADOOP_PACKAGE: &str = "org.apache.hadoop.io.compress.";

/// Where stored bytes come from.
pub enum Source {
    File(Arc<dyn ReadAt>),
    Pipe(Box<dyn Read + Send>),
}

/// A place where decoding can begin with no history: a bzip2 block, a gzip member, a zstd frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    pub stored_bit: u64,
    pub decoded: u64,
}

/// Where a decoder begins. The variant also fixes how it numbers the decoded bytes.
pub enum Start {
    /// At byte 0.
    Beginning,
    /// bzip2 only: at the first block whose marker starts at or after this stored byte. Like
    /// Hadoop, it gives the first decoded byte that same number.
    FirstBlockFrom(u64),
    /// At an anchor that `anchor_before` or an index gave. `window` is the history that a gzip
    /// checkpoint inside a member needs.
    Anchor { anchor: Anchor, window: Option<Vec<u8>> },
}

/// The decoded bytes of one file, from some point to its end.
pub trait Decoder: Send {
    /// Does a bounded amount of work; 0 means the end. Bytes before a fault come before its error.
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize>;

    /// About how many stored bytes lie before the next decoded one, for progress.
    fn stored_position(&self) -> u64;

    /// bzip2 only: the number of the first decoded byte that is in a block whose marker starts at
    /// or after `stored_end`. Known at the latest once `read` has returned that byte.
    fn owned_end(&self) -> Option<u64> {
        None
    }

    /// The last anchor at or before a decoded byte. Calls never go backwards.
    fn anchor_before(&mut self, _decoded: u64) -> Option<Anchor> {
        None
    }
}

impl Codec {
    pub fn from_name(name: &str) -> Result<Self> {
        let name = name.to_ascii_lowercase();
        let known = CODECS.iter().find(|row| row.1 == name || row.2.contains(&&*name));
        known.map(|row| row.0).ok_or_else(|| {
            let names = CODECS.map(|row| row.1).join(", ");
            Error::invalid(format!("unknown compression {name:?}; the codecs are {names}"))
        })
    }

    /// By the last extension, in any case.
    pub fn from_path(path: &OsStr) -> Option<Self> {
        let extension = std::path::Path::new(path).extension()?;
        let is_it = |known: &&str| extension.eq_ignore_ascii_case(known);
        CODECS.iter().find(|row| row.2.iter().any(is_it)).map(|row| row.0)
    }

    pub fn from_hadoop_class(class: &str) -> Option<Self> {
        let class = class.strip_prefix(HADOOP_PACKAGE)?;
        CODECS.iter().find(|row| row.3.contains(&class)).map(|row| row.0)
    }

    /// If a decoder can find the codec's blocks from any byte: the byte in which the first starts.
    pub fn first_findable_block(self) -> Option<u64> {
        (self == Self::Bzip2).then_some(4)
    }

    pub fn name(self) -> &'static str {
        CODECS[self as usize].1
    }

    pub fn extension(self) -> &'static str {
        CODECS[self as usize].2[0]
    }

    pub fn hadoop_class(self) -> Option<String> {
        CODECS[self as usize].3.first().map(|class| format!("{HADOOP_PACKAGE}{class}"))
    }

    /// `stored_end` is where the caller's share of the file ends: the decoder reads on past it if
    /// asked, but does not work ahead there.
    pub fn decoder(
        self,
        source: Source,
        start: Start,
        stored_end: u64,
        workers: &Workers,
    ) -> Result<Box<dyn Decoder>> {
        Ok(match self {
            Self::Bzip2 => Box::new(bzip2::Bzip2::new(source, start, stored_end, workers)?),
            _ => Box::new(streams::Streams::new(self, source, start, stored_end, workers)?),
        })
    }

    /// About how many bytes the decoder of a file of `stored_size` holds, with the buffer it fills.
    pub fn decoder_weight(self, stored_size: u64) -> usize {
        let most: u64 = match self {
            Self::Gzip | Self::Deflate => 512 << 10,
            Self::Snappy | Self::Lz4 => 1 << 20,
            Self::Bzip2 | Self::Zstd => 3 << 20,
            Self::Xz => 9 << 20,
        };
        // A window takes memory only as it fills.
        most.min(stored_size.saturating_mul(32).max(512 << 10)) as usize
    }

    /// Appends the contents of whole streams held in memory. Fails with `TooLarge` once they pass
    /// `limit` bytes.
    pub fn decompress(self, stored: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Bzip2 => bzip2::decompress(stored, limit, out),
            _ => unpack::unpack_all(self, stored, 4 * stored.len() + 256, limit, out, |_, _| {}),
        }
    }

    /// Appends `data` as one complete stream. Streams can be concatenated, but Hadoop stops reading
    /// Snappy and LZ4 at an empty one.
    pub fn compress(self, data: &[u8], level: Option<i32>, out: &mut Vec<u8>) -> Result<()> {
        let level = self.level(level)?;
        match self {
            Self::Gzip => deflate::compress(Format::Gzip, data, level as u8, out),
            Self::Deflate => deflate::compress(Format::Zlib, data, level as u8, out),
            Self::Bzip2 => Ok(bzip2::compress(data, level as u32, out)?),
            Self::Zstd => zstd::compress(data, level, out),
            Self::Xz => Ok(xz::compress(data, level as u32, out)?),
            Self::Snappy => blocks::compress::<blocks::Snappy>(data, out),
            Self::Lz4 => blocks::compress::<blocks::Lz4>(data, out),
        }
    }

    /// The level asked for, if the codec has it, or else the default of its standard tool.
    pub fn level(self, asked: Option<i32>) -> Result<i32> {
        let name = self.name();
        let (lowest, default, highest) = match self {
            Self::Gzip | Self::Deflate | Self::Xz => (0, 6, 9),
            Self::Bzip2 => (1, 9, 9),
            Self::Zstd => (-7, 3, 22),
            Self::Snappy | Self::Lz4 if asked.is_none() => return Ok(0),
            Self::Snappy | Self::Lz4 => {
                return Err(Error::invalid(format!("{name} has no levels")));
            }
        };
        match asked.unwrap_or(default) {
            level if (lowest..=highest).contains(&level) => Ok(level),
            level => Err(Error::invalid(format!(
                "{name} has no level {level}; its levels are {lowest} to {highest}"
            ))),
        }
    }

    /// Whether zeros may follow a stream, as they do on a tape. It goes by the codec's usual tools,
    /// of which `zstd` and `lz4` refuse them, and `xz` has a rule of its own.
    fn allows_padding(self) -> bool {
        matches!(self, Self::Gzip | Self::Bzip2 | Self::Deflate)
    }

    /// What the codec's standard streams start with, where that is long enough to search for.
    fn magic(self) -> Option<&'static [u8]> {
        match self {
            Self::Gzip => Some(deflate::GZIP_MAGIC),
            Self::Bzip2 => Some(bzip2::MAGIC),
            Self::Zstd => Some(zstd::MAGIC),
            Self::Xz => Some(xz::MAGIC),
            Self::Lz4 => Some(blocks::LZ4_MAGIC),
            Self::Deflate | Self::Snappy => None,
        }
    }
}

/// Copies as much as fits, and says how much that was.
pub(crate) fn copy_some(from: &[u8], to: &mut [u8]) -> usize {
    let count = from.len().min(to.len());
    to[..count].copy_from_slice(&from[..count]);
    count
}
