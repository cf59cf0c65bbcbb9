//! Counts by word. Most words fit in their slot, so that counting one touches one cache line.

use std::hash::BuildHasher;
use std::ops::Range;
use std::thread::ThreadId;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::simd::prefetch;

/// A key's last byte holds its word's length, which is never 0 but in an empty slot.
pub const LONGEST_SHORT: usize = 15;
const FIRST_SLOTS: usize = 1 << 10;

/// For each length, the bits of a key that the word fills.
static MASKS: [u128; 16] = {
    let (mut masks, mut length) = ([0; 16], 0);
    while length < 16 {
        masks[length] = (1 << (8 * length)) - 1;
        length += 1;
    }
    masks
};

#[derive(Clone, Copy, Default)]
struct Slot {
    key: [u8; 16],
    count: u64,
}

/// A word whose slot is already on its way into the cache.
#[derive(Clone, Copy, Default)]
pub struct ShortWord {
    slot: Slot,
    home: usize,
}

struct LongWord {
    hash: u64,
    bytes: Range<usize>,
    count: u64,
}

pub struct Table {
    /// Open addressing with linear probing: a power of two of slots, at most half of them used.
    slots: Vec<Slot>,
    used: usize,
    /// Turns a hash into a slot's number. Working it out for each word is slow on some processors.
    shift: u32,
    /// Random, so that no text can be made to collide.
    seeds: [u64; 2],
    long: HashTable<LongWord>,
    long_bytes: Vec<u8>,
    long_hasher: RandomState,
    pub last_user: Option<ThreadId>,
}

impl Default for Table {
    fn default() -> Self {
        let hasher = RandomState::default();
        Self {
            slots: vec![Slot::default(); FIRST_SLOTS],
            used: 0,
            shift: u64::BITS - FIRST_SLOTS.ilog2(),
            seeds: [hasher.hash_one(1), hasher.hash_one(2)],
            long: HashTable::new(),
            long_bytes: Vec::new(),
            long_hasher: hasher,
            last_user: None,
        }
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.used + self.long.len()
    }

    pub fn add(&mut self, word: &[u8], count: u64) {
        self.reserve(1);
        self.add_reserved(word, count);
    }

    /// Makes room for that many new words. Words prepared earlier must not be added after it.
    #[inline]
    pub fn reserve(&mut self, more: usize) {
        if 2 * (self.used + more) > self.slots.len() {
            self.grow((2 * (self.used + more)).next_power_of_two());
        }
    }

    #[cold]
    fn grow(&mut self, size: usize) {
        let old = std::mem::replace(&mut self.slots, vec![Slot::default(); size]);
        (self.used, self.shift) = (0, u64::BITS - size.ilog2());
        self.add_slots(&old);
    }

    /// `head` is the 16 bytes from the word's start.
    #[inline(always)]
    pub fn prepare(&self, head: [u8; 16], length: usize, count: u64) -> ShortWord {
        let key = u128::from_le_bytes(head) & MASKS[length & 15] | (length as u128) << 120;
        self.prepare_slot(Slot { key: key.to_le_bytes(), count })
    }

    #[inline(always)]
    fn prepare_slot(&self, slot: Slot) -> ShortWord {
        let key = u128::from_le_bytes(slot.key);
        let (low, high) = (key as u64 ^ self.seeds[0], (key >> 64) as u64 ^ self.seeds[1]);
        let product = u128::from(low) * u128::from(high);
        let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        // The top bits keep slots in the same order as the table grows, so growing is sequential.
        let home = (hash >> self.shift) as usize;
        prefetch(&self.slots[home]);
        ShortWord { slot, home }
    }

    #[inline(always)]
    pub fn add_prepared(&mut self, words: &[ShortWord]) {
        let slots = &mut self.slots[..];
        for word in words {
            let found = &mut slots[find(slots, word)];
            if found.key != word.slot.key {
                found.key = word.slot.key;
                self.used += 1;
            }
            found.count += word.slot.count;
        }
    }

    pub fn add_reserved(&mut self, word: &[u8], count: u64) {
        if word.len() <= LONGEST_SHORT {
            return self.add_prepared(&[self.prepare_padded(word, count)]);
        }
        let hash = self.long_hasher.hash_one(word);
        let is_it =
            |long: &LongWord| long.hash == hash && self.long_bytes[long.bytes.clone()] == *word;
        let entry = self.long.entry(hash, is_it, |long| long.hash).or_insert_with(|| {
            self.long_bytes.extend_from_slice(word);
            let end = self.long_bytes.len();
            LongWord { hash, bytes: end - word.len()..end, count: 0 }
        });
        entry.into_mut().count += count;
    }

    fn prepare_padded(&self, word: &[u8], count: u64) -> ShortWord {
        let mut head = [0; 16];
        head[..word.len()].copy_from_slice(word);
        self.prepare(head, word.len(), count)
    }

    pub fn get(&self, word: &[u8]) -> Option<u64> {
        if word.len() <= LONGEST_SHORT {
            let count = self.slots[find(&self.slots, &self.prepare_padded(word, 0))].count;
            return (count > 0).then_some(count);
        }
        let is_it = |long: &LongWord| self.long_bytes[long.bytes.clone()] == *word;
        self.long.find(self.long_hasher.hash_one(word), is_it).map(|long| long.count)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&[u8], u64)> {
        let short = self.slots.iter().filter(|slot| !slot.is_empty());
        short
            .map(|slot| (&slot.key[..usize::from(slot.key[15])], slot.count))
            .chain(self.long_entries())
    }

    fn long_entries(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.long.iter().map(|long| (&self.long_bytes[long.bytes.clone()], long.count))
    }

    pub fn merged(self, other: Self) -> Self {
        let (mut large, small) =
            if self.len() < other.len() { (other, self) } else { (self, other) };
        large.add_slots(&small.slots);
        small.long_entries().for_each(|(word, count)| large.add_reserved(word, count));
        large
    }

    fn add_slots(&mut self, slots: &[Slot]) {
        const GROUP: usize = 256;
        let (mut taken, mut prepared) = ([Slot::default(); GROUP], [ShortWord::default(); GROUP]);
        for group in slots.chunks(GROUP) {
            // With no branch on emptiness, which could not be predicted.
            let mut count = 0;
            for slot in group {
                taken[count % GROUP] = *slot;
                count += usize::from(!slot.is_empty());
            }
            self.reserve(count);
            for (word, slot) in prepared.iter_mut().zip(&taken[..count]) {
                *word = self.prepare_slot(*slot);
            }
            self.add_prepared(&prepared[..count]);
        }
    }
}

impl Slot {
    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.key[15] == 0
    }
}

/// The word's slot, or the empty one where it belongs.
#[inline(always)]
fn find(slots: &[Slot], word: &ShortWord) -> usize {
    let mut at = word.home;
    while slots[at].key != word.slot.key && !slots[at].is_empty() {
        at = (at + 1) & (slots.len() - 1);
    }
    at
}
