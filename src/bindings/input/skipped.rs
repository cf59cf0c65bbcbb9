//! Telling the user of the records and files that were skipped.

use pyo3::exceptions::PyUserWarning;
use pyo3::prelude::*;

use crate::batch::Skipped;

/// Warns of each damaged file, and of the first record that a pass dropped, if it dropped any.
pub fn warn_of_skipped(py: Python<'_>, skipped: &Skipped) -> PyResult<()> {
    for fault in &skipped.files {
        warn(py, format!("skipping the rest of a damaged file: {fault}"))?;
    }
    let Some(first) = &skipped.first else { return Ok(()) };
    let cause = first.cause().split(';').next().unwrap_or_default();
    let place = first.path().unwrap_or_default().display();
    let offset = first.offset().map(|offset| format!(" at offset {offset}")).unwrap_or_default();
    warn(py, format!("skipping bad records, first in {place}{offset}: {cause}"))
}

fn warn(py: Python<'_>, message: String) -> PyResult<()> {
    py.import("warnings")?.call_method1("warn", (message, py.get_type::<PyUserWarning>()))?;
    Ok(())
}
