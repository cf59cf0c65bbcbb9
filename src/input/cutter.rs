//! Cuts decoded bytes into buffers of whole records. The split-boundary rule lives here alone.

use bytes::Bytes;

use crate::batch::{Buffer, Limits, Skipped};
use crate::codec::Decoder;
use crate::error::{Error, Result};
use crate::parallel::{interrupt, portion};
use crate::record::{Boundaries, Search, Window};

/// How far past a range's end the first read goes, in the hope of holding its last record.
const FIRST_OVERSHOOT: usize = 4 << 10;
/// A byte order mark does not count towards a record's size.
const LONGEST_MARK: usize = 4;

/// What the cutter is doing, and the stream offset at which it goes on.
#[derive(Clone, Copy)]
pub enum Phase {
    /// Looking for the first safe break.
    Syncing(u64),
    /// At the start of a record.
    Reading(u64),
    /// Passing over a record that is too large.
    Discarding(u64),
}

/// Stream offsets at which to stop; the first to apply wins, and `u64::MAX` is never.
#[derive(Clone, Copy)]
pub struct Until {
    /// At the first safe break decided here or later.
    pub near: u64,
    /// Exactly here, where a record is known to start.
    pub exact: u64,
    /// Whether `exact` is where the file ends.
    pub is_file_end: bool,
    /// Before the first record that starts here or later.
    pub before: u64,
}

/// Whole records, and then what came after them.
#[derive(Default)]
pub struct Cut {
    pub bytes: Bytes,
    pub offset: u64,
    pub skipped: Skipped,
    pub fault: Option<Error>,
    pub last: bool,
}

pub struct Cutter {
    pub decoder: Box<dyn Decoder>,
    phase: Phase,
    until: Until,
    limits: Limits,
    read_size: usize,
    /// Deliver what has come, rather than wait for a full buffer.
    live: bool,
    buffer: Buffer,
    /// `buffer[..filled]` holds the stream from `offset`.
    offset: u64,
    filled: usize,
    at_end: bool,
    overshoot: usize,
}

impl Cutter {
    /// The decoder's next byte is the stream's byte `offset`, which is not after `phase`'s.
    pub fn new(
        (decoder, offset): (Box<dyn Decoder>, u64),
        (phase, until): (Phase, Until),
        limits: Limits,
        read_size: usize,
    ) -> Self {
        Self {
            decoder,
            phase,
            until,
            limits,
            read_size,
            live: false,
            buffer: Buffer::default(),
            offset,
            filled: 0,
            at_end: false,
            overshoot: FIRST_OVERSHOOT.min(read_size),
        }
    }

    /// For a pipe, whose `head` was already taken from the decoder.
    pub fn live(mut self, head: &[u8]) -> Self {
        self.buffer.grow(head.len(), 0);
        self.buffer[..head.len()].copy_from_slice(head);
        (self.filled, self.live) = (head.len(), true);
        self
    }

