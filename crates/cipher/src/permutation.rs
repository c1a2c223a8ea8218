//! A keyed permutation of `0..size`, for any size below 2^128 and any tweak.

use std::collections::hash_map::Entry;
use std::sync::{Arc, PoisonError, RwLock};

use foldhash::HashMap;

use super::aes::Aes;
use super::feistel::{self, Bits, LANES, Lanes};
use super::prefix::PrefixTable;
use super::tabled::{self, RoundTables};
use super::{Block, Direction, PrefixCipher, Standard, xor};
use crate::Result;

/// 2^20 is the first power of two above the standard's least domain.
const MIN_BITS: u32 = 20;

/// Up to this size a walk takes eight steps or more, and results are worth remembering.
const MEMO_SIZE: u128 = 1 << 17;

/// Numbers to permute, each below a size of its own.
#[derive(Default)]
pub struct Ranks {
    pub values: Vec<u128>,
    pub sizes: Vec<u128>,
}

impl Ranks {
    pub fn with_capacity(count: usize) -> Self {
        Self { values: Vec::with_capacity(count), sizes: Vec::with_capacity(count) }
    }

    #[inline]
    pub fn push(&mut self, value: u128, size: u128) {
        debug_assert!(value < size);
        self.values.push(value);
        self.sizes.push(size);
    }
}

pub struct Permutation {
    standard: Standard,
    aes: Aes,
    /// FF1's first block, enciphered, for each width in bits.
    headers: Vec<Block>,
    prefix: PrefixCipher,
    memos: [RwLock<Memo>; 2],
}

impl Permutation {
    /// The largest size that is shuffled with the prefix cipher.
    pub const SMALL: u128 = 1024;

    pub fn new(standard: Standard, key: &[u8], prefix_key: &[u8; 32]) -> Result<Self> {
        let aes = feistel::schedule(standard, key)?;
        let mut headers: Vec<Block> =
            (0..=128).map(|bits| feistel::ff1_header(2, bits, 16)).collect();
        aes.encrypt(&mut headers);
        Ok(Self {
            standard,
            aes,
            headers,
            prefix: PrefixCipher::new(prefix_key),
            memos: Default::default(),
        })
    }

    /// Replaces each value with its image. A tweak must always come with the same size.
    pub fn apply(&self, direction: Direction, ranks: &mut Ranks, tweaks: &[Block]) {
        let Ranks { values, sizes } = ranks;
        // Sorted without a branch, since sizes vary from one value to the next.
        let mut groups = [(); 3].map(|()| vec![0u32; values.len()]);
        let mut counts = [0; 3];
        for (index, &size) in sizes.iter().enumerate() {
            let group = usize::from(size > Self::SMALL) + usize::from(size > MEMO_SIZE);
            groups[group][counts[group]] = index as u32;
            counts[group] += 1;
        }
        groups.iter_mut().zip(counts).for_each(|(group, count)| group.truncate(count));
        let [small, middling, mut walkers] = groups;

        self.shuffle(direction, &small, values, sizes, tweaks);

        let memo = &self.memos[direction as usize];
        let mut missed = Vec::new();
        if !middling.is_empty() {
            let memo = memo.read().unwrap_or_else(PoisonError::into_inner);
            for index in middling {
                let value = &mut values[index as usize];
                match memo.get(&tweaks[index as usize], *value as u32) {
                    Some(image) => *value = image.into(),
                    None => missed.push((index, *value as u32)),
                }
            }
        }
        let mut unknown: Vec<u32> = missed.iter().map(|&(index, _)| index).collect();
        // Tweaks are MACs, so their first bytes nearly always tell them apart.
        unknown.sort_unstable_by_key(|&index| {
            tweaks[index as usize].first_chunk().copied().map(u32::from_ne_bytes)
        });
        for alike in unknown.chunk_by(|&a, &b| tweaks[a as usize] == tweaks[b as usize]) {
            let size = sizes[alike[0] as usize];
            if alike.len() as u128 * tabled::DOMAIN < tabled::WORTHWHILE_STEPS * size {
                walkers.extend(alike);
            } else {
                let base = self.bases(&alike[..1], sizes, tweaks)[0];
                RoundTables::new(&self.aes, self.standard, &base)
                    .walk(direction, alike, values, size);
            }
        }
        self.walk(direction, &walkers, values, sizes, tweaks);
        if !missed.is_empty() {
            let mut memo = memo.write().unwrap_or_else(PoisonError::into_inner);
            // Where every row has a tweak of its own, pages would only be made and thrown away.
            let most_pages = memo.pages.len() + Memo::NEW_PAGES;
            for (index, value) in missed {
                memo.set(&tweaks[index as usize], value, values[index as usize] as u32, most_pages);
            }
        }
    }

