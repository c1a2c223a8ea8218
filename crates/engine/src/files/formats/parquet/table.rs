//! Parquet as Arrow tables, for reading and converting.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::footer::{self, Holding};
use super::{Source, chosen_compression};
use crate::files::Options;
use crate::files::tables::{Table, Writing};
use arrowmask_core::column::types;
use arrowmask_core::column::types::map_leaves;
use arrowmask_core::{Error, ErrorKind, Result};

impl Source {
    /// The columns that are `wanted`. With `locked_too` unset, those that no key opens are left out.
    pub fn table(
        self,
        groups: Option<Range<usize>>,
        wanted: &dyn Fn(&str) -> bool,
        locked_too: bool,
    ) -> Result<Table> {
        let mut positions = Vec::new();
        for (position, _) in
            self.schema().fields().iter().enumerate().filter(|(_, field)| wanted(field.name()))
        {
            match self.check_keys(position) {
                Err(error) if error.kind == ErrorKind::Key && !locked_too => {}
                checked => positions.push(checked.map(|()| position)?),
            }
        }
        let schema = Arc::new(self.schema().project(&positions)?);
        let batch_schema = schema.clone();
        let count = self.metadata().num_row_groups();
        let batches = groups.unwrap_or(0..count).take_while(move |&group| group < count).flat_map(
            move |group| {
                let (batches, failure) = self
                    .batches(group, &positions, usize::MAX)
                    .map_or_else(|error| (None, Some(Err(error))), |batches| (Some(batches), None));
                batches.into_iter().flatten().chain(failure)
            },
        );
        let with_metadata = move |batch: RecordBatch| {
            types::batch(batch_schema.clone(), batch.columns().to_vec(), batch.num_rows())
        };
        Ok(Table {
            schema,
            batches: Box::new(batches.map(move |batch| batch.and_then(&with_metadata))),
        })
    }
}

pub fn write(
    writing: Writing,
    options: &Options,
    output: &mut (dyn Write + Send),
) -> Result<usize> {
    let has_union = |field: &&FieldRef| {
        let mut found = false;
        map_leaves(field, &mut |leaf| {
            found |= matches!(leaf.data_type(), DataType::Union(..));
            leaf.clone()
        });
        found
    };
    if let Some(field) = writing.schema.fields().iter().find(has_union) {
        return Err(Error::policy(
            "Parquet cannot hold a union of several types; drop it, or leave it out with --select",
        )
        .in_column(field.name()));
    }
    let compression = chosen_compression(options)?.unwrap_or(Compression::SNAPPY);
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_max_row_group_bytes(Some(64 << 20));
    let mut writer = ArrowWriter::try_new(
        Holding::new(output),
        writing.schema.clone(),
        Some(properties.build()),
    )?;
    let rows = writing.each(Ok, |batch| Ok(writer.write(&batch)?))?;
    footer::close(writer.into_serialized_writer()?.0)?;
    Ok(rows)
}
