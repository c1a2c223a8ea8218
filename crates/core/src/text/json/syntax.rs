//! The pieces of JSON. Each function gives `None` if the input ends before the piece does.

use wide::u8x16;

use crate::{Error, Result};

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
        let Some(found) = input.get(at..).and_then(next_special) else {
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

/// Most strings are short, and a call to search them would cost more than the search.
#[inline(always)]
fn next_special(bytes: &[u8]) -> Option<usize> {
    let mut skipped = 0;
    for &lane in bytes.as_chunks::<16>().0.iter().take(4) {
        let lane = u8x16::from_array(lane);
        let [quote, backslash, line] =
            [b'"', b'\\', b'\n'].map(|byte| lane.simd_eq(u8x16::splat(byte)));
        let found = (quote | backslash | line).to_bitmask();
        if found != 0 {
            return Some(skipped + found.trailing_zeros() as usize);
        }
        skipped += 16;
    }
    memchr::memchr3(b'"', b'\\', b'\n', &bytes[skipped..]).map(|found| skipped + found)
}

/// Appends the text of a string that has escapes, given with its quotes.
pub fn unescape(token: &[u8], text: &mut Vec<u8>) -> Result<()> {
    let (start, mut rest) = (text.len(), &token[1..token.len() - 1]);
    while let Some(backslash) = rest.iter().position(|&byte| byte == b'\\') {
        let Some(&plain @ (b'\\' | b'"' | b'/')) = rest.get(backslash + 1) else {
            let decoded: String = serde_json::from_slice(token)
                .map_err(|_| Error::data("a JSON string has a bad escape, or is not UTF-8"))?;
            text.truncate(start);
            text.extend_from_slice(decoded.as_bytes());
            return Ok(());
        };
        text.extend_from_slice(&rest[..backslash]);
        text.push(plain);
        rest = &rest[backslash + 2..];
    }
    text.extend_from_slice(rest);
    Ok(())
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
    } else if value.iter().all(|&byte| byte >= b' ' && (byte < 0x80 || !ascii)) {
        for &byte in value {
            if byte == b'"' || byte == b'\\' {
                output.push(b'\\');
            }
            output.push(byte);
        }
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
