//! The `RecordReader`: hands over, a record or a batch at a time, what a scan has made ready.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::sync::{Arc, Mutex, OnceLock, TryLockError};
use std::time::Duration;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use twox_hash::XxHash3_128;

use super::batch::Batch;
use super::files::Files;
use super::format::{Format, state_from_python};
use super::lines;
use super::objects;
use super::paths::path_object;
use super::ready::{Demand, Ready, Slice};
use super::skipped::warn_of_skipped;
use crate::batch::{Column, Position};
use crate::bindings::cpython::{
    Cells, Emptied, FastNext, GilCell, KnownLayouts, Made, Tuples, new_tuple, plain_cell,
};
use crate::bindings::released::released;
use crate::input::{Delivery, InputPosition, ResumePoint, Scan};
use crate::parallel::process_id;
use crate::storage::FileInfo;

/// An iterator over records, and a context manager that closes it.
///
/// Other threads read ahead, within a fixed amount of memory. Python threads may share a reader:
/// each record goes to one of them.
#[pyclass(frozen, weakref, module = "mrformats._native")]
pub struct RecordReader {
    demand: Arc<Demand>,
    cursor: GilCell<Cursor>,
    /// Locked from taking a delivery until it is queued, which keeps their order among threads.
    scan: Mutex<Option<Scan<Arc<Ready>>>>,
    process: u32,
    /// Tells an output what kind of records these are.
    #[pyo3(get, name = "_files")]
    files: Py<Files>,
}

#[derive(Default)]
struct Cursor {
    /// The delivery that the last record came from, of which `next` records are handed over.
    current: Option<Delivery<Arc<Ready>>>,
    next: usize,
    /// Up to here, records of `current` need no checks: they are pairs that hold no containers.
    at_hand: usize,
    path: Option<Py<PyString>>,
    tuples: Tuples,
    cells: [Cells; 2],
    /// Deliveries after `current`, none of them empty, and their number of records.
    queue: VecDeque<Delivery<Arc<Ready>>>,
    queued: usize,
    start: ResumePoint,
    bytes_before_current: u64,
    skipped: u64,
    scan_ended: bool,
    closed: bool,
}

impl Cursor {
    fn left_in_current(&self) -> usize {
        self.current.as_ref().map_or(0, |current| current.value.batch.len() - self.next)
    }

    fn buffered(&self) -> usize {
        if self.closed { 0 } else { self.left_in_current() + self.queued }
    }

    fn exhausted(&self) -> bool {
        self.scan_ended && self.left_in_current() + self.queued == 0
    }

    /// Hands over up to `most` records, which must be at least 1, from one delivery.
    fn take(&mut self, py: Python<'_>, most: usize, with_path: bool) -> Option<Slice> {
        if self.buffered() > 0 && self.left_in_current() == 0 {
            let delivery = self.queue.pop_front()?;
            let Ready { batch, file, .. } = &*delivery.value;
            let is_flat = |column: &Column| match column {
                Column::Typed(array) => !array.data_type().is_nested(),
                other => !matches!(other, Column::Dynamic(_) | Column::Rows(_)),
            };
            let is_flat_pair = batch.columns.len() == 2 && batch.columns.iter().all(is_flat);
            (self.next, self.at_hand) = (0, if is_flat_pair { batch.len() } else { 0 });
            self.queued -= batch.len();
            self.path = with_path.then(|| path_object(py, &file.path).unbind());
            if let Some(earlier) = self.current.replace(delivery) {
                self.bytes_before_current = earlier.bytes_done;
            }
        }
        let range = self.next..self.next + most.min(self.left_in_current()).min(self.buffered());
        self.next = range.end;
        Some((self.current.as_ref().filter(|_| !range.is_empty())?.value.clone(), range))
    }
}

impl RecordReader {
    pub fn new(format: Format, files: Py<Files>) -> Self {
        let (demand, cursor) = (Arc::new(Demand::new(format)), GilCell::new(Cursor::default()));
        Self { demand, cursor, scan: Mutex::new(None), process: process_id(), files }
    }

