//! What a state notes of a live log, whose size and time say nothing of whether it is the same.

use std::ops::ControlFlow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::state::fingerprint;
use super::{Delivery, Input, InputPosition, Records, ResumePoint};
use crate::batch::{Batch, Column, Depth, Position};
use crate::error::{Error, InFile, Result};
use crate::split::Segment;
use crate::storage::FileKind;

const HEAD_SIZE: u64 = 1024;
/// How far back the first search for the start of a record goes.
const FIRST_LOOK_BACK: u64 = 4096;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Growth {
    /// A length, and the fingerprint of that much of the last file. They show a log that was
    /// emptied and written again.
    head: Option<(u64, String)>,
    /// The fingerprint of the record just before the bookmark, which may have been unfinished.
    #[serde(default)]
    last: Option<String>,
    /// Older states have only that record's size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    last_size: Option<usize>,
}

impl Growth {
    fn of_head(head: Option<&[u8]>) -> Self {
        Self { head: head.map(|head| (head.len() as u64, fingerprint(head))), ..Self::default() }
    }

    pub fn note_last(&mut self, batch: &Batch, record: usize) {
        (self.last, self.last_size) = (Some(record_fingerprint(batch, record)), None);
    }

    /// Whether the batch starts with something other than the record that was noted.
    fn last_differs(&self, batch: &Batch) -> bool {
        let size = || strings_of(batch, 0).map(|it| it.len()).sum::<usize>();
        self.last.as_ref().is_some_and(|was| *was != record_fingerprint(batch, 0))
            || self.last_size.is_some_and(|was| was != size())
    }
}

/// A record's cells, where those are strings or rows.
fn strings_of(batch: &Batch, record: usize) -> impl Iterator<Item = Vec<u8>> {
    batch.columns.iter().map(move |column| {
        let mut bytes = Vec::new();
        match column {
            Column::Strings(strings) => bytes.extend_from_slice(strings.get(record)),
            Column::Rows(rows) => rows.print(record, &mut bytes),
            _ => {}
        }
        bytes
    })
}

fn record_fingerprint(batch: &Batch, record: usize) -> String {
    let cells = strings_of(batch, record).map(|bytes| fingerprint(&bytes));
    fingerprint(cells.collect::<String>().as_bytes())
}

impl Input {
    /// The log as it is now, if this is one. A reader notes it before its first record, since the
    /// log may have been written anew by the time that a state is saved.
    pub fn growth(&self) -> Option<Growth> {
        // A log that has been moved away since must not stop its reader from saving a state.
        self.spec.growing.then(|| Growth::of_head(self.head().ok().flatten().as_deref()))
    }

    fn head(&self) -> Result<Option<Vec<u8>>> {
        let last = self.segments.last().map(|last| &last.file);
        let Some(file) = last.filter(|file| file.kind == FileKind::File) else { return Ok(None) };
        let stored = self.spec.open_stored(file, 0..0)?;
        stored.read_range(0..file.size.min(HEAD_SIZE)).map(Some).in_file(&file.path)
    }

    /// Moves `bookmark` back over a record that has changed, so that its true end is not lost.
    pub(super) fn after_growth(
        &self,
        growth: &Growth,
        bookmark: InputPosition,
    ) -> Result<ResumePoint> {
        let head = self.head()?;
        if let (Some((length, was)), Some(head), Some(last)) =
            (&growth.head, &head, self.segments.last())
            && head.get(..*length as usize).map(fingerprint).as_ref() != Some(was)
        {
            let cause = "the state is from a log that has since been emptied or written anew";
            return Err(Error::invalid(cause).in_file(&last.file.path));
        }
        let now = Growth::of_head(head.as_deref());
        let changed = match bookmark.position {
            Some(position) => {
                self.changed_record(growth, &self.segments[bookmark.segment], position)?
            }
            None => None,
        };
        let (bookmark, growth) = match changed {
            Some(start) => (InputPosition { position: Some(start), ..bookmark }, now),
            None => (bookmark, Growth { head: now.head, ..growth.clone() }),
        };
        Ok(ResumePoint { bookmark, growth: self.spec.growing.then_some(growth) })
    }

    /// Where the last record before `position` starts, if it is no longer what was read.
    fn changed_record(
        &self,
        growth: &Growth,
        segment: &Segment,
        position: Position,
    ) -> Result<Option<Position>> {
        if let Some(start) = self.record_running_over(segment, position.offset)? {
            return Ok(Some(start));
        }
        let Some(skip) = position.skip.checked_sub(1) else { return Ok(None) };
        let (before_last, mut differs) = (Position { skip, ..position }, false);
        self.look_through(self.spec.narrow(segment, Some(before_last), None), |delivery| {
            if delivery.value.is_empty() {
                return ControlFlow::Continue(());
            }
            differs = growth.last_differs(&delivery.value);
            ControlFlow::Break(())
        })?;
        Ok(differs.then_some(before_last))
    }

    /// The record that has taken in the one that started at `offset`. That happens when half a
    /// line matched `record_start` and the whole line does not.
    fn record_running_over(&self, segment: &Segment, offset: u64) -> Result<Option<Position>> {
        if self.spec.layout.record_start().is_none() || self.spec.codec(&segment.file).is_some() {
            return Ok(None);
        }
        let (mut reach, mut start, mut earlier) = (FIRST_LOOK_BACK, offset, None);
        while earlier.is_none() && start > segment.start {
            start = offset.saturating_sub(reach).max(segment.start);
            self.look_through(segment.part(start..offset), |Delivery { value: batch, .. }| {
                let offsets = (0..batch.len()).map(|record| batch.offset(record));
                earlier = offsets.take_while(|&at| at < offset).last().or(earlier);
                ControlFlow::Continue(())
            })?;
            reach = reach.saturating_mul(8);
        }
        let Some(earlier) = earlier.map(Position::at) else { return Ok(None) };
        let alone = self.spec.narrow(segment, Some(earlier), Some(Position { skip: 1, ..earlier }));
        let mut end = 0;
        self.look_through(alone, |delivery| {
            end = delivery.range.end;
            ControlFlow::Break(())
        })?;
        Ok((end > offset).then_some(earlier))
    }

    fn look_through(
        &self,
        segment: Segment,
        mut visit: impl FnMut(Delivery<Batch>) -> ControlFlow<()>,
    ) -> Result<()> {
        let input = Arc::new(self.with_segments(vec![segment]).without_keys());
        let mut scan = input.scan(Arc::new(Records(Depth::Decoded)));
        while let Some(delivery) = scan.next_delivery()? {
            if visit(delivery).is_break() {
                break;
            }
        }
        Ok(())
    }
}
