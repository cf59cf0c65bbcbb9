//! The one mapping from the core's errors to Python's exceptions.

use std::sync::Arc;

use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::error::{Error, ErrorKind};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        Python::attach(|py| exception(py, &error).unwrap_or_else(|failure| failure))
    }
}

/// Carries an exception through the core, to be raised as it is on the way out.
impl From<PyErr> for Error {
    fn from(exception: PyErr) -> Self {
        let cause = exception.to_string();
        Self::new(ErrorKind::Foreign(Arc::new(exception)), cause)
    }
}

fn exception(py: Python<'_>, error: &Error) -> PyResult<PyErr> {
    let input_error = |class: &str| {
        let class = py.import("mrformats.errors")?.getattr(class)?;
        Ok(PyErr::from_value(class.call1((error.to_string(), error.path(), error.offset()))?))
    };
    // OSError picks its subclass by the number, and shows the file's name itself.
    let os_error = |number: i32| {
        let cause = error.cause().trim_end_matches(&format!(" (os error {number})")).to_owned();
        PyOSError::new_err((number, cause, error.path().map(ToOwned::to_owned)))
    };
    let named = |name: &str| Ok(os_error(py.import("errno")?.getattr(name)?.extract()?));
    match error.kind() {
        ErrorKind::NotFound => named("ENOENT"),
        ErrorKind::IsADirectory => named("EISDIR"),
        ErrorKind::AlreadyExists => named("EEXIST"),
        ErrorKind::PermissionDenied => named("EACCES"),
        ErrorKind::Io(Some(number)) => Ok(os_error(*number)),
        ErrorKind::Io(None) => Ok(PyOSError::new_err(error.to_string())),
        ErrorKind::Invalid => Ok(PyValueError::new_err(error.to_string())),
        ErrorKind::Decode => input_error("DecodeError"),
        ErrorKind::Corrupt => input_error("CorruptInputError"),
        ErrorKind::TooLarge => input_error("RecordTooLargeError"),
        ErrorKind::Changed => input_error("InputChangedError"),
        ErrorKind::Foreign(cause) if let Some(exception) = cause.downcast_ref::<PyErr>() => {
            Ok(exception.clone_ref(py))
        }
        ErrorKind::Foreign(_) | ErrorKind::Cancelled | ErrorKind::Internal => {
            Ok(PyRuntimeError::new_err(error.to_string()))
        }
    }
}
