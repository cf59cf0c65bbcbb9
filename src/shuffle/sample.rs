//! The keys from which ranges are cut.
//!
//! Processes that each read one share must agree on its borders. So the sample depends on the set
//! of keys alone, and not on their values or on when a spill came: it is those with the least hashes.

use std::collections::BTreeMap;

use twox_hash::XxHash3_128;

/// The start of a key is as good a border as all of it.
const KEPT_BYTES: usize = 256;

pub(super) struct Sample {
    size: usize,
    keys: BTreeMap<u128, Vec<u8>>,
    /// A hash from here up is too great.
    limit: u128,
}

impl Sample {
    pub fn new(size: usize) -> Self {
        Self { size, keys: BTreeMap::new(), limit: u128::MAX }
    }

    #[inline]
    pub fn offer(&mut self, key: &[u8]) {
        let key = &key[..key.len().min(KEPT_BYTES)];
        let hash = XxHash3_128::oneshot(key);
        if hash < self.limit {
            self.keys.entry(hash).or_insert_with(|| key.to_vec());
            if self.keys.len() > self.size {
                self.limit = self.keys.pop_last().map_or(0, |(hash, _)| hash);
            }
        }
    }

    pub fn into_keys(self) -> Vec<Vec<u8>> {
        self.keys.into_values().collect()
    }
}
