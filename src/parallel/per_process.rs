//! Values that own threads or sockets, and so must be made again after `fork()`.

use once_cell::race::OnceBox;

use super::process_id;
use crate::error::Result;

/// A lazily made value of the current process.
///
/// It takes no lock, since a lock held at the moment of a fork is never released in the child.
/// Replaced values are kept, since dropping one could wait on threads that no longer exist.
pub struct PerProcess<T>(OnceBox<Generation<T>>);

struct Generation<T> {
    process: u32,
    value: T,
    next: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    pub fn get(&self, make: impl Fn() -> Result<T>) -> Result<&T> {
        self.get_if(|_| true, make)
    }

    /// Like `get`, but also replaces a value that is not `good_enough`.
    pub fn get_if(
        &self,
        good_enough: impl Fn(&T) -> bool,
        make: impl Fn() -> Result<T>,
    ) -> Result<&T> {
        let process = process_id();
        let mut slot = self;
        loop {
            let generation = slot.0.get_or_try_init(|| {
                make().map(|value| Box::new(Generation { process, value, next: Self::new() }))
            })?;
            let newest = generation.next.0.get().is_none();
            if newest && generation.process == process && good_enough(&generation.value) {
                return Ok(&generation.value);
            }
            slot = &generation.next;
        }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}
