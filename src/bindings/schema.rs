//! A user's Arrow schema, through the capsule interface.
#![allow(unsafe_code)]

use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{DataType, Fields, Schema};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::error::{Error, Result};

pub fn imported_fields(schema: &Bound<'_, PyAny>) -> PyResult<Fields> {
    let capsule = schema.call_method0("__arrow_c_schema__")?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(c"arrow_schema"))?;
    // SAFETY: by the interface, a capsule of that name holds an `ArrowSchema`, which lives as long
    // as the capsule does and is only read here.
    let schema = unsafe { pointer.cast::<FFI_ArrowSchema>().as_ref() };
    Ok(Schema::try_from(schema).map_err(Error::invalid)?.fields)
}

/// In the C interface's own spelling, which no release of a library changes.
pub fn described(fields: &Fields) -> Result<String> {
    fn describe(schema: &FFI_ArrowSchema) -> String {
        let inner: String = schema.children().chain(schema.dictionary()).map(describe).collect();
        let (name, format) = (schema.name().unwrap_or_default(), schema.format());
        let extension = schema.metadata().unwrap_or_default().get("ARROW:extension:name").cloned();
        format!(
            "({name}\0{format}\0{}\0{}{inner})",
            schema.nullable(),
            extension.unwrap_or_default()
        )
    }
    let schema = FFI_ArrowSchema::try_from(DataType::Struct(fields.clone()));
    Ok(describe(&schema.map_err(Error::invalid)?))
}
