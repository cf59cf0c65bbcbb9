//! One task's records, into sorted runs.
//!
//! | Verb | An entry's key | Its value |
//! |---|---|---|
//! | The keyed ones | The key | The key and the value, packed |
//! | `FirstOfEach` | The key | The record's position, and the record |
//! | `InputOrder`, after that | The position | The key, and the record |
//! | `Numbered` | The position | The record |
//! | `Permuted`, after that | A hash of the record's number | The record |

use std::collections::HashMap;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use twox_hash::XxHash3_128;

use super::combiner::Combiner;
use super::keys::KeyEncoder;
use super::reduce_side::ReduceSide;
use super::values::Packer;
use super::{Object, Pauses, PySpillFile, Verb, damaged};
use crate::bindings::handover::{Chain, keyed, not_the_end};
use crate::bindings::released::released;
use crate::error::Result;
use crate::shuffle::{Sorter, put_length};

/// A position is a task's number and a record's number in it.
const TASK_BYTES: usize = 4;
const POSITION_BYTES: usize = TASK_BYTES + 8;

fn position(task: u32, count: u64) -> [u8; POSITION_BYTES] {
    let mut position = [0; POSITION_BYTES];
    position[..TASK_BYTES].copy_from_slice(&task.to_be_bytes());
    position[TASK_BYTES..].copy_from_slice(&count.to_be_bytes());
    position
}

/// How many records there were, a sample of their keys, and where each run starts and ends.
type Outcome = (u64, Vec<Vec<u8>>, Vec<(u64, u64)>);

#[pyclass(module = "mrformats._native")]
pub struct MapSide {
    verb: Verb,
    function: Option<Py<PyAny>>,
    task: u32,
    count: u64,
    memory: usize,
    key: KeyEncoder,
    packer: Packer,
    combiner: Combiner,
    sorter: Option<Sorter>,
}

fn unfinished(sorter: &mut Option<Sorter>) -> PyResult<&mut Sorter> {
    sorter.as_mut().ok_or_else(|| PyValueError::new_err("the task has finished"))
}

#[inline]
fn push(py: Python<'_>, sorter: &mut Option<Sorter>, key: &[u8], value: &[u8]) -> PyResult<()> {
    let sorter = unfinished(sorter)?;
    if sorter.push(key, value) { released(py, || sorter.spill()) } else { Ok(()) }
}

impl MapSide {
    #[inline]
    fn add(&mut self, record: Object<'_>) -> PyResult<()> {
        let py = record.py();
        self.packer.bytes.clear();
        match (self.verb, &self.function) {
            (Verb::Numbered, _) => {
                self.packer.pack(&record, None)?;
                return push(
                    py,
                    &mut self.sorter,
                    &position(self.task, self.count),
                    &self.packer.bytes,
                );
            }
            (Verb::FirstOfEach, function) => {
                let key = match function {
                    Some(function) => function.bind(py).call1((&record,))?,
                    None => record.clone(),
                };
                self.key.encode(&key)?;
                self.packer.bytes.extend(position(self.task, self.count));
                self.packer.pack(&record, self.key.is_plain.then_some(&key))?;
            }
            (_, function) => {
                let pair = keyed(record, 2)?;
                let (key, value) = (pair.as_slice()[0].clone(), pair.as_slice()[1].clone());
                self.key.encode(&key)?;
                if let Some(function) = function {
                    self.combiner.add(
                        (key, value),
                        &self.key,
                        function.bind(py),
                        &mut self.packer,
                    )?;
                    return if self.combiner.weight < self.memory {
                        Ok(())
                    } else {
                        self.flush(py)
                    };
                }
                let plain = self.key.is_plain.then_some(&key);
                self.packer.pack(&key, plain)?;
                self.packer.pack(&value, plain)?;
            }
        }
        push(py, &mut self.sorter, &self.key.bytes, &self.packer.bytes)
    }

