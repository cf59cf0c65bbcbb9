//! Puts counts in order a little at a time.
//!
//! One pass deals the words into runs, each a narrow range of the order, at four bytes a word. A
//! run is sorted only when it is asked for, so the first word comes early and Ctrl-C is prompt.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::builder::{BinaryBuilder, Int64Builder};
use arrow_array::{BinaryArray, Int64Array};

use super::table::Table;
use super::{Counts, Entry, partition};
use crate::error::Result;
use crate::parallel::Workers;

/// About how many words a run has. They are sorted within the processor's cache.
const RUN_WORDS: usize = 1 << 14;
/// How many words are sampled for each border between runs.
const SAMPLES_PER_RUN: usize = 32;
/// Columns are cut at this size, so that Arrow's 32-bit offsets can hold them.
const PIECE_BYTES: usize = 1 << 20;
/// One job deals the words in this many of a table's places.
const PLACES_PER_JOB: usize = 1 << 19;
/// How many words ahead the next is fetched into the cache.
const PREFETCH_DISTANCE: usize = 16;

#[derive(Clone, Copy)]
pub enum Order {
    /// By the words' bytes, as Hadoop gives them.
    Words,
    /// The commonest first, and ties by their bytes.
    Commonest,
}

/// Some consecutive words, and their counts.
pub type WordBatch = (BinaryArray, Int64Array);

pub struct Runs {
    counts: Arc<Counts>,
    order: Order,
    runs_per_reducer: usize,
    dealt: Vec<Dealt>,
}

/// Some of a table's words by run: those of run `n` are at `places[starts[n]..starts[n + 1]]`.
struct Dealt {
    table: usize,
    places: Vec<u32>,
    starts: Vec<u32>,
    is_utf8: bool,
}

/// Leading numbers spare most comparisons a visit to the word itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key<Word> {
    rank: u64,
    head: u128,
    word: Word,
}

impl Order {
    fn key(self, (word, count): Entry<'_>) -> Key<&[u8]> {
        let (mut head, length) = ([0; 16], word.len().min(16));
        head[..length].copy_from_slice(&word[..length]);
        let rank = match self {
            Self::Words => 0,
            Self::Commonest => u64::MAX - count,
        };
        Key { rank, head: u128::from_be_bytes(head), word }
    }
}

impl Runs {
    /// Reducers get their words by Hadoop's `HashPartitioner`.
    pub fn new(
        counts: &Arc<Counts>,
        order: Order,
        reducers: usize,
        workers: &Workers,
    ) -> Result<Self> {
        let borders = Arc::new(borders(counts, order, reducers));
        let mut jobs = Vec::new();
        for (number, places) in counts.tables.iter().map(Table::places).enumerate() {
            for start in (0..places).step_by(PLACES_PER_JOB) {
                let range = start..places.min(start + PLACES_PER_JOB);
                let (counts, borders) = (counts.clone(), borders.clone());
                jobs.push(move || Dealt::new(&counts, (number, range), order, &borders, reducers));
            }
        }
        let dealt = workers.run_all(jobs.into_iter())?;
        Ok(Self { counts: counts.clone(), order, runs_per_reducer: borders.len() + 1, dealt })
    }

    /// The numbers of a reducer's runs, in order.
    pub fn of_reducer(&self, reducer: usize) -> Range<usize> {
        reducer * self.runs_per_reducer..(reducer + 1) * self.runs_per_reducer
    }

    pub fn is_utf8(&self) -> bool {
        self.dealt.iter().all(|dealt| dealt.is_utf8)
    }

    pub fn sorted(&self, run: usize) -> Vec<WordBatch> {
        let mut entries = Vec::with_capacity(RUN_WORDS);
        for Dealt { table, places, starts, .. } in &self.dealt {
            let table = &self.counts.tables[*table];
            let places = &places[starts[run] as usize..starts[run + 1] as usize];
            for (at, &place) in places.iter().enumerate() {
                if let Some(&later) = places.get(at + PREFETCH_DISTANCE) {
                    table.prefetch(later as usize);
                }
                let entry = table.entry_at(place as usize).expect("a word was found there");
                entries.push((self.order.key(entry), entry.1));
            }
        }
        entries.sort_unstable();
        let (mut words, mut counts) = (BinaryBuilder::new(), Int64Builder::new());
        let mut pieces = Vec::new();
        for (at, (key, count)) in entries.iter().enumerate() {
            words.append_value(key.word);
            counts.append_value(*count as i64);
            if words.values_slice().len() >= PIECE_BYTES || at + 1 == entries.len() {
                pieces.push((words.finish(), counts.finish()));
            }
        }
        pieces
    }
}

/// Where one run ends and the next begins. Words are shared out by hash, so the first table is a
/// fair sample of all.
fn borders(counts: &Counts, order: Order, reducers: usize) -> Vec<Key<Vec<u8>>> {
    let spacing = (RUN_WORDS / SAMPLES_PER_RUN / counts.tables.len()).saturating_mul(reducers);
    let sample = counts.tables[0].entries().step_by(spacing);
    let mut keys: Vec<_> = sample.map(|entry| order.key(entry)).collect();
    keys.sort_unstable();
    let borders = keys.into_iter().step_by(SAMPLES_PER_RUN).skip(1);
    borders.map(|Key { rank, head, word }| Key { rank, head, word: word.to_vec() }).collect()
}

impl Dealt {
    fn new(
        counts: &Counts,
        (table, range): (usize, Range<usize>),
        order: Order,
        borders: &[Key<Vec<u8>>],
        reducers: usize,
    ) -> Self {
        let mut starts = vec![0; reducers * (borders.len() + 1) + 1];
        let (mut found, mut is_utf8) = (Vec::new(), true);
        for place in range {
            let Some(entry @ (word, _)) = counts.tables[table].entry_at(place) else { continue };
            let key = order.key(entry);
            let passed = borders.partition_point(|Key { rank, head, word }| {
                Key { rank: *rank, head: *head, word: &word[..] } <= key
            });
            let run = partition(word, reducers) * (borders.len() + 1) + passed;
            starts[run] += 1;
            found.push((run, u32::try_from(place).expect("a table has fewer places")));
            is_utf8 &= word.is_ascii() || str::from_utf8(word).is_ok();
        }
        // A counting sort: each count becomes its run's end, and then moves back to its start.
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut places = vec![0; found.len()];
        for (run, place) in found.into_iter().rev() {
            starts[run] -= 1;
            places[starts[run] as usize] = place;
        }
        Self { table, places, starts, is_utf8 }
    }
}
