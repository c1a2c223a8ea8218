//! A key reference, and on the next line the secret that it leads to. Nothing is fetched.
#![no_main]

use std::sync::Arc;

use arrowmask_core::key::{Keyring, Notebook};
use arrowmask_core::{Error, Result};
use arrowmask_storage::azure::Vault;
use zeroize::Zeroizing;

struct Secrets(String);

impl Notebook for Secrets {
    fn secret(&self, reference: &str) -> Result<Zeroizing<String>> {
        let is_master = reference == "databricks:master";
        Ok(if is_master { "07".repeat(32) } else { self.0.clone() }.into())
    }

    fn vault_token(&self) -> Result<Option<Zeroizing<String>>> {
        Ok(None)
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (reference, secret) = text.split_once('\n').unwrap_or((text, ""));
    // With no sign-in, an address is parsed and no client is made.
    assert!(Vault::new(reference, |_| Err(Error::key("there is no sign-in"))).is_err());
    // These would leave the process.
    if !["env:", "file:", "rsa:", "http"].iter().any(|scheme| text.contains(scheme)) {
        let notebook = Arc::new(Secrets(secret.to_owned()));
        let _ = Keyring { notebook: Some(notebook), ..Keyring::default() }.master(reference);
    }
});
