//! A run: entries in order, then the offsets of some of them, then how many offsets there are and
//! the size of the widest entry. Those numbers have eight bytes each.

use std::io::Write;
use std::ops::Range;

use super::entry::Entry;
use super::spill::{Place, damaged};
use crate::error::Result;

const BYTES_BETWEEN_MARKS: u64 = 16 << 10;
const READ_BYTES: usize = 64 << 10;
const PROBE_BYTES: usize = 512;

pub(super) struct RunWriter<'a> {
    out: &'a mut dyn Write,
    written: u64,
    marks: Vec<u64>,
    widest: u64,
}

impl<'a> RunWriter<'a> {
    pub fn new(out: &'a mut dyn Write) -> Self {
        Self { out, written: 0, marks: Vec::new(), widest: 0 }
    }

    #[inline]
    pub fn push(&mut self, entry: Entry<'_>) -> Result<()> {
        if self.marks.last().is_none_or(|mark| self.written - mark >= BYTES_BETWEEN_MARKS) {
            self.marks.push(self.written);
        }
        self.written += entry.stored.len() as u64;
        self.widest = self.widest.max(entry.stored.len() as u64);
        Ok(self.out.write_all(entry.stored)?)
    }

    pub fn finish(self) -> Result<()> {
        for number in self.marks.iter().chain(&[self.marks.len() as u64, self.widest]) {
            self.out.write_all(&number.to_le_bytes())?;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Run {
    pub place: Place,
    pub range: Range<u64>,
}

impl Run {
    /// The entries with keys from `low` up to `high`.
    pub(super) fn span(&self, low: &[u8], high: Option<&[u8]>) -> Result<Span> {
        let place = self.place.opened()?;
        let number_at = |offset: u64| {
            let mut bytes = [0; 8];
            place.read(offset, &mut bytes).map(|()| u64::from_le_bytes(bytes))
        };
        let footer = self.range.end.checked_sub(16).ok_or_else(damaged)?;
        let (marks, widest) = (number_at(footer)?, number_at(footer + 8)? as usize);
        let end = footer.checked_sub(marks.saturating_mul(8)).ok_or_else(damaged)?;
        let from = |start, size| {
            Cursor::new(Span { place: place.clone(), range: start..end, widest }, size)
        };
        let find = |bound: &[u8]| -> Result<u64> {
            let (mut start, mut unknown) = (self.range.start, 0..marks);
            while !unknown.is_empty() && !bound.is_empty() {
                let middle = unknown.start.midpoint(unknown.end);
                let offset = self.range.start + number_at(end + 8 * middle)?;
                if from(offset, PROBE_BYTES)?.entry().is_some_and(|entry| entry.key < bound) {
                    (start, unknown.start) = (offset, middle + 1);
                } else {
                    unknown.end = middle;
                }
            }
            let mut cursor = from(start, BYTES_BETWEEN_MARKS as usize)?;
            while let Some(entry) = cursor.entry().filter(|entry| entry.key < bound) {
                start += entry.stored.len() as u64;
                cursor.advance()?;
            }
            Ok(start)
        };
        Ok(Span {
            place: self.place.clone(),
            range: find(low)?..high.map_or(Ok(end), find)?,
            widest,
        })
    }

    /// The keys from `low` up to `high` as a run of their own, unless there are none.
    pub fn cut(&self, low: &[u8], high: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        let (mut cursor, mut bytes) = (self.span(low, high)?.open()?, Vec::new());
        if cursor.entry().is_none() {
            return Ok(None);
        }
        let mut writer = RunWriter::new(&mut bytes);
        while let Some(entry) = cursor.entry() {
            writer.push(entry)?;
            cursor.advance()?;
        }
        writer.finish()?;
        Ok(Some(bytes))
    }
}

/// Consecutive entries of a run.
pub(super) struct Span {
    place: Place,
    range: Range<u64>,
    widest: usize,
}

impl Span {
    /// The most memory that its cursor takes.
    pub fn memory(&self) -> usize {
        (self.range.end.saturating_sub(self.range.start) as usize).min(READ_BYTES + 2 * self.widest)
    }

    pub fn open(self) -> Result<Cursor> {
        Cursor::new(self, READ_BYTES)
    }
}

pub(super) struct Cursor {
    unread: Span,
    read_size: usize,
    buffer: Vec<u8>,
    /// Where in `buffer` the current entry, its key and its value start, and where it ends.
    edges: [usize; 4],
}

impl Cursor {
    fn new(unread: Span, read_size: usize) -> Result<Self> {
        let mut cursor = Self { unread, read_size, buffer: Vec::new(), edges: [0; 4] };
        cursor.advance()?;
        Ok(cursor)
    }

    #[inline]
    pub fn entry(&self) -> Option<Entry<'_>> {
        let ([start, key, value, end], buffer) = (self.edges, &self.buffer);
        (start < end).then(|| Entry {
            key: &buffer[key..value],
            value: &buffer[value..end],
            stored: &buffer[start..end],
        })
    }

    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        loop {
            let start = self.edges[3];
            if let Some(entry) = Entry::parse(&self.buffer[start..]) {
                let end = start + entry.stored.len();
                let value = end - entry.value.len();
                self.edges = [start, value - entry.key.len(), value, end];
                return Ok(());
            }
            if !self.refill()? {
                return Ok(());
            }
        }
    }

    /// Keeps what follows the current entry, and reads more. False at the end.
    fn refill(&mut self) -> Result<bool> {
        let kept = self.buffer.len() - self.edges[3];
        self.buffer.copy_within(self.edges[3].., 0);
        self.edges = [0; 4];
        let Span { place, range, .. } = &mut self.unread;
        if range.is_empty() {
            self.buffer = Vec::new();
            return if kept == 0 { Ok(false) } else { Err(damaged()) };
        }
        let size = (range.end - range.start).min(self.read_size.max(kept) as u64);
        self.buffer.reserve_exact((kept + size as usize).saturating_sub(self.buffer.len()));
        self.buffer.resize(kept + size as usize, 0);
        place.read(range.start, &mut self.buffer[kept..])?;
        range.start += size;
        Ok(true)
    }
}
