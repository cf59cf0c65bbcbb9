//! The pipeline: segments of files go through storage, a codec and a parser, and come out in order.

mod block_offsets;
mod checkpoint_file;
mod consumer;
mod cuts;
mod cutter;
mod decoded;
mod growth;
mod in_turn;
mod index;
mod lanes;
mod nline;
mod not_text;
mod opening;
mod pickled;
mod plan;
mod sample;
mod scan;
mod share;
mod state;

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

pub use consumer::{Consumer, Records};
pub use decoded::DecodedBytes;
pub use index::{Index, Picks};
pub use pickled::Learnt;
pub use plan::{MOST_SPLITS, Planner, SplitSizes};
pub use scan::{Delivery, Scan};
pub use state::{InputPosition, ResumePoint, State};

use self::block_offsets::BlockOffsets;
use self::checkpoint_file::CheckpointFile;
use crate::archive::Lister;
use crate::batch::{Layout, Limits, Position};
use crate::codec::Codec;
use crate::codec::checkpoints::{Checkpoints, FileCheckpoints};
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::Workers;
use crate::split::Segment;
use crate::storage::{FileInfo, FileKind, Storage, Subfolders, list_inputs};

/// Big enough to spread the cost of a hand-over, small enough to stay in a core's cache.
pub const DEFAULT_READ_SIZE: usize = 256 << 10;
const ROW_SAMPLES: usize = 32;

#[derive(Clone, Copy, Debug)]
pub enum Compression {
    ByExtension,
    Always(Option<Codec>),
}

/// How files are planned and read: all of a format but its files.
pub struct Spec {
    pub layout: Layout,
    pub limits: Limits,
    pub planner: Planner,
    pub sizes: SplitSizes,
    pub compression: Compression,
    pub storage: Storage,
    pub threads: Option<usize>,
    pub growing: bool,
    /// Go on to the next file after a damaged one.
    pub skip_bad_files: bool,
    pub read_size: usize,
    /// Differs whenever the same files would give other records.
    pub identity: String,
    pub opened_pipes: Mutex<HashSet<OsString>>,
}

impl Spec {
    pub fn codec(&self, file: &FileInfo) -> Option<Codec> {
        file.content_encoding.or_else(|| match self.compression {
            Compression::Always(None) => None,
            // A codec that is the archive's own is not meant for its members too.
            Compression::Always(codec) if codec != file.stream_codec() => codec,
            _ => Codec::from_path(&file.path),
        })
    }

    /// Whether a fault ends only its file, and not the pass.
    pub fn skips(&self, fault: &Error) -> bool {
        self.skip_bad_files && matches!(fault.kind(), ErrorKind::Corrupt | ErrorKind::Decode)
    }

    /// The files that the `typed` paths stand for, with each archive replaced by its members.
    pub fn list(&self, typed: &[OsString], subfolders: Subfolders) -> Result<Vec<FileInfo>> {
        // A SequenceFile's lack of a codec is not the user's wish for the bytes as they are.
        if matches!(self.compression, Compression::Always(None))
            && !matches!(self.layout, Layout::Sequence(_))
        {
            return list_inputs(&self.storage, typed, subfolders);
        }
        let (storage, workers) = (self.storage.clone(), self.workers());
        Lister { storage, workers, subfolders, skip_bad_files: self.skip_bad_files, only: None }
            .list(typed)
    }

    pub fn workers(&self) -> Workers {
        Workers::new(self.threads)
    }

    /// Whether the segment's range counts the same bytes as its records' offsets do.
    fn is_addressable(&self, segment: &Segment) -> bool {
        segment.decoded || self.codec(&segment.file).is_none()
    }

    /// The records of `segment` from one exact position up to another.
    fn narrow(&self, segment: &Segment, from: Option<Position>, to: Option<Position>) -> Segment {
        let mut part =
            Segment { from: from.or(segment.from), to: to.or(segment.to), ..segment.clone() };
        if self.is_addressable(segment) {
            let within = |offset: u64| offset.clamp(segment.start, segment.end);
            part.start = from.map_or(part.start, |from| within(from.offset));
            let end = to.map_or(part.end, |to| within(to.offset + u64::from(to.skip > 0)));
            part.end = end.max(part.start);
        }
        part
    }
}

/// A sequence of records: a whole format, a share of it, one split, or what is left of any.
pub struct Input {
    pub spec: Arc<Spec>,
    pub segments: Vec<Segment>,
    /// The whole format's first and largest file, and some more of rows. Headers and types are read from these, so that
    /// every share has the same schema, even a share with no files.
    pub samples: Vec<Arc<FileInfo>>,
    /// The total of the segments' ranges.
    pub length: u64,
    checkpoints: Option<Arc<CheckpointFile>>,
    block_offsets: Arc<BlockOffsets>,
    ignores_keys: bool,
    /// The index and count of each `shard` call that led here.
    pub shares: Vec<(usize, usize)>,
    fingerprint: OnceLock<String>,
    by_path: OnceLock<HashMap<OsString, Arc<FileInfo>>>,
}

