//! The Arrow type of values that come with no schema. A type is chosen only if it loses no value.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, TimeUnit};
use arrowmask_core::binder::OWN_TEXT;
use arrowmask_core::column::types;
use chrono::{NaiveDate, NaiveDateTime};
use foldhash::HashMap;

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
pub fn type_of_text(text: &str) -> DataType {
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

/// The same for a JSON number or boolean.
pub fn type_of_literal(literal: &str) -> DataType {
    match literal.as_bytes() {
        [b't' | b'f', ..] => DataType::Boolean,
        [b'1'..=b'9', rest @ ..] if rest.len() < 15 && rest.iter().all(u8::is_ascii_digit) => {
            DataType::Int32
        }
        _ if literal.contains(['e', 'E', 'I']) => DataType::Float64,
        _ => type_of_text(literal),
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
    #[inline]
    pub fn add_scalar(&mut self, data_type: DataType) {
        match self {
            Self::Unknown => *self = Self::Scalar(data_type),
            Self::Scalar(known) if *known == data_type => {}
            Self::Scalar(known) => *known = wider(known, &data_type),
            Self::List(item) | Self::Map(item) => item.add_scalar(data_type),
            Self::Object(..) => self.field(OWN_TEXT).add_scalar(data_type),
        }
    }

    /// The shape of an object's field. Plain values seen before become its `#text`.
    fn field(&mut self, name: &str) -> &mut Self {
        self.member(name, 0).1
    }

    /// The same, with its position, which is likely to be `expected`. A map's values have none.
    #[inline]
    pub fn member(&mut self, name: &str, expected: usize) -> (Option<usize>, &mut Self) {
        self.make_object();
        match self {
            Self::List(item) => item.member(name, expected),
            Self::Map(values) => (None, values),
            Self::Object(fields, positions) => {
                let is_expected = fields.get(expected).is_some_and(|(known, _)| known == name);
                let known = if is_expected { Some(expected) } else { positions.get(name).copied() };
                let position = known.unwrap_or_else(|| {
                    positions.insert(name.to_owned(), fields.len());
                    fields.push((name.to_owned(), Self::Unknown));
                    fields.len() - 1
                });
                (Some(position), &mut fields[position].1)
            }
            other => (None, other),
        }
    }

    #[inline]
    fn make_object(&mut self) {
        if let Self::Unknown | Self::Scalar(_) = self
            && let Self::Scalar(plain) =
                std::mem::replace(self, Self::Object(Vec::new(), HashMap::default()))
        {
            self.add_scalar(plain);
        }
    }

    pub fn make_map(&mut self) {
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

    /// A single value beside lists counts as a list of one.
    pub fn items(&mut self) -> &mut Self {
        if !matches!(self, Self::List(_)) {
            *self = Self::List(Box::new(std::mem::take(self)));
        }
        match self {
            Self::List(item) => item,
            other => other,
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

    pub fn leaves(&self) -> usize {
        match self {
            Self::Unknown | Self::Scalar(_) => 1,
            Self::List(inner) | Self::Map(inner) => inner.leaves(),
            Self::Object(fields, _) => fields.iter().map(|(_, shape)| shape.leaves()).sum(),
        }
    }

    pub fn fields(&self) -> Fields {
        let Self::Object(fields, _) = self else { return Fields::empty() };
        fields.iter().map(|(name, shape)| Field::new(name, shape.data_type(), true)).collect()
    }
}

/// A schema that holds the rows of them all. Columns go by name.
pub fn merged_schema(schemas: &[SchemaRef]) -> SchemaRef {
    let schemas: Vec<&SchemaRef> =
        schemas.iter().filter(|schema| !schema.fields().is_empty()).collect();
    if let Some(&first) = schemas.first()
        && schemas.iter().all(|other| other.fields() == first.fields())
    {
        return first.clone();
    }
    let (mut columns, mut positions) = (Vec::<Vec<&FieldRef>>::new(), HashMap::default());
    for field in schemas.iter().flat_map(|schema| schema.fields()) {
        let position = *positions.entry(field.name()).or_insert(columns.len());
        columns.resize(columns.len().max(position + 1), Vec::new());
        columns[position].push(field);
    }
    let merged = columns.into_iter().map(|mut fields| {
        let first = fields[0].as_ref().clone().with_nullable(true);
        fields.retain(|field| field.data_type() != &DataType::Null);
        match fields.first() {
            Some(typed) if fields.iter().all(|other| other.data_type() == typed.data_type()) => {
                first.with_data_type(typed.data_type().clone())
            }
            _ => {
                let mut shape = Shape::default();
                fields.iter().for_each(|field| shape.add_type(field.data_type()));
                first.with_data_type(shape.data_type())
            }
        }
    });
    Arc::new(Schema::new(merged.collect::<Vec<_>>()))
}