    /// The bytes that have been read and not yet given.
    pub fn held(&self) -> Window<'_> {
        Window { bytes: &self.buffer[..self.filled], offset: self.offset, at_end: self.at_end }
    }

    /// The records that the last `read` completed, if any, and then its failure, if it matters.
    pub fn records(&mut self, boundaries: &dyn Boundaries, failed_read: Option<Error>) -> Cut {
        let mut cut = Cut::default();
        match self.cut(boundaries, &mut cut) {
            Ok(true) => cut.last = true,
            Ok(false) => cut.fault = failed_read.map(|error| error.at(self.focus())),
            Err(error) => cut.fault = Some(error),
        }
        cut.last |= cut.fault.is_some();
        cut
    }

    fn focus(&self) -> u64 {
        let (Phase::Syncing(at) | Phase::Reading(at) | Phase::Discarding(at)) = self.phase;
        at
    }

    /// Reads once. What came before a failure is held too.
    pub fn read(&mut self, boundaries: &dyn Boundaries) -> Result<()> {
        let spent = self.focus().saturating_sub(self.offset + boundaries.lookback() as u64);
        let spent = spent.min(self.filled as u64) as usize;
        self.buffer.copy_within(spent..self.filled, 0);
        self.offset += spent as u64;
        self.filled -= spent;

        let target = self.target();
        self.buffer.grow(target, self.filled);
        while self.filled < target && !self.at_end {
            interrupt::check()?;
            let count = self.decoder.read(&mut self.buffer[self.filled..target])?;
            self.filled += count;
            self.at_end = count == 0;
            if self.live && self.filled < portion(self.read_size) {
                break;
            }
        }
        self.at_end |= self.offset + self.filled as u64 >= self.until.exact;
        Ok(())
    }

    /// How many bytes to hold after this read. It grows by a factor while no record ends, so that
    /// searching the buffer again each time stays linear.
    fn target(&mut self) -> usize {
        let held = self.filled;
        let largest_useful =
            (self.limits.max_record_size + self.read_size).max(held + held / 4 + 1);
        let grown = (2 * held).min(largest_useful);
        let mut target = grown.max(portion(self.read_size));
        let near = self.until.near.saturating_sub(self.offset);
        if near <= (target + self.overshoot) as u64 {
            target = grown.max(held.max(near as usize) + self.overshoot);
            self.overshoot = (8 * self.overshoot).min(self.read_size);
        }
        (target as u64).min(self.until.exact.saturating_sub(self.offset)).max(held as u64) as usize
    }

    /// Moves on as far as the buffer allows. True when the range is finished.
    fn cut(&mut self, boundaries: &dyn Boundaries, cut: &mut Cut) -> Result<bool> {
        let view = View {
            window: Window {
                bytes: &self.buffer[..self.filled],
                offset: self.offset,
                at_end: self.at_end,
            },
            boundaries,
            near: self.until.near.min(self.decoder.owned_end().unwrap_or(u64::MAX)),
        };
        let Some(focus) = view.index(self.focus()) else { return Ok(self.at_end) };
        let start = match self.phase {
            Phase::Reading(_) => focus,
            Phase::Syncing(_) => match boundaries.safe_break(view.window, focus) {
                Search::Found(found) if view.offset(found.decided) < view.near => found.next,
                Search::Found(_) => return Ok(true),
                Search::Resume(resume) => {
                    self.phase = Phase::Syncing(view.offset(resume));
                    return Ok(self.at_end || view.offset(resume) >= view.near);
                }
            },
            Phase::Discarding(_) => match boundaries.next_break(view.window, focus)? {
                Search::Found(found) if view.range_end(focus) == Some(found.next) => {
                    return Ok(true);
                }
                Search::Found(found) => found.next,
                Search::Resume(resume) => {
                    self.phase = Phase::Discarding(view.offset(resume));
                    return Ok(self.at_end);
                }
            },
        };

        let (mut end, mut unfinished) = match view.range_end(start) {
            Some(end) => (end, None),
            None if self.at_end => match boundaries.check_end(&view.window.bytes[start..]) {
                Err(short)
                    if view.offset(self.filled) < self.until.exact || self.until.is_file_end =>
                {
                    (view.whole_records(start).0, Some(Err(short.at(view.offset(self.filled)))))
                }
                _ => (self.filled, None),
            },
            None => view.whole_records(start),
        };
        if view.offset(end) >= self.until.before {
            (end, unfinished) = (view.first_record_from(start, self.until.before).min(end), None);
        }
        cut.offset = view.offset(start);
        self.phase = Phase::Reading(view.offset(end));
        let outcome = match unfinished {
            None => Ok(true),
            Some(Err(damage)) => Err(damage),
            Some(Ok(resume)) if resume - end > self.limits.max_record_size + LONGEST_MARK => {
                let error = self.limits.too_large().at(view.offset(end));
                self.phase = Phase::Discarding(view.offset(resume));
                match self.limits.skip_bad_records {
                    true => {
                        cut.skipped = Skipped::one(error);
                        Ok(false)
                    }
                    false => Err(error),
                }
            }
            Some(Ok(_)) => Ok(false),
        };
        if end > start {
            let kept_from = match outcome {
                Ok(false) => end.saturating_sub(boundaries.lookback()),
                _ => self.filled,
            };
            cut.bytes = self.replace_buffer(kept_from).freeze(start..end);
        }
        outcome
    }

    /// Carries the bytes from `kept_from` over to a new buffer, and returns the old one.
    fn replace_buffer(&mut self, kept_from: usize) -> Buffer {
        let kept = &self.buffer[kept_from..self.filled];
        let size = if kept.is_empty() { 0 } else { kept.len().max(portion(self.read_size)) };
        let mut fresh = Buffer::of_at_least(size);
        fresh[..kept.len()].copy_from_slice(kept);
        self.filled = kept.len();
        self.offset += kept_from as u64;
        std::mem::replace(&mut self.buffer, fresh)
    }
}

/// Questions about the bytes now held.
struct View<'a> {
    window: Window<'a>,
    boundaries: &'a dyn Boundaries,
    near: u64,
}

impl View<'_> {
    fn offset(&self, index: usize) -> u64 {
        self.window.offset + index as u64
    }

    /// `None` if the offset is not read yet.
    fn index(&self, offset: u64) -> Option<usize> {
        let index = offset.saturating_sub(self.window.offset);
        (index <= self.window.bytes.len() as u64).then_some(index as usize)
    }

    /// Where the next range's first record starts, if that can be seen.
    fn range_end(&self, from: usize) -> Option<usize> {
        match self.boundaries.break_after(self.window, from, self.index(self.near)?.max(from)) {
            Search::Found(found) => Some(found.next),
            Search::Resume(_) => None,
        }
    }

    /// The end of the last whole record, and how far the one after it is known to run.
    fn whole_records(&self, start: usize) -> (usize, Option<Result<usize>>) {
        // A safe break near the end saves walking every record on this, the serial, stage.
        let length = self.window.bytes.len();
        let tails = std::iter::successors(Some(256), |tail| Some(8 * tail));
        let shortcut = tails.take_while(|&tail| tail < length - start).find_map(|tail| match self
            .boundaries
            .break_after(self.window, start, length - tail)
        {
            Search::Found(found) => Some(found.next),
            Search::Resume(_) => None,
        });
        let mut end = shortcut.unwrap_or(start);
        loop {
            match self.boundaries.next_break(self.window, end) {
                Ok(Search::Found(found)) => end = found.next,
                Ok(Search::Resume(resume)) => return (end, Some(Ok(resume))),
                Err(damage) => return (end, Some(Err(damage))),
            }
        }
    }

    fn first_record_from(&self, mut start: usize, offset: u64) -> usize {
        while self.offset(start) < offset {
            match self.boundaries.next_break(self.window, start) {
                Ok(Search::Found(found)) => start = found.next,
                _ => return self.window.bytes.len(),
            }
        }
        start
    }
}
