//! What can be learnt of an input without reading it: its header, and its columns' types.

use std::sync::Arc;

use arrow_schema::{DataType, Fields};
use bytes::Bytes;

use super::opening::sniff;
use super::{Input, Records};
use crate::batch::rows::Fit;
use crate::batch::{Column, Depth, Field, Position};
use crate::codec::Source;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::record::Window;
use crate::record::sequence::Header;
use crate::split::Segment;
use crate::storage::{FileInfo, FileKind};

/// How many decoded bytes of rows are looked at for their types, over all the sampled files.
const SAMPLED_BYTES: u64 = 8 << 20;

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
        let no_file = FileInfo::new("".into(), FileKind::File);
        let (parser, file) =
            match self.spec.layout.parser(&no_file, nothing, None, self.spec.limits) {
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

    /// The type of the rows: the schema's, or else the one that holds the first rows of the samples.
    pub fn row_type(&self, views: bool) -> Result<DataType> {
        if let Some(fields) = self.spec.layout.selection().and_then(|it| it.fields()) {
            return Ok(DataType::Struct(fields.clone()));
        }
        self.refuse_pipes("sampled for its types unless there is a schema=")?;
        let (mut known, mut stated) = (DataType::Null, None);
        let mut files = self.samples.clone();
        files.dedup_by(|one, other| one.path == other.path);
        for file in &files {
            let whole = self.with_segments(vec![Segment::whole(file.clone())]);
            let mut scan = Arc::new(whole.without_keys()).scan(Arc::new(Records(Depth::Decoded)));
            let most = SAMPLED_BYTES / files.len() as u64;
            // A fault is left to the reader that meets it.
            while let Some(delivery) = scan.next_delivery().or_else(end_at_bad_input)? {
                let batch = delivery.value.between(
                    None,
                    (known != DataType::Null || delivery.range.start < most)
                        .then(|| Position::at(most)),
                );
                let Column::Rows(rows) = batch.values() else { break };
                let (array, misfit) = rows.array(&known, Fit::Widen { views });
                known = array.data_type().clone();
                if misfit.is_some() || delivery.range.end >= most && known != DataType::Null {
                    break;
                }
            }
            if known == DataType::Null && stated.is_none() {
                let parser = self.spec.open_file(file, 0..0).ok().map(|opened| opened.1);
                stated = parser.and_then(|parser| parser.schema().pop()?.kind);
            }
        }
        Ok(match known {
            DataType::Null => stated.unwrap_or(DataType::Struct(Fields::empty())),
            known => known,
        })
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

/// Ends a sample at bad input. Any other failure would make the types a matter of chance.
fn end_at_bad_input<T>(error: Error) -> Result<Option<T>> {
    match error.kind() {
        ErrorKind::Decode | ErrorKind::Corrupt | ErrorKind::TooLarge => Ok(None),
        _ => Err(error),
    }
}
