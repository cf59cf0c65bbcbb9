//! Every raw CPython call. A record costs tens of nanoseconds, so PyO3's checks would show.
//!
//! The plain twin of all this is `objects.rs` without a `Wide`, which the record index uses.
#![allow(unsafe_code)]

use std::cell::{RefCell, RefMut};
use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::{PyTypeInfo, ffi};

use super::reader::RecordReader;
use super::wide::Narrowest;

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

/// A `str` of the same text as `utf8`, whose narrowest form is `narrowest`.
#[inline(always)]
pub fn string<'py>(py: Python<'py>, utf8: &[u8], narrowest: Narrowest<'_>) -> Made<'py> {
    use ffi::{PyASCIIObject as Ascii, PyCompactUnicodeObject as Compact};
    /// # Safety
    /// `Header` and `Unit` must be what CPython uses for `largest`; `fill` must write every unit.
    #[inline(always)]
    unsafe fn make<Header, Unit>(
        py: Python<'_>,
        length: usize,
        largest: u32,
        fill: impl FnOnce(*mut Unit),
    ) -> Made<'_> {
        // SAFETY: a new string is compact, with its `length` units right after its header (PEP
        // 393), and nobody else has seen it. The shared empty string has no units to write.
        unsafe {
            let made =
                Bound::from_owned_ptr_or_opt(py, ffi::PyUnicode_New(length as isize, largest))?;
            fill(made.as_ptr().cast::<Header>().add(1).cast());
            Some(made)
        }
    }
    // SAFETY: each arm names the layout of its kind, and copies exactly `length` units.
    unsafe {
        match narrowest {
            Narrowest::Ascii => make::<Ascii, u8>(py, utf8.len(), 0x7f, |to| copy(utf8, to)),
            Narrowest::Ucs2(units) => {
                make::<Compact, _>(py, units.len(), 0xffff, |to| copy(units, to))
            }
            Narrowest::Ucs4(units) => {
                make::<Compact, _>(py, units.len(), 0x10ffff, |to| copy(units, to))
            }
            Narrowest::Latin1(units) => make::<Compact, u8>(py, units.len(), 0xff, |to| {
                units.iter().enumerate().for_each(|(at, &unit)| to.add(at).write(unit as u8));
            }),
        }
    }
}

/// # Safety
/// `to` must have room for `from`, and not overlap it.
#[inline(always)]
unsafe fn copy<T>(from: &[T], to: *mut T) {
    // SAFETY: by the caller's promise.
    unsafe { to.copy_from_nonoverlapping(from.as_ptr(), from.len()) }
}

/// Hands out tuples, and fills one again once its user has let go of it, as `zip` does.
#[derive(Default)]
pub struct Tuples {
    /// Two, since a loop still holds the last record while it asks for the next.
    spares: [Option<Py<PyAny>>; 2],
    turn: usize,
}

impl Tuples {
    /// Gives the items back if no tuple is free. Nothing here can run Python code.
    ///
    /// The items must hold no other objects, and `N` must be the same at every call.
    #[inline(always)]
    pub fn refill<'py, const N: usize>(
        &mut self,
        items: [Bound<'py, PyAny>; N],
    ) -> Result<Bound<'py, PyAny>, [Bound<'py, PyAny>; N]> {
        self.turn ^= 1;
        let Some(spare) = &self.spares[self.turn & 1] else { return Err(items) };
        let (py, tuple) = (items[0].py(), spare.as_ptr());
        // SAFETY: `spare` is a tuple. With one reference, ours, nobody can see it change, and it is
        // in no set or dict. Its old items hold nothing, so dropping them runs no code.
        unsafe {
            if ffi::Py_REFCNT(tuple) != 1 || ffi::Py_SIZE(tuple) != N as isize {
                return Err(items);
            }
            for (at, item) in items.into_iter().enumerate() {
                let old = ffi::PyTuple_GET_ITEM(tuple, at as isize);
                ffi::PyTuple_SET_ITEM(tuple, at as isize, item.into_ptr());
                ffi::Py_DECREF(old);
            }
            #[cfg(Py_3_14)]
            {
                (*tuple.cast::<ffi::PyTupleObject>()).ob_hash = -1;
            }
        }
        Ok(spare.bind(py).clone())
    }

    /// Keeps a tuple from `new_tuple`, in place of the one that `refill` found in use.
    pub fn keep(&mut self, tuple: &Bound<'_, PyAny>) {
        let old = self.spares[self.turn & 1].replace(tuple.clone().unbind());
        drop(old.map(|old| old.into_bound(tuple.py())));
    }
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

// SAFETY: the module declares that it needs the GIL, so one thread at a time has a `Python` token,
// and no borrow is held while the GIL is released.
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
    // SAFETY: the check can be made on any thread, and proves what the token claims. The caller
    // uses the token only within the same call.
    unsafe {
        (ffi::Py_IsInitialized() != 0 && ffi::PyGILState_Check() == 1)
            .then(|| Python::assume_attached())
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
