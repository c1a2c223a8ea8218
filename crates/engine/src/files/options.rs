//! The options of file jobs. The command line and Python both fill these in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Format;
use super::encryption::{Keys, Named};
use arrowmask_core::Result;
use arrowmask_core::key::Keyring;
use arrowmask_storage::azure::Settings;

/// How files are read and written.
#[derive(Clone, Default, Serialize, Deserialize, clap::Args)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Formats")]
pub struct Options {
    /// The input's format, if its extension does not tell
    #[arg(long, value_enum, ignore_case = true)]
    pub format: Option<Format>,

    /// The output's format, for a folder or a pipe [default: DST's extension, or else the input's]
    #[arg(long, value_enum, value_name = "FORMAT", ignore_case = true)]
    pub to: Option<Format>,

    /// The CSV has no header; its columns are _c0, _c1 and so on
    #[arg(long)]
    pub no_header: bool,

    /// The CSV leaves out empty cells at the end of a row
    #[arg(long)]
    pub short_rows: bool,

    /// The CSV's separator, or `tab` [default: found from the header]
    #[arg(long, visible_alias = "sep", alias = "delimiter", value_name = "CHAR")]
    pub separator: Option<String>,

    /// What comes before a quote inside quotes; Spark writes a backslash [default: another quote]
    #[arg(long, value_name = "CHAR")]
    pub escape: Option<String>,

    /// How the CSV spells a null, besides an empty cell
    #[arg(long, value_name = "TEXT")]
    pub null: Option<String>,

    /// The text's encoding, such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_name = "NAME")]
    pub encoding: Option<String>,

    /// The output's encoding [default: the input's]
    #[arg(long, value_name = "NAME")]
    pub output_encoding: Option<String>,

    /// The XML element that is one record [default: each child of the root]
    #[arg(long, value_name = "NAME")]
    pub row_tag: Option<String>,

    /// When changing the format, give text columns that hold numbers, booleans or dates those types
    #[arg(long, alias = "infer-schema")]
    pub infer: bool,

    /// Take only the first rows
    #[arg(long, value_name = "ROWS")]
    pub limit: Option<usize>,

    /// Take only these columns, each as source, source:alias or source:alias:type
    #[arg(long, value_name = "COLUMNS")]
    pub select: Vec<String>,

    /// For Parquet and Avro: none, snappy, zstd, gzip or deflate, with an optional :level [default: the input's]
    #[arg(long, value_name = "CODEC")]
    pub compression: Option<String>,
}

impl Options {
    /// The options that read what a job with these has written.
    pub fn of_output(&self) -> Self {
        Self {
            format: self.to.or(self.format),
            encoding: self.output_encoding.clone().or(self.encoding.clone()),
            limit: None,
            select: Vec::new(),
            ..self.clone()
        }
    }
}

/// What it takes to reach files and to open encrypted ones. It may hold secrets, and so has no `Debug`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    pub storage_options: BTreeMap<String, String>,
    /// References to master keys, each with an optional `NAME=` in front.
    pub keys: Vec<String>,
    /// For Parquet files that do not store theirs.
    pub aad_prefix: Option<String>,
    /// Refuses a blob in Azure's format that has no authenticated length.
    pub require_length: bool,
}

impl Access {
    /// Takes in what the environment has, so that the result works on another machine too.
    pub(super) fn resolve(&mut self, keyring: &mut Keyring) -> Result<(Settings, Keys)> {
        let settings = Settings::new(std::mem::take(&mut self.storage_options))?;
        self.storage_options = settings.clone().into();
        keyring.vaults =
            Some(std::sync::Arc::new(arrowmask_storage::azure::KeyVaults(Some(settings.clone()))));
        let masters = self
            .keys
            .iter()
            .map(|reference| Named::parse(reference, keyring))
            .collect::<Result<_>>()?;
        Ok((
            settings,
            Keys {
                masters,
                aad_prefix: self.aad_prefix.clone(),
                require_length: self.require_length,
            },
        ))
    }
}
