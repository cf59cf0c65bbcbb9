//! A value that Python threads use in turn.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::parallel::process_id;

/// After a panic in mid-turn, records may be lost or torn.
const BROKEN: &str = "an earlier call failed half-way";
const PAUSE: Duration = Duration::from_micros(200);

pub struct Turns<T> {
    value: Mutex<T>,
    /// The thread whose turn it is, or 0.
    holder: AtomicUsize,
    process: u32,
}

pub struct Turn<'a, T> {
    value: MutexGuard<'a, T>,
    holder: &'a AtomicUsize,
}

/// Tells live threads apart, at less cost than `ThreadId`.
#[derive(Clone, Copy)]
pub struct Thread(usize);

impl Thread {
    pub fn current() -> Self {
        thread_local!(static PLACE: u8 = const { 0 });
        Self(PLACE.with(|place| std::ptr::from_ref(place).addr()))
    }
}

impl<T> Turns<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), holder: AtomicUsize::new(0), process: process_id() }
    }

    /// `None` if it is this thread's turn already, as in a signal handler.
    #[inline(always)]
    pub fn take_unless_held(&self, py: Python<'_>) -> PyResult<Option<Turn<'_, T>>> {
        let thread = Thread::current();
        (self.holder.load(Relaxed) != thread.0).then(|| self.take(py, thread)).transpose()
    }

    #[inline(always)]
    pub fn take(&self, py: Python<'_>, thread: Thread) -> PyResult<Turn<'_, T>> {
        let value = loop {
            match self.value.try_lock() {
                Ok(value) => break value,
                Err(TryLockError::Poisoned(_)) => return Err(PyRuntimeError::new_err(BROKEN)),
                Err(TryLockError::WouldBlock) => self.pause(py, thread)?,
            }
        };
        self.holder.store(thread.0, Relaxed);
        Ok(Turn { value, holder: &self.holder })
    }

    /// The holder needs the GIL to finish, and to block on the mutex would ignore Ctrl-C.
    #[cold]
    fn pause(&self, py: Python<'_>, thread: Thread) -> PyResult<()> {
        if self.holder.load(Relaxed) == thread.0 {
            let cause = "the writer was called from inside one of its own calls";
            return Err(PyRuntimeError::new_err(cause));
        } else if self.process != process_id() {
            let cause = "this was opened before a fork; open another in this process";
            return Err(PyRuntimeError::new_err(cause));
        }
        py.detach(|| std::thread::sleep(PAUSE));
        py.check_signals()
    }
}

impl<T> Drop for Turn<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.holder.store(0, Relaxed);
    }
}

impl<T> Deref for Turn<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Turn<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}
