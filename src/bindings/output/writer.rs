//! The writer behind every file output format.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList, PyTuple};

use super::stream::{LentStream, source_failed};
use super::values::value;
use crate::bindings::released::released;
use crate::output::{self, Destination, arrow};
use crate::parallel::Workers;
use crate::storage::Storage;

/// Records that write no byte never fill a piece, so Ctrl-C is also looked for by count.
const RECORDS_BETWEEN_CHECKS: u64 = 1 << 16;

/// How records become the bytes of a file.
#[pyclass(frozen, module = "mrformats._native")]
pub struct Layout(output::Layout);

#[pymethods]
impl Layout {
    #[staticmethod]
    fn text(
        separator: &[u8],
        validate: bool,
        compression: Option<&str>,
        level: Option<i32>,
    ) -> PyResult<Self> {
        Ok(Self(output::Layout::text(separator, validate, compression, level)?))
    }

    #[staticmethod]
    fn sequence(
        key_class: Option<&str>,
        value_class: Option<&str>,
        metadata: BTreeMap<String, String>,
        compression_type: &str,
        compression: Option<&str>,
        level: Option<i32>,
    ) -> PyResult<Self> {
        let classes = [key_class, value_class];
        Ok(Self(output::Layout::sequence(classes, metadata, compression_type, compression, level)?))
    }
}

/// Writes one attempt's files into a folder.
#[pyclass(module = "mrformats._native")]
pub struct PartWriter {
    /// `None` once closed or failed. The mutex is never contended: it only makes this `Sync`.
    parts: Mutex<Option<output::PartWriter>>,
    /// The output, as messages name it.
    output: String,
    named: bool,
    as_text: bool,
    written: u64,
    scratch: [Vec<u8>; 3],
}

#[pymethods]
impl PartWriter {
    #[new]
    fn new(
        layout: &Layout,
        output: OsString,
        folder: OsString,
        task: u64,
        named: bool,
        storage_options: BTreeMap<String, String>,
        threads: Option<usize>,
    ) -> PyResult<Self> {
        let store = Storage::new(storage_options)?.store(&folder)?;
        let destination = Destination { store, folder, task };
        let mut parts =
            output::PartWriter::new(destination, layout.0.clone(), Workers::new(threads));
        if !named {
            parts.add_part("part");
        }
        Ok(Self {
            parts: Mutex::new(Some(parts)),
            output: output.display().to_string(),
            named,
            as_text: layout.0.is_text(),
            written: 0,
            scratch: Default::default(),
        })
    }

    fn write(&mut self, record: &Bound<'_, PyAny>) -> PyResult<()> {
        self.with_parts(|this, parts| this.write_record(parts, record))
    }

    fn write_all(&mut self, records: &Bound<'_, PyAny>) -> PyResult<()> {
        self.with_parts(|this, parts| {
            for record in records.try_iter()? {
                this.write_record(parts, &record?)?;
                if this.written.is_multiple_of(RECORDS_BETWEEN_CHECKS) {
                    records.py().check_signals()?;
                }
            }
            Ok(())
        })
    }

    /// Returns false, leaving the stream unread, if a column's type needs Python objects.
    fn write_arrow(&mut self, capsule: &Bound<'_, PyCapsule>) -> PyResult<bool> {
        let mut stream = LentStream::new(capsule)?;
        let Some(columns) = stream.columns() else { return Ok(false) };
        if columns.len() != self.width() {
            let names: Vec<_> = columns.iter().map(|column| column.name()).collect();
            let (output, shape) = (&self.output, self.shape());
            return Err(PyTypeError::new_err(format!(
                "{output}: the columns must be {shape}, not {names:?}"
            )));
        }
        let samples = columns.iter().map(|column| arrow::sample(column.data_type()));
        let samples: Option<Vec<_>> = samples.collect();
        let Some(&[.., key, value]) = samples.as_deref() else { return Ok(false) };
        let batches = stream.into_reader()?;
        self.with_parts(|this, parts| {
            let outcome = released(capsule.py(), || {
                let named = |cause| source_failed(cause).in_file(&this.output);
                parts.write_table(batches.map(|batch| batch.map_err(named)), &mut this.written)
            });
            outcome
                .map_err(Failure::Fatal)?
                .map_err(|refusal| this.locate(capsule.py(), refusal.into()))?;
            parts.infer_classes([key, value]);
            Ok(true)
        })
    }

