//! CSV as a table of text columns.

use std::io::Read;
use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::{ArrayRef, RecordBatch, StringArray, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};

use super::Rows;
use super::layout::Layout;
use super::records::Records;
use crate::files::Options;
use crate::files::formats::TextReader;
use crate::files::formats::limits::{MAX_RECORD, batch_rows, record_too_long};
use crate::files::tables::{Batches, Table};
use arrowmask_core::column::types;
use arrowmask_core::policy::Columns;
use arrowmask_core::{Error, Result};

const PIECE: usize = 2 << 20;

pub fn read(
    mut reader: TextReader,
    options: &Options,
    usual_separator: u8,
    policy: Option<&Columns>,
) -> Result<Table> {
    let (layout, mut bytes) = Layout::detect(&mut reader.text, options, usual_separator, policy)?;
    bytes.drain(..layout.body);
    let mut rows = Rows::new(&layout, options);
    // Spreadsheets leave unnamed, empty columns at the right.
    let mut width = layout.unnamed.iter().rposition(|unnamed| !unnamed).map_or(0, |last| last + 1);
    let (mut records, mut at) = (Records::new(&bytes, layout.dialect, true), 0);
    while width < rows.width
        && at < bytes.len()
        && let Ok(Some(next)) = records.read(at, &mut rows.fields)
    {
        let filled = rows.fields.iter().rposition(|field| !field.is_blank(&bytes));
        (width, at) = (filled.map_or(0, |last| last + 1).clamp(width, rows.width), next);
    }
    let schema = Arc::new(Schema::new(
        layout.names[..width]
            .iter()
            .map(|name| Field::new(name, DataType::Utf8, true))
            .collect::<Vec<_>>(),
    ));
    let null = options.null.clone().unwrap_or_default().into_bytes();
    let (mut last, mut is_hungry, mut before) = (false, true, 0);
    let (most, batch_schema) = (batch_rows(width), schema.clone());

    let mut next = move || {
        let mut columns: Vec<BinaryBuilder> = (0..width)
            .map(|_| BinaryBuilder::with_capacity(most.min(1024), most.min(1024)))
            .collect();
        let mut count = 0;
        while count == 0 && !(last && bytes.is_empty()) {
            if is_hungry {
                let wanted = bytes.len().clamp(PIECE, MAX_RECORD / 4);
                bytes.reserve_exact(wanted);
                last = reader.text.by_ref().take(wanted as u64).read_to_end(&mut bytes)? < wanted;
            }
            let (mut records, mut at) = (Records::new(&bytes, layout.dialect, last), 0);
            while at < bytes.len() && count < most {
                let here = |error: Error| error.at_row(before + count + 1);
                let Some(end) = records.read(at, &mut rows.fields).map_err(here)? else {
                    if bytes.len() - at > MAX_RECORD {
                        return Err(here(record_too_long()));
                    }
                    if last {
                        return Err(here(Error::data(
                            "a record does not end; the file is cut short, or a quote is not closed",
                        )));
                    }
                    break;
                };
                at = end;
                if !rows.is_row(&bytes).map_err(here)? {
                    continue;
                }
                if rows.fields.iter().skip(width).any(|field| !field.is_blank(&bytes)) {
                    return Err(here(Error::data(
                        "a column with no name holds a value; give it a name in the header",
                    )));
                }
                for (position, column) in columns.iter_mut().enumerate() {
                    let value =
                        rows.fields.get(position).filter(|_| rows.empty == 0).map(|field| {
                            (field.quoted, field.value(&bytes, layout.dialect, &mut rows.scratch))
                        });
                    column.append_option(
                        value
                            .filter(|(quoted, value)| {
                                *quoted || !(value.is_empty() || *value == null)
                            })
                            .map(|(_, value)| value),
                    );
                }
                count += 1;
            }
            bytes.drain(..at);
            is_hungry = count < most;
        }
        let first_row = before;
        before += count;
        let batch = (count > 0).then(|| finish(&batch_schema, columns)).transpose();
        let batch = batch.map_err(|error| error.map_row(|row| first_row + row + 1))?;
        Ok(batch.map(|batch| (batch, rows.empty)))
    };
    let batches = without_padding(std::iter::from_fn(move || next().transpose()), most);
    Ok(Table { schema, batches: Box::new(batches) })
}

/// Holds back empty rows until one with a value follows. Each batch comes with the number of empty
/// rows that the file so far ends in.
fn without_padding(
    batches: impl Iterator<Item = Result<(RecordBatch, usize)>>,
    most: usize,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let mut held = 0;
    batches.flat_map(move |batch| -> Batches {
        let (batch, empty) = match batch {
            Ok(both) => both,
            Err(error) => return Box::new(std::iter::once(Err(error))),
        };
        let (due, schema) = (std::mem::replace(&mut held, empty), batch.schema());
        let filled @ 1.. = batch.num_rows().saturating_sub(empty) else {
            return Box::new(std::iter::empty());
        };
        let nulls = (0..due).step_by(most).map(move |done| {
            let rows = most.min(due - done);
            let columns = vec![new_null_array(&DataType::Utf8, rows); schema.fields().len()];
            types::batch(schema.clone(), columns, rows)
        });
        Box::new(nulls.chain([Ok(batch.slice(0, filled))]))
    })
}

fn finish(schema: &SchemaRef, columns: Vec<BinaryBuilder>) -> Result<RecordBatch> {
    let text = |(mut column, field): (BinaryBuilder, &Arc<Field>)| {
        let bytes = column.finish();
        StringArray::try_from_binary(bytes.clone()).map(|text| Arc::new(text) as ArrayRef).map_err(
            |_| {
                let row = bytes
                    .iter()
                    .position(|cell| str::from_utf8(cell.unwrap_or_default()).is_err())
                    .unwrap_or(0);
                Error::data(
                    "the value is not UTF-8; give the file's --encoding, such as windows-1252",
                )
                .in_column(field.name())
                .at_row(row)
            },
        )
    };
    Ok(RecordBatch::try_new(
        schema.clone(),
        columns.into_iter().zip(schema.fields()).map(text).collect::<Result<_>>()?,
    )?)
}
