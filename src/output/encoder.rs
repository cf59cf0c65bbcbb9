//! How records become the bytes of one file: a format, and a compression.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::names::fault_of;
use super::sequence::{self, BLOCK_BYTES, Markers, RECORD_PREFIX, SequenceEncoder};
use super::text::TextEncoder;
use super::{Refusal, Value};
use crate::codec::Codec;
use crate::error::{Error, Result};

/// Large enough to compress well, small enough to stay in a core's cache.
const PIECE_BYTES: usize = 1 << 20;
/// Bounds a block of records that are nearly all prefix.
const LARGEST_BLOCK_PIECE: usize = 10 << 20;
/// A file ends between pieces, so one of a limited size is made of this many at least.
const FEWEST_PIECES: u64 = 8;

/// Whole encoded records, compressed as one unit.
#[derive(Default)]
pub(super) struct EncodedPiece {
    pub bytes: Vec<u8>,
    pub records: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Compression {
    pub codec: Codec,
    pub level: Option<i32>,
}

impl Compression {
    fn new(name: Option<&str>, level: Option<i32>) -> Result<Option<Self>> {
        let Some(name) = name else { return Ok(None) };
        let compression = Self { codec: Codec::from_name(name)?, level };
        if level.is_some() {
            compression.apply(&[], &mut Vec::new())?; // Only the codec knows its levels.
        }
        Ok(Some(compression))
    }

    pub fn apply(self, data: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.codec.compress(data, self.level, out)
    }
}

#[derive(Clone)]
enum RecordEncoder {
    Text(TextEncoder),
    /// Each value is bytes that the caller has encoded.
    Raw,
    /// Each record is a line that `json` has made.
    Json,
    Sequence(SequenceEncoder),
}

/// Each file has its own copy, which remembers the classes that its first record gave it.
#[derive(Clone)]
pub struct Encoder {
    encoder: RecordEncoder,
    compression: Option<Compression>,
    piece_bytes: usize,
    /// The bytes of each record that do not count towards `piece_bytes`.
    uncounted: usize,
    suffix: Arc<str>,
    max_file_size: Option<u64>,
}

/// What is done to a file's sealed pieces in order, on one thread.
pub(super) enum Framing {
    None,
    Sequence {
        header: Vec<u8>,
        markers: Markers,
    },
    /// Most zlib readers stop in silence after the first stream, so a `.deflate` file is only one.
    ZlibStream {
        level: Option<i32>,
    },
}

impl Encoder {
    pub fn text(
        separator: &[u8],
        validate: bool,
        codec: Option<&str>,
        level: Option<i32>,
    ) -> Result<Self> {
        let encoder = RecordEncoder::Text(TextEncoder { separator: separator.into(), validate });
        Self::stream(encoder, codec, level)
    }

    pub fn raw(codec: Option<&str>, level: Option<i32>) -> Result<Self> {
        Self::stream(RecordEncoder::Raw, codec, level)
    }

    pub fn json(codec: Option<&str>, level: Option<i32>) -> Result<Self> {
        Self::stream(RecordEncoder::Json, codec, level)
    }

    fn stream(encoder: RecordEncoder, codec: Option<&str>, level: Option<i32>) -> Result<Self> {
        let compression = Compression::new(codec, level)?;
        let piece_bytes = match compression.map(|compression| compression.codec) {
            Some(Codec::Bzip2) => 880_000, // One block, with room for the last line.
            Some(Codec::Xz | Codec::Zstd) => 4 * PIECE_BYTES, // These find matches far apart.
            _ => PIECE_BYTES,
        };
        Ok(Self {
            encoder,
            compression,
            piece_bytes,
            uncounted: 0,
            suffix: "".into(),
            max_file_size: None,
        })
    }

    pub fn sequence(
        classes: [Option<&str>; 2],
        metadata: BTreeMap<String, String>,
        compression_type: &str,
        codec: Option<&str>,
        level: Option<i32>,
    ) -> Result<Self> {
        let mut compression = Compression::new(codec, level)?;
        let blocks = match &*compression_type.to_ascii_lowercase() {
            "block" => compression.is_some(),
            "record" => false,
            "none" => {
                compression = None;
                false
            }
            other => {
                let cause =
                    format!("compression_type must be \"block\" or \"record\", not {other:?}");
                return Err(Error::invalid(cause));
            }
        };
        if let Some(Compression { codec, .. }) = compression
            && codec.hadoop_class().is_none()
        {
            let cause =
                format!("a SequenceFile cannot use {}: Hadoop has no such codec", codec.name());
            return Err(Error::invalid(cause));
        }
        let encoder = RecordEncoder::Sequence(SequenceEncoder::new(classes, metadata, blocks)?);
        let (piece_bytes, uncounted) =
            if blocks { (BLOCK_BYTES, RECORD_PREFIX) } else { (PIECE_BYTES, 0) };
        Ok(Self {
            encoder,
            compression,
            piece_bytes,
            uncounted,
            suffix: "".into(),
            max_file_size: None,
        })
    }

