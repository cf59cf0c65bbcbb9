//! What a file format adds to the pipeline: how bytes become a batch.

use std::sync::Arc;

use arrow_schema::DataType;
use bytes::Bytes;

use super::rows::{CsvLayout, JsonLayout, Selection};
use super::sequence::{SequenceMode, SequenceParser};
use super::whole::WholeFile;
use super::{Batch, TextLayout, fixed, rows, sequence, text, whole};
use crate::error::{Error, ErrorKind, Result};
use crate::record::fixed::FixedLength;
use crate::record::lines::RecordStart;
use crate::record::sequence::{Entries, Header};
use crate::record::{Boundaries, Window};
use crate::storage::FileInfo;

pub enum Layout {
    Text(Arc<TextLayout>),
    Fixed(FixedLength),
    Sequence(SequenceMode),
    /// Each file is one record.
    Whole(Arc<TextLayout>),
    Json(JsonLayout),
    Csv(CsvLayout),
}

/// Where a reader can start in a file, and still find its records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    AtStart,
    /// At a byte that is not inside quotes, which takes a look back, perhaps a long one.
    OutsideQuotes,
    /// At any byte whose offset it knows, and from which it can look back.
    AtKnownOffset,
    /// Even with neither, as at a block of bzip2.
    Anywhere,
}

/// All that planning needs to know of a layout.
pub struct Access {
    pub entry: Entry,
    /// No split is planned smaller.
    pub least_split: u64,
    /// Whether safe breaks are so far apart that entering a file costs several reads.
    pub has_sparse_breaks: bool,
}

/// A column, as its parser states it.
pub struct Field {
    pub name: String,
    /// `None` where only the records can tell.
    pub kind: Option<DataType>,
}

impl Field {
    pub fn all<const N: usize>(names: [&str; N], kinds: [Option<DataType>; N]) -> Vec<Self> {
        names.into_iter().zip(kinds).map(|(name, kind)| Self { name: name.into(), kind }).collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_record_size: usize,
    /// Drop oversized and undecodable records, rather than fail.
    pub skip_bad_records: bool,
}

impl Limits {
    /// Arrow's strings and our own spans count in 32 bits.
    pub const LARGEST_RECORD: usize = 1 << 30;

    /// The longest record that is searched for its end, where only its start tells what ends it.
    pub fn longest_passed(&self) -> usize {
        self.max_record_size.max(if self.skip_bad_records { 16 << 20 } else { 0 })
    }

    pub fn too_large(&self) -> Error {
        let size = self.max_record_size;
        let remedy = match size < Self::LARGEST_RECORD {
            true => "raise that, check the delimiter",
            false => "that is the most it can be; check the delimiter",
        };
        let cause = format!(
            "a record is longer than max_record_size ({size} bytes); {remedy}, or pass on_bad_record=\"skip\""
        );
        Error::new(ErrorKind::TooLarge, cause)
    }
}

/// How much of the records a caller needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Only where they start, and any fault. Text that is sure to decode may be left as it is.
    Framed,
    Decoded,
}

#[derive(Clone, Debug, Default)]
pub struct Skipped {
    pub count: u64,
    /// What the first of them would have raised.
    pub first: Option<Error>,
    /// The fault of each damaged file whose rest was passed over, until the user is told.
    pub files: Vec<Error>,
}

impl Skipped {
    pub fn one(cause: Error) -> Self {
        Self { count: 1, first: Some(cause), ..Self::default() }
    }

    pub fn add(&mut self, later: Self) {
        if self.count == 0 {
            self.first = later.first;
        }
        self.count += later.count;
        self.files.extend(later.files);
    }

    /// What the user is yet to be warned of.
    pub fn take_untold(&mut self) -> Self {
        Self { count: self.count, first: self.first.take(), files: std::mem::take(&mut self.files) }
    }
}

pub struct Parsed {
    pub batch: Batch,
    pub skipped: Skipped,
    /// What stopped the parse, right after `batch`.
    pub fault: Option<Error>,
    /// Set if the parse paused at this index, to bound memory.
    pub paused_at: Option<usize>,
}

/// Parses one file. Every `bytes` here holds whole records only, and begins at `offset`.
pub trait Parser: Send + Sync {
    /// The columns of each batch.
    fn schema(&self) -> Vec<Field>;

