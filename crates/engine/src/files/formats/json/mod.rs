//! JSON: one record a line, an array of records, or a single document.

mod tokens;

use std::io::{BufRead, BufReader, Read, Write};

use serde::Deserialize;
use serde_json::Value;

pub use tokens::write_string;

use super::limits::{MAX_RECORD, record_too_long, too_deep};
use super::text::BYTE_ORDER_MARK;
use super::{Masking, TextReader};
use crate::files::splice::{self, Edits, Masked, Paths, Place, Scanned, Scanner, Slots};
use arrowmask_core::policy::MAX_DEPTH;
use arrowmask_core::rules::Effect;
use arrowmask_core::{Error, Result};
use tokens::{literal_end, malformed, skip_space, string_end, string_value};

pub fn mask(job: &Masking, reader: TextReader, output: &mut (dyn Write + Send)) -> Result<usize> {
    let slots = Slots::for_text(job.treatment)?;
    let paths = Paths::new(job.treatment, &slots);
    let mut scanner =
        JsonScanner { paths, open: Vec::new(), limit: job.options.limit, scratch: String::new() };
    let writer = reader.writer(job.gzip, job.options)?;
    let records =
        splice::run(&mut scanner, &slots, Vec::new(), reader.text, &writer, output, job.threads)?;
    scanner.paths.finish(records, job.is_partial())?;
    Ok(records)
}

/// An object or array that has not been closed yet.
struct Open {
    closer: u8,
    place: Place,
    is_record: bool,
    /// It lies inside something that is dropped.
    dropped: bool,
    has_members: bool,
    has_output: bool,
}

struct JsonScanner<'a> {
    paths: Paths<'a>,
    /// A stack, and no recursion, so that a piece can end anywhere in a huge document.
    open: Vec<Open>,
    limit: Option<usize>,
    scratch: String,
}

#[derive(Clone, Copy)]
struct Style {
    /// Characters outside ASCII were escaped.
    ascii: bool,
    /// It names a member of an object, and so cannot be null.
    is_name: bool,
}

const NOT_A_RECORD: &str = "a JSON record must be an object";

impl JsonScanner<'_> {
    fn in_record(&self) -> bool {
        self.open.iter().take(2).any(|open| open.is_record)
    }

    /// Takes a closing bracket, or a member up to the end of its scalar or its opening bracket.
    /// Nothing is noted unless all of that is in the input.
    #[inline]
    fn step(
        &mut self,
        input: &[u8],
        from: usize,
        last: bool,
        edits: &mut Edits<Style>,
    ) -> Result<Option<usize>> {
        macro_rules! whole {
            ($piece:expr) => {
                match $piece {
                    Some(piece) => piece,
                    None => return Ok(None),
                }
            };
        }
        let mut at = skip_space(input, from);
        let byte = *whole!(input.get(at));
        if let Some(closed) = self.open.pop_if(|open| open.closer == byte) {
            if closed.dropped {
                edits.remove(from..at + 1);
            }
            if closed.is_record {
                edits.end_record();
            }
            return Ok(Some(at + 1));
        }

        let (mut place, mut comma, mut key) = (self.paths.root(), None, None);
        if let Some(parent) = self.open.last() {
            if parent.has_members {
                (byte == b',')
                    .then_some(())
                    .ok_or_else(|| malformed("a comma or a closing bracket"))?;
                (comma, at) = (Some(at), skip_space(input, at + 1));
            }
            place = parent.place;
            if parent.closer == b'}' {
                (*whole!(input.get(at)) == b'"')
                    .then_some(())
                    .ok_or_else(|| malformed("a name in quotes"))?;
                let (end, escaped) = whole!(string_end(input, at)?);
                let name = &input[at..end];
                if let Some(entry) = place.keys.take() {
                    (key, place.context) = (Some((entry, at..end, escaped)), None);
                } else {
                    place = self.paths.child(place, name, || {
                        Ok(vec![
                            String::from_utf8_lossy(string_value(
                                name,
                                escaped,
                                &mut String::new(),
                            )?)
                            .into(),
                        ])
                    })?;
                    self.paths.check_mentioned()?;
                }
                at = skip_space(input, end);
                (*whole!(input.get(at)) == b':')
                    .then_some(())
                    .ok_or_else(|| malformed("a colon"))?;
                at = skip_space(input, at + 1);
            } else {
                place.context = None;
            }
        }

        let first = *whole!(input.get(at));
        let nests = matches!(first, b'{' | b'[');
        let (end, escaped) = match first {
            b'{' | b'[' => (at + 1, false),
            b'"' => whole!(string_end(input, at)?),
            _ => (whole!(literal_end(input, at, last)?), false),
        };
        let in_record = self.in_record();
        if !in_record && first != b'{' && !(first == b'[' && self.open.is_empty()) {
            return Err(Error::data(NOT_A_RECORD));
        }
        let mut dropped = place.effect == Effect::Drop && (place.is_whole() || !nests);
        if let Some(parent) = self.open.last_mut() {
            dropped |= parent.dropped
                || key
                    .as_ref()
                    .is_some_and(|(entry, ..)| self.paths.effect(*entry) == Effect::Drop);
            match comma {
                _ if dropped => edits.remove(from..end),
                // The members before it were all dropped.
                Some(comma) if !parent.has_output => edits.remove(from..comma + 1),
                _ => {}
            }
            (parent.has_members, parent.has_output) = (true, parent.has_output | !dropped);
        }

        if let Some((entry, span, escaped)) =
            key.filter(|(entry, ..)| !dropped && self.paths.effect(*entry) == Effect::Change)
        {
            edits.mask(
                span.clone(),
                entry,
                Style { is_name: true, ascii: escaped && input[span.clone()].is_ascii() },
                string_value(&input[span], escaped, &mut self.scratch)?,
            );
        }

        let token = &input[at..end];
        if nests {
            if self.open.len() > MAX_DEPTH {
                return Err(too_deep("JSON"));
            }
            let is_record = !in_record && first == b'{';
            self.open.push(Open {
                closer: first + 2,
                place,
                is_record,
                dropped,
                has_members: false,
                has_output: false,
            });
        } else if !matches!(token, b"null" | b"NaN") {
            self.paths.check_scalar(place)?;
            let slot = place.entry.filter(|_| place.effect == Effect::Change && !dropped);
            if slot.is_some() || place.context.is_some() {
                let value = if first == b'"' {
                    string_value(token, escaped, &mut self.scratch)?
                } else {
                    token
                };
                place
                    .context
                    .into_iter()
                    .for_each(|context| edits.set_context(context, value, first != b'"'));
                if let Some(slot) = slot {
                    edits.mask(
                        at..end,
                        slot,
                        Style { is_name: false, ascii: escaped && token.is_ascii() },
                        value,
                    );
                    if first != b'"' {
                        edits.mark_literal(slot);
                    }
                }
            }
        }
        Ok(Some(end))
    }
}

