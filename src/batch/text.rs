//! Batches of text: framed, held to the size limit, decoded, and cut into key and value.

use std::sync::Arc;

use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use bytes::Bytes;
use memchr::memmem::Finder;
use once_cell::race::OnceBox;

use super::{
    Batch, Column, Content, Depth, Entry, Field, Limits, Parsed, Parser, Skipped, Strings,
};
use crate::error::{Error, ErrorKind, Result};
use crate::record::encoding::Encoding;
use crate::record::line_scan::{Allowed, Spans};
use crate::record::lines::{Lines, RecordStart};
use crate::record::terminator::Terminator;
use crate::record::{Boundaries, Window};

pub enum Delimiter {
    /// For the Unicode encodings, whose byte order may differ from file to file.
    Text(String),
    Bytes(Vec<u8>),
}

impl Delimiter {
    /// Text is given as UTF-8.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Bytes(bytes) => bytes,
        }
    }
}

/// Decodes the records that the core cannot: foreign encodings, and errors that have a handler.
pub trait ForeignDecoder: Send + Sync {
    /// Each record as UTF-8, in which lone surrogates are allowed, or why it has no such form.
    fn decode(
        &self,
        encoding: &Encoding,
        records: &[&[u8]],
    ) -> Result<Vec<Result<Vec<u8>, String>>>;

    /// Whether every record has such a form.
    fn never_fails(&self) -> bool {
        false
    }
}

pub struct TextLayout {
    pub delimiter: Option<Delimiter>,
    pub record_start: Option<RecordStart>,
    pub encoding: Encoding,
    /// `None` only for strict UTF-8 and for bytes.
    pub foreign: Option<Arc<dyn ForeignDecoder>>,
    /// Cuts each decoded line into a key and a value.
    pub separator: Option<Vec<u8>>,
    /// How many records are dropped from the start of each file.
    pub skip_lines: u64,
    /// Made once, where it is the same for every file.
    pub shared_parser: OnceBox<Arc<TextParser>>,
    /// Worked out once, since every segment asks.
    pub entry: OnceBox<Entry>,
}

impl TextLayout {
    /// For a file that starts with `head`, or `None` if more of it must be seen.
    pub(super) fn text_parser(&self, head: Window<'_>, limits: Limits) -> Option<Arc<TextParser>> {
        let make = || self.parser_for(self.encoding.for_file(head.bytes), limits);
        if !self.encoding.needs_mark() && self.skip_lines == 0 {
            return Some(self.shared_parser.get_or_init(|| Box::new(make().into())).clone());
        }
        let mut parser = (head.at_end || head.bytes.len() >= self.encoding.unit()).then(make)?;
        parser.lines.first_record = parser.lines.after_records(head, self.skip_lines)? as u64;
        Some(parser.into())
    }

    fn parser_for(&self, encoding: Encoding, limits: Limits) -> TextParser {
        let terminator = self.terminator(&encoding);
        let cuts_characters =
            matches!(&self.delimiter, Some(Delimiter::Bytes(b)) if str::from_utf8(b).is_err());
        let allowed = match &encoding {
            _ if self.foreign.as_ref().is_some_and(|foreign| foreign.never_fails()) => {
                Some(Allowed::Anything)
            }
            Encoding::Bytes => Some(Allowed::Anything),
            Encoding::Table(table) if table.has_every_byte() => Some(Allowed::Anything),
            Encoding::Table(table) if table.keeps_ascii => Some(Allowed::Ascii),
            Encoding::Utf8 if !cuts_characters => Some(Allowed::Utf8),
            _ => None,
        };
        TextParser {
            cuts_characters,
            allowed,
            mark: encoding.byte_order_mark(),
            lines: Lines {
                terminator,
                record_start: self.record_start.clone(),
                encoding,
                first_record: 0,
            },
            foreign: self.foreign.clone(),
            separator: self.separator.as_ref().map(|bytes| Finder::new(bytes).into_owned()),
            limits,
        }
    }

    fn terminator(&self, encoding: &Encoding) -> Terminator {
        let delimiter = self.delimiter.as_ref().map(|delimiter| match delimiter {
            Delimiter::Text(text) => encoding.encode(text),
            Delimiter::Bytes(bytes) => bytes.clone(),
        });
        Terminator::new(delimiter, encoding)
    }

    pub(super) fn entry(&self) -> Entry {
        *self.entry.get_or_init(|| {
            match self.terminator(&self.encoding) {
                Terminator::Walked(..) => Entry::AtStart,
                _ if self.skip_lines > 0 => Entry::AtKnownOffset,
                terminator if terminator.lookback() > 0 || self.encoding.unit() > 1 => {
                    Entry::AtKnownOffset
                }
                _ => Entry::Anywhere,
            }
            .into()
        })
    }
}

pub(super) fn names(has_separator: bool) -> [&'static str; 2] {
    if has_separator { ["key", "value"] } else { ["offset", "line"] }
}

