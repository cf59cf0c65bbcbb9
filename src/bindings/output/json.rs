//! Python objects as JSON. The common types are written here, and Python converts the rest to them.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::bindings::cpython::{GilCell, utf8};
use crate::output::Refusal;
use crate::output::json::{self, Unfit};

/// Far from the end of a thread's stack.
const DEEPEST: usize = 512;

/// The Python functions that know the other types.
pub struct Converters {
    /// Gives the row that a record stands for.
    pub as_row: Py<PyAny>,
    /// Gives an object of a common type, or the `bytes` of a number.
    pub simplified: Py<PyAny>,
    pub keys: WrittenKeys,
}

/// Short keys as they were last written, by their objects' addresses. Rows mostly share those.
pub struct WrittenKeys(GilCell<[Option<WrittenKey>; 256]>);

struct WrittenKey {
    /// Held, so that no other key can have its address.
    key: Py<PyString>,
    /// With its quotes and colon.
    text: [u8; 32],
    length: usize,
}

impl Default for WrittenKeys {
    fn default() -> Self {
        Self(GilCell::new([const { None }; 256]))
    }
}

enum Fault {
    Unfit(Unfit),
    /// Not about the value, such as Ctrl-C.
    Raised(Box<PyErr>),
}

impl Fault {
    #[cold]
    fn of(py: Python<'_>, error: PyErr) -> Self {
        if error.get_type(py).is(py.get_type::<PyTypeError>()) {
            Self::Unfit(Refusal::of_type(error.value(py)).into())
        } else if error.get_type(py).is(py.get_type::<PyValueError>()) {
            Self::Unfit(Refusal::of_value(error.value(py)).into())
        } else {
            Self::Raised(error.into())
        }
    }

    #[cold]
    fn inside(self, place: impl FnOnce(Unfit) -> Unfit) -> Self {
        match self {
            Self::Unfit(unfit) => Self::Unfit(place(unfit)),
            raised => raised,
        }
    }
}

impl Converters {
    /// Adds a record's line to `out`. After an error, some of it may be there.
    #[inline]
    pub fn write_line(
        &self,
        record: &Bound<'_, PyAny>,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> PyResult<()> {
        let mut line =
            Line { simplified: self.simplified.bind(record.py()), keys: &self.keys, scratch, out };
        let outcome = match record.cast_exact::<PyDict>() {
            Ok(row) => line.object(row, 0),
            Err(_) => {
                call(self.as_row.bind(record.py()), record).and_then(|row| line.value(&row, 0))
            }
        };
        out.push(b'\n');
        outcome.map_err(|fault| match fault {
            Fault::Unfit(unfit) => Refusal::from(unfit).into(),
            Fault::Raised(error) => *error,
        })
    }
}

fn call<'py>(
    function: &Bound<'py, PyAny>,
    object: &Bound<'py, PyAny>,
) -> Result<Bound<'py, PyAny>, Fault> {
    function.call1((object,)).map_err(|error| Fault::of(object.py(), error))
}

struct Line<'a, 'py> {
    simplified: &'a Bound<'py, PyAny>,
    keys: &'a WrittenKeys,
    scratch: &'a mut Vec<u8>,
    out: &'a mut Vec<u8>,
}

