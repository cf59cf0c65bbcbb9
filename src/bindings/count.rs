//! The word-count kernel, as the Python driver sees it.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use arrow_array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow_schema::{ArrowError, DataType, Field, Schema};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyList, PyString};

use super::input::{Files, stream_capsule, warn_of_skipped};
use crate::bindings::released::released;
use crate::count::{self, Order, Runs, WordBatch, WordRule};
use crate::error::Result;
use crate::parallel::{Ordered, Workers, interrupt};

const NOT_TEXT: &str = "word_count needs records whose values are str or bytes";

/// Counts words from any number of sources.
#[pyclass(frozen, module = "mrformats._native")]
pub struct WordCounter(Arc<count::WordCounter>);

#[pymethods]
impl WordCounter {
    #[new]
    #[pyo3(signature = (lowercase = false, pattern = None))]
    fn new(lowercase: bool, pattern: Option<&str>) -> PyResult<Self> {
        Ok(Self(count::WordCounter::new(WordRule::new(lowercase, pattern)?).into()))
    }

    /// Counts a file format, or one split of it. `advance` is told of each further stretch of bytes.
    #[pyo3(signature = (format, split = None, advance = None))]
    fn add_files(
        &self,
        format: &Bound<'_, Files>,
        split: Option<&Bound<'_, PyAny>>,
        advance: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<()> {
        let (py, whole) = (format.py(), &format.get().format);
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
        let (mut text, mut borders) = (Vec::new(), vec![0]);
        for value in values.try_iter()? {
            with_bytes(&value?, |bytes| text.extend_from_slice(bytes))
                .ok_or(PyTypeError::new_err(NOT_TEXT))??;
            borders.push(text.len());
        }
        let each = borders.array_windows().map(|&[start, end]| &text[start..end]);
        values.py().detach(|| self.0.add_values(each));
        Ok(())
    }

    /// Adds one of the results of `Counts.serialise`.
    fn add_serialised(&self, py: Python<'_>, counts: &[u8]) -> PyResult<()> {
        released(py, || self.0.add_serialised(counts))
    }

    /// All that was added. The counter is empty afterwards.
    fn finish(&self, py: Python<'_>) -> PyResult<Counts> {
        released(py, || self.0.finish(&Workers::new(None))).map(|counts| Counts(counts.into()))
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

/// How often each word occurs.
#[pyclass(frozen, module = "mrformats._native")]
pub struct Counts(Arc<count::Counts>);

impl Counts {
    fn runs(&self, py: Python<'_>, order: Order, reducers: usize) -> PyResult<Arc<Runs>> {
        released(py, || Runs::new(&self.0, order, reducers, &Workers::new(None))).map(Arc::new)
    }
}

#[pymethods]
impl Counts {
    fn __len__(&self) -> usize {
        self.0.distinct()
    }

    fn get(&self, word: &Bound<'_, PyString>) -> Option<u64> {
        with_bytes(word, |bytes| self.0.get(bytes))?.ok()?
    }

    fn total(&self, py: Python<'_>) -> PyResult<u64> {
        released(py, || self.0.total())
    }

    fn most_common<'py>(&self, py: Python<'py>, most: usize) -> PyResult<Bound<'py, PyList>> {
        let (runs, pairs) = (self.runs(py, Order::Commonest, 1)?, PyList::empty(py));
        let mut numbers = runs.of_reducer(0);
        while pairs.len() < most
            && let Some(run) = numbers.next()
        {
            py.check_signals()?;
            for (words, counts) in py.detach(|| runs.sorted(run)) {
                let entries = words.iter().flatten().zip(counts.values());
                for (bytes, count) in entries.take(most - pairs.len()) {
                    pairs.append((word(py, bytes)?, count))?;
                }
            }
        }
        Ok(pairs)
    }

    /// Each reducer's words, in Hadoop's order. They are sorted as they are read.
    fn partitions(&self, py: Python<'_>, reducers: NonZeroUsize) -> PyResult<Vec<SortedCounts>> {
        let runs = self.runs(py, Order::Words, reducers.get())?;
        let part = |reducer| SortedCounts { numbers: runs.of_reducer(reducer), runs: runs.clone() };
        Ok((0..reducers.get()).map(part).collect())
    }

    /// Each reducer's counts, for `WordCounter.add_serialised`.
    fn serialise<'py>(
        &self,
        py: Python<'py>,
        reducers: NonZeroUsize,
    ) -> PyResult<Vec<Bound<'py, PyBytes>>> {
        let partitions = released(py, || self.0.serialise(reducers.get()))?;
        let copy = |bytes: Vec<u8>| py.check_signals().map(|()| PyBytes::new(py, &bytes));
        partitions.into_iter().map(copy).collect()
    }
}

