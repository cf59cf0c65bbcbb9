//! The writer behind every file output format.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, RecordBatch};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyList, PyString, PyTuple};

use super::encoder::Encoder;
use super::json::Converters;
use super::lossy::TextCheck;
use super::stream::{LentStream, Table, source_failed};
use super::values::value;
use crate::bindings::released::released;
use crate::bindings::turns::{Thread, Turns};
use crate::output::{self, Destination, Refusal, RunLength, Value, arrow, json};
use crate::parallel::Workers;
use crate::storage::Storage;

/// Records that write no byte never fill a piece, so Ctrl-C is also looked for by count.
const RECORDS_BETWEEN_CHECKS: u64 = 1 << 16;

/// Writes one attempt's files into a folder. Threads may share it.
///
/// No thread has its turn while it waits for its source, which may be waiting for another thread
/// that writes, or may itself write.
#[pyclass(frozen, module = "mrformats._native")]
pub struct PartWriter {
    /// `None` once closed or failed.
    open: Turns<Option<Open>>,
    /// The output, as messages name it.
    output: String,
    named: bool,
    /// Whether a lone value is a record, as a line of text is.
    takes_lines: bool,
    /// Set if records are rows, to be written as JSON.
    converters: Option<Arc<Converters>>,
}

struct Open {
    parts: output::PartWriter,
    /// Set if any object is written as its `str()`.
    as_text: Option<TextCheck>,
    written: u64,
    scratch: [Vec<u8>; 3],
}

#[pymethods]
impl PartWriter {
    #[new]
    fn new(
        encoder: &Encoder,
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
            output::PartWriter::new(destination, encoder.core.clone(), Workers::new(threads));
        if !named {
            parts.add_part("part");
        }
        let as_text = encoder.core.is_text().then(TextCheck::default);
        let open = Open { parts, as_text, written: 0, scratch: Default::default() };
        Ok(Self {
            open: Turns::new(Some(open)),
            output: output.display().to_string(),
            named,
            takes_lines: encoder.core.is_text() && !named,
            converters: encoder.converters.clone(),
        })
    }

    fn write(&self, record: &Bound<'_, PyAny>) -> PyResult<()> {
        self.in_turn(record.py(), Thread::current(), |open| self.write_record(open, record))
    }

