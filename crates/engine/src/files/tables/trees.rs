//! Records with no schema, as Arrow columns. A type is chosen only if it loses no value.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, ListArray, MapArray, NullArray, StringArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use chrono::{NaiveDate, NaiveDateTime};
use foldhash::HashMap;
use serde_json::Value;

use super::Table;
use crate::files::Options;
use crate::files::formats::limits::{batch_rows, check_columns};
use arrowmask_core::column::types;
use arrowmask_core::policy::Columns;
use arrowmask_core::{Error, Result};

type Records = Box<dyn Iterator<Item = Result<Value>> + Send>;

/// Past this, an object's names are data rather than fields.
const MAX_FIELDS: usize = 1000;
const BATCH_BYTES: usize = 8 << 20;

/// What the values at one path have in common.
#[derive(Clone, Default)]
pub enum Shape {
    #[default]
    Unknown,
    Scalar(DataType),
    List(Box<Shape>),
    Object(Vec<(String, Shape)>, HashMap<String, usize>),
    /// An object whose names are data.
    Map(Box<Shape>),
}

/// The narrowest type that gives `text` back when it is written out.
fn type_of_text(text: &str) -> DataType {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) =
        digits.split_once('.').map_or((digits, None), |(whole, fraction)| (whole, Some(fraction)));
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_number = is_digits(whole)
        && (whole == "0" || !whole.starts_with('0'))
        && fraction.is_none_or(is_digits);
    let is_stamp = || {
        text.len() <= 27
            && ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f"]
                .iter()
                .any(|form| NaiveDateTime::parse_from_str(text, form).is_ok())
    };
    match fraction {
        None if is_number
            && text.parse::<i64>().is_ok_and(|number| number.unsigned_abs() <= 1 << 53) =>
        {
            DataType::Int32
        }
        None if is_number && text.parse::<i64>().is_ok() => DataType::Int64,
        None if is_number && whole.len() <= 38 => DataType::Decimal128(38, 0),
        Some(_) if is_number && digits.trim_start_matches(['0', '.']).len() <= 18 => {
            DataType::Float64
        }
        _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => {
            DataType::Boolean
        }
        _ if text.len() == 10 && NaiveDate::parse_from_str(text, "%Y-%m-%d").is_ok() => {
            DataType::Date32
        }
        _ if text.len() >= 19 && (text.len() < 27 || text.ends_with('0')) && is_stamp() => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        _ => DataType::Utf8,
    }
}

/// A type for the values of both. While inferring, Int32 stands for integers that a float holds exactly.
fn wider(a: &DataType, b: &DataType) -> DataType {
    use DataType::*;
    match (a, b) {
        _ if a == b => a.clone(),
        (Int32, wide @ (Int64 | Float64 | Decimal128(38, 0)))
        | (wide @ (Int64 | Float64 | Decimal128(38, 0)), Int32) => wide.clone(),
        (Int64, wide @ Decimal128(38, 0)) | (wide @ Decimal128(38, 0), Int64) => wide.clone(),
        _ => Utf8,
    }
}

impl Shape {
    fn add_scalar(&mut self, data_type: DataType) {
        match self {
            Self::Unknown => *self = Self::Scalar(data_type),
            Self::Scalar(known) => *known = wider(known, &data_type),
            Self::List(item) | Self::Map(item) => item.add_scalar(data_type),
            Self::Object(..) => self.field("#text").add_scalar(data_type),
        }
    }

    /// The shape of an object's field. Plain values seen before become its `#text`.
    fn field(&mut self, name: &str) -> &mut Self {
        self.make_object();
        match self {
            Self::List(item) => item.field(name),
            Self::Map(values) => values,
            Self::Object(fields, positions) => {
                let position = positions.get(name).copied().unwrap_or_else(|| {
                    positions.insert(name.to_owned(), fields.len());
                    fields.push((name.to_owned(), Self::Unknown));
                    fields.len() - 1
                });
                &mut fields[position].1
            }
            other => other,
        }
    }

    fn make_object(&mut self) {
        if let Self::Unknown | Self::Scalar(_) = self
            && let Self::Scalar(plain) =
                std::mem::replace(self, Self::Object(Vec::new(), HashMap::default()))
        {
            self.add_scalar(plain);
        }
    }

    fn make_map(&mut self) {
        self.make_object();
        match self {
            Self::List(item) => item.make_map(),
            Self::Object(fields, _) => {
                let mut values = Self::Unknown;
                fields.iter().for_each(|(_, field)| values.add_type(&field.data_type()));
                *self = Self::Map(Box::new(values));
            }
            _ => {}
        }
    }

