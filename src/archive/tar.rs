//! Lists a tar archive. The `tar` crate reads a header's fields; its own walk would hold a long
//! name of any size, and take an archive that is cut short for a whole one.

use std::collections::HashMap;
use std::sync::Arc;

use tar::{EntryType, Header};
use twox_hash::XxHash3_128;

use super::contents::{Contents, Entry, past_limit, tidy};
use super::cursor::Cursor;
use crate::codec::signature::{Signature, is_tar};
use crate::codec::{Codec, Source, Start};
use crate::error::{Error, Result};
use crate::parallel::{Workers, interrupt};
use crate::storage::{Packing, ReadAt};

const BLOCK: u64 = 512;
/// Of the long name or the attributes that come before a member.
const LONGEST_EXTENSION: u64 = 1 << 20;

pub fn truncated() -> Error {
    Error::corrupt("the archive is truncated")
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the tar archive is damaged: {cause}"))
}

/// Adds the members to `contents`, even those before a fault. `named` is the extension's codec.
pub fn list(
    stored: Arc<dyn ReadAt>,
    named: Option<Codec>,
    workers: &Workers,
    contents: &mut Contents,
) -> Result<()> {
    // Browsers and web servers add and remove compression without changing the name.
    let head = stored.read_range(0..stored.size().min(BLOCK))?;
    let codec = match Signature::of(&head) {
        Some(Signature::Archive(_)) => None,
        // Hadoop's framing has no magic number, so it is only guessed at.
        Some(Signature::Compressed(Codec::Snappy | Codec::Lz4)) if named.is_some() => named,
        Some(Signature::Compressed(codec)) => Some(codec),
        _ => named,
    };
    let Some(codec) = codec else {
        return Walk::new(Bytes::Stored(stored), contents).run();
    };
    let decoder = codec.decoder(Source::File(stored), Start::Beginning, u64::MAX, workers)?;
    let decoded = Bytes::Decoded(Box::new((Cursor::new(decoder, None), XxHash3_128::new())));
    let mut walk = Walk::new(decoded, contents);
    let outcome = walk.run();
    if let Bytes::Decoded(decoded) = walk.bytes {
        let digest = decoded.1.finish_128() as u64;
        for entry in &mut contents.entries {
            if matches!(entry.packing, Packing::Plain | Packing::CutShort) {
                entry.packing = Packing::InStream { codec, digest, is_last: false };
            }
        }
    }
    outcome
}

enum Bytes {
    Stored(Arc<dyn ReadAt>),
    /// With a digest of all that has been passed.
    Decoded(Box<(Cursor, XxHash3_128)>),
}

/// What the entries before a member say of it.
#[derive(Default)]
struct Extensions {
    name: Option<Vec<u8>>,
    link: Option<Vec<u8>>,
    size: Option<u64>,
    is_sparse: bool,
}

struct Walk<'a> {
    bytes: Bytes,
    position: u64,
    contents: &'a mut Contents,
    /// The last entry with each name's hash. It is filled only once a hard link needs it.
    by_name: HashMap<u128, usize>,
    entries_in_by_name: usize,
}

impl<'a> Walk<'a> {
    fn new(bytes: Bytes, contents: &'a mut Contents) -> Self {
        Self { bytes, position: 0, contents, by_name: HashMap::new(), entries_in_by_name: 0 }
    }

    /// Goes on past the zeros that end an archive, since `cat` may have put another after it.
    fn run(&mut self) -> Result<()> {
        let (mut extensions, mut may_end) = (Extensions::default(), false);
        loop {
            interrupt::check()?;
            let (at, mut block) = (self.position, Vec::new());
            self.advance(BLOCK, Some(&mut block))?;
            let (is_whole, is_blank) =
                (block.len() as u64 == BLOCK, block.iter().all(|&it| it == 0));
            match (is_whole, is_blank) {
                (true, true) => may_end = true,
                (false, true) if may_end => return Ok(()),
                (_, false) if at == 0 && !is_tar(&block) => {
                    let cause = "this is not a tar archive; rename it, or pass compression=None";
                    return Err(Error::corrupt(cause));
                }
                (false, _) if !may_end => return Err(truncated()),
                _ if !is_tar(&block) => return Err(damaged(format!("byte {at} starts no member"))),
                _ => {
                    may_end = false;
                    self.entry(Header::from_byte_slice(&block), &mut extensions)?;
                }
            }
        }
    }

    fn entry(&mut self, header: &Header, extensions: &mut Extensions) -> Result<()> {
        let own_size = || header.entry_size().map_err(|_| damaged("a size is not a number"));
        let until_nul = |text: Vec<u8>| text.split(|&byte| byte == 0).next().map(Vec::from);
        match header.entry_type().as_byte() {
            b'L' => extensions.name = until_nul(self.extension(own_size()?)?),
            b'K' => extensions.link = until_nul(self.extension(own_size()?)?),
            b'x' | b'X' => extensions.read_pax(&self.extension(own_size()?)?)?,
            b'g' => drop(self.extension(own_size()?)?),
            _ => {
                let size = extensions.size.map_or_else(own_size, Ok)?;
                self.member(header, size, std::mem::take(extensions))?;
            }
        }
        self.pass(self.position.next_multiple_of(BLOCK) - self.position, None)
    }

