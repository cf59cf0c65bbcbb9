//! Split planning: arithmetic on sizes, with no I/O.

mod combine;

use std::ops::Range;
use std::sync::Arc;

pub use combine::{combine_chunks, combine_pack};
use serde::{Deserialize, Serialize};

use crate::batch::Position;
use crate::storage::FileInfo;

/// The last split of a file may be this many times the split size.
pub const SPLIT_SLOP: f64 = 1.1;

/// The records of one file that belong to `start..end`: a split, a share, or the whole file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub file: Arc<FileInfo>,
    pub start: u64,
    pub end: u64,
    /// The range counts the bytes of a compressed file after decoding, rather than as stored.
    pub decoded: bool,
    /// Begin exactly here, whatever `start` is.
    pub from: Option<Position>,
    /// Stop here at the latest.
    pub to: Option<Position>,
    /// The user has asked that it stay in one piece.
    pub uncut: bool,
}

impl Segment {
    pub fn whole(file: Arc<FileInfo>) -> Self {
        Self { start: 0, end: file.size, file, decoded: false, from: None, to: None, uncut: false }
    }

    pub fn length(&self) -> u64 {
        self.end - self.start
    }

    /// The part within `range`. Parts that tile the segment hold its records once each.
    pub fn part(&self, range: Range<u64>) -> Self {
        let from = self.from.filter(|_| range.start == self.start);
        Self { start: range.start, end: range.end, from, ..self.clone() }
    }
}

pub fn compute_split_size(block_size: u64, min_size: u64, max_size: u64) -> u64 {
    min_size.max(max_size.min(block_size)).max(1)
}

/// The lengths that Hadoop cuts `length` bytes into. An empty file gives one empty split.
pub fn split_lengths(length: u64, split_size: u64) -> impl Iterator<Item = u64> {
    cut_up(length, move |left| match left as f64 / split_size as f64 > SPLIT_SLOP {
        true => split_size,
        false => left,
    })
}

/// Takes pieces off `length` until none is left, and at least one.
fn cut_up(length: u64, piece: impl Fn(u64) -> u64) -> impl Iterator<Item = u64> {
    let mut left = Some(length);
    std::iter::from_fn(move || {
        let taken = piece(left?);
        left = Some(left? - taken).filter(|&left| left > 0);
        Some(taken)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_slop_is_not_cut() {
        let lengths = |length| split_lengths(length, 10).collect::<Vec<_>>();
        assert_eq!(
            [0, 11, 12, 21, 22].map(lengths),
            [&[0][..], &[11], &[10, 2], &[10, 11], &[10, 10, 2]]
        );
    }

    #[test]
    fn the_minimum_beats_the_maximum() {
        assert_eq!(compute_split_size(128, 50, 10), 50);
        assert_eq!(compute_split_size(128, 1, 1000), 128);
    }
}
