//! Word count: a SIMD pass finds the words of a buffer, and each thread counts into its own table.

mod table;
mod words;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow_array::builder::{BinaryBuilder, Int64Builder};
use arrow_array::{BinaryArray, Int64Array};
use rayon::prelude::*;
use table::Table;

use crate::batch::{Batch, Column, Content, Parser, unescaped};
use crate::error::{Error, Result};
use crate::input::Digest;
use crate::parallel::{Workers, interrupt};
use crate::record::writable::{read_vlong, write_vlong};
use crate::storage::FileInfo;

/// Fewer words than this are merged or sorted sooner than a thread wakes.
const WORTH_THREADS: usize = 1 << 14;

/// Counts the words of the values of a scan's batches.
#[derive(Default)]
pub struct WordCounter {
    /// A thread takes a table for the length of one buffer, so there is one for each thread.
    tables: Mutex<Vec<Table>>,
}

impl WordCounter {
    fn tables(&self) -> MutexGuard<'_, Vec<Table>> {
        self.tables.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_table<T>(&self, work: impl FnOnce(&mut Table) -> T) -> T {
        let taken = {
            // The table that this thread used last is likely still in its cache.
            let (mut tables, thread) = (self.tables(), std::thread::current().id());
            let own = tables.iter().position(|table| table.last_user == Some(thread));
            own.or(tables.len().checked_sub(1)).map(|at| tables.swap_remove(at))
        };
        let mut table = taken.unwrap_or_default();
        let outcome = work(&mut table);
        table.last_user = Some(std::thread::current().id());
        self.tables().push(table);
        outcome
    }

    pub fn add_text(&self, text: &[u8]) {
        self.with_table(|table| words::count(text, table));
    }

    /// Adds counts that `Counts::serialise` made.
    pub fn add_serialised(&self, mut bytes: &[u8]) -> Result<()> {
        let number = |bytes: &mut &[u8]| {
            let (number, length) = read_vlong(bytes)?;
            *bytes = &bytes[length..];
            u64::try_from(number).ok()
        };
        self.with_table(|table| {
            while !bytes.is_empty() {
                let (count, length) = (number(&mut bytes)?, number(&mut bytes)?);
                table.add(
                    bytes.split_off(..length as usize).filter(|word| !word.is_empty())?,
                    count,
                );
            }
            Some(())
        })
        .ok_or(Error::invalid("these are not serialised word counts"))
    }

    /// Merges the threads' tables, and leaves the counter empty.
    pub fn finish(&self, workers: &Workers) -> Result<Counts> {
        let mut tables = std::mem::take(&mut *self.tables());
        while tables.len() > 2 {
            interrupt::check()?;
            let merge_pair = |pair: Vec<Table>| pair.into_iter().reduce(Table::merged);
            tables = workers
                .pool()?
                .install(|| tables.into_par_iter().chunks(2).filter_map(merge_pair).collect());
        }
        Ok(Counts(tables.into_iter().reduce(Table::merged).unwrap_or_default()))
    }
}

impl Digest for WordCounter {
    /// False if the values are not text.
    type Output = bool;

    fn shows_keys(&self) -> bool {
        false
    }

    fn shortcut(&self, parser: &dyn Parser, bytes: &[u8], offset: u64) -> Option<bool> {
        self.add_text(parser.as_lines(bytes, offset)?);
        Some(true)
    }

    fn digest(&self, batch: Batch, _: &Arc<FileInfo>) -> (bool, usize) {
        let Column::Strings(values) = &batch.value else { return (batch.is_empty(), 0) };
        let mut text = Vec::with_capacity(values.data().len() + batch.len());
        for value in values.iter() {
            text.extend_from_slice(value);
            text.push(b'\n');
        }
        if values.content() == Content::Surrogates {
            text = unescaped(&text);
        }
        self.add_text(&text);
        (true, 0)
    }
}

/// How often each word occurs.
pub struct Counts(Table);

pub type Entry<'a> = (&'a [u8], u64);

impl Counts {
    pub fn distinct(&self) -> usize {
        self.0.len()
    }

    pub fn total(&self) -> u64 {
        self.0.entries().map(|(_, count)| count).sum()
    }

    pub fn get(&self, word: &[u8]) -> Option<u64> {
        self.0.get(word)
    }