    /// Makes a map of each object below `path` whose keys the policy has a rule for.
    fn follow(&mut self, path: &str, policy: &Columns) {
        match self {
            Self::Object(..) if policy.find(&format!("{path}$key")).is_some() => self.make_map(),
            Self::Object(fields, _) => fields
                .iter_mut()
                .for_each(|(name, field)| field.follow(&format!("{path}{name}."), policy)),
            Self::List(inner) | Self::Map(inner) => inner.follow(path, policy),
            Self::Unknown | Self::Scalar(_) => {}
        }
    }

    /// A single value beside lists counts as a list of one.
    fn items(&mut self) -> &mut Self {
        if !matches!(self, Self::List(_)) {
            *self = Self::List(Box::new(std::mem::take(self)));
        }
        match self {
            Self::List(item) => item,
            other => other,
        }
    }

    fn add(&mut self, value: &Value, infer: bool) {
        match value {
            Value::Null => {}
            Value::Bool(_) => self.add_scalar(DataType::Boolean),
            Value::Number(number) if number.as_str().contains(['e', 'E']) => {
                self.add_scalar(DataType::Float64)
            }
            Value::Number(number) => self.add_scalar(type_of_text(number.as_str())),
            Value::String(text) => {
                self.add_scalar(if infer { type_of_text(text) } else { DataType::Utf8 })
            }
            Value::Array(items) => {
                let shape = self.items();
                items.iter().for_each(|item| shape.add(item, infer));
            }
            Value::Object(fields) => {
                // An address or a long number, as a name.
                let is_data = |name: &String| {
                    name.rfind('@').is_some_and(|at| at > 0)
                        || name.bytes().filter(u8::is_ascii_digit).count() >= 7
                };
                if fields.keys().any(is_data)
                    || fields.len() > MAX_FIELDS
                    || matches!(self, Self::Object(known, _) if known.len() > MAX_FIELDS)
                {
                    self.make_map();
                }
                fields.iter().for_each(|(name, value)| self.field(name).add(value, infer));
            }
        }
    }

    /// Widens this shape to hold the values of another file's column.
    pub fn add_type(&mut self, data_type: &DataType) {
        match data_type {
            DataType::Null => {}
            DataType::Struct(fields) => {
                fields.iter().for_each(|field| self.field(field.name()).add_type(field.data_type()))
            }
            DataType::Map(entries, _) => {
                self.make_map();
                self.field("").add_type(types::children(entries.data_type())[1].data_type());
            }
            DataType::List(item) | DataType::LargeList(item) => {
                self.items().add_type(item.data_type())
            }
            // Whether such integers fit a float is checked as they are read.
            DataType::Int8 | DataType::Int16 | DataType::Int64 => self.add_scalar(DataType::Int32),
            DataType::Float32 => self.add_scalar(DataType::Float64),
            other => self.add_scalar(types::decoded(other).clone()),
        }
    }

    pub fn data_type(&self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Scalar(DataType::Int32) => DataType::Int64,
            Self::Scalar(data_type) => data_type.clone(),
            Self::List(item) => DataType::new_list(item.data_type(), true),
            Self::Object(..) => DataType::Struct(self.fields()),
            Self::Map(values) => Field::new_map(
                "",
                "entries",
                Field::new("key", DataType::Utf8, false),
                Field::new("value", values.data_type(), true),
                false,
                true,
            )
            .data_type()
            .clone(),
        }
    }

    fn leaves(&self) -> usize {
        match self {
            Self::Unknown | Self::Scalar(_) => 1,
            Self::List(inner) | Self::Map(inner) => inner.leaves(),
            Self::Object(fields, _) => fields.iter().map(|(_, shape)| shape.leaves()).sum(),
        }
    }

    fn fields(&self) -> Fields {
        let Self::Object(fields, _) = self else { return Fields::empty() };
        fields.iter().map(|(name, shape)| Field::new(name, shape.data_type(), true)).collect()
    }
}

/// The types that a table's text columns can have.
pub fn infer_text(table: Table) -> Result<SchemaRef> {
    let mut shapes = vec![Shape::Unknown; table.schema.fields().len()];
    for batch in table.batches {
        for (shape, column) in shapes.iter_mut().zip(batch?.columns()) {
            for text in column.as_string::<i32>().iter().flatten() {
                if matches!(shape, Shape::Scalar(DataType::Utf8)) {
                    break;
                }
                shape.add_scalar(type_of_text(text));
            }
        }
    }
    let fields = table
        .schema
        .fields()
        .iter()
        .zip(shapes)
        .map(|(field, shape)| Field::new(field.name(), shape.data_type(), true));
    Ok(Arc::new(Schema::new(fields.collect::<Vec<_>>())))
}

