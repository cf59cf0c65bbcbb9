//! Records by number. A lookup becomes a small segment, and goes through the usual pipeline.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::index_file::IndexFile;
use super::index_pages::{PageReader, damaged};
use super::plan::Cuts;
use super::{Input, Records, Scan};
use crate::batch::{Batch, Depth, Position, Skipped};
use crate::error::{Error, Result};
use crate::parallel::interrupt;
use crate::split::Segment;
use crate::storage::FileInfo;

/// Reading through a gap this long costs about what a separate read would.
const PLAIN_GAP: u64 = 8 << 10;
const CHECKPOINT_GAP: u64 = 2 << 20;

pub struct Index {
    input: Arc<Input>,
    file: IndexFile,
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
        Ok((Self { input, file }, skipped))
    }

    pub fn from_bytes(input: Arc<Input>, bytes: Vec<u8>) -> Result<Self> {
        Ok(Self { file: IndexFile::parse(Arc::new(bytes), 0, &input)?, input })
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let IndexFile { stored, pages_at, .. } = &self.file;
        let mut bytes = vec![0; (stored.size() - pages_at) as usize];
        stored.read_exact_at(&mut bytes, *pages_at).map(|()| bytes)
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
            None => gap <= PLAIN_GAP,
            Some(_) if gap <= CHECKPOINT_GAP => true,
            Some(_) => match self.input.cuts(segment) {
                Cuts::AtCheckpoints(checkpoints) => {
                    checkpoints.cut_at_or_after(next.offset - gap) > next.offset
                }
                _ => true,
            },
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
