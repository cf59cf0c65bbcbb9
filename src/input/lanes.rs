//! Turns segments into lanes for the scheduler. A plain file becomes many short ones, which is how
//! one split uses every core; a compressed file is one lane that hands its buffers on, unless it
//! is gzip with checkpoints.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::block_offsets::ShiftSearch;
use super::cuts::CutPolicy;
use super::cutter::{Cut, Cutter};
use super::in_turn::InTurn;
use super::opening::SharedFile;
use super::{Consumer, Delivery, Input, InputPosition, total_length};
use crate::archive;
use crate::batch::{Entry, Parsed, Parser, Position, Skipped};
use crate::codec::Anchor;
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::{Done, Job, Lane, Step};
use crate::split::Segment;
use crate::storage::{FileInfo, scheme};

/// A lane reads on to the next safe break, so where those are far apart it is this many reads long.
const READS_BETWEEN_SPARSE_BREAKS: u64 = 8;
/// A lane starts this far past a checkpoint, so that looking back does not need the one before.
const ROOM_TO_LOOK_BACK: u64 = 1024;
/// A bulk read is this many usual ones, in a segment of at least `LEAST_BULK_READS` of them.
const READS_IN_BULK: usize = 4;
const LEAST_BULK_READS: u64 = 16;

/// Records, then what followed them.
pub struct Parcel<T> {
    /// Which of the input's segments it came from.
    pub segment: usize,
    pub delivery: Option<Delivery<T>>,
    pub skipped: Skipped,
    pub fault: Option<Error>,
}

impl<T> Parcel<T> {
    fn without_records(segment: usize, fault: Option<Error>) -> Self {
        Self { segment, delivery: None, skipped: Skipped::default(), fault }
    }
}

/// No more lanes are made for the segments before the number in `wanted_from`.
pub fn lanes<C: Consumer>(
    input: Arc<Input>,
    consumer: Arc<C>,
    resume: InputPosition,
    wanted_from: Arc<AtomicUsize>,
) -> impl Iterator<Item = Box<dyn Lane<Parcel<C::Output>>>> + Send + 'static {
    let mut bytes_before = input.bytes_before(InputPosition { position: None, ..resume });
    let mut next = resume.segment;
    let runs = std::iter::from_fn(move || {
        let (rest, start) = (&input.segments[next..], next);
        let first = &rest.first()?.file;
        let is_streamed = first.stream_codec().is_some();
        let is_alike = |it: &&Segment| match is_streamed {
            true => it.file.stream_codec().is_some() && it.file.outermost() == first.outermost(),
            false => it.file.stream_codec().is_none(),
        };
        next += rest.iter().take_while(is_alike).count();
        let (input, wanted_from) = (input.clone(), wanted_from.clone());
        let lanes = lanes_of(
            input.clone(),
            consumer.clone(),
            resume,
            start..next,
            bytes_before,
            wanted_from,
        );
        bytes_before = bytes_before.saturating_add(total_length(&input.segments[start..next]));
        let lanes: Box<dyn Iterator<Item = _> + Send> = if is_streamed {
            let weight = archive::reader_bytes(first) + input.spec.read_size;
            Box::new(std::iter::once(Box::new(InTurn::new(lanes, weight)) as Box<dyn Lane<_>>))
        } else {
            Box::new(lanes)
        };
        Some(lanes)
    });
    runs.flatten()
}

fn lanes_of<C: Consumer>(
    input: Arc<Input>,
    consumer: Arc<C>,
    resume: InputPosition,
    segments: Range<usize>,
    mut bytes_before: u64,
    wanted_from: Arc<AtomicUsize>,
) -> impl Iterator<Item = Box<dyn Lane<Parcel<C::Output>>>> + Send + 'static {
    let mut last_lookup: Option<(Arc<FileInfo>, Arc<SharedFile>)> = None;
    segments.flat_map(move |number| {
        let whole = &input.segments[number];
        let from = resume.position.filter(|_| number == resume.segment);
        let segment = input.spec.narrow(whole, from, None);
        let origin = Origin { number, bytes_before, range: whole.start..whole.end };
        bytes_before = bytes_before.saturating_add(whole.length());

        let (usual, bulk) = (input.spec.read_size, READS_IN_BULK * input.spec.read_size);
        // A remote file is fetched ahead by as much as suits lanes of the usual size.
        let is_bulk = consumer.prefers_bulk()
            && scheme(&segment.file.path).is_none()
            && segment.length() >= LEAST_BULK_READS * bulk as u64;
        let read_size = if is_bulk { bulk } else { usual };
        let step = input.lane_length(&segment, read_size);
        let is_lookup = segment.to.is_some() && step.is_some_and(|step| segment.length() <= step);
        let shared = match &last_lookup {
            // An index's many small reads of one file open it once, and fetch nothing ahead.
            Some((file, shared)) if is_lookup && Arc::ptr_eq(file, &segment.file) => shared.clone(),
            _ if is_lookup => {
                last_lookup.insert((segment.file.clone(), SharedFile::new(0..0))).1.clone()
            }
            _ if segment.decoded => SharedFile::new(0..segment.file.size),
            _ => SharedFile::new(segment.start..segment.end),
        };
        let is_one_lane = input.spec.layout.access().entry == Entry::OutsideQuotes;
        let checkpoints = input.checkpoints_to_seek(&segment).filter(|_| !is_one_lane);
        let size = segment.file.size;
        let cut_after = move |start: u64| match &checkpoints {
            Some(points) => Some(points.inside_member_after(start)? + ROOM_TO_LOOK_BACK),
            None => Some(start.saturating_add(step?)).filter(|&cut| cut < size),
        };
        let (input, consumer, wanted_from) = (input.clone(), consumer.clone(), wanted_from.clone());
        let is_wanted = move |_: &Range<u64>| number >= wanted_from.load(Relaxed);
        ranges(segment.start..segment.end, cut_after).take_while(is_wanted).map(move |range| {
            let must_check_text = range.start == segment.start;
            let context = Context {
                input: input.clone(),
                consumer: consumer.clone(),
                segment: segment.part(range),
                origin: origin.clone(),
                read_size,
            };
            let lane = SegmentLane {
                search: input.shift_search(&context.segment),
                context: context.into(),
                shared: shared.clone(),
                open: None,
                shift: 0,
                must_check_text,
            };
            Box::new(lane) as Box<dyn Lane<_>>
        })
    })
}

