//! Notices a local file that is written anew while it is being read.
//!
//! Each read is followed by a look at the descriptor's size and times, which a writer moves before
//! it changes any byte. An append, a rename and an unlink move them too, but are harmless. Samples
//! of the old contents tell those from a rewrite.

use std::fs::{File, Metadata};
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use foldhash::fast::FixedState;
use once_cell::race::OnceBox;

use super::local::describe;
use super::local_file::{read_exact_at, shrank};
use super::{FileInfo, platform};
use crate::error::{Error, Result};
use crate::parallel::interrupt;

const SAMPLE_SIZE: u64 = 512;
/// Besides the file's start and end, there is a sample about this often, up to the most.
const SAMPLE_SPACING: u64 = 256 << 10;
const MOST_SAMPLES: u64 = 16;
/// An append sets the time first and the size last, and Linux may pause it for 200 ms in between.
const PAUSES_FOR_APPEND: [u64; 6] = [0, 1, 10, 50, 100, 100];

pub struct Watch {
    /// Of the latest metadata with which the opened bytes are known to be intact.
    stamp: AtomicU64,
    /// Taken with the first read. Without them, a file may not grow.
    samples: Option<OnceBox<Vec<u8>>>,
}

/// Bytes that were just read, and their offset.
type Read<'a> = (&'a [u8], u64);

impl Watch {
    pub fn new(metadata: &Metadata, may_grow: bool) -> Self {
        Self { stamp: stamp(metadata).into(), samples: may_grow.then(OnceBox::new) }
    }

    /// Fails with `Changed` unless `read` is from the contents that `opened` describes.
    pub fn check(&self, file: &File, opened: &FileInfo, read: Read<'_>) -> Result<()> {
        let take = || samples(file, opened.size, read).map(Box::new);
        let earlier = self.samples.as_ref().map(|it| it.get_or_try_init(take)).transpose()?;
        let metadata = file.metadata()?;
        if stamp(&metadata) == self.stamp.load(Relaxed) {
            return Ok(());
        }
        let now = describe(opened.path.clone(), &metadata);
        if now.identity != opened.identity {
            return Err(Error::changed("the file was replaced while it was being read"));
        } else if now.size < opened.size {
            return Err(shrank());
        }
        let Some(earlier) = earlier else { return opened.check_unchanged(&now, false) };
        let was_written = now.modified != opened.modified;
        if *earlier != samples(file, opened.size, (&[], 0))?
            || was_written && now.size == opened.size && !is_about_to_grow(file, opened.size)?
        {
            return Err(Error::changed("the file was written anew while it was being read"));
        }
        self.stamp.store(stamp(&metadata), Relaxed);
        Ok(())
    }
}

fn stamp(metadata: &Metadata) -> u64 {
    let (identity, changed) = (platform::file_identity(metadata), platform::change_time(metadata));
    FixedState::default().hash_one((identity, metadata.len(), changed))
}

fn is_about_to_grow(file: &File, size: u64) -> Result<bool> {
    for pause in PAUSES_FOR_APPEND {
        interrupt::check()?;
        std::thread::sleep(Duration::from_millis(pause));
        if file.metadata()?.len() > size {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Those within `read` are copied from it, so a small file needs no further system call.
fn samples(file: &File, size: u64, (read, offset): Read<'_>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for Range { start, end } in sampled_ranges(size) {
        if offset <= start && end <= offset + read.len() as u64 {
            bytes.extend_from_slice(&read[(start - offset) as usize..(end - offset) as usize]);
        } else {
            let held = bytes.len();
            bytes.resize(held + (end - start) as usize, 0);
            read_exact_at(file, &mut bytes[held..], start)?;
        }
    }
    Ok(bytes)
}

fn sampled_ranges(size: u64) -> impl Iterator<Item = Range<u64>> {
    let length = size.min(SAMPLE_SIZE);
    let (last, gaps) = (size - length, (size / SAMPLE_SPACING).clamp(1, MOST_SAMPLES - 1));
    let starts = (0..gaps).map(move |number| last / gaps * number).chain([last]);
    starts.map(move |start| start..start + length)
}
