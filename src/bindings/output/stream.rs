//! Taking an Arrow stream out of its capsule.
#![allow(unsafe_code)]

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchOptions};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, DataType, Fields, Schema};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{Error, ErrorKind, Result};

/// A stream that stays in its capsule, unread, unless `take_batches` takes it.
pub struct LentStream<'a> {
    home: &'a mut FFI_ArrowArrayStream,
}

/// What a stream's schema says.
pub struct Table {
    pub columns: Fields,
    /// An extension type's values are not those that it stores, and only its library knows them.
    pub has_extension: bool,
    /// arrow-rs refuses the null type as Polars exports it.
    pub has_null_type: bool,
    /// Whether it is a column of structs, any of which may be null, that arrow-rs can read.
    pub may_have_null_rows: bool,
}

impl<'a> LentStream<'a> {
    /// `capsule` must be one that no one else is using.
    pub fn new(capsule: &'a Bound<'_, PyCapsule>) -> PyResult<Self> {
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: by the Arrow PyCapsule interface, a capsule of this name points to a valid
        // stream, which is its consumer's alone to use, and which lives as long as the capsule.
        Ok(Self { home: unsafe { pointer.cast().as_mut() } })
    }

    /// `None` for a stream that is not a table or that arrow-rs cannot describe.
    pub fn table(&mut self) -> Option<Table> {
        self.home.release()?;
        let mut schema = FFI_ArrowSchema::empty();
        let get_schema = self.home.get_schema()?;
        // SAFETY: the stream is valid and not released, and `schema` is there to be filled.
        if unsafe { get_schema(self.home, &raw mut schema) } != 0 {
            return None;
        }
        let Ok(DataType::Struct(columns)) = DataType::try_from(&schema) else { return None };
        let is_extension = |part: &FFI_ArrowSchema| {
            part.metadata().is_ok_and(|metadata| metadata.contains_key("ARROW:extension:name"))
        };
        let has_null_type = any_part(&schema, &|part| part.format() == "n");
        Some(Table {
            columns,
            has_extension: schema.children().any(|column| any_part(column, &is_extension)),
            has_null_type,
            may_have_null_rows: schema.nullable() && !has_null_type,
        })
    }

    /// A null row is null in every column, whatever the columns hold beneath it.
    pub fn take_batches(
        &mut self,
        table: &Table,
    ) -> Result<RecordBatchIterator<impl Iterator<Item = Batch> + Send + use<>>> {
        let stream = std::mem::replace(self.home, FFI_ArrowArrayStream::empty());
        let arrays = ArrayStreamReader::try_new(stream).map_err(source_failed)?;
        let nullable = table.columns.iter().map(|it| it.as_ref().clone().with_nullable(true));
        let schema = Arc::new(Schema::new(nullable.collect::<Fields>()));
        let of_batches = schema.clone();
        let batches = arrays.map(move |rows| {
            let rows = rows?;
            let length = RecordBatchOptions::new().with_row_count(Some(rows.len()));
            RecordBatch::try_new_with_options(
                of_batches.clone(),
                rows.as_struct().flatten().1,
                &length,
            )
        });
        Ok(RecordBatchIterator::new(batches, schema))
    }

    /// Leaves the stream in a form that pyarrow, which refuses null rows, can read as a table.
    pub fn spread_null_rows(&mut self, table: &Table) -> Result<()> {
        if table.may_have_null_rows {
            *self.home = FFI_ArrowArrayStream::new(Box::new(self.take_batches(table)?));
        }
        Ok(())
    }
}

type Batch = Result<RecordBatch, ArrowError>;

fn any_part(schema: &FFI_ArrowSchema, is_it: &impl Fn(&FFI_ArrowSchema) -> bool) -> bool {
    is_it(schema) || schema.children().chain(schema.dictionary()).any(|part| any_part(part, is_it))
}

pub fn source_failed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io(None), format_args!("the Arrow stream being written failed: {cause}"))
}