pub fn read(
    open: impl Fn() -> Result<Records>,
    options: &Options,
    policy: Option<&Columns>,
) -> Result<Table> {
    let limit = options.limit.unwrap_or(usize::MAX);
    let mut shape = Shape::Unknown;
    for (row, record) in open()?.take(limit).enumerate() {
        let record = record.map_err(|error| error.at_row_unless_known(row + 1))?;
        record
            .as_object()
            .into_iter()
            .flatten()
            .for_each(|(name, value)| shape.field(name).add(value, options.infer));
        if let Shape::Object(columns, _) = &shape {
            check_columns(columns.len()).map_err(|error| error.at_row(row + 1))?;
        }
    }
    policy.into_iter().for_each(|policy| shape.follow("", policy));
    check_columns(shape.leaves())?;
    let (schema, most) = (Arc::new(Schema::new(shape.fields())), batch_rows(shape.leaves()));
    let (mut records, batch_schema) = (open()?.take(limit), schema.clone());
    let mut next = move || {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while rows.len() < most.min(2048)
            && bytes < BATCH_BYTES
            && let Some(record) = records.next().transpose()?
        {
            bytes += size(&record);
            rows.push(record);
        }
        let columns = columns(&rows.iter().collect::<Vec<_>>(), batch_schema.fields())?;
        (!rows.is_empty())
            .then(|| types::batch(batch_schema.clone(), columns, rows.len()))
            .transpose()
    };
    Ok(Table { schema, batches: Box::new(std::iter::from_fn(move || next().transpose())) })
}

/// Roughly the memory that a value takes.
fn size(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size).sum(),
            Value::Object(fields) => fields.values().map(size).sum(),
            _ => 0,
        }
}

fn columns(objects: &[&Value], fields: &Fields) -> Result<Vec<ArrayRef>> {
    let member = |object, name: &str| {
        if name == "#text" && !Value::is_object(object) { object } else { &object[name] }
    };
    fields
        .iter()
        .map(|field| {
            array(
                &objects.iter().map(|&object| member(object, field.name())).collect::<Vec<_>>(),
                field.data_type(),
            )
        })
        .collect()
}

fn array(values: &[&Value], data_type: &DataType) -> Result<ArrayRef> {
    let nulls = || Some(NullBuffer::from_iter(values.iter().map(|value| !value.is_null())));
    Ok(match data_type {
        DataType::Null => Arc::new(NullArray::new(values.len())),
        DataType::Struct(fields) => Arc::new(StructArray::try_new_with_length(
            fields.clone(),
            columns(values, fields)?,
            nulls(),
            values.len(),
        )?),
        DataType::List(item) => {
            let lists = values.iter().map(|&value| match value {
                Value::Array(items) => &items[..],
                Value::Null => &[],
                single => std::slice::from_ref(single),
            });
            let items = array(&lists.clone().flatten().collect::<Vec<_>>(), item.data_type())?;
            Arc::new(ListArray::try_new(
                item.clone(),
                OffsetBuffer::from_lengths(lists.map(<[Value]>::len)),
                items,
                nulls(),
            )?)
        }
        DataType::Map(entries, _) => {
            let objects = values.iter().map(|value| value.as_object());
            if values.iter().any(|value| !value.is_object() && !value.is_null()) {
                return Err(Error::data(
                    "a field is an object with data for names in some records, and a single value in others",
                ));
            }
            let (pair, members) =
                (types::children(entries.data_type()), objects.clone().flatten().flatten());
            let keys = Arc::new(StringArray::from_iter_values(
                members.clone().map(|(name, _)| name).collect::<Vec<_>>(),
            ));
            let columns = vec![
                keys,
                array(&members.map(|(_, value)| value).collect::<Vec<_>>(), pair[1].data_type())?,
            ];
            let offsets = OffsetBuffer::from_lengths(
                objects.map(|object| object.map_or(0, serde_json::Map::len)),
            );
            Arc::new(MapArray::try_new(
                entries.clone(),
                offsets,
                StructArray::try_new(pair.into(), columns, None)?,
                nulls(),
                false,
            )?)
        }
        scalar => {
            let spell = |value: &&Value| {
                (!value.is_null())
                    .then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
            };
            types::cast(&values.iter().map(spell).collect::<StringArray>(), scalar)?
        }
    })
}
