//! A format's keyword arguments, checked and turned into the core's `Spec`.

mod decoder;
mod identity;
mod kind;
mod rows;

use std::collections::BTreeMap;
use std::sync::Arc;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyString};

use self::decoder::PythonCodec;
use self::identity::{Decider, Identity};
pub use self::kind::Kind;
use crate::batch::{Delimiter, Layout, Limits, SequenceMode, TextLayout};
use crate::codec::Codec;
use crate::input::{Compression, DEFAULT_READ_SIZE, Planner, Spec, SplitSizes};
use crate::record::encoding::Encoding;
use crate::record::fixed::FixedLength;
use crate::record::lines::RecordStart;
use crate::storage::{Storage, Subfolders};

const DEFAULT_MAX_RECORD_SIZE: u64 = 256 << 20;
const LONGEST_DELIMITER: usize = 4096;

/// The keyword arguments. Each is taken once, and any left over is unknown.
struct Options<'py> {
    left: Vec<(String, Bound<'py, PyAny>)>,
    identity: Identity,
}

pub fn parse(kind: Kind, given: &Bound<'_, PyDict>) -> PyResult<(Spec, Subfolders)> {
    let py = given.py();
    let left = given.iter().map(|(name, value)| Ok((name.extract()?, value)));
    let mut options =
        Options { left: left.collect::<PyResult<_>>()?, identity: Identity::default() };
    let limits = options.limits(kind)?;
    let spec = Spec {
        layout: options.layout(py, kind, limits)?,
        limits,
        planner: options.planner(kind)?,
        sizes: SplitSizes {
            block: options.size("block_size", 1)?,
            min: options.size("min_split_size", 0)?.unwrap_or(1),
            max: options.size("max_split_size", 1)?,
        },
        compression: options.compression(kind)?,
        storage: options.storage()?,
        threads: options.count("threads")?.map(|threads| threads as usize),
        growing: options.flag("growing")?,
        skip_bad_files: options.choice("on_bad_file", Decider::OnBadFile, &["raise", "skip"])? == 1,
        read_size: options
            .size("_buffer_size", 1)?
            .map_or(DEFAULT_READ_SIZE, |size| size.min(1 << 26) as usize),
        identity: options.identity.text(kind),
        opened_pipes: Default::default(),
    };
    let subfolders = Subfolders {
        recursive: options.flag("recursive")?,
        ignore: options.flag("ignore_subfolders")?,
        map_files: kind == Kind::SequenceFile,
        hidden: options.flag("hidden")?,
        partitions: kind.has_rows(),
    };
    match options.left.first() {
        Some((name, _)) => Err(PyTypeError::new_err(format!("the core has no option {name:?}"))),
        None => Ok((spec, subfolders)),
    }
}

fn wrong_type(name: &str, wanted: &str, value: &Bound<'_, PyAny>) -> PyErr {
    let found = value.get_type().name().map_or(String::new(), |name| name.to_string());
    PyTypeError::new_err(format!("{name} must be {wanted}, not {found}"))
}

