//! One cell of a typed column.

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};
use arrow_schema::DataType;

use crate::error::{Error, Result};
use crate::record::value::Value;

/// A struct becomes a map from its fields' names.
pub fn typed_value(array: &dyn Array, row: usize) -> Result<Value> {
    Ok(match array.data_type() {
        DataType::Null => Value::Null,
        _ if array.is_null(row) => Value::Null,
        DataType::Boolean => Value::Boolean(array.as_boolean().value(row)),
        DataType::Int8 => Value::Integer(array.as_primitive::<Int8Type>().value(row).into()),
        DataType::Int16 => Value::Integer(array.as_primitive::<Int16Type>().value(row).into()),
        DataType::Int32 => Value::Integer(array.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 => Value::Integer(array.as_primitive::<Int64Type>().value(row)),
        DataType::Float32 => Value::Float(array.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => Value::Double(array.as_primitive::<Float64Type>().value(row)),
        DataType::Utf8 => Value::Text(array.as_string::<i32>().value(row).into()),
        DataType::Binary => Value::Bytes(array.as_binary::<i32>().value(row).into()),
        DataType::List(_) => {
            let items = array.as_list::<i32>().value(row);
            Value::List((0..items.len()).map(|at| typed_value(&items, at)).collect::<Result<_>>()?)
        }
        DataType::Struct(fields) => {
            let named = fields.iter().zip(array.as_struct().columns()).map(|(field, column)| {
                Ok((Value::Text(field.name().clone()), typed_value(column, row)?))
            });
            Value::Map(named.collect::<Result<_>>()?)
        }
        other => return Err(Error::invalid(format!("a column of {other} has no Python values"))),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{ArrayRef, ListArray, StringArray, StructArray};

    use super::*;
    use crate::batch::{Batch, Column};

    #[test]
    fn any_columns_with_nulls_and_nesting_slice_and_become_arrow() {
        let lists = [Some(vec![Some(1)]), None, Some(vec![Some(2), None])];
        let lists: ArrayRef = Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists));
        let names: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), Some("b"), None]));
        let nested = Arc::new(StructArray::try_from(vec![("list", lists)]).unwrap());
        let columns = vec![Column::Offsets, Column::Typed(names), Column::Typed(nested)];
        let batch = Batch::new(columns, 100, vec![0, 5, 9].into()).slice(1..3);
        let shown = batch.columns.iter().map(|column| {
            let array = batch.array(column, &column.arrow_type()).unwrap();
            [0, 1].map(|row| typed_value(&array, row).unwrap().to_string()).join(" ")
        });
        let null = Value::Null;
        let expected = format!("105 109|b {null}|{{list={null}}} {{list=[2, {null}]}}");
        assert_eq!(shown.collect::<Vec<_>>().join("|"), expected);
    }
}
