//! One Writable of any class, decoded. Columns of plain classes never come through here.

use std::fmt;

use super::writable::{Writable, read_vlong};

/// Deeper maps than this would overflow the stack before they meant anything.
const DEEPEST_MAP: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f32),
    Double(f64),
    Text(String),
    Bytes(Vec<u8>),
    Md5([u8; 16]),
    Map(Vec<(Value, Value)>),
    List(Vec<Value>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    NotUtf8,
    /// A map holds a class whose length we cannot know.
    UnknownClass,
}

/// Takes big-endian fields off the front of a slice; `None` once it runs out.
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    pub fn bytes(&mut self, length: impl TryInto<usize>) -> Option<&'a [u8]> {
        self.0.split_off(..length.try_into().ok()?)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    #[inline]
    pub fn int(&mut self) -> Option<i32> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    pub fn vlong(&mut self) -> Option<i64> {
        let (value, length) = read_vlong(self.0)?;
        self.0 = &self.0[length..];
        Some(value)
    }

    /// The contents of a Text, BytesWritable or MD5Hash.
    #[inline]
    pub fn string(&mut self, class: Writable) -> Option<&'a [u8]> {
        let length = match class {
            Writable::Text => self.vlong()?,
            Writable::Md5 => 16,
            _ => self.int()?.into(),
        };
        self.bytes(length)
    }

    /// A boolean or any of the integer classes.
    #[inline]
    pub fn integer(&mut self, class: Writable) -> Option<i64> {
        match class {
            Writable::Boolean | Writable::Byte => self.array().map(|b| i8::from_be_bytes(b).into()),
            Writable::Short => self.array().map(|bytes| i16::from_be_bytes(bytes).into()),
            Writable::Int => self.int().map(i64::from),
            Writable::Long => self.array().map(i64::from_be_bytes),
            _ => self.vlong(),
        }
    }

    #[inline]
    pub fn float(&mut self, class: Writable) -> Option<f64> {
        match class {
            Writable::Float => self.array().map(|bytes| f32::from_be_bytes(bytes).into()),
            _ => self.array().map(f64::from_be_bytes),
        }
    }

    pub fn value(&mut self, class: Writable) -> Result<Value, Unreadable> {
        self.nested_value(class, 0)
    }

    fn nested_value(&mut self, class: Writable, depth: usize) -> Result<Value, Unreadable> {
        let value = match class {
            Writable::Null => Some(Value::Null),
            Writable::Boolean => self.integer(class).map(|byte| Value::Boolean(byte != 0)),
            Writable::Float => self.float(class).map(|value| Value::Float(value as f32)),
            Writable::Double => self.float(class).map(Value::Double),
            Writable::Bytes => self.string(class).map(|bytes| Value::Bytes(bytes.into())),
            Writable::Md5 => self.array().map(Value::Md5),
            Writable::Text => {
                let text = self.string(class).map(|bytes| String::from_utf8(bytes.into()));
                text.transpose().map_err(|_| Unreadable::NotUtf8)?.map(Value::Text)
            }
            Writable::Map | Writable::SortedMap if depth == DEEPEST_MAP => None,
            Writable::Map | Writable::SortedMap => return self.map(depth),
            Writable::PrimitiveArray => self.primitive_array(),
            _ => self.integer(class).map(Value::Integer),
        };
        value.ok_or(Unreadable::Damaged)
    }

    fn primitive_array(&mut self) -> Option<Value> {
        let length = u16::from_be_bytes(self.array()?);
        let class = match self.bytes(length)? {
            b"boolean" => Some(Writable::Boolean),
            b"byte" => Some(Writable::Byte),
            b"short" => Some(Writable::Short),
            b"int" => Some(Writable::Int),
            b"long" => Some(Writable::Long),
            b"float" => Some(Writable::Float),
            b"double" => Some(Writable::Double),
            b"char" => None,
            _ => return None,
        };
        let items = (0..u32::try_from(self.int()?).ok()?).map(|_| match class {
            Some(class) => self.value(class).ok(),
            None => Some(Value::Integer(u16::from_be_bytes(self.array()?).into())),
        });
        items.collect::<Option<_>>().map(Value::List)
    }

    fn map(&mut self, depth: usize) -> Result<Value, Unreadable> {
        let (extra_classes, count) = self.map_header().ok_or(Unreadable::Damaged)?;
        let mut item = || {
            let id = self.array().map(i8::from_be_bytes).ok_or(Unreadable::Damaged)?;
            let class = match extra_classes.iter().find(|extra| extra.0 == id) {
                Some(&(_, name)) => str::from_utf8(name).ok().and_then(Writable::from_class),
                None if id < -112 => Writable::from_map_id(id),
                None => return Err(Unreadable::Damaged),
            };
            self.nested_value(class.ok_or(Unreadable::UnknownClass)?, depth + 1)
        };
        (0..count).map(|_| Ok((item()?, item()?))).collect::<Result<_, _>>().map(Value::Map)
    }

    fn map_header(&mut self) -> Option<(Vec<ExtraClass<'a>>, u32)> {
        let [extra] = self.array()?;
        let extra_classes = (0..extra).map(|_| {
            let id = i8::from_be_bytes(self.array()?);
            let length = u16::from_be_bytes(self.array()?);
            Some((id, self.bytes(length)?))
        });
        Some((extra_classes.collect::<Option<_>>()?, self.int()?.try_into().ok()?))
    }
}