    fn shuffle(
        &self,
        direction: Direction,
        indices: &[u32],
        values: &mut [u128],
        sizes: &[u128],
        tweaks: &[Block],
    ) {
        let mut recent: [Option<(Block, Arc<PrefixTable>)>; 64] = [const { None }; 64];
        for index in indices.iter().map(|&index| index as usize) {
            let tweak = &tweaks[index];
            let slot = &mut recent[usize::from(tweak[0] % 64)];
            slot.take_if(|(held, _)| held != tweak);
            let (_, table) =
                slot.get_or_insert_with(|| (*tweak, self.prefix.table(tweak, sizes[index] as u32)));
            values[index] = table.apply(direction, values[index] as u32).into();
        }
    }

    /// Enciphers until each value is back below its size. A lane that finishes takes the next value.
    fn walk(
        &self,
        direction: Direction,
        indices: &[u32],
        values: &mut [u128],
        sizes: &[u128],
        tweaks: &[Block],
    ) {
        if indices.is_empty() {
            return;
        }
        let bases = self.bases(indices, sizes, tweaks);
        let mut waiting = indices.iter().zip(&bases);
        let capacity = self.aes.whole_strides(LANES);
        let mut lanes = Lanes::new();
        let mut bits = Bits { masks: [[0; LANES]; 2], fields: [0; LANES] };
        // FF1 reads bits from the most significant, and FF3-1 from the least.
        let (upper, lower) = if self.standard == Standard::Ff1 { (0, 1) } else { (1, 0) };
        let mut owners = [0u32; LANES];
        let mut shifts = [0u32; LANES];
        let mut count = 0;
        loop {
            for (&index, base) in waiting.by_ref().take(capacity - count) {
                let (value, width) = (values[index as usize], width(sizes[index as usize]));
                let shift = width.div_ceil(2);
                let lane = count % LANES;
                bits.masks[lower][lane] = u64::MAX >> (64 - shift);
                bits.masks[upper][lane] = u64::MAX >> (64 - width / 2);
                bits.fields[lane] = shift.next_multiple_of(8).into();
                lanes.halves[lower][lane] = value as u64 & bits.masks[lower][lane];
                lanes.halves[upper][lane] = (value >> shift) as u64;
                lanes.set_base(lane, base);
                (owners[lane], shifts[lane]) = (index, shift);
                count += 1;
            }
            if count == 0 {
                return;
            }
            lanes.run(&self.aes, self.standard, direction, &bits, count);
            let mut unfinished = [0u8; LANES];
            let mut left = 0;
            for lane in 0..count.min(LANES) {
                let index = owners[lane] as usize;
                let value = u128::from(lanes.halves[upper][lane]) << shifts[lane]
                    | u128::from(lanes.halves[lower][lane]);
                values[index] = value;
                unfinished[left % LANES] = lane as u8;
                left += usize::from(value >= sizes[index]);
            }
            for (to, &from) in unfinished[..left].iter().enumerate() {
                let from = usize::from(from);
                lanes.copy(from, to);
                bits.copy(from, to);
                (owners[to], shifts[to]) = (owners[from], shifts[from]);
            }
            count = left;
        }
    }

    fn bases(&self, indices: &[u32], sizes: &[u128], tweaks: &[Block]) -> Vec<Block> {
        let indices = indices.iter().map(|&index| index as usize);
        if self.standard == Standard::Ff3 {
            return indices.map(|index| feistel::ff3_base(&tweaks[index][..7])).collect();
        }
        let chained =
            |index: usize| xor(&self.headers[width(sizes[index]) as usize], &tweaks[index]);
        let mut bases: Vec<Block> = indices.map(chained).collect();
        self.aes.encrypt(&mut bases);
        bases
    }
}

#[inline(always)]
fn width(size: u128) -> u32 {
    (u128::BITS - (size - 1).leading_zeros()).max(MIN_BITS)
}

/// Results of long walks, in pages of neighbouring values. It starts afresh when it is full, which
/// costs time and changes no result.
#[derive(Default)]
struct Memo {
    pages: HashMap<(Block, u32), usize>,
    /// Each image plus one, or zero where it is not known yet.
    images: Vec<u32>,
}

impl Memo {
    const PAGE: u32 = 256;
    const NEW_PAGES: usize = 128;
    const LIMIT: usize = 1 << 20;

    #[inline]
    fn get(&self, tweak: &Block, value: u32) -> Option<u32> {
        let page = self.pages.get(&(*tweak, value / Self::PAGE))?;
        self.images[page + (value % Self::PAGE) as usize].checked_sub(1)
    }

    fn set(&mut self, tweak: &Block, value: u32, image: u32, most_pages: usize) {
        if self.images.len() >= Self::LIMIT {
            *self = Self::default();
        }
        let has_room = self.pages.len() < most_pages;
        let page = match self.pages.entry((*tweak, value / Self::PAGE)) {
            Entry::Occupied(page) => *page.get(),
            Entry::Vacant(page) if has_room => {
                self.images.resize(self.images.len() + Self::PAGE as usize, 0);
                *page.insert(self.images.len() - Self::PAGE as usize)
            }
            Entry::Vacant(_) => return,
        };
        self.images[page + (value % Self::PAGE) as usize] = image + 1;
    }
}
