//! XML: each element with the row tag is a record, and its attributes and children are fields.

mod records;

use std::io::Write;
use std::ops::Range;

use quick_xml::Reader;
use quick_xml::errors::Error as XmlError;
use quick_xml::events::{BytesStart, Event};

pub use records::records;

use super::limits::too_deep;
use super::text::BYTE_ORDER_MARK;
use super::{Masking, TextReader};
use crate::files::splice::{self, Edits, Masked, Paths, Place, Scanned, Scanner, Slots};
use arrowmask_core::policy::{MAX_DEPTH, Others};
use arrowmask_core::rules::Effect;
use arrowmask_core::{Error, Result};

pub fn mask(job: &Masking, reader: TextReader, output: &mut (dyn Write + Send)) -> Result<usize> {
    let slots = Slots::for_text(job.treatment)?;
    let paths = Paths::new(job.treatment, &slots);
    if job
        .options
        .output_encoding
        .as_ref()
        .is_some_and(|name| !name.to_lowercase().starts_with("utf"))
    {
        return Err(Error::policy(
            "XML is written in the encoding that it came in, in UTF-8 or in UTF-16",
        ));
    }
    let rows = RowTag(job.options.row_tag.clone());
    let mut scanner = XmlScanner {
        paths,
        rows,
        open: Vec::new(),
        names: Vec::new(),
        limit: job.options.limit,
        started: false,
        is_recoded: job.options.output_encoding.is_some(),
        scratch: Vec::new(),
    };
    let writer = reader.writer(job.gzip, job.options)?;
    let records =
        splice::run(&mut scanner, &slots, Vec::new(), reader.text, &writer, output, job.threads)?;
    scanner.paths.finish(records, job.is_partial())?;
    Ok(records)
}

/// The name of a record's element. With none, each child of the root is a record.
struct RowTag(Option<String>);

impl RowTag {
    fn matches(&self, element: &BytesStart, depth: usize) -> bool {
        let named = |tag: &String| {
            [element.name().as_ref(), element.local_name().as_ref()].contains(&tag.as_bytes())
        };
        self.0.as_ref().map_or(depth == 1, named)
    }
}

/// The parser's own text may quote the document.
fn malformed(cause: &str) -> Error {
    Error::data(format!("the XML is malformed: {cause}"))
}

/// Where the declaration at the start of `text` names an encoding, and that name.
pub fn declared_encoding(text: &[u8]) -> Option<(Range<usize>, String)> {
    let declaration =
        &text[..memchr::memchr(b'>', text).filter(|_| text.starts_with(b"<?xml "))?];
    let start = memchr::memmem::find(declaration, b"encoding")?;
    let mut quotes = memchr::memchr2_iter(b'"', b'\'', &declaration[start..]).map(|at| start + at);
    let (open, close) = (quotes.next()?, quotes.next()?);
    Some((start - 1..close + 1, String::from_utf8_lossy(&text[open + 1..close]).into()))
}

/// Attributes that belong to XML itself, and hold no data.
fn is_markup(name: &[u8]) -> bool {
    name.starts_with(b"xmlns:")
        || matches!(
            name,
            b"xmlns"
                | b"xml:lang"
                | b"xml:space"
                | b"xsi:nil"
                | b"xsi:type"
                | b"xsi:schemaLocation"
                | b"xsi:noNamespaceSchemaLocation"
        )
}

/// Appends the text of character data, references and CDATA sections, without the comments among them.
fn decode(raw: &[u8], text: &mut Vec<u8>) -> Result<()> {
    let mut raw = str::from_utf8(raw)
        .map_err(|_| Error::data("the value is not UTF-8; give the file's --encoding"))?;
    while !raw.is_empty() {
        let (escaped, markup) = raw.split_at(raw.find('<').unwrap_or(raw.len()));
        text.extend(
            quick_xml::escape::unescape(escaped)
                .map_err(|_| malformed("a value has an unknown entity"))?
                .bytes(),
        );
        raw = if let Some((literal, rest)) =
            markup.strip_prefix("<![CDATA[").and_then(|inside| inside.split_once("]]>"))
        {
            text.extend(literal.bytes());
            rest
        } else {
            let closing = match markup.as_bytes() {
                [] => break,
                [_, b'?', ..] => "?>",
                _ => "-->",
            };
            markup.split_once(closing).ok_or_else(|| malformed("a bare < must be written &lt;"))?.1
        };
    }
    Ok(())
}

