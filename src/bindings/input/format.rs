//! The base class of the file formats, which does all their work.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyDict, PyList, PyMapping, PyTuple};
use serde::{Deserialize, Serialize};

use super::arrow::{self, ArrowStream};
use super::options::{self, Kind, integer};
use super::paths::{local_path, typed_paths};
use super::reader::RecordReader;
use super::split::{CombineFileSplit, FileSplit, chunks_of};
use super::warn_of_skipped;
use crate::bindings::released::released;
use crate::error::{Error, Result};
use crate::input::{Input, Learnt, State};
use crate::split::Segment;
use crate::storage::{FileInfo, Storage, list_inputs};

/// The records of a format or of one split, and the shape in which Python gets them.
#[derive(Clone)]
pub struct Format {
    pub input: Arc<Input>,
    pub with_path: bool,
    kind: Kind,
}

impl Format {
    pub fn over(&self, input: Input) -> Self {
        Self { input: input.into(), ..*self }
    }

    pub fn columns(&self) -> Vec<&'static str> {
        let names = match self.kind {
            Kind::KeyValueText | Kind::SequenceFile => ["path", "key", "value"],
            Kind::FixedLength => ["path", "offset", "record"],
            _ => ["path", "offset", "line"],
        };
        names[usize::from(!self.with_path)..].into()
    }

    pub fn of_split(&self, split: &Bound<'_, PyAny>) -> PyResult<Self> {
        let chunks = chunks_of(split)?;
        let segments = released(split.py(), || {
            chunks.iter().map(|chunk| chunk.segment(&self.input)).collect()
        })?;
        Ok(self.over(self.input.with_segments(segments)))
    }
}

/// What a pickle holds besides the options, so that the files are not listed again.
#[derive(Serialize, Deserialize)]
struct Plan {
    kind: Kind,
    with_path: bool,
    segments: Vec<Segment>,
    samples: Vec<Arc<FileInfo>>,
    checkpoints: Option<OsString>,
    shares: Vec<(usize, usize)>,
    #[serde(default)]
    learnt: Learnt,
    /// The storage options, with any secrets that were taken out of URLs.
    storage: BTreeMap<String, String>,
}

/// The base of the file formats.
#[pyclass(frozen, subclass, module = "mrformats._native")]
#[derive(Default)]
pub struct FileFormat {
    /// Set by `__init__`, so that a user's subclass can take arguments of its own.
    made: OnceLock<(Format, Option<Py<PyDict>>)>,
    splits: OnceLock<Py<PyTuple>>,
}

impl FileFormat {
    fn made(&self) -> PyResult<&(Format, Option<Py<PyDict>>)> {
        self.made.get().ok_or_else(|| PyTypeError::new_err("the format's __init__ was not called"))
    }

    pub fn format(&self) -> PyResult<&Format> {
        Ok(&self.made()?.0)
    }

    fn set(&self, format: Format, options: Option<Py<PyDict>>) -> PyResult<()> {
        self.made
            .set((format, options))
            .map_err(|_| PyTypeError::new_err("a format cannot be changed"))
    }

    pub fn init(
        &self,
        kind: Kind,
        paths: &Bound<'_, PyAny>,
        given: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<()> {
        let (spec, subfolders) = options::parse(paths.py(), kind, given)?;
        let typed = typed_paths(paths)?;
        let files = released(paths.py(), || list_inputs(&spec.storage, &typed, subfolders))?;
        let segments = files.into_iter().map(|file| Segment::whole(file.into())).collect();
        let input = Input::new(spec.into(), segments, None).into();
        self.set(Format { input, with_path: false, kind }, given.map(snapshot).transpose()?)
    }

    /// An object of the same class, with the same attributes, over other records.
    pub fn derive<'py>(slf: &Bound<'py, Self>, format: Format) -> PyResult<Bound<'py, Self>> {
        let class = slf.get_type();
        let derived = class.call_method1("__new__", (&class,))?.cast_into::<Self>()?;
        if let Some(attributes) = slf.getattr_opt("__dict__")? {
            derived.getattr("__dict__")?.call_method1("update", (attributes,))?;
        }
        let options = slf.get().made()?.1.as_ref().map(|options| options.clone_ref(slf.py()));
        derived.get().set(format, options)?;
        Ok(derived)
    }

    fn derive_with<'py>(
        slf: &Bound<'py, Self>,
        make: impl FnOnce(&Arc<Input>) -> Result<Input> + Send,
    ) -> PyResult<Bound<'py, Self>> {
        let format = slf.get().format()?;
        Self::derive(slf, format.over(released(slf.py(), || make(&format.input))?))
    }
}

