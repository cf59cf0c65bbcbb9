//! Large scratch space that threads take in turns, so that its memory does not grow with cores.

use std::sync::{Condvar, Mutex, PoisonError};

use super::PerProcess;

pub struct Spares<T> {
    most: usize,
    shelf: PerProcess<Shelf<T>>,
}

struct Shelf<T> {
    /// Those not in use, the latest last. Each is `None` until it is first needed.
    free: Mutex<Vec<Option<T>>>,
    returned: Condvar,
}

/// Puts its item back even after a panic.
struct Loan<'a, T>(&'a Shelf<T>, Option<T>);

impl<T: Default> Spares<T> {
    pub const fn new(most: usize) -> Self {
        Self { most, shelf: PerProcess::new() }
    }

    /// Waits for a free one, so `work` must be short and must itself wait for nothing.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let stock = || {
            let free = Mutex::new((0..self.most).map(|_| None).collect());
            Ok(Shelf { free, returned: Condvar::new() })
        };
        let shelf = self.shelf.get(stock).expect("stocking a shelf does not fail");
        let free = shelf.free.lock().unwrap_or_else(PoisonError::into_inner);
        let free = shelf.returned.wait_while(free, |free| free.is_empty());
        let mut loan = Loan(shelf, free.unwrap_or_else(PoisonError::into_inner).pop().flatten());
        work(loan.1.get_or_insert_default())
    }
}

impl<T> Drop for Loan<'_, T> {
    fn drop(&mut self) {
        self.0.free.lock().unwrap_or_else(PoisonError::into_inner).push(self.1.take());
        self.0.returned.notify_one();
    }
}
