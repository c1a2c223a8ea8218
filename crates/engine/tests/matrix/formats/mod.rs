//! Writers and readers that share no code with the engine. Each writer puts markers in all the
//! places that its format has for text.

mod avro;
mod csv;
mod json;
mod parquet;
mod xml;

use arrowmask_core::policy::Format as EngineFormat;
use serde_json::Value;

use crate::case::Case;
use crate::schema::{Kind, join};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Csv,
    JsonLines,
    JsonDocument,
    Xml,
    Parquet,
    Avro,
}

impl Format {
    pub const ALL: [Self; 6] =
        [Self::Csv, Self::JsonLines, Self::JsonDocument, Self::Xml, Self::Parquet, Self::Avro];

    pub fn in_engine(self) -> EngineFormat {
        match self {
            Self::Csv => EngineFormat::Csv,
            Self::JsonLines | Self::JsonDocument => EngineFormat::Json,
            Self::Xml => EngineFormat::Xml,
            Self::Parquet => EngineFormat::Parquet,
            Self::Avro => EngineFormat::Avro,
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::JsonLines => "jsonl",
            Self::JsonDocument => "json",
            Self::Xml => "xml",
            Self::Parquet => "parquet",
            Self::Avro => "avro",
        }
    }

    /// Whether the policy means the same for a file of this format as for the table.
    pub fn holds(self, case: &Case) -> bool {
        match self {
            Self::Csv => !case.has(|kind| !matches!(kind, Kind::Text | Kind::Integer)),
            // Only an entry for its keys makes an object a map.
            Self::JsonLines | Self::JsonDocument => case.maps().iter().all(|map| {
                case.model.entry(&join(map, "$key")).is_some() || !case.model.has_entries_below(map)
            }),
            Self::Xml => !case.has(|kind| match kind {
                Kind::List(item) => matches!(**item, Kind::List(_)),
                _ => matches!(kind, Kind::Map(_)),
            }),
            Self::Parquet | Self::Avro => true,
        }
    }

    pub fn write(self, case: &Case, rows: &[Value]) -> Vec<u8> {
        match self {
            Self::Csv => csv::write(case, rows).into(),
            Self::JsonLines => json::write_lines(rows).into(),
            Self::JsonDocument => json::write_document(rows).into(),
            Self::Xml => xml::write(case, rows).into(),
            Self::Parquet => parquet::write(case, rows),
            Self::Avro => avro::write(case, rows),
        }
    }

    pub fn read(self, bytes: &[u8]) -> Vec<Value> {
        let text = || str::from_utf8(bytes).unwrap();
        match self {
            Self::Csv => csv::read(text()),
            Self::JsonLines | Self::JsonDocument => json::read(text()),
            Self::Xml => xml::read(text()),
            Self::Parquet => parquet::read(bytes),
            Self::Avro => avro::read(bytes),
        }
    }

    /// What a search of an uncompressed file's bytes would miss.
    pub fn encoded_parts(self, bytes: &[u8]) -> Vec<u8> {
        if self == Self::Parquet { parquet::arrow_schema(bytes) } else { Vec::new() }
    }
}

fn to_text(scalar: &Value) -> String {
    scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned)
}