    /// The commonest first; ties in the words' order.
    pub fn most_common(&self, most: usize) -> Vec<Entry<'_>> {
        let mut entries: Vec<_> = self.0.entries().collect();
        let order = |a: &Entry<'_>, b: &Entry<'_>| b.1.cmp(&a.1).then_with(|| a.0.cmp(b.0));
        if most < entries.len() {
            entries.select_nth_unstable_by(most, order);
            entries.truncate(most);
        }
        entries.sort_unstable_by(order);
        entries
    }

    /// Each reducer's words as Hadoop gives them: by `HashPartitioner`, and sorted by their bytes.
    pub fn partitions(&self, reducers: usize, workers: &Workers) -> Result<Vec<Vec<Entry<'_>>>> {
        // Sorting on a leading number spares most comparisons a visit to the word itself.
        let prefix = |word: &[u8]| {
            let mut bytes = [0; 8];
            bytes.iter_mut().zip(word).for_each(|(slot, &byte)| *slot = byte);
            u64::from_be_bytes(bytes)
        };
        let mut partitions = vec![Vec::new(); reducers];
        for (word, count) in self.0.entries() {
            partitions[partition(word, reducers)].push((prefix(word), word, count));
        }
        let sorted = partitions.into_iter().map(|mut entries| {
            interrupt::check()?;
            match entries.len() < WORTH_THREADS || workers.threads() == 1 {
                true => entries.sort_unstable(),
                false => workers.pool()?.install(|| entries.par_sort_unstable()),
            }
            Ok(entries.into_iter().map(|(_, word, count)| (word, count)).collect())
        });
        sorted.collect()
    }

    /// Each reducer's counts, to be shuffled to `WordCounter::add_serialised`.
    pub fn serialise(&self, reducers: usize) -> Vec<Vec<u8>> {
        let mut partitions = vec![Vec::new(); reducers];
        for (word, count) in self.0.entries() {
            let out = &mut partitions[partition(word, reducers)];
            write_vlong(count as i64, out);
            write_vlong(word.len() as i64, out);
            out.extend_from_slice(word);
        }
        partitions
    }
}

/// `entries` as columns, in pieces that Arrow's 32-bit offsets can hold.
pub fn columns(entries: &[Entry<'_>], workers: &Workers) -> Result<Vec<(BinaryArray, Int64Array)>> {
    const PIECE_BYTES: usize = 1 << 20;
    let pieces_of = |entries: &[Entry<'_>]| {
        let (mut words, mut counts, mut pieces) =
            (BinaryBuilder::new(), Int64Builder::new(), Vec::new());
        for (at, &(word, count)) in entries.iter().enumerate() {
            if let Some((later, _)) = entries.get(at + 16) {
                crate::simd::prefetch(&later[0]);
            }
            words.append_value(word);
            counts.append_value(count as i64);
            if words.values_slice().len() >= PIECE_BYTES || at + 1 == entries.len() {
                pieces.push((words.finish(), counts.finish()));
            }
        }
        pieces
    };
    if entries.len() < WORTH_THREADS {
        return Ok(pieces_of(entries));
    }
    Ok(workers
        .pool()?
        .install(|| entries.par_chunks(2 * WORTH_THREADS).flat_map_iter(pieces_of).collect()))
}

/// Hadoop's `HashPartitioner` over `Text.hashCode`.
fn partition(word: &[u8], reducers: usize) -> usize {
    if reducers == 1 {
        return 0;
    }
    let step = |hash: i32, &byte: &u8| hash.wrapping_mul(31).wrapping_add(i32::from(byte as i8));
    (word.iter().fold(1, step) & i32::MAX) as usize % reducers
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_kernel_agrees_with_a_plain_map() {
        let mut random = fastrand::Rng::with_seed(4);
        for round in 0..200 {
            let (counter, mut expected) = (WordCounter::default(), BTreeMap::new());
            let alphabet =
                [&b"ab \n"[..], b"abc\0\xff\x0b\x0c\t\r", b"aaaaaaaaaaaaaaaaaaab "][round % 3];
            for _ in 0..5 {
                let byte = |random: &mut fastrand::Rng| alphabet[random.usize(..alphabet.len())];
                let text: Vec<u8> =
                    (0..random.usize(..60 * round + 1)).map(|_| byte(&mut random)).collect();
                for word in text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
                    *expected.entry(word.to_vec()).or_insert(0) += 1;
                }
                let mut table = Table::default();
                words::count(&text, &mut table);
                counter.tables().push(table);
            }
            let workers = Workers::new(Some(2));
            for shuffled in counter.finish(&workers).unwrap().serialise(3) {
                counter.add_serialised(&shuffled).unwrap();
            }
            let counts = counter.finish(&workers).unwrap();
            assert!(expected.iter().all(|(word, &count)| counts.get(word) == Some(count)));
            let expected: Vec<_> =
                expected.iter().map(|(word, &count)| (&word[..], count)).collect();
            assert_eq!(counts.partitions(1, &workers).unwrap(), [expected]);
        }
    }
}
