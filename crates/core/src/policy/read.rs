//! How files are read: a policy's `[read]`, or the same options from a caller.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    Tsv,
    Json,
    Parquet,
    Avro,
    Xml,
}

impl Format {
    pub fn is_delimited(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    pub fn is_text(self) -> bool {
        !matches!(self, Self::Parquet | Self::Avro)
    }
}

/// Each is `None` unless someone has set it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadOptions {
    pub format: Option<Format>,
    pub header: Option<bool>,
    /// How many rows above the header are titles.
    pub skip_rows: Option<usize>,
    pub short_rows: Option<bool>,
    pub separator: Option<String>,
    pub quote: Option<String>,
    pub escape: Option<String>,
    pub null: Option<String>,
    pub encoding: Option<String>,
    pub row_tag: Option<String>,
    pub infer: Option<bool>,
}

impl ReadOptions {
    /// These options, and those of `defaults` where they are silent.
    pub fn or(&self, defaults: &Self) -> Self {
        let (own, defaults) = (self.clone(), defaults.clone());
        Self {
            format: own.format.or(defaults.format),
            header: own.header.or(defaults.header),
            skip_rows: own.skip_rows.or(defaults.skip_rows),
            short_rows: own.short_rows.or(defaults.short_rows),
            separator: own.separator.or(defaults.separator),
            quote: own.quote.or(defaults.quote),
            escape: own.escape.or(defaults.escape),
            null: own.null.or(defaults.null),
            encoding: own.encoding.or(defaults.encoding),
            row_tag: own.row_tag.or(defaults.row_tag),
            infer: own.infer.or(defaults.infer),
        }
    }

    pub fn has_header(&self) -> bool {
        self.header != Some(false)
    }
}
