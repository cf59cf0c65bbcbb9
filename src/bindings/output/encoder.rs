//! An output format's options, as the core takes them.

use std::collections::BTreeMap;
use std::sync::Arc;

use pyo3::prelude::*;

use super::json::Converters;
use crate::bindings::options::size;
use crate::output;

/// How records become the bytes of a file.
#[pyclass(frozen, module = "mrformats._native")]
pub struct Encoder {
    pub(super) core: output::Encoder,
    /// Set for JSON.
    pub(super) converters: Option<Arc<Converters>>,
}

impl From<output::Encoder> for Encoder {
    fn from(core: output::Encoder) -> Self {
        Self { core, converters: None }
    }
}

#[pymethods]
impl Encoder {
    #[staticmethod]
    fn text(
        separator: &[u8],
        validate: bool,
        compression: Option<&str>,
        level: Option<i32>,
    ) -> PyResult<Self> {
        Ok(Self::from(output::Encoder::text(separator, validate, compression, level)?))
    }

    /// Each record is `(None, bytes)`, and the bytes are written as they are.
    #[staticmethod]
    fn raw(compression: Option<&str>, level: Option<i32>) -> PyResult<Self> {
        Ok(Self::from(output::Encoder::raw(compression, level)?))
    }

    #[staticmethod]
    fn sequence(
        key_class: Option<&str>,
        value_class: Option<&str>,
        metadata: BTreeMap<String, String>,
        compression_type: &str,
        compression: Option<&str>,
        level: Option<i32>,
    ) -> PyResult<Self> {
        let classes = [key_class, value_class];
        Ok(Self::from(output::Encoder::sequence(
            classes,
            metadata,
            compression_type,
            compression,
            level,
        )?))
    }

    #[staticmethod]
    fn json(
        as_row: Py<PyAny>,
        simplified: Py<PyAny>,
        compression: Option<&str>,
        level: Option<i32>,
    ) -> PyResult<Self> {
        let converters =
            Some(Arc::new(Converters { as_row, simplified, keys: Default::default() }));
        Ok(Self { core: output::Encoder::json(compression, level)?, converters })
    }

    fn in_files(&self, suffix: &str, max_file_size: Option<Bound<'_, PyAny>>) -> PyResult<Self> {
        let most = max_file_size.map(|given| size("max_file_size", &given, 1)).transpose()?;
        Ok(Self { core: self.core.in_files(suffix, most)?, converters: self.converters.clone() })
    }

    #[getter]
    fn max_file_size(&self) -> Option<u64> {
        self.core.max_file_size()
    }
}
