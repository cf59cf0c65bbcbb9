//! The file formats that the core knows.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Kind {
    Text,
    NLine,
    KeyValueText,
    CombineText,
    FixedLength,
    SequenceFile,
    WholeFile,
    Json,
    Csv,
    /// For a user's own format, which finds its records itself.
    Bytes,
    /// Listed here, and decoded by pyarrow.
    Parquet,
}

impl Kind {
    /// By the short name that the format is declared with in Python.
    pub fn from_name(name: &str) -> PyResult<Self> {
        Ok(match name {
            "text" => Self::Text,
            "n-line" => Self::NLine,
            "key-value" => Self::KeyValueText,
            "combine" => Self::CombineText,
            "fixed" => Self::FixedLength,
            "sequence" => Self::SequenceFile,
            "whole" => Self::WholeFile,
            "json" => Self::Json,
            "csv" => Self::Csv,
            "bytes" => Self::Bytes,
            "parquet" => Self::Parquet,
            _ => return Err(PyValueError::new_err(format!("the core has no format {name:?}"))),
        })
    }

    pub fn has_rows(self) -> bool {
        matches!(self, Self::Json | Self::Csv | Self::Parquet)
    }
}
