//! Paths, as Python gives them.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyString};

use crate::error::{Error, Result};
use crate::storage::{Storage, scheme};

pub fn typed_paths(paths: &Bound<'_, PyAny>) -> PyResult<Vec<OsString>> {
    static FSDECODE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let one = |path: &Bound<'_, PyAny>| match path.extract::<PathBuf>() {
        Ok(path) => Ok(path.into()),
        Err(_) => FSDECODE.import(path.py(), "os", "fsdecode")?.call1((path,))?.extract(),
    };
    let is_one = paths.is_instance_of::<PyString>()
        || paths.is_instance_of::<PyBytes>()
        || paths.hasattr(intern!(paths.py(), "__fspath__"))?
        || !paths.hasattr("__iter__")?;
    // A file object is iterable, but its lines are not paths.
    let typed: Vec<OsString> = match is_one || paths.hasattr("read")? {
        true => vec![one(paths)?],
        false => paths.try_iter()?.map(|path| one(&path?)).collect::<PyResult<_>>()?,
    };
    match typed.iter().any(|path| path.as_encoded_bytes().contains(&0)) {
        true => Err(PyValueError::new_err("a path holds a NUL character")),
        false => Ok(typed),
    }
}

/// Where an index is kept.
pub fn local_path(typed: PathBuf) -> Result<PathBuf> {
    match scheme(typed.as_os_str()) {
        None | Some("file") => Ok(Storage::default().resolve(typed.as_os_str())?.into()),
        Some(_) => Err(Error::invalid("an index is kept in a local file, not at a URL")),
    }
}

/// `s3` of `s3://bucket/key`; `None` for a local path.
#[pyfunction(name = "scheme")]
pub fn scheme_of(path: OsString) -> Option<String> {
    scheme(&path).map(Into::into)
}

pub fn path_object<'py>(py: Python<'py>, path: &std::ffi::OsStr) -> Bound<'py, PyString> {
    let Ok(path) = path.into_pyobject(py);
    path
}
