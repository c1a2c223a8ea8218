//! A bounded summary of any number of values: those with the lowest hashes, which are an even sample
//! of the distinct ones, and the same sample wherever the same values appear.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Counts are exact up to twice this, and within about 1.6% beyond.
const KEPT: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub struct Sketch<T> {
    /// Each hash's count, and the position of its note. They lie apart so that counting touches little memory.
    entries: HashMap<u64, (u64, usize)>,
    notes: Vec<T>,
    /// Hashes above this are not kept.
    limit: u64,
}

impl<T> Default for Sketch<T> {
    fn default() -> Self {
        Self { entries: HashMap::default(), notes: Vec::new(), limit: u64::MAX }
    }
}

impl<T: Copy> Sketch<T> {
    /// `note` is worked out only for a value that joins the sample.
    #[inline]
    pub fn add(&mut self, hash: u64, count: u64, note: impl FnOnce() -> T) {
        if hash <= self.limit {
            let join = || {
                self.notes.push(note());
                (0, self.notes.len() - 1)
            };
            self.entries.entry(hash).or_insert_with(join).0 += count;
            if self.entries.len() > 2 * KEPT {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        let mut hashes: Vec<u64> = self.entries.keys().copied().collect();
        self.lower(*hashes.select_nth_unstable(KEPT).1);
    }

    /// Makes it the same whatever the order in which the values came.
    pub fn settle(&mut self) {
        if !self.is_exact() && self.entries.len() > KEPT {
            self.trim();
        }
    }

    /// How many times as many distinct values there are as were sampled.
    pub fn scale(&self) -> f64 {
        u64::MAX as f64 / self.limit.max(1) as f64
    }

    fn lower(&mut self, limit: u64) {
        self.limit = self.limit.min(limit);
        let mut notes = Vec::with_capacity(self.notes.len());
        // Afresh, since removed entries would slow the map down and make it grow.
        let kept: Vec<_> = self.entries.drain().filter(|(hash, _)| *hash <= limit).collect();
        for (hash, (count, note)) in kept {
            self.entries.insert(hash, (count, notes.len()));
            notes.push(self.notes[note]);
        }
        self.notes = notes;
    }

    pub fn merge(&mut self, other: Self) {
        if other.limit < self.limit {
            self.lower(other.limit);
        }
        other.iter().for_each(|(hash, count, note)| self.add(hash, count, || *note));
    }

    pub fn is_exact(&self) -> bool {
        self.limit == u64::MAX
    }

    /// How many distinct values in all are like the sampled ones that pass `test`, given their count and note.
    pub fn estimate(&self, test: impl Fn(u64, &T) -> bool) -> u64 {
        let sampled = self.iter().filter(|(_, count, note)| test(*count, note)).count();
        (sampled as f64 * self.scale()).round() as u64
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, u64, &T)> + Clone {
        self.entries.iter().map(|(&hash, (count, note))| (hash, *count, &self.notes[*note]))
    }

    /// `None` if the sample cannot tell whether a value with this hash was seen.
    pub fn find(&self, hash: u64) -> Option<Option<&T>> {
        (hash <= self.limit).then(|| self.entries.get(&hash).map(|(_, note)| &self.notes[*note]))
    }
}
