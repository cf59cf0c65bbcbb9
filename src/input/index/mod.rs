//! Records by number. A lookup becomes a small segment, and goes through the usual pipeline.

mod file;
mod pages;

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use self::file::IndexFile;
use self::pages::{PageReader, damaged};
use super::opening::Opened;
use super::{Input, Records, Scan};
use crate::batch::{Batch, Depth, Position, Skipped};
use crate::error::{Error, Result};
use crate::parallel::interrupt;
use crate::split::Segment;
use crate::storage::{FileInfo, scheme};

/// Reading through a gap this long costs about what a separate read would.
const PLAIN_GAP: u64 = 8 << 10;
const CHECKPOINT_GAP: u64 = 2 << 20;
/// A longer record is worth the usual pipeline's set-up.
const LONGEST_QUICK: u64 = 64 << 10;

pub struct Index {
    input: Arc<Input>,
    file: IndexFile,
    /// The segment that `get` read last, and its file. Never waited for: a fork could leave it locked.
    last_opened: Mutex<Option<(usize, Opened)>>,
}

impl Index {
    /// Saved at `path` and reused from there, or else held in memory.
    pub fn new(input: Arc<Input>, path: Option<&Path>) -> Result<(Self, Skipped)> {
        input.refuse_pipes("indexed")?;
        let mut skipped = Skipped::default();
        let file = match path {
            Some(path) => IndexFile::open_or_build(&input, path, &mut skipped)?,
            None => IndexFile::in_memory(&input, &mut skipped)?,
        };
        Ok((Self { input, file, last_opened: Mutex::default() }, skipped))
    }

    pub fn from_bytes(input: Arc<Input>, bytes: Vec<u8>) -> Result<Self> {
        let file = IndexFile::parse(Arc::new(bytes), 0, &input)?;
        Ok(Self { input, file, last_opened: Mutex::default() })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let IndexFile { stored, pages_at, .. } = &self.file;
        stored.read_range(*pages_at..stored.size())
    }

    pub fn records(&self) -> u64 {
        self.file.records
    }

    /// The records with these numbers, as an input of their own.
    pub fn range(&self, records: Range<u64>) -> Result<Input> {
        let (mut pages, mut segments) = (self.pages(2), Vec::new());
        let mut first = records.start;
        while first < records.end.min(self.records()) {
            let (number, own) = self.segment_of(first);
            let from = (first > own.start).then(|| self.position(&mut pages, first)).transpose()?;
            let to = (records.end < own.end)
                .then(|| self.position(&mut pages, records.end))
                .transpose()?;
            segments.push(self.input.spec.narrow(&self.input.segments[number], from, to));
            first = own.end;
        }
        Ok(self.input.with_segments(segments))
    }

    /// One short record of a plain local file, by one read. `None` leaves it to `take`, which also
    /// reports whatever is wrong.
    pub fn get(&self, record: u64) -> Option<Picks> {
        let (segment, own) = self.segment_of(record);
        let (spec, file) = (&self.input.spec, &self.input.segments[segment].file);
        let is_plain = spec.codec(file).is_none() && !file.is_packed();
        if record + 1 == own.end || !is_plain || scheme(&file.path).is_some() {
            return None;
        }
        let mut pages = self.pages(2);
        let [from, to] = [record, record + 1].map(|at| self.position(&mut pages, at).ok());
        let (from, to) = from.zip(to).filter(|(from, to)| from.skip == 0 && to.skip == 0)?;
        let is_quick = |&length: &u64| length <= LONGEST_QUICK && to.offset <= file.size;
        let length = to.offset.checked_sub(from.offset).filter(is_quick)?;

        let (stored, parser) = self.opened(segment)?;
        let mut bytes = vec![0; length as usize];
        stored.read_exact_at(&mut bytes, from.offset).ok()?;
        let batch = parser.parse(bytes.into(), from.offset, Depth::Decoded).batch;
        let is_it = !batch.is_empty() && batch.offset(0) == from.offset;
        is_it.then(|| Picks { batch, file: file.clone(), records: vec![0] })
    }

    /// The last file stays open, since each read shows whether it has changed.
    fn opened(&self, segment: usize) -> Option<Opened> {
        let file = &self.input.segments[segment].file;
        let mut last = self.last_opened.try_lock().ok();
        if let Some(Some((number, opened))) = last.as_deref()
            && *number == segment
        {
            return Some(opened.clone());
        }
        let opened = self.input.spec.open_file(file, 0..0).ok()?;
        if let Some(last) = &mut last {
            **last = Some((segment, opened.clone()));
        }
        Some(opened)
    }