impl<'a> Scanner for JsonScanner<'a> {
    type Style = Style;

    fn scan(
        &mut self,
        input: &[u8],
        mut at: usize,
        pause: usize,
        last: bool,
        edits: &mut Edits<Style>,
    ) -> Result<Scanned> {
        if self.open.is_empty() && input[at..].starts_with(BYTE_ORDER_MARK) {
            at += BYTE_ORDER_MARK.len();
        }
        loop {
            if self.open.len() <= 1 && !self.in_record() {
                if self.open.is_empty() && last && skip_space(input, at) == input.len() {
                    return Ok(Scanned::Finished(input.len(), Vec::new()));
                }
                if self.limit.is_some_and(|limit| edits.row() > limit) {
                    return Ok(Scanned::Finished(
                        at,
                        if self.open.is_empty() { b"\n".into() } else { b"]\n".into() },
                    ));
                }
            }
            // A record's context may come after the values that need it.
            if at >= pause && !(self.paths.has_contexts() && self.in_record()) {
                return Ok(Scanned::Paused(at));
            }
            match self.step(input, at, last, edits)? {
                Some(next) => at = next,
                None => return Ok(Scanned::Hungry(at)),
            }
        }
    }

    fn writer(&self) -> impl Fn(&mut Vec<u8>, Style, Masked) + Sync + use<'a> {
        |output, style, value| match value {
            Masked::Text(text) => tokens::write_string(output, text, style.ascii),
            Masked::Literal(literal) => output.extend_from_slice(literal),
            Masked::Null if style.is_name => output.extend_from_slice(b"\"\""),
            Masked::Null => output.extend_from_slice(b"null"),
        }
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Each record, parsed.
pub fn records(reader: TextReader) -> impl Iterator<Item = Result<Value>> + Send {
    let mut text = BufReader::new(reader.text);
    let mut in_array = false;
    let mut next = move || loop {
        match text.fill_buf()?.first() {
            None if in_array => return Err(malformed("a closing bracket")),
            None => return Ok(None),
            Some(b'{') => {
                // An object ends at its brace, so the parser takes nothing of the next.
                let mut text = text.by_ref().take(MAX_RECORD as u64);
                return match Value::deserialize(&mut serde_json::Deserializer::from_reader(
                    &mut text,
                )) {
                    Ok(record) if depth(&record) > MAX_DEPTH + 1 => Err(too_deep("JSON")),
                    Ok(record) => Ok(Some(record)),
                    Err(error) if error.is_io() => Err(std::io::Error::from(error).into()),
                    Err(_) if text.limit() == 0 => Err(record_too_long()),
                    // The parser's own bound is twice ours.
                    Err(error) if error.to_string().starts_with("recursion") => {
                        Err(too_deep("JSON"))
                    }
                    Err(_) => Err(Error::data("the JSON is malformed, or is not UTF-8")),
                };
            }
            Some(b'[') if !in_array => in_array = true,
            Some(b']') if in_array => in_array = false,
            Some(b',') if in_array => {}
            Some(byte) if byte.is_ascii_whitespace() || BYTE_ORDER_MARK.contains(byte) => {}
            Some(_) => return Err(Error::data(NOT_A_RECORD)),
        }
        text.consume(1);
    };
    std::iter::from_fn(move || next().transpose())
}
