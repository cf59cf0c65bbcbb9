//! The listed files of a format, and all that the core does with them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyCapsule, PyDict, PyList, PyMapping, PyTuple, PyType};
use serde::{Deserialize, Serialize};

use super::arrow::{self, ArrowStream, WidestRows};
use super::decoded::DecodedFile;
use super::format::{Format, state_from_python};
use super::paths::{local_path, typed_paths};
use super::reader::RecordReader;
use super::skipped::warn_of_skipped;
use super::split::{CombineFileSplit, FileSplit};
use crate::bindings::options::{self, Kind, integer};
use crate::bindings::released::released;
use crate::error::{Error, Result};
use crate::input::{DecodedBytes, Input, Learnt};
use crate::split::Segment;
use crate::storage::{FileInfo, Partition, Storage, list_inputs};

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

/// A format's files, with the options that say how they are planned and read.
#[pyclass(frozen, module = "mrformats._native")]
pub struct Files {
    pub format: Format,
    options: Arc<Py<PyDict>>,
    splits: OnceLock<Py<PyTuple>>,
}

impl Files {
    /// Other records, read with the same options.
    pub fn over(&self, format: Format) -> Self {
        Self { format, options: self.options.clone(), splits: OnceLock::new() }
    }

    fn derive(
        &self,
        py: Python<'_>,
        make: impl FnOnce(&Arc<Input>) -> Result<Input> + Send,
    ) -> PyResult<Self> {
        Ok(self.over(self.format.over(released(py, || make(&self.format.input))?)))
    }
}

#[pymethods]
impl Files {
    /// Lists `paths`. `kind` is the format's short name, and `options` has all of its options.
    #[new]
    fn new(kind: &str, paths: &Bound<'_, PyAny>, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let kind = Kind::from_name(kind)?;
        let (spec, subfolders) = options::parse(kind, options)?;
        let typed = typed_paths(paths)?;
        let files = released(paths.py(), || {
            // Parquet is read from its end, so not from archives.
            match kind {
                Kind::Parquet => list_inputs(&spec.storage, &typed, subfolders).map(|mut files| {
                    files.retain(|file| file.name() != "_SUCCESS");
                    files
                }),
                _ => spec.list(&typed, subfolders),
            }
        })?;
        let segments = files.into_iter().map(|file| Segment::whole(file.into())).collect();
        let input = Input::new(spec.into(), segments, None).into();
        let format = Format { input, with_path: false, kind };
        Ok(Self { format, options: snapshot(options)?.into(), splits: OnceLock::new() })
    }

    /// The splits, as Hadoop plans them.
    fn splits<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        if let Some(splits) = self.splits.get() {
            return Ok(splits.bind(py).to_list());
        }
        let planned = released(py, || self.format.input.splits())?;
        let splits = match self.format.kind {
            Kind::CombineText | Kind::WholeFile => {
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
    fn open(slf: Py<Self>, split: &Bound<'_, PyAny>) -> PyResult<RecordReader> {
        Ok(RecordReader::new(slf.get().format.of_split(split)?, slf))
    }

    fn of_split(&self, split: &Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(self.over(self.format.of_split(split)?))
    }

    fn open_file(&self, py: Python<'_>, split: &FileSplit) -> PyResult<DecodedFile> {
        let input = &self.format.input;
        released(py, || {
            let segment = split.segment(input)?;
            // pyarrow asks for just what it needs, so nothing is fetched ahead.
            let end = if self.format.kind == Kind::Parquet { segment.start } else { segment.end };
            DecodedBytes::open(input.clone(), Segment { end, ..segment })
        })
        .map(DecodedFile::new)
    }

    fn reader(slf: Py<Self>) -> RecordReader {
        RecordReader::new(slf.get().format.clone(), slf)
    }

    fn count(&self, py: Python<'_>) -> PyResult<u64> {
        let (count, skipped) = released(py, || self.format.input.count())?;
        warn_of_skipped(py, &skipped).map(|()| count)
    }

    fn with_path(&self) -> Self {
        self.over(Format { with_path: true, ..self.format.clone() })
    }

    fn shard(&self, index: &Bound<'_, PyAny>, count: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = index.py();
        let (index, count) = (integer("index", index, 0)?, integer("count", count, 1)?);
        if index >= count {
            return Err(PyValueError::new_err(format!(
                "there is no share {index} of {count}: the first is 0"
            )));
        }
        self.derive(py, |input| input.shard(index as usize, count as usize))
    }

    fn remaining(&self, states: &Bound<'_, PyAny>) -> PyResult<Self> {
        if states.is_instance_of::<PyMapping>() {
            return Err(PyTypeError::new_err(
                "remaining() takes a list of states, one for each share",
            ));
        }
        let parsed = states.try_iter()?.map(|state| state_from_python(&state?));
        let parsed = parsed.collect::<PyResult<Vec<_>>>()?;
        self.derive(states.py(), |input| input.remaining(&parsed))
    }

    fn splittable(&self, py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        self.derive(py, |input| input.splittable(&local_path(path)?))
    }

    /// With each file of `listing()` kept whole unless its flag says that it `may_be_cut`.
    fn cutting(&self, py: Python<'_>, may_be_cut: Vec<bool>) -> PyResult<Self> {
        self.derive(py, |input| Ok(input.cutting(&may_be_cut)))
    }

    /// With each compressed file's range counting its decoded bytes, which takes a pass over it.
    fn measured(&self, py: Python<'_>) -> PyResult<Self> {
        self.derive(py, |input| input.measured())
    }

    fn by_file(&self) -> Vec<Self> {
        let input = &self.format.input;
        let files = input.segments.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file));
        files.map(|parts| self.over(self.format.over(input.with_segments(parts.into())))).collect()
    }

