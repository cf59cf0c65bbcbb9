//! The rows of Arrow columns as JSON objects.

use std::io::Write;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, MapArray, OffsetSizeTrait, downcast_dictionary_array,
    downcast_integer_array, new_empty_array,
};
use arrow_buffer::{ArrowNativeType, ScalarBuffer};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, FieldRef};

use super::time::Clock;
use super::{Unfit, close, write_bool, write_float, write_integer, write_string};
use crate::output::Refusal;

/// Writes the value in a row.
type CellWriter<'a> = Box<dyn Fn(usize, &mut Vec<u8>) -> Result<(), Unfit> + 'a>;

pub struct RowEncoder<'a>(CellWriter<'a>);

impl<'a> RowEncoder<'a> {
    /// Each column must be of a type that we `can_encode`.
    pub fn new(fields: &'a [FieldRef], columns: &'a [ArrayRef]) -> Self {
        Self(objects(fields, columns).expect("the schema was checked"))
    }

    /// Adds a whole line, or nothing.
    #[inline]
    pub fn encode(&self, row: usize, out: &mut Vec<u8>) -> Result<(), Refusal> {
        let start = out.len();
        self.0(row, out).inspect_err(|_| out.truncate(start))?;
        out.push(b'\n');
        Ok(())
    }
}

pub fn can_encode(data_type: &DataType) -> bool {
    cells(&new_empty_array(data_type)).is_some()
}

fn cells(array: &dyn Array) -> Option<CellWriter<'_>> {
    let values = values(array)?;
    Some(match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            Box::new(
                move |row, out| {
                    if nulls.is_null(row) { write_null(out) } else { values(row, out) }
                },
            )
        }
        None => values,
    })
}

fn write_null(out: &mut Vec<u8>) -> Result<(), Unfit> {
    out.extend_from_slice(b"null");
    Ok(())
}

/// For values that JSON always holds.
fn always<'a>(write: impl Fn(usize, &mut Vec<u8>) + 'a) -> CellWriter<'a> {
    Box::new(move |row, out| {
        write(row, out);
        Ok(())
    })
}

fn values(array: &dyn Array) -> Option<CellWriter<'_>> {
    use DataType::*;
    macro_rules! strings {
        ($array:expr) => {{
            let array = $array;
            always(move |row, out| write_string(array.value(row).as_bytes(), out))
        }};
    }
    Some(match array.data_type() {
        Null => Box::new(|_, out| write_null(out)),
        Boolean => {
            let flags = array.as_boolean();
            always(|row, out| write_bool(flags.value(row), out))
        }
        Utf8 => strings!(array.as_string::<i32>()),
        LargeUtf8 => strings!(array.as_string::<i64>()),
        Utf8View => strings!(array.as_string_view()),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            Box::new(|_, _| Err(Refusal::of_type("JSON cannot hold bytes").into()))
        }
        Float16 => floats::<Float16Type>(array),
        Float32 => floats::<Float32Type>(array),
        Float64 => floats::<Float64Type>(array),
        Decimal32(_, 0..) | Decimal64(_, 0..) | Decimal128(_, 0..) | Decimal256(_, 0..) => {
            let digits = ArrayFormatter::try_new(array, &FormatOptions::new()).ok()?;
            always(move |row, out| write!(out, "{}", digits.value(row)).expect("writing to memory"))
        }
        Struct(fields) => objects(fields, array.as_struct().columns())?,
        Map(..) => maps(array.as_map())?,
        List(_) => lists_by_offsets::<i32>(array)?,
        LargeList(_) => lists_by_offsets::<i64>(array)?,
        FixedSizeList(_, size) => {
            let size = size.as_usize();
            lists(array.as_fixed_size_list().values(), move |row| row * size..(row + 1) * size)?
        }
        kind if let Some(clock) = Clock::of(kind) => match kind.primitive_width() {
            Some(4) => times::<i32>(array, clock),
            _ => times::<i64>(array, clock),
        },
        Dictionary(..) => downcast_dictionary_array!(
            array => {
                let (keys, values) = (array.keys().values(), cells(array.values())?);
                Box::new(move |row, out| values(keys[row].as_usize(), out))
            },
            _ => return None
        ),
        _ => downcast_integer_array!(
            array => {
                let numbers = array.values();
                always(move |row, out| write_integer(numbers[row], out))
            },
            _ => return None
        ),
    })
}

