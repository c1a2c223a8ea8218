//! The description of a frame that pandas keeps in a schema's metadata.

use arrow_schema::Schema;
use foldhash::HashMap;
use serde_json::{Value, json};

use super::Plan;
use super::metadata::{Filter, parsed};
use crate::column::{Leaf, Node};

pub(super) const PANDAS: &str = "pandas";
/// A frame's `attrs`, which pandas and pyarrow each store in a place of their own.
pub(super) const ATTRS: &str = "PANDAS_ATTRS";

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

/// Makes it true of the plan's output. `None` if it is not as pandas writes it.
pub(super) fn mend(pandas: &mut Value, plan: &Plan, filter: &mut Filter) -> Option<()> {
    let fields = plan.input().fields().iter().zip(plan.nodes());
    let fields: HashMap<&str, _> =
        fields.map(|(field, node)| (field.name().as_str(), (field, node))).collect();
    let planned = |name: &Value| fields.get(name.as_str()?).copied();
    let is_dropped = |name: &Value| matches!(planned(name), Some((_, Node::Drop)));
    pandas.get_mut("index_columns")?.as_array_mut()?.retain(|name| !is_dropped(name));
    let columns = pandas.get_mut("columns")?.as_array_mut()?;
    columns.retain(|column| !is_dropped(&column["field_name"]));
    for column in columns {
        if let Some((field, Node::Leaf(Leaf { output, .. }) | Node::Nested { output, .. })) =
            planned(&column["field_name"])
            && output != field.data_type()
        {
            *column = json!({"name": column["name"], "field_name": field.name(), "pandas_type": "object", "numpy_type": "object", "metadata": null});
        }
    }
    if let Some(attrs) = pandas.get_mut("attributes") {
        filter_attrs(attrs, filter)?;
    }
    const PARTS: &[&str] =
        &["index_columns", "column_indexes", "columns", "attributes", "creator", "pandas_version"];
    pandas.as_object_mut()?.retain(|name, _| PARTS.contains(&name.as_str()) || filter.keeps(name));
    Some(())
}

pub(super) fn filter_attrs(attrs: &mut Value, filter: &mut Filter) -> Option<()> {
    attrs.as_object_mut()?.retain(|name, _| name == crate::stamps::STAMPS || filter.keeps(name));
    Some(())
}
