//! The entries of a SequenceFile: records, sync markers and compressed blocks.

mod header;

pub use header::Header;
use memchr::memmem::Finder;

use super::value::Fields;
use super::{Boundaries, Break, Search, Window};
use crate::error::{Error, ErrorKind, Result};

pub enum Entry<'a> {
    Marker,
    Record {
        key: &'a [u8],
        value: &'a [u8],
    },
    /// The sections are key lengths, keys, value lengths and values, each compressed.
    Block {
        count: usize,
        sections: [&'a [u8]; 4],
    },
}

pub struct Entries {
    pub header: Header,
    markers: Finder<'static>,
    /// `None` for a pipe.
    file_size: Option<u64>,
    pub max_record_size: usize,
}

/// Why an entry could not be taken.
enum Stop {
    NeedMore,
    Fault(Error),
}

impl Entries {
    pub fn new(header: Header, file_size: Option<u64>, max_record_size: usize) -> Self {
        let markers = Finder::new(&header.marker).into_owned();
        Self { header, markers, file_size, max_record_size }
    }

    /// The entry at `from` and where the next begins, or `None` if the window ends inside it.
    #[inline]
    pub fn entry<'a>(&self, window: Window<'a>, from: usize) -> Result<Option<(Entry<'a>, usize)>> {
        let mut fields = Fields(&window.bytes[from..]);
        let offset = window.offset + from as u64;
        match self.take(&mut fields, offset) {
            Ok(entry) => Ok(Some((entry, window.bytes.len() - fields.0.len()))),
            Err(Stop::NeedMore) => Ok(None),
            Err(Stop::Fault(error)) => Err(error.at(offset)),
        }
    }

    #[inline]
    fn take<'a>(&self, fields: &mut Fields<'a>, offset: u64) -> Result<Entry<'a>, Stop> {
        let damaged = |cause: &str| Stop::Fault(Error::corrupt(cause));
        let length = fields.int().ok_or(Stop::NeedMore)?;
        if length != -1 && !self.header.blocks {
            let key_length = fields.int().ok_or(Stop::NeedMore)?;
            if !(0..=length).contains(&key_length) {
                return Err(damaged("a record's lengths are damaged"));
            }
            let (key, value) =
                self.payload(fields, length.into(), offset)?.split_at(key_length as usize);
            return Ok(Entry::Record { key, value });
        }
        if length != -1 || fields.bytes(16).ok_or(Stop::NeedMore)? != &self.header.marker[4..] {
            return Err(damaged("a sync marker is damaged"));
        }
        if !self.header.blocks {
            return Ok(Entry::Marker);
        }
        let count = fields.vlong().ok_or(Stop::NeedMore)?;
        let count = count.try_into().map_err(|_| damaged("a block's record count is damaged"))?;
        let mut sections = [&[][..]; 4];
        for section in &mut sections {
            let length = fields.vlong().ok_or(Stop::NeedMore)?;
            *section = self.payload(fields, length, offset)?;
        }
        Ok(Entry::Block { count, sections })
    }

    /// Judges a length before anything is read or allocated for it.
    #[inline]
    fn payload<'a>(&self, fields: &mut Fields<'a>, length: i64, at: u64) -> Result<&'a [u8], Stop> {
        if length < 0 || self.file_size.is_some_and(|size| at + length as u64 > size) {
            let cause = "the file is cut short, or a length in it is damaged";
            return Err(Stop::Fault(Error::corrupt(cause)));
        }
        if length as u64 > self.entry_limit() as u64 {
            return Err(Stop::Fault(self.too_large()));
        }
        fields.bytes(length).ok_or(Stop::NeedMore)
    }

    pub fn too_large(&self) -> Error {
        let size = self.max_record_size;
        let cause = format!("a record or its block is longer than max_record_size ({size} bytes)");
        Error::new(ErrorKind::TooLarge, cause)
    }

    /// The most that a record, or one section of a block, may hold.
    pub fn entry_limit(&self) -> usize {
        // A block is many records, so a small limit on one must not refuse it. Its four sections
        // together stay addressable by 32 bits.
        let blocks = self.max_record_size.clamp(64 << 20, 960 << 20);
        if self.header.blocks { blocks } else { self.max_record_size }
    }
}

impl Boundaries for Entries {
    fn next_break(&self, window: Window<'_>, from: usize) -> Result<Search> {
        let entry = self.entry(window, from)?;
        Ok(entry.map_or(Search::Resume(from), |(_, next)| Search::Found(Break::at(next))))
    }

    fn safe_break(&self, window: Window<'_>, from: usize) -> Search {
        match self.markers.find(&window.bytes[from..]) {
            Some(hit) => Search::Found(Break::at(from + hit)),
            None => {
                let tail = (window.bytes.len() + 1).saturating_sub(self.header.marker.len());
                Search::Resume(from.max(tail))
            }
        }
    }

    fn first_record(&self) -> u64 {
        self.header.length as u64
    }
}
