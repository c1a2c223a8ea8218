//! Looks for clear values in a copy. Masking again and comparing would share the masker's mistakes,
//! so this knows no policy and no format: it is given values, and then text to search.
//!
//! A distinctive value is reduced to a [`Needle`], from which it cannot be read.

mod needle;
mod search;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use needle::{Distinction, Needle, SHORTEST, needle_of};
pub use search::Searcher;

/// The needles of each column. Beyond `capacity`, an even sample of them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Needles {
    pub columns: BTreeMap<String, Vec<Needle>>,
    count: usize,
    /// How many times the sample has been thinned.
    thinnings: u8,
}

impl Needles {
    pub fn add(&mut self, column: &str, mut needles: Vec<Needle>) {
        if self.thinnings > 0 {
            needles.retain(|needle| needle.survives(self.thinnings));
        }
        self.count += needles.len();
        match self.columns.get_mut(column) {
            Some(known) => known.append(&mut needles),
            None if needles.is_empty() => {}
            None => drop(self.columns.insert(column.to_owned(), needles)),
        }
    }

    pub fn merge(&mut self, other: Self, capacity: usize) {
        if other.thinnings > self.thinnings {
            self.thin(other.thinnings);
        }
        other.columns.into_iter().for_each(|(column, needles)| self.add(&column, needles));
        if self.count > capacity + capacity / 2 {
            self.shrink_to(capacity);
        }
    }

    /// The result depends on the values alone, and not on their order.
    pub fn shrink_to(&mut self, capacity: usize) {
        if self.count <= capacity {
            return;
        }
        for needles in self.columns.values_mut() {
            needles.sort_unstable();
            needles.dedup();
        }
        self.thin(self.thinnings);
        while self.count > capacity {
            self.thin(self.thinnings + 1);
        }
    }

    fn thin(&mut self, thinnings: u8) {
        self.columns
            .values_mut()
            .for_each(|needles| needles.retain(|needle| needle.survives(thinnings)));
        (self.thinnings, self.count) = (thinnings, self.columns.values().map(Vec::len).sum());
    }

    pub fn is_complete(&self) -> bool {
        self.thinnings == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = Needle> + Clone {
        self.columns.values().flatten().copied()
    }

    /// How many there are, with repeats.
    pub fn count(&self) -> usize {
        self.count
    }
}
