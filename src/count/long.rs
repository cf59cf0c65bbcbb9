//! Counts of the words that are too long for a slot.
//!
//! They are rare, so each is a cache miss. Unlike a library's table, this one can be asked to
//! fetch a word's bucket ahead of its use.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::Entry;
use crate::simd::prefetch;

const FIRST_BUCKETS: usize = 16;
const COUNT_SIZE: usize = size_of::<u64>();

/// A word's count, and then its bytes, lie at `at` in the buffer of its list.
#[derive(Clone, Copy, Default)]
struct LongWord {
    hash: u32,
    /// 0 marks a gap.
    length: u32,
    at: usize,
}

/// Words with their counts, and perhaps gaps between them.
#[derive(Default)]
pub struct LongList {
    words: Vec<LongWord>,
    bytes: Vec<u8>,
}

impl LongList {
    pub fn places(&self) -> usize {
        self.words.len()
    }

    pub fn entry_at(&self, place: usize) -> Option<Entry<'_>> {
        let word = self.words.get(place).filter(|word| word.length > 0)?;
        let (count, rest) = self.bytes[word.at..].split_first_chunk().expect("a count is there");
        Some((&rest[..word.length as usize], u64::from_ne_bytes(*count)))
    }

    pub fn prefetch(&self, place: usize) {
        if let Some(first) = self.words.get(place).and_then(|word| self.bytes.get(word.at)) {
            prefetch(first);
        }
    }

    pub fn push(&mut self, entry: Entry<'_>) {
        let word = self.store(entry, 0);
        self.words.push(word);
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.bytes.clear();
    }

    fn store(&mut self, (word, count): Entry<'_>, hash: u32) -> LongWord {
        let (at, size) = (self.bytes.len(), COUNT_SIZE + word.len());
        if self.bytes.capacity() - at < size {
            // Doubling would leave up to half of the memory unused.
            self.bytes.reserve_exact(size + at / 4);
        }
        self.bytes.extend_from_slice(&count.to_ne_bytes());
        self.bytes.extend_from_slice(word);
        LongWord { hash, length: u32::try_from(word.len()).expect("a word is under 4 GiB"), at }
    }
}

pub struct LongTable {
    /// Open addressing with linear probing.
    pub buckets: LongList,
    used: usize,
    hasher: RandomState,
}

impl Default for LongTable {
    fn default() -> Self {
        let words = vec![LongWord::default(); FIRST_BUCKETS];
        let buckets = LongList { words, bytes: Vec::new() };
        Self { buckets, used: 0, hasher: RandomState::default() }
    }
}

impl LongTable {
    pub fn len(&self) -> usize {
        self.used
    }

    pub fn stored_bytes(&self) -> usize {
        self.buckets.bytes.len()
    }

    /// The word's hash. Its bucket starts on its way into the cache.
    #[inline]
    pub fn prepare(&self, word: &[u8]) -> u32 {
        let hash = self.hasher.hash_one(word) as u32;
        prefetch(&self.buckets.words[self.home(hash)]);
        hash
    }

    pub fn get(&self, word: &[u8]) -> Option<u64> {
        Some(self.buckets.entry_at(self.find(word, self.prepare(word)))?.1)
    }

    /// False if the word is new, and so was left out for want of `may_insert`.
    pub fn add(&mut self, (word, count): Entry<'_>, hash: u32, may_insert: bool) -> bool {
        let place = self.find(word, hash);
        if let Some((_, earlier)) = self.buckets.entry_at(place) {
            let stored = &mut self.buckets.bytes[self.buckets.words[place].at..][..COUNT_SIZE];
            stored.copy_from_slice(&(earlier + count).to_ne_bytes());
            return true;
        }
        if may_insert {
            self.buckets.words[place] = self.buckets.store((word, count), hash);
            self.used += 1;
            if self.used > self.buckets.places() / 4 * 3 {
                self.grow();
            }
        }
        may_insert
    }

    /// The top bits keep buckets in the same order as the table grows, so growing is sequential.
    fn home(&self, hash: u32) -> usize {
        ((u128::from(hash) * self.buckets.places() as u128) >> 32) as usize
    }

    /// The word's bucket, or the gap where it belongs.
    fn find(&self, word: &[u8], hash: u32) -> usize {
        let is_it = |place| self.buckets.entry_at(place).is_some_and(|entry| entry.0 == word);
        self.probe(hash, |place| self.buckets.words[place].hash == hash && is_it(place))
    }

    fn probe(&self, hash: u32, is_it: impl Fn(usize) -> bool) -> usize {
        let mut place = self.home(hash);
        while self.buckets.words[place].length > 0 && !is_it(place) {
            place = (place + 1) & (self.buckets.places() - 1);
        }
        place
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![LongWord::default(); 2 * self.buckets.places()];
        let old = std::mem::replace(&mut self.buckets.words, larger);
        for word in old.into_iter().filter(|word| word.length > 0) {
            let gap = self.probe(word.hash, |_| false);
            self.buckets.words[gap] = word;
        }
    }
}
