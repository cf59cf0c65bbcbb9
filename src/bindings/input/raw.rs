//! Raw CPython calls. A record costs tens of nanoseconds, so PyO3's checks would show.
//!
//! The plain twin of all this is `objects.rs` without a `Wide`, which the record index uses.
#![allow(unsafe_code)]

use std::cell::{RefCell, RefMut};
use std::sync::OnceLock;

use pyo3::exceptions::PyImportError;
use pyo3::prelude::*;
use pyo3::{PyTypeInfo, ffi};

use super::reader::RecordReader;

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
#[inline(always)]
pub fn new_string(py: Python<'_>, length: usize, largest: u32) -> Made<'_> {
    // SAFETY: as for `integer`.
    unsafe { Bound::from_owned_ptr_or_opt(py, ffi::PyUnicode_New(length as isize, largest)) }
}

/// A `str` of these characters, of which one at least needs all of the width that `LARGEST` has.
#[inline(always)]
pub fn string<'py, Unit: Copy + Into<u32>, const LARGEST: u32>(
    py: Python<'py>,
    units: &[Unit],
) -> Made<'py> {
    let made = new_string(py, units.len(), LARGEST)?;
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

/// A value that only the holder of the GIL can reach.
pub struct GilCell<T>(RefCell<T>);

// SAFETY: `require_gil` refuses the import without the GIL, so one thread at a time has a `Python`
// token, and no borrow is held while the GIL is released.
unsafe impl<T: Send> Sync for GilCell<T> {}

impl<T> GilCell<T> {
    pub fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// No Python code may run while the borrow lives.
    #[inline(always)]
    pub fn get<'a>(&'a self, _: Python<'a>) -> RefMut<'a, T> {
        self.0.borrow_mut()
    }
}

/// The GIL, if this thread holds it. Arrow's consumers call us both with and without.
pub fn held_gil() -> Option<Python<'static>> {
    // SAFETY: these calls can be made on any thread, and this thread's state is the running one
    // only while it holds the GIL. The caller uses the token only within the same call.
    unsafe {
        if ffi::Py_IsInitialized() == 0 {
            return None;
        }
        // `PyGILState_Check` would always say yes once a sub-interpreter has existed.
        let running = ffi::compat::PyThreadState_GetUnchecked();
        (!running.is_null() && running == ffi::PyGILState_GetThisThreadState())
            .then(|| Python::assume_attached())
    }
}

/// Free-threaded CPython turns the GIL on for this module, unless the user has forbidden that.
pub fn require_gil(py: Python<'_>) -> PyResult<()> {
    match py.import("sys")?.getattr_opt("_is_gil_enabled")? {
        Some(is_enabled) if !is_enabled.call0()?.is_truthy()? => Err(PyImportError::new_err(
            "mrformats needs the GIL; run Python without PYTHON_GIL=0 and -X gil=0",
        )),
        _ => Ok(()),
    }
}

static CHECKED_NEXT: OnceLock<ffi::iternextfunc> = OnceLock::new();

/// Puts `fast_next` before PyO3's own `__next__`.
pub fn install_fast_next(py: Python<'_>) {
    let class = RecordReader::type_object_raw(py);
    // SAFETY: the class is ours and has no instances or subclasses yet.
    let slot = unsafe { &mut (*class).tp_iternext };
    if let Some(checked) = slot.replace(fast_next) {
        CHECKED_NEXT.get_or_init(|| checked);
    }
}

unsafe extern "C" fn fast_next(reader: *mut ffi::PyObject) -> *mut ffi::PyObject {
    // SAFETY: CPython calls this slot with the GIL held and with an instance of its class.
    unsafe {
        let py = Python::assume_attached();
        let borrowed = Borrowed::from_ptr(py, reader).cast_unchecked::<RecordReader>();
        match (borrowed.get().next_at_hand(py), CHECKED_NEXT.get()) {
            (Some(made), _) => made.map_or(std::ptr::null_mut(), Bound::into_ptr),
            (None, checked) => checked.map_or(std::ptr::null_mut(), |checked| checked(reader)),
        }
    }
}