    fn flush(&mut self, py: Python<'_>) -> PyResult<()> {
        let Self { combiner, packer, sorter, .. } = self;
        combiner.drain(py, |encoded, key, value| {
            packer.bytes.clear();
            match key {
                Some(key) => packer.pack(&key, None)?,
                None => packer.pack_plain_key(),
            }
            packer.pack(&value, None)?;
            push(py, sorter, encoded, &packer.bytes)
        })
    }
}

#[pymethods]
impl MapSide {
    #[new]
    fn new(
        verb: &str,
        function: Option<Py<PyAny>>,
        task: u32,
        file: &PySpillFile,
        pickle: Py<PyAny>,
        memory: u32,
        sample_size: usize,
    ) -> PyResult<Self> {
        let verb = Verb::named(verb)?;
        let sorter = Sorter::new(file.0.clone(), memory, sample_size, verb != Verb::FirstOfEach);
        Ok(Self {
            verb,
            function,
            task,
            count: 0,
            memory: memory as usize,
            key: KeyEncoder::default(),
            packer: Packer::new(pickle),
            combiner: Combiner::default(),
            sorter: Some(sorter),
        })
    }

    /// `explain(error)` adds the place of the record that was given last.
    fn add_records(&mut self, records: &Object<'_>, explain: &Object<'_>) -> PyResult<()> {
        let (py, mut pauses) = (records.py(), Pauses::default());
        let mut records = records.try_iter()?;
        // Asking a chain directly saves a round trip through the interpreter for each record.
        let chain = records.cast_exact::<Chain>().ok().cloned();
        while let Some(record) = match &chain {
            Some(chain) => chain.get().next_output(py)?,
            None => records.next().transpose()?,
        } {
            if let Err(error) = self.add(record) {
                let error = not_the_end(py, error);
                explain.call1((error.value(py),))?;
                return Err(error);
            }
            self.count += 1;
            pauses.step(py)?;
        }
        Ok(())
    }

    /// Takes the entries of a verb's first sort into its second, and makes no object.
    ///
    /// `firsts` has the number of each task's first record.
    fn add_sorted(
        &mut self,
        py: Python<'_>,
        mut sorted: PyRefMut<'_, ReduceSide>,
        seed: u64,
        firsts: HashMap<u32, u64>,
    ) -> PyResult<()> {
        let (merge, sorter) = (sorted.merge(), unfinished(&mut self.sorter)?);
        let (is_permuted, count) = (self.verb == Verb::Permuted, &mut self.count);
        let (mut last, mut value) = (Vec::new(), Vec::new());
        let mut push = |key: &[u8], value: &[u8]| -> Result<()> {
            *count += 1;
            if sorter.push(key, value) { sorter.spill() } else { Ok(()) }
        };
        let number = |position: &[u8]| {
            let (task, count) = position.split_first_chunk()?;
            Some(
                firsts.get(&u32::from_be_bytes(*task))? + u64::from_be_bytes(*count.first_chunk()?),
            )
        };
        released(py, || {
            merge.drain(|entry| {
                if is_permuted {
                    let words =
                        [seed, number(entry.key).ok_or_else(damaged)?].map(u64::to_le_bytes);
                    let hash = XxHash3_128::oneshot(words.as_flattened()).to_be_bytes();
                    return push(&hash[..POSITION_BYTES], entry.value);
                }
                if entry.key == last {
                    return Ok(());
                }
                entry.key.clone_into(&mut last);
                let (position, record) =
                    entry.value.split_at_checked(POSITION_BYTES).ok_or_else(damaged)?;
                value.clear();
                put_length(&mut value, entry.key.len());
                value.extend_from_slice(entry.key);
                value.extend_from_slice(record);
                push(position, &value)
            })
        })
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<Outcome> {
        self.flush(py)?;
        let sorter = self.sorter.take();
        let sorted =
            released(py, || sorter.map(Sorter::finish).transpose())?.ok_or_else(damaged)?;
        Ok((
            self.count,
            sorted.sample,
            sorted.runs.iter().map(|run| (run.start, run.end)).collect(),
        ))
    }
}
