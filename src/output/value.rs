//! A key or a value on its way out, wherever it came from.

#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    Null,
    /// UTF-8.
    Text(&'a [u8]),
    Bytes(&'a [u8]),
    Int(i64),
    /// An integer above `i64::MAX`, as an unsigned column can hold.
    Huge(u64),
    Float(f64),
    Bool(bool),
    /// Serialised by a `MapBuilder`.
    Map(&'a [u8]),
}

impl Value<'_> {
    pub(super) fn type_name(self) -> &'static str {
        match self {
            Self::Null => "None",
            Self::Text(_) => "str",
            Self::Bytes(_) => "bytes",
            Self::Int(_) | Self::Huge(_) => "int",
            Self::Float(_) => "float",
            Self::Bool(_) => "bool",
            Self::Map(_) => "dict",
        }
    }
}

/// Why a record cannot be written. Nothing of it was, and the writer can go on.
#[derive(Debug)]
pub enum Refusal {
    Type(Box<str>),
    Value(Box<str>),
}

impl Refusal {
    #[cold]
    pub fn of_type(cause: impl std::fmt::Display) -> Self {
        Self::Type(cause.to_string().into())
    }

    #[cold]
    pub fn of_value(cause: impl std::fmt::Display) -> Self {
        Self::Value(cause.to_string().into())
    }
}
