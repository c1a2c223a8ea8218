//! What a job does to rows: mask them, unmask them, or move them from one key to another.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Schema, SchemaRef};

use arrowmask_cipher::Direction;
use arrowmask_core::policy::{Columns, Entry, Plan, Policy, Stamp, Stamps, fold};
use arrowmask_core::rules::{Effect, Rule};
use arrowmask_core::{Error, Result};

#[derive(Clone)]
pub struct Treatment {
    /// Applied one after another. All have the same entries, in the same order.
    pub(super) stages: Vec<(Policy, Direction)>,
}

impl Treatment {
    pub fn new(policy: Policy, direction: Direction) -> Self {
        Self { stages: vec![(policy, direction)] }
    }

    /// Unmasks with `old` and masks with `new`, which must be one policy under two keys.
    pub fn rekey(new: Policy, old: Policy) -> Self {
        // What cannot be unmasked stays as it is, and what was dropped is not there.
        let restorable = |entry: &Entry| match entry.rule.effect(Direction::Unmask) {
            Effect::Change => entry.clone(),
            effect => Entry {
                rule: Rule::keep(),
                required: entry.required && effect == Effect::Keep,
                ..entry.clone()
            },
        };
        Self {
            stages: vec![
                (old.map_entries(&restorable), Direction::Unmask),
                (new.map_entries(&restorable), Direction::Mask),
            ],
        }
    }

    pub(super) fn policy(&self) -> &Policy {
        &self.stages[0].0
    }

    pub(super) fn columns(&self) -> &Columns {
        &self.policy().columns
    }

    pub(super) fn direction(&self) -> Direction {
        self.stages[0].1
    }

    fn map(&self, change: impl Fn(&Policy) -> Result<Policy>) -> Result<Self> {
        self.stages
            .iter()
            .map(|(policy, direction)| Ok((change(policy)?, *direction)))
            .collect::<Result<_>>()
            .map(|stages| Self { stages })
    }

    pub(super) fn for_table(&self, table: Option<&str>) -> Result<Self> {
        self.map(|policy| table.map_or(Ok(policy), |name| policy.table(name)).cloned())
    }

    /// The same, for files that need not have these columns.
    pub(super) fn excusing(&self, names: &[String]) -> Result<Self> {
        if names.is_empty() {
            return Ok(self.clone());
        }
        let excused: Vec<usize> =
            names.iter().filter_map(|name| self.columns().find(name)).collect();
        let is_excused = |entry: &Entry| {
            excused.iter().any(|&index| self.columns().entries()[index].name == entry.name)
        };
        self.map(|policy| {
            Ok(policy.map_entries(&|entry| Entry {
                required: entry.required && !is_excused(entry),
                ..entry.clone()
            }))
        })
    }

    pub(super) fn plan(&self, schema: &Schema, samples: &[RecordBatch]) -> Result<Plans> {
        let mut plans: Vec<Plan> = Vec::new();
        for (policy, direction) in &self.stages {
            let (schema, samples) =
                plans.last().map_or((schema, samples), |before| (before.output(), &[]));
            plans.push(policy.plan(schema, *direction, samples)?);
        }
        Ok(Plans(plans))
    }

    /// Checks the stamps that a folder has for this policy's entries, and gives those of the output.
    pub(super) fn restamp(&self, held: Option<&Stamps>) -> Result<Stamps> {
        let mut stamps = held.cloned().unwrap_or_default();
        for (policy, direction) in &self.stages {
            for entry in policy
                .columns
                .entries()
                .iter()
                .filter(|entry| entry.rule.effect(*direction) == Effect::Change)
            {
                let name = fold(&entry.name);
                stamps
                    .check(&name, &entry.rule, *direction)
                    .map_err(|error| error.in_column(&entry.name))?;
                if *direction == Direction::Mask {
                    stamps
                        .0
                        .insert(name, Stamp { stamp: entry.rule.stamp.clone(), original: None });
                } else if stamps.0.remove(&name).is_none() && held.is_some() {
                    return Err(Error::key("the folder's manifest says that it was not masked; use the policy that masked it").in_column(&entry.name));
                }
            }
        }
        Ok(stamps)
    }
}

/// A treatment checked against a schema.
pub struct Plans(pub Vec<Plan>);

impl Plans {
    pub fn first(&self) -> &Plan {
        &self.0[0]
    }

    pub fn output(&self) -> &SchemaRef {
        self.0[self.0.len() - 1].output()
    }

    pub fn apply(&self, batch: RecordBatch) -> Result<RecordBatch> {
        self.0.iter().try_fold(batch, |batch, plan| plan.apply(&batch))
    }

    /// Masks some of the input's columns, given with their positions. Gives them with their output positions.
    pub fn apply_columns(&self, columns: Vec<(usize, ArrayRef)>) -> Result<Vec<(usize, ArrayRef)>> {
        self.0.iter().try_fold(columns, |columns, plan| {
            let masked = plan.apply_columns(|wanted| {
                columns.iter().find(|(position, _)| *position == wanted).map(|(_, array)| array)
            })?;

            Ok(masked
                .into_iter()
                .map(|(position, array)| (plan.output_position(position), array))
                .collect())
        })
    }
}
