//! `check`: whether a policy fits the data as it is today.

use std::fmt;

use arrow_array::RecordBatch;
use serde::Serialize;

use super::sample::Values;
use super::scan::guess;
use super::{Sample, joins, qualified};
use arrowmask_core::column::OnError;
use arrowmask_core::policy::{Columns, Entry, Others, Usage, fold, is_within};
use arrowmask_core::rules::{Action, Rule};
use arrowmask_core::{Direction, Error, Policy, Result};

#[derive(Serialize)]
pub struct Problem {
    /// `unlisted`, `missing`, `misfit`, `join` or `sensitive`.
    pub kind: &'static str,
    pub table: String,
    pub column: String,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:9}  {}: {}",
            self.kind,
            qualified(&self.table, &self.column).trim_end_matches('.').escape_debug(),
            self.message
        )
    }
}

/// The policy's keys are not needed: it may have been loaded with stand-ins.
pub fn check(policy: &Policy, samples: &[Sample]) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    let mut report = |kind, table: &str, error: Error| {
        problems.push(Problem {
            kind,
            table: table.to_owned(),
            column: error.column.unwrap_or_default(),
            message: error.message,
        })
    };
    let mut tables: Vec<(&str, &Policy, Vec<Values>)> = Vec::new();
    for sample in samples {
        let table = sample.table.as_str();
        let Some(section) =
            (if policy.tables.is_empty() { Some(policy) } else { policy.find_table(table) })
        else {
            report("unlisted", table, Error::policy("the policy has no section for this table"));
            continue;
        };
        let columns = sample.columns()?;
        let (usage, misfits) = section.survey(&sample.schema)?;
        for name in usage.unmentioned.iter().filter(|_| section.columns.others == Others::Error) {
            report("unlisted", table, Usage::unmentioned_error(name, &[]));
        }
        usage
            .missing(&section.columns, Direction::Mask)
            .for_each(|entry| report("missing", table, usage.missing_error(&entry.name)));
        let refusals = refused_values(section, sample, &misfits);
        misfits.into_iter().chain(refusals).for_each(|error| report("misfit", table, error));

        for column in columns.iter().filter(|column| {
            stays_clear(&section.columns, &column.path) && !section.is_reviewed(&column.path)
        }) {
            let guess = guess(column);
            if guess.is_evident {
                let message = format!(
                    "it is kept, but {}; give it a rule, or list it under \"reviewed\"",
                    guess.reason
                );
                report("sensitive", table, Error::policy(message).in_column(&column.path));
            }
        }
        tables.push((table, section, columns));
    }
    // One table of a database may be checked alone.
    for (name, _) in policy.tables.iter().filter(|(name, _)| {
        samples.len() > 1 && samples.iter().all(|sample| fold(&sample.table) != fold(name))
    }) {
        report(
            "missing",
            name,
            Error::policy("the policy has a section for it, but the data has no such table"),
        );
    }

    let top_names = |sample: &Sample| {
        Some(sample.schema.fields().iter().map(|field| field.name().clone()).collect())
    };
    let given = samples.iter().map(|sample| sample.table.as_str());
    if let Err(error) = policy.check_shared(given, samples.iter().map(top_names)) {
        report("missing", "", error);
    }

    let names: Vec<(&str, Vec<&str>)> = tables
        .iter()
        .map(|(name, _, columns)| (*name, columns.iter().map(|column| &*column.path).collect()))
        .collect();
    for joins::Candidate { from, to, .. } in joins::candidates(&names) {
        let rule = |(table, column): joins::Place| {
            tables[table].1.columns.rule_for(names[table].1[column])
        };
        let is_gone = |place: joins::Place| {
            rule(place).map_or(tables[place.0].1.columns.others != Others::Keep, |rule| {
                matches!(rule.action, Action::Drop | Action::Null)
            })
        };
        if !is_gone(from) && !is_gone(to) && !keep_joins(rule(from), rule(to)) {
            let other = qualified(names[to.0].0, names[to.0].1[to.1]);
            let message = format!(
                "it is likely joined with {other:?}, but the two are not masked alike; give both one named, deterministic rule"
            );
            report(
                "join",
                names[from.0].0,
                Error::policy(message).in_column(names[from.0].1[from.1]),
            );
        }
    }
    Ok(problems)
}

/// Whether the values at `path` are in the output as they are.
pub(super) fn stays_clear(columns: &Columns, path: &str) -> bool {
    match columns.rule_for(path) {
        Some(rule) => matches!(rule.action, Action::Keep),
        None => columns.others == Others::Keep || path.ends_with(".$key"),
    }
}

/// Whether equal values stay equal under the two rules. `None` keeps them.
pub(super) fn keep_joins(one: Option<&Rule>, other: Option<&Rule>) -> bool {
    let identity = |rule: Option<&Rule>| {
        rule.filter(|rule| !matches!(rule.action, Action::Keep))
            .map(|rule| (rule.stamp.clone(), rule.spec.get("key").cloned()))
    };
    identity(one) == identity(other) && one.is_none_or(Rule::is_deterministic)
}

/// For each column, the first sampled value that its rule would refuse.
fn refused_values(policy: &Policy, sample: &Sample, misfits: &[Error]) -> Vec<Error> {
    let is_misfit = |entry: &Entry| {
        misfits
            .iter()
            .filter_map(|error| error.column.as_deref())
            .any(|path| is_within(path, &entry.name))
    };
    let lenient = policy.only(&|entry| !is_misfit(entry));
    let Some(plan) = lenient
        .plan(&sample.schema, Direction::Mask, &[])
        .ok()
        .filter(|_| policy.on_error == OnError::Stop)
    else {
        return Vec::new();
    };
    let refusal = |position: usize| {
        let needed = plan.needed_for(position);
        let try_batch = |batch: &RecordBatch| {
            plan.apply_columns(|wanted| needed.contains(&wanted).then(|| batch.column(wanted)))
                .err()
        };
        sample.batches.iter().find_map(try_batch)
    };
    (0..sample.schema.fields().len()).filter_map(refusal).collect()
}
