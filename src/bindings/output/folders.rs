//! What the local committer needs and Python's `os` lacks on some platform.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::path::PathBuf;

use pyo3::prelude::*;

use crate::bindings::released::released;
use crate::error::InFile;
use crate::storage::{Storage, platform};

/// An output's absolute path or URL. Fails if no store can be had for it.
#[pyfunction]
pub fn resolve_output(path: OsString, options: BTreeMap<String, String>) -> PyResult<OsString> {
    let storage = Storage::new(options)?;
    let path = storage.resolve(&path)?;
    storage.store(&path)?;
    Ok(path)
}

/// Swaps two folders in one step, or returns false if this file system cannot.
#[pyfunction]
pub fn exchange_folders(py: Python<'_>, one: PathBuf, other: PathBuf) -> PyResult<bool> {
    released(py, || platform::exchange(&one, &other).in_file(&other))
}

/// Makes a folder's list of names durable.
#[pyfunction]
pub fn sync_folder(py: Python<'_>, folder: PathBuf) -> PyResult<()> {
    released(py, || platform::sync_folder(&folder).in_file(&folder))
}

/// A lock on a file, held until this object or its process ends.
#[pyclass(frozen, module = "mrformats._native")]
pub struct FileLock {
    /// False on a file system that has no locks.
    #[pyo3(get)]
    held: bool,
    _file: File,
}

#[pymethods]
impl FileLock {
    /// Makes the file if need be, and returns `None` if someone else has the lock.
    #[staticmethod]
    fn if_free(path: PathBuf) -> PyResult<Option<Self>> {
        let file = File::options().create(true).append(true).open(&path).in_file(&path)?;
        Ok(match file.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            outcome => Some(Self { held: outcome.is_ok(), _file: file }),
        })
    }
}
