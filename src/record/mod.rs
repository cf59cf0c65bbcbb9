//! Where records begin and end, over slices, with no I/O.
//!
//! Exactly-once rests on one idea. A *safe break* is a break between records that can be recognised
//! without reading from the start. The range `start..end` holds the records from the first safe
//! break decided at or after `start` to the first decided at or after `end`. Adjacent ranges find
//! the same break, so they neither overlap nor leave a gap.

pub mod csv;
pub mod documents;
pub mod encoding;
pub mod fixed;
pub mod line_scan;
pub mod lines;
mod record_start;
pub mod sequence;
pub mod terminator;
pub mod value;
pub mod writable;

use crate::error::Result;

/// Some bytes of a stream.
#[derive(Clone, Copy)]
pub struct Window<'a> {
    pub bytes: &'a [u8],
    /// Where `bytes` begins in the stream.
    pub offset: u64,
    /// Nothing follows `bytes`.
    pub at_end: bool,
}

/// The gap between two records, as indexes into a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Break {
    /// Where the earlier record ends.
    pub start: usize,
    /// The byte whose split owns the later record.
    pub decided: usize,
    /// Where the later record begins.
    pub next: usize,
}

impl Break {
    /// Between records that have no terminator.
    pub fn at(index: usize) -> Self {
        Self { start: index, decided: index, next: index }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    Found(Break),
    /// There is none before this index. With more bytes, search again from there.
    Resume(usize),
}

pub trait Boundaries: Send + Sync {
    /// The break that a left-to-right read meets next. `from` is a record's start or a `Resume`.
    fn next_break(&self, window: Window<'_>, from: usize) -> Result<Search>;

    /// The first safe break decided at or after `from`, which may be any index.
    fn safe_break(&self, window: Window<'_>, from: usize) -> Search;

    /// The same, given an earlier index that is `known` to be a record's start or a `Resume`.
    fn break_after(&self, window: Window<'_>, _known: usize, from: usize) -> Search {
        self.safe_break(window, from)
    }

    /// Set where `safe_break` is right only outside quotes: it finds such a place before an offset.
    fn look_back(&self, _from: u64) -> Option<csv::LookBack> {
        None
    }

    /// Fails if a stream whose `last` records these are was cut short.
    fn check_end(&self, _last: &[u8]) -> Result<()> {
        Ok(())
    }

    /// How many bytes before `from` a window must hold for `safe_break`.
    fn lookback(&self) -> usize {
        0
    }

    /// Where the first record begins, after any header.
    fn first_record(&self) -> u64 {
        0
    }
}
