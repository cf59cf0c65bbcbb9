//! True offsets for readers that start inside a bzip2 file.
//!
//! Such a reader cannot know how much text came before it, so it numbers its bytes from its
//! segment's start, as Hadoop does. Positions, and so states and indexes, keep that numbering.
//! Keys and errors add a *shift*, which takes a survey: one pass that notes where each block's text
//! begins. All the inputs derived from a format share what was surveyed, and pickles carry it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::Planner;
use super::state::fingerprint;
use super::{Input, Spec};
use crate::codec::{Anchor, Decoder, Source, Start};
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::parallel::{Ordered, Workers, interrupt, process_id};
use crate::split::Segment;
use crate::storage::FileInfo;

/// A survey runs on to a multiple of this many stored bytes, so that small splits share one.
const SURVEY_STRIDE: u64 = 8 << 20;
const BUFFER_SIZE: usize = 256 << 10;
/// Stands for the end of the file, as if one more block began there.
const END: u64 = u64::MAX;

/// By each file's fingerprint. The lock is never held while anything is read.
#[derive(Default, Serialize, Deserialize)]
pub struct BlockOffsets(Mutex<BTreeMap<String, Surveyed>>);

#[derive(Default, Serialize, Deserialize)]
struct Surveyed {
    /// The stored bit and the decoded byte at which each block starts, from the first.
    blocks: Vec<(u64, u64)>,
    /// The survey under way, and its process: in a forked child its threads are gone.
    #[serde(skip)]
    running: (u32, Weak<Mutex<Option<Survey>>>),
}

impl BlockOffsets {
    fn files(&self) -> MutexGuard<'_, BTreeMap<String, Surveyed>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T>(&self, file: &str, work: impl FnOnce(&mut Surveyed) -> T) -> T {
        work(self.files().entry(file.into()).or_default())
    }
}

impl Surveyed {
    /// Where the text begins of the first block that starts at or after a stored byte.
    fn text_from(&self, stored: u64) -> Option<u64> {
        let before = self.blocks.partition_point(|&(bit, _)| bit != END && bit / 8 < stored);
        self.blocks.get(before).map(|&(_, decoded)| decoded)
    }

    fn note(&mut self, Anchor { stored_bit, decoded }: Anchor) {
        if self.blocks.last().is_none_or(|&(last, _)| last < stored_bit) {
            self.blocks.push((stored_bit, decoded));
        }
    }

    fn join_survey(&mut self) -> Arc<Mutex<Option<Survey>>> {
        let (process, running) = &self.running;
        let survey = running.upgrade().filter(|_| *process == process_id()).unwrap_or_default();
        self.running = (process_id(), Arc::downgrade(&survey));
        survey
    }
}

struct Survey {
    decoder: Box<dyn Decoder>,
    decoded: u64,
    buffer: Vec<u8>,
}

impl Survey {
    /// Starts at the last block that is known.
    fn new(spec: &Spec, file: &FileInfo, last: Option<(u64, u64)>) -> Result<Self> {
        let (stored_bit, decoded) = last.unwrap_or_default();
        let anchor = Anchor { stored_bit, decoded };
        let start = last.map_or(Start::Beginning, |_| Start::Anchor { anchor, window: None });
        let (stored, _) = spec.open_file(file, stored_bit / 8..file.size)?;
        let codec = spec.codec(file).ok_or_else(|| Error::invalid("it is not compressed"))?;
        let decoder = codec.decoder(Source::File(stored), start, END, &spec.workers())?;
        Ok(Self { decoder, decoded, buffer: vec![0; BUFFER_SIZE] })
    }

    /// Decodes some of one block, and says where that block starts.
    fn step(&mut self) -> Result<Option<Anchor>> {
        let decoded = self.decoded;
        let count = self.decoder.read(&mut self.buffer).map_err(|error| error.at(decoded))?;
        self.decoded += count as u64;
        Ok(match count {
            0 => Some(Anchor { stored_bit: END, decoded }),
            _ => self.decoder.anchor_before(decoded),
        })
    }
}

/// Finds one reader's shift in short steps. Readers of one file take turns at the same survey, so
/// none depends on another that has stalled.
pub(super) struct ShiftSearch {
    spec: Arc<Spec>,
    offsets: Arc<BlockOffsets>,
    file: Arc<FileInfo>,
    fingerprint: String,
    start: u64,
    survey: Option<Arc<Mutex<Option<Survey>>>>,
}

impl ShiftSearch {
    /// What the reader's offsets must add, wrapping, if that is known by now.
    pub fn known(&self) -> Option<u64> {
        self.text_from(self.start).map(|offset| offset.wrapping_sub(self.start))
    }

