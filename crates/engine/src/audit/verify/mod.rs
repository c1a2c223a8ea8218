//! `verify`: evidence that a copy is what the policy makes of its source.

mod files;
mod html;
mod profile;
mod sketch;
mod spelling;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use sha2::{Digest as _, Sha256};

pub use files::verify_files;
pub use profile::{Profile, Profiler, Side};

use super::check::{keep_joins, stays_clear};
use super::scan::Kind;
use super::{joins, qualified};
use arrowmask_core::policy::is_within;
use arrowmask_core::rules::{Action, Rule};
use arrowmask_core::{Policy, Result};
use profile::ColumnProfile;

/// The share of a column's distinct values that another must have for a join to count as holding.
const JOINED: f64 = 0.9;

#[derive(Serialize)]
pub struct Verification {
    pub ok: bool,
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
    /// Where each was, or what kind of table.
    pub source: String,
    pub copy: String,
    pub version: &'static str,
    pub time: String,
    /// Of the policy's contents as JSON, whatever its comments and layout.
    pub policy_sha256: String,
    pub key_fingerprint: Option<String>,
    pub tables: Vec<TableReport>,
    pub joins: Vec<JoinReport>,
}

/// A number for the source and one for the copy.
#[derive(Clone, Copy, Serialize)]
pub struct Pair {
    pub source: u64,
    pub copy: u64,
}

#[derive(Serialize)]
pub struct TableReport {
    pub name: String,
    pub rows: Pair,
    /// Rows that no other row matches in the lengths, case and punctuation of its masked values.
    pub identified_by_shape: u64,
    pub columns: Vec<ColumnReport>,
}

#[derive(Serialize)]
pub struct ColumnReport {
    pub name: String,
    pub rule: &'static str,
    /// `masked`, `kept` and `dropped` are right. `clear`, `partly clear`, `different`, `missing` and `unexpected` are not.
    pub status: &'static str,
    pub nulls: Pair,
    pub distinct: Pair,
    /// Whether the distinct counts, and those that depend on them, are exact and not from a sample.
    pub is_exact: bool,
    /// Values of a masked column that the copy has as they were. Not known if the copy is different.
    pub unchanged: Option<u64>,
    /// How many of those chance predicts.
    pub unchanged_by_chance: Option<f64>,
    /// In a kept column, how many values look like each sensitive kind.
    pub sensitive: BTreeMap<String, u64>,
}

#[derive(Serialize)]
pub struct JoinReport {
    pub from: String,
    pub to: String,
    /// How many distinct values of `from` were followed, and the share of them that found their match.
    pub sampled: usize,
    pub before: f64,
    /// Not known if a side is not what the policy makes of it, or keys have merged.
    pub after: Option<f64>,
    /// Not known if a side is not what the policy makes of it.
    pub holds: Option<bool>,
}

struct Judge {
    failures: Vec<String>,
    warnings: Vec<String>,
}

/// `tables` are names, each with the profiles of its source and its copy.
pub fn verify(
    policy: &Policy,
    (source, copy): (String, String),
    tables: &[(String, Option<Profile>, Option<Profile>)],
) -> Result<Verification> {
    let mut judge = Judge { failures: Vec::new(), warnings: Vec::new() };
    let (mut reports, mut judged) = (Vec::new(), Vec::new());
    for (name, source, copy) in tables {
        match (source, copy) {
            (Some(source), Some(copy)) => {
                let section = if policy.tables.is_empty() { policy } else { policy.table(name)? };
                reports.push(judge.table(name, section, source, copy));
                judged.push((section, source));
            }
            (Some(_), None) => judge.failures.push(format!("The copy lacks the table {name:?}.")),
            (None, _) => judge.failures.push(format!("The copy has a table {name:?} that the source lacks, so nothing shows that it is masked.")),
        }
    }
    let joins = judge.joins(&reports, &judged);
    Ok(Verification {
        ok: judge.failures.is_empty(),
        failures: judge.failures,
        warnings: judge.warnings,
        source,
        copy,
        version: env!("CARGO_PKG_VERSION"),
        time: chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Secs, true),
        policy_sha256: hex::encode(Sha256::digest(policy.spec.to_string())),
        key_fingerprint: policy.keys.default.as_ref().map(arrowmask_core::Key::fingerprint),
        tables: reports,
        joins,
    })
}

