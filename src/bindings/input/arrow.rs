//! Arrow streams, through the capsule interface.

use std::sync::Arc;

use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchIterator, StringArray};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::format::Format;
use super::skipped::warn_of_skipped;
use crate::batch::Batch;
use crate::batch::arrow::as_view;
use crate::bindings::cpython::held_gil;
use crate::bindings::exit::attached;
use crate::bindings::released::released;
use crate::error::{Error, InFile, Result};
use crate::input::{Consumer, Scan};
use crate::storage::FileInfo;

/// A format's Arrow columns, and how a batch becomes them.
pub struct Columns {
    pub schema: SchemaRef,
    with_path: bool,
}

impl Columns {
    /// With `views`, strings point into the read buffers rather than being packed.
    pub fn of(format: &Format, views: bool) -> Result<Self> {
        let path = format.with_path.then(|| Field::new("path", DataType::Utf8, true));
        let own = format.input.arrow_fields()?.into_iter();
        let own = own
            .map(|(name, kind)| Field::new(name, if views { as_view(&kind) } else { kind }, true));
        let fields = path.into_iter().chain(own);
        Ok(Self {
            schema: Schema::new(fields.collect::<Vec<_>>()).into(),
            with_path: format.with_path,
        })
    }

    pub fn arrays(&self, batch: &Batch, file: &FileInfo) -> Result<Vec<ArrayRef>> {
        let mut arrays = Vec::<ArrayRef>::with_capacity(self.schema.fields().len());
        if self.with_path {
            arrays.push(Arc::new(StringArray::new_repeated(
                file.path.to_string_lossy(),
                batch.len(),
            )));
        }
        for column in &batch.columns {
            let wanted = self.schema.field(arrays.len()).data_type();
            arrays.push(batch.array(column, wanted).in_file(&file.path)?);
        }
        Ok(arrays)
    }
}

impl Consumer for Columns {
    type Output = Result<RecordBatch>;

    fn prefers_bulk(&self) -> bool {
        true
    }

    fn consume(&self, batch: Batch, file: &Arc<FileInfo>) -> (Self::Output, usize) {
        let assemble =
            |arrays| RecordBatch::try_new(self.schema.clone(), arrays).map_err(Error::invalid);
        let made = self.arrays(&batch, file).and_then(assemble);
        let weight = made.as_ref().map_or(0, RecordBatch::get_array_memory_size);
        (made, weight)
    }
}

struct RecordBatches {
    scan: Scan<Result<RecordBatch>>,
}

impl RecordBatches {
    fn start(format: &Format, views: bool) -> Result<(SchemaRef, Self)> {
        let columns = Arc::new(Columns::of(format, views)?);
        Ok((columns.schema.clone(), Self { scan: format.input.scan(columns) }))
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            let batch = self.scan.next_delivery()?.map(|delivery| delivery.value).transpose()?;
            let untold = self.scan.skipped.take_untold();
            if untold.first.is_some() || !untold.files.is_empty() {
                attached(|py| warn_of_skipped(py, &untold))?;
            }
            if batch.as_ref().is_none_or(|batch| batch.num_rows() > 0) {
                return Ok(batch);
            }
        }
    }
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