    #[inline(always)]
    fn tuple<'py, const N: usize>(
        &'py self,
        cursor: std::cell::RefMut<'_, Cursor>,
        spare: Option<Emptied<'py>>,
        items: [Bound<'py, PyAny>; N],
    ) -> Made<'py> {
        if let Some(spare) = spare {
            return Some(spare.fill(items));
        }
        drop(cursor);
        let tuple = new_tuple(items)?;
        self.cursor.get(tuple.py()).tuples.keep(&tuple, N);
        Some(tuple)
    }

    /// The next record of the current delivery, where making it may run Python code.
    #[inline(never)]
    fn next_nested<'py>(
        &self,
        py: Python<'py>,
        mut cursor: std::cell::RefMut<'_, Cursor>,
    ) -> Option<Made<'py>> {
        let (record, is_left) = (cursor.next, !cursor.closed && cursor.left_in_current() > 0);
        let ready = cursor.current.as_ref().filter(|_| is_left)?.value.clone();
        let path = cursor.path.as_ref().map(|path| path.bind(py).clone());
        cursor.next += 1;
        drop(cursor);
        let made = objects::record(py, &ready.batch, &ready.prepared, path.as_ref(), record);
        Some(made.map_err(|error| error.restore(py)).ok())
    }

    /// Waits until `wanted` records are buffered, or the input ends, or only a fault follows some.
    fn fill(&self, py: Python<'_>, wanted: usize) -> PyResult<()> {
        loop {
            // Also after the last wait. A signal that came during it would otherwise be handled
            // with the records counted as handed over, but not yet in the caller's hands.
            py.check_signals()?;
            let (closed, enough, ended, exhausted) = {
                let cursor = self.cursor.get(py);
                (cursor.closed, cursor.buffered() >= wanted, cursor.scan_ended, cursor.exhausted())
            };
            if closed && !exhausted {
                return Err(PyValueError::new_err("the reader is closed"));
            } else if enough || ended || self.holds_records_before_a_fault(py) {
                return Ok(());
            } else if self.process != process_id() {
                let message = "this reader was opened before a fork; open another in this process";
                return Err(PyRuntimeError::new_err(message));
            }
            self.queue_one(py)?;
        }
    }

    fn holds_records_before_a_fault(&self, py: Python<'_>) -> bool {
        self.cursor.get(py).buffered() > 0
            && self.scan.try_lock().is_ok_and(|scan| scan.as_ref().is_some_and(Scan::has_failed))
    }

    fn queue_one(&self, py: Python<'_>) -> PyResult<()> {
        let mut slot = match self.scan.try_lock() {
            Ok(slot) => slot,
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
            // Another thread is fetching, perhaps from an idle pipe. To block would ignore Ctrl-C.
            Err(TryLockError::WouldBlock) => {
                py.detach(|| std::thread::sleep(Duration::from_micros(200)));
                return Ok(());
            }
        };
        let (start, over) = {
            let cursor = self.cursor.get(py);
            (cursor.start.bookmark, cursor.scan_ended || cursor.closed)
        };
        if over {
            return Ok(());
        }
        if slot.is_none() {
            self.note_growth(py)?;
        }
        let scan = slot
            .get_or_insert_with(|| self.demand.format.input.scan_from(self.demand.clone(), start));
        let delivery = released(py, || scan.next_delivery());
        let mut cursor = self.cursor.get(py);
        cursor.skipped = scan.skipped.count;
        let first_skipped = scan.skipped.take_untold();
        let outcome = delivery.map(|delivery| match delivery {
            Some(delivery) if delivery.value.batch.is_empty() => {}
            Some(delivery) => {
                cursor.queued += delivery.value.batch.len();
                cursor.queue.push_back(delivery);
            }
            None => cursor.scan_ended = true,
        });
        let finished = slot.take_if(|_| cursor.scan_ended || cursor.closed);
        drop((cursor, slot, finished));
        outcome.and(warn_of_skipped(py, &first_skipped))
    }

    fn note_growth(&self, py: Python<'_>) -> PyResult<()> {
        let input = &self.demand.format.input;
        if input.spec.growing && self.cursor.get(py).start.growth.is_none() {
            let growth = released(py, || Ok(input.growth()))?;
            self.cursor.get(py).start.growth = growth;
        }
        Ok(())
    }

    /// The next `size` records, or one delivery's worth. Those before a fault come before it.
    pub fn slices(&self, py: Python<'_>, size: Option<usize>) -> PyResult<Vec<Slice>> {
        self.fill(py, size.unwrap_or(1))?;
        let (mut cursor, mut slices) = (self.cursor.get(py), Vec::new());
        let mut left = size.unwrap_or(usize::MAX);
        while left > 0
            && let Some(slice) = cursor.take(py, left, self.demand.format.with_path)
        {
            left = if size.is_some() { left - slice.1.len() } else { 0 };
            slices.push(slice);
        }
        Ok(slices)
    }

    /// The next record's value, with no object made for its key.
    #[inline]
    pub fn next_value<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let mut cursor = self.cursor.get(py);
        let at_hand =
            cursor.current.as_ref().filter(|_| !cursor.closed && cursor.left_in_current() > 0);
        let (ready, record) = match at_hand.map(|current| current.value.clone()) {
            Some(ready) => {
                cursor.next += 1;
                (ready, cursor.next - 1)
            }
            None => {
                drop(cursor);
                self.demand.want_objects();
                let Some((ready, range)) = self.slices(py, Some(1))?.pop() else { return Ok(None) };
                cursor = self.cursor.get(py);
                (ready, range.start)
            }
        };
        drop(cursor);
        objects::cell(py, &ready.batch, ready.column(ready.batch.columns.len() - 1), record)
            .map(Some)
    }

    /// The file of the last record handed over, and the true position before that record.
    fn last_place(&self, py: Python<'_>) -> PyResult<Option<(Arc<FileInfo>, Position)>> {
        let cursor = self.cursor.get(py);
        let Some(Delivery { value, segment, .. }) = &cursor.current else { return Ok(None) };
        let (file, segment) = (value.file.clone(), *segment);
        let mut position = value.batch.position_before(cursor.next - 1);
        drop(cursor);
        let input = &self.demand.format.input;
        if input.spec.codec(&file).is_some_and(|codec| codec.first_findable_block().is_some()) {
            position.offset = released(py, || input.true_offset(segment, position.offset))?;
        }
        Ok(Some((file, position)))
    }

    pub fn next_batch(&self, py: Python<'_>, size: Option<usize>) -> PyResult<Option<Batch>> {
        let slices = self.slices(py, size)?;
        Ok((!slices.is_empty()).then(|| Batch::new(slices, self.demand.clone())))
    }
}