    /// The same bytes, in files whose names have `suffix` before the codec's extension.
    pub fn in_files(&self, suffix: &str, max_file_size: Option<u64>) -> Result<Self> {
        let extension = self.extension().map(|extension| format!(".{extension}"));
        let suffix = extension.and_then(|it| suffix.strip_suffix(&it)).unwrap_or(suffix);
        let name = format!("part{suffix}");
        let fault = if suffix.contains('/') {
            Some("holds a /")
        } else if Codec::from_path(name.as_ref()).is_some() && !self.is_raw() {
            Some("tells readers of a codec; pass compression instead")
        } else {
            fault_of(&name)
        };
        if let Some(fault) = fault {
            return Err(Error::invalid(format!("the suffix {suffix:?} {fault}")));
        }
        let most = max_file_size.map_or(u64::MAX, |size| size.div_ceil(FEWEST_PIECES));
        let piece_bytes = most.min(self.piece_bytes as u64) as usize;
        Ok(Self { piece_bytes, suffix: suffix.into(), max_file_size, ..self.clone() })
    }

    /// What follows the numbers in a file's name.
    pub(super) fn ending(&self) -> String {
        self.extension().map_or(self.suffix.to_string(), |it| format!("{}.{it}", self.suffix))
    }

    pub fn max_file_size(&self) -> Option<u64> {
        self.max_file_size
    }

    /// Only the maker of raw bytes knows where a file may end.
    pub(super) fn is_raw(&self) -> bool {
        matches!(self.encoder, RecordEncoder::Raw)
    }

    pub(super) fn is_json(&self) -> bool {
        matches!(self.encoder, RecordEncoder::Json)
    }

    pub fn is_text(&self) -> bool {
        matches!(self.encoder, RecordEncoder::Text(_))
    }

    /// Whether a file is its records one after another, and a codec applies to all of it.
    pub(super) fn is_stream(&self) -> bool {
        !matches!(self.encoder, RecordEncoder::Sequence(_))
    }

    pub(super) fn extension(&self) -> Option<&'static str> {
        self.compression
            .filter(|_| self.is_stream())
            .map(|compression| compression.codec.extension())
    }

    #[inline(always)]
    pub(super) fn encode(
        &mut self,
        key: Value,
        value: Value,
        piece: &mut EncodedPiece,
    ) -> Result<(), Refusal> {
        let start = piece.bytes.len();
        let outcome = match &mut self.encoder {
            RecordEncoder::Text(encoder) => encoder.encode(key, value, &mut piece.bytes),
            RecordEncoder::Raw | RecordEncoder::Json => encode_raw(key, value, &mut piece.bytes),
            RecordEncoder::Sequence(encoder) => encoder.encode(key, value, &mut piece.bytes),
        };
        match outcome {
            Ok(()) => piece.records += 1,
            Err(_) => piece.bytes.truncate(start),
        }
        outcome
    }

    /// Fixes the classes that are still open, for a file that may get no record.
    pub(super) fn infer_classes(&mut self, samples: [Value; 2]) {
        if let RecordEncoder::Sequence(encoder) = &mut self.encoder {
            encoder.infer_classes(samples);
        }
    }

    #[inline]
    pub(super) fn is_full(&self, piece: &EncodedPiece) -> bool {
        let length = piece.bytes.len();
        length >= (self.piece_bytes + piece.records * self.uncounted).min(LARGEST_BLOCK_PIECE)
    }

    pub(super) fn framing(&self) -> Framing {
        match (&self.encoder, self.compression) {
            (RecordEncoder::Sequence(encoder), compression) => {
                let (header, markers) = encoder.header(compression);
                Framing::Sequence { header, markers }
            }
            (_, Some(Compression { codec: Codec::Deflate, level })) => {
                Framing::ZlibStream { level }
            }
            _ => Framing::None,
        }
    }

    /// Whether `seal` has any work to do.
    pub(super) fn seals(&self) -> bool {
        self.compression.is_some_and(|it| !(self.is_stream() && it.codec == Codec::Deflate))
    }

    /// About how many bytes it takes to compress a piece of `size`, the encoder's tables included.
    pub(super) fn sealing_weight(&self, size: usize) -> usize {
        match self.compression.map(|compression| compression.codec) {
            Some(Codec::Xz) => 10 * size,
            Some(Codec::Bzip2) => 6 * size,
            _ => 2 * size,
        }
    }

    /// Compresses a piece, which needs nothing from the others.
    pub(super) fn seal(&self, encoded: Vec<u8>) -> Result<Vec<u8>> {
        match (&self.encoder, self.compression.filter(|_| self.seals())) {
            (_, None) => Ok(encoded),
            (
                RecordEncoder::Text(_) | RecordEncoder::Raw | RecordEncoder::Json,
                Some(compression),
            ) => {
                let mut out = Vec::with_capacity(encoded.len() / 2);
                compression.apply(&encoded, &mut out)?;
                Ok(out)
            }
            (RecordEncoder::Sequence(encoder), Some(compression)) if encoder.blocks => {
                sequence::compress_block(&encoded, compression)
            }
            (RecordEncoder::Sequence(_), Some(compression)) => {
                sequence::compress_values(&encoded, compression)
            }
        }
    }
}

fn encode_raw(key: Value, value: Value, out: &mut Vec<u8>) -> Result<(), Refusal> {
    let (Value::Null, Value::Bytes(bytes)) = (key, value) else {
        let (key, value) = (key.type_name(), value.type_name());
        return Err(Refusal::of_type(format_args!("expected (None, bytes), not ({key}, {value})")));
    };
    out.extend_from_slice(bytes);
    Ok(())
}
