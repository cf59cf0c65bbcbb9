//! New objects, by CPython's own calls.
#![allow(unsafe_code)]

use pyo3::ffi;
use pyo3::prelude::*;

/// A new object, or `None` with Python's error set. It fits a register, as a `PyResult` does not.
pub type Made<'py> = Option<Bound<'py, PyAny>>;

#[inline(always)]
pub fn integer(py: Python<'_>, value: i64) -> Made<'_> {
    // SAFETY: the call returns a new reference, or null with an error set.
    unsafe { Bound::from_owned_ptr_or_opt(py, ffi::PyLong_FromLongLong(value)) }
}

#[inline(always)]
pub fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> Made<'py> {
    // SAFETY: as for `integer`; the call copies `bytes`.
    unsafe {
        let made = ffi::PyBytes_FromStringAndSize(bytes.as_ptr().cast(), bytes.len() as isize);
        Bound::from_owned_ptr_or_opt(py, made)
    }
}

/// By CPython's own decoder. Lone surrogates are allowed.
pub fn decoded<'py>(py: Python<'py>, text: &[u8]) -> Made<'py> {
    // SAFETY: as for `bytes`.
    unsafe {
        let (start, length) = (text.as_ptr().cast(), text.len() as isize);
        let made = ffi::PyUnicode_DecodeUTF8(start, length, c"surrogatepass".as_ptr());
        Bound::from_owned_ptr_or_opt(py, made)
    }
}

/// A `str` whose characters are yet to be written, or the shared empty one.
///
/// # Safety
/// Before Python sees it, every character must be written, and `largest` must be the limit of the
/// narrowest form that holds them.
#[inline(always)]
pub unsafe fn new_string(py: Python<'_>, length: usize, largest: u32) -> Made<'_> {
    // SAFETY: as for `integer`.
    unsafe { Bound::from_owned_ptr_or_opt(py, ffi::PyUnicode_New(length as isize, largest)) }
}

/// A `str` of these characters.
///
/// # Safety
/// None may be over `LARGEST`, and one at least must need all of that width, unless it is ASCII's.
#[inline(always)]
pub unsafe fn string<'py, Unit: Copy + Into<u32>, const LARGEST: u32>(
    py: Python<'py>,
    units: &[Unit],
) -> Made<'py> {
    // SAFETY: the characters are written below, and the caller vouches for their width.
    let made = unsafe { new_string(py, units.len(), LARGEST) }?;
    let header = match LARGEST {
        0x7f => size_of::<ffi::PyASCIIObject>(),
        _ => size_of::<ffi::PyCompactUnicodeObject>(),
    };
    // SAFETY: a new string is compact, with its units right after its header (PEP 393), and nobody
    // else has seen it. The shared empty string has no units to write.
    unsafe {
        let to = made.as_ptr().byte_add(header);
        match (LARGEST, size_of::<Unit>()) {
            (0x7f, 1) | (0xffff, 2) | (0x10ffff, 4) => {
                to.cast::<Unit>().copy_from_nonoverlapping(units.as_ptr(), units.len());
            }
            (0xff, _) => units.iter().enumerate().for_each(|(at, &unit)| {
                to.cast::<u8>().add(at).write(unit.into() as u8);
            }),
            _ => unreachable!("not a form that CPython stores"),
        }
    }
    Some(made)
}

/// A tuple that the garbage collector need not visit, since its items hold no other objects.
/// Making it can start a collection, and so run any Python code.
#[inline(always)]
pub fn new_tuple<'py, const N: usize>(items: [Bound<'py, PyAny>; N]) -> Made<'py> {
    // SAFETY: every slot of the new tuple is filled before anyone sees it.
    unsafe {
        let tuple = Bound::from_owned_ptr_or_opt(items[0].py(), ffi::PyTuple_New(N as isize))?;
        for (at, item) in items.into_iter().enumerate() {
            ffi::PyTuple_SET_ITEM(tuple.as_ptr(), at as isize, item.into_ptr());
        }
        ffi::PyObject_GC_UnTrack(tuple.as_ptr().cast());
        Some(tuple)
    }
}
