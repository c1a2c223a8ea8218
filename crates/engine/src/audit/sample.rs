//! Some rows of each table, to judge its columns by.

use arrow_array::{RecordBatch, StringArray};
use arrow_schema::{DataType, SchemaRef};

use super::leaves;
use super::scan::sensitive_form;
use crate::files::Reader;
use arrowmask_core::column::types;
use arrowmask_core::{Error, Policy, Result};
use arrowmask_storage::pipeline::{guarded, side_by_side};

pub const SAMPLE_ROWS: usize = 10_000;

/// Rows are taken from at most this many of a table's files.
const SAMPLED_FILES: usize = 16;

pub struct Sample {
    /// Empty if it is the only table.
    pub table: String,
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

/// One scalar column of a sample.
pub struct Values {
    pub path: String,
    pub data_type: DataType,
    texts: Vec<StringArray>,
}

impl Values {
    /// Those that are not blank, without the white space around them.
    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.texts
            .iter()
            .flat_map(|texts| {
                (0..arrow_array::Array::len(texts))
                    .filter(|&row| arrow_array::Array::is_valid(texts, row))
                    .map(|row| texts.value(row).trim())
            })
            .filter(|text| !text.is_empty())
    }
}

impl Sample {
    /// A sample of `rows` rows for each table that `reader` finds. `policy` says which those are, if it has sections.
    pub fn of_files(reader: &Reader, policy: Option<&Policy>, rows: usize) -> Result<Vec<Self>> {
        let sample = |(table, parts): (String, Vec<_>)| {
            let columns = policy.map(|policy| &policy.find_table(&table).unwrap_or(policy).columns);
            let step = parts.len().div_ceil(SAMPLED_FILES);
            let share = rows.div_ceil(parts.len().div_ceil(step));
            // Every file's schema counts, since any may have a column of its own.
            let read = |(number, part)| {
                let table = reader.open(part, columns)?.limited(Some(if number % step == 0 {
                    share
                } else {
                    0
                }));
                Ok((table.schema, table.batches.collect::<Result<Vec<_>>>()?))
            };
            let (schemas, batches): (Vec<_>, Vec<_>) =
                side_by_side(parts.iter().enumerate(), read)?.into_iter().unzip();
            let schema = Reader::merge(&schemas);
            let all = crate::files::tables::Table {
                schema: schema.clone(),
                batches: Box::new(batches.into_iter().flatten().map(Ok)),
            };
            Ok(Self {
                table,
                batches: all.cast(schema.clone()).batches.collect::<Result<_>>()?,
                schema,
            })
        };
        guarded(|| reader.tables(policy, None)?.into_iter().map(sample).collect())
    }

    pub(super) fn columns(&self) -> Result<Vec<Values>> {
        if self.schema.fields().iter().any(|field| sensitive_form(field.name()).is_some()) {
            return Err(Error::data(
                "a column's name looks like someone's data, so the first row may be no header; pass --no-header",
            ));
        }
        let empty = |column: leaves::Column| Values {
            path: column.path,
            data_type: types::decoded(column.values.data_type()).clone(),
            texts: Vec::new(),
        };
        let mut columns: Vec<Values> =
            leaves::of_schema(&self.schema)?.into_iter().map(empty).collect();
        for batch in &self.batches {
            // What has no spelling is judged by its name and type.
            columns
                .iter_mut()
                .zip(leaves::of_batch(batch)?)
                .for_each(|(column, found)| column.texts.extend(types::spelt(&found.values)));
        }
        Ok(columns)
    }
}
