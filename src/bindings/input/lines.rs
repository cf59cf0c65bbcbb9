//! Records as lines of text, for the command line.

use std::io::Write;

use crate::batch::{Batch, Column, Content, typed_value, unescaped};
use crate::error::Result;

/// Appends a line for each record: the path if given, and each column but the offset.
pub fn print(batch: &Batch, path: Option<&[u8]>, out: &mut Vec<u8>) -> Result<()> {
    for record in 0..batch.len() {
        if let Some(path) = path {
            out.extend_from_slice(path);
            out.push(b'\t');
        }
        let mut shown = batch.columns.iter().filter(|column| !matches!(column, Column::Offsets));
        shown.try_for_each(|column| print_cell(column, record, out).map(|()| out.push(b'\t')))?;
        out.pop();
        out.push(b'\n');
    }
    Ok(())
}

#[inline]
fn print_cell(column: &Column, record: usize, out: &mut Vec<u8>) -> Result<()> {
    match column {
        Column::Strings(strings) if strings.content() == Content::Surrogates => {
            out.extend(unescaped(strings.get(record)));
        }
        Column::Strings(strings) => out.extend_from_slice(strings.get(record)),
        Column::Dynamic(maps) => write!(out, "{}", maps[record])?,
        Column::Typed(array) => write!(out, "{}", typed_value(array, record)?)?,
        Column::Rows(rows) => rows.print(record, out),
        Column::Offsets => {}
    }
    Ok(())
}
