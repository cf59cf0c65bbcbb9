//! Any object as bytes, and back. The common types are packed here, and the rest are pickled.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::{Object, damaged, keys};
use crate::bindings::cpython::utf8;
use crate::shuffle::{put_length, take_length};

const NONE: u8 = 0;
const FALSE: u8 = 1;
const TRUE: u8 = 2;
const SMALL: u8 = 3;
const INTEGER: u8 = 4;
const FLOAT: u8 = 5;
const TEXT: u8 = 6;
const BYTES: u8 = 7;
const TUPLE: u8 = 8;
const LIST: u8 = 9;
const DICT: u8 = 10;
const PICKLED: u8 = 11;
/// The entry's key, which is then stored only once.
const KEY: u8 = 12;

/// A value nested deeper may hold itself, so all of it is pickled.
const MOST_DEPTH: usize = 32;
const CACHED_NAMES: usize = 256;
const LONGEST_CACHED_NAME: usize = 64;

pub struct Packer {
    pub bytes: Vec<u8>,
    pickle: Py<PyAny>,
    scratch: Vec<u8>,
}

#[inline]
fn put_sized(out: &mut Vec<u8>, tag: u8, size: usize) {
    out.push(tag);
    put_length(out, size);
}

#[inline]
fn put_string(out: &mut Vec<u8>, tag: u8, bytes: &[u8]) {
    put_sized(out, tag, bytes.len());
    out.extend_from_slice(bytes);
}

impl Packer {
    pub fn new(pickle: Py<PyAny>) -> Self {
        Self { bytes: Vec::new(), pickle, scratch: Vec::new() }
    }

    /// Appends `value`. `key` is the entry's key, if that is plain.
    #[inline]
    pub fn pack(&mut self, value: &Object<'_>, key: Option<&Object<'_>>) -> PyResult<()> {
        let start = self.bytes.len();
        if !self.put(value, key, 0)? {
            self.bytes.truncate(start);
            self.put_pickled(value)?;
        }
        Ok(())
    }

    /// Appends what stands for a plain key.
    pub fn pack_plain_key(&mut self) {
        self.bytes.push(KEY);
    }

    /// False if the value is too deep.
    fn put(
        &mut self,
        value: &Object<'_>,
        key: Option<&Object<'_>>,
        depth: usize,
    ) -> PyResult<bool> {
        let out = &mut self.bytes;
        if key.is_some_and(|key| key.is(value)) {
            out.push(KEY);
        } else if let Ok(text) = value.cast_exact::<PyString>()
            && let Ok(text) = utf8(text, &mut self.scratch)
        {
            put_string(out, TEXT, text);
        } else if value.is_exact_instance_of::<PyInt>()
            && let Ok(number) = value.extract::<i64>()
        {
            if let Ok(small) = u32::try_from(number) {
                put_sized(out, SMALL, small as usize);
            } else {
                out.push(INTEGER);
                out.extend(number.to_le_bytes());
            }
        } else if let Ok(number) = value.cast_exact::<PyFloat>() {
            out.push(FLOAT);
            out.extend(number.value().to_le_bytes());
        } else if value.is_none() {
            out.push(NONE);
        } else if let Ok(truth) = value.cast_exact::<PyBool>() {
            out.push(if truth.is_true() { TRUE } else { FALSE });
        } else if let Ok(bytes) = value.cast_exact::<PyBytes>() {
            put_string(out, BYTES, bytes.as_bytes());
        } else if depth == MOST_DEPTH {
            return Ok(false);
        } else if let Ok(items) = value.cast_exact::<PyTuple>() {
            put_sized(out, TUPLE, items.len());
            return self.put_all(items.iter(), key, depth);
        } else if let Ok(items) = value.cast_exact::<PyList>() {
            put_sized(out, LIST, items.len());
            return self.put_all(items.iter(), key, depth);
        } else if let Ok(fields) = value.cast_exact::<PyDict>() {
            put_sized(out, DICT, fields.len());
            return self.put_all(fields.iter().flat_map(<[_; 2]>::from), key, depth);
        } else {
            self.put_pickled(value)?;
        }
        Ok(true)
    }

