//! Writing files from Python.

mod encoder;
mod folders;
mod json;
mod lossy;
mod stream;
mod values;
mod writer;

use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<encoder::Encoder>()?;
    module.add_class::<writer::PartWriter>()?;
    module.add_class::<folders::FileLock>()?;
    module.add_function(wrap_pyfunction!(folders::resolve_output, module)?)?;
    module.add_function(wrap_pyfunction!(folders::read_whole, module)?)?;
    module.add_function(wrap_pyfunction!(folders::exchange_folders, module)?)?;
    module.add_function(wrap_pyfunction!(folders::sync_folder, module)?)
}
