//! Finds needles in text, wherever they stand between the ends of words.

use arrowmask_core::Result;
use arrowmask_core::column::threads;
use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::needle::{LONGEST, Needle, is_word_byte, needle_of, start_of};

const MAX_SHARDS: usize = 8;

pub struct Searcher {
    /// The needles, in a set for each thread that has helped to gather them.
    shards: Vec<HashSet<Needle>>,
    /// For each start, a bit for each length that a needle with it has. It fits a core's cache, and
    /// spares most words the look into the set, which does not.
    lengths: Vec<u64>,
    hasher: FixedState,
}

impl Searcher {
    /// `count` is about how many `needles` there are.
    pub fn new(
        needles: impl Iterator<Item = Needle> + Clone + Sync,
        count: usize,
        hasher: FixedState,
    ) -> Result<Self> {
        let shards = threads::available().next_power_of_two().min(MAX_SHARDS);
        let build = |shard| {
            let mut set = HashSet::with_capacity_and_hasher(count / shards, Default::default());
            let mut lengths = vec![0; 1 << 16];
            for needle in needles.clone().filter(|needle| needle.shard(shards) == shard) {
                lengths[needle.start()] |= 1 << (needle.length() - 1);
                set.insert(needle);
            }
            Ok((set, lengths))
        };
        let mut searcher = Self { shards: Vec::new(), lengths: vec![0; 1 << 16], hasher };
        for (set, lengths) in threads::map((0..shards).collect(), build)? {
            searcher.shards.push(set);
            searcher.lengths.iter_mut().zip(lengths).for_each(|(all, own): (_, u64)| *all |= own);
        }
        Ok(searcher)
    }

    pub fn needles(&self) -> impl Iterator<Item = Needle> {
        self.shards.iter().flatten().copied()
    }

    pub fn count(&self) -> usize {
        self.shards.iter().map(HashSet::len).sum()
    }

    #[inline]
    fn contains(&self, needle: Needle) -> bool {
        self.shards[needle.shard(self.shards.len())].contains(&needle)
    }

    /// Whether `value`, as a whole, is a needle.
    pub fn knows(&self, value: &[u8]) -> bool {
        needle_of(value, &self.hasher).1.is_some_and(|needle| self.has(needle))
    }

    fn has(&self, needle: Needle) -> bool {
        self.lengths[needle.start()] >> (needle.length() - 1) & 1 == 1 && self.contains(needle)
    }

    pub fn search_text(&self, text: &[u8], found: &mut dyn FnMut(Needle)) {
        self.search_cells(text, &[0, text.len() as i32], found);
    }

    /// Searches the cells that `offsets` cut `bytes` into.
    pub fn search_cells(&self, bytes: &[u8], offsets: &[i32], found: &mut dyn FnMut(Needle)) {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        if self.count() == 0 || first == last {
            return;
        }
        let mut text = Vec::with_capacity(last - first + 192);
        text.extend(bytes[first..last].iter().map(u8::to_ascii_lowercase));
        text.resize(text.len().next_multiple_of(64) + 128, 0);
        let blocks = text.as_chunks::<64>().0;
        let words: Vec<u64> = blocks.iter().map(|block| bits(block, is_word_byte)).collect();
        // A new word starts at these bytes, whatever stands before them.
        let mut breaks = script_changes(&text);
        for offset in offsets.iter().map(|&offset| offset as usize - first) {
            breaks[offset / 64] |= 1 << (offset % 64);
        }
        // The last bytes of words.
        let ends = |block: usize| {
            let goes_on = |block: usize| words[block] & !breaks[block];
            words[block] & !(goes_on(block) >> 1 | goes_on(block + 1) << 63)
        };
        let cell_at = |at: usize| offsets.partition_point(|&offset| offset as usize <= first + at);
        let mut candidates = Vec::new();
        for block in 0..words.len() - 2 {
            let follows_word =
                words[block] << 1 | block.checked_sub(1).map_or(0, |before| words[before] >> 63);
            let near_ends = u128::from(ends(block)) | u128::from(ends(block + 1)) << 64;
            for bit in set_bits(words[block] & (!follows_word | breaks[block])) {
                let start = 64 * block + bit;
                let may_end = (near_ends >> bit) as u64 | 1 << (LONGEST - 1);
                for last_byte in set_bits(self.lengths[start_of(&text[start..])] & may_end) {
                    candidates
                        .push((Needle::new(&text[start..=start + last_byte], &self.hasher), start));
                }
            }
            // Looked up many at a time, so that the waits for memory overlap.
            if candidates.len() >= 256 || block + 3 == words.len() {
                candidates.retain(|(needle, _)| self.contains(*needle));
                for (needle, start) in candidates.drain(..) {
                    if cell_at(start) == cell_at(start + needle.length() - 1) {
                        found(needle);
                    }
                }
            }
        }
    }
}

