//! Builds the record index, and keeps it in a file for as long as the input is unchanged.
//!
//! After the header come the pages, with each record's *address*: its offset plus a base that keeps
//! the addresses rising from one segment to the next. Then, for each segment, its first record's
//! number and its base; then the number of records, the place of the pages' directory, the input's
//! fingerprint, and a checksum of all but the header.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::pages::{PageWriter, damaged, little_endian};
use crate::batch::{Depth, Skipped};
use crate::error::{InFile, Result};
use crate::input::state::fingerprint;
use crate::input::{Input, Records};
use crate::parallel::interrupt;
use crate::storage::own_file::OwnFormat;
use crate::storage::{LocalFile, ReadAt, platform, scheme};

static FORMAT: OwnFormat =
    OwnFormat { description: "a record index", magic: *b"mrf-records\n", version: 1 };
const FINGERPRINT: usize = 32;
const FOOTER: usize = 8 + 8 + FINGERPRINT + 4;
/// A larger index is read in place, so that processes share it.
const LARGEST_HELD: u64 = 1 << 20;
/// File times come from a clock that may tick this slowly.
const CLOCK_TICK: Duration = Duration::from_millis(12);

/// The first record of a segment, and what its offsets add to become addresses.
#[derive(Clone, Copy)]
pub struct SegmentStart {
    pub record: u64,
    pub base: u64,
}

pub struct IndexFile {
    pub stored: Arc<dyn ReadAt>,
    pub pages_at: u64,
    pub directory_at: u64,
    pub records: u64,
    pub segments: Vec<SegmentStart>,
}

impl IndexFile {
    pub fn in_memory(input: &Arc<Input>, skipped: &mut Skipped) -> Result<Self> {
        let bytes = write(input, &"0".repeat(FINGERPRINT), Vec::new(), skipped)?;
        Self::parse(Arc::new(bytes), 0, input)
    }

    pub fn open_or_build(input: &Arc<Input>, path: &Path, skipped: &mut Skipped) -> Result<Self> {
        let (fingerprint, newest_change) = exact_fingerprint(input)?;
        let parse = |stored| Self::parse(held_if_small(stored)?, OwnFormat::HEADER_SIZE, input);
        if let Some(saved) = FORMAT.open(path)?.map(LocalFile::new).transpose().in_file(path)?
            && is_current(&saved, &fingerprint).in_file(path)?
        {
            return parse(saved).in_file(path);
        }
        // A change within the same tick of the clock would leave no trace, so let that tick pass.
        let age = SystemTime::now().duration_since(UNIX_EPOCH + newest_change).unwrap_or_default();
        std::thread::sleep(CLOCK_TICK.saturating_sub(age));
        let draft = FORMAT.create(path)?;
        write(input, &fingerprint, draft.file(), skipped).in_file(path)?;
        LocalFile::new(draft.commit()?).and_then(parse).in_file(path)
    }

    pub fn parse(stored: Arc<dyn ReadAt>, pages_at: u64, input: &Input) -> Result<Self> {
        let mut tail = vec![0; 16 * input.segments.len() + FOOTER];
        let tail_at = stored.size().checked_sub(tail.len() as u64).ok_or_else(damaged)?;
        stored.read_exact_at(&mut tail, tail_at)?;
        let pairs = tail
            .as_chunks::<16>()
            .0
            .iter()
            .map(|pair| (little_endian(&pair[..8]), little_endian(&pair[8..])));
        let mut pairs: Vec<_> = pairs.take(input.segments.len() + 1).collect();
        let sound = pairs.is_sorted_by_key(|pair| pair.0) && pairs[0].0 == 0;
        let footer = pairs.pop().filter(|&(records, _)| sound && records < i64::MAX as u64);
        let (records, directory_at) = footer.ok_or_else(damaged)?;
        let segments =
            pairs.into_iter().map(|(record, base)| SegmentStart { record, base }).collect();
        Ok(Self { stored, pages_at, directory_at, records, segments })
    }
}

fn held_if_small(saved: LocalFile) -> Result<Arc<dyn ReadAt>> {
    if saved.size() > LARGEST_HELD {
        return Ok(Arc::new(saved));
    }
    Ok(Arc::new(saved.read_range(0..saved.size())?))
}

fn write<W: Write>(
    input: &Arc<Input>,
    fingerprint: &str,
    out: W,
    skipped: &mut Skipped,
) -> Result<W> {
    let mut pages = PageWriter::new(Checksummed(out, crc32fast::Hasher::new()));
    let mut scan = input.scan(Arc::new(Records(Depth::Framed)));
    let (mut segments, mut records, mut address) = (Vec::new(), 0, 0u64);
    while let Some(delivery) = scan.next_delivery()? {
        let batch = delivery.value;
        if batch.is_empty() {
            continue;
        }
        let first = SegmentStart { record: records, base: address.wrapping_sub(batch.offset(0)) };
        segments.resize(delivery.segment + 1, first);
        let base = segments[delivery.segment].base.wrapping_add(batch.base);
        let addresses = batch.starts.iter().map(|&start| base.wrapping_add(start.into()));
        address = addresses.clone().next_back().unwrap_or(address);
        pages.extend(addresses)?;
        records += batch.len() as u64;
    }
    *skipped = scan.skipped;
    segments.resize(input.segments.len(), SegmentStart { record: records, base: 0 });

    let (mut out, directory_at) = pages.finish()?;
    let numbers = segments.iter().flat_map(|start| [start.record, start.base]);
    let tail = numbers.chain([records, directory_at]).flat_map(u64::to_le_bytes);
    out.write_all(&tail.chain(fingerprint.bytes()).collect::<Vec<_>>())?;
    let Checksummed(mut out, checksum) = out;
    out.write_all(&checksum.finalize().to_le_bytes())?;
    Ok(out)
}

/// Also tells a file that was rewritten and given its old size and time, and says when the
/// newest change was.
fn exact_fingerprint(input: &Input) -> Result<(String, Duration)> {
    let mut described = (input.options_fingerprint() + input.files_fingerprint()).into_bytes();
    let mut newest = 0;
    for file in input.segments.iter().map(|segment| segment.file.outermost()) {
        described.extend(file.size.to_le_bytes());
        if scheme(&file.path).is_none() {
            let changed =
                platform::change_time(&std::fs::metadata(&file.path).in_file(&file.path)?);
            described.extend(changed.to_le_bytes());
            newest = newest.max(changed);
        }
    }
    Ok((fingerprint(&described), Duration::from_nanos(newest as u64)))
}

fn is_current(saved: &LocalFile, fingerprint: &str) -> Result<bool> {
    if saved.size() < OwnFormat::HEADER_SIZE + FOOTER as u64 {
        return Ok(false);
    }
    let (mut end, checksum_at) = ([0; FINGERPRINT + 4], saved.size() - 4);
    saved.read_exact_at(&mut end, checksum_at - FINGERPRINT as u64)?;
    if !end.starts_with(fingerprint.as_bytes()) {
        return Ok(false);
    }
    let (mut checksum, mut buffer) = (crc32fast::Hasher::new(), vec![0; 64 << 10]);
    for at in (OwnFormat::HEADER_SIZE..checksum_at).step_by(buffer.len()) {
        interrupt::check()?;
        buffer.truncate(buffer.len().min((checksum_at - at) as usize));
        saved.read_exact_at(&mut buffer, at)?;
        checksum.update(&buffer);
    }
    Ok(end.ends_with(&checksum.finalize().to_le_bytes()))
}

struct Checksummed<W>(W, crc32fast::Hasher);

impl<W: Write> Write for Checksummed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| self.1.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
