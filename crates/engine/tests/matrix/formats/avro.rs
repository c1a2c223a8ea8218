//! Avro, with header entries, docs, defaults and properties of fields.

use arrow_avro::reader::ReaderBuilder;
use serde_json::{Value, json};

use crate::arrow;
use crate::case::{Asides, Case};
use crate::schema::{Field, Kind, SECRET};

const SYNC: &[u8; 16] = b"0123456789abcdef";

pub fn write(case: &Case, rows: &[Value]) -> Vec<u8> {
    let schema = record_schema("row", &case.fields, &case.asides).to_string();
    let header = [
        ("avro.schema", &*schema),
        ("avro.codec", "null"),
        ("remark", &case.asides.remark),
        ("description", &case.asides.description),
    ];
    let header =
        header.map(|(name, text)| [sized(name.as_bytes()), sized(text.as_bytes())].concat());
    let records: Vec<u8> = rows.iter().flat_map(|row| record(&case.fields, row)).collect();
    let count = long(rows.len() as i64);
    [b"Obj\x01", &*blocks(header.into()), SYNC, &count, &sized(&records), SYNC].concat()
}

/// Null is the first branch of each union, but for one field, so that its default can be text.
fn null_branch(field: &Field) -> usize {
    usize::from(field.name == SECRET)
}

fn record_schema(name: &str, fields: &[Field], asides: &Asides) -> Value {
    let describe = |field: &Field| {
        let mut branches = vec![schema(&field.name, &field.kind, asides)];
        branches.insert(null_branch(field), "null".into());
        json!({
            "name": field.name,
            "type": branches,
            "default": if null_branch(field) == 0 { None } else { Some(&asides.description) },
            "doc": asides.description,
            "remark": asides.remark,
        })
    };
    let fields: Value = fields.iter().map(describe).collect();
    json!({"type": "record", "name": name, "doc": asides.description, "fields": fields})
}

fn schema(name: &str, kind: &Kind, asides: &Asides) -> Value {
    match kind {
        Kind::Text => "string".into(),
        Kind::Integer => "long".into(),
        Kind::Struct(fields) => record_schema(name, fields, asides),
        Kind::List(item) => json!({"type": "array", "items": ["null", schema(name, item, asides)]}),
        Kind::Map(inner) => json!({"type": "map", "values": ["null", schema(name, inner, asides)]}),
    }
}

fn record(fields: &[Field], value: &Value) -> Vec<u8> {
    let member = |field: &Field| union(&field.kind, &value[&field.name], null_branch(field) as i64);
    fields.iter().flat_map(member).collect()
}

fn union(kind: &Kind, value: &Value, null_branch: i64) -> Vec<u8> {
    let body = match (kind, value) {
        (Kind::Text, Value::String(text)) => sized(text.as_bytes()),
        (Kind::Integer, Value::Number(number)) => long(number.as_i64().unwrap()),
        (Kind::Struct(fields), Value::Object(_)) => record(fields, value),
        (Kind::List(item), Value::Array(items)) => {
            blocks(items.iter().map(|value| union(item, value, 0)).collect())
        }
        (Kind::Map(inner), Value::Object(entries)) => {
            let entry =
                |(key, value): (&String, _)| [sized(key.as_bytes()), union(inner, value, 0)];
            blocks(entries.iter().map(|pair| entry(pair).concat()).collect())
        }
        _ => return long(null_branch),
    };
    [long(1 - null_branch), body].concat()
}

fn blocks(items: Vec<Vec<u8>>) -> Vec<u8> {
    let end = if items.is_empty() { Vec::new() } else { long(0) };
    [long(items.len() as i64), items.concat(), end].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&long(bytes.len() as i64), bytes].concat()
}

/// A zigzag varint.
fn long(number: i64) -> Vec<u8> {
    let (mut rest, mut bytes) = (((number << 1) ^ (number >> 63)) as u64, Vec::new());
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

pub fn read(file: &[u8]) -> Vec<Value> {
    let reader = ReaderBuilder::new().build(file).unwrap();
    reader.flat_map(|batch| arrow::rows(batch.unwrap())).collect()
}
