//! Parquet's key material, Tink's keysets and RSA keys in PEM. Nothing is fetched.
#![no_main]

use arrowmask_core::rules::Rule;
use arrowmask_fuzz::inner::{key_from_material, keyring_with_file};
use arrowmask_fuzz::key;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = key_from_material(bytes, &key());
    let mut keyring = keyring_with_file("given", bytes);
    let _ = keyring.master("rsa:given");
    let rule = serde_json::json!({"rule": "aes", "format": "tink", "keyset": "file:given"});
    let _ = Rule::new(&rule, None, &mut keyring);
});