impl Input {
    /// `None` where the segment must be read by one lane.
    fn lane_length(&self, segment: &Segment, read_size: usize) -> Option<u64> {
        let access = self.spec.layout.access();
        let reads = if access.has_sparse_breaks { READS_BETWEEN_SPARSE_BREAKS } else { 1 };
        (self.spec.cut_policy(segment) == CutPolicy::Bytes && access.entry != Entry::OutsideQuotes)
            .then_some(reads * read_size as u64)
    }
}

/// Tiles a range, with at least one piece.
fn ranges(
    Range { start, end }: Range<u64>,
    cut_after: impl Fn(u64) -> Option<u64>,
) -> impl Iterator<Item = Range<u64>> {
    let piece_from = move |start| start..cut_after(start).filter(|&cut| cut < end).unwrap_or(end);
    std::iter::successors(Some(piece_from(start)), move |piece| {
        (piece.end < end).then(|| piece_from(piece.end))
    })
}

/// Which of the input's segments a lane is part of.
#[derive(Clone)]
struct Origin {
    number: usize,
    bytes_before: u64,
    range: Range<u64>,
}

struct Context<C> {
    input: Arc<Input>,
    consumer: Arc<C>,
    segment: Segment,
    origin: Origin,
    read_size: usize,
}

struct SegmentLane<C> {
    context: Arc<Context<C>>,
    shared: Arc<SharedFile>,
    open: Option<(Cutter, Arc<dyn Parser>)>,
    /// Inside a bzip2 file, keys wait until `search` has found the `shift`.
    search: Option<ShiftSearch>,
    shift: u64,
    must_check_text: bool,
}

impl<C: Consumer> Lane<Parcel<C::Output>> for SegmentLane<C> {
    fn advance(&mut self) -> Step<Parcel<C::Output>> {
        self.step().unwrap_or_else(|error| {
            let fault = Some(error.in_file(&self.context.segment.file.path));
            let value = Parcel::without_records(self.context.origin.number, fault);
            Step { job: Some(Job::new(0, || Done { value, weight: 0, rest: None })), last: true }
        })
    }

    fn weight(&self) -> usize {
        let Context { input, segment, read_size, .. } = &*self.context;
        let own = match input.spec.codec(&segment.file) {
            Some(codec) => codec.decoder_weight(segment.file.size),
            None => segment.length().min(*read_size as u64) as usize,
        };
        own + archive::reader_bytes(&segment.file)
    }
}

impl<C: Consumer> SegmentLane<C> {
    fn step(&mut self) -> Result<Step<Parcel<C::Output>>> {
        let Context { input, segment, origin, read_size, consumer } = &*self.context;
        if let Some(search) = &mut self.search
            && consumer.shows_keys()
            && input.has_offset_keys()
        {
            let Some(shift) = search.step()? else { return Ok(Step { job: None, last: false }) };
            (self.search, self.shift) = (None, shift);
        }
        if self.open.is_none() {
            self.open = input.open(segment, &self.shared, *read_size)?;
        }
        let Some((cutter, parser)) = &mut self.open else {
            return Ok(Step { job: None, last: true });
        };
        let failed_read = cutter.read(parser.boundaries()).err();
        if self.must_check_text {
            let may_read = failed_read.is_none();
            self.must_check_text =
                !input.refuse_unless_text(segment, &self.shared, cutter.held(), may_read)?;
        }
        let held = cutter.held();
        let is_empty_record = parser.reads_empty_files()
            && (held.at_end, held.offset, held.bytes.len()) == (true, 0, 0)
            && segment.to.is_none_or(|to| to.skip > 0);
        let cut = cutter.records(parser.boundaries(), failed_read);
        let last = cut.last;
        if cut.bytes.is_empty() && cut.fault.is_none() && cut.skipped.count == 0 && !is_empty_record
        {
            return Ok(Step { job: None, last });
        }
        let reached = match input.spec.is_addressable(segment) {
            true => cut.offset + cut.bytes.len() as u64,
            false => cutter.decoder.stored_position(),
        };
        let reached = reached.clamp(origin.range.start, origin.range.end) - origin.range.start;
        let anchor =
            if cut.bytes.is_empty() { None } else { cutter.decoder.anchor_before(cut.offset) };
        let chunk = Chunk {
            context: self.context.clone(),
            parser: parser.clone(),
            bytes_done: origin.bytes_before.saturating_add(reached),
            anchor,
            shift: self.shift,
            cut,
        };
        Ok(Step { job: Some(chunk.job()), last })
    }
}