impl<'py> Options<'py> {
    fn take(&mut self, name: &str) -> Option<Bound<'py, PyAny>> {
        let at = self.left.iter().position(|(given, _)| given == name)?;
        Some(self.left.remove(at).1)
    }

    /// For an option whose default is `None`.
    fn take_some(&mut self, name: &str) -> Option<Bound<'py, PyAny>> {
        self.take(name).filter(|value| !value.is_none())
    }

    fn flag(&mut self, name: &str) -> PyResult<bool> {
        let flag = |value: Bound<'_, PyAny>| {
            value.extract().map_err(|_| wrong_type(name, "True or False", &value))
        };
        self.take(name).map_or(Ok(false), flag)
    }

    /// `None` if it is absent, and `Some(None)` if it is Python's `None`.
    fn text(&mut self, name: &str) -> PyResult<Option<Option<String>>> {
        let text = |value: Bound<'_, PyAny>| {
            value.extract().map_err(|_| wrong_type(name, "a str", &value))
        };
        self.take(name).map(text).transpose()
    }

    /// The index of the choice; the first is the default.
    fn choice(&mut self, name: &str, decider: Decider, choices: &[&str]) -> PyResult<usize> {
        let Some(given) = self.text(name)? else { return Ok(0) };
        let given = given.unwrap_or("None".into());
        let at = choices.iter().position(|choice| *choice == given);
        let at = at.ok_or_else(|| {
            PyValueError::new_err(format!("{name} must be one of {choices:?}, not {given:?}"))
        })?;
        if at > 0 {
            self.identity.note(decider, given);
        }
        Ok(at)
    }

    fn count(&mut self, name: &str) -> PyResult<Option<u64>> {
        self.take_some(name).map(|value| integer(name, &value, 1)).transpose()
    }

    fn size(&mut self, name: &str, least: u64) -> PyResult<Option<u64>> {
        self.take_some(name).map(|value| size(name, &value, least)).transpose()
    }

    /// A non-empty `str` or `bytes`.
    fn marker(
        &mut self,
        name: &str,
        decider: Decider,
        value: &Bound<'_, PyAny>,
    ) -> PyResult<Delimiter> {
        let (bytes, marker) = if let Ok(text) = value.cast::<PyString>() {
            (text.to_str()?.as_bytes(), Delimiter::Text(text.to_str()?.into()))
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            (bytes.as_bytes(), Delimiter::Bytes(bytes.as_bytes().into()))
        } else {
            return Err(wrong_type(name, "a str or bytes", value));
        };
        if !(1..=LONGEST_DELIMITER).contains(&bytes.len()) {
            return Err(PyValueError::new_err(format!(
                "{name} must not be empty, nor over {LONGEST_DELIMITER} bytes"
            )));
        }
        self.identity
            .note(decider, [&[u8::from(value.is_instance_of::<PyBytes>())], bytes].concat());
        Ok(marker)
    }

    fn limits(&mut self, kind: Kind) -> PyResult<Limits> {
        let mut limits =
            Limits { max_record_size: Limits::LARGEST_RECORD, skip_bad_records: false };
        if !matches!(kind, Kind::FixedLength | Kind::Bytes | Kind::Parquet) {
            let size = self.size("max_record_size", 1)?.unwrap_or(DEFAULT_MAX_RECORD_SIZE);
            limits.max_record_size = size.min(Limits::LARGEST_RECORD as u64) as usize;
            if size != DEFAULT_MAX_RECORD_SIZE {
                self.identity.note(Decider::MaxRecordSize, size.to_string());
            }
        }
        if !matches!(kind, Kind::FixedLength | Kind::SequenceFile | Kind::Bytes | Kind::Parquet) {
            limits.skip_bad_records =
                self.choice("on_bad_record", Decider::OnBadRecord, &["raise", "skip"])? == 1;
        }
        Ok(limits)
    }

    fn layout(&mut self, py: Python<'_>, kind: Kind, limits: Limits) -> PyResult<Layout> {
        match kind {
            Kind::SequenceFile => {
                let modes = [SequenceMode::Typed, SequenceMode::Text, SequenceMode::Binary];
                Ok(Layout::Sequence(
                    modes[self.choice("mode", Decider::Mode, &["python", "text", "binary"])?],
                ))
            }
            Kind::Bytes | Kind::Parquet => Ok(Layout::Fixed(FixedLength(1))),
            Kind::FixedLength => match self.size("record_length", 1)? {
                None => Err(PyTypeError::new_err("FixedLengthInputFormat needs record_length")),
                Some(length) if length > Limits::LARGEST_RECORD as u64 => {
                    Err(PyValueError::new_err("record_length must be at most 1 GiB"))
                }
                Some(length) => {
                    self.identity.note(Decider::RecordLength, length.to_string());
                    Ok(Layout::Fixed(FixedLength(length as usize)))
                }
            },
            Kind::WholeFile => Ok(Layout::Whole(Arc::new(self.text_layout(py, kind, limits)?))),
            Kind::Json => self.json_layout(py, limits).map(Layout::Json),
            Kind::Csv => self.csv_layout(py, limits).map(Layout::Csv),
            _ => Ok(Layout::Text(Arc::new(self.text_layout(py, kind, limits)?))),
        }
    }

    fn text_layout(&mut self, py: Python<'_>, kind: Kind, limits: Limits) -> PyResult<TextLayout> {
        let (encoding, codec) = self.encoding(py)?;
        let delimiter = self
            .take_some("delimiter")
            .map(|value| self.marker("delimiter", Decider::Delimiter, &value));
        let delimiter = match (delimiter.transpose()?, &encoding, &codec) {
            (Some(Delimiter::Text(text)), Encoding::Table(_) | Encoding::Foreign, Some(codec)) => {
                Some(Delimiter::Bytes(codec.encode_delimiter(py, &text)?))
            }
            (Some(Delimiter::Bytes(bytes)), ..) if !bytes.len().is_multiple_of(encoding.unit()) => {
                return Err(PyValueError::new_err(
                    "delimiter is not whole characters of this encoding; pass a str",
                ));
            }
            (delimiter, ..) => delimiter,
        };
        let pattern = self.text("record_start")?.flatten();
        pattern.iter().for_each(|pattern| self.identity.note(Decider::RecordStart, pattern));
        let skip_lines =
            self.take("skip_lines").map_or(Ok(0), |it| integer("skip_lines", &it, 0))?;
        if skip_lines > 0 {
            self.identity.note(Decider::SkipLines, skip_lines.to_string());
        }
        Ok(TextLayout {
            skip_lines,
            record_start: pattern
                .map(|pattern| {
                    RecordStart::new(
                        &pattern,
                        delimiter.as_ref().map(Delimiter::bytes),
                        limits.max_record_size,
                    )
                })
                .transpose()?,
            separator: (kind == Kind::KeyValueText)
                .then(|| self.separator(&encoding))
                .transpose()?,
            foreign: codec.map(|codec| codec.into_decoder(py)).transpose()?,
            shared_parser: Default::default(),
            entry: Default::default(),
            delimiter,
            encoding,
        })
    }

    fn encoding(&mut self, py: Python<'_>) -> PyResult<(Encoding, Option<PythonCodec>)> {
        let errors = self.text("errors")?.flatten().filter(|errors| errors != "strict");
        let name = match self.text("encoding")? {
            Some(None) => {
                self.identity.note(Decider::Encoding, "");
                return Ok((Encoding::Bytes, None));
            }
            name => name.flatten().filter(|name| name != "utf-8"),
        };
        if name.is_none() && errors.is_none() {
            return Ok((Encoding::Utf8, None));
        }
        let codec = PythonCodec::new(
            py,
            name.as_deref().unwrap_or("utf-8"),
            errors.as_deref().unwrap_or("strict"),
        )?;
        let encoding = codec.encoding(py)?;
        if !matches!(encoding, Encoding::Utf8) {
            self.identity.note(Decider::Encoding, codec.name(py)?);
        } else if errors.is_none() {
            return Ok((encoding, None));
        }
        errors.iter().for_each(|errors| self.identity.note(Decider::Errors, errors));
        Ok((encoding, Some(codec)))
    }

    fn separator(&mut self, encoding: &Encoding) -> PyResult<Vec<u8>> {
        let given = self.take("separator").filter(|value| !value.eq("\t").unwrap_or(false));
        match given.map(|value| self.marker("separator", Decider::Separator, &value)).transpose()? {
            None => Ok(b"\t".into()),
            Some(Delimiter::Text(text)) => Ok(text.into()),
            Some(Delimiter::Bytes(bytes))
                if bytes.is_ascii() || matches!(encoding, Encoding::Bytes) =>
            {
                Ok(bytes)
            }
            Some(_) => Err(PyTypeError::new_err("separator must be a str, unless encoding=None")),
        }
    }

    fn planner(&mut self, kind: Kind) -> PyResult<Planner> {
        Ok(match kind {
            Kind::NLine => Planner::NLine(self.count("lines_per_split")?.unwrap_or(1)),
            Kind::CombineText => Planner::Combine {
                min_per_node: self.size("min_split_size_per_node", 0)?.unwrap_or(0),
            },
            Kind::WholeFile => Planner::Combine { min_per_node: 0 },
            _ => Planner::Files,
        })
    }

    fn compression(&mut self, kind: Kind) -> PyResult<Compression> {
        let given = self.text("compression")?.filter(|name| name.as_deref() != Some("infer"));
        let given =
            given.map(|name| name.as_deref().map(Codec::from_name).transpose()).transpose()?;
        match given {
            Some(Some(_)) if kind == Kind::SequenceFile => Err(PyValueError::new_err(
                "a SequenceFile's header names its codec; leave compression out",
            )),
            _ if kind == Kind::SequenceFile => Ok(Compression::Always(None)),
            None => Ok(Compression::ByExtension),
            Some(codec) => {
                self.identity.note(Decider::Compression, codec.map_or("", Codec::name));
                Ok(Compression::Always(codec))
            }
        }
    }

    fn storage(&mut self) -> PyResult<Storage> {
        let mut options = BTreeMap::new();
        if let Some(given) = self.take_some("storage_options") {
            let items = given
                .call_method0("items")
                .map_err(|_| wrong_type("storage_options", "a mapping", &given))?;
            for item in items.try_iter()? {
                let (key, value): (String, Bound<'_, PyAny>) = item?.extract()?;
                let text = value.str()?.to_string();
                if !value.is_none() {
                    options.insert(
                        key,
                        if value.is_instance_of::<PyBool>() { text.to_lowercase() } else { text },
                    );
                }
            }
        }
        Ok(Storage::new(options)?)
    }
}

