//! Python's codecs, behind the core's `Encoding` and `ForeignDecoder`.

use std::sync::Arc;

use pyo3::exceptions::PyUnicodeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};

use crate::batch::{ForeignDecoder, Utf8Repair};
use crate::bindings::exit::attached;
use crate::error::Result;
use crate::record::encoding::{CharTable, Encoding};

/// A `mrformats._codecs.TextCodec`.
pub struct PythonCodec(Py<PyAny>);

impl PythonCodec {
    pub fn new(py: Python<'_>, encoding: &str, errors: &str) -> PyResult<Self> {
        let class = py.import("mrformats._codecs")?.getattr("TextCodec")?;
        Ok(Self(class.call1((encoding, errors))?.unbind()))
    }

    /// The same for every spelling of the encoding.
    pub fn name(&self, py: Python<'_>) -> PyResult<String> {
        self.0.bind(py).getattr("name")?.extract()
    }

    pub fn encoding(&self, py: Python<'_>) -> PyResult<Encoding> {
        let name = self.name(py)?;
        let big_endian =
            name.ends_with("-be").then_some(true).or(name.ends_with("-le").then_some(false));
        Ok(match name.get(..6).unwrap_or(&name) {
            "utf-8" => Encoding::Utf8,
            "utf-16" => Encoding::Wide { unit: 2, big_endian },
            "utf-32" => Encoding::Wide { unit: 4, big_endian },
            _ => match self
                .0
                .bind(py)
                .getattr("table")?
                .extract::<Option<(String, String, Vec<u8>)>>()?
            {
                Some((single, double, leads)) => {
                    Encoding::Table(Arc::new(CharTable::new(&single, &double, &leads)))
                }
                None => Encoding::Foreign,
            },
        })
    }

    pub fn into_decoder(self, py: Python<'_>) -> PyResult<Arc<dyn ForeignDecoder>> {
        let errors: String = self.0.bind(py).getattr("errors")?.extract()?;
        Ok(match Utf8Repair::from_name(&errors) {
            Some(repair) if self.name(py)? == "utf-8" => Arc::new(repair),
            _ => Arc::new(self),
        })
    }

    pub fn encode_delimiter(&self, py: Python<'_>, delimiter: &str) -> PyResult<Vec<u8>> {
        self.0.bind(py).call_method1("encode_delimiter", (delimiter,))?.extract()
    }
}

impl ForeignDecoder for PythonCodec {
    fn decode(
        &self,
        encoding: &Encoding,
        records: &[&[u8]],
    ) -> Result<Vec<Result<Vec<u8>, String>>> {
        let big_endian = matches!(encoding, Encoding::Wide { big_endian: Some(true), .. });
        attached(|py| {
            let codec = self.0.bind(py);
            let (decode, errors) =
                (codec.call_method1("decoder", (big_endian,))?, codec.getattr("errors")?);
            let outcome = |record: &&[u8]| match decode.call1((PyBytes::new(py, record), &errors)) {
                Ok(decoded) => as_utf8(decoded.cast::<PyTuple>()?.get_item(0)?.cast()?).map(Ok),
                Err(error) if error.is_instance_of::<PyUnicodeError>(py) => {
                    Ok(Err(error.value(py).to_string()))
                }
                Err(error) => Err(error),
            };
            records.iter().map(outcome).collect()
        })
    }
}

/// Lone surrogates pass.
fn as_utf8(text: &Bound<'_, PyString>) -> PyResult<Vec<u8>> {
    let arguments = (intern!(text.py(), "utf-8"), intern!(text.py(), "surrogatepass"));
    let encoded = text.call_method1(intern!(text.py(), "encode"), arguments)?;
    Ok(encoded.cast::<PyBytes>()?.as_bytes().into())
}
