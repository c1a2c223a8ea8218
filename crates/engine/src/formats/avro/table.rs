//! Avro as Arrow tables, for reading and converting.

use std::collections::HashMap;
use std::io::{BufReader, Cursor, Read};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_avro::reader::ReaderBuilder;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroOcfFormat;
use arrow_schema::{FieldRef, Schema};

use super::container::{Codec, Header, damaged};
use super::{Blocks, PIECE, PIECE_ROWS, chosen_codec};
use crate::dataset::{Batches, Chunk, Table};
use crate::formats::Target;
use arrowmask_core::column::types::{cast, decoded, map_leaves};
use arrowmask_core::limits::batch_rows;
use arrowmask_core::stamps::Stamps;
use arrowmask_core::{Error, Result};
use arrowmask_storage::store::Input;

pub fn read(input: &Input) -> Result<Table> {
    let mut input = BufReader::new(input.stream());
    let header = Header::read(&mut input)?;
    let avro_schema = super::Schema::parse(&header.schema)?;
    avro_schema.check_extent()?;
    let rows = batch_rows(avro_schema.types[0].extent.columns).min(PIECE_ROWS);
    let (stamps, mut plain) = (header.stamps.clone(), header.clone());
    // Blocks are unpacked here, so that the limit on their size and the check of their end hold.
    plain.codec = Codec::Null;
    let decode = {
        let plain = plain.clone();
        move |block: Vec<u8>| {
            ReaderBuilder::new()
                .with_batch_size(rows)
                .build(BufReader::new(Cursor::new(plain.to_bytes()).chain(Cursor::new(block))))
        }
    };
    // With no rows, the library's text can quote no value.
    let empty = decode(Vec::new()).map_err(|error| {
        Error::data(format!("the Avro schema cannot be read as a table ({error}); if a record holds itself, the file can only be masked into Avro"))
    })?;
    let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
    let metadata: HashMap<String, String> =
        header.others.iter().map(|(name, entry)| (text(name), text(entry))).collect();
    let schema = Arc::new(
        stamps.spread_over(&Schema::new_with_metadata(empty.schema().fields().clone(), metadata)),
    );
    let (batch_schema, codec) = (schema.clone(), header.codec);
    let load = Arc::new(move |blocks: Blocks| -> Result<Batches> {
        let records = blocks.records(codec)?;
        // The library trusts the count, and on a wrong one may never end.
        let mut rest = &records[..];
        for _ in 0..avro_schema.check_count(0, blocks.rows, rest)? {
            avro_schema.skip(0, &mut rest, 0)?;
        }
        if !rest.is_empty() {
            return Err(damaged());
        }
        let (batches, schema) = (decode(plain.block(blocks.rows, records)?)?, batch_schema.clone());
        Ok(Box::new(batches.map(move |batch| {
            Ok(RecordBatch::try_new(schema.clone(), batch?.columns().to_vec())?)
        })))
    });
    let pieces = std::iter::from_fn(move || {
        Blocks::read(&header, &mut input, 8 * PIECE, PIECE_ROWS).transpose()
    });
    Ok(Table::new(
        schema,
        pieces.map(move |blocks| {
            let (blocks, load) = (blocks?, load.clone());
            Ok(Chunk::lazy(blocks.rows, move || load(blocks)))
        }),
    ))
}

pub fn write(table: Table, target: Target) -> Result<usize> {
    let is_valid = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if let Some(field) = table.schema.fields().iter().find(|field| !is_valid(field.name())) {
        return Err(Error::policy(
            "an Avro name has only letters, digits and _; rename it with `select`",
        )
        .in_column(field.name()));
    }
    // The library has no setting for the level, so its plain blocks are compressed here.
    let encode = |batch: &RecordBatch| {
        let plain = |field: &FieldRef| {
            map_leaves(&Stamps::default().attach(field).into(), &mut |leaf| {
                leaf.clone().with_data_type(decoded(leaf.data_type()).clone())
            })
        };
        let schema = Schema::new(batch.schema().fields().iter().map(plain).collect::<Vec<_>>());
        let columns = batch
            .columns()
            .iter()
            .zip(schema.fields())
            .map(|(column, field)| cast(column, field.data_type()))
            .collect::<Result<_>>()?;
        let unwritable = |error: arrow_avro::errors::AvroError| {
            Error::policy(format!("the table cannot be written as Avro: {error}"))
        };
        let mut writer = WriterBuilder::new(schema.clone())
            .build::<_, AvroOcfFormat>(Vec::new())
            .map_err(unwritable)?;
        writer.write(&RecordBatch::try_new(Arc::new(schema), columns)?).map_err(
            |error| match error {
                _ if batch.num_rows() == 0 => unwritable(error),
                // The library's text may quote the value.
                _ => Error::data(
                    "a value is beyond what its Avro type holds; cast the column with `select`",
                ),
            },
        )?;
        let mut file = Cursor::new(writer.into_inner());
        let plain = Header::read(&mut file)?;
        Ok::<_, Error>((plain.read_block(&mut file)?.unwrap_or_default(), plain.schema))
    };
    let (_, schema) = encode(&RecordBatch::new_empty(table.schema.clone()))?;
    let header = Header::new(
        schema,
        chosen_codec(target.options)?.unwrap_or(Codec::Snappy),
        Stamps::gathered_from(&table.schema),
    )?;
    target.output.write_all(&header.to_bytes())?;
    table.each(
        target.threads,
        |_, batch| encode(&batch).and_then(|((count, records), _)| header.block(count, records)),
        |block| Ok(target.output.write_all(&block)?),
    )
}
