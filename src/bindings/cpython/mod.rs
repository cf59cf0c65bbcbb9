//! Every use of CPython's raw calls and memory layouts. A record costs tens of nanoseconds, so
//! PyO3's checks would show.
//!
//! `input::objects` makes the same objects through safe PyO3. An interpreter that the tests do not
//! cover gets that twin, and so does any with `MRFORMATS_SAFE_OBJECTS=1`.

mod cells;
mod fast_next;
mod gil;
mod raw;
mod recycle;
mod utf8;
mod wide;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use cells::{Fresh, plain_cell, text_token};
pub use fast_next::{FastNext, install_fast_next};
pub use gil::{GilCell, held_gil};
use pyo3::prelude::*;
pub use raw::{Made, new_tuple};
pub use recycle::{Cells, Emptied, Tuples};
pub use utf8::utf8;
pub use wide::Wide;

static IS_ALLOWED: AtomicBool = AtomicBool::new(false);

pub fn check_interpreter(py: Python<'_>) -> PyResult<()> {
    gil::require_gil(py)?;
    let bits: u32 = py.import("sys")?.getattr("int_info")?.getattr("bits_per_digit")?.extract()?;
    let is_known =
        bits == recycle::DIGIT_BITS && py.version_info() < (3, 16) && !cfg!(Py_GIL_DISABLED);
    let is_refused = std::env::var_os("MRFORMATS_SAFE_OBJECTS").is_some_and(|value| value == "1");
    IS_ALLOWED.store(is_known && !is_refused, Relaxed);
    Ok(())
}

/// Proof that this interpreter lays its objects out as the raw code expects.
#[derive(Clone, Copy)]
pub struct KnownLayouts(());

impl KnownLayouts {
    #[inline(always)]
    pub fn get() -> Option<Self> {
        IS_ALLOWED.load(Relaxed).then_some(Self(()))
    }
}
