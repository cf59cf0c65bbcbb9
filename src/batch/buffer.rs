//! Read buffers that are reused, since fresh memory costs more in page faults than reading does.

use std::cell::Cell;
use std::mem::take;
use std::ops::{Deref, DerefMut, Range};
use std::sync::Mutex;

use bytes::Bytes;

/// Room for a read of the usual size or of the bulk size, and for running on to its last record's end.
const POOLED_SIZES: [usize; 2] = [288 << 10, 1056 << 10];
const MOST_POOLED_BYTES: usize = 18 << 20;

/// Only ever tried, never waited for: a fork could leave one locked.
static POOLS: [Mutex<Vec<Vec<u8>>>; 2] = [const { Mutex::new(Vec::new()) }; 2];

thread_local! {
    /// The buffers that this thread let go of last, which are likely still in its core's cache.
    static WARM: [Cell<Option<Vec<u8>>>; 2] = const { [const { Cell::new(None) }; 2] };
}

/// Bytes of unspecified value.
#[derive(Default)]
pub struct Buffer(Vec<u8>);

impl Buffer {
    pub fn of_at_least(size: usize) -> Self {
        let Some(pool) = POOLED_SIZES.iter().position(|&all| (all / 4..=all).contains(&size))
        else {
            return Self(vec![0; size]);
        };
        let pooled = WARM.with(|warm| warm[pool].take());
        let pooled = pooled.or_else(|| POOLS[pool].try_lock().ok()?.pop());
        Self(pooled.unwrap_or_else(|| vec![0; POOLED_SIZES[pool]]))
    }

    /// Keeps the first `kept` bytes.
    pub fn grow(&mut self, size: usize, kept: usize) {
        if size > self.len() && kept == 0 {
            *self = Self::of_at_least(size);
        } else if size > self.len() {
            self.0.reserve_exact(size - self.0.len());
            self.0.resize(size, 0);
        }
    }

    /// Shares `range`. A small part is copied, so that it does not keep the whole alive.
    pub fn freeze(self, range: Range<usize>) -> Bytes {
        match range.len() < self.len() / 2 {
            true => Bytes::copy_from_slice(&self[range]),
            false => Bytes::from_owner(self).slice(range),
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some(pool) = POOLED_SIZES.iter().position(|&size| size == self.len())
            && let Ok(Some(older)) =
                WARM.try_with(|warm| warm[pool].replace(Some(take(&mut self.0))))
            && let Ok(mut pool) = POOLS[pool].try_lock()
            && pool.len() < MOST_POOLED_BYTES / older.len()
        {
            pool.push(older);
        }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
