//! Writable maps and arrays in Arrow. A file does not say what they hold, so a sample decides.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Float32Array, Float64Array, Int64Array, ListArray,
    MapArray, StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field};

use crate::error::{Error, Result};
use crate::record::value::Value;

/// The one type of `values`, or text if they have several or none.
pub fn nested_type<'a>(values: impl Iterator<Item = &'a Value>) -> DataType {
    let values: Vec<_> = values.filter(|value| **value != Value::Null).collect();
    let same = |pair: &[&Value]| std::mem::discriminant(pair[0]) == std::mem::discriminant(pair[1]);
    match values.first().filter(|_| values.windows(2).all(same)) {
        Some(Value::Boolean(_)) => DataType::Boolean,
        Some(Value::Integer(_)) => DataType::Int64,
        Some(Value::Float(_)) => DataType::Float32,
        Some(Value::Double(_)) => DataType::Float64,
        Some(Value::Bytes(_)) => DataType::Binary,
        Some(Value::Map(_)) => {
            let entries = values.iter().flat_map(|map| entries(map).unwrap_or_default());
            let (keys, items): (Vec<_>, Vec<_>) = entries.map(|(key, item)| (key, item)).unzip();
            let key = Field::new("key", nested_type(keys.into_iter()), false);
            let item = Field::new("value", nested_type(items.into_iter()), true);
            DataType::Map(Field::new_struct("entries", vec![key, item], false).into(), false)
        }
        Some(Value::List(_)) => {
            let items = values.iter().flat_map(|list| items(list).unwrap_or_default());
            DataType::new_list(nested_type(items.collect::<Vec<_>>().into_iter()), true)
        }
        _ => DataType::Utf8,
    }
}

fn entries(value: &Value) -> Option<&[(Value, Value)]> {
    if let Value::Map(entries) = value { Some(entries) } else { None }
}

fn items(value: &Value) -> Option<&[Value]> {
    if let Value::List(items) = value { Some(items) } else { None }
}

/// What each map or list holds, where each begins among all of that, and which are null.
fn flattened<'a, T>(
    values: &[&'a Value],
    contents: impl Fn(&'a Value) -> Result<&'a [T]>,
) -> Result<(impl Iterator<Item = &'a T>, OffsetBuffer<i32>, Option<NullBuffer>)>
where
    T: 'a,
{
    let is_there = |value: &&Value| **value != Value::Null;
    let each =
        values.iter().map(|value| if is_there(value) { contents(value) } else { Ok(&[][..]) });
    let each = each.collect::<Result<Vec<_>>>()?;
    let offsets = OffsetBuffer::from_lengths(each.iter().map(|contents| contents.len()));
    Ok((each.into_iter().flatten(), offsets, Some(values.iter().map(is_there).collect())))
}

pub fn array(values: Vec<&Value>, wanted: &DataType) -> Result<ArrayRef> {
    let misfit = |value: &Value| {
        let cause =
            format!("a record holds {value}, but the first records made the Arrow type {wanted}");
        Error::invalid(cause + "; iterate the records, or pass mode=\"text\"")
    };
    macro_rules! collect {
        ($array:ty, $pattern:pat => $item:expr) => {{
            let items = values.iter().map(|&value| match value {
                Value::Null => Ok(None),
                $pattern => Ok(Some($item)),
                other => Err(misfit(other)),
            });
            Arc::new(items.collect::<Result<$array>>()?)
        }};
    }
    Ok(match wanted {
        DataType::Boolean => collect!(BooleanArray, Value::Boolean(item) => *item),
        DataType::Int64 => collect!(Int64Array, Value::Integer(item) => *item),
        DataType::Float32 => collect!(Float32Array, Value::Float(item) => *item),
        DataType::Float64 => collect!(Float64Array, Value::Double(item) => *item),
        DataType::Binary => collect!(BinaryArray, Value::Bytes(item) => item),
        DataType::Map(field, _) if let DataType::Struct(fields) = field.data_type() => {
            let (pairs, offsets, nulls) =
                flattened(&values, |map| entries(map).ok_or_else(|| misfit(map)))?;
            let (keys, items) = pairs.map(|(key, item)| (key, item)).unzip();
            let columns =
                vec![array(keys, fields[0].data_type())?, array(items, fields[1].data_type())?];
            let map = StructArray::try_new(fields.clone(), columns, None)
                .and_then(|pairs| MapArray::try_new(field.clone(), offsets, pairs, nulls, false));
            Arc::new(map.map_err(Error::invalid)?)
        }
        DataType::List(field) => {
            let (items, offsets, nulls) =
                flattened(&values, |list| items(list).ok_or_else(|| misfit(list)))?;
            let items = array(items.collect(), field.data_type())?;
            Arc::new(
                ListArray::try_new(field.clone(), offsets, items, nulls).map_err(Error::invalid)?,
            )
        }
        DataType::Utf8 => {
            let text = |value: &&Value| (**value != Value::Null).then(|| value.to_string());
            Arc::new(values.iter().map(text).collect::<StringArray>())
        }
        _ => {
            return Err(Error::invalid(format!(
                "it holds maps or arrays where an earlier file holds {wanted}"
            )));
        }
    })
}
