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

/// A slot, its place in the table, and a small value.
const BYTES_FOR_EACH_KEY: usize = 112;
/// About how much larger objects are than their packed form.
const OBJECT_FACTOR: usize = 6;
const VALUES_BETWEEN_WEIGHINGS: usize = 16;

struct Slot {
    encoded: Range<usize>,
    /// The first key, unless it is plain.
    key: Option<Py<PyAny>>,
    value: Py<PyAny>,
}

#[derive(Default)]
pub struct Combiner {
    hasher: RandomState,
    table: HashTable<u32>,
    slots: Vec<Slot>,
    keys: Vec<u8>,
    /// The memory that is held, supposing that the function keeps all that it is given.
    pub weight: usize,
    /// The weight of the last value that was packed to find it, and how many more it stands for.
    weighed: (usize, usize),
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
        let Self { hasher, table, slots, keys, .. } = self;
        let key_of = |slot: &u32| &keys[slots[*slot as usize].encoded.clone()];
        let hash = hasher.hash_one(&encoded.bytes[..]);
        if let Some(slot) = table.find(hash, |slot| key_of(slot) == encoded.bytes) {
            let held = &mut slots[*slot as usize].value;
            let reduced = function.call1((&*held, value))?.unbind();
            std::mem::replace(held, reduced).drop_ref(function.py());
            return Ok(());
        }
        table.insert_unique(hash, slots.len() as u32, |slot| hasher.hash_one(key_of(slot)));
        let (start, key) = (keys.len(), (!encoded.is_plain).then(|| key.unbind()));
        keys.extend_from_slice(&encoded.bytes);
        let copies = if key.is_some() { OBJECT_FACTOR } else { 1 };
        slots.push(Slot { encoded: start..keys.len(), key, value: value.unbind() });
        self.weight += BYTES_FOR_EACH_KEY + copies * encoded.bytes.len();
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
        for Slot { encoded, key, value } in self.slots.drain(..) {
            emit(&self.keys[encoded], key.map(|key| key.into_bound(py)), value.into_bound(py))?;
        }
        self.table.clear();
        self.keys.clear();
        self.weight = 0;
        Ok(())
    }
}
