//! A tape while it is written, and the bad records that are kept off it.

use bytes::Bytes;

use super::{Rows, Shapes, Span, Tape, Token};
use crate::batch::{Batch, Buffer, Column, Content, Limits, Parsed, Skipped};
use crate::error::{Error, ErrorKind};

/// A tape's text. It is the read buffer itself until something must be changed or added.
pub(super) enum Text {
    Shared(Bytes),
    Own { buffer: Buffer, length: usize },
}

impl Text {
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Shared(bytes) => bytes,
            Self::Own { buffer, length } => &buffer[..*length],
        }
    }

    /// The buffer, with room for `extra` more bytes, and how many it holds.
    pub fn with_room(&mut self, extra: usize) -> (&mut [u8], &mut usize) {
        if let Self::Shared(bytes) = self {
            let mut buffer = Buffer::of_at_least(bytes.len() + extra);
            buffer[..bytes.len()].copy_from_slice(bytes);
            *self = Self::Own { buffer, length: bytes.len() };
        }
        let Self::Own { buffer, length } = self else { unreachable!("it was just copied") };
        if *length + extra > buffer.len() {
            buffer.grow(*length + extra.max(*length / 2), *length);
        }
        (buffer, length)
    }

    pub fn push(&mut self, bytes: &[u8]) -> Span {
        let (buffer, length) = self.with_room(bytes.len());
        let range = *length..*length + bytes.len();
        *length = range.end;
        buffer[range.clone()].copy_from_slice(bytes);
        Span::of(range)
    }
}

pub(super) struct Draft {
    pub tokens: Vec<Token>,
    pub text: Text,
    pub content: Content,
    pub shapes: Shapes,
    /// Each row's token, and where it starts in the buffer.
    pub roots: Vec<u32>,
    pub starts: Vec<u32>,
    pub bad: BadRecords,
}

/// Several stages each go through a buffer's records, and none sees those after an earlier fault.
pub(super) struct BadRecords {
    pub offset: u64,
    pub limits: Limits,
    pub skipped: Skipped,
    pub fault: Option<Error>,
}

impl BadRecords {
    pub fn none(offset: u64, limits: Limits) -> Self {
        Self { offset, limits, skipped: Skipped::default(), fault: None }
    }

    /// Notes the bad record at `start` in the buffer. False if the stage must stop there.
    #[cold]
    pub fn add(&mut self, error: Error, start: u32) -> bool {
        if !self.limits.skip_bad_records {
            return self.stop(error, start);
        }
        let error = error.at(self.offset + u64::from(start));
        self.skipped.count += 1;
        if self.skipped.first.as_ref().is_none_or(|first| first.offset() > error.offset()) {
            self.skipped.first = Some(error);
        }
        true
    }

    /// For a record that may have taken in good ones, and so is never skipped. Gives false.
    pub fn stop(&mut self, error: Error, start: u32) -> bool {
        self.fault = Some(error.at(self.offset + u64::from(start)));
        false
    }
}

/// `advice` is empty, or ends in ", or ".
pub(super) fn bad_record(cause: impl std::fmt::Display, advice: &str) -> Error {
    Error::new(ErrorKind::Decode, format!("{cause}; {advice}pass on_bad_record=\"skip\""))
}

impl Draft {
    pub fn new(text: Bytes, content: Content, bad: BadRecords) -> Self {
        let (tokens, text, shapes) = (vec![Token::Null], Text::Shared(text), Shapes::new());
        Self { tokens, text, content, shapes, roots: Vec::new(), starts: Vec::new(), bad }
    }

    pub fn finish(self, zones: Vec<std::sync::Arc<str>>) -> Parsed {
        let Self { tokens, text, content, shapes, roots, starts, bad } = self;
        let text = match text {
            Text::Shared(bytes) => bytes,
            Text::Own { buffer, length } => buffer.freeze(0..length),
        };
        let tape = Tape { tokens, text, content, shapes, zones }.into();
        let columns = vec![Column::Offsets, Column::Rows(Rows { tape, roots: roots.into() })];
        let batch = Batch::new(columns, bad.offset, starts.into());
        Parsed { batch, skipped: bad.skipped, fault: bad.fault, paused_at: None }
    }
}
