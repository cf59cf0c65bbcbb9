//! A batch's cells and records as Python objects, through safe PyO3 wherever `cpython` cannot help.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString, PyTuple};

use super::rows::{self, Templates};
use crate::batch::{Batch, Column, Content, typed_value};
use crate::bindings::cpython::{Fresh, KnownLayouts, Wide, plain_cell};
use crate::record::value::Value;

/// What is made of a column beforehand, or once, so that each of its objects is quick to make.
#[derive(Default)]
pub struct Prepared {
    /// Its text in the forms that CPython stores.
    pub wide: Option<Wide>,
    pub templates: Templates,
}

/// `prepared` is of this very column.
#[inline(always)]
pub fn cell<'py>(
    py: Python<'py>,
    batch: &Batch,
    (column, prepared): (&Column, Option<&Prepared>),
    record: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let wide = prepared.and_then(|prepared| prepared.wide.as_ref());
    if let (Column::Rows(rows), Some(prepared)) = (column, prepared) {
        return rows::object(py, rows, (wide, Some(&prepared.templates)), record);
    }
    let quick = |known| plain_cell((py, known), &mut Fresh, batch, (column, wide), record);
    match KnownLayouts::get().and_then(quick) {
        Some(made) => made.ok_or_else(|| PyErr::fetch(py)),
        None => safe_cell(py, batch, column, record),
    }
}

#[inline(never)]
pub fn safe_cell<'py>(
    py: Python<'py>,
    batch: &Batch,
    column: &Column,
    record: usize,
) -> PyResult<Bound<'py, PyAny>> {
    match column {
        Column::Offsets => batch.offset(record).into_bound_py_any(py),
        Column::Strings(strings) => match (strings.content(), strings.get(record)) {
            (Content::Binary, bytes) => Ok(PyBytes::new(py, bytes).into_any()),
            (Content::Surrogates, text) => {
                PyBytes::new(py, text).call_method1("decode", ("utf-8", "surrogatepass"))
            }
            (_, text) => PyString::from_bytes(py, text).map(Bound::into_any),
        },
        Column::Rows(rows) => rows::object(py, rows, (None, None), record),
        Column::Typed(array) => object(py, &typed_value(array, record)?, false),
        Column::Dynamic(maps) => object(py, &maps[record], false),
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

/// A whole record: the path if given, then each column. `prepared` may be empty.
pub fn record<'py>(
    py: Python<'py>,
    batch: &Batch,
    prepared: &[Prepared],
    path: Option<&Bound<'py, PyString>>,
    record: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let cell_at = |at: usize| cell(py, batch, (&batch.columns[at], prepared.get(at)), record);
    if path.is_none() && batch.columns.len() == 2 {
        // The usual record needs no list of its cells.
        return (cell_at(0)?, cell_at(1)?).into_bound_py_any(py);
    }
    let path = path.map(|path| Ok(path.clone().into_any()));
    let cells = path.into_iter().chain((0..batch.columns.len()).map(cell_at));
    PyTuple::new(py, cells.collect::<PyResult<Vec<_>>>()?).map(Bound::into_any)
}
