//! Before and after masking: what is sensitive, whether a policy covers it, and whether a copy is right.
//!
//! Nothing here gives out a value: only names, counts and reasons.

mod check;
mod joins;
mod residue;
mod sample;
mod scan;
mod verify;

use arrowmask_core::{Policy, Result};

pub use check::{Problem, check};
pub use sample::SAMPLE_ROWS;
pub use scan::{Draft, scan};
pub use verify::{
    Data, Profile, ProfileTask, Profiler, REMOTE_NEEDLES, RemoteTable, Side, Verification, Verifier,
};

use crate::dataset::{Dataset, Grouping, Part};

/// A dataset, with the name of its table if it is known to be one.
pub type Named<'a> = (String, &'a dyn Dataset);

/// One table of some data.
struct TableParts<'a> {
    name: String,
    dataset: &'a dyn Dataset,
    parts: Vec<Part>,
}

/// `unnamed` sorts the parts of data that comes with no name.
fn tables<'a>(
    data: &[Named<'a>],
    unnamed: Grouping,
    split: Option<u64>,
) -> Result<Vec<TableParts<'a>>> {
    let mut tables = Vec::new();
    for (name, dataset) in data {
        let catalog =
            dataset.catalog(if name.is_empty() { unnamed } else { Grouping::One(name) }, split)?;
        tables.extend(catalog.into_iter().map(|(name, parts)| TableParts {
            name,
            dataset: *dataset,
            parts,
        }));
    }
    Ok(tables)
}

/// The name of the section that `table` gets. `chosen` is the one for all the data, if there is one.
fn section<'a>(policy: &Policy, chosen: Option<&'a str>, table: &'a str) -> &'a str {
    chosen.unwrap_or(if policy.tables.is_empty() { "" } else { table })
}