impl FastNext for RecordReader {
    fn checked_next() -> &'static OnceLock<pyo3::ffi::iternextfunc> {
        static CHECKED: OnceLock<pyo3::ffi::iternextfunc> = OnceLock::new();
        &CHECKED
    }

    #[inline(always)]
    fn next_at_hand<'py>(&'py self, py: Python<'py>, known: KnownLayouts) -> Option<Made<'py>> {
        let mut guard = self.cursor.get(py);
        let cursor = &mut *guard;
        let record = cursor.next;
        if record >= cursor.at_hand {
            return self.next_nested(py, guard);
        }
        let ready = &*cursor.current.as_ref()?.value;
        let (spare, [keys, values]) = (cursor.tuples.emptied(py), &mut cursor.cells);
        let Some(key) = flat_cell((py, known), keys, ready, 0, record) else { return Some(None) };
        let Some(value) = flat_cell((py, known), values, ready, 1, record) else {
            return Some(None);
        };
        cursor.next += 1;
        Some(match &cursor.path {
            None => self.tuple(guard, spare, [key, value]),
            Some(path) => {
                let path = path.bind(py).clone().into_any();
                self.tuple(guard, spare, [path, key, value])
            }
        })
    }
}

/// A cell that holds no other object, so that making it runs no Python code.
#[inline(always)]
fn flat_cell<'py>(
    token: (Python<'py>, KnownLayouts),
    cells: &mut Cells,
    ready: &Ready,
    at: usize,
    record: usize,
) -> Made<'py> {
    let (py, column) = (token.0, (&ready.batch.columns[at], ready.prepared[at].wide.as_ref()));
    match plain_cell(token, cells, &ready.batch, column, record) {
        Some(made) => made,
        None => objects::safe_cell(py, &ready.batch, column.0, record)
            .map_err(|error| error.restore(py))
            .ok(),
    }
}

/// An iterator of batches, which takes its records from a reader.
#[pyclass(frozen, module = "mrformats._native")]
struct Batches {
    reader: Py<RecordReader>,
    size: Option<usize>,
}

#[pymethods]
impl Batches {
    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<Batch>> {
        self.reader.get().next_batch(py, self.size)
    }
}

