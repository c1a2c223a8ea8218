//! Walks a schema with a policy, and decides what happens to each field before any row is read.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch, make_array};
use arrow_schema::{DataType, Field, FieldRef, Schema};

use super::columns::{Columns, Others, Usage};
use super::metadata::{self, Stamps};
use super::{Plan, Policy};
use crate::column::{Contexts, Leaf, Node, OnError, type_of_cells, types};
use crate::error::suggestion;
use crate::rules::{Action, Effect, Reversal, Rule};
use crate::{Error, Result};
use arrowmask_cipher::Direction;

/// The deepest that fields may nest.
pub const MAX_DEPTH: usize = 64;

/// A plan, which holds only if the usage is right and there are no misfits.
pub(super) fn draft(
    policy: &Policy,
    schema: &Schema,
    direction: Direction,
    samples: &[RecordBatch],
) -> Result<(Plan, Usage, Vec<Error>)> {
    if !policy.tables.is_empty() {
        return Err(Error::policy(
            "this policy covers several tables; pick one, as in policy[\"orders\"]",
        ));
    }
    let (mut schema, mut usage, mut misfits) =
        (metadata::with_spark_stamps(schema), Usage::default(), Vec::new());
    metadata::filter_range_indexes(&mut schema, |name| {
        let entry = policy.columns.find(name);
        usage.used.extend(entry);
        usage.unmentioned.extend(entry.is_none().then(|| name.to_owned()));
        let effect = entry.map(|entry| policy.columns.entries()[entry].rule.effect(direction));
        if effect == Some(Effect::Change) {
            misfits.push(Error::policy("it is a pandas index that is stored as a range, and not as values; use reset_index() first").in_column(name));
        }
        effect.map_or(policy.columns.others == Others::Keep, |effect| effect == Effect::Keep)
    });
    misfits.extend(
        policy.columns.check_twins(schema.fields().iter().map(|field| field.name().as_str())).err(),
    );
    let mut planner = Planner {
        policy,
        schema: &schema,
        direction,
        usage,
        stamps: Stamps::default(),
        top: 0,
        misfits,
    };
    let (mut nodes, mut fields) = (Vec::new(), Vec::new());
    for (position, field) in schema.fields().iter().enumerate() {
        (planner.stamps, planner.top) = (Stamps::of(field), field.name().len());
        let samples = samples
            .iter()
            .filter(|_| direction == Direction::Unmask)
            .map(|batch| batch.column(position).clone())
            .collect();
        let place = Place {
            path: field.name().clone(),
            rule: None,
            on_error: policy.on_error,
            depth: 0,
            samples,
        };
        let (node, output) = planner.named(field, place)?;
        match node {
            Node::Drop => {}
            Node::Keep => fields.push(output),
            _ => fields.push(Arc::new(planner.stamps.attach(&output))),
        }
        nodes.push(node);
    }
    Ok((Plan::new(&schema, nodes, fields, direction)?, planner.usage, planner.misfits))
}

struct Planner<'a> {
    policy: &'a Policy,
    schema: &'a Schema,
    direction: Direction,
    usage: Usage,
    /// The stamps of the top-level field at hand, and the length of its name.
    stamps: Stamps,
    top: usize,
    misfits: Vec<Error>,
}

#[derive(Clone)]
struct Place {
    path: String,
    /// The rule of the nearest mentioned path at or above this one.
    rule: Option<Arc<Rule>>,
    on_error: OnError,
    depth: usize,
    samples: Vec<ArrayRef>,
}

impl Place {
    fn child(&self, position: usize, name: Option<&str>) -> Self {
        let samples = self
            .samples
            .iter()
            .map(|array| make_array(array.to_data().child_data()[position].clone()))
            .collect();
        let path = name.map_or_else(|| self.path.clone(), |name| format!("{}.{name}", self.path));
        Self {
            path,
            rule: self.rule.clone(),
            on_error: self.on_error,
            depth: self.depth + 1,
            samples,
        }
    }
}

