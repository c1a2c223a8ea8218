//! The copy of the schema that Spark keeps in a Parquet footer.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{DataType, Schema};
use serde_json::Value;

use super::metadata::{Filter, parsed};
use super::{Plan, Step};
use crate::column::types;
use crate::stamps::STAMPS;

pub const SPARK_SCHEMA: &str = "org.apache.spark.sql.parquet.row.metadata";

/// Spark writes field metadata into its own copy of the schema, where Arrow does not look.
pub(super) fn with_stamps(schema: &Schema) -> Schema {
    let Some(spark) = parsed(schema, SPARK_SCHEMA) else { return schema.clone() };
    let stamped = spark["fields"].as_array().into_iter().flatten();
    let stamps: BTreeMap<&str, &str> = stamped
        .filter_map(|field| field["name"].as_str().zip(field["metadata"][STAMPS].as_str()))
        .collect();
    let fields = schema.fields().iter().map(|field| match stamps.get(field.name().as_str()) {
        Some(&text) => Arc::new(
            field.as_ref().clone().with_metadata(field.metadata().clone().with(STAMPS, text)),
        ),
        None => field.clone(),
    });
    Schema::new_with_metadata(fields.collect::<Vec<_>>(), schema.metadata().clone())
}

/// Makes it true of the plan's output. `None` if it does not describe the input.
pub(super) fn mend(spark: &mut Value, plan: &Plan, filter: &mut Filter) -> Option<()> {
    let names = spark["fields"].as_array()?.iter().map(|field| field["name"].as_str());
    if !names.eq(plan.input().fields().iter().map(|field| Some(field.name().as_str()))) {
        return None;
    }
    // From the last, so that dropping a field moves none that is still to come.
    for change in plan.changes().iter().rev() {
        let (last, parents) = change.path.split_last()?;
        let parent = parents.iter().try_fold(&mut *spark, |data_type, step| {
            spark_slot(data_type, *step).map(|(holder, names)| &mut holder[names.0])
        })?;
        match (change.leaf, last) {
            (None, Step::Field(position)) => {
                let fields = parent
                    .get_mut("fields")?
                    .as_array_mut()
                    .filter(|fields| *position < fields.len())?;
                fields.remove(*position);
            }
            (None, _) => return None,
            (Some(leaf), _) => {
                let (holder, (type_name, nullable)) = spark_slot(parent, *last)?;
                if types::decoded(&leaf.output) != types::decoded(change.field.data_type()) {
                    holder[type_name] = spark_type(types::decoded(&leaf.output))?.into();
                }
                if let (Some(nullable), crate::column::OnError::Null) = (nullable, leaf.on_error) {
                    holder[nullable] = true.into();
                }
            }
        }
    }
    for (copy, field) in
        spark.get_mut("fields")?.as_array_mut()?.iter_mut().zip(plan.output().fields())
    {
        let metadata = copy.get_mut("metadata")?.as_object_mut()?;
        match field.metadata().get(STAMPS) {
            Some(stamps) => metadata.insert(STAMPS.to_owned(), stamps.as_str().into()),
            None => metadata.remove(STAMPS),
        };
    }
    filter_fields(spark, filter);
    Some(())
}

/// Comments, defaults and the like, at any depth.
fn filter_fields(data_type: &mut Value, filter: &mut Filter) {
    for (name, part) in data_type.as_object_mut().into_iter().flatten() {
        match (name.as_str(), part) {
            ("metadata", Value::Object(metadata)) => {
                metadata.retain(|name, _| filter.keeps_on_field(name))
            }
            ("fields", Value::Array(fields)) => {
                fields.iter_mut().for_each(|field| filter_fields(field, filter))
            }
            (_, inner) => filter_fields(inner, filter),
        }
    }
}

/// The object that describes one part of a Spark type, and its names for that part's type and nullability.
fn spark_slot(
    data_type: &mut Value,
    step: Step,
) -> Option<(&mut Value, (&'static str, Option<&'static str>))> {
    let (holder, names) = match step {
        Step::Field(position) => {
            (data_type.get_mut("fields")?.get_mut(position)?, ("type", Some("nullable")))
        }
        Step::Item => (data_type, ("elementType", Some("containsNull"))),
        Step::Key => (data_type, ("keyType", None)),
        Step::Value => (data_type, ("valueType", Some("valueContainsNull"))),
    };
    holder.get(names.0).is_some().then_some((holder, names))
}

fn spark_type(data_type: &DataType) -> Option<String> {
    let name = match data_type {
        text if types::is_text(text) => "string",
        binary if types::is_binary(binary) => "binary",
        DataType::Boolean => "boolean",
        DataType::Int8 => "byte",
        DataType::Int16 => "short",
        DataType::Int32 => "integer",
        DataType::Int64 => "long",
        DataType::Float32 => "float",
        DataType::Float64 => "double",
        DataType::Date32 => "date",
        DataType::Timestamp(_, Some(_)) => "timestamp",
        DataType::Decimal128(precision, scale) => {
            return Some(format!("decimal({precision},{scale})"));
        }
        _ => return None,
    };
    Some(name.to_owned())
}
