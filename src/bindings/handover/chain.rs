//! Records through a chain of users' functions, with no Python frame of ours between them.

use pyo3::exceptions::{PyRuntimeError, PyStopIteration, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyIterator, PyList, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};
use twox_hash::XxHash3_128;

use super::slot::Slot;
use crate::bindings::cpython::GilCell;
use crate::bindings::input::RecordReader;

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Map,
    Filter,
    FlatMap,
    /// A flat map whose function takes a record's items as its arguments.
    Mapper,
    /// With 3, a record may be `(path, key, value)` as well as a pair.
    Values(usize),
    MapValues(usize),
    /// Keeps a record if its draw, from 0 up to 1, is from `low` up to `high`.
    Sample {
        seed: u64,
        low: f64,
        high: f64,
    },
}

struct Step {
    verb: Verb,
    function: Py<PyAny>,
}

impl Step {
    /// From a verb's name, its function, and its other arguments.
    fn parse(
        (name, function, arguments): (String, Py<PyAny>, Bound<'_, PyTuple>),
    ) -> PyResult<Self> {
        let verb = match &*name {
            "map" => Verb::Map,
            "filter" => Verb::Filter,
            "flat_map" => Verb::FlatMap,
            "mapper" => Verb::Mapper,
            "values" => Verb::Values(arguments.get_item(0)?.extract()?),
            "map_values" => Verb::MapValues(arguments.get_item(0)?.extract()?),
            "sample" => {
                arguments.extract().map(|(seed, low, high)| Verb::Sample { seed, low, high })?
            }
            _ => return Err(PyValueError::new_err(format!("there is no verb {name:?}"))),
        };
        Ok(Self { verb, function })
    }
}

/// A flat map's outputs, which are being gone through.
struct Open {
    outputs: Py<PyIterator>,
    next_step: usize,
    taken: u64,
}

/// How far the chain is. Only a signal handler can look while it changes, and it sees whole steps.
#[derive(Default)]
struct Progress {
    inputs: u64,
    outputs: u64,
    /// Set while an input record is in the chain: how many outputs it has made. After a resume that
    /// is at first less than `outputs`.
    made: Option<u64>,
    open: Vec<Open>,
    /// The identity of the input that is in the chain, once something has asked for it.
    input_identity: Option<u64>,
    path: Option<Py<PyAny>>,
}

/// What `steps` make of each of `records`. One thread at a time may use it.
///
/// Its position is a `state` of the input, the number of whole `inputs` mapped since, and the
/// number of `outputs` that the next one has given. `host.save()` gives a newer state or `None`,
/// `host.identity()` tells the last input from all others, and `host.explain(error)` adds its place.
#[pyclass(frozen, module = "mrformats._native")]
pub struct Chain {
    records: Py<PyIterator>,
    steps: Vec<Step>,
    host: Py<PyAny>,
    /// How many inputs lie between two saved states: the most that a resume reads again.
    interval: u64,
    /// Whether each input starts with a path, which the steps do not see and the outputs keep.
    keeps_path: bool,
    samples: bool,
    state: Slot,
    progress: GilCell<Progress>,
}

fn items<'py>(record: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
    record.cast_into::<PyTuple>().or_else(|other| {
        let other = other.into_inner();
        PyTuple::new(other.py(), other.try_iter()?.collect::<PyResult<Vec<_>>>()?)
    })
}

