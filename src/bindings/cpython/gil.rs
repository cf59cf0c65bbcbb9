//! What may be assumed of the GIL.
#![allow(unsafe_code)]

use std::cell::{RefCell, RefMut};

use pyo3::exceptions::PyImportError;
use pyo3::ffi;
use pyo3::prelude::*;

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
        let running = ffi::PyThreadState_GetUnchecked();
        (!running.is_null() && running == ffi::PyGILState_GetThisThreadState())
            .then(|| Python::assume_attached())
    }
}

/// Free-threaded CPython turns the GIL on for this module, unless the user has forbidden that.
pub fn require_gil(py: Python<'_>) -> PyResult<()> {
    match py.import("sys")?.call_method0("_is_gil_enabled")?.is_truthy()? {
        true => Ok(()),
        false => Err(PyImportError::new_err(
            "mrformats needs the GIL; run Python without PYTHON_GIL=0 and -X gil=0",
        )),
    }
}
