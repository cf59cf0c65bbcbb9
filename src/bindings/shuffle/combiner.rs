//! The values of each key, reduced as they come, so that a key is spilled seldom.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyInt, PyString};

use super::Object;
use super::keys::KeyEncoder;
use super::values::Packer;
use crate::shuffle::prefix;

/// A slot in a table that may be half empty, and a small value.
const BYTES_FOR_EACH_KEY: usize = 144;
/// About how much larger objects are than their packed form.
const OBJECT_FACTOR: usize = 6;
const VALUES_BETWEEN_WEIGHINGS: usize = 16;

struct Slot {
    /// All of a short key, which is then found with no look at other memory.
    start: u128,
    encoded: Range<usize>,
    /// The first key, unless it is plain.
    key: Option<Py<PyAny>>,
    value: Py<PyAny>,
}

#[derive(Default)]
pub struct Combiner {
    hasher: RandomState,
    slots: HashTable<Slot>,
    keys: Vec<u8>,
    /// The memory that is held, supposing that the function keeps all that it is given.
    pub weight: usize,
    /// The weight of the last value that was packed to find it, and how many more it stands for.
    weighed: (usize, usize),
}

/// A short key is not read again, so that growing the table touches no other memory.
#[inline]
fn hash_of(hasher: &RandomState, start: u128, key: &[u8]) -> u64 {
    if key.len() <= size_of_val(&start) { hasher.hash_one(start) } else { hasher.hash_one(key) }
}

impl Combiner {
    /// `encoded` holds `key`.
    #[inline]
    pub fn add<'py>(
        &mut self,
        (key, value): (Object<'py>, Object<'py>),
        encoded: &KeyEncoder,
        function: &Object<'py>,
        packer: &mut Packer,
    ) -> PyResult<()> {
        self.weight += self.weigh(&value, packer)?;
        let (Self { hasher, slots, keys, .. }, bytes) = (&mut *self, &encoded.bytes[..]);
        let start = prefix(bytes);
        let hash = hash_of(hasher, start, bytes);
        let is_same = |slot: &Slot| {
            (slot.start, slot.encoded.len()) == (start, bytes.len())
                && (bytes.len() <= size_of_val(&start) || keys[slot.encoded.clone()] == *bytes)
        };
        if let Some(Slot { value: held, .. }) = slots.find_mut(hash, is_same) {
            let reduced = function.call1((&*held, value))?.unbind();
            std::mem::replace(held, reduced).drop_ref(function.py());
            return Ok(());
        }
        let key = (!encoded.is_plain).then(|| key.unbind());
        let copies = if key.is_some() { OBJECT_FACTOR } else { 1 };
        let encoded = keys.len()..keys.len() + bytes.len();
        keys.extend_from_slice(bytes);
        let slot = Slot { start, encoded, key, value: value.unbind() };
        slots.insert_unique(hash, slot, |slot| {
            hash_of(hasher, slot.start, &keys[slot.encoded.clone()])
        });
        self.weight += BYTES_FOR_EACH_KEY + copies * bytes.len();
        Ok(())
    }

    #[inline]
    fn weigh(&mut self, value: &Object<'_>, packer: &mut Packer) -> PyResult<usize> {
        if value.is_exact_instance_of::<PyInt>() || value.is_exact_instance_of::<PyFloat>() {
            return Ok(0);
        }
        if value.is_exact_instance_of::<PyString>() || value.is_exact_instance_of::<PyBytes>() {
            return Ok(2 * value.len()?);
        }
        if self.weighed.1 == 0 {
            packer.bytes.clear();
            packer.pack(value, None)?;
            self.weighed = (OBJECT_FACTOR * packer.bytes.len(), VALUES_BETWEEN_WEIGHINGS);
        }
        self.weighed.1 -= 1;
        Ok(self.weighed.0)
    }

    /// Gives `emit` each encoded key, the key itself unless it is plain, and its value.
    pub fn drain<'py>(
        &mut self,
        py: Python<'py>,
        mut emit: impl FnMut(&[u8], Option<Object<'py>>, Object<'py>) -> PyResult<()>,
    ) -> PyResult<()> {
        for Slot { encoded, key, value, .. } in self.slots.drain() {
            emit(&self.keys[encoded], key.map(|key| key.into_bound(py)), value.into_bound(py))?;
        }
        self.keys.clear();
        self.weight = 0;
        Ok(())
    }
}
