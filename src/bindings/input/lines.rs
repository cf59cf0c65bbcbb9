//! Records as lines of text, for the command line.

use std::io::Write;

use crate::batch::{Batch, Column, Content, unescaped};
use crate::record::value::Value;
use crate::record::writable::Writable;

/// Appends a line for each record: the path if given, the key unless it is an offset, the value.
pub fn print(batch: &Batch, path: Option<&[u8]>, out: &mut Vec<u8>) {
    for record in 0..batch.len() {
        if let Some(path) = path {
            out.extend_from_slice(path);
            out.push(b'\t');
        }
        if !matches!(batch.key, Column::Offsets) {
            print_cell(&batch.key, record, out);
            out.push(b'\t');
        }
        print_cell(&batch.value, record, out);
        out.push(b'\n');
    }
}

#[inline]
fn print_cell(column: &Column, record: usize, out: &mut Vec<u8>) {
    let value = match column {
        Column::Strings(strings) if strings.content() == Content::Surrogates => {
            return out.extend(unescaped(strings.get(record)));
        }
        Column::Strings(strings) => return out.extend_from_slice(strings.get(record)),
        Column::Nested(maps) => &maps[record],
        Column::Integers(values, Writable::Boolean) => &Value::Boolean(values[record] != 0),
        Column::Integers(values, _) => &Value::Integer(values[record]),
        Column::Floats(values, Writable::Float) => &Value::Float(values[record] as f32),
        Column::Floats(values, _) => &Value::Double(values[record]),
        Column::Offsets | Column::Nulls => &Value::Null,
    };
    write!(out, "{value}").expect("a Vec takes any bytes");
}
