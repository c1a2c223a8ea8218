//! What `verify` has found.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Serialize)]
pub struct Verification {
    pub ok: bool,
    pub failures: Vec<String>,
    pub warnings: Vec<String>,
    /// The columns that stay in clear, and those of whose values a part does.
    pub clear: Vec<String>,
    pub partly_clear: Vec<String>,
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
    pub residue: ResidueReport,
}

/// What the copy was searched for.
#[derive(Serialize)]
pub struct ResidueReport {
    /// How many distinctive clear values, and whether those are all that the source has.
    pub values: usize,
    pub is_complete: bool,
    /// The columns that they are of.
    pub columns: Vec<String>,
    pub places: &'static [&'static str],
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
    /// The rule's, without secrets and lists of values.
    pub options: Map<String, Value>,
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
    /// In a kept column, how many values look like each sensitive kind. Unless `is_exact`, all but
    /// e-mail addresses are estimated.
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
