//! What the workers make of each batch: the batch itself, or a count.

use std::sync::Arc;

use super::Input;
use crate::batch::{Batch, Depth, Parser, Skipped};
use crate::error::Result;
use crate::storage::FileInfo;

/// What a worker makes of each batch.
pub trait Consumer: Send + Sync + 'static {
    type Output: Send + 'static;

    fn depth(&self) -> Depth {
        Depth::Decoded
    }

    /// Whether the output may show the records' keys, which inside bzip2 take a pass to learn.
    fn shows_keys(&self) -> bool {
        self.depth() == Depth::Decoded
    }

    /// Whether handing over an output costs so much that a large input should give fewer.
    fn prefers_bulk(&self) -> bool {
        false
    }

    /// The output for a buffer of whole records, where that needs no batch.
    fn shortcut(&self, _parser: &dyn Parser, _bytes: &[u8], _offset: u64) -> Option<Self::Output> {
        None
    }

    /// The output, and the bytes of memory that it holds.
    fn consume(&self, batch: Batch, file: &Arc<FileInfo>) -> (Self::Output, usize);
}

/// The batches themselves.
pub struct Records(pub Depth);

impl Consumer for Records {
    type Output = Batch;

    fn depth(&self) -> Depth {
        self.0
    }

    fn consume(&self, batch: Batch, _: &Arc<FileInfo>) -> (Batch, usize) {
        let weight = batch.weight();
        (batch, weight)
    }
}

struct Count;

impl Consumer for Count {
    type Output = usize;

    fn depth(&self) -> Depth {
        Depth::Framed
    }

    fn shortcut(&self, parser: &dyn Parser, bytes: &[u8], offset: u64) -> Option<usize> {
        parser.quick_count(bytes, offset)
    }

    fn consume(&self, batch: Batch, _: &Arc<FileInfo>) -> (usize, usize) {
        (batch.len(), 0)
    }
}

impl Input {
    pub fn count(self: &Arc<Self>) -> Result<(u64, Skipped)> {
        let (mut scan, mut count) = (self.scan(Arc::new(Count)), 0);
        while let Some(delivery) = scan.next_delivery()? {
            count += delivery.value as u64;
        }
        Ok((count, scan.skipped))
    }
}
