//! Finds the part of an e-mail address that is kept.

use crate::rules::symbols::Symbol;

// The states of reading an address. Each is also where, in a byte's entry of the table, the state
// that follows it is stored.
const MALFORMED: u64 = 0;
const START: u64 = 6;
const LOCAL_PART: u64 = 12;
const AFTER_AT: u64 = 18;
const FIRST_LABEL: u64 = 24;
const AFTER_DOT: u64 = 30;
const LATER_LABEL: u64 = 36;

/// Characters outside ASCII pass here, and are looked at separately.
static NEXT: [u64; 256] = {
    const IN_LOCAL_PART: u64 = LOCAL_PART << START | LOCAL_PART << LOCAL_PART;
    const IN_LABEL: u64 = FIRST_LABEL << AFTER_AT
        | FIRST_LABEL << FIRST_LABEL
        | LATER_LABEL << AFTER_DOT
        | LATER_LABEL << LATER_LABEL;
    let mut table = [MALFORMED; 256];
    let mut byte = 0;
    while byte < 256 {
        table[byte] = match byte as u8 {
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'-' | 0x80.. => IN_LOCAL_PART | IN_LABEL,
            b'.' => IN_LOCAL_PART | AFTER_DOT << FIRST_LABEL | AFTER_DOT << LATER_LABEL,
            b'@' => AFTER_AT << LOCAL_PART,
            b'!' | b'#'..=b'\'' | b'*' | b'+' | b'/' | b'=' | b'?' | b'^'..=b'`' | b'{'..=b'~' => {
                IN_LOCAL_PART
            }
            _ => MALFORMED,
        };
        byte += 1;
    }
    table
};

/// Where the kept ending starts: the text's length if there is none.
#[inline]
pub fn kept_from(text: &str, keep_domain: bool) -> usize {
    let address = text.trim_ascii_end().as_bytes();
    let start = match address {
        _ if keep_domain => memchr::memrchr(b'@', address).map(|at| at + 1),
        [.., b'.', a, b, c] if [a, b, c].iter().all(|letter| letter.is_ascii_alphabetic()) => {
            Some(address.len() - 3)
        }
        [.., b'.', a, b] if [a, b].iter().all(|letter| letter.is_ascii_alphabetic()) => {
            Some(address.len() - 2)
        }
        _ => None,
    };
    start.filter(|_| is_well_formed(text.trim_ascii())).unwrap_or(text.len())
}

#[inline]
fn is_well_formed(address: &str) -> bool {
    let step = |(state, seen), byte| (NEXT[usize::from(byte)] >> (state & 63), seen | byte);
    let (state, seen): (u64, u8) = address.bytes().fold((START, 0), step);
    state & 63 == LATER_LABEL
        && (seen.is_ascii()
            || address
                .chars()
                .all(|character| character.is_ascii() || Symbol::of(character).is_some()))
}