/// An element that has not been closed yet.
#[derive(Clone, Copy)]
struct Open {
    place: Place,
    /// Where its name starts in the scanner's `names`.
    name: usize,
    in_record: bool,
    is_record: bool,
    dropped: bool,
}

struct XmlScanner<'a> {
    paths: Paths<'a>,
    rows: RowTag,
    open: Vec<Open>,
    names: Vec<u8>,
    limit: Option<usize>,
    started: bool,
    is_recoded: bool,
    scratch: Vec<u8>,
}

/// How a value is escaped.
#[derive(Clone, Copy)]
pub struct Style {
    /// The quote around it, if it is an attribute's.
    pub quote: Option<u8>,
    /// Line breaks and other controls are written as numbers, which a reader does not normalise.
    pub controls: bool,
    /// So are characters outside ASCII.
    pub ascii: bool,
}

impl XmlScanner<'_> {
    fn in_record(&self) -> bool {
        self.open.last().is_some_and(|open| open.in_record)
    }

    /// A field can be named with or without its namespace prefix.
    fn field(&mut self, parent: Place, mark: &str, name: &[u8]) -> Result<Place> {
        self.scratch.clear();
        self.scratch.extend_from_slice(mark.as_bytes());
        self.scratch.extend_from_slice(name);
        self.paths.child(parent, &self.scratch, || {
            let name = String::from_utf8_lossy(name);
            let local = name.rsplit(':').next().unwrap_or_default();
            Ok(vec![format!("{mark}{name}"), format!("{mark}{local}")])
        })
    }

    /// Outside the records, paths start with `/` and the root's name, and matter only where there is a value.
    fn outside(&mut self, attribute: Option<&[u8]>) -> Result<Place> {
        let ends = self.open.iter().skip(1).map(|open| open.name).chain([self.names.len()]);
        let names: Vec<Vec<u8>> = self
            .open
            .iter()
            .zip(ends)
            .map(|(open, end)| self.names[open.name..end].to_vec())
            .collect();
        let mut place = self.paths.root();
        for (depth, name) in names.iter().enumerate() {
            place = self.field(place, if depth == 0 { "/" } else { "" }, name)?;
        }
        attribute.map_or(Ok(place), |name| self.field(place, "@", name))
    }

    fn value(
        &mut self,
        input: &[u8],
        span: Range<usize>,
        place: Place,
        quote: Option<u8>,
        edits: &mut Edits<Style>,
    ) -> Result<()> {
        self.paths.check_mentioned()?;
        self.paths.check_scalar(place)?;
        let slot = place.entry.filter(|_| place.effect == Effect::Change);
        if slot.is_none() && place.context.is_none() {
            return Ok(());
        }
        let raw = &input[span.clone()];
        let plain = memchr::memchr2(b'&', b'<', raw).is_none();
        if !plain {
            self.scratch.clear();
            decode(raw, &mut self.scratch)?;
        }
        let value = if plain { raw } else { &self.scratch };
        place.context.into_iter().for_each(|context| edits.set_context(context, value, false));
        let references = !plain && raw.windows(2).any(|pair| pair == b"&#");
        if let Some(slot) = slot {
            if !self.in_record() && self.paths.columns().entries()[slot].rule.context.is_some() {
                return Err(Error::policy("a value outside the records has no context"));
            }
            let style = Style { quote, controls: references, ascii: references && raw.is_ascii() };
            edits.mask(span, slot, style, value);
        }
        Ok(())
    }

    /// Takes all that lies between two tags as one value. `notes` are the comments and processing
    /// instructions in it: they may hold anything, so they stay only where the text around them would.
    fn content(
        &mut self,
        input: &[u8],
        span: Range<usize>,
        has_text: bool,
        notes: &[Range<usize>],
        edits: &mut Edits<Style>,
    ) -> Result<()> {
        let Some(open) = self.open.last().copied().filter(|_| has_text) else {
            let open = self.open.last();
            let rule_keeps = open
                .filter(|open| open.in_record && open.place.entry.is_some())
                .map(|open| open.place.effect == Effect::Keep);
            if has_text {
                return Err(malformed("there is text outside the root element"));
            } else if open.is_some_and(|open| open.dropped) {
                edits.remove(span);
            } else if !rule_keeps.unwrap_or(self.paths.columns().others == Others::Keep) {
                notes.iter().for_each(|note| edits.remove(note.clone()));
            }
            return Ok(());
        };
        let place = match open {
            Open { is_record: true, .. } => self.field(open.place, "", b"#text")?,
            Open { in_record: true, .. } => open.place,
            _ => self.outside(None)?,
        };
        if open.dropped || place.effect == Effect::Drop {
            edits.remove(span.clone());
        }
        self.value(input, span, place, None, edits)
    }

    fn start(
        &mut self,
        input: &[u8],
        span: Range<usize>,
        element: &BytesStart,
        edits: &mut Edits<Style>,
    ) -> Result<()> {
        if self.open.len() > MAX_DEPTH {
            return Err(too_deep("XML"));
        }
        let mut open = Open {
            place: self.paths.root(),
            name: self.names.len(),
            in_record: true,
            is_record: false,
            dropped: false,
        };
        match self.open.last().copied().filter(|parent| parent.in_record) {
            Some(parent) => {
                open.place = self.field(parent.place, "", element.name().as_ref())?;
                open.dropped = open.place.effect == Effect::Drop && open.place.is_whole();
                self.paths.check_mentioned()?;
            }
            None => {
                open.is_record = self.rows.matches(element, self.open.len());
                open.in_record = open.is_record;
            }
        }
        self.names.extend_from_slice(element.name().as_ref());
        self.open.push(open);
        if open.dropped {
            edits.remove(span);
            return Ok(());
        }
        let offset = |part: &[u8]| part.as_ptr().addr() - input.as_ptr().addr();
        for attribute in element.attributes().with_checks(false) {
            let attribute =
                attribute.map_err(|_| malformed("an attribute is not name=\"value\""))?;
            let name = attribute.key.into_inner();
            if is_markup(name) {
                continue;
            }
            let place = if open.in_record {
                self.field(open.place, "@", name)?
            } else {
                self.outside(Some(name))?
            };
            let value = offset(&attribute.value)..offset(&attribute.value) + attribute.value.len();
            if place.effect == Effect::Drop {
                edits.remove(input[..offset(name)].trim_ascii_end().len()..value.end + 1);
            }
            self.value(input, value.clone(), place, Some(input[value.end]), edits)?;
        }
        Ok(())
    }

    /// `name` is `None` for an element that closes itself.
    fn end(
        &mut self,
        span: Range<usize>,
        name: Option<&[u8]>,
        edits: &mut Edits<Style>,
    ) -> Result<()> {
        let open =
            self.open.pop().filter(|open| name.is_none_or(|name| self.names[open.name..] == *name));
        let open = open.ok_or_else(|| malformed("an end tag does not match its start tag"))?;
        self.names.truncate(open.name);
        if open.dropped && name.is_some() {
            edits.remove(span);
        }
        if open.is_record {
            edits.end_record();
        }
        Ok(())
    }

    fn closing_tags(&mut self) -> Vec<u8> {
        let tags = self
            .open
            .drain(..)
            .rev()
            .map(|open| [b"\n</", &self.names.split_off(open.name)[..], b">"].concat());
        tags.flatten().chain(*b"\n").collect()
    }
}

