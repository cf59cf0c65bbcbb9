//! What committers need, and Python's `os` lacks on some platform or store.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{File, TryLockError};
use std::path::PathBuf;

use pyo3::prelude::*;

use crate::bindings::released::released;
use crate::error::{ErrorKind, InFile};
use crate::storage::{Access, Storage, platform};

/// An output's absolute path or URL. Fails if no store can be had for it.
#[pyfunction]
pub fn resolve_output(path: OsString, options: BTreeMap<String, String>) -> PyResult<OsString> {
    let storage = Storage::new(options)?;
    let path = storage.resolve(&path)?;
    storage.store(&path)?;
    Ok(path)
}

/// A small file on any store. `None` if it is not there, or changed while it was read.
#[pyfunction]
pub fn read_whole(
    py: Python<'_>,
    path: OsString,
    options: BTreeMap<String, String>,
) -> PyResult<Option<Vec<u8>>> {
    released(py, || {
        let store = Storage::new(options)?.store(&path)?;
        let Some(file) = store.stat(&path)? else { return Ok(None) };
        let access = Access { growing: false, ahead: 0..file.size };
        match store.open(&file, &access).and_then(|open| open.read_range(0..file.size)) {
            Err(error) if matches!(error.kind(), ErrorKind::Changed) => Ok(None),
            bytes => bytes.map(Some),
        }
    })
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
