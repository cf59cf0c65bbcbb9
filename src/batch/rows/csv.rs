//! Batches of CSV rows.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::csv_header::Header;
use super::selection::{FileSelection, Selection};
use super::tape::{BadRecords, Draft, bad_record};
use super::{Shape, Span, Token};
use crate::batch::text::{Screened, TextParser};
use crate::batch::{Content, Depth, Entry, Field, Limits, Parsed, Parser, TextLayout};
use crate::error::{Error, ErrorKind, Result};
use crate::record::csv::{CsvRows, Dialect, Flaw};
use crate::record::encoding::Encoding;
use crate::record::line_scan::Spans;
use crate::record::{Boundaries, Search, Window};
use crate::simd::{self, BLOCK, Kernel, Simd};
use crate::storage::Partition;

pub struct CsvLayout {
    /// The encoding, and the lines to skip.
    pub text: Arc<TextLayout>,
    /// `None` for the one that each file's header shows.
    pub separator: Option<u8>,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub has_header: bool,
    pub selection: Arc<Selection>,
}

impl CsvLayout {
    pub(in crate::batch) fn entry(&self) -> Entry {
        match self.quote {
            _ if !CsvRows::is_searchable(&self.text.encoding, self.escape) => Entry::AtStart,
            Some(_) => Entry::OutsideQuotes,
            None => Entry::AtKnownOffset,
        }
    }

    pub(in crate::batch) fn parser(
        &self,
        head: Window<'_>,
        partitions: &[Partition],
        limits: Limits,
    ) -> Result<Option<Arc<dyn Parser>>> {
        let Some(text) = self.text.text_parser(head, limits) else { return Ok(None) };
        let Some(Header { rows, names }) = Header::read(self, &text, head, limits)? else {
            return Ok(None);
        };
        let selection = self.selection.for_file(partitions, true);
        selection.check_names(&names)?;
        Ok(Some(Arc::new(CsvParser { text, rows, names, selection, limits })))
    }
}

struct CsvParser {
    text: Arc<TextParser>,
    rows: CsvRows,
    names: Vec<String>,
    selection: FileSelection,
    limits: Limits,
}

impl Parser for CsvParser {
    fn schema(&self) -> Vec<Field> {
        self.selection.schema(Some(&self.names))
    }

    fn boundaries(&self) -> &dyn Boundaries {
        &self.rows
    }

    fn parse(&self, bytes: Bytes, offset: u64, _: Depth) -> Parsed {
        let content = match self.text.encoding() {
            encoding if !CsvRows::is_searchable(encoding, self.rows.dialect.escape) => None,
            Encoding::Utf8 => Content::of_text(&bytes),
            _ => bytes.is_ascii().then_some(Content::Ascii),
        };
        self.selection.apply(match content {
            Some(content) => self.in_place(bytes, offset, content),
            None => self.row_by_row(bytes, offset),
        })
    }
}

impl CsvParser {
    /// For a buffer of valid UTF-8, whose fields can stay where they are.
    fn in_place(&self, bytes: Bytes, offset: u64, content: Content) -> Draft {
        let mut draft = Draft::new(bytes.clone(), content, BadRecords::none(offset, self.limits));
        let (dialect, shape) = (self.rows.dialect, draft.shapes.of(&self.names));
        let stops = simd::run(Stops(&bytes, dialect));
        draft.tokens.reserve(stops.len() + stops.len() / self.names.len().max(1) + 2);
        let (bytes, quote) = (&bytes[..], dialect.quote);
        let (mut stops, mut start) = (stops.iter().map(|&at| at as usize), 0);
        let mut scratch = Vec::new();
        while start < bytes.len() {
            let (root, mut field, mut is_sound) = (draft.tokens.len(), start, true);
            draft.tokens.push(Token::Null);
            let end = loop {
                let mut end = stops.next().unwrap_or(bytes.len());
                let mut text = field..end;
                if quote.is_some() && bytes.get(end).copied() == quote {
                    let quotes;
                    (end, quotes) = past_quotes(bytes, dialect, &mut stops, end == field);
                    text = match quotes {
                        Quotes::Stray => field..end,
                        Quotes::Around => field + 1..end - 1,
                        Quotes::Within => unquote(&mut draft, dialect, field..end, &mut scratch)
                            .unwrap_or_else(|| {
                                is_sound = false;
                                text
                            }),
                        Quotes::Open => {
                            is_sound = false;
                            text
                        }
                    };
                }
                if draft.tokens.len() - root <= self.names.len() + 1 {
                    draft.tokens.push(Token::Text(Span::of(text)));
                }
                if bytes.get(end) != Some(&dialect.separator) {
                    break end;
                }
                field = end + 1;
            };
            if !self.end_row(&mut draft, (root, shape), &bytes[start..end], start as u32, is_sound)
            {
                break;
            }
            start = end + 1;
        }
        draft
    }

    /// For any encoding and dialect. It is also the plain twin of `in_place`.
    fn row_by_row(&self, bytes: Bytes, offset: u64) -> Draft {
        let (window, mut spans) =
            (Window { bytes: &bytes, offset, at_end: true }, Spans::default());
        let mut start = 0;
        while start < bytes.len() {
            let (end, next) = match self.rows.search(window, start) {
                Search::Found(found) => (found.start, found.next),
                Search::Resume(_) => (bytes.len(), bytes.len()),
            };
            spans.push(start, end);
            start = next;
        }
        let Screened { lines, starts, skipped, fault } =
            self.text.decode(bytes, offset, (spans, false), Depth::Decoded);
        let bad = BadRecords { offset, limits: self.limits, skipped, fault };
        let mut draft = Draft::new(Bytes::new(), lines.content(), bad);
        draft.text.with_room(lines.data().len());
        let (shape, mut scratch) = (draft.shapes.of(&self.names), Vec::new());
        for (row, &start) in lines.iter().zip(&starts) {
            let root = draft.tokens.len();
            draft.tokens.push(Token::Null);
            let flaw = self.rows.dialect.split(row, &mut scratch, |field| {
                if draft.tokens.len() - root <= self.names.len() + 1 {
                    draft.tokens.push(Token::Text(draft.text.push(field)));
                }
            });
            if !self.end_row(&mut draft, (root, shape), row, start, flaw.is_none()) {
                break;
            }
        }
        draft
    }

