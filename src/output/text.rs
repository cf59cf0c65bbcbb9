//! A pair as one line of text.

use std::io::Write;

use memchr::{memchr2, memmem};
use wide::u8x16;

use super::{Refusal, Value};

/// How much of a refused key or value a message shows.
const SHOWN_BYTES: usize = 60;

#[derive(Clone)]
pub(super) struct TextEncoder {
    pub separator: Box<[u8]>,
    pub validate: bool,
}

impl TextEncoder {
    #[inline]
    pub fn encode(&self, key: Value, value: Value, out: &mut Vec<u8>) -> Result<(), Refusal> {
        let (has_key, has_value) = (!matches!(key, Value::Null), !matches!(value, Value::Null));
        if !has_key && !has_value {
            return Ok(());
        }
        let start = out.len();
        self.field(key, "key", out)?;
        if has_key && has_value {
            let length = out.len() - start;
            let reads_back = match *self.separator {
                [] => true,
                [byte] => {
                    let found = self.validate && holds(&out[start..], byte, byte);
                    out.push(byte);
                    !found
                }
                // The search covers the separator too: "a:" then "::" would read back as "a", ":".
                ref separator => {
                    out.extend_from_slice(separator);
                    !self.validate || memmem::find(&out[start..], separator) == Some(length)
                }
            };
            if !reads_back {
                return Err(refuse("key", &out[start..][..length], "the separator"));
            }
        }
        self.field(value, "value", out)?;
        out.push(b'\n');
        Ok(())
    }

    #[inline(always)]
    fn field(&self, value: Value, role: &str, out: &mut Vec<u8>) -> Result<(), Refusal> {
        match value {
            Value::Null => {}
            Value::Text(bytes) | Value::Bytes(bytes) => {
                if self.validate && holds(bytes, b'\n', b'\r') {
                    return Err(refuse(role, bytes, "a line break"));
                }
                out.extend_from_slice(bytes);
            }
            Value::Int(number) => out.extend(itoa::Buffer::new().format(number).as_bytes()),
            Value::Huge(number) => out.extend(itoa::Buffer::new().format(number).as_bytes()),
            Value::Float(number) => write_as_python(number, out),
            Value::Bool(flag) => out.extend(if flag { "True" } else { "False" }.as_bytes()),
            Value::Map(_) => return Err(Refusal::of_type("a MapWritable is not text")),
        }
        Ok(())
    }
}

/// Whether either byte is there. Most fields are too short to repay a call to `memchr2`.
#[inline(always)]
fn holds(bytes: &[u8], one: u8, other: u8) -> bool {
    let within = |lanes: [u8; 16]| {
        let lanes = u8x16::from_array(lanes);
        (lanes.simd_eq(u8x16::splat(one)) | lanes.simd_eq(u8x16::splat(other))).any()
    };
    // Loads from the two ends overlap in the middle.
    if bytes.len() > 32 {
        memchr2(one, other, bytes).is_some()
    } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        within(head) | within(tail)
    } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk::<8>(), bytes.last_chunk()) {
        within(bytemuck::cast([head, tail]))
    } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk::<4>(), bytes.last_chunk()) {
        within(bytemuck::cast([head, tail, head, tail]))
    } else {
        bytes.iter().any(|&byte| byte == one || byte == other)
    }
}

#[cold]
fn refuse(role: &str, text: &[u8], holds: &str) -> Refusal {
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN_BYTES)]);
    let more = if text.len() > SHOWN_BYTES { "..." } else { "" };
    Refusal::of_value(format_args!(
        "the {role} {shown:?}{more} holds {holds}, so it would not read back as written; \
         validate=False writes it anyway"
    ))
}

/// The text of Python's `str(number)`.
pub(super) fn write_as_python(number: f64, out: &mut Vec<u8>) {
    if number.is_nan() {
        return out.extend(b"nan");
    }
    // zmij picks the same digits as Python, and differs only in how it shows small exponents.
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(number);
    if number.abs() >= 1e-4 {
        return out.extend_from_slice(text.as_bytes());
    }
    let (sign, magnitude) = text.split_at(usize::from(number.is_sign_negative()));
    let written = if let Some(digits) = magnitude.strip_prefix("0.0000") {
        let (first, rest) = digits.split_at(1);
        write!(out, "{sign}{first}{}{rest}e-05", if rest.is_empty() { "" } else { "." })
    } else if let Some((digits, exponent)) = text.split_once("e-") {
        write!(out, "{digits}e-{exponent:0>2}")
    } else {
        out.write_all(text.as_bytes())
    };
    written.expect("writing to memory");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(separator: &str, key: Value, value: Value) -> Option<String> {
        let encoder = TextEncoder { separator: separator.as_bytes().into(), validate: true };
        let mut out = Vec::new();
        encoder.encode(key, value, &mut out).ok().map(|()| String::from_utf8(out).unwrap())
    }

    #[test]
    fn floats_look_as_in_python() {
        let cases = [
            (1.0, "1.0"),
            (-0.0, "-0.0"),
            (1e-4, "0.0001"),
            (1e-5, "1e-05"),
            (-1.25e-5, "-1.25e-05"),
            (1e-7, "1e-07"),
            (1e15, "1000000000000000.0"),
            (1e16, "1e+16"),
            (5e-324, "5e-324"),
            (f64::NEG_INFINITY, "-inf"),
            (f64::NAN, "nan"),
        ];
        for (number, text) in cases {
            assert_eq!(line("", Value::Null, Value::Float(number)).unwrap().trim_end(), text);
        }
    }

    #[test]
    fn a_key_that_runs_into_the_separator_is_refused() {
        assert_eq!(line("::", Value::Text(b"a:"), Value::Int(1)), None);
        assert_eq!(line("::", Value::Text(b":a"), Value::Int(1)).unwrap(), ":a::1\n");
        assert_eq!(line("::", Value::Text(b"a::"), Value::Null).unwrap(), "a::\n");
    }
}