    /// Returns the files' names once they are durable.
    fn finish(&mut self, py: Python<'_>) -> PyResult<Vec<String>> {
        let parts = self.take_parts()?;
        released(py, || parts.finish())
    }

    fn abort(&mut self, py: Python<'_>) {
        let parts = self.take_parts().ok();
        py.detach(|| drop(parts));
    }
}

enum Failure {
    /// Of one record or of the source. The files are sound.
    Recoverable(PyErr),
    /// Records may be lost, so the files must never be finished.
    Fatal(PyErr),
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Recoverable(error)
    }
}

impl PartWriter {
    fn width(&self) -> usize {
        2 + usize::from(self.named)
    }

    fn shape(&self) -> &'static str {
        if self.named { "(name, key, value)" } else { "(key, value)" }
    }

    fn slot(&mut self) -> &mut Option<output::PartWriter> {
        self.parts.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn take_parts(&mut self) -> PyResult<output::PartWriter> {
        self.slot().take().ok_or_else(|| {
            PyValueError::new_err(format!(
                "{}: the record writer is closed or has failed",
                self.output
            ))
        })
    }

    fn with_parts<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut output::PartWriter) -> Result<T, Failure>,
    ) -> PyResult<T> {
        let mut parts = self.take_parts()?;
        let outcome = match work(self, &mut parts) {
            Err(Failure::Fatal(error)) => return Err(error),
            Err(Failure::Recoverable(error)) => Err(error),
            Ok(result) => Ok(result),
        };
        *self.slot() = Some(parts);
        outcome
    }

    #[inline(always)]
    fn write_record(
        &mut self,
        parts: &mut output::PartWriter,
        record: &Bound<'_, PyAny>,
    ) -> Result<(), Failure> {
        let py = record.py();
        let due = self.append(parts, record).map_err(|error| self.locate(py, error))?;
        self.written += 1;
        due.map_or(Ok(()), |part| released(py, || parts.flush(part)).map_err(Failure::Fatal))
    }

    #[inline(always)]
    fn append(
        &mut self,
        parts: &mut output::PartWriter,
        record: &Bound<'_, PyAny>,
    ) -> PyResult<Option<usize>> {
        let of_list;
        let items = if let Ok(tuple) = record.cast::<PyTuple>() {
            tuple.as_slice()
        } else if let Ok(list) = record.cast::<PyList>() {
            of_list = list.to_tuple();
            of_list.as_slice()
        } else {
            return Err(self.misshapen(format_args!("a {}", record.get_type().name()?)));
        };
        let [for_name, for_key, for_value] = &mut self.scratch;
        let (name, key, item) = match items {
            [key, item] if !self.named => (None, key, item),
            [name, key, item] if self.named => (Some(value(name, false, for_name)?), key, item),
            _ => return Err(self.misshapen(format_args!("one of length {}", items.len()))),
        };
        Ok(parts.append(
            name,
            value(key, self.as_text, for_key)?,
            value(item, self.as_text, for_value)?,
        )?)
    }

    #[cold]
    fn misshapen(&self, found: std::fmt::Arguments) -> PyErr {
        PyTypeError::new_err(format!(
            "a record must be a {} tuple or list, not {found}",
            self.shape()
        ))
    }

    /// Says which record was refused. Other exceptions are the user's own, and pass unchanged.
    #[cold]
    fn locate(&self, py: Python<'_>, error: PyErr) -> PyErr {
        let message = || format!("{}, record {}: {}", self.output, self.written, error.value(py));
        if error.traceback(py).is_some() {
            error
        } else if error.is_instance_of::<PyTypeError>(py) {
            PyTypeError::new_err(message())
        } else if error.is_instance_of::<PyValueError>(py) {
            PyValueError::new_err(message())
        } else {
            error
        }
    }
}
