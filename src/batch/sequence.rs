//! Batches of SequenceFile records, with each Writable class in a column of its own type.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float32Array, Float64Array, Int8Array, Int16Array, Int32Array,
    Int64Array, NullArray,
};
use bytes::Bytes;

use super::{Batch, Column, Content, Depth, Field, Parsed, Parser, Skipped, Strings};
use crate::codec::Codec;
use crate::error::{Error, ErrorKind, Result};
use crate::record::line_scan::Spans;
use crate::record::sequence::{Entries, Entry};
use crate::record::value::{Fields, Unreadable, Value};
use crate::record::writable::Writable;
use crate::record::{Boundaries, Window};

pub(super) const NAMES: [&str; 2] = ["key", "value"];
/// A batch ends once this much has been decompressed, however little was stored.
const PAUSE_AFTER: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SequenceMode {
    /// Each class as its own type; an unknown one as its bytes.
    Typed,
    /// As Java's `toString` gives them.
    Text,
    /// As they are serialised.
    Binary,
}

pub struct SequenceParser {
    entries: Entries,
    mode: SequenceMode,
}

impl SequenceParser {
    pub fn new(entries: Entries, mode: SequenceMode) -> Self {
        Self { entries, mode }
    }

    /// Adds the entry at `from`, and returns where the next begins.
    #[inline]
    fn add_entry(&self, window: Window<'_>, from: usize, rows: &mut Rows) -> Result<usize> {
        let cut_short = || Error::corrupt("the file is cut short, or a length in it is damaged");
        let (entry, next) = self.entries.entry(window, from)?.ok_or_else(cut_short)?;
        match (entry, self.entries.header.codec) {
            (Entry::Record { key, value }, None) => rows.push(from, key, value)?,
            (Entry::Record { key, value }, Some(codec)) => {
                let [value] = self.decompress(codec, [value], rows)?;
                rows.push(from, key, &value)?;
            }
            (Entry::Block { count, sections }, Some(codec)) => {
                let sections = self.decompress(codec, sections, rows)?;
                let [mut key_lengths, mut keys, mut value_lengths, mut values] =
                    sections.each_ref().map(|section| Fields(section));
                let mismatch = || Error::corrupt("a block's lengths do not match its contents");
                for _ in 0..count {
                    let key = key_lengths.vlong().and_then(|length| keys.bytes(length));
                    let value = value_lengths.vlong().and_then(|length| values.bytes(length));
                    let (key, value) = key.zip(value).ok_or_else(mismatch)?;
                    if key.len() + value.len() > self.entries.max_record_size {
                        return Err(self.entries.too_large());
                    }
                    rows.push(from, key, value)?;
                }
                if [key_lengths, keys, value_lengths, values].iter().any(|rest| !rest.0.is_empty())
                {
                    return Err(mismatch());
                }
            }
            _ => {}
        }
        Ok(next)
    }

    fn decompress<const N: usize>(
        &self,
        codec: Codec,
        stored: [&[u8]; N],
        rows: &mut Rows,
    ) -> Result<[Vec<u8>; N]> {
        let mut sections = [const { Vec::new() }; N];
        for (stored, section) in stored.into_iter().zip(&mut sections) {
            let decoded = codec.decompress(stored, self.entries.entry_limit(), section);
            decoded.map_err(|error| match error.kind() {
                ErrorKind::TooLarge => self.entries.too_large(),
                _ => error,
            })?;
            rows.decompressed += section.len();
        }
        Ok(sections)
    }
}

impl Parser for SequenceParser {
    fn schema(&self) -> Vec<Field> {
        let header = &self.entries.header;
        let kind = |class: &String| match ColumnBuilder::new(class, self.mode).finish().0 {
            Column::Dynamic(_) => None,
            empty => Some(empty.arrow_type()),
        };
        Field::all(NAMES, [&header.key_class, &header.value_class].map(kind))
    }

