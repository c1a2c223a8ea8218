//! XML records as trees. An attribute is a field whose name starts with `@`, a repeated element is a
//! list, and the text of an element that also has fields is `#text`.

use std::io::{BufReader, Read};

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use serde_json::{Map, Value};

use super::{RowTag, decode, is_markup, malformed};
use crate::files::Options;
use crate::files::formats::TextReader;
use crate::files::formats::limits::{MAX_RECORD, record_too_long, too_deep};
use arrowmask_core::policy::MAX_DEPTH;
use arrowmask_core::{Error, Result};

struct Element {
    name: String,
    fields: Map<String, Value>,
    text: Vec<u8>,
}

fn string(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| Error::data("the file is not UTF-8; give its --encoding"))
}

impl Element {
    fn new(start: &BytesStart) -> Result<Self> {
        let mut fields = Map::new();
        for attribute in start.attributes().with_checks(false) {
            let attribute =
                attribute.map_err(|_| malformed("an attribute is not name=\"value\""))?;
            if !is_markup(attribute.key.as_ref()) {
                let mut value = Vec::new();
                decode(&attribute.value, &mut value)?;
                let name = string([b"@", attribute.key.local_name().as_ref()].concat())?;
                if fields.insert(name.clone(), string(value)?.into()).is_some() {
                    return Err(Error::data("two attributes have this name, their namespaces aside; rename one, or keep the file as XML").in_column(&name));
                }
            }
        }
        Ok(Self { name: string(start.local_name().as_ref().to_vec())?, fields, text: Vec::new() })
    }

    fn into_value(mut self, is_record: bool) -> Result<Value> {
        let text = string(self.text)?;
        if self.fields.is_empty() && !is_record {
            return Ok(if text.is_empty() { Value::Null } else { text.into() });
        }
        if !text.trim().is_empty() {
            self.fields.insert("#text".to_owned(), text.into());
        }
        Ok(self.fields.into())
    }
}

pub fn records(
    reader: TextReader,
    options: &Options,
) -> impl Iterator<Item = Result<Value>> + Send + use<> {
    let rows = RowTag(options.row_tag.clone());
    let mut reader = Reader::from_reader(BufReader::new(reader.text).take(0));
    reader.config_mut().expand_empty_elements = true;
    let (mut buffer, mut depth) = (Vec::new(), 0);
    let (mut has_elements, mut has_records) = (false, false);
    let mut next = move || {
        let mut open: Vec<Element> = Vec::new();
        loop {
            buffer.clear();
            if open.is_empty() {
                reader.get_mut().set_limit(MAX_RECORD as u64);
            }
            let event = reader.read_event_into(&mut buffer);
            if reader.get_ref().limit() == 0 {
                return Err(record_too_long());
            }
            let event = event.map_err(|error| match error {
                quick_xml::Error::Io(error) => error
                    .get_ref()
                    .and_then(|inner| inner.downcast_ref::<Error>())
                    .cloned()
                    .unwrap_or_else(|| std::io::Error::new(error.kind(), error.to_string()).into()),
                _ => malformed("a tag is not closed, or not matched"),
            })?;
            match (event, open.last_mut()) {
                (Event::Start(_), _) if depth > MAX_DEPTH => return Err(too_deep("XML")),
                (Event::Start(start), _) => {
                    if !open.is_empty() || rows.matches(&start, depth) {
                        open.push(Element::new(&start)?);
                        has_records = true;
                    }
                    has_elements |= depth > 0;
                    depth += 1;
                }
                (Event::End(_), _) => {
                    depth -= 1;
                    let Some(mut element) = open.pop() else { continue };
                    let (name, Some(parent)) = (std::mem::take(&mut element.name), open.last_mut())
                    else {
                        return element.into_value(true).map(Some);
                    };
                    let value = element.into_value(false)?;
                    match parent.fields.get_mut(&name) {
                        Some(Value::Array(items)) => items.push(value),
                        Some(first) => *first = vec![first.take(), value].into(),
                        None => drop(parent.fields.insert(name, value)),
                    }
                }
                (Event::Text(text), Some(element)) => element.text.extend_from_slice(&text),
                (Event::CData(text), Some(element)) => element.text.extend_from_slice(&text),
                (Event::GeneralRef(name), Some(element)) => {
                    decode(&[b"&", &name[..], b";"].concat(), &mut element.text)?
                }
                (Event::Text(text), None) if depth == 0 && !text.trim_ascii().is_empty() => {
                    return Err(malformed("there is text outside the root element"));
                }
                (Event::Eof, _) if depth > 0 => return Err(malformed("the file is cut short")),
                (Event::Eof, _) if has_elements && !has_records => {
                    return Err(Error::policy(
                        "no element has the row tag; check --row-tag, and its letter case",
                    ));
                }
                (Event::Eof, _) => return Ok(None),
                _ => {}
            }
        }
    };
    std::iter::from_fn(move || next().transpose())
}
