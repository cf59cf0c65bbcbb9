//! The record index, as Python sees it.

use std::path::PathBuf;

use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use super::files::Files;
use super::objects;
use super::paths::local_path;
use super::paths::path_object;
use super::skipped::warn_of_skipped;
use crate::bindings::released::released;
use crate::input::{Index, Picks};

/// How much is read before the GIL is taken to make objects of it.
const PICKS_AT_ONCE: usize = 1 << 20;

#[pyclass(frozen, module = "mrformats._native")]
pub struct RecordIndex {
    files: Py<Files>,
    index: Index,
    /// Where it is saved, if anywhere.
    #[pyo3(get)]
    path: Option<PathBuf>,
}

impl RecordIndex {
    fn number(&self, index: &Bound<'_, PyAny>) -> PyResult<u64> {
        let records = i128::from(self.index.records());
        match index.extract::<i128>()? {
            index if (-records..records).contains(&index) => Ok(index.rem_euclid(records) as u64),
            index => {
                Err(PyIndexError::new_err(format!("there is no record {index} among {records}")))
            }
        }
    }
}

#[pymethods]
impl RecordIndex {
    #[new]
    fn new(py: Python<'_>, files: Py<Files>, path: Option<PathBuf>) -> PyResult<Self> {
        let (input, path) = (files.get().format.input.clone(), path.map(local_path).transpose()?);
        let (index, skipped) = released(py, || Index::new(input, path.as_deref()))?;
        warn_of_skipped(py, &skipped)?;
        Ok(Self { files, index, path })
    }

    #[staticmethod]
    fn from_bytes(files: Py<Files>, bytes: &[u8]) -> PyResult<Self> {
        let index = Index::from_bytes(files.get().format.input.clone(), bytes.into())?;
        Ok(Self { files, index, path: None })
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.index.to_bytes()?))
    }

    fn __len__(&self) -> usize {
        self.index.records() as usize
    }

    fn range(&self, py: Python<'_>, start: u64, stop: u64) -> PyResult<Files> {
        let (files, input) = (self.files.get(), released(py, || self.index.range(start..stop))?);
        Ok(files.over(files.format.over(input)))
    }

    fn get<'py>(&self, index: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, number) = (index.py(), self.number(index)?);
        let Some(Picks { batch, file, .. }) = released(py, || Ok(self.index.get(number)))? else {
            return self.take(PyList::new(py, [number])?.as_any())?.get_item(0);
        };
        let path = self.files.get().format.with_path.then(|| path_object(py, &file.path));
        objects::record(py, &batch, &[], path.as_ref(), 0)
    }

    fn take<'py>(&self, indices: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        let py = indices.py();
        let numbers = indices.try_iter()?.map(|index| self.number(&index?));
        let numbers = numbers.collect::<PyResult<Vec<_>>>()?;
        // Each request's number and its place in the answer, in file order.
        let mut requests: Vec<(u64, usize)> = numbers.into_iter().zip(0..).collect();
        let mut take = released(py, || {
            requests.sort_unstable();
            self.index.take(requests.chunk_by(|a, b| a.0 == b.0).map(|same| same[0].0).collect())
        })?;
        let mut answer = vec![None; requests.len()];
        let mut requests = requests.chunk_by(|a, b| a.0 == b.0).peekable();
        let with_path = self.files.get().format.with_path;
        while requests.peek().is_some() {
            for Picks { batch, file, records } in released(py, || take.next_picks(PICKS_AT_ONCE))? {
                let path = with_path.then(|| path_object(py, &file.path));
                for (record, same) in records.into_iter().zip(&mut requests) {
                    for &(_, place) in same {
                        answer[place] =
                            Some(objects::record(py, &batch, &[], path.as_ref(), record)?);
                    }
                }
            }
            py.check_signals()?;
        }
        PyList::new(py, answer)
    }
}
