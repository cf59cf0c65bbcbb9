//! Values as Hadoop's Writables.

use super::{Refusal, Value};
use crate::record::writable::{Writable, write_vlong};

/// The class of a value when none was named.
pub(super) fn infer(value: Value) -> Writable {
    match value {
        Value::Null => Writable::Null,
        Value::Text(_) => Writable::Text,
        Value::Bytes(_) => Writable::Bytes,
        Value::Int(_) | Value::Huge(_) => Writable::Long,
        Value::Float(_) => Writable::Double,
        Value::Bool(_) => Writable::Boolean,
        Value::Map(_) => Writable::Map,
    }
}

/// Appends `value` as a `class`. A length past Java's limit is for the caller to refuse.
#[inline]
pub(super) fn serialise(class: Writable, value: Value, out: &mut Vec<u8>) -> Result<(), Refusal> {
    use Writable as W;
    let unfit = |number: &dyn std::fmt::Debug| {
        Refusal::of_value(format_args!("{number:?} does not fit {}", class.class()))
    };
    match (class, value) {
        (W::Null, Value::Null) => {}
        (W::Text, Value::Text(text)) => write_text(text, out),
        (W::Bytes, Value::Bytes(bytes)) => {
            out.extend((bytes.len() as u32).to_be_bytes());
            out.extend_from_slice(bytes);
        }
        (W::Long, Value::Int(n)) => out.extend(n.to_be_bytes()),
        (W::Int, Value::Int(n)) => {
            out.extend(i32::try_from(n).map_err(|_| unfit(&n))?.to_be_bytes())
        }
        (W::Short, Value::Int(n)) => {
            out.extend(i16::try_from(n).map_err(|_| unfit(&n))?.to_be_bytes())
        }
        (W::Byte, Value::Int(n)) => {
            out.extend(i8::try_from(n).map_err(|_| unfit(&n))?.to_be_bytes())
        }
        (W::VLong, Value::Int(n)) => write_vlong(n, out),
        (W::VInt, Value::Int(n)) => {
            write_vlong(i32::try_from(n).map_err(|_| unfit(&n))?.into(), out)
        }
        (W::Double, Value::Float(x)) => out.extend(x.to_be_bytes()),
        (W::Float, Value::Float(x)) if (x as f32).is_finite() != x.is_finite() => {
            return Err(unfit(&x));
        }
        (W::Float, Value::Float(x)) => out.extend((x as f32).to_be_bytes()),
        (W::Double, Value::Int(n)) if n as f64 as i128 == i128::from(n) => {
            out.extend((n as f64).to_be_bytes())
        }
        (W::Float, Value::Int(n)) if n as f32 as i128 == i128::from(n) => {
            out.extend((n as f32).to_be_bytes())
        }
        (W::Double | W::Float, Value::Int(n)) => return Err(unfit(&n)),
        (_, Value::Huge(n)) => return Err(unfit(&n)),
        (W::Boolean, Value::Bool(flag)) => out.push(flag.into()),
        (W::Map | W::SortedMap, Value::Map(bytes)) => out.extend_from_slice(bytes),
        (W::Md5, Value::Bytes(digest)) if digest.len() == 16 => out.extend_from_slice(digest),
        (W::Md5, Value::Bytes(_)) => return Err(Refusal::of_value("an MD5Hash is 16 bytes")),
        _ => {
            return Err(Refusal::of_type(format_args!(
                "{} cannot be written as {}: a file has one key_class and one value_class, \
                 taken from its first record unless they are named",
                value.type_name(),
                class.class()
            )));
        }
    }
    Ok(())
}

#[inline]
pub(super) fn write_text(text: &[u8], out: &mut Vec<u8>) {
    write_vlong(text.len() as i64, out);
    out.extend_from_slice(text);
}

/// Serialises a MapWritable, whose entries each have their own inferred classes.
#[derive(Default)]
pub struct MapBuilder {
    /// Classes with no fixed id, numbered from 1.
    extra_classes: Vec<Writable>,
    count: u32,
    entries: Vec<u8>,
}

impl MapBuilder {
    pub fn push(&mut self, key: Value, value: Value) -> Result<(), Refusal> {
        self.count += 1;
        [key, value].into_iter().try_for_each(|item| {
            let class = infer(item);
            let id = class.map_id().map_or_else(|| self.extra_id(class), |id| id as u8);
            self.entries.push(id);
            serialise(class, item, &mut self.entries)
        })
    }

    fn extra_id(&mut self, class: Writable) -> u8 {
        let known = self.extra_classes.iter().position(|&known| known == class);
        1 + known.unwrap_or_else(|| {
            self.extra_classes.push(class);
            self.extra_classes.len() - 1
        }) as u8
    }

    pub fn finish(self, out: &mut Vec<u8>) -> Value<'_> {
        out.clear();
        out.push(self.extra_classes.len() as u8);
        for (id, class) in (1..).zip(self.extra_classes) {
            let name = class.class();
            out.push(id);
            out.extend((name.len() as u16).to_be_bytes());
            out.extend(name.as_bytes());
        }
        out.extend(self.count.to_be_bytes());
        out.extend(self.entries);
        Value::Map(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_map_lists_the_classes_that_have_no_fixed_id() {
        let (mut map, mut out) = (MapBuilder::default(), Vec::new());
        map.push(Value::Text(b"a"), Value::Float(2.0)).unwrap();
        map.finish(&mut out);
        let expected = b"\x01\x01\x00\x23org.apache.hadoop.io.DoubleWritable\
                         \0\0\0\x01\x8c\x01a\x01\x40\0\0\0\0\0\0\0";
        assert_eq!(out, expected);
    }
}