    /// Splits know their files, so a task needs no listing. For `keys` it needs bzip2's offsets.
    fn for_tasks(&self, py: Python<'_>, keys: bool) -> PyResult<Self> {
        self.derive(py, |input| {
            input.refuse_pipes("sent to other processes")?;
            let unlisted = input.with_segments(Vec::new());
            if keys {
                input.survey_for_splits().map(|()| unlisted)
            } else {
                Ok(unlisted.without_keys())
            }
        })
    }

    /// Learns bzip2's offsets now, so that forked processes inherit them.
    fn learn_keys(&self, py: Python<'_>) -> PyResult<()> {
        released(py, || self.format.input.survey_for_any_part())
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol lets a producer give its own schema, and leave any cast to the consumer.
        drop(requested_schema);
        arrow::lazy_stream(py, &self.format)
    }

    fn read_arrow(&self, py: Python<'_>, views: bool) -> PyResult<ArrowStream> {
        ArrowStream::read_all(py, &self.format, views)
    }

    fn widest_rows(&self, py: Python<'_>) -> PyResult<WidestRows> {
        released(py, || WidestRows::new(&self.format))
    }

    #[getter]
    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.format.columns())
    }

    #[getter]
    fn options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.options.bind(py).copy()
    }

    /// The path and size of each file that is read.
    fn listing(&self) -> Vec<(&OsString, u64)> {
        let files = self.format.input.segments.iter().map(|segment| &segment.file);
        files.map(|file| (&file.path, file.size)).collect()
    }

    /// The name and value of each partition folder, for each file of `listing()`.
    fn partitions(&self) -> Vec<&Vec<Partition>> {
        self.format.input.segments.iter().map(|segment| &segment.file.partitions).collect()
    }

    /// The same for the file of one split, planned or hand-made.
    fn partitions_of(&self, py: Python<'_>, split: &FileSplit) -> PyResult<Vec<Partition>> {
        Ok(released(py, || split.segment(&self.format.input))?.file.partitions.clone())
    }

    /// How many bytes are read, in the unit of the splits.
    #[getter]
    fn length(&self) -> u64 {
        self.format.input.length
    }

    #[getter]
    fn reader_bytes(&self) -> usize {
        self.format.input.reader_bytes()
    }

    #[getter]
    fn seek_cost(&self) -> Option<u64> {
        self.format.input.seek_cost()
    }

    #[getter]
    fn is_stream(&self) -> bool {
        self.format.input.refuse_pipes("").is_err()
    }

    fn fingerprint(&self) -> String {
        let Format { input, with_path, .. } = &self.format;
        let (files, options) = (input.files_fingerprint(), input.options_fingerprint());
        format!("{files}-{options}-{with_path}-{}", input.length)
    }

    fn sequence_header<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let header = released(py, || self.format.input.sequence_header())?;
        let kind = header.codec.map(|_| if header.blocks { "block" } else { "record" });
        let codec = header.codec.map(|codec| codec.name());
        (header.key_class, header.value_class, codec, kind, header.metadata).into_pyobject(py)
    }

    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        let (py, Format { input, with_path, kind }) = (slf.py(), &slf.get().format);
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
        let plan = PyBytes::new(py, &serde_json::to_vec(&plan).map_err(Error::invalid)?);
        (slf.get_type().getattr("_restore")?, (&*slf.get().options, plan)).into_pyobject(py)
    }

    #[classmethod]
    fn _restore(
        _class: &Bound<'_, PyType>,
        options: Bound<'_, PyDict>,
        plan: &[u8],
    ) -> PyResult<Self> {
        let plan: Plan = serde_json::from_slice(plan).map_err(Error::invalid)?;
        let (mut spec, _) = options::parse(plan.kind, &options)?;
        spec.storage = Storage::new(plan.storage)?;
        let mut input = Input::new(spec.into(), plan.segments, plan.checkpoints.map(Into::into))
            .knowing(plan.learnt);
        (input.samples, input.shares) = (plan.samples, plan.shares);
        let format = Format { input: input.into(), with_path: plan.with_path, kind: plan.kind };
        Ok(Self { format, options: options.unbind().into(), splits: OnceLock::new() })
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
