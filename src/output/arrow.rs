//! Arrow columns as values, with no object made for any of them.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrowPrimitiveType, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

use super::Value;

/// Gives the value in a row.
pub type CellReader<'a> = Box<dyn Fn(usize) -> Value<'a> + 'a>;

/// A value of the kind that a column of this type gives, or `None` for a type with no such values.
/// The null type is left out because arrow-rs refuses it as Polars exports it.
pub fn sample(data_type: &DataType) -> Option<Value<'static>> {
    use DataType::*;
    Some(match data_type {
        Boolean => Value::Bool(false),
        Utf8 | LargeUtf8 | Utf8View => Value::Text(&[]),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Value::Bytes(&[]),
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => Value::Int(0),
        Float16 | Float32 | Float64 => Value::Float(0.0),
        Dictionary(_, values) => return sample(values),
        _ => return None,
    })
}

/// `None` for the types that have no `sample`, but for the null type.
pub fn column(array: &dyn Array) -> Option<CellReader<'_>> {
    macro_rules! slices {
        ($variant:ident, $array:expr) => {{
            let array = $array;
            Box::new(move |row| Value::$variant(array.value(row).as_ref()))
        }};
    }
    let values: CellReader = match array.data_type() {
        DataType::Null => Box::new(|_| Value::Null),
        DataType::Boolean => {
            let array = array.as_boolean();
            Box::new(|row| Value::Bool(array.value(row)))
        }
        DataType::Utf8 => slices!(Text, array.as_string::<i32>()),
        DataType::LargeUtf8 => slices!(Text, array.as_string::<i64>()),
        DataType::Utf8View => slices!(Text, array.as_string_view()),
        DataType::Binary => slices!(Bytes, array.as_binary::<i32>()),
        DataType::LargeBinary => slices!(Bytes, array.as_binary::<i64>()),
        DataType::BinaryView => slices!(Bytes, array.as_binary_view()),
        DataType::FixedSizeBinary(_) => slices!(Bytes, array.as_fixed_size_binary()),
        DataType::Int8 => numbers::<Int8Type>(array, |n| Value::Int(n.into())),
        DataType::Int16 => numbers::<Int16Type>(array, |n| Value::Int(n.into())),
        DataType::Int32 => numbers::<Int32Type>(array, |n| Value::Int(n.into())),
        DataType::Int64 => numbers::<Int64Type>(array, Value::Int),
        DataType::UInt8 => numbers::<UInt8Type>(array, |n| Value::Int(n.into())),
        DataType::UInt16 => numbers::<UInt16Type>(array, |n| Value::Int(n.into())),
        DataType::UInt32 => numbers::<UInt32Type>(array, |n| Value::Int(n.into())),
        DataType::UInt64 => {
            numbers::<UInt64Type>(array, |n| n.try_into().map_or(Value::Huge(n), Value::Int))
        }
        DataType::Float16 => numbers::<Float16Type>(array, |x| Value::Float(x.into())),
        DataType::Float32 => numbers::<Float32Type>(array, |x| Value::Float(x.into())),
        DataType::Float64 => numbers::<Float64Type>(array, Value::Float),
        _ => downcast_dictionary_array!(
            array => {
                let (keys, values) = (array.keys().values(), column(array.values())?);
                Box::new(move |row| values(keys[row].as_usize()))
            },
            _ => return None
        ),
    };
    Some(match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => {
            Box::new(move |row| if nulls.is_null(row) { Value::Null } else { values(row) })
        }
        None => values,
    })
}

fn numbers<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    value: impl Fn(T::Native) -> Value<'a> + 'a,
) -> CellReader<'a> {
    let numbers = array.as_primitive::<T>().values();
    Box::new(move |row| value(numbers[row]))
}
