//! JSON lines, which leave null fields out, and one document, which spells them.

use serde_json::{Deserializer, Value};

pub fn write_lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{}\n", without_nulls(row))).collect()
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(members) => {
            let present = members.iter().filter(|(_, member)| !member.is_null());
            present.map(|(name, member)| (name.clone(), without_nulls(member))).collect()
        }
        _ => value.clone(),
    }
}

pub fn write_document(rows: &[Value]) -> String {
    serde_json::to_string_pretty(rows).unwrap()
}

pub fn read(file: &str) -> Vec<Value> {
    let mut rows = Vec::new();
    for value in Deserializer::from_str(file).into_iter() {
        match value.unwrap() {
            Value::Array(all) => rows.extend(all),
            row => rows.push(row),
        }
    }
    rows
}
