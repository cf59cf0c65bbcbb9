//! A replaceable reference to a Python object.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

/// No Python code runs while it is locked, not even the finaliser of what it held.
pub struct Slot<T = PyAny>(Mutex<Option<Py<T>>>);

impl<T> Default for Slot<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Slot<T> {
    fn lock(&self) -> MutexGuard<'_, Option<Py<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get<'py>(&self, py: Python<'py>) -> Option<Bound<'py, T>> {
        self.lock().as_ref().map(|object| object.bind(py).clone())
    }

    pub fn set(&self, object: Option<Bound<'_, T>>) {
        let old = std::mem::replace(&mut *self.lock(), object.map(Bound::unbind));
        drop(old);
    }

    pub fn visit(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&*self.lock())
    }
}
