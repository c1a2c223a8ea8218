//! The prefix cipher: a keyed shuffle of a domain small enough to list.

use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;

use super::{Block, Direction, Hmac};
use crate::Cells;

/// Entries in all cached tables together, at 8 bytes each.
const CACHE_LIMIT: usize = 1 << 22;

/// As many messages as stay in the first-level cache.
const CHUNK: u32 = 256;

pub struct PrefixCipher {
    mac: Hmac,
    cache: RwLock<Cache>,
}

#[derive(Default)]
struct Cache {
    tables: HashMap<(Block, u32), Arc<PrefixTable>>,
    entries: usize,
}

pub struct PrefixTable {
    images: Vec<u32>,
    sources: Vec<u32>,
}

impl PrefixTable {
    #[inline]
    pub fn apply(&self, direction: Direction, value: u32) -> u32 {
        match direction {
            Direction::Mask => self.images[value as usize],
            Direction::Unmask => self.sources[value as usize],
        }
    }
}

impl PrefixCipher {
    pub fn new(key: &[u8; 32]) -> Self {
        Self { mac: Hmac::new(key), cache: RwLock::default() }
    }

    /// The permutation of `0..size` under `tweak`.
    pub fn table(&self, tweak: &Block, size: u32) -> Arc<PrefixTable> {
        let name = (*tweak, size);
        if let Some(table) =
            self.cache.read().unwrap_or_else(PoisonError::into_inner).tables.get(&name)
        {
            return table.clone();
        }
        let table = Arc::new(self.build(tweak, size));
        let mut cache = self.cache.write().unwrap_or_else(PoisonError::into_inner);
        if cache.entries + size as usize > CACHE_LIMIT {
            *cache = Cache::default();
        }
        cache.entries += size as usize;
        cache.tables.insert(name, table.clone());
        table
    }

    fn build(&self, tweak: &Block, size: u32) -> PrefixTable {
        let (mut tags, mut messages) = (Vec::with_capacity(size as usize), Cells::default());
        for first in (0..size).step_by(CHUNK as usize) {
            messages.clear();
            for value in first..size.min(first + CHUNK) {
                messages.bytes.extend_from_slice(tweak);
                messages.push(&value.to_be_bytes());
            }
            tags.extend(self.mac.tags(&messages));
        }
        // By the tags' first four bytes, and by the rest only where those are alike.
        let key = |(&[a, b, c, d, ..], value): (&[u8; 32], u64)| {
            u64::from_be_bytes([a, b, c, d, 0, 0, 0, 0]) | value
        };
        let mut order: Vec<u64> = tags.iter().zip(0..).map(key).collect();
        order.sort_unstable();
        for alike in order.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|alike| alike.len() > 1) {
            alike.sort_by_key(|&key| tags[key as u32 as usize]);
        }
        let sources: Vec<u32> = order.into_iter().map(|key| key as u32).collect();
        let mut images = vec![0; sources.len()];
        (0..size).for_each(|image| images[sources[image as usize] as usize] = image);
        PrefixTable { images, sources }
    }
}