#[pymethods]
impl RecordReader {
    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.demand.want_objects();
        let Some((ready, range)) = self.slices(py, Some(1))?.pop() else { return Ok(None) };
        let path = self.demand.format.with_path.then(|| path_object(py, &ready.file.path));
        objects::record(py, &ready.batch, &ready.prepared, path.as_ref(), range.start).map(Some)
    }

    fn __enter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    #[pyo3(signature = (*_failure))]
    fn __exit__(&self, py: Python<'_>, _failure: &Bound<'_, PyTuple>) {
        self.close(py);
    }

    /// Stops reading ahead and lets go of the files. `state_dict()` still works.
    fn close(&self, py: Python<'_>) {
        let mut cursor = self.cursor.get(py);
        (cursor.closed, cursor.at_hand) = (true, 0);
        cursor.queue.clear();
        drop(cursor);
        // A thread that holds the lock drops the scan itself.
        drop(self.scan.try_lock().map(|mut scan| scan.take()));
    }

    /// How much of the input has been handed over, from 0 to 1.
    #[getter]
    fn progress(&self, py: Python<'_>) -> f64 {
        let cursor = self.cursor.get(py);
        let before = cursor.bytes_before_current as f64;
        let within = cursor.current.as_ref().map_or(0.0, |current| {
            (current.bytes_done as f64 - before) * cursor.next as f64
                / current.value.batch.len() as f64
        });
        match cursor.exhausted() {
            true => 1.0,
            false => ((before + within) / self.demand.format.input.length.max(1) as f64).min(1.0),
        }
    }

    /// How many records `on_bad_record="skip"` has dropped.
    #[getter]
    fn skipped(&self, py: Python<'_>) -> u64 {
        self.cursor.get(py).skipped
    }

    /// The rest of the records, `batch_size` at a time (`None`: whatever is fastest).
    #[pyo3(signature = (batch_size = None))]
    fn batches(slf: Py<Self>, batch_size: Option<i64>) -> PyResult<Batches> {
        match batch_size {
            Some(size @ ..1) => {
                Err(PyValueError::new_err(format!("batch_size must be at least 1, not {size}")))
            }
            size => Ok(Batches { reader: slf, size: size.map(|size| size as usize) }),
        }
    }

    /// A small, JSON-safe mark just after the last record handed over.
    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let input = &self.demand.format.input;
        self.note_growth(py)?;
        let cursor = self.cursor.get(py);
        let bookmark = match &cursor.current {
            // A growing file may have more by the time this is loaded.
            _ if cursor.exhausted() && !input.spec.growing => {
                InputPosition { segment: input.segments.len(), position: None }
            }
            None => cursor.start.bookmark,
            Some(Delivery { value, segment, anchor, .. }) => {
                let known = cursor.next.min(value.batch.len() - 1);
                let before = value.batch.position_before(known);
                let position =
                    Position { skip: before.skip + cursor.next - known, anchor: *anchor, ..before };
                InputPosition { segment: *segment, position: Some(position) }
            }
        };
        let mut growth = cursor.start.growth.clone();
        if let (Some(growth), Some(current)) = (&mut growth, &cursor.current) {
            growth.note_last(&current.value.batch, cursor.next - 1);
        }
        drop(cursor);
        let state = input.state(ResumePoint { bookmark, growth })?;
        py.import("json")?.call_method1("loads", (state.to_json(),))
    }

    /// Moves a fresh reader to `state`. A state from other files or options raises `ValueError`.
    fn load_state_dict(&self, state: &Bound<'_, PyAny>) -> PyResult<()> {
        let input = &self.demand.format.input;
        let saved = state_from_python(state)?;
        let start = released(state.py(), || input.resume_point(&saved))?;
        let unstarted = self.scan.try_lock().is_ok_and(|scan| scan.is_none());
        let mut cursor = self.cursor.get(state.py());
        if !unstarted || cursor.scan_ended || cursor.closed {
            return Err(PyValueError::new_err(
                "load_state_dict needs a fresh reader, and this one has been used",
            ));
        }
        cursor.bytes_before_current = input.bytes_before(start.bookmark);
        cursor.start = start;
        Ok(())
    }

    /// The file and the offset of the last record handed over.
    fn _location(&self, py: Python<'_>) -> PyResult<(Option<OsString>, Option<u64>)> {
        Ok(self.last_place(py)?.map(|(file, at)| (file.path.clone(), at.offset)).unzip())
    }

    /// Tells the last record handed over from all others, however the input is cut.
    pub fn _identity(&self, py: Python<'_>) -> PyResult<u64> {
        let Some((file, Position { offset, skip, .. })) = self.last_place(py)? else {
            return Ok(0);
        };
        let seed = offset.wrapping_add((skip as u64) << 44);
        Ok(XxHash3_128::oneshot_with_seed(seed, file.path.as_encoded_bytes()) as u64)
    }

    /// Writes each remaining record to a binary file as one line.
    fn _write_lines(&self, file: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, mut text) = (file.py(), Vec::new());
        while let Some((ready, range)) = self.slices(py, None)?.pop() {
            let path = self.demand.format.with_path.then(|| ready.file.path.as_encoded_bytes());
            lines::print(&ready.batch.slice(range), path, &mut text)?;
            file.call_method1("write", (PyBytes::new(py, &text),))?;
            text.clear();
        }
        Ok(())
    }
}
