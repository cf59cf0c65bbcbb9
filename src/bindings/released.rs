//! Running the core without the GIL.

use std::cell::Cell;
use std::time::Instant;

use pyo3::prelude::*;

use crate::error::Result;
use crate::parallel::interrupt;

/// Runs `work` with the GIL released, taking it back now and then to see to Ctrl-C.
pub fn released<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let outcome = py.detach(|| {
        let checked = Cell::new(Instant::now());
        let signals = move || {
            if checked.get().elapsed() >= interrupt::PATIENCE {
                Python::try_attach(|py| py.check_signals()).transpose()?;
                checked.set(Instant::now());
            }
            Ok(())
        };
        interrupt::with(signals, work)
    });
    Ok(outcome?)
}