impl<'a> Scanner for XmlScanner<'a> {
    type Style = Style;

    fn scan(
        &mut self,
        input: &[u8],
        mut at: usize,
        pause: usize,
        last: bool,
        edits: &mut Edits<Style>,
    ) -> Result<Scanned> {
        // The parser would skip it without counting it.
        while input[at..].starts_with(BYTE_ORDER_MARK) {
            if self.started {
                return Err(malformed("a value starts with a byte-order mark"));
            }
            at += BYTE_ORDER_MARK.len();
        }
        let base = at;
        let mut reader = Reader::from_reader(&input[base..]);
        (reader.config_mut().check_end_names, reader.config_mut().allow_unmatched_ends) =
            (false, true);
        let (mut has_text, mut notes) = (false, Vec::new());
        loop {
            let start = base + reader.buffer_position() as usize;
            let event = reader.read_event();
            let span = start..base + reader.buffer_position() as usize;
            match &event {
                Ok(Event::Text(text)) => has_text |= !text.trim_ascii().is_empty(),
                Ok(Event::CData(_) | Event::GeneralRef(_)) => has_text = true,
                Ok(Event::Comment(_) | Event::PI(_)) => notes.push(span),
                Ok(Event::Eof) if last && self.open.is_empty() => {
                    self.content(input, at..start, has_text, &notes, edits)?;
                    return Ok(Scanned::Finished(input.len(), Vec::new()));
                }
                Ok(Event::Eof) | Err(XmlError::Syntax(_)) if span.end + 16 >= input.len() => {
                    return Ok(Scanned::Hungry(at));
                }
                Err(_) if !last && span.end + 16 >= input.len() => return Ok(Scanned::Hungry(at)),
                Ok(Event::Eof) | Err(_) => {
                    return Err(malformed(
                        "a tag or a reference is not closed; a bare & must be written &amp;",
                    ));
                }
                Ok(Event::DocType(declaration)) if declaration.contains(&b'[') => {
                    return Err(Error::data(
                        "the XML declares entities of its own, whose values could not be masked; expand them first",
                    ));
                }
                Ok(tag) => {
                    if let (Event::Start(element) | Event::Empty(element), false) =
                        (tag, self.in_record())
                        && self.limit.is_some_and(|limit| {
                            edits.row() > limit && self.rows.matches(element, self.open.len())
                        })
                    {
                        return Ok(Scanned::Finished(at, self.closing_tags()));
                    }
                    self.content(
                        input,
                        at..start,
                        std::mem::take(&mut has_text),
                        &std::mem::take(&mut notes),
                        edits,
                    )?;
                    (at, self.started) = (span.end, true);
                    match tag {
                        Event::Start(element) => self.start(input, span, element, edits)?,
                        Event::Empty(element) => self
                            .start(input, span.clone(), element, edits)
                            .and_then(|()| self.end(span, None, edits))?,
                        Event::Decl(_) if self.is_recoded => {
                            // UTF-8 and UTF-16 need no declaring.
                            let declared = declared_encoding(&input[span]);
                            declared.into_iter().for_each(|(attribute, _)| {
                                edits.remove(start + attribute.start..start + attribute.end)
                            });
                        }
                        Event::End(element) => {
                            self.end(span, Some(element.name().as_ref()), edits)?
                        }
                        _ => {}
                    }
                    // A record's context may come after the values that need it.
                    let needs_record = self.paths.has_contexts() && self.in_record();
                    if at >= pause && !needs_record && input.get(at).is_some_and(u8::is_ascii) {
                        return Ok(Scanned::Paused(at));
                    }
                }
            }
        }
    }

    fn writer(&self) -> impl Fn(&mut Vec<u8>, Style, Masked) + Sync + use<'a> {
        |output, style, value| {
            if let Masked::Text(text) | Masked::Literal(text) = value {
                escape(output, text, style);
            }
        }
    }
}

pub fn escape(output: &mut Vec<u8>, text: &[u8], Style { quote, controls, ascii }: Style) {
    if !controls
        && !text.iter().any(|&byte| matches!(byte, b'&' | b'<' | b'>') || Some(byte) == quote)
    {
        return output.extend_from_slice(text);
    }
    for character in String::from_utf8_lossy(text).chars() {
        match character {
            '&' => output.extend(b"&amp;"),
            '<' => output.extend(b"&lt;"),
            '>' => output.extend(b"&gt;"),
            '"' if quote == Some(b'"') => output.extend(b"&quot;"),
            '\'' if quote == Some(b'\'') => output.extend(b"&apos;"),
            // No reference stands for a NUL.
            '\u{1}'.. if controls && character.is_control() || ascii && !character.is_ascii() => {
                output.extend(format!("&#{};", character as u32).bytes())
            }
            _ => output.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
}
