//! One cell of a batch as a Python object.

use std::ops::Range;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyString, PyTuple};

use super::raw::{self, Made};
use super::wide::{Narrowest, Wide};
use crate::batch::{Batch, Column, Content};
use crate::record::value::Value;
use crate::record::writable::Writable;

/// Where the commonest objects come from. A string is a range of a buffer, in its narrowest form.
pub trait Maker {
    fn offset<'py>(&mut self, py: Python<'py>, value: i64) -> Made<'py>;
    fn ascii<'py>(&mut self, py: Python<'py>, text: &[u8], range: Range<usize>) -> Made<'py>;
    fn ucs2<'py>(&mut self, py: Python<'py>, text: &[u16], range: Range<usize>) -> Made<'py>;
}

/// Makes each object anew.
pub struct Fresh;

impl Maker for Fresh {
    #[inline(always)]
    fn offset<'py>(&mut self, py: Python<'py>, value: i64) -> Made<'py> {
        raw::integer(py, value)
    }

    #[inline(always)]
    fn ascii<'py>(&mut self, py: Python<'py>, text: &[u8], range: Range<usize>) -> Made<'py> {
        raw::string::<_, 0x7f>(py, &text[range])
    }

    #[inline(always)]
    fn ucs2<'py>(&mut self, py: Python<'py>, text: &[u16], range: Range<usize>) -> Made<'py> {
        raw::string::<_, 0xffff>(py, &text[range])
    }
}

/// Runs no Python code, and makes nothing that holds other objects, unless `column` is nested.
#[inline(always)]
pub fn cell<'py>(
    py: Python<'py>,
    maker: &mut impl Maker,
    batch: &Batch,
    column: &Column,
    wide: Option<&Wide>,
    record: usize,
) -> Made<'py> {
    let strings = match column {
        Column::Offsets => return maker.offset(py, batch.offset(record) as i64),
        Column::Strings(strings) => strings,
        _ => return rarer_cell(py, column, record),
    };
    let narrowest = match (strings.content(), wide) {
        (Content::Ascii, _) => Narrowest::Ascii,
        (_, Some(wide)) => wide.get(record),
        (Content::Binary, _) => return raw::bytes(py, strings.get(record)),
        _ => return raw::decoded(py, strings.get(record)),
    };
    match narrowest {
        Narrowest::Ascii => maker.ascii(py, strings.data(), strings.range(record)),
        Narrowest::Ucs2(text, range) => maker.ucs2(py, text, range),
        Narrowest::Latin1(units) => raw::string::<_, 0xff>(py, units),
        Narrowest::Ucs4(units) => raw::string::<_, 0x10ffff>(py, units),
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
    let key = checked(py, cell(py, &mut Fresh, batch, &batch.key, wide[0], record))?;
    let value = checked(py, cell(py, &mut Fresh, batch, &batch.value, wide[1], record))?;
    match path {
        Some(path) => (path, key, value).into_bound_py_any(py),
        None => (key, value).into_bound_py_any(py),
    }
}
