//! Files as plain bytes, for formats that find their own records.

use std::sync::Arc;

use super::Input;
use crate::codec::{Decoder, Plain, Source, Start};
use crate::error::{InFile, Result};
use crate::parallel::{Ordered, interrupt};
use crate::split::Segment;
use crate::storage::{FileKind, ReadAt, open_pipe};

/// A skip forward is read in steps of this size.
const STEP: usize = 256 << 10;
/// Decoding this far forward costs about what a start from a checkpoint does.
const LONGEST_SKIP: u64 = 2 << 20;

/// The whole of one segment's file, decompressed. Reads in order are the fastest.
pub struct DecodedBytes {
    input: Arc<Input>,
    segment: Segment,
    /// `None` for a pipe.
    stored: Option<Arc<dyn ReadAt>>,
    /// A decoder, and the number of the byte that it gives next.
    decoder: Option<(Box<dyn Decoder>, u64)>,
}

impl DecodedBytes {
    pub fn open(input: Arc<Input>, segment: Segment) -> Result<Self> {
        let (spec, file) = (&input.spec, &segment.file);
        let ahead = if segment.decoded { 0..file.size } else { segment.start..segment.end };
        let (stored, decoder) = match file.kind {
            FileKind::Pipe => {
                let pipe = Source::Pipe(open_pipe(&file.path)?);
                (None, Some((spec.decoder_from_start(file, pipe)?, 0)))
            }
            _ => (Some(spec.open_stored(file, ahead).in_file(&file.path)?), None),
        };
        Ok(Self { input, segment, stored, decoder })
    }

    /// 0 means that `position` is at or past the end.
    pub fn read_at(&mut self, buffer: &mut [u8], position: u64) -> Result<usize> {
        self.read(buffer, position).in_file(&self.segment.file.path)
    }

    /// For a compressed file with no checkpoints, this decodes the rest of it.
    pub fn size(&mut self) -> Result<u64> {
        let file = &self.segment.file;
        if let Some(checkpoints) = self.input.checkpoints_of(file) {
            return Ok(checkpoints.decoded_size());
        } else if let (Some(stored), None) = (&self.stored, self.input.spec.codec(file)) {
            return Ok(stored.size());
        }
        self.read_at(&mut [0], u64::MAX)?;
        Ok(self.decoder.as_ref().map_or(0, |(_, end)| *end))
    }

    fn read(&mut self, buffer: &mut [u8], position: u64) -> Result<usize> {
        let next = self.decoder.as_ref().map(|(_, next)| *next);
        if next != Some(position)
            && let Some(nearer) =
                self.nearer_decoder(next.filter(|&next| next < position), position)?
        {
            self.decoder = Some(nearer);
        }
        let Some((decoder, next)) = self.decoder.as_mut().filter(|(_, next)| *next <= position)
        else {
            return Err(crate::error::Error::invalid("a pipe cannot be read again"));
        };
        let mut skipped = vec![0; (position - *next).min(STEP as u64) as usize];
        while *next < position {
            interrupt::check()?;
            skipped.truncate((position - *next).min(STEP as u64) as usize);
            match decoder.read(&mut skipped)? {
                0 => return Ok(0),
                count => *next += count as u64,
            }
        }
        decoder.read(buffer).inspect(|&count| *next += count as u64)
    }

    /// A new decoder for `position`, unless the one that stands at `next` does as well.
    fn nearer_decoder(
        &self,
        next: Option<u64>,
        position: u64,
    ) -> Result<Option<(Box<dyn Decoder>, u64)>> {
        let (spec, file) = (&self.input.spec, &self.segment.file);
        let Some(mut stored) = self.stored.clone() else { return Ok(None) };
        let Some(codec) = spec.codec(file) else {
            return Ok(Some((Box::new(Plain::new(Source::File(stored), position)), position)));
        };
        let (mut start, mut stored_end) = (Start::Beginning, u64::MAX);
        match self.input.checkpoints_of(file) {
            _ if next.is_some_and(|next| position - next <= LONGEST_SKIP) => return Ok(None),
            None if next.is_some() => return Ok(None),
            None => {}
            Some(checkpoints) => {
                start = checkpoints.start_before(position)?;
                stored_end = checkpoints.stored_end(self.segment.end);
                stored = checkpoints.guard(stored);
            }
        }
        let offset = if let Start::Anchor { anchor, .. } = &start { anchor.decoded } else { 0 };
        Ok(Some((codec.decoder(Source::File(stored), start, stored_end, &spec.workers())?, offset)))
    }
}

impl Input {
    /// The same records, with each segment kept whole unless its flag says that it `may_be_cut`.
    pub fn cutting(&self, may_be_cut: &[bool]) -> Self {
        let flagged =
            |(segment, &may): (&Segment, &bool)| Segment { uncut: !may, ..segment.clone() };
        let segments = self.segments.iter().zip(may_be_cut).map(flagged).collect();
        Self { shares: self.shares.clone(), ..self.with_segments(segments) }
    }

    /// The same, with the range of each compressed file counting its decoded bytes.
    ///
    /// A reader that keeps to its split's range would otherwise stop at the stored size.
    pub fn measured(self: &Arc<Self>) -> Result<Self> {
        let mut sizes = Ordered::queue(self.spec.workers());
        for segment in self.segments.iter().cloned() {
            let input = self.clone();
            sizes.push(move || {
                if segment.file.kind == FileKind::Pipe {
                    return Ok(Segment { end: i64::MAX as u64, ..segment });
                } else if input.spec.is_addressable(&segment) {
                    return Ok(segment);
                }
                let mut bytes = match DecodedBytes::open(input.clone(), segment.clone()) {
                    Err(fault) if input.spec.skips(&fault) => return Ok(segment),
                    bytes => bytes?,
                };
                let end = match bytes.size() {
                    // One byte more than there is, so that its reader meets the fault.
                    Err(fault) if input.spec.skips(&fault) => {
                        bytes.decoder.map_or(0, |(_, next)| next) + 1
                    }
                    size => size?,
                };
                Ok(Segment { end, decoded: true, uncut: true, ..segment })
            })?;
        }
        let segments = std::iter::from_fn(|| sizes.pop().transpose()).map(|sized| sized?);
        Ok(self.with_segments(segments.collect::<Result<_>>()?))
    }
}
