//! Where a file can be entered, worked out here alone from its layout and its codec.

use std::ops::Range;

use super::Spec;
use crate::batch::{Entry, Layout};
use crate::record::encoding::Encoding;
use crate::split::Segment;
use crate::storage::FileKind;

/// How a segment's range stands for its records, and so where it may be cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CutPolicy {
    /// The range that starts the file has them all.
    Whole,
    /// The range counts the bytes of an uncompressed file.
    Bytes,
    /// It counts decoded bytes, which a reader reaches from a checkpoint or from the file's start.
    Decoded,
    /// It counts stored bytes, and has the records of the codec's blocks that start among them.
    Blocks {
        /// The byte in which the first block starts. It belongs to the range that starts the file.
        first: u64,
    },
}

impl Spec {
    pub(super) fn cut_policy(&self, segment: &Segment) -> CutPolicy {
        let entry = self.layout.access().entry;
        match self.codec(&segment.file) {
            _ if entry == Entry::AtStart || segment.file.kind == FileKind::Pipe => CutPolicy::Whole,
            _ if segment.file.is_packed() => CutPolicy::Whole,
            None => CutPolicy::Bytes,
            Some(_) if segment.file.member.is_some() => CutPolicy::Whole,
            Some(_) if segment.decoded => CutPolicy::Decoded,
            Some(codec) => match codec.first_findable_block() {
                Some(first) if entry == Entry::Anywhere => CutPolicy::Blocks { first },
                _ => CutPolicy::Whole,
            },
        }
    }

    /// Whether a pass might skip the rest of the file from its middle. A reader of a later part
    /// would not know of that fault, and would give records that a whole pass does not.
    pub(super) fn may_end_early(&self, segment: &Segment) -> bool {
        let has_no_bad_records = match &self.layout {
            Layout::Fixed(_) => true,
            Layout::Sequence(_) => false,
            // A quote that is never closed ends its file.
            Layout::Csv(csv) if csv.quote.is_some() => false,
            Layout::Text(text) if matches!(text.encoding, Encoding::Bytes) => true,
            _ => self.limits.skip_bad_records,
        };
        self.skip_bad_files && !(has_no_bad_records && self.is_addressable(segment))
    }

    /// The range that decides which records are the segment's; `None` if it has none.
    pub(super) fn owned_range(&self, segment: &Segment) -> Option<Range<u64>> {
        match self.cut_policy(segment) {
            CutPolicy::Bytes | CutPolicy::Decoded => Some(segment.start..segment.end),
            CutPolicy::Blocks { .. } => self.block_range(segment),
            CutPolicy::Whole => {
                (segment.start == 0 || segment.from.is_some()).then_some(0..u64::MAX)
            }
        }
    }

    /// For a segment that is cut by blocks: the stored bytes in which its blocks start.
    pub(super) fn block_range(&self, segment: &Segment) -> Option<Range<u64>> {
        let CutPolicy::Blocks { first } = self.cut_policy(segment) else { return None };
        let past_first = |at| if at == 0 { 0 } else { u64::max(at, first + 1) };
        Some(past_first(segment.start)..past_first(segment.end))
    }
}
