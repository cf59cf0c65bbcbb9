//! Records that all have one length.

use super::{Boundaries, Break, Search, Window};
use crate::error::Result;

#[derive(Clone, Copy, Debug)]
pub struct FixedLength(pub usize);

impl Boundaries for FixedLength {
    fn next_break(&self, window: Window<'_>, from: usize) -> Result<Search> {
        Ok(match from + self.0 {
            next if next <= window.bytes.len() => Search::Found(Break::at(next)),
            _ => Search::Resume(from),
        })
    }

    fn safe_break(&self, window: Window<'_>, from: usize) -> Search {
        let next = (window.offset + from as u64).next_multiple_of(self.0 as u64) - window.offset;
        match next <= window.bytes.len() as u64 {
            true => Search::Found(Break::at(next as usize)),
            false => Search::Resume(window.bytes.len()),
        }
    }
}
