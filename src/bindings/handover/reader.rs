//! The base of the readers that are written in Python.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use super::slot::Slot;
use crate::bindings::turns::Turns;

/// An iterator that threads take turns at.
///
/// It gives the items of `_records`. When those end or fail it drops them, and on being asked for
/// more it calls the subclass's `_advance()`, which sets others or returns false.
#[pyclass(frozen, subclass, module = "mrformats._native")]
pub struct Handover {
    records: Slot<PyIterator>,
    failure: Slot,
    held: Slot,
    turns: Turns<()>,
}

impl Handover {
    /// A generator that has raised looks finished, so it must never be asked again.
    fn note_failure(&self, py: Python<'_>, error: &PyErr) {
        self.failure.set(Some(error.value(py).clone().into_any()));
        self.records.set(None);
    }

    fn next_item<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, records) = (slf.py(), &slf.get().records);
        loop {
            if let Some(item) = records.get(py).and_then(|mut records| records.next()) {
                return item.map(Some);
            }
            records.set(None);
            if !slf.call_method0(intern!(py, "_advance"))?.is_truthy()? {
                return Ok(None);
            }
        }
    }
}

#[pymethods]
impl Handover {
    #[new]
    #[pyo3(signature = (*_arguments, **_options))]
    fn new(_arguments: &Bound<'_, PyTuple>, _options: Option<&Bound<'_, PyDict>>) -> Self {
        let (records, failure, held) = Default::default();
        Self { records, failure, held, turns: Turns::new(()) }
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(slf: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let _turn = slf.get().turns.take_unless_held(slf.py())?;
        Self::next_item(slf).inspect_err(|error| slf.get().note_failure(slf.py(), error))
    }

    /// Calls `work()` while no other thread uses the reader.
    fn _in_turn<'py>(&self, work: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let _turn = self.turns.take_unless_held(work.py())?;
        work.call0()
    }

    /// Likewise for `assemble()`, which reads several items. `_held` is cleared as it returns.
    fn _hand_over<'py>(&self, assemble: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let _turn = self.turns.take_unless_held(assemble.py())?;
        let made = assemble.call0().inspect_err(|error| self.note_failure(assemble.py(), error))?;
        self.held.set(None);
        Ok(made)
    }

    #[getter(_records)]
    fn records<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyIterator>> {
        self.records.get(py)
    }

    #[setter(_records)]
    fn set_records(&self, records: Option<Bound<'_, PyIterator>>) {
        self.records.set(records);
    }

    /// What the last call raised, until the subclass clears it.
    #[getter(_failure)]
    fn failure<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        self.failure.get(py)
    }

    #[setter(_failure)]
    fn set_failure(&self, failure: Option<Bound<'_, PyAny>>) {
        self.failure.set(failure);
    }

    /// Where the reader stood before the items that are being assembled.
    #[getter(_held)]
    fn held<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        self.held.get(py)
    }

    #[setter(_held)]
    fn set_held(&self, held: Option<Bound<'_, PyAny>>) {
        self.held.set(held);
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.records.visit(&visit)?;
        self.failure.visit(&visit)
    }

    fn __clear__(&self) {
        self.records.set(None);
        self.failure.set(None);
    }
}