fn floats<T: ArrowPrimitiveType<Native: Into<f64>>>(array: &dyn Array) -> CellWriter<'_> {
    let numbers = array.as_primitive::<T>().values();
    Box::new(move |row, out| write_float(numbers[row].into(), out))
}

fn times<T: ArrowNativeType + Into<i64>>(array: &dyn Array, clock: Clock) -> CellWriter<'_> {
    let data = array.to_data();
    let ticks = ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len());
    Box::new(move |row, out| clock.write(ticks[row].into(), out))
}

fn lists_by_offsets<Offset: OffsetSizeTrait>(array: &dyn Array) -> Option<CellWriter<'_>> {
    let array = array.as_list::<Offset>();
    let offsets = array.value_offsets();
    lists(array.values(), |row| offsets[row].as_usize()..offsets[row + 1].as_usize())
}

fn lists<'a>(
    items: &'a dyn Array,
    range_of: impl Fn(usize) -> Range<usize> + 'a,
) -> Option<CellWriter<'a>> {
    let items = cells(items)?;
    Some(Box::new(move |row, out| {
        out.push(b'[');
        for (index, item) in range_of(row).enumerate() {
            items(item, out).map_err(|unfit| unfit.in_item(index))?;
            out.push(b',');
        }
        close(b']', out);
        Ok(())
    }))
}

fn objects<'a>(fields: &'a [FieldRef], columns: &'a [ArrayRef]) -> Option<CellWriter<'a>> {
    if let Some(name) = repeated(fields.iter().map(|field| field.name()).collect()) {
        return Some(Box::new(move |_, _| Err(repeated_key(name))));
    }
    let mut members = Vec::new();
    for (field, column) in fields.iter().zip(columns) {
        let mut label = Vec::new();
        write_string(field.name().as_bytes(), &mut label);
        label.push(b':');
        members.push((field.name(), label, cells(column)?));
    }
    Some(Box::new(move |row, out| {
        out.push(b'{');
        for (name, label, cell) in &members {
            out.extend_from_slice(label);
            cell(row, out).map_err(|unfit| unfit.in_field(name))?;
            out.push(b',');
        }
        close(b'}', out);
        Ok(())
    }))
}

fn maps(array: &MapArray) -> Option<CellWriter<'_>> {
    if array.key_type().is_nested() {
        return None;
    }
    let (keys, items) = (cells(array.keys())?, cells(array.values())?);
    let offsets = array.value_offsets();
    Some(Box::new(move |row, out| {
        out.push(b'{');
        let mut names = Vec::new();
        for entry in offsets[row].as_usize()..offsets[row + 1].as_usize() {
            let start = out.len();
            keys(entry, out)?;
            if out[start] != b'"' {
                out.insert(start, b'"');
                out.push(b'"');
            }
            let name = start + 1..out.len() - 1;
            out.push(b':');
            items(entry, out)
                .map_err(|unfit| unfit.in_field(String::from_utf8_lossy(&out[name.clone()])))?;
            out.push(b',');
            names.push(name);
        }
        if let Some(name) = repeated(names.into_iter().map(|name| &out[name]).collect()) {
            return Err(repeated_key(&String::from_utf8_lossy(name)));
        }
        close(b'}', out);
        Ok(())
    }))
}

fn repeated<T: Ord + Copy>(mut names: Vec<T>) -> Option<T> {
    names.sort_unstable();
    names.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0])
}

fn repeated_key(name: &str) -> Unfit {
    Refusal::of_value(format_args!("two keys would both be written as {name:?}")).into()
}
