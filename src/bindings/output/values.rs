//! Python objects as the values that the core writes.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyDict, PyFloat, PyInt, PyMemoryView, PyString};

use super::lossy::TextCheck;
use crate::bindings::cpython::utf8;
use crate::output::{MapBuilder, Refusal, Value};

/// Deeper than any real map, and far from the end of the stack.
const DEEPEST_MAP: usize = 100;

impl From<Refusal> for PyErr {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Type(cause) => PyTypeError::new_err(String::from(cause)),
            Refusal::Value(cause) => PyValueError::new_err(String::from(cause)),
        }
    }
}

/// `scratch` holds the bytes of a value that cannot be borrowed from its object. With `as_text`,
/// an object of any other type is its `str()`.
#[inline(always)]
pub fn value<'a>(
    object: &'a Bound<'_, PyAny>,
    as_text: Option<&mut TextCheck>,
    scratch: &'a mut Vec<u8>,
) -> PyResult<Value<'a>> {
    if object.is_exact_instance_of::<PyString>() {
        Ok(Value::Text(utf8(object.cast()?, scratch)?))
    } else if object.is_exact_instance_of::<PyInt>()
        && let Ok(number) = object.extract()
    {
        Ok(Value::Int(number))
    } else if object.is_none() {
        Ok(Value::Null)
    } else if object.is_instance_of::<PyBytes>() {
        Ok(Value::Bytes(object.cast::<PyBytes>()?.as_bytes()))
    } else if object.is_exact_instance_of::<PyFloat>() {
        Ok(Value::Float(object.extract()?))
    } else if let Some(as_text) = as_text
        && !is_buffer(object)
    {
        let text = object.str()?;
        as_text.check(object, text.to_str()?)?;
        Ok(Value::Text(hold(text.to_str()?.as_bytes(), scratch)))
    } else {
        writable(object, scratch, 0)
    }
}

fn is_buffer(object: &Bound<'_, PyAny>) -> bool {
    object.is_instance_of::<PyBytes>()
        || object.is_instance_of::<PyByteArray>()
        || object.is_instance_of::<PyMemoryView>()
}

fn hold<'a>(bytes: &[u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    scratch.clear();
    scratch.extend_from_slice(bytes);
    scratch
}

/// Any object that a Writable can hold, subclasses and NumPy's scalars included.
fn writable<'a>(
    object: &Bound<'_, PyAny>,
    scratch: &'a mut Vec<u8>,
    depth: usize,
) -> PyResult<Value<'a>> {
    if depth > DEEPEST_MAP {
        return Err(
            Refusal::of_value(format_args!("maps nest more than {DEEPEST_MAP} deep")).into()
        );
    }
    if object.is_none() {
        Ok(Value::Null)
    } else if let Ok(text) = object.cast::<PyString>() {
        Ok(Value::Text(hold(text.to_str()?.as_bytes(), scratch)))
    } else if object.is_instance_of::<PyBool>() {
        Ok(Value::Bool(object.is_truthy()?))
    } else if object.is_instance_of::<PyInt>() {
        let too_large = |_| Refusal::of_value("no Writable holds an integer of more than 64 bits");
        Ok(Value::Int(object.extract().map_err(too_large)?))
    } else if object.is_instance_of::<PyFloat>() {
        Ok(Value::Float(object.extract()?))
    } else if is_buffer(object) {
        let bytes = object.py().get_type::<PyBytes>().call1((object,))?;
        Ok(Value::Bytes(hold(bytes.cast::<PyBytes>()?.as_bytes(), scratch)))
    } else if let Ok(dict) = object.cast::<PyDict>() {
        let (mut map, mut key_scratch) = (MapBuilder::default(), Vec::new());
        // A copy, since converting an item can run code that changes the dict.
        for (key, item) in dict.copy()? {
            map.push(
                writable(&key, &mut key_scratch, depth + 1)?,
                writable(&item, scratch, depth + 1)?,
            )?;
        }
        Ok(map.finish(scratch))
    } else if is_numpy_number(object) {
        writable(&object.call_method0("item")?, scratch, depth + 1)
    } else {
        let name = object.get_type().name()?;
        Err(Refusal::of_type(format_args!("no Writable class holds a {name}")).into())
    }
}

fn is_numpy_number(object: &Bound<'_, PyAny>) -> bool {
    let check = || -> PyResult<bool> {
        let kind: char = object.getattr("dtype")?.getattr("kind")?.extract()?;
        Ok("biuf".contains(kind) && object.getattr("ndim")?.eq(0)?)
    };
    check().unwrap_or(false)
}
