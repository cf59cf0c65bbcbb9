//! Values as JSON text, which is the same whether they come from Python or from Arrow.

mod columns;
mod string;
mod time;

use std::fmt::Display;

pub use columns::{RowEncoder, can_encode};
pub use string::{write_string, write_string_with_surrogates};

use super::Refusal;
use super::text::write_as_python;

/// How many steps of a field's name a message shows. A cycle has no end of them.
const SHOWN_STEPS: usize = 8;

/// A value that JSON cannot hold. It learns where it was on its way up to the row.
pub struct Unfit(Box<(Refusal, Vec<String>)>);

impl Unfit {
    #[cold]
    pub fn in_field(mut self, name: impl Display) -> Self {
        self.0.1.push(format!(".{name}"));
        self
    }

    #[cold]
    pub fn in_item(mut self, index: usize) -> Self {
        self.0.1.push(format!("[{index}]"));
        self
    }
}

impl From<Refusal> for Unfit {
    #[cold]
    fn from(refusal: Refusal) -> Self {
        Self(Box::new((refusal, Vec::new())))
    }
}

impl From<Unfit> for Refusal {
    #[cold]
    fn from(unfit: Unfit) -> Self {
        let (refusal, steps) = *unfit.0;
        let name: String = steps.iter().rev().take(SHOWN_STEPS).map(String::as_str).collect();
        let name = name.strip_prefix('.').unwrap_or(&name);
        match refusal {
            _ if steps.is_empty() => refusal,
            Self::Type(cause) => Self::of_type(format_args!("field {name:?}: {cause}")),
            Self::Value(cause) => Self::of_value(format_args!("field {name:?}: {cause}")),
        }
    }
}

#[inline(always)]
pub fn write_integer(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

#[inline]
pub fn write_float(number: f64, out: &mut Vec<u8>) -> Result<(), Unfit> {
    if !number.is_finite() {
        let name = if number.is_nan() { "NaN" } else { "an infinity" };
        return Err(Refusal::of_value(format_args!("JSON cannot hold {name}")).into());
    }
    write_as_python(number, out);
    Ok(())
}

#[inline(always)]
pub fn write_bool(flag: bool, out: &mut Vec<u8>) {
    if flag { out.extend_from_slice(b"true") } else { out.extend_from_slice(b"false") }
}

/// Ends an array or an object, each of whose items was written with a comma after it.
#[inline(always)]
pub fn close(bracket: u8, out: &mut Vec<u8>) {
    match out.last_mut() {
        Some(last @ b',') => *last = bracket,
        _ => out.push(bracket),
    }
}
