//! One cell of a batch as a Python object.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyString, PyTuple};

use super::raw::{self, Made};
use super::wide::{Narrowest, Wide};
use crate::batch::{Batch, Column, Content};
use crate::record::value::Value;
use crate::record::writable::Writable;

/// Runs no Python code, and makes nothing that holds other objects, unless `column` is nested.
#[inline(always)]
pub fn cell<'py>(
    py: Python<'py>,
    batch: &Batch,
    column: &Column,
    wide: Option<&Wide>,
    record: usize,
) -> Made<'py> {
    match column {
        Column::Offsets => raw::integer(py, batch.offset(record) as i64),
        Column::Strings(strings) => {
            let bytes = strings.get(record);
            match (strings.content(), wide) {
                (Content::Ascii, _) => raw::string(py, bytes, Narrowest::Ascii),
                (_, Some(wide)) => raw::string(py, bytes, wide.get(record)),
                (Content::Binary, _) => raw::bytes(py, bytes),
                _ => raw::decoded(py, bytes),
            }
        }
        _ => rarer_cell(py, column, record),
    }
}

#[inline(never)]
fn rarer_cell<'py>(py: Python<'py>, column: &Column, record: usize) -> Made<'py> {
    match column {
        Column::Integers(values, Writable::Boolean) => {
            Some(PyBool::new(py, values[record] != 0).to_owned().into_any())
        }
        Column::Integers(values, _) => raw::integer(py, values[record]),
        Column::Floats(values, _) => Some(PyFloat::new(py, values[record]).into_any()),
        Column::Nested(maps) => {
            object(py, &maps[record], false).map_err(|error| error.restore(py)).ok()
        }
        _ => Some(py.None().into_bound(py)),
    }
}

/// A dict cannot be a key, so a map that is one becomes a tuple of its pairs.
fn object<'py>(py: Python<'py>, value: &Value, is_key: bool) -> PyResult<Bound<'py, PyAny>> {
    match value {
        Value::Null => Ok(py.None().into_bound(py)),
        Value::Boolean(value) => value.into_bound_py_any(py),
        Value::Integer(value) => value.into_bound_py_any(py),
        Value::Float(value) => value.into_bound_py_any(py),
        Value::Double(value) => value.into_bound_py_any(py),
        Value::Text(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::Md5(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::List(items) => {
            let items =
                items.iter().map(|item| object(py, item, is_key)).collect::<PyResult<Vec<_>>>()?;
            if is_key {
                PyTuple::new(py, items).map(Bound::into_any)
            } else {
                items.into_bound_py_any(py)
            }
        }
        Value::Map(entries) => {
            let pair =
                |(key, item): &(_, _)| Ok((object(py, key, true)?, object(py, item, is_key)?));
            let pairs = PyTuple::new(py, entries.iter().map(pair).collect::<PyResult<Vec<_>>>()?)?;
            Ok(if is_key { pairs.into_any() } else { PyDict::from_sequence(&pairs)?.into_any() })
        }
    }
}

pub fn checked<'py>(py: Python<'py>, made: Made<'py>) -> PyResult<Bound<'py, PyAny>> {
    made.ok_or_else(|| PyErr::fetch(py))
}

/// A whole record, by PyO3's checked calls.
pub fn record<'py>(
    py: Python<'py>,
    batch: &Batch,
    wide: [Option<&Wide>; 2],
    path: Option<&Bound<'py, PyString>>,
    record: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let key = checked(py, cell(py, batch, &batch.key, wide[0], record))?;
    let value = checked(py, cell(py, batch, &batch.value, wide[1], record))?;
    match path {
        Some(path) => (path, key, value).into_bound_py_any(py),
        None => (key, value).into_bound_py_any(py),
    }
}