/// A buffer of whole records, on its way to whichever thread parses it.
struct Chunk<C> {
    context: Arc<Context<C>>,
    parser: Arc<dyn Parser>,
    cut: Cut,
    anchor: Option<Anchor>,
    shift: u64,
    bytes_done: u64,
}

impl<C: Consumer> Chunk<C> {
    fn job(self) -> Job<Parcel<C::Output>> {
        Job::new(self.cut.bytes.len(), || self.run())
    }

    fn run(mut self) -> Done<Parcel<C::Output>> {
        let context = self.context.clone();
        let Context { input, consumer, segment, origin, .. } = &*context;
        let (bytes, offset) = (std::mem::take(&mut self.cut.bytes), self.cut.offset);
        let mut end = offset + bytes.len() as u64;
        let (mut skipped, mut fault, mut unparsed) = (Skipped::default(), None, Bytes::new());
        let clips = |at: Option<Position>| {
            at.is_some_and(|at| at.skip > 0 && (offset..=end).contains(&at.offset))
        };
        let whole = !clips(segment.from) && !clips(segment.to);
        let (value, weight) = match whole.then(|| consumer.shortcut(&*self.parser, &bytes, offset))
        {
            Some(Some(value)) => (value, 0),
            _ => {
                let (batch, paused_at);
                Parsed { batch, paused_at, skipped, fault } =
                    self.parser.parse(bytes.clone(), offset, consumer.depth());
                // Nothing before a fault or a skipped record is not an empty file.
                let is_nothing =
                    bytes.is_empty() && (self.cut.fault.is_some() || self.cut.skipped.count > 0);
                let batch = if is_nothing { batch.slice(0..0) } else { batch };
                if let Some(paused_at) = paused_at {
                    (end, unparsed) = (offset + paused_at as u64, bytes.slice(paused_at..));
                }
                let batch = if whole { batch } else { batch.between(segment.from, segment.to) };
                consumer.consume(batch.shifted(self.shift), &segment.file)
            }
        };
        let delivery = Delivery {
            value,
            segment: origin.number,
            range: offset..end,
            anchor: self.anchor,
            bytes_done: self.bytes_done,
        };
        if fault.is_none() && unparsed.is_empty() {
            skipped.add(std::mem::take(&mut self.cut.skipped));
            fault = self.cut.fault.take();
        }
        let mut value = Parcel { segment: origin.number, delivery: Some(delivery), skipped, fault };
        let weight = weight + unparsed.len();
        let name = |error: Error| error.in_file(&segment.file.path);
        (value.skipped.first, value.fault) = (value.skipped.first.map(name), value.fault.map(name));
        if (value.fault.is_some() || value.skipped.count > 0)
            && let Some(search) = input.shift_search(segment)
        {
            // A warning is not worth a survey, so it may go without its offset.
            value.skipped.first = value.skipped.first.map(|error| shifted(error, search.known()));
            let rest = value.fault.take().map(|fault| located(origin.number, fault, search));
            return Done { value, weight, rest };
        }
        (self.cut.bytes, self.cut.offset) = (unparsed, end);
        Done { value, weight, rest: (!self.cut.bytes.is_empty()).then(|| self.job()) }
    }
}

/// Gives a fault inside a bzip2 file its true offset, one step of the search at a time.
fn located<T: 'static>(segment: usize, fault: Error, mut search: ShiftSearch) -> Job<Parcel<T>> {
    Job::new(0, move || {
        let is_in_a_record =
            matches!(fault.kind(), ErrorKind::Decode | ErrorKind::TooLarge | ErrorKind::Corrupt);
        let (fault, rest) = match is_in_a_record.then(|| search.step()) {
            Some(Ok(None)) => (None, Some(located(segment, fault, search))),
            _ => (Some(shifted(fault, search.known())), None),
        };
        Done { value: Parcel::without_records(segment, fault), weight: 0, rest }
    })
}

/// No offset is better than a false one.
fn shifted(error: Error, shift: Option<u64>) -> Error {
    error.map_offset(|offset| Some(offset.wrapping_add(shift?)))
}