    /// Keeps the row whose tokens start at `root`, if it is good. False if parsing must stop.
    #[inline(always)]
    fn end_row(
        &self,
        draft: &mut Draft,
        (root, shape): (usize, Shape),
        row: &[u8],
        start: u32,
        is_sound: bool,
    ) -> bool {
        let end = draft.tokens.len();
        let is_good = is_sound && end - root - 1 == self.names.len();
        if is_good && (1..=self.limits.max_record_size).contains(&row.len()) {
            draft.tokens[root] = Token::Object { shape, end: end as u32 };
            draft.roots.push(root as u32);
            draft.starts.push(start);
            return true;
        }
        draft.tokens.truncate(root);
        let is_padding = |byte: &u8| b" \t".contains(byte) && *byte != self.rows.dialect.separator;
        row.iter().all(is_padding) || self.reject(row, start, &mut draft.bad)
    }

    #[cold]
    fn reject(&self, row: &[u8], start: u32, bad: &mut BadRecords) -> bool {
        let (mut found, wanted) = (0, self.names.len());
        let flaw = self.rows.dialect.split(row, &mut Vec::new(), |_| found += 1);
        let spans_lines = row.trim_ascii_end().iter().any(|byte| b"\n\r".contains(byte));
        let error = match flaw {
            Some(Flaw::NeverClosed | Flaw::StrayOpening) if spans_lines => {
                let cause = "a quote is never closed, or not before a separator, so it takes in the lines after it; \
                    mend the file, or pass quote=None, or for Spark's files escape=\"\\\\\"";
                return bad.stop(Error::new(ErrorKind::Decode, cause), start);
            }
            _ if row.len() > self.limits.max_record_size => self.limits.too_large(),
            Some(Flaw::Backslash) => {
                bad_record("a quote follows a backslash", "pass escape=\"\\\\\", or ")
            }
            Some(_) => bad_record("a quote is never closed", "check quote= and escape=, or "),
            None => {
                let separator = char::from(self.rows.dialect.separator);
                let cause = format!("the row has {found} fields where the first has {wanted}");
                bad_record(
                    cause,
                    &format!("check separator= ({separator:?}), escape= and skip_lines=, or "),
                )
            }
        };
        bad.add(error, start)
    }
}

/// What the quotes in a field come to.
enum Quotes {
    /// They are text, as the field does not start with one.
    Stray,
    /// There is one at each end, and no other.
    Around,
    Within,
    Open,
}

/// Goes from a field's first quote to the field's end.
#[inline(always)]
fn past_quotes(
    bytes: &[u8],
    dialect: Dialect,
    stops: &mut impl Iterator<Item = usize>,
    opens: bool,
) -> (usize, Quotes) {
    let is_quote = |at: usize| bytes.get(at).copied() == dialect.quote;
    let mut has_doubled = false;
    let closing = loop {
        match opens.then(|| stops.find(|&at| is_quote(at))) {
            None => break None,
            Some(None) => return (bytes.len(), Quotes::Open),
            Some(Some(quote)) if !is_quote(quote + 1) => break Some(quote),
            Some(Some(_)) => (has_doubled, _) = (true, stops.next()),
        }
    };
    let end = stops.find(|&at| !is_quote(at)).unwrap_or(bytes.len());
    match closing {
        None => (end, Quotes::Stray),
        Some(quote) if end == quote + 1 && !has_doubled => (end, Quotes::Around),
        Some(_) => (end, Quotes::Within),
    }
}

/// Rewrites a field as its text, unless it is flawed.
/// Spaces fill the rest, so that the whole buffer stays UTF-8.
fn unquote(
    draft: &mut Draft,
    dialect: Dialect,
    field: Range<usize>,
    scratch: &mut Vec<u8>,
) -> Option<Range<usize>> {
    let written = &mut draft.text.with_room(0).0[field.clone()];
    if dialect.split(written, scratch, |_| {}).is_some() {
        return None;
    }
    written[..scratch.len()].copy_from_slice(scratch);
    written[scratch.len()..].fill(b' ');
    Some(field.start..field.start + scratch.len())
}

/// Finds every separator, quote and line end.
struct Stops<'a>(&'a [u8], Dialect);

impl Kernel for Stops<'_> {
    type Output = Vec<u32>;

    #[inline(always)]
    fn run(self, simd: impl Simd) -> Vec<u32> {
        let Self(bytes, Dialect { separator, quote, .. }) = self;
        let (whole, last) = simd::blocks(bytes, 0x80);
        let (mut stops, mut count) = (vec![0; bytes.len() / 8 + BLOCK], 0);
        for number in 0..=whole.len() {
            let block = whole.get(number).unwrap_or(&last);
            let mask = simd.equal(block, separator)
                | simd.equal(block, quote.unwrap_or(separator))
                | simd.equal(block, b'\n')
                | simd.equal(block, b'\r');
            if stops.len() < count + BLOCK {
                stops.resize(2 * stops.len(), 0);
            }
            let room = stops[count..].first_chunk_mut().expect("room was just made");
            count += simd::write_positions(mask, (number * BLOCK) as u32, room);
        }
        stops.truncate(count);
        stops
    }
}
