//! Plans an input's splits, cutting each file only where its codec and format allow.

use std::path::PathBuf;
use std::sync::Arc;

use super::Input;
use super::cuts::CutPolicy;
use crate::archive;
use crate::batch::Layout;
use crate::codec::checkpoints::FileCheckpoints;
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::interrupt;
use crate::split::{self, Segment};
use crate::storage::scheme;

const DEFAULT_BLOCK_SIZE: u64 = 128 << 20;
/// What a request to a remote store, or the way from a far safe break, is reckoned to cost.
const COSTLY_SEEK: u64 = 1 << 20;
/// What a remote file holds besides: fetched ranges, and perhaps a connection of its own.
const FETCHED_BYTES: usize = 1536 << 10;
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
                let is_whole = matches!(self.spec.layout, Layout::Whole(_));
                Ok(split::combine_pack(chunks, max, min_per_node, is_whole))
            }
            Planner::Files => {
                let min = min.max(self.spec.layout.access().least_split);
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
        // NLine's splits are ranges of true offsets, and so are exact ends. Blocks give neither.
        let needs_offsets = matches!(self.spec.planner, Planner::NLine(_))
            || segment.from.is_some()
            || segment.to.is_some();
        match (self.spec.cut_policy(segment), &self.checkpoints, self.spec.codec(&segment.file)) {
            _ if segment.uncut || self.spec.may_end_early(segment) => Cuts::Nowhere,
            (CutPolicy::Bytes, ..) => Cuts::Anywhere,
            (CutPolicy::Blocks { .. }, ..) if !needs_offsets => Cuts::Anywhere,
            (CutPolicy::Decoded, Some(index), Some(codec)) => index.cuts(&segment.file, codec),
            _ => Cuts::Nowhere,
        }
    }

    /// The checkpoints at which a reader of `segment` can start.
    pub(super) fn checkpoints_to_seek(&self, segment: &Segment) -> Option<FileCheckpoints> {
        (self.spec.cut_policy(segment) == CutPolicy::Decoded)
            .then(|| self.checkpoints_of(&segment.file))?
    }

    /// About how much memory a reader holds while it waits its turn among many.
    pub fn reader_bytes(&self) -> usize {
        let files = self.segments.iter().map(|segment| &segment.file);
        let held = files.map(|file| {
            // Sorted rows can compress far better than prose.
            let size = file.size.saturating_mul(32);
            let decoder = self.spec.codec(file).map(|codec| codec.decoder_weight(size));
            let fetched = if scheme(&file.path).is_some() { FETCHED_BYTES } else { 0 };
            decoder.unwrap_or(self.spec.read_size) + fetched + archive::reader_bytes(file)
        });
        held.max().unwrap_or(0)
    }

    /// About how many bytes an index wastes to reach a record at worst, if that has a bound.
    pub fn seek_cost(&self) -> Option<u64> {
        self.segments.iter().try_fold(0, |most: u64, segment| {
            let decoding = match (self.spec.codec(&segment.file), self.checkpoints_to_seek(segment))
            {
                _ if segment.file.stream_codec().is_some() => return None,
                (None, _) if segment.file.is_packed() => segment.file.size,
                (None, _) => 0,
                (_, Some(checkpoints)) => checkpoints.longest_gap(),
                _ if segment.length() == 0 => 0,
                _ => return None,
            };
            let costly =
                self.spec.layout.access().has_sparse_breaks || scheme(&segment.file.path).is_some();
            Some(most.max(decoding).max(if costly { COSTLY_SEEK } else { 0 }))
        })
    }
}

pub(super) fn too_many_splits(option: &str) -> Error {
    Error::invalid(format!("this would plan over {MOST_SPLITS} splits; raise {option}"))
}
