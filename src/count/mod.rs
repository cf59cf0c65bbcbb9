//! Word count: a SIMD pass finds the words of a buffer, and each thread counts the common ones in
//! its own table. The rest go to tables that all threads share.

mod letters;
mod long;
mod lowercase;
mod rule;
mod runs;
mod shards;
mod table;
mod words;

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::ThreadId;

pub use rule::WordRule;
pub use runs::{Order, Runs, WordBatch};
use shards::{Router, Shards};
use table::{Seeds, Table, Words};

use crate::batch::{Batch, Column, Content, Parser, unescaped};
use crate::error::{Error, Result};
use crate::input::Consumer;
use crate::parallel::{Workers, interrupt};
use crate::record::writable::{read_vlong, write_vlong};
use crate::storage::FileInfo;

/// The threads' tables are merged into one, with no shards, if fewer words than this must move.
const WORTH_SHARDS: usize = 1 << 20;
/// How many bytes are counted at once, which bounds the words that are set aside meanwhile.
const STRETCH: usize = 512 << 10;

/// Counts the words of the values of a scan's batches.
#[derive(Default)]
pub struct WordCounter {
    rule: WordRule,
    seeds: Seeds,
    /// A thread takes a desk for the length of one buffer, so there is one for each thread.
    desks: Mutex<Vec<Desk>>,
    shards: Arc<Shards>,
}

struct Desk {
    table: Table,
    scratch: Vec<Words>,
    last_user: Option<ThreadId>,
}

impl WordCounter {
    pub fn new(rule: WordRule) -> Self {
        Self { rule, ..Self::default() }
    }

    fn desks(&self) -> MutexGuard<'_, Vec<Desk>> {
        self.desks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_table<T>(&self, work: impl FnOnce(&mut Table) -> T) -> T {
        let user = Some(std::thread::current().id());
        let taken = {
            // The table that this thread used last is likely still in its cache.
            let mut desks = self.desks();
            let own = desks.iter().position(|desk| desk.last_user == user);
            own.or(desks.len().checked_sub(1)).map(|at| desks.swap_remove(at))
        };
        let new = || Desk { table: Table::own(self.seeds), scratch: Vec::new(), last_user: user };
        let mut desk = Desk { last_user: user, ..taken.unwrap_or_else(new) };
        let outcome = work(&mut desk.table);
        self.shards.add(&mut desk.table.set_aside, &mut desk.scratch);
        self.desks().push(desk);
        outcome
    }

    pub fn add_values(&self, values: impl Iterator<Item: AsRef<[u8]>>) {
        self.rule.count_values(values, self);
    }

    /// Adds counts that `Counts::serialise` made.
    pub fn add_serialised(&self, mut bytes: &[u8]) -> Result<()> {
        let number = |bytes: &mut &[u8]| {
            let (number, length) = read_vlong(bytes)?;
            *bytes = &bytes[length..];
            u64::try_from(number).ok()
        };
        while !bytes.is_empty() {
            interrupt::check()?;
            let later = bytes.len().saturating_sub(STRETCH);
            self.with_table(|table| {
                while bytes.len() > later {
                    let (count, length) = (number(&mut bytes)?, number(&mut bytes)?);
                    let word =
                        bytes.split_off(..length as usize).filter(|word| !word.is_empty())?;
                    table.add(word, count);
                }
                Some(())
            })
            .ok_or(Error::invalid("these are not serialised word counts"))?;
        }
        Ok(())
    }

    /// Merges the threads' tables, and leaves the counter empty.
    pub fn finish(&self, workers: &Workers) -> Result<Counts> {
        let desks = std::mem::take(&mut *self.desks());
        let sizes = || desks.iter().map(|desk| desk.table.len());
        let to_move = sizes().sum::<usize>() - sizes().max().unwrap_or(0);
        if to_move < WORTH_SHARDS && self.shards.is_empty() {
            let table = desks.into_iter().map(|desk| desk.table).reduce(Table::merged);
            let table = table.unwrap_or_else(|| Table::own(self.seeds));
            return Ok(Counts { tables: vec![table], router: None });
        }
        workers.run_all(desks.into_iter().map(|Desk { table, mut scratch, .. }| {
            let shards = self.shards.clone();
            move || shards.add(&mut table.into_words(), &mut scratch)
        }))?;
        Ok(Counts { tables: self.shards.take(), router: Some(self.shards.router.clone()) })
    }
}