pub fn integer(name: &str, value: &Bound<'_, PyAny>, least: u64) -> PyResult<u64> {
    if value.is_instance_of::<PyBool>() || !value.hasattr("__index__")? {
        return Err(wrong_type(name, "an int", value));
    }
    let number = value.extract::<i64>().ok().and_then(|number| u64::try_from(number).ok());
    number.filter(|&number| number >= least).ok_or_else(|| {
        PyValueError::new_err(format!(
            "{name} must be at least {least} and under 2**63, not {value}"
        ))
    })
}

/// An int, or a string such as `"64MiB"`, `"64MB"` or `"64m"`, which all mean the same.
pub fn size(name: &str, value: &Bound<'_, PyAny>, least: u64) -> PyResult<u64> {
    let Ok(text) = value.cast::<PyString>() else { return integer(name, value, least) };
    let text = text.to_str()?;
    let lower = text.trim().to_ascii_lowercase();
    let (digits, unit) =
        lower.split_at(lower.find(|c: char| !"0123456789.".contains(c)).unwrap_or(lower.len()));
    let unit = unit.trim_start();
    let power = ["", "k", "m", "g", "t", "p", "e"].iter().position(|prefix| {
        unit.strip_prefix(prefix)
            .is_some_and(|rest| ["", "b"].contains(&rest) || rest == "ib" && !prefix.is_empty())
    });
    let bytes = power.and_then(|power| match digits.parse::<u64>() {
        Ok(whole) => whole.checked_mul(1 << (10 * power)),
        Err(_) if power > 0 => {
            Some((digits.parse::<f64>().ok()? * 1024f64.powi(power as i32)) as u64)
        }
        Err(_) => None,
    });
    bytes.filter(|bytes| (least..=i64::MAX as u64).contains(bytes)).ok_or_else(|| {
        PyValueError::new_err(format!(
            "{name} must be a size of at least {least}, such as \"64MiB\", not {text:?}"
        ))
    })
}