pub struct TextParser {
    lines: Lines,
    /// The delimiter can fall inside a character, so a valid buffer proves nothing of its records.
    cuts_characters: bool,
    /// What a buffer may hold for all its records to be sure to decode.
    allowed: Option<Allowed>,
    /// The byte order mark, which is dropped from the start of a file.
    mark: Vec<u8>,
    foreign: Option<Arc<dyn ForeignDecoder>>,
    separator: Option<Finder<'static>>,
    limits: Limits,
}

impl Parser for TextParser {
    fn schema(&self) -> Vec<Field> {
        let text = self.text_type();
        let key = if self.separator.is_some() { text.clone() } else { DataType::Int64 };
        Field::all(names(self.separator.is_some()), [Some(key), Some(text)])
    }

    fn boundaries(&self) -> &dyn Boundaries {
        &self.lines
    }

    fn parse(&self, bytes: Bytes, offset: u64, depth: Depth) -> Parsed {
        let framed = self.frame(&bytes, offset);
        let Screened { lines, starts, skipped, fault } = self.decode(bytes, offset, framed, depth);
        let (key, value) = match &self.separator {
            Some(separator) if depth == Depth::Decoded => cut_at(separator, lines),
            _ => (Column::Offsets, Column::Strings(lines)),
        };
        Parsed {
            batch: Batch::new(vec![key, value], offset, starts),
            skipped,
            fault,
            paused_at: None,
        }
    }

    fn quick_count(&self, bytes: &[u8], offset: u64) -> Option<usize> {
        let plain =
            bytes.len() <= self.limits.max_record_size && self.mark_length(bytes, offset) == 0;
        self.lines.line_ends().filter(|_| plain)?.count(bytes, self.allowed?)
    }

    fn as_lines<'a>(&self, bytes: &'a [u8], offset: u64) -> Option<&'a [u8]> {
        let plain = self.lines.line_ends().is_some_and(|line_ends| line_ends.lf == b'\n')
            && self.separator.is_none()
            && bytes.len() <= self.limits.max_record_size;
        let usable = match self.lines.encoding {
            Encoding::Bytes => plain,
            Encoding::Utf8 => plain && simdutf8::basic::from_utf8(bytes).is_ok(),
            _ => false,
        };
        usable.then(|| &bytes[self.mark_length(bytes, offset)..])
    }
}

/// The good records of a buffer, and what became of the others.
pub(super) struct Screened {
    pub lines: Strings,
    pub starts: ScalarBuffer<u32>,
    pub skipped: Skipped,
    pub fault: Option<Error>,
}

/// What a first look at a record found.
enum Verdict {
    Good(std::ops::Range<usize>),
    TooLarge,
    Undecoded,
}

impl TextParser {
    pub(super) fn encoding(&self) -> &Encoding {
        &self.lines.encoding
    }

    pub(super) fn text_type(&self) -> DataType {
        if matches!(self.lines.encoding, Encoding::Bytes) {
            DataType::Binary
        } else {
            DataType::Utf8
        }
    }

    /// The records of a buffer, and whether it is known to be all ASCII.
    pub(super) fn frame(&self, bytes: &[u8], offset: u64) -> (Spans, bool) {
        let (mut spans, ascii) = self.lines.frame(Window { bytes, offset, at_end: true });
        let mark = self.mark_length(bytes, offset) as u32;
        match spans.ends.first() {
            Some(_) if bytes.len() == mark as usize => spans = Spans::default(),
            Some(&end) if end >= mark => spans.starts[0] = mark,
            _ => {}
        }
        (spans, ascii)
    }

    /// The text of records that are already framed.
    pub(super) fn decode(
        &self,
        bytes: Bytes,
        offset: u64,
        (spans, ascii): (Spans, bool),
        depth: Depth,
    ) -> Screened {
        let mark = self.mark_length(&bytes, offset) as u32;
        let mark = if spans.starts.first() == Some(&mark) { mark } else { 0 };
        let undecoded = matches!(self.lines.encoding, Encoding::Bytes)
            || depth == Depth::Framed && self.allowed == Some(Allowed::Anything);
        let content = match self.lines.encoding {
            _ if undecoded => Some(Content::Binary),
            Encoding::Utf8 if ascii => Some(Content::Ascii),
            Encoding::Table(ref table) if ascii && table.keeps_ascii => Some(Content::Ascii),
            Encoding::Utf8 if !self.cuts_characters => Content::of_text(&bytes),
            _ => None,
        };
        let limit = self.limits.max_record_size;
        let all_fit = bytes.len() <= limit || spans.ranges().all(|span| span.len() <= limit);
        let framed = Strings::new(bytes, spans, content.unwrap_or(Content::Binary));
        // The first record's offset is 0, mark or no mark.
        let starts = match mark {
            0 => framed.starts.clone(),
            _ => framed.starts.iter().map(|&at| if at == mark { 0 } else { at }).collect(),
        };
        match content {
            Some(_) if all_fit => {
                Screened { lines: framed, starts, skipped: Skipped::default(), fault: None }
            }
            _ => self.screen(&framed, &starts, offset, undecoded),
        }
    }

