//! XML, with comments, a processing instruction, and attributes on the root and in the records.

use quick_xml::Reader;
use quick_xml::escape::{escape, unescape};
use quick_xml::events::{BytesStart, Event};
use serde_json::{Map, Value, json};

use super::to_text;
use crate::case::{Asides, Case};

pub fn write(case: &Case, rows: &[Value]) -> String {
    let Asides { comment, root_attribute, .. } = &case.asides;
    let mut file = format!("<?xml version=\"1.0\"?>\n<!-- {comment} -->\n");
    file += &format!("<rows author=\"{root_attribute}\">\n<?note {comment}?>\n");
    for row in rows {
        file += &element("row", row).replace("</row>", &format!("<!-- {comment} --></row>\n"));
    }
    file + "</rows>\n"
}

/// A list is a repeated element. A struct's first field is an attribute, if it is a scalar.
fn element(name: &str, value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(|item| element(name, item)).collect(),
        Value::Object(members) => {
            let mut members = members.iter().peekable();
            let first = members.next_if(|(_, first)| first.is_string() || first.is_number());
            let attribute = first.map_or(String::new(), |(name, first)| {
                format!(" {name}=\"{}\"", escape(to_text(first)))
            });
            let children: String = members.map(|(name, member)| element(name, member)).collect();
            format!("<{name}{attribute}>{children}</{name}>")
        }
        _ => format!("<{name}>{}</{name}>", escape(to_text(value))),
    }
}

/// Every child element is read as a list.
pub fn read(file: &str) -> Vec<Value> {
    let mut reader = Reader::from_str(file);
    reader.config_mut().expand_empty_elements = true;
    let document = content(&mut reader, Map::new());
    document["rows"][0]["row"].as_array().cloned().unwrap_or_default()
}

/// Reads to the end of the element that has these attributes.
fn content(reader: &mut Reader<&[u8]>, mut members: Map<String, Value>) -> Value {
    let mut escaped = String::new();
    loop {
        match reader.read_event().unwrap() {
            Event::Start(start) => {
                let child = content(reader, attributes(&start));
                let siblings = members.entry(utf8(start.name().as_ref())).or_insert(json!([]));
                siblings.as_array_mut().unwrap().push(child);
            }
            Event::Text(text) => escaped += utf8(&text),
            Event::GeneralRef(name) => escaped += &format!("&{};", utf8(&name)),
            Event::End(_) | Event::Eof => break,
            _ => {}
        }
    }
    if members.is_empty() { unescape(&escaped).unwrap().into() } else { members.into() }
}

fn attributes(start: &BytesStart) -> Map<String, Value> {
    let mut members = Map::new();
    for attribute in start.attributes().map(Result::unwrap) {
        let value = unescape(utf8(&attribute.value)).unwrap();
        members.insert(format!("@{}", utf8(attribute.key.as_ref())), value.into());
    }
    members
}

fn utf8(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}
