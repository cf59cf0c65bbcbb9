//! The Python edge: the only folder that names pyo3 or numpy.

mod count;
mod cpython;
mod error;
mod exit;
mod handover;
mod input;
mod join;
mod options;
mod output;
mod released;
mod schema;
mod shuffle;
mod storage;
mod turns;

use pyo3::prelude::*;

// Workers allocate what the interpreter's thread frees, and tables gain from huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// Readers hand out records without a lock, which only the GIL makes safe.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    cpython::check_interpreter(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<join::Join>()?;
    handover::register(module)?;
    module.add_function(wrap_pyfunction!(limit_threads, module)?)?;
    module.add_class::<count::WordCounter>()?;
    module.add_class::<count::Counts>()?;
    module.add_class::<count::SortedCounts>()?;
    exit::register(module)?;
    input::register(module)?;
    output::register(module)?;
    shuffle::register(module)?;
    module.add_class::<storage::PyStorage>()?;
    Ok(())
}

/// How many threads this process uses where no format says.
#[pyfunction]
fn limit_threads(threads: usize) {
    crate::parallel::Workers::limit_default(threads);
}
