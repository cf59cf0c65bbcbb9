//! Rows as Python's dicts and lists.

use std::sync::OnceLock;

use pyo3::IntoPyObjectExt;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyInt, PyList, PyString};

use crate::batch::rows::{Rows, Shape, Tape, Token, nanoseconds_in};
use crate::bindings::cpython::{KnownLayouts, Wide, text_token};

/// For each shape of a tape, once it has been met.
#[derive(Default)]
pub struct Templates(OnceLock<Box<[OnceLock<Template>]>>);

/// To copy a dict that has the keys is quicker than to fill an empty one.
struct Template {
    keys: Vec<Py<PyAny>>,
    dict: Py<PyDict>,
}

/// With no `Wide` and no `Templates` it is slower, which suits a single row.
pub fn object<'py>(
    py: Python<'py>,
    rows: &Rows,
    (wide, templates): (Option<&Wide>, Option<&Templates>),
    row: usize,
) -> PyResult<Bound<'py, PyAny>> {
    let tape = &*rows.tape;
    let make = || (0..tape.shapes.count()).map(|_| OnceLock::new()).collect();
    let templates = templates.map(|templates| &**templates.0.get_or_init(make));
    let next = rows.roots[row] as usize;
    Maker { py, known: KnownLayouts::get(), tape, wide, templates, next }.value()
}

struct Maker<'a, 'py> {
    py: Python<'py>,
    known: Option<KnownLayouts>,
    tape: &'a Tape,
    wide: Option<&'a Wide>,
    templates: Option<&'a [OnceLock<Template>]>,
    /// The token to read next.
    next: usize,
}

impl<'py> Maker<'_, 'py> {
    #[inline(always)]
    fn value(&mut self) -> PyResult<Bound<'py, PyAny>> {
        let (py, at) = (self.py, self.next);
        self.next += 1;
        match (self.tape.tokens[at], self.known) {
            (Token::Text(_), Some(known)) => {
                text_token((py, known), (self.tape, self.wide), at).ok_or_else(|| PyErr::fetch(py))
            }
            (Token::Null, _) => Ok(py.None().into_bound(py)),
            (Token::Boolean(value), _) => value.into_bound_py_any(py),
            (Token::Integer(value), _) => value.into_bound_py_any(py),
            (Token::Float(value), _) => value.into_bound_py_any(py),
            (Token::List { length, .. }, _) => self.list(length),
            (Token::Object { shape, .. }, _) => self.dict(shape),
            (token, _) => self.rare(token),
        }
    }

    fn list(&mut self, length: u32) -> PyResult<Bound<'py, PyAny>> {
        let (py, mut failure) = (self.py, None);
        let items = (0..length).map(|_| {
            self.value().unwrap_or_else(|error| {
                failure.get_or_insert(error);
                py.None().into_bound(py)
            })
        });
        let list = PyList::new(py, items)?;
        failure.map_or(Ok(list.into_any()), Err)
    }

    fn dict(&mut self, shape: Shape) -> PyResult<Bound<'py, PyAny>> {
        let (own, slot) = (OnceLock::new(), self.templates.map(|all| &all[shape.index()]));
        let slot = slot.unwrap_or(&own);
        let template = match slot.get() {
            Some(template) => template,
            None => {
                // Made apart, since making it may let another thread run.
                let made = self.template(shape)?;
                slot.get_or_init(|| made)
            }
        };
        let dict = template.dict.bind(self.py).copy()?;
        for key in &template.keys {
            dict.set_item(key.bind_borrowed(self.py), self.value()?)?;
        }
        Ok(dict.into_any())
    }

    #[cold]
    fn template(&self, shape: Shape) -> PyResult<Template> {
        let keys = self.tape.shapes.keys(shape).into_iter().map(|key| Ok(self.text(key)?.unbind()));
        let (keys, dict) = (keys.collect::<PyResult<Vec<_>>>()?, PyDict::new(self.py));
        keys.iter().try_for_each(|key| dict.set_item(key, self.py.None()))?;
        Ok(Template { keys, dict: dict.unbind() })
    }

    fn text(&self, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
        match str::from_utf8(bytes) {
            Ok(text) => Ok(PyString::new(self.py, text).into_any()),
            Err(_) => {
                PyBytes::new(self.py, bytes).call_method1("decode", ("utf-8", "surrogatepass"))
            }
        }
    }

    fn rare(&self, token: Token) -> PyResult<Bound<'py, PyAny>> {
        static DECIMAL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        static TIMES: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
        let (py, text) = (self.py, &self.tape.text);
        let times = || {
            let module =
                TIMES.get_or_try_init(py, || py.import("mrformats._times").map(Bound::unbind));
            module.map(|module| module.bind(py))
        };
        match token {
            Token::Text(span) => self.text(&text[span.range()]),
            Token::Bytes(span) => Ok(PyBytes::new(py, &text[span.range()]).into_any()),
            Token::Digits(span) => py.get_type::<PyInt>().call1((self.text(&text[span.range()])?,)),
            Token::Decimal(span) => {
                DECIMAL.import(py, "decimal", "Decimal")?.call1((self.text(&text[span.range()])?,))
            }
            Token::Date(days) => times()?.call_method1(intern!(py, "date_of"), (days,)),
            Token::Time(time) => times()?.call_method1(intern!(py, "time_of"), (time,)),
            Token::Timestamp { count, unit, zone } => {
                let zone = zone.map(|zone| &*self.tape.zones[usize::from(zone)]);
                times()?
                    .call_method1(intern!(py, "datetime_of"), (count, nanoseconds_in(unit), zone))
            }
            _ => unreachable!("`value` makes the others"),
        }
    }
}
