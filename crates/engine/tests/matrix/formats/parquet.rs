//! Parquet, with footer entries, field metadata, dictionaries and statistics.

use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder as ReaderBuilder;
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ArrowWriter};
use parquet::file::metadata::KeyValue;
use serde_json::Value;

use crate::arrow;
use crate::case::Case;

pub fn write(case: &Case, rows: &[Value]) -> Vec<u8> {
    let batch = arrow::batch(case, rows);
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    for (name, text) in batch.schema().metadata().iter() {
        writer.append_key_value_metadata(KeyValue::new(name.clone(), text.clone()));
    }
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn open(file: &[u8]) -> ReaderBuilder<Bytes> {
    ReaderBuilder::try_new(Bytes::copy_from_slice(file)).unwrap()
}

pub fn read(file: &[u8]) -> Vec<Value> {
    open(file).build().unwrap().flat_map(|batch| arrow::rows(batch.unwrap())).collect()
}

/// The Arrow schema, which the footer holds as base64.
pub fn arrow_schema(file: &[u8]) -> Vec<u8> {
    let reader = open(file);
    let entries = reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let schemas = entries.filter(|entry| entry.key == ARROW_SCHEMA_META_KEY);
    let texts = schemas.filter_map(|entry| entry.value.as_ref());
    texts.flat_map(|text| base64_simd::STANDARD.decode_to_vec(text).unwrap()).collect()
}
