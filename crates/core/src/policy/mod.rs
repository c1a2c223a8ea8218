//! Which rule each column gets, and the check of that against a schema.

mod columns;
mod metadata;
mod parse;
mod plan;
mod planner;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use serde_json::Value;

pub use columns::{Columns, Entry, Others, Usage, fold, is_within};
pub use metadata::SPARK_SCHEMA;
pub use metadata::{Stamp, Stamps, without_clear_values};
pub use plan::{Change, Plan, Step};
pub use planner::MAX_DEPTH;

use crate::column::OnError;
use crate::error::suggestion;
use crate::key::{Key, Keyring};
use crate::rules::{Action, Rule};
use crate::{Error, Result};
use arrowmask_cipher::Direction;

#[derive(Clone)]
pub struct Policy {
    /// As the user wrote it. It names keys and holds none.
    pub spec: Value,
    pub keys: Keyring,
    pub columns: Columns,
    pub on_error: OnError,
    /// Kept columns that `check` and `verify` do not question.
    pub reviewed: Vec<String>,
    /// The sections of a policy for a whole database.
    pub tables: Vec<(String, Policy)>,
}

impl Policy {
    /// Builds a policy from the contents of a policy file. A default key in `keys` overrides its own.
    pub fn new(spec: Value, keys: Keyring) -> Result<Self> {
        parse::policy(spec, keys)
    }

    pub fn from_toml(text: &str, keys: Keyring) -> Result<Self> {
        Self::new(parse::toml(text)?, keys)
    }

    pub fn load(path: impl AsRef<Path>, keys: Keyring) -> Result<Self> {
        let path = path.as_ref();
        let read = |file: File| io::read_to_string(file.take(parse::MAX_BYTES as u64 + 1));
        File::open(path)
            .and_then(read)
            .map_err(|error| Error::policy(format!("cannot read the policy: {error}")))
            .and_then(|text| Self::from_toml(&text, keys))
            .map_err(|error| error.in_file(path.display()))
    }

    /// A policy that masks the one column `name`. A context column is read and dropped.
    pub fn for_column(name: &str, rule: Arc<Rule>, on_error: OnError) -> Self {
        let entry = Entry::new(name.to_owned(), rule);
        let columns = Columns::new(vec![entry], Others::Drop);
        Self {
            spec: Value::Null,
            keys: Keyring::default(),
            columns,
            on_error,
            reviewed: Vec::new(),
            tables: Vec::new(),
        }
    }

    /// The same policy with another key. Columns that name their own keep them.
    pub fn under_key(&self, key: Key) -> Result<Self> {
        if self.keys.default.as_ref().is_some_and(|old| old.fingerprint() == key.fingerprint()) {
            return Err(Error::key("the new key is the same as the old one"));
        }
        let mut spec = self.spec.clone();
        spec.as_object_mut().map(|options| options.remove("fingerprint"));
        Self::new(spec, Keyring { default: Some(key), ..self.keys.clone() })
    }

    /// The same policy with each entry changed, in every table.
    pub fn map_entries(&self, change: &dyn Fn(&Entry) -> Entry) -> Self {
        Self {
            columns: Columns::new(
                self.columns.entries().iter().map(change).collect(),
                self.columns.others,
            ),
            tables: self
                .tables
                .iter()
                .map(|(name, table)| (name.clone(), table.map_entries(change)))
                .collect(),
            ..self.clone()
        }
    }

    /// A policy that applies the `chosen` entries where their columns exist, and keeps all else.
    pub fn only(&self, chosen: &dyn Fn(&Entry) -> bool) -> Self {
        let rule = |entry: &Entry| if chosen(entry) { entry.rule.clone() } else { Rule::keep() };
        let mut policy = self.map_entries(&|entry| Entry {
            rule: rule(entry),
            required: false,
            shared: false,
            ..entry.clone()
        });
        policy.columns.others = Others::Keep;
        policy
    }

    /// The section for one table of a database.
    pub fn table(&self, name: &str) -> Result<&Self> {
        self.section(name).map(|(_, table)| table)
    }

    pub fn find_table(&self, name: &str) -> Option<&Self> {
        self.table(name).ok()
    }

    /// A table's name as the policy spells it.
    pub fn table_name(&self, name: &str) -> Result<&str> {
        self.section(name).map(|(name, _)| name.as_str())
    }

    fn section(&self, name: &str) -> Result<&(String, Self)> {
        let names = self.tables.iter().map(|(known, _)| known.as_str());
        let missing = || {
            Error::policy(format!(
                "the policy has no table {name:?}{}",
                suggestion(name, names.clone())
            ))
        };
        Columns::position(name, names.clone())
            .map(|position| &self.tables[position])
            .ok_or_else(missing)
    }

    /// Refuses a top-level entry that no table has, where a misspelt name would leave a column in
    /// clear. That shows only if `tables` are the whole database. `columns` gives the top-level
    /// names of one table or file after another, or `None` where they cannot be known.
    pub fn check_shared<'a>(
        &self,
        tables: impl Iterator<Item = &'a str>,
        mut columns: impl Iterator<Item = Option<Vec<String>>>,
    ) -> Result<()> {
        let given: BTreeSet<&str> = tables.filter_map(|name| self.table_name(name).ok()).collect();
        let keeps_others = |(_, table): &(String, Self)| table.columns.others == Others::Keep;
        if given.len() < self.tables.len() || !self.tables.iter().any(keeps_others) {
            return Ok(());
        }
        let hides = |entry: &&Entry| entry.required && !matches!(entry.rule.action, Action::Keep);
        let mut unseen: Vec<&Entry> = self.columns.entries().iter().filter(hides).collect();
        while let Some(first) = unseen.first() {
            let Some(names) = columns.next() else {
                return Err(Error::policy(
                    "the policy lists it, but no table has such a column; correct its name or take it out of the policy",
                )
                .in_column(&first.name));
            };
            let Some(names) = names else { break };
            unseen.retain(|entry| !names.iter().any(|name| is_within(&entry.name, name)));
        }
        Ok(())
    }

    /// Whether someone has decided that this column, or one above it, may stay in clear.
    pub fn is_reviewed(&self, path: &str) -> bool {
        self.reviewed.iter().any(|name| is_within(path, name))
    }

    /// All that is wrong with the policy for `schema`, where [`plan`](Self::plan) stops at the first:
    /// which entries are used and which columns unmentioned, and the rules that do not fit.
    pub fn survey(&self, schema: &Schema) -> Result<(Usage, Vec<Error>)> {
        planner::draft(self, schema, Direction::Mask, &[])
            .map(|(_, usage, misfits)| (usage, misfits))
    }

    /// Checks the policy against `schema`. `samples` can tell the type inside `aes` cells.
    pub fn plan(
        &self,
        schema: &Schema,
        direction: Direction,
        samples: &[RecordBatch],
    ) -> Result<Plan> {
        let (plan, usage, misfits) = planner::draft(self, schema, direction, samples)?;
        // A misspelt name explains more than the misfit that follows from it.
        usage.check(&self.columns, direction)?;
        misfits.into_iter().next().map_or(Ok(plan), Err)
    }

    /// Masks or unmasks a table in memory.
    pub fn apply(
        &self,
        schema: &Schema,
        batches: &[RecordBatch],
        direction: Direction,
    ) -> Result<(SchemaRef, Vec<RecordBatch>)> {
        let plan = self.plan(schema, direction, batches)?;
        Ok((plan.output().clone(), plan.apply_all(batches)?))
    }
}
