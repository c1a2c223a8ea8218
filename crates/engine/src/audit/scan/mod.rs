//! `scan`: a first policy, from the columns' names and a sample of their values.

mod guess;
mod keys;
mod toml;

use std::sync::Arc;

use arrowmask_core::binder::{Binder, Operation};
use arrowmask_core::detect::values::sensitive_form;
use arrowmask_core::policy::{FILE_NAME, ReadOptions, TablePolicy};
use arrowmask_core::{Error, Result};
use foldhash::HashSet;
use serde::Serialize;
use serde_json::Value;

pub(super) use guess::guess;

use super::sample::{Sample, Values};
use super::{Named, TableParts, tables};
use crate::dataset::Grouping;

/// A proposed policy. It prints as commented TOML.
#[derive(Serialize)]
pub struct Draft {
    /// The rules that likely join keys share, by name.
    pub rules: Vec<(String, Value)>,
    pub columns: Vec<Proposal>,
    /// The options that each table is to be read with.
    #[serde(skip)]
    read: Vec<(String, ReadOptions)>,
}

#[derive(Serialize)]
pub struct Proposal {
    pub table: String,
    pub column: String,
    /// A rule, or the name of one in `rules`.
    pub rule: Value,
    pub reason: String,
}

pub fn scan(data: &[Named], rows: usize) -> Result<Draft> {
    let tables = tables(data, Grouping::Guessed, None)?;
    let (mut samples, mut read) = (Vec::new(), Vec::new());
    for table in &tables {
        let options = table.dataset.draft_options(&table.parts[0])?;
        samples.push(sample(table, &options, rows)?);
        read.push((table.name.clone(), options));
    }
    if samples.iter().all(|sample| sample.columns.is_empty()) {
        return Err(Error::data("the data is empty, so it has no columns to draft a policy for"));
    }
    let columns: Vec<(&str, &[Values])> = tables
        .iter()
        .zip(&samples)
        .map(|(table, sample)| (&*table.name, &*sample.columns))
        .collect();
    let mut guesses: Vec<Vec<_>> =
        samples.iter().map(|sample| sample.columns.iter().map(guess).collect()).collect();
    let rules = keys::share_rules(&columns, &mut guesses);

    let mut proposals = Vec::new();
    for ((table, sample), guesses) in tables.iter().zip(&samples).zip(guesses) {
        let mut propose = |column: &str, rule, reason| {
            proposals.push(Proposal {
                table: table.name.clone(),
                column: column.to_owned(),
                rule,
                reason,
            })
        };
        for (column, guess) in sample.columns.iter().zip(guesses) {
            let needs_aes = column.has_odd_literals && !guess.is_kept() && guess.rule != "hash";
            propose(&column.path, if needs_aes { "aes".into() } else { guess.rule }, guess.reason);
        }
        if sample.has_personal_file_names {
            propose(FILE_NAME, "text".into(), "files or folders are named after people".to_owned());
        }
    }
    Ok(Draft { rules, columns: proposals, read })
}

/// An object with names that look like data is sampled again, as the map that the draft makes of it.
fn sample(table: &TableParts, options: &ReadOptions, rows: usize) -> Result<Sample> {
    let mut policy = TablePolicy::keep_all();
    policy.read = options.clone();
    let (binder, mut maps) = (Binder::new(Arc::new(policy), Operation::Mask), HashSet::default());
    loop {
        let (sample, known) =
            (Sample::of(table, &binder.clone().with_maps(maps.clone()), rows)?, maps.len());
        let fields = sample.binders.iter().flat_map(Binder::fields);
        if fields
            .clone()
            .any(|field| field.name == field.path && sensitive_form(&field.name).is_some())
        {
            return Err(Error::data(
                "a column's name looks like someone's data, which a copy would keep; if a CSV file has no header, set `header = false`, and if JSON has such names at its top, put them below a field",
            ));
        }
        maps.extend(fields.filter(|field| field.is_guessed).map(|field| field.path.clone()));
        if maps.len() == known {
            return Ok(sample);
        }
    }
}
