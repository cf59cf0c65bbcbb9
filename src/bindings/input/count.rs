//! The word-count kernel, as the Python driver sees it.

use std::sync::Arc;
use std::time::Instant;

use arrow_array::{ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray};
use arrow_schema::{DataType, Field, Schema};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyIterator, PyList, PyString};

use super::arrow::stream_capsule;
use super::format::FileFormat;
use super::warn_of_skipped;
use crate::bindings::released::released;
use crate::count;
use crate::parallel::{Workers, interrupt};

const NOT_TEXT: &str = "word_count needs records whose values are str or bytes";

/// Counts words from any number of sources.
#[pyclass(frozen, module = "mrformats._native")]
#[derive(Default)]
pub struct WordCounter(Arc<count::WordCounter>);

#[pymethods]
impl WordCounter {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Counts a file format, or one split of it. `advance` is told of each further stretch of bytes.
    #[pyo3(signature = (format, split = None, advance = None))]
    fn add_files(
        &self,
        format: &Bound<'_, FileFormat>,
        split: Option<&Bound<'_, PyAny>>,
        advance: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let (py, whole) = (format.py(), format.get().format()?);
        let mut scan = split
            .map_or(Ok(whole.clone()), |split| whole.of_split(split))?
            .input
            .scan(self.0.clone());
        let (mut reported, mut done, mut all_text, mut ended) = (0, 0, true, false);
        while !ended {
            released(py, || {
                let started = Instant::now();
                while all_text && !ended && started.elapsed() < 2 * interrupt::PATIENCE {
                    match scan.next_delivery()? {
                        Some(delivery) => (all_text, done) = (delivery.value, delivery.bytes_done),
                        None => ended = true,
                    }
                }
                Ok(())
            })?;
            if !all_text {
                return Err(PyTypeError::new_err(NOT_TEXT));
            }
            let step = done.saturating_sub(std::mem::replace(&mut reported, done));
            advance.map(|advance| advance.call1((step,))).transpose()?;
        }
        warn_of_skipped(py, &scan.skipped)
    }

    fn add_values(&self, values: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut text = Vec::new();
        for value in values.try_iter()? {
            with_bytes(&value?, |bytes| text.extend_from_slice(bytes))
                .ok_or(PyTypeError::new_err(NOT_TEXT))??;
            text.push(b'\n');
        }
        values.py().detach(|| self.0.add_text(&text));
        Ok(())
    }

    /// Adds one of the results of `Counts.serialise`.
    fn add_serialised(&self, py: Python<'_>, counts: &[u8]) -> PyResult<()> {
        released(py, || self.0.add_serialised(counts))
    }

    /// All that was added. The counter is empty afterwards.
    fn finish(&self, py: Python<'_>) -> PyResult<Counts> {
        released(py, || self.0.finish(&Workers::new(None))).map(Counts)
    }
}

/// Bytes that are not UTF-8 stand in a `str` as `surrogateescape` has them.
fn with_bytes<T>(value: &Bound<'_, PyAny>, work: impl FnOnce(&[u8]) -> T) -> Option<PyResult<T>> {
    if let Ok(bytes) = value.cast::<PyBytes>() {
        return Some(Ok(work(bytes.as_bytes())));
    }
    Some(match value.cast::<PyString>().ok()?.to_str() {
        Ok(text) => Ok(work(text.as_bytes())),
        Err(_) => {
            let encoded = value.call_method1("encode", ("utf-8", "surrogateescape"));
            encoded.and_then(|bytes| Ok(work(bytes.cast::<PyBytes>()?.as_bytes())))
        }
    })
}

fn word<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    match str::from_utf8(bytes) {
        Ok(text) => Ok(PyString::new(py, text).into_any()),
        Err(_) => PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogateescape")),
    }
}

fn pairs<'a, 'py>(
    py: Python<'py>,
    entries: impl Iterator<Item = count::Entry<'a>>,
) -> PyResult<Bound<'py, PyList>> {
    let pairs = entries.map(|(bytes, count)| Ok((word(py, bytes)?, count)));
    PyList::new(py, pairs.collect::<PyResult<Vec<_>>>()?)
}

/// How often each word occurs.
#[pyclass(frozen, module = "mrformats._native")]
pub struct Counts(count::Counts);

#[pymethods]
impl Counts {
    fn __len__(&self) -> usize {
        self.0.distinct()
    }

    fn get(&self, word: &Bound<'_, PyString>) -> Option<u64> {
        with_bytes(word, |bytes| self.0.get(bytes))?.ok()?
    }

    fn total(&self, py: Python<'_>) -> u64 {
        py.detach(|| self.0.total())
    }

    fn most_common<'py>(&self, py: Python<'py>, most: usize) -> PyResult<Bound<'py, PyList>> {
        pairs(py, py.detach(|| self.0.most_common(most)).into_iter())
    }

    /// Each reducer's words, in Hadoop's order.
    fn partitions(
        &self,
        py: Python<'_>,
        reducers: std::num::NonZeroUsize,
    ) -> PyResult<Vec<SortedCounts>> {
        released(py, || {
            let workers = Workers::new(None);
            let partitions = self.0.partitions(reducers.get(), &workers)?;
            partitions
                .iter()
                .map(|entries| Ok(SortedCounts(count::columns(entries, &workers)?)))
                .collect()
        })
    }

    /// Each reducer's counts, for `WordCounter.add_serialised`.
    fn serialise<'py>(
        &self,
        py: Python<'py>,
        reducers: std::num::NonZeroUsize,
    ) -> Vec<Bound<'py, PyBytes>> {
        let partitions = py.detach(|| self.0.serialise(reducers.get()));
        partitions.iter().map(|bytes| PyBytes::new(py, bytes)).collect()
    }
}

/// `(word, count)` pairs, to iterate or to take as an Arrow stream.
#[pyclass(frozen, module = "mrformats._native")]
pub struct SortedCounts(Vec<(BinaryArray, Int64Array)>);

#[pymethods]
impl SortedCounts {
    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        let entries =
            self.0.iter().flat_map(|(words, counts)| words.iter().flatten().zip(counts.values()));
        pairs(py, entries.map(|(word, &count)| (word, count as u64)))?.try_iter()
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let binary = || self.0.iter().map(|(words, _)| words.clone());
        let text = binary()
            .map(|words| Some(Arc::new(StringArray::try_from_binary(words).ok()?) as ArrayRef));
        let (kind, words): (_, Vec<ArrayRef>) = match text.collect() {
            Some(text) => (DataType::Utf8, text),
            None => (DataType::Binary, binary().map(|words| Arc::new(words) as _).collect()),
        };
        let schema = Arc::new(Schema::new(vec![
            Field::new("word", kind, true),
            Field::new("count", DataType::Int64, true),
        ]));
        let batch = |(words, (_, counts)): (_, &(_, Int64Array))| {
            RecordBatch::try_new(schema.clone(), vec![words, Arc::new(counts.clone())])
        };
        let batches: Vec<_> = words.into_iter().zip(&self.0).map(batch).collect();
        stream_capsule(py, schema, batches.into_iter())
    }
}
