//! The options of JSON and CSV.

use std::sync::Arc;

use arrow_schema::Fields;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::identity::Decider;
use super::{Kind, Options, wrong_type};
use crate::batch::rows::{CsvLayout, JsonLayout, Selection};
use crate::batch::{Limits, TextLayout};
use crate::bindings::schema::{described, imported_fields};
use crate::record::encoding::Encoding;

impl Options<'_> {
    pub(super) fn json_layout(&mut self, py: Python<'_>, limits: Limits) -> PyResult<JsonLayout> {
        let multiline = self.noted_flag("multiline", Decider::Multiline, false)?;
        let text = self.text_of_rows(py, Kind::Json, limits)?;
        Ok(JsonLayout { text, multiline, selection: self.selection()? })
    }

    pub(super) fn csv_layout(&mut self, py: Python<'_>, limits: Limits) -> PyResult<CsvLayout> {
        let layout = CsvLayout {
            text: self.text_of_rows(py, Kind::Csv, limits)?,
            separator: self.character("separator", Decider::Separator)?,
            quote: self.character("quote", Decider::Quote)?,
            escape: self.character("escape", Decider::Escape)?,
            has_header: self.noted_flag("header", Decider::Header, true)?,
            selection: self.selection()?,
        };
        let CsvLayout { separator, quote, escape, .. } = layout;
        if separator.is_some() && [quote, escape].contains(&separator) {
            return Err(PyValueError::new_err("separator must differ from quote and escape"));
        }
        let mut fields = layout.selection.fields().into_iter().flatten();
        if let Some(nested) = fields.find(|field| field.data_type().is_nested()) {
            let name = nested.name();
            return Err(PyValueError::new_err(format!(
                "CSV has nothing nested, as field {name:?} asks"
            )));
        }
        // Spark's way to say that quotes are doubled, which they always may be here.
        Ok(CsvLayout { escape: escape.filter(|_| escape != quote), ..layout })
    }

    fn text_of_rows(
        &mut self,
        py: Python<'_>,
        kind: Kind,
        limits: Limits,
    ) -> PyResult<Arc<TextLayout>> {
        let text = self.text_layout(py, kind, limits)?;
        match text.encoding {
            Encoding::Bytes => {
                Err(PyValueError::new_err("rows are text, so encoding cannot be None"))
            }
            Encoding::Foreign => Err(PyValueError::new_err(
                "in this encoding a quote's byte can be part of another character; convert the file to UTF-8",
            )),
            _ => Ok(text.into()),
        }
    }

    fn noted_flag(&mut self, name: &str, decider: Decider, default: bool) -> PyResult<bool> {
        let flag = self.flag(name)?;
        if flag != default {
            self.identity.note(decider, flag.to_string());
        }
        Ok(flag)
    }

    fn character(&mut self, name: &str, decider: Decider) -> PyResult<Option<u8>> {
        let Some(given) = self.text(name)?.flatten() else { return Ok(None) };
        self.identity.note(decider, &given);
        match *given.as_bytes() {
            [byte] if !matches!(byte, b'\n' | b'\r') => Ok(Some(byte)),
            _ => Err(PyValueError::new_err(format!(
                "{name} must be one ASCII character other than a line end, not {given:?}"
            ))),
        }
    }

    fn selection(&mut self) -> PyResult<Arc<Selection>> {
        let names = |given: Bound<'_, PyAny>| {
            let wrong = || wrong_type("columns", "a list of names", &given);
            if given.is_instance_of::<PyString>() {
                return Err(wrong());
            }
            let names = given.try_iter().map_err(|_| wrong())?;
            names
                .map(|name| name?.extract().map_err(|_| wrong()))
                .collect::<PyResult<Vec<String>>>()
        };
        let columns = self.take_some("columns").map(names).transpose()?;
        let fields = |given: Bound<'_, PyAny>| match given.hasattr("__arrow_c_schema__")? {
            true => imported_fields(&given),
            false => {
                Err(wrong_type("schema", "an Arrow schema, such as pyarrow.schema(...)", &given))
            }
        };
        let schema: Option<Fields> = self.take_some("schema").map(fields).transpose()?;
        if let Some(columns) = &columns {
            self.identity.note(Decider::Columns, columns.join("\0"));
        }
        if let Some(schema) = &schema {
            self.identity.note(Decider::Schema, described(schema)?);
        }
        let uses_partitions = self.noted_flag("partitions", Decider::Partitions, true)?;
        Ok(Selection::new(columns, schema, uses_partitions)?.into())
    }
}
