//! A mapper's outputs, and how far through its input it is.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::{PyRuntimeError, PyStopIteration};
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyTuple};
use pyo3::{PyTraverseError, PyVisit};

use super::slot::Slot;

/// How many input records lie between two saved states: the most that a resume reads again.
const STATE_INTERVAL: u64 = 4096;

/// The outputs of `mapper(*record)` for each of `records`. One thread at a time may use it.
///
/// Its position is a `state` of the input, the number of whole `inputs` mapped since, and the
/// number of `outputs` that the next one has given. `save()` gives a newer state, or `None`.
#[pyclass(frozen, module = "mrformats._native")]
pub struct FlatMap {
    records: Py<PyIterator>,
    mapper: Py<PyAny>,
    save: Py<PyAny>,
    state: Slot,
    inputs: AtomicU64,
    outputs: AtomicU64,
    /// The outputs of the record being mapped.
    current: Slot<PyIterator>,
}

impl FlatMap {
    /// Starts on the next record, past any outputs that it gave before a resume.
    fn map_next<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyIterator>>> {
        let Some(record) = self.records.bind(py).clone().next().transpose()? else {
            return Ok(None);
        };
        let arguments = record.cast_into::<PyTuple>().or_else(|other| {
            PyTuple::new(py, other.into_inner().try_iter()?.collect::<PyResult<Vec<_>>>()?)
        })?;
        let outputs = self.mapper.bind(py).call1(arguments).map_err(|error| {
            if !error.is_instance_of::<PyStopIteration>(py) {
                return error;
            }
            // Passed on, it would look like the end of the input.
            let failure = PyRuntimeError::new_err("the mapper raised StopIteration");
            failure.set_cause(py, Some(error));
            failure
        })?;
        let outputs = outputs.try_iter()?;
        let mut given = outputs.clone().take(self.outputs.load(Relaxed) as usize);
        given.try_for_each(|output| output.map(drop))?;
        self.current.set(Some(outputs.clone()));
        Ok(Some(outputs))
    }

    fn finish_record(&self, py: Python<'_>) -> PyResult<()> {
        let inputs = self.inputs.fetch_add(1, Relaxed) + 1;
        self.outputs.store(0, Relaxed);
        self.current.set(None);
        if inputs.is_multiple_of(STATE_INTERVAL) {
            let state = self.save.bind(py).call0()?;
            if !state.is_none() {
                self.inputs.store(0, Relaxed);
                self.state.set(Some(state));
            }
        }
        Ok(())
    }
}

#[pymethods]
impl FlatMap {
    /// `records` must stand just after the `inputs`.
    #[new]
    #[pyo3(signature = (records, mapper, save, state = None, inputs = 0, outputs = 0))]
    fn new(
        records: &Bound<'_, PyAny>,
        mapper: Py<PyAny>,
        save: Py<PyAny>,
        state: Option<Bound<'_, PyAny>>,
        inputs: u64,
        outputs: u64,
    ) -> PyResult<Self> {
        let mapped = Self {
            records: records.try_iter()?.unbind(),
            mapper,
            save,
            state: Slot::default(),
            inputs: inputs.into(),
            outputs: outputs.into(),
            current: Slot::default(),
        };
        mapped.state.set(state);
        Ok(mapped)
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        loop {
            let outputs = self.current.get(py).map_or_else(|| self.map_next(py), |it| Ok(Some(it)));
            let Some(mut outputs) = outputs? else { return Ok(None) };
            if let Some(output) = outputs.next().transpose()? {
                self.outputs.fetch_add(1, Relaxed);
                return Ok(Some(output));
            }
            self.finish_record(py)?;
        }
    }

    /// `(state, inputs, outputs)`.
    fn position<'py>(&self, py: Python<'py>) -> (Option<Bound<'py, PyAny>>, u64, u64) {
        (self.state.get(py), self.inputs.load(Relaxed), self.outputs.load(Relaxed))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.records)?;
        visit.call(&self.mapper)?;
        visit.call(&self.save)?;
        self.current.visit(&visit)
    }
}