    /// Does a bounded amount of work, and gives the shift once it is found.
    pub fn step(&mut self) -> Result<Option<u64>> {
        let goal = match self.survey {
            None => self.start,
            Some(_) => self.start.next_multiple_of(SURVEY_STRIDE),
        };
        if self.text_from(goal).is_some() {
            return Ok(self.known());
        }
        match self.advance_survey() {
            Ok(()) => Ok(None),
            // Damage further on is for the reader that meets it.
            Err(error) if matches!(error.kind(), ErrorKind::Corrupt) => {
                self.known().map(Some).ok_or(error).in_file(&self.file.path)
            }
            Err(error) => Err(error.in_file(&self.file.path)),
        }
    }

    fn finish(mut self) -> Result<u64> {
        loop {
            interrupt::check()?;
            if let Some(shift) = self.step()? {
                return Ok(shift);
            }
        }
    }

    fn text_from(&self, stored: u64) -> Option<u64> {
        self.offsets.with(&self.fingerprint, |file| file.text_from(stored))
    }

    fn advance_survey(&mut self) -> Result<()> {
        let (offsets, name) = (&self.offsets, &self.fingerprint);
        let shared = self.survey.get_or_insert_with(|| offsets.with(name, Surveyed::join_survey));
        let mut turn = match shared.try_lock() {
            Ok(turn) => turn,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            // To block would ignore Ctrl-C.
            Err(TryLockError::WouldBlock) => {
                std::thread::sleep(Duration::from_millis(1));
                return Ok(());
            }
        };
        // A survey that fails is dropped, so that the next reader starts from what is known.
        let mut survey = match (turn.take(), offsets.with(name, |file| file.blocks.last().copied()))
        {
            (_, Some((END, _))) => return Ok(()),
            (Some(survey), _) => survey,
            (None, last) => Survey::new(&self.spec, &self.file, last)?,
        };
        if let Some(block) = survey.step()? {
            offsets.with(name, |file| file.note(block));
        }
        *turn = Some(survey);
        Ok(())
    }
}

impl Input {
    /// `None` if the segment's reader knows its true offsets.
    pub(super) fn shift_search(&self, segment: &Segment) -> Option<ShiftSearch> {
        self.search_from(&segment.file, self.spec.block_range(segment)?.start)
    }

    fn search_from(&self, file: &Arc<FileInfo>, start: u64) -> Option<ShiftSearch> {
        (start > 0).then(|| ShiftSearch {
            spec: self.spec.clone(),
            offsets: self.block_offsets.clone(),
            file: file.clone(),
            fingerprint: fingerprint(&serde_json::to_vec(file).unwrap_or_default()),
            start,
            survey: None,
        })
    }

    /// The offset in its file of a position's `offset` in one of the segments.
    pub fn true_offset(&self, segment: usize, offset: u64) -> Result<u64> {
        let search = self.shift_search(&self.segments[segment]);
        Ok(offset.wrapping_add(search.map_or(Ok(0), ShiftSearch::finish)?))
    }

    /// Surveys all that a share or a split of this may need, so that no other process has to.
    pub fn survey_for_any_part(&self) -> Result<()> {
        self.survey(&self.segments, |range| range.end)
    }

    /// Likewise, but only for the planned splits, which leave small files whole.
    pub fn survey_for_splits(self: &Arc<Self>) -> Result<()> {
        let has_blocks =
            self.segments.iter().any(|segment| self.spec.block_range(segment).is_some());
        if !has_blocks || matches!(self.spec.planner, Planner::NLine(_)) {
            return Ok(());
        }
        self.survey(&self.splits()?.concat(), |range| range.start)
    }

    fn survey(&self, segments: &[Segment], up_to: fn(Range<u64>) -> u64) -> Result<()> {
        if !self.has_offset_keys() || matches!(self.spec.planner, Planner::NLine(_)) {
            return Ok(());
        }
        // The caller stays free to notice an interrupt.
        let mut surveys = Ordered::queue(Workers::waiting(self.spec.workers().threads()));
        for parts in segments.chunk_by(|a, b| a.file == b.file) {
            let furthest =
                parts.iter().filter_map(|part| self.spec.block_range(part)).map(up_to).max();
            let search = self.search_from(&parts[0].file, furthest.unwrap_or(0));
            if let Some(search) = search.filter(|search| search.known().is_none()) {
                // A file that cannot be read fails in the tasks that read it.
                surveys.push(move || drop(search.finish()))?;
            }
        }
        while surveys.pop()?.is_some() {}
        Ok(())
    }
}
