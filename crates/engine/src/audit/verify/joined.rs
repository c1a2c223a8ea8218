//! Whether the joins that held in the source hold in the copy.

use std::collections::BTreeSet;

use arrowmask_core::rules::Action;

use super::judge::{Compared, Judge};
use super::profile::Role;
use super::report::{JoinReport, TableReport};
use crate::audit::joins;
use crate::job::qualified;

/// The share of a column's distinct values that another must have for a join to count as holding.
const JOINED: f64 = 0.9;

impl Judge {
    pub fn joins(&mut self, tables: &[Compared], reports: &[TableReport]) -> Vec<JoinReport> {
        let names: Vec<(&str, Vec<&str>)> = tables
            .iter()
            .map(|table| {
                (&*table.name, table.source.columns.iter().map(|column| &*column.name).collect())
            })
            .collect();
        let mut joins = Vec::new();
        for joins::Candidate { from, to, .. } in joins::candidates(&names) {
            let side = |(table, column): joins::Place| {
                let profile = &tables[table].source.columns[column];
                (
                    profile,
                    &reports[table].columns[column],
                    tables[table].rule_of(profile),
                    qualified(names[table].0, &profile.name),
                )
            };
            let (child, child_report, child_rule, from) = side(from);
            let (parent, parent_report, parent_rule, to) = side(to);
            let is_nulled = [child_rule, parent_rule]
                .iter()
                .flatten()
                .any(|rule| matches!(rule.action, Action::Null));
            if is_nulled || child.role == Role::Dropped || parent.role == Role::Dropped {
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
            if child.own.values.count == 0 || (before as f64) < JOINED * followed.len() as f64 {
                continue;
            }
            // Keys that were distinct must stay so, or rows would find more matches than before.
            let images: BTreeSet<u64> =
                parent.distinct.iter().map(|(hash, _, note)| note.image.unwrap_or(hash)).collect();
            let are_right = [child_report, parent_report]
                .iter()
                .all(|report| matches!(report.status, "masked" | "kept"));
            let agree = if followed.is_empty() {
                joins::survive(child_rule, parent_rule)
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
