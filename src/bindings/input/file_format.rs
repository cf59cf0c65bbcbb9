//! The native base of the file formats' classes.

use std::sync::OnceLock;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::files::Files;

/// Holds a format's files apart from the attributes of a user's subclass, and never lets them change.
#[pyclass(frozen, subclass, module = "mrformats._native")]
#[derive(Default)]
pub struct FileFormat {
    /// Set by `__init__`, so that a subclass can take arguments of its own.
    listed: OnceLock<Py<Files>>,
    /// The same, once `is_splittable` has been asked of each.
    planned: OnceLock<Py<Files>>,
}

#[pymethods]
impl FileFormat {
    #[new]
    #[pyo3(signature = (*_arguments, **_options))]
    fn new(_arguments: &Bound<'_, PyTuple>, _options: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    #[getter(_listed_files)]
    fn listed(&self) -> PyResult<&Py<Files>> {
        self.listed
            .get()
            .ok_or_else(|| PyTypeError::new_err("the format's __init__ was not called"))
    }

    #[setter(_listed_files)]
    fn set_listed(&self, files: Py<Files>) -> PyResult<()> {
        self.listed.set(files).map_err(|_| PyTypeError::new_err("a format cannot be changed"))
    }

    #[getter(_planned_files)]
    fn planned(&self) -> Option<&Py<Files>> {
        self.planned.get()
    }

    #[setter(_planned_files)]
    fn set_planned(&self, files: Py<Files>) {
        self.planned.get_or_init(|| files);
    }
}