impl Planner<'_> {
    /// A field that adds a name to the path, and so may have an entry.
    fn named(&mut self, field: &FieldRef, mut place: Place) -> Result<(Node, FieldRef)> {
        if let Some(index) = self.policy.columns.find(&place.path) {
            self.usage.used.insert(index);
            place.rule = Some(self.policy.columns.entries()[index].rule.clone());
        }
        self.field(field, place)
    }

    fn field(&mut self, field: &FieldRef, place: Place) -> Result<(Node, FieldRef)> {
        if place.depth > MAX_DEPTH {
            return Err(Error::policy(format!(
                "fields nest more than {MAX_DEPTH} deep, the limit"
            ))
            .in_column(&place.path));
        }
        let whole = match place.rule.as_ref().map(|rule| rule.effect(self.direction)) {
            Some(Effect::Keep) => Some(Node::Keep),
            Some(Effect::Drop) => Some(Node::Drop),
            Some(Effect::Change) => None,
            None if self.policy.columns.others == Others::Drop => Some(Node::Drop),
            None => Some(Node::Keep),
        };
        if (whole.is_none() || self.policy.columns.has_entries_below(&place.path))
            && let Some(nested) = self.nested(field, &place)?
        {
            return Ok(nested);
        }
        match (whole, &place.rule) {
            (None, Some(rule)) => self.leaf(field, rule, &place).or_else(|error| {
                self.misfits.push(error.in_column(&place.path));
                Ok((Node::Keep, field.clone()))
            }),
            (whole, rule) => {
                self.usage.unmentioned.extend(rule.is_none().then_some(place.path));
                Ok((whole.unwrap_or(Node::Keep), field.clone()))
            }
        }
    }

    fn nested(&mut self, field: &FieldRef, place: &Place) -> Result<Option<(Node, FieldRef)>> {
        use DataType::*;
        let (children, output) = match field.data_type() {
            Struct(fields) => {
                let (mut children, mut kept) = (Vec::new(), Vec::new());
                for (position, inner) in fields.iter().enumerate() {
                    let (child, output) =
                        self.named(inner, place.child(position, Some(inner.name())))?;
                    kept.extend((!matches!(child, Node::Drop)).then_some(output));
                    children.push(child);
                }
                (children, Struct(kept.into()))
            }
            Map(entries, sorted) => {
                let Struct(pair) = entries.data_type() else { return Ok(None) };
                let inside = place.child(0, None);
                // Keys are names, like a struct's, unless the policy says otherwise. They cannot be null.
                let keys = Place { on_error: OnError::Stop, ..inside.child(0, Some("$key")) };
                let (key_node, key) = match self.policy.columns.find(&keys.path).is_some()
                    || self.policy.columns.has_entries_below(&keys.path)
                {
                    true => self.named(&pair[0], Place { rule: None, ..keys })?,
                    false => (Node::Keep, pair[0].clone()),
                };
                let (value_node, value) = self.field(&pair[1], inside.child(1, None))?;
                if matches!(key_node, Node::Drop) || matches!(value_node, Node::Drop) {
                    return Ok(Some((Node::Drop, field.clone())));
                }
                let sorted = *sorted && matches!(key_node, Node::Keep);
                let pair = Struct(vec![key, value].into());
                let output = Map(retyped(entries, pair.clone()), sorted);
                (vec![Node::Nested { children: vec![key_node, value_node], output: pair }], output)
            }
            list @ (List(item)
            | LargeList(item)
            | ListView(item)
            | LargeListView(item)
            | FixedSizeList(item, _)) => {
                let (child, item) = self.field(item, place.child(0, None))?;
                (vec![child], types::with_children(list, vec![item]))
            }
            _ => return Ok(None),
        };
        Ok(Some(if children.iter().all(|child| matches!(child, Node::Keep)) {
            (Node::Keep, field.clone())
        } else if children.iter().all(|child| matches!(child, Node::Drop)) {
            (Node::Drop, field.clone())
        } else {
            (Node::Nested { children, output: output.clone() }, retyped(field, output))
        }))
    }

    fn leaf(
        &mut self,
        field: &FieldRef,
        rule: &Arc<Rule>,
        place: &Place,
    ) -> Result<(Node, FieldRef)> {
        if matches!(rule.action, Action::Null) && !field.is_nullable() {
            return Err(Error::policy("it is NOT NULL; use the redact or drop rule"));
        }
        let below = place.path[self.top..].trim_start_matches('.');
        let original = self
            .stamps
            .check(below, rule, self.direction)?
            .or_else(|| type_of_cells(rule, &place.samples));
        let mut leaf = Leaf::new(
            rule.clone(),
            self.direction,
            place.on_error,
            &place.path,
            field.data_type(),
            original,
        )?;
        leaf.context = rule.context.as_deref().map(|name| self.context(name)).transpose()?;
        self.stamps.record(below, &leaf, field.data_type())?;
        let nullable = field.is_nullable() || place.on_error == OnError::Null;
        // A new field, so that a dictionary is no longer marked as ordered.
        let mut output = metadata::without_clear_values(
            Field::new(field.name(), leaf.output.clone(), nullable)
                .with_metadata(field.metadata().clone()),
        );
        if leaf.output != *field.data_type() {
            output.metadata_mut().retain(|name, _| !name.starts_with("ARROW:extension:"));
        }
        Ok((Node::Leaf(leaf), Arc::new(output)))
    }

    fn context(&self, name: &str) -> Result<usize> {
        let position = self.policy.context_position(
            name,
            self.schema.fields().iter().map(|field| field.name().as_str()),
            self.direction,
        )?;
        let data_type = self.schema.field(position).data_type();
        if !Contexts::supports(data_type) {
            return Err(Error::policy(format!(
                "its context column {name:?} is of type {data_type}; cast that to text"
            )));
        }
        Ok(position)
    }
}

