//! What the start of a CSV file shows: its separator, its names, and where its rows begin.

use std::collections::HashSet;
use std::ops::Range;

use bytes::Bytes;

use super::{CsvLayout, MOST_COLUMNS};
use crate::batch::text::TextParser;
use crate::batch::{Depth, Limits, Parser};
use crate::error::{Error, ErrorKind, Result};
use crate::record::csv::{CsvRows, Dialect};
use crate::record::line_scan::Spans;
use crate::record::{Search, Window};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows after the first, within how many bytes, show whether that one is only a title.
const ROWS_COMPARED: usize = 10;
const BYTES_COMPARED: usize = 64 << 10;
const TITLE: &str = "if a title stands above the header, pass skip_lines=";

pub(super) struct Header {
    pub rows: CsvRows,
    pub names: Vec<String>,
}

/// A row that is not blank.
struct Row {
    /// With its line end.
    range: Range<usize>,
    text: Vec<u8>,
}

/// The start of a file. Its methods give `None` where more of the file must be seen.
struct Head<'a> {
    layout: &'a CsvLayout,
    text: &'a TextParser,
    window: Window<'a>,
    limits: Limits,
}

fn refusal(cause: String, at: usize) -> Error {
    Error::new(ErrorKind::Decode, cause).at(at as u64)
}

impl Header {
    /// `None` if more of the file must be seen.
    pub fn read(
        layout: &CsvLayout,
        text: &TextParser,
        window: Window<'_>,
        limits: Limits,
    ) -> Result<Option<Self>> {
        Head { layout, text, window, limits }.header().transpose()
    }
}

