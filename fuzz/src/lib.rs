//! What the targets share.

pub mod files;
pub mod inner;

use std::panic;

use arrowmask_core::key::Keyring;
use arrowmask_core::{Key, Policy};

/// The key that `seeds.py` encrypts with.
pub fn key() -> Key {
    Key::from_bytes(&[7; 32]).unwrap()
}

pub fn policy(toml: &str) -> Policy {
    Policy::from_toml(toml, Keyring::with_default(Some(key()))).unwrap()
}

/// A format's library may panic on a damaged file, which arrowmask turns into an error. Its own
/// panics, and any that it does not catch, still stop the fuzzer.
pub fn tolerate_library_panics() {
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |place| place.file());
        if !["/parquet-", "/arrow-", "/bytes-"].iter().any(|library| file.contains(library)) {
            abort(panic);
        }
    }));
}
