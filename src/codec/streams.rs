//! Reads a file of concatenated streams: serially, or in pieces on many threads where they are short.

use super::anchors::Anchors;
use super::deflate::Inflater;
use super::pieces::{DecodedPiece, Pieces};
use super::stored::{Buffered, Stored};
use super::unpack::{HEAD_SIZE, Unpack, no_stream, unpacker};
use super::{Anchor, Codec, Decoder, Source, Start};
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::Workers;

pub struct Streams {
    codec: Codec,
    stored: Buffered,
    unpack: Box<dyn Unpack>,
    place: Progress,
    /// The number of the next byte to hand over.
    decoded: u64,
    anchors: Anchors,
    pieces: Pieces,
    /// Held back until the bytes before it have been handed over.
    fault: Option<Error>,
}

enum Progress {
    /// Where a stream must start.
    First,
    /// Where a stream starts or the file ends.
    Between,
    /// In the stream that `unpack` has been decoding since this place.
    Stream(Anchor),
    /// In streams that were decoded ahead.
    DecodedPiece(DecodedPiece),
}

impl Streams {
    pub fn new(
        codec: Codec,
        source: Source,
        start: Start,
        stored_end: u64,
        workers: &Workers,
    ) -> Result<Self> {
        let (anchor, window) = match start {
            Start::Beginning => (Anchor { stored_bit: 0, decoded: 0 }, None),
            Start::Anchor { anchor, window: None } if anchor.stored_bit % 8 == 0 => (anchor, None),
            Start::Anchor { anchor, window: Some(window) } if codec == Codec::Gzip => {
                (anchor, Some(window))
            }
            _ => return Err(Error::invalid(format!("{} cannot be read from there", codec.name()))),
        };
        let mut stored = Buffered::new(source, anchor.stored_bit / 8)?;
        let (unpack, place): (Box<dyn Unpack>, _) = match window {
            Some(window) => {
                let spent_bits = (anchor.stored_bit % 8) as usize;
                let inflater = Inflater::inside_member(&mut stored, spent_bits, &window)?;
                (Box::new(inflater), Progress::Stream(anchor))
            }
            None => (unpacker(codec)?, Progress::First),
        };
        Ok(Self {
            codec,
            stored,
            unpack,
            place,
            decoded: anchor.decoded,
            anchors: Anchors::default(),
            pieces: Pieces::new(codec, stored_end, workers),
            fault: None,
        })
    }

    /// How many bytes one step wrote, or `None` at the end of the file.
    fn step(&mut self, out: &mut [u8]) -> Result<Option<usize>> {
        let written = match &mut self.place {
            Progress::First | Progress::Between => return Ok(self.begin_stream()?.then_some(0)),
            Progress::Stream(start) => {
                let step = self.unpack.step(&mut self.stored, out)?;
                if step.ended {
                    let stored = self.stored.position() - start.stored_bit / 8;
                    self.pieces.learn(stored, self.decoded + step.written as u64 - start.decoded);
                    self.place = Progress::Between;
                }
                step.written
            }
            Progress::DecodedPiece(piece) => {
                let written = piece.read(out);
                if written == 0
                    && let Progress::DecodedPiece(piece) =
                        std::mem::replace(&mut self.place, Progress::Between)
                {
                    self.pieces.recycle(piece);
                }
                written
            }
        };
        self.decoded += written as u64;
        Ok(Some(written))
    }

    fn begin_stream(&mut self) -> Result<bool> {
        if matches!(self.place, Progress::Between) && self.codec.allows_padding() {
            self.stored.skip_padding()?;
        }
        let here = Anchor { stored_bit: self.stored.position() * 8, decoded: self.decoded };
        let head = self.stored.peek(HEAD_SIZE)?;
        // Hadoop's framing has no header, so there even an empty file is whole.
        let may_end = matches!(self.place, Progress::Between)
            || here.stored_bit == 0 && matches!(self.codec, Codec::Snappy | Codec::Lz4);
        if head.is_empty() && may_end {
            return Ok(false);
        }
        if head.is_empty() || !self.unpack.recognises(head) {
            return Err(no_stream(self.codec, here.stored_bit / 8, head));
        }
        self.anchors.note(here);
        self.place = match self.pieces.take(&mut self.stored)? {
            Some(piece) => {
                piece.inner_anchors(here).for_each(|anchor| self.anchors.note(anchor));
                Progress::DecodedPiece(piece)
            }
            None => Progress::Stream(here),
        };
        Ok(true)
    }
}

impl Decoder for Streams {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while self.fault.is_none() && filled < buffer.len() {
            if filled > 0 && self.stored.may_wait() {
                break;
            }
            match self.step(&mut buffer[filled..]) {
                Ok(Some(written)) => filled += written,
                Ok(None) => break,
                Err(error) => self.fault = Some(error),
            }
        }
        match self.fault.take_if(|_| filled == 0) {
            Some(fault) => {
                // Damage is final, whereas a read that was interrupted can be made again.
                self.fault = matches!(fault.kind(), ErrorKind::Corrupt).then(|| fault.clone());
                Err(fault)
            }
            None => Ok(filled),
        }
    }

    fn stored_position(&self) -> u64 {
        self.stored.position()
    }

    fn anchor_before(&mut self, decoded: u64) -> Option<Anchor> {
        self.anchors.before(decoded)
    }
}
