//! A table as a flat list of scalar columns, named as a policy names them.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt64Array};
use arrow_schema::{DataType, Field, Schema};
use arrow_select::take::take;

use arrowmask_core::Result;
use arrowmask_core::column::types;

pub struct Column {
    pub path: String,
    pub values: ArrayRef,
    /// Whether it has one value for each row.
    pub is_top_level: bool,
}

pub fn of_schema(schema: &Schema) -> Result<Vec<Column>> {
    of_batch(&RecordBatch::new_empty(schema.clone().into()))
}

pub fn of_batch(batch: &RecordBatch) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        collect(field.name().clone(), array, true, &mut columns)?;
    }
    Ok(columns)
}

/// What lies under a null parent is left out.
fn collect(
    path: String,
    array: &ArrayRef,
    is_top_level: bool,
    columns: &mut Vec<Column>,
) -> Result<()> {
    let valid = || (0..array.len()).filter(|&row| array.is_valid(row));
    let elements = |offsets: Vec<u64>, values: &dyn Array| {
        take(
            values,
            &UInt64Array::from_iter_values(valid().flat_map(|row| offsets[row]..offsets[row + 1])),
            None,
        )
    };
    match (array.data_type(), types::children(array.data_type())) {
        (DataType::Struct(fields), _) => {
            let rows = UInt64Array::from_iter_values(valid().map(|row| row as u64));
            let mut children = fields.iter().zip(array.as_struct().columns());
            children.try_for_each(|(field, child)| {
                collect(
                    format!("{path}.{}", field.name()),
                    &take(child, &rows, None)?,
                    false,
                    columns,
                )
            })
        }
        (DataType::Map(..), _) => {
            let map = array.as_map();
            let entries = elements(
                map.value_offsets().iter().map(|&offset| offset as u64).collect(),
                map.entries(),
            )?;
            collect(format!("{path}.$key"), entries.as_struct().column(0), false, columns)?;
            collect(path, entries.as_struct().column(1), false, columns)
        }
        (_, [item]) => {
            let lists = types::cast(array, &DataType::LargeList(Field::clone(item).into()))?;
            let lists = lists.as_list::<i64>();
            collect(
                path,
                &elements(
                    lists.value_offsets().iter().map(|&offset| offset as u64).collect(),
                    lists.values(),
                )?,
                false,
                columns,
            )
        }
        _ => {
            // An XML element's own text goes by the element's name.
            columns.push(Column {
                path: path.strip_suffix(".#text").map_or(path.clone(), str::to_owned),
                values: array.clone(),
                is_top_level,
            });
            Ok(())
        }
    }
}
