//! One pass over an input. Every way of reading is a [`Consumer`] that runs on the worker threads.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::lanes::{Parcel, lanes};
use super::{Consumer, Input, InputPosition, Spec};
use crate::batch::Skipped;
use crate::codec::Anchor;
use crate::error::{Error, Result};
use crate::parallel::{Ordered, Workers};
use crate::storage::{FileKind, scheme};

/// Read-ahead for each thread, small enough to stay in the processor's cache. The process's
/// budget may allow less.
const READ_AHEAD: usize = 3 << 20;
/// Compressed files are decoded side by side only as far as the later ones can be held.
const READ_AHEAD_ACROSS_FILES: usize = 16 << 20;
/// How many remote files or ranges are waited for at once.
const REMOTE_THREADS: usize = 16;

pub struct Delivery<T> {
    pub value: T,
    /// Which of the input's segments it came from.
    pub segment: usize,
    /// The decoded bytes that it was made from.
    pub range: Range<u64>,
    /// Where a decoder can start so as to reach `range`.
    pub anchor: Option<Anchor>,
    /// How much of the input's `length` lies before the next delivery.
    pub bytes_done: u64,
}

pub struct Scan<T> {
    /// Once a fault is met, every later call gives it again, so that it never passes for the end.
    parcels: Result<Ordered<Parcel<T>>, Error>,
    pub skipped: Skipped,
    spec: Arc<Spec>,
    /// The number of the segment after the last damaged one that was skipped.
    wanted_from: Arc<AtomicUsize>,
}

impl<T: Send + 'static> Scan<T> {
    pub fn has_failed(&self) -> bool {
        self.parcels.is_err()
    }

    /// The next delivery. After an interrupt it can be called again.
    pub fn next_delivery(&mut self) -> Result<Option<Delivery<T>>> {
        loop {
            let parcels = self.parcels.as_mut().map_err(|fault| fault.clone())?;
            let Some(Parcel { segment, delivery, skipped, fault }) = parcels.pop()? else {
                return Ok(None);
            };
            if segment < self.wanted_from.load(Relaxed) {
                continue;
            }
            self.skipped.add(skipped);
            match fault {
                Some(fault) if self.spec.skips(&fault) => {
                    self.wanted_from.store(segment + 1, Relaxed);
                    self.skipped.files.push(fault);
                }
                Some(fault) => self.parcels = Err(fault),
                None => {}
            }
            if delivery.is_some() {
                return Ok(delivery);
            }
        }
    }
}

impl Input {
    pub fn scan<C: Consumer>(self: &Arc<Self>, consumer: Arc<C>) -> Scan<C::Output> {
        self.scan_from(consumer, InputPosition::default())
    }

    pub fn scan_from<C: Consumer>(
        self: &Arc<Self>,
        consumer: Arc<C>,
        from: InputPosition,
    ) -> Scan<C::Output> {
        let mut workers = self.spec.workers();
        let files = || self.segments[from.segment..].iter().map(|segment| &segment.file);
        let several_compressed =
            files().skip(1).any(|file| self.spec.codec(file).is_some() || file.is_packed());
        let each = if several_compressed { READ_AHEAD_ACROSS_FILES } else { READ_AHEAD };
        let mut budget = each * workers.threads();
        if files().any(|file| scheme(&file.path).is_some()) {
            workers = Workers::on_network(workers.threads().max(REMOTE_THREADS));
            budget = budget.max(READ_AHEAD_ACROSS_FILES);
        } else if files().any(|file| file.kind == FileKind::Pipe) {
            // One thread may be waiting on the pipe while another parses what has come.
            workers = Workers::waiting(workers.threads().max(2));
        }
        let wanted_from = Arc::new(AtomicUsize::new(0));
        let lanes = lanes(self.clone(), consumer, from, wanted_from.clone());
        let parcels = Ok(Ordered::of_lanes(workers, budget, lanes));
        Scan { parcels, skipped: Skipped::default(), spec: self.spec.clone(), wanted_from }
    }
}
