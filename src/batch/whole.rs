//! Batches of one record: a file's path, and all that it holds.

use std::ffi::OsStr;
use std::sync::Arc;

use arrow_schema::DataType;
use bytes::Bytes;

use super::text::{Screened, TextParser};
use super::{Batch, Column, Content, Depth, Field, Parsed, Parser, Strings, Utf8Repair};
use crate::error::Result;
use crate::record::line_scan::Spans;
use crate::record::{Boundaries, Search, Window};

pub(super) const NAMES: [&str; 2] = ["path", "content"];

pub(super) struct WholeFile {
    text: Arc<TextParser>,
    path: Strings,
}

fn all_of(bytes: &[u8]) -> Spans {
    Spans { starts: vec![0], ends: vec![bytes.len() as u32] }
}

impl WholeFile {
    pub fn new(text: Arc<TextParser>, path: &OsStr) -> Self {
        let path = Utf8Repair::Escape.repair(path.as_encoded_bytes());
        let (spans, content) = (all_of(&path), Content::of_text(&path));
        Self {
            text,
            path: Strings::new(path.into(), spans, content.unwrap_or(Content::Surrogates)),
        }
    }
}

impl Parser for WholeFile {
    fn schema(&self) -> Vec<Field> {
        Field::all(NAMES, [Some(DataType::Utf8), Some(self.text.text_type())])
    }

    fn boundaries(&self) -> &dyn Boundaries {
        self
    }

    fn parse(&self, bytes: Bytes, offset: u64, depth: Depth) -> Parsed {
        let mut spans = all_of(&bytes);
        if self.text.text_type() == DataType::Utf8 {
            spans.starts[0] = self.text.mark_length(&bytes, offset) as u32;
        }
        let Screened { lines, starts, skipped, fault } =
            self.text.decode(bytes, offset, (spans, false), depth);
        let path = Column::Strings(self.path.clone()).slice(&(0..starts.len()));
        let batch =
            Batch::new(vec![path, Column::Strings(lines)], offset, vec![0; starts.len()].into());
        Parsed { batch, skipped, fault, paused_at: None }
    }

    fn reads_empty_files(&self) -> bool {
        true
    }
}

impl Boundaries for WholeFile {
    fn next_break(&self, window: Window<'_>, from: usize) -> Result<Search> {
        Ok(self.safe_break(window, from))
    }

    fn safe_break(&self, window: Window<'_>, _: usize) -> Search {
        Search::Resume(window.bytes.len())
    }
}
