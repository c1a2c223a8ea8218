//! Lines Arrow's fields up with Parquet's leaves, and edits Parquet's own schema, which can say
//! more than Arrow's.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use parquet::basic::Repetition;
use parquet::schema::types::{Type, TypePtr};

use arrowmask_core::Result;
use arrowmask_core::column::{Node, types};

/// What happens to each leaf of a field: never [`Node::Nested`].
pub fn leaf_nodes<'a>(
    field: &'a FieldRef,
    node: &'a Node,
    leaves: &mut Vec<(&'a Node, &'a Field)>,
) {
    let fields = types::children(field.data_type());
    match node {
        Node::Nested { children, .. } => {
            fields.iter().zip(children).for_each(|(field, node)| leaf_nodes(field, node, leaves))
        }
        _ if fields.is_empty() && !matches!(field.data_type(), DataType::Struct(_)) => {
            leaves.push((node, field))
        }
        _ => fields.iter().for_each(|field| leaf_nodes(field, node, leaves)),
    }
}

/// The schema with each leaf replaced by the next of `leaves`, or dropped for a `None`.
pub fn with_leaves(
    node: &TypePtr,
    leaves: &mut dyn Iterator<Item = Option<TypePtr>>,
) -> Result<Option<TypePtr>> {
    if node.is_primitive() {
        return Ok(leaves.next().flatten());
    }
    let fields: Vec<TypePtr> = node
        .get_fields()
        .iter()
        .filter_map(|field| with_leaves(field, leaves).transpose())
        .collect::<Result<_>>()?;
    if fields.is_empty() {
        return Ok(None);
    }
    Ok(Some(Arc::new(Type::GroupType { basic_info: node.get_basic_info().clone(), fields })))
}

/// The type of a masked leaf: `original`'s name and id, and its logical type too if the values are
/// still stored the same way. `written` is what the Arrow writer makes of the masked values.
pub fn masked_leaf(original: &Type, written: &Type, is_retyped: bool) -> Result<TypePtr> {
    let storage = |leaf: &Type| match *leaf {
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Some((physical_type, type_length.max(0), scale, precision))
        }
        Type::GroupType { .. } => None,
    };
    let model =
        if !is_retyped && storage(original) == storage(written) { original } else { written };
    let (physical, length, scale, precision) =
        storage(model).ok_or_else(|| arrowmask_core::Error::data("a Parquet leaf is a group"))?;
    let (old, new) = (original.get_basic_info(), model.get_basic_info());
    let repetition = if old.repetition() == Repetition::REPEATED {
        Repetition::REPEATED
    } else {
        written.get_basic_info().repetition()
    };
    let leaf = Type::primitive_type_builder(old.name(), physical)
        .with_repetition(repetition)
        .with_id(old.has_id().then(|| old.id()))
        .with_logical_type(new.logical_type_ref().cloned())
        .with_converted_type(new.converted_type())
        .with_length(if length == 0 { -1 } else { length })
        .with_precision(precision)
        .with_scale(scale);
    Ok(Arc::new(leaf.build()?))
}
