//! Reading files from Python.

mod arrow;
mod batch;
mod decoded;
mod file_format;
mod files;
mod format;
mod index;
mod lines;
mod numpy_view;
mod objects;
mod paths;
mod reader;
mod ready;
mod rows;
mod skipped;
mod split;
mod table;

pub use arrow::stream_capsule;
pub use files::Files;
use pyo3::prelude::*;
pub use reader::RecordReader;
pub use skipped::warn_of_skipped;

use super::cpython::install_fast_next;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<file_format::FileFormat>()?;
    module.add_class::<files::Files>()?;
    module.add_class::<decoded::DecodedFile>()?;
    module.add_function(wrap_pyfunction!(paths::scheme_of, module)?)?;
    split::register(module)?;
    module.add_class::<reader::RecordReader>()?;
    module.add_class::<batch::Batch>()?;
    module.add_class::<arrow::ArrowStream>()?;
    module.add_class::<index::RecordIndex>()?;
    install_fast_next::<reader::RecordReader>(module.py());
    Ok(())
}
