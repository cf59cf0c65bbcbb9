//! The iterators under the readers that are written in Python.
//!
//! Python may run a signal handler, or raise `KeyboardInterrupt`, between almost any two steps of
//! its own code. Here a record is counted and handed on with no such step between, so a state is
//! right at whatever instant it is taken.

mod chain;
mod reader;
mod slot;
mod tally;

pub use chain::{Chain, keyed, not_the_end};
use pyo3::prelude::*;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Chain>()?;
    module.add_class::<reader::Handover>()?;
    module.add_class::<tally::Tally>()
}
