//! Tells what a file is from its first bytes.
//!
//! Text may start with "PAR1", "ORC" or "x^", so a magic number that can be typed never decides alone.

use std::fmt;

use sirocco::{Format, inflate};

use super::zstd::is_skippable_frame;
use super::{CODECS, Codec};

/// How much of a file's start is looked at: one tar header.
pub const SIGNATURE_SIZE: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signature {
    Compressed(Codec),
    SequenceFile,
    /// One that is read by its extension, which this is without the dot.
    Archive(&'static str),
    /// Something that no format reads, named so as to follow "this is".
    Other(&'static str),
}

const MAGIC_NUMBERS: &[(&[u8], Signature)] = &[
    (b"\xff\x06\0\0sNaPpY", Signature::Compressed(Codec::Snappy)),
    (b"\x82SNAPPY\0", Signature::Compressed(Codec::Snappy)),
    (b"\x02\x21\x4c\x18", Signature::Compressed(Codec::Lz4)),
    // The byte after the name starts a Thrift structure.
    (b"PAR1\x15", Signature::Other("a Parquet file")),
    (b"PK\x03\x04", Signature::Archive("zip")),
    (b"PK\x05\x06", Signature::Archive("zip")),
    (b"7z\xbc\xaf\x27\x1c", Signature::Other("a 7z archive")),
    (b"Rar!\x1a\x07", Signature::Other("a RAR archive")),
    (b"\x89LZO\0\r\n\x1a\n", Signature::Other("LZO data")),
    (b"\x1f\x9d\x90", Signature::Other("the output of compress (.Z)")),
    (b"ARROW1\0\0\xff\xff\xff\xff", Signature::Other("an Arrow file")),
    (b"SQLite format 3\0", Signature::Other("an SQLite database")),
    (b"\x93NUMPY", Signature::Other("a NumPy array")),
];

impl Signature {
    /// `head` is a file's start, of any length.
    pub fn of(head: &[u8]) -> Option<Self> {
        let head = &head[..head.len().min(SIGNATURE_SIZE)];
        // First, since an archive starts with the name of a file, which can be anything.
        if is_tar(head) {
            return Some(Self::Archive("tar"));
        }
        Self::by_magic_number(head).or_else(|| Self::by_structure(head))
    }

    pub(super) fn by_magic_number(head: &[u8]) -> Option<Self> {
        let starts_it = |codec: &Codec| codec.magic().is_some_and(|magic| head.starts_with(magic));
        match CODECS.iter().map(|row| row.0).find(starts_it) {
            Some(Codec::Bzip2) if !is_bzip2(head) => None,
            Some(codec) => Some(Self::Compressed(codec)),
            None => MAGIC_NUMBERS.iter().find(|row| head.starts_with(row.0)).map(|row| row.1),
        }
    }

    fn by_structure(head: &[u8]) -> Option<Self> {
        let names_avro = || memchr::memmem::find(head, b"avro.").is_some();
        Some(match head {
            [b'S', b'E', b'Q', 4..=6, ..] => Self::SequenceFile,
            [b'O', b'R', b'C', ..] if has_binary_bytes(head) => Self::Other("an ORC file"),
            [b'O', b'b', b'j', 1, ..] if names_avro() || has_binary_bytes(head) => {
                Self::Other("an Avro file")
            }
            [_, _, _, _, ..] if is_skippable_frame(head) => Self::Compressed(Codec::Zstd),
            _ if is_lzma(head) => Self::Other("legacy LZMA (.lzma) data"),
            _ if is_zlib(head) => Self::Compressed(Codec::Deflate),
            _ => Self::Compressed(codec_of_hadoop_block(head)?),
        })
    }

    /// How to read such a file.
    pub fn remedy(self) -> String {
        match self {
            Self::Compressed(codec) => format!("pass compression={:?}", codec.name()),
            Self::SequenceFile => "read it with SequenceFileInputFormat".into(),
            Self::Archive(kind) => format!(
                "its members are read if its name ends in .{kind}, it is in no other archive and compression is left out"
            ),
            Self::Other(name) if name.contains("Parquet") => {
                "read it with ParquetInputFormat".into()
            }
            Self::Other(_) => "unpack or convert it first".into(),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compressed(codec) => write!(f, "{} data", codec.name()),
            Self::SequenceFile => f.write_str("a SequenceFile"),
            Self::Archive(kind) => write!(f, "a {kind} archive"),
            Self::Other(name) => f.write_str(name),
        }
    }
}

/// Control bytes that text has no use for. NUL, Hive's 1 to 3 and ASCII's separators are not among them.
fn has_binary_bytes(bytes: &[u8]) -> bool {
    bytes.iter().any(|byte| matches!(byte, 0x04..=0x06 | 0x08 | 0x0e..=0x19))
}

/// Whether `bytes` are valid UTF-8, but for a last character that may be cut off.
pub fn starts_utf8(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).err().is_none_or(|error| error.error_len().is_none())
}

fn could_be_text(bytes: &[u8]) -> bool {
    starts_utf8(bytes) && !has_binary_bytes(bytes)
}

/// An empty stream, or a block's marker, its checksum, a flag, and a pointer under 900,000.
fn is_bzip2(head: &[u8]) -> bool {
    let rest = head.get(4..).unwrap_or_default();
    rest.starts_with(b"\x17\x72\x45\x38\x50\x90")
        || rest.starts_with(b"1AY&SY") && rest.get(10).is_some_and(|byte| byte & 0x7f <= 6)
}

/// Every kind of tar header holds the sum of its bytes, in octal, with that field taken as spaces.
pub fn is_tar(head: &[u8]) -> bool {
    let Some(header) = head.first_chunk::<SIGNATURE_SIZE>() else { return false };
    let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u32::from(byte)).sum::<u32>();
    let field = &header[148..156];
    let digits = str::from_utf8(field).unwrap_or_default().trim_matches([' ', '\0']);
    let unsigned = sum(header) - sum(field) + sum(&[b' '; 8]);
    // Some old programs took the bytes as signed.
    let signed =
        || unsigned.wrapping_sub(256 * header.iter().filter(|it| !it.is_ascii()).count() as u32);
    u32::from_str_radix(digits, 8)
        .is_ok_and(|stated| header.contains(&0) && (stated == unsigned || stated == signed()))
}