/// A bit for each byte at which ASCII meets a character that is no Latin letter. Chinese, for one,
/// puts no spaces around an address.
fn script_changes(text: &[u8]) -> Vec<u64> {
    let is_latin = |at: usize| {
        let lead = (at.saturating_sub(3)..=at).rfind(|&lead| text[lead] >= 0xc0).unwrap_or(at);
        matches!(text[lead..], [0xc3..=0xcd, ..] | [0xe1, 0xb8..=0xbb, ..])
    };
    let mut changes = vec![0; text.len() / 64];
    if text.is_ascii() {
        return changes;
    }
    let mut carry = u64::from(!text[0].is_ascii());
    for (block, bytes) in text.as_chunks::<64>().0.iter().enumerate() {
        let high = bits(bytes, |byte| !byte.is_ascii());
        for bit in set_bits(high ^ (high << 1 | carry)) {
            let at = 64 * block + bit;
            changes[block] |= u64::from(!is_latin(at - usize::from(text[at].is_ascii()))) << bit;
        }
        carry = high >> 63;
    }
    changes
}

/// A bit for each byte that passes `test`.
#[inline]
fn bits(block: &[u8; 64], test: impl Fn(u8) -> bool) -> u64 {
    let flags = block.map(|byte| u8::from(test(byte)));
    // The multiplication gathers the lowest bit of each of eight bytes.
    let gathered = flags
        .as_chunks::<8>()
        .0
        .iter()
        .map(|&eight| u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56);
    gathered.enumerate().fold(0, |all, (position, bits)| all | bits << (8 * position))
}

#[inline]
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = std::num::NonZero::new(bits)?.trailing_zeros();
        bits &= bits - 1;
        Some(lowest as usize)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(value: &str, cells: &[&str]) -> usize {
        let needle = needle_of(value.as_bytes(), &FixedState::default()).1;
        let searcher = Searcher::new(needle.into_iter(), 1, FixedState::default()).unwrap();
        let mut offsets = vec![0];
        cells.iter().for_each(|cell| offsets.push(offsets[offsets.len() - 1] + cell.len() as i32));
        let mut count = 0;
        searcher.search_cells(cells.concat().as_bytes(), &offsets, &mut |_| count += 1);
        count
    }

    #[test]
    fn a_value_is_found_at_any_place_between_words() {
        let long =
            "a very long note about somebody, which goes on for more than the longest needle does";
        for before in 0..200 {
            let filler = "x".repeat(before);
            assert_eq!(finds("Ann Lee", &[&filler, "ANN LEE", "s"]), 1);
            assert_eq!(finds("+44 20 7946 0011", &[&format!("{filler} (44 20 7946 0011)")]), 1);
            assert_eq!(finds(long, &[&format!("{filler}: {long}")]), 1);
            assert_eq!(finds("Ann Lee", &[&filler, "Joann Lee", "Ann Leeds", "Ann", " Lee"]), 0);
        }
    }
}
