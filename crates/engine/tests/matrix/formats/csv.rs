//! CSV, with a title above the header.

use std::mem::take;

use serde_json::{Map, Value};

use super::to_text;
use crate::case::Case;

pub fn write(case: &Case, rows: &[Value]) -> String {
    let names: Vec<&str> = case.fields.iter().map(|field| &*field.name).collect();
    let mut file = format!("Export for {}\n{}\n", case.asides.description, names.join(","));
    for row in rows {
        let cells: Vec<String> = names.iter().map(|name| cell(&row[name])).collect();
        file += &(cells.join(",") + "\n");
    }
    file
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) if text.contains([',', '"']) => {
            format!("\"{}\"", text.replace('"', "\"\""))
        }
        _ => to_text(value),
    }
}

/// A nested value is JSON text in its cell.
pub fn read(file: &str) -> Vec<Value> {
    let mut lines = file.lines().map(split);
    let names = lines.next().unwrap_or_default();
    let parse = |cell: String| match serde_json::from_str(&cell) {
        Ok(nested @ (Value::Array(_) | Value::Object(_))) => nested,
        _ => cell.into(),
    };
    let row = |cells: Vec<String>| {
        assert_eq!(cells.len(), names.len(), "a row does not fit the header");
        names.iter().cloned().zip(cells.into_iter().map(parse)).collect::<Map<_, _>>().into()
    };
    lines.map(row).collect()
}

fn split(line: &str) -> Vec<String> {
    let (mut cells, mut cell, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => cell.push('"'),
            '"' if is_quoted || cell.is_empty() => is_quoted = !is_quoted,
            ',' if !is_quoted => cells.push(take(&mut cell)),
            _ => cell.push(character),
        }
    }
    cells.push(cell);
    cells
}