    fn member(&mut self, header: &Header, size: u64, extensions: Extensions) -> Result<()> {
        let name = extensions.name.unwrap_or_else(|| header.path_bytes().into());
        let (offset, kind) = (self.position, header.entry_type());
        let unreadable = |name, cause: &str| Entry {
            name,
            offset,
            size: 0,
            packing: Packing::Unreadable(cause.into()),
        };
        match kind {
            // These have no contents, whatever their size says.
            EntryType::Directory
            | EntryType::Symlink
            | EntryType::Char
            | EntryType::Block
            | EntryType::Fifo => Ok(()),
            EntryType::Link => {
                let target = extensions.link.or_else(|| header.link_name_bytes().map(Into::into));
                let entry = match self.earlier(&target.unwrap_or_default()) {
                    Some(target) => Entry { name, packing: target.packing.clone(), ..*target },
                    None => unreadable(name, "it is a hard link to a file outside the archive"),
                };
                self.contents.add(entry)
            }
            _ if kind.is_gnu_sparse() || extensions.is_sparse => {
                self.contents.add(unreadable(name, "it is a sparse member; unpack it first"))?;
                self.pass_sparse_map(header)?;
                self.pass(size, None)
            }
            _ if kind.as_byte() == b'M' => {
                self.contents
                    .add(unreadable(name, "it begins in another volume of the archive"))?;
                self.pass(size, None)
            }
            // Folders as old programs and GNU's incremental dumps write them, and a volume's label.
            _ if name.ends_with(b"/") || b"DV".contains(&kind.as_byte()) => self.pass(size, None),
            _ => {
                let outcome = self.pass(size, None);
                let (size, packing) = match outcome {
                    Ok(()) => (size, Packing::Plain),
                    // One byte more than there is, so that its reader meets the fault.
                    Err(_) => (self.position - offset + 1, Packing::CutShort),
                };
                self.contents.is_last_cut_short = outcome.is_err();
                self.contents.add(Entry { name, offset, size, packing }).and(outcome)
            }
        }
    }

    fn earlier(&mut self, name: &[u8]) -> Option<&Entry> {
        let entries = &self.contents.entries;
        let hashes = entries.iter().enumerate().skip(self.entries_in_by_name);
        self.by_name.extend(hashes.map(|(at, entry)| (XxHash3_128::oneshot(&entry.name), at)));
        self.entries_in_by_name = entries.len();
        entries.get(*self.by_name.get(&XxHash3_128::oneshot(&tidy(name)))?)
    }

    /// GNU's map of holes may go on in further blocks, each of which says whether another follows.
    fn pass_sparse_map(&mut self, header: &Header) -> Result<()> {
        const GOES_ON_AT: usize = 504;
        let gnu = header.as_gnu().filter(|_| header.entry_type().is_gnu_sparse());
        let mut goes_on = gnu.is_some_and(|gnu| gnu.is_extended());
        while goes_on {
            goes_on = self.extension(BLOCK)?[GOES_ON_AT] != 0;
        }
        Ok(())
    }

    fn extension(&mut self, size: u64) -> Result<Vec<u8>> {
        if size > LONGEST_EXTENSION {
            return Err(past_limit("a member's name or attributes take over 1 MiB".into()));
        }
        let mut text = Vec::new();
        self.pass(size, Some(&mut text)).map(|()| text)
    }

    fn pass(&mut self, count: u64, kept: Option<&mut Vec<u8>>) -> Result<()> {
        let start = self.position;
        self.advance(count, kept)?;
        if self.position - start == count { Ok(()) } else { Err(truncated()) }
    }

    /// Moves on by `count` bytes, or as far as the end or a fault.
    fn advance(&mut self, count: u64, mut kept: Option<&mut Vec<u8>>) -> Result<()> {
        let end = self.position.saturating_add(count);
        match &mut self.bytes {
            Bytes::Stored(stored) => {
                let end = end.min(stored.size());
                if let Some(kept) = kept {
                    *kept = stored.read_range(self.position..end)?;
                }
                self.position = end;
            }
            Bytes::Decoded(decoded) => {
                let (cursor, digest) = &mut **decoded;
                while self.position < end
                    && let bytes @ [_, ..] = cursor.bytes_at(self.position)?
                {
                    let bytes = &bytes[..(end - self.position).min(bytes.len() as u64) as usize];
                    digest.write(bytes);
                    kept.iter_mut().for_each(|kept| kept.extend(bytes));
                    self.position += bytes.len() as u64;
                }
            }
        }
        Ok(())
    }
}

impl Extensions {
    /// Records of the form `LENGTH KEY=VALUE\n`, whose values may hold any byte.
    fn read_pax(&mut self, mut records: &[u8]) -> Result<()> {
        let malformed = || damaged("a member's attributes are malformed");
        while records.first().is_some_and(|&byte| byte != 0) {
            let (key, value);
            (key, value, records) = pax_record(records).ok_or_else(malformed)?;
            match key {
                b"path" if !(self.is_sparse && self.name.is_some()) => {
                    self.name = Some(value.into())
                }
                b"linkpath" => self.link = Some(value.into()),
                b"size" => self.size = Some(number(value).ok_or_else(malformed)?),
                b"GNU.sparse.name" => self.name = Some(value.into()),
                _ => {}
            }
            self.is_sparse |= key.starts_with(b"GNU.sparse.");
        }
        Ok(())
    }
}

/// The first record's key and value, and the records after it.
fn pax_record(records: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let space = memchr::memchr(b' ', records)?;
    let (record, rest) = records.split_at_checked(number(&records[..space])?)?;
    let pair = record.get(space + 1..)?.strip_suffix(b"\n")?;
    let equals = memchr::memchr(b'=', pair)?;
    Some((&pair[..equals], &pair[equals + 1..], rest))
}

fn number<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}
