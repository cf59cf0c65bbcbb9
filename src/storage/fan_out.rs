//! Looks at many remote paths at once, since each look is mostly a wait for the server.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::mpsc::{RecvTimeoutError, channel};

use crate::error::{Error, ErrorKind, Result};
use crate::parallel::interrupt;

thread_local! {
    /// How many looks this thread may have under way. Nested calls divide it.
    static ALLOWANCE: Cell<usize> = const { Cell::new(32) };
}

/// Has `look` add what it finds for each item to `found`, in the items' order. `waits` says
/// whether an item needs the network.
pub fn for_each<I: Send + Sync + Clone, T: Send>(
    items: Vec<I>,
    waits: impl Fn(&I) -> bool,
    found: &mut Vec<T>,
    look: impl Fn(I, &mut Vec<T>) -> Result<()> + Sync,
) -> Result<()> {
    let allowance = ALLOWANCE.get();
    let threads = items.iter().filter(|item| waits(item)).take(allowance).count();
    if threads < 2 {
        return items.into_iter().try_for_each(|item| look(item, found));
    }
    let (next, cancelled) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
    let (sender, receiver) = channel();
    let mut outcomes = Vec::new();
    std::thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, threads) {
            let cancelled = cancelled.clone();
            let check = move || match cancelled.load(Relaxed) {
                true => Err(Error::new(ErrorKind::Cancelled, "the listing was interrupted")),
                false => Ok(()),
            };
            let (items, next, look) = (&items, &next, &look);
            let work = move || {
                ALLOWANCE.set(allowance / threads);
                while let index = next.fetch_add(1, Relaxed)
                    && let Some(item) = items.get(index)
                {
                    let mut own = Vec::new();
                    let outcome = interrupt::check().and_then(|()| look(item.clone(), &mut own));
                    if outcome.is_err() {
                        next.store(items.len(), Relaxed);
                    }
                    let _ = sender.send((index, outcome.map(|()| own)));
                }
            };
            std::thread::Builder::new().spawn_scoped(scope, || interrupt::with(check, work))?;
        }
        loop {
            interrupt::check().inspect_err(|_| cancelled.store(true, Relaxed))?;
            match receiver.recv_timeout(interrupt::PATIENCE) {
                Ok(outcome) => outcomes.push(outcome),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok::<_, Error>(()),
            }
        }
    })?;
    outcomes.sort_unstable_by_key(|(index, _)| *index);
    outcomes.into_iter().try_for_each(|(_, own)| own.map(|own| found.extend(own)))
}
