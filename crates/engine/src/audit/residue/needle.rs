//! Which values are worth searching for, and their fingerprints.

use std::hash::{BuildHasher, Hasher};

use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

pub const SHORTEST: usize = 7;
/// A longer value is known by its first bytes, which may end inside a word.
pub const LONGEST: usize = 64;
const HASH_BITS: u32 = 42;

/// Sixteen bits for a text's first bytes, six for its length, and a keyed hash of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Needle(u64);

impl Needle {
    /// `text` is in small letters, and from [`SHORTEST`] to [`LONGEST`] bytes long.
    #[inline]
    pub(super) fn new(text: &[u8], hasher: &FixedState) -> Self {
        let mut hash = hasher.build_hasher();
        hash.write(text);
        Self(
            (start_of(text) as u64) << 48
                | (text.len() as u64 - 1) << HASH_BITS
                | hash.finish() >> (64 - HASH_BITS),
        )
    }

    #[inline]
    pub(super) fn start(self) -> usize {
        (self.0 >> 48) as usize
    }

    #[inline]
    pub(super) fn length(self) -> usize {
        (self.0 >> HASH_BITS & 63) as usize + 1
    }

    /// Which of `shards`, a power of two, it belongs to. Thinning goes by other bits.
    #[inline]
    pub(super) fn shard(self, shards: usize) -> usize {
        (self.0 >> 32) as usize & (shards - 1)
    }

    /// Each thinning halves a sample.
    pub(super) fn survives(self, thinnings: u8) -> bool {
        self.0.trailing_zeros() >= thinnings.into()
    }
}

/// A hash of the first four bytes.
#[inline]
pub(super) fn start_of(text: &[u8]) -> usize {
    let first = text.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes));
    (first.wrapping_mul(0x9e37_79b1) >> 16) as usize
}

/// Letters and digits make words, and so does all that is not ASCII.
#[inline]
pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | (byte >= 0x80)
}

/// How much it says to meet a value somewhere else.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Distinction {
    /// Nothing: a date, an amount or a short number is met by chance.
    #[default]
    None,
    /// A single word or a longish number, which says something only if many are met.
    Word,
    /// Several words. It is enough to meet one, unless it is common, as a town is.
    Phrase,
    /// An address or a long code.
    Code,
}

// Each byte adds one to the count of its class.
const LETTER: u64 = 1;
const DIGIT: u64 = 1 << 8;
const GAP: u64 = 1 << 16;
const AT: u64 = 1 << 24;
const NOT_HEX: u64 = 1 << 32;

const CLASSES: [u64; 256] = {
    let (mut classes, mut byte) = ([GAP; 256], 0);
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b'0'..=b'9' => DIGIT,
            b'a'..=b'f' | b'A'..=b'F' => LETTER,
            b'g'..=b'z' | b'G'..=b'Z' | 0x80.. => LETTER + NOT_HEX,
            b'@' => GAP + AT,
            _ => GAP,
        };
        byte += 1;
    }
    classes
};

/// A value from its first word to its last, within the longest that is searched for.
#[inline]
fn trimmed(value: &[u8]) -> &[u8] {
    let start = value.iter().position(|&byte| is_word_byte(byte)).unwrap_or(value.len());
    let text = &value[start..value.len().min(start + LONGEST)];
    &text[..text.iter().rposition(|&byte| is_word_byte(byte)).map_or(0, |last| last + 1)]
}

/// Whether `text` starts like a date or a time of day.
fn is_moment(text: &[u8]) -> bool {
    let mut runs = text.split(|byte| !byte.is_ascii_digit()).map(<[u8]>::len);
    let first = [runs.next(), runs.next(), runs.next()].map(|run| run.unwrap_or(0));
    let has_three_dots = || text.iter().filter(|&&byte| byte == b'.').count() == 3;
    matches!(first, [4, 1..=2, 1..=2] | [1..=2, 1..=2, 4 | 2])
        && text.get(first[0]) != Some(&b' ')
        && !has_three_dots()
}

#[inline]
fn distinction(text: &[u8]) -> Distinction {
    let counts: u64 = text.iter().map(|&byte| CLASSES[usize::from(byte)]).sum();
    let [letters, digits, gaps, ats, not_hex, ..] = counts.to_le_bytes();
    let is_amount =
        || text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.' | b',')) && gaps < 3;
    match (letters, digits, gaps) {
        (4..=5, 0, 0)
            if text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false") =>
        {
            Distinction::None
        }
        (4.., 0, 0) | (0, 9..=11, 0) => Distinction::Word,
        _ if text.len() < SHORTEST => Distinction::None,
        (1.., ..) if ats > 0 => Distinction::Code,
        _ if text[0].is_ascii_digit() && is_moment(text) => Distinction::None,
        (0, 12.., 0) => Distinction::Code,
        (0, 9.., 1..) if !is_amount() => Distinction::Code,
        (3.., _, 1..) if digits < 5 => Distinction::Phrase,
        (1.., 2.., _) if text.len() >= if not_hex > 0 { 8 } else { 12 } => Distinction::Code,
        (4.., ..) => Distinction::Word,
        _ => Distinction::None,
    }
}

/// A value's distinction, and its needle if it is enough to meet it once.
#[inline]
pub fn needle_of(value: &[u8], hasher: &FixedState) -> (Distinction, Option<Needle>) {
    let text = trimmed(value);
    let distinction = distinction(text);
    if !matches!(distinction, Distinction::Phrase | Distinction::Code) {
        return (distinction, None);
    }
    let mut small = [0; LONGEST];
    small[..text.len()].copy_from_slice(text);
    small.make_ascii_lowercase();
    (distinction, Some(Needle::new(&small[..text.len()], hasher)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_that_are_met_by_chance_have_no_needle() {
        let of = |value: &str| needle_of(value.as_bytes(), &FixedState::default()).1;
        for value in [
            "Jordan",
            "100234",
            "2024-03-01",
            "01.03.2024 12:30",
            "2024-03-01T10:00:00Z",
            "1234567890.25",
            "1234-5678",
            "deadbe12",
            "",
            "--",
        ] {
            assert!(of(value).is_none(), "{value}");
        }
        for value in [
            "Ann Lee",
            "a.b@corp.example",
            "+44 20 7946 0011",
            "123-45-6789",
            "4000001234567899",
            "X1234567",
            "192.168.10.201",
            "12 Elm Road",
        ] {
            assert!(of(value).is_some(), "{value}");
        }
    }
}
