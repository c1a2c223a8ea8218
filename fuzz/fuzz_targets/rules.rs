//! Every rule on any text. The first byte chooses the rule, and each line after it is a value.
#![no_main]

use std::sync::LazyLock;

use arrowmask_core::rules::{Action, Batch, Replace, Reversal};
use arrowmask_core::{Direction, Policy};

const RULES: &str = include_str!("../rules.toml");

static POLICIES: LazyLock<[Policy; 2]> = LazyLock::new(|| {
    ["ff1", "ff3-1"].map(|cipher| arrowmask_fuzz::policy(&format!("cipher = {cipher:?}\n{RULES}")))
});

/// `None` for a value that the rule refuses.
fn apply(rule: &dyn Replace, direction: Direction, values: &[&[u8]]) -> Vec<Option<Vec<u8>>> {
    let mut batch = Batch { cells: values.iter().collect(), ..Batch::default() };
    rule.text(direction, &mut batch).unwrap();
    let refused = batch.faults.positions();
    let cells = batch.cells.iter().enumerate();
    cells.map(|(row, cell)| (!refused.contains(&row)).then(|| cell.to_vec())).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, text)) = input.split_first() else { return };
    let entries = POLICIES[usize::from(choice >> 7)].top.entries();
    let entry = &entries[usize::from(choice & 127) % entries.len()];
    let Action::Replace(rule) = &entry.rule.action else { return };
    let values: Vec<&[u8]> = text.split(|&byte| byte == b'\n').take(8).collect();
    for (value, masked) in values.iter().zip(apply(&**rule, Direction::Mask, &values)) {
        let alone = apply(&**rule, Direction::Mask, &[value]).remove(0);
        assert_eq!(alone, masked, "{}: the result depends on the batch", entry.name);
        if let Some(masked) = masked.filter(|_| rule.reversal() == Reversal::Exact) {
            let restored = apply(&**rule, Direction::Unmask, &[&masked]).remove(0);
            assert_eq!(restored.as_deref(), Some(*value), "{}: no round trip", entry.name);
        }
    }
});
