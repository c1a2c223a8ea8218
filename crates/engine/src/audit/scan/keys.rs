//! Gives columns that are likely joined one named rule.

use std::collections::BTreeMap;

use arrowmask_core::column::types::is_text;
use arrowmask_core::detect::values;
use arrowmask_core::rules::Rule;
use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::guess::Guess;
use crate::audit::joins::{self, Candidate, Place};
use crate::audit::sample::Values;
use crate::job::qualified;

/// Columns that point at one another, directly or not, each group with a name.
fn groups(candidates: Vec<Candidate>) -> Vec<(String, Vec<Place>)> {
    let (mut groups, mut group_of) =
        (BTreeMap::<usize, (String, Vec<Place>)>::new(), HashMap::default());
    for (number, Candidate { from, to, subject }) in candidates.into_iter().enumerate() {
        let [one, other] = [to, from].map(|place| group_of.get(&place).copied());
        let joined = one.or(other).unwrap_or(number);
        let mut added: Vec<Place> =
            [to, from].into_iter().filter(|place| !group_of.contains_key(place)).collect();
        if let Some((_, places)) =
            other.filter(|&other| other != joined).and_then(|other| groups.remove(&other))
        {
            added.extend(places);
        }
        group_of.extend(added.iter().map(|&place| (place, joined)));
        let group = groups.entry(joined).or_default();
        group.0 = subject;
        group.1.extend(added);
    }
    groups.into_values().collect()
}

/// A rule for all of `columns`, given the guesses for those that are masked.
fn shared_rule(columns: &[&Values], masked: &[&Value]) -> Value {
    let is_integer = |column: &&Values| {
        column.data_type.is_integer()
            || is_text(&column.data_type) && column.iter().all(values::is_whole)
    };
    if masked.len() == columns.len()
        && masked.iter().all(|rule| *rule == masked[0])
        && *masked[0] != "aes"
    {
        masked[0].clone()
    } else if columns.iter().all(is_integer) {
        "integer".into()
    } else if columns.iter().all(|column| is_text(&column.data_type) || column.data_type.is_null())
    {
        let checked =
            masked.iter().find(|rule| matches!(rule.as_str(), Some("uuid" | "email" | "iban")));
        checked.map_or("text".into(), |&rule| rule.clone())
    } else {
        // The one rule that gives equal results for equal values of any types.
        "hash".into()
    }
}

/// Gives the named rules, and points the guesses at them.
pub fn share_rules(
    tables: &[(&str, &[Values])],
    guesses: &mut [Vec<Guess>],
) -> Vec<(String, Value)> {
    let paths: Vec<(&str, Vec<&str>)> = tables
        .iter()
        .map(|(name, columns)| (*name, columns.iter().map(|column| &*column.path).collect()))
        .collect();
    let (mut rules, mut taken) =
        (Vec::new(), Rule::names().map(str::to_owned).collect::<HashSet<_>>());
    for (subject, mut places) in groups(joins::candidates(&paths)) {
        places.sort_unstable();
        let own = places.iter().map(|&(table, column)| &guesses[table][column]);
        let masked: Vec<&Value> =
            own.filter(|guess| !guess.is_kept()).map(|guess| &guess.rule).collect();
        if masked.is_empty() {
            continue;
        }
        let columns: Vec<&Values> =
            places.iter().map(|&(table, column)| &tables[table].1[column]).collect();
        let rule = shared_rule(&columns, &masked);
        let stem = format!("{}_key", if subject.is_empty() { "row" } else { &subject });
        let mut names =
            std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}_{number}")));
        let name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
        for &(table, column) in &places {
            let other = places
                .iter()
                .copied()
                .find(|&other| other != (table, column))
                .unwrap_or((table, column));
            let guess = &mut guesses[table][column];
            guess.rule = name.as_str().into();
            guess.reason = format!(
                "a likely join key, with {}",
                qualified(paths[other.0].0, paths[other.0].1[other.1])
            );
        }
        rules.push((name, rule));
    }
    rules
}