impl Judge {
    fn table(
        &mut self,
        name: &str,
        policy: &Policy,
        source: &Profile,
        copy: &Profile,
    ) -> TableReport {
        let label =
            if name.is_empty() { "The table".to_owned() } else { format!("The table {name:?}") };
        if source.rows != copy.rows {
            self.failures.push(format!(
                "{label} has {} rows in the source and {} in the copy.",
                source.rows, copy.rows
            ));
        }
        // A misspelt name, with `others = "keep"`, would otherwise pass as a correct copy.
        let covers =
            |entry: &str| source.columns.iter().any(|column| is_within(&column.name, entry));
        for entry in policy
            .columns
            .entries()
            .iter()
            .filter(|entry| entry.required && source.rows > 0 && !covers(&entry.name))
        {
            self.failures.push(format!(
                "The policy lists {:?}, which the source lacks.",
                qualified(name, &entry.name)
            ));
        }
        let empty = ColumnProfile::default();
        let pairs = source.columns.iter().map(|column| (Some(column), copy.column(&column.name)));
        let added = copy
            .columns
            .iter()
            .filter(|column| source.column(&column.name).is_none())
            .map(|column| (None, Some(column)));
        let mut columns: Vec<ColumnReport> = pairs
            .chain(added)
            .map(|(before, after)| self.column(name, policy, before, after, &empty))
            .collect();
        if source.rows == copy.rows
            && columns.iter().all(|column| matches!(column.status, "masked" | "kept" | "dropped"))
        {
            self.rows(name, source, copy, &mut columns);
        }
        TableReport {
            name: name.to_owned(),
            rows: Pair { source: source.rows, copy: copy.rows },
            identified_by_shape: source.shapes.estimate(|count, ()| count == 1).min(source.rows),
            columns,
        }
    }

    /// With the right values in every column, they must also stand in the right rows.
    fn rows(
        &mut self,
        table: &str,
        source: &Profile,
        copy: &Profile,
        columns: &mut [ColumnReport],
    ) {
        let are_right = source.whole_rows == copy.whole_rows;
        // Masking only reorders these columns' values, so that their clear ones pass as masked.
        let is_reordered = |column: &ColumnProfile| {
            column.treated == column.values && column.unchanged < column.values.count
        };
        let has_witness = source.columns.iter().zip(&*columns).any(|(column, report)| {
            report.distinct.source > 1
                && (report.status == "masked" && !is_reordered(column) || report.status == "kept")
        });
        for (column, report) in
            source.columns.iter().zip(columns).filter(|(column, _)| is_reordered(column))
        {
            let label = qualified(table, &column.name);
            if !are_right {
                (report.status, report.unchanged) = ("different", None);
                self.failures.push(format!("{label:?} has the right values, but they may be in the wrong rows: in clear, or masked another way."));
            } else if !has_witness {
                self.warnings.push(format!("{label:?} holds the same values masked or not, and no other column shows which it is."));
            }
        }
        if !are_right {
            let of = if table.is_empty() { String::new() } else { format!(" of {table:?}") };
            self.failures.push(format!(
                "The rows{of} are not those that this policy and key make of the source."
            ));
        }
    }

