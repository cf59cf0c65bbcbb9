//! Batches of JSON rows: one for each line, or with `multiline` for each document or item.

use std::sync::Arc;

use bytes::Bytes;

use super::json_grammar::{Grammar, Wanted, past_spaces};
use super::json_string::{Fault, Unescaped};
use super::selection::{FileSelection, Selection};
use super::tape::{BadRecords, Draft, bad_record};
use crate::batch::text::{Screened, TextParser};
use crate::batch::{Content, Depth, Entry, Field, Limits, Parsed, Parser, Strings, TextLayout};
use crate::error::{Error, ErrorKind, Result};
use crate::record::documents::{Documents, is_one_value};
use crate::record::line_scan::Spans;
use crate::record::{Boundaries, Window};
use crate::simd::{self, Kernel, STRIDE, Simd};
use crate::storage::Partition;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct JsonLayout {
    pub text: Arc<TextLayout>,
    pub multiline: bool,
    pub selection: Arc<Selection>,
}

impl JsonLayout {
    pub(in crate::batch) fn entry(&self) -> Entry {
        if self.multiline { Entry::AtStart } else { self.text.entry() }
    }

    pub(in crate::batch) fn parser(
        &self,
        head: Window<'_>,
        partitions: &[Partition],
        limits: Limits,
    ) -> Result<Option<Arc<dyn Parser>>> {
        let Some(text) = self.text.text_parser(head, limits) else { return Ok(None) };
        let documents = match self.multiline {
            true => match Documents::of(head, text.encoding().clone(), limits.longest_passed())? {
                None => return Ok(None),
                documents => documents,
            },
            false => None,
        };
        let selection = self.selection.for_file(partitions, false);
        Ok(Some(Arc::new(JsonParser { text, documents, selection, limits })))
    }

    /// Why a file that starts with `head` is not JSON Lines, where skipping would garble it.
    pub(in crate::batch) fn objection(&self, head: &[u8]) -> Option<&'static str> {
        let head = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(head).trim_ascii_start();
        let mut lines = head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
        let (first, second) = (lines.next()?, lines.next()?);
        let is_indented = matches!(second, [b' ' | b'\t' | b'"', ..]);
        let spans_lines = match first {
            b"{" => is_indented,
            b"[" => is_indented || second == b"{" || second.ends_with(b","),
            _ => first.starts_with(b"[{") && first.ends_with(b",") && second.ends_with(b","),
        };
        (spans_lines && !self.multiline).then_some("this JSON spans lines; pass multiline=True")
    }
}

struct JsonParser {
    text: Arc<TextParser>,
    documents: Option<Documents>,
    selection: FileSelection,
    limits: Limits,
}

impl Parser for JsonParser {
    fn schema(&self) -> Vec<Field> {
        self.selection.schema(None)
    }

    fn boundaries(&self) -> &dyn Boundaries {
        self.documents.as_ref().map_or(self.text.boundaries(), |documents| documents)
    }

    fn parse(&self, bytes: Bytes, offset: u64, depth: Depth) -> Parsed {
        let framed = match &self.documents {
            None => self.text.frame(&bytes, offset),
            Some(documents) => {
                let (mut spans, mut start) = (Spans::default(), 0);
                while start < bytes.len() {
                    let end = documents.next_start(&bytes, start).unwrap_or(bytes.len());
                    spans.push(start, end);
                    start = end;
                }
                (spans, bytes.is_ascii())
            }
        };
        let Screened { lines, starts, skipped, fault } =
            self.text.decode(bytes, offset, framed, Depth::Decoded);
        let bad = BadRecords { offset, limits: self.limits, skipped, fault };
        let mut draft = Draft::new(Bytes::new(), lines.content(), bad);
        let wanted = match self.selection.keys() {
            Some(keys) => Wanted::Keys(keys),
            None if depth == Depth::Framed => Wanted::None,
            None => Wanted::All,
        };
        simd::run(Parse {
            parser: self,
            records: &lines,
            starts: &starts,
            wanted,
            draft: &mut draft,
        });
        self.selection.apply(draft)
    }
}

