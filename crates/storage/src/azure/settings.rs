//! Account names and credentials, from the caller or else from the environment.

use std::collections::BTreeMap;

use arrowmask_core::error::suggestion;
use arrowmask_core::{Error, Result};

/// Each setting, and the environment variables that stand in for it.
const NAMES: &[(&str, &[&str])] = &[
    ("auth", &["ARROWMASK_AZURE_AUTH"]),
    ("account_name", &["AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"]),
    ("endpoint", &["AZURE_STORAGE_ENDPOINT"]),
    ("connection_string", &["AZURE_STORAGE_CONNECTION_STRING"]),
    ("account_key", &["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_KEY"]),
    ("sas_token", &["AZURE_STORAGE_SAS_TOKEN", "AZURE_STORAGE_SAS_KEY"]),
    ("token", &["AZURE_STORAGE_TOKEN"]),
    ("tenant_id", &["AZURE_TENANT_ID"]),
    ("client_id", &["AZURE_CLIENT_ID"]),
    ("client_secret", &["AZURE_CLIENT_SECRET"]),
    ("authority_host", &["AZURE_AUTHORITY_HOST"]),
    ("identity_endpoint", &["IDENTITY_ENDPOINT", "AZURE_MSI_ENDPOINT"]),
    ("identity_header", &["IDENTITY_HEADER"]),
    ("retries", &["ARROWMASK_AZURE_RETRIES"]),
];

/// The ways to sign in to storage. A service principal is not among them, since Key Vault needs it too.
const CREDENTIALS: &[&str] = &["auth", "connection_string", "account_key", "sas_token", "token"];

/// It holds secrets, and so has no `Debug`.
#[derive(Clone, Default)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// Fills in from the environment what is not given. A given credential hides those there.
    pub fn new(mut given: BTreeMap<String, String>) -> Result<Self> {
        if let Some(unknown) =
            given.keys().find(|name| NAMES.iter().all(|(known, _)| known != name))
        {
            let hint = suggestion(unknown, NAMES.iter().map(|(known, _)| *known));
            return Err(Error::policy(format!("there is no storage option {unknown:?}{hint}")));
        }
        let has_credential =
            CREDENTIALS[1..].iter().chain(&["client_secret"]).any(|name| given.contains_key(*name));
        for (name, variables) in NAMES {
            let found = variables.iter().find_map(|variable| {
                std::env::var(variable).ok().filter(|value| !value.is_empty())
            });
            if let Some(value) = found.filter(|_| !(has_credential && CREDENTIALS.contains(name))) {
                given.entry((*name).to_owned()).or_insert(value);
            }
        }
        Ok(Self(given))
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

impl From<Settings> for BTreeMap<String, String> {
    fn from(settings: Settings) -> Self {
        settings.0
    }
}