#[pymethods]
impl FileFormat {
    #[new]
    #[pyo3(signature = (*_arguments, **_options))]
    fn new(_arguments: &Bound<'_, PyTuple>, _options: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    /// The splits, as Hadoop plans them: the same on every call.
    fn get_splits<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        if let Some(splits) = self.splits.get() {
            return Ok(splits.bind(py).to_list());
        }
        let format = self.format()?;
        let planned = released(py, || format.input.splits())?;
        let splits = match format.kind {
            Kind::CombineText => {
                let split = |chunks: Vec<_>| {
                    CombineFileSplit(chunks.into_iter().map(FileSplit::planned).collect())
                };
                PyTuple::new(py, planned.into_iter().map(split))
            }
            _ => PyTuple::new(
                py,
                planned.into_iter().map(|mut one| FileSplit::planned(one.swap_remove(0))),
            ),
        }?;
        Ok(self.splits.get_or_init(|| splits.unbind()).bind(py).to_list())
    }

    /// A reader of one split, planned or hand-made. It works in any process.
    fn create_record_reader(&self, split: &Bound<'_, PyAny>) -> PyResult<RecordReader> {
        Ok(RecordReader::new(self.format()?.of_split(split)?))
    }

    fn __iter__(&self) -> PyResult<RecordReader> {
        Ok(RecordReader::new(self.format()?.clone()))
    }

