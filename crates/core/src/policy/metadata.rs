//! Stamps on masked fields, and the copies of the schema that Spark and pandas keep in metadata.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Metadata, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::plan::{Plan, Step};
use crate::column::{Leaf, Node, types};
use crate::rules::Rule;
use crate::{Error, Result};
use arrowmask_cipher::Direction;

const STAMPS: &str = "arrowmask";
pub const SPARK_SCHEMA: &str = "org.apache.spark.sql.parquet.row.metadata";
const PANDAS: &str = "pandas";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub stamp: String,
    /// The type before masking, if the rule changed it.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
}

/// Stamps by path. A wrong key or option gives plausible nonsense, and only these can tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamps(pub BTreeMap<String, Stamp>);

impl Stamps {
    pub fn of(field: &Field) -> Self {
        field
            .metadata()
            .get(STAMPS)
            .and_then(|text| serde_json::from_str(text).ok())
            .unwrap_or_default()
    }

    pub fn attach(&self, field: &Field) -> Field {
        let mut field = field.clone();
        match serde_json::to_string(self) {
            Ok(text) if !self.0.is_empty() => field.metadata_mut().insert(STAMPS, text),
            _ => field.metadata_mut().remove(STAMPS),
        };
        field
    }

    /// The stamps of all of a schema's fields, by full path, for formats with no room on a field.
    pub fn gathered_from(schema: &Schema) -> Self {
        let full = |field: &Field, below: &str| {
            if below.is_empty() {
                field.name().clone()
            } else {
                format!("{}.{below}", field.name())
            }
        };
        Self(
            schema
                .fields()
                .iter()
                .flat_map(|field| {
                    Self::of(field)
                        .0
                        .into_iter()
                        .map(move |(below, stamp)| (full(field, &below), stamp))
                })
                .collect(),
        )
    }

    /// Undoes [`gathered_from`](Self::gathered_from).
    pub fn spread_over(&self, schema: &Schema) -> Schema {
        let stamped = |field: &Arc<Field>| {
            let below = |path: &str| {
                path.strip_prefix(field.name())
                    .and_then(
                        |rest| if rest.is_empty() { Some(rest) } else { rest.strip_prefix('.') },
                    )
                    .map(str::to_owned)
            };
            Self(
                self.0
                    .iter()
                    .filter_map(|(path, stamp)| Some((below(path)?, stamp.clone())))
                    .collect(),
            )
            .attach(field)
        };
        Schema::new_with_metadata(
            schema.fields().iter().map(stamped).collect::<Vec<_>>(),
            schema.metadata().clone(),
        )
    }

    /// Refuses masking twice and unmasking with another rule. Gives the type before masking.
    pub fn check(&self, path: &str, rule: &Rule, direction: Direction) -> Result<Option<DataType>> {
        match (self.0.get(path), direction) {
            (None, _) => Ok(None),
            (Some(_), Direction::Mask) => {
                Err(Error::policy("it is masked already; unmask it first, or keep it"))
            }
            (Some(held), Direction::Unmask) if held.stamp != rule.stamp => Err(Error::key(
                "it was masked with another key, rule or options; unmask it with those",
            )),
            (Some(held), Direction::Unmask) => {
                Ok(held.original.as_deref().and_then(types::from_format_string))
            }
        }
    }

    /// Stamps a leaf that is being masked, or clears the stamp of one that is being unmasked.
    pub fn record(&mut self, path: &str, leaf: &Leaf, input: &DataType) -> Result<()> {
        if leaf.direction == Direction::Unmask {
            self.0.remove(path);
            return Ok(());
        }
        let input = types::decoded(input);
        let original = (input != types::decoded(&leaf.output))
            .then(|| types::format_string(input))
            .transpose()?;
        self.0.insert(path.to_owned(), Stamp { stamp: leaf.rule.stamp.clone(), original });
        Ok(())
    }
}

/// Polars lists an enum's clear values in its field's metadata.
pub fn without_clear_values(mut field: Field) -> Field {
    field.metadata_mut().retain(|name, _| !name.starts_with("_PL_ENUM_VALUES"));
    field
}

fn parsed(schema: &Schema, name: &str) -> Option<Value> {
    serde_json::from_str(schema.metadata().get(name)?).ok()
}

/// Spark writes field metadata into its own copy of the schema, where Arrow does not look.
pub(super) fn with_spark_stamps(schema: &Schema) -> Schema {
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

/// pandas stores an index of consecutive numbers, such as identifiers, only as its two ends.
/// Takes out of the metadata each named one that is not `kept`.
pub(super) fn filter_range_indexes(schema: &mut Schema, mut kept: impl FnMut(&str) -> bool) {
    let Some(mut pandas) = parsed(schema, PANDAS) else { return };
    if let Some(indexes) = pandas.get_mut("index_columns").and_then(Value::as_array_mut) {
        indexes.retain(|index| {
            index["kind"] != "range" || index["name"].as_str().is_none_or(&mut kept)
        });
        schema.metadata.insert(PANDAS, pandas.to_string());
    }
}

/// The input's metadata, true of the output. A copy of the schema that cannot be mended is left out.
pub(super) fn rewrite(plan: &Plan) -> Metadata {
    let mut metadata = plan.input().metadata().clone();
    for (name, mend) in
        [(SPARK_SCHEMA, mend_spark as fn(&mut Value, &Plan) -> Option<()>), (PANDAS, mend_pandas)]
    {
        metadata.remove(name);
        if let Some(mut copy) = parsed(plan.input(), name)
            && mend(&mut copy, plan).is_some()
        {
            metadata.insert(name, copy.to_string());
        }
    }
    metadata
}

fn mend_spark(spark: &mut Value, plan: &Plan) -> Option<()> {
    let names = spark["fields"].as_array()?.iter().map(|field| field["name"].as_str());
    names.eq(plan.input().fields().iter().map(|field| Some(field.name().as_str()))).then_some(())?;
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
    Some(())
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

fn mend_pandas(pandas: &mut Value, plan: &Plan) -> Option<()> {
    for (node, field) in plan.nodes().iter().zip(plan.input().fields()) {
        let describes = |column: &Value| column["field_name"] == **field.name();
        match node {
            Node::Drop => {
                pandas.get_mut("columns")?.as_array_mut()?.retain(|column| !describes(column));
                pandas
                    .get_mut("index_columns")?
                    .as_array_mut()?
                    .retain(|name| name != field.name());
            }
            Node::Leaf(Leaf { output, .. }) | Node::Nested { output, .. }
                if output != field.data_type() =>
            {
                for column in pandas
                    .get_mut("columns")?
                    .as_array_mut()?
                    .iter_mut()
                    .filter(|column| describes(column))
                {
                    *column = json!({"name": column["name"], "field_name": field.name(), "pandas_type": "object", "numpy_type": "object", "metadata": null});
                }
            }
            _ => {}
        }
    }
    Some(())
}
