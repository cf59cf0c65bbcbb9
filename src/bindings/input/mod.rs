//! Reading files from Python.

mod arrow;
mod batch;
mod count;
mod decoded;
mod decoder;
mod file_format;
mod files;
mod format;
mod identity;
mod index;
mod lines;
mod numpy_view;
mod objects;
mod options;
mod paths;
mod raw;
mod reader;
mod ready;
mod recycle;
mod split;
mod wide;

use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;

use crate::batch::Skipped;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    raw::require_gil(module.py())?;
    module.add_class::<file_format::FileFormat>()?;
    module.add_class::<files::Files>()?;
    module.add_class::<decoded::DecodedFile>()?;
    module.add_function(wrap_pyfunction!(paths::scheme_of, module)?)?;
    split::register(module)?;
    module.add_class::<reader::RecordReader>()?;
    module.add_class::<batch::Batch>()?;
    module.add_class::<arrow::ArrowStream>()?;
    module.add_class::<index::RecordIndex>()?;
    module.add_class::<count::WordCounter>()?;
    module.add_class::<count::Counts>()?;
    module.add_class::<count::SortedCounts>()?;
    raw::install_fast_next(module.py());
    recycle::check_layouts(module.py())
}

/// Warns of the first record that a pass dropped, if it dropped any.
fn warn_of_skipped(py: Python<'_>, skipped: &Skipped) -> PyResult<()> {
    let Some(first) = &skipped.first else { return Ok(()) };
    let cause = first.cause().split(';').next().unwrap_or_default();
    let place = first.path().unwrap_or_default().display();
    let offset = first.offset().map(|offset| format!(" at offset {offset}")).unwrap_or_default();
    let message = format!("skipping bad records, first in {place}{offset}: {cause}");
    py.import("warnings")?.call_method1("warn", (message, py.get_type::<PyUserWarning>()))?;
    Ok(())
}
