//! The file formats. Each can mask a file into the same format, changing nothing else.

pub mod avro;
pub mod csv;
pub mod json;
pub mod limits;
pub mod parquet;
mod text;
pub mod xml;

use std::io::Write;
use std::ops::Range;

use serde::{Deserialize, Serialize};

pub use text::{TextReader, TextWriter};

use super::encryption::Opener;
use super::{Options, Treatment};
use arrowmask_core::{Error, Result};
use arrowmask_storage::store::Input;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Csv,
    Tsv,
    Json,
    Parquet,
    Avro,
    Xml,
}

const FOREIGN: &[&str] = &[
    "xlsx", "xls", "ods", "orc", "arrow", "feather", "zip", "7z", "tar", "bz2", "xz", "zst", "lz4",
    "snappy",
];

/// What a file's name says about it.
#[derive(Clone, Copy)]
pub struct Extension {
    pub format: Option<Format>,
    pub gzip: bool,
    /// `.txt` holds columns, and does not say how they are separated.
    pub is_vague: bool,
    /// It names a format that users may expect, and would not get.
    pub is_foreign: bool,
}

impl Extension {
    /// A file's name without its format's extension and `.gz`.
    pub fn stem(name: &str) -> &str {
        let Self { format, gzip, .. } = Self::of(name);
        (0..usize::from(gzip) + usize::from(format.is_some()))
            .fold(name, |stem, _| stem.rsplit_once('.').map_or(stem, |(stem, _)| stem))
    }

    pub fn of(name: &str) -> Self {
        let name = name.to_lowercase();
        let name = name.trim_end_matches(".encrypted").trim_end_matches(".enc");
        let inner = name.strip_suffix(".gz").or(name.strip_suffix(".gzip"));
        let extension =
            inner.unwrap_or(name).rsplit_once('.').map_or("", |(_, extension)| extension);
        let format = match extension {
            "csv" | "txt" => Some(Format::Csv),
            "tsv" | "tab" => Some(Format::Tsv),
            "json" | "jsonl" | "ndjson" => Some(Format::Json),
            "parquet" | "pq" | "parq" => Some(Format::Parquet),
            "avro" => Some(Format::Avro),
            "xml" => Some(Format::Xml),
            _ => None,
        };
        Self {
            format,
            gzip: inner.is_some(),
            is_vague: extension == "txt",
            is_foreign: FOREIGN.contains(&extension),
        }
    }
}

impl Format {
    /// The format of the input `name`.
    pub fn of(name: &str, options: &Options) -> Result<Self> {
        options.format.or(Extension::of(name).format).ok_or_else(|| {
            Error::policy("its format is not known from its name; pass --format, or choose the files with a pattern such as 'folder/**/*.csv'")
        })
    }

    pub fn separator(self) -> u8 {
        if self == Self::Tsv { b'\t' } else { b',' }
    }
}

/// What every format needs in order to mask one file.
pub struct Masking<'a> {
    pub treatment: &'a Treatment,
    pub options: &'a Options,
    /// Whether text is written with gzip, if not as it was read.
    pub gzip: Option<bool>,
    pub row_groups: Option<Range<usize>>,
    pub in_folder: bool,
    pub threads: usize,
}

impl Masking<'_> {
    /// Whether this is only some of the data, so that an optional field may well be absent.
    fn is_partial(&self) -> bool {
        self.in_folder || self.options.limit.is_some()
    }

    /// Gives the number of rows.
    pub fn run(
        &self,
        format: Format,
        input: Input,
        opener: &Opener,
        output: &mut (dyn Write + Send),
    ) -> Result<usize> {
        let text = || TextReader::new(&input, self.options);
        match format {
            Format::Csv | Format::Tsv => csv::mask(self, text()?, format.separator(), output),
            Format::Json => json::mask(self, text()?, output),
            Format::Xml => xml::mask(self, text()?, output),
            Format::Avro => avro::mask(self, &input, output),
            Format::Parquet => {
                parquet::mask(self, &parquet::Source::open(input, opener, true)?, output)
            }
        }
    }
}
