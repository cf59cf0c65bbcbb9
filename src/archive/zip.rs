//! Lists a zip archive from its central directory, as PKWARE's APPNOTE lays that out.

use std::sync::Arc;

use memchr::memmem;

use super::contents::{Contents, Entry, MOST_MEMBERS, too_many_members};
use super::cursor::{Cursor, Promise};
use super::reading::fill;
use crate::codec::{Codec, Decoder, Plain, Source, Start, copy_some};
use crate::error::{Error, Result};
use crate::parallel::Workers;
use crate::storage::{Packing, ReadAt};

/// Of the header before each member's bytes, up to its name.
pub const HEADER_SIZE: u64 = 30;
const END_SIZE: usize = 22;
const LOCATOR_SIZE: u64 = 20;
const END64_SIZE: u64 = 56;
const RECORD_SIZE: u64 = 46;
/// Sizes are added up, so false ones must not come near overflow.
const LARGEST_TOTAL: u64 = 1 << 52;
/// The upper half of the code page that names are in, unless they are UTF-8.
const CP437: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";

pub fn damaged(cause: &str) -> Error {
    Error::corrupt(format!("the zip archive is damaged: {cause}"))
}

/// The little-endian number of `N` bytes at `at`.
fn field<const N: usize>(bytes: &[u8], at: usize) -> u64 {
    bytes[at..at + N].iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

struct Directory {
    start: u64,
    end: u64,
    members: u64,
    /// The length of whatever was put before the archive, which its offsets leave out.
    shift: u64,
}

/// Adds the members to `contents`, even those before a fault.
pub fn list(stored: Arc<dyn ReadAt>, contents: &mut Contents) -> Result<()> {
    let directory = find_directory(&*stored)?;
    if directory.members > MOST_MEMBERS {
        return Err(too_many_members());
    }
    let outcome = read_directory(stored, &directory, contents);
    // A bomb lists the same bytes many times over.
    let extent = |entry: &Entry| match entry.packing {
        Packing::Zipped { stored_size, .. } => Some((entry.offset, HEADER_SIZE + stored_size)),
        _ => None,
    };
    let mut extents: Vec<_> = contents.entries.iter().filter_map(extent).collect();
    extents.sort_unstable();
    if extents.windows(2).any(|pair| pair[0].0 + pair[0].1 > pair[1].0) {
        contents.entries.clear();
        return Err(damaged("its members overlap, as those of a zip bomb do"));
    }
    outcome
}

fn find_directory(stored: &dyn ReadAt) -> Result<Directory> {
    // Only a comment, whose length has 16 bits, comes after the last record.
    let tail_at = stored.size().saturating_sub(END_SIZE as u64 + u64::from(u16::MAX));
    let tail = stored.read_range(tail_at..stored.size())?;
    let after_comment = |at: usize| {
        let record = tail.get(at..at + END_SIZE)?;
        tail.get(at + END_SIZE + field::<2>(record, 20) as usize..)
    };
    // Any other such record belongs to a zip archive inside this one.
    let is_last = |&at: &usize| after_comment(at).is_some_and(|it| it.iter().all(|&it| it == 0));
    let Some(at) = memmem::rfind_iter(&tail, b"PK\x05\x06").find(is_last) else {
        return Err(Error::corrupt(
            "this is not a zip archive, or it is truncated: it does not end in a directory",
        ));
    };
    let (record, mut end) = (&tail[at..], tail_at + at as u64);
    let (mut disk, mut members) = (field::<2>(record, 4), field::<2>(record, 10));
    let (mut size, mut offset) = (field::<4>(record, 12), field::<4>(record, 16));
    if let Some(end64) = end.checked_sub(END64_SIZE + LOCATOR_SIZE)
        && let record = stored.read_range(end64..end)?
        && record.starts_with(b"PK\x06\x06")
        && record[END64_SIZE as usize..].starts_with(b"PK\x06\x07")
    {
        (disk, members) = (field::<4>(&record, 16), field::<8>(&record, 32));
        (size, offset, end) = (field::<8>(&record, 40), field::<8>(&record, 48), end64);
    }
    if disk != 0 {
        return Err(Error::corrupt(
            "this is one part of a split zip archive; join the parts first",
        ));
    }
    let misplaced = || damaged("its directory lies outside it");
    let start = end.checked_sub(size).ok_or_else(misplaced)?;
    let shift = start.checked_sub(offset).ok_or_else(misplaced)?;
    // An archive that was cut off just after a zip archive inside it ends like a whole one.
    if shift > 0 && stored.read_range(0..4)? == b"PK\x03\x04" {
        return Err(damaged("its directory is not where it says, so it may be truncated"));
    }
    Ok(Directory { start, end, members, shift })
}

fn read_directory(
    stored: Arc<dyn ReadAt>,
    directory: &Directory,
    contents: &mut Contents,
) -> Result<()> {
    let malformed = || damaged("its directory is malformed");
    let mut cursor = Cursor::new(Box::new(Plain::new(Source::File(stored), directory.start)), None);
    let mut read = |at: &mut u64, count: u64| {
        let (mut bytes, mut filled) = (vec![0; count as usize], 0);
        while filled < bytes.len() {
            match copy_some(cursor.bytes_at(*at + filled as u64)?, &mut bytes[filled..]) {
                0 => return Err(malformed()),
                copied => filled += copied,
            }
        }
        *at += count;
        Ok(bytes)
    };
    let (mut at, mut members, mut total) = (0, 0u64, 0u64);
    while at < directory.end - directory.start {
        let record = read(&mut at, RECORD_SIZE)?;
        if !record.starts_with(b"PK\x01\x02") {
            return Err(malformed());
        }
        let name = read(&mut at, field::<2>(&record, 28))?;
        let extra = read(&mut at, field::<2>(&record, 30))?;
        at += field::<2>(&record, 32);
        members += 1;

        let [size, stored_size, offset] =
            sizes_and_offset(&record, &extra).ok_or_else(malformed)?;
        let offset = offset.saturating_add(directory.shift);
        total = total.saturating_add(size);
        let end = offset.saturating_add(HEADER_SIZE).saturating_add(stored_size);
        if end > directory.start || total > LARGEST_TOTAL {
            return Err(damaged("a member's size or place is impossible"));
        }
        let is_link = record[5] == 3 && field::<2>(&record, 40) & 0o170_000 == 0o120_000;
        if !is_link && !name.ends_with(b"/") {
            let packing = packing(&record, size, stored_size);
            let size = if matches!(packing, Packing::Unreadable(_)) { 0 } else { size };
            contents.add(Entry { name: as_utf8(name), offset, size, packing })?;
        }
    }
    // Programs that know no zip64 let the count wrap round.
    match members == directory.members || members % (1 << 16) == directory.members {
        true => Ok(()),
        false => Err(damaged("its directory has the wrong number of members")),
    }
}

/// Those that do not fit in 32 bits are in zip64's extra field, in this order.
fn sizes_and_offset(record: &[u8], mut extra: &[u8]) -> Option<[u64; 3]> {
    let mut numbers = [24, 20, 42].map(|at| field::<4>(record, at));
    while let Some((header, rest)) = extra.split_at_checked(4)
        && let Some((data, rest)) = rest.split_at_checked(field::<2>(header, 2) as usize)
    {
        if field::<2>(header, 0) == 1 {
            let mut wide = data.as_chunks::<8>().0.iter();
            for number in numbers.iter_mut().filter(|number| **number == u64::from(u32::MAX)) {
                *number = field::<8>(wide.next()?, 0);
            }
            break;
        }
        extra = rest;
    }
    Some(numbers)
}

fn packing(record: &[u8], size: u64, stored_size: u64) -> Packing {
    let checksum = field::<4>(record, 16) as u32;
    let codec = match field::<2>(record, 10) {
        _ if record[8] & 1 == 1 => {
            return Packing::Unreadable("it is encrypted; unpack it first".into());
        }
        // No reader would look at the bytes of an empty member.
        _ if size == 0 && checksum != 0 => {
            return Packing::Unreadable(damaged("a member's size is wrong").cause().into());
        }
        0 => None,
        8 => Some(Codec::Deflate),
        12 => Some(Codec::Bzip2),
        93 => Some(Codec::Zstd),
        95 => Some(Codec::Xz),
        method => {
            let name = match method {
                9 => "Deflate64".into(),
                14 => "LZMA".into(),
                _ => format!("method {method}"),
            };
            let cause =
                format!("it is compressed with {name}, which is not supported; unpack it first");
            return Packing::Unreadable(cause);
        }
    };
    Packing::Zipped { codec, stored_size, checksum }
}

/// Many programs write UTF-8 without setting the flag that says so.
fn as_utf8(name: Vec<u8>) -> Vec<u8> {
    let letter = |&byte: &u8| {
        byte.checked_sub(128).and_then(|high| CP437.chars().nth(high.into())).unwrap_or(byte.into())
    };
    let text = String::from_utf8(name);
    text.unwrap_or_else(|other| other.as_bytes().iter().map(letter).collect()).into()
}

/// Where the bytes start of the member whose header is at `offset`.
pub fn data_start(stored: &dyn ReadAt, offset: u64) -> Result<u64> {
    let header = stored.read_range(offset..offset + HEADER_SIZE)?;
    match header.starts_with(b"PK\x03\x04") {
        true => Ok(offset + HEADER_SIZE + field::<2>(&header, 26) + field::<2>(&header, 28)),
        false => Err(damaged("a member has no header")),
    }
}

pub fn decoder(
    data: Arc<dyn ReadAt>,
    codec: Option<Codec>,
    promise: &Promise,
    workers: &Workers,
) -> Result<Box<dyn Decoder>> {
    let (codec, data): (_, Arc<dyn ReadAt>) = match codec {
        None => return Ok(Box::new(Plain::new(Source::File(data), 0))),
        Some(Codec::Deflate) => {
            let trailer = (promise.size << 32 | u64::from(promise.checksum)).to_le_bytes();
            (Codec::Gzip, Arc::new(AsGzip { data, trailer }))
        }
        Some(codec) => (codec, data),
    };
    codec.decoder(Source::File(data), Start::Beginning, u64::MAX, workers)
}

/// A deflated member is a gzip file less its header and its trailer.
struct AsGzip {
    data: Arc<dyn ReadAt>,
    trailer: [u8; 8],
}

const GZIP_HEADER: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\xff";

impl ReadAt for AsGzip {
    fn size(&self) -> u64 {
        self.data.size() + (GZIP_HEADER.len() + self.trailer.len()) as u64
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        fill(self, buffer, offset)
    }

    fn read_some_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let Some(offset) = offset.checked_sub(GZIP_HEADER.len() as u64) else {
            return Ok(copy_some(&GZIP_HEADER[offset as usize..], buffer));
        };
        if let Some(offset) = offset.checked_sub(self.data.size()) {
            return Ok(copy_some(&self.trailer[offset as usize..], buffer));
        }
        let count = (self.data.size() - offset).min(buffer.len() as u64) as usize;
        self.data.read_some_at(&mut buffer[..count], offset)
    }
}
