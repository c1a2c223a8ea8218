//! Which leaves of a Parquet file are encrypted, and with which keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parquet::encryption::encrypt::FileEncryptionProperties;

use super::Encryption;
use crate::formats::parquet::{ParquetFile, describe, master_id};
use arrowmask_core::error::suggestion;
use arrowmask_core::key::Key;
use arrowmask_core::policy::names::is_within;
use arrowmask_core::{Error, Result};
use arrowmask_storage::envelope::Named;

pub struct ColumnKeys {
    pub leaves: Vec<usize>,
    pub properties: Arc<FileEncryptionProperties>,
}

impl ColumnKeys {
    /// Makes a fresh data key for the footer, and one for the columns under each master key.
    /// What is encrypted in `source` stays so.
    pub fn new(encryption: &Encryption, source: &ParquetFile) -> Result<Self> {
        let hide_footer = encryption.hide_footer || source.hides_footer;
        let columns = source.metadata().file_metadata().schema_descr().columns();
        // Behind a hidden footer no reader gets at a clear column, yet its values would be in the bytes.
        let mut masters: BTreeMap<usize, &Named> = (0..columns.len())
            .filter(|&leaf| hide_footer || source.is_leaf_encrypted(leaf))
            .map(|leaf| (leaf, &encryption.master))
            .collect();
        let shared = encryption.columns.iter().map(|column| (column, &encryption.master));
        for (column, master) in
            shared.chain(encryption.column_keys.iter().map(|(column, master)| (column, master)))
        {
            masters.extend(
                leaves(source, column)
                    .map_err(|error| error.in_column(column))?
                    .into_iter()
                    .map(|leaf| (leaf, master)),
            );
        }
        // A column that had a master key to itself must not become readable with everyone's.
        let has_own_master = |leaf: usize| {
            source
                .key_metadata(leaf)
                .and_then(master_id)
                .is_some_and(|own| Some(own) != source.footer_key_metadata().and_then(master_id))
        };
        if let Some((&leaf, _)) = masters.iter().find(|&(&leaf, &master)| {
            std::ptr::eq(master, &encryption.master) && has_own_master(leaf)
        }) {
            return Err(Error::policy(
                "it has a master key of its own; say which it moves to with `column_keys`",
            )
            .in_column(&source.leaf_paths()[leaf]));
        }
        let footer_key = Key::generate()?;
        let mut builder = FileEncryptionProperties::builder(footer_key.expose_secret().to_vec())
            .with_footer_key_metadata(describe(&footer_key, &encryption.master, true)?)
            .with_plaintext_footer(!hide_footer);
        let mut made: Vec<(&Named, Key, Vec<u8>)> = Vec::new();
        for (&leaf, &master) in &masters {
            if !made.iter().any(|(known, ..)| std::ptr::eq(*known, master)) {
                let key = Key::generate()?;
                made.push((master, key.clone(), describe(&key, master, false)?));
            }
            let path = columns[leaf].path().string();
            for (_, key, material) in made.iter().filter(|(known, ..)| std::ptr::eq(*known, master))
            {
                builder = builder.with_column_key_and_metadata(
                    &path,
                    key.expose_secret().to_vec(),
                    material.clone(),
                );
            }
        }
        // With no column key, the library encrypts every column with the footer's. Keys go by path, which two leaves may share.
        let paths: BTreeSet<String> =
            masters.keys().map(|&leaf| columns[leaf].path().string()).collect();
        let shares_path =
            |leaf: usize| paths.is_empty() || paths.contains(&columns[leaf].path().string());
        Ok(Self {
            leaves: (0..columns.len()).filter(|&leaf| shares_path(leaf)).collect(),
            properties: builder.build()?,
        })
    }
}

/// The leaves at or below a name, a dotted path, or a position from 1.
pub fn leaves(source: &ParquetFile, column: &str) -> Result<Vec<usize>> {
    let stored = source
        .metadata()
        .file_metadata()
        .schema_descr()
        .columns()
        .iter()
        .map(|leaf| leaf.path().string());
    let paths: Vec<[String; 2]> = stored.zip(source.leaf_paths()).map(Into::into).collect();
    let covers = |path: &String| is_within(path, column);
    let named: Vec<usize> =
        (0..paths.len()).filter(|&leaf| paths[leaf].iter().any(covers)).collect();
    let count = source.schema().fields().len();
    let numbered = column
        .trim()
        .parse::<usize>()
        .ok()
        .filter(|position| (1..=count).contains(position))
        .map(|position| source.leaves(position - 1).collect::<Vec<_>>());
    match numbered {
        Some(numbered) if named.is_empty() || named == numbered => Ok(numbered),
        Some(_) => Err(Error::policy(
            "that is both one column's name and another's position; name the other, or give this one's position",
        )),
        None if named.is_empty() => {
            let hint = suggestion(column, paths.iter().flatten().map(String::as_str));
            Err(Error::policy(format!(
                "the file has no such column among its {count}, which count from 1{hint}"
            )))
        }
        None => Ok(named),
    }
}
