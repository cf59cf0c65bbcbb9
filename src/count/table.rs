//! Counts by word. Most words fit in their slot, so that counting one touches one cache line.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::Entry;
use crate::simd::prefetch;

/// A key's last byte holds its word's length, which is never 0 but in an empty slot.
pub const LONGEST_SHORT: usize = 15;
pub const FIRST_SLOTS: usize = 1 << 10;
/// A thread's own table grows to the first size, and on to the second if words repeat. Then it
/// takes in no new words, since the commonest have come.
const OWN_SLOTS: [usize; 2] = [1 << 18, 1 << 21];
const OWN_LONG_BYTES: [usize; 2] = [1 << 20, 32 << 20];
/// Words repeat if no more than one in this many is new to the table.
const REPEATS: usize = 3;
/// How many slots are fetched into the cache together.
const GROUP: usize = 256;
const COUNT_SIZE: usize = size_of::<u64>();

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

/// A long word's count, and then its bytes, lie at `at` in a buffer that holds many.
#[derive(Clone, Copy)]
struct LongWord {
    hash: u32,
    length: u32,
    at: usize,
}

/// Words with counts, on their way to another table.
#[derive(Default)]
pub struct Words {
    short: Vec<Slot>,
    long: Vec<LongWord>,
    long_bytes: Vec<u8>,
}

pub struct Table {
    /// Open addressing with linear probing.
    slots: Vec<Slot>,
    used: usize,
    /// How many slots may be used before the table grows.
    room: usize,
    /// Random, so that no text can be made to collide.
    seeds: [u64; 2],
    long: HashTable<LongWord>,
    long_bytes: Vec<u8>,
    long_hasher: RandomState,
    /// A shared table is dense and grows without limit. A thread's own is sparse, for speed.
    is_shared: bool,
    /// How many words it was given, and how many of those it set aside.
    given: usize,
    refused: usize,
    /// The new words that a thread's own table had no room for.
    pub set_aside: Words,
}

impl Default for Table {
    fn default() -> Self {
        let hasher = RandomState::default();
        Self {
            slots: vec![Slot::default(); FIRST_SLOTS],
            used: 0,
            room: FIRST_SLOTS / 2,
            seeds: [hasher.hash_one(1), hasher.hash_one(2)],
            long: HashTable::new(),
            long_bytes: Vec::new(),
            long_hasher: hasher,
            is_shared: false,
            given: 0,
            refused: 0,
            set_aside: Words::default(),
        }
    }
}

impl Table {
    /// Tables that start with different `extra_slots` double at different times.
    pub fn shared(extra_slots: usize) -> Self {
        let slots = vec![Slot::default(); FIRST_SLOTS + extra_slots];
        Self { is_shared: true, slots, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.used + self.long.len()
    }

    pub fn add(&mut self, word: &[u8], count: u64) {
        self.reserve(1);
        self.add_reserved(word, count);
    }

    /// Makes room for that many new words, if it may. Words prepared earlier must not be added
    /// after it.
    #[inline]
    pub fn reserve(&mut self, more: usize) {
        self.given += more;
        self.make_room(more);
    }

    #[inline]
    fn make_room(&mut self, more: usize) {
        while self.used + more > self.room && self.may_grow(self.slots.len(), OWN_SLOTS) {
            self.grow();
        }
    }

    fn may_grow(&self, size: usize, [usual, most]: [usize; 2]) -> bool {
        let repeats = REPEATS * (self.len() + self.refused) <= self.given;
        self.is_shared || size < if repeats { most } else { usual }
    }

    #[cold]
    fn grow(&mut self) {
        let size = 2 * self.slots.len();
        let old = std::mem::replace(&mut self.slots, vec![Slot::default(); size]);
        (self.used, self.room) = (0, if self.is_shared { size / 4 * 3 } else { size / 2 });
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
        let home = ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize;
        prefetch(&self.slots[home]);
        ShortWord { slot, home }
    }

    #[inline(always)]
    pub fn add_prepared(&mut self, words: &[ShortWord]) {
        let slots = &mut self.slots[..];
        for word in words {
            let found = &mut slots[find(slots, word)];
            if found.key == word.slot.key {
                found.count += word.slot.count;
            } else if self.used < self.room {
                *found = word.slot;
                self.used += 1;
            } else {
                self.set_aside.short.push(word.slot);
                self.refused += 1;
            }
        }
    }

    pub fn add_reserved(&mut self, word: &[u8], count: u64) {
        if word.len() <= LONGEST_SHORT {
            return self.add_prepared(&[self.prepare_padded(word, count)]);
        }
        let hash = self.long_hasher.hash_one(word) as u32;
        if let Some(long) = self.find_long(word, hash) {
            let sum = long.entry(&self.long_bytes).1 + count;
            self.long_bytes[long.at..][..COUNT_SIZE].copy_from_slice(&sum.to_ne_bytes());
        } else if self.may_grow(self.long_bytes.len(), OWN_LONG_BYTES) {
            let long = LongWord { hash, ..LongWord::append((word, count), &mut self.long_bytes) };
            self.long.insert_unique(spread(hash), long, |long| spread(long.hash));
        } else {
            self.set_aside.push_long((word, count));
            self.refused += 1;
        }
    }

    fn find_long(&self, word: &[u8], hash: u32) -> Option<LongWord> {
        let is_it = |long: &LongWord| long.hash == hash && long.entry(&self.long_bytes).0 == word;
        self.long.find(spread(hash), is_it).copied()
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
        let long = self.find_long(word, self.long_hasher.hash_one(word) as u32)?;
        Some(long.entry(&self.long_bytes).1)
    }

    /// Places number the slots, and then the buckets of the long words.
    #[inline]
    pub fn entry_at(&self, place: usize) -> Option<Entry<'_>> {
        match self.slots.get(place) {
            Some(slot) => (!slot.is_empty()).then(|| slot.entry()),
            None => Some(self.long.get_bucket(place - self.slots.len())?.entry(&self.long_bytes)),
        }
    }