/// `(word, count)` pairs, to iterate or to take as an Arrow stream.
#[pyclass(frozen, module = "mrformats._native")]
#[derive(Clone)]
pub struct SortedCounts {
    runs: Arc<Runs>,
    numbers: Range<usize>,
}

#[pymethods]
impl SortedCounts {
    fn __iter__(&self) -> CountIterator {
        CountIterator { rest: self.clone(), pieces: VecDeque::new(), next: 0 }
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let is_utf8 = self.runs.is_utf8();
        let schema = Arc::new(Schema::new(vec![
            Field::new("word", if is_utf8 { DataType::Utf8 } else { DataType::Binary }, true),
            Field::new("count", DataType::Int64, true),
        ]));
        let columns = schema.clone();
        let batch = move |piece: Result<WordBatch>| {
            let (words, counts) = piece.map_err(|error| ArrowError::ExternalError(error.into()))?;
            let words: ArrayRef = match is_utf8 {
                true => Arc::new(StringArray::try_from_binary(words)?),
                false => Arc::new(words),
            };
            RecordBatch::try_new(columns.clone(), vec![words, Arc::new(counts)])
        };
        stream_capsule(py, schema, self.clone().sorted_ahead().map(batch))
    }
}

impl SortedCounts {
    /// The pieces, with the next few runs being sorted on other threads.
    fn sorted_ahead(mut self) -> impl Iterator<Item = Result<WordBatch>> {
        let workers = Workers::new((self.numbers.len() < 2).then_some(1));
        let (ahead, mut sorting) = (2 * workers.threads(), Ordered::queue(workers));
        let mut next_run = move || {
            for run in self.numbers.by_ref().take(ahead - sorting.pending()) {
                let runs = self.runs.clone();
                sorting.push(move || runs.sorted(run))?;
            }
            // Ctrl-C is left to the consumer, since an Arrow stream would make a mere message of it.
            interrupt::with(|| Ok(()), || sorting.pop())
        };
        std::iter::from_fn(move || next_run().transpose()).flat_map(|run| match run {
            Ok(pieces) => pieces.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }
}

#[pyclass(module = "mrformats._native")]
pub struct CountIterator {
    rest: SortedCounts,
    /// Of the latest run. `next` words of the first have been handed over.
    pieces: VecDeque<WordBatch>,
    next: usize,
}

#[pymethods]
impl CountIterator {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    /// No Python code runs while the iterator is borrowed, so threads may share it.
    fn __next__<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<(Bound<'py, PyAny>, i64)>> {
        let py = slf.py();
        loop {
            let mut guard = slf.borrow_mut();
            let Self { rest, pieces, next } = &mut *guard;
            if let Some((words, counts)) = pieces.front().filter(|piece| *next < piece.0.len()) {
                let (bytes, count) = (words.value(*next), counts.value(*next));
                *next += 1;
                if let Ok(text) = str::from_utf8(bytes) {
                    return Ok(Some((PyString::new(py, text).into_any(), count)));
                }
                let bytes = bytes.to_vec();
                drop(guard);
                return Ok(Some((word(py, &bytes)?, count)));
            }
            *next = 0;
            if pieces.pop_front().is_none() {
                let Some(run) = rest.numbers.next() else { return Ok(None) };
                *pieces = rest.runs.sorted(run).into();
            }
            drop(guard);
            py.check_signals()?;
        }
    }
}
