//! Pairs as a SequenceFile.
//!
//! Records are first encoded as in an uncompressed file. Compression then rewrites whole pieces
//! on any thread, and sync markers, which depend on position, go in as the pieces are stored.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::sync::Arc;

use super::encoder::Compression;
use super::writable::{infer, serialise, write_text};
use super::{Refusal, Value};
use crate::error::{Error, Result};
use crate::parallel::interrupt;
use crate::record::writable::{Writable, write_vlong};

/// The two lengths in front of a record.
pub(super) const RECORD_PREFIX: usize = 8;
/// Hadoop's `io.seqfile.compress.blocksize`, in bytes of keys and values.
pub(super) const BLOCK_BYTES: usize = 1_000_000;
const SYNC_INTERVAL: usize = 102_400;
/// Lengths are Java ints, and must still fit after compression has made a record longer.
const LONGEST_RECORD: usize = 2_000_000_000;

#[derive(Clone)]
enum Class {
    Standard(Writable),
    /// The user's own, whose instances come serialised.
    Custom(Arc<str>),
}

impl Class {
    fn named(name: &str) -> Result<Self> {
        match Writable::from_short_name(name).or_else(|| Writable::from_class(name)) {
            Some(class) => Ok(Self::Standard(class)),
            None if name.contains('.') => Ok(Self::Custom(name.into())),
            None => Err(Error::invalid(format!(
                "unknown Writable class {name:?}; name a standard one, such as \"IntWritable\", \
                 or your own with its package"
            ))),
        }
    }
}

#[derive(Clone)]
pub(super) struct SequenceEncoder {
    /// Of keys and of values. `None` until the first record shows it.
    classes: [Option<Class>; 2],
    metadata: Arc<BTreeMap<String, String>>,
    pub blocks: bool,
}

impl SequenceEncoder {
    pub fn new(
        classes: [Option<&str>; 2],
        metadata: BTreeMap<String, String>,
        blocks: bool,
    ) -> Result<Self> {
        let [key, value] = classes.map(|name| name.map(Class::named).transpose());
        Ok(Self { classes: [key?, value?], metadata: Arc::new(metadata), blocks })
    }

    #[inline]
    pub fn encode(&mut self, key: Value, value: Value, out: &mut Vec<u8>) -> Result<(), Refusal> {
        let prefix = out.len();
        out.extend([0; RECORD_PREFIX]);
        let start = out.len();
        write_field(&self.classes[0], key, out)?;
        let key_length = out.len() - start;
        write_field(&self.classes[1], value, out)?;
        let length = out.len() - start;
        if length > LONGEST_RECORD {
            return Err(Refusal::of_value("a SequenceFile record cannot be longer than 2 GB"));
        }
        out[prefix..start].copy_from_slice(&record_prefix(length, key_length));
        self.infer_classes([key, value]);
        Ok(())
    }

    #[inline]
    pub fn infer_classes(&mut self, samples: [Value; 2]) {
        for (class, sample) in self.classes.iter_mut().zip(samples) {
            class.get_or_insert_with(|| Class::Standard(infer(sample)));
        }
    }

    /// The file's header, and what places the markers after it.
    pub fn header(&self, compression: Option<Compression>) -> (Vec<u8>, Markers) {
        let mut header = b"SEQ\x06".to_vec();
        for class in &self.classes {
            let name = match class {
                Some(Class::Standard(class)) => class.class(),
                Some(Class::Custom(name)) => name.to_string(),
                None => Writable::Null.class(),
            };
            write_text(name.as_bytes(), &mut header);
        }
        header.extend([u8::from(compression.is_some()), u8::from(self.blocks)]);
        if let Some(class) = compression.and_then(|compression| compression.codec.hadoop_class()) {
            write_text(class.as_bytes(), &mut header);
        }
        header.extend((self.metadata.len() as u32).to_be_bytes());
        for text in self.metadata.iter().flat_map(|(name, value)| [name, value]) {
            write_text(text.as_bytes(), &mut header);
        }
        // Random, so that no record holds it, and with the process id, since a fork copies seeds.
        let random =
            |half: u8| RandomState::new().hash_one((half, std::process::id())).to_be_bytes();
        let hash = [random(0), random(1)].concat();
        header.extend(&hash);
        let marker = [&[0xff; 4], &hash[..]].concat();
        let markers = Markers { marker, since_last: header.len(), blocks: self.blocks };
        (header, markers)
    }
}

