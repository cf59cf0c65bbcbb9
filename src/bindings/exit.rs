//! Keeps workers out of Python code while the interpreter exits, which would abort the process.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::prelude::*;

use crate::error::{Error, ErrorKind, Result};
use crate::parallel::PerProcess;

static GATE: PerProcess<Gate> = PerProcess::new();

#[derive(Default)]
struct Gate {
    inside: AtomicUsize,
    /// The thread that runs the exit handlers, and so may still go in.
    closed_by: Mutex<Option<ThreadId>>,
}

fn gate() -> Result<&'static Gate> {
    GATE.get(|| Ok(Gate::default()))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let handler = wrap_pyfunction!(close_the_gate, module)?;
    module.py().import("atexit")?.call_method1("register", (handler,)).map(drop)
}

#[pyfunction]
fn close_the_gate(py: Python<'_>) -> PyResult<()> {
    let gate = gate()?;
    *gate.closed_by.lock().unwrap_or_else(PoisonError::into_inner) = Some(thread::current().id());
    while gate.inside.load(SeqCst) > 0 {
        py.detach(|| thread::sleep(Duration::from_millis(1)));
        py.check_signals()?;
    }
    Ok(())
}

/// Runs `work` with the GIL, from any thread. The interpreter's exit waits for it.
pub fn attached<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    struct Inside(&'static Gate);
    impl Drop for Inside {
        fn drop(&mut self) {
            self.0.inside.fetch_sub(1, SeqCst);
        }
    }
    let gate = gate()?;
    gate.inside.fetch_add(1, SeqCst);
    let _inside = Inside(gate);
    let closed_by = *gate.closed_by.lock().unwrap_or_else(PoisonError::into_inner);
    let may_enter = closed_by.is_none_or(|closer| closer == thread::current().id());
    let outcome = may_enter.then(|| Python::try_attach(|py| work(py).map_err(Error::from)));
    let exiting = || Err(Error::new(ErrorKind::Cancelled, "the interpreter is exiting"));
    outcome.flatten().unwrap_or_else(exiting)
}