impl<'py> Line<'_, 'py> {
    #[inline(always)]
    fn value(&mut self, object: &Bound<'py, PyAny>, depth: usize) -> Result<(), Fault> {
        if let Ok(text) = object.cast_exact::<PyString>() {
            return self.string(text);
        } else if object.is_exact_instance_of::<PyInt>()
            && let Ok(number) = object.extract::<i64>()
        {
            json::write_integer(number, self.out);
        } else if let Ok(number) = object.cast_exact::<PyFloat>() {
            json::write_float(number.value(), self.out).map_err(Fault::Unfit)?;
        } else if let Ok(flag) = object.cast_exact::<PyBool>() {
            json::write_bool(flag.is_true(), self.out);
        } else if object.is_none() {
            self.out.extend_from_slice(b"null");
        } else {
            return self.compound(object, depth + 1);
        }
        Ok(())
    }

    fn compound(&mut self, object: &Bound<'py, PyAny>, depth: usize) -> Result<(), Fault> {
        if depth > DEEPEST {
            let cause = format_args!("it holds itself, or nests more than {DEEPEST} deep");
            Err(Fault::Unfit(Refusal::of_value(cause).into()))
        } else if let Ok(dict) = object.cast_exact::<PyDict>() {
            self.object(dict, depth)
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            self.array(list.iter(), depth)
        } else if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            self.array(tuple.iter(), depth)
        } else {
            let simple = call(self.simplified, object)?;
            let Ok(number) = simple.cast::<PyBytes>() else { return self.value(&simple, depth) };
            self.out.extend_from_slice(number.as_bytes());
            Ok(())
        }
    }

    #[inline(always)]
    fn string(&mut self, text: &Bound<'py, PyString>) -> Result<(), Fault> {
        match utf8(text, self.scratch) {
            Ok(text) => json::write_string(text, self.out),
            Err(_) => self.string_with_surrogates(text).map_err(|it| Fault::Raised(it.into()))?,
        }
        Ok(())
    }

    #[inline(always)]
    fn key(&mut self, key: &Bound<'py, PyString>) -> Result<(), Fault> {
        let (slot, start) =
            ((key.as_ptr() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56, self.out.len());
        if let Some(written) = &self.keys.0.get(key.py())[slot as usize]
            && written.key.is(key)
        {
            self.out.extend_from_slice(&written.text);
            self.out.truncate(start + written.length);
            return Ok(());
        }
        self.string(key)?;
        self.out.push(b':');
        let (mut text, length) = ([0; 32], self.out.len() - start);
        if let Some(room) = text.get_mut(..length) {
            room.copy_from_slice(&self.out[start..]);
            self.keys.0.get(key.py())[slot as usize] =
                Some(WrittenKey { key: key.clone().unbind(), text, length });
        }
        Ok(())
    }

    #[cold]
    fn string_with_surrogates(&mut self, text: &Bound<'py, PyString>) -> PyResult<()> {
        let bytes = text.call_method1("encode", ("utf-8", "surrogatepass"))?;
        json::write_string_with_surrogates(bytes.cast::<PyBytes>()?.as_bytes(), self.out);
        Ok(())
    }

    fn array(
        &mut self,
        items: impl Iterator<Item = Bound<'py, PyAny>>,
        depth: usize,
    ) -> Result<(), Fault> {
        self.out.push(b'[');
        for (index, item) in items.enumerate() {
            self.value(&item, depth).map_err(|fault| fault.inside(|it| it.in_item(index)))?;
            self.out.push(b',');
        }
        json::close(b']', self.out);
        Ok(())
    }

    fn object(&mut self, dict: &Bound<'py, PyDict>, depth: usize) -> Result<(), Fault> {
        self.out.push(b'{');
        self.members(dict, 0, depth)?;
        json::close(b'}', self.out);
        Ok(())
    }

    /// Writes all but the first `done`.
    fn members(
        &mut self,
        dict: &Bound<'py, PyDict>,
        done: usize,
        depth: usize,
    ) -> Result<(), Fault> {
        for (index, (key, item)) in dict.iter().enumerate() {
            let Ok(key) = key.cast_exact::<PyString>() else {
                let with_text_keys = call(self.simplified, dict)?.cast_into::<PyDict>();
                let dict = with_text_keys.map_err(|it| Fault::Raised(PyErr::from(it).into()))?;
                return self.members(&dict, index, depth);
            };
            if index >= done {
                self.key(key)?;
                self.value(&item, depth)
                    .map_err(|fault| fault.inside(|it| it.in_field(key.to_string_lossy())))?;
                self.out.push(b',');
            }
        }
        Ok(())
    }
}
