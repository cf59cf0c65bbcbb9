//! Stored bytes to decoded bytes and back. Nothing here knows what a record is.

mod plain;

use std::ffi::OsStr;
use std::io::Read;
use std::sync::Arc;

pub use plain::Plain;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::parallel::Workers;
use crate::storage::ReadAt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
        _source: Source,
        _start: Start,
        _stored_end: u64,
        _workers: &Workers,
    ) -> Result<Box<dyn Decoder>> {
        todo!()
    }

    /// Appends the contents of whole streams held in memory. Fails with `TooLarge` once they pass
    /// `limit` bytes.
    pub fn decompress(self, _stored: &[u8], _limit: usize, _out: &mut Vec<u8>) -> Result<()> {
        todo!()
    }

    /// Appends `data` as one complete stream. Streams can be concatenated.
    pub fn compress(self, _data: &[u8], _level: Option<i32>, _out: &mut Vec<u8>) -> Result<()> {
        todo!()
    }
}