    /// The number of records, or the error that reading them would raise.
    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        let input = &self.format()?.input;
        let (count, skipped) = released(py, || input.count())?;
        warn_of_skipped(py, &skipped).map(|()| count)
    }

    /// A format whose records are `(path, key, value)`.
    fn with_path<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        Self::derive(slf, Format { with_path: true, ..slf.get().format()?.clone() })
    }

    /// One of `count` disjoint shares, near equal in bytes. In order, the shares are the whole.
    fn shard<'py>(
        slf: &Bound<'py, Self>,
        index: &Bound<'py, PyAny>,
        count: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, Self>> {
        let (index, count) = (integer("index", index, 0)?, integer("count", count, 1)?);
        if index >= count {
            return Err(PyValueError::new_err(format!(
                "there is no share {index} of {count}: the first is 0"
            )));
        }
        Self::derive_with(slf, |input| input.shard(index as usize, count as usize))
    }

    /// What is unread, given the `state_dict()` of a reader of each share of this format.
    fn remaining<'py>(
        slf: &Bound<'py, Self>,
        states: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, Self>> {
        if states.is_instance_of::<PyMapping>() {
            return Err(PyTypeError::new_err(
                "remaining() takes a list of states, one for each share",
            ));
        }
        let states = states
            .try_iter()?
            .map(|state| state_from_python(&state?))
            .collect::<PyResult<Vec<_>>>()?;
        Self::derive_with(slf, |input| input.remaining(&states))
    }

    /// The same records, with each gzip, bzip2 or zstd file cut into splits with true offsets.
    ///
    /// One pass builds a checkpoint index, which is saved at `path` and reused until a file changes.
    fn splittable<'py>(slf: &Bound<'py, Self>, path: PathBuf) -> PyResult<Bound<'py, Self>> {
        Self::derive_with(slf, |input| input.splittable(&local_path(path)?))
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer give its own schema, and leave any cast to the consumer.
        drop(requested_schema);
        arrow::lazy_stream(py, self.format()?)
    }

    fn _read_arrow(&self, py: Python<'_>, views: bool) -> PyResult<ArrowStream> {
        ArrowStream::read_all(py, self.format()?, views)
    }

    fn _columns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.format()?.columns())
    }

    fn _options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.made()?
            .1
            .as_ref()
            .map_or_else(|| Ok(PyDict::new(py)), |options| options.bind(py).copy())
    }

    /// The path and size of each file that is read.
    fn _files(&self) -> PyResult<Vec<(&OsString, u64)>> {
        Ok(self
            .format()?
            .input
            .segments
            .iter()
            .map(|segment| (&segment.file.path, segment.file.size))
            .collect())
    }

    /// How many bytes are read, in the unit of the splits.
    fn _length(&self) -> PyResult<u64> {
        Ok(self.format()?.input.length)
    }

    fn _seek_cost(&self) -> PyResult<Option<u64>> {
        Ok(self.format()?.input.seek_cost())
    }

    fn _is_stream(&self) -> PyResult<bool> {
        Ok(self.format()?.input.refuse_pipes("").is_err())
    }

    fn _fingerprint(&self) -> PyResult<String> {
        let Format { input, with_path, .. } = self.format()?;
        Ok(format!(
            "{}-{}-{with_path}-{}",
            input.files_fingerprint(),
            input.options_fingerprint(),
            input.length
        ))
    }

    fn _by_file<'py>(slf: &Bound<'py, Self>) -> PyResult<Vec<Bound<'py, Self>>> {
        let format = slf.get().format()?;
        let files = format.input.segments.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file));
        files
            .map(|parts| Self::derive(slf, format.over(format.input.with_segments(parts.into()))))
            .collect()
    }

    /// Splits know their files, so a task needs no listing. For `keys` it needs bzip2's offsets.
    #[pyo3(signature = (keys = true))]
    fn _for_tasks<'py>(slf: &Bound<'py, Self>, keys: bool) -> PyResult<Bound<'py, Self>> {
        Self::derive_with(slf, |input| {
            input.refuse_pipes("sent to other processes")?;
            keys.then(|| input.survey_for_splits()).transpose()?;
            Ok(input.with_segments(Vec::new()))
        })
    }

    /// Learns bzip2's offsets now, so that forked processes inherit them.
    fn _learn_offsets(&self, py: Python<'_>) -> PyResult<()> {
        let input = &self.format()?.input;
        released(py, || input.survey_for_any_part())
    }

    /// For a caller that drops the keys: it never takes a pass to learn them.
    fn _without_keys<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        Self::derive_with(slf, |input| Ok(input.without_keys()))
    }

    fn _sequence_header<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let input = &self.format()?.input;
        let header = released(py, || input.sequence_header())?;
        let kind = header.codec.map(|_| if header.blocks { "block" } else { "record" });
        let codec = header.codec.map(|codec| codec.name());
        (header.key_class, header.value_class, codec, kind, header.metadata).into_pyobject(py)
    }

    fn _plan<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let Format { input, with_path, kind } = self.format()?;
        input.refuse_pipes("pickled")?;
        let plan = Plan {
            kind: *kind,
            with_path: *with_path,
            segments: input.segments.clone(),
            samples: input.samples.clone(),
            checkpoints: input.checkpoint_path().map(Into::into),
            shares: input.shares.clone(),
            learnt: released(py, || input.learnt())?,
            storage: input.spec.storage.options(),
        };
        Ok(PyBytes::new(py, &serde_json::to_vec(&plan).map_err(Error::invalid)?))
    }

    fn _restore(&self, options: &Bound<'_, PyDict>, plan: &[u8]) -> PyResult<()> {
        let plan: Plan = serde_json::from_slice(plan).map_err(Error::invalid)?;
        let (mut spec, _) = options::parse(options.py(), plan.kind, Some(options))?;
        spec.storage = Storage::new(plan.storage)?;
        let mut input = Input::new(spec.into(), plan.segments, plan.checkpoints.map(Into::into))
            .knowing(plan.learnt);
        (input.samples, input.shares) = (plan.samples, plan.shares);
        self.set(
            Format { input: input.into(), with_path: plan.with_path, kind: plan.kind },
            Some(snapshot(options)?),
        )
    }
}

/// A copy that the caller's later changes cannot reach.
fn snapshot(options: &Bound<'_, PyDict>) -> PyResult<Py<PyDict>> {
    let copy = options.copy()?;
    if let Some(storage) = copy.get_item("storage_options")?.filter(|storage| !storage.is_none()) {
        copy.set_item("storage_options", options.py().get_type::<PyDict>().call1((storage,))?)?;
    }
    Ok(copy.unbind())
}

pub fn state_from_python(state: &Bound<'_, PyAny>) -> PyResult<State> {
    let json = state.py().import("json")?.call_method1("dumps", (state,))?;
    Ok(State::from_json(json.extract()?)?)
}
