//! Splits as frozen Python values, and the arithmetic that needs no files.

use std::cmp::Ordering;
use std::ffi::OsString;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};

use super::paths::path_object;
use crate::bindings::options::{integer, size};
use crate::error::{Error, ErrorKind, Result};
use crate::input::{Input, MOST_SPLITS};
use crate::split::{self, Segment};
use crate::storage::{FileKind, Storage};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("SPLIT_SLOP", split::SPLIT_SLOP)?;
    module.add_function(wrap_pyfunction!(compute_split_size, module)?)?;
    module.add_function(wrap_pyfunction!(plan_splits, module)?)?;
    module.add_class::<FileSplit>()?;
    module.add_class::<CombineFileSplit>()
}

/// Hadoop's split size: `max(min_size, min(max_size, block_size))`. `max_size` may be `None`.
#[pyfunction]
fn compute_split_size(
    block_size: &Bound<'_, PyAny>,
    min_size: &Bound<'_, PyAny>,
    max_size: &Bound<'_, PyAny>,
) -> PyResult<u64> {
    let max_size = if max_size.is_none() { u64::MAX } else { size("max_size", max_size, 0)? };
    Ok(split::compute_split_size(
        size("block_size", block_size, 1)?,
        size("min_size", min_size, 0)?,
        max_size,
    ))
}

/// The `(start, length)` of each split of a file. The last may be up to `SPLIT_SLOP` times as long.
#[pyfunction]
fn plan_splits(
    length: &Bound<'_, PyAny>,
    split_size: &Bound<'_, PyAny>,
) -> PyResult<Vec<(u64, u64)>> {
    let (length, split_size) = (size("length", length, 0)?, size("split_size", split_size, 1)?);
    if length / split_size > MOST_SPLITS as u64 {
        return Err(PyValueError::new_err(format!("that is over {MOST_SPLITS} splits")));
    }
    let mut end = 0;
    let place = |length| {
        end += length;
        (end - length, length)
    };
    Ok(split::split_lengths(length, split_size).map(place).collect())
}

/// The records of a file that belong to `length` bytes from `start`.
///
/// A planned split also remembers the file's size and version, which play no part in equality.
#[pyclass(frozen, eq, ord, hash, from_py_object, module = "mrformats")]
#[derive(Clone)]
pub struct FileSplit(Origin);

#[derive(Clone)]
enum Origin {
    Planned(Segment),
    HandMade(OsString, u64, u64),
}

impl FileSplit {
    pub fn planned(segment: Segment) -> Self {
        Self(Origin::Planned(segment))
    }

    fn key(&self) -> (&OsString, u64, u64) {
        match &self.0 {
            Origin::Planned(segment) => (&segment.file.path, segment.start, segment.length()),
            Origin::HandMade(path, start, length) => (path, *start, *length),
        }
    }

    pub fn segment(&self, input: &Input) -> Result<Segment> {
        let (path, start, length) = match &self.0 {
            Origin::Planned(segment) => return Ok(segment.clone()),
            Origin::HandMade(path, start, length) => (path, *start, *length),
        };
        if let Some(member) = input.listed(path).filter(|listed| listed.member.is_some()) {
            return Ok(input.segment_of((**member).clone(), start, length));
        }
        let refuse = |kind, cause| Err(Error::new(kind, cause).in_file(path));
        match input.spec.storage.store(path)?.stat(path)? {
            None => refuse(ErrorKind::NotFound, "no such file"),
            Some(file) if file.kind == FileKind::Folder => {
                refuse(ErrorKind::IsADirectory, "a split cannot be a folder")
            }
            Some(mut file) => {
                if let Some(listed) = input.listed(path) {
                    file.partitions = listed.partitions.clone();
                }
                Ok(input.segment_of(file, start, length))
            }
        }
    }
}

impl PartialEq for FileSplit {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl PartialOrd for FileSplit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.key().partial_cmp(&other.key())
    }
}

impl Hash for FileSplit {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

#[pymethods]
impl FileSplit {
    #[classattr]
    #[pyo3(name = "__match_args__")]
    const MATCH_ARGS: (&str, &str, &str) = ("path", "start", "length");

    #[new]
    fn new(path: PathBuf, start: &Bound<'_, PyAny>, length: &Bound<'_, PyAny>) -> PyResult<Self> {
        let path = Storage::default().resolve(path.as_os_str())?;
        Ok(Self(Origin::HandMade(path, integer("start", start, 0)?, integer("length", length, 0)?)))
    }

    /// An absolute path or a URL.
    #[getter]
    fn path(&self) -> &OsString {
        self.key().0
    }

    #[getter]
    fn start(&self) -> u64 {
        self.key().1
    }

    #[getter]
    fn length(&self) -> u64 {
        self.key().2
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let (path, start, length) = self.key();
        Ok(format!(
            "FileSplit(path={}, start={start}, length={length})",
            path_object(py, path).repr()?
        ))
    }

    fn __reduce__<'py>(
        slf: &Bound<'py, Self>,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>)> {
        let (py, class) = (slf.py(), slf.get_type().into_any());
        match &slf.get().0 {
            Origin::HandMade(..) => Ok((class, slf.get().key().into_pyobject(py)?)),
            Origin::Planned(segment) if segment.file.kind == FileKind::Pipe => {
                Err(PyValueError::new_err("a pipe is read once, so its split cannot be pickled"))
            }
            Origin::Planned(segment) => {
                let json = serde_json::to_string(segment).map_err(Error::invalid)?;
                Ok((class.getattr("_planned")?, (json,).into_pyobject(py)?))
            }
        }
    }

    #[classmethod]
    fn _planned(_class: &Bound<'_, PyType>, json: &str) -> PyResult<Self> {
        Ok(Self::planned(serde_json::from_str(json).map_err(Error::invalid)?))
    }
}

/// Chunks of one or more files that one task reads, in order.
#[pyclass(frozen, eq, ord, hash, module = "mrformats")]
#[derive(PartialEq, PartialOrd, Hash)]
pub struct CombineFileSplit(pub Vec<FileSplit>);

#[pymethods]
impl CombineFileSplit {
    #[new]
    fn new(chunks: &Bound<'_, PyAny>) -> PyResult<Self> {
        chunks.try_iter()?.map(|chunk| Ok(chunk?.extract()?)).collect::<PyResult<_>>().map(Self)
    }

    /// The `FileSplit`s.
    #[getter]
    fn chunks<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.iter().cloned())
    }

    /// The total of the chunks' lengths.
    #[getter]
    fn length(&self) -> u128 {
        self.0.iter().map(|chunk| u128::from(chunk.length())).sum()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("CombineFileSplit(chunks={})", self.chunks(py)?.repr()?))
    }

    fn __reduce__<'py>(
        slf: &Bound<'py, Self>,
    ) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyTuple>,))> {
        Ok((slf.get_type(), (slf.get().chunks(slf.py())?,)))
    }
}

/// The chunks of either kind of split.
pub fn chunks_of<'a>(split: &'a Bound<'_, PyAny>) -> PyResult<&'a [FileSplit]> {
    match (split.cast::<FileSplit>(), split.cast::<CombineFileSplit>()) {
        (Ok(one), _) => Ok(std::slice::from_ref(one.get())),
        (_, Ok(several)) => Ok(&several.get().0),
        _ => {
            let found = split.get_type().name()?;
            Err(PyTypeError::new_err(format!(
                "expected a FileSplit or a CombineFileSplit, not {found}"
            )))
        }
    }
}