impl Input {
    pub fn new(spec: Arc<Spec>, segments: Vec<Segment>, checkpoints: Option<PathBuf>) -> Self {
        let files = || segments.iter().map(|segment| &segment.file);
        // Rows' fields may differ from file to file, so more of those are looked at.
        let step = if spec.layout.selection().is_some() {
            segments.len().div_ceil(ROW_SAMPLES)
        } else {
            segments.len()
        };
        let spread = files().step_by(step.max(1));
        Self {
            spec,
            samples: spread.chain(files().max_by_key(|file| file.size)).cloned().collect(),
            length: total_length(&segments),
            segments,
            checkpoints: checkpoints.map(|path| CheckpointFile::unopened(path, None).into()),
            block_offsets: Arc::default(),
            ignores_keys: false,
            shares: Vec::new(),
            fingerprint: OnceLock::new(),
            by_path: OnceLock::new(),
        }
    }

    /// Other segments, read in the same way.
    pub fn with_segments(&self, segments: Vec<Segment>) -> Self {
        Self {
            samples: self.samples.clone(),
            checkpoints: self.checkpoints.clone(),
            block_offsets: self.block_offsets.clone(),
            ignores_keys: self.ignores_keys,
            ..Self::new(self.spec.clone(), segments, None)
        }
    }

    /// The same records for a caller that drops their keys, which inside bzip2 are then not true
    /// offsets. States are the same with and without.
    pub fn without_keys(&self) -> Self {
        let shares = self.shares.clone();
        Self { ignores_keys: true, shares, ..self.with_segments(self.segments.clone()) }
    }

    fn has_offset_keys(&self) -> bool {
        !self.ignores_keys && self.spec.layout.has_offset_keys()
    }

    /// The first of the input's files that has this path.
    pub fn listed(&self, path: &OsStr) -> Option<&Arc<FileInfo>> {
        let files = self.segments.iter().rev().map(|it| (it.file.path.clone(), it.file.clone()));
        self.by_path.get_or_init(|| files.collect()).get(path)
    }

    /// A range that the user chose, of a file as it is now.
    pub fn segment_of(&self, file: FileInfo, start: u64, length: u64) -> Segment {
        let counts_lines = matches!(self.spec.planner, Planner::NLine(_));
        let has_index = self.checkpoints.is_some() && file.member.is_none();
        let is_indexed = |codec| has_index && Checkpoints::supports(codec);
        let decoded = self.spec.codec(&file).is_some_and(|codec| counts_lines || is_indexed(codec));
        Segment { start, end: start.saturating_add(length), decoded, ..Segment::whole(file.into()) }
    }

    /// The same records, with compressed files cut through the checkpoint index at `path`.
    pub fn splittable(&self, path: &Path) -> Result<Self> {
        self.refuse_pipes("made splittable")?;
        let spec = &self.spec;
        let is_whole = |segment: &Segment| {
            segment.decoded || (segment.start, segment.end) == (0, segment.file.size)
        };
        let codec = |segment: &Segment| {
            let may_be_indexed = segment.file.member.is_none() && is_whole(segment);
            spec.codec(&segment.file)
                .filter(|&codec| Checkpoints::supports(codec) && may_be_indexed)
        };
        let files = self.segments.iter().filter_map(|s| Some((s.file.clone(), codec(s)?)));
        let files: Vec<_> = files.collect();
        let checkpoints = Checkpoints::open_or_build(path, &files, &spec.storage, &spec.workers())?;
        let decoded = |segment: &Segment| match checkpoints.of(&segment.file) {
            Some(file) if !segment.decoded && is_whole(segment) => {
                let whole = Segment { end: file.decoded_size(), decoded: true, ..segment.clone() };
                spec.narrow(&whole, segment.from, segment.to)
            }
            _ => segment.clone(),
        };
        let segments = self.segments.iter().map(decoded).collect();
        let file = CheckpointFile::opened(path.into(), checkpoints);
        Ok(Self { checkpoints: Some(file.into()), ..self.with_segments(segments) })
    }

    pub fn checkpoint_path(&self) -> Option<&Path> {
        self.checkpoints.as_ref().map(|file| &*file.path)
    }

    fn checkpoints_of(&self, file: &FileInfo) -> Option<FileCheckpoints> {
        self.checkpoints.as_ref()?.of(file)
    }

    /// About how much of `length` lies before a bookmark.
    pub fn bytes_before(&self, InputPosition { segment, position }: InputPosition) -> u64 {
        let (earlier, rest) = self.segments.split_at(segment);
        let within =
            rest.first().map_or(0, |at| self.spec.narrow(at, position, None).start - at.start);
        total_length(earlier).saturating_add(within)
    }

    /// Fails, saying that a pipe cannot be `what`, if there is one.
    pub fn refuse_pipes(&self, what: &str) -> Result<()> {
        match self.segments.iter().find(|segment| segment.file.kind == FileKind::Pipe) {
            Some(pipe) => {
                let cause =
                    format!("a pipe is read once, so it cannot be {what}; save it to a file");
                Err(Error::invalid(cause).in_file(&pipe.file.path))
            }
            None => Ok(()),
        }
    }
}

fn total_length(segments: &[Segment]) -> u64 {
    segments.iter().fold(0, |sum, segment| sum.saturating_add(segment.length()))
}