/// There is no magic number: a byte of settings, the dictionary's size, the text's size, and a zero.
fn is_lzma(head: &[u8]) -> bool {
    const USUAL_SETTINGS: u8 = 0x5d;
    let Some(&[settings, a, b, c, d, ref size @ .., 0]) = head.first_chunk::<14>() else {
        return false;
    };
    let (dictionary, size) = (u32::from_le_bytes([a, b, c, d]), u64::from_le_bytes(*size));
    let is_round = dictionary >= 4096 && dictionary >> dictionary.trailing_zeros() <= 3;
    is_round && (size == u64::MAX || settings == USUAL_SETTINGS && (1..1 << 38).contains(&size))
}

/// Two bytes of header are too few to go by, so what follows must inflate.
fn is_zlib(head: &[u8]) -> bool {
    if !matches!(head, [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..]) {
        return false;
    }
    let mut text = vec![0; 1 << 20];
    let outcome = inflate::Decoder::new(Format::Zlib).decompress(head, &mut text, false);
    outcome
        .is_ok_and(|progress| progress.done || head.len() == SIGNATURE_SIZE && !could_be_text(head))
}

/// Hadoop's framing has no magic number: the length of a block, that of a chunk, and the chunk.
fn codec_of_hadoop_block(head: &[u8]) -> Option<Codec> {
    let (&[0..=4, ..], chunk) = head.split_first_chunk::<8>()? else { return None };
    let [block, stored] = [0, 1].map(|at| u32::from_be_bytes(head.as_chunks().0[at]) as usize);
    if block == 0 || stored == 0 || stored > block + block / 6 + 32 {
        return None;
    }
    if let Some(whole) = head.get(..8 + stored) {
        let decodes = |codec: &Codec| codec.decompress(whole, block, &mut Vec::new()).is_ok();
        return [Codec::Snappy, Codec::Lz4].into_iter().find(decodes);
    }
    // A Snappy chunk starts with its decoded length, which is the block's unless that has several.
    let is_snappy = snap::raw::decompress_len(chunk)
        .is_ok_and(|length| length == block || (32 << 10..block).contains(&length));
    let codec = if is_snappy { Codec::Snappy } else { Codec::Lz4 };
    (head.len() == SIGNATURE_SIZE && !could_be_text(chunk)).then_some(codec)
}