/// A record that must have `width` items.
#[inline]
pub fn keyed(record: Bound<'_, PyAny>, width: usize) -> PyResult<Bound<'_, PyTuple>> {
    match record.cast_exact::<PyTuple>() {
        Ok(items) if items.len() == width => Ok(items.clone()),
        _ => keyed_sequence(record, width),
    }
}

#[inline]
fn pair_or(record: Bound<'_, PyAny>, width: usize) -> PyResult<Bound<'_, PyTuple>> {
    let width = if width == 2 || record.len().is_ok_and(|len| len == 2) { 2 } else { width };
    keyed(record, width)
}

fn keyed_sequence(record: Bound<'_, PyAny>, width: usize) -> PyResult<Bound<'_, PyTuple>> {
    let is_sequence = record.is_instance_of::<PyTuple>() || record.is_instance_of::<PyList>();
    if !is_sequence || record.len()? != width {
        let shown: String = record.repr()?.to_string().chars().take(80).collect();
        return Err(PyTypeError::new_err(format!("expected a (key, value) pair, not {shown}")));
    }
    items(record)
}

/// What a user's function raised. Passed on, `StopIteration` would look like the end of the input.
#[cold]
pub fn not_the_end(py: Python<'_>, error: PyErr) -> PyErr {
    if !error.is_instance_of::<PyStopIteration>(py) {
        return error;
    }
    let replacement = PyRuntimeError::new_err("the function raised StopIteration");
    replacement.set_cause(py, Some(error));
    replacement
}

fn mixed(identity: u64, number: u64) -> u64 {
    XxHash3_128::oneshot([identity, number].map(u64::to_le_bytes).as_flattened()) as u64
}

type Object<'py> = Bound<'py, PyAny>;

impl Chain {
    #[inline]
    pub fn next_output<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        loop {
            let open = self.progress.get(py).open.last_mut().map(|open| {
                open.taken += 1;
                (open.outputs.bind(py).clone(), open.next_step)
            });
            let (record, first) = match open {
                Some((mut outputs, step)) => match outputs.next() {
                    Some(record) => (record.map_err(|error| self.explained(py, error))?, step),
                    None => {
                        // `outputs` still holds it, so no finaliser runs during the borrow.
                        self.progress.get(py).open.pop();
                        continue;
                    }
                },
                None => {
                    self.finish_input(py)?;
                    let Some(input) = self.next_input(py)? else { return Ok(None) };
                    self.progress.get(py).made = Some(0);
                    if self.samples {
                        // It may come from the record's contents, which a function may change.
                        self.input_identity(py)?;
                    }
                    input
                }
            };
            let Some(output) =
                self.apply(record, first).map_err(|error| self.explained(py, error))?
            else {
                continue;
            };
            let output = if self.keeps_path { self.with_path(output)? } else { output };
            let mut progress = self.progress.get(py);
            let made = progress.made.map_or(1, |made| made + 1);
            let is_new = made > progress.outputs;
            (progress.made, progress.outputs) = (Some(made), progress.outputs.max(made));
            drop(progress);
            if is_new {
                return Ok(Some(output));
            }
        }
    }

    /// The next input, and the number of the first step that it must take.
    fn next_input<'py>(&self, py: Python<'py>) -> PyResult<Option<(Object<'py>, usize)>> {
        let records = self.records.bind(py);
        if let Some(Step { verb: Verb::Values(_), .. }) = self.steps.first()
            && let Ok(reader) = records.cast_exact::<RecordReader>()
            && !self.keeps_path
        {
            return Ok(reader.get().next_value(py)?.map(|value| (value, 1)));
        }
        let Some(record) = records.clone().next().transpose()? else { return Ok(None) };
        if !self.keeps_path {
            return Ok(Some((record, 0)));
        }
        let record = items(record)?;
        let earlier = self.progress.get(py).path.replace(record.get_item(0)?.unbind());
        drop(earlier);
        let rest = record.get_slice(1, record.len());
        Ok(Some((if rest.len() == 1 { rest.get_item(0)? } else { rest.into_any() }, 0)))
    }

    fn finish_input(&self, py: Python<'_>) -> PyResult<()> {
        let mut progress = self.progress.get(py);
        if progress.made.take().is_none() {
            return Ok(());
        }
        (progress.inputs, progress.outputs) = (progress.inputs + 1, 0);
        progress.input_identity = None;
        let is_due = progress.inputs.is_multiple_of(self.interval);
        drop(progress);
        if is_due {
            let state = self.host.bind(py).call_method0(intern!(py, "save"))?;
            if !state.is_none() {
                self.progress.get(py).inputs = 0;
                self.state.set(Some(state));
            }
        }
        Ok(())
    }

    /// Takes `record` through the steps from `first`. `None` if it is dropped or opens a flat map.
    #[inline(always)]
    fn apply<'py>(&self, mut record: Object<'py>, first: usize) -> PyResult<Option<Object<'py>>> {
        let py = record.py();
        for (number, Step { verb, function }) in self.steps.iter().enumerate().skip(first) {
            let function = function.bind(py);
            record = match *verb {
                Verb::Map => function.call1((record,))?,
                Verb::Filter if function.call1((&record,))?.is_truthy()? => record,
                Verb::Sample { seed, low, high } if (low..high).contains(&self.draw(py, seed)?) => {
                    record
                }
                Verb::Filter | Verb::Sample { .. } => return Ok(None),
                Verb::Values(width) => {
                    let record = pair_or(record, width)?;
                    record.get_item(record.len() - 1)?
                }
                Verb::MapValues(width) => {
                    let record = pair_or(record, width)?;
                    let value = function.call1((record.get_item(record.len() - 1)?,))?;
                    match record.as_slice() {
                        [key, _] => (key, value).into_pyobject(py)?.into_any(),
                        items => (&items[0], &items[1], value).into_pyobject(py)?.into_any(),
                    }
                }
                Verb::FlatMap | Verb::Mapper => {
                    let is_mapper = *verb == Verb::Mapper;
                    let outputs = if is_mapper {
                        function.call1(items(record)?)
                    } else {
                        function.call1((record,))
                    };
                    let outputs = outputs?.try_iter()?.unbind();
                    self.progress.get(py).open.push(Open {
                        outputs,
                        next_step: number + 1,
                        taken: 0,
                    });
                    return Ok(None);
                }
            };
        }
        Ok(Some(record))
    }

    /// A number from 0 up to 1 that depends on where the record came from, and not on any split.
    fn draw(&self, py: Python<'_>, seed: u64) -> PyResult<f64> {
        Ok((mixed(self.identity(py)?, seed) >> 11) as f64 / (1u64 << 53) as f64)
    }

    fn input_identity(&self, py: Python<'_>) -> PyResult<u64> {
        if let Some(known) = self.progress.get(py).input_identity {
            return Ok(known);
        }
        let identity = match self.records.bind(py).cast_exact::<RecordReader>() {
            Ok(reader) => reader.get()._identity(py)?,
            Err(_) => {
                let identity = self.host.bind(py).call_method0(intern!(py, "identity"))?;
                // A number is passed on, so that a reader draws alike when another wraps it.
                match identity.cast_exact::<PyInt>() {
                    Ok(number) => number.extract()?,
                    Err(_) => XxHash3_128::oneshot(identity.repr()?.to_cow()?.as_bytes()) as u64,
                }
            }
        };
        self.progress.get(py).input_identity = Some(identity);
        Ok(identity)
    }

    /// What a user's function raised, with the place of the record.
    #[cold]
    fn explained(&self, py: Python<'_>, error: PyErr) -> PyErr {
        let error = not_the_end(py, error);
        self.host.bind(py).call_method1("explain", (error.value(py),)).err().unwrap_or(error)
    }

    fn with_path<'py>(&self, record: Object<'py>) -> PyResult<Object<'py>> {
        let py = record.py();
        let path = self.progress.get(py).path.as_ref().map(|path| path.bind(py).clone());
        let Some(path) = path else { return Ok(record) };
        match record.cast_exact::<PyTuple>() {
            Ok(items) => (path,).into_pyobject(py)?.add(items),
            Err(_) => Ok((path, record).into_pyobject(py)?.into_any()),
        }
    }
}

