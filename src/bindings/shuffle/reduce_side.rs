//! One range of keys from every run, as a verb's records.

use pyo3::prelude::*;
use pyo3::types::PyList;
use twox_hash::XxHash3_128;

use super::keys::check_order;
use super::values::{Unpacker, take_string};
use super::{Object, Pauses, PyRun, Verb, damaged, shown};
use crate::bindings::handover::not_the_end;
use crate::bindings::released::released;
use crate::shuffle::Merge;

/// The right side of a join, and its part in the current key. Only its values are held, and they
/// are held packed, so that no two rows share an object.
#[derive(Default)]
struct Matches {
    key: Option<Py<PyAny>>,
    packed: Vec<u8>,
    /// Where in `packed` the next value for the current left record is.
    next: usize,
    has_left: bool,
}

/// An iterator. After an error it must not be advanced again.
#[pyclass(module = "mrformats._native")]
pub struct ReduceSide {
    verb: Verb,
    function: Option<Py<PyAny>>,
    left: Merge,
    right: Merge,
    high: Option<Vec<u8>>,
    unpacker: Unpacker,
    /// The key of the last record, and how many records have had it. At first, the low border.
    key: Vec<u8>,
    repeats: u64,
    matches: Matches,
    pauses: Pauses,
}

type Next<'py> = PyResult<Option<Object<'py>>>;

fn pair<'py>(key: Object<'py>, value: Object<'py>) -> Next<'py> {
    let py = key.py();
    Ok(Some((key, value).into_pyobject(py)?.into_any()))
}

impl ReduceSide {
    pub fn merge(&mut self) -> &mut Merge {
        &mut self.left
    }

    fn next_record<'py>(&mut self, py: Python<'py>) -> Next<'py> {
        let Some(entry) = self.left.peek() else { return Ok(None) };
        let mut value = entry.value;
        let key = if self.verb == Verb::InputOrder { take_string(&mut value)? } else { entry.key };
        key.clone_into(&mut self.key);
        let record = self.unpacker.take(py, &mut value, key)?;
        self.left.advance()?;
        Ok(Some(record))
    }

    #[inline]
    fn next_pair<'py>(&mut self, py: Python<'py>) -> PyResult<Option<[Object<'py>; 2]>> {
        let Some(entry) = self.left.peek() else { return Ok(None) };
        let mut packed = entry.value;
        let mut take = || self.unpacker.take(py, &mut packed, entry.key);
        let pair = [take()?, take()?];
        self.repeats = if entry.key == self.key { self.repeats + 1 } else { 1 };
        entry.key.clone_into(&mut self.key);
        self.left.advance()?;
        Ok(Some(pair))
    }

    /// The next value, if it has the last key too.
    #[inline]
    fn next_value<'py>(&mut self, py: Python<'py>) -> Next<'py> {
        let Some(entry) = self.left.peek().filter(|entry| entry.key == self.key) else {
            return Ok(None);
        };
        let mut packed = entry.value;
        self.unpacker.skip_key(py, &mut packed, entry.key)?;
        let value = self.unpacker.take(py, &mut packed, entry.key)?;
        self.left.advance()?;
        self.pauses.step(py)?;
        Ok(Some(value))
    }

    fn next_sorted<'py>(&mut self, py: Python<'py>) -> Next<'py> {
        // The borders of the range stand in for the neighbours' keys.
        if let Some(next) = self.left.peek().map(|entry| entry.key).or(self.high.as_deref()) {
            check_order(&self.key, next)?;
        }
        self.next_pair(py)?.map_or(Ok(None), |[key, value]| pair(key, value))
    }

    fn next_group<'py>(&mut self, py: Python<'py>) -> Next<'py> {
        let Some([key, mut result]) = self.next_pair(py)? else { return Ok(None) };
        let Some(function) = self.function.as_ref().map(|it| it.bind(py).clone()) else {
            let values = PyList::new(py, [result])?;
            while let Some(value) = self.next_value(py)? {
                values.append(value)?;
            }
            return pair(key, values.into_any());
        };
        while let Some(value) = self.next_value(py)? {
            result = function.call1((result, value)).or_else(|error| {
                let error = not_the_end(py, error);
                error.add_note(py, format!("at the key {}", shown(&key)?))?;
                Err(error)
            })?;
        }
        pair(key, result)
    }

    /// Moves a join to the least key of either side. False at the end.
    fn next_join_key(&mut self, py: Python<'_>) -> PyResult<bool> {
        let sides = [self.left.peek(), self.right.peek()];
        let Some(first) = sides.into_iter().flatten().min_by_key(|entry| entry.key) else {
            return Ok(false);
        };
        first.key.clone_into(&mut self.key);
        let [has_left, has_right] = sides.map(|side| side.is_some_and(|it| it.key == self.key));
        let is_kept = match self.verb {
            Verb::InnerJoin => has_left && has_right,
            Verb::LeftJoin => has_left,
            _ => true,
        };
        let key = is_kept.then(|| self.unpacker.take(py, &mut &*first.value, first.key));
        let matches = &mut self.matches;
        (matches.key, matches.has_left) = (key.transpose()?.map(Bound::unbind), has_left);
        matches.packed.clear();
        while let Some(entry) = self.right.peek().filter(|entry| entry.key == self.key) {
            if is_kept {
                let mut packed = entry.value;
                self.unpacker.skip_key(py, &mut packed, entry.key)?;
                matches.packed.extend_from_slice(packed);
            }
            self.right.advance()?;
            self.pauses.step(py)?;
        }
        while !is_kept && self.left.peek().is_some_and(|entry| entry.key == self.key) {
            self.left.advance()?;
            self.pauses.step(py)?;
        }
        self.repeats = 0;
        Ok(true)
    }

    fn next_joined<'py>(&mut self, py: Python<'py>) -> Next<'py> {
        while self.matches.key.is_none() {
            if !self.next_join_key(py)? {
                return Ok(None);
            }
        }
        let Self { matches, unpacker, left: lefts, key, .. } = self;
        let (mut left, mut right) = (None, None);
        if matches.has_left {
            let mut packed = lefts.peek().ok_or_else(damaged)?.value;
            unpacker.skip_key(py, &mut packed, key)?;
            left = Some(unpacker.take(py, &mut packed, key)?);
        }
        let mut rest = &matches.packed[matches.next..];
        if !rest.is_empty() {
            right = Some(unpacker.take(py, &mut rest, key)?);
        }
        let row = (&matches.key, (left, right)).into_pyobject(py)?.into_any();
        matches.next = if rest.is_empty() { 0 } else { matches.packed.len() - rest.len() };
        if rest.is_empty() {
            if matches.has_left {
                lefts.advance()?;
            }
            if lefts.peek().is_none_or(|entry| entry.key != *key) {
                matches.key = None;
            }
        }
        self.repeats += 1;
        Ok(Some(row))
    }
}

