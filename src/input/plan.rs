//! Plans an input's splits, cutting each file only where its codec and format allow.

use std::path::PathBuf;
use std::sync::Arc;

use super::Input;
use crate::batch::Layout;
use crate::codec::Codec;
use crate::codec::checkpoints::FileCheckpoints;
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::interrupt;
use crate::split::{self, Segment};
use crate::storage::{FileKind, scheme};

const DEFAULT_BLOCK_SIZE: u64 = 128 << 20;
/// Hadoop plans no SequenceFile split smaller than its sync interval.
const LEAST_SEQUENCE_SPLIT: u64 = 100 << 10;
/// What a request to a remote store, or a SequenceFile's compressed block, is reckoned to cost.
const COSTLY_SEEK: u64 = 1 << 20;
/// More splits than this are a mistake in the sizes, and would not fit in memory as objects.
pub const MOST_SPLITS: usize = 50_000_000;

#[derive(Clone, Copy, Debug)]
pub enum Planner {
    Files,
    NLine(u64),
    Combine { min_per_node: u64 },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct SplitSizes {
    pub block: Option<u64>,
    pub min: u64,
    pub max: Option<u64>,
}

/// Where a segment may be cut.
pub(super) enum Cuts {
    Anywhere,
    AtCheckpoints(FileCheckpoints),
    /// At the checkpoints of the index at this path, which is no longer there.
    Unknown(PathBuf),
    Nowhere,
}

impl Cuts {
    /// The first place at or after `wanted` where `segment` begins, ends or may be cut.
    pub(super) fn at_or_after(&self, wanted: u64, segment: &Segment) -> Result<u64> {
        Ok(match self {
            _ if wanted <= segment.start => segment.start,
            _ if wanted >= segment.end => segment.end,
            Self::Anywhere => wanted,
            Self::AtCheckpoints(checkpoints) => checkpoints.first_from(wanted).min(segment.end),
            Self::Unknown(index) => {
                let cause = "the checkpoint index that this format was made with is missing or has \
                    changed, so its files cannot be cut as elsewhere; copy the index here, or shard \
                    the format before pickling it";
                return Err(Error::new(ErrorKind::NotFound, cause).in_file(index));
            }
            Self::Nowhere => segment.end,
        })
    }
}

impl Input {
    pub fn splits(self: &Arc<Self>) -> Result<Vec<Vec<Segment>>> {
        let SplitSizes { block, min, max } = self.spec.sizes;
        let alone = |segments: Vec<Segment>| segments.into_iter().map(|one| vec![one]).collect();
        match self.spec.planner {
            Planner::NLine(lines) => self.nline_splits(lines).map(alone),
            Planner::Combine { min_per_node } => {
                let max = max.or(block).unwrap_or(DEFAULT_BLOCK_SIZE);
                let chunks = self.cut_segments(|_| max, split::combine_chunks)?;
                Ok(split::combine_pack(chunks, max, min_per_node))
            }
            Planner::Files => {
                let is_sequence = matches!(self.spec.layout, Layout::Sequence(_));
                let min = if is_sequence { min.max(LEAST_SEQUENCE_SPLIT) } else { min };
                let size = |segment: &Segment| {
                    let block = block.or(segment.file.block_size).unwrap_or(DEFAULT_BLOCK_SIZE);
                    split::compute_split_size(block, min, max.unwrap_or(u64::MAX))
                };
                self.cut_segments(size, split::split_lengths).map(alone)
            }
        }
    }

    fn cut_segments<L: Iterator<Item = u64>>(
        &self,
        size: impl Fn(&Segment) -> u64,
        lengths: impl Fn(u64, u64) -> L,
    ) -> Result<Vec<Segment>> {
        let mut parts = Vec::with_capacity(self.segments.len());
        for segment in &self.segments {
            interrupt::check()?;
            let (cuts, size) = (self.cuts(segment), size(segment));
            if matches!(cuts, Cuts::Nowhere) || segment.length() == 0 {
                parts.push(segment.clone());
                continue;
            }
            if parts.len() as u64 + segment.length() / size > MOST_SPLITS as u64 {
                return Err(too_many_splits("max_split_size").in_file(&segment.file.path));
            }
            let (mut start, mut wanted) = (segment.start, segment.start);
            for length in lengths(segment.length(), size) {
                wanted += length;
                let end = cuts.at_or_after(wanted, segment)?;
                if end > start {
                    parts.push(segment.part(start..end));
                    start = end;
                }
            }
        }
        Ok(parts)
    }

    pub(super) fn cuts(&self, segment: &Segment) -> Cuts {
        let layout = &self.spec.layout;
        // NLine's splits are ranges of true offsets, which a pass from inside bzip2 does not give.
        let may_start_blind = !matches!(self.spec.planner, Planner::NLine(_));
        let exact = segment.from.is_some() || segment.to.is_some();
        match self.spec.codec(&segment.file) {
            _ if segment.uncut || segment.file.kind == FileKind::Pipe || !layout.can_be_cut() => {
                Cuts::Nowhere
            }
            None => Cuts::Anywhere,
            Some(codec) if segment.decoded => self
                .checkpoints
                .as_ref()
                .map_or(Cuts::Nowhere, |index| index.cuts(&segment.file, codec)),
            Some(Codec::Bzip2) if may_start_blind && !exact && layout.can_be_cut_blind() => {
                Cuts::Anywhere
            }
            Some(_) => Cuts::Nowhere,
        }
    }

    /// The checkpoints at which a reader of `segment` can start.
    pub(super) fn checkpoints_to_seek(&self, segment: &Segment) -> Option<FileCheckpoints> {
        (segment.decoded && self.spec.layout.can_be_cut())
            .then(|| self.checkpoints_of(&segment.file))?
    }

    /// About how many bytes an index wastes to reach a record at worst, if that has a bound.
    pub fn seek_cost(&self) -> Option<u64> {
        self.segments.iter().try_fold(0, |most: u64, segment| {
            let decoding = match (self.spec.codec(&segment.file), self.checkpoints_to_seek(segment))
            {
                (None, _) => 0,
                (_, Some(checkpoints)) => checkpoints.longest_gap(),
                _ if segment.length() == 0 => 0,
                _ => return None,
            };
            let is_sequence = matches!(self.spec.layout, Layout::Sequence(_));
            let costly = is_sequence || scheme(&segment.file.path).is_some();
            Some(most.max(decoding).max(if costly { COSTLY_SEEK } else { 0 }))
        })
    }
}

pub(super) fn too_many_splits(option: &str) -> Error {
    Error::invalid(format!("this would plan over {MOST_SPLITS} splits; raise {option}"))
}
