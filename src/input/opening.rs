//! Opens a segment: finds its parser, places a decoder, and says where its records start and stop.

use std::ops::Range;
use std::sync::{Arc, OnceLock, PoisonError};

use super::cutter::{Cutter, Phase, Until};
use super::{DecodedBytes, Input, Spec};
use crate::archive;
use crate::batch::Parser;
use crate::codec::{Decoder, Plain, Source, Start};
use crate::error::{Error, Result};
use crate::parallel::interrupt;
use crate::record::{Boundaries, Window};
use crate::split::Segment;
use crate::storage::{Access, FileInfo, FileKind, ReadAt, open_pipe};

const FIRST_LOOK_BACK: u64 = 16 << 10;
const LONGEST_LOOK_BACK: u64 = 2 << 20;

/// One file, opened by whichever of its parts is read first.
pub struct SharedFile {
    ahead: Range<u64>,
    opened: OnceLock<Result<Opened>>,
}

pub(super) type Opened = (Arc<dyn ReadAt>, Arc<dyn Parser>);

impl SharedFile {
    pub fn new(ahead: Range<u64>) -> Arc<Self> {
        Arc::new(Self { ahead, opened: OnceLock::new() })
    }

    /// `None` until it is opened, and for a pipe.
    pub(super) fn stored(&self) -> Option<Arc<dyn ReadAt>> {
        Some(self.opened.get()?.as_ref().ok()?.0.clone())
    }
}

impl Input {
    /// `None` if the segment can hold no record.
    pub(super) fn open(
        self: &Arc<Self>,
        segment: &Segment,
        shared: &SharedFile,
        read_size: usize,
    ) -> Result<Option<(Cutter, Arc<dyn Parser>)>> {
        let (spec, file) = (&*self.spec, &*segment.file);
        let mut until =
            Until { near: u64::MAX, exact: u64::MAX, is_file_end: false, before: u64::MAX };
        match segment.to {
            Some(to) if to.skip == 0 => until.exact = to.offset,
            Some(to) => until.before = to.offset + 1,
            None => {}
        }
        if file.kind == FileKind::Pipe {
            return spec.open_pipe(file, until).map(Some);
        }
        let codec = spec.codec(file);
        let Some(Range { start, end }) = spec.owned_range(segment) else { return Ok(None) };
        let opened = shared.opened.get_or_init(|| spec.open_file(file, shared.ahead.clone()));
        let (stored, parser) = opened.clone()?;

        let first_record = parser.boundaries().first_record();
        let (focus, phase) = match segment.from {
            Some(from) => (from.offset, Phase::Reading(from.offset)),
            None if start > first_record => {
                let start = self.outside_quotes(segment, parser.boundaries(), start)?;
                (start, Phase::Syncing(start))
            }
            None if first_record > 0 && end <= first_record => return Ok(None),
            None => (first_record, Phase::Reading(first_record)),
        };
        let wanted = focus.saturating_sub(parser.boundaries().lookback() as u64);
        if spec.is_addressable(segment) {
            until.near = end;
        }
        let placed: (Box<dyn Decoder>, u64) = if let Some(codec) = codec {
            let (from, offset) = self.decoder_start(segment, start, wanted)?;
            let (stored, stored_end) = match self.checkpoints_of(file) {
                _ if !segment.decoded => (stored, end),
                Some(checkpoints) => (checkpoints.guard(stored), checkpoints.stored_end(end)),
                None => (stored, u64::MAX),
            };
            (codec.decoder(Source::File(stored), from, stored_end, &spec.workers())?, offset)
        } else {
            until.is_file_end = until.exact >= stored.size();
            until.exact = until.exact.min(stored.size());
            if stored.size() > file.size && !stored.is_being_written() {
                until.before = until.before.min(file.size);
            }
            (Box::new(Plain::new(Source::File(stored), wanted)), wanted)
        };
        Ok(Some((Cutter::new(placed, (phase, until), spec.limits, read_size), parser)))
    }

    /// `offset`, or if that is inside a CSV field's quotes, where those open.
    fn outside_quotes(
        self: &Arc<Self>,
        segment: &Segment,
        boundaries: &dyn Boundaries,
        offset: u64,
    ) -> Result<u64> {
        let Some(mut look) = boundaries.look_back(offset) else { return Ok(offset) };
        // An empty range, so that nothing is fetched ahead.
        let mut file = DecodedBytes::open(self.clone(), segment.part(offset..offset))?;
        let (mut end, mut bytes) = (offset, Vec::new());
        while end > boundaries.first_record() {
            interrupt::check()?;
            let size = (8 * bytes.len() as u64).clamp(FIRST_LOOK_BACK, LONGEST_LOOK_BACK);
            let start = end.saturating_sub(size).max(boundaries.first_record());
            bytes.resize((end - start) as usize, 0);
            let mut filled = 0;
            while filled < bytes.len() {
                match file.read_at(&mut bytes[filled..], start + filled as u64)? {
                    0 => return Ok(offset), // It is past the end, so there are no records.
                    count => filled += count,
                }
            }
            if let Some(found) = look.feed(&bytes) {
                return Ok(found);
            }
            end = start;
        }
        Ok(look.finish(true))
    }