#[inline(always)]
fn write_field(class: &Option<Class>, value: Value, out: &mut Vec<u8>) -> Result<(), Refusal> {
    match (class, value) {
        (None, _) => serialise(infer(value), value, out),
        (Some(Class::Standard(class)), _) => serialise(*class, value, out),
        (Some(Class::Custom(_)), Value::Bytes(bytes)) => {
            out.extend_from_slice(bytes);
            Ok(())
        }
        (Some(Class::Custom(name)), _) => Err(Refusal::of_type(format_args!(
            "a {name} must be given as its serialised bytes, not as {}",
            value.type_name()
        ))),
    }
}

fn record_prefix(length: usize, key_length: usize) -> [u8; RECORD_PREFIX] {
    ((length as u64) << 32 | key_length as u64).to_be_bytes()
}

/// The keys and values of encoded records.
fn records(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        let (prefix, rest) = bytes.split_first_chunk()?;
        let lengths = u64::from_be_bytes(*prefix);
        let record;
        (record, bytes) = rest.split_at((lengths >> 32) as usize);
        Some(record.split_at(lengths as u32 as usize))
    })
}

/// Compresses each record's value by itself.
pub(super) fn compress_values(encoded: &[u8], compression: Compression) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(encoded.len());
    for (key, value) in records(encoded) {
        interrupt::check()?;
        let prefix = out.len();
        out.extend([0; RECORD_PREFIX]);
        out.extend_from_slice(key);
        compression.apply(value, &mut out)?;
        let lengths = record_prefix(out.len() - prefix - RECORD_PREFIX, key.len());
        out[prefix..][..RECORD_PREFIX].copy_from_slice(&lengths);
    }
    Ok(out)
}

/// Makes one block of all the records, less its marker.
pub(super) fn compress_block(encoded: &[u8], compression: Compression) -> Result<Vec<u8>> {
    let [mut key_lengths, mut keys, mut value_lengths, mut values] = [const { Vec::new() }; 4];
    let mut count = 0;
    for (key, value) in records(encoded) {
        count += 1;
        write_vlong(key.len() as i64, &mut key_lengths);
        keys.extend_from_slice(key);
        write_vlong(value.len() as i64, &mut value_lengths);
        values.extend_from_slice(value);
    }
    let (mut block, mut compressed) = (Vec::new(), Vec::new());
    write_vlong(count, &mut block);
    for section in [key_lengths, keys, value_lengths, values] {
        compressed.clear();
        compression.apply(&section, &mut compressed)?;
        write_text(&compressed, &mut block);
    }
    Ok(block)
}

/// Puts sync markers where Hadoop does.
pub(super) struct Markers {
    marker: Vec<u8>,
    /// Bytes since the end of the last marker, or since the start of the file.
    since_last: usize,
    blocks: bool,
}

impl Markers {
    /// Writes one block, or a run of whole records.
    pub fn write(&mut self, piece: &[u8], out: &mut dyn Write) -> io::Result<()> {
        if self.blocks {
            out.write_all(&self.marker)?;
            return out.write_all(piece);
        }
        let (mut written, mut position) = (0, 0);
        for (key, value) in records(piece) {
            if self.since_last >= SYNC_INTERVAL {
                out.write_all(&piece[written..position])?;
                out.write_all(&self.marker)?;
                (written, self.since_last) = (position, 0);
            }
            let length = RECORD_PREFIX + key.len() + value.len();
            position += length;
            self.since_last += length;
        }
        out.write_all(&piece[written..])
    }
}
