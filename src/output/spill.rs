//! Holds the records of files that are not open yet, since no store can be counted on to append.
//!
//! All files share one nameless temporary file. Each entry points to the one before it of the same
//! file, so memory holds one position for each file, however much is spilled.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::encoder::EncodedPiece;
use crate::error::Result;
use crate::storage::platform::read_exact_at;

/// Where an entry's header starts. Its bytes lie just before that, so this is never 0.
pub(super) type Entry = u64;

/// The previous entry or 0, the number of bytes, and the number of records.
type Header = [u64; 3];

pub(super) struct Spill {
    file: File,
    length: u64,
}

impl Spill {
    pub fn create(folder: &Path) -> Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder)?, length: 0 })
    }

    /// `piece` must not be empty.
    pub fn append(&mut self, mut piece: EncodedPiece, previous: Option<Entry>) -> Result<Entry> {
        let entry = self.length + piece.bytes.len() as u64;
        let header: Header =
            [previous.unwrap_or(0), piece.bytes.len() as u64, piece.records as u64];
        piece.bytes.extend_from_slice(bytemuck::bytes_of(&header));
        self.file.write_all(&piece.bytes)?;
        self.length += piece.bytes.len() as u64;
        Ok(entry)
    }

    /// A file's entries, oldest first.
    pub fn chain(&self, last: Entry) -> Result<Vec<Entry>> {
        let (mut entries, mut entry) = (Vec::new(), last);
        while entry != 0 {
            entries.push(entry);
            entry = self.header(entry)?[0];
        }
        entries.reverse();
        Ok(entries)
    }

    pub fn read_onto(&self, entry: Entry, piece: &mut EncodedPiece) -> Result<()> {
        let [_, length, records] = self.header(entry)?;
        let start = piece.bytes.len();
        piece.bytes.resize(start + length as usize, 0);
        piece.records += records as usize;
        Ok(read_exact_at(&self.file, &mut piece.bytes[start..], entry - length)?)
    }

    fn header(&self, entry: Entry) -> Result<Header> {
        let mut header = Header::default();
        read_exact_at(&self.file, bytemuck::bytes_of_mut(&mut header), entry)?;
        Ok(header)
    }
}
