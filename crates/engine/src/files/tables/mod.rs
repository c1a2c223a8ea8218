//! Files as Arrow tables: for reading them, selecting columns and changing the format.

mod select;
mod trees;
mod write;

use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

pub use select::Selection;
pub use trees::{Shape, infer_text};
pub use write::{Writing, write};

use super::Options;
use super::encryption::Opener;
use super::formats::{Format, TextReader, avro, csv, json, parquet, xml};
use arrowmask_core::Result;
use arrowmask_core::column::types;
use arrowmask_core::policy::Columns;
use arrowmask_storage::store::Input;

pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub struct Table {
    pub schema: SchemaRef,
    pub batches: Batches,
}

/// How to read one file as a table.
pub struct Reading<'a> {
    pub format: Format,
    pub options: &'a Options,
    pub opener: &'a Opener<'a>,
    /// Helps to find a CSV file's header.
    pub policy: Option<&'a Columns>,
    pub row_groups: Option<Range<usize>>,
    /// The columns that are needed, if not all. A format may give others too.
    pub wanted: Option<&'a dyn Fn(&str) -> bool>,
}

impl Reading<'_> {
    /// Formats with no schema are read twice, the first time to learn it.
    pub fn open(&self, input: Input) -> Result<Table> {
        let options = self.options;
        let is_streamed =
            matches!(self.format, Format::Avro | Format::Csv | Format::Tsv) && !options.infer;
        let input = if is_streamed { input } else { input.seekable()? };
        let text = || TextReader::new(&input, options);
        let table = match self.format {
            Format::Avro => avro::read(&input)?,
            Format::Json => {
                trees::read(|| Ok(Box::new(json::records(text()?))), options, self.policy)?
            }
            Format::Xml => {
                trees::read(|| Ok(Box::new(xml::records(text()?, options))), options, None)?
            }
            Format::Parquet => {
                let locked_too = self.wanted.is_some() || self.policy.is_some();
                parquet::Source::open(input, self.opener, false)?.table(
                    self.row_groups.clone(),
                    self.wanted.unwrap_or(&|_| true),
                    locked_too,
                )?
            }
            Format::Csv | Format::Tsv => {
                let read = || {
                    csv::read(text()?, options, self.format.separator(), self.policy)
                        .map(|table| table.limited(options.limit))
                };
                if options.infer { read()?.cast(infer_text(read()?)?) } else { read()? }
            }
        };
        Ok(table.limited(options.limit))
    }
}

impl Table {
    pub fn limited(self, limit: Option<usize>) -> Self {
        let (mut left, mut batches) = (limit.unwrap_or(usize::MAX), self.batches);
        let limited = std::iter::from_fn(move || {
            let batch = (left > 0).then(|| batches.next())??;
            Some(
                batch
                    .map(|batch| batch.slice(0, left.min(batch.num_rows())))
                    .inspect(|batch| left -= batch.num_rows()),
            )
        });
        Self { schema: self.schema, batches: Box::new(limited) }
    }

    /// Changes each batch. Rows in errors count from 1, over the whole table.
    pub fn map(
        self,
        schema: SchemaRef,
        change: impl Fn(RecordBatch) -> Result<RecordBatch> + Send + 'static,
    ) -> Self {
        let mut before = 0;
        let batches = self.batches.map(move |batch| {
            let batch = batch?;
            let first = before + 1;
            before += batch.num_rows();
            change(batch).map_err(|error| error.map_row(|row| first + row))
        });
        Self { schema, batches: Box::new(batches) }
    }

    /// Brings the table to `schema`, by name. A column that it lacks is null.
    pub fn cast(self, schema: SchemaRef) -> Self {
        self.map(schema.clone(), move |batch| {
            let column = |(position, field): (usize, &arrow_schema::FieldRef)| {
                // Names may repeat.
                let in_place = batch
                    .schema_ref()
                    .fields()
                    .get(position)
                    .filter(|own| own.name() == field.name())
                    .map(|_| batch.column(position));
                match in_place.or_else(|| batch.column_by_name(field.name())) {
                    Some(array) => types::conform(array, field.data_type())
                        .map_err(|error| error.in_column(field.name())),
                    None => Ok(arrow_array::new_null_array(field.data_type(), batch.num_rows())),
                }
            };
            types::batch(
                schema.clone(),
                schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?,
                batch.num_rows(),
            )
        })
    }
}
