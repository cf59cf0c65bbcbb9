//! The two sides of a shuffle, over Python's objects, with no Python frame of ours for each record.

mod combiner;
mod keys;
mod map_side;
mod reduce_side;
mod values;

use std::path::PathBuf;

use bytes::Bytes;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::released::released;
use crate::shuffle::{self, Place, Run, SpillFile};

type Object<'py> = Bound<'py, PyAny>;

const RECORDS_BETWEEN_PAUSES: u32 = 16384;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<map_side::MapSide>()?;
    module.add_class::<reduce_side::ReduceSide>()?;
    module.add_class::<PySpillFile>()?;
    module.add_function(wrap_pyfunction!(cut_run, module)?)?;
    module.add_function(wrap_pyfunction!(check_one_order, module)?)
}

/// `distinct` and `shuffle` each sort twice.
#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Sort,
    Reduce,
    Group,
    InnerJoin,
    LeftJoin,
    OuterJoin,
    FirstOfEach,
    InputOrder,
    Numbered,
    Permuted,
}

impl Verb {
    fn named(name: &str) -> PyResult<Self> {
        Ok(match name {
            "sort" => Self::Sort,
            "reduce" => Self::Reduce,
            "group" => Self::Group,
            "inner" => Self::InnerJoin,
            "left" => Self::LeftJoin,
            "outer" => Self::OuterJoin,
            "first_of_each" => Self::FirstOfEach,
            "input_order" => Self::InputOrder,
            "numbered" => Self::Numbered,
            "permuted" => Self::Permuted,
            _ => return Err(PyValueError::new_err(format!("there is no verb {name:?}"))),
        })
    }
}

/// Lets Ctrl-C and other threads into a loop that may run no Python code.
#[derive(Default)]
struct Pauses(u32);

impl Pauses {
    #[inline]
    fn step(&mut self, py: Python<'_>) -> PyResult<()> {
        self.0 = self.0.wrapping_add(1);
        if !self.0.is_multiple_of(RECORDS_BETWEEN_PAUSES) {
            return Ok(());
        }
        py.detach(|| ());
        py.check_signals()
    }
}

#[cold]
fn damaged() -> PyErr {
    shuffle::damaged().into()
}

fn shown(value: &Object<'_>) -> PyResult<String> {
    Ok(value.repr()?.to_string().chars().take(80).collect())
}

/// A new file for runs: at `path`, or else one with no name, which goes when this object does.
#[pyclass(frozen, name = "SpillFile", module = "mrformats._native")]
struct PySpillFile(SpillFile);

#[pymethods]
impl PySpillFile {
    #[new]
    #[pyo3(signature = (path = None))]
    fn new(path: Option<PathBuf>) -> PyResult<Self> {
        Ok(Self(path.map_or_else(SpillFile::unnamed, SpillFile::named)?))
    }

    /// Stores a run that `cut_run` gave, and says where it starts and ends.
    fn append(&self, py: Python<'_>, run: &[u8]) -> PyResult<(u64, u64)> {
        let range = released(py, || self.0.append(|out| Ok(out.write_all(run)?)))?;
        Ok((range.start, range.end))
    }
}

#[derive(FromPyObject)]
enum PyPlace {
    Open(Py<PySpillFile>),
    Memory(PyBackedBytes),
    Named(PathBuf),
}

/// Where a run is kept, and where there it starts and ends.
#[derive(FromPyObject)]
struct PyRun(PyPlace, u64, u64);

impl PyRun {
    fn into_run(self) -> Run {
        let place = match self.0 {
            PyPlace::Open(file) => file.get().0.place(),
            PyPlace::Memory(bytes) => Place::Memory(Bytes::from_owner(bytes)),
            PyPlace::Named(path) => Place::Named(path.into()),
        };
        Run { place, range: self.1..self.2 }
    }
}

/// The keys from `low` up to `high`, as a run that an engine can move. `None` if there are none.
#[pyfunction]
fn cut_run(
    py: Python<'_>,
    run: PyRun,
    low: &[u8],
    high: Option<&[u8]>,
) -> PyResult<Option<Vec<u8>>> {
    let run = run.into_run();
    released(py, || run.cut(low, high))
}

/// Raises unless Python could have sorted the keys that these are the starts of.
#[pyfunction]
fn check_one_order(sorted: Vec<PyBackedBytes>) -> PyResult<()> {
    sorted.array_windows().try_for_each(|[left, right]| keys::check_order(left, right))
}
