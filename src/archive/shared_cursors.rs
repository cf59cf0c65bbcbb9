//! Hands the decoder of a compressed tar archive on from one member's reader to the next.
//!
//! The cursors belong to the process, since each task of a job unpickles a format of its own.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::cursor::Cursor;
use crate::parallel::{PerProcess, process_id};
use crate::storage::FileInfo;

/// How many wait for a next reader, besides those that are reserved.
const MOST_IDLE: usize = 16;

/// The one that has waited longest is first.
static IDLE: PerProcess<Mutex<Vec<SharedCursor>>> = PerProcess::new();
static RESERVED: AtomicUsize = AtomicUsize::new(0);

/// An archive as it was listed, and its digest.
pub type Stream = (Arc<FileInfo>, u64);

pub struct SharedCursor {
    pub cursor: Cursor,
    /// Where the last read ended.
    pub served: u64,
    stream: Stream,
    process: u32,
}

fn idle() -> Option<MutexGuard<'static, Vec<SharedCursor>>> {
    let idle = IDLE.get(|| Ok(Mutex::default())).ok()?;
    Some(idle.lock().unwrap_or_else(PoisonError::into_inner))
}

impl SharedCursor {
    pub fn new(stream: Stream, cursor: Cursor) -> Self {
        Self { cursor, served: 0, stream, process: process_id() }
    }

    /// The idle one that is nearest before `offset`.
    pub fn take(stream: &Stream, offset: u64) -> Option<Self> {
        let mut idle = idle()?;
        let usable =
            idle.iter().enumerate().filter(|(_, it)| it.reaches(offset) && it.stream == *stream);
        let (nearest, _) = usable.max_by_key(|(_, it)| it.cursor.end())?;
        Some(idle.remove(nearest))
    }

    /// A decoder's threads do not survive a fork.
    pub fn reaches(&self, offset: u64) -> bool {
        self.cursor.start() <= offset && self.process == process_id()
    }

    pub fn give_back(self) {
        let is_sound = self.process == process_id() && !self.cursor.is_spoilt();
        if is_sound && let Some(mut idle) = idle() {
            idle.push(self);
            trim(&mut idle);
        }
    }

    /// Closes the idle ones of an archive that has been read to its end.
    pub fn close_all(stream: &Stream) {
        if let Some(mut idle) = idle() {
            idle.retain(|it| it.stream != *stream);
        }
    }
}

fn trim(idle: &mut Vec<SharedCursor>) {
    idle.drain(..idle.len().saturating_sub(MOST_IDLE + RESERVED.load(Relaxed)));
}

/// Room for one more idle cursor, so that any number of archives can be read by turns.
pub struct Reservation(());

impl Default for Reservation {
    fn default() -> Self {
        RESERVED.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        RESERVED.fetch_sub(1, Relaxed);
        if let Some(mut idle) = idle() {
            trim(&mut idle);
        }
    }
}
