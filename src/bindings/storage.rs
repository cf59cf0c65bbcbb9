//! The operations on remote stores that committers need.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::{Duration, UNIX_EPOCH};

use pyo3::prelude::*;

use super::released::released;
use crate::storage::{FileInfo, FileKind, Storage};

#[pyclass(frozen, name = "Storage", module = "mrformats._native")]
pub struct PyStorage(Storage);

/// A path, whether it is a folder, and a mark that changes when the file is written again.
type Entry = (OsString, bool, String);

fn entry(file: FileInfo) -> Entry {
    let mark = format!("{} {} {}", file.size, file.modified, file.version.unwrap_or_default());
    (file.path, file.kind == FileKind::Folder, mark)
}

#[pymethods]
impl PyStorage {
    #[new]
    fn new(options: BTreeMap<String, String>) -> PyResult<Self> {
        Ok(Self(Storage::new(options)?))
    }

    fn stat(&self, py: Python<'_>, path: OsString) -> PyResult<Option<Entry>> {
        Ok(released(py, || self.0.store(&path)?.stat(&path))?.map(entry))
    }

    fn children(&self, py: Python<'_>, folder: OsString) -> PyResult<Vec<Entry>> {
        let files = released(py, || self.0.store(&folder)?.list(&folder))?;
        Ok(files.into_iter().map(entry).collect())
    }

    fn files_below(&self, py: Python<'_>, folder: OsString) -> PyResult<Vec<Entry>> {
        let files = released(py, || self.0.store(&folder)?.list_below(&folder))?;
        Ok(files.into_iter().map(entry).collect())
    }

    fn read(&self, py: Python<'_>, path: OsString) -> PyResult<Option<Vec<u8>>> {
        released(py, || self.0.store(&path)?.read_small(&path))
    }

    #[pyo3(signature = (path, data, *, replace = true))]
    fn write(&self, py: Python<'_>, path: OsString, data: &[u8], replace: bool) -> PyResult<()> {
        released(py, || self.0.store(&path)?.write_small(&path, data, replace))
    }

    fn remove(&self, py: Python<'_>, paths: Vec<OsString>) -> PyResult<()> {
        let Some(first) = paths.first() else { return Ok(()) };
        released(py, || self.0.store(first)?.remove(&paths))
    }

    /// `deadline` is in seconds since 1970.
    fn remove_before(&self, py: Python<'_>, paths: Vec<OsString>, deadline: u64) -> PyResult<bool> {
        let Some(first) = paths.first() else { return Ok(true) };
        let deadline = UNIX_EPOCH + Duration::from_secs(deadline);
        released(py, || self.0.store(first)?.remove_before(&paths, deadline))
    }

    /// Makes an empty file as a writer would: in a job's folder, as an open upload.
    fn create_empty(&self, py: Python<'_>, path: OsString) -> PyResult<()> {
        released(py, || self.0.store(&path)?.create(&path)?.finish())
    }

    fn make_folder(&self, py: Python<'_>, path: OsString) -> PyResult<()> {
        released(py, || self.0.store(&path)?.make_folder(&path))
    }

    fn rename(&self, py: Python<'_>, source: OsString, target: OsString) -> PyResult<()> {
        released(py, || self.0.store(&source)?.rename(&source, &target))
    }

    fn copy_permissions(&self, py: Python<'_>, source: OsString, target: OsString) -> PyResult<()> {
        released(py, || self.0.store(&source)?.copy_permissions(&source, &target))
    }

    #[pyo3(signature = (receipts, *, publish))]
    fn settle(&self, py: Python<'_>, receipts: Vec<OsString>, publish: bool) -> PyResult<()> {
        let Some(first) = receipts.first() else { return Ok(()) };
        released(py, || self.0.store(first)?.settle_uploads(&receipts, publish))
    }
}
