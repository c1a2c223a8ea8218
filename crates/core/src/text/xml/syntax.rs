//! XML's escapes, and the parts of it that are no data.

use std::ops::Range;

use crate::{Error, Result};

/// The parser's own text may quote the document.
pub fn malformed(cause: &str) -> Error {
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
pub fn is_markup(name: &[u8]) -> bool {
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
pub fn unescape(raw: &[u8], text: &mut Vec<u8>) -> Result<()> {
    let mut raw = str::from_utf8(raw)
        .map_err(|_| Error::data("the value is not UTF-8; give the file's `encoding`"))?;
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

/// How a value is escaped.
#[derive(Clone, Copy)]
pub struct Escapes {
    /// The quote around it, if it is an attribute's.
    pub quote: Option<u8>,
    /// Line breaks and other controls are written as numbers, which a reader does not normalise.
    pub controls: bool,
    /// So are characters outside ASCII.
    pub ascii: bool,
}

pub fn escape(output: &mut Vec<u8>, text: &[u8], Escapes { quote, controls, ascii }: Escapes) {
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
