//! Counting the records that an iterator has given.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use pyo3::types::PyIterator;
use pyo3::{PyTraverseError, PyVisit};

use super::slot::Slot;

/// An iterator over `records` that knows how many it has given, and the last of them.
#[pyclass(frozen, module = "mrformats._native")]
pub struct Tally {
    records: Py<PyIterator>,
    count: AtomicU64,
    last: Slot,
}

#[pymethods]
impl Tally {
    #[new]
    fn new(records: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self { records: records.try_iter()?.unbind(), count: 0.into(), last: Slot::default() })
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let record = self.records.bind(py).clone().next().transpose()?;
        if record.is_some() {
            self.last.set(record.clone());
            self.count.fetch_add(1, Relaxed);
        }
        Ok(record)
    }

    #[getter]
    fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    #[getter]
    fn last<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        self.last.get(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.records)?;
        self.last.visit(&visit)
    }
}