    fn boundaries(&self) -> &dyn Boundaries {
        &self.entries
    }

    fn parse(&self, bytes: Bytes, offset: u64, _: Depth) -> Parsed {
        let window = Window { bytes: &bytes, offset, at_end: true };
        let header = &self.entries.header;
        let mut rows = Rows {
            key: ColumnBuilder::new(&header.key_class, self.mode),
            value: ColumnBuilder::new(&header.value_class, self.mode),
            starts: Vec::new(),
            decompressed: 0,
        };
        let (mut from, mut fault) = (0, None);
        while from < bytes.len() && fault.is_none() && rows.decompressed < PAUSE_AFTER {
            match self.add_entry(window, from, &mut rows) {
                Ok(next) => from = next,
                Err(error) => fault = Some(error.at(offset + from as u64)),
            }
        }
        let mut count = rows.starts.len();
        let columns = [rows.key, rows.value].map(|builder| {
            let (column, bad_text) = builder.finish();
            if let Some(bad) = bad_text.filter(|&bad| bad < count) {
                count = bad;
                fault =
                    Some(unreadable(Unreadable::NotUtf8).at(offset + u64::from(rows.starts[bad])));
            }
            column
        });
        let columns = columns.map(|column| column.slice(&(0..count)));
        rows.starts.truncate(count);
        let paused_at = (from < bytes.len() && fault.is_none()).then_some(from);
        let batch = Batch::new(columns.into(), offset, rows.starts.into());
        Parsed { batch, skipped: Skipped::default(), fault, paused_at }
    }
}

struct Rows {
    key: ColumnBuilder,
    value: ColumnBuilder,
    starts: Vec<u32>,
    decompressed: usize,
}

impl Rows {
    #[inline]
    fn push(&mut self, start: usize, key: &[u8], value: &[u8]) -> Result<()> {
        self.key.push(key).and_then(|()| self.value.push(value)).map_err(unreadable)?;
        self.starts.push(start as u32);
        Ok(())
    }
}

#[cold]
fn unreadable(why: Unreadable) -> Error {
    match why {
        Unreadable::NotUtf8 => Error::new(
            ErrorKind::Decode,
            "a Text is not valid UTF-8; mode=\"binary\" gives its bytes",
        ),
        _ => Error::corrupt("a key or value is not of the class that the header names"),
    }
}

enum ColumnBuilder {
    Nulls(usize),
    Integers(Vec<i64>, Writable),
    Floats(Vec<f64>, Writable),
    Nested(Vec<Arc<Value>>, Writable),
    Strings { data: Vec<u8>, spans: Spans, from: StringSource },
}

#[derive(Clone, Copy, PartialEq)]
enum StringSource {
    Serialised,
    Contents(Writable),
    Printed(Option<Writable>),
}

impl ColumnBuilder {
    fn new(class: &str, mode: SequenceMode) -> Self {
        use Writable::*;
        let from = match (mode, Writable::from_class(class)) {
            (SequenceMode::Binary, _) | (SequenceMode::Typed, None) => StringSource::Serialised,
            (_, Some(Text)) => StringSource::Contents(Text),
            (SequenceMode::Text, class) => StringSource::Printed(class),
            (_, Some(class @ (Bytes | Md5))) => StringSource::Contents(class),
            (_, Some(Null)) => return Self::Nulls(0),
            (_, Some(class @ (Map | SortedMap | PrimitiveArray))) => {
                return Self::Nested(Vec::new(), class);
            }
            (_, Some(class @ (Float | Double))) => return Self::Floats(Vec::new(), class),
            (_, Some(class)) => return Self::Integers(Vec::new(), class),
        };
        Self::Strings { data: Vec::new(), spans: Spans::default(), from }
    }

