//! All the rows of an input with no schema, whose types widen as the rows come.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, SchemaRef};

use super::arrow::{Columns, next_with_warnings, suits_bulk};
use super::format::Format;
use crate::batch::rows::{Fit, Widener};
use crate::batch::{Batch, Column};
use crate::bindings::options::Kind;
use crate::error::{Error, ErrorKind, InFile, Result};
use crate::input::Consumer;
use crate::storage::FileInfo;

/// Only the caller's thread widens the type, in the rows' order, so that it is the same on every run.
struct Widening {
    known: Mutex<DataType>,
    views: bool,
    prefers_bulk: bool,
    /// Otherwise only their type is wanted.
    keeps_rows: bool,
}

enum Built {
    Rows(Option<ArrayRef>),
    /// The rows need a wider type than was known.
    Later(Batch),
}

impl Widening {
    fn known(&self) -> std::sync::MutexGuard<'_, DataType> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn rows(&self, batch: &Batch, known: &DataType) -> Result<ArrayRef> {
        let Column::Rows(rows) = batch.values() else { unreachable!("the format has rows") };
        match rows.array(known, Fit::Widen { views: self.views }) {
            (array, Some(misfit)) => Err(misfit.error().at(batch.offset(array.len()))),
            (array, None) => Ok(array),
        }
    }
}

impl Consumer for Widening {
    type Output = (Built, Arc<FileInfo>);

    fn prefers_bulk(&self) -> bool {
        self.prefers_bulk
    }

    fn consume(&self, batch: Batch, file: &Arc<FileInfo>) -> (Self::Output, usize) {
        let (known, weight) = (self.known().clone(), batch.weight());
        let rows = (known != DataType::Null).then(|| self.rows(&batch, &known).ok()).flatten();
        match rows.filter(|rows| *rows.data_type() == known) {
            // All or none are kept, so holding back the workers would save nothing.
            Some(rows) => ((Built::Rows(self.keeps_rows.then_some(rows)), file.clone()), 0),
            None => ((Built::Later(batch), file.clone()), weight),
        }
    }
}

type Part = (ArrayRef, Arc<FileInfo>);

/// The type that holds every row, and if it `keeps_rows` those, each in the type known by then.
fn widen(format: &Format, views: bool, keeps_rows: bool) -> Result<(DataType, Vec<Part>)> {
    let input = &format.input;
    // Shares start from the same type, so that their tables can be joined.
    let first = if input.shares.is_empty() { DataType::Null } else { input.row_type(views)? };
    let prefers_bulk = suits_bulk(format);
    let widening = Arc::new(Widening { known: first.into(), views, prefers_bulk, keeps_rows });
    let (mut scan, mut parts) = (input.scan(widening.clone()), Vec::new());
    // What is skipped is told by the pass that gives the rows.
    while let Some(delivery) =
        if keeps_rows { next_with_warnings(&mut scan)? } else { scan.next_delivery()? }
    {
        let (built, file) = delivery.value;
        let rows = match built {
            Built::Rows(rows) => rows,
            Built::Later(batch) => {
                let known = widening.known().clone();
                let rows = widening.rows(&batch, &known).in_file(&file.path)?;
                *widening.known() = rows.data_type().clone();
                keeps_rows.then_some(rows)
            }
        };
        parts.extend(rows.filter(|rows| !rows.is_empty()).map(|rows| (rows, file)));
    }
    let row_type = match widening.known().clone() {
        DataType::Null if parts.is_empty() && input.refuse_pipes("").is_ok() => {
            input.row_type(views)?
        }
        known => known,
    };
    Ok((row_type, parts))
}

/// The type that holds every row. Without a schema it takes a pass, in flat memory.
pub fn widest_type(format: &Format) -> Result<DataType> {
    let input = &format.input;
    let has_schema = input.spec.layout.selection().is_some_and(|it| it.fields().is_some());
    let has_one_header = format.kind == Kind::Csv && input.samples.len() == 1;
    if has_schema || has_one_header && input.segments.len() == 1 {
        return input.row_type(false);
    }
    input.refuse_pipes("read twice, to find its types, unless there is a schema=")?;
    Ok(widen(format, false, false)?.0)
}

pub fn read_widening(format: &Format, views: bool) -> Result<(SchemaRef, Vec<RecordBatch>)> {
    let input = &format.input;
    // Views of a few CSV columns would keep all the others in memory.
    let is_partial = input.spec.layout.selection().is_some_and(|it| it.is_partial());
    let (row_type, parts) = widen(format, views && !is_partial, true)?;
    let is_objects = matches!(&row_type, DataType::List(item) if matches!(item.data_type(), DataType::Struct(_)));
    if let [(rows, file), ..] = &parts[..]
        && is_objects
        && rows.len() == 1
        && parts.len() == input.segments.len()
        && input.segments.iter().all(|it| it.length() == it.file.size)
    {
        let cause = "the file is one array; for its items as rows pass multiline=True";
        return Err(Error::new(ErrorKind::Decode, cause).in_file(&file.path));
    }
    let (columns, mut widener) = (Columns::of_rows(row_type.clone(), format), Widener::default());
    let batches = parts.into_iter().map(|(rows, file)| {
        let rows = widener.widen(&rows, &row_type, "value").in_file(&file.path)?;
        columns.record_batch(columns.arrays_of_rows(&rows, &file), rows.len())
    });
    Ok((columns.schema.clone(), batches.collect::<Result<_>>()?))
}