    pub(super) fn mark_length(&self, bytes: &[u8], offset: u64) -> usize {
        if offset == 0 && bytes.starts_with(&self.mark) { self.mark.len() } else { 0 }
    }

    /// Goes through the records one by one, and copies the good ones out as UTF-8.
    fn screen(&self, framed: &Strings, starts: &[u32], offset: u64, undecoded: bool) -> Screened {
        let mut text = Vec::with_capacity(framed.data.len());
        let mut hard = Vec::new();
        let judge = |record| {
            let (record, start): (&[u8], _) = (record, text.len());
            if record.len() > self.limits.max_record_size {
                return Verdict::TooLarge;
            } else if undecoded {
                text.extend_from_slice(record);
            } else if !self.lines.encoding.append_utf8(record, &mut text) {
                text.truncate(start);
                hard.push(record);
                return Verdict::Undecoded;
            }
            Verdict::Good(start..text.len())
        };
        let verdicts: Vec<_> = framed.iter().map(judge).collect();

        let (mut skipped, mut fault) = (Skipped::default(), None);
        let mut second_opinions = self
            .decode_hard(&hard)
            .unwrap_or_else(|error| {
                fault = Some(error);
                Vec::new()
            })
            .into_iter();
        let (mut spans, mut kept) = (Spans::with_capacity(starts.len()), Vec::new());
        // Records that were decoded late must be put back in order, which takes a second copy.
        let mut merged = (!hard.is_empty()).then(Vec::new);
        for (verdict, &start) in verdicts.into_iter().zip(starts) {
            let outcome = match (verdict, &mut merged) {
                (Verdict::TooLarge, _) => Err(self.limits.too_large()),
                (Verdict::Good(range), None) => Ok(range),
                (Verdict::Good(range), Some(merged)) => Ok(append(merged, &text[range])),
                (Verdict::Undecoded, merged) => match second_opinions.next() {
                    Some(Ok(record)) => Ok(append(merged.get_or_insert_default(), &record)),
                    Some(Err(cause)) => Err(undecodable(&cause)),
                    None => break,
                },
            };
            match outcome.map_err(|error| error.at(offset + u64::from(start))) {
                Ok(range) => {
                    spans.push(range.start, range.end);
                    kept.push(start);
                }
                Err(error) if self.limits.skip_bad_records => skipped.add(Skipped::one(error)),
                Err(error) => {
                    fault = Some(error);
                    break;
                }
            }
        }
        let mut text = merged.unwrap_or(text);
        if u32::try_from(text.len()).is_err() {
            (text, spans, kept) = Default::default();
            fault = Some(self.limits.too_large().at(offset));
        }
        let content = match undecoded {
            true => Content::Binary,
            false => Content::of_text(&text).unwrap_or(Content::Surrogates),
        };
        let lines = Strings::new(text.into(), spans, content);
        Screened { lines, starts: kept.into(), skipped, fault }
    }

    fn decode_hard(&self, records: &[&[u8]]) -> Result<Vec<Result<Vec<u8>, String>>> {
        let strict_utf8 = |record: &&[u8]| match str::from_utf8(record) {
            Ok(text) => Ok(text.into()),
            Err(error) => {
                let at = error.valid_up_to();
                Err(format!("byte {at} of the record, {:#04x}, is not valid UTF-8", record[at]))
            }
        };
        match &self.foreign {
            Some(foreign) if !records.is_empty() => foreign.decode(&self.lines.encoding, records),
            _ => Ok(records.iter().map(strict_utf8).collect()),
        }
    }
}

fn append(text: &mut Vec<u8>, record: &[u8]) -> std::ops::Range<usize> {
    text.extend_from_slice(record);
    text.len() - record.len()..text.len()
}

fn undecodable(cause: &str) -> Error {
    let remedy = "pass the file's encoding=, or errors=\"replace\", or on_bad_record=\"skip\"";
    Error::new(ErrorKind::Decode, format!("{cause}; {remedy}"))
}

fn cut_at(separator: &Finder<'_>, lines: Strings) -> (Column, Column) {
    let length = separator.needle().len();
    let cut = |line: std::ops::Range<usize>| match separator.find(&lines.data[line.clone()]) {
        Some(at) => ((line.start + at) as u32, (line.start + at + length) as u32),
        None => (line.end as u32, line.end as u32),
    };
    let (key_ends, value_starts): (Vec<u32>, Vec<u32>) = lines.ranges().map(cut).unzip();
    let keys = Strings { ends: key_ends.into(), ..lines.clone() };
    (Column::Strings(keys), Column::Strings(Strings { starts: value_starts.into(), ..lines }))
}
