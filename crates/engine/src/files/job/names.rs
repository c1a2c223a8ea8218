//! What a file's path says: its table, its partitions, and so its name in the output.

use super::{Job, Task, Unit, Verb};
use crate::files::encryption::Opener;
use crate::files::formats::Extension;
use crate::files::listing::{Partition, find_table};
use crate::files::tables::Reading;
use crate::files::{Format, Options, Treatment};
use arrowmask_core::column::{Leaf, OnError};
use arrowmask_core::policy::{Others, Usage};
use arrowmask_core::rules::{Batch, Effect};
use arrowmask_core::{Error, Result};
use arrowmask_storage::pipeline::guarded;
use arrowmask_storage::store::Location;

impl Job {
    pub(super) fn table_of(&self, base: &Location, name: &str) -> Result<Option<String>> {
        let Task::Rows(treatment) = &self.task else { return Ok(None) };
        let policy = treatment.policy();
        let table = match &self.request.table {
            None if policy.tables.is_empty() => return Ok(None),
            None => find_table(policy, base, name).ok_or_else(|| {
                Error::policy("no [tables.NAME] section of the policy is named like this file or its folder; add one, or pass --table").in_file(base.join(name))
            })?,
            Some(table) => table.clone(),
        };
        Ok(Some(policy.table_name(&table)?.to_owned()))
    }

    /// Looks through the files until each of the policy's top-level entries has turned up.
    pub(super) fn check_shared(&self, units: &[Unit]) -> Result<()> {
        let (Task::Rows(treatment), Verb::Mask) = (&self.task, self.request.verb) else {
            return Ok(());
        };
        let names = |unit: &Unit| {
            let location = unit.part.location(&self.sources);
            let opener = Opener { keys: &self.keys, location: &location };
            let treatment = treatment.for_table(unit.table.as_deref())?;
            let options = &Options { limit: None, infer: false, ..self.request.options.clone() };
            let reading = Reading {
                format: Format::of(&location.name(), options)?,
                options,
                opener: &opener,
                policy: Some(treatment.columns()),
                row_groups: None,
                wanted: None,
            };
            let schema = reading.open(opener.contents(location.open()?)?.0)?.schema;
            let partitions = Partition::of(&unit.part.name).map(|partition| partition.column);
            Ok(schema.fields().iter().map(|field| field.name().clone()).chain(partitions).collect())
        };
        let tables = units.iter().filter_map(|unit| unit.table.as_deref());
        // A file that cannot be read is reported when its turn comes.
        treatment
            .policy()
            .check_shared(tables, units.iter().map(|unit| guarded(|| names(unit)).ok()))
    }

    /// A file's own name in the output.
    pub(super) fn output_name(&self, name: &str) -> String {
        let Some(format) = self.request.options.to else { return name.to_owned() };
        let (extension, stem) = (Extension::of(name), Extension::stem(name));
        let gzip = if extension.gzip && !matches!(format, Format::Parquet | Format::Avro) {
            ".gz"
        } else {
            ""
        };
        format!("{stem}.{}{gzip}", format!("{format:?}").to_lowercase())
    }
}

/// A file's folders in the output: each `column=value` has its value masked by that column's rule.
pub fn output_folders(folders: &str, treatment: &Treatment) -> Result<String> {
    let masked = |folder: &str| match Partition::parse(folder) {
        Some(partition) => {
            let column = partition.column.clone();
            Ok(mask_partition(partition, treatment)
                .map_err(|error| error.in_column(&column))?
                .map_or(folder.to_owned(), |masked| masked.folder()))
        }
        None => Ok(folder.to_owned()),
    };
    Ok(folders.split('/').map(masked).collect::<Result<Vec<_>>>()?.join("/"))
}

/// `None` if it stays as it is.
fn mask_partition(mut partition: Partition, treatment: &Treatment) -> Result<Option<Partition>> {
    let columns = treatment.columns();
    let entry = columns.find(&partition.column);
    let entry = match (
        entry.map(|entry| columns.entries()[entry].rule.effect(treatment.direction())),
        columns.others,
    ) {
        (Some(Effect::Keep), _) | (None, Others::Keep) => return Ok(None),
        (None, Others::Error) => return Err(Usage::unmentioned_error(&partition.column, &[])),
        (Some(Effect::Drop), _) | (None, Others::Drop) => {
            return Err(Error::policy(
                "it names folders, so it cannot be dropped; mask it or keep it",
            ));
        }
        (Some(Effect::Change), _) => entry.unwrap_or_default(),
    };
    for (policy, direction) in &treatment.stages {
        let rule = &policy.columns.entries()[entry].rule;
        if !rule.is_deterministic() || rule.context.is_some() {
            return Err(Error::policy(
                "it names folders, so its rule must be deterministic and have no context",
            ));
        }
        let Some(value) = &partition.value else { break };
        let mut batch = Batch { cells: [value].into_iter().collect(), ..Batch::default() };
        let leaf = Leaf::new(
            rule.clone(),
            *direction,
            policy.on_error,
            "",
            &arrow_schema::DataType::Utf8,
            None,
        )?
        .for_text();
        leaf.apply_text(&mut batch)?;
        partition.value = match batch.faults.first() {
            Some(error) if leaf.on_error == OnError::Stop => {
                return Err(Error::data(format!("in a folder's name, {}", error.message)));
            }
            Some(_) => None,
            None => Some(String::from_utf8_lossy(batch.cells.get(0)).into()),
        };
    }
    Ok(Some(partition))
}
