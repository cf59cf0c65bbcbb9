//! Records in bulk: columns over shared buffers, and where in the file each record began.

pub mod arrow;
mod arrow_nested;
mod buffer;
mod fixed;
mod layout;
mod pack;
mod repair;
pub mod rows;
mod sequence;
mod text;
mod typed;
mod whole;

use std::ops::Range;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::ScalarBuffer;
pub use buffer::Buffer;
use bytes::Bytes;
pub use layout::{Access, Depth, Entry, Field, Layout, Limits, Parsed, Parser, Skipped};
pub use repair::{Utf8Repair, unescaped};
pub use sequence::SequenceMode;
use serde::{Deserialize, Serialize};
pub use text::{Delimiter, ForeignDecoder, TextLayout};
pub use typed::typed_value;

use self::rows::Rows;
use crate::codec::Anchor;
use crate::record::line_scan::Spans;
use crate::record::value::Value;

/// An exact place between two records: start framing at `offset`, and pass `skip` records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub offset: u64,
    pub skip: usize,
    /// Lets a decoder seek to near `offset`.
    pub anchor: Option<Anchor>,
}

impl Position {
    pub fn at(offset: u64) -> Self {
        Self { offset, ..Self::default() }
    }
}

#[derive(Clone)]
pub struct Batch {
    /// As the parser's `schema` names them.
    pub columns: Vec<Column>,
    /// Record `i` is framed from `base + starts[i]`. The records of a compressed block share that.
    pub base: u64,
    pub starts: ScalarBuffer<u32>,
    /// How many records that share the first one's start were sliced off.
    sliced_off: usize,
    /// What `base` holds, wrapping, beyond the numbering of positions.
    shift: u64,
}

#[derive(Clone)]
pub enum Column {
    /// Each record's place in its file.
    Offsets,
    Strings(Strings),
    /// Values of any Arrow type, with nulls and nesting.
    Typed(ArrayRef),
    /// Maps and lists whose items may differ in type from one record to the next.
    Dynamic(Vec<Arc<Value>>),
    /// Rows of JSON or CSV, whose fields become columns of their own in Arrow.
    Rows(Rows),
}

/// What is known of all of a column's `data`, the gaps between its strings included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Ascii,
    Utf8,
    /// UTF-8 but for lone surrogates, which error handlers such as `surrogateescape` make.
    Surrogates,
    Binary,
}

/// Ranges of one buffer. In text they lie on character boundaries.
#[derive(Clone)]
pub struct Strings {
    data: Bytes,
    starts: ScalarBuffer<u32>,
    ends: ScalarBuffer<u32>,
    content: Content,
}

impl Batch {
    fn new(columns: Vec<Column>, base: u64, starts: ScalarBuffer<u32>) -> Self {
        Self { columns, base, starts, sliced_off: 0, shift: 0 }
    }

    /// Moves the offsets, but not the positions, by a wrapping amount.
    pub fn shifted(self, shift: u64) -> Self {
        Self { base: self.base.wrapping_add(shift), shift, ..self }
    }

    /// The last column: what a word count counts.
    pub fn values(&self) -> &Column {
        &self.columns[self.columns.len() - 1]
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    #[inline]
    pub fn offset(&self, record: usize) -> u64 {
        self.base + u64::from(self.starts[record])
    }

    pub fn position_before(&self, record: usize) -> Position {
        let first = self.starts.partition_point(|&start| start < self.starts[record]);
        let skip = record - first + if first == 0 { self.sliced_off } else { 0 };
        Position { offset: self.offset(record).wrapping_sub(self.shift), skip, anchor: None }
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.slice(&range)).collect(),
            base: self.base,
            shift: self.shift,
            starts: self.starts.slice(range.start, range.len()),
            sliced_off: if range.is_empty() { 0 } else { self.position_before(range.start).skip },
        }
    }

    /// The records from one position up to another.
    pub fn between(self, from: Option<Position>, to: Option<Position>) -> Self {
        let records_before = |position: Position| {
            let before = |offset: u64| {
                self.starts.partition_point(|&at| {
                    self.base + u64::from(at) < offset.wrapping_add(self.shift)
                })
            };
            before(position.offset).saturating_add(position.skip).min(before(position.offset + 1))
        };
        let end = to.map_or(self.len(), records_before);
        let range = from.map_or(0, records_before).min(end)..end;
        if range.len() == self.len() { self } else { self.slice(range) }
    }

    /// About how much memory it holds.
    pub fn weight(&self) -> usize {
        let column = |column: &Column| match column {
            Column::Strings(strings) => strings.data.len() + 8 * self.len(),
            Column::Dynamic(_) => 256 * self.len(),
            Column::Offsets => 0,
            Column::Rows(rows) => rows.weight(),
            Column::Typed(array) => array.get_buffer_memory_size(),
        };
        self.columns.iter().map(column).sum::<usize>() + 4 * self.len()
    }
}

impl Column {
    fn slice(&self, range: &Range<usize>) -> Self {
        let (start, length) = (range.start, range.len());
        match self {
            Self::Offsets => Self::Offsets,
            Self::Rows(rows) => {
                Self::Rows(Rows { tape: rows.tape.clone(), roots: rows.roots.slice(start, length) })
            }
            Self::Typed(array) => Self::Typed(array.slice(start, length)),
            Self::Dynamic(values) => Self::Dynamic(values[range.clone()].to_vec()),
            Self::Strings(strings) => Self::Strings(Strings {
                starts: strings.starts.slice(start, length),
                ends: strings.ends.slice(start, length),
                ..strings.clone()
            }),
        }
    }
}

impl Strings {
    fn new(data: Bytes, spans: Spans, content: Content) -> Self {
        Self { data, starts: spans.starts.into(), ends: spans.ends.into(), content }
    }

    pub fn data(&self) -> &Bytes {
        &self.data
    }

    pub fn content(&self) -> Content {
        self.content
    }

    #[inline]
    pub fn range(&self, index: usize) -> Range<usize> {
        self.starts[index] as usize..self.ends[index] as usize
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.data[self.range(index)]
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.starts.iter().zip(&self.ends).map(|(&start, &end)| start as usize..end as usize)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.ranges().map(|range| &self.data[range])
    }

    /// The range of `data` that holds all the strings, if there is no gap between them.
    pub fn contiguous(&self) -> Option<Range<usize>> {
        let Some((&end, ends)) = self.ends.split_last() else { return Some(0..0) };
        (self.starts[1..] == *ends).then(|| self.starts[0] as usize..end as usize)
    }
}

impl Content {
    /// `None` unless `bytes` is valid UTF-8.
    fn of_text(bytes: &[u8]) -> Option<Self> {
        match bytes.is_ascii() {
            true => Some(Self::Ascii),
            false => simdutf8::basic::from_utf8(bytes).is_ok().then_some(Self::Utf8),
        }
    }
}