    /// The last place at or before `wanted` where decoding can begin, and that place's offset.
    fn decoder_start(&self, segment: &Segment, start: u64, wanted: u64) -> Result<(Start, u64)> {
        let checkpoints = self.checkpoints_of(&segment.file).filter(|_| segment.decoded);
        let start = match (checkpoints, segment.from.and_then(|from| from.anchor)) {
            (Some(checkpoints), _) => checkpoints.start_before(wanted)?,
            (None, Some(anchor)) => Start::Anchor { anchor, window: None },
            (None, None) if start > 0 && !segment.decoded => Start::FirstBlockFrom(start),
            (None, None) => Start::Beginning,
        };
        let offset = match &start {
            Start::Beginning => 0,
            Start::FirstBlockFrom(offset) => *offset,
            Start::Anchor { anchor, .. } => anchor.decoded,
        };
        Ok((start, offset))
    }
}

impl Spec {
    pub(super) fn open_stored(
        &self,
        file: &FileInfo,
        ahead: Range<u64>,
    ) -> Result<Arc<dyn ReadAt>> {
        match &file.member {
            Some(member) => archive::open(member, file.size, ahead, &self.storage, self.workers()),
            None => self.storage.open(file, &Access { growing: self.growing, ahead }),
        }
    }

    pub(super) fn open_file(&self, file: &FileInfo, ahead: Range<u64>) -> Result<Opened> {
        let mut stored = self.open_stored(file, ahead)?;
        if stored.size() > file.size && !stored.is_being_written() && self.codec(file).is_some() {
            stored = Arc::new(Prefix(stored, file.size));
        }
        let size = self.codec(file).is_none().then(|| stored.size());
        let parser = |head: Window<'_>| self.layout.parser(file, head, size, self.limits);
        let parser = match parser(Window { bytes: &[], offset: 0, at_end: false })? {
            Some(parser) => parser,
            None => {
                let mut decoder = self.decoder_from_start(file, Source::File(stored.clone()))?;
                let mut head = Vec::new();
                sniff(&mut *decoder, &mut head, parser)
                    .map_err(|it| self.not_text(file, &head).unwrap_or(it))?
            }
        };
        Ok((stored, parser))
    }

    fn open_pipe(&self, file: &FileInfo, until: Until) -> Result<(Cutter, Arc<dyn Parser>)> {
        let mut opened = self.opened_pipes.lock().unwrap_or_else(PoisonError::into_inner);
        if !opened.insert(file.path.clone()) {
            return Err(Error::invalid("a pipe is read once, and this one already was"));
        }
        drop(opened);
        let mut decoder = self.decoder_from_start(file, Source::Pipe(open_pipe(&file.path)?))?;
        let mut head = Vec::new();
        let parser = sniff(&mut *decoder, &mut head, |head| {
            self.layout.parser(file, head, None, self.limits)
        })?;
        let phase = Phase::Reading(parser.boundaries().first_record());
        let cutter = Cutter::new((decoder, 0), (phase, until), self.limits, self.read_size);
        Ok((cutter.live(&head), parser))
    }

    pub(super) fn decoder_from_start(
        &self,
        file: &FileInfo,
        source: Source,
    ) -> Result<Box<dyn Decoder>> {
        match self.codec(file) {
            Some(codec) => codec.decoder(source, Start::Beginning, u64::MAX, &self.workers()),
            None => Ok(Box::new(Plain::new(source, 0))),
        }
    }
}

/// Reads into `head` until `recognise` has seen enough of it.
pub(super) fn sniff<T>(
    decoder: &mut dyn Decoder,
    head: &mut Vec<u8>,
    recognise: impl Fn(Window<'_>) -> Result<Option<T>>,
) -> Result<T> {
    let mut at_end = false;
    loop {
        if let Some(found) = recognise(Window { bytes: head, offset: 0, at_end })? {
            return Ok(found);
        }
        let held = head.len();
        head.resize((2 * held).max(1024), 0);
        let count = decoder.read(&mut head[held..])?;
        head.truncate(held + count);
        at_end = count == 0;
    }
}

/// A growing compressed file as it was listed: its newer end may be half written.
struct Prefix(Arc<dyn ReadAt>, u64);

impl ReadAt for Prefix {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.0.read_exact_at(buffer, offset)
    }
}
