//! Python's keys as the core's, which are equal exactly when Python's are.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyString, PyTuple};

use super::{Object, damaged, shown};
use crate::bindings::cpython::utf8;
use crate::shuffle::key::{self, Token};

const MOST_DEPTH: usize = 64;
/// Every integer up to this is a float.
const EXACT_INTEGERS: u64 = 1 << 53;

#[derive(Default)]
pub struct KeyEncoder {
    pub bytes: Vec<u8>,
    /// Whether `decode` gives the key back as it was. `1.0` and `True` would come back as `1`.
    pub is_plain: bool,
    scratch: Vec<u8>,
}

impl KeyEncoder {
    #[inline]
    pub fn encode(&mut self, key: &Object<'_>) -> PyResult<()> {
        self.bytes.clear();
        self.is_plain = true;
        self.put(key, 0)
    }

    fn put(&mut self, key: &Object<'_>, depth: usize) -> PyResult<()> {
        let out = &mut self.bytes;
        if let Ok(text) = key.cast::<PyString>() {
            self.is_plain &= key.is_exact_instance_of::<PyString>();
            if let Ok(text) = utf8(text, &mut self.scratch) {
                key::put_string(out, key::TEXT, text);
            } else {
                self.is_plain = false;
                let text = text.call_method1("encode", ("utf-8", "surrogatepass"))?;
                key::put_string(out, key::TEXT, text.extract()?);
            }
        } else if key.is_instance_of::<PyInt>()
            && let Ok(number) = key.extract::<i64>().map(i128::from).or_else(|_| key.extract())
            && number.unsigned_abs() <= u64::MAX.into()
        {
            self.is_plain &= key.is_exact_instance_of::<PyInt>()
                && number.unsigned_abs() <= EXACT_INTEGERS.into();
            put_integer(out, number);
        } else if let Ok(items) = key.cast::<PyTuple>() {
            if depth == MOST_DEPTH {
                let cause = format!("a key's tuples can be nested {MOST_DEPTH} deep at most");
                return Err(PyValueError::new_err(cause));
            }
            self.is_plain &= key.is_exact_instance_of::<PyTuple>();
            out.push(key::TUPLE);
            items.iter().try_for_each(|item| self.put(&item, depth + 1))?;
            self.bytes.push(key::END);
        } else if let Ok(bytes) = key.cast::<PyBytes>() {
            self.is_plain &= key.is_exact_instance_of::<PyBytes>();
            key::put_string(out, key::BYTES, bytes.as_bytes());
        } else if key.is_none() {
            out.push(key::NONE);
        } else {
            self.is_plain = false;
            put_number(out, key)?;
        }
        Ok(())
    }
}

/// As `rounded` in `verbs/numbers.py` would have it, for a number within 64 bits of zero.
#[inline]
fn put_integer(out: &mut Vec<u8>, number: i128) {
    if number.unsigned_abs() <= EXACT_INTEGERS.into() {
        return key::put_float(out, number as i64 as f64);
    }
    let nearest = number as f64;
    let distance = number - nearest as i128;
    if distance == 0 {
        return key::put_float(out, nearest);
    }
    // Floats here are at most 2048 apart, so this is a short term and the end of the terms.
    let [high, low] = (distance as i16 as u16 ^ 0x8000).to_be_bytes();
    key::put_inexact(out, nearest, distance.cmp(&0), &[0x80, high, low, 0]);
}

fn put_number(out: &mut Vec<u8>, key: &Object<'_>) -> PyResult<()> {
    let rounded: Option<(f64, i8, Vec<u8>)> = match key.cast::<PyFloat>() {
        Ok(number) => Some((number.value(), 0, Vec::new())),
        Err(_) => key
            .py()
            .import("mrformats.verbs.numbers")?
            .call_method1("rounded", (key,))?
            .extract()?,
    };
    match rounded {
        Some((nearest, ..)) if nearest.is_nan() => {
            return Err(PyValueError::new_err("NaN cannot be a key, since it equals nothing"));
        }
        Some((nearest, 0, _)) => key::put_float(out, nearest),
        Some((nearest, side, rest)) => key::put_inexact(out, nearest, side.cmp(&0), &rest),
        None => {
            return Err(PyTypeError::new_err(format!(
                "a key must be text, bytes, a number, None or a tuple of them, not the {} {}",
                key.get_type().name()?,
                shown(key)?
            )));
        }
    }
    Ok(())
}

/// A key that was plain.
pub fn decode<'py>(py: Python<'py>, mut key: &[u8]) -> PyResult<Object<'py>> {
    take(py, &mut key)?.ok_or_else(damaged)
}

/// `None` at the end of a tuple.
fn take<'py>(py: Python<'py>, key: &mut &[u8]) -> PyResult<Option<Object<'py>>> {
    Ok(Some(match key::take_token(key).ok_or_else(damaged)? {
        Token::End => return Ok(None),
        Token::None => py.None().into_bound(py),
        Token::Number(number) => PyInt::new(py, number as i64).into_any(),
        Token::Bytes(bytes) => PyBytes::new(py, &bytes).into_any(),
        Token::Text(text) => PyString::from_bytes(py, &text)?.into_any(),
        Token::Tuple => {
            let items = std::iter::from_fn(|| take(py, key).transpose());
            PyTuple::new(py, items.collect::<PyResult<Vec<_>>>()?)?.into_any()
        }
    }))
}

/// Raises unless Python could say which of two keys is the less.
#[inline]
pub fn check_order(left: &[u8], right: &[u8]) -> PyResult<()> {
    key::clash(left, right).map_or(Ok(()), |[left, right]| {
        let cause = format!("sort_by_key needs keys of one order, but they mix {left} and {right}");
        Err(PyTypeError::new_err(cause))
    })
}
