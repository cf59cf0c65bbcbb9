//! A file's decompressed bytes, for a format that the user wrote.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::bindings::released::released;
use crate::error::Result;
use crate::input::DecodedBytes;

/// The most that one call reads, whatever it is asked for.
const LONGEST_READ: usize = 4 << 20;

#[pyclass(frozen, module = "mrformats._native")]
pub struct DecodedFile(Mutex<Option<DecodedBytes>>);

impl DecodedFile {
    pub fn new(bytes: DecodedBytes) -> Self {
        Self(Mutex::new(Some(bytes)))
    }

    fn lock(&self) -> MutexGuard<'_, Option<DecodedBytes>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut DecodedBytes) -> Result<T> + Send,
    ) -> PyResult<T> {
        let outcome = released(py, || self.lock().as_mut().map(work).transpose())?;
        outcome.ok_or_else(|| PyValueError::new_err("the file is closed"))
    }
}

#[pymethods]
impl DecodedFile {
    /// Up to `size` bytes from `position`; none at the end.
    fn read_at<'py>(
        &self,
        py: Python<'py>,
        position: u64,
        size: usize,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let mut buffer = vec![0; size.min(LONGEST_READ)];
        let count = self.with(py, |bytes| bytes.read_at(&mut buffer, position))?;
        Ok(PyBytes::new(py, &buffer[..count]))
    }

    fn size(&self, py: Python<'_>) -> PyResult<u64> {
        self.with(py, DecodedBytes::size)
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(self.lock().take()));
    }
}
