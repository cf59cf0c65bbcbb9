//! Arrow streams, through the capsule interface.

use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, RecordBatchOptions, StringArray};
use arrow_schema::{ArrowError, DataType, Field, Fields, Schema, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::format::Format;
use super::skipped::warn_of_skipped;
use super::table;
use crate::batch::Batch;
use crate::batch::arrow::as_view;
use crate::bindings::cpython::held_gil;
use crate::bindings::exit::attached;
use crate::bindings::options::Kind;
use crate::bindings::released::released;
use crate::error::{Error, InFile, Result};
use crate::input::{Consumer, Delivery, Scan};
use crate::storage::FileInfo;

/// A format's Arrow columns, and how a batch becomes them.
pub struct Columns {
    pub schema: SchemaRef,
    with_path: bool,
    prefers_bulk: bool,
    /// Set for rows, whose fields are the columns.
    row_type: Option<DataType>,
}

impl Columns {
    /// With `views`, strings point into the read buffers rather than being packed.
    pub fn of(format: &Format, views: bool) -> Result<Self> {
        if format.kind.has_rows() {
            return Ok(Self::of_rows(format.input.row_type(views)?, format));
        }
        let own = format.input.arrow_fields()?.into_iter();
        let own = own
            .map(|(name, kind)| Field::new(name, if views { as_view(&kind) } else { kind }, true));
        Ok(Self::new(own.collect(), format, None))
    }

    /// Rows that are not objects make one column.
    pub fn of_rows(row_type: DataType, format: &Format) -> Self {
        let fields = match &row_type {
            DataType::Struct(fields) => fields.clone(),
            other => vec![Field::new("value", other.clone(), true)].into(),
        };
        Self::new(fields, format, Some(row_type))
    }

    fn new(own: Fields, format: &Format, row_type: Option<DataType>) -> Self {
        let (with_path, prefers_bulk) = (format.with_path, suits_bulk(format));
        let mut path = String::from("path");
        while own.find(&path).is_some() {
            path.insert(0, '_');
        }
        let path = with_path.then(|| Field::new(path, DataType::Utf8, true).into());
        let fields: Fields = path.into_iter().chain(own.iter().cloned()).collect();
        Self { schema: Schema::new(fields).into(), with_path, prefers_bulk, row_type }
    }

    pub fn arrays(&self, batch: &Batch, file: &FileInfo) -> Result<Vec<ArrayRef>> {
        if let Some(row_type) = &self.row_type {
            let rows = batch.array(batch.values(), row_type).in_file(&file.path)?;
            return Ok(self.arrays_of_rows(&rows, file));
        }
        let mut arrays = Vec::from_iter(self.paths(file, batch.len()));
        for column in &batch.columns {
            let wanted = self.schema.field(arrays.len()).data_type();
            arrays.push(batch.array(column, wanted).in_file(&file.path)?);
        }
        Ok(arrays)
    }

    pub fn arrays_of_rows(&self, rows: &ArrayRef, file: &FileInfo) -> Vec<ArrayRef> {
        let own = rows.as_struct_opt().map_or(std::slice::from_ref(rows), |rows| rows.columns());
        self.paths(file, rows.len()).into_iter().chain(own.iter().cloned()).collect()
    }

    fn paths(&self, file: &FileInfo, count: usize) -> Option<ArrayRef> {
        self.with_path
            .then(|| Arc::new(StringArray::new_repeated(file.path.to_string_lossy(), count)) as _)
    }

    pub fn record_batch(&self, arrays: Vec<ArrayRef>, count: usize) -> Result<RecordBatch> {
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)
            .map_err(Error::invalid)
    }
}

impl Consumer for Columns {
    /// The records that Arrow can hold, and what is wrong with the next.
    type Output = (Option<RecordBatch>, Option<Error>);

    fn prefers_bulk(&self) -> bool {
        self.prefers_bulk
    }

    fn consume(&self, mut batch: Batch, file: &Arc<FileInfo>) -> (Self::Output, usize) {
        let assemble = |batch: &Batch| self.record_batch(self.arrays(batch, file)?, batch.len());
        let (made, fault) = match assemble(&batch) {
            Ok(made) => (Some(made), None),
            Err(fault) => {
                let before =
                    (0..batch.len()).take_while(|&it| Some(batch.offset(it)) < fault.offset());
                batch = batch.slice(0..before.count());
                (assemble(&batch).ok(), Some(fault))
            }
        };
        let weight =
            made.as_ref().map_or(0, |made| made.get_array_memory_size().min(4 * batch.weight()));
        ((made, fault), weight)
    }
}

