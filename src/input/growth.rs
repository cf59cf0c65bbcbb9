//! What a state notes of a live log, whose size and time say nothing of whether it is the same.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::state::fingerprint;
use super::{Bookmark, Input, Place, Records};
use crate::batch::{Batch, Column, Depth, Position};
use crate::error::{Error, InFile, Result};
use crate::storage::FileKind;

const HEAD_SIZE: u64 = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Growth {
    /// A length, and the fingerprint of that much of the last file. They show a log that was
    /// emptied and written again.
    head: Option<(u64, String)>,
    /// The size of the record just before the bookmark, which may have been unfinished.
    pub last_size: Option<usize>,
}

impl Batch {
    /// The bytes of a record's key and value, where those are strings.
    pub fn size_of(&self, record: usize) -> usize {
        let size = |column: &Column| match column {
            Column::Strings(strings) => strings.range(record).len(),
            _ => 0,
        };
        size(&self.key) + size(&self.value)
    }
}

impl Input {
    /// The log as it is now, if this is one. A reader notes it before its first record, since the
    /// log may have been written anew by the time that a state is saved.
    pub fn growth(&self) -> Option<Growth> {
        // A log that has been moved away since must not stop its reader from saving a state.
        let head = || self.head(HEAD_SIZE).ok().flatten();
        self.spec.growing.then(|| Growth { head: head(), last_size: None })
    }

    fn head(&self, most: u64) -> Result<Option<(u64, String)>> {
        let last = self.segments.last().map(|last| &last.file);
        let Some(file) = last.filter(|file| file.kind == FileKind::File) else { return Ok(None) };
        let length = file.size.min(most).min(HEAD_SIZE);
        let head = self.spec.open_stored(file, 0..0)?.read_range(0..length).in_file(&file.path)?;
        Ok(Some((head.len() as u64, fingerprint(&head))))
    }

    /// Moves `bookmark` back over a record that has changed, so that its true end is not lost.
    pub(super) fn after_growth(
        self: &Arc<Self>,
        growth: &Growth,
        bookmark: Bookmark,
    ) -> Result<Place> {
        let now = self.growth();
        let at = |bookmark, last_size| Place {
            bookmark,
            growth: now.map(|now| Growth { last_size, ..now }),
        };
        if let Some((length, _)) = growth.head
            && self.head(length)? != growth.head
            && let Some(last) = self.segments.last()
        {
            let cause = "the state is from a log that has since been emptied or written anew";
            return Err(Error::invalid(cause).in_file(&last.file.path));
        }
        let Some(position) = bookmark.position.filter(|position| position.skip > 0) else {
            return Ok(at(bookmark, None));
        };
        let position = Some(Position { skip: position.skip - 1, ..position });
        let before_last = Bookmark { position, ..bookmark };
        let mut scan = self.scan_from(Arc::new(Records(Depth::Decoded)), before_last);
        while let Some(delivery) = scan.next_delivery()? {
            if !delivery.value.is_empty() {
                // It shrinks when its end turns out to be the start of a delimiter or of a record.
                if growth.last_size.is_some_and(|was| delivery.value.size_of(0) != was) {
                    return Ok(at(before_last, None));
                }
                break;
            }
        }
        Ok(at(bookmark, growth.last_size))
    }
}
