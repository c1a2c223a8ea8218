//! Rows as Arrow batches, and back.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{
    Array, ArrayRef, Int64Array, ListArray, MapArray, RecordBatch, StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::display::array_value_to_string;
use arrow_schema::{DataType, Field as ArrowField, Schema};
use serde_json::{Map, Value};

use crate::case::Case;
use crate::schema::{Field, Kind};

/// The schema and its fields, at every depth, have markers in their metadata.
pub fn batch(case: &Case, rows: &[Value]) -> RecordBatch {
    let builder = Builder {
        metadata: HashMap::from([
            ("remark".to_owned(), case.asides.remark.clone()),
            ("description".to_owned(), case.asides.description.clone()),
        ]),
    };
    let (fields, columns, _) = builder.record(&case.fields, &Vec::from_iter(rows)).into_parts();
    let schema = Schema::new_with_metadata(fields, builder.metadata);
    RecordBatch::try_new(Arc::new(schema), columns).unwrap()
}

struct Builder {
    metadata: HashMap<String, String>,
}

fn nulls(values: &[&Value]) -> Option<NullBuffer> {
    Some(values.iter().map(|value| !value.is_null()).collect())
}

impl Builder {
    fn field(&self, name: &str, array: &ArrayRef) -> ArrowField {
        ArrowField::new(name, array.data_type().clone(), true).with_metadata(self.metadata.clone())
    }

    fn record(&self, fields: &[Field], values: &[&Value]) -> StructArray {
        let column = |Field { name, kind }: &Field| {
            let array = self.array(kind, &Vec::from_iter(values.iter().map(|value| &value[name])));
            (self.field(name, &array), array)
        };
        let (fields, columns): (Vec<_>, _) = fields.iter().map(column).unzip();
        StructArray::new(fields.into(), columns, nulls(values))
    }

    fn array(&self, kind: &Kind, values: &[&Value]) -> ArrayRef {
        let each = || values.iter().copied();
        match kind {
            Kind::Text => Arc::new(StringArray::from_iter(each().map(Value::as_str))),
            Kind::Integer => Arc::new(Int64Array::from_iter(each().map(Value::as_i64))),
            Kind::Struct(fields) => Arc::new(self.record(fields, values)),
            Kind::List(item) => {
                let lengths = each().map(|list| list.as_array().map_or(0, Vec::len));
                let items = Vec::from_iter(each().filter_map(Value::as_array).flatten());
                let items = self.array(item, &items);
                let field = Arc::new(self.field("item", &items));
                let offsets = OffsetBuffer::from_lengths(lengths);
                Arc::new(ListArray::new(field, offsets, items, nulls(values)))
            }
            Kind::Map(inner) => {
                let lengths = each().map(|map| map.as_object().map_or(0, Map::len));
                let (keys, items): (Vec<_>, Vec<_>) =
                    each().filter_map(Value::as_object).flatten().unzip();
                let keys: ArrayRef = Arc::new(StringArray::from_iter_values(keys));
                let items = self.array(inner, &items);
                let pair = vec![
                    self.field("key", &keys).with_nullable(false),
                    self.field("value", &items),
                ];
                let entries = StructArray::new(pair.into(), vec![keys, items], None);
                let field =
                    Arc::new(ArrowField::new("entries", entries.data_type().clone(), false));
                let offsets = OffsetBuffer::from_lengths(lengths);
                Arc::new(MapArray::new(field, offsets, entries, nulls(values), false))
            }
        }
    }
}

pub fn rows(batch: RecordBatch) -> Vec<Value> {
    values(&StructArray::from(batch))
}

fn values(array: &dyn Array) -> Vec<Value> {
    (0..array.len()).map(|row| value(array, row)).collect()
}

/// Bytes become base64, as in the text formats.
fn value(array: &dyn Array, row: usize) -> Value {
    match array.data_type() {
        _ if array.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => Value::Null,
        DataType::Struct(fields) => {
            let members = fields.iter().zip(array.as_struct().columns());
            let members = members.map(|(field, column)| (field.name().clone(), value(column, row)));
            members.collect::<Map<_, _>>().into()
        }
        DataType::List(_) => values(&array.as_list::<i32>().value(row)).into(),
        DataType::LargeList(_) => values(&array.as_list::<i64>().value(row)).into(),
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let keys = values(entries.column(0));
            let keys = keys.iter().map(|key| key.as_str().unwrap().to_owned());
            keys.zip(values(entries.column(1))).collect::<Map<_, _>>().into()
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            let bytes = arrow_cast::cast(array, &DataType::Binary).unwrap();
            base64_simd::STANDARD.encode_to_string(bytes.as_binary::<i32>().value(row)).into()
        }
        _ => array_value_to_string(array, row).unwrap().into(),
    }
}
