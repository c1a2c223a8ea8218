//! Turns what the search for clear values has found into failures.

use std::collections::{BTreeMap, BTreeSet};

use arrowmask_core::detect::values::holds_address;
use arrowmask_core::policy::names::fold;
use foldhash::{HashMap, HashSet};

use super::judge::{Compared, Judge};
use super::profile::{ColumnProfile, MAX_FINDS, Place, Profile, Role};
use super::profiler::KEPT_COLUMN;
use crate::audit::residue::{Distinction, Needle, Needles};
use crate::dataset::Aside;
use crate::job::qualified;

pub const PLACES: &[&str] = &[
    "kept columns",
    "text outside the records",
    "metadata and statistics",
    "unused dictionary entries",
    "names of fields and files",
    "hidden files",
];

/// A phrase that its column has more often than this names a town or a trade, and not a person.
const COMMON: u64 = 8;
/// With this many different words, a column is one of names rather than of categories.
const MANY_WORDS: usize = 100;

/// The needles that are not worth searching for after all.
pub fn common_phrases<'a>(sources: impl Iterator<Item = &'a Profile>) -> HashSet<Needle> {
    let sampled =
        sources.flat_map(|source| &source.columns).flat_map(|column| column.distinct.iter());
    let common = sampled
        .filter(|(_, count, note)| *count > COMMON && note.distinction == Distinction::Phrase);
    common.filter_map(|(_, _, note)| note.needle).collect()
}

impl Judge {
    /// `strays` has the finds that are in no table.
    pub fn finds(&mut self, tables: &[Compared], needles: &Needles, strays: &Profile) {
        let of_tables = tables.iter().flat_map(|table| {
            let questioned = table
                .copy
                .finds
                .iter()
                .filter(|((_, name), _)| name.is_empty() || !table.policy.is_reviewed(name));
            questioned.map(|(place, found)| (table.name.as_str(), place, found))
        });
        let finds: Vec<(&str, &Place, &BTreeSet<Needle>)> =
            of_tables.chain(strays.finds.iter().map(|(place, found)| ("", place, found))).collect();
        let mut columns: HashMap<Needle, BTreeSet<&str>> = finds
            .iter()
            .flat_map(|(.., found)| *found)
            .map(|&needle| (needle, BTreeSet::new()))
            .collect();
        for (column, needles) in needles.columns.iter().filter(|_| !finds.is_empty()) {
            for needle in needles {
                columns.entry(*needle).and_modify(|columns| {
                    columns.insert(column);
                });
            }
        }
        let mut named = HashSet::default();
        let mut lines = BTreeSet::new();
        for (table, (kind, name), found) in finds {
            let mut sources: BTreeSet<String> = found
                .iter()
                .flat_map(|needle| &columns[needle])
                .map(|&column| column.to_owned())
                .collect();
            if sources.is_empty() && kind == Aside::UNUSED_ENTRY {
                sources.insert(qualified(table, name));
            }
            let count = match found.len() {
                0 | 1 => "A clear value".to_owned(),
                MAX_FINDS => "Many clear values".to_owned(),
                count => format!("{count} clear values"),
            };
            named.insert(qualified(table, name));
            lines.insert(failure(&count, &sources, table, kind, name));
        }
        self.failures.extend(lines);
        self.words(tables, &named);
    }

    /// One word is met by chance. But a kept column that is mostly another's words is a copy of it.
    fn words(&mut self, tables: &[Compared], named: &HashSet<String>) {
        let mut hidden: Vec<(String, &ColumnProfile, usize)> = Vec::new();
        let mut owners: HashMap<u64, usize> = HashMap::default();
        for table in tables {
            for column in
                table.source.columns.iter().filter(|column| matches!(column.role, Role::Masked(_)))
            {
                let words = column.distinct.iter().filter(|(hash, _, note)| {
                    note.distinction == Distinction::Word && note.image != Some(*hash)
                });
                let has_many = words.clone().count() >= MANY_WORDS;
                let telling: Vec<u64> = words
                    .filter(|(_, count, _)| has_many || *count <= 3)
                    .map(|(hash, ..)| hash)
                    .collect();
                for &hash in &telling {
                    owners.entry(hash).or_insert(hidden.len());
                }
                hidden.push((qualified(&table.name, &column.name), column, telling.len()));
            }
        }
        for table in tables {
            let changed: HashSet<String> = table
                .source
                .columns
                .iter()
                .filter(|column| column.is_changed())
                .map(|column| fold(&column.name))
                .collect();
            for kept in table.copy.columns.iter().filter(|column| {
                column.role == Role::Kept || !changed.contains(&fold(&column.name))
            }) {
                if table.policy.is_reviewed(&kept.name)
                    || named.contains(&qualified(&table.name, &kept.name))
                {
                    continue;
                }
                // For each hidden column, how many different words of it there are, and in how many rows.
                let mut met: BTreeMap<usize, (usize, u64)> = BTreeMap::new();
                for (owner, count) in kept
                    .distinct
                    .iter()
                    .filter_map(|(hash, count, _)| Some((*owners.get(&hash)?, count)))
                {
                    let (words, rows) = met.entry(owner).or_default();
                    (*words, *rows) = (*words + 1, *rows + count);
                }
                let Some((&owner, &(words, rows))) = met.iter().max_by_key(|(_, (_, rows))| *rows)
                else {
                    continue;
                };
                let (name, column, telling) = &hidden[owner];
                let comparable =
                    kept.distinct.iter().filter(|(hash, ..)| column.distinct.find(*hash).is_some());
                if words >= (*telling).min(3)
                    && 2 * rows > comparable.map(|(_, count, _)| count).sum()
                {
                    self.failures.push(failure(
                        "Many clear values",
                        &[name.clone()].into(),
                        &table.name,
                        KEPT_COLUMN,
                        &kept.name,
                    ));
                }
            }
        }
    }
}

fn failure(count: &str, sources: &BTreeSet<String>, table: &str, kind: &str, name: &str) -> String {
    let mut listed: Vec<String> =
        sources.iter().take(5).map(|column| format!("{column:?}")).collect();
    if sources.len() > listed.len() {
        listed.push(format!("{} more", sources.len() - listed.len()));
    }
    let verb = if count.starts_with("A ") { "stands" } else { "stand" };
    let found = format!("{count} of {} {verb} in {kind}", listed.join(", "));
    match (name, table) {
        ("", "") => format!("{found}."),
        ("", _) => format!("{found} of {table:?}."),
        _ if kind == Aside::HIDDEN_FILE => format!("{found} {name}."),
        _ => format!(
            "{found} {:?}; hide that too, or list it under \"reviewed\".",
            qualified(table, if holds_address(name) { "*" } else { name })
        ),
    }
}
