//! Entries in any order, into sorted runs on disk.

use std::ops::Range;

use super::entry::{Entry, prefix};
use super::run::RunWriter;
use super::sample::Sample;
use super::spill::SpillFile;
use crate::error::Result;

/// An item is this many bytes of an entry's key, and then four of the entry's offset.
const DIGIT_BYTES: usize = 12;
/// So few entries are quicker compared whole.
const FEW: usize = 8;

pub struct Sorter {
    file: SpillFile,
    memory: usize,
    keeps_repeats: bool,
    entries: Vec<u8>,
    items: Vec<u128>,
    sample: Sample,
    runs: Vec<Range<u64>>,
}

pub struct Sorted {
    /// Where in the file each run is.
    pub runs: Vec<Range<u64>>,
    pub sample: Vec<Vec<u8>>,
}

#[inline]
fn item(key: &[u8], offset: u32) -> u128 {
    prefix(key) >> 32 << 32 | u128::from(offset)
}

#[inline]
fn entry_of(entries: &[u8], item: u128) -> Entry<'_> {
    Entry::parse(&entries[item as u32 as usize..]).expect("an item points at a whole entry")
}

impl Sorter {
    /// Unless it `keeps_repeats`, a run has only the first entry for each key.
    pub fn new(file: SpillFile, memory: u32, sample_size: usize, keeps_repeats: bool) -> Self {
        let (memory, sample) = (memory as usize, Sample::new(sample_size));
        let (entries, items, runs) = Default::default();
        Self { file, memory, keeps_repeats, entries, items, sample, runs }
    }

    /// Once this returns true, `spill` must come before the next entry.
    #[inline]
    #[must_use]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> bool {
        self.sample.offer(key);
        self.items.push(item(key, self.entries.len() as u32));
        Entry::put(&mut self.entries, key, value);
        self.entries.len() + size_of_val(&self.items[..]) >= self.memory
    }

    pub fn spill(&mut self) -> Result<()> {
        if self.items.is_empty() {
            return Ok(());
        }
        self.sort();
        self.runs.push(self.file.append(|out| {
            let (mut writer, mut last) = (RunWriter::new(out), None);
            for entry in self.items.iter().map(|item| entry_of(&self.entries, *item)) {
                if self.keeps_repeats || last.replace(entry.key) != Some(entry.key) {
                    writer.push(entry)?;
                }
            }
            writer.finish()
        })?);
        self.entries.clear();
        self.items.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Sorted> {
        self.spill()?;
        Ok(Sorted { runs: self.runs, sample: self.sample.into_keys() })
    }

    /// Sorts plain numbers, and then those that tie by their keys' next bytes. The offsets keep
    /// equal keys in order.
    fn sort(&mut self) {
        let key_from = |depth: usize, item: u128| {
            entry_of(&self.entries, item).key.get(depth..).unwrap_or_default()
        };
        let mut unsorted = vec![(0..self.items.len(), DIGIT_BYTES)];
        while let Some((range, depth)) = unsorted.pop() {
            let (mut end, items) = (range.start, &mut self.items[range]);
            items.sort_unstable();
            for ties in items.chunk_by_mut(|left, right| left >> 32 == right >> 32) {
                end += ties.len();
                if ties.len() <= FEW {
                    ties.sort_by_key(|item| key_from(depth, *item));
                    continue;
                }
                let first = key_from(depth, ties[0]);
                if ties.iter().any(|item| key_from(depth, *item) != first) {
                    ties.iter_mut().for_each(|it| *it = item(key_from(depth, *it), *it as u32));
                    unsorted.push((end - ties.len()..end, depth + DIGIT_BYTES));
                }
            }
        }
    }
}