    fn write_all(&self, records: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, thread) = (records.py(), Thread::current());
        // These two never keep anyone waiting, so one turn serves for all their records.
        let is_at_hand =
            records.is_exact_instance_of::<PyList>() || records.is_exact_instance_of::<PyTuple>();
        self.in_turn(py, thread, |_| Ok(()))?; // A closed writer refuses even an empty source.
        let mut records = records.try_iter()?;
        while let Some(first) = records.next().transpose()? {
            self.in_turn(py, thread, |open| {
                let mut record = first;
                loop {
                    self.write_record(open, &record)?;
                    if open.written.is_multiple_of(RECORDS_BETWEEN_CHECKS) {
                        py.check_signals()?;
                    }
                    match is_at_hand.then(|| records.next()).flatten() {
                        Some(next) => record = next?,
                        None => return Ok(()),
                    }
                }
            })?;
        }
        Ok(())
    }

    /// Returns false, leaving the stream unread, if a column's type needs pyarrow or Python objects.
    #[pyo3(signature = (capsule, is_from_pyarrow = false))]
    fn write_arrow(&self, capsule: &Bound<'_, PyCapsule>, is_from_pyarrow: bool) -> PyResult<bool> {
        let (py, thread) = (capsule.py(), Thread::current());
        let mut stream = LentStream::new(capsule)?;
        let Some(table) = stream.table() else { return Ok(false) };
        let is_readable = !table.has_extension && (is_from_pyarrow || !table.has_null_type);
        let Some(samples) = self.samples(&table)?.filter(|_| is_readable) else {
            stream.spread_null_rows(&table)?;
            return Ok(false);
        };
        let has_lines = self.takes_lines && table.columns.len() == 1;
        let (mut batches, mut run_length) = (stream.take_batches(&table)?, RunLength::default());
        // A batch is done with before the next is asked for, since a source may refill its memory.
        while let Some(batch) = py.detach(|| batches.next()) {
            self.in_turn(py, thread, |Open { parts, written, .. }| {
                let outcome = released(py, || {
                    let batch =
                        batch.map_err(|cause| source_failed(cause).in_file(&self.output))?;
                    match if has_lines { as_pairs(&batch) } else { Ok(batch) } {
                        Ok(batch) => parts.write_batch(batch, self.named, &mut run_length, written),
                        Err(refusal) => Ok(Err(refusal)),
                    }
                });
                let outcome = outcome.map_err(Failure::Fatal)?;
                Ok(outcome.map_err(|refusal| self.locate(py, *written, refusal.into()))?)
            })?;
            py.check_signals()?;
        }
        self.in_turn(py, thread, |open| {
            open.parts.infer_classes(samples);
            Ok(true)
        })
    }

    /// The size of a part's latest file. What is not compressed yet counts as it is.
    fn stored_size(&self, py: Python<'_>, name: &str) -> PyResult<u64> {
        self.in_turn(py, Thread::current(), |Open { parts, .. }| {
            released(py, || parts.stored_size(name)).map_err(Failure::Fatal)
        })
    }

    /// Ends a part's file of raw bytes. With a `max_file_size`, more records may follow.
    fn end_file(&self, py: Python<'_>, name: &str) -> PyResult<()> {
        self.in_turn(py, Thread::current(), |Open { parts, .. }| {
            released(py, || parts.end_file(name)).map_err(Failure::Fatal)
        })
    }

    /// Returns the files' names once they are durable.
    fn finish(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let open = self.open.take(py, Thread::current())?.take();
        let parts = open.ok_or_else(|| self.closed())?.parts;
        released(py, || parts.finish())
    }

    fn abort(&self, py: Python<'_>) {
        let open = self.open.take(py, Thread::current()).ok().and_then(|mut turn| turn.take());
        let parts = open.map(|open| open.parts);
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

/// A column of lines, as values with no keys.
fn as_pairs(lines: &RecordBatch) -> Result<RecordBatch, Refusal> {
    let lines = lines.column(0);
    if lines.logical_null_count() > 0 {
        return Err(Refusal::of_type(
            "a null among these lines cannot be written; fill or drop it",
        ));
    }
    let keys: ArrayRef = Arc::new(NullArray::new(lines.len()));
    RecordBatch::try_from_iter([("key", keys), ("line", lines.clone())]).map_err(Refusal::of_value)
}

impl PartWriter {
    /// Values like a table's keys and values, or `None` if the core cannot write its columns.
    fn samples(&self, table: &Table) -> PyResult<Option<[Value<'static>; 2]>> {
        let mut types = table.columns.iter().map(|column| column.data_type());
        if self.converters.is_some() {
            let has_names = !self.named || types.next().and_then(arrow::sample).is_some();
            return Ok((has_names && types.all(json::can_encode)).then_some([Value::Null; 2]));
        }
        if types.len() != 2 + usize::from(self.named) && !(self.takes_lines && types.len() == 1) {
            let names: Vec<_> = table.columns.iter().map(|column| column.name()).collect();
            let (output, shape) = (&self.output, self.shape());
            return Err(PyTypeError::new_err(format!(
                "{output}: the columns must be {shape}, not {names:?}"
            )));
        }
        Ok(match types.map(arrow::sample).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[line]) => Some([Value::Null, line]),
            Some(&[.., key, value]) => Some([key, value]),
            _ => None,
        })
    }

    fn shape(&self) -> &'static str {
        if self.named { "(name, key, value)" } else { "(key, value)" }
    }

    #[cold]
    fn closed(&self) -> PyErr {
        PyValueError::new_err(format!("{}: the record writer is closed or has failed", self.output))
    }

    #[inline(always)]
    fn in_turn<T>(
        &self,
        py: Python<'_>,
        thread: Thread,
        work: impl FnOnce(&mut Open) -> Result<T, Failure>,
    ) -> PyResult<T> {
        let mut turn = self.open.take(py, thread)?;
        work(turn.as_mut().ok_or_else(|| self.closed())?).map_err(|failure| match failure {
            Failure::Recoverable(error) => error,
            Failure::Fatal(error) => {
                *turn = None;
                error
            }
        })
    }

    #[inline(always)]
    fn write_record(&self, open: &mut Open, record: &Bound<'_, PyAny>) -> Result<(), Failure> {
        let py = record.py();
        let due =
            self.append(open, record).map_err(|error| self.locate(py, open.written, error))?;
        open.written += 1;
        due.map_or(Ok(()), |part| released(py, || open.parts.flush(part)).map_err(Failure::Fatal))
    }

    #[inline(always)]
    fn append(&self, open: &mut Open, record: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
        let [for_name, for_key, for_value] = &mut open.scratch;
        if let Some(json) = &self.converters {
            if !self.named {
                return open
                    .parts
                    .append_encoded(None, |out| json.write_line(record, for_value, out));
            }
            let (name, row): (Bound<'_, PyAny>, Bound<'_, PyAny>) = record.extract()?;
            let name = Some(value(&name, None, for_name)?);
            return open.parts.append_encoded(name, |out| json.write_line(&row, for_value, out));
        }
        let of_list;
        let items = if let Ok(tuple) = record.cast::<PyTuple>() {
            tuple.as_slice()
        } else if let Ok(list) = record.cast::<PyList>() {
            of_list = list.to_tuple();
            of_list.as_slice()
        } else if self.takes_lines
            && (record.is_instance_of::<PyString>() || record.is_instance_of::<PyBytes>())
        {
            let line = value(record, open.as_text.as_mut(), for_value)?;
            return Ok(open.parts.append(None, Value::Null, line)?);
        } else {
            return Err(self.misshapen(format_args!("a {}", record.get_type().name()?)));
        };
        let (name, key, item) = match items {
            [key, item] if !self.named => (None, key, item),
            [name, key, item] if self.named => (Some(value(name, None, for_name)?), key, item),
            _ => return Err(self.misshapen(format_args!("one of length {}", items.len()))),
        };
        Ok(open.parts.append(
            name,
            value(key, open.as_text.as_mut(), for_key)?,
            value(item, open.as_text.as_mut(), for_value)?,
        )?)
    }

    #[cold]
    fn misshapen(&self, found: std::fmt::Arguments) -> PyErr {
        let line = if self.takes_lines { "a str, bytes, or " } else { "" };
        PyTypeError::new_err(format!(
            "a record must be {line}a {} tuple or list, not {found}",
            self.shape()
        ))
    }

    /// Says which record was refused. Other exceptions are the user's own, and pass unchanged.
    #[cold]
    fn locate(&self, py: Python<'_>, record: u64, error: PyErr) -> PyErr {
        let message = || format!("{}, record {record}: {}", self.output, error.value(py));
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
