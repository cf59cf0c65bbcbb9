//! Counts by word. Most words fit in their slot, so that counting one touches one cache line.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use super::Entry;
use super::long::{LongList, LongTable};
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
#[repr(C)]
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

/// Random, so that no text can be made to collide. Tables with the same seeds hold their words in
/// the same order.
#[derive(Clone, Copy)]
pub struct Seeds([u64; 2]);

impl Default for Seeds {
    fn default() -> Self {
        let hasher = RandomState::default();
        Self([hasher.hash_one(1), hasher.hash_one(2)])
    }
}

/// Words with counts, on their way to another table.
#[derive(Default)]
pub struct Words {
    short: Vec<Slot>,
    long: LongList,
}

pub struct Table {
    /// Open addressing with linear probing.
    slots: Vec<Slot>,
    used: usize,
    /// How many slots may be used before the table grows.
    room: usize,
    seeds: Seeds,
    long: LongTable,
    /// A shared table is dense and grows without limit. A thread's own is sparse, for speed.
    is_shared: bool,
    /// How many words it was given, and how many of those it set aside.
    given: usize,
    refused: usize,
    /// The new words that a thread's own table had no room for.
    pub set_aside: Words,
}

impl Table {
    /// A thread's own table.
    pub fn own(seeds: Seeds) -> Self {
        Self {
            slots: vec![Slot::default(); FIRST_SLOTS],
            used: 0,
            room: FIRST_SLOTS / 2,
            seeds,
            long: LongTable::default(),
            is_shared: false,
            given: 0,
            refused: 0,
            set_aside: Words::default(),
        }
    }

    /// Tables that start with different `extra_slots` double at different times.
    pub fn shared(extra_slots: usize) -> Self {
        let slots = vec![Slot::default(); FIRST_SLOTS + extra_slots];
        Self { is_shared: true, slots, ..Self::own(Seeds::default()) }
    }

    pub fn len(&self) -> usize {
        self.used + self.long.len()
    }

    pub fn add(&mut self, word: &[u8], count: u64) {
        self.reserve(1);
        if word.len() <= LONGEST_SHORT {
            self.add_prepared(&[self.prepare_padded(word, count)]);
        } else {
            self.add_long((word, count), self.prepare_long(word));
        }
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
        // Each step touches fresh memory and moves every word, so a small table takes two at once.
        let is_small = !self.is_shared && self.slots.len() < OWN_SLOTS[0];
        let size = self.slots.len() * if is_small { 4 } else { 2 };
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
        let (low, high) = (key as u64 ^ self.seeds.0[0], (key >> 64) as u64 ^ self.seeds.0[1]);
        let product = u128::from(low) * u128::from(high);
        let hash = (product as u64 ^ (product >> 64) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        // The top bits keep slots in the same order as the table grows, so growing is sequential.
        let home = ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize;
        // A quarter of the slots lie across two cache lines.
        prefetch(&self.slots[home].key);
        prefetch(&self.slots[home].count);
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

    /// The hash that `add_long` takes.
    #[inline]
    pub fn prepare_long(&self, word: &[u8]) -> u32 {
        self.long.prepare(word)
    }

    pub fn add_long(&mut self, entry: Entry<'_>, hash: u32) {
        let has_room = self.may_grow(self.long.stored_bytes(), OWN_LONG_BYTES);
        if !self.long.add(entry, hash, has_room) {
            self.set_aside.long.push(entry);
            self.refused += 1;
        }
    }

    pub fn prepare_padded(&self, word: &[u8], count: u64) -> ShortWord {
        let mut head = [0; 16];
        head[..word.len()].copy_from_slice(word);
        self.prepare(head, word.len(), count)
    }

    pub fn get(&self, word: &[u8]) -> Option<u64> {
        if word.len() <= LONGEST_SHORT {
            let count = self.slots[find(&self.slots, &self.prepare_padded(word, 0))].count;
            return (count > 0).then_some(count);
        }
        self.long.get(word)
    }

    /// Places number the slots, and then the buckets of the long words.
    #[inline]
    pub fn entry_at(&self, place: usize) -> Option<Entry<'_>> {
        match self.slots.get(place) {
            Some(slot) => (!slot.is_empty()).then(|| slot.entry()),
            None => self.long.buckets.entry_at(place - self.slots.len()),
        }
    }

    pub fn prefetch(&self, place: usize) {
        match self.slots.get(place) {
            Some(slot) => prefetch(slot),
            None => self.long.buckets.prefetch(place - self.slots.len()),
        }
    }

    pub fn places(&self) -> usize {
        self.slots.len() + self.long.buckets.places()
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        (0..self.places()).filter_map(|place| self.entry_at(place))
    }

    pub fn into_words(self) -> Words {
        let mut short = self.slots;
        short.retain(|slot| !slot.is_empty());
        Words { short, long: self.long.buckets }
    }

    /// Leaves `words` empty.
    pub fn add_words(&mut self, words: &mut Words) {
        self.add_slots(&words.short);
        self.add_long_list(&words.long);
        words.clear();
    }

    /// Merges the threads' own tables, of a vocabulary that needs no shards.
    pub fn merged(self, other: Self) -> Self {
        let (mut large, small) =
            if self.len() < other.len() { (other, self) } else { (self, other) };
        (large.is_shared, large.room) = (true, large.slots.len() / 4 * 3);
        // With the same seeds, this is one pass over both. It fills the table from the front, so
        // the front must not overflow even if all the words are new.
        while large.used + small.used > large.slots.len() / 8 * 7 {
            large.grow();
        }
        large.add_slots(&small.slots);
        large.add_long_list(&small.long.buckets);
        large
    }

    fn add_long_list(&mut self, list: &LongList) {
        let mut prepared = Vec::new();
        for start in (0..list.places()).step_by(GROUP) {
            let group = start..list.places().min(start + GROUP);
            group.clone().for_each(|place| list.prefetch(place));
            let entries = group.filter_map(|place| list.entry_at(place));
            prepared.extend(entries.map(|entry| (entry, self.prepare_long(entry.0))));
            for (entry, hash) in prepared.drain(..) {
                self.add_long(entry, hash);
            }
        }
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
        self.short.is_empty() && self.long.places() == 0
    }

    /// Moves each word to the one of `hands` that `choose` names.
    pub fn deal(&mut self, hands: &mut [Self], choose: impl Fn(&[u8]) -> usize) {
        for slot in &self.short {
            hands[choose(slot.entry().0)].short.push(*slot);
        }
        for entry in (0..self.long.places()).filter_map(|place| self.long.entry_at(place)) {
            hands[choose(entry.0)].long.push(entry);
        }
        self.clear();
    }

    fn clear(&mut self) {
        self.short.clear();
        self.long.clear();
    }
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