/// A map's own id for a class, and the class's name.
type ExtraClass<'a> = (i8, &'a [u8]);

/// What Java's `toString` gives.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("(null)"),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Float(value) => java_float(f, *value),
            Self::Double(value) => java_float(f, *value),
            Self::Text(text) => f.write_str(text),
            Self::Md5(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
            Self::Bytes(bytes) => bytes.iter().enumerate().try_for_each(|(at, byte)| {
                write!(f, "{}{byte:02x}", if at == 0 { "" } else { " " })
            }),
            Self::List(items) => {
                write!(f, "[{}]", items.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Map(entries) => {
                let entries = entries.iter().map(|(key, value)| format!("{key}={value}"));
                write!(f, "{{{}}}", entries.collect::<Vec<_>>().join(", "))
            }
        }
    }
}

fn java_float<F>(f: &mut fmt::Formatter<'_>, value: F) -> fmt::Result
where
    F: Copy + Into<f64> + fmt::Display + fmt::UpperExp + std::str::FromStr,
{
    let wide: f64 = value.into();
    if wide.is_nan() {
        return f.write_str("NaN");
    } else if wide.is_infinite() {
        return f.write_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    }
    let plain = wide == 0.0 || (1e-3..1e7).contains(&wide.abs());
    // Asking again for as many digits as the shortest form has rounds a tie to even, as Java does.
    let shortest = if plain { format!("{value}") } else { format!("{value:E}") };
    let decimals =
        shortest.split(['.', 'E']).nth(1).filter(|_| shortest.contains('.')).map_or(0, str::len);
    let even = if plain { format!("{value:.decimals$}") } else { format!("{value:.decimals$E}") };
    let text = if even.parse().is_ok_and(|read: F| read.into() == wide) { even } else { shortest };
    let (digits, exponent) = text.split_at(text.find('E').unwrap_or(text.len()));
    write!(f, "{digits}{}{exponent}", if digits.contains('.') { "" } else { ".0" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_print_as_in_java() {
        let printed =
            [0.001, 9999999.0, 1e7, 1e-4, -0.0, 1.5e300].map(|v| Value::Double(v).to_string());
        assert_eq!(printed, ["0.001", "9999999.0", "1.0E7", "1.0E-4", "-0.0", "1.5E300"]);
        assert_eq!(Value::Float(0.1).to_string(), "0.1");
    }

    #[test]
    fn a_map_reads_and_a_cut_one_is_damaged() {
        let bytes = b"\0\0\0\0\x01\x8c\x01a\x85\0\0\0\x01";
        assert_eq!(Fields(bytes).value(Writable::Map).unwrap().to_string(), "{a=1}");
        for cut in 0..bytes.len() {
            assert_eq!(Fields(&bytes[..cut]).value(Writable::Map), Err(Unreadable::Damaged));
        }
    }
}
