//! A `str` as UTF-8.
//!
//! CPython's own call allocates a copy of any text that is not ASCII, and leaves it attached to
//! the object, so writing a list of strings would more than double its size for good.
#![allow(unsafe_code)]

use pyo3::prelude::*;
use pyo3::types::PyString;
use pyo3::types::string::PyStringData;

use super::KnownLayouts;

/// ASCII is borrowed, and other text is encoded into `scratch`.
#[inline(always)]
pub fn utf8<'a>(text: &'a Bound<'_, PyString>, scratch: &'a mut Vec<u8>) -> PyResult<&'a [u8]> {
    if KnownLayouts::get().is_none() {
        return Ok(text.to_str()?.as_bytes());
    }
    // SAFETY: PyO3 asks that this be tested on each target, as `test_text_of_every_width` does.
    match unsafe { text.data() }? {
        PyStringData::Ucs1(units) if units.is_ascii() => Ok(units),
        units => match encode(units, scratch) {
            0 => Ok(text.to_str()?.as_bytes()), // Raises Python's own error for a surrogate.
            length => Ok(&scratch[..length]),
        },
    }
}

/// Returns the length, or 0 if there is a surrogate.
fn encode(units: PyStringData, out: &mut Vec<u8>) -> usize {
    // A unit of any width becomes at most twice its bytes.
    let room = 2 * units.as_bytes().len();
    if out.len() < room {
        out.resize(room, 0);
    }
    // In a `str` two surrogates are not a pair, as simdutf would take them to be.
    let has_surrogate =
        |units: &[u16]| units.iter().fold(false, |any, unit| any | (unit >> 11 == 0x1b));
    let out = out.as_mut_ptr();
    // SAFETY: each call reads one whole slice and writes at most `room` bytes, which `out` has.
    unsafe {
        match units {
            PyStringData::Ucs1(units) => {
                simdutf::convert_latin1_to_utf8(units.as_ptr(), units.len(), out)
            }
            PyStringData::Ucs2(units) if has_surrogate(units) => 0,
            PyStringData::Ucs2(units) => {
                simdutf::convert_utf16_to_utf8(units.as_ptr(), units.len(), out)
            }
            PyStringData::Ucs4(units) => {
                simdutf::convert_utf32_to_utf8(units.as_ptr(), units.len(), out)
            }
        }
    }
}
