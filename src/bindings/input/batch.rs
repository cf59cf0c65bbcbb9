//! The `Batch`: consecutive records, turned into lists, NumPy or Arrow only when asked.

use std::sync::Arc;

use arrow_array::{Array, StructArray};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyIterator, PyList};

use super::numpy_view::view;
use super::objects::{self, cell};
use super::paths::path_object;
use super::ready::{Demand, Ready, Slice};
use crate::batch::arrow::concatenated;
use crate::batch::{Column, Layout};
use crate::bindings::released::released;
use crate::error::{Error, InFile, Result};

/// Consecutive records, by column. A batch stays valid after the next one is read.
#[pyclass(frozen, module = "mrformats._native")]
pub struct Batch {
    /// Never empty.
    slices: Vec<Slice>,
    demand: Arc<Demand>,
    /// Each column's objects, once they are asked for.
    objects: Vec<PyOnceLock<Py<PyAny>>>,
}

impl Batch {
    pub fn new(slices: Vec<Slice>, demand: Arc<Demand>) -> Self {
        let objects = slices[0].0.batch.columns.iter().map(|_| PyOnceLock::new()).collect();
        Self { slices, demand, objects }
    }

    /// The column of the values.
    fn last(&self) -> usize {
        self.objects.len() - 1
    }

    fn list<'py>(
        &self,
        py: Python<'py>,
        item: impl Fn(&Ready, usize) -> PyResult<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let mut items = Vec::with_capacity(self.__len__());
        for (ready, range) in &self.slices {
            for record in range.clone() {
                items.push(item(ready, record)?);
            }
        }
        PyList::new(py, items)
    }

    fn objects<'py>(&self, py: Python<'py>, which: usize) -> PyResult<&Bound<'py, PyAny>> {
        let made = self.objects[which].get_or_try_init(py, || {
            if let Column::Offsets = self.slices[0].0.column(which).0 {
                let mut offsets = Vec::with_capacity(self.__len__());
                for (ready, range) in &self.slices {
                    offsets.extend(ready.batch.offsets(range.clone()));
                }
                return view(py, offsets.into()).map(Bound::unbind);
            }
            self.demand.want_objects();
            let list =
                self.list(py, |ready, record| cell(py, &ready.batch, ready.column(which), record));
            Ok(list?.into_any().unbind())
        });
        Ok(made?.bind(py))
    }

    fn numpy<'py>(&self, py: Python<'py>, which: usize) -> PyResult<Bound<'py, PyAny>> {
        if let Layout::Fixed(length) = &self.demand.format.input.spec.layout
            && which == self.last()
        {
            return view(py, self.fixed_rows(length.0))?
                .call_method1("reshape", (self.__len__(), length.0));
        }
        let (numpy, objects) = (py.import("numpy")?, self.objects(py, which)?);
        if let Column::Rows(_) = self.slices[0].0.column(which).0 {
            return numpy.call_method1("fromiter", (objects, "object"));
        }
        let mut types = self.slices.iter().map(|(ready, _)| ready.column(which).0.arrow_type());
        let first = types.next().filter(|first| types.all(|other| other == *first));
        let name = match first.unwrap_or(DataType::Null) {
            _ if !objects.is_instance_of::<PyList>() => return Ok(objects.clone()),
            DataType::Utf8 => self.refuse_surrogates(which).map(|()| "T".into())?,
            DataType::Boolean => "bool".into(),
            numeric if numeric.is_numeric() => numeric.to_string().to_lowercase(),
            _ => "object".into(),
        };
        numpy.call_method1("array", (objects, name))
    }

    fn refuse_surrogates(&self, which: usize) -> Result<()> {
        for (ready, range) in &self.slices {
            if let Column::Strings(strings) = ready.column(which).0 {
                ready.batch.refuse_surrogates(strings, range.clone()).in_file(&ready.file.path)?;
            }
        }
        Ok(())
    }

    fn fixed_rows(&self, length: usize) -> ScalarBuffer<u8> {
        let rows = self.slices.iter().filter_map(|(ready, range)| match ready.batch.values() {
            Column::Strings(records) => {
                let start = records.range(range.start).start;
                Some(records.data().slice(start..start + range.len() * length))
            }
            _ => None,
        });
        match &rows.collect::<Vec<_>>()[..] {
            [only] => arrow_buffer::Buffer::from(only.clone()).into(),
            several => several.concat().into(),
        }
    }

    fn struct_array(&self) -> Result<StructArray> {
        let columns = self.demand.want_arrow()?;
        let slice = |(ready, range): &Slice| {
            let arrays = match ready.arrays(columns) {
                Ok(arrays) => arrays.iter().map(|it| it.slice(range.start, range.len())).collect(),
                // The record that Arrow cannot hold may be in another batch.
                Err(_) => columns.arrays(&ready.batch.slice(range.clone()), &ready.file)?,
            };
            Ok(arrays)
        };
        let slices: Vec<Vec<_>> = self.slices.iter().map(slice).collect::<Result<_>>()?;
        let joined = columns.schema.fields().iter().enumerate().map(|(at, field)| {
            let array = concatenated(slices.iter().map(|arrays| arrays[at].clone()).collect())?;
            Ok(((**field).clone().with_data_type(array.data_type().clone()), array))
        });
        let (fields, arrays): (Vec<_>, _) = joined.collect::<Result<_>>()?;
        StructArray::try_new_with_length(fields.into(), arrays, None, self.__len__())
            .map_err(Error::invalid)
    }
}