    fn boundaries(&self) -> &dyn Boundaries;

    fn parse(&self, bytes: Bytes, offset: u64, depth: Depth) -> Parsed;

    /// Whether a file with no bytes has a record.
    fn reads_empty_files(&self) -> bool {
        false
    }

    /// The number of records, where none is bad and that is quicker to learn than by parsing.
    fn quick_count(&self, _bytes: &[u8], _offset: u64) -> Option<usize> {
        None
    }

    /// The values with only line ends between them, where `bytes` already is that.
    fn as_lines<'a>(&self, _bytes: &'a [u8], _offset: u64) -> Option<&'a [u8]> {
        None
    }
}

impl Layout {
    /// The parser for a file that starts with `head`, or `None` if it must see more of the file.
    pub fn parser(
        &self,
        file: &FileInfo,
        head: Window<'_>,
        file_size: Option<u64>,
        limits: Limits,
    ) -> Result<Option<Arc<dyn Parser>>> {
        Ok(match self {
            Self::Text(text) => text.text_parser(head, limits).map(|text| text as _),
            Self::Whole(text) => text
                .text_parser(head, limits)
                .map(|text| Arc::new(WholeFile::new(text, &file.path)) as _),
            Self::Json(json) => json.parser(head, &file.partitions, limits)?,
            Self::Csv(csv) => csv.parser(head, &file.partitions, limits)?,
            Self::Fixed(length) => Some(Arc::new(*length)),
            Self::Sequence(mode) => Header::parse(head.bytes, head.at_end)?.map(|header| {
                let entries = Entries::new(header, file_size, limits.max_record_size);
                Arc::new(SequenceParser::new(entries, *mode)) as _
            }),
        })
    }

    /// How its bytes are decoded, if it reads text.
    pub fn text(&self) -> Option<&TextLayout> {
        match self {
            Self::Text(text)
            | Self::Whole(text)
            | Self::Json(JsonLayout { text, .. })
            | Self::Csv(CsvLayout { text, .. }) => Some(text),
            Self::Fixed(_) | Self::Sequence(_) => None,
        }
    }

    /// Which fields its rows have, if it reads rows.
    pub fn selection(&self) -> Option<&Selection> {
        match self {
            Self::Json(JsonLayout { selection, .. }) | Self::Csv(CsvLayout { selection, .. }) => {
                Some(selection)
            }
            _ => None,
        }
    }

    /// Why a text file that starts with `head` is plainly not of this layout.
    pub fn objection(&self, head: &[u8]) -> Option<&'static str> {
        if let Self::Json(json) = self { json.objection(head) } else { None }
    }

    pub fn record_start(&self) -> Option<&RecordStart> {
        if let Self::Text(text) = self { text.record_start.as_ref() } else { None }
    }

    /// The names in every parser's `schema`, known with no file opened.
    pub fn column_names(&self) -> Vec<&'static str> {
        match self {
            Self::Text(text) => text::names(text.separator.is_some()).into(),
            Self::Fixed(_) => fixed::NAMES.into(),
            Self::Sequence(_) => sequence::NAMES.into(),
            Self::Whole(_) => whole::NAMES.into(),
            Self::Json(_) | Self::Csv(_) => rows::NAMES.into(),
        }
    }

    pub fn has_offset_keys(&self) -> bool {
        match self {
            Self::Text(text) => text.separator.is_none(),
            Self::Fixed(_) | Self::Json(_) | Self::Csv(_) => true,
            Self::Sequence(_) | Self::Whole(_) => false,
        }
    }

    pub fn access(&self) -> Access {
        let dense = |entry| Access { entry, least_split: 1, has_sparse_breaks: false };
        match self {
            Self::Text(text) => dense(text.entry()),
            Self::Whole(_) => dense(Entry::AtStart),
            Self::Json(json) => dense(json.entry()),
            Self::Csv(csv) => dense(csv.entry()),
            Self::Fixed(_) => dense(Entry::AtKnownOffset),
            // Hadoop plans no split smaller than the interval between sync markers.
            Self::Sequence(_) => Access {
                entry: Entry::AtKnownOffset,
                least_split: 100 << 10,
                has_sparse_breaks: true,
            },
        }
    }
}
