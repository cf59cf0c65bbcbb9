//! Finds the 48-bit markers that start blocks. They lie at any bit, and can occur by chance.

use std::collections::VecDeque;

use memchr::memmem;
use mibz2::block::BLOCK_MAGIC;

use crate::codec::stored::{Buffered, Stored};
use crate::error::Result;

pub const MARKER_BITS: u64 = 48;
/// A marker touches at most this many bytes after its first.
const MARKER_REACH: usize = 6;
const SCAN_SIZE: usize = 64 << 10;

/// The `count` bits, at most 56, from `bit` on; `None` if `bytes` end sooner.
pub fn bits_at(bytes: &[u8], bit: u64, count: u64) -> Option<u64> {
    let end = (bit + count).div_ceil(8);
    let touched = bytes.get((bit / 8) as usize..end as usize)?;
    let value = touched.iter().fold(0, |value, &byte| value << 8 | u64::from(byte));
    Some(value >> (8 * end - bit - count) & ((1 << count) - 1))
}

/// The first bit of every whole block marker in `bytes`, ascending.
pub fn markers_in(bytes: &[u8]) -> Vec<u64> {
    let mut found = Vec::new();
    for shift in 0..8 {
        // Whatever the shift, the marker fixes the five bytes after its first.
        let pattern = (BLOCK_MAGIC << (16 - shift)).to_be_bytes();
        let starts = memmem::find_iter(bytes.get(1..).unwrap_or_default(), &pattern[1..6]);
        let bits = starts.map(|byte| 8 * byte as u64 + shift);
        found.extend(bits.filter(|&bit| bits_at(bytes, bit, MARKER_BITS) == Some(BLOCK_MAGIC)));
    }
    found.sort_unstable();
    found
}

/// Scans ahead of a reader, consuming nothing.
#[derive(Default)]
pub struct Scanner {
    /// Places in the file, in bits, ascending.
    pub found: VecDeque<u64>,
    /// Every marker that starts before this byte has been seen.
    pub scanned: u64,
    pub at_end: bool,
}

impl Scanner {
    pub fn scan_more(&mut self, stored: &mut Buffered) -> Result<()> {
        let position = stored.position();
        let start = self.scanned.max(position);
        let skipped = (start - position) as usize;
        let bytes = &stored.peek(skipped + SCAN_SIZE + MARKER_REACH)?[skipped..];
        let bytes = &bytes[..bytes.len().min(SCAN_SIZE + MARKER_REACH)];
        self.at_end = bytes.len() < SCAN_SIZE + MARKER_REACH;
        let length = if self.at_end { bytes.len() } else { SCAN_SIZE } as u64;
        let own = markers_in(bytes).into_iter().filter(|bit| bit / 8 < length);
        self.found.extend(own.map(|bit| 8 * start + bit));
        self.scanned = start + length;
        Ok(())
    }
}