    /// Starts reading the `wanted` records, whose numbers must rise and be under `records()`.
    pub fn take(&self, wanted: Vec<u64>) -> Result<Take> {
        let mut pages = self.pages(wanted.len());
        let mut runs = Vec::<Run>::new();
        for (count, &record) in wanted.iter().enumerate() {
            if count % 4096 == 4095 {
                interrupt::check()?;
            }
            let (segment, own) = self.segment_of(record);
            let from = self.position(&mut pages, record)?;
            let to = (record + 1 < own.end)
                .then(|| self.position(&mut pages, record + 1))
                .transpose()?;
            match runs.last_mut() {
                Some(run) if run.segment == segment && self.reads_on(run, from) => run.to = to,
                _ => runs.push(Run { segment, first: record, from, to }),
            }
        }
        let narrow = |run: &Run| {
            self.input.spec.narrow(&self.input.segments[run.segment], Some(run.from), run.to)
        };
        let input = Arc::new(self.input.with_segments(runs.iter().map(narrow).collect()));
        let scan = input.scan(Arc::new(Records(Depth::Decoded)));
        let upcoming = runs.iter().map(|run| run.first).collect();
        Ok(Take { input, scan, upcoming, wanted, found: 0 })
    }

    fn reads_on(&self, run: &Run, next: Position) -> bool {
        let segment = &self.input.segments[run.segment];
        let gap = next.offset.saturating_sub(run.to.map_or(0, |to| to.offset));
        match self.input.spec.codec(&segment.file) {
            _ if segment.file.is_packed() => true,
            None => gap <= PLAIN_GAP,
            Some(_) if gap <= CHECKPOINT_GAP => true,
            Some(_) => self
                .input
                .checkpoints_to_seek(segment)
                .is_none_or(|checkpoints| checkpoints.first_from(next.offset - gap) > next.offset),
        }
    }

    fn pages(&self, lookups: usize) -> PageReader<'_> {
        let IndexFile { stored, pages_at, directory_at, .. } = &self.file;
        let dense = stored.size() / (lookups as u64 + 1) < 2 << 10;
        PageReader::new(
            &**stored,
            *pages_at,
            *directory_at,
            if dense && lookups > 8 { 32 << 10 } else { 0 },
        )
    }

    /// The segment that holds a record, and the numbers of all its records.
    fn segment_of(&self, record: u64) -> (usize, Range<u64>) {
        let starts = &self.file.segments;
        let next = starts.partition_point(|start| start.record <= record);
        (
            next - 1,
            starts[next - 1].record..starts.get(next).map_or(self.records(), |start| start.record),
        )
    }

    fn position(&self, pages: &mut PageReader<'_>, record: u64) -> Result<Position> {
        let (segment, own) = self.segment_of(record);
        let address = pages.get(record)?;
        // The records of a compressed block share an address, so look for the block's first.
        let (mut low, mut first) = (own.start, record);
        if record > low && pages.get(record - 1)? == address {
            while low < first {
                let middle = low.midpoint(first);
                if pages.get(middle)? < address { low = middle + 1 } else { first = middle }
            }
        }
        let offset = address.wrapping_sub(self.file.segments[segment].base);
        if offset >= i64::MAX as u64 {
            return Err(damaged());
        }
        let Segment { from, .. } = &self.input.segments[segment];
        let left_out = from.filter(|from| from.offset == offset).map_or(0, |from| from.skip);
        let anchor = from.and_then(|from| from.anchor);
        Ok(Position { offset, skip: (record - first) as usize + left_out, anchor })
    }
}

/// Wanted records that are near enough to be read in one go.
struct Run {
    segment: usize,
    first: u64,
    from: Position,
    to: Option<Position>,
}

pub struct Take {
    input: Arc<Input>,
    scan: Scan<Batch>,
    /// For each run, the number of the next record to arrive.
    upcoming: Vec<u64>,
    wanted: Vec<u64>,
    found: usize,
}

/// A batch, and which of its records are the next wanted ones.
pub struct Picks {
    pub batch: Batch,
    pub file: Arc<FileInfo>,
    pub records: Vec<usize>,
}

impl Take {
    /// The next picks, up to about `weight` bytes of them; none once all are found.
    pub fn next_picks(&mut self, mut weight: usize) -> Result<Vec<Picks>> {
        let mut picks = Vec::new();
        while weight > 0 && self.found < self.wanted.len() {
            let gone =
                || Error::changed("an indexed record is gone; make the format and its index again");
            let Some(delivery) = self.scan.next_delivery()? else {
                return Err(gone().in_file(&self.input.segments[self.upcoming.len() - 1].file.path));
            };
            let (batch, file) =
                (delivery.value, self.input.segments[delivery.segment].file.clone());
            let first = self.upcoming[delivery.segment];
            self.upcoming[delivery.segment] += batch.len() as u64;
            if self.wanted[self.found] < first {
                return Err(gone().in_file(&file.path));
            }
            let later = self.wanted[self.found..].iter().map(|record| (record - first) as usize);
            let records: Vec<_> = later.take_while(|&record| record < batch.len()).collect();
            self.found += records.len();
            if !records.is_empty() {
                weight = weight.saturating_sub(batch.weight() + 512);
                picks.push(Picks { batch, file, records });
            }
        }
        Ok(picks)
    }
}
