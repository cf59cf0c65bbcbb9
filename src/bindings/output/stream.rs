//! Taking an Arrow stream out of its capsule.
#![allow(unsafe_code)]

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Fields};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{Error, ErrorKind, Result};

/// A stream that stays in its capsule, unread, unless `into_reader` takes it.
pub struct LentStream<'a> {
    home: &'a mut FFI_ArrowArrayStream,
}

impl<'a> LentStream<'a> {
    /// `capsule` must be one that no one else is using.
    pub fn new(capsule: &'a Bound<'_, PyCapsule>) -> PyResult<Self> {
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: by the Arrow PyCapsule interface, a capsule of this name points to a valid
        // stream, which is its consumer's alone to use, and which lives as long as the capsule.
        Ok(Self { home: unsafe { pointer.cast().as_mut() } })
    }

    /// The columns, or `None` for a stream that is not a table or that arrow-rs cannot describe.
    pub fn columns(&mut self) -> Option<Fields> {
        self.home.release()?;
        let mut schema = FFI_ArrowSchema::empty();
        let get_schema = self.home.get_schema()?;
        // SAFETY: the stream is valid and not released, and `schema` is there to be filled.
        if unsafe { get_schema(self.home, &raw mut schema) } != 0 {
            return None;
        }
        match DataType::try_from(&schema) {
            Ok(DataType::Struct(columns)) => Some(columns),
            _ => None,
        }
    }

    pub fn into_reader(self) -> Result<RecordBatchStreamReader> {
        let stream = std::mem::replace(self.home, FFI_ArrowArrayStream::empty());
        RecordBatchStreamReader::try_new(stream).map_err(source_failed)
    }
}

pub fn source_failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io(None), format_args!("the Arrow stream being written failed: {cause}"))
}
