//! Gives earlier rows the wider type that later ones turned out to need.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, ListArray, StructArray, new_null_array};
use arrow_schema::DataType;

use super::arrow::cast;
use super::scalar::exact_float;
use crate::error::{Error, ErrorKind, Result};

#[derive(Default)]
pub struct Widener {
    /// The longest array of nulls of each type. Late fields all share slices of these.
    nulls: HashMap<DataType, ArrayRef>,
}

impl Widener {
    /// `wider` must have grown from the array's own type. `name` is the field's.
    pub fn widen(&mut self, array: &ArrayRef, wider: &DataType, name: &str) -> Result<ArrayRef> {
        Ok(match (array.data_type(), wider) {
            (own, _) if own == wider => array.clone(),
            (DataType::Null, _) => self.nulls(wider, array.len()),
            (DataType::List(_), DataType::List(item)) => {
                let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
                let items = self.widen(&items, item.data_type(), name)?;
                Arc::new(ListArray::new(item.clone(), offsets, items, nulls))
            }
            (DataType::Struct(_), DataType::Struct(fields)) => {
                // A type grows only by fields at its end.
                let (own, length) = (array.as_struct().columns(), array.len());
                let columns = fields.iter().enumerate().map(|(at, field)| match own.get(at) {
                    Some(column) => self.widen(column, field.data_type(), field.name()),
                    None => Ok(self.nulls(field.data_type(), length)),
                });
                let (columns, nulls) = (columns.collect::<Result<_>>()?, array.nulls().cloned());
                let objects =
                    StructArray::try_new_with_length(fields.clone(), columns, nulls, length);
                Arc::new(objects.map_err(Error::invalid)?)
            }
            (DataType::Int64, DataType::Float64)
                if let Some(inexact) = (array.as_primitive::<Int64Type>().iter().flatten())
                    .find(|&integer| exact_float(integer.into()).is_none()) =>
            {
                let cause = format!(
                    "field {name:?} holds {inexact}, which would change in the column of floats that later records need; give the types with schema="
                );
                return Err(Error::new(ErrorKind::Decode, cause));
            }
            _ => cast(array.clone(), wider).map_err(Error::invalid)?,
        })
    }

    fn nulls(&mut self, kind: &DataType, length: usize) -> ArrayRef {
        let longest =
            self.nulls.entry(kind.clone()).or_insert_with(|| new_null_array(kind, length));
        if longest.len() < length {
            *longest = new_null_array(kind, length);
        }
        longest.slice(0, length)
    }
}