struct Parse<'a> {
    parser: &'a JsonParser,
    records: &'a Strings,
    starts: &'a [u32],
    wanted: Wanted<'a>,
    draft: &'a mut Draft,
}

impl Kernel for Parse<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, simd: impl Simd) {
        let Self { parser, records, starts, wanted, draft } = self;
        let source = &records.data()[..];
        let (buffer, length) = draft.text.with_room(source.len() + 3 * STRIDE);
        let mut grammar = Grammar {
            tokens: &mut draft.tokens,
            shapes: &mut draft.shapes,
            text: Unescaped { buffer, length: 0, escaped_bits: 0, has_lone_surrogate: false },
            wanted,
            digits: parser.selection.kept_digits(),
            outer: Vec::new(),
        };
        let are_items = parser.documents.as_ref().is_some_and(|documents| documents.are_items);
        draft.roots.reserve(starts.len());
        draft.starts.reserve(starts.len());
        for (range, &start) in records.ranges().zip(starts) {
            let (record, mut at) = (&source[..range.end], range.start);
            while record[at..].starts_with(BYTE_ORDER_MARK) {
                at += BYTE_ORDER_MARK.len();
            }
            if past_spaces(record, at) == record.len() {
                continue;
            }
            let (root, text_length) = (grammar.tokens.len(), grammar.text.length);
            let end = grammar.value(simd, (source, record), at);
            match end.and_then(|end| check_rest(record, end, are_items)) {
                Ok(()) => {
                    draft.roots.push(if grammar.tokens.len() > root { root as u32 } else { 0 });
                    draft.starts.push(start);
                    if draft.roots.len() == 1 {
                        // Rows are much alike, so the first tells about how many tokens will come.
                        let expected = (grammar.tokens.len() + 1) * starts.len();
                        grammar.tokens.reserve(expected.min(source.len() / 2));
                    }
                }
                Err((complaint, at)) => {
                    grammar.tokens.truncate(root);
                    grammar.text.length = text_length;
                    let error = parser.invalid(complaint, &record[range.start..], at - range.start);
                    let is_alone = parser.documents.is_none()
                        || is_one_value(&record[range.start..], are_items);
                    if !(if is_alone {
                        draft.bad.add(error, start)
                    } else {
                        draft.bad.stop(overrun(&error), start)
                    }) {
                        break;
                    }
                }
            }
        }
        *length = grammar.text.length;
        draft.content = match draft.content {
            _ if grammar.text.has_lone_surrogate => Content::Surrogates,
            Content::Ascii if grammar.text.escaped_bits > 0x7f => Content::Utf8,
            content => content,
        };
    }
}

/// What follows a record's value must be nothing, or for an item its comma or its array's end.
#[inline(always)]
fn check_rest(record: &[u8], end: usize, is_item: bool) -> Result<(), Fault> {
    let mut at = past_spaces(record, end);
    if is_item {
        match record.get(at) {
            Some(b',' | b']') => at = past_spaces(record, at + 1),
            _ => return Err(("expected , or ]", at)),
        }
    }
    if at == record.len() { Ok(()) } else { Err(("more follows the value", at)) }
}

fn overrun(error: &Error) -> Error {
    let cause = error.cause().split(';').next().unwrap_or_default();
    Error::new(
        ErrorKind::Decode,
        format!("{cause}; its quotes or brackets do not pair up, so where it ends is unknown"),
    )
}

impl JsonParser {
    #[cold]
    fn invalid(&self, complaint: &str, record: &[u8], at: usize) -> Error {
        let is_of_lines = at >= record.len() || complaint.starts_with("more");
        let advice = match self.documents.is_none() && is_of_lines {
            true => "if lines and documents do not match, pass multiline=True, or ",
            false => "",
        };
        let from = at.min(record.len()).saturating_sub(20);
        let near = String::from_utf8_lossy(&record[from..record.len().min(at + 20)]);
        // A semicolon would end the cause.
        let near = near.replace(';', ",");
        bad_record(
            format!("invalid JSON at byte {at} of the record, near {near:?}: {complaint}"),
            advice,
        )
    }
}