struct RecordBatches {
    scan: Scan<<Columns as Consumer>::Output>,
    /// It follows the last batch, and is given on every later call.
    fault: Option<Error>,
}

impl RecordBatches {
    fn start(format: &Format, views: bool) -> Result<(SchemaRef, Self)> {
        Ok(Self::with_columns(format, Columns::of(format, views)?))
    }

    fn with_columns(format: &Format, columns: Columns) -> (SchemaRef, Self) {
        (columns.schema.clone(), Self { scan: format.input.scan(Arc::new(columns)), fault: None })
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.fault.is_none() {
            let Some(delivery) = next_with_warnings(&mut self.scan)? else { break };
            let batch;
            (batch, self.fault) = delivery.value;
            if let Some(batch) = batch.filter(|batch| batch.num_rows() > 0) {
                return Ok(Some(batch));
            }
        }
        self.fault.clone().map_or(Ok(None), Err)
    }
}

/// The tokens of a large CSV buffer would not stay in a core's cache.
pub fn suits_bulk(format: &Format) -> bool {
    format.kind != Kind::Csv
}

pub fn next_with_warnings<T: Send + 'static>(scan: &mut Scan<T>) -> Result<Option<Delivery<T>>> {
    let (delivery, untold) = (scan.next_delivery(), scan.skipped.take_untold());
    if untold.first.is_some() || !untold.files.is_empty() {
        attached(|py| warn_of_skipped(py, &untold))?;
    }
    delivery
}

impl Iterator for RecordBatches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        // A worker may need the GIL to decode, so it must not be held while waiting for one.
        let next = match held_gil() {
            Some(py) => py.detach(|| self.next_batch()),
            None => self.next_batch(),
        };
        // The message crosses as a C string.
        let message =
            |error: Error| ArrowError::ExternalError(error.to_string().replace('\0', "\\0").into());
        next.map_err(message).transpose()
    }
}

/// A fresh stream that reads nothing until it is asked.
pub fn lazy_stream<'py>(py: Python<'py>, format: &Format) -> PyResult<Bound<'py, PyCapsule>> {
    let (schema, batches) = released(py, || RecordBatches::start(format, false))?;
    stream_capsule(py, schema, batches)
}

pub fn stream_capsule(
    py: Python<'_>,
    schema: SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

/// An iterator of a format's rows in the types that hold them all. The first item has no rows.
#[pyclass(frozen, module = "mrformats._native")]
pub struct WidestRows {
    schema: SchemaRef,
    /// With whether the first item has been given.
    batches: Mutex<(RecordBatches, bool)>,
}

impl WidestRows {
    pub fn new(format: &Format) -> Result<Self> {
        let columns = Columns::of_rows(table::widest_type(format)?, format);
        let (schema, batches) = RecordBatches::with_columns(format, columns);
        Ok(Self { schema, batches: Mutex::new((batches, false)) })
    }
}

#[pymethods]
impl WidestRows {
    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<ArrowStream>> {
        released(py, || {
            let (source, has_begun) =
                &mut *self.batches.lock().unwrap_or_else(PoisonError::into_inner);
            let batches = match std::mem::replace(has_begun, true) {
                true => source.next_batch()?.map(|batch| vec![batch]),
                false => Some(Vec::new()),
            };
            Ok(batches.map(|batches| ArrowStream { schema: self.schema.clone(), batches }))
        })
    }
}

/// Record batches that are already in memory.
#[pyclass(frozen, module = "mrformats._native")]
pub struct ArrowStream {
    schema: SchemaRef,
    batches: Vec<RecordBatch>,
}

impl ArrowStream {
    /// Reading here, and not inside a consumer, keeps our exception classes and Ctrl-C.
    pub fn read_all(py: Python<'_>, format: &Format, views: bool) -> PyResult<Self> {
        released(py, || {
            if format.input.spec.layout.selection().is_some_and(|it| it.fields().is_none()) {
                let (schema, batches) = table::read_widening(format, views)?;
                return Ok(Self { schema, batches });
            }
            let (schema, mut source) = RecordBatches::start(format, views)?;
            let batches =
                std::iter::from_fn(|| source.next_batch().transpose()).collect::<Result<_>>()?;
            Ok(Self { schema, batches })
        })
    }
}

#[pymethods]
impl ArrowStream {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        stream_capsule(py, self.schema.clone(), self.batches.clone().into_iter().map(Ok))
    }
}
