//! Checksums of a gzip file's stored bytes. A reader that starts or stops inside a member cannot
//! verify that member's own checksum, so it verifies that it reads the bytes that once passed it.

use std::sync::{Arc, Mutex, PoisonError};

use super::Entry;
use crate::error::{Error, Result};
use crate::storage::ReadAt;

/// Each checksum covers this many bytes. Stored indexes depend on it.
pub const SPAN: usize = 128 << 10;

/// Notes the checksums of a file that is read once, in order.
pub struct Recorder {
    file: Arc<dyn ReadAt>,
    checksums: Mutex<Vec<u32>>,
}

impl Recorder {
    pub fn new(file: Arc<dyn ReadAt>) -> Self {
        Self { file, checksums: Mutex::default() }
    }

    pub fn checksums(&self) -> Vec<u32> {
        self.checksums.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl ReadAt for Recorder {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_exact_at(buffer, offset)?;
        let mut checksums = self.checksums.lock().unwrap_or_else(PoisonError::into_inner);
        for (offset, part) in by_span(buffer, offset) {
            let so_far = if offset % SPAN as u64 == 0 { None } else { checksums.pop() };
            let mut checksum = crc32fast::Hasher::new_with_initial(so_far.unwrap_or(0));
            checksum.update(part);
            checksums.push(checksum.finalize());
        }
        Ok(())
    }
}

/// Fails a read of bytes that are not as they were recorded.
pub struct Guard {
    pub file: Arc<dyn ReadAt>,
    pub entry: Arc<Entry>,
}

impl Guard {
    fn read_span(&self, buffer: &mut [u8], start: u64) -> Result<()> {
        self.file.read_exact_at(buffer, start)?;
        let recorded = self.entry.checksums.get((start / SPAN as u64) as usize);
        if recorded == Some(&crc32fast::hash(buffer)) {
            return Ok(());
        }
        let end = start + buffer.len() as u64;
        Err(Error::corrupt(format!(
            "the stored bytes from {start} to {end} were damaged or changed after they were indexed"
        )))
    }
}

impl ReadAt for Guard {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        for (offset, part) in by_span(buffer, offset) {
            let start = offset - offset % SPAN as u64;
            let length = (self.size() - start).min(SPAN as u64) as usize;
            if part.len() == length {
                self.read_span(part, start)?;
            } else {
                let mut span = vec![0; length];
                self.read_span(&mut span, start)?;
                part.copy_from_slice(&span[(offset - start) as usize..][..part.len()]);
            }
        }
        Ok(())
    }
}

/// Cuts a read at the borders of spans, giving each part and its offset.
fn by_span(mut buffer: &mut [u8], mut offset: u64) -> impl Iterator<Item = (u64, &mut [u8])> {
    std::iter::from_fn(move || {
        let length = buffer.len().min(SPAN - (offset % SPAN as u64) as usize);
        let part = buffer.split_off_mut(..length).filter(|part| !part.is_empty())?;
        offset += length as u64;
        Some((offset - length as u64, part))
    })
}