#[pymethods]
impl Batch {
    fn __len__(&self) -> usize {
        self.slices.iter().map(|(_, range)| range.len()).sum()
    }

    fn __repr__(&self) -> String {
        format!("<Batch of {} records>", self.__len__())
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.demand.want_objects();
        let records = self.list(py, |ready, record| {
            let path = self.demand.format.with_path.then(|| path_object(py, &ready.file.path));
            objects::record(py, &ready.batch, &ready.prepared, path.as_ref(), record)
        });
        records?.try_iter()
    }

    /// A batch crosses to another process, as from a DataLoader's worker, as plain columns.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let class = py.import("mrformats.source.batch")?.getattr("ColumnBatch")?;
        let names = self.demand.format.columns();
        let arguments = (names, self.paths(py), self.keys(py)?, self.values(py)?);
        Ok((class, arguments.into_pyobject(py)?.into_any()))
    }

    /// Each record's file, for a format made by `with_path()`; otherwise `None`.
    #[getter]
    fn paths<'py>(&self, py: Python<'py>) -> Option<Vec<Bound<'py, pyo3::types::PyString>>> {
        let repeated = |(ready, range): &Slice| {
            std::iter::repeat_n(path_object(py, &ready.file.path), range.len())
        };
        self.demand.format.with_path.then(|| self.slices.iter().flat_map(repeated).collect())
    }

    /// A read-only NumPy `int64` array when the keys are offsets, otherwise a list.
    #[getter]
    fn keys<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        self.objects(py, 0)
    }

    /// The values, as a list.
    #[getter]
    fn values<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        self.objects(py, self.last())
    }

    /// The keys and the values as arrays: `StringDType` for text, rows of `uint8` for fixed records.
    fn to_numpy<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        Ok((self.numpy(py, 0)?, self.numpy(py, self.last())?))
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        // The protocol lets a producer give its own schema, and leave any cast to the consumer.
        drop(requested_schema);
        let export =
            || arrow_array::ffi::to_ffi(&self.struct_array()?.into_data()).map_err(Error::invalid);
        let (array, schema) = released(py, export)?;
        let schema = PyCapsule::new_with_value(py, schema, c"arrow_schema")?;
        Ok((schema, PyCapsule::new_with_value(py, array, c"arrow_array")?))
    }
}