    fn column(
        &mut self,
        table: &str,
        policy: &Policy,
        source: Option<&ColumnProfile>,
        copy: Option<&ColumnProfile>,
        empty: &ColumnProfile,
    ) -> ColumnReport {
        let (before, after) = (source.unwrap_or(empty), copy.unwrap_or(empty));
        let name = if source.is_some() { &before.name } else { &after.name };
        let (label, rule, is_kept) = (
            qualified(table, name),
            policy.columns.rule_for(name),
            stays_clear(&policy.columns, name),
        );
        let masking = rule.filter(|rule| !matches!(rule.action, Action::Keep | Action::Drop));
        let distinct =
            |column: &ColumnProfile| column.distinct.estimate(|_, _| true).min(column.values.count);
        let mut report = ColumnReport {
            name: name.clone(),
            rule: masking.map_or(if is_kept { "keep" } else { "drop" }, |rule| rule.name),
            status: "masked",
            nulls: Pair { source: before.nulls, copy: after.nulls },
            distinct: Pair { source: distinct(before), copy: distinct(after) },
            is_exact: before.distinct.is_exact() && after.distinct.is_exact(),
            unchanged: None,
            unchanged_by_chance: None,
            sensitive: BTreeMap::new(),
        };
        let (status, failure) = match (source, copy, masking) {
            (None, ..) => ("unexpected", Some("is in the copy but not in the source".to_owned())),
            (_, None, None) if !is_kept => ("dropped", None),
            (_, Some(_), None) if !is_kept => {
                ("unexpected", Some("is in the copy, though the policy drops it".to_owned()))
            }
            // A format with no schema leaves out a column of nulls.
            (_, None, _)
                if if is_kept { before.values.count } else { before.treated.count } > 0 =>
            {
                ("missing", Some("is not in the copy".to_owned()))
            }
            (.., None) => {
                self.kept(&label, policy.is_reviewed(name), after, &mut report);
                if before.values == after.values && empties_agree(before.empty[0], after.empty[0]) {
                    ("kept", None)
                } else {
                    ("different", Some("is kept, but its values are not the source's".to_owned()))
                }
            }
            (.., Some(rule)) => masked(rule, before, after, &mut report),
        };
        self.failures.extend(failure.map(|failure| format!("{label:?} {failure}.")));
        ColumnReport { status, ..report }
    }

    fn kept(
        &mut self,
        label: &str,
        is_reviewed: bool,
        after: &ColumnProfile,
        report: &mut ColumnReport,
    ) {
        let sampled: u64 = after.distinct.iter().map(|(_, count, _)| count).sum();
        for (count, kind) in
            after.distinct.iter().filter_map(|(_, count, note)| Some((count, note.looks_like?)))
        {
            *report.sensitive.entry(kind.plural().to_owned()).or_default() += count;
        }
        report.sensitive.values_mut().for_each(|count| {
            *count = (*count as f64 * after.values.count as f64 / sampled as f64).round() as u64
        });
        // One long number in ten passes a card's check by chance.
        let is_chance = |count: u64| {
            count >= 10 && (after.values.count / 50..after.values.count / 5).contains(&count)
        };
        report.sensitive.retain(|kind, count| kind != Kind::Card.plural() || !is_chance(*count));
        report.sensitive.extend(
            (after.addresses > 0).then(|| (Kind::Email.plural().to_owned(), after.addresses)),
        );
        for (kind, count) in report.sensitive.iter().filter(|_| !is_reviewed) {
            self.warnings.push(format!(
                "{label:?} is kept in clear, and {count} of its values look like they hold {kind}."
            ));
        }
    }

