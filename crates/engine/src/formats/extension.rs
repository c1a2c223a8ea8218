//! What a file's name says about its format.

use arrowmask_core::policy::Format;

const FOREIGN: &[&str] = &[
    "xlsx", "xls", "ods", "orc", "arrow", "feather", "zip", "7z", "tar", "bz2", "xz", "zst", "lz4",
    "snappy",
];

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