    #[inline]
    fn push(&mut self, serialised: &[u8]) -> Result<(), Unreadable> {
        use Unreadable::Damaged;
        let mut fields = Fields(serialised);
        match self {
            Self::Nulls(count) => *count += 1,
            Self::Integers(values, class) => values.push(fields.integer(*class).ok_or(Damaged)?),
            Self::Floats(values, class) => values.push(fields.float(*class).ok_or(Damaged)?),
            Self::Nested(values, class) => {
                values.push(value_or_bytes(&mut fields, Some(*class))?.into())
            }
            Self::Strings { data, spans, from } => {
                let start = data.len();
                match *from {
                    StringSource::Serialised => {
                        data.extend_from_slice(std::mem::take(&mut fields.0))
                    }
                    StringSource::Contents(class) => {
                        data.extend_from_slice(fields.string(class).ok_or(Damaged)?);
                    }
                    StringSource::Printed(class) => {
                        write!(data, "{}", value_or_bytes(&mut fields, class)?).or(Err(Damaged))?;
                    }
                }
                spans.push(start, data.len());
            }
        }
        if fields.0.is_empty() { Ok(()) } else { Err(Damaged) }
    }

    /// The column, which ends before the first string that should be text and is not, if any.
    fn finish(self) -> (Column, Option<usize>) {
        let (mut data, mut spans, from) = match self {
            Self::Nulls(count) => return (Column::Typed(Arc::new(NullArray::new(count))), None),
            Self::Integers(values, class) => return (Column::Typed(integers(values, class)), None),
            Self::Floats(values, class) => return (Column::Typed(floats(values, class)), None),
            Self::Nested(values, _) => return (Column::Dynamic(values), None),
            Self::Strings { data, spans, from } => (data, spans, from),
        };
        let (mut content, mut bad) = (Content::Binary, None);
        if let StringSource::Contents(Writable::Text) | StringSource::Printed(_) = from {
            let continues =
                |&at: &u32| data.get(at as usize).is_some_and(|byte| byte & 0xc0 == 0x80);
            let whole = Content::of_text(&data);
            content = whole.unwrap_or(Content::Utf8);
            if whole.is_none() || content == Content::Utf8 && spans.starts.iter().any(continues) {
                bad = spans.ranges().position(|span| str::from_utf8(&data[span]).is_err());
            }
        }
        if let Some(bad) = bad {
            data.truncate(spans.starts[bad] as usize);
            spans.starts.truncate(bad);
            spans.ends.truncate(bad);
        }
        (Column::Strings(Strings::new(data.into(), spans, content)), bad)
    }
}

fn integers(values: Vec<i64>, class: Writable) -> ArrayRef {
    let each = values.iter().copied();
    match class {
        Writable::Boolean => Arc::new(each.map(|value| value != 0).collect::<BooleanArray>()),
        Writable::Byte => Arc::new(Int8Array::from_iter_values(each.map(|value| value as i8))),
        Writable::Short => Arc::new(Int16Array::from_iter_values(each.map(|value| value as i16))),
        Writable::Int | Writable::VInt => {
            Arc::new(Int32Array::from_iter_values(each.map(|value| value as i32)))
        }
        _ => Arc::new(Int64Array::from(values)),
    }
}

fn floats(values: Vec<f64>, class: Writable) -> ArrayRef {
    match class {
        Writable::Float => {
            Arc::new(Float32Array::from_iter_values(values.iter().map(|&it| it as f32)))
        }
        _ => Arc::new(Float64Array::from(values)),
    }
}

/// An unknown class, or a map that holds one, is given as its serialised bytes.
fn value_or_bytes(fields: &mut Fields<'_>, class: Option<Writable>) -> Result<Value, Unreadable> {
    let serialised = fields.0;
    match class.map_or(Err(Unreadable::UnknownClass), |class| fields.value(class)) {
        Err(Unreadable::UnknownClass) => {
            fields.0 = &[];
            Ok(Value::Bytes(serialised.into()))
        }
        outcome => outcome,
    }
}