    fn joins(
        &mut self,
        reports: &[TableReport],
        tables: &[(&Policy, &Profile)],
    ) -> Vec<JoinReport> {
        let names: Vec<(&str, Vec<&str>)> = reports
            .iter()
            .zip(tables)
            .map(|(report, (_, source))| {
                (&*report.name, source.columns.iter().map(|column| &*column.name).collect())
            })
            .collect();
        let mut joins = Vec::new();
        for joins::Candidate { from, to, .. } in joins::candidates(&names) {
            let side = |(table, column): joins::Place| {
                let (policy, profile) = (tables[table].0, &tables[table].1.columns[column]);
                (
                    profile,
                    &reports[table].columns[column],
                    policy.columns.rule_for(&profile.name),
                    qualified(names[table].0, &profile.name),
                )
            };
            let ((child, child_report, child_rule, from), (parent, parent_report, parent_rule, to)) =
                (side(from), side(to));
            if [child_report.rule, parent_report.rule]
                .iter()
                .any(|rule| matches!(*rule, "drop" | "null"))
            {
                continue;
            }
            let followed: Vec<_> = child
                .distinct
                .iter()
                .filter_map(|(hash, _, note)| Some((hash, note, parent.distinct.find(hash)?)))
                .collect();
            let matched = followed.iter().filter_map(|(hash, note, found)| {
                Some((note.image.unwrap_or(*hash), found.as_ref()?.image.unwrap_or(*hash)))
            });
            let (before, still) = matched.fold((0, 0), |(before, still), (one, other)| {
                (before + 1, still + usize::from(one == other))
            });
            if child.values.count == 0 || (before as f64) < JOINED * followed.len() as f64 {
                continue;
            }
            // Keys that were distinct must stay so, or rows would find more matches than before.
            let images: BTreeSet<u64> =
                parent.distinct.iter().map(|(hash, _, note)| note.image.unwrap_or(hash)).collect();
            let are_right = [child_report, parent_report]
                .iter()
                .all(|report| matches!(report.status, "masked" | "kept"));
            let agree = if followed.is_empty() {
                keep_joins(child_rule, parent_rule)
            } else {
                still == before
            };
            let holds = are_right.then(|| agree && images.len() == parent.distinct.iter().count());
            if holds == Some(false) {
                self.failures.push(format!(
                    "The join from {from:?} to {to:?} holds in the source, and not in the copy."
                ));
            }
            let share = |count: usize| {
                if followed.is_empty() { 1.0 } else { count as f64 / followed.len() as f64 }
            };
            let after = holds.filter(|&holds| holds || still < before).map(|_| share(still));
            joins.push(JoinReport {
                from,
                to,
                sampled: followed.len(),
                before: share(before),
                after,
                holds,
            });
        }
        joins
    }
}

/// XML and some databases turn every empty string into a null.
fn empties_agree(expected: u64, found: u64) -> bool {
    found == expected || found == 0
}

/// A masked column's status, and what is wrong with it.
fn masked(
    rule: &Rule,
    before: &ColumnProfile,
    after: &ColumnProfile,
    report: &mut ColumnReport,
) -> (&'static str, Option<String>) {
    let sample = before.distinct.iter();
    let sampled: u64 = sample.clone().map(|(_, count, _)| count).sum();
    let by_chance: f64 =
        sample.clone().map(|(_, count, note)| count as f64 * f64::from(note.chance)).sum();
    report.unchanged_by_chance = (rule.name != "bucket").then(|| {
        (100.0 * by_chance * before.values.count as f64 / sampled.max(1) as f64).round() / 100.0
    });

    let is_right = if rule.is_deterministic() {
        after.values == before.treated && empties_agree(before.empty[1], after.empty[0])
    } else {
        after.treated == before.values && empties_agree(before.empty[0], after.empty[1])
    };
    if is_right {
        report.unchanged = Some(before.unchanged);
        // One common value that maps to itself is many rows, so the test counts distinct ones.
        let (fixed, expected) = sample.fold((0.0, 0.0), |(fixed, expected), (hash, _, note)| {
            (fixed + f64::from(note.image == Some(hash)), expected + f64::from(note.chance))
        });
        let is_chance = rule.name == "bucket" || fixed <= 10.0 + 3.0 * expected;
        return if is_chance {
            ("masked", None)
        } else {
            ("partly clear", Some("has far more unchanged values than chance explains".to_owned()))
        };
    }
    if after.values == before.values {
        report.unchanged = Some(after.values.count);
        return ("clear", Some("is in clear: the copy has the source's very values".to_owned()));
    }
    let originals: BTreeSet<_> = before.parts.values().filter(|digest| digest.count > 0).collect();
    let clear: Vec<_> =
        after.parts.iter().filter(|(_, digest)| originals.contains(digest)).collect();
    if let Some((file, _)) = clear.first() {
        report.unchanged = Some(clear.iter().map(|(_, digest)| digest.count).sum());
        let others =
            if clear.len() > 1 { format!(" and {} more", clear.len() - 1) } else { String::new() };
        return (
            "partly clear",
            Some(format!(
                "is in clear in {}{others}",
                file.split_once(' ').map_or(file.as_str(), |(_, name)| name)
            )),
        );
    }
    ("different", Some("is not what this policy and key make of the source: some of it may be in clear, or masked another way".to_owned()))
}
