//! NLine's splits, which take a pass over the input to plan.

use std::sync::Arc;

use super::plan::{MOST_SPLITS, too_many_splits};
use super::{Delivery, Input, Records};
use crate::batch::{Depth, Position};
use crate::error::Result;
use crate::split::Segment;

/// The split being filled.
struct Group {
    segment: usize,
    from: Position,
    lines: u64,
    /// Where the lines seen so far end.
    end: u64,
}

impl Input {
    pub(super) fn nline_splits(self: &Arc<Self>, lines_per_split: u64) -> Result<Vec<Segment>> {
        self.refuse_pipes("planned by lines")?;
        let mut scan = self.scan(Arc::new(Records(Depth::Framed)));
        let (mut splits, mut open) = (Vec::new(), None::<Group>);
        while let Some(Delivery { value: batch, segment, range, anchor, .. }) =
            scan.next_delivery()?
        {
            splits.extend(
                open.take_if(|group| group.segment != segment).map(|last| self.split(last)),
            );
            // As in Hadoop, a file that holds only a byte order mark still has a split.
            let starts_file = range.start == 0 && self.segments[segment].from.is_none();
            if range.is_empty() || batch.is_empty() && !starts_file {
                continue;
            }
            let before = |record| Position { anchor, ..batch.position_before(record) };
            let from = || if batch.is_empty() { Position::at(0) } else { before(0) };
            let group =
                open.get_or_insert_with(|| Group { segment, from: from(), lines: 0, end: 0 });
            let lines_per_split =
                if self.segments[segment].uncut { u64::MAX } else { lines_per_split };
            let mut placed = 0;
            while batch.len() as u64 - placed > lines_per_split - group.lines {
                placed += lines_per_split - group.lines;
                let from = before(placed as usize);
                let full = std::mem::replace(group, Group { segment, from, lines: 0, end: 0 });
                splits.push(self.split(Group { end: from.offset, ..full }));
            }
            group.lines += batch.len() as u64 - placed;
            group.end = range.end;
            if splits.len() > MOST_SPLITS {
                return Err(too_many_splits("lines_per_split"));
            }
        }
        splits.extend(open.map(|last| self.split(last)));
        Ok(splits)
    }

    /// The range is Hadoop's, one byte early at both ends; the exact ends keep the count right.
    fn split(&self, Group { segment, from, end, .. }: Group) -> Segment {
        let file = self.segments[segment].file.clone();
        Segment {
            decoded: self.spec.codec(&file).is_some(),
            file,
            uncut: false,
            start: from.offset.saturating_sub(1),
            end: end - 1,
            from: Some(from),
            to: Some(Position::at(end)),
        }
    }
}
