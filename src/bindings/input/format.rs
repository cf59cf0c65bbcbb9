//! The records of a format, in the shape in which Python gets them.

use std::sync::Arc;

use pyo3::prelude::*;

use super::split::chunks_of;
use crate::bindings::options::Kind;
use crate::bindings::released::released;
use crate::input::{Input, State};

/// A whole format, or one split of it.
#[derive(Clone)]
pub struct Format {
    pub input: Arc<Input>,
    pub with_path: bool,
    pub kind: Kind,
}

impl Format {
    pub fn over(&self, input: Input) -> Self {
        Self { input: input.into(), ..*self }
    }

    pub fn columns(&self) -> Vec<&'static str> {
        let names = match self.kind {
            Kind::Bytes => vec!["key", "value"],
            _ => self.input.spec.layout.column_names(),
        };
        let path = if names[0] == "path" { "_path" } else { "path" };
        self.with_path.then_some(path).into_iter().chain(names).collect()
    }

    pub fn of_split(&self, split: &Bound<'_, PyAny>) -> PyResult<Self> {
        let chunks = chunks_of(split)?;
        let segments = released(split.py(), || {
            chunks.iter().map(|chunk| chunk.segment(&self.input)).collect()
        })?;
        Ok(self.over(self.input.with_segments(segments)))
    }
}

pub fn state_from_python(state: &Bound<'_, PyAny>) -> PyResult<State> {
    let json = state.py().import("json")?.call_method1("dumps", (state,))?;
    Ok(State::from_json(json.extract()?)?)
}
