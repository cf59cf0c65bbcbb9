//! Any number of runs as one sorted stream, in bounded memory.

use super::entry::{Entry, prefix};
use super::run::{Cursor, Run, RunWriter, Span};
use super::spill::SpillFile;
use crate::error::Result;
use crate::parallel::interrupt;

const ENTRIES_BETWEEN_CHECKS: usize = 4096;

/// Equal keys come in the order of their runs.
pub struct Merge {
    cursors: Vec<Cursor>,
    /// A binary min-heap of the unfinished cursors: the start of each one's key, and its number.
    heap: Vec<(u128, usize)>,
}

impl Merge {
    /// The keys from `low` up to `high`. If the runs' buffers would take more than `memory`,
    /// neighbours are first merged into longer runs.
    pub fn new(runs: &[Run], low: &[u8], high: Option<&[u8]>, memory: usize) -> Result<Self> {
        let span = |run: &Run| interrupt::check().and_then(|()| run.span(low, high));
        let mut spans = runs.iter().map(span).collect::<Result<Vec<_>>>()?;
        spans.retain(|span| span.memory() > 0);
        while spans.len() > 2 && spans.iter().map(Span::memory).sum::<usize>() > memory {
            let (file, mut rest) = (SpillFile::unnamed()?, spans.into_iter().peekable());
            spans = Vec::new();
            while rest.peek().is_some() {
                let mut group: Vec<_> = rest.by_ref().take(2).collect();
                let mut used: usize = group.iter().map(Span::memory).sum();
                while let Some(span) = rest.next_if(|span| used + span.memory() <= memory) {
                    used += span.memory();
                    group.push(span);
                }
                spans.push(Self::over(group)?.spill(&file)?.span(&[], None)?);
            }
        }
        Self::over(spans)
    }

    fn over(spans: Vec<Span>) -> Result<Self> {
        let cursors = spans.into_iter().map(Span::open).collect::<Result<Vec<_>>>()?;
        let head = |(at, cursor): (usize, &Cursor)| Some((prefix(cursor.entry()?.key), at));
        let heap = cursors.iter().enumerate().filter_map(head).collect();
        let mut merge = Self { cursors, heap };
        (0..merge.heap.len() / 2).rev().for_each(|at| merge.sift_down(at));
        Ok(merge)
    }

    fn spill(mut self, file: &SpillFile) -> Result<Run> {
        let range = file.append(|out| {
            let mut writer = RunWriter::new(out);
            self.drain(|entry| writer.push(entry))?;
            writer.finish()
        })?;
        Ok(Run { place: file.place(), range })
    }

    /// Gives `visit` every entry that is left.
    pub fn drain(&mut self, mut visit: impl FnMut(Entry<'_>) -> Result<()>) -> Result<()> {
        for count in 0usize.. {
            let Some(entry) = self.peek() else { break };
            visit(entry)?;
            self.advance()?;
            if count.is_multiple_of(ENTRIES_BETWEEN_CHECKS) {
                interrupt::check()?;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn peek(&self) -> Option<Entry<'_>> {
        self.cursors[self.heap.first()?.1].entry()
    }

    /// Moves past the entry that `peek` gave.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let cursor = &mut self.cursors[self.heap[0].1];
        cursor.advance()?;
        if let Some(entry) = cursor.entry() {
            self.heap[0].0 = prefix(entry.key);
        } else {
            self.heap.swap_remove(0);
        }
        self.sift_down(0);
        Ok(())
    }

    #[inline]
    fn precedes(&self, left: usize, right: usize) -> bool {
        let (left, right) = (self.heap[left], self.heap[right]);
        let whole = |at: usize| (self.cursors[at].entry().map(|entry| entry.key), at);
        if left.0 == right.0 { whole(left.1) < whole(right.1) } else { left.0 < right.0 }
    }

    fn sift_down(&mut self, mut at: usize) {
        while 2 * at + 1 < self.heap.len() {
            let mut child = 2 * at + 1;
            child += usize::from(child + 1 < self.heap.len() && self.precedes(child + 1, child));
            if !self.precedes(child, at) {
                break;
            }
            self.heap.swap(at, child);
            at = child;
        }
    }
}
