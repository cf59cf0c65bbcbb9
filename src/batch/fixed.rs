//! Batches of fixed-length records.

use arrow_schema::DataType;
use bytes::Bytes;

use super::{Batch, Column, Content, Depth, Field, Parsed, Parser, Skipped, Strings};
use crate::error::Error;
use crate::record::Boundaries;
use crate::record::fixed::FixedLength;

pub(super) const NAMES: [&str; 2] = ["offset", "record"];

impl Parser for FixedLength {
    fn schema(&self) -> Vec<Field> {
        Field::all(NAMES, [Some(DataType::Int64), Some(DataType::Binary)])
    }

    fn boundaries(&self) -> &dyn Boundaries {
        self
    }

    fn parse(&self, data: Bytes, offset: u64, _: Depth) -> Parsed {
        let (length, count, extra) = (self.0, data.len() / self.0, data.len() % self.0);
        let bounds: arrow_buffer::ScalarBuffer<u32> =
            (0..count as u32 + 1).map(|record| record * length as u32).collect();
        let (starts, ends) = (bounds.slice(0, count), bounds.slice(1, count));
        let records = Strings { data, starts: starts.clone(), ends, content: Content::Binary };
        let fault = (extra > 0).then(|| {
            let cause = format!("the last record has {extra} bytes, but record_length is {length}");
            Error::corrupt(cause).at(offset + (count * length) as u64)
        });
        let batch = Batch::new(vec![Column::Offsets, Column::Strings(records)], offset, starts);
        Parsed { batch, skipped: Skipped::default(), fault, paused_at: None }
    }

    fn quick_count(&self, bytes: &[u8], _: u64) -> Option<usize> {
        bytes.len().is_multiple_of(self.0).then(|| bytes.len() / self.0)
    }
}
