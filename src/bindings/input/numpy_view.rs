//! NumPy arrays over our own buffers, with no copy.
#![allow(unsafe_code)]

use arrow_buffer::{ArrowNativeType, Buffer, ScalarBuffer};
use numpy::ndarray::ArrayView1;
use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::prelude::*;

#[pyclass(frozen, module = "mrformats._native")]
struct Memory(#[allow(dead_code, reason = "held to keep it alive")] Buffer);

/// Read-only, since Arrow arrays and other batches may share the memory.
pub fn view<T: Element + ArrowNativeType>(
    py: Python<'_>,
    values: ScalarBuffer<T>,
) -> PyResult<Bound<'_, PyAny>> {
    // The numpy crate panics if it has to import NumPy and cannot.
    py.import("numpy")?;
    let owner = Bound::new(py, Memory(values.inner().clone()))?.into_any();
    // SAFETY: the array keeps `owner`, and so the memory, which never moves or changes.
    let array = unsafe { PyArray1::borrow_from_array(&ArrayView1::from(&values[..]), owner) };
    array.readwrite().make_nonwriteable();
    Ok(array.into_any())
}