    pub fn prefetch(&self, place: usize) {
        match self.slots.get(place) {
            Some(slot) => prefetch(slot),
            None => {
                let long = self.long.get_bucket(place - self.slots.len());
                long.into_iter().for_each(|long| prefetch(&self.long_bytes[long.at]));
            }
        }
    }

    pub fn places(&self) -> usize {
        self.slots.len() + self.long.num_buckets()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.places()).filter_map(|place| self.entry_at(place))
    }

    pub fn into_words(self) -> Words {
        let mut short = self.slots;
        short.retain(|slot| !slot.is_empty());
        Words { short, long: self.long.into_iter().collect(), long_bytes: self.long_bytes }
    }

    /// Leaves `words` empty.
    pub fn add_words(&mut self, words: &mut Words) {
        self.add_slots(&words.short);
        for (word, count) in words.long.iter().map(|long| long.entry(&words.long_bytes)) {
            self.add_reserved(word, count);
        }
        words.clear();
    }

    /// Merges the threads' own tables, of a vocabulary that needs no shards.
    pub fn merged(self, other: Self) -> Self {
        let (mut large, small) =
            if self.len() < other.len() { (other, self) } else { (self, other) };
        large.is_shared = true;
        large.add_slots(&small.slots);
        for (word, count) in small.long.iter().map(|long| long.entry(&small.long_bytes)) {
            large.add_reserved(word, count);
        }
        large
    }

    fn add_slots(&mut self, slots: &[Slot]) {
        let (mut taken, mut prepared) = ([Slot::default(); GROUP], [ShortWord::default(); GROUP]);
        for group in slots.chunks(GROUP) {
            // With no branch on emptiness, which could not be predicted.
            let mut count = 0;
            for slot in group {
                taken[count % GROUP] = *slot;
                count += usize::from(!slot.is_empty());
            }
            self.make_room(count);
            for (word, slot) in prepared.iter_mut().zip(&taken[..count]) {
                *word = self.prepare_slot(*slot);
            }
            self.add_prepared(&prepared[..count]);
        }
    }
}

impl Words {
    pub fn is_empty(&self) -> bool {
        self.short.is_empty() && self.long.is_empty()
    }

    /// Moves each word to the one of `hands` that `choose` names.
    pub fn deal(&mut self, hands: &mut [Self], choose: impl Fn(&[u8]) -> usize) {
        for slot in &self.short {
            hands[choose(slot.entry().0)].short.push(*slot);
        }
        for entry in self.long.iter().map(|long| long.entry(&self.long_bytes)) {
            hands[choose(entry.0)].push_long(entry);
        }
        self.clear();
    }

    fn push_long(&mut self, entry: Entry<'_>) {
        self.long.push(LongWord::append(entry, &mut self.long_bytes));
    }

    fn clear(&mut self) {
        self.short.clear();
        self.long.clear();
        self.long_bytes.clear();
    }
}

impl LongWord {
    fn append((word, count): Entry<'_>, bytes: &mut Vec<u8>) -> Self {
        let (at, size) = (bytes.len(), COUNT_SIZE + word.len());
        if bytes.capacity() - at < size {
            // Doubling would leave up to half of the memory unused.
            bytes.reserve_exact(size + at / 4);
        }
        bytes.extend_from_slice(&count.to_ne_bytes());
        bytes.extend_from_slice(word);
        Self { hash: 0, length: u32::try_from(word.len()).expect("a word is under 4 GiB"), at }
    }

    fn entry<'a>(&self, bytes: &'a [u8]) -> Entry<'a> {
        let (count, rest) = bytes[self.at..].split_first_chunk().expect("a count is there");
        (&rest[..self.length as usize], u64::from_ne_bytes(*count))
    }
}

/// hashbrown uses both the top and the bottom bits of a hash.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl Slot {
    #[inline(always)]
    fn entry(&self) -> Entry<'_> {
        (&self.key[..usize::from(self.key[15])], self.count)
    }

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
        at = if at + 1 == slots.len() { 0 } else { at + 1 };
    }
    at
}