impl Consumer for WordCounter {
    /// False if the values are not text.
    type Output = bool;

    fn shows_keys(&self) -> bool {
        false
    }

    fn shortcut(&self, parser: &dyn Parser, bytes: &[u8], offset: u64) -> Option<bool> {
        self.rule.count_lines(parser.as_lines(bytes, offset)?, self).map(|()| true)
    }

    fn consume(&self, batch: Batch, _: &Arc<FileInfo>) -> (bool, usize) {
        if let Column::Rows(rows) = batch.values() {
            let texts: Option<Vec<_>> = (0..batch.len()).map(|row| rows.only_text(row)).collect();
            let add = |texts: Vec<_>| self.add_values(texts.into_iter().map(without_escapes));
            return (texts.map(add).is_some(), 0);
        }
        let Column::Strings(values) = batch.values() else { return (batch.is_empty(), 0) };
        match values.content() {
            Content::Surrogates => self.add_values(values.iter().map(without_escapes)),
            _ => self.add_values(values.iter()),
        }
        (true, 0)
    }
}

/// Turns the surrogates that stand for bad bytes back into those. All surrogates start with 0xED.
fn without_escapes(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(0xed, text).is_some() { unescaped(text).into() } else { text.into() }
}

/// Cuts `text` into pieces of `size` bytes or more. Each but the first starts at a `border`.
fn stretches(
    mut text: &[u8],
    size: usize,
    border: impl Fn(u8) -> bool,
) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let more = text.get(size..).and_then(|after| after.iter().position(|&byte| border(byte)));
        let end = more.map_or(text.len(), |more| size + more);
        text.split_off(..end).filter(|piece| !piece.is_empty())
    })
}

/// How often each word occurs.
pub struct Counts {
    /// No word is in two of them.
    tables: Vec<Table>,
    /// `None` if there is only one table.
    router: Option<Router>,
}

pub type Entry<'a> = (&'a [u8], u64);

impl Counts {
    pub fn distinct(&self) -> usize {
        self.tables.iter().map(Table::len).sum()
    }

    pub fn total(&self) -> Result<u64> {
        let total = |table: &Table| table.entries().map(|(_, count)| count).sum::<u64>();
        self.tables.iter().map(|table| interrupt::check().map(|()| total(table))).sum()
    }

    pub fn get(&self, word: &[u8]) -> Option<u64> {
        self.tables[self.router.as_ref().map_or(0, |router| router.shard(word))].get(word)
    }

    /// Each reducer's counts, to be shuffled to `WordCounter::add_serialised`.
    pub fn serialise(&self, reducers: usize) -> Result<Vec<Vec<u8>>> {
        let mut partitions = vec![Vec::new(); reducers];
        for table in &self.tables {
            interrupt::check()?;
            for (word, count) in table.entries() {
                let out = &mut partitions[partition(word, reducers)];
                write_vlong(count as i64, out);
                write_vlong(word.len() as i64, out);
                out.extend_from_slice(word);
            }
        }
        Ok(partitions)
    }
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
                let mut table = Table::own(counter.seeds);
                words::count_runs(&text, &letters::NotSpace, &mut table);
                counter.desks().push(Desk { table, scratch: Vec::new(), last_user: None });
            }
            let workers = Workers::new(Some(2));
            for shuffled in counter.finish(&workers).unwrap().serialise(3).unwrap() {
                counter.add_serialised(&shuffled).unwrap();
            }
            let counts = Arc::new(counter.finish(&workers).unwrap());
            assert!(expected.iter().all(|(word, &count)| counts.get(word) == Some(count)));
            let runs = Runs::new(&counts, Order::Words, 1, &workers).unwrap();
            let pieces: Vec<_> = runs.of_reducer(0).flat_map(|run| runs.sorted(run)).collect();
            let words = pieces.iter().flat_map(|(words, _)| words.iter().flatten());
            assert!(words.eq(expected.keys()));
        }
    }
}
