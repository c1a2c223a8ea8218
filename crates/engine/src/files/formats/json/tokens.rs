//! The pieces of JSON. Each function gives `None` if the input ends before the piece does.

use arrowmask_core::{Error, Result};

pub fn malformed(expected: &str) -> Error {
    Error::data(format!("the JSON is malformed: {expected} should come next"))
}

#[inline]
pub fn skip_space(input: &[u8], mut at: usize) -> usize {
    while matches!(input.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

/// The end of the string whose opening quote is at `start`, and whether it has escapes.
#[inline]
pub fn string_end(input: &[u8], start: usize) -> Result<Option<(usize, bool)>> {
    let (mut at, mut escaped) = (start + 1, false);
    loop {
        // A raw line break is looked for too: past a lost quote, other records would pass as this value.
        let Some(found) =
            input.get(at..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest))
        else {
            return Ok(None);
        };
        at += found;
        match input[at] {
            b'"' => return Ok(Some((at + 1, escaped))),
            b'\\' => (at, escaped) = (at + 2, true),
            _ => return Err(malformed("a closing quote")),
        }
    }
}

/// The text of a string, given with its quotes.
#[inline]
pub fn string_value<'a>(
    token: &'a [u8],
    escaped: bool,
    scratch: &'a mut String,
) -> Result<&'a [u8]> {
    if !escaped {
        return Ok(&token[1..token.len() - 1]);
    }
    *scratch = serde_json::from_slice(token)
        .map_err(|_| Error::data("a JSON string has a bad escape, or is not UTF-8"))?;
    Ok(scratch.as_bytes())
}

/// The end of the number, boolean or null at `start`.
#[inline]
pub fn literal_end(input: &[u8], start: usize, last: bool) -> Result<Option<usize>> {
    let length = input[start..]
        .iter()
        .take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'+' | b'.'))
        .count();
    if start + length == input.len() && !last {
        return Ok(None);
    }
    match &input[start..start + length] {
        // Python writes the last three.
        b"true" | b"false" | b"null" | b"NaN" | b"Infinity" | b"-Infinity" => {
            Ok(Some(start + length))
        }
        number @ [b'0'..=b'9' | b'-', ..]
            if number.iter().all(|byte| b"0123456789+-.eE".contains(byte)) =>
        {
            Ok(Some(start + length))
        }
        _ => Err(malformed("a value")),
    }
}

/// Writes a string. With `ascii`, other characters are escaped, as the original's were.
pub fn write_string(output: &mut Vec<u8>, value: &[u8], ascii: bool) {
    output.push(b'"');
    if value.iter().fold(true, |plain, &byte| {
        plain & (byte >= b' ') & (byte != b'"') & (byte != b'\\') & (byte < 0x80 || !ascii)
    }) {
        output.extend_from_slice(value);
    } else {
        for character in String::from_utf8_lossy(value).chars() {
            match character {
                '"' | '\\' => output.extend([b'\\', character as u8]),
                '\n' => output.extend(b"\\n"),
                '\r' => output.extend(b"\\r"),
                '\t' => output.extend(b"\\t"),
                _ if character < ' ' || ascii && !character.is_ascii() => {
                    character
                        .encode_utf16(&mut [0; 2])
                        .iter()
                        .for_each(|unit| output.extend(format!("\\u{unit:04x}").bytes()));
                }
                _ => output.extend(character.encode_utf8(&mut [0; 4]).bytes()),
            }
        }
    }
    output.push(b'"');
}
