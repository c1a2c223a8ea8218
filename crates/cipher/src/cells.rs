//! Many byte strings in one buffer: how values travel between columns, rules and ciphers.

use std::ops::Range;

#[derive(Clone)]
pub struct Cells {
    /// The cells end to end, followed by the one being written.
    pub bytes: Vec<u8>,
    /// Starts at 0, and has one more entry than there are cells.
    pub offsets: Vec<usize>,
}

impl Default for Cells {
    fn default() -> Self {
        Self::with_capacity(0, 0)
    }
}

impl Cells {
    pub fn with_capacity(cells: usize, bytes: usize) -> Self {
        let mut offsets = Vec::with_capacity(cells + 1);
        offsets.push(0);
        Self { bytes: Vec::with_capacity(bytes), offsets }
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.offsets.truncate(1);
    }

    #[inline]
    pub fn push(&mut self, cell: &[u8]) {
        self.bytes.extend_from_slice(cell);
        self.finish_cell();
    }

    /// Appends cell `index` of `other` to the cell being written.
    #[inline(always)]
    pub fn append_from(&mut self, other: &Self, index: usize) {
        append::<32>(&mut self.bytes, &other.bytes, other.range(index));
    }

    /// Makes a cell of whatever was appended to `bytes` since the last one.
    #[inline]
    pub fn finish_cell(&mut self) {
        self.offsets.push(self.bytes.len());
    }

    #[inline]
    pub fn range(&self, index: usize) -> Range<usize> {
        self.offsets[index]..self.offsets[index + 1]
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.range(index)]
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> &mut [u8] {
        let range = self.range(index);
        &mut self.bytes[range]
    }

    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
        self.offsets.windows(2).map(|ends| ends[0]..ends[1])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        self.ranges().map(|range| &self.bytes[range])
    }

    /// Whether every cell is UTF-8.
    pub fn are_text(&self) -> bool {
        let starts_character =
            |&at: &usize| self.bytes.get(at).is_none_or(|byte| !(0x80..0xc0).contains(byte));
        self.bytes.is_ascii()
            || simdutf8::basic::from_utf8(&self.bytes).is_ok()
                && self.offsets.iter().all(starts_character)
    }

    /// The length that every cell has, if there is one.
    pub fn common_length(&self) -> Option<usize> {
        let length = *self.offsets.get(1)?;
        let differences =
            self.offsets.iter().zip(&self.offsets[1..]).map(|(a, b)| (b - a) ^ length);
        (differences.fold(0, |any, difference| any | difference) == 0).then_some(length)
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Cells {
    fn from_iter<I: IntoIterator<Item = T>>(cells: I) -> Self {
        let mut all = Self::default();
        cells.into_iter().for_each(|cell| all.push(cell.as_ref()));
        all
    }
}

/// Appends `value` as unsigned LEB128.
#[inline]
pub fn push_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// Takes an unsigned LEB128 number off the front of `bytes`.
#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for (position, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * position);
        if byte < 0x80 {
            *bytes = &bytes[position + 1..];
            return Some(value);
        }
    }
    None
}

/// Appends `source[range]`. A short piece is copied at a fixed size and cut back, which is quicker
/// than a call to copy just so many bytes.
#[inline(always)]
pub fn append<const SHORT: usize>(output: &mut Vec<u8>, source: &[u8], range: Range<usize>) {
    match source[range.start..].first_chunk::<SHORT>() {
        Some(wide) if range.len() <= wide.len() => {
            let end = output.len() + range.len();
            output.extend_from_slice(wide);
            output.truncate(end);
        }
        _ => output.extend_from_slice(&source[range]),
    }
}

/// Lower-case hexadecimal, in a form that the compiler turns into vector code.
#[inline]
pub fn to_hex<const BYTES: usize>(bytes: &[u8; BYTES]) -> [[u8; 2]; BYTES] {
    bytes.map(|byte| {
        [byte >> 4, byte & 15].map(|nibble| nibble + if nibble < 10 { b'0' } else { b'a' - 10 })
    })
}

/// The bytes of 32 digits that are known to be hexadecimal.
#[inline]
pub fn from_hex(digits: &[u8; 32]) -> [u8; 16] {
    let nibbles = digits.map(|digit| (digit & 15) + 9 * (digit >> 6));
    std::array::from_fn(|at| nibbles[2 * at] << 4 | nibbles[2 * at + 1])
}