#[pymethods]
impl ReduceSide {
    /// The keys from `low` up to `high`. Only a join has runs on its second side.
    #[new]
    fn new(
        py: Python<'_>,
        verb: &str,
        function: Option<Py<PyAny>>,
        sides: [Vec<PyRun>; 2],
        borders: (Vec<u8>, Option<Vec<u8>>),
        unpickle: Py<PyAny>,
        memory: usize,
    ) -> PyResult<Self> {
        let (low, high) = borders;
        let [left, right] = sides.map(|runs| {
            let runs: Vec<_> = runs.into_iter().map(PyRun::into_run).collect();
            released(py, || Merge::new(&runs, &low, high.as_deref(), memory))
        });
        Ok(Self {
            verb: Verb::named(verb)?,
            function,
            left: left?,
            right: right?,
            high,
            unpacker: Unpacker::new(unpickle),
            key: low,
            repeats: 0,
            matches: Matches::default(),
            pauses: Pauses::default(),
        })
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> Next<'py> {
        self.pauses.step(py)?;
        let next = match self.verb {
            Verb::Sort => self.next_sorted(py),
            Verb::Reduce | Verb::Group => self.next_group(py),
            Verb::InnerJoin | Verb::LeftJoin | Verb::OuterJoin => self.next_joined(py),
            Verb::FirstOfEach | Verb::InputOrder | Verb::Numbered | Verb::Permuted => {
                self.next_record(py)
            }
        };
        next.map_err(|error| not_the_end(py, error))
    }

    /// Tells the last record from all others, however the keys are cut into ranges.
    fn _identity(&self) -> (u128, u64) {
        (XxHash3_128::oneshot(&self.key), self.repeats)
    }
}
