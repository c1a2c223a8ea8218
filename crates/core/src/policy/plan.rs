//! A policy that has been checked against a schema, ready for rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef};

use super::metadata;
use crate::column::{Contexts, Leaf, Node, threads, types};
use crate::{Error, Result};
use arrowmask_cipher::Direction;

pub struct Plan {
    input: SchemaRef,
    output: SchemaRef,
    /// One for each input column.
    nodes: Vec<Node>,
    /// The positions of the columns that serve as context.
    contexts: BTreeSet<usize>,
    direction: Direction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Field(usize),
    Item,
    Key,
    Value,
}

/// A field that is masked or, with no leaf, dropped.
pub struct Change<'a> {
    pub path: Vec<Step>,
    pub field: &'a Field,
    pub leaf: Option<&'a Leaf>,
}

impl Plan {
    pub(super) fn new(
        input: &Schema,
        nodes: Vec<Node>,
        fields: Vec<FieldRef>,
        direction: Direction,
    ) -> Result<Self> {
        let output = Arc::new(Schema::new(fields));
        let mut plan = Self {
            input: Arc::new(input.clone()),
            output,
            nodes,
            contexts: BTreeSet::new(),
            direction,
        };
        plan.contexts = plan.changes().iter().filter_map(|change| change.leaf?.context).collect();
        plan.output = Arc::new(Schema::new_with_metadata(
            plan.output.fields().clone(),
            metadata::rewrite(&plan),
        ));
        Ok(plan)
    }

    pub fn input(&self) -> &SchemaRef {
        &self.input
    }

    pub fn output(&self) -> &SchemaRef {
        &self.output
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The input columns, ascending, that it takes to mask the one at `position`.
    pub fn needed_for(&self, position: usize) -> Vec<usize> {
        let mut changes = Vec::new();
        collect_changes(
            &self.nodes[position],
            self.input.field(position),
            Vec::new(),
            &mut changes,
        );
        let needed: BTreeSet<usize> =
            changes.iter().filter_map(|change| change.leaf?.context).chain([position]).collect();
        needed.into_iter().collect()
    }

    /// Where the input column at `position` ends up, given the columns that are dropped before it.
    pub fn output_position(&self, position: usize) -> usize {
        self.nodes[..position].iter().filter(|node| !matches!(node, Node::Drop)).count()
    }

    /// In the order of the schema.
    pub fn changes(&self) -> Vec<Change<'_>> {
        let mut changes = Vec::new();
        for (position, (node, field)) in self.nodes.iter().zip(self.input.fields()).enumerate() {
            collect_changes(node, field, vec![Step::Field(position)], &mut changes);
        }
        changes
    }

    pub fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let same_types = |(field, column): (&FieldRef, &ArrayRef)| {
            field.data_type().equals_datatype(column.data_type())
        };
        if batch.num_columns() != self.nodes.len()
            || !self.input.fields().iter().zip(batch.columns()).all(same_types)
        {
            return Err(Error::data(
                "a batch does not have the schema that the policy was checked against",
            ));
        }
        let columns = self.apply_columns(|position| Some(batch.column(position)))?;
        types::batch(
            self.output.clone(),
            columns.into_iter().map(|(_, column)| column).collect(),
            batch.num_rows(),
        )
    }

    /// Masks the input columns that `column` has, along with all that is
    /// [`needed_for`](Self::needed_for) them. Gives those that are not dropped, with their input positions.
    pub fn apply_columns<'a>(
        &self,
        column: impl Fn(usize) -> Option<&'a ArrayRef>,
    ) -> Result<Vec<(usize, ArrayRef)>> {
        let mut contexts = Contexts::default();
        for (position, array) in
            self.contexts.iter().filter_map(|&position| Some((position, column(position)?)))
        {
            let clear = match self.direction {
                Direction::Mask => array.clone(),
                Direction::Unmask => {
                    self.nodes[position].apply(array, &Contexts::default(), None)?
                }
            };
            contexts
                .add(position, &clear)
                .map_err(|error| error.in_column(self.input.field(position).name()))?;
        }
        let kept =
            (0..self.nodes.len()).filter(|&position| !matches!(self.nodes[position], Node::Drop));
        let columns = kept.filter_map(|position| Some((position, column(position)?))).collect();
        threads::map(columns, |(position, array)| {
            Ok((position, self.nodes[position].apply(array, &contexts, None)?))
        })
    }

    /// Masks a whole table. Rows in errors count from its start.
    pub fn apply_all(&self, batches: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
        let starts = batches
            .iter()
            .scan(0, |next, batch| Some(std::mem::replace(next, *next + batch.num_rows())));
        threads::map(batches.iter().zip(starts).collect(), |(batch, start)| {
            self.apply(batch).map_err(|error| error.map_row(|row| start + row))
        })
    }
}

fn collect_changes<'a>(
    node: &'a Node,
    field: &'a Field,
    path: Vec<Step>,
    changes: &mut Vec<Change<'a>>,
) {
    use DataType::*;
    let children = match node {
        Node::Keep => return,
        Node::Drop => return changes.push(Change { path, field, leaf: None }),
        Node::Leaf(leaf) => return changes.push(Change { path, field, leaf: Some(leaf) }),
        Node::Nested { children, .. } => children,
    };
    let mut enter =
        |node, field, step| collect_changes(node, field, [&path[..], &[step]].concat(), changes);
    match (field.data_type(), &children[0]) {
        (Struct(fields), _) => children
            .iter()
            .zip(fields)
            .enumerate()
            .for_each(|(position, (node, field))| enter(node, field, Step::Field(position))),
        (Map(entries, _), Node::Nested { children, .. }) => {
            if let Struct(pair) = entries.data_type() {
                enter(&children[0], &pair[0], Step::Key);
                enter(&children[1], &pair[1], Step::Value);
            }
        }
        (
            List(item)
            | LargeList(item)
            | ListView(item)
            | LargeListView(item)
            | FixedSizeList(item, _),
            node,
        ) => enter(node, item, Step::Item),
        _ => {}
    }
}