#[pymethods]
impl Chain {
    /// `records` must stand just after the position's `inputs`.
    #[new]
    fn new(
        records: &Bound<'_, PyAny>,
        steps: Vec<(String, Py<PyAny>, Bound<'_, PyTuple>)>,
        host: Py<PyAny>,
        interval: u64,
        keeps_path: bool,
        position: (Option<Bound<'_, PyAny>>, u64, u64),
    ) -> PyResult<Self> {
        let (state, inputs, outputs) = position;
        let progress = Progress { inputs, outputs, ..Progress::default() };
        let steps: Vec<_> = steps.into_iter().map(Step::parse).collect::<PyResult<_>>()?;
        let chain = Self {
            records: records.try_iter()?.unbind(),
            samples: steps.iter().any(|step| matches!(step.verb, Verb::Sample { .. })),
            steps,
            host,
            interval,
            keeps_path,
            state: Slot::default(),
            progress: GilCell::new(progress),
        };
        chain.state.set(state);
        Ok(chain)
    }

    fn __iter__(slf: Bound<'_, Self>) -> Bound<'_, Self> {
        slf
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Object<'py>>> {
        self.next_output(py)
    }

    /// Tells the latest record from all others: its input, and its place in each flat map.
    fn identity(&self, py: Python<'_>) -> PyResult<u64> {
        let input = self.input_identity(py)?;
        Ok(self.progress.get(py).open.iter().map(|open| open.taken).fold(input, mixed))
    }

    /// The file and the offset of the last input, which `host.location()` gives.
    fn _location<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        self.host.bind(py).call_method0("location")
    }

    /// `(state, inputs, outputs)`.
    fn position<'py>(&self, py: Python<'py>) -> (Option<Object<'py>>, u64, u64) {
        let progress = self.progress.get(py);
        (self.state.get(py), progress.inputs, progress.outputs)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.records)?;
        visit.call(&self.host)?;
        self.steps.iter().try_for_each(|step| visit.call(&step.function))
    }
}
