//! Notices a local file that is written anew while it is being read.
//!
//! Each read is followed by a look at the descriptor's size and times, which a writer moves before
//! it changes any byte. An append, a rename and an unlink move them too, but are harmless. Samples
//! of the old contents tell those from a rewrite.

use std::ffi::OsString;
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
use super::{Access, FileInfo, platform};
use crate::error::{Error, Result};
use crate::parallel::interrupt;

const SAMPLE_SIZE: u64 = 512;
/// Besides the file's start and end, there is a sample about this often, up to the most.
const SAMPLE_SPACING: u64 = 256 << 10;
const MOST_SAMPLES: u64 = 16;
/// An append sets the time first and the size last, and Linux may pause it for 200 ms in between.
const PAUSES_FOR_APPEND: [u64; 5] = [1, 10, 50, 100, 100];

pub struct Watch {
    /// Of the latest metadata with which the opened bytes are known to be intact.
    stamp: AtomicU64,
    /// Taken with the first read. A look-up is too short to pay for them.
    samples: Option<OnceBox<Vec<u8>>>,
    growing: bool,
}

/// Bytes that were just read, and their offset.
type Read<'a> = (&'a [u8], u64);

impl Watch {
    pub fn new(metadata: &Metadata, access: &Access) -> Self {
        let samples = (!access.ahead.is_empty()).then(OnceBox::new);
        Self { stamp: stamp(metadata).into(), samples, growing: access.growing }
    }

    /// Fails with `Changed` unless `read` is from the contents that `opened` describes.
    pub fn check(&self, file: &File, opened: &FileInfo, read: Read<'_>) -> Result<()> {
        let take = || samples(file, opened.size, read).map(Box::new);
        let earlier = self.samples.as_ref().map(|it| it.get_or_try_init(take)).transpose()?;
        if stamp(&file.metadata()?) == self.stamp.load(Relaxed) {
            return Ok(());
        }
        let metadata = settled_metadata(file, opened)?;
        let now = describe(opened.path.clone(), &metadata);
        if now.identity != opened.identity {
            return Err(Error::changed("the file was replaced while it was being read"));
        } else if now.size < opened.size {
            return Err(shrank());
        } else if let Some(earlier) = earlier {
            if is_modified_in_place(&now, opened)
                || *earlier != samples(file, opened.size, (&[], 0))?
            {
                return Err(Error::changed("the file was written anew while it was being read"));
            }
        } else {
            // A look-up fails just as it would if it opened the file afresh.
            let at_path = describe(opened.path.clone(), &std::fs::metadata(&opened.path)?);
            opened.check_unchanged(&now, self.growing)?;
            if at_path.identity != now.identity {
                opened.check_unchanged(&at_path, self.growing)?;
            }
        }
        self.stamp.store(stamp(&metadata), Relaxed);
        Ok(())
    }
}

fn stamp(metadata: &Metadata) -> u64 {
    let (identity, changed) = (platform::file_identity(metadata), platform::change_time(metadata));
    // The change time alone would miss what happens within one tick of the clock.
    let rest = (metadata.len(), metadata.modified().ok(), platform::link_count(metadata));
    FixedState::default().hash_one((identity, changed, rest))
}

fn is_modified_in_place(now: &FileInfo, earlier: &FileInfo) -> bool {
    now.size == earlier.size && now.modified != earlier.modified
}

/// The file's metadata, once an append that is under way has had time to show its size.
pub fn settled_metadata(file: &File, earlier: &FileInfo) -> Result<Metadata> {
    for pause in PAUSES_FOR_APPEND {
        let metadata = file.metadata()?;
        if !is_modified_in_place(&describe(OsString::new(), &metadata), earlier) {
            return Ok(metadata);
        }
        interrupt::check()?;
        std::thread::sleep(Duration::from_millis(pause));
    }
    Ok(file.metadata()?)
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