impl Head<'_> {
    fn header(&self) -> Option<Result<Header>> {
        let mark = self.text.encoding().byte_order_mark();
        if self.window.bytes.len() < mark.len() && !self.window.at_end {
            return None;
        }
        let start = match self.text.boundaries().first_record() as usize {
            0 if self.window.bytes.starts_with(&mark) => mark.len(),
            after_skipped_lines => after_skipped_lines,
        };
        let (separator, start) = match self.separator(start)? {
            Ok(found) => found,
            Err(error) => return Some(Err(error)),
        };
        let rows = self.first_rows(separator, start, ROWS_COMPARED)?;
        Some(rows.and_then(|rows| {
            let Some((first, later)) = rows.split_first() else {
                let rows = self.rows(separator, self.window.bytes.len());
                return Ok(Header { rows, names: Vec::new() });
            };
            let start = if self.layout.has_header { first.range.end } else { first.range.start };
            let names =
                self.names(separator, first, later).map_err(|it| refusal(it, first.range.start))?;
            Ok(Header { rows: self.rows(separator, start), names })
        }))
    }

    fn rows(&self, separator: u8, first_record: usize) -> CsvRows {
        CsvRows {
            dialect: self.dialect(separator),
            encoding: self.text.encoding().clone(),
            first_record: first_record as u64,
            longest_quoted: self.limits.longest_passed(),
        }
    }

    fn dialect(&self, separator: u8) -> Dialect {
        Dialect { separator, quote: self.layout.quote, escape: self.layout.escape }
    }

    /// The first row from `start`, and up to `more` of those after it that can be decoded.
    fn first_rows(&self, separator: u8, mut start: usize, more: usize) -> Option<Result<Vec<Row>>> {
        let (boundaries, bytes) = (self.rows(separator, start), self.window.bytes);
        let mut rows = Vec::<Row>::new();
        while rows.len() <= more && (start < bytes.len() || !self.window.at_end) {
            let most = rows.first().map_or(usize::MAX, |first| first.range.end + BYTES_COMPARED);
            let (end, next) = match boundaries.search(self.window, start) {
                Search::Found(found) => (found.start, found.next),
                _ if self.window.at_end => (bytes.len(), bytes.len()),
                _ if bytes.len() > most => break,
                _ if bytes.len() > self.limits.longest_passed() && rows.is_empty() => {
                    return Some(Err(self.limits.too_large().at(start as u64)));
                }
                _ => return None,
            };
            if end > most {
                break;
            } else if end > start {
                match self.decoded(start..end) {
                    Ok(text) => rows.push(Row { range: start..next, text }),
                    Err(error) if rows.is_empty() => return Some(Err(error)),
                    Err(_) => {}
                }
            }
            start = next;
        }
        Some(Ok(rows))
    }

    fn decoded(&self, range: Range<usize>) -> Result<Vec<u8>> {
        let (bytes, mut spans) = (&self.window.bytes[range.clone()], Spans::default());
        spans.push(0, bytes.len());
        let (bytes, offset) = (Bytes::copy_from_slice(bytes), range.start as u64);
        let screened = self.text.decode(bytes, offset, (spans, false), Depth::Decoded);
        let text = screened.lines.iter().next().unwrap_or_default().to_vec();
        screened.fault.or(screened.skipped.first).map_or(Ok(text), Err)
    }

    fn width(&self, separator: u8, row: &Row) -> usize {
        let mut width = 0;
        self.dialect(separator).split(&row.text, &mut Vec::new(), |_| width += 1);
        width
    }

    /// Those that stand outside quotes. Any of them may come before an opening quote.
    fn separators_in(&self, row: &Row) -> Vec<u8> {
        let (mut found, mut is_inside, mut may_open) = (Vec::new(), false, true);
        for &byte in &row.text {
            let is_quote = Some(byte) == self.layout.quote && (is_inside || may_open);
            let separates = !is_inside && !is_quote && SEPARATORS.contains(&byte);
            if separates && !found.contains(&byte) {
                found.push(byte);
            }
            (is_inside, may_open) = (is_inside != is_quote, is_quote || separates);
        }
        found
    }

    /// The separator, and the start of the rows, which is after any line that names it for Excel.
    fn separator(&self, start: usize) -> Option<Result<(u8, usize)>> {
        let given = self.layout.separator;
        Some(self.first_rows(given.unwrap_or(b','), start, ROWS_COMPARED)?.and_then(|rows| {
            let Some(first) = rows.first() else { return Ok((given.unwrap_or(b','), start)) };
            if let [b's', b'e', b'p', b'=', named @ 0..0x80] = first.text[..] {
                return Ok((given.unwrap_or(named), first.range.end));
            }
            // A single column's values may hold a separator, but hardly the first or most of them.
            let later: Vec<_> = rows[1..].iter().map(|row| self.separators_in(row)).collect();
            let is_most = 2 * later.iter().filter(|found| !found.is_empty()).count() > later.len();
            let in_later = later.iter().take(if is_most { ROWS_COMPARED } else { 1 }).flatten().next();
            let cause = match (given, &self.separators_in(first)[..], in_later) {
                (Some(only), ..) | (None, &[only], _) => return Ok((only, start)),
                (None, [], None) => return Ok((b',', start)),
                (None, [], Some(&later)) => format!(
                    "the first line has no separator, but later ones have {:?}; {TITLE}, or for one column pass separator=",
                    char::from(later)
                ),
                (None, &[one, other, ..], _) => format!(
                    "the first line has both {:?} and {:?}; pass separator=, or {TITLE}",
                    char::from(one),
                    char::from(other)
                ),
            };
            Err(refusal(cause, first.range.start))
        }))
    }

    fn names(&self, separator: u8, first: &Row, later: &[Row]) -> Result<Vec<String>, String> {
        let width = self.width(separator, first);
        if width > MOST_COLUMNS {
            return Err(format!(
                "the first row has {width} columns, and the most is {MOST_COLUMNS}"
            ));
        }
        let widths: HashSet<_> = later.iter().map(|row| self.width(separator, row)).collect();
        if let (&[&other], 2..) = (&Vec::from_iter(&widths)[..], later.len())
            && other != width
        {
            return Err(format!(
                "the first row has {width} fields, and those after it {other}; check separator=, or {TITLE}"
            ));
        }
        let numbered = |at: usize| format!("_c{at}");
        if !self.layout.has_header {
            return self
                .layout
                .selection
                .names_by_position(width)
                .unwrap_or_else(|| Ok((0..width).map(numbered).collect()));
        }
        let mut names = Vec::with_capacity(width);
        let name = |field: &[u8]| names.push(String::from_utf8_lossy(field).into_owned());
        if self.dialect(separator).split(&first.text, &mut Vec::new(), name).is_some() {
            return Err("a quote in the header is not closed before a separator".into());
        } else if width > 1 && names[1..].iter().all(String::is_empty) {
            return Err(format!("the first row names only one of its {width} columns; {TITLE}"));
        }
        let (mut unnamed_values, mut at) = (0, 0);
        if let Some(row) = later.first() {
            self.dialect(separator).split(&row.text, &mut Vec::new(), |value| {
                unnamed_values +=
                    usize::from(!value.is_empty() && names.get(at).is_some_and(String::is_empty));
                at += 1;
            });
        }
        if unnamed_values > 1 {
            return Err(format!("several columns have no name; pass header=False, or {TITLE}"));
        }
        let mut seen = HashSet::new();
        for (at, name) in names.iter_mut().enumerate() {
            if name.is_empty() && seen.contains(name) {
                *name = numbered(at);
            }
            if !seen.insert(name.clone()) && self.layout.selection.includes(name) {
                return Err(format!(
                    "the header has {name:?} twice; choose others with columns=, or pass header=False and skip_lines=1"
                ));
            }
        }
        Ok(names)
    }
}
