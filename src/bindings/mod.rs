//! The Python edge: the only folder that names pyo3 or numpy.

mod error;
mod exit;
mod handover;
mod input;
mod join;
mod output;
mod released;
mod storage;
mod turns;

use pyo3::prelude::*;

// Workers allocate what the interpreter's thread frees, and tables gain from huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// Readers hand out records without a lock, which only the GIL makes safe.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<join::Join>()?;
    handover::register(module)?;
    exit::register(module)?;
    input::register(module)?;
    output::register(module)?;
    module.add_class::<storage::PyStorage>()?;
    Ok(())
}
