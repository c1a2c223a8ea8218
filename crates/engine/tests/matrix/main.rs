//! Generated tables and policies, slips included, on every route from a source to a copy.
//!
//! A [`Case`] is a table and a policy, with a marker in every place that can hold text. [`routes`]
//! stores it in each way that the engine reads, and [`laws`] says what `check`, `mask`, `verify` and
//! `unmask` must then do.
//!
//! `MATRIX_SEEDS=100..200` runs other cases. `MATRIX_KEEP=1` leaves their files in `TMPDIR`.

mod arrow;
mod case;
mod formats;
mod laws;
mod policy;
mod routes;
mod schema;

use std::ops::Range;

use case::{Case, Slip};

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("MATRIX_SEEDS").ok()?;
    let (start, end) = text.split_once("..").expect("MATRIX_SEEDS is a range, such as 100..200");
    Some(start.parse().unwrap()..end.parse().unwrap())
}

fn run(slip: Slip, cases: u64) {
    let mut report = String::new();
    for seed in chosen_seeds().unwrap_or(0..cases) {
        let case = Case::generate(seed, slip);
        let faults = laws::faults(&case);
        if !faults.is_empty() {
            report += &format!("\n{slip:?}, {case}\n    {}\n", faults.join("\n    "));
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn sound_policies() {
    run(Slip::None, 14);
}

#[test]
fn misspelt_entry() {
    run(Slip::MisspeltEntry, 10);
}

#[test]
fn unmentioned_field() {
    run(Slip::UnmentionedField, 6);
}

#[test]
fn unmentioned_map_keys() {
    run(Slip::UnmentionedKeys, 7);
}

#[test]
fn missing_context() {
    run(Slip::MissingContext, 4);
}

#[test]
fn entry_in_another_letter_case() {
    run(Slip::OtherLetterCase, 4);
}

#[test]
fn twin_of_a_kept_field() {
    run(Slip::TwinOfKeptField, 6);
}
