//! Policies as users write them. The binder says what one does to a field.

pub mod names;
mod parse;
mod read;
mod table;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

pub use read::{Format, ReadOptions};
pub use table::{Entry, FILE_NAME, Others, TablePolicy};

use crate::error::suggestion;
use crate::key::{Key, Keyring};
use crate::rules::Reversal;
use crate::{Error, Result};
use names::Names;

#[derive(Clone)]
pub struct Policy {
    /// As the user wrote it. It names keys and holds none.
    pub spec: Value,
    pub keys: Keyring,
    /// The top level: the only table, or what the sections share.
    pub top: Arc<TablePolicy>,
    /// The sections of a policy for a whole database.
    pub tables: Vec<(String, Arc<TablePolicy>)>,
    table_names: Names,
}

impl Policy {
    /// Builds a policy from the contents of a policy file. A default key in `keys` overrides its own.
    pub fn new(spec: Value, keys: Keyring) -> Result<Self> {
        parse::policy(spec, keys)
    }

    pub fn from_toml(text: &str, keys: Keyring) -> Result<Self> {
        Self::new(parse::toml(text)?, keys)
    }

    pub fn load(path: impl AsRef<Path>, keys: Keyring) -> Result<Self> {
        let path = path.as_ref();
        let read = |file: File| io::read_to_string(file.take(parse::MAX_BYTES as u64 + 1));
        File::open(path)
            .and_then(read)
            .map_err(|error| Error::policy(format!("cannot read the policy: {error}")))
            .and_then(|text| Self::from_toml(&text, keys))
            .map_err(|error| error.in_file(path.display()))
    }

    /// The same policy with another key. Columns that name their own keep them.
    pub fn under_key(&self, key: Key) -> Result<Self> {
        if self.keys.default.as_ref().is_some_and(|old| old.fingerprint() == key.fingerprint()) {
            return Err(Error::key("the new key is the same as the old one"));
        }
        let mut spec = self.spec.clone();
        if let Some(options) = spec.as_object_mut() {
            options.remove("fingerprint");
        }
        Self::new(spec, Keyring { default: Some(key), ..self.keys.clone() })
    }

    /// What has masked a copy that was moved here from `old_key`, where its one-way columns stayed.
    pub fn after_rekey(&self, old_key: Key) -> Result<Self> {
        let old = self.under_key(old_key)?;
        let mix = |new: &TablePolicy, old: &TablePolicy| {
            Arc::new(new.mixed_with(old, |rule| rule.properties.reversal == Reversal::Never))
        };
        let tables = self.tables.iter().zip(&old.tables);
        Ok(Self {
            top: mix(&self.top, &old.top),
            tables: tables.map(|((name, new), (_, old))| (name.clone(), mix(new, old))).collect(),
            ..self.clone()
        })
    }

    /// The section for one table of a database, with its name as the policy spells it.
    pub fn find_table(&self, name: &str) -> Option<&(String, Arc<TablePolicy>)> {
        self.table_names.position(name).map(|position| &self.tables[position])
    }

    /// The policy for a table. One with no sections has the one table `""`.
    pub fn table(&self, name: &str) -> Result<&Arc<TablePolicy>> {
        match self.find_table(name) {
            Some((_, table)) => Ok(table),
            None if name.is_empty() && self.tables.is_empty() => Ok(&self.top),
            None if name.is_empty() => Err(Error::policy(
                "this policy covers several tables; pick one, as in policy[\"orders\"]",
            )),
            None => {
                let hint = suggestion(name, self.tables.iter().map(|(known, _)| known.as_str()));
                Err(Error::policy(format!("the policy has no table {name:?}{hint}")))
            }
        }
    }
}
