//! Before and after masking: what is sensitive, whether a policy covers it, and whether a copy is right.
//!
//! Nothing here gives out a value: only names, counts and reasons.

mod check;
mod joins;
mod leaves;
mod sample;
mod scan;
mod verify;

pub use check::{Problem, check};
pub use sample::{SAMPLE_ROWS, Sample};
pub use scan::{Draft, scan};
pub use verify::{Profile, Profiler, Side, Verification, verify, verify_files};

/// `table.column`, or the column alone where there is one unnamed table.
fn qualified(table: &str, column: &str) -> String {
    if table.is_empty() { column.to_owned() } else { format!("{table}.{column}") }
}
