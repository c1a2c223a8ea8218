//! Policy files, and the rules that they build.
#![no_main]

use arrowmask_core::key::Keyring;
use arrowmask_core::rules::{Action, Batch};
use arrowmask_core::{Direction, Policy};

const VALUES: [&str; 6] = ["", "-17", "Zoë 12", "a@b.nl", "1987-03-14", "4000001234567899"];

libfuzzer_sys::fuzz_target!(|text: &str| {
    // A stand-in keyring follows no reference.
    let Ok(policy) = Policy::from_toml(text, Keyring::stand_in()) else { return };
    for entry in policy.top.entries().iter().filter(|entry| entry.rule.context.is_none()) {
        if let Action::Replace(rule) = &entry.rule.action {
            let mut batch = Batch { cells: VALUES.into_iter().collect(), ..Batch::default() };
            let _ = rule.text(Direction::Mask, &mut batch);
        }
    }
});
