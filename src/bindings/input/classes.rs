//! A subclass of `FileFormat` for each of Hadoop's names.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::format::FileFormat;
use super::options::Kind;

macro_rules! formats {
    ($($class:ident: $kind:ident,)*) => {
        $(
            #[pyclass(frozen, subclass, extends = FileFormat, module = "mrformats._native")]
            struct $class;

            #[pymethods]
            impl $class {
                #[new]
                #[pyo3(signature = (*_arguments, **_options))]
                fn new(
                    _arguments: &Bound<'_, PyTuple>,
                    _options: Option<&Bound<'_, PyDict>>,
                ) -> PyClassInitializer<Self> {
                    PyClassInitializer::from(FileFormat::default()).add_subclass(Self)
                }

                #[pyo3(signature = (paths, **options))]
                fn __init__(
                    slf: &Bound<'_, Self>,
                    paths: &Bound<'_, PyAny>,
                    options: Option<&Bound<'_, PyDict>>,
                ) -> PyResult<()> {
                    slf.as_super().get().init(Kind::$kind, paths, options)
                }
            }
        )*

        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_class::<$class>()?;)*
            module.add_class::<FileFormat>()
        }
    };
}

formats! {
    TextInputFormat: Text,
    NLineInputFormat: NLine,
    KeyValueTextInputFormat: KeyValueText,
    CombineTextInputFormat: CombineText,
    FixedLengthInputFormat: FixedLength,
    SequenceFileInputFormat: SequenceFile,
}
