//! A `__next__` that skips PyO3's checks whenever an item is at hand.
#![allow(unsafe_code)]

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::pyclass::boolean_struct::True;
use pyo3::{PyClass, ffi};

use super::KnownLayouts;
use super::raw::Made;

pub trait FastNext: PyClass<Frozen = True> + Sync {
    /// Where PyO3's own `__next__` is kept.
    fn checked_next() -> &'static OnceLock<ffi::iternextfunc>;

    /// The next item, or `None` if `__next__` must do the work.
    fn next_at_hand<'py>(&'py self, py: Python<'py>, known: KnownLayouts) -> Option<Made<'py>>;
}

/// Call it before the class has instances or subclasses.
pub fn install_fast_next<T: FastNext>(py: Python<'_>) {
    if KnownLayouts::get().is_some() {
        // SAFETY: the class is ours, and nothing has copied its slots yet.
        let slot = unsafe { &mut (*T::type_object_raw(py)).tp_iternext };
        if let Some(checked) = slot.replace(fast_next::<T>) {
            T::checked_next().get_or_init(|| checked);
        }
    }
}

unsafe extern "C" fn fast_next<T: FastNext>(object: *mut ffi::PyObject) -> *mut ffi::PyObject {
    // SAFETY: CPython calls this slot with the GIL held and with an instance of its class.
    unsafe {
        let py = Python::assume_attached();
        let borrowed = Borrowed::from_ptr(py, object).cast_unchecked::<T>();
        // The slot is installed only where the layouts are known.
        match (borrowed.get().next_at_hand(py, KnownLayouts(())), T::checked_next().get()) {
            (Some(made), _) => made.map_or(std::ptr::null_mut(), Bound::into_ptr),
            (None, checked) => checked.map_or(std::ptr::null_mut(), |checked| checked(object)),
        }
    }
}
