//! The join, over Python iterators, so that any format can be a source.

use std::cmp::Ordering;
use std::collections::VecDeque;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyFloat, PyInt, PyIterator, PyList, PyString, PyTuple};

use crate::join::{self, Merge, Op, Record, Run};
use crate::parallel::expecting_readers;

/// How many records lie between two saved states of a run: the most that a resume reads again.
const MARK_INTERVAL: u64 = 8192;

/// A key, with what lets the usual types be compared without calling Python.
struct Key {
    object: Py<PyAny>,
    plain: Plain,
}

enum Plain {
    Text(PyBackedStr),
    Bytes(PyBackedBytes),
    Int(i64),
    Float(f64),
    Other,
}

impl Key {
    fn new(object: Borrowed<'_, '_, PyAny>) -> Self {
        let plain = if let Ok(text) = object.cast_exact::<PyString>() {
            text.to_owned().try_into().map_or(Plain::Other, Plain::Text)
        } else if object.is_exact_instance_of::<PyInt>() {
            object.extract().map_or(Plain::Other, Plain::Int)
        } else if let Ok(bytes) = object.cast_exact::<PyBytes>() {
            Plain::Bytes(bytes.to_owned().into())
        } else if let Ok(number) = object.cast::<PyFloat>() {
            // As in Hadoop, every NaN is one key, above infinity.
            let number = number.value();
            Plain::Float(if number.is_nan() { f64::NAN.abs() } else { number })
        } else {
            Plain::Other
        };
        Self { object: object.to_owned().unbind(), plain }
    }
}

/// The Python side of a run: `mrformats.verbs.runs.Run`.
struct PyRun {
    run: Py<PyAny>,
    records: Py<PyIterator>,
    pulled: u64,
    settled: u64,
    /// `(count, mark after that many records)`, from the last one at or before `settled`.
    marks: VecDeque<(u64, Py<PyAny>)>,
}

impl PyRun {
    fn new(run: Bound<'_, PyAny>) -> PyResult<Self> {
        let records = run.getattr("records")?.try_iter()?.unbind();
        let marks = [(0, run.getattr("start")?.unbind())].into();
        Ok(Self { run: run.unbind(), records, pulled: 0, settled: 0, marks })
    }

    fn pull_attached(&mut self, py: Python<'_>) -> PyResult<Option<Record<Self>>> {
        if self.pulled > 0 && self.pulled.is_multiple_of(MARK_INTERVAL) {
            // Running Python code also lets Ctrl-C and other threads in, on a long search.
            let mark: Option<Py<PyAny>> = self.run.call_method0(py, "mark")?.extract(py)?;
            self.marks.extend(mark.map(|mark| (self.pulled, mark)));
        }
        let Some(record) = self.records.bind(py).clone().next().transpose()? else {
            return Ok(None);
        };
        self.pulled += 1;
        let record = match record.cast::<PyList>() {
            Ok(list) => list.to_tuple().into_any(),
            Err(_) => record,
        };
        match record.cast::<PyTuple>() {
            Ok(pair) if pair.len() == 2 => {
                Ok(Some((Key::new(pair.get_borrowed_item(0)?), pair.get_item(1)?.unbind())))
            }
            _ => Err(PyTypeError::new_err(format!(
                "a join needs (key, value) records, not {:.80}",
                record.repr()?.to_string()
            ))),
        }
    }
}

impl Run for PyRun {
    type Key = Key;
    type Value = Py<PyAny>;
    type Error = PyErr;

    fn pull(&mut self) -> PyResult<Option<Record<Self>>> {
        Python::attach(|py| self.pull_attached(py))
    }

    fn compare(left: &Key, right: &Key) -> PyResult<Ordering> {
        Ok(match (&left.plain, &right.plain) {
            (Plain::Text(left), Plain::Text(right)) => left.as_bytes().cmp(right.as_bytes()),
            (Plain::Bytes(left), Plain::Bytes(right)) => left[..].cmp(&right[..]),
            (Plain::Int(left), Plain::Int(right)) => left.cmp(right),
            (Plain::Float(left), Plain::Float(right)) => left.total_cmp(right),
            _ => Python::attach(|py| {
                left.object.bind(py).compare(&right.object).map_err(|error| {
                    if !error.is_instance_of::<PyTypeError>(py) {
                        return error;
                    }
                    let cause = error.value(py);
                    PyTypeError::new_err(format!("a join's keys must share one order: {cause}"))
                })
            })?,
        })
    }

    fn unsorted(&self, previous: &Key, key: &Key) -> PyErr {
        Python::attach(|py| {
            let error = self.run.bind(py).call_method1("unsorted", (&previous.object, &key.object));
            error.map_or_else(|failure| failure, PyErr::from_value)
        })
    }

    fn settle(&mut self, count: u64) {
        self.settled = count;
        while self.marks.get(1).is_some_and(|(marked, _)| *marked <= count) {
            self.marks.pop_front();
        }
    }
}

/// For each run, a mark and the records to pass over after it; then the rows to pass over.
type JoinPosition = (Vec<(Py<PyAny>, u64)>, u64);

/// An iterator over the join of `sources`, each a list of runs.
#[pyclass(module = "mrformats._native")]
pub struct Join {
    op: Op,
    rows: join::Join<PyRun>,
}

#[pymethods]
impl Join {
    #[new]
    fn new(op: &str, sources: Vec<Vec<Bound<'_, PyAny>>>) -> PyResult<Self> {
        let op = match op {
            "inner" => Op::Inner,
            "outer" => Op::Outer,
            "override" => Op::Override,
            _ => return Err(PyValueError::new_err(format!("there is no join called {op:?}"))),
        };
        let merge =
            |runs: Vec<_>| Merge::new(runs.into_iter().map(PyRun::new).collect::<PyResult<_>>()?);
        let runs = sources.iter().map(Vec::len).sum();
        let start = || sources.into_iter().map(merge).collect::<PyResult<_>>();
        let sources = expecting_readers(runs, start)?;
        Ok(Self { op, rows: join::Join::new(op, sources) })
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let Some((key, value)) = self.rows.advance()? else { return Ok(None) };
        let key = key.object.clone_ref(py);
        let value = match self.op {
            Op::Override => value.bind(py).clone(),
            Op::Inner | Op::Outer => PyTuple::new(py, self.rows.values())?.into_any(),
        };
        (key, value).into_pyobject(py).map(Some)
    }

    fn position(&self, py: Python<'_>) -> JoinPosition {
        let place = |run: &PyRun| (run.marks[0].1.clone_ref(py), run.settled - run.marks[0].0);
        (self.rows.runs().map(place).collect(), self.rows.rows_since_settled())
    }
}