impl Policy {
    /// Whether some rule that has the context `name` is meant to be undone. Dates that are shifted
    /// by a hashed or dropped identifier are not, by the user's choice.
    fn unmasks_with(&self, name: &str) -> bool {
        let mut users = self
            .columns
            .entries()
            .iter()
            .map(|entry| &entry.rule)
            .filter(|rule| rule.context.as_deref() == Some(name));
        users.any(|rule| rule.reversal() != Reversal::Never && rule.name != "date_shift")
    }

    /// Finds a context column among `names`, and checks that its clear values can be had.
    pub fn context_position<'a>(
        &self,
        name: &str,
        names: impl Iterator<Item = &'a str> + Clone,
        direction: Direction,
    ) -> Result<usize> {
        let refuse =
            |cause: &str| Err(Error::policy(format!("its context column {name:?} {cause}")));
        let rule = self.columns.find(name).map(|index| &self.columns.entries()[index].rule);
        match rule.map(|rule| (rule, &rule.action)) {
            // A policy for one column, which has no spec, leaves the context with its caller.
            None if self.columns.others == Others::Drop
                && !self.spec.is_null()
                && direction == Direction::Mask
                && self.unmasks_with(name) =>
            {
                return refuse(
                    "is dropped by \"others\", so that nothing could be unmasked; keep it or mask it",
                );
            }
            None | Some((_, Action::Keep)) => {}
            Some((_, Action::Drop)) if self.unmasks_with(name) => {
                return refuse("is dropped, so that nothing could be unmasked; keep it or mask it");
            }
            Some((rule, _)) if rule.context.is_some() => {
                return refuse("has a context itself; use a column that has none");
            }
            Some(_) if self.on_error == OnError::Null => {
                return refuse(
                    "could become null under on_error = \"null\"; keep it, or stop on errors",
                );
            }
            Some((rule, _))
                if direction == Direction::Mask
                    && rule.reversal() != Reversal::Exact
                    && self.unmasks_with(name) =>
            {
                return refuse(
                    "cannot be restored exactly, so that nothing could be unmasked; keep it or give it a reversible rule",
                );
            }
            Some((rule, _))
                if direction == Direction::Unmask && rule.reversal() != Reversal::Exact =>
            {
                return refuse("was not kept, and cannot be restored; keep this column as it is");
            }
            Some(_) => {}
        }
        Columns::position(name, names.clone())
            .map_or_else(|| refuse(&format!("is not in the data{}", suggestion(name, names))), Ok)
    }
}

fn retyped(field: &Field, data_type: DataType) -> FieldRef {
    Arc::new(field.clone().with_data_type(data_type))
}