    fn put_all<'py>(
        &mut self,
        items: impl Iterator<Item = Object<'py>>,
        key: Option<&Object<'_>>,
        depth: usize,
    ) -> PyResult<bool> {
        for item in items {
            if !self.put(&item, key, depth + 1)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn put_pickled(&mut self, value: &Object<'_>) -> PyResult<()> {
        let pickled = self.pickle.bind(value.py()).call1((value,))?;
        put_string(&mut self.bytes, PICKLED, pickled.extract()?);
        Ok(())
    }
}

pub struct Unpacker {
    unpickle: Py<PyAny>,
    /// Recent names of fields, by their hashes, since rows repeat them.
    names: Vec<Option<(Vec<u8>, Py<PyAny>)>>,
}

#[inline]
fn take_size(bytes: &mut &[u8]) -> PyResult<usize> {
    take_length(bytes).ok_or_else(damaged)
}

#[inline]
pub fn take_string<'a>(bytes: &mut &'a [u8]) -> PyResult<&'a [u8]> {
    let size = take_size(bytes)?;
    bytes.split_off(..size).ok_or_else(damaged)
}

#[inline]
fn take_word(bytes: &mut &[u8]) -> PyResult<[u8; 8]> {
    bytes.split_off(..8).and_then(<[u8]>::first_chunk).copied().ok_or_else(damaged)
}

impl Unpacker {
    pub fn new(unpickle: Py<PyAny>) -> Self {
        Self { unpickle, names: (0..CACHED_NAMES).map(|_| None).collect() }
    }

    /// Takes one value from the start of `bytes`, which belong to `key`.
    pub fn take<'py>(
        &mut self,
        py: Python<'py>,
        bytes: &mut &[u8],
        key: &[u8],
    ) -> PyResult<Object<'py>> {
        Ok(match *bytes.split_off_first().ok_or_else(damaged)? {
            KEY => keys::decode(py, key)?,
            NONE => py.None().into_bound(py),
            tag @ (FALSE | TRUE) => PyBool::new(py, tag == TRUE).to_owned().into_any(),
            SMALL => PyInt::new(py, take_size(bytes)?).into_any(),
            INTEGER => PyInt::new(py, i64::from_le_bytes(take_word(bytes)?)).into_any(),
            FLOAT => PyFloat::new(py, f64::from_le_bytes(take_word(bytes)?)).into_any(),
            TEXT => PyString::from_bytes(py, take_string(bytes)?)?.into_any(),
            BYTES => PyBytes::new(py, take_string(bytes)?).into_any(),
            tag @ (TUPLE | LIST) => {
                let items = (0..take_size(bytes)?).map(|_| self.take(py, bytes, key));
                let items = items.collect::<PyResult<Vec<_>>>()?;
                match tag {
                    TUPLE => PyTuple::new(py, items)?.into_any(),
                    _ => PyList::new(py, items)?.into_any(),
                }
            }
            DICT => {
                let fields = PyDict::new(py);
                for _ in 0..take_size(bytes)? {
                    fields.set_item(self.take_name(py, bytes, key)?, self.take(py, bytes, key)?)?;
                }
                fields.into_any()
            }
            PICKLED => self.unpickle.bind(py).call1((PyBytes::new(py, take_string(bytes)?),))?,
            _ => return Err(damaged()),
        })
    }

    /// Moves past a packed key, without making it if that can be helped.
    #[inline]
    pub fn skip_key(&mut self, py: Python<'_>, bytes: &mut &[u8], key: &[u8]) -> PyResult<()> {
        match bytes.strip_prefix(&[KEY]) {
            Some(rest) => *bytes = rest,
            None => drop(self.take(py, bytes, key)?),
        }
        Ok(())
    }

    fn take_name<'py>(
        &mut self,
        py: Python<'py>,
        bytes: &mut &[u8],
        key: &[u8],
    ) -> PyResult<Object<'py>> {
        match **bytes {
            [TEXT, size, ..] if usize::from(size) <= LONGEST_CACHED_NAME => *bytes = &bytes[1..],
            _ => return self.take(py, bytes, key),
        }
        let text = take_string(bytes)?;
        let slot = &mut self.names[FixedState::default().hash_one(text) as usize % CACHED_NAMES];
        if let Some((_, name)) = slot.as_ref().filter(|(known, _)| known == text) {
            return Ok(name.bind(py).clone());
        }
        let name = PyString::from_bytes(py, text)?.into_any();
        *slot = Some((text.to_vec(), name.clone().unbind()));
        Ok(name)
    }
}
