//! What can be learnt of an input without reading it: its header, and its columns' types.

use std::sync::Arc;

use arrow_schema::DataType;
use bytes::Bytes;

use super::opening::sniff;
use super::{Input, Records};
use crate::batch::{Column, Depth, Field};
use crate::codec::Source;
use crate::error::{Error, InFile, Result};
use crate::record::Window;
use crate::record::sequence::Header;
use crate::split::Segment;
use crate::storage::FileInfo;

impl Input {
    /// The header of a SequenceFile that stands for all.
    pub fn sequence_header(&self) -> Result<Header> {
        let file =
            self.file_to_sample()?.ok_or(Error::invalid("there are no files, so no header"))?;
        let header = self.spec.open_stored(file, 0..0).and_then(|stored| {
            let mut decoder = self.spec.decoder_from_start(file, Source::File(stored))?;
            sniff(&mut *decoder, &mut Vec::new(), |head| Header::parse(head.bytes, head.at_end))
        });
        header.in_file(&file.path)
    }

    /// The Arrow type of each column: as the parser states it, or else as its first records have it.
    pub fn arrow_fields(&self) -> Result<Vec<(String, DataType)>> {
        let nothing = Window { bytes: &[], offset: 0, at_end: true };
        let (parser, file) = match self.spec.layout.parser(nothing, None, self.spec.limits) {
            Ok(Some(parser)) => (parser, None),
            _ if let Some(file) = self.file_to_sample()? => {
                (self.spec.open_file(file, 0..0).in_file(&file.path)?.1, Some(file))
            }
            _ => {
                let names = self.spec.layout.column_names().into_iter();
                return Ok(names.map(|name| (name.into(), DataType::Binary)).collect());
            }
        };
        let (schema, mut batch) =
            (parser.schema(), parser.parse(Bytes::new(), 0, Depth::Decoded).batch);
        if let Some(file) = file.filter(|_| schema.iter().any(|field| field.kind.is_none())) {
            let whole = Arc::new(self.with_segments(vec![Segment::whole(file.clone())]));
            let mut scan = whole.scan(Arc::new(Records(Depth::Decoded)));
            while batch.is_empty()
                && let Some(delivery) = scan.next_delivery()?
            {
                batch = delivery.value;
            }
        }
        let typed = |(field, column): (Field, &Column)| {
            (field.name, field.kind.unwrap_or_else(|| column.arrow_type()))
        };
        Ok(schema.into_iter().zip(&batch.columns).map(typed).collect())
    }

    /// One with records if there is any, since an empty part's classes are only a guess.
    fn file_to_sample(&self) -> Result<Option<&Arc<FileInfo>>> {
        self.refuse_pipes("looked into before it is read")?;
        let mut empty = None;
        for file in self.samples.iter().chain(self.segments.iter().map(|segment| &segment.file)) {
            let (stored, parser) = match self.spec.open_file(file, 0..0) {
                Err(fault) if self.spec.skips(&fault) => continue,
                opened => opened.in_file(&file.path)?,
            };
            empty = empty.or(Some(file));
            if stored.size() > parser.boundaries().first_record() {
                return Ok(Some(file));
            }
        }
        Ok(empty)
    }
}
